//! This host against the host at the other end. Marking is per sender, so both need it.

use super::Level::{self, Error, Note, Warning};
use super::host::{Sender, assignment};
use super::packet::known;
use super::{Finding, Options, PortReport, Report};
use crate::settings::roce_mtu;
use crate::{Detail, Port, Result, Snapshot, Trust, TypedKey, Value, keys};

/// Compares each port with the peer's port that `options` names, or else with the one in the same
/// place, not counting its management ports.
pub fn against_peer(snapshot: &Snapshot, peer: &Snapshot, options: &Options) -> Result<Report> {
    let (hosts, peers) = (
        snapshot.ports().collect::<Vec<_>>(),
        peer.ports().collect::<Vec<_>>(),
    );
    options.validate(&hosts)?;
    let mut fabric = peers.clone();
    fabric.retain(|port| !port.carries_management());
    if fabric.is_empty() {
        fabric.clone_from(&peers);
    }
    let mut ports = Vec::new();
    for (at, &host) in hosts.iter().enumerate() {
        let other = match options.choice(host) {
            Some(choice) => peers.iter().find(|peer| peer.is_called(&choice.port)),
            None if hosts.len() == fabric.len() => fabric.get(at),
            None => fabric
                .iter()
                .find(|peer| peer.name() == host.name())
                .or(fabric.get(at))
                .or(fabric.first()),
        };
        let names = || {
            peers
                .iter()
                .map(|peer| peer.name())
                .collect::<Vec<_>>()
                .join(", ")
        };
        let other = other.ok_or_else(|| {
            let why = format!("the peer's snapshot has no such port; it has: {}", names());
            crate::Error::invalid(Detail::from(why).with_device(host.name()))
        })?;
        ports.push(compare([host, *other]));
    }
    Ok(Report::new(snapshot, ports))
}

/// One end's value at a step, and the settings that would give it to the other end.
type End = Option<(String, Vec<String>)>;

struct Step {
    name: &'static str,
    /// The setting that says why the value is unknown.
    key: &'static str,
    code: &'static str,
    consequence: &'static str,
    read: fn(Port) -> End,
}

fn setting(port: Port, key: impl TypedKey) -> End {
    let value: Value = port.get(&key).known()?.into();
    Some((value.to_string(), vec![assignment(key, value)]))
}

fn dscp(port: Port) -> Option<u8> {
    port.senders().first()?.dscp()
}

const STEPS: [Step; 8] = [
    Step {
        name: "DSCP",
        key: keys::TOS.name(),
        code: "peer-marking",
        consequence: "the two directions take different paths, and only one may be lossless",
        read: |port| {
            let senders: Vec<_> = port
                .senders()
                .into_iter()
                .filter(|sender| sender.device == port.name())
                .collect();
            let dscps: Option<Vec<_>> = senders.iter().map(Sender::dscp).collect();
            Some((
                dscps?
                    .iter()
                    .map(u8::to_string)
                    .collect::<Vec<_>>()
                    .join(","),
                vec![assignment(keys::TOS, senders[0].tos?)],
            ))
        },
    },
    Step {
        name: "priority",
        key: keys::DSCP_MAP.name(),
        code: "peer-priority",
        consequence: "one direction uses a priority that the other end does not pause",
        read: |port| {
            let priority = port.priority_of(dscp(port))?;
            let map = dscp(port)
                .filter(|_| port.get(keys::TRUST).known() == Some(Trust::Dscp))
                .map(|dscp| assignment(keys::DSCP_MAP.at(dscp), priority));
            Some((
                priority.to_string(),
                setting(port, keys::TRUST)?
                    .1
                    .into_iter()
                    .chain(map)
                    .collect(),
            ))
        },
    },
    Step {
        name: "PFC on",
        key: keys::PFC.name(),
        code: "peer-pfc",
        consequence: "at least one of the two links is not lossless",
        read: |port| setting(port, keys::PFC),
    },
    Step {
        name: "link pause",
        key: keys::PAUSE.name(),
        code: "peer-pause",
        consequence: "the two links are paused differently",
        read: |port| setting(port, keys::PAUSE),
    },
    Step {
        name: "ECN",
        key: keys::ECN_RP.name(),
        code: "peer-ecn",
        consequence: "congestion control needs one end to send CNPs and the other to obey them",
        read: |port| {
            let (priority, rp, np) = (
                port.priority_of(dscp(port))?,
                port.get(keys::ECN_RP).known()?,
                port.get(keys::ECN_NP).known()?,
            );
            let state = |on| if on { "on" } else { "off" };
            Some((
                format!(
                    "rp {}, np {}",
                    state(rp.contains(priority)),
                    state(np.contains(priority))
                ),
                vec![assignment(keys::ECN_RP, rp), assignment(keys::ECN_NP, np)],
            ))
        },
    },
    Step {
        name: "CNP DSCP",
        key: keys::CNP_DSCP.name(),
        code: "peer-cnp",
        consequence: "feedback is served differently in each direction",
        read: |port| setting(port, keys::CNP_DSCP),
    },
    Step {
        name: "RoCE version",
        key: keys::ROCE_VERSION.name(),
        code: "peer-version",
        consequence: "rdma_cm connections between the two fail",
        read: |port| setting(port, keys::ROCE_VERSION),
    },
    Step {
        name: "RoCE MTU",
        key: keys::MTU.name(),
        code: "peer-mtu",
        consequence: "a program that does not negotiate the MTU hangs on large messages",
        read: |port| {
            Some((
                roce_mtu(port.get(keys::MTU).known()?).to_string(),
                setting(port, keys::MTU)?.1,
            ))
        },
    },
];

fn level(step: &Step, ports: [Port; 2]) -> Level {
    let priorities = ports.map(|port| port.priority_of(dscp(port)));
    let [own, other] = ports.map(|port| port.pfc().unwrap_or_default());
    match step.code {
        "peer-marking" if priorities[0] == priorities[1] => Warning,
        "peer-priority" if own.is_empty() && other.is_empty() => Note,
        "peer-pfc"
            if priorities
                .iter()
                .all(|at| at.is_some_and(|at| own.contains(at) == other.contains(at))) =>
        {
            Warning
        }
        "peer-pause" | "peer-ecn" | "peer-cnp" => Warning,
        _ => Error,
    }
}

fn compare(ports: [Port; 2]) -> PortReport {
    let [host, peer] = ports;
    let other_end = Some(format!("{} {}", peer.snapshot.hostname, peer.name()));
    let mut report = PortReport {
        device: host.name().into(),
        other_end,
        ..PortReport::default()
    };
    for step in &STEPS {
        let ends = ports.map(step.read);
        for (port, _) in ports.iter().zip(&ends).filter(|(_, end)| end.is_none()) {
            let why = port.snapshot.get(port.record, step.key);
            report.cannot_check(
                step.name,
                format!("on {}, {} is {why}", port.snapshot.hostname, step.key),
            );
        }
        let finding = match &ends {
            [Some((own, to_own)), Some((other, to_other))] if own != other => {
                let message = format!(
                    "{} is {own} here, but {other} on the peer",
                    step.name.trim_end_matches(" on")
                );
                Some(
                    Finding::new(level(step, ports), step.code, message, step.consequence)
                        .host(host.fix(to_other))
                        .other_end(peer.fix(to_own)),
                )
            }
            _ => None,
        };
        let compared = ends.iter().all(Option::is_some);
        report.hop(
            step.name,
            ends.map(|end| known(end.map(|(value, _)| value))),
            compared,
            finding,
        );
    }
    report
}
