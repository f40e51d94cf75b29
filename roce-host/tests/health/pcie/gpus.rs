//! ACS, the IOMMU and the route to GPU memory.

use roce_host::health::Code::{AcsRedirect, IommuTranslates, NoGpuRoute};
use roce_host::health::Severity::Warning;
use roce_sim::Planted;

use super::*;

const ACS_ON: (&str, &str) = (CARD_PORT, "acs=1d");

#[test]
fn a_redirect_on_either_side_of_the_switch_is_found() {
    for control in ["acs=1d", "acs=4", "acs=8"] {
        let health = node("gpus", &[(CARD_PORT, control)]).finds(&[(PORT, AcsRedirect, Warning)]);
        assert_eq!(
            health.findings[0].message,
            "GPU traffic is redirected at 0000:05:00.0"
        );
    }
    node("gpus,cards=3", &[(GPU_PORT, "acs=1d")]).finds(&[
        (PORT, AcsRedirect, Warning),
        (NEIGHBOUR, AcsRedirect, Warning),
    ]);
}

#[test]
fn acs_that_is_harmless_or_needed_is_no_finding() {
    for (layout, conditions) in [
        ("gpus", &[(CARD_PORT, "acs=1")][..]),
        ("gpus", &[(ROOT_PORT, "acs=1d")]),
        ("pcie-switches", &[ACS_ON]),
        ("gpus,vm", &[ACS_ON]),
        ("gpus", &[ACS_ON, (GPU, "passed-through")]),
        ("gpus", &[ACS_ON, (CARD, "ats")]),
        ("gpus,data-direct", &[ACS_ON]),
    ] {
        node(layout, conditions).finds(&[]);
    }
}

#[test]
fn without_root_acs_is_listed_as_not_checked() {
    let is_listed = |layout| {
        let health = node(layout, &[ACS_ON]).finds(&[]);
        health
            .not_checked
            .iter()
            .any(|it| it.what == "ACS" && it.why.contains("root"))
    };
    assert!(is_listed("gpus,unprivileged"));
    assert!(!is_listed("pcie-switches,unprivileged"));
}

#[test]
fn an_iommu_that_translates_is_found_once() {
    for layout in ["gpus,iommu=on", "gpus,iommu=on,unprivileged"] {
        let health = Node::new(layout).finds(&[("host", IommuTranslates, Warning)]);
        assert_eq!(health.findings[0].evidence.len(), 2);
    }
}

#[test]
fn an_iommu_that_is_harmless_or_needed_is_no_finding() {
    for layout in ["", "gpus,vm", "gpus,arm", "gpus,data-direct"] {
        Node::new(&format!("iommu=on,{layout}")).finds(&[]);
    }
    node("cards=1,gpus,iommu=on", &[(CARD, "ats")]).finds(&[]);
}

#[test]
fn gpus_need_dma_buf_or_a_peer_memory_module() {
    for layout in ["gpus=no-route", "gpus=no-route,vm"] {
        let node = Node::new(layout);
        node.finds(&[("host", NoGpuRoute, Warning)]);
        let older_module = "/sys/kernel/mm/memory_peers/nv_mem/version";
        node.sim
            .plant(older_module, Planted::File("1.3".into()))
            .unwrap();
        node.finds(&[]);
    }
}

#[test]
fn a_guests_gpu_needs_no_route_on_its_host() {
    node("cards=1,gpus=no-route,iommu=on", &[(GPU, "passed-through")]).finds(&[]);
}
