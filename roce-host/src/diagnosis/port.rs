//! The evidence about one host port.

use crate::check::shell_word;
use crate::counters::catalog::{self, ALGORITHM, Counter};
use crate::counters::{Interval, Moved, Stall, units};
use crate::settings::ppcc::DCQCN_SLOT;
use crate::{PortFacts, keys};

/// Bytes per second below which a flow is only chatter: 1 Mbit/s.
pub const BUSY: f64 = 125_000.0;

/// The share of the time from which pause is more than the odd burst.
pub const HEAVY_PAUSE: f64 = 0.05;

/// As many pause frames each second stand in where firmware keeps no durations.
pub const HEAVY_FRAMES: f64 = 1000.0;

/// So many RDMA events cannot have come without any traffic.
pub const MANY_ARRIVALS: u64 = 100;

pub struct Port<'a> {
    pub settings: crate::Port<'a>,
    pub facts: &'a PortFacts,
    /// The priority that should carry RoCE.
    pub priority: u8,
    /// The real length of the cable, if a person gave it.
    pub cable_m: Option<u32>,
    /// Whether its time is over, so that no more evidence can be had.
    pub is_recorded: bool,
    own: Option<&'a Moved>,
    rdma: Option<&'a Moved>,
    functions: Vec<&'a Moved>,
}

/// Pause in one direction, on the RoCE priority or on the whole link.
#[derive(Clone, Copy, Default)]
pub struct Pause {
    pub frames_per_second: f64,
    /// The part of the time that was spent paused.
    pub share: f64,
}

impl Pause {
    pub fn is_heavy(self) -> bool {
        self.share >= HEAVY_PAUSE || (self.share == 0.0 && self.frames_per_second >= HEAVY_FRAMES)
    }
}

impl std::fmt::Display for Pause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (share, frames) = (
            units::percent(self.share),
            units::count(self.frames_per_second),
        );
        write!(f, "{share} of the time ({frames} frames/s)")
    }
}

impl<'a> Port<'a> {
    pub fn new(
        settings: crate::Port<'a>,
        facts: &'a PortFacts,
        moved: &'a Interval,
        cable_m: Option<u32>,
    ) -> Self {
        let device = settings.device();
        let is_function = |rdma: &&Moved| rdma.device.is_virtual() && rdma.device.uses(device);
        let mut port = Self {
            settings,
            facts,
            priority: 0,
            cable_m,
            is_recorded: false,
            own: moved.of(device),
            rdma: moved.rdma_of(device),
            functions: moved.devices.iter().filter(is_function).collect(),
        };
        let marked = port.marked_priorities();
        let rank = |&priority: &u8| {
            (
                port.bytes_on(priority) as u64,
                marked.contains(&priority),
                !priority,
            )
        };
        port.priority = port
            .roce_priorities()
            .into_iter()
            .max_by_key(rank)
            .unwrap_or(0);
        port
    }

    pub fn recorded(self) -> Self {
        Self {
            is_recorded: true,
            ..self
        }
    }

    /// Where the host's settings send RoCE.
    fn marked_priorities(&self) -> Vec<u8> {
        let senders = self.settings.senders();
        (senders.iter())
            .filter_map(|sender| self.settings.priority_of(sender.dscp()))
            .collect()
    }

    /// Where RoCE is meant to be: under PFC if there is any, or else where it is sent. Priority 0
    /// alone is what an unconfigured host gives, where each program may choose its own.
    pub fn roce_priorities(&self) -> Vec<u8> {
        let lossless: Vec<u8> = self.settings.pfc().unwrap_or_default().iter().collect();
        let marked = self.marked_priorities();
        match () {
            () if !lossless.is_empty() => lossless,
            () if marked.iter().any(|&priority| priority != 0) => marked,
            () => (0..8).collect(),
        }
    }

    /// The netdev, as a word of a command.
    pub fn name(&self) -> String {
        shell_word(self.settings.name())
    }

