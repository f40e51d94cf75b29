//! The top of /sys, and its PCI devices.

use super::node::{Entries, Node, dir, failing, holding, text};
use super::{configfs, congestion, hwmon, net, rdma};
use crate::world::{At, Dev, LinkKind, Role, World};

const PCI_ROOT: &str = "/sys/devices/pci0000:00";
const MLX5: &str = "mlx5_core";

pub fn root() -> Node {
    dir(|_| {
        Entries::default()
            .with("bus", holding("pci", dir(bus)))
            .with("class", dir(classes))
            .with("devices", dir(devices))
            .with("kernel", dir(kernel))
            .with("module", holding(MLX5, dir(module)))
    })
}

/// A PCI function's address and driver.
fn on_bus(world: &World, dev: Dev) -> Option<(String, &str)> {
    match (dev, world.link_kind(dev)) {
        (Dev::Mlx5(at), _)
            if matches!(world.function(at).role, Role::Physical | Role::Virtual(_)) =>
        {
            Some((world.pci(at), MLX5))
        }
        (_, Some(LinkKind::Foreign { bus, driver, .. })) => {
            Some((format!("0000:{bus:02x}:00.0"), driver))
        }
        _ => None,
    }
}

fn subfunction_name(at: At) -> String {
    format!("{MLX5}.sf.{}", at.nic * 4096 + at.function)
}

/// The directory of the device that a netdev belongs to. A virtual one has none.
pub fn parent_path(world: &World, dev: Dev) -> Option<String> {
    match dev {
        Dev::Mlx5(at) if matches!(world.function(at).role, Role::Sub(_)) => Some(format!(
            "{PCI_ROOT}/{}/{}",
            world.pci(at),
            subfunction_name(at)
        )),
        Dev::Mlx5(at) => Some(format!("{PCI_ROOT}/{}", world.pci(at))),
        Dev::Link(_) => on_bus(world, dev).map(|(pci, _)| format!("{PCI_ROOT}/{pci}")),
    }
}

fn pci_link(pci: &str) -> Node {
    Node::Link(format!("{PCI_ROOT}/{pci}"))
}

fn pci_devices(world: &World) -> impl Iterator<Item = (String, &str)> {
    world.devs().filter_map(|dev| on_bus(world, dev))
}

fn bus(_: &World) -> Entries {
    let devices = dir(|world| {
        pci_devices(world)
            .map(|(pci, _)| (pci.clone(), pci_link(&pci)))
            .collect()
    });
    let drivers = dir(|world| {
        let names = pci_devices(world).map(|(_, driver)| driver).chain([MLX5]);
        names.map(|name| (name, driver(name.to_owned()))).collect()
    });
    Entries::default()
        .with("devices", devices)
        .with("drivers", drivers)
}

fn driver(name: String) -> Node {
    dir(move |world| {
        let bound = pci_devices(world).filter(|&(_, driver)| driver == name);
        let mut entries: Entries = bound
            .map(|(pci, _)| (pci.clone(), pci_link(&pci)))
            .collect();
        for control in ["bind", "new_id", "remove_id", "uevent", "unbind"] {
            entries.add(control, failing(libc::EACCES));
        }
        entries.with("module", Node::Link(format!("/sys/module/{name}")))
    })
}

fn classes(_: &World) -> Entries {
    let net = dir(|world| {
        let entry = |dev| (&world.netdev(dev).name, Node::Link(net::path(world, dev)));
        world.devs().map(entry).collect()
    });
    let infiniband = dir(|world| {
        let entry = |dev| {
            let (name, parent) = (&world.rdma(dev)?.name, parent_path(world, dev)?);
            Some((name, Node::Link(format!("{parent}/infiniband/{name}"))))
        };
        world.devs().filter_map(entry).collect()
    });
    Entries::default()
        .with("net", net)
        .with("infiniband", infiniband)
}

