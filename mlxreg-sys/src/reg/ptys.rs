//! The link modes that a port can use, may use and does use.

use crate::{Field, Register};

register! {
    PTYS, id 0x5004, len 0x44;
    PROTO_MASK: Index 0x00[2:0],
    LP_MSB: Index 0x00[13:12],
    LOCAL_PORT: Index 0x00[23:16],
    EXT_ETH_PROTO_CAPABILITY: ReadOnly 0x08[31:0],
    ETH_PROTO_CAPABILITY: ReadOnly 0x0c[31:0],
    EXT_ETH_PROTO_ADMIN: ReadWrite 0x14[31:0],
    ETH_PROTO_ADMIN: ReadWrite 0x18[31:0],
    EXT_ETH_PROTO_OPER: ReadOnly 0x20[31:0],
    ETH_PROTO_OPER: ReadOnly 0x24[31:0],
}

/// The [`PROTO_MASK`] of an Ethernet port.
pub const ETHERNET: u32 = 4;

/// Each speed in Mb/s, with its modes in the extended and in the older fields, as the driver's
/// `port.c` has them. Slower modes are left out.
pub const MODES: [(u32, u32, u32); 9] = [
    (800_000, 0x0018_0000, 0),
    (400_000, 0x0003_8000, 0),
    (200_000, 0x0000_7000, 0),
    (100_000, 0x0000_0e00, 0x00f0_0000),
    (56_000, 0, 0x0000_0100),
    (50_000, 0x0000_0180, 0xc004_0000),
    (40_000, 0x0000_0020, 0x0001_80c0),
    (25_000, 0x0000_0040, 0x3800_0000),
    (10_000, 0x0000_0010, 0x0400_701c),
];

fn fastest(reply: &Register, extended: Field, older: Field) -> Option<u32> {
    let (extended, older) = (reply.get(extended), reply.get(older));
    let is_set = |&(_, new, old): &_| extended & new != 0 || older & old != 0;
    MODES.into_iter().find(is_set).map(|(speed, ..)| speed)
}

/// The link's speed in Mb/s, while it is up.
pub fn speed(reply: &Register) -> Option<u32> {
    fastest(reply, EXT_ETH_PROTO_OPER, ETH_PROTO_OPER)
}

/// The highest speed that the link may come up with.
pub fn top_speed(reply: &Register) -> Option<u32> {
    fastest(reply, EXT_ETH_PROTO_ADMIN, ETH_PROTO_ADMIN)
}
