//! What the journal holds of one change.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::links::OwedLinks;
use crate::plan::Claim;
use crate::saved::SavedChange;
use crate::{Error, Leftover, Result, Step, Values};

/// One change to a host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// The version of its layout.
    pub format: u32,
    /// Its number. Later changes have higher ones.
    pub id: u64,
    /// When it began.
    pub time: Timestamp,
    /// What kind of goal it had.
    pub kind: ChangeKind,
    /// The profile or snapshot.
    pub source: String,
    /// Who asked.
    pub who: String,
    /// How far it has come.
    pub state: ChangeState,
    /// Why it was undone.
    pub cause: Option<String>,
    /// What it wrote.
    pub steps: Vec<Step>,
    /// What its undo has written or tried to write, over all attempts.
    #[serde(default)]
    pub put_back: Vec<Step>,
    /// What its undo could not put back.
    pub left: Vec<Leftover>,
    pub(super) boot_id: String,
    /// When the timer undoes it, in milliseconds since that boot, so that setting the clock does
    /// not move it. A process that is working on the change keeps putting it off.
    pub(super) deadline_ms: Option<u64>,
    pub(super) confirm_ms: Option<u64>,
    /// The last process to work on it.
    pub(super) process: Option<u32>,
    /// Of two copies, the one with the higher number is the newer.
    #[serde(default)]
    pub(super) revision: u64,
    #[serde(rename = "before")]
    pub(super) claims: Vec<Claim>,
    /// Until its undo has put the saved settings back.
    pub(crate) saved: Option<SavedChange>,
    #[serde(default)]
    pub(super) links: OwedLinks,
    /// What it asks of the devices that incomplete undos claim, by id. It takes those keys over once it is done.
    #[serde(default)]
    pub(super) covers: BTreeMap<String, Values>,
    /// Its undo dropped a link for a value that still did not come back, so no timer repeats it.
    #[serde(default)]
    pub(super) has_bounced_in_vain: bool,
}

/// What kind of goal a change had.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ChangeKind {
    /// A profile.
    #[default]
    Apply,
    /// A snapshot.
    Restore,
    /// The saved settings. `rollback` passes over those that succeeded.
    Reapply,
    /// No longer keeping profiles or keys.
    Forget,
}

/// How far a change has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ChangeState {
    /// It is being written, or was interrupted.
    #[default]
    Running,
    /// It is in force, and waits for confirmation.
    Pending,
    /// It is in force.
    Done,
    /// It is being undone, or its undo was interrupted.
    Undoing,
    /// It was undone.
    Undone,
    /// Its undo left something changed.
    Incomplete,
    /// Its undo left something, which has since been taken over or given up.
    Superseded,
}

impl ChangeState {
    /// At most one change is open, and no other can begin meanwhile.
    pub(super) fn is_open(self) -> bool {
        self.is_on_trial() || self == Self::Undoing
    }

    pub(super) fn is_on_trial(self) -> bool {
        matches!(self, Self::Running | Self::Pending)
    }
}

/// One file of the journal: a change, or why it cannot be read.
pub type HistoryEntry = Result<Change>;

impl Change {
    /// Such as `apply lossless`.
    pub fn description(&self) -> String {
        let kind = format!("{:?}", self.kind).to_lowercase();
        format!("{kind} {}", self.source).trim_end().to_owned()
    }

    /// Such as `change 7 (apply lossless)`.
    pub fn title(&self) -> String {
        format!("change {} ({})", self.id, self.description())
    }

    /// The first release journalled no claims, nor how much of them an undo had met.
    pub(super) fn upgraded(mut self) -> Self {
        if self.revision == 0 {
            (self.claims.iter_mut()).for_each(|claim| claim.upgrade(&self.steps));
            if self.state == ChangeState::Incomplete {
                self.claims.retain_mut(|claim| claim.keep_only(&self.left));
                self.saved
                    .take_if(|_| !self.left.iter().any(Leftover::is_saved_settings));
            }
        }
        self
    }

    pub(super) fn shortfall(&self) -> Error {
        let (title, cause) = (self.title(), self.cause.as_deref().unwrap_or_default());
        Error::Incomplete {
            cause: format!("{title} could not be fully undone ({cause})").into(),
            left: self.left.clone(),
        }
    }

    /// Whether its undo put every setting back, and only a link is still down.
    pub(super) fn lacks_only_links(&self) -> bool {
        self.state == ChangeState::Incomplete && self.left.iter().all(Leftover::is_link)
    }
}
