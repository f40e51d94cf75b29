//! One run of the checks: what they read through, and where they put what they find.

use std::sync::{Mutex, PoisonError};

use super::past::Past;
use super::{Code, Finding, Health, NotChecked, Severity};
use crate::access::Session;
use crate::machine::Machine;
use crate::model::{Attempt, Failure};
use crate::{Device, Host, Topology};

/// The results so far. They are of use also if a card never lets the run finish.
#[derive(Default)]
pub(super) struct Sheet(Mutex<Health>);

impl Sheet {
    pub fn write<T>(&self, action: impl FnOnce(&mut Health) -> T) -> T {
        action(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// A port that should be up.
pub(super) struct Rail<'a> {
    pub port: &'a Device,
    /// Why it should be, such as `it has an address`.
    pub reason: &'static str,
    pub is_up: bool,
}

pub(super) struct Exam<'a> {
    pub machine: &'a dyn Machine,
    pub session: Session<'a>,
    pub topology: &'a Topology,
    pub past: Past<'a>,
    sheet: &'a Sheet,
}

impl<'a> Exam<'a> {
    pub fn new(host: &'a Host, topology: &'a Topology, sheet: &'a Sheet) -> Self {
        Self {
            machine: host.machine(),
            session: host.session(),
            topology,
            past: Past::load(host),
            sheet,
        }
    }

    pub fn find(&self, finding: Finding) {
        self.sheet.write(|health| health.findings.push(finding));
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
        self.sheet.write(|health| health.not_checked.push(check));
    }
}
