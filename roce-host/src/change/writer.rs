//! The holder of the lock, which alone stores a change's state.

use std::time::{Duration, Instant};

use super::ChangeState::{self, *};
use super::journal::Entry;
use super::lifecycle::{self, Action, Clock, Event};
use super::{Change, Journal, Options};
use crate::plan::Claim;
use crate::store::{Lock, PROFILES_FORMAT};
use crate::{Error, Result};

/// How many changes are kept, and apart from them how many runs of `reapply`.
const KEPT_CHANGES: usize = 100;
const KEPT_REAPPLIES: usize = 20;

/// How long beyond its confirm time a process may go without a sign of life.
const GRACE_MS: u64 = 5000;
const RENEWAL_MS: u64 = 1000;

pub(super) struct Writer<'a> {
    journal: &'a Journal<'a>,
    locked_at: (Clock, Instant),
    has_taken_over: bool,
    _lock: Option<Lock>,
}

impl<'a> Writer<'a> {
    pub fn lock(journal: &'a Journal, options: &Options) -> Result<Self> {
        let is_free = || !journal.is_taken_over();
        let lock = (journal.disk).lock(options.lock_timeout, &options.cancel, is_free)?;
        let writer = Self::new(journal, Some(lock), false)?;
        // The disk may be ready by now for what it did not take.
        let copies = journal.copies().into_iter();
        let copies = copies.filter_map(|entry| journal.load(entry).ok()?);
        (copies.filter(|copy| !copy.state.is_open())).for_each(|mut copy| writer.note(&mut copy));
        // Its process may have died just as it was done.
        let last = journal.entries().ok().and_then(|mut all| all.pop_last());
        if let Some(mut last) = last.and_then(|last| journal.load(last).ok()?)
            && last.state == Done
        {
            writer.take_over_claims(&mut last);
        }
        Ok(writer)
    }

    /// For an undo, it goes past a lock whose disk has failed or, if `is_overdue`, whose holder has stalled.
    pub fn lock_to_undo(journal: &'a Journal, options: &Options, is_overdue: bool) -> Result<Self> {
        match Self::lock(journal, options) {
            Err(error) if is_overdue || matches!(error, Error::Io(_)) => {
                match journal.spare.try_lock() {
                    Ok(None) => Err(error),
                    lock => Self::new(journal, lock.unwrap_or_default(), true),
                }
            }
            writer => writer,
        }
    }

    fn new(journal: &'a Journal, _lock: Option<Lock>, has_taken_over: bool) -> Result<Self> {
        let locked_at = (journal.clock()?, Instant::now());
        Ok(Self {
            journal,
            locked_at,
            has_taken_over,
            _lock,
        })
    }

    pub fn now(&self) -> Clock {
        let (mut clock, then) = self.locked_at.clone();
        clock.uptime_ms += then.elapsed().as_millis() as u64;
        clock
    }

    /// Numbers a new change and stores it.
    pub fn begin(&self, change: &mut Change) -> Result<()> {
        change.id = self.journal.next_id()?;
        change.time = crate::snapshot::now(self.journal.disk.machine);
        self.renew(change);
        self.store(change, true)
    }

    /// Moves a change on. The caller has to carry out an [`Action::Undo`].
    pub fn advance(&self, change: &mut Change, event: Event) -> Result<Action> {
        let (state, action) = lifecycle::next(change, event, &self.now())?;
        let mut next = Change {
            state,
            deadline_ms: None,
            ..change.clone()
        };
        match (&action, &change.saved) {
            (Action::Undo(cause), _) => {
                next.cause = Some(cause.clone());
                self.renew(&mut next);
            }
            _ if state == change.state => return Ok(action),
            // If this stops half way, the change is still open, and its undo puts them back.
            (Action::Save, Some(saved)) => saved.after.store(&self.journal.disk)?,
            _ if state == Pending => next.deadline_ms = self.deadline(change, 0),
            _ => {}
        }
        if !matches!(state, Pending | Done) {
            self.note(&mut next);
        } else if let Err(error) = self.store(&mut next, true) {
            change.revision = next.revision;
            return Err(error);
        }
        // A process that stalled just now may have been overtaken by the timer.
        let is_late = matches!(state, Pending | Done) && !self.is_on_time(change);
        *change = next;
        if is_late {
            return self.advance(change, Event::Failed(lifecycle::STALLED));
        }
        if action == Action::Save {
            self.take_over_claims(change);
        }
        if !state.is_open()
            && let Err(error) = self.prune(change)
        {
            tracing::warn!("the history was not pruned: {error}");
        }
        Ok(action)
    }

