//! The life of a change. Every change of state is decided here, with no I/O.

use std::time::Duration;

use super::Change;
use super::ChangeState::{self, *};
use crate::{Error, Result};

/// What can happen to a change.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    /// Everything that it wants has been read back afresh.
    Verified,
    /// A step or a check failed, for this reason.
    Failed(&'a str),
    /// It is found as its last process left it.
    Found,
    Confirmed,
    /// This user asks for its undo.
    RolledBack(&'a str),
    /// What its undo left is tried again, unasked.
    Retried,
    /// An attempt to undo it is over, and `left` is up to date.
    UndoEnded,
    /// A later request has taken some of what its undo left, and `left` is up to date.
    TakenOver,
    /// A fresh read finds nothing left of it.
    Resolved,
    /// The user goes past the links that it still lacks.
    GivenUp,
}

/// What has to be done on entering a state.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Nothing,
    /// Make its settings the saved ones.
    Save,
    /// Undo it, for this reason.
    Undo(String),
}

/// A moment in the life of a host.
#[derive(Clone, Debug)]
pub struct Clock {
    pub boot_id: String,
    pub uptime_ms: u64,
}

impl Clock {
    pub fn has_rebooted(&self, change: &Change) -> bool {
        self.boot_id != change.boot_id
    }

    /// The time until a change's deadline: zero once it has passed, and `None` if it has none.
    pub fn until_deadline(&self, change: &Change) -> Option<Duration> {
        let left = change.deadline_ms?.saturating_sub(self.uptime_ms);
        let left = if self.has_rebooted(change) { 0 } else { left };
        Some(Duration::from_millis(left))
    }

    pub fn is_overdue(&self, change: &Change) -> bool {
        self.until_deadline(change) == Some(Duration::ZERO)
    }
}

pub const STALLED: &str = "it stalled for longer than its confirm time";

pub fn next(change: &Change, event: Event, now: &Clock) -> Result<(ChangeState, Action)> {
    let undo = |cause: &str| Ok((Undoing, Action::Undo(cause.into())));
    let enter = |state| Ok((state, Action::Nothing));
    let cause = change.cause.as_deref().unwrap_or_default();
    match (change.state, event) {
        (Running, Event::Verified) if now.is_overdue(change) => undo(STALLED),
        (Running, Event::Verified) if change.confirm_ms.is_some() => enter(Pending),
        (Running, Event::Verified) => Ok((Done, Action::Save)),
        (Running | Pending | Done | Undoing, Event::Failed(why)) => undo(why),
        (Running, Event::Found | Event::Confirmed | Event::RolledBack(_)) => {
            undo("it was interrupted")
        }

        (Pending, Event::Found | Event::Confirmed) if now.is_overdue(change) => {
            undo("it was not confirmed in time")
        }
        (Pending, Event::Confirmed) => Ok((Done, Action::Save)),
        (Pending | Done, Event::RolledBack(who)) => undo(&format!("rolled back by {who}")),

        (Undoing, Event::Found | Event::Confirmed | Event::RolledBack(_)) => undo(cause),
        (Undoing, Event::UndoEnded) if change.left.is_empty() => enter(Undone),
        (Undoing, Event::UndoEnded) => enter(Incomplete),

        (Incomplete, Event::RolledBack(_) | Event::Retried) => undo(cause),
        (Incomplete, Event::Found) if now.has_rebooted(change) => undo(cause),
        (Incomplete, Event::TakenOver) if change.left.is_empty() => enter(Superseded),
        (Incomplete, Event::GivenUp) => enter(Superseded),
        (Incomplete, Event::Resolved) => enter(Undone),

        (state, Event::Found)
        | (state @ Done, Event::Confirmed)
        | (state @ Incomplete, Event::TakenOver) => enter(state),
        (Undone | Superseded, Event::Confirmed) => Err(too_late(change)),
        (Incomplete, Event::Confirmed) => {
            Err(Error::invalid(format!("too late: {}", change.shortfall())))
        }
        (state, _) => Err(Error::invalid(format!(
            "{} is {}",
            change.title(),
            format!("{state:?}").to_lowercase()
        ))),
    }
}

pub fn too_late(change: &Change) -> Error {
    let cause = change.cause.as_deref().unwrap_or_default();
    Error::invalid(format!("too late: {} was undone ({cause})", change.title()))
}

#[cfg(test)]
#[path = "../../tests/unit/lifecycle.rs"]
mod tests;
