//! What the keeper last read: the cache that properties come from.

use std::sync::Arc;

use roce_host::check::{PortReport, Verdict};
use roce_host::one_line;
use roce_host::reconcile::{SavedState, Status};

use crate::switches::Fabric;

#[derive(Default)]
pub struct State {
    pub status: Status,
    pub fabric: Option<Arc<Fabric>>,
    /// Of the ports that were compared with the fabric.
    pub switch_reports: Vec<PortReport>,
    /// The reconciler's, and the agent's own.
    pub problems: Vec<String>,
}

impl State {
    /// One line, for `systemctl status`.
    pub fn summary(&self) -> String {
        let saved = match (&self.status.open_change, self.status.saved.state) {
            (Some(change), _) if change.deadline.is_some() => {
                format!("{} waits for confirmation", change.title)
            }
            (Some(change), _) => format!("{} is running", change.title),
            (None, SavedState::Matches) => "saved settings hold".into(),
            (None, SavedState::Incomplete) => "an undo fell short".into(),
            (None, SavedState::Unsaved) => "nothing is saved".into(),
            (None, SavedState::Drifted | SavedState::Contested) => {
                format!("drift on {}", self.drifted_devices().join(", "))
            }
            (None, _) => "not all saved settings could be compared".into(),
        };
        let ports = match self.status.ports.len() {
            1 => "1 port".into(),
            count => format!("{count} ports"),
        };
        let mut parts = vec![ports, saved];
        let at_odds = (self.switch_reports.iter()).filter(|port| port.verdict == Verdict::Faults);
        let at_odds: Vec<_> = at_odds.map(|port| port.device.as_str()).collect();
        if !at_odds.is_empty() {
            parts.push(format!("switch mismatch on {}", at_odds.join(", ")));
        }
        parts.extend(self.problems.iter().cloned());
        one_line(parts.join("; "))
    }

    fn drifted_devices(&self) -> Vec<String> {
        let steps = self.status.saved.drift.iter();
        let mut names: Vec<_> = steps.map(|step| step.device.clone()).collect();
        names.dedup();
        names
    }
}
