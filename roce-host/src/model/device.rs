//! The things that have settings.

use serde::{Deserialize, Serialize};

/// What a setting belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scope {
    /// The whole host.
    #[default]
    Host,
    /// A card. No setting has this scope: what firmware shares between ports shows as it is written.
    Card,
    /// A physical port.
    Port,
    /// A port of an RDMA device: one for a whole hardware bond, and one for each VF.
    Rdma,
}

/// Something that has settings: the host, a physical port or an RDMA device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Device {
    /// Never [`Scope::Card`].
    pub scope: Scope,
    /// Survives renaming and renumbering: a port's permanent MAC address, followed by `/rdma`,
    /// `/vfN` or `/sfN` for its RDMA devices.
    pub id: String,
    /// The netdev's name, the RDMA device's name, or `host`.
    pub name: String,
    /// The PCI address of its function.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub pci: String,
    /// Such as `ConnectX-7`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub model: String,
    /// The firmware's version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub firmware: Option<String>,
    /// The bond that a port is a member of.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bond: Option<String>,
    /// Whether a port uses the RDMA device of another port of its card.
    #[serde(skip)]
    pub(crate) shares_rdma_device: bool,
    /// The further PCI functions that show the same physical port, as with Socket Direct, and
    /// their RDMA devices. Each has a driver of its own, and is given the port's settings.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub twins: Vec<Device>,
    /// The ids of the physical ports that an RDMA device or a twin sends through.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ports: Vec<String>,
    /// An RDMA device's port number.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rdma_port: Option<u32>,
    /// The netdev of a VF or SF.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub netdev: Option<String>,
}

impl Device {
    pub(crate) fn host() -> Self {
        Self {
            id: "host".into(),
            name: "host".into(),
            ..Self::default()
        }
    }

    /// Whether this is the RDMA device of a VF or an SF.
    pub fn is_virtual(&self) -> bool {
        self.scope == Scope::Rdma && !self.id.ends_with("/rdma")
    }

    /// The PCI address without its function, which the ports of one card share.
    pub fn card(&self) -> &str {
        self.pci.rsplit_once('.').map_or("", |(card, _)| card)
    }

    /// Whether settings of this scope are read and written through this device.
    pub fn has(&self, scope: Scope) -> bool {
        self.scope == scope || (self.scope, scope) == (Scope::Port, Scope::Card)
    }

    /// Whether this RDMA device sends through `port`.
    pub fn uses(&self, port: &Device) -> bool {
        self.ports.contains(&port.id)
    }

    /// Whether this is the RDMA device of `port` itself, not of one of its VFs or SFs.
    pub fn serves(&self, port: &Device) -> bool {
        self.scope == Scope::Rdma && !self.is_virtual() && self.uses(port)
    }

    /// As [`Device::serves`], but a twin's is the one on its own PCI device, and not the port's.
    pub(crate) fn is_rdma_of(&self, function: &Device) -> bool {
        match function.ports.first().filter(|_| function.is_twin()) {
            Some(port) => {
                self.scope == Scope::Rdma
                    && !self.is_virtual()
                    && self.ports.contains(port)
                    && self.card() == function.card()
            }
            None => self.serves(function) && function.twins.iter().all(|twin| twin.id != self.id),
        }
    }

    /// Whether this is a further PCI function of a port.
    pub fn is_twin(&self) -> bool {
        self.scope == Scope::Port && !self.ports.is_empty()
    }

    /// A port's PCI functions: itself, and then its twins.
    pub fn functions(&self) -> impl Iterator<Item = &Device> {
        std::iter::once(self).chain(self.twins.iter().filter(|twin| twin.is_twin()))
    }

    /// The bonds that a port's functions are members of.
    pub(crate) fn bonds(&self) -> impl Iterator<Item = &String> {
        self.functions()
            .filter_map(|function| function.bond.as_ref())
    }
}

/// A device that roce-host does not manage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skipped {
    /// Its best-known name.
    pub name: String,
    /// Its PCI address, if it has one.
    pub pci: String,
    /// Why it is skipped.
    pub reason: String,
}
