//! The checks of the link.

mod counters;
mod lab;
mod module;
mod state;

use roce_host::health::{Code, Health, LinkFacts, Severity};
use roce_host::machine::Simulated;
use roce_host::{Host, Selection};
use roce_sim::firmware::Port;

use crate::rig::Node;

const PORT: &str = "ens1np0";
const PCI: &str = "0000:17:00.0";

/// As root, under lockdown, and without root.
const CALLERS: [&str; 3] = ["inbox", "lockdown", "unprivileged"];
const HOUR: u64 = 3600;

/// A node that has been up for an hour.
fn node(layout: &str) -> Node {
    let node = Node::new(layout);
    node.set_uptime(HOUR);
    node
}

impl Node {
    /// Puts the first port in the condition that `sim fault` has this word for.
    fn suffers(&self, word: &str) {
        self.sim.inject_on(PCI, word.parse().unwrap()).unwrap();
    }

    fn alter_port(&self, change: impl FnOnce(&mut Port)) {
        let change = |card: &mut roce_sim::firmware::Card, port| change(&mut card.ports[port]);
        self.sim.with_card(PCI, change).unwrap();
    }

    /// Asserts that this is the only finding.
    #[track_caller]
    fn says(&self, code: Code, severity: Severity, message: &str) -> Health {
        let health = self.finds(&[(PORT, code, severity)]);
        assert_eq!(health.findings[0].message, message);
        // With a name of the greatest length.
        assert!(15 + code.word().len() + message.len() + 4 <= 80);
        health
    }

    fn link_facts(&self) -> LinkFacts {
        self.health().ports.remove(0).link
    }

    fn commands_of_health(&self) -> u64 {
        let before = self.sim.stats().unwrap().commands;
        // The count is that of one handle on the host.
        let host = Host::on(Simulated(self.sim.clone()));
        host.health(roce_host::Goal::Saved, &Selection::all())
            .unwrap();
        self.sim.stats().unwrap().commands - before
    }
}

#[test]
fn a_healthy_link_gives_no_finding_and_is_not_written_to() {
    for caller in CALLERS {
        for layout in [
            "ofed",
            "model=cx4",
            "model=cx8",
            "bond",
            "twins",
            "bluefield-dpu",
        ] {
            let node = node(&format!("{caller},{layout}"));
            let health = node.finds(&[]);
            assert!(health.ports.iter().all(|port| port.link.errors.is_some()));
            assert_eq!(node.sim.stats().unwrap().writes(), 0);
        }
    }
}

#[test]
fn each_caller_gets_the_facts_that_are_open_to_it() {
    let unread = |caller| {
        let all = node(caller).health().not_checked.into_iter();
        let mine =
            all.filter(|it| it.device == PORT && ["the signal", "the module"].contains(&&*it.what));
        Vec::from_iter(mine.map(|it| it.what))
    };
    assert_eq!(
        CALLERS.map(unread),
        [&[][..], &["the signal"], &["the signal", "the module"]]
    );
    let whole = "100G, RS FEC, 10 m active cable";
    assert_eq!(
        CALLERS.map(|caller| node(caller).link_facts().summary()),
        [whole, whole, "100G, RS FEC"]
    );
}

#[test]
fn no_serial_number_is_shown() {
    for caller in CALLERS {
        let node = node(caller);
        let serial = node
            .sim
            .with_card(PCI, |card, port| card.module_serial(port));
        let json = serde_json::to_string(&node.health()).unwrap();
        assert!(!json.contains(&serial.unwrap()));
    }
}

#[test]
fn a_restricted_bluefield_is_not_asked_what_it_would_refuse() {
    for caller in CALLERS {
        let node = node(&format!("{caller},cards=1,bluefield-restricted"));
        let health = node.finds(&[]);
        assert!(health.not_checked.iter().any(|it| it.why.contains("Arm")));
        let facts = &health.ports[0].link;
        assert_eq!((facts.speed_mbps, &facts.errors), (Some(400_000), &None));
        // The two files of hwmon.
        assert_eq!(node.commands_of_health(), 2);
    }
}

#[test]
fn a_card_that_fails_is_unknown_once_and_never_clean() {
    for fault in ["hang", "refuse-reads=ppcnt", "refuse-reads=pddr"] {
        let node = node("inbox");
        node.sim.inject_on(PCI, fault.parse().unwrap()).unwrap();
        node.finds(&[(PORT, Code::Unreadable, Severity::Unknown)]);
    }
}

#[test]
fn clearing_the_faults_ends_every_condition() {
    let node = node("inbox");
    for word in [
        "bad-signal",
        "errors",
        "flaps=9",
        "hot-card",
        "dim-module",
        "unplugged",
    ] {
        node.suffers(word);
    }
    node.sim.inject("speed-gbps=25".parse().unwrap()).unwrap();
    assert_eq!(node.health().ports[1].link.speed_mbps, Some(25_000));
    node.sim.clear_faults().unwrap();
    assert_eq!(node.finds(&[]).ports[0].link.speed_mbps, Some(100_000));
}
