//! Which interfaces the routing tables lead to (`linux/rtnetlink.h`).

use std::net::IpAddr;

use netlink_packet_core::NLM_F_DUMP;

use super::netlink::{self, attribute, field};
use crate::machine::Machine;
use crate::model::{Attempt, Failure};

pub(super) const RTMSG_SIZE: usize = 12;

/// Every route of every table.
pub fn all(machine: &dyn Machine) -> Attempt<Vec<Vec<u8>>> {
    let mut routes = netlink::exchange(machine, libc::RTM_GETROUTE, NLM_F_DUMP, &[0; RTMSG_SIZE])
        .map_err(|error| Failure::io("reading the routes", &error))?;
    routes.retain(|route| route.len() >= RTMSG_SIZE);
    Ok(routes)
}

/// The interface indexes of the best default route of each address family.
pub fn default_interfaces(routes: &[Vec<u8>]) -> Vec<u32> {
    let metric = |route: &[u8]| number(route, libc::RTA_PRIORITY).unwrap_or(0);
    let mut interfaces = Vec::new();
    for family in [libc::AF_INET as u8, libc::AF_INET6 as u8] {
        // `rtmsg` has the family at 0, the prefix length at 1, the table at 4 and the type at 7.
        let defaults = routes.iter().filter(|route| {
            [route[0], route[1], route[4], route[7]]
                == [family, 0, libc::RT_TABLE_MAIN, libc::RTN_UNICAST]
        });
        let best = defaults.clone().map(|route| metric(route)).min();
        interfaces.extend(
            defaults
                .filter(|route| Some(metric(route)) == best)
                .flat_map(|route| next_hops(route)),
        );
    }
    interfaces
}

/// The indexes of the interfaces that have this address, in any VRF.
pub fn owners(routes: &[Vec<u8>], address: IpAddr) -> Vec<u32> {
    let is_own = |route: &&Vec<u8>| {
        route[7] == libc::RTN_LOCAL && value(route, libc::RTA_DST) == Some(&octets(address))
    };
    routes
        .iter()
        .filter(is_own)
        .flat_map(|route| next_hops(route))
        .collect()
}

pub fn octets(address: IpAddr) -> Vec<u8> {
    match address.to_canonical() {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    }
}

/// The interface indexes through which `peer` is reached from `local`, or from any address; none
/// if there is no route.
pub fn interfaces_towards(
    machine: &dyn Machine,
    peer: IpAddr,
    local: Option<IpAddr>,
) -> Attempt<Vec<u32>> {
    // Asks for the whole route, with all of its paths, and not only for the path of one flow.
    const RTM_F_FIB_MATCH: u32 = 0x2000;
    let (to, from) = (octets(peer), local.map(octets).unwrap_or_default());
    let family = if to.len() == 4 {
        libc::AF_INET
    } else {
        libc::AF_INET6
    };
    let bits = |address: &[u8]| address.len() as u8 * 8;
    let header = [family as u8, bits(&to), bits(&from), 0, 0, 0, 0, 0];
    let mut addresses = attribute(libc::RTA_DST, &to);
    if local.is_some() {
        addresses.extend(attribute(libc::RTA_SRC, &from));
    }
    let request = [&header[..], &RTM_F_FIB_MATCH.to_ne_bytes(), &addresses].concat();
    match netlink::exchange(machine, libc::RTM_GETROUTE, 0, &request) {
        Ok(routes) => Ok(routes.iter().flat_map(|route| next_hops(route)).collect()),
        Err(error)
            if matches!(
                error.raw_os_error(),
                Some(libc::ENETUNREACH | libc::EHOSTUNREACH | libc::EINVAL)
            ) =>
        {
            Ok(Vec::new())
        }
        Err(error) => Err(Failure::io(
            format_args!("finding the route to {peer}"),
            &error,
        )),
    }
}

pub(super) fn next_hops(route: &[u8]) -> Vec<u32> {
    let mut hops: Vec<u32> = number(route, libc::RTA_OIF).into_iter().collect();
    let mut paths = value(route, libc::RTA_MULTIPATH).unwrap_or_default();
    // Each `rtnexthop` has its length at 0 and its interface at 4.
    while paths.len() >= 8 {
        hops.push(u32::from_ne_bytes(field(paths, 4)));
        let length = usize::from(u16::from_ne_bytes(field(paths, 0))).max(8);
        paths = paths.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
    hops
}

pub(super) fn value(route: &[u8], kind: u16) -> Option<&[u8]> {
    netlink::value(route.get(RTMSG_SIZE..)?, kind)
}

pub(super) fn number(route: &[u8], kind: u16) -> Option<u32> {
    value(route, kind)?
        .first_chunk()
        .map(|bytes| u32::from_ne_bytes(*bytes))
}
