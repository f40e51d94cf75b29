//! The counter views of NVUE and NetQ.

mod pasted;

use roce_switch::counters::{Count, Counter, PortCounters, SwitchCounters};
use roce_switch::{Query, Set8};

const NVUE: &str = include_str!("fixtures/counters-nvue.txt");
const NETQ: &str = include_str!("fixtures/counters-netq.txt");

fn read(inputs: &[impl AsRef<[u8]>], hostname: Option<&str>) -> Result<PortCounters, String> {
    let mut counters = SwitchCounters::default();
    for input in inputs {
        counters
            .add("input", input.as_ref())
            .map_err(|error| error.to_string())?;
    }
    let port = counters.port(Query {
        hostname,
        port: Some("swp1"),
    });
    port.cloned().map_err(|error| error.to_string())
}

#[test]
fn both_tools_give_the_same_counters() {
    for input in [NVUE, NETQ] {
        let port = read(&[input], Some("leaf01")).unwrap();
        for (counter, total) in [
            (Counter::RxRocePackets, 5_118_000_417),
            (Counter::RxOtherPackets, 9041),
            (Counter::RxRoceDiscards, 0),
            (Counter::RxPause(None), 412),
            (Counter::TxRocePackets, 4_978_310_002),
            (Counter::TxRoceDiscards, 0),
            (Counter::TxPause(None), 1530),
            (Counter::EcnMarks, 160_344),
        ] {
            assert_eq!(
                port.counts[&counter],
                Count { total, rise: None },
                "{counter:?}"
            );
        }
    }
}

#[test]
fn pause_is_read_by_priority_and_the_watchdog_by_class() {
    let port = read(&[NVUE], None).unwrap();
    assert_eq!(port.counts[&Counter::TxPause(Some(3))].total, 1530);
    assert_eq!(port.counts[&Counter::Deadlocks(3)].total, 2);
    assert_eq!(port.deadlocked, Set8(1 << 3));
}

#[test]
fn two_readings_give_the_rise_and_must_be_in_order() {
    let later = NVUE
        .replace("160344", "160400")
        .replace("DEADLOCK", "OK      ");
    let port = read(&[NVUE, &later], None).unwrap();
    assert_eq!(port.counts[&Counter::EcnMarks].rise, Some(56));
    assert_eq!(port.counts[&Counter::Deadlocks(3)].rise, Some(0));
    assert_eq!(port.deadlocked, Set8(0));
    let error = read(&[&later, NVUE], None).unwrap_err();
    assert!(
        error.contains("line 21") && error.contains("older reading first"),
        "{error}"
    );
}

#[test]
fn pasting_changes_nothing() {
    for input in [NVUE, NETQ] {
        let clean = read(&[input], Some("leaf01"));
        for (way, bytes) in pasted::ways(input) {
            assert_eq!(read(&[bytes], Some("leaf01")), clean, "{way}");
        }
    }
}

#[test]
fn bad_input_is_refused_with_its_place() {
    for (input, message) in [
        (
            NVUE.replace("9041", "9e41"),
            "line 8: non-roce-packets: expected a whole number",
        ),
        (
            NVUE.replace("DEADLOCK  2", "DEADLOCK"),
            "deadlock-count: expected a whole number",
        ),
        (
            NETQ.replace(" 88120 ", "       "),
            "line 6: the row has fewer cells",
        ),
        (NETQ.into(), "leaf01 swp1, leaf02 swp1"),
        (NVUE.replace("swp1", "swp2"), "swp1 is not in the input"),
        ("nv set qos roce".into(), "no switch counters found"),
    ] {
        let error = read(&[input], None).unwrap_err();
        assert!(error.contains(message), "{error}");
    }
}
