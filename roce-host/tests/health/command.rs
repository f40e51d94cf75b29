//! Exit statuses, the one line, and the deadline.

use std::sync::{Mutex, mpsc};
use std::time::Duration;

use roce_host::health::{Code, Verdict};
use roce_host::{Goal, Selection};

use crate::rig::Node;
use crate::sabotage::{Fate, sabotaged};

fn brief(node: &Node, options: &str) -> (i32, String) {
    node.run(&format!("health --deadline 10m --brief {options}"), &[])
}

#[test]
fn the_status_and_the_line_tell_the_verdict() {
    let node = Node::new("");
    assert_eq!(brief(&node, "--strict"), (0, "fit: 2 rails\n".into()));
    node.edit("ens2np0", "mtu=9000");
    let warning = "ens2np0: port-differs: mtu is 9000, not 1500\n";
    assert_eq!(
        brief(&node, ""),
        (0, format!("fit: 2 rails, with a warning: {warning}"))
    );
    assert_eq!(brief(&node, "--strict"), (1, warning.into()));
    node.sim.set_link("0000:17:00.0", false).unwrap();
    let (status, line) = brief(&node, "");
    assert!(
        status == 1
            && line.starts_with("ens1np0: link-down: ")
            && line.ends_with(" (and 1 more)\n"),
        "{line}"
    );
    let (status, line) = brief(&node, "-d eth\u{1b}9");
    assert!(
        status == 2
            && line.starts_with("host: unreadable: no ConnectX")
            && !line.contains('\u{1b}'),
        "{line}"
    );

    let (_, json) = node.run("health --deadline 10m --json", &[]);
    let json: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!(
        [&json["verdict"], &json["findings"][0]["code"]],
        ["unfit", "link-down"]
    );
}

#[test]
fn the_caller_s_environment_counts() {
    let node = Node::new("cards=1");
    let (status, text) = node.run("health --deadline 10m", &[("NCCL_IB_GID_INDEX", "2")]);
    assert!(
        status == 1 && text.contains("NCCL_IB_GID_INDEX=2 in the environment"),
        "{text}"
    );
}

#[test]
fn it_writes_to_no_device() {
    let node = Node::new("ofed,dual-port,vfs=1");
    node.follow(crate::rails::LOSSLESS);
    let state = || {
        (
            node.sim.stats().unwrap().writes(),
            node.sim.state().unwrap().settings,
        )
    };
    let before = state();
    node.finds(&[]);
    assert_eq!(state(), before);
}

#[test]
fn a_read_that_never_returns_leaves_the_verdict_unknown() {
    let node = Node::new("");
    let (release, held) = mpsc::channel::<()>();
    let held = Mutex::new(held);
    let host = sabotaged(&node.sim, move |_| {
        _ = held.lock().unwrap().recv();
        Fate::Pass
    });
    let health = host.health_within(Goal::Saved, &Selection::all(), Duration::from_millis(20));
    let health = health.unwrap();
    assert_eq!(
        (health.verdict(), health.findings[0].code),
        (Verdict::Unknown, Code::NoAnswer)
    );
    // No further thread joins the one that waits.
    let again = host.health_within(Goal::Saved, &Selection::all(), Duration::MAX);
    assert_eq!(again.unwrap().verdict(), Verdict::Unknown);
    drop(release);
}

#[test]
fn no_failed_read_hides_a_fault_behind_a_verdict_of_fit() {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
    let faults: [fn(&Node); 3] = [
        |node| node.sim.set_link("0000:1a:00.0", false).unwrap(),
        |node| node.put("/etc/nccl.conf", "NCCL_IB_TC=106\nNCCL_IB_GID_INDEX=2\n"),
        |node| node.edit("ens2np0", "pfc=4"),
    ];
    for fault in faults {
        let node = Node::new("");
        node.follow(crate::rails::LOSSLESS);
        fault(&node);
        for at in 0.. {
            let count = Arc::new(AtomicUsize::new(0));
            let seen = count.clone();
            let host = sabotaged(&node.sim, move |_| {
                if seen.fetch_add(1, Relaxed) == at {
                    Fate::Fail
                } else {
                    Fate::Pass
                }
            });
            let health =
                host.health_within(Goal::Saved, &Selection::all(), Duration::from_secs(600));
            assert!(
                health.is_err() || health.unwrap().verdict() >= Verdict::Unknown,
                "read {at}"
            );
            if count.load(Relaxed) <= at {
                assert!(at > 100);
                break;
            }
        }
    }
}
