//! One pool of the shared buffer, in cells. A write takes the buffers from firmware's care.

register! {
    SBPR, id 0xb001, len 0x18;
    POOL: Index 0x00[3:0],
    /// 0 for ingress, 1 for egress.
    DIR: Index 0x00[25:24],
    SIZE: ReadWrite 0x04[23:0],
    INFI_SIZE: ReadWrite 0x04[31:31],
    /// 0 for static quotas, 1 for dynamic ones.
    MODE: ReadWrite 0x08[3:0],
    BUFF_OCCUPANCY: ReadOnly 0x0c[23:0],
}
