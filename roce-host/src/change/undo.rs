//! Undoing a change: after a failure, on request, after a crash, or when its time runs out.

use super::execute::Executor;
use super::journal::Writer;
use super::lifecycle::{self, Action, Clock, Event};
use super::links::LinkGuard;
use super::{Change, ChangeKind, ChangeState, Engine, Journal, Options, Outcome, Progress};
use crate::kernel::link::{Link, Readiness};
use crate::plan::{self, Work};
use crate::{Detail, Error, Leftover, Result, Step, Topology, settings};

/// A second pass gets past a failure that does not last.
const PASSES: usize = 2;

impl Engine<'_> {
    /// Tells a change of an event, and undoes it if that follows.
    pub(super) fn drive(
        &self,
        writer: &Writer,
        change: &mut Change,
        event: Event,
        options: &Options,
    ) -> Result<Action> {
        let action = writer.advance(change, event)?;
        if let Action::Undo(cause) = &action {
            tracing::warn!("undoing {}: {cause}", change.title());
            (options.progress)(Progress::Undoing(cause));
            self.put_back(writer, change, options);
            writer.advance(change, Event::UndoEnded)?;
            if change.state == ChangeState::Incomplete {
                return Err(incomplete(change));
            }
        }
        Ok(action)
    }

    /// Leaves in `change.left` what is still not as it was, from a fresh read.
    fn put_back(&self, writer: &Writer, change: &mut Change, options: &Options) {
        let mut links = LinkGuard::new(&self.journal, Topology::default(), change.links.clone());
        change.put_back.clear();
        for pass in 0..=PASSES {
            let mut session = self.session();
            let topology = Topology::discover(self.machine);
            let mut work = Work::undo(&mut session, &mut change.claims, topology.as_ref());
            change.left = work.leftovers();
            links.topology = topology.unwrap_or(links.topology);
            if pass == PASSES || (pass > 0 && change.left.is_empty()) {
                break;
            }
            if !work.tasks.is_empty() {
                let mut plan = links.announce(&work);
                let is_new = |step: &Step| {
                    change
                        .put_back
                        .iter()
                        .all(|old| (&old.device, &old.key) != (&step.device, &step.key))
                };
                plan.steps.retain(is_new);
                change.put_back.extend(plan.steps.clone());
                // A link that cannot be read is refused when its turn comes.
                work.bounced().for_each(|port| drop(links.owe(port)));
                change.links = links.owed.clone();
                writer.note(change);
                if !plan.is_empty() {
                    (options.progress)(Progress::PuttingBack(&plan));
                }
            }
            // An earlier process may have left a link on its way back.
            let ports = links.topology.ports.clone();
            let mut executor = Executor {
                session,
                options,
                writer,
                change,
                links: &mut links,
            };
            // An undo tolerates every failure, and the next read tells what came of it.
            let _ = executor
                .run(&mut work)
                .and_then(|()| executor.wait_for(ports));
        }
        let Change {
            claims,
            left,
            put_back,
            ..
        } = change;
        claims.retain_mut(|claim| claim.keep_only(left));
        put_back.retain(|step| {
            left.iter()
                .all(|left| (&left.device, &left.key) != (&step.device, &step.key))
        });
        let (owed, lost) = links.lost();
        change.links = owed;
        change.left.extend(lost);
        if let Some(saved) = &change.saved {
            let restore = || self.journal.disk.set_saved(&saved.before);
            match restore().or_else(|_| restore()) {
                Ok(()) => change.saved = None,
                Err(error) => change.left.push(Leftover::saved_settings(&error)),
            }
        }
    }

    /// The lock, or a way past one whose disk has failed.
    fn lock_to_undo(&self, options: &Options) -> Result<Writer<'_>> {
        match self.journal.lock(options) {
            Err(error @ Error::Io(_)) => self.journal.take_over().or(Err(error)),
            writer => writer,
        }
    }

    pub fn settle(&self, options: &Options) -> Result<Option<Change>> {
        let writer = self.lock_to_undo(options)?;
        let Some(mut change) = self.journal.open()? else {
            return Ok(None);
        };
        let action = self.drive(&writer, &mut change, Event::Found, options)?;
        Ok((action != Action::Nothing).then_some(change))
    }

    pub fn rollback(&self, id: Option<u64>, options: &Options) -> Result<Change> {
        let writer = self.lock_to_undo(options)?;
        let (mut change, given_up) = self.next_to_undo(id)?;
        if change
            .claims
            .iter()
            .any(|claim| claim.before.device.bond.is_some())
        {
            self.foresee_undo(change.clone(), &writer.now())?;
        }
        for mut later in given_up {
            later.left.clear();
            writer.advance(&mut later, Event::TakenOver)?;
        }
        self.drive(
            &writer,
            &mut change,
            Event::RolledBack(&options.who),
            options,
        )?;
        Ok(change)
    }

    pub fn preview_rollback(&self, id: Option<u64>) -> Result<(Change, Outcome)> {
        let (change, _) = self.next_to_undo(id)?;
        let outcome = self.foresee_undo(change.clone(), &self.journal.clock()?)?;
        Ok((change, outcome))
    }

    /// A change that is in force stays so, rather than be half undone for the sake of a bond.
    fn foresee_undo(&self, mut change: Change, now: &Clock) -> Result<Outcome> {
        lifecycle::next(&change, Event::RolledBack(""), now)?;
        self.journal.rebase(&mut change, now);
        let topology = Topology::discover(self.machine)?;
        let mut work = Work::undo(&mut self.session(), &mut change.claims, Ok(&topology));
        let links = LinkGuard::new(&self.journal, topology, change.links);
        for port in work.bounced().cloned().collect::<Vec<_>>() {
            match links.allows(&port) {
                Err(why) if change.state == ChangeState::Done => {
                    return Err(Error::unsupported(Detail::on(&port, why)));
                }
                Err(why) => work.warn(&port, &why),
                Ok(()) => {}
            }
        }
        let plan = links.announce(&work);
        Ok(Outcome {
            changed: !plan.is_empty(),
            saved: change.saved.is_some() && change.state != ChangeState::Pending,
            id: Some(change.id),
            confirm_within_s: None,
            plan,
        })
    }

    /// The change that `rollback` undoes, and the later ones whose links it gives up on.
    fn next_to_undo(&self, id: Option<u64>) -> Result<(Change, Vec<Change>)> {
        let not_it = |latest: &Change, id| {
            Error::invalid(format!(
                "the latest in force is {}, not change {id}",
                latest.title()
            ))
        };
        match (self.journal.open()?, id) {
            (Some(open), Some(id)) if id != open.id => return Err(not_it(&open, id)),
            (Some(open), _) => return Ok((open, Vec::new())),
            _ => {}
        }
        // What an incomplete undo still claims, no later change has touched.
        let mut incomplete = self.journal.unsettled()?;
        if let Some(named) = incomplete.iter().position(|change| Some(change.id) == id) {
            return Ok((incomplete.swap_remove(named), Vec::new()));
        }
        let mut given_up = Vec::new();
        for change in self.journal.history(None)?.rev() {
            let change = change?;
            let is_due = match change.state {
                ChangeState::Done => change.kind != ChangeKind::Reapply,
                state => state == ChangeState::Incomplete,
            };
            match id.filter(|&id| id != change.id) {
                _ if !is_due => {}
                None => return Ok((change, given_up)),
                Some(id) if id < change.id && change.lacks_only_links() => given_up.push(change),
                Some(id) => return Err(not_it(&change, id)),
            }
        }
        Err(Error::invalid("there is no change to roll back"))
    }

    pub fn incomplete(&self) -> Result<Vec<Change>> {
        let mut changes = self.journal.unsettled()?;
        changes.retain(|change| change.state == ChangeState::Incomplete);
        for change in &mut changes {
            change.left = self.outstanding(change, &self.journal.clock()?);
        }
        changes.retain(|change| !change.left.is_empty());
        Ok(changes)
    }

    /// What an undo left, without what a reboot has cleared and the links that have returned.
    pub(super) fn outstanding(&self, change: &Change, now: &Clock) -> Vec<Leftover> {
        let is_up = |netdev: &str| {
            Link {
                machine: self.machine,
                netdev,
            }
            .readiness()
            .is_ok_and(|now| now == Readiness::Ready)
        };
        let stands = |left: &&Leftover| match now.has_rebooted(change) {
            true => left.is_saved_settings() || settings::outlasts_reboot(&left.key),
            false => !(left.is_link() && is_up(&left.device)),
        };
        change.left.iter().filter(stands).cloned().collect()
    }
}

