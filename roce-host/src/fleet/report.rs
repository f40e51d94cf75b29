//! What a fleet's comparison found.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::Serialize;

use super::scan::Scan;
use crate::{Error, Scope, Value, settings};

/// The hosts of a fleet, grouped by how they differ from a profile or from the majority.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The profile's name. Without one, the reference is the commonest set of settings.
    pub profile: Option<String>,
    /// How many snapshots were read.
    pub hosts: usize,
    /// Whether any of them is of a simulated host.
    pub simulated: bool,
    /// The hosts that match, and then the others, the largest group first.
    pub groups: Vec<Group>,
    /// The versions of every card model that has more than one.
    pub firmware: Vec<Firmware>,
    /// What was left out, and what else the reader should know, with the hosts that it is about.
    pub notes: BTreeMap<String, Vec<String>>,
    /// The files that gave no snapshot.
    pub unreadable: Vec<Unreadable>,
}

impl Report {
    /// The verdict on the whole. A difference outweighs what is not known.
    pub fn verdict(&self) -> Verdict {
        let is_whole = self.unreadable.is_empty() && self.hosts > 0;
        let files = if is_whole {
            Verdict::Matches
        } else {
            Verdict::Unknown
        };
        self.groups
            .iter()
            .map(|group| group.verdict)
            .fold(files, Verdict::max)
    }
}

/// How hosts compare with the reference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Verdict {
    /// Everything was compared, and agrees.
    Matches,
    /// Nothing is known to differ, but not everything could be compared.
    Unknown,
    /// At least one setting differs, or a host has a fault.
    Differs,
}

/// Hosts with the same findings.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// What the findings amount to.
    pub verdict: Verdict,
    /// None, if the hosts match.
    pub findings: Vec<Finding>,
    /// In the order that they were read.
    pub hosts: Vec<Member>,
}

/// One snapshot.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Member {
    /// Where it was read from.
    pub file: String,
    /// The name that the host gave.
    pub hostname: String,
    /// For each of the group's findings, the names of this host's devices that have it.
    pub devices: Vec<Vec<String>>,
}

/// How a device differs from the reference.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The settings that differ.
    pub differences: Vec<Difference>,
    /// The keys that could not be read, here or on the majority.
    pub unknown: Vec<String>,
    /// Why the device could not be compared at all.
    pub refusal: Option<String>,
    /// Where the majority has fewer ports like these: how many of them should be different.
    pub among: Option<usize>,
    /// A fault of its health, as `CODE: MESSAGE`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
}

impl Finding {
    pub(super) fn refusal(why: &str) -> Self {
        Self {
            refusal: Some(why.into()),
            ..Self::default()
        }
    }

    pub(super) fn sorted(mut self) -> Self {
        self.differences
            .sort_by(|a, b| settings::order(&a.key).cmp(&settings::order(&b.key)));
        self.differences.shrink_to_fit();
        self.unknown.sort();
        self.unknown.dedup();
        self
    }

    pub(super) fn is_empty(&self) -> bool {
        self.differences.is_empty()
            && self.unknown.is_empty()
            && self.refusal.is_none()
            && self.fault.is_none()
    }

    /// Its size in memory, roughly.
    pub(super) fn bytes(&self) -> usize {
        128 * (1 + self.differences.len() + self.unknown.len())
    }
}

/// One setting that differs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// The setting's key, or `ports` for their number.
    pub key: String,
    /// Its value here, or `"unsupported"`.
    pub found: Value,
    /// Its value in the reference, or `"unsupported"`.
    pub expected: Value,
}

/// The hosts that have one firmware version on one model of card.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Firmware {
    /// Such as `ConnectX-7`.
    pub model: String,
    /// The firmware's version.
    pub version: String,
    /// Their names.
    pub hosts: Vec<String>,
}

/// A file that gave no snapshot.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Unreadable {
    /// Its path.
    pub file: String,
    /// The cause, and its place in the file.
    pub error: String,
}

impl Unreadable {
    pub(super) fn new(file: &str, error: &Error) -> Self {
        let error = error.to_string();
        let cause = error.strip_prefix(&format!("{file}: ")).unwrap_or(&error);
        Self {
            file: file.into(),
            error: cause.into(),
        }
    }
}

