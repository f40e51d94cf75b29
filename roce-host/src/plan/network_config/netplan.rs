//! netplan's YAML, where later files amend the definitions of earlier ones.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::{Netdev, Rival, fits, paths, text};
use crate::keys::MTU;
use crate::machine::Machine;

const FOLDERS: [&str; 3] = ["/run/netplan", "/etc/netplan", "/lib/netplan"];

#[derive(Default)]
struct Definition {
    is_bond: bool,
    conditions: Map<String, Value>,
    new_name: Option<String>,
    /// With the file that says so.
    mtu: Option<(u32, String)>,
}

/// The definitions, by their ids.
pub struct Config(BTreeMap<String, Definition>);

impl Config {
    pub fn read(machine: &dyn Machine) -> Self {
        let mut definitions = BTreeMap::<_, Definition>::new();
        for path in paths(machine, &FOLDERS, |name| name.ends_with(".yaml")) {
            let file = text(machine, &path).and_then(|text| parse(&text));
            let file = file.unwrap_or_default();
            for (kind, is_bond) in [("ethernets", false), ("bonds", true)] {
                for (id, said) in file["network"][kind].as_object().into_iter().flatten() {
                    let definition = definitions.entry(id.clone()).or_default();
                    definition.is_bond = is_bond;
                    definition.amend(said, &path);
                }
            }
        }
        Self(definitions)
    }

    pub fn rivals(&self, netdev: &Netdev) -> Vec<Rival> {
        let rival = |(id, definition): (&String, &Definition)| {
            let (mtu, path) = definition.mtu.clone()?;
            definition.is_for(id, netdev).then_some(Rival {
                program: "netplan",
                path,
                mtu,
            })
        };
        self.0.iter().filter_map(rival).collect()
    }
}

pub fn parse(yaml: &str) -> Option<Value> {
    // An alias repeats what it names, so a file's size alone is no bound.
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_nodes: 100_000, max_total_scalar_bytes: 4 << 20 },
    };
    serde_saphyr::from_str_with_options(yaml, options).ok()
}

impl Definition {
    fn amend(&mut self, said: &Value, path: &str) {
        (self.conditions).extend(said["match"].as_object().cloned().unwrap_or_default());
        if let Some(name) = said["set-name"].as_str() {
            self.new_name = Some(name.into());
        }
        // To netplan every scalar is text, quoted or not.
        if let Ok(mtu) = said[MTU.name()].to_string().trim_matches('"').parse() {
            self.mtu = Some((mtu, path.into()));
        }
    }

    fn is_for(&self, id: &str, netdev: &Netdev) -> bool {
        if self.is_bond != netdev.hardware.is_none() {
            return false;
        }
        if self.conditions.is_empty() {
            return id == netdev.name;
        }
        let holds = |(property, wanted): (&String, &Value)| {
            let alternatives = (wanted.as_array()).map_or(std::slice::from_ref(wanted), |all| all);
            let mut alternatives = alternatives.iter().filter_map(Value::as_str);
            alternatives.any(|wanted| match property.as_str() {
                "name" => {
                    self.new_name.as_deref() == Some(netdev.name) || fits(wanted, netdev.name)
                }
                "macaddress" => netdev.was_made_with(wanted),
                "driver" => fits(wanted, netdev.driver()),
                _ => false,
            })
        };
        self.conditions.iter().all(holds)
    }
}
