//! The one boundary between the library and a machine, at the level of bytes.
//!
//! Linux is one implementation and the simulated host another. Wrap either to watch or disturb
//! what the library does.

mod detach;
pub(crate) mod echo;
mod files;
mod ioctl;
mod linux;
mod lldp;
pub(crate) mod netlink;
#[cfg(feature = "sim")]
mod sim;

use std::any::Any;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub(crate) use detach::detach;
use jiff::Timestamp;
pub use linux::Linux;
use mlxreg_sys::{Cause, Route, RouteKind};
#[cfg(feature = "sim")]
pub use sim::Simulated;

/// Takes a netdev and a frame that it received, and says whether to go on listening.
pub type FrameHandler<'a> = dyn FnMut(&str, &[u8]) -> bool + 'a;

/// Everything that the library does to a machine.
///
/// Outside `/sys` and `/proc`, only ordinary files are read, replaced or locked. Anything else is
/// [`io::ErrorKind::InvalidInput`], and so is a path through a link whose target cannot be seen.
pub trait Machine: Send + Sync {
    /// Reads a whole file.
    fn read(&self, path: &Path) -> io::Result<Vec<u8>>;
    /// Reads at most `length` bytes of a kernel attribute, such as a PCI function's `config`.
    fn read_at(&self, _path: &Path, _offset: u64, _length: usize) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// Writes a kernel attribute in one call.
    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()>;
    /// Creates, replaces or (with `None`) removes an ordinary file, atomically and durably.
    fn replace(&self, path: &Path, bytes: Option<&[u8]>) -> io::Result<()>;
    /// As [`Machine::replace`], for another program's file of lines. Its hard links are kept too,
    /// at the price of atomicity where it has any.
    fn rewrite(&self, path: &Path, lines: &[u8]) -> io::Result<()> {
        self.replace(path, Some(lines))
    }
    /// Adds to the end of an ordinary file, which it creates if need be. It does not wait for the
    /// disk, and a failure may leave a part behind.
    fn append(&self, _path: &Path, _bytes: &[u8]) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// The length of an ordinary file.
    fn size(&self, path: &Path) -> io::Result<u64> {
        Ok(self.read(path)?.len() as u64)
    }
    /// Whether [`Machine::write`] or [`Machine::replace`] would be permitted.
    fn writable(&self, path: &Path) -> bool;
    /// The names in a directory.
    fn list(&self, path: &Path) -> io::Result<Vec<String>>;
    /// Where a symbolic link points.
    fn read_link(&self, path: &Path) -> io::Result<PathBuf>;
    /// The inode number of a kernel object's folder. It outlasts a rename, but not the object.
    fn inode(&self, _path: &Path) -> io::Result<u64> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// Makes a configfs directory.
    fn make_dir(&self, path: &Path) -> io::Result<()>;
    /// Removes a configfs directory.
    fn remove_dir(&self, path: &Path) -> io::Result<()>;
    /// Takes an exclusive lock until the result is dropped; `None` while another holds it.
    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Any + Send>>>;
    /// Sends one `NETLINK_ROUTE` request and returns every reply up to its ACK or `NLMSG_DONE`.
    /// A DCB set may also return the DCB notifications that came meanwhile, which saves a query.
    fn netlink(&self, request: &[u8]) -> io::Result<Vec<u8>>;
    /// As [`Machine::netlink`], for `NETLINK_RDMA`.
    fn rdma_netlink(&self, _request: &[u8]) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// As [`Machine::netlink`], for `NETLINK_GENERIC`.
    fn generic_netlink(&self, _request: &[u8]) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// Makes a `SIOCETHTOOL` call on `buffer`.
    fn ethtool(&self, netdev: &str, buffer: &mut [u8]) -> io::Result<()>;
    /// Opens a route to the registers of a PCI function: the best one, or `only` that one.
    fn registers(&self, pci: &str, only: Option<RouteKind>) -> Result<Box<dyn Route>, Cause>;
    /// Runs a program, with no shell, and tells whether it succeeded.
    fn run(&self, program: &str, args: &[&str]) -> io::Result<bool>;
    /// What `lldpctl` prints. It fails where lldpd does not run.
    fn lldpd_neighbors(&self) -> io::Result<Vec<u8>> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// Passes on the LLDP frames that the netdevs receive, for at most `wait`.
    fn listen_lldp(
        &self,
        _netdevs: &[&str],
        _wait: Duration,
        _heard: &mut FrameHandler,
    ) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
    /// The time at which `subject`, a device's name or `host`, is read. A capture has one for each.
    fn now(&self, _subject: &str) -> Timestamp {
        Timestamp::now()
    }
}

fn is_kernel_path(path: &Path) -> bool {
    ["/sys", "/proc", "/dev"]
        .iter()
        .any(|root| path.starts_with(root))
}

/// Writes an ordinary file of this process's own machine, atomically and durably.
pub fn replace_file(path: &Path, text: &str) -> crate::Result<()> {
    // A link may stand ready for a file that is yet to be written.
    let target = match std::fs::read_link(path) {
        Ok(target) if !path.exists() => files::parent(path).join(target),
        _ => path.to_owned(),
    };
    let written = if files::parent(&target).is_dir() {
        files::replace(&target, Some(text.as_bytes()), true)
    } else {
        Err(io::Error::other("there is no such folder"))
    };
    written.map_err(|error| crate::Error::io(format!("{}: {error}", path.display())))
}

/// Makes a folder of this process's own machine and those above it, with mode 0755 under any umask.
pub fn make_folder(path: &Path) -> io::Result<()> {
    files::make_folder(path, true)
}
