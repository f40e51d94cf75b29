//! The journal: one file for each change, written before its first write to a device.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::owed::OwedLinks;
use crate::{Host, Leftover, Record, Result, Step};

/// How many changes are kept, and apart from them how many runs of `reapply`.
const KEPT_CHANGES: usize = 100;
const KEPT_REAPPLIES: usize = 20;

const REAPPLY_SUFFIX: &str = "-reapply";

/// Names the change that is being rolled back, which need not be the latest.
const ROLLBACK: &str = "rollback.json";

#[derive(Serialize, Deserialize)]
struct Rollback {
    format: u32,
    id: u64,
}

/// One change to a host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// See [`crate::FORMAT`].
    pub format: u32,
    /// Its number. Later changes have higher ones.
    pub id: u64,
    /// When it began.
    pub time: Timestamp,
    /// What kind of goal it had.
    pub kind: ChangeKind,
    /// The profile or snapshot.
    pub source: String,
    /// Who asked.
    pub who: String,
    /// How far it has come.
    pub state: ChangeState,
    /// Why it was undone.
    pub cause: Option<String>,
    /// What it wrote.
    pub steps: Vec<Step>,
    /// What its undo could not put back.
    pub left: Vec<Leftover>,
    pub(super) boot_id: String,
    /// In milliseconds since that boot, so that setting the clock does not move it.
    pub(super) deadline_ms: Option<u64>,
    /// Every value that it can have disturbed.
    pub(super) before: Vec<Record>,
    pub(super) saved: Option<SavedChange>,
    #[serde(default, skip_serializing_if = "OwedLinks::is_empty")]
    pub(super) links: OwedLinks,
}

/// The saved settings before and after a change that alters them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SavedChange {
    pub before: Vec<Record>,
    pub after: Vec<Record>,
}

/// What kind of goal a change had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeKind {
    /// A profile.
    Apply,
    /// A snapshot.
    Restore,
    /// The saved settings. `rollback` passes over these, unless the latest could not be undone.
    Reapply,
    /// Having nothing saved.
    Forget,
}

/// How far a change has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ChangeState {
    /// It is being written, or was interrupted.
    Running,
    /// It is in force, and waits for confirmation.
    Pending,
    /// It is in force.
    Done,
    /// It is being undone, or its undo was interrupted.
    Undoing,
    /// It was undone.
    Undone,
    /// Its undo left something changed.
    Incomplete,
}

impl Change {
    /// Such as `apply lossless`.
    pub fn description(&self) -> String {
        format!(
            "{} {}",
            format!("{:?}", self.kind).to_lowercase(),
            self.source
        )
        .trim_end()
        .to_owned()
    }

    /// Such as `change 7 (apply lossless)`.
    pub fn title(&self) -> String {
        format!("change {} ({})", self.id, self.description())
    }

    /// Whether its undo put every setting back, and only a link is still down.
    pub(super) fn lacks_only_links(&self) -> bool {
        self.state == ChangeState::Incomplete && self.left.iter().all(Leftover::is_link)
    }

    fn file(&self) -> String {
        let suffix = if self.kind == ChangeKind::Reapply {
            REAPPLY_SUFFIX
        } else {
            ""
        };
        format!("journal/{:08}{suffix}.json", self.id)
    }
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

/// One file of the journal: a change, or why it cannot be read.
pub type HistoryEntry = Result<Change>;

impl Host {
    /// The kept changes, oldest first.
    pub fn history(&self) -> Result<Vec<HistoryEntry>> {
        Ok(self
            .journal_files()?
            .iter()
            .filter_map(|(_, name)| self.load_change(name).transpose())
            .collect())
    }

    /// The latest change, if it is still running, unconfirmed or was interrupted.
    pub fn unfinished(&self) -> Result<Option<Unfinished>> {
        let judge = |is_locked: bool| -> Result<Option<Unfinished>> {
            let Some(change) = self.open_change()? else {
                return Ok(None);
            };
            Ok(Some(match self.time_left(&change)? {
                Some(left) => Unfinished::Pending(change, left),
                None if is_locked => Unfinished::Running(change),
                None => Unfinished::Abandoned(change),
            }))
        };
        match judge(false)? {
            // Judged again under the lock, since it may have moved on meanwhile.
            Some(Unfinished::Abandoned(_)) => {
                let lock = self.store().try_lock();
                judge(matches!(lock, Ok(None)))
            }
            other => Ok(other),
        }
    }

