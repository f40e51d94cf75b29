//! What happened, and when.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::counters::Stall;
use crate::{ChangeState, Step};

/// One entry of a timeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// When it was noticed, or when it happened where that is known.
    pub time: Timestamp,
    /// The name that its device had then, unless it is about the host.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    /// What happened.
    #[serde(flatten)]
    pub what: Happening,
}

/// What an [`Event`] tells of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Happening {
    /// The host booted.
    Booted,
    /// The recorder began.
    Started,
    /// The recorder was told to end.
    Stopped,
    /// The clock was set ahead by so many seconds, or back if they are negative.
    ClockSet { seconds: i64 },
    /// A port came.
    Appeared,
    /// A port went.
    Vanished,
    /// A port had another name until now.
    Renamed { from: String },
    /// A device's counters started afresh.
    Reset,
    /// A port has lost its carrier.
    LinkDown,
    /// A port has a carrier again, or another speed.
    LinkUp { speed_mbps: Option<u32> },
    /// The card counted so many drops of the link that were too short to be seen.
    LinkFlapped { times: u64 },
    /// Pause has brought a link to a standstill.
    Stalled { side: Stall },
    /// That is over.
    Recovered { side: Stall },
    /// Settings began to differ from what is saved: the first few, and how many more.
    Drifted { steps: Vec<Step>, more: usize },
    /// Nothing differs any more.
    DriftEnded,
    /// A change of the journal, kept for when the journal has dropped it.
    Changed {
        id: u64,
        who: String,
        description: String,
        state: ChangeState,
    },
}

impl Happening {
    pub(super) fn at(self, time: Timestamp, device: Option<&str>) -> Event {
        Event {
            time: super::rounded(time),
            device: device.map(str::to_owned),
            what: self,
        }
    }
}

/// Without its time.
impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(device) = &self.device {
            write!(f, "{device}: ")?;
        }
        self.what.fmt(f)
    }
}

impl fmt::Display for Happening {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Booted => write!(f, "the host booted"),
            Self::Started => write!(f, "recording began"),
            Self::Stopped => write!(f, "recording ended"),
            Self::ClockSet { seconds } => {
                let way = if *seconds < 0 { "back" } else { "ahead" };
                let by = SignedDuration::from_secs(seconds.saturating_abs());
                write!(f, "the clock was set {way} by {by:#}")
            }
            Self::Appeared => write!(f, "the port appeared"),
            Self::Vanished => write!(f, "the port vanished"),
            Self::Renamed { from } => write!(f, "renamed from {from}"),
            Self::Reset => write!(f, "its counters were reset"),
            Self::LinkDown => write!(f, "link down"),
            Self::LinkUp { speed_mbps: None } => write!(f, "link up"),
            Self::LinkUp {
                speed_mbps: Some(mbps),
            } => write!(f, "link up at {} Gbit/s", f64::from(*mbps) / 1000.0),
            Self::LinkFlapped { times: 1 } => write!(f, "the link dropped briefly"),
            Self::LinkFlapped { times } => write!(f, "the link dropped {times} times"),
            Self::Stalled { side: Stall::Host } => {
                write!(f, "pause storm: this host keeps the switch paused")
            }
            Self::Stalled {
                side: Stall::Switch,
            } => write!(f, "pause storm: the switch keeps this port paused"),
            Self::Recovered { side: Stall::Host } => write!(f, "this host's pause storm is over"),
            Self::Recovered {
                side: Stall::Switch,
            } => write!(f, "the switch's pause storm is over"),
            Self::Drifted { steps, more } => {
                write!(f, "drift")?;
                for Step {
                    device,
                    key,
                    old,
                    new,
                    ..
                } in steps
                {
                    write!(f, "; on {device}, {key} is {old}, and {new} is saved")?;
                }
                match more {
                    0 => Ok(()),
                    _ => write!(f, "; and {more} more"),
                }
            }
            Self::DriftEnded => write!(f, "the drift is over"),
            Self::Changed {
                id,
                who,
                description,
                state,
            } => {
                let state = format!("{state:?}").to_lowercase();
                write!(f, "change {id} ({description}) by {who}: {state}")
            }
        }
    }
}
