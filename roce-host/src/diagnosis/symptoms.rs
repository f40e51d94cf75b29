//! Which side of each of the rules' thresholds a period lies on. Periods that agree in all of that
//! get the same findings, so of a week's thousands only a few have to be judged.

use super::congestion::SEVERAL;
use super::loss::MANY_TIMEOUTS;
use super::port::{BUSY, HEAVY_FRAMES, HEAVY_PAUSE, MANY_ARRIVALS};
use crate::counters::STALLED;
use crate::counters::catalog::{self, *};
use crate::history::{Layout, Row};

/// No rule goes by these, though some quote them.
const ONLY_QUOTED: [Counter; 12] = [
    RX_PACKETS,
    TX_PACKETS,
    HOST_MARKS,
    PORT_RX_PAUSE,
    PORT_TX_PAUSE,
    DUPLICATES,
    RETRANSMISSIONS,
    ADAPTIVE_TIMEOUTS,
    SLOW_RESTARTS,
    SLOW_RESTART_CNPS,
    OUT_OF_BUFFER,
    RNR_NAKS,
];

/// What the rules make of a counter. Directions are 0 for in, and 1 for out.
#[derive(Clone, Copy)]
enum Role {
    None,
    Bytes { priority: usize, way: usize },
    Rdma { way: usize },
    PauseFrames,
    PauseTime,
    Handled,
    Ignored,
    Events,
}

/// The role of each of a layout's counters.
pub struct Symptoms(Vec<Role>);

impl Symptoms {
    pub fn new(layout: &Layout) -> Self {
        Self(layout.keys.iter().map(|key| role(key)).collect())
    }

    /// Adds those of a row to `key`.
    pub fn of(&self, row: &Row, key: &mut Vec<u16>) {
        let (mut bytes, mut rdma) = ([[0.0; 2]; 8], [0.0; 2]);
        let (mut handled, mut ignored) = (0, 0);
        for &(place, rise) in &row.rises {
            let (role, rate) = (self.0[usize::from(place)], rise as f64 / row.seconds);
            match role {
                Role::Bytes { priority, way } => bytes[priority][way] = rate,
                Role::Rdma { way } => rdma[way] = rate,
                Role::Handled => handled = rise,
                Role::Ignored => ignored = rise,
                _ => {}
            }
            let level = match role {
                Role::None | Role::Bytes { .. } => 0,
                Role::Rdma { .. } => level(rate, [BUSY]),
                Role::PauseFrames => level(rate, [HEAVY_FRAMES]),
                Role::PauseTime => level(rate / 1e6, [0.0, HEAVY_PAUSE, STALLED]),
                _ => level(rise, [1, SEVERAL, MANY_TIMEOUTS, MANY_ARRIVALS]),
            };
            if level > 0 {
                key.extend([place, level]);
            }
        }
        key.extend([u16::MAX, u16::from(ignored > handled)]);
        let both = bytes.map(|[rx, tx]| rx + tx);
        for (own, total) in bytes.iter().zip(both).filter(|(_, total)| *total > 0.0) {
            let share = |way: usize| level(own[way], [BUSY, rdma[way] / 10.0, rdma[way] / 2.0]);
            let busier = both.iter().filter(|other| **other > total).count();
            key.extend([level(total, [BUSY]), share(0), share(1), busier as u16]);
        }
        key.extend(both.map(|total| u16::from(total > 0.0)));
    }
}

/// One bit for each threshold that a value reaches.
fn level<T: PartialOrd, const N: usize>(value: T, thresholds: [T; N]) -> u16 {
    let reached = thresholds.iter().map(|it| u16::from(value >= *it));
    reached.fold(0, |bits, bit| bits << 1 | bit)
}

fn role(key: &str) -> Role {
    let Some(&counter) = catalog::find(key) else {
        return Role::None;
    };
    let priority = (key.split_once('.')).and_then(|(_, lane)| lane.parse().ok());
    let way = usize::from([TX_BYTES, RDMA_TX_BYTES].contains(&counter));
    match (counter, priority) {
        (RX_BYTES | TX_BYTES, Some(priority @ 0..8)) => Role::Bytes { priority, way },
        (RDMA_RX_BYTES | RDMA_TX_BYTES, _) => Role::Rdma { way },
        (RX_PAUSE | TX_PAUSE, _) => Role::PauseFrames,
        (RX_PAUSE_US | TX_PAUSE_US, _) => Role::PauseTime,
        (CNP_HANDLED, _) => Role::Handled,
        (CNP_IGNORED, _) => Role::Ignored,
        _ if ONLY_QUOTED.contains(&counter) => Role::None,
        _ => Role::Events,
    }
}