    /// How much a counter of the port or of its RDMA device rose. VFs add their transport counters.
    pub fn rise(&self, counter: Counter) -> Option<u64> {
        let of = |moved: &Moved| moved.get(counter.name);
        match counter.source {
            catalog::Source::Priority => self.own?.get(&counter.on(self.priority)),
            catalog::Source::Port => of(self.own?),
            catalog::Source::Rdma => of(self.rdma?),
            catalog::Source::Transport => (self.rdma.iter().chain(&self.functions))
                .filter_map(|moved| of(moved))
                .reduce(u64::saturating_add),
        }
    }

    pub fn rose(&self, counter: Counter) -> bool {
        self.rise(counter).is_some_and(|rise| rise > 0)
    }

    /// "name +N", if the counter is known.
    pub fn quote(&self, counter: Counter) -> Option<String> {
        let key = match counter.source {
            catalog::Source::Priority => counter.on(self.priority),
            _ => counter.name.into(),
        };
        self.rise(counter).map(|rise| format!("{key} +{rise}"))
    }

    /// Those of the counters that are known, on one line.
    pub fn quote_all(&self, counters: &[Counter]) -> Option<String> {
        let quotes: Vec<_> = counters
            .iter()
            .filter_map(|&counter| self.quote(counter))
            .collect();
        (!quotes.is_empty()).then(|| quotes.join(", "))
    }

    /// The rate of one of the port's own counters.
    pub fn rate(&self, key: &str) -> Option<f64> {
        self.own?.rate(key)
    }

    /// Bytes per second in both directions.
    pub fn bytes_on(&self, priority: u8) -> f64 {
        let rate = |counter: Counter| self.rate(&counter.on(priority)).unwrap_or(0.0);
        rate(catalog::RX_BYTES) + rate(catalog::TX_BYTES)
    }

    /// The switch's pause of this port.
    pub fn paused(&self) -> Pause {
        self.pause(Stall::Switch)
    }

    /// This port's pause of the switch.
    pub fn pausing(&self) -> Pause {
        self.pause(Stall::Host)
    }

    pub fn is_stalled(&self, side: Stall) -> bool {
        self.own.is_some_and(|own| own.is_stalled(side))
    }

    /// A priority at a standstill carries no traffic, so it counts before the busiest.
    fn pause(&self, side: Stall) -> Pause {
        let (frames, time) = side.pause();
        let stalled = self.own.and_then(|own| own.stalled_lane(side));
        let lane = stalled.map_or_else(|| self.priority.to_string(), str::to_owned);
        let rate = |counter: Counter| {
            let own = self.rate(&counter.on(&lane));
            own.or(self.rate(&counter.on(catalog::GLOBAL)))
                .unwrap_or(0.0)
        };
        Pause {
            frames_per_second: rate(frames),
            share: (rate(time) / 1e6).min(1.0),
        }
    }

    /// Whether it is known that neither PFC nor global pause protects the RoCE priority.
    pub fn is_lossy(&self) -> bool {
        let lacks_pfc = self
            .settings
            .get(keys::PFC)
            .known()
            .is_some_and(|pfc| !pfc.contains(self.priority));
        lacks_pfc && self.settings.pause().is_some_and(|(_, sends)| !sends)
    }

    /// Whether DCQCN is off and a programmable algorithm, which goes by round-trip time, is on.
    pub fn is_rtt_controlled(&self) -> bool {
        let is =
            |slot: u32, on: bool| self.settings.get(keys::CC_SLOT.at(slot)).known() == Some(on);
        is(DCQCN_SLOT, false) && (0..DCQCN_SLOT).any(|slot| is(slot, true))
    }

    pub fn routes_adaptively(&self) -> bool {
        self.settings.get(keys::ACCL_ADAPTIVE_ROUTING).known() == Some(true)
    }

    /// The algorithms' counters that rose.
    pub fn quote_algorithms(&self) -> Option<String> {
        let quotes: Vec<_> = (self.own?.moved.iter())
            .filter(|&(key, &rise)| key.starts_with(ALGORITHM) && rise > 0)
            .map(|(key, rise)| format!("{key} +{rise}"))
            .collect();
        (!quotes.is_empty()).then(|| quotes.join(", "))
    }

    pub fn sends_rdma(&self) -> bool {
        self.rate(catalog::RDMA_TX_BYTES.name) >= Some(BUSY)
            && self.rate(&catalog::TX_BYTES.on(self.priority)) >= Some(BUSY)
    }

