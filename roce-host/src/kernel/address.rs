//! The host's own addresses, their subnets, and the rules that route by them. All come from dumps
//! of routes and rules, which send nothing to firmware.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;

use netlink_packet_core::NLM_F_DUMP;

use super::netlink;
use super::route::{self, RTMSG_SIZE, next_hops, number, value};
use crate::machine::Machine;
use crate::model::{Attempt, Failure, if_present};

/// A block of addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subnet {
    pub first: IpAddr,
    pub prefix: u8,
}

impl Subnet {
    /// From `ADDRESS/PREFIX`.
    pub fn parse(text: &str) -> Option<Self> {
        let (address, prefix) = text.trim().split_once('/')?;
        let (first, prefix) = (address.parse().ok()?, prefix.parse().ok()?);
        Some(Self { first, prefix })
    }

    pub fn has(self, address: IpAddr) -> bool {
        let alike = match (self.first, address) {
            (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            _ => return false,
        };
        alike >= self.prefix.into()
    }
}

impl std::fmt::Display for Subnet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.first, self.prefix)
    }
}

/// An address as netlink has it.
pub fn ip(bytes: &[u8]) -> Option<IpAddr> {
    let ipv4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    ipv4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

pub fn is_link_local(address: IpAddr) -> bool {
    matches!(address, IpAddr::V6(address) if address.is_unicast_link_local())
}

/// An address of the host's.
#[derive(Clone, Copy)]
pub struct Own {
    pub address: IpAddr,
    /// The table of local routes that has it, which tells one VRF from another.
    pub table: u32,
}

#[derive(Default)]
pub struct Routes {
    /// Each route, under the index of each interface that it leads to.
    by_interface: HashMap<u32, Vec<Vec<u8>>>,
    /// For each table and subnet, the interface of the route that wins, which is listed first.
    winners: BTreeMap<(u32, Subnet), u32>,
}

/// A route and a rule (`fib_rule_hdr`) have their prefix lengths, table and type in the same places,
/// and the same numbers for the attributes that are read here.
fn block(message: &[u8], kind: u16) -> Option<Subnet> {
    Some(Subnet {
        first: ip(value(message, kind)?)?,
        prefix: message[if kind == libc::RTA_DST { 1 } else { 2 }],
    })
}

fn table(message: &[u8]) -> u32 {
    number(message, libc::RTA_TABLE).unwrap_or(message[4].into())
}

impl Routes {
    pub fn read(machine: &dyn Machine) -> Attempt<Self> {
        let mut routes = Self::default();
        for route in route::all(machine)? {
            for interface in next_hops(&route) {
                if let Some(subnet) = block(&route, libc::RTA_DST) {
                    routes
                        .winners
                        .entry((table(&route), subnet))
                        .or_insert(interface);
                }
                routes
                    .by_interface
                    .entry(interface)
                    .or_default()
                    .push(route.clone());
            }
        }
        Ok(routes)
    }

    fn of(&self, interface: u32, kind: u8) -> impl Iterator<Item = &Vec<u8>> {
        let all = self.by_interface.get(&interface).into_iter().flatten();
        all.filter(move |route| route[7] == kind)
    }

    /// An interface's addresses, but for the link-local ones.
    pub fn addresses(&self, interface: u32) -> impl Iterator<Item = Own> {
        self.of(interface, libc::RTN_LOCAL).filter_map(|route| {
            let (address, table) = (block(route, libc::RTA_DST)?.first, table(route));
            (!is_link_local(address)).then_some(Own { address, table })
        })
    }

    /// The smallest subnet around an address that its interface reaches without a router.
    pub fn subnet(&self, interface: u32, address: IpAddr) -> Option<Subnet> {
        let direct = self.of(interface, libc::RTN_UNICAST);
        let direct = direct.filter(|route| value(route, libc::RTA_GATEWAY).is_none());
        let subnets = direct.filter_map(|route| block(route, libc::RTA_DST));
        subnets
            .filter(|it| it.has(address))
            .max_by_key(|it| it.prefix)
    }

    /// Whether what this address sends to its subnet leaves by this interface with no rule.
    pub fn is_first(&self, interface: u32, own: Own, subnet: Subnet) -> bool {
        let is_in_vrf = own.table != u32::from(libc::RT_TABLE_LOCAL);
        let table = if is_in_vrf {
            own.table
        } else {
            libc::RT_TABLE_MAIN.into()
        };
        self.winners.get(&(table, subnet)) == Some(&interface)
    }

    /// Whether a rule sends what comes from this address to a table that leads out of its interface.
    pub fn routes_by_source(&self, rules: &SourceRules, interface: u32, address: IpAddr) -> bool {
        let mut tables = rules.0.iter().filter(|(from, _)| from.has(address));
        tables.any(|&(_, own)| {
            own != u32::from(libc::RT_TABLE_MAIN)
                && (self.of(interface, libc::RTN_UNICAST)).any(|route| table(route) == own)
        })
    }
}

/// The IPv4 rules of the form `from BLOCK lookup TABLE`.
pub struct SourceRules(Vec<(Subnet, u32)>);

impl SourceRules {
    pub fn read(machine: &dyn Machine) -> Attempt<Self> {
        const TO_TABLE: u8 = 1;
        let mut header = [0; RTMSG_SIZE];
        header[0] = libc::AF_INET as u8;
        let rules = netlink::exchange(machine, libc::RTM_GETRULE, NLM_F_DUMP, &header)
            .map_err(|error| Failure::io("reading the routing rules", &error));
        let rules = if_present(rules)?.unwrap_or_default().into_iter();
        let rules = rules.filter(|rule| rule.len() >= RTMSG_SIZE && rule[7] == TO_TABLE);
        let rule = |rule: Vec<u8>| Some((block(&rule, libc::RTA_SRC)?, table(&rule)));
        Ok(Self(rules.filter_map(rule).collect()))
    }
}
