//! Which devices a host has, and which of them a command covers.

mod discover;
mod management;
mod select;
mod twins;

pub(crate) use discover::{ELSEWHERE, RESETTING};
pub use management::Caller;
pub(crate) use management::management_ports;
pub(crate) use select::{function_called, pci_address};

use crate::{Device, Skipped};

/// A host's devices, found from sysfs alone.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Topology {
    /// The physical Ethernet ports, in PCI order. One with several PCI functions is here once.
    pub ports: Vec<Device>,
    /// The RDMA devices of those ports and of their VFs and SFs.
    pub rdma: Vec<Device>,
    /// InfiniBand ports, other vendors' RDMA devices and functions out of reach.
    pub skipped: Vec<Skipped>,
}

impl Topology {
    /// The RDMA device that sends through a port, not counting VFs and SFs.
    pub fn rdma_of(&self, port: &Device) -> Option<&Device> {
        self.rdma.iter().find(|rdma| rdma.is_rdma_of(port))
    }

    /// Every port, and then its twins.
    pub(crate) fn functions(&self) -> impl Iterator<Item = &Device> {
        self.ports.iter().flat_map(Device::functions)
    }

    /// A port and the other members of its bond.
    pub(crate) fn bonded_with<'a>(&'a self, port: &'a Device) -> impl Iterator<Item = &'a Device> {
        let ports = self.ports.iter();
        let shares_bond = |other: &Device| {
            other
                .bonds()
                .any(|bond| port.bonds().any(|own| own == bond))
        };
        ports.filter(move |other| other.id == port.id || shares_bond(other))
    }

    /// The first physical port that an RDMA device or a twin sends through.
    pub fn port_of(&self, rdma: &Device) -> Option<&Device> {
        self.ports.iter().find(|port| rdma.uses(port))
    }
}

/// Which devices a command covers.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// RDMA names, netdevs, bonds, PCI addresses or `/dev/mst` nodes. Empty means every port.
    pub devices: Vec<String>,
    /// Also the VFs and SFs of those ports, which take marking only.
    pub vfs: bool,
}

impl Selection {
    /// Every physical Ethernet port.
    pub fn all() -> Self {
        Self::default()
    }

    /// The devices of these names.
    pub fn of<S: Into<String>>(names: impl IntoIterator<Item = S>) -> Self {
        Self {
            devices: names.into_iter().map(Into::into).collect(),
            vfs: false,
        }
    }
}
