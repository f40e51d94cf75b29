//! Weights, groups and rate limits of the traffic classes.
//!
//! `G`, `B` and `R` apply a class's group, bandwidth and rate limit.

register! {
    QETCR, id 0x4005, len 0x50;
    LOCAL_PORT: Index 0x00[23:16],
    CAP_REMOTE_ADMIN: ReadOnly 0x00[28:28],
    CAP_LOCAL_ADMIN: ReadOnly 0x00[29:29],
    OPERATION_TYPE: Index 0x00[31:30],
    BW_ALLOCATION: ReadWrite 0x08[6:0] x 8 every 64,
    GROUP: ReadWrite 0x08[19:16] x 8 every 64,
    R: WriteOnly 0x08[29:29] x 8 every 64,
    B: WriteOnly 0x08[30:30] x 8 every 64,
    G: WriteOnly 0x08[31:31] x 8 every 64,
    MAX_BW_VALUE: ReadWrite 0x0c[7:0] x 8 every 64,
    MAX_BW_UNITS: ReadWrite 0x0c[19:16] x 8 every 64,
}
