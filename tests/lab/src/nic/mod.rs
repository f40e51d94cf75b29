//! An emulated ConnectX: what the driver needs to bind, around the firmware model.
//!
//! Offsets and widths are in bits and follow Linux's `mlx5_ifc.h`.

mod capabilities;
mod commands;
mod config;
mod function;
mod memory;
mod queues;
mod registers;
mod seat;
mod server;
mod sriov;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use mlxreg_sys::{Access, Field};
use roce_sim::PcieLink;
use roce_sim::firmware::Card;

use function::Function;
use seat::Seat;
pub use server::Slots;

/// What has been asked of one port. The counts only grow, across reboots too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    /// Commands of any kind, through the driver's queue or the gateway's mailbox.
    pub commands: u64,
    /// Reads and writes of PCI configuration space.
    pub config_accesses: u64,
    /// Requests to change modelled state, granted or not.
    pub writes: u64,
    /// How often the port was taken down.
    pub link_drops: u64,
}

impl std::ops::Sub for Statistics {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            commands: self.commands - earlier.commands,
            config_accesses: self.config_accesses - earlier.config_accesses,
            writes: self.writes - earlier.writes,
            link_drops: self.link_drops - earlier.link_drops,
        }
    }
}

/// A card's firmware and its PCI functions, of which the first are its ports.
pub struct Nic {
    pub card: Card,
    pub functions: Vec<Function>,
}

impl Nic {
    pub fn power_cycle(&mut self) {
        self.card.reset();
        for function in &mut self.functions {
            function.power_cycle();
        }
    }

    pub fn statistics(&self, port: usize) -> Statistics {
        let (function, model) = (&self.functions[port], self.card.ports[port].statistics);
        Statistics {
            commands: function.commands,
            config_accesses: function.config_accesses,
            writes: model.writes,
            link_drops: model.link_drops,
        }
    }

    /// The BIOS lays a card's BARs end to end, so a port learns from its first VF where all are.
    fn write_config(&mut self, number: usize, offset: usize, data: &[u8]) {
        let Self { card, functions } = self;
        functions[number].write_config(card, offset, data);
        let seat = functions[number].seat;
        if number == seat.first_vf() && config::BAR.contains(&offset) {
            let offset = sriov::VF_BAR + offset - config::BAR.start;
            functions[seat.port()].write_config(card, offset, data);
        }
    }

    pub fn limit_pcie_link(&mut self, limit: PcieLink) {
        for function in &mut self.functions {
            function.seat.link = Some(limit);
        }
    }

    /// Tells the driver of links that have changed.
    pub fn watch_links(&mut self) {
        for function in &mut self.functions {
            function.watch_link(&self.card);
        }
    }
}

#[derive(Clone)]
pub struct SharedNic(Arc<Mutex<Nic>>);

impl SharedNic {
    pub fn new(card: Card, vfs: usize) -> Self {
        let functions = Seat::all(card.ports.len(), vfs)
            .map(Function::new)
            .collect();
        Self(Arc::new(Mutex::new(Nic { card, functions })))
    }

    /// A test's failed assertion must not take the card away from the guest.
    pub fn lock(&self) -> MutexGuard<'_, Nic> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

const fn bits(offset: usize, width: usize) -> Field {
    let high = 31 - offset % 32;
    Field::new(
        "",
        offset / 32 * 4,
        high,
        high + 1 - width,
        Access::ReadWrite,
    )
}

fn get_u64(buffer: &[u8], byte: usize) -> u64 {
    u64::from_be_bytes(*buffer[byte..].first_chunk().expect("eight bytes"))
}

fn put(buffer: &mut [u8], byte: usize, value: &[u8]) {
    buffer[byte..][..value.len()].copy_from_slice(value);
}
