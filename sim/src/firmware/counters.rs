//! A port's counters, as plain data that a traffic model can advance, and PPCNT, which reports them.

use mlxreg_sys::reg::ppcnt;
use serde::{Deserialize, Serialize};

use super::card::{Reply, require};
use super::{Card, PhyCounters, Port, Report, Reporter, phy};

/// Declares a group of counters with the byte at which firmware reports each.
macro_rules! counters {
    ($(#[$doc:meta])* $group:ident: $width:ty { $($name:ident: $byte:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        pub struct $group {
            $(pub $name: $width,)*
        }

        impl $group {
            /// Each counter's name and value.
            pub fn named(&self) -> Vec<(&'static str, u64)> {
                vec![$((stringify!($name), self.$name.into())),*]
            }

            fn advance(&mut self, rates: &Self, seconds: f64) {
                $(self.$name = self.$name.wrapping_add(during(rates.$name, seconds) as $width);)*
            }

            pub(super) fn encode(&self, reply: &mut [u8]) {
                $(put(reply, $byte, &self.$name.to_be_bytes());)*
            }
        }
    };
}

counters! {
    /// One priority. Durations are in microseconds. Global pause and the pause-storm events are
    /// booked under priority 0.
    PriorityCounters: u64 {
        rx_bytes: 0x08,
        rx_packets: 0x28,
        tx_bytes: 0x30,
        tx_packets: 0x50,
        rx_pause: 0x58,
        rx_pause_duration: 0x60,
        tx_pause: 0x68,
        tx_pause_duration: 0x70,
        rx_pause_transition: 0x78,
        rx_discards: 0x80,
        storm_warnings: 0x88,
        storm_errors: 0x90,
    }
}

counters! {
    /// ECN marks and CNPs, named as in `hw_counters`.
    CongestionCounters: u64 {
        rp_cnp_ignored: 0x18,
        rp_cnp_handled: 0x20,
        np_ecn_marked_roce_packets: 0x54,
        np_cnp_sent: 0x5c,
    }
}

counters! {
    /// The RDMA transport, named as in `hw_counters`. These have 32 bits, and wrap.
    QueueCounters: u32 {
        rx_write_requests: 0x10,
        rx_read_requests: 0x18,
        rx_atomic_requests: 0x20,
        rx_dct_connect: 0x28,
        out_of_buffer: 0x30,
        out_of_sequence: 0x38,
        duplicate_request: 0x40,
        rnr_nak_retry_err: 0x48,
        packet_seq_err: 0x50,
        implied_nak_seq_err: 0x58,
        local_ack_timeout_err: 0x60,
        req_rnr_retries_exceeded: 0x70,
        resp_local_length_error: 0x78,
        resp_cqe_error: 0x90,
        req_cqe_error: 0x94,
        req_remote_invalid_request: 0xa0,
        req_remote_access_errors: 0xa8,
        resp_remote_access_errors: 0xac,
        req_transport_retries_exceeded: 0xb4,
        resp_cqe_flush_error: 0xbc,
        req_cqe_flush_error: 0xc0,
        roce_adp_retrans: 0xc8,
        roce_adp_retrans_to: 0xcc,
        roce_slow_restart: 0xd0,
        roce_slow_restart_cnps: 0xd4,
        roce_slow_restart_trans: 0xd8,
    }
}

/// The bytes of a port that are not RDMA. All others are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OtherBytes {
    pub rx: u64,
    pub tx: u64,
}

/// All counters of a port. Its totals are the sums over the priorities.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Counters {
    #[serde(skip_serializing_if = "is_default")]
    pub priorities: [PriorityCounters; 8],
    /// For each traffic class: packets that the NIC dropped for want of a buffer, dropped for
    /// congestion towards the host, and marked for it.
    pub buffer_discards: [u64; 8],
    pub congestion_discards: [u64; 8],
    pub marked: [u64; 8],
    pub link_down_events: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub phy: PhyCounters,
    /// What the driver's health reporters have seen, in the order of [`Reporter::ALL`].
    #[serde(skip_serializing_if = "is_default")]
    pub reports: [Report; Reporter::ALL.len()],
    pub other_bytes: OtherBytes,
    pub congestion: CongestionCounters,
    #[serde(skip_serializing_if = "is_default")]
    pub queue: QueueCounters,
    /// In the order of [`COUNTERS`](super::ppcc::COUNTERS).
    pub rtt: [u32; super::ppcc::COUNTERS.len()],
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

