//! What a host has stored: baselines and the history.

use super::Host;
use crate::{Change, Error, HistoryEntry, Profile, Result, Snapshot, Unfinished};

impl Host {
    /// The names of the stored baselines.
    pub fn baselines(&self) -> Result<Vec<String>> {
        self.store().baselines()
    }

    /// A stored baseline, such as [`crate::ORIGINAL`].
    pub fn baseline(&self, name: &str) -> Result<Snapshot> {
        self.store().baseline(name)
    }

    /// Stores a snapshot under a name. One of that name is replaced only if `replace` is set.
    pub fn save_baseline(&self, name: &str, snapshot: &Snapshot, replace: bool) -> Result<()> {
        if Profile::preset_text(name).is_ok() {
            return Err(Error::invalid(format!(
                "`{name}` is a preset; choose another name"
            )));
        }
        self.store().save_baseline(name, snapshot, replace)
    }

    /// The kept changes, oldest first.
    pub fn history(&self) -> Result<Vec<HistoryEntry>> {
        Ok(self.engine().journal.history()?.collect())
    }

    /// The change that is still running, unconfirmed or was interrupted, if there is one.
    pub fn unfinished(&self) -> Result<Option<Unfinished>> {
        self.engine().journal.unfinished()
    }

    /// The changes whose undo fell short, newest first, each with what a fresh read finds `left`.
    pub fn incomplete(&self) -> Result<Vec<Change>> {
        self.engine().incomplete()
    }
}
