//! Works out the interface and the address from which a peer is probed.

use std::cmp::Reverse;
use std::net::IpAddr;

use super::peer::not_a_peer;
use super::tables::{self, Address};
use super::{Mac, Peer};
use crate::kernel::link::{Link, Readiness};
use crate::machine::Machine;
use crate::machine::echo::Ends;
use crate::model::{Attempt, if_present};
use crate::{Device, Error, Result, Topology, text};

#[derive(Clone, Debug)]
pub struct Interface {
    pub index: u32,
    pub name: String,
    pub vrf: Option<String>,
    /// Itself, and all that it is stacked on.
    pub stack: Vec<String>,
    /// The physical ConnectX ports under it.
    pub ports: Vec<Device>,
}

/// How packets get to a peer.
#[derive(Clone, Debug)]
pub struct Way {
    pub interface: Interface,
    pub source: Address,
    pub gateway: Option<IpAddr>,
    pub mtu: u32,
    pub mac: Option<Mac>,
}

impl Way {
    pub fn to(&self, peer: IpAddr) -> Ends {
        Ends {
            ifindex: self.interface.index,
            vrf: self.interface.vrf.clone(),
            source: self.source.local,
            peer,
        }
    }
}

/// Why nothing can be sent to a peer just now.
#[derive(Clone, Debug)]
pub enum Obstacle {
    /// No rail leads there. This other interface does.
    NoRail(Option<String>),
    LinkDown(Interface),
    NoAddress(Interface),
    NoRoute(Interface),
}

/// The host's interfaces. Addresses and routes are read anew each time, since they may be returning.
pub struct Network<'a> {
    machine: &'a dyn Machine,
    topology: &'a Topology,
    interfaces: Vec<Interface>,
}

/// An address that the peer might be probed from.
struct Candidate<'a> {
    interface: &'a Interface,
    address: Address,
    route: Option<tables::Route>,
    /// The length of the prefix that it shares with the peer, by its route or its subnet.
    closeness: u8,
}

impl<'a> Network<'a> {
    pub fn read(machine: &'a dyn Machine, topology: &'a Topology) -> Attempt<Self> {
        let mut interfaces = Vec::new();
        for name in machine.names("/sys/class/net")? {
            if name != "bonding_masters" {
                interfaces.extend(if_present(Interface::read(machine, topology, name))?);
            }
        }
        Ok(Self {
            machine,
            topology,
            interfaces,
        })
    }

    pub fn name_of(&self, index: u32) -> String {
        let interface = self.interfaces.iter().find(|it| it.index == index);
        interface.map_or_else(|| format!("interface {index}"), |it| it.name.clone())
    }

    /// The interfaces that a name stands for: a netdev and those above it, or a VRF's members.
    pub fn named(&self, name: &str) -> Result<Vec<&Interface>> {
        let mut netdevs = vec![name];
        if self.interfaces.iter().all(|it| it.name != name) {
            let devices = self.topology.named(name).map_err(|error| match error {
                Error::Invalid(_) => {
                    let hint = text::suggestion(name, self.interfaces.iter().map(|it| &*it.name));
                    Error::invalid(format!(
                        "no interface is called `{}`{hint}",
                        text::clip(name)
                    ))
                }
                other => other,
            })?;
            let functions = devices.into_iter().flat_map(Device::functions);
            netdevs = functions
                .map(|it| &**it.netdev.as_ref().unwrap_or(&it.name))
                .collect();
        }
        let is_named = |it: &&Interface| {
            (it.stack.iter().chain(&it.vrf)).any(|name| netdevs.contains(&&**name))
        };
        let mut named: Vec<_> = self.interfaces.iter().filter(is_named).collect();
        named.sort_by_key(|it| it.stack.len());
        Ok(named)
    }

