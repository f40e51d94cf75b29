//! The top of /sys, and its PCI devices.

use super::node::{Entries, Node, dir, failing, holding, text};
use super::{configfs, congestion, hwmon, net, pci, rdma};
use crate::netlink::generic::auxiliary_name;
use crate::pcie::GpuRoute;
use crate::world::{At, Dev, LinkKind, Part, Role, World};

const PCI_ROOT: &str = "/sys/devices/pci0000:00";
const MLX5: &str = "mlx5_core";

pub fn root() -> Node {
    dir(|_| {
        Entries::default()
            .with("bus", holding("pci", dir(bus)))
            .with("class", dir(classes))
            .with("devices", dir(devices))
            .with("kernel", dir(kernel))
            .with("module", dir(modules))
    })
}

/// A device on the PCI bus.
struct OnBus<'a> {
    address: String,
    path: String,
    driver: Option<&'a str>,
}

/// Another vendor's NIC, which sits on the root bus, and its identity.
fn foreign(world: &World, dev: Dev) -> Option<(OnBus<'_>, [u16; 2])> {
    let LinkKind::Foreign {
        bus,
        vendor,
        device,
        driver,
    } = world.link_kind(dev)?
    else {
        return None;
    };
    let address = format!("0000:{bus:02x}:00.0");
    let (path, driver) = (format!("{PCI_ROOT}/{address}"), Some(&**driver));
    Some((
        OnBus {
            address,
            path,
            driver,
        },
        [*vendor, *device],
    ))
}

fn part_path(world: &World, part: Part) -> String {
    let above = world.above(part).map(|above| part_path(world, above));
    format!(
        "{}/{}",
        above.as_deref().unwrap_or(PCI_ROOT),
        world.address(part)
    )
}

fn function_path(world: &World, at: At) -> String {
    let is_vf = matches!(world.function(at).role, Role::Virtual(_));
    part_path(
        world,
        Part::Function(if is_vf { at } else { world.physical(at) }),
    )
}

fn subfunction_name(at: At) -> String {
    format!("{MLX5}.sf.{}", at.nic * 4096 + at.function)
}

/// The directory of the device that a netdev belongs to. A virtual one has none.
pub fn parent_path(world: &World, dev: Dev) -> Option<String> {
    match dev {
        Dev::Mlx5(at) if matches!(world.function(at).role, Role::Sub(_)) => Some(format!(
            "{}/{}",
            function_path(world, at),
            subfunction_name(at)
        )),
        Dev::Mlx5(at) => Some(function_path(world, at)),
        Dev::Link(_) => Some(foreign(world, dev)?.0.path),
    }
}

fn pci_devices(world: &World) -> impl Iterator<Item = OnBus<'_>> {
    let parts = world.parts().into_iter().map(|part| OnBus {
        address: world.address(part),
        path: part_path(world, part),
        driver: world.driver_of(part),
    });
    parts.chain(world.devs().filter_map(|dev| Some(foreign(world, dev)?.0)))
}

fn links<'a>(devices: impl Iterator<Item = OnBus<'a>>) -> Entries {
    devices
        .map(|it| (it.address, Node::Link(it.path)))
        .collect()
}

fn bus(_: &World) -> Entries {
    let drivers = dir(|world| {
        let names = pci_devices(world).filter_map(|it| it.driver).chain([MLX5]);
        names.map(|name| (name, driver(name.to_owned()))).collect()
    });
    Entries::default()
        .with("devices", dir(|world| links(pci_devices(world))))
        .with("drivers", drivers)
}

fn driver(name: String) -> Node {
    dir(move |world| {
        let mut entries = links(pci_devices(world).filter(|it| it.driver == Some(&name)));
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
        let mut entries = parts_below(world, None);
        for dev in world.devs() {
            if let Some((device, _)) = foreign(world, dev) {
                entries.add(device.address, dir(move |world| foreign_device(world, dev)));
            }
        }
        entries
    });
    let links = (0..world.system.links.len()).map(Dev::Link);
    let without_device = links.filter(|&dev| foreign(world, dev).is_none());
    Entries::default()
        .with("pci0000:00", pci)
        .with("system", holding("cpu/modalias", text(cpu(world)).into()))
        .with(
            "virtual",
            holding("net", net::directory(without_device.collect())),
        )
}

/// Feature 0x9f of x86 is `hypervisor`.
fn cpu(world: &World) -> &'static str {
    let board = &world.system.layout.board;
    match (board.arm, board.vm) {
        (true, _) => "cpu:type:aarch64:feature:,0000,0001,009F",
        (_, true) => "cpu:type:x86,ven0000fam0006mod008F:feature:,0000,0001,009F,00C0",
        _ => "cpu:type:x86,ven0000fam0006mod008F:feature:,0000,0001,00C0",
    }
}

fn parts_below(world: &World, bridge: Option<Part>) -> Entries {
    let parts = world.parts().into_iter();
    (parts.filter(|&part| world.above(part) == bridge))
        .map(|part| {
            (
                world.address(part),
                dir(move |world| pci_device(world, part)),
            )
        })
        .collect()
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

fn with_driver(mut entries: Entries, attributes: Entries, driver: Option<&str>) -> Entries {
    entries.0.extend(attributes.0);
    if let Some(driver) = driver {
        entries.add(
            "driver",
            Node::Link(format!("/sys/bus/pci/drivers/{driver}")),
        );
    }
    entries
}

fn foreign_device(world: &World, dev: Dev) -> Entries {
    let Some((on_bus, [vendor, device])) = foreign(world, dev) else {
        return Entries::default();
    };
    let identity = pci::identity_files((vendor, device, 0x02_0000));
    with_driver(
        class_devices(world, dev, Vec::new()),
        identity,
        on_bus.driver,
    )
}

fn pci_device(world: &World, part: Part) -> Entries {
    let driver = world.driver_of(part);
    let entries = match part {
        Part::Function(_) if driver.is_none() => Entries::default(),
        Part::Function(at) if world.is_physical(at) => physical_function(world, at),
        Part::Function(at) => {
            let physfn = Node::Link(function_path(world, world.physical(at)));
            class_devices(world, Dev::Mlx5(at), Vec::new()).with("physfn", physfn)
        }
        _ => parts_below(world, Some(part)),
    };
    with_driver(entries, pci::attributes(world, part), driver)
}

fn physical_function(world: &World, pf: At) -> Entries {
    let mut entries = class_devices(world, Dev::Mlx5(pf), net::representors(world, pf));
    if let Some(sensors) = hwmon::directory(world, pf) {
        entries.add("hwmon", sensors);
    }
    entries.add(auxiliary_name(pf), dir(|_| Entries::default()));
    entries.add("msi_irqs", holding("64", text("msix").into()));
    for at in world
        .functions_of(pf.nic)
        .filter(|&at| world.physical(at) == pf)
    {
        match world.function(at).role {
            Role::Virtual(n) => {
                entries.add(format!("virtfn{n}"), Node::Link(function_path(world, at)))
            }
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
        .with("iommu_groups", dir(pci::iommu_groups))
        .with("security", holding("lockdown", text(lockdown).into()))
}

fn modules(world: &World) -> Entries {
    let mut entries = Entries::default().with(MLX5, dir(module));
    if world.system.layout.board.gpus == Some(GpuRoute::Peermem) {
        entries.add(
            "nvidia_peermem",
            holding("version", text("580.95.05").into()),
        );
    }
    entries
}

fn module(world: &World) -> Entries {
    let version = world
        .system
        .layout
        .ofed
        .then(|| ("version", text("25.10-1.2.8")));
    version.into_iter().collect()
}
