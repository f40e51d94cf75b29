//! Follows the changes that other processes make.

use std::time::{Duration, SystemTime};

use super::{CALM, Duty, OpenChange, Reconciler};
use crate::change::Journal;
use crate::{Error, Host, Options, Unfinished};

/// Nothing announces the death of another process that was making a change.
const WATCH_RUNNING: Duration = Duration::from_millis(250);

/// Unlike [`Host::history`], it loads one change at a time.
pub fn journal(host: &Host) -> Journal<'_> {
    Journal::new(host.store())
}

impl Reconciler {
    /// Undoes a change whose process died or whose time ran out, and notes one that is open.
    pub(super) fn follow_journal(&mut self, host: &Host, options: &Options) {
        let mut unfinished = host.unfinished();
        let mut settled = Ok(None);
        if let Ok(Some(Unfinished::Abandoned(_))) = unfinished {
            // What an undo leaves is reported below.
            settled = host.settle(options).or_else(|error| match error {
                Error::Incomplete { .. } => Ok(None),
                error => Err(error),
            });
            unfinished = Ok(None);
            self.read_now();
        }
        self.note(Duty::Undo, settled);

        let was_readable = !self.failures.contains_key(&Duty::ReadJournal);
        let found = unfinished.and_then(|open| Ok((open, host.incomplete()?)));
        let found = self.note(Duty::ReadJournal, found);
        if found.is_some() != was_readable {
            self.read_now();
        }
        // What was left when the journal could last be read still stands.
        let (open, incomplete) = found.unwrap_or_else(|| (None, self.status.incomplete.clone()));
        if incomplete != self.status.incomplete {
            self.status.incomplete = incomplete;
            self.read_now();
        }

        let known = self.status.open_change.take();
        let (change, left) = match open {
            Some(Unfinished::Running(change)) => (change, None),
            Some(Unfinished::Pending(change, left)) => (change, Some(left)),
            _ if known.is_some() => return self.read_now(),
            _ => return,
        };
        // The change's own timer goes first.
        self.look_by(self.now() + left.map_or(WATCH_RUNNING, |left| left + CALM));
        let known = known.filter(|open| open.id == change.id);
        let deadline =
            |left| (known.and_then(|open| open.deadline)).or(SystemTime::now().checked_add(left));
        self.status.open_change = Some(OpenChange {
            id: change.id,
            title: change.title(),
            deadline: left.and_then(deadline),
        });
    }
}
