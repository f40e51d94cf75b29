//! NetworkManager's connections that come up by themselves: keyfiles, and the older ifcfg files.

use ini::Ini;

use super::{Netdev, Rival, fits, ini, paths, values};
use crate::keys::MTU;
use crate::machine::Machine;

const KEYFILES: [&str; 3] = [
    "/run/NetworkManager/system-connections",
    "/etc/NetworkManager/system-connections",
    "/usr/lib/NetworkManager/system-connections",
];
const IFCFG: [&str; 1] = ["/etc/sysconfig/network-scripts"];
const BACKUPS: [&str; 7] = ["~", ".bak", ".orig", ".rej", ".rpmnew", ".rpmsave", ".swp"];
const ETHERNET: [&str; 2] = ["ethernet", "802-3-ethernet"];

struct Connection {
    path: String,
    mtu: u32,
    /// Patterns, of which one has to fit unless there is none.
    names: Vec<String>,
    address: Option<String>,
}

pub struct Config(Vec<Connection>);

impl Config {
    pub fn read(machine: &dyn Machine) -> Self {
        let is_live = |name: &str| !BACKUPS.iter().any(|ending| name.ends_with(ending));
        let is_ifcfg = |name: &str| name.starts_with("ifcfg-") && is_live(name);
        let keyfiles = (paths(machine, &KEYFILES, is_live).into_iter())
            .filter_map(|path| keyfile(&ini(machine, &path)?, path));
        let ifcfgs = (paths(machine, &IFCFG, is_ifcfg).into_iter())
            .filter_map(|path| ifcfg(&ini(machine, &path)?, path));
        Self(keyfiles.chain(ifcfgs).collect())
    }

    pub fn rivals(&self, netdev: &Netdev) -> Vec<Rival> {
        let is_its = |connection: &&Connection| {
            let Connection { names, address, .. } = connection;
            let is_named = names.iter().any(|name| fits(name, netdev.name));
            (is_named || (names.is_empty() && netdev.hardware.is_some()))
                && (address.as_ref()).is_none_or(|address| netdev.was_made_with(address))
        };
        let rival = |connection: &Connection| Rival {
            program: "NetworkManager",
            path: connection.path.clone(),
            mtu: connection.mtu,
        };
        self.0.iter().filter(is_its).map(rival).collect()
    }
}

fn keyfile(file: &Ini, path: String) -> Option<Connection> {
    let get = |section, key| values(file, section, key).last();
    let wired = |key| ETHERNET.iter().find_map(|section| get(section, key));
    let kind = get("connection", "type")?;
    let names = get("connection", "interface-name").or(get("match", "interface-name"));
    let is_plain = ETHERNET.contains(&kind) || (kind == "bond" && names.is_some());
    // One that is matched by anything else could be any port's.
    let is_placed = names.is_some() || file.section(Some("match")).is_none();
    let is_automatic = !matches!(get("connection", "autoconnect"), Some("false" | "0"));
    let names = names
        .into_iter()
        .flat_map(|list| list.split_terminator(';'));
    (is_plain && is_placed && is_automatic).then_some(Connection {
        path,
        mtu: wired(MTU.name())?.parse().ok()?,
        names: names.map(Into::into).collect(),
        address: wired("mac-address").map(Into::into),
    })
}

fn ifcfg(file: &Ini, path: String) -> Option<Connection> {
    let get = |key| {
        let value = file.section(None::<&str>)?.get_all(key).last()?;
        Some(value.trim_matches(['"', '\''])).filter(|value| !value.is_empty())
    };
    let (name, address) = (get("DEVICE"), get("HWADDR"));
    (name.or(address).is_some() && get("ONBOOT") != Some("no")).then_some(Connection {
        path,
        mtu: get("MTU")?.parse().ok()?,
        names: name.into_iter().map(Into::into).collect(),
        address: address.map(Into::into),
    })
}
