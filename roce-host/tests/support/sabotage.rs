//! A simulated host on which a test decides the fate of each operation.

use std::any::Any;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use mlxreg_sys::{Cause, Method, Route, RouteKind};
use roce_host::machine::{Machine, Simulated};
use roce_host::{Host, Timer};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation<'a> {
    Read,
    /// To the kernel or to a card.
    Write,
    /// A write of this ordinary file.
    Store(&'a Path),
}

impl Operation<'_> {
    fn of(is_write: bool) -> Self {
        if is_write { Self::Write } else { Self::Read }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Pass,
    Fail,
    /// It reports success and does nothing. Only a write can be dropped.
    Drop,
}

/// `decide` is asked before each operation.
pub fn sabotaged(
    sim: &roce_sim::Host,
    decide: impl Fn(Operation) -> Fate + Send + Sync + 'static,
) -> Host {
    Host::on(Sabotaged(
        Simulated(sim.clone()),
        Saboteur(Arc::new(decide)),
    ))
    .with_caller(None)
    .with_timer(Timer::Caller)
}

#[derive(Clone)]
struct Saboteur(Arc<dyn Fn(Operation) -> Fate + Send + Sync>);

impl Saboteur {
    fn pass<T>(
        &self,
        operation: Operation,
        dropped: impl FnOnce() -> T,
        action: impl FnOnce() -> io::Result<T>,
    ) -> io::Result<T> {
        match self.0(operation) {
            Fate::Pass => action(),
            Fate::Drop => Ok(dropped()),
            Fate::Fail => Err(io::Error::from_raw_os_error(libc::EIO)),
        }
    }

    fn read<T>(&self, action: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        self.pass(
            Operation::Read,
            || unreachable!("a read is never dropped"),
            action,
        )
    }

    fn write(&self, action: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        self.pass(Operation::Write, || (), action)
    }

    fn store(&self, path: &Path, action: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        self.pass(Operation::Store(path), || (), action)
    }
}

struct Sabotaged<T>(T, Saboteur);

impl Machine for Sabotaged<Simulated> {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.1.read(|| self.0.read(path))
    }
    fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.1.write(|| self.0.write(path, bytes))
    }
    fn replace(&self, path: &Path, bytes: Option<&[u8]>) -> io::Result<()> {
        self.1.store(path, || self.0.replace(path, bytes))
    }
    fn rewrite(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.1.store(path, || self.0.rewrite(path, bytes))
    }
    fn append(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.1.store(path, || self.0.append(path, bytes))
    }
    fn rdma_netlink(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        self.1.read(|| self.0.rdma_netlink(request))
    }
    fn generic_netlink(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        self.1.read(|| self.0.generic_netlink(request))
    }
    fn read_at(&self, path: &Path, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        self.1.read(|| self.0.read_at(path, offset, length))
    }
    fn writable(&self, path: &Path) -> bool {
        self.0.writable(path)
    }
    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        self.1.read(|| self.0.list(path))
    }
    fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        self.1.read(|| self.0.read_link(path))
    }
    fn inode(&self, path: &Path) -> io::Result<u64> {
        self.0.inode(path)
    }
    fn make_dir(&self, path: &Path) -> io::Result<()> {
        self.1.write(|| self.0.make_dir(path))
    }
    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        self.1.write(|| self.0.remove_dir(path))
    }
    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Any + Send>>> {
        self.1.read(|| self.0.try_lock(path))
    }
    fn netlink(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        let kind = u16::from_ne_bytes([request[4], request[5]]);
        let header = |length: u32, kind: u16| {
            [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), &[0; 10]].concat()
        };
        let status_zero = [
            &[0; 4][..],
            &5u16.to_ne_bytes(),
            &13u16.to_ne_bytes(),
            &[0; 4],
        ]
        .concat();
        let success = || [header(28, kind), status_zero, header(36, 2), vec![0; 20]].concat();
        self.1.pass(
            Operation::of([libc::RTM_SETDCB, libc::RTM_SETLINK].contains(&kind)),
            success,
            || self.0.netlink(request),
        )
    }
    fn ethtool(&self, netdev: &str, buffer: &mut [u8]) -> io::Result<()> {
        let command = u32::from_ne_bytes(*buffer.first_chunk().unwrap());
        self.1.pass(
            Operation::of([0x13, 0x49].contains(&command)),
            || (),
            || self.0.ethtool(netdev, buffer),
        )
    }
    fn registers(&self, pci: &str, only: Option<RouteKind>) -> Result<Box<dyn Route>, Cause> {
        let route = self
            .1
            .read(|| Ok(self.0.registers(pci, only)))
            .map_err(|error| Cause::io("opening", error))??;
        Ok(Box::new(Sabotaged(route, self.1.clone())))
    }
    fn run(&self, program: &str, args: &[&str]) -> io::Result<bool> {
        self.1
            .pass(Operation::Write, || true, || self.0.run(program, args))
    }
}

impl Route for Sabotaged<Box<dyn Route>> {
    fn kind(&self) -> RouteKind {
        self.0.kind()
    }
    fn access(&mut self, method: Method, id: u16, data: &mut [u8]) -> Result<(), Cause> {
        let passed = self.1.pass(
            Operation::of(method == Method::Set),
            || Ok(()),
            || Ok(self.0.access(method, id, data)),
        );
        passed.map_err(|error| Cause::io("the gateway", error))?
    }
}
