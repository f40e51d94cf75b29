//! What the journal holds of one change.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::links::OwedLinks;
use crate::plan::{Claim, SavedChange};
use crate::{Leftover, Result, Step};

/// One change to a host.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Change {
    /// See [`crate::FORMAT`].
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
    /// What the latest attempt to undo it wrote.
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
    pub(super) saved: Option<SavedChange>,
    #[serde(default)]
    pub(super) links: OwedLinks,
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
    /// Having nothing saved.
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
    /// Its undo left something, which a later request has since taken over.
    Superseded,
}

impl ChangeState {
    /// At most one change is open, and no other can begin meanwhile.
    pub(super) fn is_open(self) -> bool {
        matches!(self, Self::Running | Self::Pending | Self::Undoing)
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

    /// Whether its undo put every setting back, and only a link is still down.
    pub(super) fn lacks_only_links(&self) -> bool {
        self.state == ChangeState::Incomplete && self.left.iter().all(Leftover::is_link)
    }
}
