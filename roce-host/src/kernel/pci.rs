//! A PCI device in sysfs, and a few words of its configuration space, as in Linux's `pci_regs.h`.

use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::machine::Machine;
use crate::model::{Attempt, Failure};

/// For each generation, a lane's GT/s and its Mb/s after the line code (`PCIE_SPEED2MBS_ENC`).
const LANES: [(f32, u32); 6] = [
    (2.5, 2_000),
    (5.0, 4_000),
    (8.0, 7_876),
    (16.0, 15_753),
    (32.0, 31_507),
    (64.0, 64_000),
];
/// The width in a register of all ones, which is what a device that has left the bus gives.
const SILENT_WIDTH: u8 = 0x3f;

/// Without `CAP_SYS_ADMIN`, `config` ends here.
const HEADER_END: u32 = 0x40;
const EXTENDED_START: u32 = 0x100;
const CAPABILITY_POINTER: u32 = 0x34;
const EXPRESS: u32 = 0x10;
const ACS: u32 = 0x0d;
const ATS: u32 = 0x0f;

/// The speed and width of a PCIe link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PcieLink {
    /// From 1, which is 2.5 GT/s, to 6, which is 64 GT/s.
    pub generation: u8,
    /// Its lanes.
    pub width: u8,
}

impl PcieLink {
    /// What it carries each way, before the overhead of packets.
    pub fn mbps(self) -> u32 {
        let lane = LANES.get(usize::from(self.generation).wrapping_sub(1));
        lane.map_or(0, |(_, mbps)| mbps * u32::from(self.width))
    }

    /// The best link that both allow.
    pub(crate) fn within(self, other: Self) -> Self {
        Self {
            generation: self.generation.min(other.generation),
            width: self.width.min(other.width),
        }
    }
}

impl fmt::Display for PcieLink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Gen{} x{}", self.generation, self.width)
    }
}

/// What an IOMMU does with a device's addresses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Iommu {
    /// The device is behind none.
    Off,
    /// It leaves them as they are.
    PassesThrough,
    /// It translates them.
    Translates,
}

/// The kinds of error that AER counts, the gravest last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Aer {
    Correctable,
    NonFatal,
    Fatal,
}

impl Aer {
    pub const ALL: [Self; 3] = [Self::Correctable, Self::NonFatal, Self::Fatal];

    pub fn word(self) -> &'static str {
        ["correctable", "nonfatal", "fatal"][self as usize]
    }

    pub fn file(self) -> String {
        format!("aer_dev_{}", self.word())
    }
}

pub struct DeviceControl {
    pub max_read_request: u16,
    pub relaxed_ordering: bool,
}

#[derive(Clone, Copy)]
pub struct Pci<'a> {
    machine: &'a dyn Machine,
    address: &'a str,
}

impl dyn Machine + '_ {
    pub(crate) fn pci<'a>(&'a self, address: &'a str) -> Pci<'a> {
        let machine = self;
        Pci { machine, address }
    }

    /// The addresses of the devices that a driver holds.
    pub(crate) fn bound_to(&self, driver: &str) -> Attempt<Vec<String>> {
        let mut names = self.names(&format!("/sys/bus/pci/drivers/{driver}"))?;
        names.retain(|name| name.contains(':'));
        Ok(names)
    }
}

