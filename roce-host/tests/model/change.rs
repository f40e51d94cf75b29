//! What an apply, a restore and a reapply promise.

use std::collections::BTreeSet;
use std::time::Duration;

use roce_host::ChangeState::*;
use roce_host::{Change, Goal, NoteKind, Options, Profile, Selection, Unfinished};

use crate::keys::{
    HOST, Keys, SAVED, are_neighbours, differences, is_derived, is_firmwares, is_in_a_file,
    is_in_force, key,
};
use crate::ledger::Entry;
use crate::rig::Moment;
use crate::steps::{Command, How, Trouble, Window};
use crate::trace::{Phase, Trace, record};
use crate::world::World;
use crate::{Verdict, listed, wish};

fn profile(words: &[String]) -> Profile {
    let add = |profile: Profile, word: &String| match word.contains('=') {
        true => profile.assign(word),
        false => Profile::preset(word),
    };
    words.iter().try_fold(Profile::new(), add).unwrap()
}

impl World<'_> {
    /// An apply, a restore or a reapply.
    pub fn change(&mut self, command: &Command, how: How, trouble: Option<Trouble>) -> Verdict {
        let rig = self.rig.clone();
        let (snapshot, wanted);
        let goal = match command {
            Command::Apply(words, _) => {
                wanted = profile(words);
                Goal::Profile(&wanted)
            }
            Command::Restore(_) => {
                snapshot = self.snapshot.0.clone();
                Goal::Snapshot(&snapshot)
            }
            _ => Goal::Saved,
        };
        let selection = Selection::of(how.port.map(|port| &rig.port(port).name));
        let is_busy = self
            .ledger
            .open()
            .is_some_and(|(_, open)| open.is_waiting());
        let is_recovery_due = self.ledger.open().is_some() && !is_busy;
        let preview = self.preview(|host, options| {
            host.preview(
                goal,
                &selection,
                &Options {
                    once: how.once,
                    ..options
                },
            )
        })?;
        let shown = rig.host.incomplete().unwrap();
        let mut trace = record(&rig, trouble, |host, options| {
            let fail = || Err("the check failed".into());
            let options = Options {
                once: how.once,
                confirm: how.confirm.map(|window| match window {
                    Window::Short => Duration::from_millis(1),
                    Window::Long => Duration::from_secs(3600),
                }),
                verify: how.fails_check.then_some(&fail),
                ..options
            };
            host.apply(goal, &selection, &options)
        });
        self.note(command, &trace);
        let has_paid = self.make_way(&mut trace, &shown)?;
        require!(
            !is_busy || (trace.phases.is_empty() && matches!(trace.exit(), None | Some(2))),
            "not refused as busy"
        );
        if trace.struck.is_none()
            && !is_busy
            && !(has_paid && matches!(goal, Goal::Saved))
            && trace.phases.first().is_none_or(|phase| !phase.is_undo)
        {
            let (foreseen, planned) = (
                preview.ok().map(|outcome| outcome.plan),
                trace.phases.first().map(|phase| &phase.plans[0]),
            );
            require!(
                foreseen.as_ref() == planned,
                "the preview differs: {foreseen:?}, then {planned:?}"
            );
        }

        require!(
            !is_recovery_due || trace.result.is_none() || !trace.phases.is_empty(),
            "an unconfirmed change survives"
        );
        require!(
            !matches!(goal, Goal::Saved)
                || is_busy
                || trace.struck.is_some()
                || trace.exit() != Some(2),
            "reapply refused: {}",
            trace.error()
        );

        let own = trace.phases.iter().position(|phase| !phase.is_undo);
        let (recoveries, own) = trace.phases.split_at(own.unwrap_or(trace.phases.len()));
        for phase in recoveries {
            let entry = &self.ledger.entries[&phase.id.unwrap()];
            let is_due = entry.is_open()
                || (entry.state == Incomplete
                    && (entry.is_from_earlier_boot || entry.lacks_only_links));
            require!(is_due, "undone unasked: change {:?}", phase.id);
            self.count("recovery");
            self.undo(&trace, phase)?;
        }
        let Some(phase) = own.first() else {
            return self.conclude(&trace);
        };
        require!(self.ledger.open().is_none(), "begun over an open change");
        let owes_saved =
            |entry: &Entry| entry.state == Incomplete && entry.owed.contains_key(&key(HOST, SAVED));
        require!(
            !self.ledger.entries.values().any(owes_saved),
            "begun over saved settings that are owed"
        );
        let mut wish = match command {
            Command::Apply(words, _) => wish::of_profile(&rig, words, how.port),
            Command::Restore(_) => wish::of_snapshot(&rig, self.snapshot.1.clone(), how.port),
            _ => phase.start.saved.clone(),
        };
        wish.retain(|key, _| !wish::is_skipped(&phase.plans[0], key));
        self.make(command, how, &trace, phase, wish)?;
        if let Some(undo) = own.get(1) {
            require!(
                trace.struck.is_some() || how.fails_check,
                "failed for no reason: {}",
                trace.error()
            );
            self.undo(&trace, undo)?;
        }
        require!(
            trace.exit() != Some(0) || (own.len() == 1 && !how.fails_check),
            "exit 0 after a failure"
        );
        self.conclude(&trace)
    }

    /// A change first writes the saved settings that are owed, and closes the undos that have nothing
    /// left. Tells whether it wrote any.
    fn make_way<T>(&mut self, trace: &mut Trace<T>, shown: &[Change]) -> Verdict<bool> {
        let first = trace
            .phases
            .first()
            .map_or(&trace.end, |phase| &phase.start);
        let saved = key(HOST, SAVED);
        let has_paid =
            trace.start.keys[&saved] != first.keys[&saved] && self.ledger.pay_saved(&first.keys);
        if has_paid {
            trace
                .start
                .keys
                .insert(saved.clone(), first.keys[&saved].clone());
            trace.start.saved = first.saved.clone();
            self.count("owed saved settings");
        }
        let has_begun = trace.phases.iter().any(|phase| !phase.is_undo);
        if has_begun {
            self.ledger.pay_saved(&first.keys);
        }
        // A recovery can come before or after the look at an undo.
        let recoveries = trace.phases.iter().take_while(|phase| phase.is_undo);
        let moments = Vec::from_iter(recoveries.map(|phase| &phase.end).chain([&trace.start]));
        for (&id, entry) in &mut self.ledger.entries {
            if entry.state != Incomplete || trace.phases.iter().any(|phase| phase.id == Some(id)) {
                continue;
            }
            if self.rig.state_of(id) == Some(Undone) {
                require!(
                    moments.iter().any(|moment| entry.is_resolved(moment)),
                    "forgiven: change {id} owes {:?}",
                    entry.owed
                );
                entry.state = Undone;
            } else {
                require!(
                    !has_begun
                        || shown.iter().any(|change| change.id == id)
                        || moments.iter().any(|moment| !entry.is_resolved(moment)),
                    "not closed: nothing is left of change {id}"
                );
            }
        }
        Ok(has_paid)
    }

    /// Enters a command's own change in the ledger, and checks it if it succeeded.
    fn make<T>(
        &mut self,
        command: &Command,
        how: How,
        trace: &Trace<T>,
        phase: &Phase,
        mut wish: Keys,
    ) -> Verdict {
        let rig = self.rig.clone();
        let is_reapply = matches!(command, Command::Reapply);
        let state = match trace.exit() {
            Some(0) if how.confirm.is_some() => Pending,
            Some(0) => Done,
            None if std::ptr::eq(phase, trace.phases.last().unwrap()) => {
                self.state_after_kill(phase.id)
            }
            _ => Running,
        };
        listed::writes(&rig, phase, state != Running)?;
        listed::link_drops(phase, trace.struck)?;
        let (start, end) = (&phase.start, &phase.end);
        let saves = !how.once && !is_reapply;
        require!(
            start.saved == end.saved || (saves && how.confirm.is_none()),
            "saved unasked"
        );
        if state != Running {
            for (key, value) in wish.iter().filter(|(key, _)| !is_firmwares(&end.keys, key)) {
                require!(
                    is_in_force(&end.keys, key, value),
                    "false success: {key:?} is {}, not {value}",
                    end.keys[key]
                );
            }
            require!(
                start.links.down == end.links.down,
                "false success: a link is lost"
            );
            if is_reapply {
                self.reapplied(phase, &wish)?;
            }
        }
        let is_idle = phase.id.is_none();
        if state == Done || (is_idle && matches!(trace.exit(), None | Some(0))) {
            self.ledger.take_over(&rig, &wish, state != Running);
        }
        let asked = wish.clone();
        if matches!(command, Command::Restore(_)) {
            // "The MTU and the host-wide settings only if they were saved or it changed them."
            wish.retain(|key, _| {
                (key.0 != "host" && key.1 != "mtu") || start.saved.contains_key(key)
            });
            let records = &self.snapshot.0.devices;
            wish.retain(|(device, name), _| {
                records.iter().any(|record| {
                    record.device.name == *device && record.settings.contains_key(name)
                })
            });
        }
        wish.retain(|key, _| !rig.hides(key));
        if state == Done && saves {
            check_saved(&wish, start, end)?;
        }
        if let Some(id) = phase.id {
            let entry = self.ledger.entries.entry(id).or_default();
            (entry.state, entry.is_reapply, entry.after) = (state, is_reapply, end.keys.clone());
            entry.is_expired = how.confirm == Some(Window::Short);
            (entry.wish, entry.listed) = (asked, phase.listed());
            entry.to_save = saves.then_some(wish);
            entry.owe(start, end);
            if state == Running {
                entry.doubt(&phase.start.keys, &phase.listed());
            }
            // What is handed to firmware can change at any time, and comes back with the port.
            let handed = start
                .keys
                .iter()
                .filter(|(key, _)| !is_firmwares(&start.keys, key) && is_firmwares(&end.keys, key));
            entry
                .doubtful
                .extend(handed.map(|(key, value)| (key.clone(), value.clone())));
            while entry.is_expired
                && matches!(rig.host.unfinished(), Ok(Some(Unfinished::Pending(..))))
            {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        Ok(())
    }

    /// Cards that are as they booted take what is saved, unless a rival or a bond stands in the way.
    fn reapplied(&mut self, phase: &Phase, wish: &Keys) -> Verdict {
        let found = &phase.start.keys;
        let is_fresh = differences(found, &self.booted).iter().all(is_in_a_file);
        for note in phase.plans[0]
            .notes
            .iter()
            .filter(|note| note.kind == NoteKind::Refused)
        {
            // Nothing checks yet that saved buffers suit the flow control that a card boots with.
            let causes = [
                "lldpad is running",
                "has not come back",
                "is lossless and has",
            ];
            let is_excused = causes.iter().any(|cause| note.message.contains(cause));
            require!(
                !is_fresh || is_excused,
                "not reapplied after a reboot: {note}"
            );
        }
        let devices = BTreeSet::from_iter(wish.keys().map(|(device, _)| device));
        for (key, value) in found.iter().filter(|(key, _)| devices.contains(&key.0)) {
            self.ledger
                .reapplied
                .entry(key.clone())
                .or_insert(value.clone());
        }
        Ok(())
    }
}

/// What is saved is what was saved before with the wish on top, and what has to be written with it.
pub fn check_saved(wish: &Keys, start: &Moment, end: &Moment) -> Verdict {
    for (key, value) in wish {
        let is_setting = !is_derived(key);
        require!(
            !is_setting || end.saved.get(key) == Some(value) || is_firmwares(&end.saved, key),
            "not saved: {key:?} = {value}"
        );
    }
    for key in differences(&start.saved, &end.saved) {
        let is_right = match end.saved.get(&key) {
            Some(value) => {
                let is_asked = wish.keys().any(|other| are_neighbours(&key, other));
                (is_in_force(&end.keys, &key, value) || is_firmwares(&end.keys, &key))
                    && (start.keys[&key] != *value || is_asked)
            }
            None => is_derived(&key) || is_firmwares(&end.saved, &key),
        };
        require!(
            is_right,
            "saved wrongly: {key:?} went from {:?} to {:?}",
            start.saved.get(&key),
            end.saved.get(&key)
        );
    }
    Ok(())
}
