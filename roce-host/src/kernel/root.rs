//! The servers that the root file system comes from: over NFS, iSCSI or NVMe.

use std::net::IpAddr;
use std::path::Path;

use crate::machine::Machine;
use crate::model::{Attempt, if_present};

/// A line of `/proc/mounts`.
struct Mount<'a> {
    source: &'a str,
    point: &'a Path,
    options: &'a str,
}

/// None on a host that runs from its own disk.
pub fn servers(machine: &dyn Machine) -> Attempt<Vec<IpAddr>> {
    let table = if_present(machine.text("/proc/mounts"))?.unwrap_or_default();
    let mounts: Vec<_> = table.lines().filter_map(Mount::parse).collect();
    // Of several mounts on one point, the last is on top.
    let holding = |path: &str| {
        let above = (mounts.iter()).filter(|mount| Path::new(path).starts_with(mount.point));
        above.max_by_key(|mount| mount.point.as_os_str().len())
    };
    let mut system: Vec<_> = ["/", "/usr"].into_iter().filter_map(holding).collect();
    system.dedup_by_key(|mount| mount.point);
    let layers = system.iter().flat_map(|mount| {
        (["lowerdir", "lowerdir+", "upperdir"].into_iter())
            .flat_map(|key| values(mount.options, key))
            .flat_map(|list| list.split(':'))
    });
    let mut servers = Vec::new();
    for mount in system.iter().copied().chain(layers.filter_map(holding)) {
        servers.extend(values(mount.options, "addr").filter_map(address));
        if mount.source.starts_with("/dev/") {
            // Device mapper's names are links to the kernel's.
            let node = machine.read_link(mount.source.as_ref());
            let node = node.unwrap_or_else(|_| mount.source.into());
            let name = node.file_name().unwrap_or_default().to_string_lossy();
            behind_disk(machine, &name, &mut servers)?;
        }
    }
    Ok(servers)
}

impl<'a> Mount<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let mut fields = line.split(' ');
        Some(Self {
            source: fields.next()?,
            point: Path::new(fields.next()?),
            options: fields.nth(1)?,
        })
    }
}

/// The values of `key` in a list such as `rw,addr=10.0.0.1`.
fn values<'a>(list: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    (list.split(',')).filter_map(move |item| item.strip_prefix(key)?.strip_prefix('='))
}

fn address(text: &str) -> Option<IpAddr> {
    text.split('%').next()?.parse().ok()
}

/// Adds the servers of a block device, and of those that it is built on.
fn behind_disk(machine: &dyn Machine, name: &str, servers: &mut Vec<IpAddr>) -> Attempt {
    let disk = format!("/sys/class/block/{name}");
    for lower in machine.names(&format!("{disk}/slaves"))? {
        behind_disk(machine, &lower, servers)?;
    }
    // Its place among the devices names its iSCSI session or its NVMe subsystem.
    let place = machine.read_link(disk.as_ref()).unwrap_or_default();
    let text = |path: String| if_present(machine.text(&path)).map(Option::unwrap_or_default);
    let mut controllers = Vec::new();
    for part in place.to_string_lossy().split('/') {
        if let Some(session) = number(part, "session") {
            let connection = format!("/sys/class/iscsi_connection/connection{session}:0");
            servers.extend(address(&text(format!("{connection}/persistent_address"))?));
        } else if number(part, "nvme-subsys").is_some() {
            controllers = machine.names(&format!("/sys/class/nvme-subsystem/{part}"))?;
        } else {
            controllers.push(part.into());
        }
    }
    for name in (controllers.iter()).filter(|name| number(name, "nvme").is_some()) {
        let list = text(format!("/sys/class/nvme/{name}/address"))?;
        servers.extend(values(&list, "traddr").filter_map(address));
    }
    Ok(())
}

/// The 7 of `session7`.
fn number(name: &str, stem: &str) -> Option<u32> {
    name.strip_prefix(stem)?.parse().ok()
}
