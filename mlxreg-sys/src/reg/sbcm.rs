//! One receive buffer's share of a pool. A write takes the buffers from firmware's care.

register! {
    SBCM, id 0xb002, len 0x28;
    /// 0 for a receive buffer, 1 for a traffic class.
    DIR: Index 0x00[1:0],
    LP_MSB: Index 0x00[5:4],
    PG_BUFF: Index 0x00[13:8],
    LOCAL_PORT: Index 0x00[23:16],
    EXC: ReadWrite 0x04[0:0],
    BUFF_OCCUPANCY: ReadOnly 0x10[23:0],
    MIN_BUFF: ReadWrite 0x18[23:0],
    MAX_BUFF: ReadWrite 0x1c[23:0],
    INFI_MAX: ReadWrite 0x1c[31:31],
    POOL: ReadWrite 0x24[3:0],
}
