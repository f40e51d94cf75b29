//! Compares the ports' counters with the packets that went through them.

use super::classes::{Marking, Uncounted};
use super::report::dscp_differs;
use super::trial::Question;
use super::{Code, Counted, Outcome, Proof, Rail, Tally};
use crate::Device;
use crate::counters::Counters;
use crate::counters::catalog::{Counter, RX_PACKETS, TX_PACKETS};
use crate::health::Severity;

/// The counters before and after the marked packets, and every rail that sent any.
pub struct Ledger<'a> {
    pub readings: &'a [Counters],
    pub outcomes: Vec<&'a Outcome>,
}

impl Ledger<'_> {
    pub fn judge(&self, rail: &mut Rail, outcome: &Outcome, marking: &Marking) -> Option<Counted> {
        const WHAT: &str = "the priority";
        let ports = &outcome.contact.way.interface.ports;
        let counted = (marking.priority.clone()).and_then(|priority| self.count(ports, priority));
        match &counted {
            Err(Uncounted::NoPort) => rail.skip(WHAT, "only a ConnectX port counts by priority"),
            Err(Uncounted::Pcp) => rail.skip(
                WHAT,
                "the port trusts PCP, which an echo does not carry as RoCE does",
            ),
            Err(Uncounted::Unreadable(why)) => {
                rail.find(
                    Severity::Unknown,
                    Code::Unreadable,
                    "the priority could not be checked",
                )
                .evidence(why)
                .fix("Run it as root, and see what `roce-host counters` says of the port.");
            }
            Ok(it) if it.proof == Proof::Busy => {
                rail.skip(
                    WHAT,
                    format!("other traffic keeps priority {} busy", it.priority),
                );
            }
            Ok(Counted {
                priority,
                tx,
                rx,
                proof: Proof::Missing,
            }) => {
                let (tos, ports) = (marking.tos, rail.ports.join(","));
                let message =
                    format!("packets with ToS {tos} were not counted on priority {priority}");
                let finding = rail.find(Severity::Fault, Code::NotCounted, message);
                for (way, Tally { expected, rise }) in [("tx", tx), ("rx", rx)] {
                    finding.evidence(format!("{way}_prio{priority}_packets of {ports} rose by {rise}, for {expected} packets"));
                }
                finding
                    .fix("See whether trust and the DSCP map are as intended: roce-host diff")
                    .fix("See which priority moves instead: roce-host watch");
            }
            Ok(_) => {}
        }
        counted.ok()
    }

    fn count(&self, ports: &[Device], priority: u8) -> Result<Counted, Uncounted> {
        let tally = |counter| {
            let rises = ports.iter().map(|port| self.rise(port, counter, priority));
            let rise = rises.sum::<Result<_, _>>().map_err(Uncounted::Unreadable)?;
            Ok(Tally { expected: 0, rise })
        };
        let (mut tx, mut rx, mut sent) = (tally(TX_PACKETS)?, tally(RX_PACKETS)?, 0);
        for outcome in &self.outcomes {
            let interface = &outcome.contact.way.interface;
            if interface.ports != ports {
                continue;
            }
            // The greeting came before the first reading.
            for exchange in outcome.contact.trial.log.iter().skip(1) {
                let (Question::Echo { tos, .. } | Question::ClosedPort { tos }) = exchange.question;
                let mut markings = outcome.markings.iter().flatten();
                if markings.any(|it| it.tos == tos && it.priority.as_ref().ok() == Some(&priority))
                {
                    sent += u64::from(exchange.sent);
                    if let Some(reply) = exchange.reply() {
                        tx.expected += 1;
                        rx.expected += u64::from(
                            reply.ifindex == interface.index && !dscp_differs(tos, reply.tos),
                        );
                    }
                }
            }
        }
        let proof = if [tx, rx].iter().any(|it| it.rise < it.expected) {
            Proof::Missing
        } else if [tx, rx]
            .iter()
            .any(|it| it.rise >= sent + it.expected.max(1))
        {
            Proof::Busy
        } else {
            Proof::Counted
        };
        Ok(Counted {
            priority,
            tx,
            rx,
            proof,
        })
    }

    fn rise(&self, port: &Device, counter: Counter, priority: u8) -> Result<u64, String> {
        let key = counter.on(priority);
        let value = |reading: Option<&Counters>| {
            let mut all = reading.iter().flat_map(|it| &it.devices);
            let totals = all.find(|it| it.device.id == port.id);
            totals
                .and_then(|it| it.counters.get(&key).copied())
                .ok_or_else(|| {
                    let why = totals.and_then(|it| it.unreadable.first().cloned());
                    why.unwrap_or_else(|| format!("{} has no counter {key}", port.name))
                })
        };
        (value(self.readings.last())?.checked_sub(value(self.readings.first())?))
            .ok_or_else(|| format!("the counters of {} started again", port.name))
    }
}
