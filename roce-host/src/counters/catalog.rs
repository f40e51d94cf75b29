//! Every counter, declared once with the kernel's name for it.

use std::collections::BTreeMap;

/// Where the kernel keeps a counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// In `ethtool -S`, once for each priority. `*` in its name stands for `prioN` or `global`.
    Priority,
    /// In `ethtool -S`.
    Port,
    /// In an RDMA device's `hw_counters`.
    Rdma,
    /// As `Rdma`, but it has 32 bits and wraps.
    Transport,
}

/// The declaration of a counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counter {
    /// Its key. That of a per-priority counter is followed by `.N` or `.global`.
    pub name: &'static str,
    /// Where it is read.
    pub source: Source,
    /// What it is called there.
    pub kernel_name: &'static str,
    /// What it counts.
    pub help: &'static str,
}

macro_rules! catalog {
    ($($constant:ident $name:literal $source:ident $kernel_name:literal $help:literal;)*) => {
        $(
            #[doc = $help]
            pub const $constant: Counter = Counter {
                name: $name,
                source: Source::$source,
                kernel_name: $kernel_name,
                help: $help,
            };
        )*
        /// Every counter, in the order that they are shown.
        pub const ALL: &[Counter] = &[$($constant),*];
    };
}

catalog! {
    RX_BYTES "rx_bytes" Priority "rx_*_bytes" "Bytes received";
    TX_BYTES "tx_bytes" Priority "tx_*_bytes" "Bytes sent";
    RX_PACKETS "rx_packets" Priority "rx_*_packets" "Packets received";
    TX_PACKETS "tx_packets" Priority "tx_*_packets" "Packets sent";
    RX_PAUSE "rx_pause_frames" Priority "rx_*_pause" "Pause frames from the switch";
    RX_PAUSE_US "rx_pause_us" Priority "rx_*_pause_duration" "Time that the switch paused this port";
    TX_PAUSE "tx_pause_frames" Priority "tx_*_pause" "Pause frames sent to the switch";
    TX_PAUSE_US "tx_pause_us" Priority "tx_*_pause_duration" "Time that this port paused the switch";
    DISCARDS "rx_discards" Priority "rx_*_discards" "Packets dropped for lack of receive buffer";
    HOST_DISCARDS "rx_host_discards" Priority "rx_*_buf_discard" "Packets dropped for lack of buffer towards the host";
    CONGESTION_DISCARDS "rx_congestion_discards" Priority "rx_*_cong_discard" "Packets dropped for congestion towards the host";
    HOST_MARKS "rx_host_marks" Priority "rx_*_marked" "Packets that the NIC marked for congestion towards the host";

    RDMA_RX_BYTES "rdma_rx_bytes" Port "rx_vport_rdma_unicast_bytes" "RDMA bytes received, without those of VFs";
    RDMA_TX_BYTES "rdma_tx_bytes" Port "tx_vport_rdma_unicast_bytes" "RDMA bytes sent, without those of VFs";
    PORT_RX_PAUSE "port_rx_pause_frames" Port "rx_pause_ctrl_phy" "Pause frames of any kind from the switch";
    PORT_TX_PAUSE "port_tx_pause_frames" Port "tx_pause_ctrl_phy" "Pause frames of any kind sent to the switch";
    PORT_DISCARDS "port_rx_discards" Port "rx_discards_phy" "Packets of any priority dropped for lack of buffer";
    CRC_ERRORS "crc_errors" Port "rx_crc_errors_phy" "Frames that arrived damaged";
    STORM_WARNINGS "pause_storm_warnings" Port "tx_pause_storm_warning_events" "Receive stalls that came near the stall timeout";
    STORM_ERRORS "pause_storm_errors" Port "tx_pause_storm_error_events" "Receive stalls after which the NIC stopped sending pause";
    LINK_DOWNS "link_downs" Port "link_down_events_phy" "Times that the link went down";

    ECN_MARKS "ecn_marks" Rdma "np_ecn_marked_roce_packets" "RoCE packets that arrived with an ECN mark";
    CNP_SENT "cnp_sent" Rdma "np_cnp_sent" "CNPs sent in answer to marks";
    CNP_HANDLED "cnp_handled" Rdma "rp_cnp_handled" "CNPs that slowed a flow";
    CNP_IGNORED "cnp_ignored" Rdma "rp_cnp_ignored" "CNPs that arrived and were not acted on";
    ICRC_ERRORS "icrc_errors" Rdma "rx_icrc_encapsulated" "RoCE packets with a bad checksum";

    OUT_OF_SEQUENCE "out_of_sequence" Transport "out_of_sequence" "Packets that arrived out of order";
    DUPLICATES "duplicate_requests" Transport "duplicate_request" "Requests that arrived again";
    SEQUENCE_NAKS "sequence_naks" Transport "packet_seq_err" "Times that a peer reported a missing packet";
    IMPLIED_NAKS "implied_naks" Transport "implied_nak_seq_err" "Missing responses implied by a later one";
    ACK_TIMEOUTS "ack_timeouts" Transport "local_ack_timeout_err" "Retransmissions after no acknowledgement came";
    RETRIES_EXCEEDED "retries_exceeded" Transport "req_transport_retries_exceeded" "Requests that failed after their last retry";
    RETRANSMISSIONS "adaptive_retransmissions" Transport "roce_adp_retrans" "Adaptive retransmissions";
    ADAPTIVE_TIMEOUTS "adaptive_timeouts" Transport "roce_adp_retrans_to" "Timeouts reached through adaptive retransmission";
    SLOW_RESTARTS "slow_restarts" Transport "roce_slow_restart" "Uses of slow restart";
    SLOW_RESTART_CNPS "slow_restart_cnps" Transport "roce_slow_restart_cnps" "CNPs that slow restart generated";
    OUT_OF_BUFFER "no_receive_posted" Transport "out_of_buffer" "Messages for which the application had posted no receive";
    RNR_NAKS "rnr_naks" Transport "rnr_nak_retry_err" "Times that a peer's application had posted no receive";
}

