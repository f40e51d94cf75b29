//! Whether a port's PCIe links run as they can, and carry what the port does.

use super::{PcieFacts, PcieHop};
use crate::model::{Code, Finding, Severity};

pub(super) fn judge(port: &str, facts: &PcieFacts, speed_mbps: Option<u32>) -> Vec<Finding> {
    let mut hops = Vec::from_iter(facts.functions.iter().flat_map(|it| &it.links));
    hops.sort_by_key(|hop| (hop.current.mbps(), &hop.device));
    hops.dedup();
    let rates = || {
        Some(Rates {
            now: facts.bandwidth_mbps?,
            best: facts.carries(PcieHop::best)?,
            port: speed_mbps?,
        })
    };
    let findings = [
        degraded(port, &hops, rates()),
        rates().and_then(|rates| slow_slot(port, &hops, rates)),
    ];
    findings.into_iter().flatten().collect()
}

/// In Mb/s: what the path carries, what it could, and what the port does.
#[derive(Clone, Copy)]
struct Rates {
    now: u32,
    best: u32,
    port: u32,
}

fn degraded(port: &str, hops: &[&PcieHop], rates: Option<Rates>) -> Option<Finding> {
    let is_degraded = |hop: &&PcieHop| hop.current.mbps() < hop.best().mbps();
    let slow = Vec::from_iter(hops.iter().copied().filter(is_degraded));
    let slowest = slow.first()?;
    let limit = rates.filter(|it| it.now < it.best.min(it.port));
    // A hidden slot may be a generation older than its card, or half as wide, by design.
    let is_hidden = slowest.bridge.is_none();
    let severity = match limit {
        None if is_hidden => return None,
        Some(rates) if !is_hidden || rates.now < rates.port / 2 => Severity::Fault,
        _ => Severity::Warning,
    };
    let mut message = format!("{} instead of {}", slowest.current, slowest.best());
    message.extend(limit.map(|rates| format!(": {} Gb/s", rates.now / 1000)));
    let mut finding = Finding::new(severity, Code::PcieDegraded, port, message);
    finding.evidence.extend(slow.iter().copied().map(describe));
    finding
        .evidence
        .extend(rates.map(|it| compare(it.now, it.port)));
    Some(match is_hidden {
        true => finding.fix("Check the card's slot on the hypervisor's host, with `lspci -vv`."),
        false => finding
            .fix("Power the node off and on, so that the link trains again.")
            .fix("Reseat the card, its riser and their cables, or try another slot.")
            .fix("Check the slot's speed and bifurcation in the BIOS."),
    })
}

fn slow_slot(port: &str, hops: &[&PcieHop], rates: Rates) -> Option<Finding> {
    let is_slow = |hop: &&&PcieHop| hop.best().mbps() < rates.port;
    (rates.best < rates.port).then(|| {
        let (best, speed) = (rates.best / 1000, rates.port / 1000);
        let message = format!("PCIe can carry only {best} of its {speed} Gb/s");
        let severity = match rates.best < rates.port / 4 {
            true => Severity::Warning,
            false => Severity::Note,
        };
        let mut finding = Finding::new(severity, Code::PcieSlowSlot, port, message);
        finding
            .evidence
            .extend(hops.iter().filter(is_slow).copied().map(describe));
        finding.fix("If jobs need the port's full speed, give the card a faster or wider slot.")
    })
}

fn describe(hop: &PcieHop) -> String {
    let (device, current, max) = (&hop.device, hop.current, hop.device_max);
    let above = match hop.bridge.as_ref().zip(hop.bridge_max) {
        Some((bridge, max)) => format!("{bridge} above it can do {max}"),
        None => "its real slot cannot be seen from here".into(),
    };
    format!("{device} runs at {current} and can do {max}; {above}")
}

fn compare(path_mbps: u32, port_mbps: u32) -> String {
    let (path, port) = (path_mbps / 1000, port_mbps / 1000);
    format!("the PCIe path carries {path} Gb/s, and the port {port} Gb/s")
}
