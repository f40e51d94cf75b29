//! Changes to a switch port, in the words of its operating system.

use roce_switch::{Os, Set8, SwitchPort};

use crate::Pause;

#[derive(Clone, Copy)]
pub enum Change {
    Lossless,
    Lossy,
    /// PFC on exactly these priorities.
    Pfc(Set8),
    /// `rx` or `tx`.
    PfcDirection(&'static str),
    TrustDscp,
    Map {
        dscp: u8,
        priority: u8,
    },
    LinkPause {
        rx: bool,
        tx: bool,
    },
    Ecn {
        class: u8,
    },
    Strict {
        class: u8,
    },
    Share {
        class: u8,
    },
    Mtu(u32),
    CableLength(u32),
    Watchdog,
    SendDcbx,
}

/// What an input lacks.
#[derive(Clone, Copy)]
pub enum Missing {
    Qos,
    LinkPause,
    Mtu,
}

/// Quotes a name from outside, so that a pasted command treats it as one word.
pub fn shell_word(name: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./:,".contains(c);
    if name.chars().all(is_plain) {
        name.into()
    } else {
        format!("'{}'", name.replace('\'', r"'\''"))
    }
}

fn port_name(switch: &SwitchPort) -> String {
    switch
        .identity
        .port
        .as_deref()
        .map_or("PORT".into(), shell_word)
}

/// The command for these changes or, where none is known, a comment that describes them.
pub fn command(switch: &SwitchPort, changes: &[Change]) -> String {
    let commands: Option<Vec<_>> = match switch.identity.os {
        Some(Os::Cumulus) => changes
            .iter()
            .map(|&change| Some(nvue(switch, change)))
            .chain([Some("nv config apply".into())])
            .collect(),
        Some(Os::Sonic) => changes
            .iter()
            .map(|&change| sonic(switch, change))
            .chain([Some("sudo config save -y".into())])
            .collect(),
        None => None,
    };
    let described = || {
        format!(
            "# on {}: {}",
            port_name(switch),
            changes
                .iter()
                .map(|&change| words(change))
                .collect::<Vec<_>>()
                .join("; ")
        )
    };
    commands.map_or_else(described, |commands| commands.join(" && "))
}

fn nvue(switch: &SwitchPort, change: Change) -> String {
    let (identity, port) = (&switch.identity, port_name(switch));
    let profile =
        |name: &Option<String>| name.as_deref().map_or("default-global".into(), shell_word);
    let (pfc, mapping) = (
        profile(&identity.pfc_profile),
        profile(&identity.mapping_profile),
    );
    // A bond's members take their MTU and profiles from it.
    let link = identity.bond.as_deref().map_or(port.clone(), shell_word);
    let able = |on| if on { "enable" } else { "disable" };
    let scheduler = "nv set qos egress-scheduler default-global traffic-class";
    match change {
        Change::Lossless => "nv set qos roce mode lossless".into(),
        Change::Lossy if identity.pfc_profile.is_some() => {
            format!("nv unset interface {link} qos pfc && nv set qos roce mode lossy")
        }
        Change::Lossy => "nv set qos roce mode lossy".into(),
        Change::Pfc(priorities) => format!(
            "nv unset qos pfc {pfc} switch-priority && nv set qos pfc {pfc} switch-priority {priorities}"
        ),
        Change::PfcDirection(direction) => format!("nv set qos pfc {pfc} {direction} enable"),
        Change::TrustDscp => format!("nv set qos mapping {mapping} trust both"),
        Change::Map { dscp, priority } => {
            format!("nv set qos mapping {mapping} dscp {dscp} switch-priority {priority}")
        }
        Change::LinkPause {
            rx: false,
            tx: false,
        } => format!("nv unset interface {link} qos link-pause"),
        Change::LinkPause { rx, tx } => format!(
            "nv set qos link-pause roce-host rx {} && nv set qos link-pause roce-host tx {} && nv set interface {link} qos link-pause profile roce-host",
            able(rx),
            able(tx)
        ),
        Change::Ecn { class } => format!(
            "nv set qos congestion-control {} traffic-class {class} ecn enable",
            profile(&identity.ecn_profile)
        ),
        Change::Strict { class } => format!("{scheduler} {class} mode strict"),
        Change::Share { class } => {
            format!("{scheduler} {class} mode dwrr && {scheduler} {class} bw-percent 50")
        }
        Change::Mtu(mtu) => format!("nv set interface {link} link mtu {mtu}"),
        Change::CableLength(metres) if identity.pfc_profile.is_some() => {
            format!("nv set qos pfc {pfc} cable-length {metres}")
        }
        Change::CableLength(metres) => format!("nv set qos roce cable-length {metres}"),
        Change::Watchdog => format!("nv set interface {port} qos pfc-watchdog state enable"),
        Change::SendDcbx => ["pfc", "ets-config"]
            .map(|tlv| format!("nv set interface {port} lldp dcbx-{tlv}-tlv on"))
            .join(" && "),
    }
}

fn sonic(switch: &SwitchPort, change: Change) -> Option<String> {
    let port = port_name(switch);
    let store = |key: String, field: String| {
        format!("sonic-db-cli CONFIG_DB hset {} {field}", shell_word(&key))
    };
    let pfc = |wanted: Set8| {
        let changed = Set8(wanted.0 ^ switch.settings.pfc_priorities.get().unwrap_or_default().0);
        let state = |priority| {
            if wanted.contains(priority) {
                "on"
            } else {
                "off"
            }
        };
        let commands: Vec<_> = changed
            .iter()
            .map(|priority| {
                format!(
                    "sudo config interface pfc priority {port} {priority} {}",
                    state(priority)
                )
            })
            .collect();
        (!commands.is_empty()).then(|| commands.join(" && "))
    };
    match change {
        Change::Lossy => pfc(Set8::default()),
        Change::Pfc(priorities) => pfc(priorities),
        Change::Map { dscp, priority } => Some(store(
            format!(
                "DSCP_TO_TC_MAP|{}",
                switch.identity.mapping_profile.as_ref()?
            ),
            format!("{dscp} {priority}"),
        )),
        Change::Ecn { class } => Some(format!("sudo ecnconfig -q {class} on")),
        Change::Mtu(mtu) => Some(match &switch.identity.bond {
            Some(bond) => store(format!("PORTCHANNEL|{bond}"), format!("mtu {mtu}")),
            None => format!("sudo config interface mtu {port} {mtu}"),
        }),
        Change::CableLength(metres) => Some(format!(
            "sudo config interface cable-length {port} {metres}m"
        )),
        Change::Watchdog => Some(format!("sudo pfcwd start --action drop {port} 200")),
        _ => None,
    }
}

fn words(change: Change) -> String {
    match change {
        Change::Lossless => "turn lossless RoCE on".into(),
        Change::Lossy => "turn PFC off".into(),
        Change::Pfc(priorities) => format!("enable PFC on priority {priorities} only"),
        Change::PfcDirection(direction) => format!("enable PFC {direction}"),
        Change::TrustDscp => "classify by DSCP".into(),
        Change::Map { dscp, priority } => format!("map DSCP {dscp} to priority {priority}"),
        Change::LinkPause { rx, tx } => {
            format!("set link pause to {}", Pause::of(rx, tx))
        }
        Change::Ecn { class } => format!("mark ECN on class {class}"),
        Change::Strict { class } => format!("serve class {class} strictly"),
        Change::Share { class } => format!("give class {class} a share of the bandwidth"),
        Change::Mtu(mtu) => format!("set the MTU to {mtu}"),
        Change::CableLength(metres) => format!("set the cable length to {metres} m"),
        Change::Watchdog => "enable the PFC watchdog".into(),
        Change::SendDcbx => "send the IEEE DCBX TLVs".into(),
    }
}

/// The switch command whose output would supply what is missing.
pub fn settle(switch: &SwitchPort, missing: Missing) -> String {
    let port = port_name(switch);
    let nvue = match missing {
        Missing::Qos => "nv show qos roce".into(),
        Missing::LinkPause => format!("nv show interface {port} qos link-pause"),
        Missing::Mtu => format!("nv show interface {port}"),
    };
    match (switch.identity.os, missing) {
        (Some(Os::Cumulus), _) => format!("add the output of `{nvue}`"),
        (Some(Os::Sonic), Missing::LinkPause) => "SONiC's configuration does not hold it".into(),
        (Some(Os::Sonic), _) => "add the output of `show runningconfiguration all`, or see that its QoS maps are bound to the port".into(),
        (None, _) => format!("add the output of `{nvue}` (Cumulus) or `show runningconfiguration all` (SONiC)"),
    }
}
