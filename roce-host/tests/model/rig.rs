//! A simulated host, what can be seen of it, and what others do to it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};

use roce_host::{BAKED, ChangeState, Host};
use roce_sim::Model;
use tempfile::TempDir;

use crate::cards::{self, Port, VARIABLES};
use crate::keys::{HOST, Key, Keys, SAVED, key};
use crate::steps::Hardware;
use crate::tools::{self, Tool};
use crate::words::Words;

pub struct Rig {
    pub layout: &'static str,
    pub sim: roce_sim::Host,
    /// An onlooker, whom no mishap strikes.
    pub host: Host,
    pub ports: Vec<Port>,
    _directory: TempDir,
}

/// The host at one moment.
#[derive(Clone, PartialEq)]
pub struct Moment {
    pub keys: Keys,
    pub links: Links,
}

#[derive(Clone, PartialEq)]
pub struct Links {
    /// How often each port has been taken down.
    pub drops: BTreeMap<String, u64>,
    pub down: BTreeSet<String>,
}

impl Moment {
    pub fn version(&self) -> &String {
        &self.keys[&key(HOST, SAVED)]
    }
}

impl Rig {
    pub fn new(layout: &'static str) -> Self {
        // A change syncs every file that it writes, which takes no time in memory.
        let directory = tempfile::tempdir_in("/dev/shm")
            .or_else(|_| tempfile::tempdir())
            .unwrap();
        let sim = roce_sim::Host::create(directory.path(), &layout.parse().unwrap()).unwrap();
        fs::create_dir_all(sim.files().join("etc/ucx")).unwrap();
        Self {
            layout,
            host: Host::simulated(&directory).unwrap().with_caller(None),
            ports: cards::ports(&sim),
            sim,
            _directory: directory,
        }
    }

    pub fn is_ofed(&self) -> bool {
        self.layout.contains("ofed")
    }

    pub fn is_locked_down(&self) -> bool {
        self.layout.contains("lockdown")
    }

    /// Whether this firmware has one such value for both of a card's ports.
    pub fn is_shared_on_a_card(&self, (_, name): &Key) -> bool {
        let shares = |quirk, family| self.layout.contains(quirk) && name.starts_with(family);
        self.layout.contains("dual-port")
            && (shares("accl-per-card", "accl.") || shares("slots-per-card", "cc."))
    }

    /// Whether this host gives no way to read the key, or to take it over.
    pub fn hides(&self, (_, name): &Key) -> bool {
        let has_no_owner = ["cx4", "no-buffer-owner"]
            .iter()
            .any(|it| self.layout.contains(it));
        (self.is_locked_down() && (name == "pfc_rx" || name.starts_with("buffer.")))
            || (has_no_owner && name.starts_with("buffer."))
            || (!self.is_ofed() && name == "traffic_class")
    }

    /// Whether this host has no such thing, so that a profile which merely offers it says nothing.
    pub fn lacks(&self, key: &Key) -> bool {
        let is_second = |port: &Port| port.name == key.0 && port.rdma.is_none();
        let model = self.ports[0].model;
        match key.1.split('.').next().unwrap() {
            // On the inbox driver a hardware bond has one set, under its first port.
            "cnp" => !self.is_ofed() && (self.is_locked_down() || self.ports.iter().any(is_second)),
            "accl" | "cc" if self.is_locked_down() => true,
            "accl" if model == Model::Cx4 => key.1 != "accl.adaptive_retransmission",
            "accl" if model == Model::Cx5 => key.1 == "accl.adaptive_routing",
            "cc" => matches!(model, Model::Cx4 | Model::Cx5),
            _ => self.hides(key),
        }
    }

    /// The ports that a profile is applied to: the named one's unit, or all but the management path.
    pub fn chosen(&self, number: Option<usize>) -> Vec<&Port> {
        let is_free = |port: &&Port| !self.layout.contains("management") || port.bond.is_none();
        match number {
            Some(number) => self.unit(self.port(number)).collect(),
            None => self.ports.iter().filter(is_free).collect(),
        }
    }

    /// A bond is in or out as a whole.
    pub fn is_excluded(&self, port: &Port, words: &Words) -> bool {
        let starts = words.exclusions();
        (self.unit(port)).any(|member| starts.iter().any(|start| member.name.starts_with(start)))
    }

    pub fn port(&self, number: usize) -> &Port {
        &self.ports[number % self.ports.len()]
    }

    /// The port, and the other members of its bond.
    pub fn unit<'a>(&'a self, port: &'a Port) -> impl Iterator<Item = &'a Port> {
        let is_with = |other: &&Port| {
            other.name == port.name || (port.bond.is_some() && other.bond == port.bond)
        };
        self.ports.iter().filter(is_with)
    }

    pub fn now(&self) -> Moment {
        let mut keys = cards::decode(&self.sim, &self.ports);
        let mut digest = DefaultHasher::new();
        let saved = fs::read(self.sim.files().join("var/lib/roce-host/saved.json"));
        saved.ok().hash(&mut digest);
        keys.insert(key(HOST, SAVED), format!("{:x}", digest.finish()));
        Moment {
            keys,
            links: self.links(),
        }
    }

