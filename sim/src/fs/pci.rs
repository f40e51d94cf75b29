//! What every device of the PCIe tree has in sysfs: its identity, link, errors and configuration.

use super::node::{Entries, Node, binary, dir, text};
use crate::PcieLink;
use crate::pcie::Iommu;
use crate::world::{Dev, Part, World};

const MELLANOX: u16 = 0x15b3;
/// What a caller without `CAP_SYS_ADMIN` can read of `config`.
const HEADER: usize = 64;

/// The vendor, device and class.
fn identity(world: &World, part: Part) -> (u16, u16, u32) {
    const BRIDGE: u32 = 0x06_0400;
    match part {
        Part::Function(at) => {
            let device = match world.is_physical(at) {
                true => world.card(at).model.device_id(),
                false => world.card(at).model.vf_device_id(),
            };
            let is_infiniband = world.is_infiniband(Dev::Mlx5(at));
            let class = if is_infiniband { 0x02_0700 } else { 0x02_0000 };
            (MELLANOX, device, class)
        }
        Part::DataDirect => (MELLANOX, 0x2100, 0x08_0100),
        Part::Gpu(_) => (0x10de, 0x2330, 0x03_0200),
        Part::RootPort(_) if world.is_invented(part) => (0x1b36, 0x000c, BRIDGE),
        Part::RootPort(_) => (0x8086, 0x352a, BRIDGE),
        _ => (0x1000, 0xc030, BRIDGE),
    }
}

pub fn identity_files((vendor, device, class): (u16, u16, u32)) -> Entries {
    Entries::default()
        .with("class", text(format!("{class:#08x}")))
        .with("vendor", text(format!("{vendor:#06x}")))
        .with("device", text(format!("{device:#06x}")))
}

pub fn attributes(world: &World, part: Part) -> Entries {
    let mut entries = identity_files(identity(world, part));
    let conditions = world.conditions(part);
    let links = [
        ("max", world.max_link(part)),
        ("current", world.current_link(part)),
    ];
    for (kind, mut link) in links {
        if conditions.is_silent {
            link = PcieLink::new(0xf, 0x3f);
        }
        let speed = link.transfers().map(|it| format!("{it:.1} GT/s PCIe"));
        let speed = speed.unwrap_or_else(|| "Unknown".into());
        entries.add(format!("{kind}_link_speed"), text(speed));
        entries.add(format!("{kind}_link_width"), text(link.width));
    }
    let kinds = [
        ("correctable", "RxErr 0\nBadTLP", "COR"),
        ("nonfatal", "Undefined 0\nCmpltTO", "NONFATAL"),
        ("fatal", "Undefined 0\nDLP", "FATAL"),
    ];
    for ((kind, causes, total), count) in kinds.into_iter().zip(conditions.errors) {
        let lines = format!("{causes} {count}\nTOTAL_ERR_{total} {count}");
        entries.add(format!("aer_dev_{kind}"), text(lines));
    }
    if world.system.layout.board.iommu.is_some() {
        let group = format!("/sys/kernel/iommu_groups/{}", group(world, part));
        entries.add("iommu_group", Node::Link(group));
    }
    entries.with("config", binary(move |world| config(world, part)))
}

/// Each device is alone in its group, whose number is made from its address.
fn group(world: &World, part: Part) -> u32 {
    let digits = world.address(part).replace([':', '.'], "");
    u32::from_str_radix(&digits, 16).unwrap_or_default()
}

pub fn iommu_groups(world: &World) -> Entries {
    let kind = match world.system.layout.board.iommu {
        Some(Iommu::Translates) => "DMA-FQ",
        Some(Iommu::PassesThrough) => "identity",
        None => return Entries::default(),
    };
    let folder = dir(move |_| Entries::default().with("type", text(kind)));
    let parts = world.parts().into_iter();
    parts.map(|it| (group(world, it), folder.clone())).collect()
}

/// The capabilities are at other offsets than the lab's, and never first in their lists.
fn config(world: &World, part: Part) -> Vec<u8> {
    let (conditions, (vendor, device, class)) = (world.conditions(part), identity(world, part));
    let port_type = match part {
        Part::RootPort(_) => 4,
        Part::Upstream(_) => 5,
        Part::CardPort(_) | Part::GpuPort(_) => 6,
        _ => 0,
    };
    let (last, control) = match part {
        _ if part.faces_down() => (0x0001_000d, u32::from(conditions.acs) << 16 | 0x5f), // ACS
        _ if conditions.ats => (0x0001_000f, 0x8000_0020),                               // ATS
        _ => (0x0001_0003, 0), // a serial number
    };
    let mut space = vec![0; 4096];
    for (at, dword) in [
        (0x00, u32::from(device) << 16 | u32::from(vendor)),
        (0x04, 0x0010_0006), // has capabilities
        (0x08, class << 8),
        (0x0c, u32::from(part.is_bridge()) << 16),
        (0x34, 0x48),
        (0x48, 0x0003_7001),                   // power management
        (0x70, port_type << 20 | 0x0002_0010), // PCI Express
        (0x78, 0x2030), // read requests of 512 bytes, payloads of 256, relaxed ordering
        (0x7c, world.max_link(part).bits()),
        (0x80, world.current_link(part).bits() << 16),
        (0x100, 0x1701_0001), // AER
        (0x170, last),
        (0x174, control),
    ] {
        space[at..at + 4].copy_from_slice(&u32::to_le_bytes(dword));
    }
    if conditions.is_silent {
        space.fill(0xff);
    }
    if !world.is_root() {
        space.truncate(HEADER);
    }
    space
}
