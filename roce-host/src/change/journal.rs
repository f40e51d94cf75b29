//! The journal: one file for each change, written before its first write to a device.
//!
//! An open change also has a copy under `/run`, as has one that the disk did not take. So a disk
//! that is full, read-only or failing can stop a change, but never an undo.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::lifecycle::{self, Action, Clock, Event};
use super::{Change, ChangeKind, ChangeState, HistoryEntry, Options};
use crate::store::{Lock, Store};
use crate::{Error, FORMAT, Result};

/// How many changes are kept, and apart from them how many runs of `reapply`.
const KEPT_CHANGES: usize = 100;
const KEPT_REAPPLIES: usize = 20;
const REAPPLY_SUFFIX: &str = "-reapply";

/// How long beyond its confirm time a process may go without a sign of life.
const GRACE_MS: u64 = 5000;
const RENEWAL_MS: u64 = 1000;

/// Lists the changes whose undo has begun and not succeeded, which need not be the latest.
const UNDOS: &str = "rollback.json";

#[derive(Serialize, Deserialize)]
struct Undos {
    format: u32,
    /// Only the first release wrote this.
    #[serde(skip_serializing)]
    id: Option<u64>,
    #[serde(default)]
    ids: BTreeSet<u64>,
}

/// A change that has not come to rest.
#[derive(Clone, Debug)]
pub enum Unfinished {
    /// Another process is working on it.
    Running(Change),
    /// It waits for confirmation, for this much longer.
    Pending(Change, Duration),
    /// Its process died, or its time ran out. The next change undoes it first.
    Abandoned(Change),
}

/// A change's number, and whether it is a reapply.
type Entry = (u64, bool);

fn file((id, is_reapply): Entry) -> String {
    let suffix = if is_reapply { REAPPLY_SUFFIX } else { "" };
    format!("journal/{id:08}{suffix}.json")
}

fn entries(store: &Store) -> Result<BTreeSet<Entry>> {
    let entry = |name: &String| {
        let id = name.trim_end_matches(REAPPLY_SUFFIX);
        Some((id.parse().ok()?, id != name))
    };
    Ok(store.list("journal")?.iter().filter_map(entry).collect())
}

pub(crate) struct Journal<'a> {
    pub disk: Store<'a>,
    spare: Store<'a>,
}

impl<'a> Journal<'a> {
    pub fn new(disk: Store<'a>) -> Self {
        let spare = disk.in_memory();
        Self { disk, spare }
    }

    pub(super) fn clock(&self) -> Result<Clock> {
        let machine = self.disk.machine;
        Ok(Clock {
            boot_id: machine.text("/proc/sys/kernel/random/boot_id")?,
            uptime_ms: machine.uptime_ms()?,
        })
    }

    fn copies(&self) -> BTreeSet<Entry> {
        entries(&self.spare).unwrap_or_default()
    }

    fn entries(&self) -> Result<BTreeSet<Entry>> {
        Ok(&entries(&self.disk)? | &self.copies())
    }

    fn load(&self, entry: Entry) -> Result<Option<Change>> {
        let copy: Option<Change> = self.spare.load(&file(entry)).unwrap_or_default();
        let mut change = match (self.disk.load::<Change>(&file(entry)), copy) {
            (Ok(Some(stored)), Some(copy)) if stored.revision >= copy.revision => Some(stored),
            (stored, None) => stored?,
            (_, copy) => copy,
        };
        if let Some(change) = &mut change {
            (change.claims.iter_mut()).for_each(|claim| claim.upgrade(&change.steps));
        }
        Ok(change)
    }

    pub(super) fn get(&self, id: u64) -> Result<Option<Change>> {
        (self.load((id, false))?).map_or_else(|| self.load((id, true)), |found| Ok(Some(found)))
    }

    /// The kept changes, or only those that are or are not reapplies, oldest first.
    pub fn history(
        &self,
        reapplies: Option<bool>,
    ) -> Result<impl DoubleEndedIterator<Item = HistoryEntry>> {
        let entries = self.entries()?.into_iter();
        Ok(entries
            .filter(move |entry| reapplies.is_none_or(|wanted| wanted == entry.1))
            .filter_map(|entry| self.load(entry).transpose()))
    }

    fn undos(&self) -> Result<BTreeSet<u64>> {
        let undos = self.disk.load::<Undos>(UNDOS)?;
        Ok(undos
            .into_iter()
            .flat_map(|undos| undos.ids.into_iter().chain(undos.id))
            .collect())
    }

