//! The simulated machine: the kernel is a model, and ordinary files are real ones in its folder.

use std::any::Any;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use mlxreg_sys::{Cause, Route, RouteKind};

use super::{FrameHandler, Machine, files, is_kernel_path};

/// A simulated host as a [`Machine`].
#[derive(Clone)]
pub struct Simulated(pub roce_sim::Host);

impl Simulated {
    fn file(&self, path: &Path) -> PathBuf {
        self.0.files().join(path.strip_prefix("/").unwrap_or(path))
    }
}

impl Machine for Simulated {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        if is_kernel_path(path) {
            self.0.read(path)
        } else {
            files::read(&self.file(path))
        }
    }

    fn read_at(&self, path: &Path, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        self.0.read_at(path, offset, length)
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.0.write(path, bytes)
    }

    fn replace(&self, path: &Path, bytes: Option<&[u8]>) -> io::Result<()> {
        files::replace(&self.file(path), bytes, false)
    }

    fn rewrite(&self, path: &Path, lines: &[u8]) -> io::Result<()> {
        files::rewrite(&self.file(path), lines, false)
    }

    fn append(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        files::append(&self.file(path), bytes, false)
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        files::size(&self.file(path))
    }

    fn writable(&self, path: &Path) -> bool {
        if is_kernel_path(path) {
            self.0.writable(path)
        } else {
            files::may_replace(&self.file(path))
        }
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        if is_kernel_path(path) {
            self.0.list(path)
        } else {
            files::list(&self.file(path))
        }
    }

    fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        if is_kernel_path(path) {
            self.0.read_link(path)
        } else {
            std::fs::read_link(self.file(path))
        }
    }

    fn inode(&self, path: &Path) -> io::Result<u64> {
        self.0.inode(path)
    }

    fn make_dir(&self, path: &Path) -> io::Result<()> {
        self.0.make_dir(path)
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        self.0.remove_dir(path)
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Any + Send>>> {
        files::try_lock(&self.file(path), false)
    }

    fn netlink(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        self.0.netlink(request)
    }

    fn rdma_netlink(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        self.0.rdma_netlink(request)
    }

    fn generic_netlink(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        self.0.generic_netlink(request)
    }

    fn ethtool(&self, netdev: &str, buffer: &mut [u8]) -> io::Result<()> {
        self.0.ethtool(netdev, buffer)
    }

    fn registers(&self, pci: &str, only: Option<RouteKind>) -> Result<Box<dyn Route>, Cause> {
        self.0.registers_by(pci, only)
    }

    fn lldpd_neighbors(&self) -> io::Result<Vec<u8>> {
        files::read(&self.file(Path::new("lldpctl.txt")))
    }

    /// Every port hears a lossless switch, unless a file stands in for lldpd's answer.
    fn listen_lldp(
        &self,
        netdevs: &[&str],
        _wait: Duration,
        heard: &mut FrameHandler,
    ) -> io::Result<()> {
        if self.lldpd_neighbors().is_err() {
            let mut all = self.0.list(Path::new("/sys/class/net"))?;
            all.retain(|netdev| {
                self.0
                    .list(Path::new(&format!("/sys/class/net/{netdev}/device")))
                    .is_ok()
            });
            all.sort();
            let mut cabled = (1..)
                .zip(&all)
                .filter(|(_, netdev)| netdevs.contains(&netdev.as_str()));
            cabled.all(|(port, netdev)| heard(netdev, &roce_sim::lldp_frame(port)));
        }
        Ok(())
    }

    fn run(&self, program: &str, args: &[&str]) -> io::Result<bool> {
        self.0.run(program, args)
    }
}
