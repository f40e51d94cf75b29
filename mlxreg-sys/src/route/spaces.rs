//! The card's address spaces, which the gateway and the kernel modules both reach.

use super::lock::Lock;
use crate::{Cause, RouteKind};

/// Those that are used here.
#[derive(Clone, Copy)]
pub enum Space {
    Chip = 0x2,
    Command = 0x3,
    Semaphore = 0xa,
}

/// A way to read and write those spaces.
pub trait Spaces: Send {
    const KIND: RouteKind;

    fn lock(&self) -> &Lock;
    fn read(&mut self, space: Space, start: u32, dwords: &mut [u32]) -> Result<(), Cause>;
    fn write(&mut self, space: Space, start: u32, dwords: &[u32]) -> Result<(), Cause>;

    /// Lets other tools in until the next read or write. Must follow any failure.
    fn release(&mut self) -> Result<(), Cause>;

    fn read_one(&mut self, space: Space, address: u32) -> Result<u32, Cause> {
        let mut dword = [0];
        self.read(space, address, &mut dword)?;
        Ok(dword[0])
    }
}
