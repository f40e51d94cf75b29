//! The real driver on the firmware model, beside `ethtool` and `mstlink`.

use std::time::Duration;

use roce_host::health::{Fec, Gauge, LinkFacts};
use roce_lab::{Lab, Options};
use roce_sim::firmware::{Form, Reporter};
use roce_sim::{Condition, Fault};

use super::Severity::{Fault as Grave, Warning};
use super::{Code, HOUR, Health, Severity};

const ROOT: &str = "";
const USER: &str = "setpriv --reuid user --regid user --clear-groups";
/// It has no registers, as under lockdown, but may read the module.
const NET_ADMIN: &str = "setpriv --reuid user --regid user --clear-groups \
    --inh-caps +net_admin --ambient-caps +net_admin";

/// Runs as if the guest had been up for this many seconds longer.
fn health(lab: &Lab, caller: &str, later: u64) -> Health {
    let line = format!(
        "unshare -fT --boottime {later} {caller} roce-host health -d eth0 --json --deadline 5m"
    );
    let output = lab.run(&line);
    serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

/// Asserts that these are all findings on the link.
#[track_caller]
fn finds(lab: &Lab, caller: &str, later: u64, expected: &[(Code, Severity)]) -> LinkFacts {
    let mut health = health(lab, caller, later);
    let is_of_link = |code| (Code::DriverFault..=Code::CardHot).contains(&code);
    let found = health.findings.iter().map(|it| (it.code, it.severity));
    let mut found = Vec::from_iter(found.filter(|it| is_of_link(it.0) || it.0 == Code::Unreadable));
    found.sort();
    assert_eq!(found, expected, "{caller}: {health:#?}");
    health.ports.remove(0).link
}

/// What a tool printed, as `name : value` without colours.
struct Table(String);

impl Table {
    fn of(lab: &Lab, line: &str) -> Self {
        Self(lab.ok(&format!(r"({line}) | sed 's/\x1b\[[0-9;]*m//g'")))
    }

    #[track_caller]
    fn text(&self, name: &str) -> &str {
        let mut rows = self.0.lines().filter_map(|line| line.split_once(':'));
        let row = rows.find(|row| row.0.trim() == name);
        row.unwrap_or_else(|| panic!("no {name} in\n{}", self.0))
            .1
            .trim()
    }

    #[track_caller]
    fn numbers(&self, name: &str) -> Vec<f64> {
        let text = self.text(name).replace("..", " ");
        let words = text.split([' ', ',', '[', ']']);
        let bare = words.map(|word| word.trim_end_matches(|c: char| c.is_alphabetic() || c == '/'));
        bare.filter_map(|word| word.parse().ok()).collect()
    }

    #[track_caller]
    fn has(&self, name: &str, ours: f64) {
        assert_eq!(self.numbers(name)[0], ours, "{name}");
    }
}

fn equals_ethtool(lab: &Lab, all: &[LinkFacts]) {
    let theirs = Table::of(
        lab,
        "ethtool eth0; ethtool -S eth0; ethtool -I --show-fec eth0",
    );
    for facts in all {
        let errors = facts.errors.as_ref().unwrap();
        theirs.has("Speed", facts.speed_mbps.unwrap().into());
        theirs.has("rx_pcs_symbol_err_phy", errors.uncorrected_bits as f64);
        theirs.has("rx_corrected_bits_phy", errors.corrected_bits as f64);
        theirs.has(
            "uncorrectable_blocks",
            errors.uncorrectable_blocks.unwrap() as f64,
        );
        theirs.has("link_down_events_phy", facts.drops.unwrap() as f64);
        assert_eq!(
            (facts.fec, theirs.text("Active FEC encoding")),
            (Some(Fec::Rs), "RS")
        );
    }
}

fn module_equals_ethtool(lab: &Lab, later: u64, form: Form, receive: &str) {
    lab.card(0, |card| card.ports[0].phy.module.form = Some(form));
    let theirs = Table::of(lab, "ethtool -m eth0");
    let [ours, same] =
        [ROOT, NET_ADMIN].map(|it| health(lab, it, later).ports.remove(0).link.module);
    assert_eq!(ours, same);
    let ours = ours.unwrap();
    let [celsius, rx, tx] = [ours.celsius, ours.rx_mw, ours.tx_mw].map(Option::unwrap);
    theirs.has("Module temperature", celsius.values[0]);
    for (lane, &value) in rx.values.iter().enumerate() {
        theirs.has(&receive.replace('#', &(lane + 1).to_string()), value);
    }
    for (name, gauge) in [
        ("Module temperature", celsius),
        ("Laser rx power", rx),
        ("Laser output power", tx),
    ] {
        for (level, limits) in [("alarm", gauge.alarm), ("warning", gauge.warning)] {
            theirs.has(
                &format!("{name} low {level} threshold"),
                limits.unwrap().low,
            );
            theirs.has(
                &format!("{name} high {level} threshold"),
                limits.unwrap().high,
            );
        }
    }
}

fn equals_mstlink(lab: &Lab, facts: &LinkFacts) {
    let before = lab.statistics(0, 0);
    let theirs = Table::of(lab, "mstlink -d 01:00.0 -m -c -e");
    println!("mstlink: {:?}", lab.statistics(0, 0) - before);
    let (errors, module) = (
        facts.errors.as_ref().unwrap(),
        facts.module.as_ref().unwrap(),
    );
    let status = facts.status.as_ref().unwrap();
    theirs.has("Speed", f64::from(facts.speed_mbps.unwrap()) / 1000.0);
    theirs.has("Status Opcode", status.opcode.unwrap().into());
    assert_eq!(
        status.message.as_deref(),
        Some(theirs.text("Recommendation"))
    );
    theirs.has(
        "Effective Physical Errors",
        errors.effective_errors.unwrap() as f64,
    );
    theirs.has("Link Down Counter", facts.drops.unwrap() as f64);
    theirs.has("Transfer Distance [m]", module.metres.unwrap());
    // Its rates have one digit, and were read a little later.
    for (name, rate) in [
        ("Raw Physical BER", errors.raw_rate()),
        ("Effective Physical BER", errors.effective_rate()),
    ] {
        let ratio = theirs.numbers(name)[0] / rate.unwrap();
        assert!((0.9..1.1).contains(&ratio), "{name}: {ratio}");
    }
    let dbm: fn(f64) -> f64 = |milliwatts| 10.0 * milliwatts.log10();
    for (name, gauge, unit) in [
        ("Temperature [C]", &module.celsius, (|it| it) as fn(_) -> _),
        ("Rx Power Current [dBm]", &module.rx_mw, dbm),
        ("Tx Power Current [dBm]", &module.tx_mw, dbm),
    ] {
        let Gauge { values, alarm, .. } = gauge.clone().unwrap();
        let ours = [values, vec![alarm.unwrap().low, alarm.unwrap().high]].concat();
        let rounded = ours
            .into_iter()
            .map(|it| (unit(it) * 1000.0).round() / 1000.0);
        assert_eq!(Vec::from_iter(rounded), theirs.numbers(name), "{name}");
    }
}

fn suffer(lab: &Lab, condition: Condition) {
    lab.card(0, |card| card.set_condition(0, condition));
}

fn wait_until(lab: &Lab, condition: &str) {
    let line = format!("until {condition}; do sleep 0.1; done");
    let status = lab.run_within(&line, Duration::from_secs(20)).status;
    assert_eq!(status, 0, "{condition}");
}

fn a_healthy_link_is_cheap_to_check(lab: &Lab) {
    let before = lab.statistics(0, 0);
    let facts = finds(lab, ROOT, HOUR, &[]);
    let cost = lab.statistics(0, 0) - before;
    println!("as root: {cost:?}");
    assert_eq!(cost.writes, 0);
    let names = Vec::from_iter(facts.reporters.iter().map(|it| &*it.name));
    assert_eq!(names, ["fw", "fw_fatal", "vnic", "tx", "rx"]);

    let before = lab.statistics(0, 0);
    let theirs = finds(lab, USER, HOUR, &[]);
    println!("as a user: {:?}", lab.statistics(0, 0) - before);
    assert_eq!(theirs.reporters, facts.reporters);
    assert_eq!(theirs.temperature.unwrap(), facts.temperature.unwrap());
}

fn a_bad_cable_is_found(lab: &Lab) {
    for condition in [Condition::Errors, Condition::BadSignal, Condition::Flaps(2)] {
        suffer(lab, condition);
    }
    let (errors, flaps) = ((Code::LinkErrors, Grave), (Code::LinkFlaps, Warning));
    let user = finds(lab, USER, HOUR + 600, &[errors, flaps]);
    let root = finds(
        lab,
        ROOT,
        HOUR + 600,
        &[(Code::BadSignal, Warning), errors, flaps],
    );
    equals_mstlink(lab, &root);
    equals_ethtool(lab, &[root, user]);
    lab.card(0, |card| card.clear_faults());
}

fn a_dead_link_has_its_reason(lab: &Lab) {
    suffer(lab, Condition::Unplugged);
    wait_until(lab, "ethtool eth0 | grep -q 'Link detected: no (No cable)'");
    let log = lab.ok("dmesg");
    for caller in [ROOT, NET_ADMIN, USER] {
        let facts = finds(lab, caller, HOUR, &[(Code::LinkDown, Grave)]);
        assert_eq!((&*facts.summary(), facts.module), ("down: no cable", None));
    }
    assert_eq!(lab.ok("dmesg"), log);
    lab.card(0, |card| card.clear_faults());

    lab.ok("ip link set eth0 down");
    let found = health(lab, USER, HOUR).findings;
    assert!(
        found
            .iter()
            .any(|it| it.message.contains("administratively"))
    );
    lab.ok("ip link set eth0 up");
    wait_until(lab, "grep -q 1 /sys/class/net/eth0/carrier");
}

fn a_sick_card_is_found(lab: &Lab) {
    suffer(lab, Condition::HotCard);
    suffer(lab, Condition::ReporterError(Reporter::Fw));
    wait_until(lab, "devlink health | grep -q 'state error'");
    for caller in [ROOT, USER] {
        finds(
            lab,
            caller,
            0,
            &[(Code::DriverFault, Warning), (Code::CardHot, Grave)],
        );
    }
}

fn a_hung_card_answers_once_it_is_cleared(lab: &Lab) {
    lab.card(0, |card| card.inject(Fault::Hang));
    lab.ok("cat /sys/class/net/eth0/speed >speed &");
    lab.ok("roce-host reg -d eth0 --reg_name MTMP --get >register & sleep 1");
    assert_eq!(lab.ok("cat speed register"), "");
    lab.card(0, |card| card.clear_faults());
    wait_until(lab, "grep -q 100000 speed && grep -q temperature register");
}

#[test]
#[ignore = "boots QEMU, and builds the guest on first use"]
fn the_link_is_read_as_the_usual_tools_read_it() {
    let lab = Lab::boot(Options::default()).unwrap();
    let program = env!("CARGO_BIN_EXE_roce-host");
    lab.copy(program, "/usr/local/bin/roce-host").unwrap();
    a_healthy_link_is_cheap_to_check(&lab);
    a_bad_cable_is_found(&lab);
    for (form, receive) in [
        (Form::Sfp, "Receiver signal average optical power"),
        (Form::Osfp, "Receiver signal OMA (Channel #)"),
        (Form::Qsfp, "Rcvr signal avg optical power (Channel #)"),
    ] {
        module_equals_ethtool(&lab, HOUR, form, receive);
    }
    a_dead_link_has_its_reason(&lab);
    a_sick_card_is_found(&lab);
    a_hung_card_answers_once_it_is_cleared(&lab);
}
