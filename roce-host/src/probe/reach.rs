//! Judges whether the peer answers, and through which ports at each end.

use std::io;
use std::net::IpAddr;

use super::contact::{Contact, Macs};
use super::way::{Interface, Network, Obstacle};
use super::{Code, Mac, Rail};
use crate::health::Severity::{Fault, Note, Unknown};
use crate::machine::echo::Answer;

const ONE_SUBNET: &str = "On both hosts, give each port a subnet of its own. Or set arp_ignore=1 and arp_announce=2, \
    and give each address a `from` rule to a table with its port's route.";

fn rail_on(peer: IpAddr, interface: &Interface) -> Rail {
    Rail {
        interface: Some(interface.name.clone()),
        ports: interface.ports.iter().map(|it| it.name.clone()).collect(),
        ..Rail::new(peer)
    }
}

pub fn blocked(peer: IpAddr, obstacle: &Obstacle) -> Rail {
    let family = if peer.is_ipv4() { "IPv4" } else { "IPv6" };
    let mut rail;
    match obstacle {
        Obstacle::NoRail(other) => {
            rail = Rail::new(peer);
            rail.find(Unknown, Code::NoRail, "no rail leads to this address")
                .evidence(other.as_ref().map_or_else(
                    || "no subnet or route of the rails has it".into(),
                    |name| format!("{name} leads there, but by the default route or on no ConnectX port"),
                ))
                .fix("Check the address, and that its rail is up and has its own address and routes.")
                .fix(format!("Name the interface to use: {}={peer}", other.as_deref().unwrap_or("DEV")));
        }
        Obstacle::LinkDown(interface @ Interface { name, .. }) => {
            rail = rail_on(peer, interface);
            rail.find(Fault, Code::LinkDown, "the link is down")
                .evidence(format!("{name} has no carrier"))
                .fix("Ask why: roce-host health")
                .fix("If it is still coming up, give it longer with --wait.");
        }
        Obstacle::NoAddress(interface @ Interface { name, .. }) => {
            rail = rail_on(peer, interface);
            rail.find(Fault, Code::NoAddress, "there is no address to send from")
                .evidence(format!("{name} has no usable {family} address"))
                .fix("Give it one. If `ip address` says dadfailed, another host has the same.");
        }
        Obstacle::NoRoute(interface @ Interface { name, .. }) => {
            rail = rail_on(peer, interface);
            rail.find(Fault, Code::NoRoute, "no route leads there")
                .evidence(format!(
                    "no route from an address of {name} to {peer} goes through {name}"
                ))
                .fix("Add one, or correct the rules: see `ip route show table all` and `ip rule`.");
        }
    }
    rail
}

pub fn judge(contact: &Contact, network: &Network) -> Rail {
    let Contact {
        peer,
        way,
        trial,
        answers,
        macs,
    } = contact;
    let asked_arp = matches!(macs.owners, Some(Ok(_)));
    let mut rail = Rail {
        source: Some(way.source.local),
        gateway: way.gateway,
        neighbor: macs.cached,
        answers: *answers,
        packets: trial.log.iter().map(|it| it.sent).sum::<u32>() + u32::from(asked_arp),
        ..rail_on(*peer, &way.interface)
    };
    for reply in trial.log.iter().filter_map(|it| it.reply()) {
        let name = network.name_of(reply.ifindex);
        if !rail.replies_on.contains(&name) {
            rail.replies_on.push(name);
        }
    }
    let own = &way.interface.name;
    if let Some(other) = rail.replies_on.iter().find(|it| *it != own).cloned() {
        rail.find(
            Fault,
            Code::WrongLocalPort,
            format!("replies arrive on {other}"),
        )
        .evidence(format!(
            "{} is an address of {own}, and the requests left there",
            way.source.local
        ))
        .fix(if way.gateway.is_some() {
            "Correct the fabric's route back to this address."
        } else {
            ONE_SUBNET
        })
        .fix("Then empty the peer's ARP cache with `ip neigh flush`.");
    }
    judge_macs(&mut rail, macs);
    if !answers {
        silence(&mut rail, contact);
    } else if way.interface.ports.len() > 1 {
        rail.skip(
            "each member of the bond",
            "the bond chooses which port a packet takes",
        );
    }
    rail
}

