//! Firmware's command mailbox (ICMD), over the gateway or a kernel module.

use super::message;
use super::spaces::{Space, Spaces};
use super::wait::Backoff;
use crate::{Cause, Method, Register, Route, RouteKind, Semaphore};

const HARDWARE_ID: u32 = 0xf0014;
/// What the hardware id reads as on a "secure host".
const LOCKED: u32 = 0xbad0_cafe;
const NOT_READY: u32 = 1 << 31;

const SEMAPHORE: u32 = 0;

const CONTROL: u32 = 0;
const SIZE: u32 = 0x1000;
const SYNDROME: u32 = 0x1008;
const MAILBOX: u32 = 0x10_0000;

const BUSY: u32 = 1;
/// The bits of `CONTROL` that describe a command: the opcode, and whether the mailbox is in DMA.
const COMMAND_MASK: u32 = 0xffff_0002;
const ACCESS_REGISTER: u32 = 0x9001 << 16;

/// Firmware's answer to a command. The mailbox is fit for another either way.
type Answer = Result<(), Cause>;

pub struct Mailbox<S> {
    spaces: S,
    key: u32,
    /// Whether the semaphore may hold our key.
    claimed: bool,
    not_ready_address: u32,
    bytes: usize,
}

impl<S: Spaces> Mailbox<S> {
    pub fn open(spaces: S) -> Result<Self, Cause> {
        let mut mailbox = Self {
            spaces,
            key: 0,
            claimed: false,
            not_ready_address: 0,
            bytes: 0,
        };
        mailbox.in_turn(|this| {
            let hardware_id = this.spaces.read_one(Space::Chip, HARDWARE_ID)?;
            this.not_ready_address = not_ready_address(hardware_id)?;
            this.acquire()?;
            this.bytes = this.spaces.read_one(Space::Command, SIZE)? as usize;
            Ok(())
        })?;
        Ok(mailbox)
    }

    /// Runs `work` with signals blocked, and frees both semaphores however it ends.
    fn in_turn<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T, Cause>) -> Result<T, Cause> {
        let turn = self.spaces.lock().turn()?;
        self.key = self.spaces.lock().key(&turn)?;
        self.spaces.lock().record_unfinished(true)?;
        let outcome = work(self);
        if outcome.is_err() {
            // A failure may have left the gateway anywhere. If this fails, so does what follows.
            let _ = self.spaces.release();
        }
        // A held semaphore stops every tool, so a failure to free one is worth a second try.
        let released = self.release().or_else(|_| self.release());
        outcome.and_then(|done| released.map(|()| done))
    }

    fn acquire(&mut self) -> Result<(), Cause> {
        let mut backoff = Backoff::new(self.spaces.lock().waits.semaphore);
        loop {
            self.claimed = true;
            self.spaces
                .write(Space::Semaphore, SEMAPHORE, &[self.key])?;
            if self.spaces.read_one(Space::Semaphore, SEMAPHORE)? == self.key {
                return Ok(());
            }
            self.claimed = false;
            // The holder needs the gateway to finish.
            self.spaces.release()?;
            if !backoff.retry() {
                return Err(self.spaces.lock().held_by_another(Semaphore::Mailbox));
            }
        }
    }

    fn release(&mut self) -> Result<(), Cause> {
        let freed = self.free_semaphore();
        freed.and(self.spaces.release())?;
        self.spaces.lock().record_unfinished(false)
    }

    fn free_semaphore(&mut self) -> Result<(), Cause> {
        if self.claimed && self.spaces.read_one(Space::Semaphore, SEMAPHORE)? == self.key {
            self.spaces.write(Space::Semaphore, SEMAPHORE, &[0])?;
        }
        self.claimed = false;
        Ok(())
    }

    /// Waits until firmware runs no command, and returns `CONTROL`.
    fn idle(&mut self) -> Result<u32, Cause> {
        let mut backoff = Backoff::new(self.spaces.lock().waits.command);
        loop {
            let control = self.spaces.read_one(Space::Command, CONTROL)?;
            if control & BUSY == 0 {
                return Ok(control);
            }
            if backoff.will_sleep() {
                self.spaces.release()?;
            }
            if !backoff.retry() {
                return Err(Cause::Timeout("firmware to finish a command"));
            }
        }
    }

    /// Takes the mailbox. mstflint also keeps it over several commands (`icmd_send_command_enhanced`).
    fn begin(&mut self) -> Result<(), Cause> {
        if self.spaces.read_one(Space::Chip, self.not_ready_address)? & NOT_READY != 0 {
            return Err(Cause::Protocol("firmware has not finished starting".into()));
        }
        self.acquire()
    }

    /// Runs one command, in the steps of mstflint's `icmd_send_command_com`.
    fn execute(&mut self, method: Method, id: u16, data: &[u8]) -> Result<Answer, Cause> {
        super::check_length(data, self.bytes.saturating_sub(message::HEADER_BYTES))?;
        // A dead holder's command may still be running.
        let found = self.idle()?;
        let control = found & !COMMAND_MASK | ACCESS_REGISTER;
        if control != found {
            self.spaces.write(Space::Command, CONTROL, &[control])?;
        }
        let request = message::request(method, id, data);
        self.spaces.write(Space::Command, MAILBOX, &request)?;
        self.spaces
            .write(Space::Command, CONTROL, &[control | BUSY])?;
        Ok(match (self.idle()? >> 8) as u8 {
            0 => message::check_status(self.spaces.read_one(Space::Command, MAILBOX)?),
            status => {
                let syndrome = self.spaces.read_one(Space::Command, SYNDROME)? & 0xff_ffff;
                Err(Cause::from_mailbox_status(status, syndrome))
            }
        })
    }

    /// Sends a get, and reads the wanted dwords of the reply over the request. The mailbox is
    /// memory, of which mstflint too reads only as much as it needs (`read_data_size`).
    fn get(
        &mut self,
        id: u16,
        data: &mut [u8],
        is_wanted: impl Fn(usize) -> bool,
    ) -> Result<Answer, Cause> {
        if let Err(refusal) = self.execute(Method::Get, id, data)? {
            return Ok(Err(refusal));
        }
        let mut offsets: Vec<_> = (0..data.len()).step_by(4).collect();
        offsets.retain(|offset| is_wanted(offset / 4));
        for run in offsets.chunk_by(|a, b| a + 4 == *b) {
            let mut dwords = vec![0; run.len()];
            let address = MAILBOX + (message::HEADER_BYTES + run[0]) as u32;
            self.spaces.read(Space::Command, address, &mut dwords)?;
            super::store_dwords(&mut data[run[0]..], &dwords);
        }
        Ok(Ok(()))
    }
}

