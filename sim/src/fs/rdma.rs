//! An RDMA device's directory in sysfs.

use std::net::Ipv6Addr;

use libc::{EINVAL, ENODEV};

use super::node::{Entries, File, Node, dir, failing, file, holding, text};
use super::{colon_hex, ipv6_in_full, net, sys};
use crate::Kernel;
use crate::firmware::Counters;
use crate::world::{At, Dev, World};

pub const GID_SLOTS: usize = 16;
pub const ROCE_V1: &str = "IB/RoCE v1";
pub const ROCE_V2: &str = "RoCE v2";

pub fn device(world: &World, dev: Dev) -> Entries {
    let guid = eui64(world.netdev(dev).mac, [0x03, 0x00]);
    let mut entries = Entries::default()
        .with("node_guid", text(colon_hex(&guid.to_be_bytes(), 2)))
        .with("ports", dir(move |world| ports(world, dev)));
    if let Some(parent) = sys::parent_path(world, dev) {
        entries.add("device", Node::Link(parent));
    }
    let Dev::Mlx5(at) = dev else {
        return entries.with("fw_ver", text("231.0.153.0"));
    };

    if world.system.layout.ofed && !world.is_infiniband(dev) {
        let lines =
            move |world: &mut World| Ok(world.rdma(dev).ok_or(ENODEV)?.marking.class_listing());
        let class =
            file(lines).on_write(move |world, text| world.rdma_mut(dev)?.marking.write_class(text));
        entries.add("tc", holding("1/traffic_class", class.into()));
    }
    // An uplink's ports stand for the switch's, so its own counters are beside them.
    if world.is_uplink(dev) {
        entries.add("hw_counters", dir(move |_| hw_counters(at)));
    }
    let version = file(move |world| {
        let [major, minor, sub_minor] = world.card(at).firmware;
        Ok(format!("{major}.{minor}.{sub_minor:04}"))
    });
    let image = eui64(world.card(at).base_mac, [0x03, 0x00]);
    entries
        .with("sys_image_guid", text(colon_hex(&image.to_be_bytes(), 2)))
        .with("board_id", text(world.card(at).model.board_id()))
        .with("fw_ver", version)
}

/// A MAC address with two bytes put into its middle.
fn eui64(mac: u64, middle: [u8; 2]) -> u64 {
    (mac >> 24) << 40 | u64::from(u16::from_be_bytes(middle)) << 24 | mac & 0xff_ffff
}

/// An uplink has a further port for each representor.
fn ports(world: &World, dev: Dev) -> Entries {
    let representors = world
        .ethernet_port(dev)
        .map_or(0, |pf| net::representors(world, pf).len());
    // One device for the card has each function's host and uplink ports too.
    let count = match world.system.layout.multiport_eswitch && world.is_uplink(dev) {
        true => 2 * (2 + representors),
        false => 1 + representors,
    };
    (1..=count)
        .map(|number| (number, dir(move |world| port(world, dev))))
        .collect()
}

fn port(world: &World, dev: Dev) -> Entries {
    let table = move |attribute: fn(Option<Gid>) -> File| {
        dir(move |world| {
            let slots = if world.is_uplink(dev) { 0 } else { GID_SLOTS };
            (0..slots)
                .map(|slot| (slot, attribute(gid(world, dev, slot))))
                .collect()
        })
    };
    let attributes = dir(move |_| {
        Entries::default()
            .with(
                "types",
                table(|gid| gid.map_or(failing(EINVAL), |gid| text(gid.kind))),
            )
            .with(
                "ndevs",
                table(|gid| gid.and_then(|gid| gid.netdev).map_or(failing(EINVAL), text)),
            )
    });
    let addresses = table(|gid| {
        text(ipv6_in_full(
            gid.map_or(Ipv6Addr::UNSPECIFIED, |gid| gid.address),
        ))
    });
    let state = file(move |world| {
        let carrier = world.carrier(world.master(dev).unwrap_or(dev));
        Ok(if carrier { "4: ACTIVE" } else { "1: DOWN" })
    });
    let mut entries = Entries::default()
        .with("gid_attrs", attributes)
        .with("gids", addresses)
        .with(
            "link_layer",
            text(if world.is_infiniband(dev) {
                "InfiniBand"
            } else {
                "Ethernet"
            }),
        )
        .with("state", state);
    if let Dev::Mlx5(at) = dev
        && !world.is_uplink(dev)
    {
        entries.add("hw_counters", dir(move |_| hw_counters(at)));
    }
    entries
}

struct Gid {
    address: Ipv6Addr,
    kind: &'static str,
    netdev: Option<String>,
}

/// Each address takes two slots, one for each RoCE version.
fn gid(world: &World, dev: Dev, slot: usize) -> Option<Gid> {
    let mut stack = std::iter::successors(Some(dev), |&lower| world.upper(lower));
    let (holder, address, second) = if slot < 2 {
        let holder = world.master(dev).unwrap_or(dev);
        let interface = eui64(world.netdev(holder).mac, [0xff, 0xfe]) ^ 2 << 56;
        (
            holder,
            Ipv6Addr::from_bits(0xfe80 << 112 | u128::from(interface)),
            slot == 1,
        )
    } else {
        let offset = slot
            .checked_sub(world.rdma(dev)?.gid_slot)
            .filter(|&offset| offset < 2)?;
        let (holder, ip) = stack.find_map(|dev| Some((dev, world.netdev(dev).ip?)))?;
        (holder, ip.to_ipv6_mapped(), offset == 1)
    };
    let roce = !world.is_infiniband(dev);
    (roce || slot == 0).then(|| Gid {
        address,
        kind: if second { ROCE_V2 } else { ROCE_V1 },
        netdev: roce.then(|| world.netdev(holder).name.clone()),
    })
}

fn named(counters: &Counters) -> Vec<(&'static str, u64)> {
    [counters.queue.named(), counters.congestion.named()].concat()
}

fn hw_counters(at: At) -> Entries {
    let names = named(&Counters::default()).into_iter().enumerate();
    let counters =
        names.map(|(index, (name, _))| (name, file(move |world| hw_counter(world, at, index))));
    (counters.collect::<Entries>())
        .with("rx_icrc_encapsulated", text(0))
        .with("lifespan", text(10))
}

/// A hardware bond's device counts for both ports. VFs and SFs carry no traffic here.
fn hw_counter(world: &mut World, at: At, index: usize) -> Kernel<u64> {
    let mut sum = 0;
    for function in 0..world.card(at).ports.len() {
        let port = At { function, ..at };
        if port == at || world.is_physical(at) && world.function(port).rdma.is_none() {
            let value = world.firmware(port, |card, port| {
                card.query_counters(port).map(|c| named(&c)[index].1)
            });
            sum = value.map_err(|_| libc::EIO)?.wrapping_add(sum);
        }
    }
    Ok(sum)
}
