//! Turns the names that a user gave into devices.

use std::collections::HashSet;
use std::path::Path;

use super::{Selection, Topology};
use crate::machine::Machine;
use crate::{Detail, Device, Error, Result, text};

impl Topology {
    /// The selected ports, with every other member of their bonds, and their RDMA devices.
    pub fn select(&self, selection: &Selection) -> Result<Topology> {
        let mut ids: HashSet<&str> = HashSet::new();
        for name in &selection.devices {
            ids.extend(self.named(name)?.iter().map(|device| device.id.as_str()));
        }
        let everything = selection.devices.is_empty();
        let bonds: HashSet<_> = self
            .ports
            .iter()
            .filter(|port| ids.contains(&*port.id))
            .flat_map(Device::bonds)
            .collect();
        let mut ports = self.ports.clone();
        ports.retain(|port| {
            everything || ids.contains(&*port.id) || port.bonds().any(|bond| bonds.contains(bond))
        });
        let mut rdma = self.rdma.clone();
        rdma.retain(|rdma| {
            let on_port = everything || ports.iter().any(|port| rdma.uses(port));
            ids.contains(&*rdma.id) || (on_port && (selection.vfs || !rdma.is_virtual()))
        });
        Ok(Topology {
            ports,
            rdma,
            skipped: if everything {
                self.skipped.clone()
            } else {
                Vec::new()
            },
        })
    }

    /// The ports that one name stands for, or the RDMA device of a VF or SF.
    pub fn named(&self, name: &str) -> Result<Vec<&Device>> {
        let pci = pci_address(name)?;
        let is_called = |device: &Device| {
            let names = [
                Some(&device.name),
                device.bond.as_ref(),
                device.netdev.as_ref(),
            ];
            device.pci == pci || names.into_iter().flatten().any(|known| known == name)
        };
        let mut found: Vec<&Device> = self
            .ports
            .iter()
            .filter(|port| port.functions().any(is_called))
            .collect();
        if found.is_empty() {
            for rdma in self.rdma.iter().filter(|rdma| is_called(rdma)) {
                if rdma.is_virtual() {
                    found.push(rdma);
                } else {
                    found.extend(self.ports.iter().filter(|port| rdma.uses(port)));
                }
            }
        }
        if !found.is_empty() {
            return Ok(found);
        }
        if let Some(skipped) = self
            .skipped
            .iter()
            .find(|skipped| skipped.name == name || skipped.pci == pci)
        {
            return Err(Error::unsupported(Detail::named(name, &*skipped.reason)));
        }
        let known = self
            .functions()
            .chain(&self.rdma)
            .map(|device| device.name.as_str());
        let hint = text::suggestion(name, known);
        let why = format!("no ConnectX or BlueField port is called `{name}`{hint}");
        Err(Error::invalid(Detail::from(why).with_device(name)))
    }

    /// The other ports of the cards that `ports` are on.
    pub(crate) fn siblings(&self, ports: &[Device]) -> Vec<&Device> {
        let is_sibling = |other: &&Device| {
            ports.iter().any(|port| port.card() == other.card())
                && ports.iter().all(|port| port.id != other.id)
        };
        self.ports.iter().filter(is_sibling).collect()
    }
}

/// The mlx5 function behind a name, where a link or two can tell without finding every device.
pub(crate) fn function_called(machine: &dyn Machine, name: &str) -> Result<Option<String>> {
    let mut pci = Some(pci_address(name)?).filter(|pci| pci.contains(':'));
    for class in ["infiniband", "net"] {
        if pci.is_none() && !name.contains('/') {
            pci = machine.link_name(&format!("/sys/class/{class}/{name}/device"))?;
        }
    }
    match pci.filter(|pci| pci.contains(':') && !pci.contains('/')) {
        Some(pci) => Ok(machine.link_name(&format!("/sys/bus/pci/drivers/mlx5_core/{pci}"))?),
        None => Ok(None),
    }
}

/// The name as a full PCI address, if it is one or is a kernel module's node.
pub(crate) fn pci_address(name: &str) -> Result<String> {
    if name.starts_with("/dev/") {
        return mlxreg_sys::pci_of_node(Path::new(name))
            .map_err(|cause| Error::invalid(Detail::caused(name, cause).with_device(name)));
    }
    let domain = if name.matches(':').count() == 1 {
        "0000:"
    } else {
        ""
    };
    Ok(format!("{domain}{}", name.to_ascii_lowercase()))
}
