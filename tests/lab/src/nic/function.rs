//! One PCI function: its two regions, the command queue behind BAR0, and its link.

use std::io;
use std::time::UNIX_EPOCH;

use roce_sim::firmware::{Card, Gateway, Reporter};

use super::commands::Objects;
use super::config::{Config, GATEWAY};
use super::memory::Memory;
use super::queues::{COMMAND_DONE, PORT_CHANGE, Queues};
use super::seat::Seat;
use super::{bits, get_u64, put};

pub const BAR_BYTES: u64 = 32 << 20;
const COMMAND_INTERFACE: u32 = 5;
/// 32 slots of 64 bytes, as two logarithms.
const QUEUE_SHAPE: u32 = 0x56;
/// How much of a command's input and output stands in its slot. Mailboxes hold the rest.
const INLINE: usize = 16;
const MAILBOX: usize = 512;
const NEXT_MAILBOX: usize = 560;

#[derive(Default)]
pub struct Function {
    pub port: usize,
    pub(super) seat: Seat,
    /// A VF's own MTU, state and counters, which must not reach its port.
    pub(super) own: Option<Card>,
    pub commands: u64,
    pub config_accesses: u64,
    pub gateway: Gateway,
    pub(super) memory: Memory,
    pub(super) queues: Queues,
    pub(super) objects: Objects,
    config: Config,
    /// The high and low halves of the command queue's address.
    queue: [u32; 2],
    /// A bit for each slot whose command has not been run.
    waiting: u32,
    carrier: bool,
    drop_unseen: bool,
}

impl Function {
    pub fn new(seat: Seat) -> Self {
        Self {
            port: seat.port(),
            seat,
            ..Self::default()
        }
    }

    pub fn power_cycle(&mut self) {
        *self = Self {
            commands: self.commands,
            config_accesses: self.config_accesses,
            ..Self::new(self.seat)
        };
    }

    pub fn read_config(&mut self, card: &Card, offset: usize, data: &mut [u8]) {
        self.config_accesses += 1;
        self.config.read(card.model, self.seat, offset, data);
        let end = offset + data.len();
        for at in (offset.max(GATEWAY.start) & !3..end.min(GATEWAY.end)).step_by(4) {
            let dword = self.gateway.read(at - GATEWAY.start).to_le_bytes();
            let (from, to) = (at.max(offset), end.min(at + 4));
            put(data, from - offset, &dword[from - at..to - at]);
        }
    }

    pub fn write_config(&mut self, card: &mut Card, offset: usize, data: &[u8]) {
        self.config_accesses += 1;
        match data.try_into() {
            Ok(dword) if GATEWAY.contains(&offset) => {
                let (before, value) = (self.gateway.commands, u32::from_le_bytes(dword));
                self.gateway
                    .write(card, self.port, offset - GATEWAY.start, value);
                self.commands += self.gateway.commands - before;
                self.watch_link(card);
            }
            _ => self.config.write(offset, data),
        }
    }

    pub fn read_bar(&self, card: &Card, offset: usize, data: &mut [u8]) {
        let [major, minor, sub_minor] = card.firmware.map(u32::from);
        let nanoseconds = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let dword = match offset {
            0x00 => minor << 16 | major,
            0x04 => COMMAND_INTERFACE << 16 | sub_minor,
            0x14 => QUEUE_SHAPE,
            // The health buffer's syndrome, one byte, which the `fw` reporter watches.
            0x23d => {
                let report = card.ports[self.port].counters.reports[Reporter::Fw as usize];
                u32::from(report.is_in_error) << 24
            }
            0x1000 => (nanoseconds >> 32) as u32,
            0x1004 => nanoseconds as u32,
            // The health counter, which must keep changing.
            0x1010 => (nanoseconds >> 20) as u32 & 0x7f_ffff,
            _ => 0,
        };
        for (byte, value) in data.iter_mut().zip(dword.to_be_bytes()) {
            *byte = value;
        }
    }

    pub fn write_bar(&mut self, card: &mut Card, offset: usize, data: &[u8]) -> io::Result<()> {
        match (offset, data.try_into().map(u32::from_be_bytes)) {
            (0x10, Ok(high)) => self.queue[0] = high,
            (0x14, Ok(low)) => self.queue[1] = low & !0xfff,
            (0x18, Ok(slots)) => {
                self.waiting |= slots;
                self.run_waiting(card)?;
            }
            _ if data.len() == 8 && offset % 4096 >= 0x800 => {
                self.queues.transmit(&self.memory, data)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Runs the commands that the driver has queued, unless firmware hangs.
    pub fn run_waiting(&mut self, card: &mut Card) -> io::Result<()> {
        while self.waiting != 0 && !card.is_hung(self.port) {
            let slot = self.waiting.trailing_zeros();
            self.waiting &= !(1 << slot);
            self.run_slot(card, slot.into())?;
        }
        Ok(())
    }

    fn run_slot(&mut self, card: &mut Card, slot: u64) -> io::Result<()> {
        let address = (u64::from(self.queue[0]) << 32 | u64::from(self.queue[1])) + slot * 64;
        let mut entry: [u8; 64] = self.memory.read(address)?;
        let input_length = bits(4 * 8, 32).get(&entry) as usize;
        let output_length = bits(56 * 8, 32).get(&entry) as usize;

        let mut input = entry[16..][..INLINE].to_vec();
        let mut mailbox = get_u64(&entry, 8);
        while input.len() < input_length {
            let block: [u8; NEXT_MAILBOX + 8] = self.memory.read(mailbox)?;
            input.extend(&block[..MAILBOX.min(input_length - input.len())]);
            mailbox = get_u64(&block, NEXT_MAILBOX);
        }

        // The driver polls for the commands that create and destroy the command's event queue.
        let listening = self.queues.listener(COMMAND_DONE).is_some();
        self.commands += 1;
        let output = self.execute(card, input, output_length.max(INLINE));

        put(&mut entry, 32, &output[..INLINE]);
        let mut mailbox = get_u64(&entry, 48);
        for block in output[INLINE..].chunks(MAILBOX) {
            self.memory.write(mailbox, block)?;
            mailbox = u64::from_be_bytes(self.memory.read(mailbox + NEXT_MAILBOX as u64)?);
        }
        entry[63] = 0;
        self.memory.hand_over(address, &entry)?;
        if listening {
            let done = (1u32 << slot).to_be_bytes();
            self.queues.raise(&self.memory, COMMAND_DONE, 0, &done)?;
        }
        self.watch_link(card);
        Ok(())
    }

    /// The carrier, for the driver.
    pub(super) fn report_carrier(&mut self) -> bool {
        self.drop_unseen = false;
        self.carrier
    }

    /// Raises an event if the link has changed. A real link takes seconds to return, so the driver
    /// never misses a drop; this one returns no sooner than the driver has seen it down.
    pub fn watch_link(&mut self, card: &Card) {
        let up = card.ports[self.port].link.is_up() && !self.drop_unseen;
        if up == self.carrier {
            return;
        }
        (self.carrier, self.drop_unseen) = (up, !up);
        let (subtype, mut data) = (if up { 4 } else { 1 }, [0; 9]);
        data[8] = 1 << 4; // port 1
        // This fails only when the guest's memory is gone, and the guest with it.
        let _ = self.queues.raise(&self.memory, PORT_CHANGE, subtype, &data);
    }
}
