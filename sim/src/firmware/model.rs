//! The kinds of card, and what tells them apart.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::ParseError;

/// A product line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Model {
    Cx4,
    Cx5,
    #[default]
    Cx6Dx,
    Cx7,
    Cx8,
    Bf2,
    Bf3,
}

struct Facts {
    word: &'static str,
    device_id: u16,
    hardware_id: u16,
    firmware: [u16; 3],
    gbps: u32,
}

/// A port's receive memory, and how firmware divides it, in cells.
pub(super) struct Memory {
    pub cell_bytes: u32,
    /// What the eight buffers may add up to.
    pub cells: u32,
    /// The one buffer of a port without PFC.
    pub whole: u32,
    /// The lossy and the lossless buffer of a port with PFC.
    pub split: [u32; 2],
}

impl Model {
    pub const ALL: [Self; 7] = [
        Self::Cx4,
        Self::Cx5,
        Self::Cx6Dx,
        Self::Cx7,
        Self::Cx8,
        Self::Bf2,
        Self::Bf3,
    ];

    fn facts(self) -> Facts {
        let (word, device_id, hardware_id, firmware, gbps) = match self {
            Self::Cx4 => ("cx4", 0x1013, 0x209, [12, 28, 2006], 100),
            Self::Cx5 => ("cx5", 0x1017, 0x20d, [16, 35, 4030], 100),
            Self::Cx6Dx => ("cx6dx", 0x101d, 0x212, [22, 43, 2026], 100),
            Self::Cx7 => ("cx7", 0x1021, 0x218, [28, 43, 2026], 400),
            Self::Cx8 => ("cx8", 0x1023, 0x21e, [40, 46, 1006], 400),
            Self::Bf2 => ("bf2", 0xa2d6, 0x214, [24, 43, 2026], 100),
            Self::Bf3 => ("bf3", 0xa2dc, 0x21c, [32, 43, 2026], 400),
        };
        Facts {
            word,
            device_id,
            hardware_id,
            firmware,
            gbps,
        }
    }

    /// The PCI device id of a physical function.
    pub fn device_id(self) -> u16 {
        self.facts().device_id
    }

    /// The PCI device id of a virtual function.
    pub fn vf_device_id(self) -> u16 {
        match self {
            Self::Cx4 | Self::Cx5 => self.device_id() + 1,
            _ => 0x101e,
        }
    }

    /// The chip's id, as the gateway and MGIR report it.
    pub fn hardware_id(self) -> u16 {
        self.facts().hardware_id
    }

    /// The board's id (PSID), which is invented.
    pub fn board_id(self) -> String {
        format!("MT_{:010}", self.hardware_id())
    }

    /// Link speed in Mb/s.
    pub fn speed(self) -> u32 {
        self.facts().gbps * 1000
    }

    /// As a ConnectX-5 and a ConnectX-7 have shown it. The ConnectX-6 Dx's is invented.
    pub(super) fn memory(self) -> Memory {
        let (cell_bytes, cells, whole, split) = match self {
            Self::Cx4 | Self::Cx5 => (128, 2047, 2047, [1023, 1023]),
            Self::Cx6Dx | Self::Bf2 => (128, 8112, 2047, [1023, 1302]),
            Self::Cx7 | Self::Cx8 | Self::Bf3 => (144, 28830, 1672, [138, 1534]),
        };
        Memory {
            cell_bytes,
            cells,
            whole,
            split,
        }
    }

    /// The unit of buffer sizes.
    pub fn cell_bytes(self) -> u32 {
        self.memory().cell_bytes
    }

    pub(super) fn firmware(self) -> [u16; 3] {
        self.facts().firmware
    }

    pub(crate) fn is_bluefield(self) -> bool {
        matches!(self, Self::Bf2 | Self::Bf3)
    }

    pub(super) fn has_ppcc(self) -> bool {
        !matches!(self, Self::Cx4 | Self::Cx5)
    }
}

impl FromStr for Model {
    type Err = ParseError;

    fn from_str(word: &str) -> Result<Self, ParseError> {
        let named = |model: &Self| model.facts().word.eq_ignore_ascii_case(word);
        Self::ALL.into_iter().find(named).ok_or_else(|| {
            let known = Self::ALL.map(|model| model.facts().word).join(", ");
            ParseError(format!("unknown model {word:?}; the models are {known}"))
        })
    }
}
