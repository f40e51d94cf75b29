//! Finds the ports that the operator depends on.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::Read;
use std::net::IpAddr;

use super::Topology;
use crate::kernel::cmdline::{self, Interface};
use crate::kernel::{root, route};
use crate::machine::Machine;
use crate::model::{Attempt, if_present};

/// Whoever owns a process chooses these, and the agent asks about anyone's.
const MOST_ANCESTORS: usize = 64;
const LARGEST_ENVIRONMENT: u64 = 1 << 20;

/// The two ends of the SSH connection that a command came through.
#[derive(Clone, Copy, Debug)]
pub struct Caller {
    /// The client's address.
    pub peer: IpAddr,
    /// The address that it connected to.
    pub local: IpAddr,
}

impl Caller {
    pub(crate) fn own() -> Option<Self> {
        Self::of_process(std::process::id())
    }

    /// The connection of a process. `sudo` clears the environment, so its ancestors are asked too.
    pub fn of_process(mut pid: u32) -> Option<Self> {
        for _ in 0..MOST_ANCESTORS {
            if pid <= 1 {
                break;
            }
            let mut environment = Vec::new();
            // One that cannot be read counts as empty.
            let _ = File::open(format!("/proc/{pid}/environ"))
                .and_then(|file| file.take(LARGEST_ENVIRONMENT).read_to_end(&mut environment));
            let environment = String::from_utf8_lossy(&environment);
            if let Some(connection) = environment
                .split('\0')
                .find_map(|entry| entry.strip_prefix("SSH_CONNECTION="))
            {
                let address = |index| {
                    connection
                        .split(' ')
                        .nth(index)?
                        .split('%')
                        .next()?
                        .parse()
                        .ok()
                };
                return Some(Self {
                    peer: address(0)?,
                    local: address(2)?,
                });
            }
            let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
            pid = status
                .lines()
                .find_map(|line| line.strip_prefix("PPid:"))?
                .trim()
                .parse()
                .ok()?;
        }
        None
    }
}

/// The ids of the ports that the host booted through, or that are under its root file system, its
/// default route or the caller's connection, each with which.
pub(crate) fn management_ports(
    machine: &dyn Machine,
    topology: &Topology,
    caller: Option<Caller>,
) -> Attempt<BTreeMap<String, &'static str>> {
    let routes = route::all(machine)?;
    let mut netdevs = machine.names("/sys/class/net")?;
    netdevs.retain(|name| name != "bonding_masters");
    let (mut boot, mut storage) = (Vec::new(), Vec::new());
    for interface in cmdline::boot_interfaces(machine)? {
        boot.extend(indexes_of(
            machine, &interface, topology, &netdevs, &routes,
        )?);
    }
    for server in root::servers(machine)? {
        storage.extend(route::interfaces_towards(machine, server, None)?);
    }
    let mut paths = vec![
        (boot, "the network boot"),
        (storage, "the root file system"),
        (route::default_interfaces(&routes), "the default route"),
    ];
    if let Some(Caller { peer, local }) = caller {
        let both_ways = [
            route::owners(&routes, local),
            route::interfaces_towards(machine, peer, Some(local))?,
        ];
        paths.push((both_ways.concat(), "your SSH connection"));
    }
    let mut ports = BTreeMap::new();
    for netdev in &netdevs {
        let Some(index) = index_of(machine, netdev)? else {
            continue;
        };
        for (_, what) in paths.iter().filter(|(indexes, _)| indexes.contains(&index)) {
            let below = carriers(machine, netdev, topology)?;
            let direct = topology
                .ports
                .iter()
                .filter(|port| port.functions().any(|it| below.contains(&it.name)))
                .map(|port| &port.id);
            let vfs = topology.rdma.iter().filter(|rdma| {
                rdma.netdev
                    .as_ref()
                    .is_some_and(|name| below.contains(name))
            });
            ports.extend(
                direct
                    .chain(vfs.flat_map(|vf| &vf.ports))
                    .map(|id| (id.clone(), *what)),
            );
        }
    }
    Ok(ports)
}

fn index_of(machine: &dyn Machine, netdev: &str) -> Attempt<Option<u32>> {
    if_present(machine.number(&format!("/sys/class/net/{netdev}/ifindex")))
}

/// The netdevs that the kernel's command line means. A port stands for its whole bond.
fn indexes_of(
    machine: &dyn Machine,
    interface: &Interface,
    topology: &Topology,
    netdevs: &[String],
    routes: &[Vec<u8>],
) -> Attempt<Vec<u32>> {
    let mut indexes = Vec::new();
    for netdev in netdevs {
        let port = topology.functions().find(|port| port.name == *netdev);
        let is_meant = match interface {
            Interface::Ip(address) => return Ok(route::owners(routes, *address)),
            Interface::Name(name) => name == netdev,
            // A bond gives its members another address than the one that they booted with.
            Interface::Mac(mac) if port.is_some_and(|port| port.id == *mac) => true,
            Interface::Mac(mac) => {
                let path = format!("/sys/class/net/{netdev}/address");
                if_present(machine.text(&path))?.as_ref() == Some(mac)
            }
        };
        if is_meant {
            let bond = port.and_then(|port| port.bond.as_ref());
            indexes.extend(index_of(machine, bond.unwrap_or(netdev))?);
        }
    }
    Ok(indexes)
}

