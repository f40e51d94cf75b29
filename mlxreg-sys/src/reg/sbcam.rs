//! What the shared buffer can do.

register! {
    SBCAM, id 0xb01f, len 0x50;
    ACCESS_REG_GROUP: Index 0x00[7:0],
    FEATURE_GROUP: Index 0x00[23:16],
    CAP_TOTAL_BUFFER_SIZE: ReadOnly 0x40[31:0],
    /// Bytes in a cell, the unit of PBMC's sizes.
    CAP_CELL_SIZE: ReadOnly 0x44[31:16],
}