impl<S: Spaces> Route for Mailbox<S> {
    fn kind(&self) -> RouteKind {
        S::KIND
    }

    fn access(&mut self, method: Method, id: u16, data: &mut [u8]) -> Result<(), Cause> {
        self.in_turn(|this| {
            this.begin()?;
            match method {
                Method::Get => this.get(id, data, |_| true),
                Method::Set => this.execute(method, id, data),
            }
        })?
    }

    fn get_all(&mut self, requests: &mut [Register]) -> Vec<Answer> {
        let answers = self.in_turn(|this| {
            this.begin()?;
            let get = |(index, reply): (usize, &mut Register)| {
                if index > 0 {
                    // The driver's recovery needs the gateway, and gives up its reset without it.
                    this.spaces.release()?;
                }
                let request = reply.clone();
                let is_wanted = |dword| request.has_dword(dword);
                this.get(request.layout().id, &mut reply.bytes, is_wanted)
            };
            requests.iter_mut().enumerate().map(get).collect()
        });
        answers.unwrap_or_else(|cause| vec![Err(cause); requests.len()])
    }
}

/// Frees the mailbox semaphore, whoever holds it. The caller has the turn.
pub fn clear_semaphore(spaces: &mut impl Spaces) -> Result<Option<Semaphore>, Cause> {
    let cleared = spaces
        .read_one(Space::Semaphore, SEMAPHORE)
        .and_then(|holder| match holder {
            0 => Ok(None),
            _ => spaces
                .write(Space::Semaphore, SEMAPHORE, &[0])
                .map(|()| Some(Semaphore::Mailbox)),
        });
    let released = spaces.release();
    cleared.and_then(|cleared| released.map(|()| cleared))
}

/// Where each chip shows that firmware is still configuring itself.
fn not_ready_address(hardware_id: u32) -> Result<u32, Cause> {
    if hardware_id == LOCKED {
        return Err(Cause::NoRoute(
            "the card is locked against tools (secure host)".into(),
        ));
    }
    match hardware_id & 0xffff {
        // ConnectX-4 and -4 Lx
        0x209 | 0x20b => Ok(0xb0004),
        // ConnectX-5, BlueField
        0x20d | 0x211 => Ok(0xb5e04),
        // ConnectX-6, -6 Dx, -6 Lx and -7; BlueField-2, -3 and -4
        0x20f | 0x212 | 0x216 | 0x218 | 0x214 | 0x21c | 0x220 => Ok(0xb5f04),
        // ConnectX-8 and -9
        0x21e | 0x224 => Ok(0xa0304),
        id => Err(Cause::NoRoute(format!("unknown hardware id {id:#x}"))),
    }
}
