//! Which ports count, and the ones that are gone.

use roce_host::health::Code::*;
use roce_host::health::Severity::*;
use roce_host::health::Verdict;
use roce_host::{Goal, Profile, Selection};
use roce_sim::{Model, Quirk};

use crate::rig::Node;

pub const LOSSLESS: &str = "preset = 'lossless'\n";

fn rails(node: &Node) -> Vec<String> {
    let ports = node.health().ports.into_iter();
    ports
        .filter(|port| port.is_rail)
        .map(|port| port.name)
        .collect()
}

fn never_cabled(node: &Node, name: &str, pci: &str) {
    node.sim.set_address(name, None).unwrap();
    node.sim.set_link(pci, false).unwrap();
}

#[test]
fn the_healthy_form_of_every_layout_has_no_finding() {
    let layouts = "inbox ofed linux-7 cards=1 cards=8 dual-port bond twins dual-port,twins soft-bond management-bond \
        diskless vfs=2 sfs=2 switchdev,vfs=2 multiport-eswitch,vfs=1 bluefield-nic bluefield-dpu bluefield-restricted \
        infiniband other-vendor lockdown unprivileged net-admin firmware-dcbx lldpad stale-driver";
    let models = Model::ALL.map(|model| format!("model={model:?}"));
    let quirks = Quirk::ALL
        .iter()
        .map(|quirk| format!("dual-port,quirk={}", quirk.word()));
    for layout in layouts
        .split_whitespace()
        .map(String::from)
        .chain(models)
        .chain(quirks)
    {
        let node = Node::new(&layout);
        assert_eq!(node.health().findings, [], "{layout}");
        // Where the preset can be applied and all of it read back, that changes nothing.
        let (status, _) = node.run("apply lossless --vfs --set mtu=9000", &[]);
        if status == 0 && node.run("diff", &[]).0 == 0 {
            assert_eq!(node.health().findings, [], "{layout}, set up");
        }
    }
}

#[test]
fn a_port_that_was_never_cabled_is_no_fault_until_something_says_that_it_should_be_up() {
    let node = Node::new("dual-port");
    never_cabled(&node, "ens1f1np1", "0000:17:00.1");
    never_cabled(&node, "ens2f1np1", "0000:1a:00.1");
    node.follow(LOSSLESS);
    node.finds(&[]);
    assert_eq!(rails(&node), ["ens1f0np0", "ens2f0np0"]);
    node.follow(&format!("{LOSSLESS}[[port]]\nname = 'ens*'\nmtu = 9000"));
    node.finds(&[]);

    let down = [
        ("ens1f1np1", LinkDown, Fault),
        ("ens2f1np1", LinkDown, Warning),
    ];
    let named = node.host.health(Goal::Saved, &Selection::of(["ens1f1np1"]));
    assert_eq!(named.unwrap().verdict(), Verdict::Unfit);
    node.follow(&format!(
        "{LOSSLESS}[[port]]\nname = 'ens1f1np1'\nmtu = 9000"
    ));
    node.finds(&down);
    node.follow(LOSSLESS);
    node.put("/sys/class/net/ens1f1np1/carrier_up_count", "1");
    node.finds(&down);
}

#[test]
fn a_dead_rail_that_has_lost_its_address_is_known_by_its_like() {
    let node = Node::new("cards=8");
    never_cabled(&node, "ens2np0", "0000:1a:00.0");
    node.finds(&[("ens2np0", LinkDown, Fault)]);
    // One of two is no majority.
    let node = Node::new("cards=2");
    never_cabled(&node, "ens2np0", "0000:1a:00.0");
    node.finds(&[]);
    node.follow(LOSSLESS);
    let doubt = ("ens2np0", LinkDown, Warning);
    node.finds(&[doubt]);
    node.follow("[expect]\nports = 2");
    node.finds(&[("host", PortMissing, Fault), doubt]);
}

#[test]
fn the_management_port_and_an_excluded_one_are_passed_over() {
    let node = Node::new("management-bond,cards=4");
    node.sim.set_link("0000:17:00.0", false).unwrap();
    node.sim.set_link("0000:20:00.0", false).unwrap();
    node.follow(&format!("{LOSSLESS}exclude = ['ens4np0']"));
    node.finds(&[]);
    assert_eq!(rails(&node), ["ens3np0"]);
    assert_eq!(rails(&Node::new("diskless,cards=1")), ["ens1np0"]);
}

#[test]
fn a_host_with_no_working_port_is_never_fit() {
    Node::new("cards=0").finds(&[("host", PortMissing, Unknown)]);
    let node = Node::new("cards=1");
    never_cabled(&node, "ens1np0", "0000:17:00.0");
    node.finds(&[("host", LinkDown, Fault)]);
}

#[test]
fn a_port_that_is_gone_is_a_fault_and_a_difference() {
    let losses: [fn(&Node); 2] = [
        |node| node.sim.remove_card("0000:1a:00.0").unwrap(),
        |node| node.sim.unbind("0000:1a:00.0").unwrap(),
    ];
    for lose in losses {
        let node = Node::new("cards=3");
        node.follow(&format!("{LOSSLESS}[expect]\nports = 3"));
        lose(&node);
        node.finds(&[("ens2np0", PortMissing, Fault)]);
        for command in ["diff", "diff lossless"] {
            assert_eq!(node.run(command, &[]).0, 1, "{command}");
        }
        assert!(node.run("metrics", &[]).1.contains("roce_host_conforms 0"));
        // It may only be late, so it fails no boot.
        assert_eq!(node.run("reapply", &[]).0, 0);
    }
}

