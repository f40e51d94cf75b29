//! What a test compares before and after.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use serde::Serialize;

use crate::firmware::CardSettings;
use crate::world::{At, World};
use crate::{Host, Marking, Mqprio};

/// All settings of firmware and driver, without counters, link state or anything that a boot
/// numbers anew.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct State {
    /// What an exact undo brings back.
    pub settings: HostSettings,
    /// What only a driver reload does, by PCI address.
    pub private: BTreeMap<String, DriverMemory>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct HostSettings {
    /// By the PCI address of the first port.
    pub cards: BTreeMap<String, CardSettings>,
    /// By PCI address.
    pub drivers: BTreeMap<String, DriverSettings>,
    /// By netdev.
    pub mtus: BTreeMap<String, u32>,
    /// By RDMA device.
    pub rdma: BTreeMap<String, Marking>,
    /// The directories in rdma_cm's configfs.
    pub configfs: BTreeSet<String>,
    pub tcp_ecn: u8,
    pub lldpad_running: bool,
}

/// What DCB reports of a port from the driver's memory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DriverSettings {
    pub dcbx: u8,
    /// The APP table: a priority for each DSCP in it.
    pub apps: BTreeMap<u8, u8>,
    pub tsa: [u8; 8],
    pub cable_length: u16,
    pub mqprio: Option<Mqprio>,
}

/// What the driver remembers of a port and shows to no one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct DriverMemory {
    /// Its copy of the DSCP map.
    pub dscp_priority: Vec<u8>,
    /// Its count of APP entries, which a failed delete leaves too high.
    pub app_count: u8,
    /// Whether OFED goes on sizing the buffers.
    pub manual_buffer: bool,
}

/// What has been asked of the cards.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Stats {
    /// Firmware commands caused by this handle and its clones.
    pub commands: u64,
    /// By PCI address, from all processes.
    pub ports: BTreeMap<String, PortStats>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct PortStats {
    /// Register writes and congestion changes, granted or not.
    pub writes: u64,
    pub link_drops: u64,
    /// The times that only the carrier went, while the driver replaced its queues.
    pub interruptions: u64,
}

impl Stats {
    /// The writes on all ports.
    pub fn writes(&self) -> u64 {
        self.ports.values().map(|port| port.writes).sum()
    }
}

impl State {
    fn add_port(&mut self, world: &World, at: At) {
        let pci = world.pci(at);
        let (card, dcb) = (world.card(at), &world.nics[at.nic].dcb[at.function]);
        if at.function == 0 && world.home(at) == at.nic {
            self.settings.cards.insert(pci.clone(), card.settings());
        }
        let classes = card.ports[at.function].settings.classes;
        let (groups, weights) = (classes.map(|c| c.group), classes.map(|c| c.weight));
        let settings = DriverSettings {
            dcbx: dcb.dcbx,
            apps: dcb.apps.iter().copied().collect(),
            tsa: (dcb.interpret(
                &groups[..card.classes()],
                &weights,
                world.system.layout.ofed,
            ))
            .1,
            mqprio: dcb.mqprio,
            cable_length: dcb.cable_length,
        };
        let memory = DriverMemory {
            dscp_priority: dcb.dscp_priority.clone(),
            app_count: dcb.app_count,
            manual_buffer: dcb.manual_buffer,
        };
        self.settings.drivers.insert(pci.clone(), settings);
        self.private.insert(pci, memory);
    }
}

impl Host {
    /// The settings now.
    pub fn state(&self) -> io::Result<State> {
        self.call(|world, _| {
            let mut state = State::default();
            for at in world.physical_functions() {
                state.add_port(world, at);
            }
            let settings = &mut state.settings;
            for dev in world.devs() {
                let netdev = world.netdev(dev);
                settings.mtus.insert(netdev.name.clone(), netdev.mtu);
                settings
                    .rdma
                    .extend(world.rdma(dev).map(|r| (r.name.clone(), r.marking.clone())));
            }
            settings.configfs = world.live.configfs.clone();
            settings.tcp_ecn = world.live.tcp_ecn;
            settings.lldpad_running = world.live.lldpad;
            Ok(state)
        })
    }

    /// The statistics now. They are 0 on a new host.
    pub fn stats(&self) -> io::Result<Stats> {
        self.call(|world, _| {
            let port = |at: At| {
                let counted = world.card(at).ports[at.function].statistics;
                (
                    world.pci(at),
                    PortStats {
                        writes: counted.writes,
                        link_drops: counted.link_drops,
                        interruptions: counted.interruptions,
                    },
                )
            };
            Ok(Stats {
                commands: world.commands,
                ports: (world
                    .physical_functions()
                    .filter(|&at| world.home(at) == at.nic))
                .map(port)
                .collect(),
            })
        })
    }
}
