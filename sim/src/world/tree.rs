//! The PCIe tree. A slot has a root port of its own, or shares a switch with the next slot.

use super::{At, Role, World};
use crate::pcie::Conditions;
use crate::{Kernel, PcieLink};

const SLOTS_PER_SWITCH: usize = 2;

/// A device in the tree. A root or upstream port goes by its number, and the rest by their slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    RootPort(usize),
    Upstream(usize),
    CardPort(usize),
    GpuPort(usize),
    Gpu(usize),
    DataDirect,
    Function(At),
}

impl Part {
    /// The device that stands for its end of a link.
    pub fn link_end(self) -> Self {
        match self {
            Self::Function(at) => Self::Function(At { function: 0, ..at }),
            _ => self,
        }
    }

    pub fn faces_down(self) -> bool {
        matches!(
            self,
            Self::RootPort(_) | Self::CardPort(_) | Self::GpuPort(_)
        )
    }

    pub fn is_bridge(self) -> bool {
        self.faces_down() || matches!(self, Self::Upstream(_))
    }
}

impl World {
    pub fn parts(&self) -> Vec<Part> {
        let (board, slots) = (&self.system.layout.board, self.nics.len());
        let mut parts = Vec::from_iter(board.data_direct.then_some(Part::DataDirect));
        if board.switches {
            let switches = 0..slots.div_ceil(SLOTS_PER_SWITCH);
            parts.extend(switches.flat_map(|n| [Part::RootPort(n), Part::Upstream(n)]));
            parts.extend((0..slots).map(Part::CardPort));
        } else {
            parts.extend((0..slots).map(Part::RootPort));
        }
        if board.gpus.is_some() {
            parts.extend((0..slots).flat_map(|n| [Part::GpuPort(n), Part::Gpu(n)]));
        }
        parts.extend(self.pci_functions().map(Part::Function));
        for (nic, slot) in self.nics.iter().enumerate().filter(|(_, it)| it.present) {
            let unbound = slot.unbound.iter();
            parts.extend(unbound.map(|&function| Part::Function(At { nic, function })));
        }
        parts
    }

    pub fn part_at(&self, pci: &str) -> Kernel<Part> {
        let mut parts = self.parts().into_iter();
        parts
            .find(|&it| self.address(it) == pci)
            .ok_or(libc::ENODEV)
    }

    /// Each kind of bridge has one bus, since the cards take nearly all the others.
    pub fn address(&self, part: Part) -> String {
        let (bus, number) = match part {
            Part::Function(at) => return self.pci(at),
            Part::RootPort(n) => (0, 8 + n),
            Part::Upstream(n) => (4, n),
            Part::CardPort(n) => (5, n),
            Part::GpuPort(n) => (6, n),
            Part::Gpu(n) => (7, n),
            Part::DataDirect => (8, 0),
        };
        format!("0000:{bus:02x}:{:02x}.{}", number / 8, number % 8)
    }

    pub fn above(&self, part: Part) -> Option<Part> {
        Some(match part {
            Part::RootPort(_) | Part::DataDirect => return None,
            Part::Upstream(n) => Part::RootPort(n),
            Part::CardPort(n) | Part::GpuPort(n) => Part::Upstream(n / SLOTS_PER_SWITCH),
            Part::Gpu(n) => Part::GpuPort(n),
            Part::Function(at) if self.system.layout.board.switches => Part::CardPort(at.nic),
            Part::Function(at) => Part::RootPort(at.nic),
        })
    }

    pub fn conditions(&self, part: Part) -> Conditions {
        let known = self.system.pcie.get(&self.address(part));
        known.copied().unwrap_or_default()
    }

    pub fn driver_of(&self, part: Part) -> Option<&'static str> {
        Some(match part {
            Part::Function(at) if self.nics[at.nic].unbound.contains(&at.function) => return None,
            Part::Function(_) => "mlx5_core",
            Part::Gpu(_) if self.conditions(part).is_passed_through => "vfio-pci",
            Part::Gpu(_) => "nvidia",
            Part::DataDirect => "mlx5_ib",
            _ => "pcieport",
        })
    }

    /// Whether a hypervisor makes the device up, with QEMU's values.
    pub fn is_invented(&self, part: Part) -> bool {
        self.system.layout.board.vm && part.is_bridge()
    }

    pub fn max_link(&self, part: Part) -> PcieLink {
        let built = match part {
            Part::Function(at) => PcieLink::of(self.card(at).model),
            Part::RootPort(_) if self.is_invented(part) => PcieLink::new(4, 32),
            _ if self.is_invented(part) => PcieLink::new(1, 1),
            _ => PcieLink::new(6, 16),
        };
        self.conditions(part.link_end()).max.unwrap_or(built)
    }

    /// A VF's reads as zero.
    pub fn current_link(&self, part: Part) -> PcieLink {
        let other = match part {
            Part::Function(at) if self.function(at).role != Role::Physical => {
                return PcieLink::new(0, 0);
            }
            _ if part.faces_down() => {
                let mut parts = self.parts().into_iter();
                parts.find(|&it| self.above(it) == Some(part))
            }
            _ => self.above(part).filter(|&it| !self.is_invented(it)),
        };
        let ends = [part].into_iter().chain(other).map(Part::link_end);
        ends.flat_map(|end| [Some(self.max_link(end)), self.conditions(end).link])
            .flatten()
            .fold(self.max_link(part), PcieLink::within)
    }
}
