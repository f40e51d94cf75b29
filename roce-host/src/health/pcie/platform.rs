//! What kind of machine this is, which decides how far its PCIe tree can be believed.

use crate::machine::Machine;

/// `X86_FEATURE_HYPERVISOR`, as a CPU's module alias lists it.
const HYPERVISOR: &str = "009F";

pub(super) struct Platform {
    pub is_x86: bool,
    has_hypervisor: bool,
}

impl Platform {
    /// `/proc/cpuinfo` says the same, but once for each CPU.
    pub fn read(machine: &dyn Machine) -> Self {
        let alias = machine.text("/sys/devices/system/cpu/modalias");
        let alias = alias.unwrap_or_default();
        let is_x86 = alias.starts_with("cpu:type:x86,");
        Self {
            is_x86,
            has_hypervisor: is_x86 && alias.split(',').any(|feature| feature == HYPERVISOR),
        }
    }

    /// Whether the bridges of this path are real ones. Real links have two ends each. Arm has no
    /// flag for a hypervisor and x86's can be hidden, so QEMU's root port tells too.
    pub fn shows(&self, machine: &dyn Machine, path: &[String]) -> bool {
        let is_invented = |root: &String| machine.pci(root).is_made_by_qemu().unwrap_or(false);
        !self.has_hypervisor
            && path.len().is_multiple_of(2)
            && !path.first().is_none_or(is_invented)
    }
}
