//! The simulated host, as a program on it sees it.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{fmt, fs, io};

use crate::fs::Tree;
use crate::store::Store;
use crate::world::World;
use crate::{Kernel, Layout, ensure, ethtool, netlink};

/// A host that is kept in a directory. Any number of threads and processes may use it at once.
#[derive(Clone)]
pub struct Host {
    dir: Arc<Path>,
    store: Arc<Mutex<Store>>,
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Host").field(&self.dir).finish()
    }
}

impl Host {
    /// Opens the host in `dir`, making it with the default layout if there is none.
    pub fn open(dir: &Path) -> io::Result<Self> {
        Self::start(dir, &Layout::default(), false)
    }

    /// Makes a new host in `dir`. It replaces one that is there, but keeps its [files](Self::files).
    pub fn create(dir: &Path, layout: &Layout) -> io::Result<Self> {
        Self::start(dir, layout, true)
    }

    fn start(dir: &Path, layout: &Layout, replace: bool) -> io::Result<Self> {
        let dir = std::path::absolute(dir)?;
        let state = dir.join("state");
        if replace || !state.exists() {
            fs::create_dir_all(dir.join("root/etc/ucx"))?;
        }
        let store = Arc::new(Mutex::new(Store::open(state, layout, replace)?));
        Ok(Self {
            dir: dir.into(),
            store,
        })
    }

    pub(crate) fn call<T>(
        &self,
        operation: impl FnOnce(&mut World, &Tree) -> Kernel<T>,
    ) -> io::Result<T> {
        let mut store = self.store.lock().unwrap_or_else(PoisonError::into_inner);
        store
            .transact(operation)?
            .map_err(io::Error::from_raw_os_error)
    }

    /// The real directory that stands for `/`, for all but /sys, /proc and /dev.
    pub fn files(&self) -> PathBuf {
        self.dir.join("root")
    }

    /// Reads a file under /sys or /proc.
    pub fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.call(|world, tree| tree.read(world, path))
    }

    /// Reads a part of a binary attribute.
    pub fn read_at(&self, path: &Path, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        self.call(|world, tree| tree.read_at(world, path, offset, length))
    }

    /// Writes to an existing file, in one call.
    pub fn write(&self, path: &Path, data: &[u8]) -> io::Result<()> {
        self.call(|world, tree| tree.write(world, path, data))
    }

    /// The names in a directory.
    pub fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        self.call(|world, tree| tree.list(world, path))
    }

    /// A symbolic link's target, which is relative.
    pub fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        self.call(|world, tree| tree.read_link(world, path))
    }

    /// The inode number of an RDMA device's folder, or of rdma_cm's in configfs.
    pub fn inode(&self, path: &Path) -> io::Result<u64> {
        self.call(|world, tree| tree.inode(world, path))
    }

    /// Makes a directory in configfs.
    pub fn make_dir(&self, path: &Path) -> io::Result<()> {
        self.call(|world, tree| tree.make_dir(world, path))
    }

    /// Removes a directory from configfs.
    pub fn remove_dir(&self, path: &Path) -> io::Result<()> {
        self.call(|world, tree| tree.remove_dir(world, path))
    }

    /// Whether the caller may write to a file or directory.
    pub fn writable(&self, path: &Path) -> bool {
        self.call(|world, tree| Ok(tree.writable(world, path)))
            .unwrap_or(false)
    }

    /// Sends one `NETLINK_ROUTE` request, with its header, and returns all replies to it.
    pub fn netlink(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        self.call(|world, _| netlink::exchange(world, request))
    }

    /// As [`Self::netlink`], for `NETLINK_RDMA`.
    pub fn rdma_netlink(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        self.call(|world, _| netlink::rdma_exchange(world, request))
    }

    /// As [`Self::netlink`], for `NETLINK_GENERIC`.
    pub fn generic_netlink(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        self.call(|world, _| netlink::generic_exchange(world, request))
    }

    /// Makes a `SIOCETHTOOL` call whose data is `buffer`.
    pub fn ethtool(&self, netdev: &str, buffer: &mut [u8]) -> io::Result<()> {
        self.call(|world, _| ethtool::call(world, netdev, buffer))
    }

    /// Runs a program and says whether it succeeded. The only one is `systemctl`, which can start
    /// and stop lldpad.
    pub fn run(&self, program: &str, args: &[&str]) -> io::Result<bool> {
        self.call(|world, _| {
            ensure(program == "systemctl", libc::ENOENT)?;
            let [verb @ ("start" | "stop"), units @ ..] = args else {
                return Ok(false);
            };
            let known = |unit: &&str| matches!(*unit, "lldpad.service" | "lldpad.socket");
            let installed = world.system.layout.lldpad;
            let allowed =
                world.is_root() && installed && !units.is_empty() && units.iter().all(known);
            if allowed && units.contains(&"lldpad.service") {
                world.live_mut().lldpad = *verb == "start";
            }
            Ok(allowed)
        })
    }
}
