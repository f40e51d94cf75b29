//! Cards, their functions, and the netdevs and RDMA devices on them.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

use super::{Marking, World};
use crate::Kernel;
use crate::driver::Dcb;
use crate::firmware::{Card, Rights};
use crate::layout::MAX_FUNCTIONS;

/// A slot, and the card in it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Nic {
    /// A twin's only gives it its addresses.
    pub card: Card,
    /// The slot of the card that this is a second PCI device of.
    #[serde(default)]
    pub twin_of: Option<usize>,
    /// The card takes this PCI bus and, for its VFs, the two after it.
    pub bus: u8,
    pub present: bool,
    /// The ports whose functions are on the bus without a driver.
    #[serde(default)]
    pub unbound: BTreeSet<usize>,
    pub infiniband: bool,
    /// The physical functions come first, in the order of their ports.
    pub functions: Vec<Function>,
    /// The driver's memory of each port.
    pub dcb: Vec<Dcb>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Physical,
    Virtual(usize),
    Sub(usize),
    /// With its `phys_port_name`.
    Representor(String),
}

/// Something of mlx5's that has a netdev.
#[derive(Debug, Serialize, Deserialize)]
pub struct Function {
    pub port: usize,
    pub role: Role,
    pub netdev: Netdev,
    pub rdma: Option<Rdma>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Netdev {
    pub name: String,
    pub ifindex: u32,
    pub mtu: u32,
    /// The permanent address.
    pub mac: u64,
    /// On a /24.
    pub ip: Option<Ipv4Addr>,
    /// Whether a rule sends what comes from that address to a routing table of its own.
    #[serde(default)]
    pub has_own_table: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Rdma {
    pub name: String,
    /// The first of the two slots of the IPv4 address in the GID table.
    pub gid_slot: usize,
    pub marking: Marking,
    /// The connected queue pairs of applications.
    #[serde(default)]
    pub queue_pairs: u16,
    /// How often it has registered anew beside the same netdev.
    #[serde(default)]
    pub reloads: u32,
}

/// A netdev that is not mlx5's.
#[derive(Debug, Serialize, Deserialize)]
pub struct Link {
    pub kind: LinkKind,
    pub netdev: Netdev,
    pub rdma: Option<Rdma>,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum LinkKind {
    Loopback,
    Foreign {
        bus: u8,
        vendor: u16,
        device: u16,
        driver: String,
    },
    Bond(Vec<At>),
    Vlan(Dev),
}

/// Where a function is in [`World::nics`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct At {
    pub nic: usize,
    pub function: usize,
}

/// Any netdev, and the RDMA device beside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Dev {
    Mlx5(At),
    Link(usize),
}

impl World {
    pub fn function(&self, at: At) -> &Function {
        &self.nics[at.nic].functions[at.function]
    }

    /// The slot that holds a function's firmware.
    pub fn home(&self, at: At) -> usize {
        self.nics[at.nic].twin_of.unwrap_or(at.nic)
    }

    pub fn card(&self, at: At) -> &Card {
        &self.nics[self.home(at)].card
    }

    /// The functions of a slot that the driver holds.
    pub fn functions_of(&self, nic: usize) -> impl Iterator<Item = At> + use<> {
        let slot = &self.nics[nic];
        let is_held = |&n: &usize| slot.present && !slot.unbound.contains(&slot.functions[n].port);
        let held: Vec<_> = (0..slot.functions.len()).filter(is_held).collect();
        held.into_iter().map(move |function| At { nic, function })
    }

    pub fn functions(&self) -> impl Iterator<Item = At> {
        (0..self.nics.len()).flat_map(|nic| self.functions_of(nic))
    }

    pub fn physical_functions(&self) -> impl Iterator<Item = At> {
        self.functions().filter(|&at| self.is_physical(at))
    }

    pub fn pci_functions(&self) -> impl Iterator<Item = At> {
        let on_bus = |at: &At| matches!(self.function(*at).role, Role::Physical | Role::Virtual(_));
        self.functions().filter(on_bus)
    }

    pub fn devs(&self) -> impl Iterator<Item = Dev> {
        let links = (0..self.system.links.len()).map(Dev::Link);
        links.chain(self.functions().map(Dev::Mlx5))
    }

    pub fn is_physical(&self, at: At) -> bool {
        self.function(at).role == Role::Physical
    }

    /// The physical function of the same port.
    pub fn physical(&self, at: At) -> At {
        At {
            nic: at.nic,
            function: self.function(at).port,
        }
    }

    /// The function, if it is the physical one of an Ethernet port.
    pub fn ethernet_port(&self, dev: Dev) -> Option<At> {
        match dev {
            Dev::Mlx5(at) if self.is_physical(at) && !self.is_infiniband(dev) => Some(at),
            _ => None,
        }
    }

    /// The function, if firmware lets it manage its Ethernet port. Only then is there DCB.
    pub fn port_manager(&self, dev: Dev) -> Kernel<At> {
        let manages = |at: &At| self.card(*at).rights != Rights::Restricted;
        self.ethernet_port(dev)
            .filter(manages)
            .ok_or(libc::EOPNOTSUPP)
    }

    pub fn is_infiniband(&self, dev: Dev) -> bool {
        matches!(dev, Dev::Mlx5(at) if self.nics[at.nic].infiniband)
    }

    /// Whether this is a switchdev uplink, whose RDMA device carries raw Ethernet only.
    pub fn is_uplink(&self, dev: Dev) -> bool {
        self.system.layout.switchdev && self.ethernet_port(dev).is_some()
    }

    /// The PCI address of a function, or of the physical function that it belongs to.
    pub fn pci(&self, at: At) -> String {
        let function = self.function(at);
        let offset = match function.role {
            Role::Virtual(n) => 2 + function.port * MAX_FUNCTIONS + n,
            _ => function.port,
        };
        let bus = usize::from(self.nics[at.nic].bus) + offset / 256;
        format!("0000:{bus:02x}:{:02x}.{}", offset % 256 / 8, offset % 8)
    }

    pub fn netdev(&self, dev: Dev) -> &Netdev {
        match dev {
            Dev::Mlx5(at) => &self.function(at).netdev,
            Dev::Link(link) => &self.system.links[link].netdev,
        }
    }

    pub fn rdma(&self, dev: Dev) -> Option<&Rdma> {
        match dev {
            Dev::Mlx5(at) => self.function(at).rdma.as_ref(),
            Dev::Link(link) => self.system.links[link].rdma.as_ref(),
        }
    }

    pub fn devices_mut(&mut self, dev: Dev) -> (&mut Netdev, Option<&mut Rdma>) {
        match dev {
            Dev::Mlx5(at) => {
                let function = &mut self.nic_mut(at.nic).functions[at.function];
                (&mut function.netdev, function.rdma.as_mut())
            }
            Dev::Link(link) => {
                let link = &mut self.system_mut().links[link];
                (&mut link.netdev, link.rdma.as_mut())
            }
        }
    }

    pub fn rdma_mut(&mut self, dev: Dev) -> Kernel<&mut Rdma> {
        self.devices_mut(dev).1.ok_or(libc::ENODEV)
    }

    pub fn link_kind(&self, dev: Dev) -> Option<&LinkKind> {
        match dev {
            Dev::Mlx5(_) => None,
            Dev::Link(link) => Some(&self.system.links[link].kind),
        }
    }
}
