//! What the keeper last read: the cache that properties come from.

use std::collections::BTreeMap;
use std::sync::Arc;

use roce_host::check::{PortReport, Verdict};
use roce_host::{
    Change, Device, Inspection, NoteKind, Plan, PortFacts, Record, Scope, Step, Values, one_line,
};

use crate::switches::Fabric;

#[derive(Clone, Default)]
pub struct State {
    /// By PCI address.
    pub ports: BTreeMap<String, Port>,
    /// The settings that belong to no port.
    pub settings: Values,
    /// For the whole host.
    pub saved: Saved,
    pub fabric: Option<Arc<Fabric>>,
    pub open_change: Option<OpenChange>,
    /// The changes whose undo fell short.
    pub incomplete: Vec<Change>,
    /// What the keeper could not do when it last tried.
    pub problems: Vec<String>,
}

#[derive(Clone)]
pub struct OpenChange {
    pub id: u64,
    pub title: String,
    /// When its time for confirmation ends, in microseconds since 1970. `None` while it runs.
    pub deadline_us: Option<u64>,
}

#[derive(Clone)]
pub struct Port {
    pub device: Device,
    pub rdma: String,
    pub facts: PortFacts,
    /// Its own, and those of its RDMA device.
    pub settings: Values,
    pub unsupported: BTreeMap<String, String>,
    pub unreadable: BTreeMap<String, String>,
    pub saved: Saved,
    pub switch: PortReport,
}

/// How devices compare with what is saved.
#[derive(Clone, Default)]
pub struct Saved {
    pub verdict: SavedVerdict,
    pub drift: Vec<Step>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum SavedVerdict {
    Matches,
    Drifted,
    Contested,
    Changing,
    Incomplete,
    Unsaved,
    #[default]
    Unknown,
}

impl SavedVerdict {
    pub fn word(self) -> &'static str {
        match self {
            Self::Matches => "matches",
            Self::Drifted => "drifted",
            Self::Contested => "contested",
            Self::Changing => "changing",
            Self::Incomplete => "incomplete",
            Self::Unsaved => "unsaved",
            Self::Unknown => "unknown",
        }
    }
}

impl Saved {
    pub fn changing() -> Self {
        Self {
            verdict: SavedVerdict::Changing,
            drift: Vec::new(),
        }
    }

    /// The part of a comparison that is about the devices for which `covers` holds.
    pub fn of(plan: &Plan, contested: &[String], covers: impl Fn(&String) -> bool) -> Self {
        let mut drift = plan.steps.clone();
        drift.retain(|step| covers(&step.device));
        let mut gaps = plan
            .notes
            .iter()
            .filter(|note| note.kind != NoteKind::Advice);
        let verdict = if drift.iter().any(|step| contested.contains(&step.device)) {
            SavedVerdict::Contested
        } else if !drift.is_empty() {
            SavedVerdict::Drifted
        } else if gaps.any(|note| note.devices.iter().any(&covers)) {
            SavedVerdict::Unknown
        } else if plan.devices.iter().any(&covers) {
            SavedVerdict::Matches
        } else {
            SavedVerdict::Unsaved
        };
        Self { verdict, drift }
    }
}

impl Port {
    /// The ports of an inspection, not yet compared with anything.
    pub fn all_of(inspection: &Inspection) -> BTreeMap<String, Self> {
        let port = |(record, facts): (&Record, &PortFacts)| {
            let rdma = inspection.snapshot.rdma_of(&record.device);
            let joined = inspection.snapshot.joined(record);
            let port = Self {
                device: record.device.clone(),
                rdma: rdma.map_or_else(String::new, |rdma| rdma.device.name.clone()),
                facts: facts.clone(),
                settings: public(&joined),
                unsupported: joined.unsupported,
                unreadable: joined.unreadable,
                saved: Saved::default(),
                switch: PortReport::default(),
            };
            (record.device.pci.clone(), port)
        };
        inspection.each_port().map(port).collect()
    }
}

fn public(record: &Record) -> Values {
    let pairs = record.public();
    pairs.map(|(k, v)| (k.clone(), v.clone())).collect()
}

pub fn host_settings(inspection: &Inspection) -> Values {
    let hosts = inspection.snapshot.of(Scope::Host);
    hosts.flat_map(public).collect()
}

impl State {
    /// One line, for `systemctl status`.
    pub fn summary(&self) -> String {
        let saved = match (&self.open_change, self.saved.verdict) {
            (Some(change), _) if change.deadline_us.is_some() => {
                format!("{} waits for confirmation", change.title)
            }
            (Some(change), _) => format!("{} is running", change.title),
            (None, SavedVerdict::Matches) => "saved settings hold".into(),
            (None, SavedVerdict::Incomplete) => "an undo fell short".into(),
            (None, SavedVerdict::Unsaved) => "nothing is saved".into(),
            (None, SavedVerdict::Drifted | SavedVerdict::Contested) => {
                format!("drift on {}", self.drifted_devices().join(", "))
            }
            (None, _) => "not all saved settings could be compared".into(),
        };
        let ports = match self.ports.len() {
            1 => "1 port".into(),
            count => format!("{count} ports"),
        };
        let mut parts = vec![ports, saved];
        let at_odds = (self.ports.values()).filter(|port| port.switch.verdict == Verdict::Faults);
        let at_odds: Vec<_> = at_odds.map(|port| port.device.name.as_str()).collect();
        if !at_odds.is_empty() {
            parts.push(format!("switch mismatch on {}", at_odds.join(", ")));
        }
        parts.extend(self.problems.iter().cloned());
        one_line(parts.join("; "))
    }

    fn drifted_devices(&self) -> Vec<String> {
        let steps = self.saved.drift.iter();
        let mut names: Vec<_> = steps.map(|step| step.device.clone()).collect();
        names.dedup();
        names
    }
}
