//! The identity of the card and its firmware. The version is in the `EXTENDED_` fields.

use crate::Register;

register! {
    MGIR, id 0x9020, len 0xa0;
    DEVICE_ID: ReadOnly 0x00[15:0],
    DEVICE_HW_REVISION: ReadOnly 0x00[31:16],
    PVS: ReadOnly 0x04[4:0],
    TECHNOLOGY: ReadOnly 0x04[15:11],
    NUM_PORTS: ReadOnly 0x04[27:16],
    HW_DEV_ID: ReadOnly 0x08[15:0],
    MODULE_MASTER_FW_DEFAULT: ReadOnly 0x0c[17:16],
    CPO_INDICATION: ReadOnly 0x0c[27:27],
    GA_VALID: ReadOnly 0x0c[28:28],
    DEVELOPMENT: ReadOnly 0x0c[30:30],
    PCI_SWITCH_ONLY_MODE: ReadOnly 0x0c[31:31],
    MANUFACTURING_BASE_MAC_47_32: ReadOnly 0x10[15:0],
    GA: ReadOnly 0x10[21:16],
    CHIP_TYPE: ReadOnly 0x10[27:24],
    MANUFACTURING_BASE_MAC_31_0: ReadOnly 0x14[31:0],
    UPTIME: ReadOnly 0x1c[31:0],
    SUB_MINOR: ReadOnly 0x20[7:0],
    MINOR: ReadOnly 0x20[15:8],
    MAJOR: ReadOnly 0x20[23:16],
    SECURED: ReadOnly 0x20[24:24],
    SIGNED_FW: ReadOnly 0x20[25:25],
    DEBUG: ReadOnly 0x20[26:26],
    DEV: ReadOnly 0x20[27:27],
    STRING_TLV: ReadOnly 0x20[28:28],
    DEV_SC: ReadOnly 0x20[30:30],
    BUILD_ID: ReadOnly 0x24[31:0],
    YEAR: ReadOnly 0x28[15:0],
    DAY: ReadOnly 0x28[23:16],
    MONTH: ReadOnly 0x28[31:24],
    HOUR: ReadOnly 0x2c[15:0],
    PSID: ReadOnly 0x30[31:24] x 16 every 8,
    INI_FILE_VERSION: ReadOnly 0x40[31:0],
    EXTENDED_MAJOR: ReadOnly 0x44[31:0],
    EXTENDED_MINOR: ReadOnly 0x48[31:0],
    EXTENDED_SUB_MINOR: ReadOnly 0x4c[31:0],
    ISFU_MAJOR: ReadOnly 0x50[15:0],
    DISABLED_TILES_BITMAP: ReadOnly 0x50[31:16],
    LIFE_CYCLE: ReadOnly 0x54[1:0],
    SEC_BOOT: ReadOnly 0x54[2:2],
    ENCRYPTION: ReadOnly 0x54[3:3],
    LIFE_CYCLE_MSB: ReadOnly 0x54[6:4],
    DEV_STATE: ReadOnly 0x54[11:11],
    ISSU_ABLE: ReadOnly 0x54[13:13],
    PDS: ReadOnly 0x54[14:14],
    EC_OFFLOAD_ENGINE_DISABLED: ReadOnly 0x54[15:15],
    DEV_COUNTER: ReadOnly 0x54[20:16],
}

/// The board type, such as `MT_0000000838`.
pub fn psid(reply: &Register) -> String {
    reply.text(PSID, PSID.count)
}
