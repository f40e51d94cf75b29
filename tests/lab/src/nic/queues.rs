//! Event, completion and send queues, and the interrupts that announce their entries.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};

use super::memory::Memory;
use super::{bits, get_u64, put};

pub const COMMAND_DONE: u8 = 0x0a;
pub const PORT_CHANGE: u8 = 0x09;

/// An event queue or a completion queue: the commands that create them have one shape.
pub struct Ring {
    pages: Vec<u64>,
    page_bytes: u64,
    entries: u64,
    produced: u64,
    /// An event queue's MSI-X vector, or a completion queue's event queue.
    target: u32,
    /// A bit for each type of event that it takes.
    events: u64,
}

impl Ring {
    pub fn new(command: &[u8]) -> Self {
        let pages = command[0x110..].as_chunks().0.iter();
        Self {
            pages: pages.map(|&page| u64::from_be_bytes(page)).collect(),
            page_bytes: 4096 << bits(0x143, 5).get(command),
            entries: 1 << bits(0xe3, 5).get(command),
            produced: 0,
            target: bits(0x134, 12).get(command),
            events: get_u64(command, 0x58),
        }
    }

    fn push(&mut self, memory: &Memory, mut entry: [u8; 64]) -> io::Result<u32> {
        let offset = self.produced % self.entries * 64;
        entry[63] = (self.produced / self.entries % 2) as u8;
        self.produced += 1;
        let page = self.pages[(offset / self.page_bytes) as usize];
        memory.hand_over(page + offset % self.page_bytes, &entry)?;
        Ok(self.target)
    }
}

/// Each kind by its number.
#[derive(Default)]
pub struct Queues {
    pub vectors: BTreeMap<u32, File>,
    pub event: BTreeMap<u32, Ring>,
    pub completion: BTreeMap<u32, Ring>,
    /// The completion queue of each send queue.
    pub send: BTreeMap<u32, u32>,
}

impl Queues {
    /// The event queue that takes a type of event.
    pub fn listener(&self, kind: u8) -> Option<u32> {
        let mut queues = self.event.iter();
        queues.find_map(|(&number, ring)| (ring.events >> kind & 1 == 1).then_some(number))
    }

    /// Posts an event, if the driver listens for it. `data` starts at byte 32.
    pub fn raise(&mut self, memory: &Memory, kind: u8, subtype: u8, data: &[u8]) -> io::Result<()> {
        let mut entry = [0; 64];
        put(&mut entry, 1, &[kind, 0, subtype]);
        put(&mut entry, 32, data);
        self.listener(kind)
            .map_or(Ok(()), |queue| self.post(memory, queue, entry))
    }

    fn post(&mut self, memory: &Memory, queue: u32, entry: [u8; 64]) -> io::Result<()> {
        if let Some(ring) = self.event.get_mut(&queue)
            && let Some(mut vector) = self.vectors.get(&ring.push(memory, entry)?)
        {
            vector.write_all(&1u64.to_ne_bytes())?;
        }
        Ok(())
    }

    /// Reports as sent all that a doorbell announces. The packets go nowhere.
    pub fn transmit(&mut self, memory: &Memory, doorbell: &[u8]) -> io::Result<()> {
        let queue = bits(0x20, 24).get(doorbell);
        let Some(&number) = self.send.get(&queue) else {
            return Ok(());
        };
        let Some(ring) = self.completion.get_mut(&number) else {
            return Ok(());
        };
        let (mut completion, mut event) = ([0; 64], [0; 64]);
        put(&mut completion, 56, &queue.to_be_bytes());
        put(&mut completion, 60, &doorbell[1..3]);
        put(&mut event, 56, &number.to_be_bytes());
        let event_queue = ring.push(memory, completion)?;
        self.post(memory, event_queue, event)
    }
}
