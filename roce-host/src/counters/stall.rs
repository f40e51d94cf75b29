//! The one rule for a pause storm.

use serde::{Deserialize, Serialize};

use super::Moved;
use super::catalog::{self, Counter, LANES};

/// The share of the time from which pause is a standstill, and no longer flow control.
pub(crate) const STALLED: f64 = 0.9;

/// The end of a link that has stopped taking packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stall {
    /// This host keeps the switch paused.
    Host,
    /// The switch keeps this port paused.
    Switch,
}

impl Stall {
    /// Both ends.
    pub const ALL: [Self; 2] = [Self::Host, Self::Switch];

    /// The counters of the pause that this end sends: its frames, and its time.
    pub(crate) fn pause(self) -> (Counter, Counter) {
        match self {
            Self::Host => (catalog::TX_PAUSE, catalog::TX_PAUSE_US),
            Self::Switch => (catalog::RX_PAUSE, catalog::RX_PAUSE_US),
        }
    }
}

impl Moved {
    /// Whether a port's counters show a pause storm from that end, on any priority.
    pub fn is_stalled(&self, side: Stall) -> bool {
        let events = [catalog::STORM_WARNINGS, catalog::STORM_ERRORS];
        let is_counted = events.iter().any(|event| self.get(event.name) > Some(0));
        (side == Stall::Host && is_counted) || self.stalled_lane(side).is_some()
    }

    /// The first lane that this end kept at a standstill.
    pub(crate) fn stalled_lane(&self, side: Stall) -> Option<&'static str> {
        let (_, time) = side.pause();
        let is_stalled = |lane: &&str| self.rate(&time.on(lane)) >= Some(STALLED * 1e6);
        LANES.into_iter().find(is_stalled)
    }
}
