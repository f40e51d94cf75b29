//! What firmware holds for one physical port.

use mlxreg_sys::reg::{qpts, roce_accl};
use serde::{Deserialize, Serialize};

use super::buffers::Kept;
use super::congestion::Congestion;
use super::{Buffers, Counters, Dcbx, Flow, Phy, Traffic, TrafficClass, accl, ppcc};

/// The largest frame, headers included.
pub const MAX_MTU: u32 = 10_000;

/// One physical port, which is one PCI function.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Port {
    pub settings: Settings,
    pub link: Link,
    #[serde(default, skip_serializing_if = "super::counters::is_default")]
    pub phy: Phy,
    /// What firmware goes on choosing of buffers that software has partly taken.
    #[serde(default)]
    pub(super) kept: Kept,
    /// Without what the present traffic has added: see [`Port::counters_now`].
    pub counters: Counters,
    #[serde(default)]
    pub traffic: Traffic,
    pub statistics: Statistics,
}

/// All that registers and commands configure on a port. The default is the factory state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    /// As in QPTS: 1 PCP, 2 DSCP.
    pub trust: u32,
    pub default_priority: u32,
    /// The priority of each of the 64 DSCPs.
    pub dscp_priority: Vec<u8>,
    /// The traffic class of each priority.
    pub priority_class: [u32; 8],
    pub classes: [TrafficClass; 8],
    pub flow: Flow,
    /// `None` while firmware owns the buffers and sizes them by itself.
    pub buffers: Option<Buffers>,
    /// The netdev's MTU plus 22.
    pub mtu: u32,
    pub dcbx: Dcbx,
    /// In the order of [`roce_accl::OPTIONS`].
    pub accl: [u32; roce_accl::OPTIONS.len()],
    #[serde(default)]
    pub slots: ppcc::Slots,
    /// In the order of [`ppcc::PARAMETERS`].
    pub rtt_parameters: [u32; ppcc::PARAMETERS.len()],
    pub congestion: Congestion,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            trust: qpts::TRUST_PCP,
            default_priority: 0,
            dscp_priority: (0..64).map(|dscp| dscp >> 3).collect(),
            priority_class: [1, 0, 2, 3, 4, 5, 6, 7],
            classes: Default::default(),
            flow: Flow::default(),
            buffers: None,
            mtu: 1522,
            dcbx: Dcbx::default(),
            accl: accl::factory(),
            slots: ppcc::Slots::default(),
            rtt_parameters: ppcc::PARAMETERS.map(|parameter| parameter.default),
            congestion: Congestion::default(),
        }
    }
}

/// The link, and the switch at its other end.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    /// Taken down through PAOS.
    pub disabled: bool,
    pub unplugged: bool,
    /// Why it cannot come up though it has a cable, as PDDR's `monitor_opcode`.
    #[serde(default)]
    pub failure: Option<u16>,
    /// Toggled, with the PHY kept up.
    #[serde(default)]
    pub is_kept_up: bool,
    /// The speed in Mb/s, where the switch offers less than the card.
    #[serde(default)]
    pub mbps: Option<u32>,
    /// How long it takes to come up.
    #[serde(default)]
    pub training_ms: u64,
    /// When training ends, in milliseconds since the epoch.
    pub ready_at_ms: u64,
    /// The PFC priorities that the switch advertises through DCBX.
    pub peer_pfc: Option<u8>,
}

impl Link {
    /// Whether there is carrier now.
    pub fn is_up(&self) -> bool {
        (!self.disabled || self.is_kept_up)
            && !self.unplugged
            && self.failure.is_none()
            && crate::now_ms() >= self.ready_at_ms
    }
}

/// What has been asked of a port. A reset keeps these.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Statistics {
    /// Register accesses and congestion commands.
    pub commands: u64,
    /// Those that asked for a change, granted or not. Clearing counters is one.
    pub writes: u64,
    /// How often an enabled port was taken down.
    pub link_drops: u64,
    /// How often the driver turned the carrier off to replace its queues.
    #[serde(default)]
    pub interruptions: u64,
}
