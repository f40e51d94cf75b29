//! The port's MTU. The driver owns it: change it through the netdev.

register! {
    PMTU, id 0x5003, len 0x10;
    ITRE: ReadWrite 0x00[0:0],
    I_E: Index 0x00[5:4],
    LP_MSB: Index 0x00[13:12],
    LOCAL_PORT: Index 0x00[23:16],
    PROTOCOL: Index 0x00[31:28],
    MAX_MTU: ReadOnly 0x04[31:16],
    ADMIN_MTU: ReadWrite 0x08[31:16],
    OPER_MTU: ReadOnly 0x0c[31:16],
}