pub(super) fn incomplete(change: &Change) -> Error {
    let cause = change.cause.as_deref().unwrap_or_default();
    Error::Incomplete {
        cause: format!("{} could not be fully undone: {cause}", change.title()).into(),
        left: change.left.clone(),
    }
}

impl Journal<'_> {
    /// The reapplies that have succeeded since the boot, oldest first.
    fn reapplies(&self, now: &Clock) -> impl DoubleEndedIterator<Item = Change> {
        let all = self.history(Some(true)).into_iter().flatten().flatten();
        all.filter(|reapply| !now.has_rebooted(reapply) && reapply.state == ChangeState::Done)
    }

    /// The first reapply after a reboot is journalled even if it writes nothing, since an undo has
    /// to know whether the changes from before are in force again.
    pub(super) fn awaits_reapply(&self, now: &Clock) -> bool {
        let oldest = self
            .history(Some(false))
            .into_iter()
            .flatten()
            .flatten()
            .next();
        oldest.is_some_and(|old| now.has_rebooted(&old))
            && self.reapplies(now).next_back().is_none()
    }

    /// Makes a change from an earlier boot claim only what is left of it in this one.
    pub(super) fn rebase(&self, change: &mut Change, now: &Clock) {
        if !now.has_rebooted(change) {
            return;
        }
        change.claims.retain_mut(|claim| claim.outlast_reboot());
        if let Some(saved) = change
            .saved
            .as_ref()
            .filter(|_| change.state == ChangeState::Done)
        {
            let fresh: Vec<_> = self
                .reapplies(now)
                .flat_map(|reapply| reapply.claims)
                .collect();
            plan::claim_reapplied(&mut change.claims, saved, &fresh);
        }
        change.boot_id.clone_from(&now.boot_id);
        change.links = Default::default();
    }
}
