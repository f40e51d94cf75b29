//! Traffic, as counters that rise with time. Reading them changes no state.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Counters, Port, PriorityCounters};
use crate::ParseError;

const ROCE: usize = 3;
const CNP: usize = 6;
const GBIT: u64 = 125_000_000;
const PACKET_BYTES: u64 = 4174;
const CNP_BYTES: u64 = 78;
const PAUSE_FRAME_US: u64 = 20;

macro_rules! scenarios {
    ($($variant:ident $name:literal $help:literal,)*) => {
        /// What a port goes through. RoCE belongs on priority 3.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum Scenario {
            #[default]
            $(#[doc = $help] $variant,)*
        }

        impl Scenario {
            /// Each scenario with its name and description.
            pub const ALL: &[(Self, &str, &str)] = &[$((Self::$variant, $name, $help)),*];
        }
    };
}

scenarios! {
    Idle "idle" "nothing moves",
    Healthy "healthy" "busy, with ECN at work and a little pause",
    Tcp "tcp" "busy on priority 0, with no RDMA",
    NoEcn "no-ecn" "heavy pause, and no ECN marks or CNPs",
    Discards "discards" "packets are dropped, with little pause",
    Misclassified "misclassified" "RoCE runs on priority 0",
    NoCnp "no-cnp" "marks arrive, and no CNP leaves",
    CnpIgnored "cnp-ignored" "CNPs arrive and are ignored",
    PauseStorm "pause-storm" "this host stops receiving",
    SwitchStall "switch-stall" "the switch never lifts its pause",
    PathLoss "path-loss" "packets go missing beyond this port",
}

impl FromStr for Scenario {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let found = Self::ALL.iter().find(|(_, name, _)| *name == text);
        found
            .map(|&(scenario, ..)| scenario)
            .ok_or_else(|| ParseError(format!("no such scenario\n\n{}", Self::help())))
    }
}

impl Scenario {
    /// The list of scenarios, for a person.
    pub fn help() -> String {
        let line = |(_, name, help): &(Self, &str, &str)| format!("\n  {name:15}{help}");
        format!(
            "Scenarios:{}",
            Self::ALL.iter().map(line).collect::<String>()
        )
    }

    /// What one second adds.
    pub fn rates(self) -> Counters {
        let mut rates = Counters::default();
        let (gbits, rx_paused_us, tx_paused_us) = match self {
            Self::Idle => return rates,
            Self::Healthy | Self::NoCnp | Self::CnpIgnored => (88, 2_000, 400),
            Self::Tcp | Self::Misclassified => (37, 0, 0),
            Self::NoEcn => (52, 350_000, 0),
            Self::Discards => (61, 0, 200),
            Self::PauseStorm => (0, 0, 850_000),
            Self::SwitchStall => (0, 999_000, 0),
            Self::PathLoss => (24, 0, 0),
        };
        let is_roce_priority = !matches!(self, Self::Tcp | Self::Misclassified);
        let bytes = gbits * GBIT;
        rates.priorities[if is_roce_priority { ROCE } else { 0 }] = PriorityCounters {
            rx_bytes: bytes,
            tx_bytes: bytes,
            rx_packets: bytes / PACKET_BYTES,
            tx_packets: bytes / PACKET_BYTES,
            rx_pause: rx_paused_us / PAUSE_FRAME_US,
            rx_pause_duration: rx_paused_us,
            rx_pause_transition: rx_paused_us / PAUSE_FRAME_US / 2,
            tx_pause: tx_paused_us / PAUSE_FRAME_US,
            tx_pause_duration: tx_paused_us,
            ..PriorityCounters::default()
        };
        if gbits > 0 && is_roce_priority && self != Self::NoEcn {
            let congestion = &mut rates.congestion;
            congestion.np_ecn_marked_roce_packets = 9_000;
            congestion.np_cnp_sent = if self == Self::NoCnp { 0 } else { 4_000 };
            match self {
                Self::CnpIgnored => congestion.rp_cnp_ignored = 3_500,
                _ => congestion.rp_cnp_handled = 3_500,
            }
            let cnps = &mut rates.priorities[CNP];
            (cnps.rx_packets, cnps.tx_packets) = (3_500, congestion.np_cnp_sent);
            (cnps.rx_bytes, cnps.tx_bytes) =
                (cnps.rx_packets * CNP_BYTES, cnps.tx_packets * CNP_BYTES);
            rates.rtt = [3_500, 0, 52_000, 800, 6_100, 0, 60_000, 0];
        }
        match self {
            Self::Tcp => (rates.other_bytes.rx, rates.other_bytes.tx) = (bytes, bytes),
            Self::Discards => {
                rates.priorities[ROCE].rx_discards = 1_200;
                rates.queue.out_of_sequence = 300;
            }
            Self::PauseStorm => {
                rates.priorities[0].storm_warnings = 8;
                rates.priorities[0].storm_errors = 8;
            }
            Self::PathLoss => {
                rates.queue.out_of_sequence = 450;
                rates.queue.packet_seq_err = 420;
                rates.queue.local_ack_timeout_err = 12;
            }
            _ => {}
        }
        rates
    }
}

/// The scenario that a port is in, and since when.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Traffic {
    scenario: Scenario,
    since_ms: u64,
}

impl Port {
    /// Starts a scenario. The counters go on from where they are.
    pub fn set_traffic(&mut self, scenario: Scenario) {
        let now = crate::now_ms();
        self.counters = self.counters_at(now);
        self.traffic = Traffic {
            scenario,
            since_ms: now,
        };
    }

    /// The counters as firmware would report them now.
    pub fn counters_now(&self) -> Counters {
        self.counters_at(crate::now_ms())
    }

    fn counters_at(&self, now_ms: u64) -> Counters {
        let mut counters = self.counters.clone();
        let seconds = now_ms.saturating_sub(self.traffic.since_ms) as f64 / 1000.0;
        // The load swells and ebbs by a tenth, about every twelve seconds.
        let busy_seconds = seconds + 0.2 * (seconds / 2.0).sin();
        let seconds = match self.traffic.scenario {
            Scenario::Idle => return counters,
            Scenario::PauseStorm | Scenario::SwitchStall => seconds,
            _ => busy_seconds,
        };
        counters.advance(&self.traffic.scenario.rates(), seconds);
        counters
    }
}
