//! One lock file for each card. It makes our own threads and processes take turns, and it records
//! what we put into the hardware semaphores, so that one left by a dead process is known as ours.
//!
//! The file is a row of dwords: the card's mailbox key, then for each function its gateway ticket
//! or 0, and 1 if an access is under way.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use nix::sys::signal::{SigSet, SigmaskHow};

use super::pci::Address;
use super::wait::{Backoff, Waits};
use crate::{Cause, Semaphore};

const KEY_SLOT: u64 = 0;
/// mstflint's key is its process id, which is at most 2^22. Ours always has this higher bit.
const KEY_MARK: u32 = 1 << 23;

/// One route's handle on its card's lock file.
pub struct Lock {
    file: Arc<File>,
    path: PathBuf,
    address: Address,
    pub(super) waits: Waits,
}

/// The sole right among our processes to use the card, with this thread's signals blocked.
pub(super) struct Turn {
    file: Arc<File>,
    signals: SigSet,
}

impl Lock {
    /// Opens or creates the file in `directory`, which all our processes must share.
    pub fn open(directory: &Path, pci: &str, waits: Waits) -> Result<Self, Cause> {
        let address: Address = pci.parse()?;
        let path = directory.join(format!("{}.lock", address.card()));
        let file = make_directory(directory).and_then(|()| open_ordinary(&path));
        let file = file.map_err(|error| Cause::io(path.display(), error))?;
        Ok(Self {
            file: Arc::new(file),
            path,
            address,
            waits,
        })
    }

    pub(super) fn turn(&self) -> Result<Turn, Cause> {
        let mut backoff = Backoff::new(self.waits.semaphore + self.waits.command);
        loop {
            let signals = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK);
            let signals = signals.map_err(|error| Cause::io("blocking signals", error))?;
            // Made first, so that signals are blocked for the whole turn but not between tries.
            let turn = Turn {
                file: Arc::clone(&self.file),
                signals,
            };
            match self.file.try_lock() {
                Ok(()) => return Ok(turn),
                Err(TryLockError::WouldBlock) => drop(turn),
                Err(TryLockError::Error(error)) => {
                    return Err(Cause::io(self.path.display(), error));
                }
            }
            if !backoff.retry() {
                return Err(Cause::Timeout("another roce-host to finish with the card"));
            }
        }
    }

    /// What we write into the card's mailbox semaphore. It is the same for all our processes, so
    /// whoever has the turn and finds it there has found a dead one's.
    pub(super) fn key(&self, _turn: &Turn) -> Result<u32, Cause> {
        let mut key = self.read(KEY_SLOT)?;
        if key == 0 {
            key = KEY_MARK | (RandomState::new().hash_one(&self.path) as u32 % KEY_MARK);
            self.write(KEY_SLOT, key)?;
        }
        Ok(key)
    }

    /// The ticket that we may have left in this function's gateway semaphore, or 0.
    pub(super) fn ticket(&self) -> Result<u32, Cause> {
        self.read(self.ticket_slot())
    }

    pub(super) fn record_ticket(&self, ticket: u32) -> Result<(), Cause> {
        self.write(self.ticket_slot(), ticket)
    }

    /// Whether an access to this function began and has not been seen to free its semaphores.
    pub fn is_unfinished(&self) -> Result<bool, Cause> {
        Ok(self.read(self.ticket_slot() + 1)? != 0)
    }

    pub(super) fn record_unfinished(&self, unfinished: bool) -> Result<(), Cause> {
        self.write(self.ticket_slot() + 1, unfinished.into())
    }

    pub(super) fn held_by_another(&self, semaphore: Semaphore) -> Cause {
        Cause::SemaphoreHeld {
            semaphore,
            pci: self.address.to_string(),
        }
    }

    fn ticket_slot(&self) -> u64 {
        1 + 2 * u64::from(self.address.function)
    }

    /// A slot past the end of the file reads as 0.
    fn read(&self, slot: u64) -> Result<u32, Cause> {
        let mut bytes = [0; 4];
        let read = self.file.read_at(&mut bytes, 4 * slot);
        read.map_err(|error| Cause::io(self.path.display(), error))?;
        Ok(u32::from_ne_bytes(bytes))
    }

    fn write(&self, slot: u64, value: u32) -> Result<(), Cause> {
        let written = self.file.write_all_at(&value.to_ne_bytes(), 4 * slot);
        written.map_err(|error| Cause::io(self.path.display(), error))
    }
}

/// Under any umask, others may look into it and only we may replace a lock.
fn make_directory(path: &Path) -> io::Result<()> {
    const MODE: u32 = 0o755;
    if path.is_dir() {
        return Ok(());
    }
    DirBuilder::new().recursive(true).mode(MODE).create(path)?;
    fs::set_permissions(path, Permissions::from_mode(MODE))
}

/// A device or a pipe would keep no record.
fn open_ordinary(path: &Path) -> io::Result<File> {
    if path.exists() && !path.is_file() {
        return Err(io::Error::other("not an ordinary file"));
    }
    let mut options = File::options();
    options.read(true).write(true).create(true).mode(0o600);
    options.open(path)
}

impl Drop for Turn {
    fn drop(&mut self) {
        // Neither can fail on an open file and a mask that the kernel gave us.
        let _ = self.file.unlock();
        let _ = self.signals.thread_set_mask();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pipe_is_not_taken_for_a_lock_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("pipe.lock");
        nix::unistd::mkfifo(&path, nix::sys::stat::Mode::S_IRWXU).unwrap();
        let error = open_ordinary(&path).unwrap_err();
        assert_eq!(error.to_string(), "not an ordinary file");
    }
}
