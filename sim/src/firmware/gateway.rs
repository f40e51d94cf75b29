//! The vendor capability in PCI configuration space, and the command mailbox (ICMD) behind it.

use mlxreg_sys::{Access, Field, Layout, Method};
use serde::{Deserialize, Serialize};

use super::{Card, Quirk, Status};

const CONTROL: usize = 0x04;
const COUNTER: usize = 0x08;
const SEMAPHORE: usize = 0x0c;
const ADDRESS: usize = 0x10;
const DATA: usize = 0x14;
const FLAG: u32 = 1 << 31;

const SPACE_ICMD_EXT: u32 = 0x1;
const SPACE_CR: u32 = 0x2;
const SPACE_ICMD: u32 = 0x3;
const SPACE_SEMAPHORES: u32 = 0xa;

const HARDWARE_ID: usize = 0xf0014;
const MAILBOX_SIZE: usize = 0x1000;
const MAILBOX: usize = 0x10_0000;
const MAILBOX_BYTES: usize = 0x340;

const BUSY: u32 = 1;
const QUERY_CAPABILITIES: u32 = 0x8400;
const ACCESS_REGISTER: u32 = 0x9001;
const INVALID_OPCODE: u32 = 1;
const OPERATIONAL_ERROR: u8 = 3;

const TLV_STATUS: Field = Field::new("status", 0x00, 14, 8, Access::ReadOnly);
const REGISTER_ID: Field = Field::new("register_id", 0x04, 31, 16, Access::Index);
const RESPONSE: Field = Field::new("r", 0x04, 15, 15, Access::ReadOnly);
const METHOD: Field = Field::new("method", 0x04, 14, 8, Access::Op);
const DWORDS: Field = Field::new("len", 0x10, 26, 16, Access::Op);
const REGISTER: usize = 0x14;

/// One PCI function's gateway. Offsets count from the start of the capability.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gateway {
    /// The ticket of whoever holds the gateway, or 0.
    pub semaphore: u32,
    /// The key of whoever holds the mailbox, or 0.
    pub mailbox_semaphore: u32,
    /// Reads and writes so far.
    pub accesses: u64,
    /// Mailbox commands so far.
    pub commands: u64,
    space: u32,
    counter: u32,
    address: u32,
    data: u32,
    mailbox_control: u32,
    mailbox: Vec<u8>,
    /// How far the mailbox has been written since the last command, in bytes.
    #[serde(default)]
    written: usize,
}

impl Card {
    /// The mailbox's own status, if firmware reports a refusal there and not in the reply.
    pub(crate) fn failed_command(&self) -> Option<u8> {
        self.has(Quirk::NoIsFailedCommand)
            .then_some(OPERATIONAL_ERROR)
    }

    /// Whether the mailbox takes a request of which this many bytes were written.
    pub(crate) fn takes_length(&self, id: u16, bytes: usize) -> bool {
        let is_short = Layout::by_id(id).is_some_and(|layout| bytes < layout.len);
        !(is_short && self.has(Quirk::WholeRequests))
    }
}

/// A semaphore takes a key only while it is free, and anyone can free it.
fn offer(semaphore: &mut u32, key: u32) {
    if *semaphore == 0 || key == 0 {
        *semaphore = key;
    }
}

impl Gateway {
    /// The capability's length in bytes.
    pub const LEN: usize = 0x18;

    /// Reads a dword. The first is the capability's header, with no next capability.
    pub fn read(&mut self, offset: usize) -> u32 {
        self.accesses += 1;
        match offset {
            0 => 0x09 | (Self::LEN as u32) << 16,
            CONTROL => {
                let spaces = [SPACE_ICMD_EXT, SPACE_CR, SPACE_ICMD, SPACE_SEMAPHORES];
                self.space | u32::from(spaces.contains(&self.space)) << 29
            }
            COUNTER => {
                self.counter = self.counter.wrapping_add(1);
                self.counter
            }
            SEMAPHORE => self.semaphore,
            ADDRESS => self.address,
            DATA => self.data,
            _ => 0,
        }
    }

