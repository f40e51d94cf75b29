//! Which header field of a packet decides its priority.

register! {
    QPTS, id 0x4002, len 0x08;
    LP_MSB: Index 0x00[13:12],
    LOCAL_PORT: Index 0x00[23:16],
    TRUST_STATE: ReadWrite 0x04[2:0],
}

/// [`TRUST_STATE`]: the VLAN tag's priority decides. This is the factory setting.
pub const TRUST_PCP: u32 = 1;
/// [`TRUST_STATE`]: the IP header's DSCP decides.
pub const TRUST_DSCP: u32 = 2;
