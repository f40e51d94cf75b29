//! A host follows what its profiles say now.

use roce_host::{Goal, NoteKind, Options, Profile, Selection};

use crate::bench::{Bench, NCCL, assert_has, notes, options, profile};

const LIMIT: &str = "rate_limit_mbps = [0, 0, 0, 0, 0, 0, 100, 0]";

/// The host equals a fresh one that was given only these, now and after a reboot.
#[track_caller]
fn assert_as_if(bench: &Bench, layout: &str, give: impl Fn(&Bench)) {
    let fresh = Bench::new(layout);
    give(&fresh);
    // UCX's default is the usual class, so a fresh host's file needs no line for it.
    let state = |bench: &Bench| (bench.everything().settings, bench.file(NCCL));
    assert_eq!(state(bench), state(&fresh));
    assert!(!bench.reboot().plan.has_refusals());
    assert_eq!(state(bench), state(&fresh));
    assert_eq!(bench.drift().steps, []);
}

#[test]
fn a_deleted_line_goes_back_to_its_original_value() {
    let bench = Bench::new("inbox");
    bench.apply_file("old/site.toml", &format!("preset = 'lossless'\n{LIMIT}"));
    let limited = bench.everything();
    let edited = Profile::parse("preset = 'lossless'", "new/site.toml").unwrap();
    let foreseen = bench.host.diff(&edited, &Selection::all()).unwrap();
    assert!(
        foreseen
            .steps
            .iter()
            .all(|step| step.key == "rate_limit_mbps")
    );

    let outcome = bench.apply_file("new/site.toml", "preset = 'lossless'");
    assert_eq!(
        (outcome.plan.steps.len(), &outcome.plan.steps),
        (2, &foreseen.steps)
    );
    assert_has(
        notes(&outcome),
        "rate_limit_mbps: no profile has it any more",
    );
    assert_as_if(&bench, "inbox", |fresh| drop(fresh.apply("lossless")));
    bench.rolls_back_to(&limited);
}

#[test]
fn a_key_that_is_given_up_falls_to_the_next_profile() {
    let bench = Bench::new("cards=1");
    bench.apply_file("base.toml", "mtu = 4200\ncable_length = 20");
    bench.apply_file("site.toml", "mtu = 9000\ntcp_ecn = 1");
    assert_eq!(
        [bench.values("mtu"), bench.values("cable_length")],
        [["9000"], ["20"]]
    );
    bench.apply_file("site.toml", "cable_length = 30");
    assert_as_if(&bench, "cards=1", |fresh| {
        drop(fresh.apply("mtu=4200 cable_length=30"))
    });
}

#[test]
fn the_same_profile_again_changes_and_saves_nothing() {
    let bench = Bench::new("dual-port,vfs=1");
    let round = || {
        let site = bench.apply_file("site.toml", "preset = 'lossless'\nvfs = true");
        [
            site,
            bench.apply("mtu=9000"),
            bench.apply_file("more.toml", LIMIT),
        ]
        .map(|outcome| outcome.id)
    };
    assert_eq!(round(), [Some(1), Some(2), Some(3)]);
    assert_eq!(round(), [None; 3]);
    bench.reboot();
    assert_eq!(round(), [None; 3]);
}

#[test]
fn a_second_preset_replaces_the_first() {
    for by_file in [false, true] {
        let bench = Bench::new("ofed,vfs=1");
        match by_file {
            true => bench.apply_file("site.toml", "preset = 'spectrum-x'"),
            false => bench.apply("spectrum-x"),
        };
        bench.apply("lossless");
        assert!(!bench.follows().contains(&"spectrum-x".into()));
        assert_as_if(&bench, "ofed,vfs=1", |fresh| drop(fresh.apply("lossless")));
    }
}

