//! The one path that every change takes.

use super::execute::Executor;
use super::lifecycle::{self, Action, Event};
use super::links::LinkGuard;
use super::writer::Writer;
use super::{Change, ChangeKind, Engine, Options, Outcome, Progress};
use crate::access::Session;
use crate::plan::{Claim, Request, Siblings, Site, Work};
use crate::saved::SavedChange;
use crate::{Detail, Error, Goal, Result, Selection, Topology};

/// A change, worked out but not begun.
struct Draft<'a> {
    work: Work,
    links: LinkGuard<'a>,
    saved: Option<SavedChange>,
    siblings: Siblings,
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
        let topology = Topology::discover(self.machine)?;
        let site = Site::new(&self.journal.disk, &topology, self.caller);
        let request = Request::new(&site, session, goal, selection, once)?;
        let mut work = request.work(session, true)?;
        let links = LinkGuard::new(&self.journal, topology.clone(), Default::default());
        for port in work.bounced().cloned().collect::<Vec<_>>() {
            links.allows(&port).or_else(|why| work.refuse(&port, why))?;
        }
        let saved = request.saved_change(session, &work)?;
        let siblings = Siblings::of(&mut work, &site, session, saved.as_ref());
        let outcome = Outcome::of(links.announce(&work), saved.is_some(), None);
        Ok(Draft {
            work,
            links,
            saved,
            siblings,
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
            siblings,
            mut outcome,
        } = self.draft(&mut session, goal, selection, options.once)?;
        if work.changes_ports() && !self.machine.has_net_admin()? {
            return Err(Error::denied(
                "changing a port needs root, or CAP_NET_ADMIN",
            ));
        }
        let (kind, source) = match goal {
            Goal::Profile(profile) => (ChangeKind::Apply, profile.name().to_owned()),
            Goal::Snapshot(snapshot) => (ChangeKind::Restore, snapshot.origin.clone()),
            Goal::Saved | Goal::SavedMarking => (ChangeKind::Reapply, String::new()),
        };
        let id = self.journal.next_id()?;
        work.bounced().try_for_each(|port| links.owe(port))?;
        let mut found: Vec<_> = work.parts.iter().map(Claim::of).collect();
        let incomplete = self.journal.unsettled()?;
        let covers = work.asked_of(incomplete.iter().flat_map(|change| &change.claims));
        let claims = found.iter().filter(|claim| !claim.is_empty());
        let mut change = Change {
            kind,
            source,
            steps: outcome.plan.steps.clone(),
            claims: claims.cloned().collect(),
            saved,
            links: links.owed.clone(),
            covers,
            ..Change::default()
        };
        if outcome.changed || outcome.saved {
            work.keep_original(&self.journal.disk, &mut session, &change.claims)?;
            change.confirm_ms = options
                .confirm
                .map(|within| within.as_millis().try_into().unwrap_or(u64::MAX));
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
            made = executor.run(&mut work).and_then(|()| {
                let (store, session) = (&self.journal.disk, &mut executor.session);
                found.extend(siblings.check(store, session, &mut work, &mut outcome.plan)?);
                executor.check(&mut work, true)
            });
        }
        if let Some(verify) = options.verify.filter(|_| made.is_ok()) {
            if outcome.changed {
                // The check may take long, and the process may not outlive it.
                writer.note(executor.change);
            }
            made = (verify().map_err(Detail::from)).and_then(|()| executor.check(&mut work, false));
        }
        drop(executor);
        if made.is_ok() && (kind == ChangeKind::Reapply || outcome.id.is_some()) {
            work.amend(&mut outcome.plan);
            change.steps.clone_from(&outcome.plan.steps);
            made = work
                .note_booted(&self.journal.disk, &links.topology, &found, id)
                .map_err(Detail::from);
        }
        if outcome.id.is_none() {
            let idle = |why: Detail| why.reworded(|why| format!("{why}, with nothing to change"));
            made.map_err(|why| Error::invalid(idle(why)))?;
            writer.take_over_claims(&mut change);
            return Ok(outcome);
        }
        self.finish(&writer, &mut change, made, options)?;
        outcome.confirm_within_s = options.confirm.map(|within| within.as_secs());
        outcome.saved &= options.confirm.is_none();
        Ok(outcome)
    }

    pub fn forget(
        &self,
        words: &[&str],
        selection: &Selection,
        options: &Options,
    ) -> Result<Option<u64>> {
        let writer = self.make_way(options)?;
        let topology = Topology::discover(self.machine)?;
        let site = Site::new(&self.journal.disk, &topology, self.caller);
        let Some(saved) = site.forget(&mut self.session(), words, selection)? else {
            return Ok(None);
        };
        let mut change = Change {
            kind: ChangeKind::Forget,
            source: words.join(" "),
            saved: Some(saved),
            ..Change::default()
        };
        self.begin(&writer, &mut change, options)?;
        self.finish(&writer, &mut change, Ok(()), options)?;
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
        let cause = match made.and_then(|()| Ok(writer.advance(change, Event::Verified)?)) {
            Ok(Action::Undo(cause)) => cause.into(),
            Err(cause) => cause,
            Ok(_) => {
                tracing::info!(
                    who = change.who,
                    steps = change.steps.len(),
                    "{} is in force",
                    change.title()
                );
                return Ok(());
            }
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
        let writer = Writer::lock(&self.journal, options)?;
        let latest = self.journal.latest()?;
        if let Some(id) = id.filter(|&id| latest.as_ref().is_none_or(|latest| latest.id != id)) {
            return Err(Error::invalid(format!("change {id} is not the latest")));
        }
        let Some(mut change) = latest else {
            return Ok(None);
        };
        // What was tried out has to be what is kept.
        if let (_, Action::Save) = lifecycle::next(&change, Event::Confirmed, &writer.now())? {
            let title = change.title();
            let lost =
                |why: &str| format!("{title} is no longer in force, and is not confirmed: {why}");
            let holds = Claim::all_hold(
                &change.claims,
                &mut self.session(),
                &Topology::discover(self.machine)?,
                &change.steps,
            );
            holds.map_err(|why| Error::invalid(why.reworded(lost)))?;
        }
        match self.drive(&writer, &mut change, Event::Confirmed, options)? {
            Action::Nothing => Ok(None),
            Action::Undo(_) => Err(lifecycle::too_late(&change)),
            Action::Save => {
                tracing::info!(who = options.who, "{} is confirmed", change.title());
                Ok(Some(change))
            }
        }
    }

    /// Takes the lock, undoes an interrupted change, and refuses while one waits for confirmation.
    fn make_way(&self, options: &Options) -> Result<Writer<'_>> {
        let writer = Writer::lock(&self.journal, options)?;
        for mut change in self.journal.unsettled()? {
            let (was_open, mut event) = (change.state.is_open(), Event::Found);
            if !was_open {
                // A change builds on what is saved, and has to leave this one in sight behind it.
                self.put_saved_back(&mut change)?;
                writer.note(&mut change);
                let mut now = change.clone();
                if self.review(&mut now).is_ok() && now.left.is_empty() {
                    (change, event) = (now, Event::Resolved);
                }
            }
            match self.drive(&writer, &mut change, event, options) {
                Ok(Action::Undo(_)) => (options.progress)(Progress::Recovered(&change)),
                Ok(_) if was_open => {
                    let title = change.title();
                    return Err(Error::busy(format!(
                        "busy: {title} waits for `roce-host confirm` or `roce-host rollback`"
                    )));
                }
                Err(error) if was_open => return Err(error),
                _ => {}
            }
        }
        Ok(writer)
    }
}
