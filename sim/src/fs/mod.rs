//! /sys, /proc and /dev: walking a path, and who may do what at its end.

mod configfs;
mod congestion;
mod hwmon;
mod net;
mod node;
mod pci;
mod proc;
mod rdma;
mod sys;

use std::net::Ipv6Addr;
use std::path::{Component, Path, PathBuf};

use libc::{EACCES, EEXIST, EINVAL, EISDIR, ENOENT, ENOTDIR, EPERM, ERANGE};

use crate::world::{Planted, World};
use crate::{Kernel, ensure};
use node::{Entries, File, Guard, Node, dir};
pub use rdma::GID_SLOTS;

/// The root directory. It remembers what was listed, so it is made anew when devices change.
pub struct Tree(Node);

/// The names and nodes from the root, which is left out, down to a node.
type Trail = Vec<(String, Node)>;

fn path_of(trail: &[(String, Node)]) -> PathBuf {
    Path::new("/").join(trail.iter().map(|(name, _)| name).collect::<PathBuf>())
}

impl Tree {
    pub fn new() -> Self {
        Self(dir(|_| {
            Entries::default()
                .with("dev", dir(|_| Entries::default()))
                .with("proc", proc::root())
                .with("sys", sys::root())
        }))
    }

    fn end<'a>(&'a self, trail: &'a Trail) -> &'a Node {
        trail.last().map_or(&self.0, |(_, node)| node)
    }

    fn entries(&self, world: &World, trail: &Trail) -> Kernel<std::sync::Arc<Entries>> {
        let Node::Dir(dir) = self.end(trail) else {
            return Err(ENOTDIR);
        };
        ensure(!dir.root_only || world.is_root(), EACCES)?;
        Ok(dir.entries(world))
    }

    /// Follows every link but one at the very end.
    fn walk(&self, world: &World, path: &Path) -> Kernel<Trail> {
        ensure(path.is_absolute(), ENOENT)?;
        let mut trail = Trail::new();
        for component in path.components().skip(1) {
            trail = self.follow(world, trail)?;
            let entries = self.entries(world, &trail)?;
            if component == Component::ParentDir {
                trail.pop();
            } else {
                let name = component.as_os_str().to_str().ok_or(ENOENT)?;
                trail.push((name.to_owned(), entries.0.get(name).ok_or(ENOENT)?.clone()));
            }
        }
        Ok(trail)
    }

    fn follow(&self, world: &World, trail: Trail) -> Kernel<Trail> {
        match self.end(&trail) {
            Node::Link(target) => self.resolve(world, Path::new(target)),
            _ => Ok(trail),
        }
    }

    fn resolve(&self, world: &World, path: &Path) -> Kernel<Trail> {
        self.follow(world, self.walk(world, path)?)
    }

    fn node(&self, world: &World, path: &Path) -> Kernel<Node> {
        Ok(self.end(&self.resolve(world, path)?).clone())
    }

    fn open(world: &World, node: Node, for_writing: bool) -> Kernel<File> {
        let file = match node {
            Node::File(file) => file,
            Node::Binary(_) => return Err(EACCES),
            _ => return Err(EISDIR),
        };
        let privileged =
            world.is_root() || file.guard == Guard::NetAdminWrites && world.is_net_admin();
        ensure(!for_writing || privileged && file.write.is_some(), EACCES)?;
        ensure(
            file.guard != Guard::Debugfs || !world.system.layout.lockdown,
            EPERM,
        )?;
        Ok(file)
    }

    pub fn read(&self, world: &mut World, path: &Path) -> Kernel<Vec<u8>> {
        if let Some(Planted::File(text)) = world.system.planted.get(path) {
            return Ok(format!("{text}\n").into_bytes());
        }
        match self.node(world, path)? {
            Node::Binary(read) => Ok(read(world)),
            node => (Self::open(world, node, false)?.read)(world).map(String::into_bytes),
        }
    }

    pub fn read_at(
        &self,
        world: &mut World,
        path: &Path,
        offset: u64,
        length: usize,
    ) -> Kernel<Vec<u8>> {
        let bytes = self.read(world, path)?.into_iter();
        Ok(bytes.skip(offset as usize).take(length).collect())
    }

    pub fn write(&self, world: &mut World, path: &Path, data: &[u8]) -> Kernel {
        let file = Self::open(world, self.node(world, path)?, true)?;
        let write = file.write.ok_or(EACCES)?;
        write(world, str::from_utf8(data).map_err(|_| EINVAL)?)
    }

    pub fn writable(&self, world: &World, path: &Path) -> bool {
        let node = self.node(world, path);
        match node.and_then(|node| Self::open(world, node, true)) {
            // Root passes the check of a directory's mode, though only configfs lets it make one.
            Err(EISDIR) => world.is_root(),
            opened => opened.is_ok(),
        }
    }

