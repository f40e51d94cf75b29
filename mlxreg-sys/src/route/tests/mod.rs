//! The routes on a directory that stands in for the host's root.

mod choice;
mod tool;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::open::{Opened, Routes};
use super::pci::Function;
use crate::RouteKind;

const PCI: &str = "0000:3b:00.1";
const SYSFS: &str = "sys/bus/pci/devices/0000:3b:00.1";

/// A host with `mstreg` and one function, which has no gateway.
struct Host(tempfile::TempDir);

impl Host {
    fn new() -> Self {
        let host = Self(tempfile::tempdir().unwrap());
        host.write(&format!("{SYSFS}/vendor"), "0x15b3\n");
        host.write(&format!("{SYSFS}/config"), [0; 256]);
        host.link(
            "bin/mstreg",
            concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/mstreg"),
        );
        host
    }

    fn path(&self, name: &str) -> PathBuf {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    fn link(&self, name: &str, target: impl AsRef<Path>) {
        symlink(target, self.path(name)).unwrap();
    }

    fn open(&self, only: Option<RouteKind>) -> Opened {
        let function = Function::find(self.0.path(), PCI)?;
        Routes {
            function,
            search_path: self.path("bin").into(),
        }
        .open(only)
    }
}
