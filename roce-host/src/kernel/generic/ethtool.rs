//! What ethtool has only over netlink (`linux/ethtool_netlink.h`).

use std::{fmt, io};

use serde::{Deserialize, Serialize};

use super::{Family, number, string};
use crate::kernel::netlink::{attribute, value};
use crate::machine::Machine;
use crate::model::{Attempt, Failure};

const LINKSTATE_GET: u8 = 6;
const FEC_GET: u8 = 29;
const MODULE_EEPROM_GET: u8 = 31;

/// The header's flags.
const COMPACT: u32 = 1;
const WITH_STATISTICS: u32 = 4;

/// A kind of forward error correction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Fec {
    /// There is none.
    Off,
    /// Firecode.
    BaseR,
    /// Reed-Solomon.
    Rs,
    /// Reed-Solomon with shorter blocks, for low latency.
    LlRs,
}

impl fmt::Display for Fec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Off => "no FEC",
            Self::BaseR => "BASE-R FEC",
            Self::Rs => "RS FEC",
            Self::LlRs => "LLRS FEC",
        })
    }
}

/// Some bytes of a module's EEPROM, all in one half of a page.
#[derive(Clone, Copy)]
pub struct Span {
    pub address: u8,
    pub page: u8,
    pub offset: u32,
    pub length: u32,
}

/// The physical layer of one netdev.
#[derive(Clone, Copy)]
pub struct Phy<'a> {
    family: Family<'a>,
    netdev: &'a str,
}

impl<'a> Phy<'a> {
    pub fn open(machine: &'a dyn Machine, netdev: &'a str) -> Attempt<Self> {
        Family::named(machine, "ethtool").map(|family| Self { family, netdev })
    }

    /// An `ethtool_link_ext_state`, if the link is down and the driver knows why.
    pub fn reason(self) -> Attempt<Option<u64>> {
        const EXT_STATE: u16 = 5;
        let reply = self.call(LINKSTATE_GET, 0, &[]);
        let reply = reply.map_err(|error| Failure::io("reading the link's state", &error))?;
        Ok(number(&reply, EXT_STATE))
    }

    /// Firmware's count of link drops, which the kernel has from 6.2 on.
    pub fn drops(self) -> Option<u64> {
        const EXT_DOWN_CNT: u16 = 7;
        let reply = self.call(LINKSTATE_GET, WITH_STATISTICS, &[]);
        number(&reply.ok()?, EXT_DOWN_CNT)
    }

    /// `None` for a kind that the driver does not know.
    pub fn fec(self) -> Option<Fec> {
        const ACTIVE: u16 = 4;
        match number(&self.call(FEC_GET, COMPACT, &[]).ok()?, ACTIVE)? {
            49 => Some(Fec::Off),
            50 => Some(Fec::Rs),
            51 => Some(Fec::BaseR),
            74 => Some(Fec::LlRs),
            _ => None,
        }
    }

    pub fn uncorrectable_blocks(self) -> Option<u64> {
        const STATISTICS: u16 = 5;
        /// The total, and then each lane's.
        const UNCORRECTABLE: u16 = 3;
        let reply = self.call(FEC_GET, COMPACT | WITH_STATISTICS, &[]).ok()?;
        number(value(&reply, STATISTICS)?, UNCORRECTABLE)
    }

    pub fn eeprom(self, span: Span) -> io::Result<Vec<u8>> {
        const DATA: u16 = 7;
        let request = [
            attribute(2, &span.offset.to_ne_bytes()),
            attribute(3, &span.length.to_ne_bytes()),
            attribute(4, &[span.page]),
            attribute(6, &[span.address]),
        ];
        let reply = self.call(MODULE_EEPROM_GET, 0, &request.concat())?;
        // NVIDIA's driver reports a failed read as a short one.
        let data = value(&reply, DATA).filter(|data| data.len() == span.length as usize);
        Ok(data.ok_or(io::Error::from_raw_os_error(libc::EIO))?.into())
    }

    fn call(self, command: u8, flags: u32, attributes: &[u8]) -> io::Result<Vec<u8>> {
        const HEADER: u16 = libc::NLA_F_NESTED as u16 | 1;
        let header = [string(2, self.netdev), attribute(3, &flags.to_ne_bytes())];
        let request = [&attribute(HEADER, &header.concat()), attributes].concat();
        Ok(self.family.call(command, 0, &request)?.concat())
    }
}
