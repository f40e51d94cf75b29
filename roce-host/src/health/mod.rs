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
mod class;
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
use drift::OpenChange;
use exam::{Exam, Sheet};
use libraries::Variables;
pub use link::*;
use node::Node;
pub use pcie::*;
use rails::Rail;
pub use verdict::{Health, NotChecked, PortHealth, Verdict};

pub use crate::model::{Code, Finding, Severity};
use crate::plan::Site;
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

    /// The rails that are gone, down or slow, for the history. It asks nothing of firmware.
    pub(crate) fn outages(
        &self,
        speed_mbps: impl Fn(&Device) -> Option<u32>,
    ) -> Result<Vec<Finding>> {
        let (store, topology, sheet) = (self.store(), self.topology()?, Sheet::default());
        let (site, exam) = (
            self.site(&store, &topology),
            Exam::new(self, &topology, &sheet),
        );
        let Roll { node, .. } = Roll::call(&exam, &site, Goal::Saved, &Selection::all())?;
        for rail in node.rails.iter().filter(|rail| !rail.is_up) {
            exam.find(
                presence::down(rail, "it has no link")
                    .fix("Run `roce-host health` for the cause, while that lasts."),
            );
        }
        let speed = |rail: &Rail| speed_mbps(rail.port).filter(|_| rail.is_up);
        expected::examine(&exam, &node, &Vec::from_iter(node.rails.iter().map(speed)));
        let is_outage =
            |it: &Finding| [Code::PortMissing, Code::LinkDown, Code::LinkSlow].contains(&it.code);
        Ok(Vec::from_iter(
            sheet.result().findings.into_iter().filter(is_outage),
        ))
    }

    /// What asks nothing of firmware comes first, so that a hung card hides the least.
    fn examine(&self, goal: Goal, selection: &Selection, sheet: &Sheet) -> Result<()> {
        let (store, topology) = (self.store(), self.topology()?);
        let site = self.site(&store, &topology);
        let mut exam = Exam::new(self, &topology, sheet);
        let Roll {
            node,
            change,
            is_whole,
        } = Roll::call(&exam, &site, goal, selection)?;
        let variables = Variables::read(exam.machine);
        let variables = exam.known(
            &Device::host().name,
            "NCCL's and UCX's variables",
            variables,
        );
        gids::examine(&exam, &node, variables.as_ref());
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
            alike::examine(&mut exam, &node, variables.as_ref());
        }
        if !self.is_replayed() {
            exam.past.keep();
        }
        Ok(())
    }
}

/// Which ports a node should have, and what it follows.
struct Roll<'a> {
    node: Node<'a>,
    change: Option<OpenChange>,
    /// Whether what is saved could be read.
    is_whole: bool,
}

impl<'a> Roll<'a> {
    /// Notes the ports that are gone, and any unfinished change.
    fn call(exam: &Exam, site: &Site<'a>, goal: Goal, selection: &Selection) -> Result<Self> {
        let change = drift::unfinished_change(exam);
        let to_save = change.as_ref().and_then(OpenChange::to_save);
        let saved = to_save.map_or_else(|| Saved::load(site.store), Ok);
        // Damaged state must not hide a fault of the cards.
        let saved = saved.and_then(|saved| site.followed(&saved));
        let saved = saved.inspect_err(|error| exam.find(untold("what is saved", error)));
        let is_whole = saved.is_ok();
        let node = Node::survey(site, saved.unwrap_or_default(), goal, selection)?;
        exam.sheet.begin(&node, change.as_ref());
        presence::examine(exam, &node);
        Ok(Self {
            node,
            change,
            is_whole,
        })
    }
}

fn untold(what: &str, error: &Error) -> Finding {
    let (host, message) = (Device::host().name, format!("{what} could not be told"));
    let finding = Finding::new(Severity::Unknown, Code::Unreadable, &host, message);
    finding
        .evidence(error.to_string())
        .fix("Remove that cause.")
}