    /// Writes a dword. A command that this starts runs at once, on `port` of `card`.
    pub fn write(&mut self, card: &mut Card, port: usize, offset: usize, value: u32) {
        self.accesses += 1;
        match offset {
            CONTROL => self.space = value & 0xffff,
            SEMAPHORE => offer(&mut self.semaphore, value),
            DATA => self.data = value,
            ADDRESS => {
                self.mailbox.resize(MAILBOX_BYTES, 0);
                let address = (value & 0x3fff_fffc) as usize;
                if value & FLAG == 0 {
                    self.serve(card, port);
                    self.data = self.load(card, address);
                } else {
                    self.store(card, port, address);
                }
                self.address = value ^ FLAG;
            }
            _ => {}
        }
    }

    fn mailbox_dword(&mut self, address: usize) -> Option<&mut [u8; 4]> {
        let dwords = self.mailbox.as_chunks_mut().0;
        dwords.get_mut(address.checked_sub(MAILBOX)? / 4)
    }

    fn load(&mut self, card: &Card, address: usize) -> u32 {
        match (self.space, address) {
            (SPACE_CR, HARDWARE_ID) => card.model.hardware_id().into(),
            (SPACE_SEMAPHORES, 0) => self.mailbox_semaphore,
            (SPACE_ICMD, 0) => self.mailbox_control,
            (SPACE_ICMD, MAILBOX_SIZE) => MAILBOX_BYTES as u32,
            (SPACE_ICMD, _) => self
                .mailbox_dword(address)
                .map_or(0, |d| u32::from_be_bytes(*d)),
            _ => 0,
        }
    }

    fn store(&mut self, card: &mut Card, port: usize, address: usize) {
        let value = self.data;
        match (self.space, address) {
            (SPACE_SEMAPHORES, 0) => offer(&mut self.mailbox_semaphore, value),
            (SPACE_ICMD, 0) => {
                self.mailbox_control = value;
                self.serve(card, port);
            }
            (SPACE_ICMD, _) => {
                if let Some(dword) = self.mailbox_dword(address) {
                    *dword = value.to_be_bytes();
                    self.written = self.written.max(address + 4 - MAILBOX);
                }
            }
            _ => {}
        }
    }

    /// Runs the command that is waiting, unless firmware hangs.
    fn serve(&mut self, card: &mut Card, port: usize) {
        if self.mailbox_control & BUSY != 0 && !card.is_hung(port) {
            let status = self.run(card, port, self.mailbox_control >> 16);
            self.mailbox_control = self.mailbox_control & 0xffff_0000 | status << 8;
            self.written = 0;
        }
    }

    fn run(&mut self, card: &mut Card, port: usize, opcode: u32) -> u32 {
        self.commands += 1;
        match opcode {
            QUERY_CAPABILITIES => {
                self.mailbox.fill(0);
                // Every register can be reached this way, and QCAM exists.
                self.mailbox[0] = 0x22;
            }
            ACCESS_REGISTER => {
                let status = self.access_register(card, port).err();
                if let Some(failed) = status.and(card.failed_command()) {
                    return failed.into();
                }
                TLV_STATUS.set(&mut self.mailbox, status.map_or(0, Status::tlv).into());
                RESPONSE.set(&mut self.mailbox, 1);
            }
            _ => return INVALID_OPCODE,
        }
        0
    }

    fn access_register(&mut self, card: &mut Card, port: usize) -> Result<(), Status> {
        let method = match METHOD.get(&self.mailbox) {
            1 => Method::Get,
            2 => Method::Set,
            _ => return Err(Status::BadMethod),
        };
        let id = REGISTER_ID.get(&self.mailbox) as u16;
        // The length counts the TLV's own header.
        let end = REGISTER - 4 + 4 * DWORDS.get(&self.mailbox) as usize;
        if !card.takes_length(id, end.min(self.written).saturating_sub(REGISTER)) {
            return Err(Status::BadParameter);
        }
        let data = self.mailbox.get_mut(REGISTER..end);
        card.access_register(port, method, id, data.ok_or(Status::BadParameter)?)
    }
}
