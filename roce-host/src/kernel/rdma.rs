//! Queue pairs, from nldev over `NETLINK_RDMA`.

use std::collections::HashMap;

use netlink_packet_core::NLM_F_DUMP;

use super::netlink::{attribute, exchange_by, value, values};
use crate::machine::Machine;

// From `rdma_netlink.h`.
const NLDEV: u16 = 5 << 10;
const RES_GET: u16 = NLDEV | 9;
const RES_QP_GET: u16 = NLDEV | 10;

const DEV_INDEX: u16 = 1;
const DEV_NAME: u16 = 2;
const PORT_INDEX: u16 = 3;
const SUMMARY: u16 = 15;
const SUMMARY_ENTRY: u16 = 16;
const SUMMARY_NAME: u16 = 17;
const SUMMARY_COUNT: u16 = 18;
const QP: u16 = 19;
const QP_ENTRY: u16 = 20;
const STATE: u16 = 27;
const KERNEL_NAME: u16 = 29;

/// From ready to receive up to a send queue in error, which still receives.
const LIVE_STATES: std::ops::RangeInclusive<u8> = 2..=5;
/// The owners of SMI and GSI, and of the driver's helpers, such as GSI's senders in a bond.
const PLUMBING: [&str; 2] = ["ib_core", "mlx5_ib"];
/// The kernel asks firmware about each queue pair that it lists, but not for a summary.
const MOST_LISTED: u32 = 1024;

/// Each RDMA device's index and its number of queue pairs, from one dump.
pub struct Census<'a> {
    machine: &'a dyn Machine,
    devices: HashMap<Vec<u8>, (u32, u32)>,
}

fn dump(machine: &dyn Machine, kind: u16, payload: &[u8]) -> Option<Vec<Vec<u8>>> {
    let send = |request: &[u8]| machine.rdma_netlink(request);
    exchange_by(send, kind, NLM_F_DUMP, payload).ok()
}

impl<'a> Census<'a> {
    pub fn take(machine: &'a dyn Machine) -> Self {
        let entry = |device: Vec<u8>| {
            let name = value(&device, DEV_NAME)?.strip_suffix(&[0])?;
            Some((name.to_vec(), index_and_total(&device)?))
        };
        let devices = dump(machine, RES_GET, &[]).into_iter().flatten();
        Self {
            machine,
            devices: devices.filter_map(entry).collect(),
        }
    }

    /// How many queue pairs of applications and kernel users can carry traffic on a port, if the
    /// kernel tells.
    ///
    /// It lists neither those made through DevX nor those of the DC transport, so 0 does not
    /// prove that a port is idle. Above [`MOST_LISTED`], this is the device's total in all states.
    pub fn live(&self, rdma_name: &str, port: u32) -> Option<u32> {
        let (index, total) = self.devices.get(rdma_name.as_bytes())?;
        // Every device with RoCE has a GSI queue pair.
        let others = total.saturating_sub(1);
        if others == 0 || others > MOST_LISTED {
            return Some(others);
        }
        let request = [
            attribute(DEV_INDEX, &index.to_ne_bytes()),
            attribute(PORT_INDEX, &port.to_ne_bytes()),
        ];
        let replies = dump(self.machine, RES_QP_GET, &request.concat())?;
        let tables = replies.iter().filter_map(|reply| value(reply, QP));
        let entries = tables.flat_map(|table| values(table, QP_ENTRY));
        Some(entries.filter(|entry| is_live(entry)).count() as u32)
    }
}

fn index_and_total(device: &[u8]) -> Option<(u32, u32)> {
    let index = u32::from_ne_bytes(*value(device, DEV_INDEX)?.first_chunk()?);
    let entry = values(value(device, SUMMARY)?, SUMMARY_ENTRY)
        .find(|entry| has_text(entry, SUMMARY_NAME, "qp"))?;
    let total = u64::from_ne_bytes(*value(entry, SUMMARY_COUNT)?.first_chunk()?);
    Some((index, total.try_into().ok()?))
}

fn is_live(entry: &[u8]) -> bool {
    matches!(value(entry, STATE), Some([state]) if LIVE_STATES.contains(state))
        && !(PLUMBING.iter()).any(|module| has_text(entry, KERNEL_NAME, module))
}

fn has_text(attributes: &[u8], kind: u16, text: &str) -> bool {
    value(attributes, kind).and_then(|value| value.strip_suffix(&[0])) == Some(text.as_bytes())
}

#[cfg(all(test, feature = "sim"))]
mod tests {
    use super::*;
    use crate::machine::Simulated;

    /// The count on a device that has this many, and the firmware commands that it took.
    fn count(layout: &str, rdma: &str, queue_pairs: u16) -> (u32, u64) {
        let folder = tempfile::tempdir().unwrap();
        let sim = roce_sim::Host::create(folder.path(), &layout.parse().unwrap()).unwrap();
        sim.set_queue_pairs(rdma, queue_pairs).unwrap();
        let before = sim.stats().unwrap().commands;
        let live = Census::take(&Simulated(sim.clone())).live(rdma, 1).unwrap();
        (live, sim.stats().unwrap().commands - before)
    }

    #[test]
    fn firmware_is_asked_neither_on_an_idle_device_nor_on_a_crowded_one() {
        assert_eq!(count("cards=2", "mlx5_1", 0), (0, 0));
        assert_eq!(count("cards=2", "mlx5_1", 100), (100, 101));
        assert_eq!(count("cards=2", "mlx5_1", 5000), (5000, 0));
    }

    #[test]
    fn a_bond_s_own_queue_pairs_are_left_out() {
        assert_eq!(count("bond", "mlx5_bond_0", 0), (0, 3));
        assert_eq!(count("bond", "mlx5_bond_0", 2), (2, 5));
    }

    #[test]
    fn a_kernel_user_counts_while_it_can_receive() {
        let entry = |state| {
            [
                attribute(KERNEL_NAME, b"rdma_cm\0"),
                attribute(STATE, &[state]),
            ]
        };
        let live: Vec<_> = (0..=6)
            .filter(|&state| is_live(&entry(state).concat()))
            .collect();
        assert_eq!(live, [2, 3, 4, 5]);
    }
}
