//! A link's diagnostics. What [`PAGE_DATA`] holds depends on the page, so each page has a module.

use crate::{Access, Field, Register};

register! {
    PDDR, id 0x5031, len 0x100;
    PORT_TYPE: Index 0x00[7:4],
    PLANE_IND: Index 0x00[11:8],
    LP_MSB: Index 0x00[13:12],
    PNAT: Index 0x00[15:14],
    LOCAL_PORT: Index 0x00[23:16],
    PAGE_SELECT: Index 0x04[7:0],
    /// 1 asks for light in microwatts. Older firmware answers in whole dBm all the same.
    MODULE_INFO_EXT: Op 0x04[30:29],
    PAGE_DATA: ReadOnly 0x08[31:0] x 62 every 32,
}

/// A request for one page.
pub fn page(number: u32) -> Register {
    Register::new(&LAYOUT).with(PAGE_SELECT, number)
}

const fn field(name: &'static str, byte: usize, high: usize, low: usize) -> Field {
    Field::new(name, byte, high, low, Access::ReadOnly)
}

/// The state of the link.
pub mod operation {
    use super::{Field, field};

    /// Its [`PAGE_SELECT`](super::PAGE_SELECT).
    pub const PAGE: u32 = 0;
    /// 4 is Ethernet.
    pub const PROTO_ACTIVE: Field = field("proto_active", 0x08, 23, 20);
    /// 0 is disabled, 2 polling and 3 active.
    pub const PHY_MNGR_FSM_STATE: Field = field("phy_mngr_fsm_state", 0x0c, 31, 24);
    /// 0 is none, 1 Firecode, and the others are kinds of Reed-Solomon.
    pub const FEC_MODE_ACTIVE: Field = field("fec_mode_active", 0x24, 31, 16);
}

/// What firmware finds wrong with the link.
pub mod troubleshooting {
    use super::{Field, Register, field};

    /// Its [`PAGE_SELECT`](super::PAGE_SELECT).
    pub const PAGE: u32 = 1;
    /// 0 if there is nothing.
    pub const MONITOR_OPCODE: Field = field("monitor_opcode", 0x0c, 15, 0);
    /// Text that ends at a NUL.
    pub const STATUS_MESSAGE: Field = field("status_message", 0x14, 31, 24).repeated(236, 8);

    /// Firmware's own words.
    pub fn message(reply: &Register) -> String {
        reply.text(STATUS_MESSAGE, STATUS_MESSAGE.count)
    }
}

/// The cable or the optical module.
pub mod module {
    use super::{Field, field};

    /// Its [`PAGE_SELECT`](super::PAGE_SELECT).
    pub const PAGE: u32 = 3;
    /// 1 is an active cable, 2 an optical module, 3 passive copper and 4 an empty cage.
    pub const CABLE_TYPE: Field = field("cable_type", 0x0c, 31, 28);
    /// As the module's EEPROM codes it.
    pub const CABLE_LENGTH: Field = field("cable_length", 0x0c, 23, 16);
    /// The form, such as 0 for QSFP28 and 8 for OSFP.
    pub const CABLE_IDENTIFIER: Field = field("cable_identifier", 0x0c, 15, 8);
    /// The serial number, in ASCII.
    pub const VENDOR_SN: Field = field("vendor_sn", 0x44, 31, 24).repeated(16, 8);
    /// Signed, in 1/256 °C.
    pub const TEMPERATURE: Field = field("temperature", 0x54, 31, 16);
    /// The light that each lane receives.
    pub const RX_POWER: Field = field("rx_power_lane", 0x58, 31, 16).repeated(8, 16);
    /// The light that each lane sends.
    pub const TX_POWER: Field = field("tx_power_lane", 0x68, 31, 16).repeated(8, 16);
    /// The high and the low alarm of [`TEMPERATURE`].
    pub const TEMPERATURE_ALARMS: Field = field("temperature_th", 0x88, 31, 16).repeated(2, 16);
    /// The high and the low alarm of [`RX_POWER`].
    pub const RX_POWER_ALARMS: Field = field("rx_power_th", 0x90, 31, 16).repeated(2, 16);
    /// The high and the low alarm of [`TX_POWER`].
    pub const TX_POWER_ALARMS: Field = field("tx_power_th", 0x94, 31, 16).repeated(2, 16);
}