/// A netdev and all that it is stacked on.
fn carriers(machine: &dyn Machine, netdev: &str, topology: &Topology) -> Attempt<HashSet<String>> {
    let mut found = HashSet::new();
    let mut waiting = vec![netdev.to_owned()];
    while let Some(netdev) = waiting.pop() {
        if found.contains(&netdev) {
            continue;
        }
        let lower = machine.stacked(&netdev, "lower_")?;
        // Open vSwitch does not link a bridge to its ports, so any port of it may be the way out.
        if lower.is_empty()
            && machine
                .link_name(&format!("/sys/class/net/{netdev}/device"))?
                .is_none()
            && netdev != "lo"
        {
            let switched = machine.stacked("ovs-system", "lower_")?;
            let is_port = |name: &String| {
                topology
                    .functions()
                    .any(|port| port.name == *name || port.bond.as_ref() == Some(name))
            };
            waiting.extend(switched.into_iter().filter(is_port));
        }
        waiting.extend(lower);
        found.insert(netdev);
    }
    Ok(found)
}

#[cfg(all(test, feature = "sim"))]
mod tests {
    use roce_sim::Planted;

    use super::*;
    use crate::machine::Simulated;

    const BOOT: &str = "the network boot";
    const ROOT: &str = "the root file system";

    /// Each management port's name and reason. A text that starts with `..` is a link's target,
    /// and `MAC` is the second port's address. That port is on 10.0.2.0/24.
    fn found(layout: &str, files: &[(&str, &str)]) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        let sim = roce_sim::Host::create(folder.path(), &layout.parse().unwrap()).unwrap();
        let machine = Simulated(sim.clone());
        let topology = Topology::discover(&machine).unwrap();
        let mac = topology.ports[1].id.replace(':', "-").to_uppercase();
        for (path, text) in files {
            let node = match text.starts_with("..") {
                true => Planted::Link(text.into()),
                false => Planted::File(text.replace("MAC", &mac)),
            };
            sim.plant(path, node).unwrap();
        }
        let ports = management_ports(&machine, &topology, None).unwrap();
        let line = |port: &crate::Device| Some(format!("{} {}", port.name, ports.get(&port.id)?));
        topology.ports.iter().filter_map(line).collect()
    }

    #[test]
    fn the_port_that_the_host_booted_through_is_management() {
        assert_eq!(found("diskless", &[]), [format!("ens1np0 {ROOT}")]);
        assert!(found("inbox", &[]).is_empty());
        for line in ["BOOTIF=01-MAC", "ip=ens2np0:dhcp", "bootdev=ens2np0"] {
            let ports = found("inbox", &[("/proc/cmdline", line)]);
            assert_eq!(ports, [format!("ens2np0 {BOOT}")], "{line}");
        }
        assert_eq!(
            found("soft-bond", &[("/proc/cmdline", "BOOTIF=01-MAC")]),
            [format!("ens1np0 {BOOT}"), format!("ens2np0 {BOOT}")]
        );
    }

    #[test]
    fn the_route_to_a_network_root_is_management() {
        let nfs = "10.0.2.1:/image /run/rootfsbase nfs ro,mountaddr=10.0.1.1,addr=10.0.2.1 0 0";
        let overlay =
            format!("{nfs}\nroot / overlay rw,lowerdir=/run/rootfsbase/node,upperdir=/u 0 0");
        let iscsi = [
            ("/proc/mounts", "/dev/mapper/root / xfs rw 0 0"),
            ("/dev/mapper/root", "../dm-0"),
            ("/sys/class/block/dm-0/slaves/sda2", "../../sda/sda2"),
            (
                "/sys/class/block/sda2",
                "../../devices/platform/host3/session1/target3:0:0/3:0:0:0/block/sda/sda2",
            ),
            (
                "/sys/class/iscsi_connection/connection1:0/persistent_address",
                "10.0.2.1",
            ),
        ];
        let nvme = |link| {
            [
                ("/proc/mounts", "/dev/nvme1n1p2 / ext4 rw 0 0"),
                ("/sys/class/block/nvme1n1p2", link),
                (
                    "/sys/class/nvme-subsystem/nvme-subsys1/nvme2",
                    "../../nvme-fabrics/ctl/nvme2",
                ),
                (
                    "/sys/class/nvme/nvme2/address",
                    "traddr=10.0.2.1,trsvcid=4420,host_traddr=10.0.1.9",
                ),
            ]
        };
        for files in [
            &[("/proc/mounts", &*overlay)][..],
            &iscsi,
            &nvme("../../devices/virtual/nvme-subsystem/nvme-subsys1/nvme1n1/nvme1n1p2"),
            &nvme("../../devices/virtual/nvme-fabrics/ctl/nvme2/nvme1n1/nvme1n1p2"),
        ] {
            assert_eq!(
                found("inbox", files),
                [format!("ens2np0 {ROOT}")],
                "{files:?}"
            );
        }
        // Storage that the system does not run from is what RoCE ports are for.
        let data = format!("/dev/sda1 / ext4 rw 0 0\n{nfs}");
        assert!(found("inbox", &[("/proc/mounts", &data)]).is_empty());
    }
}
