//! Names the likely cause of slow RoCE from settings and from what the counters did. It does no I/O.
//!
//! ```
//! use std::time::Duration;
//! use roce_host::diagnosis::{self, SwitchEvidence, Verdict};
//! use roce_host::{Host, Selection};
//!
//! # let directory = tempfile::tempdir()?;
//! let (host, ports) = (Host::simulated(&directory)?, Selection::all());
//! let moved = host.observe(&ports, Duration::from_millis(10))?;
//! let found = diagnosis::diagnose(&host.inspect(&ports, false)?, &moved, &SwitchEvidence::default())?;
//! assert_eq!(found.verdict, Verdict::Idle);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod classification;
mod congestion;
mod loss;
mod past;
mod port;
mod stall;
mod summary;
mod switch;
mod symptoms;

pub use past::diagnose_past;
#[cfg(feature = "cli")]
pub(crate) use port::HEAVY_PAUSE;
use port::Port;
use roce_switch::counters::PortCounters;
pub use roce_switch::counters::SwitchCounters;
use serde::Serialize;
use switch::Switch;

use crate::check::{self, Query};
use crate::counters::Interval;
use crate::health::{self, Severity};
use crate::history::Stretch;
use crate::{Inspection, Result};

/// What was found on a host.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Diagnosis {
    /// The gravest of the ports' verdicts.
    pub verdict: Verdict,
    /// How long the counters were watched.
    pub seconds: f64,
    /// Each host port, and any switch port that is not paired with one.
    pub ports: Vec<PortDiagnosis>,
    /// What is wrong with the node whatever its traffic, once [`Diagnosis::with_health`] has added it.
    /// Of the past, it has the rails that were gone, down or slow.
    pub health: Vec<health::Finding>,
}

impl Diagnosis {
    /// Adds the findings of [`crate::Host::health`]. A fault among them is a fault here.
    pub fn with_health(mut self, health: &health::Health) -> Self {
        self.add_health(health.findings.clone());
        self
    }

    fn add_health(&mut self, findings: Vec<health::Finding>) {
        self.health = findings;
        // Whether the settings match a profile is not what a diagnosis is asked.
        let counts = |it: &&health::Finding| {
            it.counts_as(Severity::Unknown) && it.code != health::Code::OutOfReach
        };
        for finding in self.health.iter().filter(counts) {
            let is_fault = finding.severity == Severity::Fault;
            let verdict = if is_fault {
                Verdict::Faults
            } else {
                Verdict::Unknown
            };
            self.verdict = self.verdict.max(verdict);
            for port in self
                .ports
                .iter_mut()
                .filter(|port| is_fault && port.device == finding.device)
            {
                port.verdict = verdict;
                port.faults.push(finding.code);
                // A fix that fits the marking to settings that have drifted would save the drift.
                let misled = port
                    .findings
                    .iter_mut()
                    .filter(|it| it.code == classification::CODE);
                for own in misled.filter(|_| finding.code == health::Code::Drift) {
                    own.fix.clone_from(&finding.fix);
                }
            }
        }
    }
}

/// The outcome in one word, the gravest last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// No RoCE traffic moved. That is not enough evidence, and it is not health.
    #[default]
    Idle,
    /// RoCE traffic moved, and nothing was found.
    Clear,
    /// The counters could not be read, or were reset.
    Unknown,
    /// There are findings.
    Faults,
}

/// What was found on one port.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct PortDiagnosis {
    /// The host's netdev, or a switch port.
    pub device: String,
    /// This port alone.
    pub verdict: Verdict,
    /// The priority that should carry RoCE.
    pub priority: Option<u8>,
    /// The traffic that was seen, in a few words.
    pub traffic: String,
    /// Causes come before their effects.
    pub findings: Vec<Finding>,
    /// The codes of its faults in [`Diagnosis::health`].
    pub faults: Vec<health::Code>,
    /// What cannot be concluded from this evidence.
    pub limits: Vec<String>,
}

/// A likely cause.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// A stable name, such as `pause-storm`.
    pub code: &'static str,
    /// What is at fault: `PFC`, `ECN/DCQCN`, `RTT control`, `classification`, `path` or `link`.
    pub mechanism: &'static str,
    /// The cause, in a sentence.
    pub cause: String,
    /// The counters and settings that point to it.
    pub evidence: Vec<String>,
    /// The commands that would confirm it.
    pub confirm: Vec<String>,
    /// What to do, the likeliest first.
    pub fix: Vec<String>,
    /// When it showed, if it is from the history.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seen: Option<Seen>,
}

/// When a finding showed in recorded time.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Seen {
    /// From its first period to its last.
    #[serde(flatten)]
    pub stretch: Stretch,
    /// How long those periods lasted together.
    pub seconds: f64,
    /// The time that its evidence is from.
    pub evidence: Stretch,
}