    /// How much longer a pending change can be confirmed.
    pub(super) fn time_left(&self, change: &Change) -> Result<Option<Duration>> {
        if change.state != ChangeState::Pending || change.boot_id != self.boot_id()? {
            return Ok(None);
        }
        let left = change
            .deadline_ms
            .unwrap_or(0)
            .saturating_sub(self.uptime_ms()?);
        Ok((left > 0).then(|| Duration::from_millis(left)))
    }

    pub(super) fn boot_id(&self) -> Result<String> {
        Ok(self.machine().text("/proc/sys/kernel/random/boot_id")?)
    }

    pub(super) fn uptime_ms(&self) -> Result<u64> {
        let uptime = self.machine().text("/proc/uptime")?;
        let seconds: Option<f64> = uptime
            .split(' ')
            .next()
            .and_then(|seconds| seconds.parse().ok());
        seconds
            .map(|seconds| (seconds * 1000.0) as u64)
            .ok_or_else(|| crate::Error::io(format!("/proc/uptime reads {uptime:?}")))
    }

    /// The change that has not come to rest, if there is one. There is never more than one.
    pub(super) fn open_change(&self) -> Result<Option<Change>> {
        let files = self.journal_files()?;
        let rolled_back = self
            .store()
            .load::<Rollback>(ROLLBACK)?
            .map(|rollback| rollback.id);
        for (_, name) in files
            .last()
            .into_iter()
            .chain(files.iter().filter(|(id, _)| Some(*id) == rolled_back))
        {
            let change = self.load_change(name)?;
            if change.as_ref().is_some_and(|change| {
                matches!(
                    change.state,
                    ChangeState::Running | ChangeState::Pending | ChangeState::Undoing
                )
            }) {
                return Ok(change);
            }
        }
        Ok(None)
    }

    /// Marks a change that is about to be rolled back, or that none is any longer.
    pub(super) fn mark_rollback(&self, id: Option<u64>) -> Result<()> {
        self.store().save(
            ROLLBACK,
            id.map(|id| Rollback {
                format: crate::FORMAT,
                id,
            })
            .as_ref(),
        )
    }

    /// The latest change, other than a reapply.
    pub(super) fn latest_change(&self) -> Result<Option<Change>> {
        let files = self.journal_files()?;
        let latest = files
            .iter()
            .rfind(|(_, name)| !name.ends_with(REAPPLY_SUFFIX));
        latest.map_or(Ok(None), |(_, name)| self.load_change(name))
    }

    /// The changes that `rollback` goes back through, newest first. It passes over reapplies, but
    /// for one that has just failed to undo itself.
    pub(super) fn changes_to_undo(&self) -> Result<impl Iterator<Item = Result<Change>>> {
        let is_due = |change: &Change| match change.kind {
            ChangeKind::Reapply => change.state == ChangeState::Incomplete,
            _ => change.state != ChangeState::Undone,
        };
        let files = self.journal_files()?.into_iter().rev().enumerate();
        Ok(files
            .filter(|(age, (_, name))| *age == 0 || !name.ends_with(REAPPLY_SUFFIX))
            .filter_map(move |(_, (_, name))| {
                let change = self.load_change(&name);
                change.map(|change| change.filter(is_due)).transpose()
            }))
    }

    pub(super) fn next_change_id(&self) -> Result<u64> {
        Ok(self.journal_files()?.last().map_or(1, |(id, _)| id + 1))
    }

    pub(super) fn record(&self, change: &mut Change, state: ChangeState) -> Result<()> {
        change.state = state;
        self.store().save(&change.file(), Some(change))
    }

    /// Removes the oldest entries, but never a damaged one.
    pub(super) fn prune(&self) -> Result<()> {
        let files = self.journal_files()?;
        for (is_reapply, kept) in [(false, KEPT_CHANGES), (true, KEPT_REAPPLIES)] {
            for (_, name) in files
                .iter()
                .rev()
                .filter(|(_, name)| name.ends_with(REAPPLY_SUFFIX) == is_reapply)
                .skip(kept)
            {
                if let Ok(Some(change)) = self.load_change(name) {
                    self.store().save(&change.file(), None::<&Change>)?;
                }
            }
        }
        Ok(())
    }

    fn load_change(&self, name: &str) -> Result<Option<Change>> {
        self.store().load(&format!("journal/{name}.json"))
    }

    fn journal_files(&self) -> Result<Vec<(u64, String)>> {
        let numbered =
            |name: String| Some((name.trim_end_matches(REAPPLY_SUFFIX).parse().ok()?, name));
        let mut files: Vec<_> = self
            .store()
            .list("journal")?
            .into_iter()
            .filter_map(numbered)
            .collect();
        files.sort();
        Ok(files)
    }
}
