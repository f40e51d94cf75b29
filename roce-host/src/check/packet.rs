//! One sender's packet, and how it is marked.

use std::fmt::Display;

use roce_switch::{Fact, Mode, Set8, Settings, SwitchPort};

use super::Level::{Error, Note};
use super::fix::{self, Change, Missing};
use super::host::{Library, Sender, apply_command, assignment};
use super::route::Route;
use super::{Finding, PortReport, derive};
use crate::{Port, Trust, keys};

/// What both ends do with one DSCP.
pub struct Packet<'a> {
    pub host: Port<'a>,
    pub port: &'a SwitchPort,
    pub switch: &'a Settings,
    pub sender: &'a Sender,
    pub dscp: Option<u8>,
    /// On the host.
    pub priority: Option<u8>,
    pub route: Route,
}

/// A value, or `?`.
pub fn known(value: Option<impl Display>) -> String {
    value.map_or("?".into(), |value| value.to_string())
}

/// A switch's value, starred if it is a default.
pub fn shown<T: Copy + Display>(fact: Fact<T>) -> String {
    known(fact.get()) + star(fact.is_assumed())
}

pub fn star(assumed: bool) -> &'static str {
    if assumed { "*" } else { "" }
}

impl<'a> Packet<'a> {
    pub fn new(host: Port<'a>, port: &'a SwitchPort, sender: &'a Sender) -> Self {
        let (switch, dscp) = (&port.settings, sender.dscp());
        Self {
            host,
            port,
            switch,
            sender,
            dscp,
            priority: host.priority_of(dscp),
            route: Route::of(switch, dscp, host.may_tag()),
        }
    }

    pub fn on_switch(&self, changes: &[Change]) -> String {
        fix::command(self.port, changes)
    }

    pub fn lacks(&self, what: &str, missing: Missing, report: &mut PortReport) {
        report.cannot_check(what, fix::settle(self.port, missing));
    }

    /// The command that moves this sender to the DSCP and priority that the switch serves best.
    pub fn remark(&self) -> Option<String> {
        let (dscp, priority) = derive::marking(
            self.switch,
            self.switch.pfc_in_effect()?,
            &derive::Given::default(),
        )
        .ok()??;
        let mut settings = vec![assignment(keys::DSCP, dscp)];
        if self.sender.device == self.host.name() {
            settings.push(assignment(keys::TRUST, Trust::Dscp));
            settings.extend(priority.map(|priority| assignment(keys::PRIORITY, priority)));
        }
        Some(apply_command(&self.sender.device, &settings))
    }

    pub fn host_pfc(&self) -> Set8 {
        self.host.pfc().unwrap_or_default().into()
    }

    pub fn switch_pfc(&self) -> Set8 {
        self.switch.pfc_in_effect().unwrap_or_default()
    }

    pub fn marking(&self, report: &mut PortReport) {
        let mut findings = Vec::new();
        let mut expected = self
            .switch
            .roce_dscp
            .get()
            .map(|dscp| format!("RoCE is DSCP {dscp}"));
        if let Some(dscp) = self.dscp {
            if self.is_outside_trimming() {
                let message = format!(
                    "the switch runs lossy-multi-tc, and DSCP {dscp} is outside its data classes (DSCP 1-6 by default)"
                );
                let finding = Finding::new(
                    Error,
                    "outside-data-classes",
                    message,
                    "these packets are neither ECN-marked nor trimmed",
                );
                let advice = format!(
                    "# choose from the fabric's design: {}",
                    self.host.fix(&[assignment(keys::DSCP, "N")])
                );
                findings.push(
                    finding
                        .host(advice)
                        .other_end(self.on_switch(&[Change::Lossy])),
                );
            }
            // With only RoCE's own DSCP known, its neighbours may well share its class.
            if let Some(named) = self
                .switch
                .roce_dscp
                .get()
                .filter(|named| self.route.priority.is_none() && named / 8 != dscp / 8)
            {
                let message = format!(
                    "the switch knows RoCE by DSCP {named}, but the host sends DSCP {dscp}"
                );
                let finding = Finding::new(
                    Error,
                    "unexpected-dscp",
                    message,
                    "the switch treats RoCE as ordinary traffic",
                );
                let priority = Route::of(self.switch, Some(named), false).priority;
                findings.push(finding.host(self.remark()).other_end(
                    priority.map(|priority| self.on_switch(&[Change::Map { dscp, priority }])),
                ));
            }
        } else {
            self.host.require(keys::TOS, "the ToS", report);
        }
        if let Some(trust) = self.switch.trust.get() {
            expected = Some(format!(
                "trusts {trust}{}",
                star(self.switch.trust.is_assumed())
            ));
        } else {
            self.lacks("trust", Missing::Qos, report);
        }
        findings.extend(self.switch_trust());
        let compared = self.dscp.is_some()
            && (self.switch.trust.get().is_some() || self.dscp == self.switch.roce_dscp.get());
        report.hop(
            "marking",
            [self.sender.describe(), known(expected)],
            compared,
            findings,
        );
    }

    pub fn is_outside_trimming(&self) -> bool {
        let in_data_class = self.route.class.map_or(
            self.dscp.is_none_or(|dscp| (1..=6).contains(&dscp)),
            |class| (1..=3).contains(&class),
        );
        self.switch.mode.get() == Some(Mode::LossyMultiTc) && !in_data_class
    }

    pub fn switch_trust(&self) -> Option<Finding> {
        let trust = self.switch.trust.get().filter(|trust| !trust.dscp)?;
        let priority = self.route.priority?;
        // A factory switch with a lossy host is what both intend; with a lossless host it is reported as such.
        let is_intended = self.route.lossless == Some(true)
            || (self.switch.mode.get() == Some(Mode::Off) && self.switch_pfc().is_empty());
        let message = format!(
            "the switch trusts only {trust}, so the host's untagged packets all get priority {priority}"
        );
        let finding = Finding::new(
            Error,
            "switch-ignores-dscp",
            message,
            "RoCE shares the default queue, whatever its DSCP",
        );
        let advice = trust.pcp.then(|| {
            format!(
                "# send RoCE over a VLAN, with its priority as PCP, after: {}",
                self.host.fix(&[assignment(keys::TRUST, Trust::Pcp)])
            )
        });
        (!is_intended).then(|| {
            finding
                .host(advice)
                .other_end(self.on_switch(&[Change::TrustDscp]))
        })
    }

    /// Notes on the programs whose marking no setting of the host decides.
    pub fn other_senders(&self, report: &mut PortReport) {
        let Some(tos) = self.sender.tos else { return };
        let differs = |library: &Library| tos != 0 && library.default_dscp != tos >> 2;
        for Library {
            name,
            key,
            default_dscp,
        } in self.host.unconfigured_libraries().filter(differs)
        {
            let message = format!(
                "{name} has no ToS in its configuration file, so it sends DSCP {default_dscp} unless its environment sets one"
            );
            let finding = Finding::new(
                Note,
                "library-default",
                message,
                "its traffic takes another path than the one shown",
            );
            report.add(finding.host(self.host.fix(&[assignment(key, tos)])));
        }
        if self.host.forced_tos().is_none()
            && self
                .host
                .get(keys::TRAFFIC_CLASS_RULES)
                .known()
                .is_some_and(|rules| !rules.is_empty())
        {
            report.cannot_check(
                &format!("traffic under {}", keys::TRAFFIC_CLASS_RULES),
                "compare each rule's class with `roce-host switch`",
            );
        }
    }
}
