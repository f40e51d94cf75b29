//! What a test can choose of the PCIe tree: its shape, and the condition of each device.

use std::io;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::{Host, Model, ParseError};

/// A PCIe link's generation and lanes, written as `4x16`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PcieLink {
    pub generation: u8,
    pub width: u8,
}

impl PcieLink {
    pub(crate) const fn new(generation: u8, width: u8) -> Self {
        Self { generation, width }
    }

    /// The best that a card can do, which is enough for its port.
    pub fn of(model: Model) -> Self {
        let generation = match model {
            Model::Cx4 | Model::Cx5 => 3,
            Model::Cx6Dx | Model::Bf2 => 4,
            Model::Cx7 | Model::Bf3 => 5,
            Model::Cx8 => 6,
        };
        Self::new(generation, 16)
    }

    /// The best link that both allow.
    pub fn within(self, other: Self) -> Self {
        let generation = self.generation.min(other.generation);
        Self::new(generation, self.width.min(other.width))
    }

    /// As the Link Capabilities and Link Status registers hold it.
    pub fn bits(self) -> u32 {
        u32::from(self.width) << 4 | u32::from(self.generation)
    }

    /// The speed of a lane in GT/s, if the generation exists.
    pub fn transfers(self) -> Option<f32> {
        let index = usize::from(self.generation).checked_sub(1)?;
        [2.5, 5.0, 8.0, 16.0, 32.0, 64.0].get(index).copied()
    }
}

impl FromStr for PcieLink {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let numbers = text.split_once('x');
        (numbers.and_then(|(a, b)| Some(Self::new(a.parse().ok()?, b.parse().ok()?))))
            .filter(|it| it.transfers().is_some() && it.width.is_power_of_two() && it.width <= 32)
            .ok_or_else(|| {
                let form = "a generation from 1 to 6 and 1, 2, 4, 8, 16 or 32 lanes, such as 4x16";
                ParseError(format!("a PCIe link is {form}, not {text:?}"))
            })
    }
}

/// Something that becomes true of a PCI device. See [`PcieCondition::HELP`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PcieCondition {
    Link(PcieLink),
    Max(PcieLink),
    Correctable(u32),
    NonFatal(u32),
    Fatal(u32),
    Acs(u16),
    Ats,
    PassedThrough,
    Silent,
    Healthy,
}

impl PcieCondition {
    /// The words that it is parsed from.
    pub const HELP: &str = "\
link=GxW        the device's link trains no higher than generation G on W lanes, such as 1x4
max=GxW         the best that the device can do
correctable=N   it counts N more errors of that kind, until a reboot
nonfatal=N
fatal=N
acs=HEX         a bridge's ACS control word; Linux sets 1d when it turns an IOMMU on
ats             a card has address translation services, and they are on
passed-through  a GPU is bound to vfio-pci
silent          its configuration space reads as all ones, as when it has left the bus
healthy         ends all of these";
}

impl FromStr for PcieCondition {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let condition = match text.split_once('=').unwrap_or((text, "")) {
            ("link", link) => Some(Self::Link(link.parse()?)),
            ("max", link) => Some(Self::Max(link.parse()?)),
            ("correctable", count) => count.parse().ok().map(Self::Correctable),
            ("nonfatal", count) => count.parse().ok().map(Self::NonFatal),
            ("fatal", count) => count.parse().ok().map(Self::Fatal),
            ("acs", word) => u16::from_str_radix(word, 16).ok().map(Self::Acs),
            ("ats", "") => Some(Self::Ats),
            ("passed-through", "") => Some(Self::PassedThrough),
            ("silent", "") => Some(Self::Silent),
            ("healthy", "") => Some(Self::Healthy),
            _ => None,
        };
        let help = Self::HELP;
        condition.ok_or_else(|| ParseError(format!("{text:?} is not one of\n{help}")))
    }
}

/// How a device departs from a healthy one.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Conditions {
    pub link: Option<PcieLink>,
    pub max: Option<PcieLink>,
    /// Correctable, non-fatal and fatal.
    pub errors: [u64; 3],
    pub acs: u16,
    pub ats: bool,
    pub is_passed_through: bool,
    pub is_silent: bool,
}

/// The part of a layout that is around the cards.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Board {
    pub switches: bool,
    pub gpus: Option<GpuRoute>,
    pub data_direct: bool,
    pub iommu: Option<Iommu>,
    pub vm: bool,
    pub arm: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum GpuRoute {
    DmaBuf,
    Peermem,
    Neither,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Iommu {
    Translates,
    PassesThrough,
}

impl Board {
    /// Takes a layout word, if it is one of the board's.
    pub fn take(&mut self, word: &str, value: Option<&str>) -> bool {
        match (word, value) {
            ("pcie-switches", None) => self.switches = true,
            ("gpus", None) => self.gpus = Some(GpuRoute::DmaBuf),
            ("gpus", Some("peermem")) => self.gpus = Some(GpuRoute::Peermem),
            ("gpus", Some("no-route")) => self.gpus = Some(GpuRoute::Neither),
            ("data-direct", None) => self.data_direct = true,
            ("iommu", Some("on")) => self.iommu = Some(Iommu::Translates),
            ("iommu", Some("pt")) => self.iommu = Some(Iommu::PassesThrough),
            ("vm", None) => self.vm = true,
            ("arm", None) => self.arm = true,
            _ => return false,
        }
        self.switches |= self.gpus.is_some();
        true
    }
}

impl Host {
    /// Puts a card, bridge or GPU into a condition. A card's functions share their link.
    pub fn set_pcie(&self, pci: &str, condition: PcieCondition) -> io::Result<()> {
        self.call(|world, _| {
            let mut part = world.part_at(pci)?;
            if matches!(condition, PcieCondition::Link(_) | PcieCondition::Max(_)) {
                part = part.link_end();
            }
            let address = world.address(part);
            let all = world.system_mut().pcie.entry(address).or_default();
            match condition {
                PcieCondition::Link(link) => all.link = Some(link),
                PcieCondition::Max(link) => all.max = Some(link),
                PcieCondition::Correctable(count) => all.errors[0] += u64::from(count),
                PcieCondition::NonFatal(count) => all.errors[1] += u64::from(count),
                PcieCondition::Fatal(count) => all.errors[2] += u64::from(count),
                PcieCondition::Acs(control) => all.acs = control,
                PcieCondition::Ats => all.ats = true,
                PcieCondition::PassedThrough => all.is_passed_through = true,
                PcieCondition::Silent => all.is_silent = true,
                PcieCondition::Healthy => *all = Conditions::default(),
            }
            Ok(())
        })
    }
}
