//! How an RDMA device marks what it sends: rdma_cm's defaults, and OFED's forced traffic class.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv6Addr};
use std::path::Path;

use super::declare::{declare, words};
use super::{Draft, Edit, Group, Need, Role, Stage};
use crate::access::Io;
use crate::model::{Attempt, Failure};
use crate::{Detail, Kind, Record, Scope, Value};

const CONFIGFS: &str = "/sys/kernel/config/rdma_cm";
const MODES: [&str; 2] = ["IB/RoCE v1", "RoCE v2"];
const MOST_RULES: usize = 40;

words! {
    /// What a port is for.
    PortRole {
        /// It carries jobs, so NCCL and UCX get its class.
        Compute = "compute",
        /// Its class is its own.
        Storage = "storage",
    }
}

declare! {
    RDMA_CM_SETTINGS = [
        TOS: Key<u8> = "tos", Kind::Int(0, 255),
            "The ToS byte of RoCE traffic: DSCP times 4, plus the ECN bits. It sets rdma_cm's default, and `traffic_class`, `nccl.tos` and `ucx.tos` unless they are named.",
            uncovered("rdma_cm connections stay unmarked");
        DSCP: Key<u8> = "dscp", Kind::Int(0, 63),
            "The DSCP of RoCE traffic: short for `tos = 4 * DSCP + 2`.",
            role(Role::Shorthand);
        PRIORITY: Key<u8> = "priority", Kind::Int(0, 7),
            "The priority of RoCE traffic: short for that DSCP's `dscp_map` entry. `\"auto\"` is DSCP / 8.",
            role(Role::Shorthand);
        ROLE: Key<PortRole> = "role", Kind::Choice(PortRole::WORDS),
            "What a port is for. NCCL and UCX get the class of the compute ports, which is the default role.",
            role(Role::Shorthand);
        ROCE_VERSION: Key<u8> = "roce_version", Kind::Int(1, 2),
            "The RoCE version of rdma_cm connections.";
    ];
    VERBS_SETTINGS = [
        TRAFFIC_CLASS: Key<Option<u8>> = "traffic_class", Kind::Optional(255),
            "OFED only: the ToS forced on every queue pair, running ones too. 0 forces 0; `\"unset\"` forces nothing.",
            uncovered("a verbs program that uses neither rdma_cm, NCCL nor UCX must set its own class");
        TRAFFIC_CLASS_RULES: Key<Vec<String>> = "traffic_class_rules", Kind::Lines,
            "OFED only: all the rules by address, such as `\"tclass=40,dst_ip=10.1.0.0/16\"`. They apply while `traffic_class` is unset.",
            rule(|rules| canonical_rules(rules.items().iter().filter_map(Value::text)).map(drop));
    ];
}

pub static RDMA_CM: Group = Group {
    stage: |_| Stage::Marking,
    ..Group::new(Scope::Rdma, RDMA_CM_SETTINGS, read_rdma_cm, write_rdma_cm)
};

pub static VERBS: Group = Group {
    complete: complete_rules,
    stage: |_| Stage::Marking,
    ..Group::new(Scope::Rdma, VERBS_SETTINGS, read_verbs, write_verbs)
};

/// Runs `action` on the port's configfs folder. The values outlive the folder, and a folder left
/// behind would pin the module, so one that is made here is removed.
fn in_configfs<T>(io: &Io, action: impl Fn(&str) -> Attempt<T>) -> Attempt<T> {
    let folder = format!("{CONFIGFS}/{}", io.device.name);
    let port = format!("{folder}/ports/{}", io.device.rdma_port.unwrap_or(1));
    let mut tries_left = 5;
    loop {
        let made = match io.machine.make_dir(Path::new(&folder)) {
            Ok(()) => true,
            Err(error) if error.kind() == ErrorKind::AlreadyExists => false,
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(Failure::Denied(
                    format!("there is no {CONFIGFS}: mount configfs and run `modprobe rdma_cm`")
                        .into(),
                ));
            }
            Err(error) if error.raw_os_error() == Some(libc::ENODEV) => {
                return Err(Failure::Unsupported(
                    "rdma_cm does not use this device, as when RoCE is off or in switchdev mode"
                        .into(),
                ));
            }
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                return Err(Failure::Denied("rdma_cm's configfs needs root".into()));
            }
            Err(error) => return Err(Failure::io(format_args!("making {folder}"), &error)),
        };
        let outcome = action(&port);
        if made {
            // Another tool may have removed it already.
            let _ = io.machine.remove_dir(Path::new(&folder));
        }
        tries_left -= 1;
        match outcome {
            // The folder can vanish under us, since other tools also remove it after use.
            Err(Failure::Unsupported(why)) if tries_left == 0 => return Err(Failure::Fault(why)),
            Err(Failure::Unsupported(_)) => {}
            outcome => return outcome,
        }
    }
}

fn read_rdma_cm(io: &mut Io, _: &Need, record: &mut Record) {
    let machine = io.machine;
    let values = in_configfs(io, |port| {
        let tos: u32 = machine.number(&format!("{port}/default_roce_tos"))?;
        let mode = machine.text(&format!("{port}/default_roce_mode"))?;
        Ok((tos, if mode == MODES[0] { 1u32 } else { 2 }))
    });
    record.put(TOS, values.clone().map(|(tos, _)| tos));
    record.put(ROCE_VERSION, values.map(|(_, version)| version));
    [TOS, ROCE_VERSION]
        .iter()
        .for_each(|key| record.bar_unless_writable(machine, key, CONFIGFS));
}

