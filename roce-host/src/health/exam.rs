//! One run of the checks: what they read through, and where they put what they find.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::drift::OpenChange;
use super::expected::waive;
use super::past::Past;
use super::{Code, Finding, Health, LinkFacts, Node, NotChecked, PcieFacts, Severity};
use crate::access::Session;
use crate::machine::Machine;
use crate::model::{Attempt, Failure};
use crate::{Device, Host, Topology, Values};

/// What a change that is being written can cause for a moment.
const PASSING: [Code; 6] = [
    Code::LinkDown,
    Code::NoGid,
    Code::Drift,
    Code::PortDiffers,
    Code::Headroom,
    Code::OutsidePfc,
];

/// The results so far. They are of use also if a card never lets the run finish.
#[derive(Default)]
pub(super) struct Sheet(Mutex<Progress>);

#[derive(Default)]
struct Progress {
    health: Health,
    /// What the profiles declare, by a device's name. Any other device has the host's.
    declared: HashMap<String, Values>,
    /// The title of the change that is being written.
    running: Option<String>,
    /// The device that is being read.
    at: Option<String>,
    is_over: bool,
}

impl Sheet {
    fn lock(&self) -> MutexGuard<'_, Progress> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn begin(&self, node: &Node, change: Option<&OpenChange>) {
        let mut progress = self.lock();
        progress.health.ports = node.ports();
        progress.declared = node.declarations();
        progress.running = change
            .filter(|it| it.is_running)
            .map(|it| it.change.title());
    }

    /// Notes which device is read next, and tells whether anyone still waits for it.
    pub fn turn_to(&self, device: &Device) -> bool {
        let mut progress = self.lock();
        progress.at = Some(device.name.clone());
        !progress.is_over
    }

    pub fn note_port(&self, port: &Device, link: LinkFacts, pcie: PcieFacts) {
        let ports = &mut self.lock().health.ports;
        if let Some(noted) = ports.iter_mut().find(|it| it.name == port.name) {
            (noted.link, noted.pcie, noted.is_examined) = (link, pcie, true);
        }
    }

    pub fn result(&self) -> Health {
        let progress = self.lock();
        let (mut health, host) = (progress.health.clone(), Device::host().name);
        for finding in &mut health.findings {
            let declared = [&finding.device, &host].map(|name| progress.declared.get(name));
            declared
                .into_iter()
                .flatten()
                .take(1)
                .for_each(|declared| waive(declared, finding));
            if let Some(title) = progress
                .running
                .as_ref()
                .filter(|_| PASSING.contains(&finding.code))
            {
                finding.severity = finding.severity.min(Severity::Unknown);
                finding
                    .evidence
                    .push(format!("It may pass, since {title} is running."));
            }
        }
        (health.findings).sort_by_key(|it| (it.is_waived, Reverse(it.severity), it.code));
        health
    }

    /// The result at the deadline. Another tool can hold a sound card up, so that is no fault.
    pub fn cut_short(&self, deadline: Duration) -> Health {
        let mut progress = self.lock();
        progress.is_over = true;
        let device = progress.at.clone().unwrap_or_else(|| Device::host().name);
        let message = format!("no answer within {deadline:?}");
        let finding = Finding::new(Severity::Unknown, Code::NoAnswer, &device, message)
            .evidence("This was being read when the time ran out, and the later checks were not made.")
            .fix("Look for timeouts of mlx5_core in `dmesg`, and for another tool that is using the card.")
            .fix("If the cards are only slow or many, give a longer `--deadline`.");
        progress.health.findings.push(finding);
        drop(progress);
        self.result()
    }
}

pub(super) struct Exam<'a> {
    pub host: &'a Host,
    pub machine: &'a dyn Machine,
    pub session: Session<'a>,
    pub topology: &'a Topology,
    pub past: Past<'a>,
    /// The PCIe links that have been read, which ports may share.
    pub hops: super::pcie::Hops,
    pub sheet: &'a Sheet,
}

impl<'a> Exam<'a> {
    pub fn new(host: &'a Host, topology: &'a Topology, sheet: &'a Sheet) -> Self {
        Self {
            host,
            machine: host.machine(),
            session: host.session(),
            topology,
            past: Past::load(host),
            hops: Default::default(),
            sheet,
        }
    }

    pub fn find(&self, finding: Finding) {
        self.sheet.lock().health.findings.push(finding);
    }

    pub fn has_found(&self, device: &str, code: Code) -> bool {
        let findings = &self.sheet.lock().health.findings;
        findings
            .iter()
            .any(|it| it.code == code && it.device == device)
    }

    /// What was read. A thing that the host lacks is passed over, one that is barred to us is
    /// listed as not checked, and any other failure leaves the verdict unknown.
    pub fn known<T>(&self, device: &str, what: &str, read: Attempt<T>) -> Option<T> {
        match read {
            Ok(value) => return Some(value),
            Err(Failure::Unsupported(_)) => {}
            Err(Failure::Denied(why)) => self.pass_over(device, what, &why),
            Err(Failure::Fault(why)) => {
                let message = format!("{what} could not be read");
                let finding = Finding::new(Severity::Unknown, Code::Unreadable, device, message);
                let advice = "Run it again. If that fails too, look for the cause in `dmesg`.";
                self.find(finding.evidence(&*why).fix(advice));
            }
        }
        None
    }

    pub fn pass_over(&self, device: &str, what: &str, why: &str) {
        let (device, what, why) = (device.into(), what.into(), why.into());
        let check = NotChecked { device, what, why };
        self.sheet.lock().health.not_checked.push(check);
    }
}
