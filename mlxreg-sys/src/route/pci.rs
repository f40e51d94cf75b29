//! A PCI function as sysfs shows it.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use super::gateway::{ConfigSpace, Lock, Waits};
use crate::Cause;

const NVIDIA_NETWORKING: &str = "0x15b3";
/// The first byte that the kernel hides from a caller without CAP_SYS_ADMIN.
const PRIVILEGED_CONFIG: u16 = 0x40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address {
    pub domain: u32,
    pub bus: u32,
    pub device: u32,
    pub function: u32,
}

impl Address {
    /// The part that all ports of a card share.
    pub fn card(&self) -> String {
        format!("{:04x}:{:02x}:{:02x}", self.domain, self.bus, self.device)
    }

    fn parse(text: &str) -> Option<Self> {
        let number = |digits, most| u32::from_str_radix(digits, 16).ok().filter(|&n| n <= most);
        let (rest, function) = text.split_once('.')?;
        let (rest, device) = rest.rsplit_once(':')?;
        let (domain, bus) = rest.split_once(':').unwrap_or(("0", rest));
        Some(Self {
            domain: number(domain, u32::MAX)?,
            bus: number(bus, 0xff)?,
            device: number(device, 0x1f)?,
            function: number(function, 7)?,
        })
    }
}

impl FromStr for Address {
    type Err = Cause;

    fn from_str(text: &str) -> Result<Self, Cause> {
        let invalid = || Cause::Protocol(format!("{text:?} is no PCI address like 0000:3b:00.0"));
        Self::parse(text).ok_or_else(invalid)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.card(), self.function)
    }
}

/// A function that is known to be NVIDIA's.
#[derive(Clone)]
pub struct Function {
    /// `/`, but for tests.
    pub root: PathBuf,
    pub address: Address,
}

impl Function {
    pub fn find(root: &Path, pci: &str) -> Result<Self, Cause> {
        let function = Self {
            root: root.to_owned(),
            address: pci.parse()?,
        };
        let path = function.sysfs().join("vendor");
        let vendor = fs::read_to_string(&path).map_err(|error| Cause::io(path.display(), error))?;
        // Another vendor's capability means something else, and must never be written.
        if vendor.trim() != NVIDIA_NETWORKING {
            return Err(Cause::NoRoute(format!("{pci} is no NVIDIA network device")));
        }
        Ok(function)
    }

    pub fn sysfs(&self) -> PathBuf {
        self.root
            .join(format!("sys/bus/pci/devices/{}", self.address))
    }

    pub fn lock(&self) -> Result<Lock, Cause> {
        Lock::open(
            &self.root.join("run/roce-host"),
            &self.address.to_string(),
            Waits::default(),
        )
    }

    /// Opens configuration space, or names what bars writing it.
    pub fn config(&self) -> Result<Config, Cause> {
        if self.sysfs().join("physfn").is_symlink() {
            return Err(Cause::NoRoute("a virtual function has no gateway".into()));
        }
        let path = self.sysfs().join("config");
        let mut config = Config {
            file: open_node(&path)?,
            path,
        };
        config.read(PRIVILEGED_CONFIG)?;
        // Without securityfs, lockdown shows at the first write.
        let modes = fs::read_to_string(self.root.join("sys/kernel/security/lockdown"));
        if modes.is_ok_and(|modes| modes.contains('[') && !modes.contains("[none]")) {
            return Err(Cause::Lockdown);
        }
        Ok(config)
    }
}

/// Opens a device node or sysfs file to read and write.
pub fn open_node(path: &Path) -> Result<File, Cause> {
    File::options()
        .read(true)
        .write(true)
        .open(path)
        .map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => Cause::NeedsRoot,
            ErrorKind::NotFound | ErrorKind::ReadOnlyFilesystem => {
                Cause::NoRoute(format!("{}: {error}", path.display()))
            }
            _ => Cause::io(path.display(), error),
        })
}

/// The paths in a directory, which need not exist.
pub fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
}

pub struct Config {
    file: File,
    path: PathBuf,
}

impl Config {
    /// Finds out whether the kernel lets writes through, on the ids, which no write can change.
    pub fn check_writable(&mut self) -> Result<(), Cause> {
        let ids = self.read(0)?;
        self.write(0, ids)
    }

    fn failure(&self, error: io::Error) -> Cause {
        match error.kind() {
            ErrorKind::UnexpectedEof => Cause::NeedsRoot,
            // EPERM from the lockdown module, EACCES from SELinux.
            ErrorKind::PermissionDenied => Cause::Lockdown,
            _ => Cause::io(self.path.display(), error),
        }
    }
}

impl ConfigSpace for Config {
    fn read(&mut self, offset: u16) -> Result<u32, Cause> {
        let mut bytes = [0; 4];
        self.file
            .read_exact_at(&mut bytes, offset.into())
            .map_err(|error| self.failure(error))?;
        Ok(u32::from_le_bytes(bytes))
    }

    fn write(&mut self, offset: u16, value: u32) -> Result<(), Cause> {
        let written = self.file.write_all_at(&value.to_le_bytes(), offset.into());
        written.map_err(|error| self.failure(error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_normalised_or_refused() {
        let parsed = |text: &str| {
            text.parse()
                .ok()
                .map(|address: Address| address.to_string())
        };
        assert_eq!(parsed("3B:00.1").unwrap(), "0000:3b:00.1");
        assert_eq!(parsed("10000:01:1f.7").unwrap(), "10000:01:1f.7");
        for text in [
            "",
            "mlx5_0",
            "3b:00",
            "3b:00.8",
            "3b:20.0",
            "0:0:3b:00.0",
            "../3b:00.0",
        ] {
            assert_eq!(parsed(text), None, "{text}");
        }
    }

    #[test]
    fn a_forbidden_write_means_lockdown() {
        let config = Config {
            file: tempfile::tempfile().unwrap(),
            path: "config".into(),
        };
        let failure = |errno| config.failure(io::Error::from_raw_os_error(errno));
        assert_eq!(failure(libc::EPERM), Cause::Lockdown);
        assert_eq!(failure(libc::EACCES), Cause::Lockdown);
        assert!(!failure(libc::EIO).is_denied());
    }
}
