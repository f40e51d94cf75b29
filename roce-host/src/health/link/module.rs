//! `module-limits`: a module's sensors against its own limits.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Code, Exam, Finding, LinkFacts, REPLACE, RESEAT, Severity};
use crate::Device;

/// -30 dBm. A link that is up does not use a lane that is this dark.
const DARK_MW: f64 = 0.001;

/// What is in a port's cage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Module {
    /// What carries the signal.
    pub kind: ModuleKind,
    /// The length of a cable.
    pub metres: Option<f64>,
    /// Its temperature.
    pub celsius: Option<Gauge>,
    /// The light that each lane receives, in milliwatts.
    pub rx_mw: Option<Gauge>,
    /// The light that each lane sends, in milliwatts.
    pub tx_mw: Option<Gauge>,
}

/// What carries a link's signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ModuleKind {
    /// A copper cable with no electronics.
    Copper,
    /// A cable with electronics or optics in its ends.
    ActiveCable,
    /// A module that takes a separate fibre.
    Optical,
    /// Anything else.
    Other,
}

/// A module's sensor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gauge {
    /// One value, or one for each lane.
    pub values: Vec<f64>,
    /// The limits beyond which the module raises an alarm.
    pub alarm: Option<Limits>,
    /// The limits beyond which it warns.
    pub warning: Option<Limits>,
}

/// The range that a module allows.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Limits {
    /// The least value.
    pub low: f64,
    /// The greatest value.
    pub high: f64,
}

impl Limits {
    /// From a high and a low limit. A module without limits has zeros, or whatever else, there.
    fn new(pair: &[f64]) -> Option<Self> {
        let &[high, low] = pair.first_chunk()?;
        (low < high).then_some(Self { low, high })
    }
}

impl Gauge {
    /// `limits` run high alarm, low alarm, high warning, low warning. A sensor that the module
    /// lacks reads 0 and has no limits.
    pub(super) fn new(values: Vec<f64>, limits: &[f64]) -> Option<Self> {
        let gauge = Self {
            values,
            alarm: Limits::new(limits),
            warning: limits.get(2..).and_then(Limits::new),
        };
        (gauge.alarm.is_some() || gauge.values.iter().any(|&value| value != 0.0)).then_some(gauge)
    }
}

impl Module {
    pub(super) fn new(kind: ModuleKind, metres: f64) -> Self {
        Self {
            kind,
            // An optical module cannot know how long its fibre is.
            metres: (metres > 0.0 && kind != ModuleKind::Optical).then_some(metres),
            celsius: None,
            rx_mw: None,
            tx_mw: None,
        }
    }

    /// A sentence on the light that it receives.
    pub(super) fn light(&self) -> Option<String> {
        let lanes = Vec::from_iter(self.rx_mw.as_ref()?.values.iter().map(|&mw| dbm(mw)));
        Some(format!("The module receives {}.", lanes.join(", ")))
    }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(metres) = self.metres {
            write!(f, "{metres} m ")?;
        }
        f.write_str(match self.kind {
            ModuleKind::Copper => "copper",
            ModuleKind::ActiveCable => "active cable",
            ModuleKind::Optical => "optical module",
            ModuleKind::Other => "module",
        })
    }
}

fn dbm(milliwatts: f64) -> String {
    format!("{:.1} dBm", 10.0 * milliwatts.max(0.0001).log10())
}

#[derive(Clone, Copy, PartialEq)]
enum Sensor {
    Temperature,
    Received,
    Sent,
}

/// A value beyond a limit.
struct Excess {
    sensor: Sensor,
    severity: Severity,
    message: String,
    evidence: String,
}

impl Sensor {
    fn show(self, value: f64) -> String {
        match self {
            Self::Temperature => format!("{value:.0} C"),
            _ => dbm(value),
        }
    }

    fn excess(self, gauge: &Gauge, lane: usize, value: f64) -> Option<Excess> {
        let is_absent = match self {
            Self::Temperature => value == 0.0,
            _ => value <= DARK_MW,
        };
        let levels = [
            (Severity::Fault, "alarm", gauge.alarm),
            (Severity::Warning, "warning", gauge.warning),
        ];
        let beyond = |(severity, level, limits): (_, _, Option<Limits>)| match limits? {
            Limits { low, .. } if value < low => Some((severity, level, "low", low)),
            Limits { high, .. } if value > high => Some((severity, level, "high", high)),
            _ => None,
        };
        let found = levels.into_iter().find_map(beyond).filter(|_| !is_absent);
        let (severity, level, side, limit) = found?;
        let (value, limit) = (self.show(value), self.show(limit));
        let message = match self {
            Self::Temperature => format!("the module is at {value}"),
            Self::Received => format!("lane {lane} receives {value}"),
            Self::Sent => format!("lane {lane} sends {value}"),
        };
        Some(Excess {
            sensor: self,
            severity,
            evidence: format!("The module's {side} {level} limit is {limit}, and {message}."),
            message: format!("{message}, too {side}"),
        })
    }
}

pub(super) fn judge(exam: &Exam, port: &Device, facts: &LinkFacts) {
    // `link-down` tells of a dark module.
    let Some(module) = facts.module.as_ref().filter(|_| facts.is_up) else {
        return;
    };
    let mut excesses = Vec::new();
    for (sensor, gauge) in [
        (Sensor::Temperature, &module.celsius),
        (Sensor::Received, &module.rx_mw),
        (Sensor::Sent, &module.tx_mw),
    ] {
        let Some(gauge) = gauge else { continue };
        let lanes = gauge.values.iter().enumerate();
        excesses.extend(lanes.filter_map(|(lane, &value)| sensor.excess(gauge, lane, value)));
    }
    excesses.sort_by_key(|excess| std::cmp::Reverse(excess.severity));
    let Some(worst) = excesses.first() else {
        return;
    };
    let finding = Finding::new(
        worst.severity,
        Code::ModuleLimits,
        &port.name,
        &worst.message,
    );
    let finding = match worst.sensor {
        Sensor::Temperature => finding.fix("Check the fans and the airflow over the cage."),
        Sensor::Received => finding
            .fix(RESEAT)
            .fix("Check the module at the other end."),
        Sensor::Sent => finding,
    };
    let evidence = excesses.iter().map(|excess| &excess.evidence);
    exam.find(evidence.fold(finding.fix(REPLACE), Finding::evidence));
}