fn during(rate: impl Into<u64>, seconds: f64) -> u64 {
    (rate.into() as f64 * seconds) as u64
}

impl Counters {
    /// Adds what a time brings at these rates per second.
    pub fn advance(&mut self, rates: &Self, seconds: f64) {
        for (priority, rates) in self.priorities.iter_mut().zip(&rates.priorities) {
            priority.advance(rates, seconds);
        }
        self.congestion.advance(&rates.congestion, seconds);
        self.queue.advance(&rates.queue, seconds);
        for (count, rate) in self.rtt.iter_mut().zip(rates.rtt) {
            *count = count.wrapping_add(during(rate, seconds) as u32);
        }
        self.other_bytes.rx += during(rates.other_bytes.rx, seconds);
        self.other_bytes.tx += during(rates.other_bytes.tx, seconds);
    }

    /// The RDMA bytes that were received and sent.
    pub fn rdma_bytes(&self) -> [u64; 2] {
        [
            self.total(|c| c.rx_bytes).wrapping_sub(self.other_bytes.rx),
            self.total(|c| c.tx_bytes).wrapping_sub(self.other_bytes.tx),
        ]
    }

    /// The output of QUERY_VPORT_COUNTER.
    pub(super) fn encode_vport(&self, reply: &mut [u8]) {
        for (byte, value) in [0x38, 0x48].into_iter().zip(self.rdma_bytes()) {
            put(reply, byte, &value.to_be_bytes());
        }
    }

    /// The sum of one counter over all priorities.
    pub fn total(&self, counter: fn(&PriorityCounters) -> u64) -> u64 {
        self.priorities
            .iter()
            .map(counter)
            .fold(0, u64::wrapping_add)
    }
}

fn put(reply: &mut [u8], byte: usize, value: &[u8]) {
    reply[byte..][..value.len()].copy_from_slice(value);
}

const IEEE_802_3: u32 = 0x00;
const RFC_2863: u32 = 0x01;
const PER_PRIORITY: u32 = 0x10;
const PER_CLASS: u32 = 0x11;
const PER_CLASS_CONGESTION: u32 = 0x13;

pub(super) fn get_ppcnt(card: &Card, port: usize, request: &[u8], reply: &mut [u8]) -> Reply {
    let counters = card.ports[port].counters_now();
    let index = ppcnt::PRIO_TC.get(request) as usize;
    require(index < 8)?;
    let mut report = |byte, value: u64| put(reply, byte, &value.to_be_bytes());
    match ppcnt::GRP.get(request) {
        IEEE_802_3 => {
            report(0x08, counters.total(|c| c.tx_packets));
            report(0x10, counters.total(|c| c.rx_packets));
            report(0x28, counters.total(|c| c.tx_bytes));
            report(0x30, counters.total(|c| c.rx_bytes));
            report(0x90, counters.total(|c| c.rx_pause));
            report(0x98, counters.total(|c| c.tx_pause));
        }
        RFC_2863 => report(0x18, counters.total(|c| c.rx_discards)),
        PER_PRIORITY => counters.priorities[index].encode(reply),
        PER_CLASS => report(0x10, counters.buffer_discards[index]),
        PER_CLASS_CONGESTION => {
            report(0x08, counters.congestion_discards[index]);
            report(0x10, counters.marked[index]);
        }
        ppcnt::physical::GROUP => phy::report_events(card, port, reply),
        ppcnt::statistical::GROUP => phy::report_errors(card, port, reply),
        _ => {}
    }
    Ok(())
}

/// Two gets destroy what they read. They count as writes, so that a test notices them.
pub(super) fn clear_on_read(port: &mut Port, id: u16, request: &[u8]) {
    if id == ppcnt::LAYOUT.id && ppcnt::CLR.get(request) == 1 {
        if ppcnt::GRP.get(request) == PER_PRIORITY {
            port.counters.priorities[ppcnt::PRIO_TC.get(request) as usize] = Default::default();
        }
        port.statistics.writes += 1;
    }
}