#[test]
fn each_port_has_a_preset_of_its_own() {
    let bench = Bench::new("inbox");
    bench.apply("lossless");
    bench.try_apply("lossy", &["ens2np0"]).unwrap();
    bench.reboot();
    assert_eq!(bench.values("pfc"), ["3", "none"]);
    assert_eq!(bench.follows(), ["lossless", "lossy"]);
}

#[test]
fn a_port_that_is_excluded_later_is_let_go() {
    let bench = Bench::new("inbox");
    bench.apply_file("site.toml", "preset = 'lossless'");
    let edited = "preset = 'lossless'\nexclude = ['ens2np0']";
    bench.apply_file("site.toml", edited);
    assert_as_if(&bench, "inbox", |fresh| {
        drop(fresh.apply_file("site.toml", edited))
    });
    assert_eq!(bench.drops_at_boot(), [1, 0]);
}

#[test]
fn what_a_reset_card_could_not_reach_is_not_saved() {
    let bench = Bench::new("cards=1");
    bench.apply("lossy buffer.map=0,0,0,1,0,0,0,0 buffer.sizes=65536,12800,0,0,0,0,0,0");
    let once = Options {
        once: true,
        ..options()
    };
    (bench
        .host
        .apply(&profile("buffer.owner=firmware"), &Selection::all(), &once))
    .unwrap();
    assert_has(
        bench.refusal("lossless", &[]),
        "could not be brought back after a reboot",
    );
    (bench
        .host
        .forget_some(&["buffer.map"], &Selection::all(), &options()))
    .unwrap();
    bench.apply("lossless");
    assert!(!bench.reboot().plan.has_refusals());
    assert_eq!(bench.values("pfc"), ["3"]);
}

#[test]
fn a_part_that_firmware_refuses_costs_a_reapply_nothing_else() {
    for fault in ["refuse-writes=ROCE_ACCL", "ignore-writes=ROCE_ACCL"] {
        let bench = Bench::new("inbox");
        bench.apply("lossless");
        bench.sim.reboot().unwrap();
        bench.sim.inject(fault.parse().unwrap()).unwrap();
        let plan = bench.host.reapply(&options()).unwrap().plan;
        assert!(plan.has_refusals());
        assert!(plan.steps.iter().all(|step| !step.key.starts_with("accl")));
        let left = bench.drift().steps;
        assert!(!left.is_empty() && left.iter().all(|step| step.key.starts_with("accl")));
    }
}

#[test]
fn a_selector_that_matches_nothing_is_told() {
    let bench = Bench::new("dual-port,cards=1,bond,vfs=1");
    let vf = bench
        .host
        .topology()
        .unwrap()
        .rdma
        .into_iter()
        .find(|rdma| rdma.is_virtual())
        .unwrap();
    for (selector, told) in [
        (
            "[[port]]\nname = 'bnod0'\nmtu = 9000",
            "`bnod0` matches no port; did you mean `bond0`?",
        ),
        (
            "exclude = ['ens1f1np0']",
            "`ens1f1np0` matches no port; did you mean",
        ),
        (
            &format!("[[port]]\nname = '{}'\ntos = 8", vf.name),
            "names a VF or SF",
        ),
    ] {
        let profile = Profile::parse(&format!("trust = 'dscp'\n{selector}"), "site.toml").unwrap();
        let outcome = bench.host.preview(&profile, &Selection::all(), &options());
        assert_has(notes(&outcome.unwrap()), told);
    }
}

#[test]
fn unmarked_vfs_are_told() {
    let bench = Bench::new("vfs=1");
    let told = "its VFs and SFs are not marked";
    assert_has(notes(&bench.apply("lossless")), told);
    let marked = bench.apply_file("vfs.toml", "preset = 'lossless'\nvfs = true");
    assert!(!notes(&marked).contains(told));
}