#[test]
fn a_card_without_a_driver_counts_even_if_it_was_never_seen() {
    let node = Node::new("");
    node.sim.unbind("0000:1a:00.0").unwrap();
    node.finds(&[("0000:1a:00.0", PortMissing, Fault)]);
    let lossless = Profile::preset("lossless").unwrap();
    assert!(
        node.host
            .diff(&lossless, &Selection::all())
            .unwrap()
            .has_refusals()
    );
    node.follow(&format!("{LOSSLESS}exclude = ['0000:1a:00.0']"));
    node.finds(&[]);
}

#[test]
fn either_of_a_port_s_twin_functions_is_missed() {
    for gone in 0..2 {
        let node = Node::new("cards=1,twins");
        node.follow(LOSSLESS);
        let port = node.host.topology().unwrap().ports.remove(0);
        let function = port.functions().nth(gone).unwrap();
        node.sim.unbind(&function.pci).unwrap();
        let findings = node.health().findings;
        let first = &findings[0];
        assert_eq!((&first.device, first.code), (&function.name, PortMissing));
        assert_eq!(node.run("diff", &[]).0, 1);
    }
}

#[test]
fn a_profile_that_writes_nothing_on_ports_hides_no_missing_card() {
    for toml in ["expect.speed = 100", "nccl.tos = 106"] {
        let node = Node::new("");
        node.follow(toml);
        node.sim.unbind("0000:1a:00.0").unwrap();
        node.finds(&[("ens2np0", PortMissing, Fault)]);
    }
}

#[test]
fn a_port_that_a_guest_has_is_no_fault() {
    let node = Node::new("");
    node.follow(LOSSLESS);
    node.sim.unbind("0000:1a:00.0").unwrap();
    let vfio = roce_sim::Planted::Link("../../drivers/vfio-pci".into());
    node.sim
        .plant("/sys/bus/pci/devices/0000:1a:00.0/driver", vfio)
        .unwrap();
    node.finds(&[("ens2np0", PortMissing, Warning)]);
    assert_eq!(node.run("diff", &[]).0, 2);
}

#[test]
fn a_dead_link_counts_where_only_its_vfs_have_addresses() {
    let node = Node::new("cards=1,vfs=1");
    let vf = node.host.topology().unwrap().rdma.pop().unwrap();
    let netdev = vf.netdev.unwrap();
    never_cabled(&node, "ens1np0", "0000:17:00.0");
    node.sim.set_address(&netdev, None).unwrap();
    node.finds(&[("host", LinkDown, Fault)]);
    node.sim
        .set_address(&netdev, Some([10, 9, 9, 1].into()))
        .unwrap();
    node.finds(&[("ens1np0", LinkDown, Fault)]);
    let (status, line) = node.run(&format!("health --deadline 10m --brief -d {netdev}"), &[]);
    assert_eq!(
        (status, line),
        (1, format!("{}: link-down: the VF has no link\n", vf.name))
    );
}

#[test]
fn a_host_s_only_bond_counts_whole_though_it_is_the_management_path() {
    let node = Node::new("management-bond,cards=2");
    node.sim.set_link("0000:17:00.0", false).unwrap();
    node.finds(&[("ens1np0", LinkDown, Fault)]);
}

#[test]
fn a_profile_for_one_port_hides_no_other_card_without_a_driver() {
    let node = Node::new("cards=4");
    assert_eq!(node.run("apply lossless -d ens1np0", &[]).0, 0);
    node.sim.unbind("0000:20:00.0").unwrap();
    assert_eq!(node.health().findings[0].code, PortMissing);
    assert_eq!(node.run("diff", &[]).0, 0);
}

#[test]
fn a_port_that_is_gone_is_missed_when_it_is_named_or_in_a_snapshot() {
    let node = Node::new("cards=3");
    let snapshot = node.host.snapshot(&Selection::all()).unwrap();
    node.sim.remove_card("0000:1a:00.0").unwrap();
    let first = |goal: Goal, names: &[&str]| {
        let long = std::time::Duration::from_secs(600);
        let health = node
            .host
            .health_within(goal, &Selection::of(names.iter().copied()), long);
        let first = health.unwrap().findings.into_iter().next();
        first.map(|it| (it.device, it.code, it.severity))
    };
    let gone = Some(("ens2np0".into(), PortMissing, Fault));
    assert_eq!(first(Goal::Snapshot(&snapshot), &[]), gone);

    node.follow(LOSSLESS);
    node.sim.unbind("0000:1d:00.0").unwrap();
    let gone = Some(("ens3np0".into(), PortMissing, Fault));
    assert_eq!(first(Goal::Saved, &["ens3np0"]), gone);
    assert_eq!(first(Goal::Saved, &["ens1np0", "ens3np0"]), gone);
    assert_eq!(first(Goal::Saved, &["ens1np0"]), None);
    assert_eq!(node.run("health -d ens9np0", &[]).0, 2);
}
