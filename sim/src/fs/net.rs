//! A netdev's directory in sysfs.

use libc::{EINVAL, EOPNOTSUPP};

use super::node::{Entries, Node, dir, failing, file, holding, text};
use super::{colon_hex, congestion, sys};
use crate::world::{At, Dev, LinkKind, Role, World};

pub fn path(world: &World, dev: Dev) -> String {
    let parent = sys::parent_path(world, dev);
    let parent = parent.as_deref().unwrap_or("/sys/devices/virtual");
    format!("{parent}/net/{}", world.netdev(dev).name)
}

pub fn representors(world: &World, pf: At) -> Vec<Dev> {
    let on_port = world
        .functions_of(pf.nic)
        .filter(|&at| world.physical(at) == pf);
    let represents = |&at: &At| matches!(world.function(at).role, Role::Representor(_));
    on_port.filter(represents).map(Dev::Mlx5).collect()
}

/// A `net` directory that holds these netdevs.
pub fn directory(devs: Vec<Dev>) -> Node {
    dir(move |world| {
        let entry = |&dev| {
            (
                &world.netdev(dev).name,
                dir(move |world| netdev(world, dev)),
            )
        };
        devs.iter().map(entry).collect()
    })
}

/// In Mb/s.
fn speed(world: &World, dev: Dev) -> u32 {
    match (dev, world.link_kind(dev)) {
        _ if !world.carrier(dev) => 0,
        (Dev::Mlx5(at), _) => world.card(at).speed(world.function(at).port).unwrap_or(0),
        (_, Some(LinkKind::Foreign { .. })) => 1000,
        _ => world
            .lowers(dev)
            .into_iter()
            .map(|lower| speed(world, lower))
            .sum(),
    }
}

fn netdev(world: &World, dev: Dev) -> Entries {
    let loopback = matches!(world.link_kind(dev), Some(LinkKind::Loopback));
    let (hardware, flags) = match () {
        () if loopback => (libc::ARPHRD_LOOPBACK, 0x9),
        () if world.is_infiniband(dev) => (libc::ARPHRD_INFINIBAND, 0x1003),
        () if world.is_bond(dev) => (libc::ARPHRD_ETHER, 0x1003 | libc::IFF_MASTER),
        () if world.master(dev).is_some() => (libc::ARPHRD_ETHER, 0x1003 | libc::IFF_SLAVE),
        () => (libc::ARPHRD_ETHER, 0x1003),
    };
    let port_name = match dev {
        Dev::Mlx5(at) => match &world.function(at).role {
            Role::Physical => text(format!("p{}", at.function)),
            Role::Representor(name) => text(name),
            _ => failing(EOPNOTSUPP),
        },
        Dev::Link(_) => failing(EOPNOTSUPP),
    };
    let speed = file(move |world| match speed(world, dev) {
        _ if loopback => Err(EINVAL),
        0 => Ok(-1),
        mbps => Ok(i64::from(mbps)),
    });

    let mut entries = stacking(world, dev)
        .with(
            "address",
            text(colon_hex(&world.current_mac(dev).to_be_bytes()[2..], 1)),
        )
        .with(
            "carrier",
            file(move |world| Ok(u8::from(world.carrier(dev)))),
        )
        .with("flags", text(format!("{flags:#x}")))
        .with("ifindex", text(world.netdev(dev).ifindex))
        .with("mtu", file(move |world| Ok(world.netdev(dev).mtu)))
        .with(
            "operstate",
            file(move |world| Ok(if world.carrier(dev) { "up" } else { "down" })),
        )
        .with("phys_port_name", port_name)
        .with("speed", speed)
        .with("type", text(hardware));
    if let Ok(at) = world.port_manager(dev) {
        let id = world.card(at).base_mac.swap_bytes();
        entries.add("phys_switch_id", text(format!("{id:016x}")));
    }
    if let Some(parent) = sys::parent_path(world, dev) {
        entries.add("device", Node::Link(parent));
    }
    if let Some(at) = world
        .ethernet_port(dev)
        .filter(|_| world.system.layout.ofed)
    {
        entries.add("ecn", congestion::ofed_ecn(at));
    }
    entries
}

fn stacking(world: &World, dev: Dev) -> Entries {
    let name = |other| world.netdev(other).name.as_str();
    let link = |other| Node::Link(path(world, other));
    let lowers = world.lowers(dev);
    let mut entries: Entries = lowers
        .iter()
        .map(|&lower| (format!("lower_{}", name(lower)), link(lower)))
        .collect();
    if let Some(upper) = world.upper(dev) {
        entries.add(format!("upper_{}", name(upper)), link(upper));
    }
    if let Some(master) = world.master(dev) {
        entries.add("master", link(master));
        let status = file(move |world| Ok(if world.carrier(dev) { "up" } else { "down" }));
        entries.add("bonding_slave", holding("mii_status", status.into()));
    }
    if world.is_bond(dev) {
        let members: Vec<_> = lowers.into_iter().map(name).collect();
        entries.add("bonding", holding("slaves", text(members.join(" ")).into()));
    }
    entries
}
