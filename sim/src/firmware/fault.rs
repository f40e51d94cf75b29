//! Ways to make firmware misbehave.

use std::str::FromStr;

use mlxreg_sys::Layout;
use serde::{Deserialize, Serialize};

use super::{Condition, congestion, paos};
use crate::ParseError;

/// A misbehaviour. Registers go by id; [`congestion::STATUS`] and [`congestion::PARAMS`] stand for
/// the congestion commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// Writes to this register fail.
    RefuseWrites(u16),
    /// Writes to this register succeed and change nothing.
    IgnoreWrites(u16),
    /// Reads of this register fail.
    RefuseReads(u16),
    /// Only the Nth write from now fails; 1 is the next.
    RefuseNthWrite(u32),
    /// Only the Nth write from now succeeds without effect.
    IgnoreNthWrite(u32),
    /// A link that is taken down does not come back until the faults are cleared.
    LinkStaysDown,
    /// A link takes this many milliseconds to come back.
    LinkDelayMs(u64),
    /// Firmware answers nothing until the faults are cleared. In the lab, the driver's commands
    /// and the mailbox wait for that. A simulated host cannot wait, so there they fail at once.
    Hang,
    /// Something is wrong with the cable, the module or the card.
    Condition(Condition),
}

impl From<Condition> for Fault {
    fn from(condition: Condition) -> Self {
        Self::Condition(condition)
    }
}

impl Fault {
    /// The forms that [`FromStr`] takes.
    pub const HELP: &str = "refuse-writes=REGISTER, ignore-writes=REGISTER, \
        refuse-reads=REGISTER, refuse-nth-write=N, ignore-nth-write=N, link-stays-down, \
        link-delay-ms=N, hang, unplugged, no-link=OPCODE, speed-gbps=N, bad-signal, errors, \
        corrected-errors, flaps=N, dim-module, hot-module, hot-card, \
        reporter-error=fw|fw_fatal|vnic|tx|rx";

    /// How many writes are left, for a fault that strikes once.
    pub(crate) fn countdown(&mut self) -> Option<&mut u32> {
        match self {
            Self::RefuseNthWrite(left) | Self::IgnoreNthWrite(left) => Some(left),
            _ => None,
        }
    }
}

fn register_id(name: &str) -> Option<u16> {
    match name {
        "paos" => Some(paos::LAYOUT.id),
        "cong_status" => Some(congestion::STATUS),
        "cong_params" => Some(congestion::PARAMS),
        _ => Layout::by_name(name).map(|layout| layout.id),
    }
}

impl FromStr for Fault {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let lower = text.to_ascii_lowercase();
        let (word, value) = lower.split_once('=').unwrap_or((&lower, ""));
        let nth = value.parse().ok().filter(|&n| n > 0);
        let fault = match word {
            "refuse-writes" => register_id(value).map(Self::RefuseWrites),
            "ignore-writes" => register_id(value).map(Self::IgnoreWrites),
            "refuse-reads" => register_id(value).map(Self::RefuseReads),
            "refuse-nth-write" => nth.map(Self::RefuseNthWrite),
            "ignore-nth-write" => nth.map(Self::IgnoreNthWrite),
            "link-stays-down" if value.is_empty() => Some(Self::LinkStaysDown),
            "link-delay-ms" => value.parse().ok().map(Self::LinkDelayMs),
            "hang" if value.is_empty() => Some(Self::Hang),
            _ => Condition::parse(word, value).map(Self::Condition),
        };
        fault.ok_or_else(|| ParseError(format!("{text:?} is none of {}", Self::HELP)))
    }
}