fn write_rdma_cm(io: &mut Io, edit: &Edit) -> Attempt {
    in_configfs(io, |port| {
        if let Some(version) = edit.changed_int(ROCE_VERSION) {
            io.machine.set(
                &format!("{port}/default_roce_mode"),
                MODES[usize::from(version == 2)],
            )?;
        }
        edit.changed_int(TOS).map_or(Ok(()), |tos| {
            io.machine.set(&format!("{port}/default_roce_tos"), tos)
        })
    })
}

fn class_path(io: &Io) -> String {
    format!(
        "/sys/class/infiniband/{}/tc/{}/traffic_class",
        io.device.name,
        io.device.rdma_port.unwrap_or(1)
    )
}

fn read_verbs(io: &mut Io, _: &Need, record: &mut Record) {
    let path = class_path(io);
    let text = io.machine.text(&path).map_err(|failure| match failure {
        Failure::Unsupported(_) => Failure::Unsupported("only OFED's driver has it".into()),
        failure => failure,
    });
    let global = |line: &str| line.strip_prefix("Global tclass=")?.parse::<u32>().ok();
    let rules = |text: String| {
        let lines = text.lines().filter(|line| global(line).is_none());
        canonical_rules(lines).map_err(|why| Failure::fault(format!("{path}: {why}")))
    };
    record.put(
        TRAFFIC_CLASS,
        text.clone().map(|text| {
            text.lines()
                .find_map(global)
                .map_or(Value::Unset, Value::Int)
        }),
    );
    record.put(TRAFFIC_CLASS_RULES, text.and_then(rules));
    [TRAFFIC_CLASS, TRAFFIC_CLASS_RULES]
        .iter()
        .for_each(|key| record.bar_unless_writable(io.machine, key, &path));
}

fn complete_rules(draft: &mut Draft) -> Result<(), Detail> {
    // Most hosts lack it, so that is said only as the marking is made.
    if !draft.changes(TOS) {
        draft.quiet.insert(TRAFFIC_CLASS.into());
    }
    if let Some(rules) = draft.wanted.get_mut(TRAFFIC_CLASS_RULES) {
        *rules = canonical_rules(rules.items().iter().filter_map(Value::text))
            .map_err(|why| Detail::about(TRAFFIC_CLASS_RULES, why))?
            .into();
    }
    Ok(())
}

fn write_verbs(io: &mut Io, edit: &Edit) -> Attempt {
    let path = class_path(io);
    let (old, new) = (
        edit.old(TRAFFIC_CLASS_RULES).items(),
        edit.after(TRAFFIC_CLASS_RULES).items(),
    );
    for surplus in old
        .iter()
        .filter(|rule| !new.contains(rule))
        .filter_map(Value::text)
    {
        let addresses = surplus
            .split_once(',')
            .map_or("", |(_, addresses)| addresses);
        io.machine
            .set(&path, format_args!("tclass=-1,{addresses}"))?;
    }
    new.iter()
        .filter(|rule| !old.contains(rule))
        .try_for_each(|rule| io.machine.set(&path, rule))?;
    if !edit.changes(TRAFFIC_CLASS) {
        return Ok(());
    }
    io.machine
        .set(&path, edit.after(TRAFFIC_CLASS).int().map_or(-1, i64::from))
}

/// Rules in one spelling and order, which is also the shortest, since a write holds 100 bytes.
fn canonical_rules<'a>(lines: impl Iterator<Item = &'a str>) -> Result<Vec<String>, String> {
    let mut rules = Vec::new();
    let mut identities = Vec::new();
    for line in lines {
        let rule = canonical_rule(line).ok_or_else(|| {
            format!("`{line}` is not a rule such as `tclass=40,src_ip=10.0.0.1,dst_ip=10.1.0.0/16`")
        })?;
        // The driver tells rules apart by their addresses alone.
        let identity = rule
            .split_once(',')
            .and_then(|(_, rest)| rest.split('/').next())
            .map(str::to_owned);
        if identities.contains(&identity) || identities.len() == MOST_RULES {
            return Err(format!(
                "`{line}` repeats an address or is past the limit of {MOST_RULES} rules"
            ));
        }
        identities.push(identity);
        rules.push(rule);
    }
    rules.sort();
    Ok(rules)
}

fn canonical_rule(line: &str) -> Option<String> {
    let mut class = None;
    let mut addresses = std::collections::BTreeMap::new();
    for field in line
        .split(',')
        .map(str::trim)
        .filter(|field| !field.is_empty())
    {
        let (name, value) = field.split_once('=').unwrap_or(("tclass", field));
        let (address, length) = value.split_once('/').unwrap_or((value, "32"));
        let address = match (name, length.parse::<u8>().ok()?) {
            ("tclass", _) => {
                class = Some(value.parse::<u8>().ok()?);
                continue;
            }
            ("src_ip" | "dst_ip", 32) | ("dst_ip", 0) => {
                address.parse().ok().filter(IpAddr::is_ipv4)?.to_string()
            }
            ("dst_ip", length @ 1..32) => {
                format!("{}/{length}", address.parse().ok().filter(IpAddr::is_ipv4)?)
            }
            ("src_ip6" | "dst_ip6", _) => value.parse::<Ipv6Addr>().ok()?.to_string(),
            _ => return None,
        };
        addresses.insert(name, address);
    }
    let families: Vec<bool> = addresses.keys().map(|name| name.ends_with('6')).collect();
    if families
        .iter()
        .any(|family| Some(family) != families.first())
        || families.is_empty()
    {
        return None;
    }
    let addresses: String = addresses
        .iter()
        .rev()
        .map(|(name, address)| format!(",{name}={address}"))
        .collect();
    Some(format!("tclass={}{addresses}", class?))
}