    /// What the product says that it brings back after a reboot.
    pub fn saved(&self) -> Keys {
        let values = self.host.saved_values(&roce_host::Selection::all());
        (values.unwrap().into_iter())
            .map(|saved| (key(&saved.device, &saved.key), saved.value.to_string()))
            .collect()
    }

    /// The port's lossless priorities whose hand-sized buffer would overflow after a pause frame.
    pub fn short_of_headroom(&self, port: &Port) -> Vec<usize> {
        let state = self.sim.state().unwrap().settings;
        let settings = &state.cards[&port.card].ports[usize::from(port.pci != port.card)];
        let metres = u32::from(state.drivers[&port.pci].cable_length);
        let needed = (301 + 216 * metres / 100) * (port.model.speed() / 1000)
            + 272 * state.mtus[&port.name] / 100;
        let is_short = |&priority: &usize| {
            let is_paused = settings.flow.pause() || settings.flow.pfc_tx >> priority & 1 == 1;
            settings.buffers.filter(|_| is_paused).is_some_and(|all| {
                let buffer = all.buffers[all.priority_buffer[priority] as usize];
                !buffer.lossless || (buffer.size - buffer.xoff) * port.model.cell_bytes() < needed
            })
        };
        (0..8).filter(is_short).collect()
    }

    pub fn state_of(&self, id: u64) -> Option<ChangeState> {
        let mut history = self.host.history().unwrap().into_iter().flatten();
        Some(history.find(|change| change.id == id)?.state)
    }

    pub fn links(&self) -> Links {
        let stats = self.sim.stats().unwrap().ports;
        self.sim.wait_for_links().unwrap();
        let is_down = |port: &&Port| {
            let carrier = format!("/sys/class/net/{}/carrier", port.name);
            self.sim.read(carrier.as_ref()).unwrap() != b"1\n"
        };
        Links {
            drops: self
                .ports
                .iter()
                .map(|port| (port.name.clone(), stats[&port.pci].link_drops))
                .collect(),
            down: self
                .ports
                .iter()
                .filter(is_down)
                .map(|port| port.name.clone())
                .collect(),
        }
    }

    /// Leaves exactly these links down, whatever took them down, and ends all faults.
    pub fn hold_down(&self, down: &BTreeSet<String>) {
        self.sim.clear_faults().unwrap();
        for port in &self.ports {
            self.sim.set_link(&port.pci, true).unwrap();
            self.sim
                .set_link(&port.pci, !down.contains(&port.name))
                .unwrap();
        }
    }

    pub fn tool(&self, number: usize, tool: &Tool) {
        let port = self.port(number);
        let rdma = port
            .rdma
            .clone()
            .or_else(|| self.ports[0].rdma.clone())
            .unwrap();
        // A command that was killed can have left the folder that the tool makes.
        let _ = self
            .sim
            .remove_dir(format!("/sys/kernel/config/rdma_cm/{rdma}").as_ref());
        // Mostly through the bond, as is proper.
        let bond = port
            .bond
            .as_ref()
            .filter(|_| matches!(tool, Tool::Mtu(1500 | 9000)));
        let netdev = bond.unwrap_or(&port.name).clone();
        tool.on_sim(
            &self.sim,
            &tools::Port {
                netdev,
                rdma,
                pci: port.pci.clone(),
            },
        );
    }

    pub fn bake(&self, words: &Option<Words>) {
        let path = self.sim.files().join(&BAKED[1..]);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match words {
            Some(words) => fs::write(path, words.toml()).unwrap(),
            None => drop(fs::remove_file(path)),
        }
    }

    pub fn fit(&mut self, hardware: Hardware) {
        match hardware {
            Hardware::Replace(port) => {
                let model = self.port(port).model;
                self.sim.replace_card(&self.port(port).card, model).unwrap();
            }
            Hardware::AddCard => drop(self.sim.add_card().unwrap()),
            Hardware::AddVf(port) if self.port(port).vf.is_some() => {}
            Hardware::AddVf(port) => self.sim.add_vfs(&self.port(port).pci, 1).unwrap(),
        }
        if !matches!(hardware, Hardware::AddVf(_)) {
            self.sim.reboot().unwrap();
        }
        self.ports = cards::ports(&self.sim);
    }

    pub fn edit(&self, variable: &str, value: Option<u8>) {
        let known = VARIABLES.iter().find(|known| known.variable == variable);
        let path = self.sim.files().join(known.unwrap().file);
        let text = fs::read_to_string(&path).unwrap_or_default();
        let others = text.lines().filter(|line| !line.starts_with(variable));
        let own = value.map(|value| format!("{variable}={value}\n"));
        let lines = others.map(|line| format!("{line}\n")).chain(own);
        fs::write(path, lines.collect::<String>()).unwrap();
    }
}
