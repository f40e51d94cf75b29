//! Flow control: PFC in both directions, and link pause.

use roce_switch::{Mode, Set8};

use super::Level::{Error, Note, Warning};
use super::fix::{Change, Missing};
use super::host::assignment;
use super::packet::{Packet, known, shown, star};
use super::{Finding, PortReport};
use crate::{Key, Pause, Priorities, keys};

impl Packet<'_> {
    pub fn pfc(&self, report: &mut PortReport) {
        self.host.require(keys::PFC, "PFC", report);
        let (host, switch) = (self.host.pfc().map(Set8::from), self.switch.pfc_in_effect());
        if switch.is_none() {
            self.lacks("PFC", Missing::Qos, report);
        }
        let findings = host
            .zip(switch)
            .and_then(|(host, switch)| self.pfc_priorities(host, switch));
        let ends = [
            known(host),
            known(switch) + star(self.switch.pfc_priorities.is_assumed()),
        ];
        report.hop("PFC on", ends, host.is_some() && switch.is_some(), findings);
        if !self.host_pfc().is_empty() && !self.switch_pfc().is_empty() {
            self.directions(report);
        }
    }

    fn pfc_priorities(&self, host: Set8, switch: Set8) -> Option<Finding> {
        let on_host = self.host.fix(&[assignment(keys::PFC, switch)]);
        let carries_roce = self.priority.is_none_or(|priority| host.contains(priority));
        // The priority that must have PFC at both ends.
        let needed = self
            .route
            .pause_priority
            .or(self.priority)
            .filter(|&priority| host.contains(priority) || switch.contains(priority));
        let is_one_sided =
            needed.is_some_and(|priority| host.contains(priority) != switch.contains(priority));
        let (finding, change) = if host == switch {
            return None;
        } else if switch.is_empty() && self.switch.mode.get() == Some(Mode::Off) {
            let message =
                format!("the host has PFC on priority {host}, but RoCE is off on the switch");
            (
                Finding::new(
                    Error,
                    "roce-off",
                    message,
                    "RoCE shares a lossy queue with everything else, and is slow under load",
                ),
                self.lossless(host),
            )
        } else if switch.is_empty() && carries_roce {
            let message =
                format!("the host has PFC on priority {host}, but the switch port is lossy");
            (
                Finding::new(
                    Error,
                    "pfc-host-only",
                    message,
                    "the switch ignores the host's pause frames, and drops under load",
                ),
                self.lossless(host),
            )
        } else if host.is_empty() {
            let message = format!("the switch has PFC on priority {switch}, but the host has none");
            let consequence = "the host ignores pause frames and overruns the switch, and cannot protect its own buffer";
            (
                Finding::new(Error, "pfc-switch-only", message, consequence),
                vec![Change::Lossy],
            )
        } else if !switch.is_empty() && (host.0 & switch.0 == 0 || is_one_sided) {
            let message =
                format!("PFC is on priority {host} on the host, but on {switch} on the switch");
            (
                Finding::new(
                    Error,
                    "pfc-priorities-differ",
                    message,
                    "PFC looks enabled and does not protect RoCE",
                ),
                vec![Change::Pfc(host)],
            )
        } else if host.0 & !switch.0 != 0 {
            let message = format!(
                "only the host has PFC on priority {}",
                Set8(host.0 & !switch.0)
            );
            (
                Finding::new(
                    Warning,
                    "pfc-extra",
                    message,
                    "whatever the host sends there is not protected",
                ),
                vec![Change::Pfc(host)],
            )
        } else {
            let message = format!(
                "only the switch has PFC on priority {}",
                Set8(switch.0 & !host.0)
            );
            (
                Finding::new(
                    Note,
                    "pfc-extra",
                    message,
                    "harmless while the host sends nothing there",
                ),
                vec![Change::Pfc(host)],
            )
        };
        Some(finding.host(on_host).other_end(self.on_switch(&change)))
    }

    /// What turns a port without PFC into one that has it on `priorities`.
    fn lossless(&self, priorities: Set8) -> Vec<Change> {
        let mode = self.switch.mode.get();
        let mut changes = Vec::from_iter(
            mode.is_some_and(|mode| !mode.is_lossless())
                .then_some(Change::Lossless),
        );
        if changes.is_empty() || priorities != Set8(1 << 3) {
            changes.push(Change::Pfc(priorities));
        }
        if mode.is_some_and(Mode::is_lossless) {
            changes.extend(["rx", "tx"].map(Change::PfcDirection));
        }
        changes
    }

    /// One end's sending pairs with the other's obeying.
    fn directions(&self, report: &mut PortReport) {
        let priority = self
            .priority
            .filter(|&priority| self.host_pfc().contains(priority));
        let has = |key: Key<Priorities>| {
            self.host.get(key).known().map(Set8::from).map(|set| {
                priority.map_or(set == self.host_pfc(), |priority| set.contains(priority))
            })
        };
        self.host.require(keys::PFC_RX, "PFC directions", report);
        for (step, host, switch, direction) in [
            ("  host to switch", has(keys::PFC), self.switch.pfc_rx, "rx"),
            (
                "  switch to host",
                has(keys::PFC_RX),
                self.switch.pfc_tx,
                "tx",
            ),
        ] {
            let (code, host_verb, switch_verb, consequence) = match direction {
                "rx" => (
                    "pfc-rx-off",
                    "send",
                    "obey",
                    "a busy host drops what it receives",
                ),
                _ => (
                    "pfc-tx-off",
                    "obey",
                    "send",
                    "a congested switch drops what the host sends",
                ),
            };
            let mut findings = Vec::new();
            if switch.get() == Some(false) {
                let finding = Finding::new(
                    Error,
                    code,
                    format!(
                        "the switch does not {switch_verb} PFC frames (PFC {direction} is off)"
                    ),
                    consequence,
                );
                findings
                    .push(finding.other_end(self.on_switch(&[Change::PfcDirection(direction)])));
            }
            if host == Some(false) {
                let finding = Finding::new(
                    Error,
                    code,
                    format!("the host does not {host_verb} PFC frames"),
                    consequence,
                );
                findings
                    .push(finding.host(self.host.fix(&[assignment(keys::PFC, self.host_pfc())])));
            }
            if switch.get().is_none() {
                self.lacks("PFC directions", Missing::Qos, report);
            }
            let says = |verb: &str, does: Option<bool>| {
                known(does.map(|does| {
                    if does {
                        format!("{verb}s pause")
                    } else {
                        format!("does not {verb}")
                    }
                }))
            };
            let ends = [
                says(host_verb, host),
                says(switch_verb, switch.get()) + star(switch.is_assumed()),
            ];
            report.hop(
                step,
                ends,
                host.is_some() && switch.get().is_some(),
                findings,
            );
        }
    }

    pub fn link_pause(&self, report: &mut PortReport) {
        self.host.require(keys::PAUSE, "link pause", report);
        let (host, switch) = (
            self.host.pause(),
            self.switch
                .link_pause_rx
                .get()
                .zip(self.switch.link_pause_tx.get()),
        );
        if switch.is_none() {
            self.lacks("link pause", Missing::LinkPause, report);
        }
        let is_on = |pause: Option<(bool, bool)>| pause.is_some_and(|(rx, tx)| rx || tx);
        let has_pfc = !self.host_pfc().is_empty() || !self.switch_pfc().is_empty();
        let clash = |end: &str| {
            let message = format!("the {end} has link pause on, on a link that uses PFC");
            Finding::new(
                Error,
                "pause-with-pfc",
                message,
                "each end ignores the other's kind of frame, or all traffic stops together",
            )
        };
        let mut findings = Vec::new();
        if has_pfc {
            findings.extend(is_on(host).then(|| {
                clash("host").host(self.host.fix(&[assignment(keys::PAUSE, Pause::Off)]))
            }));
            findings.extend(is_on(switch).then(|| {
                clash("switch").other_end(self.on_switch(&[Change::LinkPause {
                    rx: false,
                    tx: false,
                }]))
            }));
        } else if let Some(((host_rx, host_tx), (rx, tx))) = host
            .zip(switch)
            .filter(|&(host, (rx, tx))| host != (tx, rx))
        {
            let message = format!(
                "link pause is {} on the host, but {} on the switch",
                Pause::of(host_rx, host_tx),
                Pause::of(rx, tx)
            );
            let finding = Finding::new(
                Warning,
                "pause-one-sided",
                message,
                "pause frames that the other end does not obey prevent no loss",
            );
            let change = Change::LinkPause {
                rx: host_tx,
                tx: host_rx,
            };
            findings.push(
                finding
                    .host(self.host.fix(&[assignment(keys::PAUSE, Pause::of(tx, rx))]))
                    .other_end(self.on_switch(&[change])),
            );
        }
        let word = |pause: Option<(bool, bool)>| known(pause.map(|(rx, tx)| Pause::of(rx, tx)));
        let ends = [
            word(host),
            word(switch) + star(self.switch.link_pause_rx.is_assumed()),
        ];
        report.hop(
            "link pause",
            ends,
            host.is_some() && switch.is_some(),
            findings,
        );
    }

    /// Headroom is sized for the configured length. `real` is the cable's own, if a person gave it.
    pub fn cable(&self, real: Option<u32>, report: &mut PortReport) {
        if self.host_pfc().is_empty() && self.switch_pfc().is_empty() {
            return;
        }
        let (host, switch) = (
            self.host.get(keys::CABLE_LENGTH).known(),
            self.switch.cable_length_m.get(),
        );
        // A length that someone set on the host is the best word on the cable, failing that.
        let cable = real.or(host.filter(|&metres| metres != super::host::DEFAULT_CABLE_M));
        let mut findings = Vec::new();
        let short = crate::settings::Shortfall::of(&self.host.record.settings);
        findings.extend(short.filter(|it| it.is_link_up).map(|short| {
            let effect = "packets are lost despite PFC";
            let owner = assignment(keys::BUFFER_OWNER, crate::BufferOwner::Firmware);
            Finding::new(Error, "headroom-short", short.to_string(), effect)
                .host(self.host.fix(&[owner]))
        }));
        for (end, set) in [("host", host), ("switch", switch)] {
            let Some((set, cable)) = set.zip(cable) else {
                continue;
            };
            let basis = if real.is_some() {
                "the cable is"
            } else {
                "the host for"
            };
            let message = format!("the {end} is set for {set} m of cable, but {basis} {cable} m");
            let finding = match () {
                () if set < cable => Finding::new(
                    Warning,
                    "cable-too-short",
                    message,
                    "too little headroom: packets are lost despite PFC",
                ),
                () if real.is_some() && set > cable.saturating_mul(10) => {
                    Finding::new(Note, "cable-too-long", message, "some buffer is wasted")
                }
                () => continue,
            };
            findings.push(match end {
                "host" => finding.host(self.host.fix(&[assignment(keys::CABLE_LENGTH, cable)])),
                _ => finding.other_end(self.on_switch(&[Change::CableLength(cable)])),
            });
        }
        self.host
            .require(keys::CABLE_LENGTH, "cable length", report);
        if switch.is_none() {
            self.lacks("cable length", Missing::Qos, report);
        } else if cable.is_none() {
            report.cannot_check("cable length", "give the real length with --cable-length; the two settings need only cover it, not agree");
        }
        let ends = [known(host), shown(self.switch.cable_length_m)];
        report.hop(
            "cable (m)",
            ends,
            host.is_some() && switch.is_some() && cable.is_some(),
            findings,
        );
    }
}
