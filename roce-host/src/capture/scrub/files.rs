//! What is kept of each file and listing.

use std::path::Path;

use super::{Scrubber, libraries, network, state};
use crate::BAKED;
use crate::capture::exchange::Answer;
use crate::health::libraries::ENVIRONMENT;
use crate::health::memlock::{LAUNCHERS, LIMIT_LINE};
use crate::health::{GPU_DRIVER, OPEN_DRIVER};
use crate::kernel::cmdline::{self, Interface};
use crate::keys::TRAFFIC_CLASS;

/// Attributes with versions, which can look like addresses.
const VERSIONS: [&str; 3] = ["fw_ver", "osrelease", "version"];
/// Attributes with nothing but the kernel's own words and counts.
const PLAIN: [&str; 7] = [
    "aer_dev_correctable",
    "aer_dev_fatal",
    "aer_dev_nonfatal",
    "current_link_speed",
    "max_link_speed",
    "modalias",
    "type",
];
/// Attributes with states and addresses. One that holds a plain number needs no entry.
const ATTRIBUTES: [&str; 19] = [
    "ad_actor_oper_port_state",
    "address",
    "board_id",
    "boot_id",
    "default_roce_mode",
    "device",
    "link_layer",
    "lockdown",
    "mii_status",
    "mode",
    "node_guid",
    "operstate",
    "phys_port_name",
    "slaves",
    "state",
    "sys_image_guid",
    TRAFFIC_CLASS.name(),
    "uptime",
    "vendor",
];
/// Folders of such attributes.
const FOLDERS: [&str; 5] = ["cc_params", "gids", "hw_counters", "ndevs", "types"];
/// Attributes that are nothing but an identity.
const SERIALS: [&str; 3] = ["phys_switch_id", "serial", "serial_number"];

const LLDPAD_SOCKET: &str = "@/com/intel/lldpad";
const LAYERS: [&str; 3] = ["lowerdir=", "lowerdir+=", "upperdir="];
pub const WITHHELD: &str = "withheld";

impl Scrubber {
    fn is_state(&self, path: &str) -> bool {
        let path = Path::new(path);
        path.starts_with(&self.state_directory) || path.starts_with("/run/roce-host")
    }

    pub(super) fn listing(&mut self, path: &str, names: &[String]) -> Option<Answer> {
        let is_kept = |name: &str| match path {
            "/proc" => Some(name.parse::<u32>().is_ok()),
            _ if path.starts_with("/sys/") => Some(true),
            _ if network::is_configuration(path) => Some(true),
            _ if self.is_state(path) => Some(state::is_ours(name)),
            // These are listed only to see that they exist.
            _ => ([libraries::NCCL, libraries::UCX].iter())
                .any(|file| Path::new(file).parent() == Some(path.as_ref()))
                .then_some(false),
        };
        let mut kept = Vec::new();
        for name in names {
            kept.extend(is_kept(name)?.then_some(name));
        }
        let mut kept: Vec<_> = kept.iter().map(|name| self.ids.text(name)).collect();
        kept.sort();
        Some(match kept.len() == names.len() {
            true => Answer::Names(kept),
            false => Answer::SomeNames(kept),
        })
    }

