//! The link's state, its card's temperature and the driver's health.

use roce_host::health::Fec;
use roce_sim::Planted;
use roce_sim::firmware::Reporter;

use super::Severity::{Fault, Note, Warning};
use super::{CALLERS, Code, HOUR, Node, PORT, node};

fn plant(node: &Node, netdev: &str, file: &str, text: &str) {
    let path = format!("/sys/class/net/{netdev}/{file}");
    node.sim.plant(&path, Planted::File(text.into())).unwrap();
}

#[test]
fn a_link_that_is_down_has_firmwares_reason() {
    for caller in CALLERS {
        for (word, message) in [
            ("unplugged", "no cable"),
            ("no-link=2", "negotiation fails"),
            ("no-link=5", "link training fails"),
            ("no-link=13", "the ends differ in FEC or lanes"),
            ("no-link=15", "bad signal integrity"),
            ("no-link=23", "an error inside the card"),
            ("no-link=1027", "the module is faulty"),
            ("no-link=1029", "unsupported or faulty cable"),
            ("no-link=1030", "the module overheated"),
            ("no-link=1032", "the module lacks power"),
            ("no-link=1023", "no carrier"),
        ] {
            let node = node(caller);
            node.suffers(word);
            node.says(Code::LinkDown, Fault, message);
        }
    }
}

#[test]
fn only_registers_have_the_reasons_that_the_driver_drops() {
    for (caller, message) in CALLERS
        .into_iter()
        .zip(["no signal", "no carrier", "no carrier"])
    {
        let node = node(caller);
        node.suffers("no-link=57");
        node.says(Code::LinkDown, Fault, message);
    }
}

#[test]
fn a_dead_link_is_one_finding_whatever_led_to_it() {
    let node = node("twins");
    node.health();
    for word in ["errors", "flaps=9", "dim-module", "no-link=57"] {
        node.suffers(word);
    }
    let health = node.says(Code::LinkDown, Fault, "no signal");
    assert!(health.findings[0].evidence[1].contains("receives -16.4 dBm, -1.0 dBm"));
    assert_eq!(health.ports[0].link.summary(), "down: no signal");
}

#[test]
fn an_interface_that_is_taken_down_is_not_blamed_on_the_cable() {
    for caller in CALLERS {
        let node = node(caller);
        node.alter_port(|port| port.link.disabled = true);
        plant(&node, PORT, "flags", "0x1002");
        let message = "the interface is administratively down";
        node.says(Code::LinkDown, Fault, message);
    }
}

#[test]
fn a_member_that_its_bond_does_not_use_is_down() {
    for caller in CALLERS {
        let (node, member) = (node(&format!("{caller},bond")), "ens1f1np1");
        let lacp = "bonding_slave/ad_actor_oper_port_state";
        plant(&node, member, lacp, "61");
        node.finds(&[]);
        plant(&node, member, lacp, "13");
        node.finds(&[(member, Code::LinkDown, Fault)]);
    }
}

#[test]
fn the_speed_and_the_fec_are_facts() {
    for caller in CALLERS {
        for (mode, fec) in [(0, Fec::Off), (1, Fec::BaseR), (7, Fec::Rs), (9, Fec::LlRs)] {
            let node = node(caller);
            node.suffers("speed-gbps=25");
            node.alter_port(|port| port.phy.fec = mode);
            let facts = node.link_facts();
            assert_eq!((facts.speed_mbps, facts.fec), (Some(25_000), Some(fec)));
        }
    }
    // The driver has no name for this one.
    let node = node("inbox");
    node.alter_port(|port| port.phy.fec = 6);
    assert_eq!(node.link_facts().fec, Some(Fec::Rs));
}

#[test]
fn firmwares_complaint_about_a_live_link_needs_registers() {
    let [root, locked, user] = CALLERS.map(node);
    for node in [&root, &locked, &user] {
        node.suffers("bad-signal");
    }
    let health = root.says(Code::BadSignal, Warning, "bad signal integrity");
    assert!(health.findings[0].evidence[0].contains("15, \"Bad signal integrity\""));
    locked.finds(&[]);
    user.finds(&[]);
}

#[test]
fn a_complaint_with_few_errors_or_no_content_is_forgiven() {
    for status in [15, 128, 1023] {
        let node = node("inbox");
        node.alter_port(|port| port.phy.status = status);
        node.finds(&[]);
    }
    let node = node("inbox");
    node.alter_port(|port| port.phy.status = 34);
    node.says(Code::BadSignal, Warning, "the speed was lowered");
}

#[test]
fn a_card_is_hot_from_its_own_limit_on() {
    for caller in CALLERS {
        let node = node(caller);
        for (celsius, limit) in [(104, 105), (120, 0), (-5, 105)] {
            node.alter_port(|port| {
                (port.phy.celsius, port.phy.critical_celsius) = (celsius, limit)
            });
            let read = node.finds(&[]).ports[0].link.temperature.unwrap();
            assert_eq!(read.celsius, f64::from(celsius));
        }
        node.suffers("hot-card");
        node.says(Code::CardHot, Fault, "the card is at 107 C");
    }
}

#[test]
fn a_reporter_in_error_is_a_fault_only_if_it_is_fatal() {
    for caller in CALLERS {
        for (name, severity, message) in [
            ("fw_fatal", Fault, "firmware has had a fatal error"),
            ("fw", Warning, "reporter fw is in error"),
            ("tx", Warning, "reporter tx is in error"),
        ] {
            let node = node(caller);
            node.suffers(&format!("reporter-error={name}"));
            node.says(Code::DriverFault, severity, message);
        }
    }
}

#[test]
fn a_reporters_old_errors_are_a_note_and_new_ones_a_warning() {
    for caller in CALLERS {
        let node = node(caller);
        let count = |errors| {
            node.alter_port(|port| {
                port.counters.reports[Reporter::FwFatal as usize].errors = errors
            });
        };
        count(2);
        let old = "reporter fw_fatal had 2 errors earlier";
        node.says(Code::DriverFault, Note, old);
        count(3);
        node.set_uptime(HOUR + 600);
        let new = "reporter fw_fatal had 1 error in 10 min";
        node.says(Code::DriverFault, Warning, new);
    }
}