fn silence(
    rail: &mut Rail,
    Contact {
        peer,
        way,
        trial,
        macs,
        ..
    }: &Contact,
) {
    let (greeting, hop) = (&trial.log[0], way.gateway.unwrap_or(*peer));
    let finding = match (greeting.answer, macs.cached) {
        (Some(Answer::Refused { by, errno }), _) if by != way.source.local => rail
            .find(Fault, Code::Unreachable, format!("{by} refuses the packets"))
            .evidence(format!("{by} answered with an ICMP error: {}", errno.desc()))
            .fix(format!("Check the routes and the filters of {by}, and that the peer's link is up.")),
        (_, None) if greeting.failure.is_none() => rail
            .find(Fault, Code::NoNeighbor, format!("nobody answers for {hop}"))
            .evidence(format!("the kernel found no MAC address for {hop} on {}", way.interface.name))
            .fix("Check the address, the link at the other end, the cabling and the VLAN.")
            .fix("If the peer has several ports in one subnet, rp_filter=1 needs a `from` rule for each."),
        (_, mac) => {
            let finding = rail.find(Fault, Code::NoAnswer, "the peer does not answer");
            finding.evidence.extend(mac.map(|mac| format!("the next hop, {hop}, is at {mac}")));
            finding.fix("Check that the peer is up, that it has a route back, and that no firewall drops ICMP.")
        }
    };
    finding.evidence(match &greeting.failure {
        Some(error) => format!("this host would not send the echo request: {error}"),
        None => format!("{} echo requests with ToS 0 got no reply", greeting.sent),
    });
}

fn list(macs: &[Mac]) -> String {
    Vec::from_iter(macs.iter().map(Mac::to_string)).join(" and ")
}

/// What a packet socket heard, if there was one to listen.
fn heard<'a>(rail: &mut Rail, what: &str, macs: &'a Option<io::Result<Vec<Mac>>>) -> &'a [Mac] {
    match macs {
        Some(Ok(macs)) if !macs.is_empty() => return macs,
        Some(Err(error)) if error.kind() == io::ErrorKind::PermissionDenied => {
            rail.skip(what, super::NEEDS_RAW)
        }
        Some(Err(error)) => rail.skip(what, error.to_string()),
        Some(Ok(_)) if rail.answers => rail.skip(what, "no such frame came to this interface"),
        _ => {}
    }
    &[]
}

fn judge_macs(rail: &mut Rail, macs: &Macs) {
    let peer = rail.peer;
    let owners = heard(rail, "which ports answer ARP", &macs.owners);
    let repliers = heard(rail, "which port the peer replies from", &macs.repliers);
    match (owners, macs.cached) {
        ([_, _, ..], _) => {
            rail.find(
                Fault,
                Code::ArpConflict,
                "several ports answer ARP for this address",
            )
            .evidence(format!("one request was answered by {}", list(owners)))
            .fix(ONE_SUBNET)
            .fix("If those are two hosts' ports, take the address from one of them.");
        }
        ([owner], Some(cached)) if *owner != cached => {
            rail.find(
                Fault,
                Code::WrongNeighbor,
                "this host sends to the wrong MAC address",
            )
            .evidence(format!(
                "the kernel had {cached} for {peer}, and {owner} answers ARP"
            ))
            .fix(ONE_SUBNET)
            .fix(format!(
                "Then remove the entry: ip neigh flush to {peer} nud all"
            ));
        }
        (_, Some(cached)) if repliers.iter().any(|it| *it != cached) => {
            rail.find(
                Note,
                Code::WrongPeerPort,
                "the peer replies from another port, so the way back is not RoCE's",
            )
            .evidence(format!(
                "requests went to {cached}, and replies came from {}",
                list(repliers)
            ))
            .fix("On the peer, give each address a `from` rule to a table with its port's route.");
        }
        _ => {}
    }
}

/// If only the wrong port of a peer answers ARP, nothing else shows it.
pub fn compare(rail: &mut Rail, contact: &Contact, all: &[&Contact]) {
    let mac = |it: &Contact| it.macs.cached.filter(|_| it.way.gateway.is_none());
    let twin = all.iter().find(|other| {
        let (own, theirs) = (&contact.way.interface, &other.way.interface);
        other.peer != contact.peer
            && contact.way.source.covers(other.peer)
            && !own.stack.iter().any(|it| theirs.stack.contains(it))
            && mac(other) == mac(contact)
    });
    let has_cause = rail.findings.iter().any(|it| it.code == Code::ArpConflict);
    if let (Some(other), Some(mac), false) = (twin, mac(contact), has_cause) {
        rail.find(
            Unknown,
            Code::SharedMac,
            "two rails may end at one port of the peer",
        )
        .evidence(format!(
            "{} and {} are both at {mac}",
            contact.peer, other.peer
        ))
        .fix(ONE_SUBNET)
        .fix("If one port or a proxy is meant to answer for both, probe them in separate runs.");
    }
}
