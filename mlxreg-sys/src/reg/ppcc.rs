//! Programmable congestion control: commands to algorithm slots, not an image of state.

use crate::Register;

register! {
    PPCC, id 0x506e, len 0xfc;
    CMD_TYPE: Op 0x00[7:0],
    LP_MSB: Index 0x00[13:12],
    PNAT: Index 0x00[15:14],
    LOCAL_PORT: Index 0x00[23:16],
    TARGET_APP: Index 0x00[31:28],
    ALGO_SLOT: Index 0x04[3:0],
    ALGO_PARAM_INDEX: Index 0x04[31:16],
    VALUE: ReadWrite 0x08[31:0],
    PARAM_VALUE1: ReadOnly 0x0c[31:0],
    PARAM_VALUE2: ReadOnly 0x10[31:0],
    PARAM_VALUE3: ReadOnly 0x14[31:0],
    SL_BITMASK: ReadWrite 0x18[15:0],
    PRM: ReadOnly 0x1c[1:0],
    SL_BITMASK_SUPPORT: ReadOnly 0x1c[2:2],
    COUNTER_EN: ReadWrite 0x1c[3:3],
    TRACE_EN: ReadWrite 0x1c[4:4],
    TEXT_LENGTH: ReadWrite 0x1c[15:8],
    COUNTER_GROUP_ID: ReadWrite 0x1c[19:16],
    CFG_COUNTER_GROUP_EN: Op 0x1c[20:20],
    TEXT: ReadWrite 0x20[31:0] x 55 every 32,
}

/// Values of [`CMD_TYPE`]. They are sent with a get unless marked.
pub mod command {
    /// The algorithm's number (0 for an empty slot) and its "name,description".
    pub const ALGORITHM_INFO: u32 = 0x00;
    /// Set: enables the slot, with `counter_en`.
    pub const ENABLE: u32 = 0x01;
    /// Set: disables the slot.
    pub const DISABLE: u32 = 0x02;
    /// Whether the slot and its counters are enabled.
    pub const ENABLE_STATE: u32 = 0x03;
    /// The number of parameters.
    pub const PARAMETER_COUNT: u32 = 0x04;
    /// A parameter's default, minimum, maximum, permission and "name,description".
    pub const PARAMETER_INFO: u32 = 0x05;
    /// One parameter's value.
    pub const GET_PARAMETER: u32 = 0x06;
    /// Reads a parameter and clears it.
    pub const GET_AND_CLEAR_PARAMETER: u32 = 0x07;
    /// Set: one parameter. A value out of range is ignored silently.
    pub const SET_PARAMETER: u32 = 0x08;
    /// All parameters, as dwords of `text`.
    pub const GET_PARAMETERS: u32 = 0x0a;
    /// Set: all parameters, from dwords of `text`.
    pub const SET_PARAMETERS: u32 = 0x0b;
    /// All counters, as dwords of `text`.
    pub const GET_COUNTERS: u32 = 0x0c;
    /// Reads all counters and clears them.
    pub const GET_AND_CLEAR_COUNTERS: u32 = 0x0d;
    /// The number of counters.
    pub const COUNTER_COUNT: u32 = 0x0e;
    /// A counter's name and the value after which it wraps.
    pub const COUNTER_INFO: u32 = 0x0f;
    /// A dword of `text` for each of 16 slots: id, major and minor version, or 0.
    pub const SLOT_TABLE: u32 = 0x10;
}

/// The text of a reply to one of the `_INFO` commands, with unprintable bytes as `?`.
pub fn text(reply: &Register) -> String {
    reply.text(TEXT, reply.get(TEXT_LENGTH) as usize)
}
