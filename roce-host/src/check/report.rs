//! What a check finds.

use serde::Serialize;

/// The result of comparing a host's ports with their other ends.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The host that was checked.
    pub hostname: String,
    /// Whether it is a simulated one.
    pub simulated: bool,
    /// All the ports together.
    pub verdict: Verdict,
    /// One for each physical port.
    pub ports: Vec<PortReport>,
}

impl Report {
    pub(super) fn new(host: &crate::Snapshot, mut ports: Vec<PortReport>) -> Self {
        for port in &mut ports {
            port.findings.sort_by_key(|finding| finding.level);
            port.verdict = port.judge();
        }
        let all = |verdict| ports.iter().all(|port| port.verdict == verdict);
        let verdict = match () {
            () if ports.iter().any(|port| port.verdict == Verdict::Faults) => Verdict::Faults,
            () if all(Verdict::Unknown) => Verdict::Unknown,
            () if all(Verdict::Agree) => Verdict::Agree,
            () => Verdict::Incomplete,
        };
        Self {
            hostname: host.hostname.clone(),
            simulated: host.simulated,
            verdict,
            ports,
        }
    }
}

/// The outcome in one word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// Everything was compared, and nothing is wrong.
    Agree,
    /// Nothing is wrong in what could be compared.
    Incomplete,
    /// There are errors or warnings.
    Faults,
    /// Nothing could be compared.
    #[default]
    Unknown,
}

/// One host port against its other end.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct PortReport {
    /// The host's netdev.
    pub device: String,
    /// The switch port or the peer's port, if it was found.
    pub other_end: Option<String>,
    /// This port alone.
    pub verdict: Verdict,
    /// The packet's path, in order.
    pub path: Vec<Hop>,
    /// The gravest first.
    pub findings: Vec<Finding>,
    /// What could not be compared.
    pub unchecked: Vec<Unchecked>,
    /// One command that fits the host to the switch, if the host is at fault and the input suffices.
    pub fix_all: Option<String>,
}

impl PortReport {
    fn judge(&self) -> Verdict {
        if self
            .findings
            .iter()
            .any(|finding| finding.level != Level::Note)
        {
            Verdict::Faults
        } else if !self.path.iter().any(|hop| hop.status == Status::Ok) {
            Verdict::Unknown
        } else if self.unchecked.is_empty() {
            Verdict::Agree
        } else {
            Verdict::Incomplete
        }
    }

    /// Adds a finding, unless another sender's packet already led to it.
    pub(super) fn add(&mut self, finding: Finding) {
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }

    pub(super) fn cannot_check(&mut self, what: &str, settle: impl Into<String>) {
        let settle = settle.into();
        match self
            .unchecked
            .iter_mut()
            .find(|unchecked| unchecked.settle == settle)
        {
            Some(known) if known.what.iter().any(|known| known == what) => {}
            Some(known) => known.what.push(what.into()),
            None => self.unchecked.push(Unchecked {
                what: vec![what.into()],
                settle,
            }),
        }
    }

    /// Adds a step of the path, marked by the worst of the findings that lie on it.
    pub(super) fn hop(
        &mut self,
        step: &'static str,
        ends: [String; 2],
        compared: bool,
        findings: impl IntoIterator<Item = Finding>,
    ) {
        let mut status = if compared {
            Status::Ok
        } else {
            Status::Unknown
        };
        for finding in findings {
            status = status.min(match finding.level {
                Level::Error => Status::Break,
                Level::Warning => Status::Warning,
                Level::Note => status,
            });
            self.add(finding);
        }
        let [host, other_end] = ends;
        self.path.push(Hop {
            step,
            host,
            other_end,
            status,
        });
    }
}

/// One step of the path, as each end treats it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Hop {
    /// Such as `priority` or `PFC`.
    pub step: &'static str,
    /// What the host does; `?` stands for what is not known.
    pub host: String,
    /// What the switch or the peer does.
    pub other_end: String,
    /// Whether the two fit.
    pub status: Status,
}

/// Whether a step holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Status {
    /// An error lies here.
    Break,
    /// A warning lies here.
    Warning,
    /// One end's value is not known.
    Unknown,
    /// The ends fit.
    Ok,
}

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Level {
    /// RoCE loses packets.
    Error,
    /// RoCE suffers under some conditions.
    Warning,
    /// Worth knowing, and not a fault.
    Note,
}

/// One disagreement. Either fix is enough.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// A stable name, such as `pfc-host-only`.
    pub code: &'static str,
    /// How much it matters.
    pub level: Level,
    /// What is wrong.
    pub message: String,
    /// What follows from it.
    pub consequence: &'static str,
    /// A command for the host.
    pub host_fix: Option<String>,
    /// A command for the switch or the peer. Advice that is not a command starts with `#`.
    pub other_end_fix: Option<String>,
}

impl Finding {
    pub(super) fn new(
        level: Level,
        code: &'static str,
        message: String,
        consequence: &'static str,
    ) -> Self {
        Self {
            code,
            level,
            message,
            consequence,
            host_fix: None,
            other_end_fix: None,
        }
    }

    pub(super) fn host(self, fix: impl Into<Option<String>>) -> Self {
        Self {
            host_fix: fix.into(),
            ..self
        }
    }

    pub(super) fn other_end(self, fix: impl Into<Option<String>>) -> Self {
        Self {
            other_end_fix: fix.into(),
            ..self
        }
    }
}

/// Things that could not be compared, and the one step that would settle them.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Unchecked {
    /// Such as `MTU`.
    pub what: Vec<String>,
    /// What to do.
    pub settle: String,
}
