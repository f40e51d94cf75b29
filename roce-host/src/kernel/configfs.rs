//! rdma_cm's configfs. A device's values are reached through a folder that has to be made first.
//! They outlive it, but while it exists the module cannot be unloaded, and a restart of OFED then
//! leaves the host without ports. So no folder of ours may stay.

use std::any::Any;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, SigmaskHow};

use crate::machine::Machine;
use crate::model::{Attempt, Failure};

pub const ROOT: &str = "/sys/kernel/config/rdma_cm";
/// A file for each folder that is ours. It is written first, and then gets the folder's inode.
const MARKS: &str = "/run/roce-host/configfs";
/// A lock for each device, which tells a mark that is in use from one that a kill has left.
const LOCKS: &str = "/run/roce-host/configfs-locks";
const WAIT_FOR_LOCK: Duration = Duration::from_millis(200);

/// Runs `action` on the folder of an RDMA device's port.
pub fn with_port<T>(
    machine: &dyn Machine,
    device: &str,
    port: u32,
    action: impl Fn(&str) -> Attempt<T>,
) -> Attempt<T> {
    let may_make = machine.writable(ROOT.as_ref());
    if may_make {
        remove_leftovers(machine);
    }
    let folder = Folder { machine, device };
    // Neither a process that is stopped nor a full /run may hold up a read, or an undo.
    let lock = may_make.then(|| folder.lock(WAIT_FOR_LOCK)).flatten();
    let _signals = BlockedSignals::new();
    let mut tries_left = 5;
    loop {
        let is_ours = folder.make(lock.is_some())?;
        let outcome = action(&format!("{ROOT}/{device}/ports/{port}"));
        if is_ours && folder.remove() && lock.is_some() {
            folder.mark(None);
        }
        tries_left -= 1;
        match outcome {
            // The folder can vanish under us, since other tools also remove it after use.
            Err(Failure::Unsupported(why)) if tries_left == 0 => return Err(Failure::Fault(why)),
            Err(Failure::Unsupported(_)) => {}
            outcome => return outcome,
        }
    }
}

/// Whether a path serves only to keep track of our folders, and tells nothing about the host.
pub fn is_bookkeeping(path: &Path) -> bool {
    path.starts_with(MARKS) || path.starts_with(LOCKS) || path.parent() == Some(ROOT.as_ref())
}

/// Removes the folders of our processes that were killed.
fn remove_leftovers(machine: &dyn Machine) {
    let names = machine.names(MARKS).unwrap_or_default();
    // A mark that is being written has a hidden name.
    for device in names.iter().filter(|name| !name.starts_with('.')) {
        let folder = Folder { machine, device };
        if let Some(_lock) = folder.lock(Duration::ZERO)
            && let Ok(mark) = machine.text(&format!("{MARKS}/{device}"))
        {
            // Another tool may have made its own there since.
            let is_same = mark.is_empty() || folder.inode() == Some(mark);
            if !is_same || folder.remove() {
                folder.mark(None);
            }
        }
    }
}

struct Folder<'a> {
    machine: &'a dyn Machine,
    device: &'a str,
}

impl Folder<'_> {
    fn under(&self, parent: &str) -> PathBuf {
        Path::new(parent).join(self.device)
    }

    fn lock(&self, wait: Duration) -> Option<Box<dyn Any + Send>> {
        let start = Instant::now();
        loop {
            match self.machine.try_lock(&self.under(LOCKS)).ok()? {
                None if start.elapsed() < wait => std::thread::sleep(Duration::from_millis(1)),
                lock => return lock,
            }
        }
    }

    fn inode(&self) -> Option<String> {
        Some(self.machine.inode(&self.under(ROOT)).ok()?.to_string())
    }

    fn mark(&self, text: Option<&str>) {
        let _ = (self.machine).replace(&self.under(MARKS), text.map(str::as_bytes));
    }

    /// Whether this call has made it.
    fn make(&self, may_mark: bool) -> Attempt<bool> {
        let path = self.under(ROOT);
        let is_absent = |error: io::Error| error.kind() == ErrorKind::NotFound;
        let is_marked = may_mark && self.machine.list(&path).is_err_and(is_absent);
        if is_marked {
            self.mark(Some(""));
        }
        let made = self.machine.make_dir(&path);
        if is_marked {
            let inode = made.is_ok().then(|| self.inode().unwrap_or_default());
            self.mark(inode.as_deref());
        }
        match made {
            Ok(()) => Ok(true),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            Err(error) => Err(failure(&path, &error)),
        }
    }

    /// Whether it is gone. Another tool may have removed it already.
    fn remove(&self) -> bool {
        let error = self.machine.remove_dir(&self.under(ROOT)).err();
        error.is_none_or(|error| error.kind() == ErrorKind::NotFound)
    }
}

fn failure(folder: &Path, error: &io::Error) -> Failure {
    match error.kind() {
        ErrorKind::NotFound => Failure::Denied(
            format!("there is no {ROOT}: mount configfs and run `modprobe rdma_cm`").into(),
        ),
        ErrorKind::PermissionDenied => Failure::Denied("rdma_cm's configfs needs root".into()),
        _ if error.raw_os_error() == Some(libc::ENODEV) => Failure::Unsupported(
            "rdma_cm does not use this device, as when RoCE is off or in switchdev mode".into(),
        ),
        _ => Failure::io(format_args!("making {}", folder.display()), error),
    }
}

/// Holds this thread's signals back until it is dropped.
struct BlockedSignals(Option<SigSet>);

impl BlockedSignals {
    fn new() -> Self {
        Self(SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK).ok())
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        let _ = self.0.map(|earlier| earlier.thread_set_mask());
    }
}