impl Pci<'_> {
    fn file(self, name: &str) -> String {
        format!("/sys/bus/pci/devices/{}/{name}", self.address)
    }

    /// The devices from its root bus down to itself.
    pub fn path(self) -> Attempt<Vec<String>> {
        let link = format!("/sys/bus/pci/devices/{}", self.address);
        let target = self.machine.read_link(Path::new(&link));
        let target = target.map_err(|error| Failure::io(link, &error))?;
        Ok(below_root_bus(&target.to_string_lossy()))
    }

    pub fn is_made_by_qemu(self) -> Attempt<bool> {
        Ok(self.machine.text(&self.file("vendor"))? == "0x1b36")
    }

    pub fn current_link(self) -> Attempt<PcieLink> {
        self.link("current")
    }

    pub fn max_link(self) -> Attempt<PcieLink> {
        self.link("max")
    }

    fn link(self, kind: &str) -> Attempt<PcieLink> {
        let file = |name| self.file(&format!("{kind}_link_{name}"));
        let (speed, width) = (
            self.machine.text(&file("speed"))?,
            self.machine.number(&file("width"))?,
        );
        match generation(&speed) {
            _ if width == SILENT_WIDTH => Err(self.silence()),
            Some(generation) if (1..=32).contains(&width) => Ok(PcieLink { generation, width }),
            // A hypervisor may hide the link, and a kernel may be older than its speed.
            _ => Err(Failure::Denied(
                format!(
                    "{} shows the speed {speed:?} on {width} lanes",
                    self.address
                )
                .into(),
            )),
        }
    }

    fn silence(self) -> Failure {
        Failure::fault(format!("{} does not answer on the bus", self.address))
    }

    /// The total since the boot. There is none unless the kernel handles AER for the device.
    pub fn errors(self, kind: Aer) -> Attempt<u64> {
        let file = self.file(&kind.file());
        let text = self.machine.text(&file)?;
        let line = text.lines().find(|line| line.starts_with("TOTAL_ERR_"));
        line.and_then(|line| line.split_once(' ')?.1.parse().ok())
            .ok_or_else(|| Failure::fault(format!("{file} has no total")))
    }

    pub fn iommu(self) -> Attempt<Iommu> {
        if self.machine.link_name(&self.file("iommu_group"))?.is_none() {
            return Ok(Iommu::Off);
        }
        match &*self.machine.text(&self.file("iommu_group/type"))? {
            "identity" => Ok(Iommu::PassesThrough),
            "DMA" | "DMA-FQ" => Ok(Iommu::Translates),
            other => Err(Failure::Unsupported(
                format!("an IOMMU group of the type {other:?}").into(),
            )),
        }
    }

    pub fn device_control(self) -> Attempt<Option<DeviceControl>> {
        let first = self.dword(CAPABILITY_POINTER)? & 0xfc;
        let split = |header: u32| (header & 0xff, header >> 8 & 0xfc);
        let Some(at) = self.capability(first, HEADER_END, EXPRESS, split)? else {
            return Ok(None);
        };
        let control = self.dword(at + 8)?;
        Ok(Some(DeviceControl {
            max_read_request: 128 << (control >> 12 & 7),
            relaxed_ordering: control & 1 << 4 != 0,
        }))
    }

    /// Its ACS control word, which is 0 if it has no ACS.
    pub fn acs(self) -> Attempt<u16> {
        self.extended_control(ACS)
    }

    pub fn has_ats_on(self) -> Attempt<bool> {
        Ok(self.extended_control(ATS)? & 1 << 15 != 0)
    }

    fn extended_control(self, id: u32) -> Attempt<u16> {
        let split = |header: u32| (header & 0xffff, header >> 20 & 0xffc);
        match self.capability(EXTENDED_START, EXTENDED_START, id, split)? {
            Some(at) => Ok((self.dword(at + 4)? >> 16) as u16),
            None => Ok(0),
        }
    }

    /// Walks a list by its headers alone, which `split` turns into an id and the next offset.
    fn capability(
        self,
        mut at: u32,
        lowest: u32,
        wanted: u32,
        split: fn(u32) -> (u32, u32),
    ) -> Attempt<Option<u32>> {
        let mut seen = Vec::new();
        while at >= lowest && !seen.contains(&at) {
            let (id, next) = split(self.dword(at)?);
            if id == wanted {
                return Ok(Some(at));
            }
            seen.push(at);
            at = next;
        }
        Ok(None)
    }

    fn dword(self, at: u32) -> Attempt<u32> {
        let file = self.file("config");
        let bytes = self.machine.read_at(Path::new(&file), at.into(), 4);
        let bytes = bytes.map_err(|error| Failure::io(&file, &error))?;
        match bytes.try_into().map(u32::from_le_bytes) {
            Ok(u32::MAX) if at < EXTENDED_START => Err(self.silence()),
            Ok(dword) if dword != u32::MAX => Ok(dword),
            // The extended space may be missing, or barred or silent with the rest.
            _ if at >= EXTENDED_START => self.dword(HEADER_END).map(|_| 0),
            _ => Err(Failure::Denied("PCI configuration space needs root".into())),
        }
    }
}

/// A root bus is named `pciDOMAIN:BUS`, and may itself lie below a device, as with Intel's VMD.
fn below_root_bus(path: &str) -> Vec<String> {
    let is_device = |name: &&str| name.contains(':') && !name.starts_with("pci");
    let mut devices = Vec::from_iter(path.rsplit('/').take_while(is_device).map(str::to_owned));
    devices.reverse();
    devices
}

fn generation(speed: &str) -> Option<u8> {
    let transfers: f32 = speed.split_once(" GT/s")?.0.parse().ok()?;
    let mut generations = (1..).zip(LANES);
    generations.find_map(|(generation, lane)| (lane.0 == transfers).then_some(generation))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn speeds_are_read_as_old_and_new_kernels_spell_them() {
        let speeds = ["2.5 GT/s PCIe", "8 GT/s", "64.0 GT/s PCIe", "Unknown speed"];
        assert_eq!(speeds.map(generation), [Some(1), Some(3), Some(6), None]);
    }

    #[test]
    fn a_path_begins_at_the_nearest_root_bus() {
        let vmd = "../devices/pci0000:00/0000:00:0e.0/pci10000:e0/10000:e0:06.0/10000:e1:00.0";
        assert_eq!(below_root_bus(vmd), ["10000:e0:06.0", "10000:e1:00.0"]);
        let hyper_v = "../devices/LNXSYSTM:00/VMBUS:01/0a1b/pci0101:00/0101:00:00.0";
        assert_eq!(below_root_bus(hyper_v), ["0101:00:00.0"]);
    }
}
