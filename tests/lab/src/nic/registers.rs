//! Registers that only the driver uses. The firmware model has all the others.

use std::collections::BTreeMap;

use roce_sim::firmware::{CELL_BYTES, Card};

use super::{bits, put};

const PTYS: u32 = 0x5004;
const NODE_DESC: u32 = 0x6001;
const HOST_ENDIANNESS: u32 = 0x7004;
const MCQS: u32 = 0x9060;
const MCQI: u32 = 0x9061;
const MCAM: u32 = 0x907f;
const SBPR: u32 = 0xb001;
const SBCM: u32 = 0xb002;
const SBCAM: u32 = 0xb01f;

const POOL_CELLS: u32 = 16384;

#[derive(Default)]
pub struct Registers {
    /// The size of each shared buffer pool, by direction and number.
    pools: BTreeMap<(u32, u32), u32>,
}

impl Registers {
    /// Returns whether the access is one of ours.
    pub fn access(
        &mut self,
        card: &Card,
        port: usize,
        id: u32,
        write: bool,
        request: &[u8],
        reply: &mut [u8],
    ) -> bool {
        match (id, write) {
            (HOST_ENDIANNESS | NODE_DESC, true) | (SBCM, _) => {}
            (NODE_DESC, false) => put(reply, 0, b"Emulated ConnectX"),
            (PTYS, false) => {
                // 400GBASE-CR4 or 100GBASE-CR2, as supported, advertised and in use.
                let mode = 1 << if card.model.speed() > 100_000 { 16 } else { 10 };
                bits(0x40, 32).set(reply, mode);
                bits(0xa0, 32).set(reply, mode);
                if card.ports[port].link.is_up() {
                    bits(0x100, 32).set(reply, mode);
                }
            }
            // The first group has MCQI and MCQS, from which devlink takes the firmware's version.
            (MCAM, false) if bits(0x18, 8).get(request) == 0 => bits(0x5e, 2).set(reply, 0b11),
            (MCAM, false) => {}
            // The one component is the boot image.
            (MCQS, false) => {
                bits(0, 1).set(reply, 1);
                bits(0x30, 16).set(reply, 1);
            }
            (MCQI, false) => {
                let [major, minor, sub_minor] = card.firmware.map(u32::from);
                bits(0xe0, 32).set(reply, major << 24 | minor << 16 | sub_minor);
            }
            (SBCAM, false) => bits(0x220, 16).set(reply, CELL_BYTES),
            (SBPR, _) => {
                let pool = (bits(6, 2).get(request), bits(0x1c, 4).get(request));
                let (cells, size) = (self.pools.entry(pool).or_insert(POOL_CELLS), bits(0x28, 24));
                if write {
                    *cells = size.get(request);
                }
                size.set(reply, *cells);
            }
            _ => return false,
        }
        true
    }
}
