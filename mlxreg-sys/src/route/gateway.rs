//! The route through the vendor-specific capability in PCI configuration space.
//!
//! [`crate::open`] runs it on sysfs. It is public so that it can run on a model as well.
//!
//! Every access to configuration space is slow, and in a guest costs an exit. So the gateway's
//! semaphore is kept for one command, as mstflint keeps it for a block, and given up before a sleep.

use std::time::Instant;

pub use super::lock::Lock;
use super::mailbox::{self, Mailbox};
use super::spaces::{Space, Spaces};
use super::wait::Backoff;
pub use super::wait::Waits;
use crate::{Cause, Route, RouteKind, Semaphore};

const CAPABILITY_POINTER: u16 = 0x34;
const FIRST_CAPABILITY: u16 = 0x40;
const MOST_CAPABILITIES: usize = 48;
const VENDOR_SPECIFIC: u8 = 0x09;
const FUNCTIONAL: u8 = 0;

// The gateway's dwords, from the start of the capability.
const CONTROL: u16 = 0x04;
const COUNTER: u16 = 0x08;
const SEMAPHORE: u16 = 0x0c;
const ADDRESS: u16 = 0x10;
const DATA: u16 = 0x14;

const SPACE_MASK: u32 = 0xffff;
const SPACE_SUPPORTED: u32 = 0b111 << 29;
/// In `ADDRESS`: set to write, clear to read. The card inverts it when done.
const FLAG: u32 = 1 << 31;
/// What a device that has left the bus reads as.
const ABSENT: u32 = u32::MAX;

/// One PCI function's configuration space.
pub trait ConfigSpace: Send {
    /// Reads the dword at a byte offset that is a multiple of 4.
    fn read(&mut self, offset: u16) -> Result<u32, Cause>;
    /// Writes that dword.
    fn write(&mut self, offset: u16, value: u32) -> Result<(), Cause>;
}

/// Finds the gateway and checks that firmware can be reached through it.
pub fn open(config: impl ConfigSpace + 'static, lock: Lock) -> Result<Box<dyn Route>, Cause> {
    Ok(Box::new(Mailbox::open(Gateway::find(config, lock)?)?))
}

/// Frees both semaphores, whoever holds them, and returns those that were held.
pub fn clear_semaphores(config: impl ConfigSpace, lock: Lock) -> Result<Vec<Semaphore>, Cause> {
    let mut gateway = Gateway::find(config, lock)?;
    let _turn = gateway.lock.turn()?;
    let mut cleared = Vec::new();
    if gateway.holder()? != 0 {
        gateway.set(SEMAPHORE, 0)?;
        cleared.push(Semaphore::Gateway);
    }
    cleared.extend(mailbox::clear_semaphore(&mut gateway)?);
    Ok(cleared)
}

struct Gateway<C> {
    config: C,
    base: u16,
    lock: Lock,
    /// Set from just before we write the semaphore until it is known to be free of us.
    ticket: Option<u32>,
    /// `CONTROL` as we last set it. Known only while the semaphore is ours.
    control: Option<u32>,
}

impl<C: ConfigSpace> Gateway<C> {
    fn find(mut config: C, lock: Lock) -> Result<Self, Cause> {
        let mut next = config.read(CAPABILITY_POINTER)?.to_le_bytes()[0];
        for _ in 0..MOST_CAPABILITIES {
            let base = u16::from(next & !3);
            if base < FIRST_CAPABILITY {
                break;
            }
            let [id, following, _, kind] = answered(config.read(base)?)?.to_le_bytes();
            if id == VENDOR_SPECIFIC && kind == FUNCTIONAL {
                return Ok(Self {
                    config,
                    base,
                    lock,
                    ticket: None,
                    control: None,
                });
            }
            next = following;
        }
        Err(Cause::NoRoute(
            "the function has no gateway in its configuration space".into(),
        ))
    }

    fn get(&mut self, word: u16) -> Result<u32, Cause> {
        self.config.read(self.base + word)
    }

    fn set(&mut self, word: u16, value: u32) -> Result<(), Cause> {
        self.config.write(self.base + word, value)
    }

