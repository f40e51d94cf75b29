//! What `confirm`, `rollback` and the timer promise.

use roce_host::ChangeState::*;

use crate::keys::{SAVED, differences, is_derived, is_firmwares, is_in_a_file};
use crate::steps::{Command, Id, Mishap, Trouble};
use crate::trace::{Phase, Trace, record};
use crate::world::World;
use crate::{Verdict, listed};

impl World<'_> {
    pub fn confirm(&mut self, command: &Command, id: Id, trouble: Option<Trouble>) -> Verdict {
        let latest = self
            .ledger
            .entries
            .iter()
            .rfind(|(_, entry)| !entry.is_reapply)
            .map(|(&id, _)| id);
        let named = id.or(latest);
        let due = latest.filter(|&id| named.is_none_or(|named| named == id));
        let mut trace = record(&self.rig, trouble, |host, options| {
            host.confirm_if(named, &options)
        });
        self.note(command, &trace);
        let is_kept = matches!(trace.result, Some(Ok(Some(_))));
        let entry = due.map(|id| &self.ledger.entries[&id]);
        if let Some(entry) = entry.filter(|entry| entry.is_waiting()) {
            // "`confirm` reads the devices, and refuses a change that they have lost."
            let now = &trace.start.keys;
            let mut lost = differences(&entry.after, now);
            lost.retain(|key| entry.listed.contains(key));
            let is_seen = |key| !is_derived(key) && !is_firmwares(now, key) && !self.rig.hides(key);
            require!(
                !is_kept || !lost.iter().any(is_seen),
                "confirmed what was lost: {lost:?}"
            );
            require!(
                is_kept || trace.struck.is_some() || !lost.is_empty(),
                "not confirmed: {}",
                trace.error()
            );
            let is_kept = is_kept || (trace.result.is_none() && self.state_after_kill(due) == Done);
            let entry = self.ledger.entries.get_mut(&due.unwrap()).unwrap();
            let mut changed = differences(&trace.start.keys, &trace.end.keys).into_iter();
            require!(changed.all(|key| key.1 == SAVED), "confirm wrote a setting");
            entry.owe(&trace.start, &trace.end);
            if is_kept || trace.start.version() != trace.end.version() {
                let saved = entry.to_save.clone();
                require!(
                    saved.is_some() || trace.start.version() == trace.end.version(),
                    "saved unasked"
                );
                (self.ledger.versions).extend(saved.map(|it| (trace.end.version().clone(), it)));
            }
            if is_kept {
                entry.state = Done;
                let wish = entry.wish.clone();
                self.ledger.take_over(&self.rig, &wish, true);
            }
            // A disk that fails between its two writes leaves the change saved, and still to be undone.
            if trace.exit() != Some(2) || trace.struck == Some(Mishap::Disk) {
                trace.start = trace.end.clone();
            }
        } else {
            let is_in_force = entry.map_or(named.is_none(), |entry| entry.state == Done);
            require!(
                !is_kept && (is_in_force || trace.exit() != Some(0)),
                "confirmed what was not waiting"
            );
            self.undo_only(&trace, due.filter(|id| self.ledger.entries[id].is_open()))?;
        }
        self.conclude(&trace)
    }

    pub fn rollback(&mut self, command: &Command, id: Id, trouble: Option<Trouble>) -> Verdict {
        let named = id.or(self.ledger.due_for_rollback(None));
        let due = self.ledger.due_for_rollback(named);
        let preview = self.preview(|host, _| host.preview_rollback(named))?;
        let trace = record(&self.rig, trouble, |host, options| {
            host.rollback_if(named, &options)
        });
        self.note(command, &trace);
        let foreseen = preview
            .ok()
            .map(|(change, outcome)| (change.id, outcome.plan.steps));
        if trace.struck.is_none() {
            let done = trace
                .phases
                .first()
                .map(|phase| (phase.id.unwrap(), phase.steps().cloned().collect()));
            require!(
                foreseen == done,
                "the preview differs: {foreseen:?}, then {done:?}"
            );
        }
        let is_held_up = trace.error().contains("has not come back");
        require!(
            due.is_none() || trace.exit() != Some(2) || is_held_up,
            "rollback refused: {}",
            trace.error()
        );
        require!(
            due.is_some() || trace.exit() != Some(0),
            "rolled back nothing, with exit 0"
        );
        if let Some(id) = due.filter(|_| !trace.phases.is_empty()) {
            let entry = &self.ledger.entries[&id];
            if entry.is_from_earlier_boot {
                self.count("rollback after a reboot");
            }
        }
        self.undo_only(&trace, due)?;
        self.conclude(&trace)
    }

    pub fn settle(&mut self, command: &Command, trouble: Option<Trouble>) -> Verdict {
        let due = self
            .ledger
            .open()
            .filter(|(_, open)| !open.is_waiting())
            .map(|(id, _)| id);
        let trace = record(&self.rig, trouble, |host, options| host.settle(&options));
        self.note(command, &trace);
        require!(
            due.is_none() || trace.result.is_none() || !trace.phases.is_empty(),
            "an unconfirmed change survives"
        );
        self.undo_only(&trace, due)?;
        self.conclude(&trace)
    }

    fn undo_only<T>(&mut self, trace: &Trace<T>, due: Option<u64>) -> Verdict {
        trace.phases.iter().try_for_each(|phase| {
            require!(
                phase.id == due,
                "the wrong change was undone: {:?}, not {due:?}",
                phase.id
            );
            self.undo(trace, phase)
        })
    }

    pub fn undo<T>(&mut self, trace: &Trace<T>, phase: &Phase) -> Verdict {
        let id = phase.id.unwrap();
        let is_last = std::ptr::eq(phase, trace.phases.last().unwrap());
        let is_cut_short =
            is_last && trace.result.is_none() && self.state_after_kill(phase.id) == Undoing;
        listed::writes(&self.rig, phase, !is_cut_short && phase.left.is_empty())?;
        listed::link_drops(phase, trace.struck)?;
        self.ledger.begin_undo(&self.rig, id, &self.original);
        if self.ledger.keep_baked(id, &phase.start, &phase.end) {
            let written = differences(&phase.start.keys, &phase.end.keys);
            self.strays.extend(written.into_iter().filter(is_in_a_file));
        }
        if !is_cut_short {
            return self
                .ledger
                .end_undo(&self.rig, id, phase, trace.struck.is_some());
        }
        let entry = self.ledger.entries.get_mut(&id).unwrap();
        entry.owe(&phase.start, &phase.end);
        entry.doubt(&phase.start.keys, &phase.listed());
        entry.after.clear();
        Ok(())
    }
}
