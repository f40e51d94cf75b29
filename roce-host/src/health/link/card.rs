//! `card-hot` and `driver-fault`.

use serde::{Deserialize, Serialize};

use super::{Code, Exam, Finding, LinkFacts, Severity, span};
use crate::Device;
use crate::health::past::DAY;
use crate::text::one_line;
use crate::text::plural;

/// The temperature of a card's chip.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CardTemperature {
    /// As it is now.
    pub celsius: f64,
    /// Firmware's limit, if it has one.
    pub critical_celsius: Option<f64>,
}

impl CardTemperature {
    pub(super) fn new(celsius: f64, limit: f64) -> Self {
        Self {
            celsius,
            critical_celsius: (limit > 0.0).then_some(limit),
        }
    }
}

pub(super) fn judge_heat(exam: &Exam, port: &Device, facts: &LinkFacts) {
    if let Some(CardTemperature {
        celsius,
        critical_celsius: Some(limit),
    }) = facts.temperature
        && celsius >= limit
    {
        let message = format!("the card is at {celsius:.0} C");
        exam.find(
            Finding::new(Severity::Fault, Code::CardHot, &port.name, message)
                .evidence(format!("Its critical temperature is {limit:.0} C."))
                .fix("Check the fans and the airflow over the card."),
        );
    }
}

pub(super) fn judge_reporters(exam: &mut Exam, port: &Device, facts: &LinkFacts) {
    for reporter in &facts.reporters {
        let (name, device) = (one_line(&reporter.name), &reporter.device);
        let rise = exam.past.rise(device, &name, reporter.errors, DAY);
        let errors = plural(reporter.errors, "error");
        let (severity, message) = match rise.filter(|rise| rise.by > 0) {
            _ if reporter.is_in_error && name == "fw_fatal" => {
                (Severity::Fault, "firmware has had a fatal error".into())
            }
            _ if reporter.is_in_error => {
                (Severity::Warning, format!("reporter {name} is in error"))
            }
            Some(rise) => {
                let (errors, over) = (plural(rise.by, "error"), span(rise.over));
                let message = format!("reporter {name} had {errors} in {over}");
                (Severity::Warning, message)
            }
            None if reporter.errors == 0 => continue,
            None => (
                Severity::Note,
                format!("reporter {name} had {errors} earlier"),
            ),
        };
        let recoveries = reporter.recoveries;
        let finding = Finding::new(severity, Code::DriverFault, &port.name, message)
            .evidence(format!(
                "Reporter {name} of {device} has counted {errors}, and recovered from {recoveries}."
            ))
            .fix("Look for the cause in `dmesg` and with `devlink health`.");
        exam.find(match reporter.is_in_error {
            true => finding.fix("Reload the driver, or else reboot the host."),
            false => finding,
        });
    }
}
