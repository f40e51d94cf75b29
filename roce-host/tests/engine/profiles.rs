//! What a profile means on a host.

use roce_host::{Profile, Selection};

use crate::bench::{Bench, assert_has, notes, options, profile};

fn error(toml: &str) -> String {
    Profile::parse(toml, "site.toml")
        .and_then(|profile| profile.validate())
        .unwrap_err()
        .to_string()
}

#[test]
fn tos_and_dscp_mixed_up_get_a_hint() {
    assert_has(
        error("dscp = 106"),
        "site.toml:1: a DSCP is 0 to 63; 106 looks like a ToS",
    );
    assert_has(
        error("pfc = [3]\ntos = 26"),
        "site.toml:2: ToS 26 is DSCP 6, on priority 0; for DSCP 26 write `dscp = 26`",
    );
    assert_has(
        error("preset = 'lossless'\ntos = 26"),
        "for DSCP 26 write `dscp = 26`",
    );
    assert_has(error("tos = 104\ndscp = 27"), "ToS 104 is DSCP 26");
    assert_has(
        &profile("lossless pfc=4").validate().unwrap()[0],
        "normally priority 3, but PFC is on 4",
    );
}

#[test]
fn values_out_of_range_and_unknown_keys_are_refused() {
    assert_has(
        error("pfc_stall_ms = 50"),
        "site.toml:1: pfc_stall_ms: it must be 0 for off",
    );
    assert_has(
        error("traffic_class_rules = ['a']"),
        "site.toml:1: traffic_class_rules: `a` is not a rule",
    );
    assert_has(
        error("ets.weights = [30, 20, 0, 0, 0, 0, 0, 0]"),
        "add up to 100, not 50",
    );
    assert_has(
        error("\ncable_length = 4096"),
        "site.toml:2: `4096` is not valid for cable_length: expected 1 to 999",
    );
    assert_has(
        error("[accl]\nslow_restrat = true"),
        "site.toml:2: unknown key `accl.slow_restrat`; did you mean `accl.slow_restart`?",
    );
    assert_has(
        error("preset = 'lossy-multi-tc'"),
        "--set cnp.dscp=VALUE --set dscp=VALUE",
    );
}

#[test]
fn sections_pick_ports_by_name_address_and_model() {
    let bench = Bench::new("cards=4");
    let toml = "preset = 'lossless'\nmtu = 4200\n\
        [[port]]\nname = 'mlx5_1'\nmtu = 9000\n\
        [[port]]\npci = '1d:*'\nmodel = 'connectx-6*'\ndscp = 40\n\
        [[port]]\nmodel = 'ConnectX-7'\nmtu = 2000\n\
        [[exclude]]\nname = 'ens4*'";
    let outcome = bench
        .host
        .apply(
            &Profile::parse(toml, "site.toml").unwrap(),
            &Selection::all(),
            &options(),
        )
        .unwrap();
    assert_eq!(bench.values("mtu"), ["4200", "9000", "4200", "1500"]);
    assert_eq!(bench.values("pfc"), ["3", "3", "5", "none"]);
    assert_has(notes(&outcome), "ens4np0: excluded by the profile");
    assert_has(
        notes(&outcome),
        "ens3np0: NCCL and UCX will not use its class",
    );
}

#[test]
fn an_exported_profile_copies_a_host() {
    let (golden, other) = (Bench::new("ofed"), Bench::new("ofed,hostname=other"));
    golden.apply("spectrum-x mtu=9000 cc.param.0.ai=36 traffic_class_rules=8,src_ip=10.0.0.1");
    golden.try_apply("cable_length=30", &["mlx5_1"]).unwrap();
    let toml = Profile::toml_from(&golden.host.snapshot(&Selection::all()).unwrap());
    other
        .host
        .apply(
            &Profile::parse(&toml, "golden.toml").unwrap(),
            &Selection::all(),
            &options(),
        )
        .unwrap();
    assert_eq!(other.everything(), golden.everything());
}
