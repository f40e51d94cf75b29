//! The calls that change a host, or say how they would.

use super::Host;
use crate::{Change, Goal, Options, Outcome, Plan, Result, Selection, Snapshot};

impl Host {
    /// Brings the host to a goal, or leaves it as it was.
    ///
    /// The change is journalled before its first write, and everything is read back afresh after
    /// its last. An earlier change that was interrupted is undone first.
    pub fn apply<'g>(
        &self,
        goal: impl Into<Goal<'g>>,
        selection: &Selection,
        options: &Options,
    ) -> Result<Outcome> {
        self.engine().apply(goal.into(), selection, options)
    }

    /// Finds what [`Host::apply`] would write, or why it would refuse.
    pub fn plan<'g>(&self, goal: impl Into<Goal<'g>>, selection: &Selection) -> Result<Plan> {
        Ok(self.engine().preview(goal.into(), selection, false)?.plan)
    }

    /// What [`Host::apply`] would do, also to the saved settings. It writes nothing.
    pub fn preview<'g>(
        &self,
        goal: impl Into<Goal<'g>>,
        selection: &Selection,
        options: &Options,
    ) -> Result<Outcome> {
        self.engine().preview(goal.into(), selection, options.once)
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

    /// Brings nothing back after a reboot any more, and leaves the devices as they are. Returns
    /// the change's number, or `None` if nothing was saved.
    pub fn forget(&self, options: &Options) -> Result<Option<u64>> {
        self.forget_some(&[], &Selection::all(), options)
    }

    /// As [`Host::forget`], for these saved profiles and keys, on the selected devices. No `words`
    /// stand for all.
    pub fn forget_some(
        &self,
        words: &[&str],
        selection: &Selection,
        options: &Options,
    ) -> Result<Option<u64>> {
        self.engine().forget(words, selection, options)
    }

    /// Keeps and saves the change that waits for confirmation. `None` if the latest needs none.
    pub fn confirm(&self, options: &Options) -> Result<Option<Change>> {
        self.confirm_if(None, options)
    }

    /// As [`Host::confirm`]. Given an `id`, it refuses unless that is the latest change.
    pub fn confirm_if(&self, id: Option<u64>, options: &Options) -> Result<Option<Change>> {
        self.engine().confirm(id, options)
    }

    /// Undoes the latest change that is in force, confirmed or not. Each call goes one further back.
    pub fn rollback(&self, options: &Options) -> Result<Change> {
        self.rollback_if(None, options)
    }

    /// As [`Host::rollback`]. Given an `id`, it undoes that change or none. That has to be the
    /// latest in force, or one whose undo fell short. It gives up on later ones that only lack a link.
    pub fn rollback_if(&self, id: Option<u64>, options: &Options) -> Result<Change> {
        self.engine().rollback(id, options)
    }

    /// The change that [`Host::rollback_if`] would undo, and what it would write. It writes nothing.
    pub fn preview_rollback(&self, id: Option<u64>) -> Result<(Change, Outcome)> {
        self.engine().preview_rollback(id)
    }

    /// Undoes the latest change if it was interrupted or its time has run out, and returns it.
    pub fn settle(&self, options: &Options) -> Result<Option<Change>> {
        self.engine().settle(options)
    }

    /// Waits until change `id` has come to rest. It is undone, and returned, if its process dies or
    /// stalls, or its time runs out. An undo that falls short is tried again for ten minutes.
    pub fn guard(&self, id: u64) -> Result<Option<Change>> {
        self.engine().guard(id)
    }
}
