//! The cached files that a guest boots from, which the `image` script builds.

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::{Kernel, Options};

/// The folder of each piece.
pub struct Image {
    pub qemu: PathBuf,
    pub root: PathBuf,
    pub kernel: PathBuf,
    pub modules: PathBuf,
    pub initrd: PathBuf,
    pub fwctl: Option<PathBuf>,
}

impl Image {
    pub fn build(options: &Options) -> io::Result<Self> {
        let kernel = match options.kernel {
            Kernel::Newest => "newest",
            Kernel::V6_1 => "6.1",
        };
        let pieces = ["kernel", "modules", "initrd"]
            .into_iter()
            .chain(options.fwctl.then_some("fwctl"));
        let output = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/image"))
            .args(["qemu", "root"])
            .args(pieces.map(|piece| format!("{piece}:{kernel}")))
            .env("LAB_MODULES", options.modules.clone().unwrap_or_default())
            .stderr(Stdio::inherit())
            .output()?;
        if !output.status.success() {
            return Err(io::Error::other("the guest's image could not be built"));
        }
        let text = String::from_utf8_lossy(&output.stdout);
        let mut folders = text.lines().map(PathBuf::from);
        let mut next = || folders.next().expect("one folder for each piece");
        Ok(Self {
            qemu: next(),
            root: next(),
            kernel: next(),
            modules: next(),
            initrd: next(),
            fwctl: options.fwctl.then(next),
        })
    }

    /// One of QEMU's programs, on its own libraries: the host's may be older.
    pub fn program(&self, name: &str) -> Command {
        let libraries = self.qemu.join("usr/lib/x86_64-linux-gnu");
        let mut command = Command::new(libraries.join("ld-linux-x86-64.so.2"));
        command
            .arg("--library-path")
            .arg(&libraries)
            .arg(self.qemu.join("usr/bin").join(name))
            .stdin(Stdio::null());
        command
    }

    /// Makes a disk that starts as the root image and takes the guest's writes.
    pub fn overlay(&self, path: &Path) -> io::Result<()> {
        let status = self
            .program("qemu-img")
            .args(["create", "-q", "-f", "qcow2", "-F", "raw", "-b"])
            .args([&self.root.join("root.img"), path])
            .status()?;
        let failed = || io::Error::other(format!("qemu-img could not make {}", path.display()));
        status.success().then_some(()).ok_or_else(failed)
    }
}
