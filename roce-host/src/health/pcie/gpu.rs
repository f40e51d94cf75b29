//! Whether the rails can reach the memory of NVIDIA's GPUs, and by the short way.

use std::collections::{BTreeSet, HashMap};

use super::platform::Platform;
use super::{Exam, Iommu, Seat};
use crate::machine::Machine;
use crate::model::{Attempt, Code, Finding, Severity, if_present};

const HOST: &str = "host";
/// ACS's request redirect and completion redirect.
const REDIRECTS: u16 = 1 << 2 | 1 << 3;
pub(crate) const GPU_DRIVER: &str = "/proc/driver/nvidia/version";
/// How that file tells of the driver that has dma-buf.
pub(crate) const OPEN_DRIVER: &str = "Open Kernel Module";
/// The files by which NCCL knows a peer-memory module (`gdr.cc`).
const PEER_MEMORY: [&str; 3] = [
    "/sys/module/nvidia_peermem/version",
    "/sys/kernel/mm/memory_peers/nv_mem/version",
    "/sys/kernel/mm/memory_peers/nv_mem_nc/version",
];

pub(super) fn examine(exam: &Exam, seats: &[Seat]) {
    let machine = exam.machine;
    let gpus = exam.known(HOST, "the list of GPUs", gpu_paths(machine));
    let Some(gpus) = gpus.filter(|gpus| !gpus.is_empty() && !seats.is_empty()) else {
        return;
    };
    route(exam, gpus.len());
    // Data Direct needs both ACS and the IOMMU. Its function is the only one that mlx5_ib binds.
    let data_direct = exam.known(HOST, "the list of PCI drivers", machine.bound_to("mlx5_ib"));
    if data_direct.is_some_and(|functions| !functions.is_empty()) {
        return;
    }
    let platform = Platform::read(machine);
    let seats = seats.iter();
    let seats = Vec::from_iter(seats.filter(|seat| platform.shows(machine, &seat.path)));
    if platform.is_x86 {
        iommu(exam, &seats);
    }
    if exam.known(HOST, "the list of PCI drivers", has_guests(machine)) == Some(false) {
        acs(exam, &seats, &gpus);
    }
}

/// Going by the driver leaves out the BMC's display, guests' GPUs and any number of VFs.
fn gpu_paths(machine: &dyn Machine) -> Attempt<Vec<Vec<String>>> {
    let gpus = machine.bound_to("nvidia")?;
    gpus.iter().map(|gpu| machine.pci(gpu).path()).collect()
}

