//! Tells whether a node is fit for jobs. It needs no traffic, and writes to no device.
//!
//! ```
//! use roce_host::health::Verdict;
//! use roce_host::{Goal, Host, Selection};
//!
//! # let directory = tempfile::tempdir()?;
//! let health = Host::simulated(&directory)?.health(Goal::Saved, &Selection::all())?;
//! for finding in &health.findings {
//!     println!("{finding}");
//! }
//! assert_eq!(health.verdict(), Verdict::Fit);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod alike;
mod deadline;
mod drift;
mod exam;
pub(crate) mod expected;
mod export;
mod gids;
pub(crate) mod libraries;
mod link;
pub(crate) mod memlock;
mod past;
mod pcie;
mod rails;
mod subnets;
mod verdict;

pub use deadline::DEADLINE;
use exam::{Exam, Sheet};
pub use link::*;
pub use pcie::*;
use rails::{Node, Rail};
pub use verdict::{Health, NotChecked, PortHealth, Verdict};

pub use crate::model::{Code, Finding, Severity};
use crate::{Device, Goal, Host, Result, Selection};

impl Host {
    /// As [`Host::health`], for as long as the cards take.
    pub(crate) fn checkup(&self, goal: Goal, selection: &Selection) -> Result<Health> {
        let sheet = Sheet::default();
        self.examine(goal, selection, &sheet)?;
        Ok(sheet.result())
    }

    /// For a command with another job, which damaged state must not stop.
    pub(crate) fn checkup_or_why_not(&self, selection: &Selection) -> Health {
        self.checkup(Goal::Saved, selection)
            .unwrap_or_else(|error| {
                let (host, message) = (Device::host().name, "its health could not be told");
                let finding = Finding::new(Severity::Unknown, Code::Unreadable, &host, message);
                let findings = vec![
                    finding
                        .evidence(error.to_string())
                        .fix("Remove that cause."),
                ];
                Health {
                    findings,
                    ..Health::default()
                }
            })
    }

    /// What asks nothing of firmware comes first, so that a hung card hides the least.
    fn examine(&self, goal: Goal, selection: &Selection, sheet: &Sheet) -> Result<()> {
        let (store, topology) = (self.store(), self.topology()?);
        let site = self.site(&store, &topology);
        let node = Node::survey(&site, goal, selection)?;
        let mut exam = Exam::new(self, &topology, sheet);
        let change = drift::unfinished_change(&exam);
        sheet.begin(&node, change.as_ref());
        rails::report_missing(&exam, &node);
        gids::examine(&exam, &node);
        subnets::examine(&exam, &node);
        memlock::examine(&exam);

        let mut speeds = Vec::new();
        for rail in node
            .rails
            .iter()
            .take_while(|rail| sheet.turn_to(rail.port))
        {
            let link = link::examine(&mut exam, rail);
            let pcie = pcie::examine(&mut exam, rail, link.speed_mbps);
            speeds.push(link.speed_mbps.filter(|_| rail.is_up));
            sheet.note_port(rail.port, link, pcie);
        }
        expected::examine(&exam, &node, &speeds);
        if sheet.turn_to(&Device::host()) {
            pcie::examine_host(&mut exam, &node.rails);
            drift::examine(&mut exam, &site, &node, goal, change.as_ref())?;
            alike::examine(&mut exam, &node);
        }
        if !self.is_replayed() {
            exam.past.keep();
        }
        Ok(())
    }
}
