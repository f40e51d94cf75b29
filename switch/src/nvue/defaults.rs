//! What Cumulus Linux does where its configuration is silent.

use crate::Fact::Assumed;
use crate::{FactMap, Mode, Schedule, Set8, Settings, Trust};

pub const MTU: u32 = 9216;
pub const CABLE_LENGTH_M: u32 = 100;

/// The QoS settings that a mode brings.
pub fn of_mode(mode: Mode) -> Settings {
    let lossless = mode.is_lossless();
    let (queues, weights, ecn): (_, &[_], &[_]) = match mode {
        Mode::Off => (
            IDENTITY,
            &[
                (0, 12),
                (1, 13),
                (2, 12),
                (3, 13),
                (4, 12),
                (5, 13),
                (6, 12),
                (7, 13),
            ],
            &[0],
        ),
        Mode::LossyMultiTc => (
            IDENTITY,
            &[
                (0, 4),
                (1, 8),
                (2, 18),
                (3, 22),
                (4, 22),
                (5, 22),
                (6, 4),
                (7, 0),
            ],
            &[1, 2, 3],
        ),
        Mode::Dci1 => (
            [0, 0, 0, 3, 4, 0, 6, 0],
            &[(0, 33), (3, 33), (4, 33)],
            &[0, 3, 4],
        ),
        _ => ([0, 0, 0, 3, 0, 0, 6, 0], &[(0, 50), (3, 50)], &[0, 3]),
    };
    let strict = (queues != IDENTITY).then_some((6, Schedule::Strict));
    Settings {
        pfc_priorities: Assumed(lossless.then_some(3).into_iter().collect()),
        pfc_rx: Assumed(lossless),
        pfc_tx: Assumed(lossless),
        trust: Assumed(Trust {
            pcp: true,
            dscp: mode != Mode::Off,
        }),
        dscp_priority: match mode {
            Mode::Off => FactMap::default(),
            Mode::LossyMultiTc => {
                FactMap::assumed((0..64).filter_map(|dscp| Some((dscp, multi_tc_priority(dscp)?))))
            }
            _ => dscp_by_eights(),
        },
        pcp_priority: FactMap::assumed((0..).zip(IDENTITY)),
        default_priority: Assumed(0),
        priority_class: FactMap::assumed((0..).zip(queues)),
        class_schedule: FactMap::assumed(
            weights
                .iter()
                .map(|&(class, weight)| (class, Schedule::Weight(weight)))
                .chain(strict),
        ),
        ecn_classes: Assumed(ecn.iter().copied().collect::<Set8>()),
        cable_length_m: if lossless {
            Assumed(CABLE_LENGTH_M)
        } else {
            Default::default()
        },
        link_pause_rx: Assumed(false),
        link_pause_tx: Assumed(false),
        ..Settings::default()
    }
}

pub fn dscp_by_eights() -> FactMap<u8> {
    FactMap::assumed((0..64).map(|dscp| (dscp, dscp / 8)))
}

const IDENTITY: [u8; 8] = [0, 1, 2, 3, 4, 5, 6, 7];

fn multi_tc_priority(dscp: u8) -> Option<u8> {
    match dscp {
        1..=6 => Some(dscp.div_ceil(2)),
        11..=40 => Some(4),
        // Priority 0 or 5, depending on the release.
        41..=50 => None,
        _ => Some(0),
    }
}
