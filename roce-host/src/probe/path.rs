//! Judges what the path did to the packets' size and marking.

use super::classes::Marking;
use super::priority::Ledger;
use super::report::{dscp_differs, loses_ecn};
use super::trial::{Largest, Marks, Seen};
use super::{Class, Code, Fate, Mtu, Outcome, Rail};
use crate::health::Severity::{Fault, Note, Unknown, Warning};
use crate::machine::echo::{CLOSED_PORT, LARGEST_PACKET};
use crate::settings::roce_mtu;

const CONGESTED: u8 = 3;
const VLAN_TAG: u32 = 4;

pub fn judge(rail: &mut Rail, outcome: &Outcome, seen: &Seen, ledger: &Ledger) {
    let log = &outcome.contact.trial.log;
    if seen.is_unsteady {
        let answered = log.iter().filter(|it| it.reply().is_some()).count();
        let sent: u32 = log.iter().map(|it| it.sent).sum();
        rail.find(Fault, Code::Unsteady, "the peer answers only at times")
            .evidence(format!(
                "{answered} of {sent} packets got a reply, and packets of one kind met both fates"
            ))
            .fix("Look for a link that flaps or has errors, at both ends: roce-host health")
            .fix("If the peer limits ICMP or is slow to answer, raise --timeout.");
        return;
    }
    if let Some(largest) = seen.largest {
        let fragments = log.iter().filter_map(|it| it.reply()?.fragment);
        judge_mtu(rail, outcome.contact.way.mtu, largest, fragments.min());
    }
    if let Err(why) = &outcome.markings {
        rail.find(
            Unknown,
            Code::NoTos,
            "the ToS that RoCE would send is not known",
        )
        .evidence(why)
        .fix("Give it with --tos, such as --tos 106.");
    }
    for (marking, &marks) in outcome.markings.iter().flatten().zip(&seen.marks) {
        let mut class = judge_marks(rail, marking, marks);
        if [Some(class.dscp), class.ecn].contains(&Some(Fate::Lost)) {
            let why = match outcome.contact.trial.wire.sees_quotes() {
                true => format!("the peer did not refuse a datagram for UDP port {CLOSED_PORT}"),
                false => super::NEEDS_RAW.into(),
            };
            rail.skip("in which direction the marking is lost", why);
        }
        if class.dscp == Fate::Kept {
            class.counted = ledger.judge(rail, outcome, marking);
        }
        rail.classes.push(class);
    }
}

fn judge_mtu(
    rail: &mut Rail,
    interface: u32,
    Largest { size, router }: Largest,
    fragment: Option<u32>,
) {
    let level = |path| {
        if roce_mtu(path) < roce_mtu(interface) {
            Fault
        } else {
            Warning
        }
    };
    let effect = |path| {
        let (needed, allowed) = (roce_mtu(interface), roce_mtu(path));
        format!(
            "the interface's MTU of {interface} gives a RoCE MTU of {needed}, and the path allows {allowed}"
        )
    };
    let lower = format!(
        "Or lower the MTU of {} and of its peers.",
        rail.interface.as_deref().unwrap_or_default()
    );
    let mut path = size;
    let is_small = size < interface.min(LARGEST_PACKET);
    if is_small {
        let finding = match router {
            Some(router) => rail
                .find(level(size), Code::MtuRouter, format!("a router passes only {size} bytes"))
                .evidence(format!("{router} refused a larger packet, and named an MTU of {size}"))
                .fix(format!("Raise the MTU of the next link of {router} to {interface}.")),
            None => rail
                .find(level(size), Code::MtuSilent, format!("packets of more than {size} bytes vanish"))
                .evidence(format!("{size} bytes were answered, and {} met silence three times", size + 1))
                .fix(format!("Raise the MTU of the peer's port and of each switch port on the way to {interface}.")),
        };
        finding.evidence(effect(size)).fix(&lower);
    }
    // A port can take in a VLAN tag's worth more than it sends, which is no second fault.
    let is_explained = |fragment: &u32| is_small && fragment + 7 + VLAN_TAG >= size;
    if let Some(fragment) = fragment.filter(|it| !is_explained(it)) {
        // A fragment's data is a multiple of 8 bytes, so the link may take 7 more.
        let most = fragment + 7;
        path = path.min(if roce_mtu(most) > roce_mtu(fragment) {
            most
        } else {
            fragment
        });
        rail.find(
            level(most),
            Code::MtuReturn,
            format!("the way back passes only about {fragment} bytes"),
        )
        .evidence(format!(
            "a reply came in fragments of {fragment} bytes, and RoCE is never fragmented"
        ))
        .evidence(effect(most))
        .fix(format!(
            "Raise the MTU of the peer's port and of the routers on the way back to {interface}."
        ))
        .fix("Then have the peer forget the old one: ip route flush cache; ip -6 route flush cache")
        .fix(lower);
    }
    rail.mtu = Some(Mtu {
        interface,
        path,
        roce: roce_mtu(path),
    });
}