    /// The changes that are open or incomplete, newest first.
    pub(super) fn unsettled(&self) -> Result<Vec<Change>> {
        let (undos, copies, all) = (self.undos()?, self.copies(), self.entries()?);
        let is_suspect = |entry: &&Entry| {
            all.last() == Some(entry) || undos.contains(&entry.0) || copies.contains(entry)
        };
        let mut found = Vec::new();
        for &entry in all.iter().rev().filter(is_suspect) {
            found.extend(self.load(entry)?);
        }
        found.retain(|change| change.state.is_open() || change.state == ChangeState::Incomplete);
        Ok(found)
    }

    /// Looks at the copies first, which takes no disk.
    pub(super) fn open(&self) -> Result<Option<Change>> {
        let is_open = |change: &Change| change.state.is_open();
        let copies = self.copies().into_iter();
        match copies
            .filter_map(|entry| self.load(entry).ok()?)
            .find(is_open)
        {
            None => Ok(self.unsettled()?.into_iter().find(is_open)),
            copy => Ok(copy),
        }
    }

    pub fn unfinished(&self) -> Result<Option<Unfinished>> {
        let judge = |is_locked: bool| -> Result<Option<Unfinished>> {
            let Some(change) = self.open()? else {
                return Ok(None);
            };
            let left = self.clock()?.until_deadline(&change).unwrap_or_default();
            Ok(Some(match change.state {
                ChangeState::Pending if !left.is_zero() => Unfinished::Pending(change, left),
                _ if is_locked => Unfinished::Running(change),
                _ => Unfinished::Abandoned(change),
            }))
        };
        match judge(false)? {
            // Judged again under the lock, since it may have moved on meanwhile.
            Some(Unfinished::Abandoned(_)) => {
                let lock = self.disk.try_lock();
                judge(matches!(lock, Ok(None)) || self.is_taken_over())
            }
            other => Ok(other),
        }
    }

    fn is_taken_over(&self) -> bool {
        matches!(self.spare.try_lock(), Ok(None))
    }

    pub(super) fn lock(&self, options: &Options) -> Result<Writer<'_>> {
        let is_free = || !self.is_taken_over();
        let lock = self
            .disk
            .lock(options.lock_timeout, &options.cancel, is_free)?;
        let writer = self.writer(Some(lock), false)?;
        for entry in self.copies() {
            // The disk may be ready by now for what it did not take.
            if let Ok(Some(mut change)) = self.load(entry)
                && !change.state.is_open()
            {
                writer.note(&mut change);
            }
        }
        Ok(writer)
    }

    /// Goes past a lock whose holder has stalled, or whose disk has failed. It is for undos only.
    pub(super) fn take_over(&self) -> Result<Writer<'_>> {
        match self.spare.try_lock() {
            Ok(None) => Err(Error::busy("busy: a change is being undone")),
            lock => self.writer(lock.unwrap_or_default(), true),
        }
    }

    fn writer(&self, lock: Option<Lock>, has_taken_over: bool) -> Result<Writer<'_>> {
        Ok(Writer {
            journal: self,
            locked_at: (self.clock()?, Instant::now()),
            has_taken_over,
            _lock: lock,
        })
    }
}

/// The holder of the lock, and the only writer of a change's state.
pub(super) struct Writer<'a> {
    journal: &'a Journal<'a>,
    locked_at: (Clock, Instant),
    has_taken_over: bool,
    _lock: Option<Lock>,
}

