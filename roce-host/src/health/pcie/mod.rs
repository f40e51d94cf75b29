//! A port's way over PCIe, to the CPU and to the GPUs.

use serde::{Deserialize, Serialize};

use super::{Exam, Rail};

/// What was read of a port's PCIe path.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PcieFacts {}

pub(super) fn examine(_: &mut Exam, _: &Rail, _speed_mbps: Option<u32>) -> PcieFacts {
    PcieFacts {}
}

pub(super) fn examine_host(_: &mut Exam, _: &[Rail]) {}
