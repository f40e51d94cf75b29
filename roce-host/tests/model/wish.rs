//! What a request asks of each device.

use roce_host::{NoteKind, Plan};

use crate::cards::Port;
use crate::keys::{HOST, Key, Keys, are_neighbours, differences, is_firmwares, is_the_hosts, key};
use crate::profiles::Profiles;
use crate::rig::Rig;
use crate::words::{Said, Words};

/// Hands what is said of a port to the devices that have those keys.
pub fn of_port(rig: &Rig, port: &Port, said: &Said, with_vfs: bool) -> Keys {
    let mut keys = Keys::new();
    for (name, (value, _)) in said {
        let devices: Vec<&String> = match name.split('.').next().unwrap() {
            _ if is_the_hosts(name) || name == "role" => continue,
            "tos" | "roce_version" | "traffic_class" => {
                let vf = port.vf.iter().filter(|_| with_vfs);
                port.rdma.iter().chain(vf).collect()
            }
            "cc" => {
                let card = rig.ports.iter().filter(|other| other.card == port.card);
                card.map(|port| &port.name).collect()
            }
            _ => vec![&port.name],
        };
        keys.extend((devices.iter()).map(|device| (key(device, name), value.clone())));
    }
    keys
}

pub fn of_host(said: &Said) -> Keys {
    let own = said.iter().filter(|(name, _)| is_the_hosts(name));
    own.map(|(name, (value, _))| (key(HOST, name), value.clone()))
        .collect()
}

/// With the values that follow from these.
pub fn implied(mut keys: Keys) -> Keys {
    for ((device, name), value) in keys.clone() {
        let mut imply = |name, value: &str| {
            keys.entry(key(&device, name)).or_insert(value.into());
        };
        match name.as_str() {
            "pfc" => imply("pfc_rx", &value),
            "buffer.sizes" | "buffer.map" => imply("buffer.owner", "software"),
            _ => {}
        }
        if (name == "pfc" || name == "pfc_rx") && value != "none" {
            imply("pause", "off");
        }
    }
    keys
}

/// What the words themselves ask, and whether they may give NCCL and UCX their class. They may not
/// take them off that of a compute port which they do not mark.
pub fn of_profile(
    rig: &Rig,
    words: &Words,
    port: Option<usize>,
    followed: &Profiles,
    now: &Keys,
) -> (Keys, bool) {
    let chosen = rig.chosen(port);
    let (mut wish, mut compute, mut others) = (Keys::new(), Vec::new(), Vec::new());
    for other in &rig.ports {
        let is_chosen = chosen.iter().any(|own| own.name == other.name);
        let mut is_compute = followed.is_compute(rig, other);
        if is_chosen && !rig.is_excluded(other, words) {
            let said = words.say(&other.name);
            wish.extend(of_port(rig, other, &said, words.has_vfs()));
            let role = said.get("role").map(|(role, _)| role == "compute");
            compute.extend(role.unwrap_or(is_compute).then(|| said.clone()));
            is_compute &= !said.contains_key("tos") && role != Some(false);
        } else {
            is_compute &= !is_chosen && port.is_some();
        }
        // The second member of a hardware bond shares the first one's device.
        let shared = || rig.unit(other).find_map(|member| member.rdma.as_ref());
        others.extend(other.rdma.as_ref().or_else(shared).filter(|_| is_compute));
    }
    let dscp = |tos: &str| Some(tos.parse::<u8>().ok()? / 4);
    let mut host = words.say_of_host(&compute);
    let class = host.get("tos").and_then(|(tos, _)| dscp(tos));
    let in_use = [
        dscp(&now[&key(HOST, "nccl.tos")]),
        dscp(&now[&key(HOST, "ucx.tos")].replace("unset", "106")),
    ];
    let saved = followed.values(rig);
    let relies = |rdma: &&String| {
        let own = [now, &saved].map(|keys| dscp(keys.get(&key(rdma, "tos"))?));
        (own.iter()).any(|own| own.unwrap_or(0) != 0 && *own != class && in_use.contains(own))
    };
    let gives_class = class.is_none() || !others.iter().any(relies);
    if !gives_class {
        host = words.say_of_host(&[]);
    }
    wish.extend(of_host(&host));
    (implied(wish), gives_class)
}

/// "A key that is given up falls to the next profile that has it, or else goes back to `original`."
pub fn of_moving(from: &Keys, to: &Keys, original: &Keys) -> Keys {
    let value = |key: Key| {
        // Firmware's buffers come back with their owner.
        let is_kept = !(key.1.starts_with("buffer.") && is_firmwares(original, &key));
        let value = to.get(&key).or(original.get(&key).filter(|_| is_kept))?;
        Some((key, value.clone()))
    };
    let moved = differences(from, to).into_iter();
    moved.filter_map(value).collect()
}

pub fn of_snapshot(rig: &Rig, mut snapshot: Keys, port: Option<usize>) -> Keys {
    snapshot.retain(|(_, name), _| name != crate::keys::SAVED && !name.ends_with(".foreign"));
    if let Some(number) = port {
        let is_covered = |(device, _): &Key| {
            rig.unit(rig.port(number)).any(|port| {
                [
                    Some(&port.name),
                    port.rdma.as_ref(),
                    port.vf.as_ref(),
                    port.bond.as_ref(),
                ]
                .contains(&Some(device))
                    || (port.bond.is_some() && device.contains('.'))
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
            && ![NoteKind::Advice, NoteKind::Refused].contains(&note.kind)
            && note.keys.iter().any(covers)
    })
}

/// Whether a reapply said that it could not set this key, one that is written with it, or its device.
pub fn is_refused(plan: &Plan, own: &Key) -> bool {
    let family = |name: &str| match name.split(['.', ':']).next().unwrap() {
        "ecn" | "dcqcn" => "cnp".to_owned(),
        family => family.to_owned(),
    };
    let is_with = |name: &str| {
        let name = family(name);
        name == family(&own.1) || are_neighbours(own, &key(&own.0, &name))
    };
    plan.notes.iter().any(|note| {
        let mut named = note.keys.iter().map(String::as_str);
        note.kind == NoteKind::Refused
            && note.devices.contains(&own.0)
            && (named.any(is_with)
                || note.message.split(' ').next().is_some_and(is_with)
                || note.message.contains("has not come back"))
    })
}
