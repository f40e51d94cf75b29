//! Who owns the DCB settings: the host (version 0) or firmware's DCBX agent.

register! {
    DCBX_PARAM, id 0x4020, len 0x40;
    MAX_APPLICATION_TABLE_SIZE: ReadOnly 0x00[5:0],
    PORT_NUMBER: Index 0x00[23:16],
    DCBX_STANDBY_CAP: ReadOnly 0x00[29:29],
    DCBX_IEEE_CAP: ReadOnly 0x00[30:30],
    DCBX_CEE_CAP: ReadOnly 0x00[31:31],
    VERSION_ADMIN: ReadWrite 0x04[2:0],
    VERSION_OPER: ReadOnly 0x04[10:8],
    NUM_OF_TC_ADMIN: ReadWrite 0x08[3:0],
    NUM_OF_TC_OPER: ReadOnly 0x08[11:8],
    PFC_CAP_ADMIN: ReadWrite 0x08[19:16],
    PFC_CAP_OPER: ReadOnly 0x08[27:24],
    WILLING_ADMIN: ReadWrite 0x08[31:31],
    REMOTE_NUM_OF_TC: ReadOnly 0x0c[3:0],
    REMOTE_PFC_CAP: ReadOnly 0x0c[27:24],
    REMOTE_WILLING: ReadOnly 0x0c[31:31],
    ERROR: ReadOnly 0x10[7:0],
}
