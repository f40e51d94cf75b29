//! One sender's packet, from its ToS to its priority on the switch.

use std::fmt::Display;

use roce_switch::{Fact, Mode, Set8, Settings, SwitchPort};

use super::Level::{Error, Note};
use super::fix::{self, Change, Missing};
use super::host::{HostPort, Sender, apply_command};
use super::route::{Route, USUAL_DSCP};
use super::{Finding, PortReport, derive};

/// What both ends do with one DSCP.
pub struct Packet<'a> {
    pub host: HostPort<'a>,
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
    pub fn new(host: HostPort<'a>, port: &'a SwitchPort, sender: &'a Sender) -> Self {
        let (switch, dscp) = (&port.settings, sender.dscp());
        Self {
            host,
            port,
            switch,
            sender,
            dscp,
            priority: host.priority(dscp),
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
        let mut settings = vec![format!("dscp={dscp}")];
        if self.sender.device == self.host.name() {
            settings.push("trust=dscp".into());
            settings.extend(priority.map(|priority| format!("priority={priority}")));
        }
        Some(apply_command(&self.sender.device, &settings))
    }

    pub fn host_pfc(&self) -> Set8 {
        self.host.pfc().unwrap_or_default()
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
                    self.host.fix(&["dscp=N"])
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
            self.host.require("tos", "the ToS", report);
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

    fn switch_trust(&self) -> Option<Finding> {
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
                self.host.fix(&["trust=pcp"])
            )
        });
        (!is_intended).then(|| {
            finding
                .host(advice)
                .other_end(self.on_switch(&[Change::TrustDscp]))
        })
    }

    pub fn priority(&self, report: &mut PortReport) {
        let trust = self.host.word("trust");
        if self.host.may_tag()
            && (trust == Some("pcp")
                || self
                    .switch
                    .trust
                    .get()
                    .is_some_and(|trust| !trust.dscp && trust.pcp))
        {
            report.cannot_check("priority", "on a VLAN with PCP trust each program picks the priority; trust DSCP at both ends to make it certain");
        } else if let Some(dscp) = self.dscp {
            self.host.require("trust", "priority", report);
            if self.priority.is_none() {
                self.host
                    .require(&format!("dscp_map.{dscp}"), "priority", report);
            }
            if self.route.priority.is_none() {
                self.lacks("the DSCP map", Missing::Qos, report);
            }
        }
        let mut switch = format!(
            "{}{}, class {}",
            known(self.route.priority),
            star(self.route.assumed),
            known(self.route.class)
        );
        if let Some(advertised) = self
            .switch
            .roce_priority
            .get()
            .filter(|_| self.route.priority.is_none())
        {
            switch = format!("? (advertises {advertised})");
        }
        let host = format!("{} (trusts {})", known(self.priority), known(trust));
        let findings = self
            .host_trust()
            .into_iter()
            .chain(self.lossy_priority().or_else(|| self.other_priority()))
            .chain(self.advertised());
        report.hop(
            "priority",
            [host, switch],
            self.priority.is_some() && self.route.priority.is_some(),
            findings,
        );
    }

    fn ignores_dscp(&self) -> bool {
        self.host.word("trust") == Some("pcp") && !self.host.may_tag()
    }

    fn host_trust(&self) -> Option<Finding> {
        let switch_reads_dscp = self
            .switch
            .trust
            .get()
            .map_or(self.route.priority.is_some(), |trust| trust.dscp);
        let is_harmless = self.route.lossless == Some(true) && self.route.pause_priority == Some(0);
        let level = if self.switch_pfc().is_empty() && self.host_pfc().is_empty() {
            Note
        } else {
            Error
        };
        let message =
            "the host trusts PCP on an untagged link, while the switch classifies by DSCP".into();
        let finding = Finding::new(
            level,
            "host-ignores-dscp",
            message,
            "the NIC sends and buffers RoCE as priority 0, which no pause frame names",
        );
        (self.ignores_dscp() && switch_reads_dscp && !is_harmless)
            .then(|| finding.host(self.host.fix(&["trust=dscp"])))
    }

    /// The port has a lossless priority, and the packet misses it.
    fn lossy_priority(&self) -> Option<Finding> {
        let (pfc, dscp) = (self.switch_pfc(), self.dscp?);
        let wanted = self
            .priority
            .filter(|&priority| pfc.contains(priority))
            .or(pfc.iter().next())?;
        let place = match (self.route.lossless, self.priority) {
            (Some(false), _) if self.switch_trust().is_none() => {
                format!("switch priority {}", known(self.route.priority))
            }
            (None, Some(priority))
                if !pfc.contains(priority) && !self.host_pfc().contains(priority) =>
            {
                format!("host priority {priority}")
            }
            _ => return None,
        };
        let hint = match self.sender.tos {
            Some(USUAL_DSCP) => " (ToS 26 is not DSCP 26)",
            _ => "",
        };
        let message =
            format!("DSCP {dscp}{hint} gets {place}, but the switch has PFC only on {pfc}");
        let finding = Finding::new(
            Error,
            "lossy-priority",
            message,
            "RoCE is dropped under load, while the pause counters stay at zero",
        );
        let own = || {
            format!(
                "# with the fabric's DSCP: {}",
                self.host.fix(&[
                    "trust=dscp".into(),
                    "dscp=N".into(),
                    format!("priority={wanted}")
                ])
            )
        };
        // Making DSCP 0 lossless would take all unmarked traffic with it.
        let remap = (dscp != 0 && self.route.lossless.is_some()).then(|| {
            self.on_switch(&[Change::Map {
                dscp,
                priority: wanted,
            }])
        });
        Some(
            finding
                .host(self.remark().unwrap_or_else(own))
                .other_end(remap),
        )
    }

    fn other_priority(&self) -> Option<Finding> {
        let (dscp, own, wanted) = (self.dscp?, self.priority?, self.route.host_priority()?);
        if own == wanted
            || self.ignores_dscp()
            || self
                .switch
                .trust
                .get()
                .is_some_and(|trust| !trust.dscp && self.route.lossless != Some(true))
        {
            return None;
        }
        let message =
            format!("DSCP {dscp} is priority {own} on the host, but {wanted} on the switch");
        let finding = match self.route.lossless != Some(false) || self.host_pfc().contains(own) {
            true => Finding::new(
                Error,
                "priority-differs",
                message,
                "a pause frame stops the wrong queue",
            ),
            false => Finding::new(
                Note,
                "priority-differs",
                message,
                "harmless without PFC: each end schedules by its own",
            ),
        };
        Some(
            finding
                .host(self.host.fix(&[format!("dscp_map.{dscp}={wanted}")]))
                .other_end(self.on_switch(&[Change::Map {
                    dscp,
                    priority: own,
                }])),
        )
    }

    fn advertised(&self) -> Option<Finding> {
        let (advertised, pfc) = (self.switch.roce_priority.get()?, self.switch_pfc());
        let (but, fix) = match self.priority {
            _ if !pfc.is_empty() && !pfc.contains(advertised) => {
                (format!("has PFC only on {pfc}"), None)
            }
            Some(own) if own != advertised => {
                let fix = self.remark().or(self.dscp.map(|dscp| {
                    self.host
                        .fix(&["trust=dscp".into(), format!("dscp_map.{dscp}={advertised}")])
                }));
                (format!("the host uses {own}"), fix)
            }
            _ => return None,
        };
        let message = format!("the switch advertises priority {advertised} for RoCE, but {but}");
        let finding = Finding::new(
            super::Level::Warning,
            "advertised-priority",
            message,
            "a NIC that follows DCBX picks another class than this host",
        );
        Some(
            finding.host(fix).other_end(
                "# advertise the priority that carries RoCE for UDP port 4791".to_string(),
            ),
        )
    }

    /// Notes on the programs whose marking no setting of the host decides.
    pub fn other_senders(&self, report: &mut PortReport) {
        let Some(tos) = self.sender.tos else { return };
        for (library, key, dscp) in self
            .host
            .unconfigured_libraries()
            .into_iter()
            .filter(|&(.., dscp)| tos != 0 && dscp != tos >> 2)
        {
            let message = format!(
                "{library} has no ToS in its configuration file, so it sends DSCP {dscp} unless its environment sets one"
            );
            let finding = Finding::new(
                Note,
                "library-default",
                message,
                "its traffic takes another path than the one shown",
            );
            report.add(finding.host(self.host.fix(&[format!("{key}={tos}")])));
        }
        if self.host.small("traffic_class").is_none()
            && self
                .host
                .value("traffic_class_rules")
                .is_some_and(|rules| !rules.items().is_empty())
        {
            report.cannot_check(
                "traffic under traffic_class_rules",
                "compare each rule's class with `roce-host switch`",
            );
        }
    }
}