    pub fn list(&self, world: &World, path: &Path) -> Kernel<Vec<String>> {
        let trail = self.resolve(world, path);
        if matches!(trail, Err(ENOENT)) {
            let below = world.system.planted.keys();
            let names = below.filter_map(|file| file.strip_prefix(path).ok()?.iter().next());
            let mut names: Vec<_> = names.map(|name| name.display().to_string()).collect();
            names.dedup();
            return ensure(!names.is_empty(), ENOENT).map(|()| names);
        }
        Ok(self.entries(world, &trail?)?.0.keys().cloned().collect())
    }

    /// Only the folders of RDMA devices and of rdma_cm have one, and the files of interrupts.
    pub fn inode(&self, world: &World, path: &Path) -> Kernel<u64> {
        match &self.resolve(world, path)?[..] {
            trail if path_of(trail) == Path::new(configfs::PATH) => Ok(world.live.rdma_cm_reloads),
            [.., (parent, _), (name, _)] if parent == "rdma_cm" => {
                world.live.configfs_made.get(name).copied().ok_or(ENOENT)
            }
            [.., (pci, _), (parent, _), _] if parent == "msi_irqs" => {
                let at = world.pci_function(pci)?;
                Ok(world.nics[at.nic].dcb[at.function].starts)
            }
            [.., (class, _), (name, _)] if class == "infiniband" => {
                let dev = *world.index().rdma.get(name).ok_or(ENOENT)?;
                let reloads = world.rdma(dev).ok_or(ENOENT)?.reloads;
                Ok(u64::from(world.netdev(dev).ifindex) << 32 | u64::from(reloads))
            }
            _ => Err(libc::EOPNOTSUPP),
        }
    }

    /// The target as sysfs spells it: relative, and ending in the target's own name.
    pub fn read_link(&self, world: &World, path: &Path) -> Kernel<PathBuf> {
        if let Some(Planted::Link(target)) = world.system.planted.get(path) {
            return Ok(target.clone());
        }
        let mut trail = self.walk(world, path)?;
        let Some((_, Node::Link(target))) = trail.pop() else {
            return Err(EINVAL);
        };
        let mut up = PathBuf::new();
        for base in path_of(&trail).ancestors() {
            match Path::new(&target).strip_prefix(base) {
                Ok(down) if down != Path::new("") => return Ok(up.join(down)),
                _ => up.push(".."),
            }
        }
        Ok(target.into())
    }

    /// The name of a directory that may be made or removed, which only rdma_cm's configfs allows.
    fn configfs_name(&self, world: &World, path: &Path) -> Kernel<String> {
        let parent = self.resolve(world, path.parent().ok_or(EPERM)?)?;
        ensure(world.is_root(), EACCES)?;
        ensure(path_of(&parent) == Path::new(configfs::PATH), EPERM)?;
        Ok(path
            .file_name()
            .ok_or(EINVAL)?
            .to_string_lossy()
            .into_owned())
    }

    pub fn make_dir(&self, world: &mut World, path: &Path) -> Kernel {
        ensure(self.walk(world, path).is_err(), EEXIST)?;
        let name = self.configfs_name(world, path)?;
        configfs::device(world, &name)?;
        *world.live.configfs_made.entry(name.clone()).or_default() += 1;
        world.live_mut().configfs.insert(name);
        Ok(())
    }

    pub fn remove_dir(&self, world: &mut World, path: &Path) -> Kernel {
        self.walk(world, path)?;
        let name = self.configfs_name(world, path)?;
        world.live_mut().configfs.remove(&name);
        Ok(())
    }
}

/// A number as `kstrtol` reads it in base 0: `0x` is hexadecimal and a leading 0 octal.
pub fn c_number<T: TryFrom<i64>>(text: &str) -> Kernel<T> {
    let text = text.strip_suffix('\n').unwrap_or(text);
    let (sign, unsigned) = match text.strip_prefix('-') {
        Some(rest) => (-1, rest),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    };
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', ..] => (16, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    ensure(
        !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix)),
        EINVAL,
    )?;
    let number = i64::from_str_radix(digits, radix).map_err(|_| ERANGE)?;
    T::try_from(sign * number).map_err(|_| if sign < 0 { EINVAL } else { ERANGE })
}

/// Bytes in hexadecimal, with a colon after each `group` of them.
fn colon_hex(bytes: &[u8], group: usize) -> String {
    let hex = |group: &[u8]| group.iter().map(|byte| format!("{byte:02x}")).collect();
    bytes
        .chunks(group)
        .map(hex)
        .collect::<Vec<String>>()
        .join(":")
}

/// As the kernel's `%pI6` prints it.
pub fn ipv6_in_full(ip: Ipv6Addr) -> String {
    colon_hex(&ip.octets(), 2)
}
