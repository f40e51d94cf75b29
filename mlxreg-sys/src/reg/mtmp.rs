//! A temperature sensor. Sensor 0 is the chip's own.

use crate::{Field, Register};

register! {
    MTMP, id 0x900a, len 0x20;
    SENSOR_INDEX: Index 0x00[11:0],
    SLOT_INDEX: Index 0x00[19:16],
    TEMPERATURE: ReadOnly 0x04[15:0],
    MAX_TEMPERATURE: ReadOnly 0x08[15:0],
    /// 1 clears [`MAX_TEMPERATURE`], even in a get.
    MTR: Op 0x08[30:30],
    MTE: ReadWrite 0x08[31:31],
    TEMPERATURE_THRESHOLD_HI: ReadWrite 0x0c[15:0],
    TEMPERATURE_THRESHOLD_LO: ReadWrite 0x10[15:0],
}

/// One of its temperatures, which are signed eighths of a degree.
pub fn celsius(reply: &Register, field: Field) -> f64 {
    f64::from(reply.get(field) as i16) / 8.0
}
