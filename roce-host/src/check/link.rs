//! What holds for the whole link: its MTU, who controls DCB, and the switch's own health.

use roce_switch::{Fact, Mode};

use super::Level::{Error, Note, Warning};
use super::fix::{Change, Missing};
use super::host::assignment;
use super::packet::{Packet, known, shown};
use super::{Finding, PortReport, derive};
use crate::settings::roce_mtu;
use crate::{DcbxOwner, keys};

impl Packet<'_> {
    pub fn mtu(&self, report: &mut PortReport) {
        self.host.require(keys::MTU, "MTU", report);
        let (host, switch) = (self.host.get(keys::MTU).known(), self.switch.mtu.get());
        if switch.is_none() {
            self.lacks("MTU", Missing::Mtu, report);
        }
        let finding = host.zip(switch).and_then(|(host, switch)| {
            let fix = self
                .host
                .fix(&[assignment(keys::MTU, derive::fitting_mtu(switch))]);
            if host > switch {
                let message = format!("the host's MTU is {host}, but the switch's is {switch}");
                let finding = Finding::new(
                    Error,
                    "mtu-too-large",
                    message,
                    "large packets vanish, while small tests pass",
                );
                return Some(
                    finding
                        .host(fix)
                        .other_end(self.on_switch(&[Change::Mtu(host)])),
                );
            }
            let message = format!(
                "the host's MTU of {host} gives a RoCE MTU of {}, where the switch allows {}",
                roce_mtu(host),
                roce_mtu(switch)
            );
            (roce_mtu(host) < roce_mtu(switch)).then(|| {
                Finding::new(
                    Note,
                    "mtu-small",
                    message,
                    "a few percent of the bandwidth go to headers",
                )
                .host(fix)
            })
        });
        report.hop(
            "MTU",
            [known(host), shown(self.switch.mtu)],
            host.is_some() && switch.is_some(),
            finding,
        );
    }

    pub fn dcb_owner(&self, lldpd_runs: bool, report: &mut PortReport) {
        let firmware = self.host.get(keys::DCBX).known() == Some(DcbxOwner::Firmware);
        let lldpad = self.host.get(keys::LLDPAD).known() == Some(true);
        let take_over = self.host.fix(&[assignment(keys::DCBX, DcbxOwner::Host)]);
        let replaced = "settings made on the host are refused, or replaced later";
        if lldpad {
            let finding = Finding::new(
                Warning,
                "dcb-owner",
                "lldpad runs, and controls PFC and ETS".into(),
                replaced,
            );
            report.add(finding.host(self.host.fix(&[assignment(keys::LLDPAD, false)])));
        }
        match self.switch.dcbx.get().filter(|_| firmware) {
            Some(false) if self.host.get(keys::DCBX_WILLING).known() != Some(0) => {
                let message =
                    "the NIC's firmware waits for DCBX, but the switch sends no IEEE DCBX".into();
                let finding = Finding::new(Warning, "no-dcbx", message, "PFC never comes up");
                report.add(
                    finding
                        .host(take_over)
                        .other_end(self.on_switch(&[Change::SendDcbx])),
                );
            }
            sends if firmware => {
                // Following a switch that is known to send DCBX is a design that some sites choose.
                let level = if sends == Some(true) { Note } else { Warning };
                report.add(
                    Finding::new(
                        level,
                        "dcb-owner",
                        "the NIC's firmware takes PFC and ETS from DCBX".into(),
                        replaced,
                    )
                    .host(take_over),
                );
            }
            _ => {}
        }
        let agents = [
            (firmware, "the NIC's firmware"),
            (lldpad, "lldpad"),
            (lldpd_runs, "lldpd"),
        ];
        let agents: Vec<_> = agents
            .into_iter()
            .filter_map(|(runs, agent)| runs.then_some(agent))
            .collect();
        if agents.len() > 1 {
            let message = format!(
                "more than one LLDP agent can send on this port: {}",
                agents.join(", ")
            );
            let finding = Finding::new(
                Warning,
                "two-lldp-agents",
                message,
                "a switch that sees two neighbours may drop negotiated PFC",
            );
            let fix = if lldpad {
                self.host.fix(&[assignment(keys::LLDPAD, false)])
            } else {
                "lldpcli configure lldp status rx-only".into()
            };
            report.add(
                finding
                    .host(fix)
                    .other_end("# force PFC on, instead of negotiating it".to_string()),
            );
        }
    }

    pub fn switch_health(&self, report: &mut PortReport) {
        let mut contradictions = self.switch.contradictions.clone();
        if let Some(mode) = self
            .switch
            .mode
            .get()
            .filter(|mode| Mode::is_lossless(*mode))
            && self
                .switch
                .pfc_in_effect()
                .is_some_and(|pfc| pfc.is_empty())
        {
            contradictions.push(format!(
                "the switch's mode is {mode}, but the port has no PFC"
            ));
        }
        for message in contradictions {
            let finding = Finding::new(
                Warning,
                "switch-inconsistent",
                message,
                "the switch does not run what its mode or configuration suggests",
            );
            report.add(
                finding.other_end(
                    "# remove the overrides, apply the configuration again and take fresh output"
                        .to_string(),
                ),
            );
        }
        if let Some(classes) = self
            .switch
            .deadlocked_classes
            .get()
            .filter(|classes| !classes.is_empty())
        {
            let message =
                format!("the switch's PFC watchdog reports a deadlock in class {classes}");
            let finding = Finding::new(
                Error,
                "pfc-deadlock",
                message,
                "this host sent pause frames without end, and the switch now drops that class",
            );
            report.add(finding.host(self.host.fix(&[assignment(keys::PFC_STALL_MS, 100)])));
        }
        if matches!(
            self.switch.watchdog,
            Fact::Stated(false) | Fact::Assumed(false)
        ) && !self.switch_pfc().is_empty()
        {
            let finding = Finding::new(
                Note,
                "no-watchdog",
                "the switch port has no PFC watchdog".into(),
                "one stalled host can pause the fabric",
            );
            report.add(finding.other_end(self.on_switch(&[Change::Watchdog])));
        }
    }
}
