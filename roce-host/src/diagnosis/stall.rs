//! Pause storms: which side stopped taking packets.

use roce_switch::counters::Counter;

use super::port::Port;
use super::{Finding, PortDiagnosis, Switch};
use crate::check::assignment;
use crate::counters::Stall;
use crate::counters::catalog::{DISCARDS, STORM_ERRORS, STORM_WARNINGS};
use crate::keys;

const HOST: &str = "pause-storm";
pub const SWITCH: &str = "switch-stall";

/// By the host's own counters. The switch's watchdog may have counted a stall of long ago.
pub fn is_stalled(port: &Port) -> bool {
    port.is_stalled(Stall::Host)
}

pub fn this_host(port: &Port, switch: Switch, found: &mut PortDiagnosis) {
    let (pausing, deadlocks) = (port.pausing(), switch.deadlocks());
    if !is_stalled(port) && deadlocks.is_empty() {
        return;
    }
    let mut finding = host_finding(&port.name(), switch)
        .evidence([
            port.quote_all(&[STORM_WARNINGS, STORM_ERRORS]),
            Some(format!("this port paused the switch {pausing}")),
        ])
        .evidence(deadlocks.into_iter().map(Some))
        .evidence([(port.rise(DISCARDS) == Some(0)).then(|| {
            "nothing was dropped here, which is no sign of health: the pause spreads upstream"
                .into()
        })]);
    if port
        .settings
        .get(keys::PFC_STALL_MS)
        .known()
        .is_some_and(|ms| ms == 0 || ms > 100)
    {
        let command = port.settings.fix(&[assignment(keys::PFC_STALL_MS, 100)]);
        finding = finding.fix(format!("Limit the harm meanwhile: {command}"));
    }
    found.findings.push(finding);
    found
        .limits
        .push("Counters show which side stalled, and not why.".into());
}

pub fn host_finding(netdev: &str, switch: Switch) -> Finding {
    Finding::new(HOST, "PFC", "The host stalled: its NIC stopped taking packets and kept the switch paused.")
        .confirm(format!("ethtool -S {netdev} | grep -E 'pause_storm|tx_.*pause_duration'"))
        .confirm(switch.show("qos pfc-watchdog"))
        .fix("Find why the NIC could not deliver: look in dmesg for mlx5, PCIe and IOMMU errors, and for a hung GPU or host.")
}

pub fn the_switch(port: &Port, switch: Switch, found: &mut PortDiagnosis) {
    if !port.is_stalled(Stall::Switch) {
        return;
    }
    let paused = port.paused();
    let finding = Finding::new(SWITCH, "PFC", "The switch side stalled: it keeps this port paused, so a receiver or a link beyond it has stopped.")
        .evidence([
            Some(format!("the switch paused this port {paused}")),
            port.quote_all(&[STORM_ERRORS, DISCARDS]),
            switch.quote(Counter::TxPause(None)),
        ])
        .confirm("on the switch, for the ports towards the receivers: nv show interface PORT counters qos pfc-stats")
        .fix("Follow the received pause frames from port to port, and run `roce-host diagnose` on the host where they start.")
        .fix("Let the switch cut off such a host: nv set interface PORT qos pfc-watchdog state enable");
    found.findings.push(finding);
    found.limits.push("This host cannot tell where the pause starts. Its own stall timeout does nothing about pause that it receives.".into());
}