/// The findings on one host, each with the names of the devices that have it.
pub(super) type Judged = Vec<(Arc<Finding>, Vec<String>)>;

pub(super) fn group(
    members: Vec<Member>,
    judged: impl IntoIterator<Item = Judged>,
    faults: Vec<Judged>,
) -> Vec<Group> {
    let mut groups: HashMap<Vec<Arc<Finding>>, (usize, Vec<Member>)> = HashMap::new();
    let judged = judged
        .into_iter()
        .zip(faults)
        .map(|(settings, faults)| settings.into_iter().chain(faults));
    for (place, (mut member, judged)) in members.into_iter().zip(judged).enumerate() {
        let mut findings: BTreeMap<_, Vec<String>> = BTreeMap::new();
        for (finding, names) in judged.filter(|(finding, _)| !finding.is_empty()) {
            findings.entry(finding).or_default().extend(names);
        }
        let findings = findings.into_iter().map(|(finding, names)| {
            member.devices.push(names);
            finding
        });
        groups
            .entry(findings.collect())
            .or_insert((place, Vec::new()))
            .1
            .push(member);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by_key(|(findings, (first, hosts))| {
        (!findings.is_empty(), std::cmp::Reverse(hosts.len()), *first)
    });
    let group = |(findings, (_, hosts)): (Vec<Arc<Finding>>, _)| {
        let verdict = |finding: &Arc<Finding>| {
            if finding.differences.is_empty() && finding.fault.is_none() {
                Verdict::Unknown
            } else {
                Verdict::Differs
            }
        };
        Group {
            verdict: findings
                .iter()
                .map(verdict)
                .max()
                .unwrap_or(Verdict::Matches),
            findings: findings.into_iter().map(Arc::unwrap_or_clone).collect(),
            hosts,
        }
    };
    groups.into_iter().map(group).collect()
}

/// What is counted over all hosts, whatever their settings.
#[derive(Default)]
pub(super) struct Census {
    pub simulated: bool,
    /// Host names by model and version.
    firmware: BTreeMap<String, BTreeMap<String, Vec<String>>>,
    /// Host names by their number of ports.
    sizes: BTreeMap<usize, Vec<String>>,
    notes: BTreeMap<String, Vec<String>>,
}

impl Census {
    pub fn note(&mut self, message: &str, hostname: &str) {
        let hosts = self.notes.entry(message.into()).or_default();
        // Several ports of one host may have the same.
        if hosts.last().is_none_or(|last| last != hostname) {
            hosts.push(hostname.into());
        }
    }

    pub fn count(&mut self, scan: &Scan) {
        let ports = || scan.of(Scope::Port).map(|port| &port.device);
        let versions: BTreeSet<_> = ports()
            .filter_map(|port| Some((&port.model, port.firmware.as_ref()?)))
            .collect();
        for (model, version) in versions {
            let versions = self.firmware.entry(model.clone()).or_default();
            versions
                .entry(version.clone())
                .or_default()
                .push(scan.hostname.clone());
        }
        self.sizes
            .entry(ports().filter(|port| !port.is_twin()).count())
            .or_default()
            .push(scan.hostname.clone());
        if scan.simulated {
            self.simulated = true;
            self.note("simulated, with no real NIC", &scan.hostname);
        }
        if !scan.management.is_empty() {
            self.note("management ports are left out", &scan.hostname);
        }
        let reasons: BTreeSet<_> = scan.skipped.iter().map(|device| &device.reason).collect();
        for reason in reasons {
            self.note(
                &format!("a device is not in the snapshot: {reason}"),
                &scan.hostname,
            );
        }
    }

    pub fn finish(mut self) -> (Vec<Firmware>, BTreeMap<String, Vec<String>>) {
        if self.sizes.len() > 1 {
            let sizes = self.sizes.into_iter();
            self.notes.extend(
                sizes.map(|(ports, hosts)| (format!("the number of ports is {ports}"), hosts)),
            );
        }
        let mixed = self
            .firmware
            .into_iter()
            .filter(|(_, versions)| versions.len() > 1);
        let firmware = mixed.flat_map(|(model, versions)| {
            versions.into_iter().map(move |(version, hosts)| Firmware {
                model: model.clone(),
                version,
                hosts,
            })
        });
        (firmware.collect(), self.notes)
    }
}
