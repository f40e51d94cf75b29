//! What every command promises by its exit status, and how the history follows it.

use roce_host::ChangeState::{self, *};
use roce_host::{ChangeKind, Error, Host, Options};

use crate::keys::{differences, named};
use crate::steps::{Command, Mishap};
use crate::trace::{Phase, Trace, record};
use crate::world::World;
use crate::{Verdict, listed};

impl<T> Trace<T> {
    pub fn exit(&self) -> Option<u8> {
        Some(
            self.result
                .as_ref()?
                .as_ref()
                .map_or_else(Error::exit_code, |_| 0),
        )
    }

    /// Whether that phase succeeded with nothing to write or to save.
    pub fn is_idle(&self, phase: &Phase) -> bool {
        phase.id.is_none() && self.exit() == Some(0)
    }

    pub fn error(&self) -> String {
        let error = self
            .result
            .as_ref()
            .and_then(|result| result.as_ref().err());
        error.map(Error::to_string).unwrap_or_default()
    }
}

impl World<'_> {
    pub fn preview<T>(
        &self,
        preview: impl FnOnce(&Host, Options) -> Result<T, Error>,
    ) -> Verdict<Result<T, Error>> {
        let trace = record(&self.rig, None, preview);
        require!(
            trace.writes == 0 && trace.start == trace.end,
            "a preview wrote"
        );
        Ok(trace.result.unwrap())
    }

    pub fn note<T>(&mut self, command: &Command, trace: &Trace<T>) {
        let outcome = trace
            .exit()
            .map_or("killed".into(), |exit| format!("exit {exit}"));
        *self.log.last_mut().unwrap() +=
            &format!("  -> {outcome} {}", trace.error().replace('\n', " "));
        self.count(format!("{}: {outcome}", command.name()));
        self.has_disk_failed |= trace.struck == Some(Mishap::Disk);
        if let Some(mishap) = trace.struck {
            let name = format!("{mishap:?}").replace("Firmware(", "");
            self.count(name.split(['(', ')']).next().unwrap());
        }
    }

    /// A kill can fall on either side of a write to the journal, so only the journal can tell.
    pub fn state_after_kill(&self, id: Option<u64>) -> ChangeState {
        id.and_then(|id| self.rig.state_of(id)).unwrap_or(Running)
    }

    /// What every command promises.
    pub fn conclude<T>(&mut self, trace: &Trace<T>) -> Verdict {
        let first = trace
            .phases
            .first()
            .map_or(&trace.end, |phase| &phase.start);
        require!(
            trace.start == *first,
            "written before any list: {:?}",
            differences(&trace.start.keys, &first.keys)
        );
        let last = trace.phases.last();
        let left = last.map_or(&[][..], |phase| &phase.left);
        match &trace.result {
            Some(Err(Error::Incomplete { left: told, .. })) => {
                require!(
                    told == left && !told.is_empty(),
                    "exit 4 and `incomplete` differ: {left:?}"
                );
            }
            Some(Err(Error::Undone { .. })) => {
                let is_undone = last.is_some_and(|phase| phase.is_undo) && left.is_empty();
                require!(
                    is_undone && trace.start.links.down == trace.end.links.down,
                    "exit 3 is false: {left:?}"
                );
            }
            Some(Err(_)) => {
                let wrote = |phase: &Phase| !phase.is_undo && phase.start != phase.end;
                require!(!trace.phases.iter().any(wrote), "exit 2 after a write");
            }
            Some(Ok(_)) => require!(left.is_empty(), "exit 0 with something left: {left:?}"),
            None => {}
        }
        listed::bonds(&self.rig, trace, &self.unplugged)?;
        self.has_lost_a_link |= trace.end.links.down != self.unplugged;
        if trace.error().contains("has not come back") {
            self.count("a bond's last member is spared");
            require!(
                self.has_lost_a_link,
                "held up by a link that was down anyway"
            );
        }
        self.follow_the_journal(trace.result.is_none())
    }

    /// Takes over the moves that write no setting, and holds the history to all the others.
    fn follow_the_journal(&mut self, was_killed: bool) -> Verdict {
        for change in self
            .rig
            .host
            .history()
            .unwrap()
            .into_iter()
            .map(Result::unwrap)
        {
            let known = self
                .ledger
                .entries
                .get(&change.id)
                .map(|entry| (entry.state, entry.lacks_only_links || entry.owed.is_empty()));
            match (known, change.state) {
                (Some((state, _)), now) if state == now => {}
                (Some(_), Undoing) if was_killed => {
                    self.ledger.begin_undo(&self.rig, change.id, &self.original)
                }
                (None, Running) | (Some((Incomplete, true)), Superseded) => {
                    let entry = self.ledger.entries.entry(change.id).or_default();
                    entry.state = change.state;
                    entry.is_reapply = change.kind == ChangeKind::Reapply;
                    // It was killed before it could tell its plan.
                    let steps = change.steps.iter().filter(|_| change.state == Running);
                    entry.doubt(
                        &self.rig.now().keys,
                        &steps.map(|step| named(&step.device, &step.key)).collect(),
                    );
                }
                (known, now) => {
                    return Err(format!(
                        "the history: change {} is {now:?}, not {known:?}",
                        change.id
                    ));
                }
            }
        }
        Ok(())
    }
}
