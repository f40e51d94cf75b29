//! Which port registers and features firmware has.

use crate::Register;

register! {
    PCAM, id 0x507f, len 0x50;
    ACCESS_REG_GROUP: Index 0x00[7:0],
    PL_OP: Op 0x00[8:8],
    FEATURE_GROUP: Index 0x00[23:16],
    PORT_ACCESS_REG_CAP_MASK: ReadOnly 0x08[31:0] x 4 every 32,
    FEATURE_CAP_MASK: ReadOnly 0x28[31:0] x 4 every 32,
}

/// Whether a reply lists the register with that id.
pub fn has_register(reply: &Register, id: u16) -> bool {
    id.checked_sub(0x5000)
        .is_some_and(|bit| reply.mask_bit(PORT_ACCESS_REG_CAP_MASK, bit.into()))
}

/// Whether a reply has that feature bit.
pub fn has_feature(reply: &Register, bit: usize) -> bool {
    reply.mask_bit(FEATURE_CAP_MASK, bit)
}
