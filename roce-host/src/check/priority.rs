//! The priority that each end gives a packet.

use super::Level::{Error, Note, Warning};
use super::fix::{Change, Missing};
use super::host::assignment;
use super::packet::{Packet, known, star};
use super::route::USUAL_DSCP;
use super::{Finding, PortReport};
use crate::{Trust, keys};

impl Packet<'_> {
    pub fn priority(&self, report: &mut PortReport) {
        let trust = self.host.get(keys::TRUST).known();
        if self.host.may_tag()
            && (trust == Some(Trust::Pcp)
                || self
                    .switch
                    .trust
                    .get()
                    .is_some_and(|trust| !trust.dscp && trust.pcp))
        {
            report.cannot_check("priority", "on a VLAN with PCP trust each program picks the priority; trust DSCP at both ends to make it certain");
        } else if let Some(dscp) = self.dscp {
            self.host.require(keys::TRUST, "priority", report);
            if self.priority.is_none() {
                self.host
                    .require(keys::DSCP_MAP.at(dscp), "priority", report);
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
        (self.host.ignores_marking() && switch_reads_dscp && !is_harmless)
            .then(|| finding.host(self.host.fix(&[assignment(keys::TRUST, Trust::Dscp)])))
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
                    assignment(keys::TRUST, Trust::Dscp),
                    assignment(keys::DSCP, "N"),
                    assignment(keys::PRIORITY, wanted)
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
            || self.host.ignores_marking()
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
                .host(
                    self.host
                        .fix(&[assignment(keys::DSCP_MAP.at(dscp), wanted)]),
                )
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
                    self.host.fix(&[
                        assignment(keys::TRUST, Trust::Dscp),
                        assignment(keys::DSCP_MAP.at(dscp), advertised),
                    ])
                }));
                (format!("the host uses {own}"), fix)
            }
            _ => return None,
        };
        let message = format!("the switch advertises priority {advertised} for RoCE, but {but}");
        let finding = Finding::new(
            Warning,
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
}
