//! Congestion control: ECN with DCQCN, or an algorithm that goes by round-trip time.

use roce_switch::counters::Counter;

use super::port::Port;
use super::{Finding, PortDiagnosis, Switch, classification, stall};
use crate::check::assignment;
use crate::counters::catalog::{CNP_HANDLED, CNP_IGNORED, CNP_SENT, ECN_MARKS};
use crate::{Key, Priorities, Reading, Value, keys};

const DCQCN: &str = "ECN/DCQCN";
const NO_ECN: &str = "pause-without-ecn";
const NO_CNP: &str = "notification-point-off";
const IGNORED: &str = "reaction-point-off";
/// The counters are not read at one instant, so a few events may lack their answers.
pub const SEVERAL: u64 = 10;

pub fn notification_point(port: &Port, _: Switch, found: &mut PortDiagnosis) {
    if port.rise(ECN_MARKS) >= Some(SEVERAL) && port.rise(CNP_SENT) == Some(0) {
        let cause = "The notification point is off: marks arrive and no CNP leaves, so senders never slow down.";
        let finding =
            Finding::new(NO_CNP, DCQCN, cause).evidence([port.quote_all(&[ECN_MARKS, CNP_SENT])]);
        found
            .findings
            .push(with_remedy(finding, port, keys::ECN_NP, "np"));
    }
}

pub fn reaction_point(port: &Port, _: Switch, found: &mut PortDiagnosis) {
    let ignored = port.rise(CNP_IGNORED);
    if ignored < Some(SEVERAL) || ignored <= port.rise(CNP_HANDLED) {
        return;
    }
    if port.is_rtt_controlled() {
        found.limits.push(
            "DCQCN ignores CNPs, but it is off in favour of RTT control, so that is no finding."
                .into(),
        );
        return;
    }
    let cause =
        "The reaction point is off: CNPs arrive and are ignored, so this host never slows down.";
    let finding =
        Finding::new(IGNORED, DCQCN, cause).evidence([port.quote_all(&[CNP_IGNORED, CNP_HANDLED])]);
    found
        .findings
        .push(with_remedy(finding, port, keys::ECN_RP, "rp"));
}

/// Only OFED shows and sets the two points. Elsewhere they come from the non-volatile settings.
fn with_remedy(finding: Finding, port: &Port, key: Key<Priorities>, point: &str) -> Finding {
    let (host, priority) = (port.settings, port.priority);
    let pci = &host.device().pci;
    let mask = format!("mstconfig -d {pci} query | grep ROCE_CC_PRIO_MASK");
    match host.get(key) {
        Reading::Known(on) if !on.contains(priority) => finding
            .evidence([Some(format!("{key} = {on}"))])
            .confirm(format!("cat /sys/class/net/{}/ecn/roce_{point}/enable/{priority}", port.name()))
            .fix(host.fix(&[assignment(key, "all")])),
        reading => finding
            .evidence([Some(match reading {
                Reading::Known(on) => format!("{key} = {on}, yet firmware does not act on it"),
                _ => format!("{key} cannot be read with this driver"),
            })])
            .confirm(mask)
            .fix(format!("Set bit {priority} of this port's ROCE_CC_PRIO_MASK with mstconfig, and reset the firmware.")),
    }
}

pub fn heavy_pause(port: &Port, switch: Switch, found: &mut PortDiagnosis) {
    let (paused, pausing) = (port.paused(), port.pausing());
    let explained = [stall::SWITCH, classification::CODE, NO_CNP, IGNORED];
    if !(paused.is_heavy() || pausing.is_heavy())
        || stall::is_stalled(port)
        || explained.iter().any(|code| found.has(code))
    {
        return;
    }
    let signals = [ECN_MARKS, CNP_HANDLED, CNP_IGNORED];
    let is_silent = signals
        .iter()
        .all(|&counter| port.rise(counter).is_some_and(|rise| rise < SEVERAL));
    // On priority 0 the pause may be that of TCP, which these counters do not see.
    let finding = if !is_silent || (port.priority == 0 && !port.is_busy()) {
        despite_ecn(port, switch)
    } else if port.is_rtt_controlled() {
        found.limits.push("DCQCN is off and RTT control needs no marks, so their absence alone does not show that ECN is off. A host cannot see how the switches route.".into());
        under_rtt_control(port, switch)
    } else {
        found.limits.push("A host cannot tell a switch that does not mark from a receiver that sends no CNPs: run `roce-host diagnose` on the peer too.".into());
        ecn_is_off(switch, port.priority)
    };
    found.findings.push(
        finding.evidence([
            paused
                .is_heavy()
                .then(|| format!("the switch paused this port {paused}")),
            pausing
                .is_heavy()
                .then(|| format!("this port paused the switch {pausing}")),
            port.quote_all(&signals),
            port.quote_algorithms(),
            switch.quote(Counter::EcnMarks),
        ]),
    );
}

pub fn ecn_is_off(switch: Switch, priority: u8) -> Finding {
    let cause = "ECN is off on the switch, or its thresholds are too high: PFC alone holds the senders back.";
    with_ecn_remedy(Finding::new(NO_ECN, DCQCN, cause), switch, priority)
}

fn with_ecn_remedy(finding: Finding, switch: Switch, priority: u8) -> Finding {
    finding
        .confirm(switch.show("qos congestion-control"))
        .fix(format!("On every switch of the path, for the class of priority {priority}: nv set qos congestion-control default-global traffic-class {priority} ecn enable"))
        .fix("If it is on, lower its min-threshold until marking starts before pause does.")
}

fn under_rtt_control(port: &Port, switch: Switch) -> Finding {
    let cause = "RTT control is not holding the senders back. On Spectrum-X, first check that the traffic is eligible for adaptive routing; only then suspect that ECN is off or its thresholds are too high.";
    let routing = keys::ACCL_ADAPTIVE_ROUTING;
    let mut finding = Finding::new(NO_ECN, "RTT control", cause)
        .evidence([port
            .settings
            .get(routing)
            .known()
            .map(|on| format!("{routing} = {}", Value::from(on)))])
        .confirm(format!("roce-host diff spectrum-x -d {}", port.name()))
        .confirm("on the switch: nv show router adaptive-routing");
    finding = match port.routes_adaptively() {
        true => finding.fix("See that the peer has adaptive routing too, and that every switch port on the path has it enabled."),
        false => finding.fix(format!("On Spectrum-X: {}", port.settings.fix(&[assignment(routing, Value::from(true))]))),
    };
    with_ecn_remedy(finding, switch, port.priority)
}

fn despite_ecn(port: &Port, switch: Switch) -> Finding {
    let finding = |cause| Finding::new("heavy-pause", "PFC", cause);
    if port.pausing().is_heavy() {
        let pci = &port.settings.device().pci;
        finding("This host takes packets more slowly than they arrive, and pauses the switch.")
            .confirm(format!("lspci -s {pci} -vv | grep -E 'LnkCap|LnkSta'"))
            .fix("Give the card its full PCIe width and speed, and keep its buffers on its own NUMA node.")
    } else {
        finding("The path is congested, and congestion control acts too late to prevent pause.")
            .confirm(switch.show("qos congestion-control"))
            .fix("Lower the switch's ECN thresholds, or find the slow receiver or the oversubscribed link.")
    }
}
