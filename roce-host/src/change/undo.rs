//! Undoing a change: after a failure, on request, after a crash, or when its time runs out.

use super::ChangeState::{Done, Incomplete};
use super::execute::Executor;
use super::lifecycle::{self, Action, Event};
use super::links::LinkGuard;
use super::writer::Writer;
use super::{Change, ChangeKind, Engine, Options, Outcome, Progress};
use crate::access::Session;
use crate::plan::{self, Site, Work};
use crate::{Detail, Error, Leftover, Result, Topology};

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
        if let (_, Action::Undo(_)) = lifecycle::next(change, event, &writer.now())? {
            self.rebase(change, &writer.now().boot_id)?;
        }
        let action = writer.advance(change, event)?;
        if let Action::Undo(cause) = &action {
            tracing::warn!("undoing {}: {cause}", change.title());
            (options.progress)(Progress::Undoing(cause));
            if change.kind == ChangeKind::Reapply {
                (self.journal.disk).forget_reapply(&writer.now().boot_id, change.id);
            }
            self.put_back(writer, change, options);
            writer.advance(change, Event::UndoEnded)?;
            if change.state == Incomplete {
                return Err(change.shortfall());
            }
        }
        Ok(action)
    }

    /// Makes a change claim only what is still in force of it.
    fn rebase(&self, change: &mut Change, boot_id: &str) -> Result<()> {
        let (store, has_rebooted) = (&self.journal.disk, change.boot_id != boot_id);
        if has_rebooted {
            change.claims.retain_mut(|claim| claim.outlast_reboot());
            change.links = Default::default();
        }
        match (change.state, &change.saved) {
            (Done, Some(saved)) => {
                let topology = Topology::discover(self.machine)?;
                let (site, since) = (
                    Site::new(store, &topology, self.caller),
                    (!has_rebooted).then_some(change.id),
                );
                plan::claim_reapplied(&mut change.claims, saved, &site, &mut self.session(), since)?
            }
            // Before it is done, it has saved nothing, unless it was stopped just then.
            (state, Some(saved)) if state.is_on_trial() && !saved.after.is_in(store) => {
                change.saved = None
            }
            _ => {}
        }
        Ok(())
    }

    /// Plans the undo from a fresh read, and notes in `change.left` all that is not as it was.
    fn survey(&self, change: &mut Change, links: &mut LinkGuard) -> (Session<'_>, Work) {
        let (mut session, topology) = (self.session(), Topology::discover(self.machine));
        let work = Work::undo(&mut session, &mut change.claims, topology.as_ref());
        links.topology = topology.unwrap_or(links.topology.clone());
        let mut left = [work.leftovers(), links.lost().1].concat();
        left.iter_mut()
            .for_each(|left| left.inherit_reason(&change.left));
        let before = change.saved.as_ref().map(|saved| &saved.before);
        let is_owed = || !before.is_some_and(|before| before.is_in(&self.journal.disk));
        (change.left).retain(|left| left.is_saved_settings() && is_owed());
        change.left.extend(left);
        (session, work)
    }

    fn put_back(&self, writer: &Writer, change: &mut Change, options: &Options) {
        let mut links = LinkGuard::new(&self.journal, Topology::default(), change.links.clone());
        let first_try = self.put_saved_back(change);
        if let Err(error) = first_try.or_else(|_| self.put_saved_back(change)) {
            change.left = vec![Leftover::saved_settings(&error)];
        }
        let mut listed = Vec::new();
        for pass in 0..=PASSES {
            let (session, mut work) = self.survey(change, &mut links);
            if pass == PASSES
                || (pass > 0
                    && change
                        .left
                        .iter()
                        .all(|left| left.is_link() || left.is_saved_settings()))
            {
                break;
            }
            let mut plan = links.announce(&work);
            plan.keep_news(&mut listed);
            plan.clone().keep_news(&mut change.put_back);
            // A link that cannot be read is refused when its turn comes.
            work.bounced().for_each(|port| drop(links.owe(port)));
            change.links = links.owed.clone();
            if !work.tasks.is_empty() {
                writer.note(change);
            }
            if !plan.is_empty() {
                (options.progress)(Progress::PuttingBack(&plan));
            }
            // An earlier process may have left a link on its way back.
            let ports = links.topology.functions().cloned().collect();
            let mut executor = Executor {
                session,
                options,
                writer,
                change,
                links: &mut links,
            };
            // An undo tolerates every failure, and the next read tells what came of it.
            let _ = (executor.run(&mut work)).and_then(|()| executor.wait_for(ports));
        }
        (change.claims).retain_mut(|claim| claim.keep_only(&change.left));
        change.has_bounced_in_vain = change.left.iter().any(|left| links.has_bounced_for(left));
        change.links = links.lost().0;
    }

    pub(super) fn put_saved_back(&self, change: &mut Change) -> Result<()> {
        (change.saved.iter()).try_for_each(|saved| saved.undo(&self.journal.disk))?;
        change.saved = None;
        change.left.retain(|left| !left.is_saved_settings());
        Ok(())
    }

    pub fn settle(&self, options: &Options) -> Result<Option<Change>> {
        let writer = Writer::lock_to_undo(&self.journal, options, false)?;
        let Some(mut change) = self.journal.open()? else {
            return Ok(None);
        };
        let action = self.drive(&writer, &mut change, Event::Found, options)?;
        Ok((action != Action::Nothing).then_some(change))
    }

    pub fn rollback(&self, id: Option<u64>, options: &Options) -> Result<Change> {
        let writer = Writer::lock_to_undo(&self.journal, options, false)?;
        let (mut change, given_up) = self.next_to_undo(id)?;
        // The bond may have formed since the change.
        let has_bond = |now: Topology| now.ports.iter().any(|port| port.bond.is_some());
        if Topology::discover(self.machine).is_ok_and(has_bond) {
            self.foresee_undo(change.clone())?;
        }
        for mut later in given_up {
            writer.advance(&mut later, Event::GivenUp)?;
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
        Ok((change.clone(), self.foresee_undo(change)?))
    }

    /// Brings a change's claims and `left` up to date, and writes nothing.
    pub(super) fn review(&self, change: &mut Change) -> Result<(Work, LinkGuard<'_>)> {
        self.rebase(change, &self.machine.boot_id()?)?;
        let mut links = LinkGuard::new(
            &self.journal,
            Topology::discover(self.machine)?,
            change.links.clone(),
        );
        Ok((self.survey(change, &mut links).1, links))
    }

    /// A change that is in force stays so, rather than be half undone for the sake of a bond.
    fn foresee_undo(&self, mut change: Change) -> Result<Outcome> {
        let (work, links) = self.review(&mut change)?;
        for port in work.bounced().filter(|_| change.state == Done) {
            (links.allows(port)).map_err(|why| Error::unsupported(Detail::on(port, why)))?;
        }
        Ok(Outcome::of(
            links.announce(&work),
            change.saved.is_some(),
            Some(change.id),
        ))
    }

    /// The change that `rollback` undoes, and the later ones whose links it gives up on.
    fn next_to_undo(&self, id: Option<u64>) -> Result<(Change, Vec<Change>)> {
        let mut first = self.journal.open()?;
        if first.is_none() {
            // What an incomplete undo still claims, no later change has touched.
            first = self
                .journal
                .unsettled()?
                .into_iter()
                .find(|change| Some(change.id) == id);
        }
        let history = first
            .is_none()
            .then(|| self.journal.history())
            .transpose()?;
        let mut given_up = Vec::new();
        for change in first
            .map(Ok)
            .into_iter()
            .chain(history.into_iter().flatten().rev())
        {
            let change = change?;
            let is_in_force = change.state == Done && change.kind != ChangeKind::Reapply;
            match id.filter(|&id| id != change.id) {
                _ if !(is_in_force || change.state.is_open() || change.state == Incomplete) => {}
                None => return Ok((change, given_up)),
                Some(id) if id < change.id && change.lacks_only_links() => given_up.push(change),
                Some(id) => {
                    return Err(Error::invalid(format!(
                        "the latest in force is {}, not change {id}",
                        change.title()
                    )));
                }
            }
        }
        Err(Error::invalid("there is no change to roll back"))
    }

    pub fn incomplete(&self) -> Result<Vec<Change>> {
        let mut changes = self.journal.unsettled()?;
        changes.retain(|change| change.state == Incomplete);
        (changes.iter_mut()).try_for_each(|change| self.review(change).map(drop))?;
        changes.retain(|change| !change.left.is_empty());
        Ok(changes)
    }
}
