//! The real driver, on the firmware model.

use std::collections::{BTreeMap, HashMap};

use roce_host::counters::{Counters, catalog};
use roce_lab::{Lab, Options};
use roce_sim::Scenario;

use crate::{PROGRAM, assert_has};

fn ours(lab: &Lab) -> BTreeMap<String, u64> {
    let reading: Counters = serde_json::from_str(&lab.ok("roce-host counters --json")).unwrap();
    assert!(
        reading
            .devices
            .iter()
            .all(|totals| totals.unreadable.is_empty()),
        "{reading:?}"
    );
    reading
        .devices
        .into_iter()
        .flat_map(|totals| totals.counters)
        .collect()
}

/// What the usual tools print, under our names.
fn theirs(lab: &Lab) -> BTreeMap<String, u64> {
    let text = lab
        .ok("ethtool -S eth0 && cd /sys/class/infiniband/mlx5_0/ports/1/hw_counters && grep . *");
    let values: HashMap<&str, u64> = (text.lines().filter_map(|line| line.split_once(':')))
        .filter_map(|(name, value)| Some((name.trim(), value.trim().parse().ok()?)))
        .collect();
    let keys = catalog::ALL.iter().flat_map(catalog::Counter::keys);
    keys.filter_map(|(key, name)| Some((key, *values.get(&*name)?)))
        .collect()
}

#[test]
#[ignore = "boots the lab"]
fn counters_move_and_equal_those_of_ethtool_and_sysfs() {
    let lab = Lab::boot(Options::default()).unwrap();
    lab.copy(PROGRAM, "/usr/local/bin/roce-host").unwrap();
    lab.ok("ip address add 10.0.0.1/24 dev eth0");
    let traffic = |scenario| lab.card(0, |card| card.ports[0].set_traffic(scenario));
    let factory = ours(&lab);
    assert_eq!(factory, theirs(&lab));
    assert!(
        factory.contains_key("rx_pause_frames.global")
            && !factory.contains_key("rx_pause_frames.3")
    );

    lab.ok("roce-host apply lossless");
    traffic(Scenario::Healthy);
    let (before, between, after) = (theirs(&lab), ours(&lab), theirs(&lab));
    for key in [
        "rx_bytes.3",
        "rdma_tx_bytes",
        "rx_pause_us.3",
        "ecn_marks",
        "cnp_handled",
    ] {
        assert!(
            before[key] < between[key] && between[key] < after[key],
            "{key}"
        );
    }
    for (scenario, status, outcome) in [
        (Scenario::Healthy, 0, "no finding"),
        (Scenario::Misclassified, 1, "misclassified"),
        (Scenario::PauseStorm, 1, "pause-storm"),
        (Scenario::Discards, 1, "discards"),
        (Scenario::PathLoss, 1, "loss-on-path"),
        (Scenario::CnpIgnored, 1, "reaction-point-off"),
        (Scenario::Idle, 2, "not enough evidence"),
    ] {
        traffic(scenario);
        let output = lab.run("roce-host diagnose --for 1s");
        assert_eq!(output.status, status, "{output:?}");
        assert_has(&output.stdout, &[&format!("out  {outcome}\n")]);
    }

    let (ours, theirs) = (ours(&lab), theirs(&lab));
    assert_eq!(ours, theirs);
    // The driver and the catalog agree on every name, but for one that this card lacks.
    let has = |counter: &&catalog::Counter| {
        counter
            .keys()
            .iter()
            .any(|(key, _)| theirs.contains_key(key))
    };
    let missing: Vec<_> = catalog::ALL
        .iter()
        .filter(|counter| !has(counter))
        .map(|counter| counter.name)
        .collect();
    assert_eq!(missing, ["icrc_errors"]);
    assert!(
        ours.values().filter(|&&value| value > 0).count() > 25,
        "{ours:?}"
    );
}
