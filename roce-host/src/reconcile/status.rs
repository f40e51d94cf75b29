//! What a reconciler has found, for its driver to publish.

use std::collections::BTreeMap;
use std::fmt;
use std::time::SystemTime;

use crate::health::Finding;
use crate::{Change, Device, PortFacts, Snapshot, Step, Values};

/// The host as a [`super::Reconciler`] last saw it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Status {
    /// Grows whenever anything here may have changed.
    pub revision: u64,
    /// Grows whenever the settings have been read.
    pub readings: u64,
    /// The last reading, unless it failed.
    pub snapshot: Option<Snapshot>,
    /// By PCI address.
    pub ports: BTreeMap<String, PortStatus>,
    /// The rails that are gone, down or slow, by the rules of [`Host::health`](crate::Host::health).
    pub outages: Vec<Finding>,
    /// The settings that belong to no port.
    pub settings: Values,
    /// For the whole host.
    pub saved: Comparison,
    /// The change that is running, or waits for confirmation.
    pub open_change: Option<OpenChange>,
    /// The changes whose undo fell short.
    pub incomplete: Vec<Change>,
    /// What those undos left, and what could not be done when it was last tried.
    pub problems: Vec<Problem>,
}

/// One physical port.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PortStatus {
    /// The port.
    pub device: Device,
    /// The name of its RDMA device.
    pub rdma: Option<String>,
    /// Its link, and what else cannot be set.
    pub facts: PortFacts,
    /// Its own, and those of its RDMA device.
    pub settings: Values,
    /// Why a key does not exist here.
    pub unsupported: BTreeMap<String, String>,
    /// Why a key could not be read.
    pub unreadable: BTreeMap<String, String>,
    /// For the port, its RDMA device and its VFs.
    pub saved: Comparison,
}

/// How devices compare with what is saved.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Comparison {
    /// In a word.
    pub state: SavedState,
    /// The steps that a reapply would take.
    pub drift: Vec<Step>,
}

/// A [`Comparison`] in a word.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SavedState {
    /// All that is saved holds.
    Matches,
    /// Something differs.
    Drifted,
    /// Something differs, and has been corrected too often.
    Contested,
    /// A change waits for confirmation.
    Changing,
    /// An undo fell short.
    Incomplete,
    /// Nothing is saved.
    Unsaved,
    /// Something could not be read or compared.
    #[default]
    Unknown,
}

/// A change that has not come to rest.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OpenChange {
    /// Its number.
    pub id: u64,
    /// Such as `change 7 (apply lossless)`.
    pub title: String,
    /// When its time for confirmation ends. `None` while it runs.
    pub deadline: Option<SystemTime>,
}

/// Something that is wrong.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Problem {
    /// What fell short.
    pub duty: Duty,
    /// All of it, in words.
    pub message: String,
}

/// One of a reconciler's jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Duty {
    /// Reading the journal.
    ReadJournal,
    /// Undoing a change.
    Undo,
    /// Finding the devices.
    FindDevices,
    /// Bringing back the saved settings.
    Reapply,
    /// Comparing with what is saved.
    Compare,
    /// Reading the ports.
    ReadPorts,
}

impl fmt::Display for Duty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ReadJournal => "reading the journal",
            Self::Undo => "finishing a change",
            Self::FindDevices => "finding the devices",
            Self::Reapply => "bringing back the saved settings",
            Self::Compare => "comparing with what is saved",
            Self::ReadPorts => "reading the ports",
        })
    }
}

impl Status {
    /// Whether another process is in the middle of a change. Nothing is read meanwhile.
    pub fn is_running(&self) -> bool {
        self.open_change.iter().any(|open| open.deadline.is_none())
    }

    pub(super) fn set_problems(&mut self, failures: &BTreeMap<Duty, String>) {
        let left = self.incomplete.iter().map(|change| {
            let left: Vec<_> = change.left.iter().map(ToString::to_string).collect();
            let (title, left) = (change.title(), left.join(", "));
            (Duty::Undo, format!("{title} was not fully undone: {left}"))
        });
        let problems = left.chain(failures.clone());
        self.problems = (problems.map(|(duty, message)| Problem { duty, message })).collect();
    }
}