fn judge_marks(rail: &mut Rail, marking: &Marking, marks: Marks) -> Class {
    let Marks {
        sent,
        arrived,
        returned,
    } = marks;
    let class = Class {
        tos: sent,
        senders: marking.senders.clone(),
        arrived,
        returned,
        dscp: marks.fate(dscp_differs),
        ecn: (sent & 3 != 0).then(|| marks.fate(loses_ecn)),
        counted: None,
    };
    let senders = Vec::from_iter(class.senders.iter().map(ToString::to_string)).join(", ");
    let left = format!("sent with {} ({senders})", describe(sent));
    let Some(returned) = returned else {
        rail.find(Fault, Code::TosDropped, format!("packets with ToS {sent} are dropped"))
            .evidence(format!("three requests, {left}, got no reply"))
            .evidence("ToS 0 was answered before and after them")
            .fix(format!("On the switches, look for an ACL or a policer on DSCP {}, and for a queue that is paused or has no buffer.", sent >> 2));
        return class;
    };
    let mut journey = vec![left];
    journey.extend(arrived.map(|tos| format!("reached the peer with {}", describe(tos))));
    journey.push(format!("came back with {}", describe(returned)));
    for (fate, code, what, fix) in [
        (
            Some(class.dscp),
            Code::DscpLost,
            format!("DSCP {} is rewritten", sent >> 2),
            "Make each switch port trust DSCP, and remove any rule that rewrites it",
        ),
        (
            class.ecn,
            Code::EcnLost,
            "ECN is cleared".into(),
            "Remove the rule or the tunnel that overwrites the whole ToS byte",
        ),
    ] {
        let (direction, start) = match fate {
            Some(Fate::LostOutbound) => (" on the way to the peer", "this host's switch port"),
            Some(Fate::LostReturning) => (" on the way back", "the peer's switch port"),
            Some(Fate::Lost) => ("", "the switch ports of both hosts"),
            _ => continue,
        };
        let finding = rail.find(Fault, code, what + direction);
        finding.evidence.clone_from(&journey);
        finding.fix(format!("{fix}. Start at {start}."));
        if fate != Some(Fate::LostOutbound) {
            finding.fix("If the peer is not a Linux host, it may not copy the ToS to its reply. Probe one that is.");
        }
    }
    if returned & 3 == CONGESTED && sent & 3 != CONGESTED {
        rail.find(
            Note,
            Code::Congested,
            "a switch marked the packet for congestion, so ECN is at work",
        )
        .fix("If the fabric is idle, raise the switches' ECN thresholds.")
        .evidence = journey;
    }
    if class.ecn.is_none() {
        rail.skip(
            "ECN",
            format!("ToS {sent} does not ask for it; try --tos {}", sent | 2),
        );
    }
    class
}

fn describe(tos: u8) -> String {
    let ecn = ["no ECN", "ECT(1)", "ECT(0)", "a congestion mark"][usize::from(tos & 3)];
    format!("ToS {tos}: DSCP {} and {ecn}", tos >> 2)
}
