//! Links that are slow by a fault, or by design.

use roce_host::health::Code::{PcieDegraded, PcieSlowSlot, Unreadable};
use roce_host::health::Severity::{Fault, Note, Unknown, Warning};
use roce_sim::Planted;

use super::*;

#[test]
fn a_narrow_link_that_limits_its_port_is_named() {
    for layout in ["", "unprivileged", "gpus"] {
        let health = node(layout, &[(CARD, "link=2x4")]).finds(&[(PORT, PcieDegraded, Fault)]);
        let finding = &health.findings[0];
        assert_eq!(finding.message, "Gen2 x4 instead of Gen4 x16: 16 Gb/s");
        assert!(finding.evidence[0].starts_with("0000:17:00.0 runs at Gen2 x4"));
    }
}

#[test]
fn a_degraded_link_that_still_carries_its_port_is_a_warning() {
    for link in ["link=3x16", "link=4x8"] {
        node("", &[(CARD, link)]).finds(&[(PORT, PcieDegraded, Warning)]);
    }
}

#[test]
fn a_slow_uplink_is_found_for_the_ports_of_its_switch() {
    let health = node("pcie-switches,cards=3", &[(UPSTREAM, "link=3x4")]).finds(&[
        (PORT, PcieDegraded, Fault),
        (NEIGHBOUR, PcieDegraded, Fault),
    ]);
    assert!(health.findings[0].evidence[0].starts_with(UPSTREAM));
    assert_eq!(health.ports[0].pcie.summary(), "Gen3 x4");
}

#[test]
fn an_older_slot_is_no_fault() {
    let slot = [(ROOT_PORT, "max=3x16")];
    node("", &slot).finds(&[]);
    let health = node("model=cx7", &slot).finds(&[(PORT, PcieSlowSlot, Note)]);
    assert_eq!(
        health.findings[0].message,
        "PCIe can carry only 126 of its 400 Gb/s"
    );
    node("", &[(ROOT_PORT, "max=1x4")]).finds(&[(PORT, PcieSlowSlot, Warning)]);
}

#[test]
fn a_degraded_link_that_is_not_the_bottleneck_is_no_fault() {
    node(
        "cards=1,pcie-switches",
        &[(ROOT_PORT, "max=3x8"), (CARD, "link=4x4")],
    )
    .finds(&[(PORT, PcieSlowSlot, Note), (PORT, PcieDegraded, Warning)]);
}

#[test]
fn an_idle_gpu_may_slow_its_own_link() {
    node("gpus", &[(GPU, "link=1x16")]).finds(&[]);
}

#[test]
fn twins_add_up_but_for_a_link_that_they_share() {
    const TWIN: &str = "0000:1a:00.0";
    let halves = [(CARD, "max=4x4"), (TWIN, "max=4x4")];
    let twins = node("cards=1,twins", &halves);
    let facts = &twins.finds(&[]).ports[0].pcie;
    assert_eq!(facts.summary(), "Gen4 x4 + Gen4 x4");
    assert_eq!(facts.bandwidth_mbps, Some(126_024));
    set(&twins, TWIN, "link=4x1");
    twins.finds(&[(PORT, PcieDegraded, Fault)]);

    let twins = node("cards=1,twins,pcie-switches", &halves);
    set(&twins, UPSTREAM, "link=4x4");
    twins.finds(&[(PORT, PcieDegraded, Fault)]);
}

#[test]
fn a_virtual_machine_is_judged_by_its_cards_own_link() {
    for layout in ["vm", "vm,pcie-switches", "arm,vm,pcie-switches"] {
        let node = node(layout, &[(CARD, "link=3x16")]);
        assert_eq!(node.finds(&[]).ports[0].pcie.summary(), "Gen3 x16");
        set(&node, CARD, "link=3x8");
        node.finds(&[(PORT, PcieDegraded, Warning)]);
        set(&node, CARD, "link=2x4");
        node.finds(&[(PORT, PcieDegraded, Fault)]);
    }
}

#[test]
fn a_hypervisor_that_is_not_qemu_is_known_by_its_flag() {
    let node = node("vm,pcie-switches", &[]);
    let vendor = format!("/sys/bus/pci/devices/{ROOT_PORT}/vendor");
    node.sim
        .plant(&vendor, Planted::File("0x15ad".into()))
        .unwrap();
    node.finds(&[]);
}

#[test]
fn a_link_that_is_not_shown_is_listed_as_not_checked() {
    let node = node("", &[]);
    let speed = format!("/sys/bus/pci/devices/{CARD}/current_link_speed");
    node.sim
        .plant(&speed, Planted::File("Unknown".into()))
        .unwrap();
    let health = node.finds(&[]);
    assert!(health.not_checked.iter().any(|it| it.what == "a PCIe link"));
    assert_eq!(health.ports[0].pcie.summary(), "unknown");
}

#[test]
fn a_card_that_has_left_the_bus_never_passes() {
    node("", &[(CARD, "silent")]).finds(&[(PORT, Unreadable, Unknown)]);
}
