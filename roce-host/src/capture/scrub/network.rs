//! The files of network managers, written anew with only what decides a netdev's MTU.

use std::path::Path;

use ini::Ini;
use serde_json::{Map, Value, json};

use super::files::WITHHELD;
use crate::keys::MTU;
use crate::plan::{parse_ini, parse_yaml};

const FOLDERS: [&str; 4] = [
    "netplan",
    "systemd/network",
    "NetworkManager/system-connections",
    "sysconfig/network-scripts",
];
const ROOTS: [&str; 5] = ["/etc", "/run", "/lib", "/usr/lib", "/usr/local/lib"];

/// Each section's keys, beside the MTU's own. `None` is the top of an ifcfg file.
const KEYS: [(Option<&str>, &[&str]); 8] = [
    (None, &["DEVICE", "HWADDR", "MTU", "ONBOOT"]),
    (
        Some("connection"),
        &["type", "interface-name", "autoconnect"],
    ),
    (Some("match"), &["interface-name"]),
    (Some("ethernet"), &["mac-address"]),
    (Some("802-3-ethernet"), &["mac-address"]),
    (Some("Link"), &["Name", "MTUBytes"]),
    (Some("NetDev"), &["Name", "MTUBytes"]),
    (
        Some("Match"),
        &[
            "Name",
            "OriginalName",
            "MACAddress",
            "PermanentMACAddress",
            "Driver",
            "Type",
            "Kind",
            "Path",
        ],
    ),
];

pub fn is_configuration(path: &str) -> bool {
    let mut below = ROOTS
        .iter()
        .flat_map(|root| Path::new(path).strip_prefix(root));
    below.any(|below| FOLDERS.iter().any(|folder| below.starts_with(folder)))
}

/// A file that is not understood says nothing, and so does an empty one.
pub fn file(path: &str, text: &str) -> String {
    let kept = match path.contains("/netplan/") {
        true => parse_yaml(text).map(|file| netplan(&file)),
        false => parse_ini(text).map(|file| ini(&file)),
    };
    kept.unwrap_or_default()
}

fn ini(file: &Ini) -> String {
    let mut kept = String::new();
    for (section, properties) in file {
        let Some((_, keys)) = KEYS.iter().find(|(known, _)| *known == section) else {
            kept += &format!("[{WITHHELD}]\n");
            continue;
        };
        kept.extend(section.map(|name| format!("[{name}]\n")));
        for (key, value) in properties {
            if keys.contains(&key) || key == MTU.name() {
                // A remark after a value is part of it to the reader, and stays in its way.
                let value = match value.split_once('#') {
                    Some((value, _)) => &format!("{value}# {WITHHELD}"),
                    None => value,
                };
                kept += &format!("{key}={value}\n");
            } else if section == Some("Match") && !value.is_empty() {
                // A condition that is not understood keeps the file from applying.
                kept += &format!("Other={WITHHELD}\n");
            }
        }
    }
    kept
}

/// JSON is YAML too.
fn netplan(file: &Value) -> String {
    let is_flat = |value: &Value| {
        !value.is_object()
            && value
                .as_array()
                .is_none_or(|all| all.iter().all(Value::is_string))
    };
    let condition = |(key, value): (&String, &Value)| match &**key {
        "name" | "macaddress" | "driver" if is_flat(value) => (key.clone(), value.clone()),
        _ => ("other".into(), WITHHELD.into()),
    };
    let definition = |(id, said): (&String, &Value)| {
        let mut kept = Map::new();
        for key in ["set-name", MTU.name()] {
            kept.extend(
                said.get(key)
                    .filter(|it| is_flat(it))
                    .map(|it| (key.into(), it.clone())),
            );
        }
        if let Some(conditions) = said["match"].as_object() {
            kept.insert("match".into(), conditions.iter().map(condition).collect());
        }
        (id.clone(), Value::from(kept))
    };
    let all = |kind: &str| -> Value {
        let definitions = file["network"][kind].as_object().into_iter().flatten();
        definitions.map(definition).collect()
    };
    json!({ "network": { "ethernets": all("ethernets"), "bonds": all("bonds") } }).to_string()
}
