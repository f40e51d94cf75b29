//! What the kernel knows of addresses, routes, neighbours and VRFs (`linux/rtnetlink.h`).

use std::io;
use std::net::IpAddr;

use netlink_packet_core::NLM_F_DUMP;

use super::Mac;
use crate::kernel::address::{Subnet, ip};
use crate::kernel::netlink::{self, attribute, field, value};
use crate::kernel::route::octets;
use crate::machine::Machine;
use crate::model::{Attempt, Failure};

/// One of the host's addresses.
#[derive(Clone, Copy, Debug)]
pub struct Address {
    pub ifindex: u32,
    pub local: IpAddr,
    pub prefix: u8,
    pub broadcast: Option<IpAddr>,
    /// IPv6 cannot use it before it has looked for a duplicate.
    pub is_tentative: bool,
}

impl Address {
    pub fn covers(&self, other: IpAddr) -> bool {
        let (first, prefix) = (self.local, self.prefix);
        Subnet { first, prefix }.has(other)
    }

    pub fn broadcasts_to(&self, other: IpAddr) -> bool {
        let is_last = |other: u32| other.trailing_ones() >= 32 - u32::from(self.prefix);
        self.broadcast == Some(other)
            || matches!(other, IpAddr::V4(it) if self.prefix < 31 && self.covers(other) && is_last(it.to_bits()))
    }
}

/// Each reply's header of `N` bytes, and its attributes.
fn split<const N: usize>(replies: &[Vec<u8>]) -> impl Iterator<Item = (&[u8; N], &[u8])> {
    replies.iter().filter_map(|reply| reply.split_first_chunk())
}

pub fn addresses(machine: &dyn Machine) -> Attempt<Vec<Address>> {
    let replies = netlink::exchange(machine, libc::RTM_GETADDR, NLM_F_DUMP, &[0; 8])
        .map_err(|error| Failure::io("reading the addresses", &error))?;
    let address = |(header, rest): (&[u8; 8], _)| {
        Some(Address {
            ifindex: u32::from_ne_bytes(field(header, 4)),
            local: ip(value(rest, libc::IFA_LOCAL).or_else(|| value(rest, libc::IFA_ADDRESS))?)?,
            prefix: header[1],
            broadcast: value(rest, libc::IFA_BROADCAST).and_then(ip),
            is_tentative: u32::from(header[2]) & libc::IFA_F_TENTATIVE != 0,
        })
    };
    Ok(split(&replies).filter_map(address).collect())
}

#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub prefix: u8,
    pub is_in_main_table: bool,
    pub gateway: Option<IpAddr>,
}

/// The route from an address through its own interface, which is how RDMA looks for one.
pub fn route(machine: &dyn Machine, from: &Address, peer: IpAddr) -> Attempt<Option<Route>> {
    const RTM_F_LOOKUP_TABLE: u32 = 0x1000;
    const RTM_F_FIB_MATCH: u32 = 0x2000;
    const RTA_VIA: u16 = 18;
    let (family, length, flags) = match peer {
        IpAddr::V4(_) => (libc::AF_INET, 32, RTM_F_LOOKUP_TABLE),
        IpAddr::V6(_) => (libc::AF_INET6, 128, 0),
    };
    let ifindex = from.ifindex.to_ne_bytes();
    let ask = |flags: u32| -> io::Result<_> {
        let request = [
            &[family as u8, length, length, 0, 0, 0, 0, 0][..],
            &flags.to_ne_bytes(),
            &attribute(libc::RTA_DST, &octets(peer)),
            &attribute(libc::RTA_SRC, &octets(from.local)),
            &attribute(libc::RTA_OIF, &ifindex),
        ];
        netlink::exchange(machine, libc::RTM_GETROUTE, 0, &request.concat())
    };
    // The table's entry has the prefix, and the flow's path has the one next hop.
    let (entry, path) = match ask(flags | RTM_F_FIB_MATCH).and_then(|it| Ok((it, ask(0)?))) {
        Ok(both) => both,
        Err(error) => {
            use libc::{EACCES, EHOSTUNREACH, EINVAL, ENETUNREACH, ENODEV};
            return match error.raw_os_error() {
                Some(ENETUNREACH | EHOSTUNREACH | EINVAL | EACCES | ENODEV) => Ok(None),
                _ => Err(Failure::io(
                    format_args!("finding the route to {peer}"),
                    &error,
                )),
            };
        }
    };
    let mut both = split::<12>(&entry).zip(split::<12>(&path));
    Ok(both.next().and_then(|((entry, _), (header, path))| {
        let via = || value(path, RTA_VIA)?.get(2..);
        let is_usable = header[7] == libc::RTN_UNICAST && value(path, libc::RTA_OIF)? == ifindex;
        is_usable.then(|| Route {
            prefix: entry[1],
            is_in_main_table: entry[4] == libc::RT_TABLE_MAIN,
            gateway: value(path, libc::RTA_GATEWAY).or_else(via).and_then(ip),
        })
    }))
}

/// The MAC address to which the kernel sends a neighbour's packets.
pub fn neighbor(machine: &dyn Machine, ifindex: u32, address: IpAddr) -> Attempt<Option<Mac>> {
    let replies = netlink::exchange(machine, libc::RTM_GETNEIGH, NLM_F_DUMP, &[0; 12])
        .map_err(|error| Failure::io("reading the neighbours", &error))?;
    let entry = split::<12>(&replies).find(|(header, rest)| {
        field(*header, 4) == ifindex.to_ne_bytes()
            && value(rest, libc::NDA_DST).and_then(ip) == Some(address)
    });
    Ok(entry.and_then(|(_, rest)| value(rest, libc::NDA_LLADDR)?.try_into().ok().map(Mac)))
}

pub fn is_vrf(machine: &dyn Machine, netdev: &str) -> Attempt<bool> {
    let name = attribute(libc::IFLA_IFNAME, format!("{netdev}\0").as_bytes());
    let replies = netlink::exchange(machine, libc::RTM_GETLINK, 0, &[&[0; 16], &*name].concat())
        .map_err(|error| Failure::io(format_args!("reading the kind of {netdev}"), &error))?;
    let kind = split::<16>(&replies)
        .find_map(|(_, rest)| value(value(rest, libc::IFLA_LINKINFO)?, libc::IFLA_INFO_KIND));
    Ok(kind == Some(b"vrf\0"))
}
