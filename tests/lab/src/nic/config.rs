//! PCI configuration space, apart from the gateway.

use std::ops::Range;

use roce_sim::PcieLink;
use roce_sim::firmware::{Gateway, Model};

use super::put;
use super::seat::Seat;
use super::sriov::{self, Sriov};

pub const BYTES: usize = 4096;
pub const VECTORS: u32 = 16;
pub const BAR: Range<usize> = 0x10..0x18;
pub const GATEWAY: Range<usize> = 0xc0..0xc0 + Gateway::LEN;

/// Command, power state, device control and MSI-X control. QEMU keeps the BARs itself.
const WRITABLE: [usize; 8] = [0x04, 0x05, 0x44, 0x68, 0x69, 0x88, 0x89, 0x9f];

/// The bytes that the guest has written, over the fixed ones.
#[derive(Default)]
pub struct Config {
    written: [Option<u8>; WRITABLE.len()],
    sriov: Sriov,
    /// Whether the BIOS has found it.
    placed: bool,
}

impl Config {
    pub fn read(&self, model: Model, seat: Seat, offset: usize, data: &mut [u8]) {
        let mut space = [0; 0x200];
        let best = PcieLink::of(model);
        let link = seat.link.map_or(best, |limit| best.within(limit));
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
            (0x68, 0x0000_2810), // as after a reset: read requests of 512 bytes, relaxed ordering
            (0x6c, best.bits()),
            (0x70, link.bits() << 16),
            (0x8c, (2 << best.generation) - 2), // every speed up to its best
            (
                0x9c,
                (VECTORS - 1) << 16 | (GATEWAY.start as u32) << 8 | 0x11,
            ), // MSI-X
            (0xa0, 0x2000),
            (0xa4, 0x3000),
        ] {
            put(&mut space, at, &u32::to_le_bytes(dword));
        }
        if seat.is_virtual() {
            space[0x9d] = 0; // no gateway
            // To QEMU a VF is a function like any other, so the BIOS has to give it a BAR. Linux
            // must then not find it by a scan of the bus.
            if self.placed {
                put(&mut space, 0x00, &[0xff; 4]);
            }
        } else if seat.vfs > 0 && data.len() <= 4 {
            // QEMU reads the whole space once, and would leave SR-IOV out of the guest's view.
            put(&mut space, sriov::START, &self.sriov.bytes(model, seat));
        }
        for (at, written) in WRITABLE.into_iter().zip(self.written) {
            space[at] = written.unwrap_or(space[at]);
        }
        for (at, byte) in (offset..).zip(data) {
            *byte = space.get(at).copied().unwrap_or(0);
        }
    }

    pub fn write(&mut self, offset: usize, data: &[u8]) {
        // QEMU itself clears the BAR at reset.
        self.placed |= BAR.contains(&offset) && data.iter().any(|&byte| byte != 0);
        if let Some(offset) = offset.checked_sub(sriov::START) {
            self.sriov.write(offset, data);
        }
        for (at, written) in WRITABLE.into_iter().zip(&mut self.written) {
            if let Some(&byte) = at.checked_sub(offset).and_then(|index| data.get(index)) {
                *written = Some(byte);
            }
        }
    }
}
