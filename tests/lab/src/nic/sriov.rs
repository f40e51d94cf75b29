//! The SR-IOV capability, which is all of a port's extended configuration space.

use roce_sim::firmware::Model;

use super::function::BAR_BYTES;
use super::put;
use super::seat::Seat;

pub const START: usize = 0x100;
/// Where the first VF's BAR is. Those of the others follow it.
pub const VF_BAR: usize = START + 0x24;
const LEN: usize = 0x40;

/// The bits that the guest may write: control, the number of VFs, the page size and the VFs' BAR.
const WRITABLE: [(usize, u32); 5] = [
    (0x08, 0x1f),
    (0x10, 0xffff),
    (0x20, !0),
    (0x24, !(BAR_BYTES as u32 - 1)),
    (0x28, !0),
];

/// What the guest has written.
pub struct Sriov([u8; LEN]);

impl Default for Sriov {
    fn default() -> Self {
        Self([0; LEN])
    }
}

impl Sriov {
    pub fn bytes(&self, model: Model, seat: Seat) -> [u8; LEN] {
        let (total, number) = (seat.vfs as u32, seat.number as u32);
        let mut bytes = dwords([
            (0x00, 0x0001_0010), // SR-IOV, the last capability
            (0x0c, total << 16 | total),
            (0x10, number << 16), // depends on no other function
            (0x14, 1 << 16 | (seat.first_vf() as u32 - number)), // stride and offset
            (0x18, u32::from(model.vf_device_id()) << 16),
            (0x1c, 0x553), // page sizes
            (0x24, 0xc),   // 64 bits, prefetchable
        ]);
        for (byte, written) in bytes.iter_mut().zip(self.0) {
            *byte |= written;
        }
        bytes
    }

    pub fn write(&mut self, offset: usize, data: &[u8]) {
        let writable = dwords(WRITABLE);
        for (at, byte) in (offset..LEN).zip(data) {
            self.0[at] = byte & writable[at];
        }
    }
}

fn dwords(values: impl IntoIterator<Item = (usize, u32)>) -> [u8; LEN] {
    let mut bytes = [0; LEN];
    for (at, dword) in values {
        put(&mut bytes, at, &dword.to_le_bytes());
    }
    bytes
}
