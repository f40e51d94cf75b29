//! Lost packets: at this port, at its switch port, or further along.

use roce_switch::counters::Counter;

use super::port::Port;
use super::{Finding, PortDiagnosis, Switch, classification, stall};
use crate::check::assignment;
use crate::counters::catalog::*;
use crate::settings::headroom;
use crate::{BufferOwner, keys};

const LINK: &str = "bad-link";
const HERE: &str = "discards";
/// A stray timeout is a peer's program that ended.
pub const MANY_TIMEOUTS: u64 = 10;

pub fn link(port: &Port, _: Switch, found: &mut PortDiagnosis) {
    if port.rose(LINK_DOWNS) || port.rose(CRC_ERRORS) {
        let finding = Finding::new(LINK, "link", "The link went down or damaged frames, which no flow control can make up for.")
            .evidence([port.quote_all(&[LINK_DOWNS, CRC_ERRORS])])
            .confirm(format!("mstlink -d {} --show_counters", port.settings.device().pci))
            .fix("Unless a change of settings dropped the link, reseat or replace the cable and its modules.");
        found.findings.push(finding);
    }
}

pub fn discards(port: &Port, switch: Switch, found: &mut PortDiagnosis) {
    let counters = [DISCARDS, HOST_DISCARDS, CONGESTION_DISCARDS];
    // Once the stall timeout ends the pause, the NIC drops. And priority 0 may hold no RoCE.
    let is_beside_the_point = stall::is_stalled(port) || (port.priority == 0 && !port.is_busy());
    if !counters.iter().any(|&counter| port.rose(counter)) || is_beside_the_point {
        return;
    }
    let (host, priority, pausing) = (port.settings, port.priority, port.pausing());
    let cause = match (!port.is_lossy(), pausing.is_heavy()) {
        (false, _) => format!("PFC is not in force: it is off for priority {priority} on this port, so a full buffer drops."),
        (true, false) => "Packets are dropped with little or no pause: PFC is not in force on the link, or the buffer or its headroom is too small.".into(),
        (true, true) => "Packets are dropped in spite of pause: PFC is not in force at the switch, or the headroom is too small for the cable.".into(),
    };
    let finding = Finding::new(HERE, "PFC", cause)
        .evidence([
            port.quote_all(&counters),
            Some(format!("this port paused the switch {pausing}")),
            switch.quote(Counter::RxPause(None)),
            describe_headroom(port),
        ])
        .confirm(format!(
            "dcb pfc show dev {0}; dcb buffer show dev {0}",
            port.name()
        ))
        .confirm(switch.show("qos roce status"));
    found.findings.push(if !port.is_lossy() {
        found.limits.push("A host cannot see whether the switch obeys its pause frames.".into());
        let cable = port.cable_m.map_or("METRES".into(), |metres| metres.to_string());
        finding
            .fix(format!("See that the switch obeys PFC on priority {priority}: roce-host check --switch FILE"))
            .fix(format!("Size the headroom for the real cable: {}", host.fix(&[assignment(keys::CABLE_LENGTH, cable), assignment(keys::BUFFER_OWNER, BufferOwner::Software)])))
    } else {
        finding.fix(format!("If the fabric is lossless: {}", host.fix(&[assignment(keys::PFC, priority)])))
    });
}

fn describe_headroom(port: &Port) -> Option<String> {
    let host = port.settings;
    let (speed, mtu) = (port.facts.speed_mbps?, host.get(keys::MTU).known()?);
    let (cable, whose) = match port.cable_m {
        Some(metres) => (metres, "of cable"),
        None => (
            host.get(keys::CABLE_LENGTH).known()?,
            "of cable as set (--cable-length gives the real one)",
        ),
    };
    let buffer = || {
        let index = *host
            .get(keys::BUFFER_MAP)
            .known()?
            .get(usize::from(port.priority))?;
        let size = *host
            .get(keys::BUFFER_SIZES)
            .known()?
            .get(usize::from(index))?;
        Some(format!(
            "; the priority's buffer {index} has {size} bytes in all"
        ))
    };
    Some(format!(
        "the headroom needed is {} bytes for {} Gbit/s, MTU {mtu} and {cable} m {whose}{}",
        headroom(speed, cable, mtu),
        f64::from(speed) / 1000.0,
        buffer().unwrap_or_default()
    ))
}

