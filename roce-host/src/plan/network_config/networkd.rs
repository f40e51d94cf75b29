//! systemd's `.network`, `.link` and `.netdev` files. Of each kind, the first that matches applies.

use std::collections::BTreeMap;

use ini::Ini;

use super::{Netdev, Rival, fits, ini, is_same_address, paths, values};
use crate::machine::Machine;

const FOLDERS: [&str; 5] = [
    "/etc/systemd/network",
    "/run/systemd/network",
    "/usr/local/lib/systemd/network",
    "/usr/lib/systemd/network",
    "/lib/systemd/network",
];

/// A file and its drop-ins, each with its path.
struct Unit(Vec<(String, Ini)>);

pub struct Config {
    networks: Vec<Unit>,
    links: Vec<Unit>,
    netdevs: Vec<Unit>,
}

impl Config {
    pub fn read(machine: &dyn Machine) -> Self {
        let all = paths(machine, &FOLDERS, |_| true);
        let units = |ending: &str| {
            let found = all.iter().filter(|path| path.ends_with(ending));
            found
                .filter_map(|path| Unit::read(machine, path.clone(), &all))
                .collect()
        };
        Self {
            networks: units(".network"),
            links: units(".link"),
            netdevs: units(".netdev"),
        }
    }

    pub fn rivals(&self, netdev: &Netdev) -> Vec<Rival> {
        let network = self.networks.iter().find(|unit| unit.matches(netdev));
        let link = self.links.iter().find(|unit| unit.matches(netdev));
        let maker = (self.netdevs.iter()).find(|unit| unit.names("NetDev", netdev));
        let rivals = [
            network.and_then(|unit| unit.rival("systemd-networkd", "Link")),
            link.and_then(|unit| unit.rival("systemd-udevd", "Link")),
            maker.and_then(|unit| unit.rival("systemd-networkd", "NetDev")),
        ];
        rivals.into_iter().flatten().collect()
    }
}

impl Unit {
    fn read(machine: &dyn Machine, path: String, all: &[String]) -> Option<Self> {
        // An empty file masks its name, with its drop-ins.
        let main = ini(machine, &path).filter(|file| file.sections().flatten().count() > 0)?;
        let name = path.rsplit('/').next()?;
        let folders = FOLDERS.map(|folder| format!("{folder}/{name}.d"));
        // Few files have any, and this runs at boot.
        let is_listed = folders.iter().any(|folder| all.contains(folder));
        let folders = if is_listed { &folders[..] } else { &[] };
        let drop_ins = paths(machine, folders, |name| name.ends_with(".conf")).into_iter();
        let drop_ins = drop_ins.filter_map(|path| ini(machine, &path).map(|file| (path, file)));
        Some(Self([(path, main)].into_iter().chain(drop_ins).collect()))
    }

    /// The value in force, and the file that has it.
    fn last<'a>(&'a self, section: &'a str, key: &'a str) -> Option<(&'a str, &'a String)> {
        let mut files = self.0.iter().rev();
        files.find_map(|(path, file)| Some((values(file, section, key).last()?, path)))
    }

    fn names(&self, section: &str, netdev: &Netdev) -> bool {
        (self.last(section, "Name")).is_some_and(|(name, _)| name == netdev.name)
    }

    fn rival(&self, program: &'static str, section: &str) -> Option<Rival> {
        let (size, path) = self.last(section, "MTUBytes")?;
        let (number, unit) = size
            .strip_suffix('K')
            .map_or((size, 1), |kibi| (kibi, 1024));
        Some(Rival {
            program,
            path: path.clone(),
            mtu: number.parse::<u32>().ok()?.checked_mul(unit)?,
        })
    }

    fn matches(&self, netdev: &Netdev) -> bool {
        let sections = (self.0.iter()).flat_map(|(_, file)| file.section_all(Some("Match")));
        let mut conditions = BTreeMap::<_, Vec<_>>::new();
        for (key, list) in sections.flat_map(|section| section.iter()) {
            if list.is_empty() {
                conditions.remove(key);
                continue;
            }
            let words = list.trim_start_matches('!').split_whitespace();
            let words = words.map(|word| (word, list.starts_with('!')));
            conditions.entry(key).or_default().extend(words);
        }
        let holds = |(key, words): (&&str, &Vec<(&str, bool)>)| {
            let mut is_met = words.iter().all(|&(_, is_negated)| is_negated);
            for &(word, is_negated) in words {
                match self.has(netdev, key, word) {
                    Some(true) if !is_negated => is_met = true,
                    Some(false) => {}
                    _ => return false,
                }
            }
            is_met
        };
        !conditions.is_empty() && conditions.iter().all(holds)
    }

    /// `None` for a condition that cannot be told from here.
    fn has(&self, netdev: &Netdev, key: &str, word: &str) -> Option<bool> {
        let hardware = netdev.hardware.as_ref();
        Some(match key {
            "Name" => fits(word, netdev.name),
            // The kernel's own name is gone once the file has renamed it.
            "OriginalName" => fits(word, netdev.name) || self.names("Link", netdev),
            "MACAddress" => is_same_address(word, &netdev.address) || netdev.was_made_with(word),
            "PermanentMACAddress" => netdev.was_made_with(word),
            "Driver" => fits(word, netdev.driver()),
            "Type" => fits(word, hardware.map_or("bond", |_| "ether")),
            "Kind" => hardware.is_none() && fits(word, "bond"),
            "Path" => hardware.is_some_and(|own| fits(word, &format!("pci-{}", own.pci))),
            _ => return None,
        })
    }
}
