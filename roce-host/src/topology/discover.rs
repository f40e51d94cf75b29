//! Finds ports and RDMA devices. It starts from PCI functions, because the second port of a
//! hardware bond has no RDMA device, and it sends no command to firmware.

use std::collections::{BTreeSet, HashSet};

use super::Topology;
use crate::kernel::ethtool::Ethtool;
use crate::machine::Machine;
use crate::model::{Attempt, if_present};
use crate::{Device, Scope, Skipped};

/// Why a port that is there can be skipped.
pub(crate) const ELSEWHERE: &str = "no network interface in this namespace";
pub(crate) const RESETTING: &str = "its driver is resetting it";

const MODELS: &[(&str, &str)] = &[
    ("0x1013", "ConnectX-4"),
    ("0x1015", "ConnectX-4 Lx"),
    ("0x1017", "ConnectX-5"),
    ("0x1019", "ConnectX-5 Ex"),
    ("0x101b", "ConnectX-6"),
    ("0x101d", "ConnectX-6 Dx"),
    ("0x101f", "ConnectX-6 Lx"),
    ("0x1021", "ConnectX-7"),
    ("0x1023", "ConnectX-8"),
    ("0x1025", "ConnectX-9"),
    ("0xa2d2", "BlueField"),
    ("0xa2d6", "BlueField-2"),
    ("0xa2dc", "BlueField-3"),
    ("0xa2df", "BlueField-4"),
];
const VF_IDS: &[&str] = &[
    "0x1014", "0x1016", "0x1018", "0x101a", "0x101c", "0x101e", "0xa2d3",
];

impl Topology {
    pub(crate) fn discover(machine: &dyn Machine) -> Attempt<Self> {
        let mut finder = Finder {
            machine,
            found: Self::default(),
            seen: HashSet::new(),
        };
        let mut functions = machine.names("/sys/bus/pci/drivers/mlx5_core")?;
        functions.retain(|name| name.contains(':'));
        for pci in &functions {
            if machine
                .link_name(&format!("{}/physfn", function_path(pci)))?
                .is_none()
            {
                finder.function(pci)?;
            }
        }
        finder.share_rdma_devices()?;
        finder.found.join_twins(machine)?;
        for name in machine.names("/sys/class/infiniband")? {
            if !finder.seen.contains(&name) {
                let pci = machine
                    .link_name(&format!("/sys/class/infiniband/{name}/device"))?
                    .unwrap_or_default();
                let ours = functions.contains(&pci) || pci.starts_with("mlx5_core.");
                finder.skip(
                    &name,
                    &pci,
                    if ours {
                        "its physical port is skipped"
                    } else {
                        "not a ConnectX or BlueField"
                    },
                );
            }
        }
        Ok(finder.found)
    }
}

impl Topology {
    /// The Ethernet ports on the bus that no driver has, each called by its address.
    pub(crate) fn unbound(machine: &dyn Machine) -> Attempt<Vec<Device>> {
        let bound: HashSet<_> = machine
            .names("/sys/bus/pci/drivers/mlx5_core")?
            .into_iter()
            .collect();
        let mut found = Vec::new();
        for pci in machine
            .names("/sys/bus/pci/devices")?
            .into_iter()
            .filter(|pci| !bound.contains(pci))
        {
            let path = function_path(&pci);
            let read = |name| {
                if_present(machine.text(&format!("{path}/{name}"))).map(Option::unwrap_or_default)
            };
            let id = read("device")?;
            if let Some((_, model)) = MODELS.iter().find(|(known, _)| *known == id)
                && [read("vendor")?, read("class")?] == ["0x15b3", "0x020000"]
                && machine.link_name(&format!("{path}/driver"))?.is_none()
            {
                let (id, name, model) = (pci.clone(), pci.clone(), (*model).into());
                found.push(Device {
                    scope: Scope::Port,
                    id,
                    name,
                    pci,
                    model,
                    ..Device::default()
                });
            }
        }
        Ok(found)
    }
}

fn function_path(pci: &str) -> String {
    format!("/sys/bus/pci/devices/{pci}")
}

struct Finder<'a> {
    machine: &'a dyn Machine,
    found: Topology,
    /// The RDMA devices that are accounted for.
    seen: HashSet<String>,
}

