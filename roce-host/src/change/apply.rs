//! The one path that every change takes.

use super::execute::Executor;
use super::journal::Writer;
use super::lifecycle::{self, Action, Event};
use super::links::LinkGuard;
use super::{Change, ChangeKind, ChangeState, Engine, Options, Outcome, Progress};
use crate::access::Session;
use crate::plan::{Claim, SavedChange, Work};
use crate::settings::Need;
use crate::{Detail, Error, Goal, Result, Scope, Selection, Topology};

/// A change, worked out but not begun.
struct Draft<'a> {
    work: Work,
    links: LinkGuard<'a>,
    saved: Option<SavedChange>,
    outcome: Outcome,
}

impl Engine<'_> {
    fn draft(
        &self,
        session: &mut Session,
        goal: Goal,
        selection: &Selection,
        once: bool,
    ) -> Result<Draft<'_>> {
        let (topology, store) = (Topology::discover(self.machine)?, &self.journal.disk);
        let targets = goal.targets(store, &topology, selection, self.caller)?;
        let mut work = goal.work(session, &targets, selection, true)?;
        let links = LinkGuard::new(&self.journal, topology, Default::default());
        for port in work.bounced().cloned().collect::<Vec<_>>() {
            links.allows(&port).or_else(|why| work.refuse(&port, why))?;
        }
        let saved = match goal {
            Goal::Saved => None,
            _ if once => None,
            _ => SavedChange::of(
                store.saved()?,
                &targets,
                &work,
                matches!(goal, Goal::Snapshot(_)),
            ),
        };
        let plan = links.announce(&work);
        let outcome = Outcome {
            changed: !plan.is_empty(),
            saved: saved.is_some(),
            id: None,
            confirm_within_s: None,
            plan,
        };
        Ok(Draft {
            work,
            links,
            saved,
            outcome,
        })
    }

    pub fn preview(&self, goal: Goal, selection: &Selection, once: bool) -> Result<Outcome> {
        Ok(self
            .draft(&mut self.session(), goal, selection, once)?
            .outcome)
    }

    pub fn apply(&self, goal: Goal, selection: &Selection, options: &Options) -> Result<Outcome> {
        let writer = self.make_way(options)?;
        let mut session = self.session();
        let Draft {
            mut work,
            mut links,
            saved,
            mut outcome,
        } = self.draft(&mut session, goal, selection, options.once)?;
        if work
            .tasks
            .iter()
            .any(|task| task.group.scope == Scope::Port)
            && !self.machine.has_net_admin()?
        {
            return Err(Error::denied(
                "changing a port needs root, or CAP_NET_ADMIN",
            ));
        }
        let mut change = Change::default();
        let is_reapply = matches!(goal, Goal::Saved);
        let is_news = || !work.parts.is_empty() && self.journal.awaits_reapply(&writer.now());
        if outcome.changed || outcome.saved || (is_reapply && is_news()) {
            work.bounced().try_for_each(|port| links.owe(port))?;
            let (kind, source) = match goal {
                Goal::Profile(profile) => (ChangeKind::Apply, profile.name().to_owned()),
                Goal::Snapshot(snapshot) => (ChangeKind::Restore, snapshot.origin.clone()),
                Goal::Saved => (ChangeKind::Reapply, String::new()),
            };
            change = Change {
                kind,
                source,
                steps: outcome.plan.steps.clone(),
                claims: (work.parts.iter())
                    .filter_map(|part| Claim::of(part, is_reapply))
                    .collect(),
                saved,
                links: links.owed.clone(),
                confirm_ms: options
                    .confirm
                    .map(|within| within.as_millis().try_into().unwrap_or(u64::MAX)),
                ..change
            };
            let read = |device: &_| session.io(device).read(&Need::All, |_| true);
            let before: Vec<_> = change.claims.iter().map(|claim| &claim.before).collect();
            self.journal
                .disk
                .keep_original(work.devices(), &before, read)?;
            self.begin(&writer, &mut change, options)?;
            outcome.id = Some(change.id);
        }

        (options.progress)(Progress::Planned(&outcome.plan));
        let mut executor = Executor {
            session,
            options,
            writer: &writer,
            change: &mut change,
            links: &mut links,
        };
        let mut made = Ok(());
        if outcome.changed {
            made = (executor.run(&mut work)).and_then(|()| executor.check(&mut work, true));
        }
        if let Some(verify) = options.verify.filter(|_| made.is_ok()) {
            if outcome.changed {
                // The check may take long, and the process may not outlive it.
                writer.note(executor.change);
            }
            made = (verify().map_err(Detail::from)).and_then(|()| executor.check(&mut work, false));
        }
        drop(executor);
        let made = made.and_then(|()| Ok(self.take_over_claims(&writer, &work, outcome.saved)?));
        if outcome.id.is_none() {
            let idle = |why: Detail| {
                Error::invalid(why.reworded(|why| format!("{why}, with nothing to change")))
            };
            return made.map(|()| outcome).map_err(idle);
        }
        self.finish(&writer, &mut change, made, options)?;
        outcome.confirm_within_s = options.confirm.map(|within| within.as_secs());
        outcome.saved &= options.confirm.is_none();
        Ok(outcome)
    }

    pub fn forget(&self, options: &Options) -> Result<Option<u64>> {
        let writer = self.make_way(options)?;
        let Some(saved) = SavedChange::between(self.journal.disk.saved()?, Vec::new()) else {
            return Ok(None);
        };
        let mut change = Change {
            kind: ChangeKind::Forget,
            saved: Some(saved),
            ..Change::default()
        };
        self.begin(&writer, &mut change, options)?;
        let made = self.take_over_claims(&writer, &Work::default(), true);
        self.finish(&writer, &mut change, made.map_err(Detail::from), options)?;
        Ok(Some(change.id))
    }

    /// Journals a change and starts its timer, before the first write, which may cut off the caller.
    fn begin(&self, writer: &Writer, change: &mut Change, options: &Options) -> Result<()> {
        change.who.clone_from(&options.who);
        writer.begin(change)?;
        let started = change
            .confirm_ms
            .map_or(Ok(()), |_| self.start_timer(change.id));
        started.or_else(|error| {
            writer.advance(change, Event::Failed(&error.to_string()))?;
            writer.advance(change, Event::UndoEnded).and(Err(error))
        })
    }

    fn finish(
        &self,
        writer: &Writer,
        change: &mut Change,
        made: Result<(), Detail>,
        options: &Options,
    ) -> Result<()> {
        let owed = std::mem::take(&mut change.links);
        let Err(cause) = made.and_then(|()| Ok(writer.advance(change, Event::Verified)?)) else {
            tracing::info!(
                who = change.who,
                steps = change.steps.len(),
                "{} is in force",
                change.title()
            );
            return Ok(());
        };
        change.links = owed;
        match self.drive(writer, change, Event::Failed(&cause), options) {
            Err(Error::Incomplete { cause: whole, left }) => Err(Error::Incomplete {
                cause: cause.reworded(|_| whole.to_string()),
                left,
            }),
            undone => undone.and(Err(Error::Undone { cause })),
        }
    }

    pub fn confirm(&self, id: Option<u64>, options: &Options) -> Result<Option<Change>> {
        let writer = self.journal.lock(options)?;
        let latest = self.journal.history(Some(false))?.next_back().transpose()?;
        let mut change = match (latest, id) {
            (None, None) => return Ok(None),
            (Some(change), id) if id.is_none_or(|id| id == change.id) => change,
            (_, id) => {
                return Err(Error::invalid(format!(
                    "change {} is not the latest",
                    id.unwrap_or_default()
                )));
            }
        };
        let waiting = change.clone();
        let event = if waiting.state == ChangeState::Pending || !waiting.state.is_open() {
            Event::Confirmed
        } else {
            Event::Found
        };
        match self.drive(&writer, &mut change, event, options)? {
            Action::Nothing => Ok(None),
            // A process that stalled just now may have been overtaken by the timer.
            Action::Save if writer.now().is_overdue(&waiting) => {
                self.drive(
                    &writer,
                    &mut change,
                    Event::Failed(lifecycle::UNCONFIRMED),
                    options,
                )?;
                Err(lifecycle::too_late(&change))
            }
            Action::Save => {
                tracing::info!(who = options.who, "{} is confirmed", change.title());
                Ok(Some(change))
            }
            Action::Undo(_) => Err(lifecycle::too_late(&change)),
        }
    }

    /// Takes the lock, undoes an interrupted change, and refuses while one waits for confirmation.
    fn make_way(&self, options: &Options) -> Result<Writer<'_>> {
        let writer = self.journal.lock(options)?;
        for mut change in self.journal.unsettled()? {
            let was_open = change.state.is_open();
            let is_over = !was_open && self.outstanding(&change, &writer.now()).is_empty();
            let event = if is_over {
                Event::Retried
            } else {
                Event::Found
            };
            match self.drive(&writer, &mut change, event, options) {
                Ok(Action::Undo(_)) => (options.progress)(Progress::Recovered(&change)),
                Ok(_) if was_open => {
                    let why = format!(
                        "busy: {} waits for `roce-host confirm` or `roce-host rollback`",
                        change.title()
                    );
                    return Err(Error::busy(why));
                }
                Err(error) if was_open => return Err(error),
                // What is still left holds up no other change, but has to stay in sight behind it.
                _ => writer.list_undo(change.id, true)?,
            }
        }
        Ok(writer)
    }

    /// Ends the claims of incomplete undos on what a later request has just set, so that no retry
    /// can revert it.
    fn take_over_claims(&self, writer: &Writer, work: &Work, saves: bool) -> Result<()> {
        let mut unsettled = self.journal.unsettled()?;
        for change in unsettled
            .iter_mut()
            .filter(|change| change.state == ChangeState::Incomplete)
        {
            let earlier = change.clone();
            change.claims.retain_mut(|claim| {
                let part = work.part(&claim.before.device);
                part.is_none_or(|part| claim.release(&part.asked(), &mut change.left))
            });
            if saves {
                change.saved = None;
                change.left.retain(|left| !left.is_saved_settings());
            }
            if *change != earlier {
                writer.advance(change, Event::TakenOver)?;
            }
        }
        Ok(())
    }
}