/// Whether a device is passed through, for whose isolation ACS is needed.
fn has_guests(machine: &dyn Machine) -> Attempt<bool> {
    for driver in machine.names("/sys/bus/pci/drivers")? {
        if driver.contains("vfio") && !machine.bound_to(&driver)?.is_empty() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// With ATS a card translates its own addresses, and needs the IOMMU and ACS to be on.
fn uses_ats(exam: &Exam, seat: &Seat) -> Attempt<bool> {
    exam.machine.pci(seat.address).has_ats_on()
}

fn route(exam: &Exam, gpus: usize) {
    const WHAT: &str = "the route to GPU memory";
    let text = |file| exam.known(HOST, WHAT, if_present(exam.machine.text(file)));
    if PEER_MEMORY.into_iter().any(|file| text(file) != Some(None)) {
        return;
    }
    match text(GPU_DRIVER) {
        Some(Some(version)) if !version.contains(OPEN_DRIVER) => {
            let message = "neither dma-buf nor nvidia-peermem is there";
            let version = version.lines().next().unwrap_or_default();
            exam.find(
                Finding::new(Severity::Warning, Code::NoGpuRoute, HOST, message)
                    .evidence(format!(
                        "the driver of {gpus} GPUs is not the open one: {version:?}"
                    ))
                    .evidence(format!("there is no {}", PEER_MEMORY[0]))
                    .fix("Install NVIDIA's open GPU kernel modules, which have dma-buf.")
                    .fix("Or, with NVIDIA's network driver, run `modprobe nvidia-peermem`."),
            );
        }
        Some(None) => exam.pass_over(HOST, WHAT, &format!("there is no {GPU_DRIVER}")),
        _ => {}
    }
}

fn iommu(exam: &Exam, seats: &[&Seat]) {
    let message = "the IOMMU translates between NICs and GPUs";
    let mut finding = Finding::new(Severity::Warning, Code::IommuTranslates, HOST, message);
    for seat in seats {
        let (port, address) = (seat.port, seat.address);
        let iommu = exam.known(port, "the IOMMU group", exam.machine.pci(address).iommu());
        if iommu == Some(Iommu::Translates) && !uses_ats(exam, seat).unwrap_or(false) {
            finding = finding.evidence(format!(
                "{port} ({address}) is in an IOMMU group of a DMA type"
            ));
        }
    }
    if !finding.evidence.is_empty() {
        exam.find(finding.fix("Boot with `iommu=pt`, or turn the IOMMU off in the BIOS."));
    }
}

fn acs(exam: &Exam, seats: &[&Seat], gpus: &[Vec<String>]) {
    let mut controls = HashMap::new();
    for rail in seats.chunk_by(|a, b| a.port == b.port) {
        let port = rail[0].port;
        let mut redirecting = || {
            let mut found = BTreeSet::new();
            for seat in rail {
                let mut own = Vec::new();
                for bridge in gpus.iter().flat_map(|gpu| ports_between(&seat.path, gpu)) {
                    let control = controls.entry(bridge);
                    let control = control
                        .or_insert_with(|| exam.machine.pci(bridge).acs())
                        .clone()?;
                    own.extend((control & REDIRECTS != 0).then_some((bridge, control)));
                }
                if !own.is_empty() && !uses_ats(exam, seat)? {
                    found.extend(own);
                }
            }
            Ok(found)
        };
        let found = exam.known(port, "ACS", redirecting()).unwrap_or_default();
        let Some((first, _)) = found.first() else {
            continue;
        };
        let message = format!("GPU traffic is redirected at {first}");
        let mut finding = Finding::new(Severity::Warning, Code::AcsRedirect, port, message);
        for (bridge, control) in &found {
            finding = finding.evidence(format!("the ACS control of {bridge} is {control:#06x}"));
        }
        let command = format!("setpci -s {first} ECAP_ACS+6.w=0:{REDIRECTS:x}");
        exam.find(
            finding
                .fix("Turn ACS off in the BIOS, and the IOMMU too, for which Linux turns ACS on.")
                .fix(format!(
                    "Or, after each boot and for each of these bridges: `{command}`."
                )),
        );
    }
}

/// The downstream ports that traffic between two devices passes, if a switch joins them. A path
/// has its root port first, and then an upstream and a downstream port for each switch.
fn ports_between<'a>(a: &'a [String], b: &'a [String]) -> impl Iterator<Item = &'a String> {
    let shared = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let is_joined = shared >= 2 && shared.is_multiple_of(2);
    let sides = [a, b].into_iter().filter(move |_| is_joined);
    sides.flat_map(move |path| path[shared..].iter().step_by(2))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_downstream_ports_below_the_common_switch_are_between() {
        let between = |a: &str, b: &str| {
            let [a, b] = [a, b].map(|path| Vec::from_iter(path.split(' ').map(str::to_owned)));
            Vec::from_iter(ports_between(&a, &b).cloned()).join(" ")
        };
        assert_eq!(between("r1 nic", "r2 gpu"), "");
        assert_eq!(between("r1 u1 d1 nic", "r2 u2 d2 gpu"), "");
        assert_eq!(between("r u d1 nic", "r u d2 u2 d3 gpu"), "d1 d2 d3");
        assert_eq!(between("r u d u2 d1 nic", "r u d u2 d2 gpu"), "d1 d2");
    }
}
