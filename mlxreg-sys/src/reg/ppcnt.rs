//! Port counters. `CLR` clears them, even in a get.

use crate::{Access, Field, Register};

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

/// A counter of 64 bits, as its two dwords.
const fn wide(name: &'static str, byte: usize) -> Field {
    Field::new(name, byte, 31, 0, Access::ReadOnly).repeated(2, 32)
}

const fn narrow(name: &'static str, byte: usize) -> Field {
    Field::new(name, byte, 31, 0, Access::ReadOnly)
}

/// A counter of [`physical`] or [`statistical`], of either width.
pub fn count(reply: &Register, counter: Field) -> u64 {
    let dwords = counter.elements().map(|dword| u64::from(reply.get(dword)));
    dwords.fold(0, |high, low| high << 32 | low)
}

/// The physical layer's events.
pub mod physical {
    use super::{Field, narrow, wide};

    /// Its [`GRP`](super::GRP).
    pub const GROUP: u32 = 0x12;
    /// The blocks that Firecode could not correct, as 64 bits for each of four lanes.
    pub const FC_FEC_UNCORRECTABLE_BLOCKS: [Field; 4] = [
        wide("fc_fec_uncorrectable_blocks_lane0", 0x60),
        wide("fc_fec_uncorrectable_blocks_lane1", 0x68),
        wide("fc_fec_uncorrectable_blocks_lane2", 0x70),
        wide("fc_fec_uncorrectable_blocks_lane3", 0x78),
    ];
    /// The blocks that Reed-Solomon could not correct.
    pub const RS_FEC_UNCORRECTABLE_BLOCKS: Field = wide("rs_fec_uncorrectable_blocks", 0x88);
    /// The driver's `link_down_events_phy`.
    pub const LINK_DOWN_EVENTS: Field = narrow("link_down_events", 0xc8);
    /// The drops that neither end asked for.
    pub const UNINTENTIONAL_LINK_DOWN_EVENTS: Field =
        narrow("unintentional_link_down_events", 0xf8);
    /// The drops that one end asked for.
    pub const INTENTIONAL_LINK_DOWN_EVENTS: Field = narrow("intentional_link_down_events", 0xfc);
}

/// The physical layer's bit errors.
pub mod statistical {
    use super::{Field, wide};

    /// Its [`GRP`](super::GRP).
    pub const GROUP: u32 = 0x16;
    /// In milliseconds.
    pub const TIME_SINCE_LAST_CLEAR: Field = wide("time_since_last_clear", 0x08);
    /// All that the FEC decoder has received.
    pub const PHY_RECEIVED_BITS: Field = wide("phy_received_bits", 0x10);
    /// The bits that nothing corrected: the driver's `rx_pcs_symbol_err_phy`.
    pub const PHY_SYMBOL_ERRORS: Field = wide("phy_symbol_errors", 0x18);
    /// The driver's `rx_corrected_bits_phy`.
    pub const PHY_CORRECTED_BITS: Field = wide("phy_corrected_bits", 0x20);
    /// The bits that FEC did not correct. Older firmware leaves this at 0.
    pub const PHY_EFFECTIVE_ERRORS: Field = wide("phy_effective_errors", 0x84);
}
