//! A host as plain keys and values, and what the manual says about how keys hang together.

use std::collections::{BTreeMap, BTreeSet};

/// A device's name, and a setting's.
pub type Key = (String, String);
/// Values are written as a plan prints them.
pub type Keys = BTreeMap<Key, String>;

pub const HOST: &str = "host";
/// Stands for all of `saved.json`.
pub const SAVED: &str = "saved settings";

pub fn key(device: &str, name: &str) -> Key {
    (device.into(), name.into())
}

/// The key that a plan or a list of what is left means.
pub fn named(device: &str, name: &str) -> Key {
    if name == "buffer.quotas" || name.ends_with("_pool") {
        return key(device, "buffer.shared");
    }
    name.strip_prefix("mtu_above.")
        .map_or_else(|| key(device, name), |netdev| key(netdev, "mtu"))
}

pub fn has(keys: &Keys, device: &str, name: &str, value: &str) -> bool {
    keys.get(&key(device, name)).is_some_and(|own| own == value)
}

/// "Unset, UCX uses 106."
pub fn is_in_force(keys: &Keys, key: &Key, value: &str) -> bool {
    keys[key] == value || (key.1 == "ucx.tos" && keys[key] == "unset" && value == "106")
}

pub fn differences(a: &Keys, b: &Keys) -> BTreeSet<Key> {
    let all = a.keys().chain(b.keys());
    all.filter(|key| a.get(key) != b.get(key))
        .cloned()
        .collect()
}

pub fn is_the_hosts(name: &str) -> bool {
    ["nccl", "ucx", "lldpad", "tcp_ecn"].contains(&name.split('.').next().unwrap())
}

/// Whether it is the class that NCCL or UCX gives its traffic.
pub fn is_class(name: &str) -> bool {
    name == "nccl.tos" || name == "ucx.tos"
}

/// Whether it outlasts a reboot.
pub fn is_in_a_file((_, name): &Key) -> bool {
    name == SAVED || name.starts_with("nccl.") || name.starts_with("ucx.")
}

/// Whether the driver works it out from other keys, so that no user names it.
pub fn is_derived((_, name): &Key) -> bool {
    [
        "driver_dscp_table",
        "buffer.thresholds",
        "buffer.shared",
        "pfc_stall_warning_ms",
        "dcbx_version",
        "dcbx_willing",
        "card_mtu",
    ]
    .contains(&name.as_str())
}

/// Whether firmware decides it, on a host in this state.
pub fn is_firmwares(keys: &Keys, key @ (device, name): &Key) -> bool {
    match name.as_str() {
        "buffer.sizes" | "buffer.map" | "buffer.thresholds" | "buffer.shared" => {
            has(keys, device, "buffer.owner", "firmware")
        }
        _ => is_negotiated(key) && has(keys, device, "dcbx", "firmware"),
    }
}

/// Whether firmware's DCBX agent runs on a port, and has yet to hear from the switch.
pub fn has_waiting_agent(keys: &Keys, device: &str) -> bool {
    let version = keys.get(&key(device, "dcbx_version"));
    has(keys, device, "dcbx", "host") && version.is_some_and(|version| version != "0")
}

/// Whether firmware's DCBX agent sets it, where that runs.
pub fn is_negotiated((_, name): &Key) -> bool {
    ["pfc", "pfc_rx", "pause", "ets.classes", "ets.scheduling"].contains(&name.as_str())
}

/// Whether there is no point in saving it, beside these values.
pub fn is_overruled(keys: &Keys, key: &Key) -> bool {
    is_firmwares(keys, key) && key.1 != "pause"
}

/// Whether a write of one can disturb the other in passing.
pub fn are_neighbours(a: &Key, b: &Key) -> bool {
    fn family(name: &str) -> &str {
        match name.split('.').next().unwrap_or(name) {
            "dscp_map" | "driver_dscp_table" => "trust",
            "pfc_rx" | "pause" | "cable_length" | "buffer" => "pfc",
            "pfc_stall_warning_ms" => "pfc_stall_ms",
            "dcbx_version" | "dcbx_willing" => "dcbx",
            "card_mtu" => "mtu",
            _ => name,
        }
    }
    // MTUs are shared through bonds and VLANs.
    let follows_mtu =
        |a: &Key, b: &Key| is_derived(a) && a.1.starts_with("buffer.") && b.1 == "mtu";
    (family(&a.1) == family(&b.1) && (a.0 == b.0 || family(&a.1) == "mtu"))
        || (a.0 == b.0 && (follows_mtu(a, b) || follows_mtu(b, a)))
}
