//! The one path that every change takes.

use super::execute::Executor;
use super::journal::SavedChange;
use super::links::Links;
use super::owed::OwedLinks;
use super::{Change, ChangeKind, ChangeState, Options, Outcome, Progress};
use crate::access::Session;
use crate::plan::{self, Targets, Work};
use crate::settings::{self, Need};
use crate::{Error, FORMAT, Goal, Host, Record, Result, Scope, Selection, Snapshot};

impl Host {
    /// Brings the host to a goal, or leaves it as it was.
    ///
    /// The change is journalled before its first write and each write is read back. An earlier
    /// change that was interrupted is undone first.
    pub fn apply<'g>(
        &self,
        goal: impl Into<Goal<'g>>,
        selection: &Selection,
        options: &Options,
    ) -> Result<Outcome> {
        let goal = goal.into();
        let _lock = self.store().lock(options)?;
        self.make_way(options)?;
        let mut session = self.session();
        let (targets, mut work) = self.work(&mut session, goal, selection, true)?;
        if work
            .tasks
            .iter()
            .any(|task| task.group.scope == Scope::Port)
            && !self.machine().has_net_admin()?
        {
            return Err(Error::denied(
                "changing a port needs root, or CAP_NET_ADMIN",
            ));
        }
        let (mut outcome, saved) = self.foresee(goal, &targets, &work, options)?;
        if !outcome.changed && !outcome.saved {
            (options.progress)(Progress::Planned(&outcome.plan));
            return options
                .verify
                .map_or(Ok(()), |verify| verify())
                .map(|()| outcome)
                .map_err(|cause| Error::invalid(format!("{cause}, with nothing to change")));
        }

        let (kind, source) = match goal {
            Goal::Profile(profile) => (ChangeKind::Apply, profile.name().to_owned()),
            Goal::Snapshot(snapshot) => (ChangeKind::Restore, snapshot.origin.clone()),
            Goal::Saved => (ChangeKind::Reapply, String::new()),
        };
        let mut change = Change {
            format: FORMAT,
            id: self.next_change_id()?,
            time: crate::host::now(),
            kind,
            source,
            who: options.who.clone(),
            state: ChangeState::Running,
            cause: None,
            steps: outcome.plan.steps.clone(),
            left: Vec::new(),
            boot_id: self.boot_id()?,
            deadline_ms: None,
            before: work.before(),
            saved,
            links: OwedLinks::default(),
        };
        self.owe_links(&mut change, &work)?;
        self.keep_original(&mut session, &work, &change.before)?;
        self.record(&mut change, ChangeState::Running)?;
        // Before the first write, which may cut off the caller.
        if let Some(Err(error)) = options.confirm.map(|_| self.start_timer(change.id)) {
            change.cause = Some(error.to_string());
            self.record(&mut change, ChangeState::Undone)?;
            return Err(error);
        }

        (options.progress)(Progress::Planned(&outcome.plan));
        let written = Executor {
            session: &mut session,
            options,
            links: &mut Links::default(),
            is_undo: false,
        }
        .run(&mut work);
        drop(session);
        let verified = written.and_then(|()| options.verify.map_or(Ok(()), |verify| verify()));
        if let Err(cause) = verified.and_then(|()| {
            self.finish(&mut change, options)
                .map_err(|error| error.to_string())
        }) {
            self.undo(&mut change, &cause, options)?;
            return Err(Error::Undone {
                cause: cause.into(),
            });
        }
        tracing::info!(
            who = change.who,
            steps = change.steps.len(),
            "{} is in force",
            change.title()
        );
        if let Err(error) = self.prune() {
            tracing::warn!("the history was not pruned: {error}");
        }
        outcome.id = Some(change.id);
        outcome.confirm_within_s = options.confirm.map(|within| within.as_secs());
        outcome.saved &= options.confirm.is_none();
        Ok(outcome)
    }

    /// What [`Host::apply`] would do, also to the saved settings. It writes nothing.
    pub fn preview<'g>(
        &self,
        goal: impl Into<Goal<'g>>,
        selection: &Selection,
        options: &Options,
    ) -> Result<Outcome> {
        let goal = goal.into();
        let (targets, work) = self.work(&mut self.session(), goal, selection, true)?;
        Ok(self.foresee(goal, &targets, &work, options)?.0)
    }

    fn foresee(
        &self,
        goal: Goal,
        targets: &Targets,
        work: &Work,
        options: &Options,
    ) -> Result<(Outcome, Option<SavedChange>)> {
        let plan = work.summary();
        let saved = if options.once || matches!(goal, Goal::Saved) {
            None
        } else {
            self.saved_change(targets, work, matches!(goal, Goal::Snapshot(_)))?
        };
        let outcome = Outcome {
            changed: !plan.is_empty(),
            saved: saved.is_some(),
            id: None,
            confirm_within_s: None,
            plan,
        };
        Ok((outcome, saved))
    }

    /// Returns the selected devices, or all that the snapshot has, to the state in a snapshot.
    pub fn restore(
        &self,
        snapshot: &Snapshot,
        selection: &Selection,
        options: &Options,
    ) -> Result<Outcome> {
        self.apply(snapshot, selection, options)
    }

    /// Brings back the saved settings, and writes nothing where they hold.
    pub fn reapply(&self, options: &Options) -> Result<Outcome> {
        self.apply(Goal::Saved, &Selection::all(), options)
    }

    /// Keeps and saves the change that waits for confirmation. `None` if the latest needs none.
    pub fn confirm(&self, options: &Options) -> Result<Option<Change>> {
        let _lock = self.store().lock(options)?;
        self.settle_locked(options)?;
        match self.latest_change()? {
            Some(mut change) if change.state == ChangeState::Pending => {
                self.commit(&mut change)?;
                tracing::info!(who = options.who, "{} is confirmed", change.title());
                Ok(Some(change))
            }
            Some(change) if change.state == ChangeState::Done => Ok(None),
            Some(change) => Err(Error::invalid(format!(
                "too late: {} was undone ({})",
                change.title(),
                change.cause.unwrap_or_default()
            ))),
            None => Ok(None),
        }
    }

    /// Undoes an interrupted change, and refuses while one waits for confirmation.
    pub(super) fn make_way(&self, options: &Options) -> Result<()> {
        if let Some(change) = self.settle_locked(options)? {
            (options.progress)(Progress::Recovered(&change));
        }
        if let Some(pending) = self.open_change()? {
            return Err(Error::busy(format!(
                "busy: {} waits for `roce-host confirm` or `roce-host rollback`",
                pending.title()
            )));
        }
        Ok(())
    }

    fn finish(&self, change: &mut Change, options: &Options) -> Result<()> {
        if options.is_cancelled() {
            return Err(Error::busy("interrupted"));
        }
        change.links = OwedLinks::default();
        let Some(within) = options.confirm else {
            return self.commit(change);
        };
        change.deadline_ms = Some(
            self.uptime_ms()?
                .saturating_add(u64::try_from(within.as_millis()).unwrap_or(u64::MAX)),
        );
        self.record(change, ChangeState::Pending)
    }

    /// If this stops half way, the journal still has the change as unfinished, and its undo puts
    /// the saved settings back.
    pub(super) fn commit(&self, change: &mut Change) -> Result<()> {
        if let Some(saved) = &change.saved {
            self.set_saved(&saved.after)?;
        }
        self.record(change, ChangeState::Done)
    }

    /// Adds to the baseline `original` each device that it lacks, and each value about to change
    /// that could not be read when the device was added. A VLAN made since has no original state.
    fn keep_original(&self, session: &mut Session, work: &Work, before: &[Record]) -> Result<()> {
        if before.is_empty() {
            return Ok(());
        }
        let kept = self.original()?;
        let mut original = match kept.clone() {
            Some(original) => original,
            None => self.describe(Vec::new())?,
        };
        let mut places = super::places(&original.devices);
        for device in work.parts.iter().map(|part| &part.current.device) {
            places.entry(device.id.clone()).or_insert_with(|| {
                original
                    .devices
                    .push(session.io(device).read(&Need::All, |_| true));
                original.devices.len() - 1
            });
        }
        for record in before {
            let kept = &mut original.devices[places[&record.device.id]];
            for (key, value) in record
                .settings
                .iter()
                .filter(|(key, _)| plan::is_compared(key) && !settings::is_transient(key))
            {
                kept.settings
                    .entry(key.clone())
                    .or_insert_with(|| value.clone());
            }
        }
        if kept.as_ref() == Some(&original) {
            Ok(())
        } else {
            self.save_original(&original)
        }
    }
}
