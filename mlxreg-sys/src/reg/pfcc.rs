//! Global pause and priority flow control.
//!
//! `PFCTX` and `PFCRX` have one bit for each priority, so priority 3 is `0x08`.

use crate::Register;

register! {
    PFCC, id 0x5007, len 0x20;
    CRITICAL_STALL_MASK: Op 0x00[2:2],
    MINOR_STALL_MASK: Op 0x00[3:3],
    PPAN_MASK_N: Op 0x00[4:4],
    CABLE_LENGTH_MASK: Op 0x00[5:5],
    PACKET_RATIO_MASK: Op 0x00[6:6],
    LP_MSB: Index 0x00[13:12],
    PNAT: Index 0x00[15:14],
    LOCAL_PORT: Index 0x00[23:16],
    SET_BUF_OWNERSHIP: Op 0x00[25:24],
    BUF_OWNERSHIP: ReadOnly 0x00[27:26],
    CAP_REMOTE_ADMIN: ReadOnly 0x00[28:28],
    CAP_LOCAL_ADMIN: ReadOnly 0x00[29:29],
    DCBX_OPERATION_TYPE: Index 0x00[31:30],
    PRIO_MASK_RX: Op 0x04[7:0],
    PRIO_MASK_TX: Op 0x04[23:16],
    MLB: ReadWrite 0x04[26:24],
    MLB_MASK: Op 0x04[27:27],
    PPAN: ReadWrite 0x04[31:28],
    FCTX_DISABLED: ReadOnly 0x08[8:8],
    PFCTX: ReadWrite 0x08[23:16],
    PATX: ReadOnly 0x08[28:27],
    PPTX_MASK_N: WriteOnly 0x08[29:29],
    APTX: ReadOnly 0x08[30:30],
    PPTX: ReadWrite 0x08[31:31],
    PFCRX: ReadWrite 0x0c[23:16],
    PARX: ReadOnly 0x0c[28:27],
    PPRX_MASK_N: Op 0x0c[29:29],
    APRX: ReadOnly 0x0c[30:30],
    PPRX: ReadWrite 0x0c[31:31],
    DEVICE_STALL_CRITICAL_WATERMARK: ReadWrite 0x10[15:0],
    DEVICE_STALL_MINOR_WATERMARK: ReadWrite 0x10[31:16],
    CABLE_LENGTH: ReadWrite 0x14[7:0],
    PACKET_RATIO: ReadWrite 0x14[12:8],
    DEVICE_AUTO_CALCULATE: ReadOnly 0x14[31:24],
    PFC_RX_TIMER_VALUE: ReadWrite 0x18[15:0],
    PFC_RX_TIMER_MODE: ReadWrite 0x18[17:16],
}

/// A set that changes nothing. Start from it: the `_MASK_N` bits are active low, so a request of
/// zeros turns global pause off.
pub fn unchanged() -> Register {
    Register::new(&LAYOUT)
        .with(PPAN_MASK_N, 1)
        .with(PPTX_MASK_N, 1)
        .with(PPRX_MASK_N, 1)
}