/// What follows the name of a per-priority counter.
pub const LANES: [&str; 9] = ["0", "1", "2", "3", "4", "5", "6", "7", GLOBAL];
/// The lane of global pause, which stops every priority.
pub const GLOBAL: &str = "global";
/// What the keys of a congestion-control algorithm's counters start with: `cc.SLOT.NAME`.
pub const ALGORITHM: &str = "cc.";

impl Counter {
    /// The key of a per-priority counter.
    pub fn on(&self, lane: impl std::fmt::Display) -> String {
        format!("{}.{lane}", self.name)
    }

    /// Each key that it can have, with the kernel's name for that.
    pub fn keys(&self) -> Vec<(String, String)> {
        if self.source != Source::Priority {
            return vec![(self.name.into(), self.kernel_name.into())];
        }
        let key = |lane| {
            let prefix = if lane == GLOBAL { "" } else { "prio" };
            let kernel_name = self.kernel_name.replace('*', &format!("{prefix}{lane}"));
            (self.on(lane), kernel_name)
        };
        LANES.map(key).into()
    }
}

/// The declaration of a key. An algorithm's counters have none.
pub fn find(key: &str) -> Option<&'static Counter> {
    let name = key.split('.').next()?;
    ALL.iter().find(|counter| counter.name == name)
}

/// Values in the order that they are shown.
pub fn in_order(values: &BTreeMap<String, u64>) -> Vec<(&str, u64)> {
    let mut values: Vec<_> = values.iter().map(|(key, &value)| (&**key, value)).collect();
    let place = |key| ALL.iter().position(|counter| Some(counter) == find(key));
    values.sort_by_cached_key(|&(key, _)| place(key).unwrap_or(ALL.len()));
    values
}
