//! The real machine.

use std::any::Any;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use mlxreg_sys::{Cause, Route, RouteKind};
use netlink_sys::{Socket, protocols::NETLINK_ROUTE};

use super::{FrameHandler, Machine, files, ioctl, lldp, netlink};

/// The Linux host that this process runs on.
#[derive(Debug, Default)]
pub struct Linux;

impl Machine for Linux {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        files::read(path)
    }

    fn read_at(&self, path: &Path, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        let length = fs::File::open(path)?.read_at(&mut bytes, offset)?;
        bytes.truncate(length);
        Ok(bytes)
    }

    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        fs::File::options().write(true).open(path)?.write_all(bytes)
    }

    fn replace(&self, path: &Path, bytes: Option<&[u8]>) -> io::Result<()> {
        files::replace(path, bytes, true)
    }

    fn rewrite(&self, path: &Path, lines: &[u8]) -> io::Result<()> {
        files::rewrite(path, lines, true)
    }

    fn append(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        files::append(path, bytes, true)
    }

    fn size(&self, path: &Path) -> io::Result<u64> {
        files::size(path)
    }

    fn writable(&self, path: &Path) -> bool {
        if super::is_kernel_path(path) {
            files::may_write(path)
        } else {
            files::may_replace(path)
        }
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        files::list(path)
    }

    fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        fs::read_link(path)
    }

    fn inode(&self, path: &Path) -> io::Result<u64> {
        Ok(fs::metadata(path)?.ino())
    }

    fn make_dir(&self, path: &Path) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        fs::remove_dir(path)
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Any + Send>>> {
        files::try_lock(path, true)
    }

    fn netlink(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        netlink::route(request)
    }

    fn rdma_netlink(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        netlink::rdma(request)
    }

    fn generic_netlink(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        netlink::generic(request)
    }

    fn ethtool(&self, netdev: &str, buffer: &mut [u8]) -> io::Result<()> {
        // Any socket carries device ioctls, and this kind needs no further address family.
        ioctl::ethtool(Socket::new(NETLINK_ROUTE)?, netdev, buffer)
    }

    fn registers(&self, pci: &str, only: Option<RouteKind>) -> Result<Box<dyn Route>, Cause> {
        mlxreg_sys::open(pci, only)
    }

    fn lldpd_neighbors(&self) -> io::Result<Vec<u8>> {
        lldp::ask_lldpd()
    }

    fn listen_lldp(
        &self,
        netdevs: &[&str],
        wait: Duration,
        heard: &mut FrameHandler,
    ) -> io::Result<()> {
        lldp::listen(netdevs, wait, heard)
    }

    fn run(&self, program: &str, args: &[&str]) -> io::Result<bool> {
        Ok(Command::new(program)
            .args(args)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .status()?
            .success())
    }
}
