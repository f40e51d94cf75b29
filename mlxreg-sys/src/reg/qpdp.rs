//! The priority of packets that carry none.

register! {
    QPDP, id 0x4007, len 0x08;
    LP_MSB: Index 0x00[13:12],
    LOCAL_PORT: Index 0x00[23:16],
    SWITCH_PRIO: ReadWrite 0x04[3:0],
    COLOR: ReadWrite 0x04[9:8],
}