#[test]
fn what_makes_a_preset_is_required() {
    let bench = Bench::new("model=cx5");
    assert_has(bench.refusal("spectrum-x", &[]), "ens1np0");
    let relaxed = "preset = 'spectrum-x'\noptional = ['cc.*', 'accl.*']";
    let outcome = bench.apply_file("site.toml", relaxed);
    assert!(
        outcome
            .plan
            .notes
            .iter()
            .any(|note| note.kind == NoteKind::Skipped)
    );
}

#[test]
fn returning_to_the_original_leaves_nothing_to_enforce() {
    let bench = Bench::new("ofed,vfs=1");
    bench.apply("spectrum-x mtu=9000");
    bench.restore_original();
    assert_eq!(bench.follows(), [""; 0]);
    assert_eq!(bench.file("var/lib/roce-host/saved.json"), None);
    assert_eq!(
        bench
            .host
            .diff(Goal::Saved, &Selection::all())
            .unwrap()
            .devices,
        [""; 0]
    );
}

#[test]
fn the_narrower_key_wins() {
    for toml in [
        "dscp_map.0-63 = 0\ndscp_map.26 = 5",
        "dscp_map.26 = 5\ndscp_map.0-63 = 0",
    ] {
        let bench = Bench::new("cards=1");
        bench.apply_file("site.toml", &format!("trust = 'dscp'\n{toml}"));
        assert_eq!(
            [bench.values("dscp_map.26"), bench.values("dscp_map.27")],
            [["5"], ["0"]]
        );
    }
}

#[test]
fn forgetting_changes_no_setting_and_can_be_rolled_back() {
    let bench = Bench::new("inbox");
    bench.apply_file("site.toml", "preset = 'lossless'\nmtu = 9000");
    bench.apply("cable_length=30");
    let (whole, writes) = (bench.everything(), bench.writes());
    let forget = |word, devices: &[&str]| {
        let selection = Selection::of(devices.iter().copied());
        bench.host.forget_some(&[word], &selection, &options())
    };
    forget("mtu", &["ens1np0"]).unwrap().unwrap();
    forget("set", &[]).unwrap().unwrap();
    assert_eq!(forget("cable_length", &[]).unwrap(), None);
    assert_has(
        forget("pfc_rx", &[]).unwrap_err(),
        "comes with another key of lossless",
    );
    assert_has(
        forget("site.tml", &[]).unwrap_err(),
        "did you mean `site.toml`?",
    );
    assert_eq!(
        (bench.everything(), bench.writes()),
        (whole.clone(), writes)
    );

    bench.reboot();
    assert_eq!(
        [bench.values("mtu"), bench.values("cable_length")],
        [["1500", "9000"], ["7", "7"]]
    );
    bench.host.rollback(&options()).unwrap();
    bench.rolls_back_to(&whole);
    forget("site.toml", &[]).unwrap();
    assert_eq!(bench.follows(), ["set"]);
}

#[test]
fn each_value_names_its_profile() {
    let bench = Bench::new("cards=1");
    bench.apply_file(
        "site.toml",
        "preset = 'lossless'\nmtu = 9000\ncable_length = 20",
    );
    bench.apply("cable_length=30");
    let values = bench.host.saved_values(&Selection::all()).unwrap();
    let source = |key| {
        &*values
            .iter()
            .find(|value| value.key == key)
            .unwrap()
            .profile
    };
    assert_eq!(
        ["pfc", "nccl.tos", "mtu", "cable_length"].map(source),
        ["lossless", "lossless", "site.toml", "set"]
    );
}

#[test]
fn a_preset_s_pfc_follows_a_later_class() {
    for later in ["dscp=40", "dscp=40 priority=4", "tos=98"] {
        let bench = Bench::new("cards=1");
        bench.apply("lossless dscp=16");
        bench.apply(later);
        let together = format!("lossless {later}");
        assert_as_if(&bench, "cards=1", |fresh| drop(fresh.apply(&together)));
    }
}

