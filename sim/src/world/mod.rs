//! Everything that a simulated host consists of, in the parts that are stored separately.

mod bonding;
mod boot;
mod build;
mod devices;
mod marking;
mod network;
mod tree;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;

use mlxreg_sys::reg::{pbmc, pfcc, pptb};
use serde::{Deserialize, Serialize};

pub use devices::{At, Dev, Function, Link, LinkKind, Netdev, Nic, Rdma, Role};
pub use marking::{ClassRule, Marking};
pub use tree::Part;

use crate::firmware::{Card, Fault, Quirk};
use crate::layout::User;
use crate::pcie::Conditions;
use crate::{Kernel, Layout};

/// What seldom changes. Saving it tells every process that devices may have come, gone or moved.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct System {
    pub layout: Layout,
    pub boot_id: String,
    pub booted_at_ms: u64,
    /// The netdevs that are not mlx5's.
    pub links: Vec<Link>,
    /// Each with its metric.
    pub default_routes: Vec<(Dev, u32)>,
    /// Kernel files that a test has put over the model's own.
    #[serde(default)]
    pub planted: BTreeMap<PathBuf, Planted>,
    /// By PCI address.
    #[serde(default)]
    pub(crate) pcie: BTreeMap<String, Conditions>,
    last_ifindex: u32,
    last_subnet: u16,
    cards_made: u8,
    rdma_made: u32,
}

/// A kernel file that the model does not make itself.
#[derive(Debug, Serialize, Deserialize)]
pub enum Planted {
    /// An attribute, with its text.
    File(String),
    /// A symbolic link, with its target.
    Link(PathBuf),
}

/// What changes often and belongs to no card.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Live {
    /// The directories made in rdma_cm's configfs.
    pub configfs: BTreeSet<String>,
    /// How often each has been made, which stands for its inode.
    #[serde(default)]
    pub configfs_made: BTreeMap<String, u64>,
    /// The faults on all cards. They count writes together.
    pub faults: Vec<Fault>,
    pub lldpad: bool,
    pub tcp_ecn: u8,
    #[serde(default)]
    pub rdma_cm_unloaded: bool,
    #[serde(default)]
    pub rdma_cm_reloads: u64,
}

/// The parts are numbered: these two, and then the cards.
pub const SYSTEM: usize = 0;
pub const LIVE: usize = 1;
pub const FIRST_NIC: usize = 2;

#[derive(Debug, Default)]
pub struct Index {
    pub netdevs: HashMap<String, Dev>,
    pub ifindexes: HashMap<u32, Dev>,
    pub rdma: HashMap<String, Dev>,
    pub pci: HashMap<String, At>,
}

/// Change the parts through the `_mut` methods, which note what has to be saved.
#[derive(Debug, Default)]
pub struct World {
    pub system: System,
    pub live: Live,
    pub nics: Vec<Nic>,
    pub unsaved: BTreeSet<usize>,
    /// Firmware commands sent through this copy.
    pub commands: u64,
    pub index: OnceCell<Index>,
}

impl World {
    pub fn system_mut(&mut self) -> &mut System {
        self.unsaved.insert(SYSTEM);
        self.index.take();
        &mut self.system
    }

    pub fn live_mut(&mut self) -> &mut Live {
        self.unsaved.insert(LIVE);
        &mut self.live
    }

    pub fn nic_mut(&mut self, nic: usize) -> &mut Nic {
        self.unsaved.insert(FIRST_NIC + nic);
        &mut self.nics[nic]
    }

    /// As [`Self::nic_mut`], for a change to which devices exist or what they are called.
    pub fn reshape(&mut self, nic: usize) -> &mut Nic {
        self.system_mut();
        self.nic_mut(nic)
    }

    pub fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let mut index = Index::default();
            for dev in self.devs() {
                let netdev = self.netdev(dev);
                index.netdevs.insert(netdev.name.clone(), dev);
                index.ifindexes.insert(netdev.ifindex, dev);
                index
                    .rdma
                    .extend(self.rdma(dev).map(|rdma| (rdma.name.clone(), dev)));
            }
            index
                .pci
                .extend(self.pci_functions().map(|at| (self.pci(at), at)));
            index
        })
    }

    pub fn netdev_named(&self, name: &str) -> Kernel<Dev> {
        self.index().netdevs.get(name).copied().ok_or(libc::ENODEV)
    }

    pub fn pci_function(&self, pci: &str) -> Kernel<At> {
        self.index().pci.get(pci).copied().ok_or(libc::ENODEV)
    }

    pub fn is_root(&self) -> bool {
        self.system.layout.user == User::Root
    }

    pub fn is_net_admin(&self) -> bool {
        self.system.layout.user != User::Unprivileged
    }

    /// Sends commands to the firmware of a function's port, under the host's faults.
    pub fn firmware<T>(&mut self, at: At, send: impl FnOnce(&mut Card, usize) -> T) -> T {
        let (port, home) = (self.function(at).port, self.home(at));
        let card = &mut self.nics[home].card;
        let is_guest = home != at.nic && card.has(Quirk::FirstHostRules);
        let barred = [&pfcc::LAYOUT, &pbmc::LAYOUT, &pptb::LAYOUT]
            .map(|it| (Some(port), Fault::RefuseWrites(it.id)));
        let barred = if is_guest { &barred[..] } else { &[] };
        card.faults.splice(..0, barred.iter().copied());
        let writes = card.ports[port].statistics.writes;
        card.faults
            .extend(self.live.faults.iter().map(|&fault| (None, fault)));

        let outcome = send(card, port);
        card.faults.drain(..barred.len());

        let lent = card.faults.extract_if(.., |(only, _)| only.is_none());
        let faults: Vec<_> = lent.map(|(_, fault)| fault).collect();
        // Taken out of the card, so that a read leaves nothing to save.
        let statistics = &mut card.ports[port].statistics;
        self.commands += std::mem::take(&mut statistics.commands);
        if statistics.writes != writes {
            self.nic_mut(home);
        }
        if faults != self.live.faults {
            self.live_mut().faults = faults;
        }
        outcome
    }
}