impl Finder<'_> {
    fn function(&mut self, pci: &str) -> Attempt {
        let machine = self.machine;
        let path = function_path(pci);
        let rdma = self.rdma_name(&path)?;
        let rdma_path = rdma
            .as_ref()
            .map(|name| format!("/sys/class/infiniband/{name}"));
        let attribute = |name| match &rdma_path {
            Some(path) => if_present(machine.text(&format!("{path}/{name}"))),
            None => Ok(None),
        };
        let label = rdma.as_deref().unwrap_or(pci);
        if attribute("ports/1/link_layer")?.is_some_and(|layer| layer != "Ethernet") {
            self.skip(label, pci, "InfiniBand port");
            return Ok(());
        }
        let Some(name) = self.uplink(&path)? else {
            self.skip(label, pci, ELSEWHERE);
            return Ok(());
        };
        let Some(mut id) = (Ethtool {
            machine,
            netdev: &name,
        })
        .permanent_address()?
        else {
            self.skip(&name, pci, RESETTING);
            return Ok(());
        };
        if self.found.ports.iter().any(|port| port.id == id) {
            id = format!("{id}@{pci}");
        }
        let device_id = machine.text(&format!("{path}/device"))?;
        let model = MODELS
            .iter()
            .find(|(known, _)| *known == device_id)
            .map_or(&*device_id, |(_, model)| model);
        let common = Device {
            pci: pci.into(),
            model: model.into(),
            firmware: attribute("fw_ver")?,
            ..Device::default()
        };
        let rdma = rdma.map(|name| Device {
            scope: Scope::Rdma,
            name,
            rdma_port: Some(1),
            ..common.clone()
        });
        if VF_IDS.contains(&&*device_id) {
            // A VF inside a virtual machine, whose port belongs to the hypervisor.
            let vf = rdma.map(|rdma| Device {
                id: format!("{id}/vf"),
                netdev: Some(name),
                ..rdma
            });
            self.found.rdma.extend(vf);
            return Ok(());
        }
        let port = Device {
            scope: Scope::Port,
            id,
            bond: self.bond_of(&name)?,
            name,
            ..common
        };
        self.found
            .rdma
            .extend(rdma.map(|rdma| serving(rdma, &port)));
        self.virtual_functions(&port)?;
        self.found.ports.push(port);
        Ok(())
    }

    fn rdma_name(&mut self, function: &str) -> Attempt<Option<String>> {
        let name = self
            .machine
            .names(&format!("{function}/infiniband"))?
            .into_iter()
            .next();
        self.seen.extend(name.clone());
        Ok(name)
    }

    /// The netdev of the physical port. In switchdev mode, representors share its parent.
    fn uplink(&self, function: &str) -> Attempt<Option<String>> {
        const ARPHRD_ETHER: &str = "1";
        let names = self.machine.names(&format!("{function}/net"))?;
        for name in &names {
            let attribute = |attribute| {
                self.machine
                    .text(&format!("/sys/class/net/{name}/{attribute}"))
            };
            let is_physical = |port: String| {
                port.strip_prefix('p')
                    .is_some_and(|number| number.parse::<u32>().is_ok())
            };
            if (names.len() == 1
                || if_present(attribute("phys_port_name"))?.is_none_or(is_physical))
                && attribute("type")? == ARPHRD_ETHER
            {
                return Ok(Some(name.clone()));
            }
        }
        Ok(None)
    }

    fn bond_of(&self, netdev: &str) -> Attempt<Option<String>> {
        let Some(master) = self
            .machine
            .link_name(&format!("/sys/class/net/{netdev}/master"))?
        else {
            return Ok(None);
        };
        let members = if_present(
            self.machine
                .text(&format!("/sys/class/net/{master}/bonding/slaves")),
        )?;
        Ok(members.map(|_| master))
    }

    fn virtual_functions(&mut self, port: &Device) -> Attempt {
        let parent = function_path(&port.pci);
        let mut functions = BTreeSet::new();
        for entry in self.machine.names(&parent)? {
            let path = format!("{parent}/{entry}");
            if let Some(Ok(number)) = entry.strip_prefix("virtfn").map(str::parse::<u32>) {
                let pci = self.machine.link_name(&path)?.unwrap_or_default();
                functions.insert(("vf", number, function_path(&pci), pci));
            } else if entry.starts_with("mlx5_core.sf.") {
                functions.insert((
                    "sf",
                    self.machine.number(&format!("{path}/sfnum"))?,
                    path,
                    entry,
                ));
            }
        }
        for (kind, number, path, pci) in functions {
            let Some(name) = self.rdma_name(&path)? else {
                let reason = "not seen: no RDMA device in this namespace";
                self.skip(&format!("{} {kind}{number}", port.name), &pci, reason);
                continue;
            };
            self.found.rdma.push(Device {
                scope: Scope::Rdma,
                id: format!("{}/{kind}{number}", port.id),
                name,
                pci,
                model: port.model.clone(),
                ports: vec![port.id.clone()],
                rdma_port: Some(1),
                netdev: self
                    .machine
                    .names(&format!("{path}/net"))?
                    .into_iter()
                    .next(),
                ..Device::default()
            });
        }
        Ok(())
    }

    /// A port with no RDMA device of its own is in a hardware bond, or is a further port of its
    /// sibling's device.
    fn share_rdma_devices(&mut self) -> Attempt {
        for index in 0..self.found.ports.len() {
            let port = self.found.ports[index].clone();
            if self.found.rdma_of(&port).is_some() {
                continue;
            }
            let on_card = |rdma: &Device| !rdma.is_virtual() && rdma.card() == port.card();
            let Some(shared) = self.found.rdma.iter().position(on_card) else {
                continue;
            };
            let rdma = self.found.rdma[shared].clone();
            self.found.ports[index].firmware.clone_from(&rdma.firmware);
            self.found.ports[index].shares_rdma_device = true;
            let number = port
                .pci
                .rsplit('.')
                .next()
                .and_then(|function| function.parse().ok())
                .unwrap_or(0u32)
                + 1;
            let numbers = self
                .machine
                .names(&format!("/sys/class/infiniband/{}/ports", rdma.name))?;
            let first = self.found.port_of(&rdma);
            let is_bonded =
                port.bond.is_some() && first.is_some_and(|first| first.bond == port.bond);
            // Under a multiport e-switch, the further ports are mostly representors' (`ib_rep.c`).
            let on_card = self
                .found
                .ports
                .iter()
                .filter(|other| other.card() == port.card());
            if is_bonded || numbers.len() > on_card.count() {
                self.found.rdma[shared].ports.push(port.id);
            } else if numbers.contains(&number.to_string()) {
                self.found.rdma.push(serving(
                    Device {
                        rdma_port: Some(number),
                        ..rdma
                    },
                    &port,
                ));
            }
        }
        Ok(())
    }

    fn skip(&mut self, name: &str, pci: &str, reason: &str) {
        self.found.skipped.push(Skipped {
            name: name.into(),
            pci: pci.into(),
            reason: reason.into(),
        });
    }
}

fn serving(rdma: Device, port: &Device) -> Device {
    Device {
        id: format!("{}/rdma", port.id),
        ports: vec![port.id.clone()],
        ..rdma
    }
}
