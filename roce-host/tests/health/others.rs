//! The commands that use the same rules.

use crate::rails::LOSSLESS;
use crate::rig::Node;

fn with_a_dead_rail() -> Node {
    let node = Node::new("");
    node.follow(LOSSLESS);
    node.sim.set_link("0000:1a:00.0", false).unwrap();
    node
}

#[track_caller]
fn assert_says((status, text): (i32, String), expected: i32, part: &str) {
    assert!(
        status == expected && text.contains(part),
        "{status}: {text}"
    );
}

#[test]
fn the_metrics_and_the_report_have_its_findings() {
    assert_says(Node::new("").run("metrics", &[]), 0, "roce_host_fit 1");
    let node = with_a_dead_rail();
    assert_says(node.run("metrics", &[]), 0, "roce_host_fit 0");
    let sample =
        r#"roce_host_health_findings{device="ens2np0",code="link-down",severity="fault"} 1"#;
    assert_says(node.run("metrics", &[]), 0, sample);
    assert_says(
        node.run("report --for 1ms", &[]),
        0,
        "### fault: ens2np0: link-down",
    );
}

#[test]
fn diagnose_names_what_no_counter_shows() {
    type Mishap = fn(&Node);
    let cases: [(Mishap, i32, &str); 6] = [
        (|_| {}, 0, "No finding"),
        (
            |node| node.sim.set_link("0000:1a:00.0", false).unwrap(),
            1,
            "fault: ens2np0: link-down",
        ),
        (
            |node| node.edit("ens2np0", "mtu=4200"),
            1,
            "fault: ens2np0: port-differs",
        ),
        (
            |node| node.put("/etc/nccl.conf", "NCCL_IB_TC=106\nNCCL_IB_GID_INDEX=2\n"),
            1,
            "wrong-gid",
        ),
        (
            |node| drop(node.run("sim pcie 0000:1a:00.0 link=3x2", &[])),
            1,
            "fault: ens2np0: pcie-degraded",
        ),
        (
            |node| {
                for (name, host) in [("ens1np0", 1), ("ens2np0", 2)] {
                    node.sim
                        .set_address(name, Some([10, 9, 9, host].into()))
                        .unwrap();
                }
            },
            0,
            "warning: ens2np0: shared-subnet",
        ),
    ];
    for (cause, status, part) in cases {
        let node = Node::new("cards=8");
        node.run("sim traffic healthy", &[]);
        cause(&node);
        assert_says(node.run("diagnose --for 200ms", &[]), status, part);
    }
}

#[test]
fn a_fleet_hears_of_its_hosts_faults_and_checks_what_its_profile_expects() {
    let node = with_a_dead_rail();
    node.run("snapshot -o bad.json", &[]);
    node.sim.set_link("0000:1a:00.0", true).unwrap();
    node.run("snapshot -o good.json", &[]);
    assert_says(node.run("fleet good.json bad.json", &[]), 1, "link-down: ");
    assert_says(
        node.run("fleet good.json --profile lossless", &[]),
        0,
        "1 matching",
    );
    let with = |file, set| {
        node.run(
            &format!("fleet {file}.json --profile lossless --set {set}"),
            &[],
        )
    };
    assert_says(with("bad", "waive=link-down"), 0, "1 matching");
    assert_says(with("good", "expect.ports=2"), 0, "1 matching");
    assert_says(with("good", "expect.ports=3"), 1, "2 of 3 expected ports");
    assert_says(with("good", "expect.speed=200"), 1, "100 Gbit/s, not 200");
    assert_says(
        with("good", "expect.firmware=22.44.*"),
        1,
        "it runs 22.43.2026",
    );
}

#[test]
fn what_is_not_known_is_clean_to_neither_diagnose_nor_fleet() {
    let node = Node::new("");
    node.run("sim traffic healthy", &[]);
    node.run("sim fault refuse-reads=PDDR", &[]);
    assert_says(node.run("diagnose --for 100ms", &[]), 2, "unknown: ");
    node.run("snapshot -o node.json", &[]);
    assert_says(
        node.run("fleet node.json --profile lossless", &[]),
        2,
        "unreadable: ",
    );
}