impl Finding {
    fn new(code: &'static str, mechanism: &'static str, cause: impl Into<String>) -> Self {
        Self {
            code,
            mechanism,
            cause: cause.into(),
            evidence: Vec::new(),
            confirm: Vec::new(),
            fix: Vec::new(),
            seen: None,
        }
    }

    fn evidence(mut self, facts: impl IntoIterator<Item = Option<String>>) -> Self {
        self.evidence.extend(facts.into_iter().flatten());
        self
    }

    fn confirm(mut self, command: impl Into<String>) -> Self {
        self.confirm.push(command.into());
        self
    }

    fn fix(mut self, advice: impl Into<String>) -> Self {
        self.fix.push(advice.into());
        self
    }
}

impl PortDiagnosis {
    fn has(&self, code: &str) -> bool {
        self.findings.iter().any(|finding| finding.code == code)
    }
}

/// The switch's counters, and which of its ports each host port is cabled to.
#[derive(Clone, Debug, Default)]
pub struct SwitchEvidence {
    /// May be empty.
    pub counters: SwitchCounters,
    /// Its `ports`, `hostname` and `cable_length_m` are used.
    pub cabling: check::Options,
}

/// Each host port with its switch port, and the switch port that none is paired with.
struct Pairs<'a> {
    ports: Vec<(crate::Port<'a>, Option<&'a PortCounters>)>,
    unpaired: Option<&'a PortCounters>,
}

impl SwitchEvidence {
    /// Refuses what [`diagnose`] would, so that no long measurement is wasted.
    pub fn validate(&self, host: &Inspection) -> Result<()> {
        self.pair(host).map(drop)
    }

    fn pair<'a>(&'a self, host: &'a Inspection) -> Result<Pairs<'a>> {
        let Self { counters, cabling } = self;
        let snapshot = &host.snapshot;
        let hosts: Vec<_> = (host.each_port())
            .map(|(record, _)| snapshot.view(record))
            .collect();
        cabling.validate(&hosts)?;
        let find = |choice: Option<&check::PortChoice>| {
            let hostname = choice.and_then(|choice| choice.hostname.as_deref());
            let query = Query {
                hostname: hostname.or(cabling.hostname.as_deref()),
                port: choice.map(|choice| &*choice.port),
            };
            (!counters.is_empty())
                .then(|| counters.port(query))
                .transpose()
        };
        let mut ports = Vec::new();
        for &port in &hosts {
            // One cable has one host end, so a choice without a device fits only a single port.
            let choice = cabling.choice(port);
            let is_named = hosts.len() == 1 || choice.is_some_and(|choice| choice.device.is_some());
            ports.push((port, if is_named { find(choice)? } else { None }));
        }
        let unpaired = match ports.iter().all(|(_, other_end)| other_end.is_none()) {
            true => find(cabling.ports.first())?,
            false => None,
        };
        Ok(Pairs { ports, unpaired })
    }
}

/// Judges each inspected port by what moved on it and, where that is given, on its switch port.
pub fn diagnose(host: &Inspection, moved: &Interval, switch: &SwitchEvidence) -> Result<Diagnosis> {
    let pairs = switch.pair(host)?;
    let paired = pairs
        .ports
        .into_iter()
        .zip(&host.ports)
        .map(|((settings, other_end), facts)| {
            let port = Port::new(settings, facts, moved, switch.cabling.cable_length_m);
            judge(&port, Switch::new(other_end, port.priority))
        });
    let ports: Vec<_> = paired
        .chain(pairs.unpaired.map(switch::judge_alone))
        .collect();
    Ok(Diagnosis {
        health: Vec::new(),
        verdict: ports
            .iter()
            .map(|port| port.verdict)
            .max()
            .unwrap_or_default(),
        seconds: moved.seconds,
        ports,
    })
}

fn judge(port: &Port, switch: Switch) -> PortDiagnosis {
    let mut found = PortDiagnosis {
        device: port.settings.name().into(),
        priority: Some(port.priority),
        traffic: port.describe_traffic(),
        ..PortDiagnosis::default()
    };
    // A later rule keeps quiet about what an earlier finding explains.
    for rule in [
        loss::link,
        stall::this_host,
        stall::the_switch,
        classification::wrong_priority,
        loss::discards,
        congestion::notification_point,
        congestion::reaction_point,
        congestion::heavy_pause,
        loss::on_the_path,
    ] {
        rule(port, switch, &mut found);
    }
    switch.add_findings(port.sends_rdma(), &mut found);
    found.limits.extend(port.limits());
    found.verdict = match () {
        () if !found.findings.is_empty() => Verdict::Faults,
        () if !port.is_known() => Verdict::Unknown,
        () if port.is_busy() => Verdict::Clear,
        () => Verdict::Idle,
    };
    if found.verdict == Verdict::Clear && !switch.is_given() {
        let remedy = if port.is_recorded {
            ""
        } else {
            ": add --switch-counters"
        };
        (found.limits).push(format!(
            "Drops and pause inside the fabric do not show on a host{remedy}."
        ));
    }
    found
}
