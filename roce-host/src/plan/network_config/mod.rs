//! The MTUs that the system's network configuration sets.
//!
//! These files hold secrets, so nothing leaves here but a path and a number. A file that cannot be
//! read or understood says nothing.

mod netplan;
mod network_manager;
mod networkd;

use std::collections::BTreeMap;

use ini::{Ini, ParseOption};
pub use netplan::parse as parse_yaml;
use wildmatch::WildMatch;

use crate::machine::Machine;

const LARGEST_FILE: usize = 256 << 10;
const MOST_FILES: usize = 1024;

/// A netdev, with all that a configuration may know it by.
pub struct Netdev<'a> {
    pub name: &'a str,
    pub address: String,
    /// `None` for a bond.
    pub hardware: Option<Hardware<'a>>,
}

pub struct Hardware<'a> {
    pub permanent_address: &'a str,
    pub pci: &'a str,
}

impl Netdev<'_> {
    fn driver(&self) -> &'static str {
        self.hardware.as_ref().map_or("bonding", |_| "mlx5_core")
    }

    fn was_made_with(&self, address: &str) -> bool {
        (self.hardware.as_ref()).is_some_and(|own| is_same_address(own.permanent_address, address))
    }
}

/// A file that gives a netdev an MTU.
pub struct Rival {
    pub program: &'static str,
    pub path: String,
    pub mtu: u32,
}

pub struct NetworkConfig {
    netplan: netplan::Config,
    networkd: networkd::Config,
    network_manager: network_manager::Config,
}

impl NetworkConfig {
    pub fn read(machine: &dyn Machine) -> Self {
        Self {
            netplan: netplan::Config::read(machine),
            networkd: networkd::Config::read(machine),
            network_manager: network_manager::Config::read(machine),
        }
    }

    pub fn rivals(&self, netdev: &Netdev) -> Vec<Rival> {
        let mut rivals = self.netplan.rivals(netdev);
        // Editing what netplan has generated for the other two would not last.
        let has_source = !rivals.is_empty();
        let is_generated =
            |rival: &Rival| rival.path.starts_with("/run/") && rival.path.contains("netplan-");
        let others =
            (self.networkd.rivals(netdev).into_iter()).chain(self.network_manager.rivals(netdev));
        rivals.extend(others.filter(|rival| !(has_source && is_generated(rival))));
        rivals
    }
}

/// Paths in the order of their names. A name in one folder hides the same in those after it.
fn paths(
    machine: &dyn Machine,
    folders: &[impl AsRef<str>],
    is_wanted: impl Fn(&str) -> bool,
) -> Vec<String> {
    let mut found = BTreeMap::new();
    for folder in folders.iter().map(AsRef::as_ref) {
        for name in machine.list(folder.as_ref()).unwrap_or_default() {
            if !name.starts_with('.') && is_wanted(&name) {
                let path = format!("{folder}/{name}");
                found.entry(name).or_insert(path);
            }
        }
    }
    found.into_values().take(MOST_FILES).collect()
}

fn text(machine: &dyn Machine, path: &str) -> Option<String> {
    let bytes = machine.read(path.as_ref()).ok()?;
    (bytes.len() <= LARGEST_FILE).then(|| String::from_utf8_lossy(&bytes).into_owned())
}

fn ini(machine: &dyn Machine, path: &str) -> Option<Ini> {
    parse_ini(&text(machine, path)?)
}

pub fn parse_ini(text: &str) -> Option<Ini> {
    let verbatim = ParseOption {
        enabled_quote: false,
        enabled_escape: false,
        ..ParseOption::default()
    };
    Ini::load_from_str_opt(text, verbatim).ok()
}

/// Every value of a key, in a section that may repeat.
fn values<'a>(file: &'a Ini, section: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    (file.section_all(Some(section))).flat_map(move |section| section.get_all(key))
}

/// Whether a name fits a shell pattern.
fn fits(pattern: &str, name: &str) -> bool {
    let class = pattern
        .split_once('[')
        .and_then(|(head, rest)| Some((head, rest.split_once(']')?)));
    let Some((head, (class, tail))) = class else {
        return WildMatch::new(pattern).matches(name);
    };
    let members: Vec<char> = class.trim_start_matches(['!', '^']).chars().collect();
    let is_member = |letter: char| {
        let is_between = |run: &[char]| run[1] == '-' && (run[0]..=run[2]).contains(&letter);
        let is_listed = members.contains(&letter) || members.windows(3).any(is_between);
        is_listed != class.starts_with(['!', '^'])
    };
    name.char_indices().any(|(at, letter)| {
        is_member(letter)
            && WildMatch::new(head).matches(&name[..at])
            && fits(tail, &name[at + letter.len_utf8()..])
    })
}

/// systemd also takes hyphens and dots between the digits.
fn is_same_address(a: &str, b: &str) -> bool {
    let digits = |address: &str| address.replace([':', '-', '.'], "").to_ascii_lowercase();
    digits(a) == digits(b)
}
