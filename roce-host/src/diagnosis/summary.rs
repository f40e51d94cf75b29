//! A diagnosis in the words that the terminal and the report share.

use super::{Diagnosis, Finding, PortDiagnosis, Verdict};
use crate::text::{group_alike, some_of};

impl Diagnosis {
    /// The verdict, in a sentence.
    pub fn summary(&self) -> String {
        let (seconds, ports) = (self.seconds, |verdict| self.named(verdict));
        match self.verdict {
            Verdict::Faults => match ports(Verdict::Faults).as_str() {
                "" => "The host has a fault.".into(),
                ports => format!("Faults were found on {ports}."),
            },
            Verdict::Unknown if ports(Verdict::Unknown).is_empty() => {
                "Not enough evidence: not all of the node's health is known.".into()
            }
            Verdict::Unknown => format!(
                "Not enough evidence: the counters of {} are not known.",
                ports(Verdict::Unknown)
            ),
            Verdict::Idle => format!(
                "Not enough evidence: no RoCE traffic moved in {seconds:.1} s, which is not health.\nRun it again under load."
            ),
            Verdict::Clear => match ports(Verdict::Idle).as_str() {
                "" => format!("No finding in {seconds:.1} s of traffic."),
                idle => format!(
                    "No finding in {seconds:.1} s of traffic, and no evidence about {idle}."
                ),
            },
        }
    }

    /// As [`Diagnosis::summary`], for recorded time, which cannot be watched again.
    pub fn summary_of_past(&self) -> String {
        match self.verdict {
            Verdict::Unknown => format!(
                "Not enough evidence: nothing was found, but not all of that time is known for {}.",
                self.named(Verdict::Unknown)
            ),
            Verdict::Idle => "Not enough evidence: no RoCE traffic moved then.".into(),
            Verdict::Faults | Verdict::Clear => self.summary(),
        }
    }

    fn named(&self, verdict: Verdict) -> String {
        let ports = self.ports.iter().filter(|port| port.verdict == verdict);
        some_of(&ports.map(|port| port.device.clone()).collect::<Vec<_>>())
    }

    /// Each cause once, with the ports that have it and the finding of the first.
    pub fn findings(&self) -> Vec<(Vec<String>, &Finding)> {
        let all = || {
            self.ports
                .iter()
                .flat_map(|port| port.findings.iter().map(move |finding| (port, finding)))
        };
        let causes =
            group_alike(all().map(|(port, finding)| (port.device.clone(), &finding.cause)));
        let first = |(devices, cause)| {
            Some((
                devices,
                all().find(|(_, finding)| &finding.cause == cause)?.1,
            ))
        };
        causes.into_iter().filter_map(first).collect()
    }

    /// Each limit once, naming its ports unless it holds for all.
    pub fn limits(&self) -> Vec<String> {
        let all = self
            .ports
            .iter()
            .flat_map(|port| port.limits.iter().map(|limit| (port.device.clone(), limit)));
        let name =
            |(devices, limit): (Vec<String>, &String)| match devices.len() == self.ports.len() {
                true => limit.clone(),
                false => format!("{}: {limit}", some_of(&devices)),
            };
        group_alike(all).into_iter().map(name).collect()
    }
}

impl PortDiagnosis {
    /// The findings' codes, or the verdict in a few words.
    pub fn outcome(&self) -> String {
        let faults = self.faults.iter().map(|code| code.word());
        let codes = Vec::from_iter(faults.chain(self.findings.iter().map(|finding| finding.code)));
        match self.verdict {
            Verdict::Faults => codes.join(", "),
            Verdict::Clear => "no finding".into(),
            Verdict::Idle | Verdict::Unknown => "not enough evidence".into(),
        }
    }
}
