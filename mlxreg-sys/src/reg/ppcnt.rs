//! Port counters. `CLR` clears them, even in a get.

use crate::Register;

register! {
    PPCNT, id 0x5008, len 0x100;
    GRP: Index 0x00[5:0],
    PORT_TYPE: Index 0x00[11:8],
    LP_MSB: Index 0x00[13:12],
    PNAT: Index 0x00[15:14],
    LOCAL_PORT: Index 0x00[23:16],
    SWID: Index 0x00[31:24],
    PRIO_TC: Index 0x04[4:0],
    GRP_PROFILE: Index 0x04[7:5],
    PLANE_IND: Index 0x04[11:8],
    COUNTERS_CAP: Op 0x04[29:29],
    LP_GL: Index 0x04[30:30],
    CLR: Op 0x04[31:31],
    COUNTER_SET: ReadOnly 0x08[31:0] x 62 every 32,
}

/// The 64-bit counter at that place in the group, counting from 0.
pub fn counter(reply: &Register, index: usize) -> u64 {
    let half = |dword| u64::from(reply.get(COUNTER_SET.at(dword)));
    half(2 * index) << 32 | half(2 * index + 1)
}