    fn has_rdma_traffic(&self) -> bool {
        let bytes = [catalog::RDMA_RX_BYTES, catalog::RDMA_TX_BYTES];
        bytes
            .iter()
            .any(|counter| self.rate(counter.name) >= Some(BUSY))
    }

    /// Priority 0 carries everything else too, so there only the RDMA byte count tells.
    pub fn is_busy(&self) -> bool {
        self.bytes_on(self.priority) >= BUSY && (self.priority != 0 || self.has_rdma_traffic())
    }

    /// The driver reports 0 for what firmware hides from it, as a restricted DPU does.
    pub fn hides_counters(&self) -> bool {
        let arrivals = [
            catalog::ECN_MARKS,
            catalog::CNP_HANDLED,
            catalog::OUT_OF_SEQUENCE,
        ];
        let is_alone = self.rdma.is_some_and(|rdma| rdma.device.ports.len() == 1);
        is_alone
            && arrivals
                .iter()
                .any(|&counter| self.rise(counter) >= Some(MANY_ARRIVALS))
            && (0..8).all(|priority| self.bytes_on(priority) == 0.0)
    }

    /// Whether the counters that every port has were read, and those of its RDMA device.
    pub fn is_known(&self) -> bool {
        let has_rdma = self.settings.rdma().is_some();
        self.rise(catalog::RX_BYTES).is_some()
            && !self.hides_counters()
            && (!has_rdma || self.rdma.is_some_and(|rdma| !rdma.moved.is_empty()))
    }

    pub fn describe_traffic(&self) -> String {
        let rate = |counter: Counter| self.rate(&counter.on(self.priority)).map(units::bit_rate);
        match (rate(catalog::RX_BYTES), rate(catalog::TX_BYTES)) {
            _ if self.facts.link_up == Some(false) => "the link is down".into(),
            (Some(rx), Some(tx)) => format!("priority {}: {rx} in, {tx} out", self.priority),
            _ => "the traffic is not known".into(),
        }
    }

    /// What is missing from the evidence.
    pub fn limits(&self) -> Vec<String> {
        let sources = || self.own.iter().chain(&self.rdma);
        let mut limits: Vec<_> = sources()
            .flat_map(|moved| &moved.unreadable)
            .map(|why| format!("Some counters were not read: {why}."))
            .collect();
        if self.hides_counters() {
            limits.push("RDMA packets arrived while the port's own counters stood still: firmware hides those from this host.".into());
        }
        if self.own.is_none() {
            limits.push("The readings do not cover this port.".into());
        }
        if sources().any(|moved| !moved.unknown.is_empty()) {
            limits.push(
                "Some counters were reset, appeared or vanished meanwhile, and are left out."
                    .into(),
            );
        }
        let capacity = self
            .facts
            .speed_mbps
            .map_or(0.0, |mbps| f64::from(mbps) * BUSY);
        if self.is_busy() && self.bytes_on(self.priority) < capacity / 10.0 {
            limits.push("The load was under a tenth of the link's speed, and faults of PFC and ECN show only under congestion.".into());
        }
        if self.is_busy() && self.priority == 0 {
            limits.push("The host's settings leave RoCE on priority 0 with all other traffic. Whether the switch expects that is for `roce-host check` to tell.".into());
        }
        if !self.is_busy() && !self.has_rdma_traffic() && self.bytes_on(0) >= BUSY {
            limits.push(match self.facts.virtual_functions {
                0 => "The traffic on priority 0 is not RDMA.".into(),
                _ => "The traffic on priority 0 may be RoCE from VFs, which the port's RDMA byte count leaves out: see `roce-host show --vfs`.".into(),
            });
        }
        if self.functions.len() < self.facts.virtual_functions {
            limits.push(match self.is_recorded {
                true => "The VFs' retransmissions are not recorded.".into(),
                false => "The VFs' retransmissions are not included: add --vfs.".into(),
            });
        }
        if self.rdma.is_some_and(|rdma| rdma.device.ports.len() > 1) {
            limits.push("ECN, CNP and retransmission counters cover the whole bond.".into());
        }
        limits
    }
}