    /// `only` has the interfaces that the user named, if any. Otherwise every ConnectX one may serve.
    pub fn way_to(&self, peer: &Peer, only: &[&Interface]) -> Result<Result<Way, Obstacle>> {
        let addresses = tables::addresses(self.machine)?;
        if addresses.iter().any(|it| it.broadcasts_to(peer.address)) {
            return Err(not_a_peer(peer.address, "a broadcast address"));
        }
        let mut found = self.candidates(peer.address, &addresses, only)?;
        let closest = found.iter().map(|it| it.closeness).max();
        found.retain(|it| Some(it.closeness) == closest);
        let other = found.first().map(|it| it.interface.name.clone());
        if only.is_empty() {
            // The default route takes over from a rail that has lost its own.
            let is_default = |it: tables::Route| it.prefix == 0 && it.is_in_main_table;
            found.retain(|it| !it.interface.ports.is_empty() && !it.route.is_some_and(is_default));
        }
        let mut names: Vec<_> = found.iter().map(|it| it.interface.name.clone()).collect();
        names.dedup();
        if let [first, _, ..] = &names[..] {
            let (address, all) = (peer.address, text::some_of(&names));
            return Err(Error::invalid(format!(
                "{address} could be on any of {all}; name one, as in {first}={address}"
            )));
        }
        let is_near = |it: &Candidate| {
            it.address
                .covers(it.route.and_then(|it| it.gateway).unwrap_or(peer.address))
        };
        let best = found
            .iter()
            .min_by_key(|it| Reverse((it.route.is_some(), is_near(it))));
        let Some(best) = best else {
            return self
                .nothing_leads_to(peer.address, &addresses, only, other)
                .map(Err);
        };
        let (interface, source) = (best.interface.clone(), best.address);
        let is_in_same_vrf = |index| {
            self.interfaces
                .iter()
                .any(|it| it.index == index && it.vrf == interface.vrf)
        };
        if addresses
            .iter()
            .any(|it| it.local == peer.address && is_in_same_vrf(it.ifindex))
        {
            return Err(not_a_peer(peer.address, "this host's own address"));
        }
        Ok(match best.route {
            _ if !self.is_up(&interface)? => Err(Obstacle::LinkDown(interface)),
            _ if source.is_tentative => Err(Obstacle::NoAddress(interface)),
            None => Err(Obstacle::NoRoute(interface)),
            Some(route) => Ok(Way {
                source,
                gateway: route.gateway,
                mtu: self.link(&interface).mtu()?,
                mac: Mac::parse(
                    &self
                        .machine
                        .text(&format!("/sys/class/net/{}/address", interface.name))?,
                ),
                interface,
            }),
        })
    }

    fn candidates(
        &self,
        peer: IpAddr,
        addresses: &[Address],
        only: &[&Interface],
    ) -> Attempt<Vec<Candidate<'_>>> {
        let mut found = Vec::new();
        for interface in &self.interfaces {
            if !only.is_empty() && only.iter().all(|it| it.index != interface.index) {
                continue;
            }
            for &address in interface.sources_for(peer, addresses) {
                let route = tables::route(self.machine, &address, peer)?;
                // A link that is down has no routes, and its subnet still tells where the peer is.
                let subnet = address.covers(peer).then_some(address.prefix);
                if let Some(closeness) = route.map(|it| it.prefix).or(subnet) {
                    found.push(Candidate {
                        interface,
                        address,
                        route,
                        closeness,
                    });
                }
            }
        }
        Ok(found)
    }

    fn nothing_leads_to(
        &self,
        peer: IpAddr,
        addresses: &[Address],
        only: &[&Interface],
        other: Option<String>,
    ) -> Result<Obstacle> {
        if addresses.iter().any(|it| it.local == peer) {
            return Err(not_a_peer(peer, "this host's own address"));
        }
        let is_one_stack = only.iter().all(|it| it.stack.contains(&only[0].name));
        let addressed = only
            .iter()
            .find(|it| it.sources_for(peer, addresses).next().is_some());
        Ok(match addressed.or(only.first()).filter(|_| is_one_stack) {
            None => Obstacle::NoRail(other),
            Some(&it) if !self.is_up(it)? => Obstacle::LinkDown(it.clone()),
            Some(&it) if addressed.is_none() => Obstacle::NoAddress(it.clone()),
            Some(&it) => Obstacle::NoRoute(it.clone()),
        })
    }

    fn link<'b>(&'b self, interface: &'b Interface) -> Link<'b> {
        Link {
            machine: self.machine,
            netdev: &interface.name,
        }
    }

    fn is_up(&self, interface: &Interface) -> Attempt<bool> {
        Ok(self.link(interface).readiness()? > Readiness::Down)
    }
}

impl Interface {
    fn read(machine: &dyn Machine, topology: &Topology, name: String) -> Attempt<Self> {
        let mut stack = vec![name.clone()];
        let mut next = 0;
        while let Some(netdev) = stack.get(next) {
            let mut lower = machine.stacked(netdev, "lower_")?;
            lower.retain(|it| !stack.contains(it));
            stack.append(&mut lower);
            next += 1;
        }
        let is_under = |port: &&Device| {
            let mut vfs = topology.rdma.iter().filter(|it| it.uses(port));
            port.functions().any(|it| stack.contains(&it.name))
                || vfs.any(|vf| vf.netdev.as_ref().is_some_and(|it| stack.contains(it)))
        };
        let vrf = match machine.link_name(&format!("/sys/class/net/{name}/master"))? {
            Some(master) if tables::is_vrf(machine, &master)? => Some(master),
            _ => None,
        };
        Ok(Self {
            index: machine.number(&format!("/sys/class/net/{name}/ifindex"))?,
            ports: topology.ports.iter().filter(is_under).cloned().collect(),
            name,
            vrf,
            stack,
        })
    }

    /// Its addresses of the peer's family and scope.
    fn sources_for<'a>(
        &self,
        peer: IpAddr,
        all: &'a [Address],
    ) -> impl Iterator<Item = &'a Address> {
        let scope = |address| match address {
            IpAddr::V4(_) => None,
            IpAddr::V6(address) => Some(address.is_unicast_link_local()),
        };
        (all.iter()).filter(move |it| it.ifindex == self.index && scope(it.local) == scope(peer))
    }
}
