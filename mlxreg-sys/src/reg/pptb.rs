//! The receive buffer of each priority. A write takes the buffers from firmware's care.

register! {
    PPTB, id 0x500b, len 0x0c;
    PM: WriteOnly 0x00[7:0],
    UM: WriteOnly 0x00[8:8],
    CM: WriteOnly 0x00[9:9],
    LP_MSB: Index 0x00[13:12],
    LOCAL_PORT: Index 0x00[23:16],
    MM: Index 0x00[29:28],
    PRIO0BUFF: ReadWrite 0x04[3:0],
    PRIO1BUFF: ReadWrite 0x04[7:4],
    PRIO2BUFF: ReadWrite 0x04[11:8],
    PRIO3BUFF: ReadWrite 0x04[15:12],
    PRIO4BUFF: ReadWrite 0x04[19:16],
    PRIO5BUFF: ReadWrite 0x04[23:20],
    PRIO6BUFF: ReadWrite 0x04[27:24],
    PRIO7BUFF: ReadWrite 0x04[31:28],
    UNTAGGED_BUFF: ReadWrite 0x08[3:0],
    CTRL_BUFF: ReadWrite 0x08[7:4],
    PM_MSB: WriteOnly 0x08[31:24],
}

/// The buffer field of each priority.
pub const BUFFERS: [crate::Field; 8] = [
    PRIO0BUFF, PRIO1BUFF, PRIO2BUFF, PRIO3BUFF, PRIO4BUFF, PRIO5BUFF, PRIO6BUFF, PRIO7BUFF,
];
