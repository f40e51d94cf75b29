//! Plans: the difference between what is wanted and what is.

mod between;
mod class;
mod following;
mod forget;
mod given_up;
mod goal;
mod lost;
mod missing;
mod mtu;
mod network_config;
mod part;
mod recorded;
mod rehearsal;
mod remember;
mod request;
mod rivals;
mod siblings;
mod steps;
mod undo;
mod work;

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

pub(crate) use following::Site;
pub(crate) use goal::{Target, Targets};
pub(crate) use missing::{Absence, Missing};
pub(crate) use network_config::{NetworkConfig, parse_ini, parse_yaml};
pub(crate) use part::Part;
pub(crate) use request::Request;
pub(crate) use siblings::Siblings;
pub(crate) use undo::{Claim, claim_reapplied};
use work::Mode;
pub(crate) use work::{Task, Work};

use crate::{Note, NoteKind, Profile, Snapshot, Value, settings};

/// What a host should be like.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Goal<'a> {
    /// As a profile says. Unless devices are named, the management path is left out.
    Profile(&'a Profile),
    /// Exactly as a snapshot found it.
    Snapshot(&'a Snapshot),
    /// As the saved profiles say, on whichever cards the host has now.
    Saved,
    /// As `Saved`, for the RDMA devices alone. It drops no link.
    SavedMarking,
}

impl Goal<'_> {
    pub(crate) fn is_saved(self) -> bool {
        matches!(self, Self::Saved | Self::SavedMarking)
    }
}

impl<'a> From<&'a Profile> for Goal<'a> {
    fn from(profile: &'a Profile) -> Self {
        Self::Profile(profile)
    }
}

impl<'a> From<&'a Snapshot> for Goal<'a> {
    fn from(snapshot: &'a Snapshot) -> Self {
        Self::Snapshot(snapshot)
    }
}

/// What it takes to reach a [`Goal`].
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Plan {
    /// The names of the devices that were compared.
    pub devices: Vec<String>,
    /// The settings that differ, device by device.
    pub steps: Vec<Step>,
    /// What is not covered, and why.
    pub notes: Vec<Note>,
}

impl Plan {
    /// Whether there is nothing to write.
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    /// Keeps the steps whose keys are not among those `known`, and adds them there.
    pub(crate) fn keep_news(&mut self, known: &mut Vec<Step>) {
        let old: HashSet<_> = known
            .iter()
            .map(|step| (step.device.clone(), step.key.clone()))
            .collect();
        self.steps
            .retain(|step| !old.contains(&(step.device.clone(), step.key.clone())));
        known.extend(self.steps.clone());
    }

    /// Whether a part has to be left as it is: in a reapply, or in an undo.
    pub fn has_refusals(&self) -> bool {
        self.notes.iter().any(|note| note.kind == NoteKind::Refused)
    }

    /// Whether something could not be compared.
    pub fn has_unknowns(&self) -> bool {
        self.notes.iter().any(|note| note.kind == NoteKind::Unknown)
    }
}

/// One setting that differs, under a key that a profile can name.
///
/// Where only state that has no such key differs, such as a stale table in the driver, the step is
/// of the setting that the state belongs to, and `old` is a text: its value, and what differs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Step {
    /// The device's name.
    pub device: String,
    /// The setting's key.
    pub key: String,
    /// The value that it has.
    pub old: Value,
    /// The value that it should have.
    pub new: Value,
    /// Whether writing it takes the link down for a moment.
    pub drops_link: bool,
    /// Whether that is only the interface's carrier, which the driver turns off while it replaces
    /// its queues. The physical link stays up.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_brief: bool,
    /// For a write that drops the physical link, how many queue pairs the kernel lists as live on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queue_pairs: Option<u32>,
}

impl Step {
    fn new(device: &str, key: &str, old: Value, new: Value) -> Self {
        Self {
            device: device.into(),
            key: key.into(),
            old,
            new,
            drops_link: settings::drops_link(key),
            is_brief: false,
            queue_pairs: None,
        }
    }

    /// Whether a profile could have set it. Only changes that an earlier release journalled have
    /// other steps.
    pub fn is_public(&self) -> bool {
        settings::is_public(&self.key)
    }
}
