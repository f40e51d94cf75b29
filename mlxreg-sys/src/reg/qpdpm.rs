//! The priority of each DSCP.
//!
//! The driver caches this map, and a direct write leaves its copy stale.

use crate::{Access, Field};

register! {
    QPDPM, id 0x4013, len 0x84;
    LP_MSB: Index 0x00[13:12],
    LOCAL_PORT: Index 0x00[23:16],
    DSCP: ReadWrite 0x04[31:16] x 64 every 16,
}

/// The bit of a [`DSCP`] entry that makes a set apply it.
pub const E: Field = Field::new("e", 0x04, 31, 31, Access::WriteOnly).repeated(64, 16);
/// The priority in a [`DSCP`] entry.
pub const PRIO: Field = Field::new("prio", 0x04, 19, 16, Access::ReadWrite).repeated(64, 16);
