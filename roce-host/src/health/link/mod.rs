//! A port's link: its state, its errors, its module and its card.
//!
//! `read` and `eeprom` gather the facts from whichever source is open to us. The other files judge
//! them, and do not know the source.

mod card;
mod eeprom;
mod errors;
mod flaps;
mod module;
mod read;
mod state;
mod status;

use std::time::Duration;

pub use card::CardTemperature;
pub use errors::BitErrors;
pub use module::{Gauge, Limits, Module, ModuleKind};
use serde::{Deserialize, Serialize};
pub use status::{LinkStatus, Trouble};

use super::{Code, Exam, Finding, Rail, Severity};
pub use crate::kernel::generic::devlink::Reporter;
pub use crate::kernel::generic::ethtool::Fec;

/// What was read of a port's link. What could not be read is `None`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct LinkFacts {
    /// Whether it has carrier.
    pub is_up: bool,
    /// Mbit/s, while the link is up.
    pub speed_mbps: Option<u32>,
    /// What firmware finds wrong with it, if anything.
    pub status: Option<LinkStatus>,
    /// The error correction in use, while the link is up.
    pub fec: Option<Fec>,
    /// Its bit errors, while it is up.
    pub errors: Option<BitErrors>,
    /// Firmware's count of its drops, while it is up: `link_down_events_phy`.
    pub drops: Option<u64>,
    /// What is in its cage.
    pub module: Option<Module>,
    /// The temperature of its card's chip.
    pub temperature: Option<CardTemperature>,
    /// The driver's health reporters, for each of its PCI functions.
    pub reporters: Vec<Reporter>,
}

impl LinkFacts {
    /// A few words, such as `100G, RS FEC, 3 m copper` or `down: no cable`.
    pub fn summary(&self) -> String {
        if !self.is_up {
            let trouble = self.status.as_ref().and_then(|status| status.trouble);
            return trouble.map_or("down".into(), |trouble| format!("down: {trouble}"));
        }
        let speed = (self.speed_mbps).map(|mbps| format!("{}G", f64::from(mbps) / 1000.0));
        let parts = [
            speed.or(Some("up".into())),
            self.fec.map(|fec| fec.to_string()),
            self.module.as_ref().map(Module::to_string),
        ];
        Vec::from_iter(parts.into_iter().flatten()).join(", ")
    }
}

pub(super) fn examine(exam: &mut Exam, rail: &Rail) -> LinkFacts {
    let port = rail.port;
    let mut reader = read::Reader::new(exam, port);
    let facts = reader.facts(rail.is_up);
    flaps::judge(&mut reader, &facts);
    state::judge(exam, rail, &facts);
    errors::judge(exam, port, &facts);
    module::judge(exam, port, &facts);
    card::judge_heat(exam, port, &facts);
    card::judge_reporters(exam, port, &facts);
    facts
}

/// Such as `40 s`, `12 min` or `5 h`.
fn span(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h", seconds / 3600),
    }
}

const RESEAT: &str = "Reseat the cable at both ends, and clean its connectors if it is optical.";
const REPLACE: &str = "Replace the cable or the module, and then try another switch port.";
