//! Bit errors and flaps, which are judged by their rise.

use roce_host::{Options, Profile, Selection};

use super::Severity::{Fault, Note, Warning};
use super::{CALLERS, Code, HOUR, Node, node};

/// A node whose counters have run for a year, and were read an hour after its boot.
fn watched(layout: &str) -> Node {
    let node = node(layout);
    node.alter_port(|port| port.counters.phy.earlier_seconds = 365 * 24 * HOUR);
    node.finds(&[]);
    node
}

#[test]
fn new_errors_are_not_diluted_by_a_clean_past() {
    for caller in CALLERS {
        let node = watched(caller);
        node.set_uptime(HOUR + 600);
        // 6e13 bits have come.
        node.alter_port(|port| port.counters.phy.symbol_errors = 120);
        node.says(Code::LinkErrors, Fault, "bit error rate 2e-12 after FEC");
    }
}

#[test]
fn a_run_that_is_hours_after_the_last_uses_that() {
    let node = watched("inbox");
    node.set_uptime(11 * HOUR);
    node.alter_port(|port| port.counters.phy.symbol_errors = 36_000);
    node.says(Code::LinkErrors, Fault, "bit error rate 1e-11 after FEC");
}

#[test]
fn an_average_serves_until_a_quiet_minute_clears_it() {
    // Without firmware's count of bits, the average is only an estimate.
    for (caller, severity) in CALLERS.into_iter().zip([Fault, Warning, Warning]) {
        let node = node(caller);
        node.suffers("errors");
        node.alter_port(|port| port.counters.phy.symbol_errors = 72_000);
        for seconds in [0, 59] {
            node.set_uptime(HOUR + seconds);
            node.says(Code::LinkErrors, severity, "bit error rate 2e-10 after FEC");
        }
        node.set_uptime(HOUR + 60);
        node.says(Code::LinkErrors, Note, "72000 bits past FEC so far");
    }
}

#[test]
fn one_lost_block_is_no_rate_and_two_are_a_warning() {
    for caller in CALLERS {
        let node = watched(caller);
        let lose_a_block = || {
            node.alter_port(|port| {
                port.counters.phy.symbol_errors += 20;
                port.counters.phy.uncorrectable_blocks += 1;
            });
        };
        node.set_uptime(HOUR + 2);
        lose_a_block();
        node.says(Code::LinkErrors, Note, "20 bits past FEC so far");
        node.set_uptime(HOUR + 600);
        lose_a_block();
        node.says(Code::LinkErrors, Warning, "FEC lost 2 blocks in 10 min");
    }
}

#[test]
fn corrected_errors_count_by_their_rate_and_are_never_a_fault() {
    for caller in CALLERS {
        let node = watched(caller);
        node.set_uptime(HOUR + 100);
        node.alter_port(|port| port.counters.phy.corrected_bits = 99_000_000);
        node.finds(&[]);
        node.alter_port(|port| port.counters.phy.corrected_bits = 2_000_000_000);
        let message = "bit error rate 2e-4 before FEC";
        node.says(Code::CorrectedErrors, Warning, message);
    }
    for (caller, severity) in CALLERS.into_iter().zip([Warning, Note, Note]) {
        let node = node(caller);
        node.suffers("corrected-errors");
        let message = "bit error rate 1e-4 before FEC";
        node.says(Code::CorrectedErrors, severity, message);
    }
}

#[test]
fn counters_that_were_cleared_are_no_rise() {
    let node = node("inbox");
    node.suffers("errors");
    node.health();
    node.sim.clear_faults().unwrap();
    node.set_uptime(HOUR + 600);
    node.finds(&[]);
}

#[test]
fn one_flap_is_a_warning_and_five_in_a_day_a_fault() {
    for caller in CALLERS {
        let node = watched(caller);
        node.set_uptime(HOUR + 600);
        node.suffers("flaps=1");
        node.says(Code::LinkFlaps, Warning, "went down 1 time in 10 min");
        node.set_uptime(21 * HOUR);
        node.suffers("flaps=4");
        node.says(Code::LinkFlaps, Fault, "went down 5 times in 20 h");
        node.set_uptime(44 * HOUR);
        let later = node.health().findings;
        assert!(later.iter().all(|it| it.severity == Note), "{later:?}");
    }
}

#[test]
fn drops_soon_after_the_boot_are_no_flaps() {
    for caller in CALLERS {
        let node = node(caller);
        for (minutes, word) in [(1, "flaps=1"), (20, "flaps=2")] {
            node.set_uptime(60 * minutes);
            node.suffers(word);
            node.finds(&[]);
        }
        node.set_uptime(HOUR);
        node.finds(&[]);
    }
    let node = node("inbox");
    node.suffers("flaps=7");
    node.says(Code::LinkFlaps, Note, "went down 7 times earlier");
}

#[test]
fn a_reload_of_the_driver_is_no_flap() {
    for caller in CALLERS {
        let node = watched(caller);
        node.sim.reload_driver().unwrap();
        node.set_uptime(HOUR + 600);
        node.finds(&[]);
    }
}

fn change_pfc_often(node: &Node) {
    for pfc in ["pfc = [3]", "pfc = [4]"].repeat(3) {
        let profile = Profile::parse(pfc, "pfc.toml").unwrap();
        let applied = (node.host).apply(&profile, &Selection::all(), &Options::default());
        applied.unwrap();
    }
    let ports = node.sim.stats().unwrap().ports;
    assert!(ports.values().all(|port| port.link_drops >= 5));
    node.set_uptime(HOUR + 600);
}

#[test]
fn our_own_bounces_are_no_flaps() {
    for layout in ["inbox", "quirk=drops-not-told-apart", "lockdown"] {
        let node = watched(&format!("cards=1,{layout}"));
        change_pfc_often(&node);
        node.finds(&[]);
        node.suffers("flaps=1");
        node.says(Code::LinkFlaps, Warning, "went down 1 time in 10 min");
    }
}