    fn holder(&mut self) -> Result<u32, Cause> {
        answered(self.get(SEMAPHORE)?)
    }

    fn acquire(&mut self) -> Result<(), Cause> {
        let mut backoff = Backoff::new(self.lock.waits.semaphore);
        // Tickets recur after a card is reset, so a match with our record is not quite proof.
        // A live holder is gone long before this.
        let abandoned_after = self.lock.waits.semaphore / 50;
        let mut matching_since = None;
        loop {
            let holder = self.holder()?;
            if holder != 0 && holder == self.lock.ticket()? {
                if matching_since.get_or_insert_with(Instant::now).elapsed() >= abandoned_after {
                    self.ticket = Some(holder);
                    return Ok(());
                }
            } else {
                matching_since = None;
                if holder == 0 && self.bid()? {
                    return Ok(());
                }
            }
            if !backoff.retry() {
                return Err(self.lock.held_by_another(Semaphore::Gateway));
            }
        }
    }

    /// Tries to take the semaphore, which was just seen free.
    fn bid(&mut self) -> Result<bool, Cause> {
        let ticket = self.get(COUNTER)?;
        if ticket == 0 || ticket == ABSENT {
            return Ok(false);
        }
        self.lock.record_ticket(ticket)?;
        self.ticket = Some(ticket);
        self.set(SEMAPHORE, ticket)?;
        Ok(self.holder()? == ticket)
    }

    fn select(&mut self, space: Space) -> Result<(), Cause> {
        let space = space as u32;
        let control = match self.control {
            Some(control) if control & SPACE_MASK == space => return Ok(()),
            Some(control) => control,
            None => {
                self.acquire()?;
                self.get(CONTROL)?
            }
        };
        self.set(CONTROL, control & !SPACE_MASK | space)?;
        let control = answered(self.get(CONTROL)?)?;
        if control & SPACE_MASK != space || control & SPACE_SUPPORTED == 0 {
            return Err(Cause::NoRoute(format!(
                "the gateway lacks address space {space:#x}"
            )));
        }
        self.control = Some(control);
        Ok(())
    }

    /// Starts moving one dword and waits until it has moved.
    fn transfer(&mut self, address: u32, flag: u32) -> Result<(), Cause> {
        self.set(ADDRESS, address | flag)?;
        let mut backoff = Backoff::new(self.lock.waits.semaphore);
        while answered(self.get(ADDRESS)?)? & FLAG == flag {
            if !backoff.retry() {
                return Err(Cause::Timeout("the gateway"));
            }
        }
        Ok(())
    }
}

impl<C: ConfigSpace> Spaces for Gateway<C> {
    const KIND: RouteKind = RouteKind::Gateway;

    fn lock(&self) -> &Lock {
        &self.lock
    }

    fn read(&mut self, space: Space, start: u32, dwords: &mut [u32]) -> Result<(), Cause> {
        self.select(space)?;
        for (address, dword) in (start..).step_by(4).zip(dwords) {
            self.transfer(address, 0)?;
            *dword = self.get(DATA)?;
            if *dword == ABSENT {
                // Valid data, unless the semaphore reads the same.
                self.holder()?;
            }
        }
        Ok(())
    }

    fn write(&mut self, space: Space, start: u32, dwords: &[u32]) -> Result<(), Cause> {
        self.select(space)?;
        for (address, &dword) in (start..).step_by(4).zip(dwords) {
            self.set(DATA, dword)?;
            self.transfer(address, FLAG)?;
        }
        Ok(())
    }

    fn release(&mut self) -> Result<(), Cause> {
        self.control = None;
        if let Some(ticket) = self.ticket {
            if self.holder()? == ticket {
                self.set(SEMAPHORE, 0)?;
            }
            self.ticket = None;
            self.lock.record_ticket(0)?;
        }
        Ok(())
    }
}

fn answered(dword: u32) -> Result<u32, Cause> {
    match dword {
        ABSENT => Err(Cause::Protocol(
            "the device does not answer on the PCI bus".into(),
        )),
        _ => Ok(dword),
    }
}