    /// Ends the claims of incomplete undos on what a later request has set, so that no retry reverts it.
    pub fn take_over_claims(&self, later: &mut Change) {
        let (covers, unsettled) = (std::mem::take(&mut later.covers), || {
            self.journal.unsettled()
        });
        let found = (!covers.is_empty()).then(|| unsettled().or_else(|_| unsettled()));
        for mut change in found.into_iter().flatten().flatten() {
            if change.state == Incomplete
                && Claim::release_all(&mut change.claims, &covers, &mut change.left)
            {
                self.note(&mut change);
                // An incomplete change always takes this event.
                let _ = self.advance(&mut change, Event::TakenOver);
            }
        }
        // It takes nothing from an undo that comes later.
        (!covers.is_empty() && later.state == Done).then(|| self.note(later));
    }

    fn deadline(&self, change: &Change, grace_ms: u64) -> Option<u64> {
        Some((self.now().uptime_ms + grace_ms).saturating_add(change.confirm_ms?))
    }

    fn renew(&self, change: &mut Change) {
        change.boot_id = self.now().boot_id;
        change.process = Some(std::process::id());
        change.deadline_ms = self.deadline(change, GRACE_MS);
    }

    /// Past the deadline, the timer may have taken over. This returns only once it has finished.
    fn is_on_time(&self, change: &Change) -> bool {
        let is_late = self.now().is_overdue(change);
        while is_late && !self.has_taken_over && self.journal.is_taken_over() {
            std::thread::sleep(Duration::from_millis(20));
        }
        !is_late
    }

    /// Gives the timer a sign of life, and tells whether that came in time.
    pub fn pulse(&self, change: &mut Change) -> bool {
        let is_on_time = self.is_on_time(change);
        if self.deadline(change, GRACE_MS - RENEWAL_MS) > change.deadline_ms {
            self.renew(change);
            self.note(change);
        }
        is_on_time
    }

    /// Stores a change wherever that can be done. An undo goes on regardless, and can be run again.
    pub fn note(&self, change: &mut Change) {
        let (id, is_over) = (change.id, matches!(change.state, Undone | Superseded));
        let list = |is_listed| self.journal.list_undo(id, is_listed);
        let listed = matches!(change.state, Undoing | Incomplete).then(|| list(true));
        // It stays listed until the disk knows that it is over.
        let unlist = |()| if is_over { list(false) } else { Ok(()) };
        let stored = self.store(change, false).and_then(unlist);
        if let Err(error) = stored.and(listed.unwrap_or(Ok(()))) {
            tracing::warn!("{error}");
        }
    }

    fn store(&self, change: &mut Change, needs_disk: bool) -> Result<()> {
        let name = Entry::of(change).file();
        (change.format, change.revision) = (PROFILES_FORMAT, change.revision + 1);
        let stored = self.journal.disk.save(&name, Some(&*change));
        if stored.is_ok() || !needs_disk {
            let is_copied = stored.is_err() || change.state.is_open();
            // Without the copy, as for a user who may not write there, the disk has to do.
            let _ = (self.journal.spare).save(&name, is_copied.then_some(&*change));
        }
        stored
    }

    /// Removes old entries of the kind of `latest`, but never a damaged one. A change that failed
    /// pushes out another that failed, so that retries do not use up what `rollback` can reach.
    fn prune(&self, latest: &Change) -> Result<()> {
        let (own, mut older) = (Entry::of(latest), self.journal.entries()?);
        older.retain(|entry| entry.is_reapply == own.is_reapply && *entry != own);
        let kept = if own.is_reapply {
            KEPT_REAPPLIES
        } else {
            KEPT_CHANGES
        };
        let turns: [&[ChangeState]; 3] = [
            &[Undone, Superseded],
            &[Undone, Superseded, Done],
            &[Incomplete],
        ];
        for states in &turns[usize::from(latest.state == Done)..] {
            let is_due = |entry: &Entry| matches!(self.journal.load(*entry), Ok(Some(old)) if states.contains(&old.state));
            let surplus = (older.len() + 1).saturating_sub(kept);
            for entry in older.clone().into_iter().filter(is_due).take(surplus) {
                self.journal.disk.save(&entry.file(), None::<&Change>)?;
                older.remove(&entry);
            }
        }
        Ok(())
    }
}
