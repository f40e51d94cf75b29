//! Plans: the difference between what is wanted and what is.

mod goal;
mod recorded;
mod rivals;
mod work;

use serde::{Deserialize, Serialize};

pub(crate) use goal::{Target, Targets, any_vf_id};
pub(crate) use recorded::{restorable, savable};
pub(crate) use work::{Mode, Part, Task, Work, is_compared, read_for};

use crate::{Note, NoteKind, Profile, Snapshot, Value, settings};

/// What a host should be like.
#[derive(Clone, Copy, Debug)]
pub enum Goal<'a> {
    /// As a profile says. Unless devices are named, the management path is left out.
    Profile(&'a Profile),
    /// Exactly as a snapshot found it.
    Snapshot(&'a Snapshot),
    /// As earlier changes saved it. A card that is absent is tolerated.
    Saved,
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

    /// Whether a device was left as it is because its saved settings cannot be brought back.
    pub fn has_refusals(&self) -> bool {
        self.notes.iter().any(|note| note.kind == NoteKind::Refused)
    }

    /// Whether something could not be compared.
    pub fn has_unknowns(&self) -> bool {
        self.notes.iter().any(|note| note.kind == NoteKind::Unknown)
    }
}

/// One setting that differs.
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
}

impl Step {
    /// Whether a profile could have set it. Other steps only keep the driver and the card in step.
    pub fn is_public(&self) -> bool {
        settings::is_public(&self.key)
    }
}
