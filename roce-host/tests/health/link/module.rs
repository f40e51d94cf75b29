//! A module's sensors, through the register and through each kind of EEPROM.

use roce_host::health::ModuleKind;
use roce_sim::firmware::{Form, Medium, Module};

use super::Severity::{Fault, Warning};
use super::{Code, Node, node};

/// Each way to read each form. Without root or `CAP_NET_ADMIN` there is none.
fn nodes() -> impl Iterator<Item = Node> {
    let callers = ["inbox", "quirk=light-in-dbm", "lockdown", "net-admin"];
    callers.into_iter().flat_map(|caller| {
        [Form::Sfp, Form::Qsfp, Form::Osfp].map(|form| {
            let node = node(&format!("cards=1,{caller}"));
            alter(&node, |module| module.form = Some(form));
            node
        })
    })
}

fn alter(node: &Node, change: impl FnOnce(&mut Module)) {
    node.alter_port(|port| change(&mut port.phy.module));
}

#[test]
fn every_source_gives_the_same_facts() {
    for (node, lanes) in nodes().zip([1, 4, 8].into_iter().cycle()) {
        let module = node.link_facts().module.unwrap();
        assert_eq!(module.to_string(), "10 m active cable");
        assert_eq!(module.celsius.unwrap().values, [41.0]);
        let (rx, tx) = (module.rx_mw.unwrap(), module.tx_mw.unwrap());
        assert_eq!(
            (rx.values.len(), rx.values[0], tx.values[0]),
            (lanes, 0.81, 0.9)
        );
        let (alarm, warning) = (rx.alarm.unwrap(), tx.warning.unwrap());
        assert_eq!([alarm.low, alarm.high], [0.047, 3.467]);
        assert_eq!([warning.low, warning.high], [0.145, 1.585]);

        alter(&node, |module| module.medium = Medium::Optical);
        let module = node.link_facts().module.unwrap();
        assert_eq!((module.kind, module.metres), (ModuleKind::Optical, None));
    }
}

#[test]
fn a_warning_limit_gives_a_warning_and_an_alarm_a_fault() {
    for node in nodes() {
        let says = |severity, message| node.says(Code::ModuleLimits, severity, message);
        alter(&node, |module| module.tx[0] = 2000);
        says(Warning, "lane 0 sends 3.0 dBm, too high");
        alter(&node, |module| (module.tx[0], module.rx[0]) = (900, 80));
        says(Warning, "lane 0 receives -11.0 dBm, too low");
        node.suffers("dim-module");
        says(Fault, "lane 0 receives -16.4 dBm, too low");
        alter(&node, |module| (module.rx[0], module.celsius) = (800, -3));
        says(Warning, "the module is at -3 C, too low");
        node.suffers("hot-module");
        says(Fault, "the module is at 83 C, too high");
    }
}

#[test]
fn copper_dark_lanes_and_missing_limits_are_no_findings() {
    for node in nodes() {
        alter(&node, |module| {
            module.rx[1..].fill(1);
            module.tx[1..].fill(0);
        });
        node.finds(&[]);
        alter(&node, |module| {
            (module.rx_limits, module.tx_limits) = ([0; 4], [0; 4]);
            module.celsius_limits = [0; 4];
        });
        node.finds(&[]);
        alter(&node, |module| {
            (module.medium, module.metres) = (Medium::PassiveCopper, 2)
        });
        let health = node.finds(&[]);
        assert!(
            !health
                .not_checked
                .iter()
                .any(|it| it.what.contains("module"))
        );
        assert_eq!(health.ports[0].link.summary(), "100G, RS FEC, 2 m copper");
    }
}

#[test]
fn a_healthy_port_takes_few_firmware_commands() {
    let node = node("cards=1");
    // The driver takes 28 for its DCB settings, and the link and its module take 9.
    assert_eq!(node.commands_of_health(), 40);
    alter(&node, |module| module.medium = Medium::PassiveCopper);
    assert_eq!(node.commands_of_health(), 38);
}
