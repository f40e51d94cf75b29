//! A derived profile fits the switch that it came from.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use roce_host::check::{self, Derived, Given, Query};
use serde_json::json;

use crate::{Bench, SONIC, faults, lldp, ports, switches};

fn toml(input: &str, port: &str, assignments: &[&str]) -> roce_host::Result<String> {
    let port = switches(&[input]).port(Query {
        hostname: None,
        port: Some(port),
    })?;
    let given = Given::new(
        &assignments
            .iter()
            .map(|&assignment| assignment.into())
            .collect::<Vec<_>>(),
    )?;
    Ok(Derived::from_port(&port, &given)?.toml)
}

#[test]
fn stock_sonic_needs_dscp_3() {
    let expected = "# Matches tor1 Ethernet0.\noptional = [\"cable_length\", \"cnp.*\", \"ecn.*\"]\ntrust = \"dscp\"\npfc = [3, 4]\n\
        pause = \"off\"\nmtu = 9000\ndscp = 3\npriority = 3\ncnp.dscp = 48\ncnp.priority = 6\n";
    assert_eq!(toml(SONIC, "etp1", &[]).unwrap(), expected);
}

#[test]
fn what_the_input_does_not_settle_is_asked_for() {
    for (input, answer, line) in [
        (
            lldp("eth0", "leaf01", "swp1", &[(11, "08,20")]),
            "dscp=26",
            "priority = 5",
        ),
        (
            "nv set qos roce mode lossy-multi-tc".into(),
            "dscp=5",
            "priority = 3",
        ),
        (
            "nv set qos roce\nnv set qos pfc default-global switch-priority 1,2".into(),
            "dscp=16",
            "priority = 2",
        ),
        (
            "Interface swp1 -- ETS Configuration\nECN marking: enabled (DSCP 26)".into(),
            "pfc=3",
            "dscp = 26",
        ),
    ] {
        let key = answer.split('=').next().unwrap();
        assert!(
            toml(&input, "swp1", &[])
                .unwrap_err()
                .to_string()
                .contains(&format!("--set {key}=")),
            "{input}"
        );
        assert!(
            toml(&input, "swp1", &[answer]).unwrap().contains(line),
            "{input}"
        );
    }
}

fn assert_fits(bench: &Bench, input: &str, options: &check::Options) {
    let derived = Derived::for_host(
        &bench.snapshot(),
        &switches(&[input]),
        options,
        &Given::default(),
    )
    .unwrap();
    bench.apply(&derived.profile().unwrap());
    assert_eq!(
        faults(&bench.check(&[input], options)),
        [""; 0],
        "{input}\n{}",
        derived.toml
    );
}

#[test]
fn each_port_gets_its_own_switch_ports_profile() {
    let bench = Bench::new("hostname=gpu01", "mtu=9000");
    assert_fits(&bench, SONIC, &Default::default());
    let snapshot = bench.snapshot();
    let mtus: Vec<_> = snapshot
        .of(roce_host::Scope::Port)
        .map(|port| port.settings["mtu"].to_string())
        .collect();
    assert_eq!(mtus, ["1500", "9000"]);
}

#[test]
fn ports_may_need_different_dscps() {
    let switch = "nv set qos roce\nnv set qos mapping other dscp 24-31 switch-priority 0\nnv set qos mapping other dscp 40 switch-priority 3\n\
        nv set interface swp2 qos mapping profile other";
    assert_fits(
        &Bench::new("ofed", ""),
        switch,
        &ports("ens1np0=swp1 ens2np0=swp2"),
    );
}

/// A sound Cumulus port, with RoCE moved about.
fn cumulus() -> impl Strategy<Value = String> {
    let modes =
        prop::sample::select(&["off", "lossless", "lossy", "lossless-single-ipool", "dci-1"][..]);
    (modes, prop::option::of((1..6u8, 0..48u8, any::<bool>())), prop::option::of(1280..9217u32), 1..1000u32).prop_map(|(mode, moved, mtu, cable)| {
        let mut paths = vec!["system hostname leaf01".to_string(), format!("qos roce cable-length {cable}")];
        paths.extend((mode != "off").then(|| format!("qos roce mode {mode}")));
        paths.extend(mtu.map(|mtu| format!("interface swp1 link mtu {mtu}")));
        if let Some((priority, dscp, own_profile)) = moved.filter(|_| !matches!(mode, "off" | "lossy")) {
            let profile = if own_profile { "hosts" } else { "default-global" };
            paths.extend([
                format!("qos pfc {profile} switch-priority {priority}"),
                format!("interface swp1 qos pfc profile {profile}"),
                format!("qos mapping default-global dscp {dscp} switch-priority {priority}"),
                format!("qos egress-queue-mapping default-global switch-priority {priority} traffic-class 3"),
            ]);
        }
        paths.iter().map(|path| format!("nv set {path}\n")).collect()
    })
}

/// A SONiC port with any DSCP map, one lossless class that marks, and a free class for DSCP 48.
fn sonic() -> impl Strategy<Value = String> {
    (prop::collection::vec(0..8u8, 64), 0..6u8, 0..8u8, 0..48usize, 1280..9217u32).prop_map(|(mut map, class, group, dscp, mtu)| {
        (map[dscp], map[48]) = (class, 6);
        let object = |values: Vec<u8>| values.iter().enumerate().map(|(key, value)| (key.to_string(), json!(value.to_string()))).collect::<serde_json::Map<_, _>>();
        json!({
            "PORT": {"swp1": {"mtu": mtu.to_string()}},
            "PORT_QOS_MAP": {"swp1": {"pfc_enable": group.to_string(), "dscp_to_tc_map": "M", "tc_to_pg_map": "G"}},
            "DSCP_TO_TC_MAP": {"M": object(map)},
            "TC_TO_PRIORITY_GROUP_MAP": {"G": object((0..8).map(|other| if other == class { group } else { (group + 1) % 8 }).collect())},
            "QUEUE": {format!("swp1|{class}"): {"wred_profile": "W"}},
            "WRED_PROFILE": {"W": {"ecn": "ecn_all"}},
        })
        .to_string()
    })
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(5), failure_persistence: None, max_shrink_iters: 16, ..Config::default() })]

    #[test]
    fn a_derived_profile_passes_the_check(
        switch in prop_oneof![cumulus(), sonic()],
        layout in prop::sample::select(&["cards=1", "cards=1,ofed", "cards=1,bond"][..]),
        before in prop::sample::select(&["", "trust=dscp dscp=40 priority=2 pfc=2,6 mtu=9978 cnp.dscp=40"][..]),
    ) {
        assert_fits(&Bench::new(layout, before), &switch, &ports("swp1"));
    }
}
