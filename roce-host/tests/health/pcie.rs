//! The checks of PCIe and the GPUs.

mod bandwidth;
mod errors;
mod gpus;
mod lab;

use std::path::Path;

use roce_host::Selection;
use roce_host::health::Iommu;

use crate::rig::Node;

/// The first card, and its port.
const CARD: &str = "0000:17:00.0";
const PORT: &str = "ens1np0";
/// The port of the second card, which shares any switch with the first.
const NEIGHBOUR: &str = "ens2np0";
/// What is above the first card, and beside it.
const ROOT_PORT: &str = "0000:00:01.0";
const UPSTREAM: &str = "0000:04:00.0";
const CARD_PORT: &str = "0000:05:00.0";
const GPU_PORT: &str = "0000:06:00.0";
const GPU: &str = "0000:07:00.0";

fn set(node: &Node, pci: &str, condition: &str) {
    node.sim.set_pcie(pci, condition.parse().unwrap()).unwrap();
}

fn node(layout: &str, conditions: &[(&str, &str)]) -> Node {
    let node = Node::new(layout);
    for (pci, condition) in conditions {
        set(&node, pci, condition);
    }
    node
}

#[test]
fn healthy_boards_have_no_finding() {
    for board in [
        "",
        "pcie-switches",
        "gpus",
        "gpus=peermem,iommu=pt",
        "iommu=on",
    ] {
        for kind in [
            "",
            "vm",
            "arm,vm",
            "unprivileged",
            "twins",
            "dual-port,vfs=2",
        ] {
            Node::new(&format!("{board},{kind}")).finds(&[]);
        }
    }
    for model in ["cx4", "cx5", "cx7", "cx8", "bf2", "bf3"] {
        Node::new(&format!("gpus,model={model}")).finds(&[]);
    }
}

#[test]
fn the_facts_hold_the_whole_path() {
    let health = node("gpus,iommu=pt", &[(CARD_PORT, "max=4x8")]).finds(&[]);
    let facts = &health.ports[0].pcie;
    let hop = |device, bridge, current, device_max, bridge_max| {
        let link =
            |(generation, width)| serde_json::json!({"generation": generation, "width": width});
        serde_json::json!({
            "device": device, "bridge": bridge, "current": link(current),
            "device_max": link(device_max), "bridge_max": link(bridge_max),
        })
    };
    let links = [
        hop(UPSTREAM, ROOT_PORT, (6, 16), (6, 16), (6, 16)),
        hop(CARD, CARD_PORT, (4, 8), (4, 16), (4, 8)),
    ];
    let expected = serde_json::json!({
        "functions": [{
            "address": CARD, "links": links, "max_read_request": 512, "relaxed_ordering": true,
            "iommu": "passes-through",
        }],
        "bandwidth_mbps": 126_024,
    });
    assert_eq!(serde_json::to_value(facts).unwrap(), expected);
    assert_eq!(facts.summary(), "Gen4 x8");
}

#[test]
fn without_root_only_configuration_space_is_missing() {
    let health = Node::new("unprivileged").finds(&[]);
    let (facts, function) = (&health.ports[0].pcie, &health.ports[0].pcie.functions[0]);
    assert_eq!(facts.summary(), "Gen4 x16");
    assert_eq!(
        (function.max_read_request, function.relaxed_ordering),
        (None, None)
    );
    assert_eq!(function.iommu, Some(Iommu::Off));
}

#[test]
fn an_unbound_port_stays_on_the_bus_and_comes_back() {
    for layout in ["cards=1,dual-port,vfs=1", "cards=1,bond"] {
        let node = Node::new(layout);
        let ports = || {
            node.host
                .snapshot(&Selection::all())
                .map(|_| node.host.topology().unwrap().ports.len())
        };
        let folder = Path::new("/sys/bus/pci/devices").join(CARD);
        node.sim.unbind(CARD).unwrap();
        assert_eq!(ports().unwrap(), 1);
        assert_eq!(node.sim.read(&folder.join("vendor")).unwrap(), b"0x15b3\n");
        assert!(node.sim.read_link(&folder.join("driver")).is_err());
        node.sim.bind(CARD).unwrap();
        assert_eq!(ports().unwrap(), 2);
        assert!(node.sim.bind(CARD).is_err());
    }
}
