//! The routing table: a /24 for each address, and the default routes.

use std::cmp::Reverse;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use libc::{EINVAL, ENETUNREACH};

use super::wire::{find, put};
use crate::Kernel;
use crate::world::{Dev, World};

const RTMSG: usize = 12;
const RTA_DST: u16 = 1;
const RTA_OIF: u16 = 4;
const RTA_GATEWAY: u16 = 5;
const RTA_PRIORITY: u16 = 6;
const RTA_TABLE: u16 = 15;
const LOOPBACK: Dev = Dev::Link(0);

#[derive(Clone, Copy)]
struct Route {
    network: IpAddr,
    prefix: u8,
    gateway: Option<IpAddr>,
    dev: Dev,
    metric: u32,
    /// To one of the host's own addresses, and so in the local table.
    local: bool,
    /// In its netdev's own table, and so not in the main one.
    is_by_source: bool,
}

fn octets(ip: IpAddr) -> Vec<u8> {
    match ip {
        IpAddr::V4(ip) => ip.octets().to_vec(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    }
}

impl Route {
    fn direct(network: impl Into<IpAddr>, prefix: u8, dev: Dev) -> Self {
        Self {
            network: network.into(),
            prefix,
            gateway: None,
            dev,
            metric: 0,
            local: false,
            is_by_source: false,
        }
    }

    fn family(&self) -> u8 {
        (if self.network.is_ipv4() {
            libc::AF_INET
        } else {
            libc::AF_INET6
        }) as u8
    }

    /// Every prefix here is a whole number of bytes.
    fn covers(&self, address: &[u8]) -> bool {
        address.starts_with(&octets(self.network)[..usize::from(self.prefix / 8)])
    }

    fn encode(&self, world: &World) -> Vec<u8> {
        let (table, scope, kind) = match self {
            Self { local: true, .. } => {
                (libc::RT_TABLE_LOCAL, libc::RT_SCOPE_HOST, libc::RTN_LOCAL)
            }
            Self { gateway: None, .. } => {
                (libc::RT_TABLE_MAIN, libc::RT_SCOPE_LINK, libc::RTN_UNICAST)
            }
            _ => (
                libc::RT_TABLE_MAIN,
                libc::RT_SCOPE_UNIVERSE,
                libc::RTN_UNICAST,
            ),
        };
        let mut body = vec![
            self.family(),
            self.prefix,
            0,
            0,
            table,
            libc::RTPROT_BOOT,
            scope,
            kind,
        ];
        body.resize(RTMSG, 0);
        let table = if self.is_by_source {
            own_table(world, self.dev)
        } else {
            table.into()
        };
        put(&mut body, RTA_TABLE, &table.to_ne_bytes());
        if self.prefix > 0 {
            put(&mut body, RTA_DST, &octets(self.network));
        }
        if self.metric > 0 {
            put(&mut body, RTA_PRIORITY, &self.metric.to_ne_bytes());
        }
        if let Some(gateway) = self.gateway {
            put(&mut body, RTA_GATEWAY, &octets(gateway));
        }
        put(
            &mut body,
            RTA_OIF,
            &world.netdev(self.dev).ifindex.to_ne_bytes(),
        );
        body
    }
}

fn table(world: &World) -> Vec<Route> {
    let local = |route| Route {
        local: true,
        ..route
    };
    let link_local = |host| Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, host);
    let mut routes = vec![
        local(Route::direct([127, 0, 0, 0], 8, LOOPBACK)),
        local(Route::direct(Ipv6Addr::LOCALHOST, 128, LOOPBACK)),
    ];
    for dev in world.devs() {
        let Some(ip) = world.netdev(dev).ip else {
            continue;
        };
        let [a, b, c, _] = ip.octets();
        routes.push(local(Route::direct(ip, 32, dev)));
        routes.push(Route::direct([a, b, c, 0], 24, dev));
        let own = Route {
            is_by_source: true,
            ..Route::direct([a, b, c, 0], 24, dev)
        };
        routes.extend(world.netdev(dev).has_own_table.then_some(own));
        routes.push(Route {
            metric: 256,
            ..Route::direct(link_local(0), 64, dev)
        });
        for &(_, metric) in world
            .system
            .default_routes
            .iter()
            .filter(|route| route.0 == dev)
        {
            let via = |any: IpAddr, gateway| Route {
                gateway: Some(gateway),
                metric,
                ..Route::direct(any, 0, dev)
            };
            routes.push(via(Ipv4Addr::UNSPECIFIED.into(), [a, b, c, 1].into()));
            routes.push(via(Ipv6Addr::UNSPECIFIED.into(), link_local(1).into()));
        }
    }
    routes
}

pub fn dump(world: &World, body: &[u8]) -> Vec<Vec<u8>> {
    let family = body.first().copied().unwrap_or(0);
    let mut routes = table(world);
    routes.retain(|route| family == 0 || route.family() == family);
    routes.sort_by_key(Route::family);
    routes.iter().map(|route| route.encode(world)).collect()
}

fn own_table(world: &World, dev: Dev) -> u32 {
    1000 + world.netdev(dev).ifindex
}

/// The rules that route by source. A rule has the header and the attributes of a route.
pub fn rules(world: &World) -> Vec<Vec<u8>> {
    const TO_TABLE: u8 = 1;
    let rule = |dev| {
        let ip = world
            .netdev(dev)
            .ip
            .filter(|_| world.netdev(dev).has_own_table)?;
        let mut body = vec![
            libc::AF_INET as u8,
            0,
            32,
            0,
            libc::RT_TABLE_COMPAT,
            0,
            0,
            TO_TABLE,
        ];
        body.resize(RTMSG, 0);
        put(&mut body, libc::RTA_SRC, &ip.octets());
        put(&mut body, RTA_TABLE, &own_table(world, dev).to_ne_bytes());
        Some(body)
    };
    world.devs().filter_map(rule).collect()
}

pub fn look_up(world: &World, body: &[u8]) -> Kernel<Vec<u8>> {
    let wanted = find(body.get(RTMSG..).ok_or(EINVAL)?, RTA_DST).ok_or(EINVAL)?;
    let network = match i32::from(body[0]) {
        libc::AF_INET => wanted.first_chunk::<4>().copied().map(IpAddr::from),
        libc::AF_INET6 => wanted.first_chunk::<16>().copied().map(IpAddr::from),
        _ => None,
    };
    let network = network.ok_or(EINVAL)?;
    let routes = table(world).into_iter();
    let best = routes
        .filter(|route| !route.is_by_source && route.family() == body[0] && route.covers(wanted))
        .min_by_key(|route| (Reverse(route.prefix), route.metric))
        .ok_or(ENETUNREACH)?;
    let prefix = if network.is_ipv4() { 32 } else { 128 };
    let dev = if best.local { LOOPBACK } else { best.dev };
    Ok(Route {
        network,
        prefix,
        dev,
        ..best
    }
    .encode(world))
}
