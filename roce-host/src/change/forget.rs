//! Dropping the saved settings, as a change that `rollback` undoes.

use super::journal::SavedChange;
use super::owed::OwedLinks;
use super::{Change, ChangeKind, ChangeState, Options};
use crate::{Error, FORMAT, Host, Result};

impl Host {
    /// Brings nothing back after a reboot any more, and leaves the devices as they are. Returns
    /// the change's number, or `None` if nothing was saved.
    pub fn forget(&self, options: &Options) -> Result<Option<u64>> {
        let _lock = self.store().lock(options)?;
        self.make_way(options)?;
        let before = self.saved()?;
        if before.is_empty() {
            return Ok(None);
        }
        let mut change = Change {
            format: FORMAT,
            id: self.next_change_id()?,
            time: crate::host::now(),
            kind: ChangeKind::Forget,
            source: String::new(),
            who: options.who.clone(),
            state: ChangeState::Running,
            cause: None,
            steps: Vec::new(),
            left: Vec::new(),
            boot_id: self.boot_id()?,
            deadline_ms: None,
            before: Vec::new(),
            saved: Some(SavedChange {
                before,
                after: Vec::new(),
            }),
            links: OwedLinks::default(),
        };
        self.record(&mut change, ChangeState::Running)?;
        if let Err(error) = self.commit(&mut change) {
            let cause = error.to_string();
            self.undo(&mut change, &cause, options)?;
            return Err(Error::Undone {
                cause: cause.into(),
            });
        }
        Ok(Some(change.id))
    }
}
