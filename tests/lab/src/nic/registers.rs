//! Registers that only the driver uses. The firmware model has all the others.

use roce_sim::firmware::Card;

use super::{bits, put};

const NODE_DESC: u32 = 0x6001;
const HOST_ENDIANNESS: u32 = 0x7004;
const MTCAP: u32 = 0x9009;
const MTMP: u32 = 0x900a;
const MCQS: u32 = 0x9060;
const MCQI: u32 = 0x9061;
const MCAM: u32 = 0x907f;

/// Returns whether the access is one of ours.
pub fn access(card: &Card, id: u32, write: bool, request: &[u8], reply: &mut [u8]) -> bool {
    match (id, write) {
        (HOST_ENDIANNESS | NODE_DESC, true) => {}
        (NODE_DESC, false) => put(reply, 0, b"Emulated ConnectX"),
        (MCAM, false) if bits(0x18, 8).get(request) == 0 => {
            // MCQI and MCQS, from which devlink takes the firmware's version.
            bits(0x5e, 2).set(reply, 0b11);
            // MTMP, for hwmon.
            bits(0xb5, 1).set(reply, 1);
            // MCIA takes 128 bytes at once.
            bits(0x19d, 1).set(reply, 1);
        }
        // There is one sensor, and hwmon has it keep its highest reading.
        (MTCAP, false) => {
            bits(0x19, 7).set(reply, 1);
            bits(0x60, 32).set(reply, 1);
        }
        (MTMP, true) => {}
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
        _ => return false,
    }
    true
}
