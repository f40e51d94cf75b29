//! What an apply, a restore, a reapply and `forget` promise.

use std::time::Duration;

use roce_host::ChangeState::*;
use roce_host::{Change, Goal, NoteKind, ORIGINAL, Options, Selection, Unfinished};

use crate::keys::{
    HOST, Key, Keys, SAVED, are_neighbours, differences, is_firmwares, is_in_a_file, is_in_force,
    is_negotiated, key,
};
use crate::ledger::Entry;
use crate::profiles::Profiles;
use crate::steps::{Command, How, Trouble, Window};
use crate::trace::{Phase, Trace, record};
use crate::world::World;
use crate::{Verdict, listed};

impl World<'_> {
    /// An apply, a restore, a reapply or `forget`.
    pub fn change(&mut self, command: &Command, how: How, trouble: Option<Trouble>) -> Verdict {
        let rig = self.rig.clone();
        let (snapshot, wanted);
        let goal = match command {
            Command::Apply(words, _) => {
                wanted = words.profile();
                Goal::Profile(&wanted)
            }
            Command::Restore(_) => {
                snapshot = self.snapshot.0.clone();
                Goal::Snapshot(&snapshot)
            }
            Command::RestoreOriginal(_) => {
                let Ok(original) = rig.host.baseline(ORIGINAL) else {
                    return Ok(());
                };
                snapshot = original;
                Goal::Snapshot(&snapshot)
            }
            _ => Goal::Saved,
        };
        let is_reapply = matches!(command, Command::Reapply);
        let forgotten = match command {
            Command::Forget(word, _) => Some(word.as_slice()),
            _ => None,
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
            match forgotten {
                Some(words) => host.forget_some(words, &selection, &options).map(|_| None),
                None => (host.apply(goal, &selection, &options)).map(|done| Some(done.plan)),
            }
        });
        self.note(command, &trace);
        let has_paid = self.make_way(&mut trace, &shown)?;
        require!(
            !is_busy || (trace.phases.is_empty() && matches!(trace.exit(), None | Some(2))),
            "not refused as busy"
        );
        if trace.struck.is_none()
            && forgotten.is_none()
            && !is_busy
            && !has_paid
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
            !is_reapply || is_busy || trace.struck.is_some() || trace.exit() != Some(2),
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
        self.follow_the_original(own.first().map_or(&trace.end, |phase| &phase.start));
        let Some(phase) = own.first() else {
            if forgotten.is_some() && !is_busy && trace.struck.is_none() {
                self.check_not_forgotten(command, &trace)?;
            }
            return self.conclude(&trace);
        };
        require!(self.ledger.open().is_none(), "begun over an open change");
        let owes_saved =
            |entry: &Entry| entry.state == Incomplete && entry.owed.contains_key(&key(HOST, SAVED));
        require!(
            !self.ledger.entries.values().any(owes_saved),
            "begun over saved settings that are owed"
        );
        // A reapply that has to give up a part says so at its end.
        let plan = match &trace.result {
            Some(Ok(Some(plan))) => plan,
            _ => &phase.plans[0],
        };
        let (wish, to_save) = self.request(command, how, phase, plan);
        self.make(command, how, &trace, phase, wish, to_save)?;
        if is_reapply && trace.exit() == Some(0) {
            self.reapplied(phase, plan, trace.struck.is_some())?;
        }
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
        let entries = self.ledger.entries.iter();
        let incomplete = entries.filter(|(_, entry)| entry.state == Incomplete);
        for id in Vec::from_iter(incomplete.map(|(&id, _)| id)) {
            self.ledger.keep_baked(id, &trace.start, first);
        }
        let has_paid =
            trace.start.keys[&saved] != first.keys[&saved] && self.ledger.pay_saved(&first.keys);
        if has_paid {
            trace
                .start
                .keys
                .insert(saved.clone(), first.keys[&saved].clone());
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
        wish: Keys,
        to_save: Option<Profiles>,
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
        let has_saved = start.version() != end.version();
        require!(
            !has_saved || (to_save.is_some() && how.confirm.is_none()),
            "saved unasked"
        );
        if has_saved || (state == Done && how.confirm.is_none()) || trace.is_idle(phase) {
            let saved = to_save.clone();
            (self.ledger.versions).extend(saved.map(|saved| (end.version().clone(), saved)));
        }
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
            for port in rig
                .ports
                .iter()
                .filter(|_| matches!(command, Command::Apply(..)))
            {
                let (pfc, mtu) = (key(&port.name, "pfc"), key(&port.name, "mtu"));
                let is_asked = wish
                    .keys()
                    .any(|it| are_neighbours(it, &pfc) && it.1 != "pfc_rx" || *it == mtu);
                let short = rig.short_of_headroom(port);
                require!(
                    !is_asked || is_firmwares(&end.keys, &pfc) || short.is_empty(),
                    "false success: too little headroom on {} for {short:?}",
                    port.name
                );
            }
            // A key that moves brings the saved ones of its file along.
            let saved = to_save.as_ref().unwrap_or(self.ledger.saved(start));
            let saved = self.ledger.values(&rig, saved);
            let is_asked = |key: &Key| {
                let is_brought = is_in_a_file(key) && saved.get(key) == end.keys.get(key);
                // A DCBX agent that waits for its peer would take back what is set.
                let is_waiting_agent =
                    |it: &Key| key.1 == "dcbx_version" && is_negotiated(it) && it.0 == key.0;
                (wish.keys()).any(|it| {
                    are_neighbours(key, it)
                        || is_waiting_agent(it)
                        || (is_brought && is_in_a_file(it))
                })
            };
            let mut altered = differences(&start.keys, &end.keys).into_iter();
            let is_shared =
                |key: &Key| rig.is_shared_on_a_card(key) && wish.keys().any(|it| it.1 == key.1);
            let is_excused = |key: &Key| {
                is_asked(key) || is_shared(key) || key.1 == SAVED || is_firmwares(&end.keys, key)
            };
            let unasked = altered.find(|key| !is_excused(key) && trace.struck.is_none());
            require!(unasked.is_none(), "written unasked: {unasked:?}");
            if is_reapply {
                self.ledger.reapplied_keys.extend(wish.keys().cloned());
                for (key, value) in &start.keys {
                    (self.ledger.reapplied.entry(key.clone())).or_insert(value.clone());
                }
            }
        }
        let is_idle = phase.id.is_none();
        if state == Done || (is_idle && matches!(trace.exit(), None | Some(0))) {
            self.ledger.take_over(&rig, &wish, state != Running);
        }
        if let Some(id) = phase.id {
            let entry = self.ledger.entries.entry(id).or_default();
            (entry.state, entry.is_reapply, entry.after) = (state, is_reapply, end.keys.clone());
            entry.is_expired = how.confirm == Some(Window::Short);
            (entry.wish, entry.listed) = (wish, phase.listed());
            entry.to_save = to_save;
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
    /// What no apply has tried out can be at odds with a card or with the rest.
    fn reapplied(&mut self, phase: &Phase, plan: &roce_host::Plan, is_troubled: bool) -> Verdict {
        let since_boot = differences(&phase.start.keys, &self.booted);
        if is_troubled || !since_boot.iter().all(is_in_a_file) {
            return Ok(());
        }
        let followed = (self.ledger.saved(&phase.end)).over(&self.rig, &self.ledger.baked);
        for note in (plan.notes.iter()).filter(|note| note.kind == NoteKind::Refused) {
            // No apply has seen a card that came later, and was its firmware's from the start.
            let is_late_and_firmwares =
                !self.fitted.is_empty() && self.rig.layout.contains("firmware-dcbx");
            let causes = ["lldpad is running", "has not come back"];
            let is_excused = causes.iter().any(|cause| note.message.contains(cause))
                || (is_late_and_firmwares && note.message.contains("firmware's DCBX owns it"))
                || (note.devices.iter()).all(|device| followed.is_untried(&self.rig, device));
            require!(is_excused, "not reapplied after a reboot: {note}");
        }
        match plan.has_refusals() {
            true => Ok(()),
            false => self.compare_with_a_fresh_host(&followed, &phase.end.keys),
        }
    }
}
