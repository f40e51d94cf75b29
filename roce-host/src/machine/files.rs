//! Ordinary files: bounded reads, atomic replacement and locks.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, DirBuilder, File, Metadata, OpenOptions, Permissions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{
    DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt, PermissionsExt, fchown,
};
use std::path::{Path, PathBuf};

use nix::fcntl::{AT_FDCWD, AtFlags};
use nix::unistd::{AccessFlags, faccessat};

const LARGEST_FILE: u64 = 64 << 20;
const FILE_MODE: u32 = 0o644;
const FOLDER_MODE: u32 = 0o755;
/// The kernel derives these attributes from a file's content, so they do not fit another.
const DIGESTS: [&str; 2] = ["security.ima", "security.evm"];

pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = if is_attribute(path) {
        File::open(path)?
    } else {
        open(path, File::options().read(true))?
    };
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
            ErrorKind::FileTooLarge,
            "larger than the limit of 64 MiB",
        ));
    }
    Ok(bytes)
}

pub fn list(path: &Path) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(path) {
        Err(error) if !is_attribute(path) => return Err(blame_link(path, error)),
        entries => entries?,
    };
    entries
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
        .collect()
}

pub fn may_write(path: &Path) -> bool {
    faccessat(AT_FDCWD, path, AccessFlags::W_OK, AtFlags::AT_EACCESS).is_ok()
}

pub fn may_replace(path: &Path) -> bool {
    match look(path) {
        Ok(Some(_)) => may_write(path) && may_write(parent(&link_target(path))),
        Ok(None) => may_write(parent(path)),
        Err(_) => false,
    }
}

/// Keeps the owner, mode and attributes of an existing file, and a symbolic link to it.
pub fn replace(path: &Path, bytes: Option<&[u8]>, durable: bool) -> io::Result<()> {
    let old = look(path)?;
    let Some(bytes) = bytes else {
        fs::remove_file(path)?;
        return sync(&File::open(parent(path))?, durable);
    };
    let path = link_target(path);
    let folder = parent(&path);
    make_folder(folder, durable)?;
    let mut new = tempfile::Builder::new()
        .prefix(".roce-host")
        .tempfile_in(folder)?;
    new.write_all(bytes)?;
    let mut permissions = Permissions::from_mode(FILE_MODE);
    if let Some(old) = old {
        permissions = old.permissions();
        let ours = new.as_file().metadata()?;
        if (ours.uid(), ours.gid()) != (old.uid(), old.gid()) {
            fchown(new.as_file(), Some(old.uid()), Some(old.gid()))?;
        }
        copy_attributes(&path, new.path())?;
    }
    new.as_file().set_permissions(permissions)?;
    sync(new.as_file(), durable)?;
    new.persist(&path)?;
    sync(&File::open(folder)?, durable)
}

/// As [`replace`], but a file with several names is written in place, which alone keeps them one.
pub fn rewrite(path: &Path, lines: &[u8], durable: bool) -> io::Result<()> {
    if look(path)?.is_none_or(|old| old.nlink() == 1) {
        return replace(path, Some(lines), durable);
    }
    let old = read(path)?;
    let file = open(path, File::options().write(true))?;
    // One write covers all of the old text, so being killed leaves at worst some blank lines.
    let mut padded = lines.to_vec();
    padded.resize(lines.len().max(old.len()), b'\n');
    if let Err(error) = file.write_all_at(&padded, 0) {
        // A full disk may have taken a part, and still has the room of the old text.
        file.set_len(old.len() as u64)?;
        file.write_all_at(&old, 0)?;
        return Err(error);
    }
    file.set_len(lines.len() as u64)?;
    sync(&file, durable)
}

/// A new file can be read by anyone, whatever the umask.
pub fn append(path: &Path, bytes: &[u8], durable: bool) -> io::Result<()> {
    let is_new = look(path)?.is_none();
    make_folder(parent(path), durable)?;
    let mut file = open(
        path,
        File::options().append(true).create(true).mode(FILE_MODE),
    )?;
    if is_new {
        file.set_permissions(Permissions::from_mode(FILE_MODE))?;
    }
    file.write_all(bytes)
}

