//! Traffic, pause, ECN and transport counters under one set of names, and what moved between two
//! readings. Reading clears nothing and writes no register.

pub mod catalog;
mod interval;
mod read;
mod stall;
pub(crate) mod units;

use std::collections::BTreeMap;
use std::path::Path;

pub(crate) use interval::Doubt;
pub use interval::{Interval, Moved};
use jiff::Timestamp;
pub use read::Meter;
use serde::{Deserialize, Serialize};
pub(crate) use stall::STALLED;
pub use stall::Stall;

use crate::snapshot::parse_pasted;
use crate::{Device, Result, Snapshot, text};

/// A host's counters at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counters {
    /// See [`crate::FORMAT`].
    pub format: u32,
    /// The host's name.
    pub hostname: String,
    /// The ports, and then their RDMA devices.
    pub devices: Vec<Totals>,
}

/// The counters of a port or an RDMA device.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Totals {
    /// Whose they are.
    #[serde(flatten)]
    pub device: Device,
    /// When they were read.
    pub taken: Timestamp,
    /// Changes with a reboot or a driver reload, either of which may restart the counters.
    pub epoch: String,
    /// By key. One that does not exist just now is absent, which is not zero.
    pub counters: BTreeMap<String, u64>,
    /// Why some counters could not be read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unreadable: Vec<String>,
}

impl Counters {
    /// Reads what `roce-host counters --json` wrote.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let origin = path.as_ref().display().to_string();
        let text = text::read_input(path.as_ref(), Snapshot::LIMIT)?;
        parse_pasted(
            &text,
            &origin,
            "not a reading; make one with `roce-host counters --json`",
        )
    }
}
