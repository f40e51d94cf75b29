//! How an RDMA device marks what it sends: rdma_cm's defaults, and OFED's forced traffic class.

use std::net::{IpAddr, Ipv6Addr};

use super::declare::{declare, words};
use super::{Draft, Edit, Group, Need, Role, Stage};
use crate::access::Io;
use crate::kernel::configfs;
use crate::model::{Attempt, Failure};
use crate::{Detail, Kind, NoteKind, Record, Scope, Value};

const MODES: [&str; 2] = ["IB/RoCE v1", "RoCE v2"];
const MOST_RULES: usize = 40;
/// The driver adds no rule to its listing from this length on, where a page has 4 KiB.
const FULL_LISTING: usize = 3996;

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
            role(Role::Declared);
        ROCE_VERSION: Key<u8> = "roce_version", Kind::Int(1, 2),
            "The RoCE version of rdma_cm connections.";
    ];
    VERBS_SETTINGS = [
        TRAFFIC_CLASS: Key<Option<u8>> = "traffic_class", Kind::Optional(255),
            "OFED only: the ToS forced on every queue pair, running ones too. 0 forces 0; `\"unset\"` forces nothing.",
            uncovered("a verbs program that uses neither rdma_cm, NCCL nor UCX must set its own class");
        TRAFFIC_CLASS_RULES: Key<Vec<String>> = "traffic_class_rules", Kind::Lines,
            "OFED only: all the rules by address, such as `\"tclass=40,dst_ip=10.1.0.0/16\"`. They apply while `traffic_class` is unset. A prefix has 8, 16, 24 or 32 bits, and 37 rules with two IPv6 addresses fit.",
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

fn in_configfs<T>(io: &Io, action: impl Fn(&str) -> Attempt<T>) -> Attempt<T> {
    let port = io.device.rdma_port.unwrap_or(1);
    configfs::with_port(io.machine, &io.device.name, port, action)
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
        .for_each(|key| record.bar_unless_writable(machine, key, configfs::ROOT));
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
        let (count, rules) = (lines.clone().count(), canonical_rules(lines));
        // The text has lost its last newline.
        if text.len() + 1 >= FULL_LISTING && (count < MOST_RULES || rules.is_err()) {
            let why = "the driver lists only one page of rules, and there may be more";
            return Err(Failure::Denied(why.into()));
        }
        rules.map_err(|why| Failure::fault(format!("{path}: {why}")))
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
    // What the device has had can come back, whatever it does.
    let is_new = draft.will_write && !draft.is_restore;
    let rules = draft.wanted.get(TRAFFIC_CLASS_RULES).filter(|_| is_new);
    match rules.and_then(|rules| flaw(rules.items().iter().filter_map(Value::text))) {
        Some(why) => draft.skip(TRAFFIC_CLASS_RULES, NoteKind::Skipped, &why),
        None => Ok(()),
    }
}

/// Why the driver would not do what these rules say, or could not show them all.
fn flaw<'a>(mut rules: impl Iterator<Item = &'a str> + Clone) -> Option<String> {
    let listing = "Global tclass=255\n".len() + rules.clone().map(listed_length).sum::<usize>();
    if listing >= FULL_LISTING {
        return Some(
            "the driver could not list so many rules with IPv6 addresses in its one page".into(),
        );
    }
    rules.find_map(|rule| match rule.split_once('/')?.1.parse::<u8>().ok()? {
        0 => Some(format!("`{rule}`: the driver takes /0 for /32; {TRAFFIC_CLASS} is for all addresses")),
        // It builds the mask in the host's byte order, and lays it over an address in the network's.
        length if length % 8 != 0 && cfg!(target_endian = "little") => Some(format!(
            "`{rule}`: the driver matches the wrong addresses unless the prefix length is a multiple of 8"
        )),
        _ => None,
    })
}

/// The driver spells IPv6 addresses in full, and gives every IPv4 destination a prefix length.
fn listed_length(rule: &str) -> usize {
    let field = |field: &str| match field.split_once('=') {
        Some(("src_ip6" | "dst_ip6", _)) => "src_ip6=,".len() + 39,
        Some(("dst_ip", address)) if !address.contains('/') => field.len() + "/32,".len(),
        _ => field.len() + 1,
    };
    rule.split(',').map(field).sum()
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
        io.machine.set(&path, format_args!("-1,{addresses}"))?;
    }
    // A write holds 100 bytes, which is enough for any rule whose class goes without its name.
    new.iter()
        .filter(|rule| !old.contains(rule))
        .filter_map(Value::text)
        .try_for_each(|rule| io.machine.set(&path, rule.trim_start_matches("tclass=")))?;
    if !edit.changes(TRAFFIC_CLASS) {
        return Ok(());
    }
    io.machine
        .set(&path, edit.after(TRAFFIC_CLASS).int().map_or(-1, i64::from))
}

/// Rules in one spelling and order, which is also the shortest.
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
        if identities.contains(&identity) {
            return Err(format!("`{line}` has the addresses of an earlier rule"));
        }
        if identities.len() == MOST_RULES {
            return Err(format!("`{line}` is past the limit of {MOST_RULES} rules"));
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
            ("src_ip" | "dst_ip", 32) => address.parse().ok().filter(IpAddr::is_ipv4)?.to_string(),
            ("dst_ip", length @ 0..32) => {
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