fn devices(world: &World) -> Entries {
    let pci = dir(|world| {
        let entry = |dev| {
            Some((
                on_bus(world, dev)?.0,
                dir(move |world| pci_device(world, dev)),
            ))
        };
        world.devs().filter_map(entry).collect()
    });
    let links = (0..world.system.links.len()).map(Dev::Link);
    let without_device = links.filter(|&dev| on_bus(world, dev).is_none());
    Entries::default().with("pci0000:00", pci).with(
        "virtual",
        holding("net", net::directory(without_device.collect())),
    )
}

/// The `net` and `infiniband` directories of a device.
fn class_devices(world: &World, dev: Dev, representors: Vec<Dev>) -> Entries {
    let mut entries =
        Entries::default().with("net", net::directory([vec![dev], representors].concat()));
    if let Some(device) = world.rdma(dev) {
        entries.add(
            "infiniband",
            holding(&device.name, dir(move |world| rdma::device(world, dev))),
        );
    }
    entries
}

fn pci_device(world: &World, dev: Dev) -> Entries {
    let (mut entries, vendor, device) = match (dev, world.link_kind(dev)) {
        (Dev::Mlx5(at), _) if world.is_physical(at) => (
            physical_function(world, at),
            0x15b3,
            world.card(at).model.device_id(),
        ),
        (Dev::Mlx5(at), _) => {
            let physfn = pci_link(&world.pci(world.physical(at)));
            let entries = class_devices(world, dev, Vec::new()).with("physfn", physfn);
            (entries, 0x15b3, world.card(at).model.vf_device_id())
        }
        (_, Some(&LinkKind::Foreign { vendor, device, .. })) => {
            (class_devices(world, dev, Vec::new()), vendor, device)
        }
        _ => return Entries::default(),
    };
    if let Some((_, driver)) = on_bus(world, dev) {
        entries.add(
            "driver",
            Node::Link(format!("/sys/bus/pci/drivers/{driver}")),
        );
    }
    entries
        .with(
            "class",
            text(if world.is_infiniband(dev) {
                "0x020700"
            } else {
                "0x020000"
            }),
        )
        .with("vendor", text(format!("{vendor:#06x}")))
        .with("device", text(format!("{device:#06x}")))
}

fn physical_function(world: &World, pf: At) -> Entries {
    let mut entries = class_devices(world, Dev::Mlx5(pf), net::representors(world, pf));
    if let Some(sensors) = hwmon::directory(world, pf) {
        entries.add("hwmon", sensors);
    }
    entries.add("msi_irqs", holding("64", text("msix").into()));
    for at in world
        .functions_of(pf.nic)
        .filter(|&at| world.physical(at) == pf)
    {
        match world.function(at).role {
            Role::Virtual(n) => entries.add(format!("virtfn{n}"), pci_link(&world.pci(at))),
            Role::Sub(n) => entries.add(
                subfunction_name(at),
                dir(move |world| {
                    class_devices(world, Dev::Mlx5(at), Vec::new()).with("sfnum", text(n))
                }),
            ),
            Role::Physical | Role::Representor(_) => {}
        }
    }
    entries.with(
        "sriov_numvfs",
        text(world.count_functions(pf, Role::Virtual)),
    )
}

fn kernel(world: &World) -> Entries {
    let lockdown = match world.system.layout.lockdown {
        true => "none [integrity] confidentiality",
        false => "[none] integrity confidentiality",
    };
    let config = dir(|world| {
        let rdma_cm = (!world.live.rdma_cm_unloaded).then(|| ("rdma_cm", configfs::root()));
        rdma_cm.into_iter().collect()
    });
    Entries::default()
        .with("config", config)
        .with("debug", congestion::debugfs())
        .with("security", holding("lockdown", text(lockdown).into()))
}

fn module(world: &World) -> Entries {
    let version = world
        .system
        .layout
        .ofed
        .then(|| ("version", text("25.10-1.2.8")));
    version.into_iter().collect()
}
