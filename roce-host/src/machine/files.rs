//! Ordinary files: bounded reads, atomic replacement and locks.

use std::any::Any;
use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::{AccessFlags, faccessat};

const LARGEST_FILE: u64 = 64 << 20;

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let mut bytes = Vec::new();
    if path.starts_with("/sys") {
        // An attribute comes whole, and asking for more can cost another firmware command.
        let mut page = [0; 4096];
        let length = file.read(&mut page)?;
        bytes.extend_from_slice(&page[..length]);
        if length < page.len() {
            return Ok(bytes);
        }
    }
    file.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > LARGEST_FILE {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            "larger than the limit of 64 MiB",
        ));
    }
    Ok(bytes)
}

pub fn list(path: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(path)?
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
        .collect()
}

pub fn may_write(path: &Path) -> bool {
    faccessat(AT_FDCWD, path, AccessFlags::W_OK, AtFlags::AT_EACCESS).is_ok()
}

pub fn may_replace(path: &Path) -> bool {
    let path = link_target(path);
    may_write(parent(&path)) && (may_write(&path) || !path.exists())
}

/// Keeps the owner and mode of an existing file, and a link to it.
pub fn replace(path: &Path, bytes: Option<&[u8]>, durable: bool) -> io::Result<()> {
    let path = link_target(path);
    let directory = parent(&path);
    let sync = |file: &File| if durable { file.sync_all() } else { Ok(()) };
    match bytes {
        None => fs::remove_file(&path)?,
        Some(bytes) => {
            let missing: Vec<_> = directory
                .ancestors()
                .take_while(|path| !path.exists() && *path != Path::new(""))
                .collect();
            for new_directory in missing.into_iter().rev() {
                fs::create_dir_all(new_directory)?;
                sync(&File::open(parent(new_directory))?)?;
            }
            let mut new = tempfile::Builder::new()
                .prefix(".roce-host")
                .tempfile_in(directory)?;
            new.write_all(bytes)?;
            let mut permissions = Permissions::from_mode(0o644);
            if let Ok(old) = fs::metadata(&path) {
                permissions = old.permissions();
                let ours = new.as_file().metadata()?;
                if (ours.uid(), ours.gid()) != (old.uid(), old.gid()) {
                    fchown(new.as_file(), Some(old.uid()), Some(old.gid()))?;
                }
            }
            new.as_file().set_permissions(permissions)?;
            sync(new.as_file())?;
            new.persist(&path)?;
        }
    }
    sync(&File::open(directory)?)
}

pub fn try_lock(path: &Path) -> io::Result<Option<Box<dyn Any + Send>>> {
    fs::create_dir_all(parent(path))?;
    // Whoever can open the file can hold the lock, so only its owner may.
    let file = File::options()
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)?;
    match file.try_lock() {
        Ok(()) => Ok(Some(Box::new(Held(file)))),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

/// Unlocks explicitly, since a child between fork and exec still shares the descriptor.
struct Held(File);

impl Drop for Held {
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

fn link_target(path: &Path) -> PathBuf {
    let dangling = || fs::read_link(path).map(|target| parent(path).join(target));
    fs::canonicalize(path)
        .or_else(|_| dangling())
        .unwrap_or_else(|_| path.to_owned())
}

fn parent(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}