pub fn size(path: &Path) -> io::Result<u64> {
    Ok(look(path)?.ok_or(ErrorKind::NotFound)?.len())
}

/// Makes a folder and those above it, with a mode that owes nothing to the umask.
pub fn make_folder(path: &Path, durable: bool) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    if parent(path) != path {
        make_folder(parent(path), durable)?;
    }
    match DirBuilder::new().mode(FOLDER_MODE).create(path) {
        Ok(()) => {}
        // Another process was quicker.
        Err(_) if path.is_dir() => return Ok(()),
        Err(error) => return Err(blame_link(path, error)),
    }
    let inherited = fs::metadata(path)?.mode() & libc::S_ISGID;
    fs::set_permissions(path, Permissions::from_mode(FOLDER_MODE | inherited))?;
    sync(&File::open(parent(path))?, durable)
}

pub fn try_lock(path: &Path, durable: bool) -> io::Result<Option<Box<dyn Any + Send>>> {
    make_folder(parent(path), durable)?;
    // Whoever can open the file can hold the lock, so only its owner may.
    let file = match open(path, File::options().write(true).create(true).mode(0o600)) {
        // Only NFS wants a writable descriptor, and an undo needs the lock whatever the disk's state.
        Err(error) if error.kind() == ErrorKind::ReadOnlyFilesystem && path.exists() => {
            open(path, File::options().read(true))?
        }
        opened => opened?,
    };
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

/// Looks first, since merely opening a device can set it off; and again, since it may be swapped.
fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    look(path)?;
    let file = (options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)).open(path)?;
    ordinary(file.metadata()?)?;
    Ok(file)
}

/// The ordinary file at `path`, or `None` if there is known to be nothing.
fn look(path: &Path) -> io::Result<Option<Metadata>> {
    match fs::metadata(path).map_err(|error| blame_link(path, error)) {
        Ok(metadata) => ordinary(metadata).map(Some),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(error),
    }
}

fn ordinary(metadata: Metadata) -> io::Result<Metadata> {
    if metadata.is_file() {
        Ok(metadata)
    } else {
        Err(io::Error::new(
            ErrorKind::InvalidInput,
            "not an ordinary file",
        ))
    }
}

/// What lies behind a dangling link is not known to be absent: a sandbox may hide it.
fn blame_link(path: &Path, error: io::Error) -> io::Error {
    let mut unseen = path.ancestors().take_while(|path| !path.exists());
    match unseen.find_map(|path| fs::read_link(path).ok()) {
        Some(target) => io::Error::new(
            ErrorKind::InvalidInput,
            format!(
                "a link leads to {}, which this process cannot see",
                target.display()
            ),
        ),
        None => error,
    }
}

/// This covers ACLs and security labels, and drops an ACL that `new` inherited from its folder.
fn copy_attributes(old: &Path, new: &Path) -> io::Result<()> {
    let (wanted, given) = (attributes(old)?, attributes(new)?);
    for name in given.keys().filter(|name| !wanted.contains_key(*name)) {
        xattr::remove(new, name)?;
    }
    for (name, value) in &wanted {
        if given.get(name) != Some(value) {
            xattr::set(new, name, value)?;
        }
    }
    Ok(())
}

fn attributes(path: &Path) -> io::Result<BTreeMap<OsString, Vec<u8>>> {
    let names = match xattr::list(path) {
        Err(error) if error.kind() == ErrorKind::Unsupported => return Ok(BTreeMap::new()),
        names => names?,
    };
    let mut found = BTreeMap::new();
    for name in names.filter(|name| !DIGESTS.iter().any(|digest| name == digest)) {
        found.extend(xattr::get(path, &name)?.map(|value| (name, value)));
    }
    Ok(found)
}

/// These are read by the thousand, and hold neither devices nor anybody's links.
fn is_attribute(path: &Path) -> bool {
    path.starts_with("/sys") || path.starts_with("/proc")
}

fn sync(file: &File, durable: bool) -> io::Result<()> {
    if durable { file.sync_all() } else { Ok(()) }
}

fn link_target(path: &Path) -> PathBuf {
    fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

pub fn parent(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}
