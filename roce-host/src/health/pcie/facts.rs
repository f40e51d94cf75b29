//! What is read of a port's PCIe path.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::platform::Platform;
use super::{Exam, Iommu, PcieLink};
use crate::Device;
use crate::machine::Machine;
use crate::model::Attempt;

/// What was read of a port's PCIe path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PcieFacts {
    /// The port's own function, and then its twins.
    pub functions: Vec<PcieFunction>,
    /// What their paths carry together each way, before the overhead of packets.
    pub bandwidth_mbps: Option<u32>,
}

/// A PCI function of a port.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PcieFunction {
    /// Its PCI address.
    pub address: String,
    /// The links from the CPU down to it. A virtual machine has only the last.
    pub links: Vec<PcieHop>,
    /// MaxReadReq, in bytes. It needs root.
    pub max_read_request: Option<u16>,
    /// Whether it may use relaxed ordering. It needs root.
    pub relaxed_ordering: Option<bool>,
    /// What the IOMMU does with its addresses.
    pub iommu: Option<Iommu>,
}

/// One link of a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PcieHop {
    /// The address of its lower end: a card, or a switch's upstream port.
    pub device: String,
    /// The address of the root or downstream port above that, unless a hypervisor hides it.
    pub bridge: Option<String>,
    /// What it runs at.
    pub current: PcieLink,
    /// The best that its lower end can do.
    pub device_max: PcieLink,
    /// The best that its upper end can do.
    pub bridge_max: Option<PcieLink>,
}

impl PcieHop {
    fn read(machine: &dyn Machine, bridge: Option<&String>, device: &str) -> Attempt<Self> {
        Ok(Self {
            current: machine.pci(device).current_link()?,
            device_max: machine.pci(device).max_link()?,
            bridge_max: bridge.map(|it| machine.pci(it).max_link()).transpose()?,
            device: device.into(),
            bridge: bridge.cloned(),
        })
    }

    /// The best that both ends can do.
    pub fn best(&self) -> PcieLink {
        (self.bridge_max).map_or(self.device_max, |max| max.within(self.device_max))
    }
}

/// The links that have been read, by their lower end.
pub(in crate::health) type Hops = HashMap<String, Attempt<PcieHop>>;

impl PcieFacts {
    pub(super) fn read(exam: &Exam, port: &Device, hops: &mut Hops) -> Self {
        let (machine, platform) = (exam.machine, Platform::read(exam.machine));
        let mut facts = Self::default();
        for function in port.functions() {
            let pci = machine.pci(&function.pci);
            let path = exam.known(&port.name, "the PCIe path", pci.path());
            let path = path.unwrap_or_default();
            let ends = match platform.shows(machine, &path) {
                true => Vec::from_iter(path.chunks(2).map(|ends| (ends.first(), &ends[1]))),
                false => Vec::from_iter(path.last().map(|card| (None, card))),
            };
            let links = ends.into_iter().filter_map(|(bridge, device)| {
                let hop = hops.entry(device.clone());
                let hop = hop.or_insert_with(|| PcieHop::read(machine, bridge, device));
                exam.known(&port.name, "a PCIe link", hop.clone())
            });
            // No verdict rests on these, so a failure to read them is no finding.
            let (control, iommu) = (pci.device_control().ok().flatten(), pci.iommu().ok());
            facts.functions.push(PcieFunction {
                address: function.pci.clone(),
                links: links.collect(),
                max_read_request: control.as_ref().map(|it| it.max_read_request),
                relaxed_ordering: control.map(|it| it.relaxed_ordering),
                iommu,
            });
        }
        facts.bandwidth_mbps = facts.carries(|hop| hop.current);
        facts
    }

    /// The slowest link of each function, such as `Gen4 x16`, or `Gen5 x4 + Gen5 x4` for twins.
    pub fn summary(&self) -> String {
        let slowest = self.functions.iter().map(|function| {
            let links = function.links.iter().map(|hop| hop.current);
            Some(links.min_by_key(|link| link.mbps())?.to_string())
        });
        match slowest.collect::<Option<Vec<_>>>() {
            Some(links) if !links.is_empty() => links.join(" + "),
            _ => "unknown".into(),
        }
    }

    /// The Mb/s of all paths together, if each link ran as `link` says.
    pub(super) fn carries(&self, link: fn(&PcieHop) -> PcieLink) -> Option<u32> {
        let paths = self.functions.iter().map(|function| &function.links[..]);
        flow(paths.collect(), link)
    }
}

/// Paths add up, but for the links that they share. One of no known link sets no bound.
fn flow(mut paths: Vec<&[PcieHop]>, link: fn(&PcieHop) -> PcieLink) -> Option<u32> {
    let mut total = 0;
    while let Some(&path) = paths.first() {
        let top = path.first()?;
        let shares_top = |path: &mut &[PcieHop]| path.first() == Some(top);
        let below = paths.extract_if(.., shares_top).map(|path| &path[1..]);
        total += flow(below.collect(), link)
            .unwrap_or(u32::MAX)
            .min(link(top).mbps());
    }
    Some(total)
}
