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
mod node;
mod past;
mod pcie;
mod presence;
mod rails;
mod subnets;
mod verdict;

pub use deadline::DEADLINE;
use exam::{Exam, Sheet};
pub use link::*;
use node::Node;
pub use pcie::*;
use rails::Rail;
pub use verdict::{Health, NotChecked, PortHealth, Verdict};

pub use crate::model::{Code, Finding, Severity};
use crate::saved::Saved;
use crate::{Device, Error, Goal, Host, Result, Selection};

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
            .unwrap_or_else(|error| Health {
                findings: vec![untold("its health", &error)],
                ..Health::default()
            })
    }

    /// What asks nothing of firmware comes first, so that a hung card hides the least.
    fn examine(&self, goal: Goal, selection: &Selection, sheet: &Sheet) -> Result<()> {
        let (store, topology) = (self.store(), self.topology()?);
        let site = self.site(&store, &topology);
        let mut exam = Exam::new(self, &topology, sheet);
        // Damaged state must not hide a fault of the cards.
        let saved = Saved::load(&store).and_then(|saved| site.followed(&saved));
        let saved = saved.inspect_err(|error| exam.find(untold("what is saved", error)));
        let is_whole = saved.is_ok();
        let node = Node::survey(&site, saved.unwrap_or_default(), goal, selection)?;
        let change = drift::unfinished_change(&exam);
        sheet.begin(&node, change.as_ref());
        presence::examine(&exam, &node);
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
            if is_whole
                && let Err(error) = drift::examine(&mut exam, &site, &node, goal, change.as_ref())
            {
                exam.find(untold("its drift", &error));
            }
            alike::examine(&mut exam, &node);
        }
        if !self.is_replayed() {
            exam.past.keep();
        }
        Ok(())
    }
}

fn untold(what: &str, error: &Error) -> Finding {
    let (host, message) = (Device::host().name, format!("{what} could not be told"));
    let finding = Finding::new(Severity::Unknown, Code::Unreadable, &host, message);
    finding
        .evidence(error.to_string())
        .fix("Remove that cause.")
}
