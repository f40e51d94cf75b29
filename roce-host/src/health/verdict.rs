//! What `health` returns, and its one-line form.

use serde::{Deserialize, Serialize};

use super::{Finding, LinkFacts, PcieFacts, Severity};
use crate::text::{one_line, plural};

/// What was found on a node.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Health {
    /// The gravest first, and the waived ones last.
    pub findings: Vec<Finding>,
    /// The checks that this user or this host is barred from. They leave the verdict as it is.
    pub not_checked: Vec<NotChecked>,
    /// The selected ports.
    pub ports: Vec<PortHealth>,
}

/// A check that was not made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NotChecked {
    /// The port's name, or `host`.
    pub device: String,
    /// Such as `the module`.
    pub what: String,
    /// Such as a lack of privilege.
    pub why: String,
}

/// What was read of one port.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PortHealth {
    /// Its netdev.
    pub name: String,
    /// Whether there is evidence that it should be up. Only then is it examined.
    pub is_rail: bool,
    /// That evidence, or why it is passed over.
    pub reason: String,
    /// Whether its link and its PCIe path were read. Only a rail's are, and only until the deadline.
    pub is_examined: bool,
    /// Its cable, module and error rates.
    pub link: LinkFacts,
    /// Its way to the CPU.
    pub pcie: PcieFacts,
}

/// The outcome in one word, the gravest last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// Nothing counts against the node.
    Fit,
    /// It is fit, with warnings.
    Warnings,
    /// No fault was found, but something that could be one is not known.
    Unknown,
    /// It has a fault.
    Unfit,
}

impl Verdict {
    /// The verdict on a node with these findings.
    pub fn of(findings: &[Finding]) -> Self {
        let counted = findings.iter().filter(|finding| !finding.is_waived);
        match counted.map(|finding| finding.severity).max() {
            Some(Severity::Fault) => Self::Unfit,
            Some(Severity::Unknown) => Self::Unknown,
            Some(Severity::Warning) => Self::Warnings,
            Some(Severity::Note) | None => Self::Fit,
        }
    }

    /// Its word in JSON.
    pub fn word(self) -> &'static str {
        ["fit", "warnings", "unknown", "unfit"][self as usize]
    }
}

impl Health {
    /// Whether the node is fit for jobs.
    pub fn verdict(&self) -> Verdict {
        Verdict::of(&self.findings)
    }

    fn rails(&self) -> String {
        let rails = plural(
            self.ports.iter().filter(|port| port.is_rail).count(),
            "rail",
        );
        let is_hidden = |it: &&Finding| it.is_waived && it.severity > Severity::Warning;
        match self.findings.iter().filter(is_hidden).count() {
            0 => rails,
            waived => format!("{rails}, {} waived", plural(waived, "finding")),
        }
    }

    /// The verdict, in a sentence.
    pub fn summary(&self) -> String {
        let count = |severity: Severity| {
            let all = self.findings.iter().filter(|it| it.counts_as(severity));
            plural(all.count(), &severity.to_string())
        };
        match self.verdict() {
            Verdict::Unfit => format!("Not fit for jobs: {}.", count(Severity::Fault)),
            Verdict::Unknown => "No fault was found, but not everything could be read.".into(),
            Verdict::Warnings => format!(
                "Fit for jobs: {}, with {}.",
                self.rails(),
                count(Severity::Warning)
            ),
            Verdict::Fit => format!("Fit for jobs: {}.", self.rails()),
        }
    }

    /// One line, which starts with the gravest finding that is at least `least`, or else with `fit`.
    pub fn brief(&self, least: Severity) -> String {
        let counted = |least| self.findings.iter().filter(move |it| it.counts_as(least));
        let rails = self.rails();
        let first = counted(Severity::Warning).next();
        let more = match counted(Severity::Warning).count() {
            0 | 1 => String::new(),
            all => format!(" (and {} more)", all - 1),
        };
        one_line(match first {
            Some(first) if first.severity >= least => format!("{first}{more}"),
            Some(first) => format!("fit: {rails}, with a warning: {first}{more}"),
            None => format!("fit: {rails}"),
        })
    }
}
