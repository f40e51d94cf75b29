//! The errors that AER counts.

use roce_host::health::Code::PcieErrors;
use roce_host::health::Severity::{Fault, Note, Warning};

use super::*;

#[test]
fn errors_of_unknown_age_are_a_note() {
    for errors in ["correctable=900", "nonfatal=1", "fatal=1"] {
        node("", &[(CARD, errors)]).finds(&[(PORT, PcieErrors, Note)]);
    }
}

#[test]
fn new_errors_count_for_an_hour() {
    for (errors, severity) in [
        ("correctable=2", Warning),
        ("nonfatal=2", Warning),
        ("fatal=2", Fault),
    ] {
        let node = Node::new("");
        node.set_uptime(10_000);
        node.finds(&[]);
        set(&node, ROOT_PORT, errors);
        node.set_uptime(10_600);
        let health = node.finds(&[(PORT, PcieErrors, severity)]);
        assert!(health.findings[0].evidence[0].ends_with("rose by 2 in 600 s"));
        node.set_uptime(13_000);
        node.finds(&[(PORT, PcieErrors, severity)]);
        node.set_uptime(14_000);
        node.finds(&[(PORT, PcieErrors, Note)]);
    }
}

#[test]
fn a_switchs_errors_count_for_its_ports_and_a_gpus_for_none() {
    let node = node("gpus,cards=3", &[(CARD, "correctable=1")]);
    node.health();
    set(&node, UPSTREAM, "fatal=1");
    set(&node, "0000:07:00.2", "fatal=1");
    let health = node.finds(&[(PORT, PcieErrors, Fault), (NEIGHBOUR, PcieErrors, Fault)]);
    assert_eq!(
        health.findings[0].message,
        "0000:04:00.0 has new fatal errors"
    );
}