#[test]
fn profiles_that_leave_roce_outside_pfc_say_so() {
    let bench = Bench::new("cards=1");
    bench.apply("trust=dscp pfc=3 dscp=26");
    assert_has(notes(&bench.apply("dscp=40")), "but PFC is on 3");
}

#[test]
fn a_trial_plans_as_the_real_apply_does() {
    let bench = Bench::new("cards=1");
    bench.apply("spectrum-x");
    let (lossless, all) = (profile("lossless"), Selection::all());
    let real = bench.host.plan(&lossless, &all).unwrap();
    let once = Options {
        once: true,
        ..options()
    };
    assert_eq!(
        bench.host.apply(&lossless, &all, &once).unwrap().plan.steps,
        real.steps
    );
    assert_eq!(bench.follows(), ["spectrum-x"]);
}

#[test]
fn what_is_given_up_leaves_nothing_saved_and_takes_nothing_from_others() {
    let bench = Bench::new("ofed,cards=1");
    bench.apply_file(
        "site.toml",
        "preset = 'lossless'\nets.classes = [0, 0, 0, 3, 0, 0, 6, 0]",
    );
    bench.apply("pfc_rx=3,4");
    bench.apply_file("site.toml", "mtu = 9000");
    assert_eq!(bench.drift().steps, []);
    let values = bench.host.saved_values(&Selection::all()).unwrap();
    let own = values.iter().filter(|value| value.profile == "site.toml");
    assert_eq!(Vec::from_iter(own.map(|value| &*value.key)), ["mtu"]);
    assert_eq!(bench.apply_file("site.toml", "mtu = 9000").id, None);
}

#[test]
fn an_algorithm_that_is_named_wins_over_a_preset_s_slots() {
    let bench = Bench::new("cards=1");
    bench.apply("spectrum-x cc.algorithm=dcqcn");
    assert_eq!(
        [bench.values("cc.slot.0"), bench.values("cc.slot.15")],
        [["off"], ["on"]]
    );
    assert_eq!(bench.drift().steps, []);
}

#[test]
fn a_rollback_after_a_boot_does_not_miss_what_the_card_never_had() {
    let bench = Bench::new("inbox");
    bench.apply("spectrum-x");
    let before = bench.everything();
    bench.apply("lossless");
    bench.reboot();
    bench.rolls_back_to(&before);
}

#[test]
fn a_key_that_an_undo_brought_back_goes_with_the_next_undo() {
    let bench = Bench::new("cards=1");
    bench.apply("lossless");
    let before = bench.everything();
    bench.apply_file("limit.toml", LIMIT);
    (bench
        .host
        .forget_some(&["limit.toml"], &Selection::all(), &options()))
    .unwrap();
    bench.reboot();
    bench.host.rollback(&options()).unwrap();
    bench.rolls_back_to(&before);
}

#[test]
fn a_saved_key_that_is_not_known_is_not_passed_over() {
    let bench = Bench::new("cards=1");
    bench.apply_file("site.toml", "cable_length = 30");
    let path = bench.path("var/lib/roce-host/saved.json");
    let edited = std::fs::read_to_string(&path)
        .unwrap()
        .replace("cable_length", "newer_key");
    std::fs::write(path, edited).unwrap();
    assert_has(
        bench.host.reapply(&options()).unwrap_err(),
        "site.toml:1: unknown key `newer_key`",
    );
}

#[test]
fn a_key_that_was_overruled_comes_back_into_force() {
    let bench = Bench::new("cards=1");
    bench.apply("lossless dcbx=firmware");
    bench.reboot();
    bench.apply("dcbx=host");
    assert_eq!(bench.values("pfc"), ["3"]);
    assert_eq!(bench.drift().steps, []);
}

