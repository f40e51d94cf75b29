//! A port's way over PCIe, to the CPU and to the GPUs.

mod bandwidth;
mod errors;
mod facts;
mod gpu;
mod platform;

pub(super) use facts::Hops;
pub use facts::{PcieFacts, PcieFunction, PcieHop};
pub(crate) use gpu::{GPU_DRIVER, OPEN_DRIVER};

use super::{Exam, Rail};
pub use crate::kernel::pci::{Iommu, PcieLink};

/// A PCI function of a rail.
struct Seat<'a> {
    /// The rail's name.
    port: &'a str,
    address: &'a str,
    /// The devices from the root bus down to the function.
    path: Vec<String>,
}

impl<'a> Seat<'a> {
    /// A port and its twins. [`examine`] reports one whose path cannot be read.
    fn all(exam: &Exam, rail: &Rail<'a>) -> Vec<Self> {
        let port = rail.port;
        let seats = port.functions().filter_map(|function| {
            Some(Self {
                port: &port.name,
                address: &function.pci,
                path: exam.machine.pci(&function.pci).path().ok()?,
            })
        });
        seats.collect()
    }
}

/// Judges the links between a port and the CPU.
pub(super) fn examine(exam: &mut Exam, rail: &Rail, speed_mbps: Option<u32>) -> PcieFacts {
    let mut hops = std::mem::take(&mut exam.hops);
    let facts = PcieFacts::read(exam, rail.port, &mut hops);
    exam.hops = hops;
    for finding in bandwidth::judge(&rail.port.name, &facts, speed_mbps) {
        exam.find(finding);
    }
    facts
}

/// Judges what the rails share: the errors on their paths, and their ways to the GPUs.
pub(super) fn examine_host(exam: &mut Exam, rails: &[Rail]) {
    let seats = Vec::from_iter(rails.iter().flat_map(|rail| Seat::all(exam, rail)));
    errors::examine(exam, &seats);
    gpu::examine(exam, &seats);
}
