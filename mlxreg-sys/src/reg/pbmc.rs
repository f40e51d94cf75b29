//! Receive buffers, in cells. A write takes them from firmware's care.

register! {
    PBMC, id 0x500c, len 0x6c;
    LP_MSB: Index 0x00[13:12],
    LOCAL_PORT: Index 0x00[23:16],
    XOFF_REFRESH: ReadWrite 0x04[15:0],
    XOFF_TIMER_VALUE: ReadWrite 0x04[31:16],
    PORT_BUFFER_SIZE: ReadOnly 0x08[15:0],
    FULLNESS_THRESHOLD: ReadWrite 0x08[22:16],
    SIZE: ReadWrite 0x0c[15:0] x 10 every 64,
    EPSB: ReadWrite 0x0c[24:24] x 10 every 64,
    LOSSY: ReadWrite 0x0c[25:25] x 10 every 64,
    DROP_OVER_MAX_MASK: Op 0x0c[26:26] x 10 every 64,
    XON_XOFF_THRESHOLD_MASK_N: WriteOnly 0x0c[31:31] x 10 every 64,
    XON_THRESHOLD: ReadWrite 0x10[15:0] x 10 every 64,
    XOFF_THRESHOLD: ReadWrite 0x10[31:16] x 10 every 64,
}
