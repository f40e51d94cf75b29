//! The journal: one file for each change, written before its first write to a device.
//!
//! An open change also has a copy under `/run`, as has one that the disk did not take. So a disk
//! that is full, read-only or failing can stop a change, but never an undo.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::lifecycle::{self, Action, Clock, Event};
use super::{Change, ChangeKind, ChangeState, HistoryEntry};
use crate::store::{PROFILES_FORMAT, Store};
use crate::{FORMAT, Result};

const REAPPLY_SUFFIX: &str = "-reapply";

/// Lists the changes whose undo has begun and not succeeded, which need not be the latest.
const UNDOS: &str = "rollback.json";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Undos {
    format: u32,
    /// The first release wrote this instead.
    #[serde(skip_serializing)]
    id: Option<u64>,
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

/// What a file's name tells of its change.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub id: u64,
    pub is_reapply: bool,
}

impl Entry {
    pub fn of(change: &Change) -> Self {
        let (id, is_reapply) = (change.id, change.kind == ChangeKind::Reapply);
        Self { id, is_reapply }
    }

    pub fn file(self) -> String {
        let suffix = if self.is_reapply { REAPPLY_SUFFIX } else { "" };
        format!("journal/{:08}{suffix}.json", self.id)
    }

    fn all_in(store: &Store) -> Result<BTreeSet<Self>> {
        let entry = |name: &String| {
            let id = name.trim_end_matches(REAPPLY_SUFFIX);
            let (is_reapply, id) = (id != name, id.parse().ok()?);
            Some(Self { id, is_reapply })
        };
        Ok(store.list("journal")?.iter().filter_map(entry).collect())
    }
}

pub(crate) struct Journal<'a> {
    pub disk: Store<'a>,
    pub(super) spare: Store<'a>,
}

impl<'a> Journal<'a> {
    pub fn new(disk: Store<'a>) -> Self {
        let spare = disk.in_memory();
        Self { disk, spare }
    }

    pub(super) fn clock(&self) -> Result<Clock> {
        Ok(Clock {
            boot_id: self.disk.machine.boot_id()?,
            uptime_ms: self.disk.machine.uptime_ms()?,
        })
    }

    pub(super) fn copies(&self) -> BTreeSet<Entry> {
        Entry::all_in(&self.spare).unwrap_or_default()
    }

    pub(super) fn entries(&self) -> Result<BTreeSet<Entry>> {
        Ok(&Entry::all_in(&self.disk)? | &self.copies())
    }

    pub(super) fn next_id(&self) -> Result<u64> {
        Ok(self.entries()?.last().map_or(1, |last| last.id + 1))
    }

    pub(super) fn load(&self, entry: Entry) -> Result<Option<Change>> {
        let load = |store: &Store| store.load_up_to::<Change>(&entry.file(), PROFILES_FORMAT);
        let copy = load(&self.spare).unwrap_or_default();
        let change = match (load(&self.disk), copy) {
            (Ok(Some(stored)), Some(copy)) if stored.revision >= copy.revision => Some(stored),
            (stored, None) => stored?,
            (_, copy) => copy,
        };
        Ok(change.map(Change::upgraded))
    }

    pub(super) fn get(&self, id: u64) -> Result<Option<Change>> {
        let load = |is_reapply| self.load(Entry { id, is_reapply }).transpose();
        load(false).or_else(|| load(true)).transpose()
    }

    /// The latest change that is not a run of `reapply`.
    pub fn latest(&self) -> Result<Option<Change>> {
        let latest = self.entries()?.into_iter().rfind(|entry| !entry.is_reapply);
        latest.map_or(Ok(None), |latest| self.load(latest))
    }

    /// The kept changes, oldest first.
    pub fn history(&self) -> Result<impl DoubleEndedIterator<Item = HistoryEntry>> {
        let entries = self.entries()?.into_iter();
        Ok(entries.filter_map(|entry| self.load(entry).transpose()))
    }

    pub(super) fn list_undo(&self, id: u64, is_listed: bool) -> Result<()> {
        let mut ids = self.disk.load::<Undos>(UNDOS)?.unwrap_or_default().ids;
        let is_news = if is_listed {
            ids.insert(id)
        } else {
            ids.remove(&id)
        };
        let (format, id) = (FORMAT, None);
        let undos = (!ids.is_empty()).then_some(Undos { format, id, ids });
        if is_news {
            self.disk.save(UNDOS, undos.as_ref())
        } else {
            Ok(())
        }
    }

    /// The changes that are open or incomplete, newest first.
    pub(super) fn unsettled(&self) -> Result<Vec<Change>> {
        let undos = self.disk.load::<Undos>(UNDOS)?.unwrap_or_default();
        let (copies, all) = (self.copies(), self.entries()?);
        let mut found = Vec::new();
        for &entry in all.iter().rev() {
            let is_listed = all.last() == Some(&entry)
                || undos.ids.contains(&entry.id)
                || copies.contains(&entry);
            // The first release let later changes overwrite what an incomplete undo had left.
            let counts = |change: &Change| {
                change.state.is_open() || (is_listed && change.state == ChangeState::Incomplete)
            };
            if is_listed || undos.id == Some(entry.id) {
                found.extend(self.load(entry)?.filter(counts));
            }
        }
        Ok(found)
    }

    /// Looks at the copies first, which a failed disk does not hide.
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
            let now = self.clock()?;
            let left = now.until_deadline(&change).unwrap_or_default();
            Ok(Some(match lifecycle::next(&change, Event::Found, &now)? {
                (_, Action::Nothing) => Unfinished::Pending(change, left),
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

    pub(super) fn is_taken_over(&self) -> bool {
        matches!(self.spare.try_lock(), Ok(None))
    }
}
