//! Congestion control: ECN marks on the way out, and CNPs on the way back.

use roce_switch::{Schedule, Set8};

use super::Level::{Error, Note, Warning};
use super::fix::{Change, Missing};
use super::host::assignment;
use super::packet::{Packet, known, star};
use super::route::{CnpService, Route, best_cnp};
use super::{Finding, PortReport};
use crate::{Key, Scheduling, Typed, keys};

impl Packet<'_> {
    pub fn ecn(&self, report: &mut PortReport) {
        let is_paused =
            self.route.lossless != Some(false) || self.switch.link_pause_tx.get() == Some(true);
        let (level, consequence) = match is_paused {
            true => (
                Warning,
                "senders never slow down, so pause frames do all the work and spread upstream",
            ),
            false => (
                Error,
                "senders never slow down, so congestion ends in drops",
            ),
        };
        let mut findings = Vec::new();
        if self.route.marks_ecn == Some(false) && !self.is_outside_trimming() {
            let class = self.route.class.map_or("RoCE".into(), |class| {
                format!("class {class}, which carries DSCP {}", known(self.dscp))
            });
            let finding = Finding::new(
                level,
                "no-ecn",
                format!("the switch does not mark ECN on {class}"),
                consequence,
            );
            let elsewhere = self
                .switch
                .ecn_classes
                .get()
                .is_some_and(|classes| !classes.is_empty())
                && self.route.lossless != Some(true);
            let on_switch = self
                .route
                .class
                .map_or("# mark ECN on RoCE's class".into(), |class| {
                    self.on_switch(&[Change::Ecn { class }])
                });
            findings.push(
                finding
                    .host(self.remark().filter(|_| elsewhere))
                    .other_end(on_switch),
            );
        }
        if self.route.marks_ecn.is_none() {
            self.lacks("ECN", Missing::Qos, report);
        }
        self.host
            .require(keys::ECN_RP, "the host's congestion control", report);
        let mut reacts = None;
        for (key, role) in [
            (keys::ECN_RP, "slow down for CNPs"),
            (keys::ECN_NP, "answer ECN marks"),
        ] {
            let Some((enabled, priority)) = self.host.get(key).known().zip(self.priority) else {
                continue;
            };
            reacts = Some(reacts.unwrap_or(true) && enabled.contains(priority));
            if !enabled.contains(priority) {
                let finding = Finding::new(
                    level,
                    "host-congestion-off",
                    format!("the host does not {role} on priority {priority}"),
                    consequence,
                );
                findings.push(finding.host(self.host.fix(&[assignment(
                    key,
                    enabled.iter().chain([priority]).collect::<Set8>(),
                )])));
            }
        }
        let marks = self
            .route
            .marks_ecn
            .map(|marks| if marks { "marks" } else { "does not mark" });
        let ends = [
            known(reacts.map(|reacts| if reacts { "reacts" } else { "does not react" })),
            known(marks) + star(self.switch.ecn_classes.is_assumed()),
        ];
        report.hop("ECN", ends, reacts.is_some() && marks.is_some(), findings);
    }

    pub fn cnp(&self, report: &mut PortReport) {
        self.host.require(keys::CNP_DSCP, "the CNP's path", report);
        let dscp = self.host.get(keys::CNP_DSCP).known();
        let route = Route::of(self.switch, dscp, self.host.may_tag());
        let service = route
            .for_cnp(self.route)
            .filter(|&service| service != CnpService::Shared || route.schedule.is_some());
        if dscp.is_some() && service.is_none() {
            self.lacks("the CNP's path", Missing::Qos, report);
        }
        let finding = dscp
            .zip(service)
            .and_then(|(dscp, service)| self.slow_cnp(dscp, route, service));
        let schedule = route
            .schedule
            .map(|schedule| format!(", {schedule}"))
            .unwrap_or_default();
        let switch = known(
            route
                .class
                .map(|class| format!("class {class}{}{schedule}", star(route.assumed))),
        );
        report.hop(
            "CNP",
            [format!("DSCP {}", known(dscp)), switch],
            service.is_some(),
            finding.into_iter().chain(self.scheduling(route)),
        );
    }

    fn slow_cnp(&self, dscp: u8, route: Route, service: CnpService) -> Option<Finding> {
        let place = match service {
            CnpService::Paused => "a priority that PFC pauses",
            CnpService::BehindData => "the same class as RoCE data",
            CnpService::Shared => "a class that is not served strictly",
            CnpService::Strict => return None,
        };
        let better = best_cnp(self.switch, self.route).filter(|&(.., best)| best > service);
        // Where the switch has nothing better to offer, that is its design and not a mismatch.
        let level = if better.is_some() || service == CnpService::Paused {
            Warning
        } else {
            Note
        };
        let finding = Finding::new(
            level,
            "cnp-delayed",
            format!("CNPs (DSCP {dscp}) get {place} on the switch"),
            "under load, feedback arrives late and rates oscillate",
        );
        let on_host = better.map(|(dscp, route, _)| {
            let priority = route
                .host_priority()
                .map(|priority| assignment(keys::CNP_PRIORITY, priority));
            self.host.fix(
                &[assignment(keys::CNP_DSCP, dscp)]
                    .into_iter()
                    .chain(priority)
                    .collect::<Vec<_>>(),
            )
        });
        let change = match better {
            // Moving a DSCP that the data shares would take the data along.
            Some(_) if self.dscp == Some(dscp) => None,
            Some((_, better, _)) => better
                .priority
                .map(|priority| Change::Map { dscp, priority }),
            None => route
                .class
                .filter(|_| service == CnpService::Shared)
                .map(|class| Change::Strict { class }),
        };
        Some(
            finding
                .host(on_host)
                .other_end(change.map(|change| self.on_switch(&[change]))),
        )
    }

    /// Each end schedules only its own egress, so they need not agree. Each can starve a class.
    fn scheduling(&self, cnp: Route) -> Vec<Finding> {
        let starved = |end: &str, data: Option<(u8, Schedule)>, cnp: Option<(u8, Schedule)>| {
            let (message, consequence) = match (data?, cnp) {
                ((class, Schedule::Weight(0)), _) => (
                    format!("RoCE's class {class} has weight 0 on the {end}"),
                    "any other traffic starves RoCE",
                ),
                ((class, Schedule::Strict), Some((other, schedule)))
                    if other != class && (other < class || schedule != Schedule::Strict) =>
                {
                    (
                        format!(
                            "RoCE's class {class} is served strictly before the CNPs' class {other} on the {end}"
                        ),
                        "RoCE data starves its own feedback",
                    )
                }
                _ => return None,
            };
            Some(Finding::new(Warning, "scheduling", message, consequence))
        };
        let on_switch = starved(
            "switch",
            self.route.class.zip(self.route.schedule),
            cnp.class.zip(cnp.schedule),
        );
        let on_switch = on_switch
            .zip(self.route.class)
            .map(|(finding, class)| finding.other_end(self.on_switch(&[Change::Share { class }])));
        let on_host = starved(
            "host",
            self.host_schedule(self.priority),
            self.host_schedule(self.host.get(keys::CNP_PRIORITY).known()),
        );
        let default = [assignment(
            keys::ETS_ALGORITHMS,
            [Scheduling::Vendor.word(); 8].join(","),
        )];
        on_switch
            .into_iter()
            .chain(on_host.map(|finding| finding.host(self.host.fix(&default))))
            .collect()
    }

    fn host_schedule(&self, priority: Option<u8>) -> Option<(u8, Schedule)> {
        let entry =
            |key: Key<[u8; 8]>, at: u8| self.host.get(key).known()?.get(usize::from(at)).copied();
        let class = entry(keys::ETS_CLASSES, priority?)?;
        // Another class may have an algorithm that has no word, so only this one's is typed.
        let algorithms = self.host.record.settings.get(keys::ETS_ALGORITHMS.name())?;
        match Scheduling::from_value(algorithms.items().get(usize::from(class))?)? {
            Scheduling::Strict => Some((class, Schedule::Strict)),
            Scheduling::Ets => Some((class, Schedule::Weight(entry(keys::ETS_WEIGHTS, class)?))),
            _ => None,
        }
    }
}