fn drops(switch: Switch) -> [bool; 2] {
    [Counter::RxRoceDiscards, Counter::TxRoceDiscards]
        .map(|counter| switch.amount(counter) > Some(0))
}

pub fn at_the_switch(switch: Switch) -> Option<Finding> {
    let (cause, fix) = match drops(switch) {
        [true, _] => (
            "The switch drops the host's RoCE: PFC is not in force on the link, or the switch's headroom is too small for the cable.",
            "Give the switch the real length: nv set qos roce cable-length METRES",
        ),
        [_, true] => (
            "The switch drops RoCE on its way to the host: PFC is not in force on the ports that it comes from, or the pool is too small.",
            "If the fabric should be lossless: nv set qos roce mode lossless",
        ),
        _ => return None,
    };
    let counters = [
        Counter::RxRoceDiscards,
        Counter::TxRoceDiscards,
        Counter::TxPause(None),
        Counter::RxPause(None),
    ];
    let finding = Finding::new("switch-discards", "PFC", cause)
        .evidence(counters.map(|counter| switch.quote(counter)))
        .confirm(switch.show("qos roce status"))
        .fix("Save that output, and run `roce-host check --switch FILE`.")
        .fix(fix);
    Some(finding)
}

pub fn on_the_path(port: &Port, switch: Switch, found: &mut PortDiagnosis) {
    // Adaptive routing reorders packets by design.
    let is_disordered = port.rose(OUT_OF_SEQUENCE) && !port.routes_adaptively();
    let has_gaps = is_disordered || port.rose(SEQUENCE_NAKS) || port.rose(IMPLIED_NAKS);
    let times_out = port.rise(ACK_TIMEOUTS) >= Some(MANY_TIMEOUTS) || port.rose(RETRIES_EXCEEDED);
    let explained = [LINK, HERE, stall::SWITCH, classification::CODE];
    if !(has_gaps || times_out)
        || explained.iter().any(|code| found.has(code))
        || !port.is_known()
        || stall::is_stalled(port)
        || drops(switch).contains(&true)
    {
        return;
    }
    let counters = [
        OUT_OF_SEQUENCE,
        SEQUENCE_NAKS,
        IMPLIED_NAKS,
        ACK_TIMEOUTS,
        RETRANSMISSIONS,
        RETRIES_EXCEEDED,
    ];
    let risen: Vec<_> = counters
        .into_iter()
        .filter(|&counter| port.rose(counter))
        .collect();
    let quote = port.quote_all(&risen);
    if port.is_lossy() && !times_out {
        let quote = quote.unwrap_or_default();
        found.limits.push(format!("Packets were lost ({quote}). The port is lossy, so some loss under congestion is by design."));
        return;
    }
    let cause = match has_gaps {
        true => {
            "Packets are lost elsewhere on the path: this port dropped none, yet they arrive with gaps or are sent again."
        }
        false => {
            "Requests go unanswered: packets are lost elsewhere on the path, or a peer has stopped."
        }
    };
    let finding = Finding::new("loss-on-path", "path", cause)
        .evidence([quote, port.quote(DISCARDS), switch.quote(Counter::RxRoceDiscards), switch.quote(Counter::TxRoceDiscards)])
        .confirm("on each switch of the path: nv show interface PORT qos roce counters")
        .confirm("on the peer: roce-host diagnose")
        .fix("Find the hop whose discards or CRC errors rise, and give it the same PFC priority, DSCP map and MTU as the others.");
    found.findings.push(finding);
    found
        .limits
        .push("A host cannot tell which hop loses packets, nor loss from reordering.".into());
}