impl Writer<'_> {
    pub fn now(&self) -> Clock {
        let (mut clock, then) = self.locked_at.clone();
        clock.uptime_ms += then.elapsed().as_millis() as u64;
        clock
    }

    /// Numbers a new change and stores it.
    pub fn begin(&self, change: &mut Change) -> Result<()> {
        change.format = FORMAT;
        change.id = self.journal.entries()?.last().map_or(1, |(id, _)| id + 1);
        change.time = crate::snapshot::now();
        change.boot_id = self.now().boot_id;
        self.renew(change);
        self.store(change, true)
    }

    /// Moves a change on. The caller has to carry out an [`Action::Undo`].
    pub fn advance(&self, change: &mut Change, event: Event) -> Result<Action> {
        let (state, action) = lifecycle::next(change, event, &self.now())?;
        let earlier = (change.state, change.deadline_ms);
        match (state, &action) {
            (_, Action::Undo(cause)) => {
                change.cause = Some(cause.clone());
                self.journal.rebase(change, &self.now());
                self.renew(change);
            }
            _ if state == change.state && !matches!(event, Event::TakenOver) => return Ok(action),
            (ChangeState::Pending, _) => change.deadline_ms = self.deadline(change, 0),
            // If this stops half way, the change is still open, and its undo puts them back.
            (_, Action::Save) => {
                let saved = change.saved.as_ref();
                saved.map_or(Ok(()), |saved| self.journal.disk.set_saved(&saved.after))?;
                change.deadline_ms = None;
            }
            _ => change.deadline_ms = None,
        }
        change.state = state;
        if !matches!(state, ChangeState::Pending | ChangeState::Done) {
            self.note(change);
        } else if let Err(error) = self.store(change, true) {
            (change.state, change.deadline_ms) = earlier;
            return Err(error);
        }
        if !state.is_open()
            && let Err(error) = self.prune(change)
        {
            tracing::warn!("the history was not pruned: {error}");
        }
        Ok(action)
    }

    fn deadline(&self, change: &Change, grace_ms: u64) -> Option<u64> {
        Some((self.now().uptime_ms + grace_ms).saturating_add(change.confirm_ms?))
    }

    fn renew(&self, change: &mut Change) {
        change.process = Some(std::process::id());
        change.deadline_ms = self.deadline(change, GRACE_MS);
    }

    /// Gives the timer a sign of life. `false` if that comes too late: the timer may then have
    /// taken over, and this returns only once it has finished.
    pub fn pulse(&self, change: &mut Change) -> bool {
        let is_late = self.now().is_overdue(change);
        while is_late && !self.has_taken_over && self.journal.is_taken_over() {
            std::thread::sleep(Duration::from_millis(20));
        }
        if self.deadline(change, GRACE_MS - RENEWAL_MS) > change.deadline_ms {
            self.renew(change);
            self.note(change);
        }
        !is_late
    }

    /// Stores a change wherever that can be done. An undo goes on regardless, and can be run again.
    pub fn note(&self, change: &mut Change) {
        if let Err(error) = self.store(change, false) {
            tracing::warn!("{error}");
        }
    }

    fn store(&self, change: &mut Change, needs_disk: bool) -> Result<()> {
        let Journal { disk, spare } = self.journal;
        let name = file((change.id, change.kind == ChangeKind::Reapply));
        let is_undo = matches!(change.state, ChangeState::Undoing | ChangeState::Incomplete);
        change.revision += 1;
        let listed = if is_undo {
            self.list_undo(change.id, true)
        } else {
            Ok(())
        };
        let stored = disk.save(&name, Some(&*change)).and(listed);
        if stored.is_ok() || !needs_disk {
            let is_copied = stored.is_err() || change.state.is_open();
            // Without the copy, as for a user who may not write there, the disk has to do.
            let _ = spare.save(&name, is_copied.then_some(&*change));
        }
        if stored.is_ok() && !is_undo && !needs_disk {
            // An id that stays listed does no harm.
            let _ = self.list_undo(change.id, false);
        }
        stored
    }

    pub fn list_undo(&self, id: u64, is_listed: bool) -> Result<()> {
        let mut ids = self.journal.undos()?;
        if !(if is_listed {
            ids.insert(id)
        } else {
            ids.remove(&id)
        }) {
            return Ok(());
        }
        let undos = (!ids.is_empty()).then_some(Undos {
            format: FORMAT,
            id: None,
            ids,
        });
        self.journal.disk.save(UNDOS, undos.as_ref())
    }

    /// Removes old entries of the kind of `latest`, but never a damaged one. A change that failed
    /// pushes out another that failed, so that retries do not use up what `rollback` can reach.
    fn prune(&self, latest: &Change) -> Result<()> {
        let is_reapply = latest.kind == ChangeKind::Reapply;
        let kept = if is_reapply {
            KEPT_REAPPLIES
        } else {
            KEPT_CHANGES
        };
        let mut entries = self.journal.entries()?;
        entries.retain(|entry| entry.1 == is_reapply);
        for _ in kept..entries.len() {
            let oldest = |is_spare: &dyn Fn(ChangeState) -> bool| {
                let mut older = entries.iter().copied().filter(|entry| entry.0 != latest.id);
                older.find(|&entry| matches!(self.journal.load(entry), Ok(Some(old)) if is_spare(old.state)))
            };
            use ChangeState::*;
            let failed = (latest.state != Done)
                .then(|| oldest(&|state| matches!(state, Undone | Superseded)));
            let Some(entry) = (failed.flatten())
                .or_else(|| oldest(&|state| !state.is_open() && state != Incomplete))
                .or_else(|| oldest(&|state| !state.is_open()))
            else {
                break;
            };
            self.journal.disk.save(&file(entry), None::<&Change>)?;
            entries.remove(&entry);
        }
        Ok(())
    }
}
