//! The traffic class of a priority.

register! {
    QTCT, id 0x400a, len 0x08;
    SWITCH_PRIO: Index 0x00[3:0],
    LP_MSB: Index 0x00[13:12],
    LOCAL_PORT: Index 0x00[23:16],
    CAP_REMOTE_ADMIN: ReadOnly 0x00[28:28],
    CAP_LOCAL_ADMIN: ReadOnly 0x00[29:29],
    OPERATION_TYPE: Index 0x00[31:30],
    TCLASS: ReadWrite 0x04[3:0],
}
