//! What a request asks of each device, by `docs/settings.md` and the presets.

use std::collections::BTreeMap;

use roce_host::{NoteKind, Plan};

use crate::cards::Port;
use crate::keys::{HOST, Key, Keys, key};
use crate::rig::Rig;

fn preset(name: &str) -> &'static str {
    match name {
        "lossless" => {
            "trust=dscp tos=106 pfc=3 pause=off \
             accl.adaptive_retransmission=off accl.tx_window=off accl.slow_restart=off"
        }
        "lossy" => {
            "trust=dscp tos=106 pfc=none pause=off \
             accl.adaptive_retransmission=on accl.tx_window=on accl.slow_restart=on"
        }
        "spectrum-x" => {
            "trust=dscp tos=96 pfc=3 pause=off cnp.dscp=48 ecn.rp=0,1,2,3,4,5,6,7 ecn.np=0,1,2,3,4,5,6,7 \
             accl.adaptive_retransmission=on accl.tx_window=on accl.slow_restart=off accl.slow_restart_idle=off \
             accl.adaptive_routing=on cc.slot.0=on cc.counters.0=on cc.slot.15=off"
        }
        _ => "",
    }
}

fn assignments<'a>(words: impl Iterator<Item = &'a str>) -> BTreeMap<String, String> {
    let pairs = words.filter_map(|word| word.split_once('='));
    pairs
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}

/// The values that the words name, and those that follow from them.
fn values(words: &[String]) -> BTreeMap<String, String> {
    let mut values = assignments(words.iter().map(String::as_str));
    let mut base = assignments(preset(&words[0]).split_whitespace());
    if let Some(tos) = values
        .get("tos")
        .or(base.get("tos"))
        .filter(|_| !base.is_empty())
    {
        // A preset puts PFC on the priority that carries RoCE, which is DSCP / 8 unless it is named.
        let dscp = tos.parse::<u8>().unwrap() / 4;
        let entry = format!("dscp_map.{dscp}");
        let priority = values
            .get(&entry)
            .cloned()
            .unwrap_or((dscp / 8).to_string());
        if base["pfc"] != "none" {
            base.insert("pfc".into(), priority.clone());
        }
        base.insert(entry, priority);
    }
    base.append(&mut values);
    let mut values = base;
    let mut imply = |leader: &str, follower: &str, value: fn(&str) -> Option<&str>| {
        if let Some(value) = values
            .get(leader)
            .and_then(|led| value(led))
            .map(str::to_owned)
        {
            values.entry(follower.into()).or_insert(value);
        }
    };
    for follower in ["traffic_class", "nccl.tos", "ucx.tos"] {
        imply("tos", follower, |tos| Some(tos));
    }
    imply("pfc", "pfc_rx", |pfc| Some(pfc));
    for leader in ["pfc", "pfc_rx"] {
        imply(leader, "pause", |pfc| (pfc != "none").then_some("off"));
    }
    for leader in ["buffer.sizes", "buffer.map"] {
        imply(leader, "buffer.owner", |_| Some("software"));
    }
    values
}

pub fn of_profile(rig: &Rig, words: &[String], port: Option<usize>) -> Keys {
    let is_management = |port: &&Port| rig.layout.contains("management") && port.bond.is_some();
    let ports: Vec<_> = match port {
        Some(number) => rig.unit(rig.port(number)).collect(),
        None => rig
            .ports
            .iter()
            .filter(|port| !is_management(port))
            .collect(),
    };
    let mut wish = Keys::new();
    for (name, value) in values(words) {
        let devices: Vec<&str> = match name.split('.').next().unwrap() {
            "nccl" | "ucx" | "lldpad" | "tcp_ecn" => vec![HOST],
            "tos" | "roce_version" | "traffic_class" => {
                let vfs = ports
                    .iter()
                    .map(|port| &port.vf)
                    .filter(|_| words[0] == "spectrum-x");
                ports
                    .iter()
                    .map(|port| &port.rdma)
                    .chain(vfs)
                    .filter_map(Option::as_deref)
                    .collect()
            }
            // On the inbox driver a hardware bond has one set, under its first port.
            "cnp" => ports
                .iter()
                .filter(|port| port.rdma.is_some() || rig.is_ofed())
                .map(|port| &*port.name)
                .collect(),
            "cc" => {
                let shares_card = |other: &&Port| ports.iter().any(|port| port.card == other.card);
                rig.ports
                    .iter()
                    .filter(shares_card)
                    .map(|port| &*port.name)
                    .collect()
            }
            _ => ports.iter().map(|port| &*port.name).collect(),
        };
        wish.extend(
            devices
                .into_iter()
                .map(|device| (key(device, &name), value.clone())),
        );
    }
    wish
}

pub fn of_snapshot(rig: &Rig, mut snapshot: Keys, port: Option<usize>) -> Keys {
    snapshot.retain(|(_, name), _| name != crate::keys::SAVED && !name.ends_with(".foreign"));
    if let Some(number) = port {
        let is_covered = |(device, name): &Key| {
            rig.unit(rig.port(number)).any(|port| {
                let is_sibling = |other: &Port| other.name == *device && other.card == port.card;
                [
                    Some(&port.name),
                    port.rdma.as_ref(),
                    port.vf.as_ref(),
                    port.bond.as_ref(),
                ]
                .contains(&Some(device))
                    || (port.bond.is_some() && device.contains('.'))
                    || (name.starts_with("cc.") && rig.ports.iter().any(is_sibling))
            })
        };
        snapshot.retain(|key, _| is_covered(key));
    }
    snapshot
}

/// Whether the plan said that it leaves this key out.
pub fn is_skipped(plan: &Plan, (device, name): &Key) -> bool {
    let name = name.replace("driver_dscp_table", "dscp_map");
    plan.notes.iter().any(|note| {
        let covers = |family: &String| name == *family || name.starts_with(&format!("{family}."));
        note.devices.contains(device)
            && (note.kind == NoteKind::Refused
                || (note.kind != NoteKind::Advice && note.keys.iter().any(covers)))
    })
}
