//! Tells whether a node is fit for jobs. It needs no traffic, and writes to no device.

mod exam;
mod link;
mod past;
mod pcie;

use exam::{Exam, Rail, Sheet};
pub use link::*;
pub use pcie::*;
use serde::{Deserialize, Serialize};

use crate::kernel::link::Readiness;
pub use crate::model::{Code, Finding, Severity};
use crate::{Host, Result, Selection};

/// What was found on a node.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Health {
    /// The gravest first.
    pub findings: Vec<Finding>,
    /// The checks that this host or this user cannot make, which leave the verdict as it is.
    pub not_checked: Vec<NotChecked>,
    /// The selected ports.
    pub ports: Vec<PortHealth>,
}

/// A check that was not made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NotChecked {
    /// The port's name, or `host`.
    pub device: String,
    /// Such as `the module`.
    pub what: String,
    /// Such as a lack of privilege.
    pub why: String,
}

/// What was read of one port.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PortHealth {
    /// Its netdev.
    pub name: String,
    /// Its cable, module and error rates.
    pub link: LinkFacts,
    /// Its way to the CPU.
    pub pcie: PcieFacts,
}

impl Host {
    /// Examines the selected ports and the host.
    pub fn health(&self, selection: &Selection) -> Result<Health> {
        let (topology, sheet) = (self.topology()?, Sheet::default());
        let chosen = topology.select(selection)?;
        let mut exam = Exam::new(self, &topology, &sheet);
        let mut rails = Vec::new();
        for port in &chosen.ports {
            let is_up = exam.session.io(port).link().readiness()? > Readiness::Down;
            let reason = "it was selected";
            rails.push(Rail {
                port,
                reason,
                is_up,
            });
        }
        for rail in &rails {
            let link = link::examine(&mut exam, rail);
            let pcie = pcie::examine(&mut exam, rail, link.speed_mbps);
            let name = rail.port.name.clone();
            sheet.write(|health| health.ports.push(PortHealth { name, link, pcie }));
        }
        pcie::examine_host(&mut exam, &rails);
        exam.past.keep();
        Ok(sheet.write(|health| health.clone()))
    }
}
