//! Which quality-of-service registers and features firmware has.

use crate::Register;

register! {
    QCAM, id 0x4019, len 0x48;
    ACCESS_REG_GROUP: Index 0x00[7:0],
    FEATURE_GROUP: Index 0x00[23:16],
    QOS_ACCESS_REG_CAP_MASK: ReadOnly 0x08[31:0] x 4 every 32,
    QOS_FEATURE_CAP_MASK: ReadOnly 0x28[31:0] x 4 every 32,
}

/// Whether a reply lists the register with that id.
pub fn has_register(reply: &Register, id: u16) -> bool {
    id.checked_sub(0x4000)
        .is_some_and(|bit| reply.mask_bit(QOS_ACCESS_REG_CAP_MASK, bit.into()))
}

/// Whether a reply has that feature bit.
pub fn has_feature(reply: &Register, bit: usize) -> bool {
    reply.mask_bit(QOS_FEATURE_CAP_MASK, bit)
}
