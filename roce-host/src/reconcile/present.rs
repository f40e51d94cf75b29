//! The devices that exist now, and what tells each from its earlier self.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Device, Host, Result};

/// What changes when a device starts afresh, and so has lost its settings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Life {
    pub boot: String,
    /// The indexes of the netdevs that it is made of, and of their bonds.
    pub netdevs: Vec<u32>,
    /// The inode of an RDMA device's folder. Its name and its index in nldev can both come back
    /// after a reload, and the name can change without one.
    pub registration: Option<u64>,
    /// The same for rdma_cm, which holds an RDMA device's ToS.
    pub rdma_cm: Option<u64>,
    /// The same for a port's oldest interrupt, or 0 while it has none. A firmware reset keeps the
    /// netdev, but has the driver start the function again. Older records lack it.
    pub start: Option<u64>,
}

impl Life {
    /// Nothing can be put back while rdma_cm or the function is gone, so only a return counts.
    pub fn continues(&self, earlier: &Self) -> bool {
        let rdma_cm = self.rdma_cm.and(earlier.rdma_cm);
        let start = if self.start == Some(0) {
            self.start
        } else {
            earlier.start
        };
        *self
            == Self {
                rdma_cm,
                start,
                ..earlier.clone()
            }
    }
}

#[derive(PartialEq)]
pub struct Present {
    pub ports: Vec<Device>,
    pub rdma: Vec<Device>,
    /// By each device's id, the host's too.
    pub lives: BTreeMap<String, Life>,
    pub rdma_cm: Option<u64>,
}

pub fn rdma_cm(host: &Host) -> Option<u64> {
    (host.machine().inode("/sys/kernel/config/rdma_cm".as_ref())).ok()
}

fn index(host: &Host, netdev: &str) -> Option<u32> {
    (host
        .machine()
        .number(&format!("/sys/class/net/{netdev}/ifindex")))
    .ok()
}

/// Interrupts for queues come and go, but the first is there for as long as the function runs.
fn start(host: &Host, port: &Device) -> u64 {
    let folder = format!("/sys/bus/pci/devices/{}/msi_irqs", port.pci);
    let inode = |name| {
        host.machine()
            .inode(format!("{folder}/{name}").as_ref())
            .ok()
    };
    let names = host.machine().names(&folder).unwrap_or_default();
    names.into_iter().filter_map(inode).min().unwrap_or(0)
}

impl Present {
    pub fn find(host: &Host) -> Result<Self> {
        let (machine, topology, rdma_cm) = (host.machine(), host.topology()?, rdma_cm(host));
        let boot = Life {
            boot: machine.text("/proc/sys/kernel/random/boot_id")?,
            ..Life::default()
        };
        let mut lives = BTreeMap::from([(Device::host().id, boot.clone())]);
        for port in &topology.ports {
            let names = port.functions().map(|it| &it.name).chain(port.bonds());
            let netdevs = names.filter_map(|name| index(host, name)).collect();
            lives.insert(
                port.id.clone(),
                Life {
                    netdevs,
                    start: Some(start(host, port)),
                    ..boot.clone()
                },
            );
        }
        for rdma in &topology.rdma {
            let ports = rdma.ports.iter().filter_map(|id| lives.get(id));
            let own = rdma.netdev.as_ref().and_then(|name| index(host, name));
            let folder = format!("/sys/class/infiniband/{}", rdma.name);
            let life = Life {
                netdevs: ports
                    .flat_map(|port| port.netdevs.clone())
                    .chain(own)
                    .collect(),
                registration: machine.inode(folder.as_ref()).ok(),
                rdma_cm,
                ..boot.clone()
            };
            lives.insert(rdma.id.clone(), life);
        }
        Ok(Self {
            ports: topology.ports,
            rdma: topology.rdma,
            lives,
            rdma_cm,
        })
    }

    pub fn devices(&self) -> impl Iterator<Item = &Device> {
        self.ports.iter().chain(&self.rdma)
    }

    pub fn has_netdev(&self, index: u32) -> bool {
        (self.lives.values()).any(|life| life.netdevs.contains(&index))
    }

    /// The PCI function that selects a device, and that udev cannot rename.
    pub fn function<'a>(&'a self, device: &'a Device) -> &'a str {
        let port = self.ports.iter().find(|port| device.serves(port));
        &port.unwrap_or(device).pci
    }

    /// The functions with a device that udev may be about to rename.
    pub fn unnamed(&self, host: &Host) -> BTreeSet<&str> {
        let read = |name: &str| host.machine().text(&format!("/run/udev/{name}")).ok();
        // This file exists while udev has work to do.
        if read("queue").is_none() {
            return BTreeSet::new();
        }
        let is_due = |entry: String| {
            let is_begun = |text: String| {
                text.contains("E:ID_PROCESSING=1") || text.contains("E:ID_RENAMING=1")
            };
            read(&format!("data/{entry}")).is_none_or(is_begun)
        };
        let waits = |device: &&Device| {
            let is_port = self.ports.iter().any(|port| port.id == device.id);
            let functions = device.functions().filter(|_| is_port).map(|it| &it.name);
            (functions.chain(&device.netdev))
                .filter_map(|name| index(host, name))
                .any(|index| is_due(format!("n{index}")))
                || (device.name.starts_with("mlx5_")
                    && is_due(format!("+infiniband:{}", device.name)))
        };
        self.devices()
            .filter(waits)
            .map(|device| self.function(device))
            .collect()
    }
}
