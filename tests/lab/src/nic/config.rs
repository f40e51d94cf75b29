//! PCI configuration space, apart from the gateway.

use std::ops::Range;

use roce_sim::firmware::{Gateway, Model};

use super::put;

pub const BYTES: usize = 4096;
pub const VECTORS: u32 = 16;
pub const GATEWAY: Range<usize> = 0xc0..0xc0 + Gateway::LEN;

/// Command, power state, device control and MSI-X control. QEMU keeps the BARs itself.
const WRITABLE: [usize; 8] = [0x04, 0x05, 0x44, 0x68, 0x69, 0x88, 0x89, 0x9f];

/// The bytes that the guest has written, over the fixed ones.
#[derive(Default)]
pub struct Config([Option<u8>; WRITABLE.len()]);

impl Config {
    pub fn read(&self, model: Model, offset: usize, data: &mut [u8]) {
        let mut space = [0; 0x100];
        for (at, dword) in [
            (0x00, u32::from(model.device_id()) << 16 | 0x15b3),
            (0x04, 0x0010_0000), // has capabilities
            (0x08, 0x0200_0000), // Ethernet controller
            (0x10, 0x0000_000c), // BAR0: 64 bits, prefetchable
            (0x2c, 0x0016_15b3), // subsystem
            (0x34, 0x40),
            (0x40, 0x0003_6001), // power management
            (0x44, 0x0000_0008),
            (0x60, 0x0002_9c10), // PCI Express endpoint
            (0x64, 0x0000_8002),
            (0x6c, 0x0000_0104), // can do 16 GT/s on 16 lanes
            (0x70, 0x0104_0000), // and does
            (0x8c, 0x0000_001e),
            (
                0x9c,
                (VECTORS - 1) << 16 | (GATEWAY.start as u32) << 8 | 0x11,
            ), // MSI-X
            (0xa0, 0x2000),
            (0xa4, 0x3000),
        ] {
            put(&mut space, at, &u32::to_le_bytes(dword));
        }
        for (at, written) in WRITABLE.into_iter().zip(self.0) {
            space[at] = written.unwrap_or(space[at]);
        }
        for (at, byte) in (offset..).zip(data) {
            *byte = space.get(at).copied().unwrap_or(0);
        }
    }

    pub fn write(&mut self, offset: usize, data: &[u8]) {
        for (at, written) in WRITABLE.into_iter().zip(&mut self.0) {
            if let Some(&byte) = at.checked_sub(offset).and_then(|index| data.get(index)) {
                *written = Some(byte);
            }
        }
    }
}