#[test]
fn values_that_go_with_a_key_last_as_long_as_its_profile() {
    let bench = Bench::new("cards=1");
    bench.apply("mtu=4200");
    bench.rival("pfc=3");
    let site = Profile::parse("buffer.map = [0, 0, 0, 1, 0, 0, 0, 0]", "site.toml").unwrap();
    let site = site.assign("tcp_ecn=1").unwrap().assign("tos=106").unwrap();
    (bench.host.apply(&site, &Selection::all(), &options())).unwrap();
    let sizes = bench.values("buffer.sizes");
    bench.apply("tcp_ecn=2 tos=162");
    bench.reboot();
    assert_eq!(bench.values("buffer.sizes"), sizes);
}

#[test]
fn a_later_set_takes_nothing_from_vfs_that_it_is_not_for() {
    let bench = Bench::new("cards=1,vfs=1");
    let site = Profile::parse("vfs = true\nmtu = 9000", "site.toml").unwrap();
    let site = site.assign("tos=104").unwrap();
    (bench.host.apply(&site, &Selection::all(), &options())).unwrap();
    bench.apply("tos=162");
    bench.reboot();
    assert_eq!(bench.marking("tos"), [162u8.into(), 104u8.into()]);
}

#[test]
fn forgetting_a_key_on_one_port_keeps_what_the_host_was_given() {
    let bench = Bench::new("cards=1");
    bench.apply("lossless");
    let port = Selection::of(["ens1np0"]);
    (bench.host.forget_some(&["trust"], &port, &options())).unwrap();
    let _ = bench.host.forget_some(&["nccl.tos"], &port, &options());
    std::fs::remove_file(bench.path(NCCL)).unwrap();
    bench.reboot();
    assert_has(bench.file(NCCL).unwrap(), "NCCL_IB_TC=106");
}

#[test]
fn an_entry_that_only_a_reloaded_driver_lists_is_not_saved() {
    let bench = Bench::new("cards=1,lockdown");
    bench.apply("trust=dscp");
    bench.sim.reload_driver().unwrap();
    assert_has(
        bench.refusal("dscp_map.10=4", &[]),
        "could not be brought back after a reboot",
    );
}

#[test]
fn a_reapply_mends_what_a_refused_write_has_spoilt() {
    let bench = Bench::new("cards=1");
    bench.apply("dscp_map.10=4");
    bench.rival("trust=dscp dscp_map.10=1");
    (bench.sim.inject("refuse-writes=QPDPM".parse().unwrap())).unwrap();
    assert!(bench.host.reapply(&options()).unwrap().plan.has_refusals());
    assert_eq!(bench.values("trust"), ["dscp"]);
}

#[test]
fn a_rollback_after_a_reboot_passes_over_what_the_card_lacks() {
    let bench = Bench::new("cards=1");
    bench.apply("spectrum-x");
    let before = bench.everything();
    bench.apply("lossy");
    bench.reboot();
    bench.rolls_back_to(&before);
}

#[test]
fn a_restore_writes_no_entry_that_it_could_not_put_back() {
    let bench = Bench::new("cards=1,lockdown");
    bench.tool(0, crate::tools::Tool::AddDscp(26, 2));
    let snapshot = bench.host.snapshot(&Selection::all()).unwrap();
    bench.sim.reboot().unwrap();
    let booted = bench.everything();
    (bench.host.restore(&snapshot, &Selection::all(), &options())).unwrap();
    bench.rolls_back_to(&booted);
}

#[test]
fn what_a_change_gave_up_comes_back_in_its_rollback_after_a_reboot() {
    let give_up: [fn(&Bench); 2] = [
        |bench| drop(bench.apply_file("site.toml", "pfc = [3]")),
        Bench::restore_original,
    ];
    for give_up in give_up {
        let bench = Bench::new("");
        bench.apply_file("site.toml", "trust = 'dscp'\npfc = [3]\ntos = 106");
        give_up(&bench);
        bench.reboot();
        bench.host.rollback(&options()).unwrap();
        assert_eq!(bench.drift().steps, []);
        assert_eq!(bench.marking("tos"), [106u8.into(), 106u8.into()]);
    }
}
