//! Finds the ports that the operator depends on.

use std::collections::{BTreeMap, HashSet};
use std::net::IpAddr;

use super::Topology;
use crate::kernel::route;
use crate::machine::Machine;
use crate::model::{Attempt, if_present};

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
        while pid > 1 {
            let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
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

/// The ids of the ports under the default route or the caller's connection, each with which.
pub(crate) fn management_ports(
    machine: &dyn Machine,
    topology: &Topology,
    caller: Option<Caller>,
) -> Attempt<BTreeMap<String, &'static str>> {
    let routes = route::all(machine)?;
    let mut paths = vec![(route::default_interfaces(&routes), "the default route")];
    if let Some(Caller { peer, local }) = caller {
        let both_ways = [
            route::owners(&routes, local),
            route::interfaces_towards(machine, peer, local)?,
        ];
        paths.push((both_ways.concat(), "your SSH connection"));
    }
    let mut netdevs = machine.names("/sys/class/net")?;
    netdevs.retain(|name| name != "bonding_masters");
    let mut ports = BTreeMap::new();
    for netdev in &netdevs {
        let Some(index) = if_present(machine.number(&format!("/sys/class/net/{netdev}/ifindex")))?
        else {
            continue;
        };
        for (_, what) in paths.iter().filter(|(indexes, _)| indexes.contains(&index)) {
            let below = carriers(machine, netdev, topology)?;
            let direct = topology
                .ports
                .iter()
                .filter(|port| below.contains(&port.name))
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
                    .ports
                    .iter()
                    .any(|port| port.name == *name || port.bond.as_ref() == Some(name))
            };
            waiting.extend(switched.into_iter().filter(is_port));
        }
        waiting.extend(lower);
        found.insert(netdev);
    }
    Ok(found)
}