    pub(super) fn file(&mut self, path: &str, text: &str) -> Option<String> {
        let only = |is_there: bool, line: &str| {
            if is_there {
                format!("{line}\n")
            } else {
                String::new()
            }
        };
        let kept = match path {
            "/proc/sys/kernel/hostname" => return Some(self.ids.name("host", text.trim()) + "\n"),
            "/proc/cmdline" => command_line(text),
            "/proc/mounts" => mounts(text),
            "/proc/net/unix" => only(text.contains(LLDPAD_SOCKET), LLDPAD_SOCKET),
            "/proc/self/status" => text
                .split_inclusive('\n')
                .filter(|it| it.starts_with("CapEff:"))
                .collect(),
            _ if path.starts_with("/proc/") && path.ends_with("/comm") => {
                let name = text.trim();
                only(text == "lldpad\n" || LAUNCHERS.contains(&name), name)
            }
            _ if path.starts_with("/proc/") && path.ends_with("/limits") => {
                return Some(
                    text.split_inclusive('\n')
                        .filter(|it| it.starts_with(LIMIT_LINE))
                        .collect(),
                );
            }
            // It also names the machine that built the driver.
            GPU_DRIVER => only(text.contains(OPEN_DRIVER), OPEN_DRIVER),
            ENVIRONMENT => text.into(),
            _ if path.starts_with("/sys/class/nvme/") => options(text.trim(), &["traddr="]),
            _ if path.ends_with("/persistent_address") => {
                let address = text.trim().split('%').next()?;
                only(address.parse::<std::net::IpAddr>().is_ok(), address)
            }
            _ if path.starts_with("/sys/") || path.starts_with("/proc/") => {
                return self.attribute(path, text);
            }
            BAKED => return Some(state::profile(&mut self.ids, text)),
            libraries::NCCL => libraries::nccl(text),
            libraries::UCX => libraries::ucx(text),
            _ if network::is_configuration(path) => network::file(path, text),
            _ if self.is_state(path) => return Some(state::file(&mut self.ids, text)),
            _ => return None,
        };
        Some(self.ids.text(&kept))
    }

    fn attribute(&mut self, path: &str, text: &str) -> Option<String> {
        let mut parts = path.rsplit('/');
        let (name, folder, value) = (parts.next()?, parts.next()?, text.trim());
        let digits = value.strip_prefix("0x").map_or_else(
            || value.parse::<i32>().is_ok() || value.parse::<u32>().is_ok(),
            |digits| u32::from_str_radix(digits, 16).is_ok(),
        );
        // Zeros say that there is none.
        if SERIALS.contains(&name) && !self.ids.are_kept() && value.contains(|digit| digit != '0') {
            Some(hex::encode(self.ids.opaque(value.as_bytes())) + "\n")
        } else if digits
            || value.is_empty()
            || VERSIONS.contains(&name)
            || PLAIN.contains(&name)
            || SERIALS.contains(&name)
        {
            Some(text.into())
        } else {
            (ATTRIBUTES.contains(&name) || FOLDERS.contains(&folder)).then(|| self.ids.text(text))
        }
    }
}

/// A command line that names the same boot interfaces, and says nothing else.
fn command_line(text: &str) -> String {
    let word = |interface| match interface {
        Interface::Name(name) if name.len() < libc::IFNAMSIZ => Some(format!("ip={name}:dhcp")),
        Interface::Name(_) => None,
        Interface::Mac(mac) => Some(format!("BOOTIF={mac}")),
        Interface::Ip(address) => Some(format!("ip=[{address}]")),
    };
    Vec::from_iter(cmdline::parse(text).into_iter().filter_map(word)).join(" ") + "\n"
}

fn options(list: &str, keys: &[&str]) -> String {
    let is_kept = |option: &&str| keys.iter().any(|key| option.starts_with(key));
    Vec::from_iter(list.split(',').filter(is_kept)).join(",")
}

/// The mounts that the system runs from, with their disks, servers and layers.
fn mounts(table: &str) -> String {
    let fields = |line| <[&str; 4]>::try_from(Vec::from_iter(str::split(line, ' ').take(4))).ok();
    let mounts: Vec<_> = table.lines().filter_map(fields).collect();
    let is_system = |point: &str| Path::new("/usr").starts_with(point);
    let layers: Vec<_> = (mounts.iter())
        .filter(|[_, point, ..]| is_system(point))
        .flat_map(|[.., options]| options.split(','))
        .filter_map(|option| LAYERS.iter().find_map(|key| option.strip_prefix(key)))
        .flat_map(|list| list.split(':'))
        .collect();
    let line = |&[source, point, kind, all]: &[&str; 4]| {
        let keys = match is_system(point) {
            true => [&LAYERS[..], &["addr="]].concat(),
            false if layers.iter().any(|it| Path::new(it).starts_with(point)) => vec!["addr="],
            false => return None,
        };
        let source = if source.starts_with("/dev/") {
            source
        } else {
            WITHHELD
        };
        Some(format!(
            "{source} {point} {kind} {} 0 0\n",
            options(all, &keys)
        ))
    };
    mounts.iter().filter_map(line).collect()
}
