//! Things that go wrong with a cable, a module or a card, and that `health` should find.

use serde::{Deserialize, Serialize};

use super::{Card, Phy};

/// One of the driver's health reporters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reporter {
    Fw,
    FwFatal,
    Vnic,
    Tx,
    Rx,
}

impl Reporter {
    pub const ALL: [Self; 5] = [Self::Fw, Self::FwFatal, Self::Vnic, Self::Tx, Self::Rx];

    /// As `devlink health` shows it.
    pub fn name(self) -> &'static str {
        ["fw", "fw_fatal", "vnic", "tx", "rx"][self as usize]
    }
}

/// What a reporter has seen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub is_in_error: bool,
    pub errors: u64,
    pub recoveries: u64,
}

/// A bad state of one port. It lasts until the faults are cleared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Condition {
    Unplugged,
    /// The link is down, for this `monitor_opcode` of PDDR.
    NoLink(u16),
    /// The link has come up at this many Gb/s.
    SpeedGbps(u16),
    /// Firmware complains of a link on which FEC corrects one bit in a million.
    BadSignal,
    /// One bit in 10^10 has got past FEC.
    Errors,
    /// FEC has corrected one bit in 10^4.
    CorrectedErrors,
    /// The link has dropped and come back this often.
    Flaps(u16),
    /// The first lane receives less light than the module's alarm limit.
    DimModule,
    HotModule,
    HotCard,
    ReporterError(Reporter),
}

impl Condition {
    pub(super) fn parse(word: &str, value: &str) -> Option<Self> {
        let number = value.parse().ok().filter(|&number| number > 0);
        let named = |reporter: &Reporter| reporter.name() == value;
        match (word, value) {
            ("unplugged", "") => Some(Self::Unplugged),
            ("no-link", _) => number.map(Self::NoLink),
            ("speed-gbps", "10" | "25" | "40" | "50" | "100" | "200" | "400") => {
                number.map(Self::SpeedGbps)
            }
            ("bad-signal", "") => Some(Self::BadSignal),
            ("errors", "") => Some(Self::Errors),
            ("corrected-errors", "") => Some(Self::CorrectedErrors),
            ("flaps", _) => number.map(Self::Flaps),
            ("dim-module", "") => Some(Self::DimModule),
            ("hot-module", "") => Some(Self::HotModule),
            ("hot-card", "") => Some(Self::HotCard),
            ("reporter-error", _) => Reporter::ALL
                .into_iter()
                .find(named)
                .map(Self::ReporterError),
            _ => None,
        }
    }
}

impl Card {
    /// Puts a port in a condition.
    pub fn set_condition(&mut self, port: usize, condition: Condition) {
        self.faults.push((Some(port), condition.into()));
        // Rates need some time behind them.
        let earlier = &mut self.ports[port].counters.phy.earlier_seconds;
        *earlier = (*earlier).max(3600);
        let bits = self.received_bits(port);
        let port = &mut self.ports[port];
        let (phy, counters) = (&mut port.phy, &mut port.counters.phy);
        match condition {
            Condition::Unplugged => port.link.unplugged = true,
            Condition::NoLink(opcode) => port.link.failure = Some(opcode),
            Condition::SpeedGbps(gbps) => port.link.mbps = Some(u32::from(gbps) * 1000),
            Condition::BadSignal => {
                phy.status = 15;
                counters.corrected_bits += bits / 1_000_000;
            }
            Condition::Errors => {
                counters.symbol_errors += bits / 10_000_000_000;
                counters.uncorrectable_blocks += bits / 200_000_000_000;
            }
            Condition::CorrectedErrors => counters.corrected_bits += bits / 10_000,
            Condition::Flaps(count) => {
                counters.flaps += u32::from(count);
                port.counters.link_down_events += u32::from(count);
            }
            Condition::DimModule => phy.module.rx[0] = phy.module.rx_limits[1] / 2,
            Condition::HotModule => {
                phy.module.celsius = phy.module.celsius_limits[0].saturating_add(3);
            }
            Condition::HotCard => phy.celsius = phy.critical_celsius + 2,
            Condition::ReporterError(reporter) => {
                let report = &mut port.counters.reports[reporter as usize];
                (report.is_in_error, report.errors) = (true, report.errors + 1);
            }
        }
    }

    /// Gives a port a new cable, and clears the counters that conditions move.
    pub(super) fn repair(&mut self, port: usize) {
        let port = &mut self.ports[port];
        (port.link.unplugged, port.link.failure, port.link.mbps) = (false, None, None);
        port.phy = Phy::default();
        let counters = &mut port.counters;
        counters.link_down_events = counters.link_down_events.saturating_sub(counters.phy.flaps);
        (counters.phy, counters.reports) = Default::default();
    }
}
