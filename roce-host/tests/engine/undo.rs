//! An undo puts back what its change altered and nothing else, whatever has happened since.

use std::fs;
use std::time::Duration;

use roce_host::{Change, Options, Selection, Step};

use crate::bench::{Bench, NCCL, assert_has, options, profile};
use crate::tools::Tool;

const MANUAL: &str = "buffer.sizes=130944,130944,0,0,0,0,0,0 buffer.map=0,0,0,1,0,0,0,0";

fn keys(steps: &[Step]) -> Vec<&str> {
    steps.iter().map(|step| &*step.key).collect()
}

/// Rolls back, which has to write just what its dry run said.
#[track_caller]
fn rollback(bench: &Bench) -> Change {
    let before = (bench.everything(), bench.writes());
    let (_, foreseen) = bench.host.preview_rollback(None).unwrap();
    assert_eq!((bench.everything(), bench.writes()), before);
    let change = bench.host.rollback(&options()).unwrap();
    assert_eq!(change.put_back, foreseen.plan.steps);
    change
}

fn reboot(bench: &Bench) {
    bench.sim.reboot().unwrap();
    bench.host.reapply(&options()).unwrap();
}

#[test]
fn another_tool_s_settings_outlive_an_undo_of_their_neighbours() {
    for (layout, ours, theirs) in [
        ("inbox", "cable_length=30", "pfc=3"),
        ("ofed", "cable_length=30", MANUAL),
        ("inbox", "pfc=3", "cable_length=30"),
        ("inbox", "pfc=3", "buffer.sizes=163840,98304,0,0,0,0,0,0"),
        ("inbox", "trust=dscp", "dscp_map.10=4"),
        ("inbox", "dscp_map.26=5", "trust=dscp dscp_map.10=4"),
        ("inbox", "nccl.tos=106", "nccl.gid_index=3"),
        ("inbox", "cnp.priority=5", "rtt_response.dscp=8"),
        ("inbox", "cc.slot.15=off", "cc.counters.0=on"),
        (
            "inbox",
            "ets.classes=0,0,0,3,0,0,6,0",
            "rate_limit_mbps=0,0,0,0,0,0,100,0",
        ),
    ] {
        let bench = Bench::new(&format!("{layout},cards=1"));
        let our_steps = bench.apply(ours).plan.steps;
        bench.rival(theirs);
        let drops = bench.link_drops()[0];
        let change = rollback(&bench);
        for step in change.put_back.iter().filter(|step| step.is_public()) {
            assert!(keys(&our_steps).contains(&&*step.key), "{ours}: {step:?}");
        }
        let announced = change
            .put_back
            .iter()
            .filter(|step| step.drops_link && !step.is_brief);
        assert_eq!(bench.link_drops()[0], drops + announced.count() as u64);
        let diff = |words| bench.host.diff(&profile(words), &Selection::all()).unwrap();
        assert_eq!(diff(theirs).steps, [], "{ours}, then {theirs}");
        assert_ne!(diff(ours).steps, [], "{ours}");
    }
}

#[test]
fn another_tool_s_line_keeps_its_place_and_spelling() {
    let bench = Bench::new("cards=1");
    bench.apply("nccl.tos=106");
    fs::write(
        bench.path(NCCL),
        "NCCL_IB_TC=106\n# why\nNCCL_IB_GID_INDEX=03\r\n",
    )
    .unwrap();
    assert_eq!(keys(&rollback(&bench).put_back), ["nccl.tos"]);
    assert_eq!(bench.file(NCCL).unwrap(), "# why\nNCCL_IB_GID_INDEX=03\r\n");
}

#[test]
fn what_could_come_back_only_at_another_tool_s_cost_is_left_and_listed() {
    let bench = Bench::new("cards=1");
    bench.apply("pause=off mtu=9000");
    bench.tool(0, Tool::Pfc(0x08));
    let (_, foreseen) = bench.host.preview_rollback(None).unwrap();
    assert!(foreseen.plan.has_refusals());
    assert_has(
        bench.host.rollback(&options()).unwrap_err(),
        "pause should be both but is off (global pause cannot be on together with PFC",
    );
    assert_eq!(
        [bench.values("pfc"), bench.values("mtu")],
        [["3"], ["1500"]]
    );
    bench.tool(0, Tool::Pfc(0));
    let retried = bench.host.rollback(&options()).unwrap();
    assert_eq!(keys(&retried.put_back), ["mtu", "pause"]);
}

#[test]
fn what_another_tool_has_set_is_not_handed_to_firmware() {
    for (layout, ours, theirs, key) in [
        (
            "cards=1",
            "buffer.owner=software",
            "buffer.map=0,0,0,1,0,0,0,0",
            "buffer.map",
        ),
        ("cards=1,firmware-dcbx", "dcbx=host", "pfc=3", "pfc"),
    ] {
        let bench = Bench::new(layout);
        if key == "buffer.map" {
            bench.rival("pfc=4");
        }
        bench.apply(ours);
        bench.rival(theirs);
        let before = bench.everything();
        assert_has(
            bench.host.rollback(&options()).unwrap_err(),
            &format!("firmware would overwrite {key}"),
        );
        assert_eq!(bench.everything(), before, "{ours}");
    }
}

#[test]
fn thresholds_are_not_put_back_into_another_tool_s_buffers() {
    let resize = "buffer.sizes=163840,98304,0,0,0,0,0,0";
    let (bench, untouched) = (Bench::new("cards=1"), Bench::new("cards=1"));
    for bench in [&bench, &untouched] {
        bench.apply(&format!("pfc=3 {MANUAL}"));
    }
    bench.apply("cable_length=30");
    bench.rival(resize);
    rollback(&bench);
    untouched.rival(resize);
    assert_eq!(bench.everything(), untouched.everything());
}

#[test]
fn without_registers_the_dscp_map_survives_a_reload_and_an_undo() {
    let bench = Bench::new("lockdown,cards=1");
    let card = || bench.everything().settings.cards["0000:17:00.0"].ports[0].clone();
    let (map, factory) = (
        card().dscp_priority,
        bench.host.snapshot(&Selection::all()).unwrap(),
    );
    bench.apply("lossless");
    bench.sim.reload_driver().unwrap();
    bench.host.reapply(&options()).unwrap();
    let why = "would erase the card's DSCP map";
    assert_has(bench.refusal("trust=pcp", &[]), why);
    assert_has(
        bench
            .host
            .restore(&factory, &Selection::all(), &options())
            .unwrap_err(),
        why,
    );

    let error = bench.host.rollback(&options()).unwrap_err();
    assert_eq!(
        (error.exit_code(), bench.values("pfc")),
        (4, vec!["none".into()])
    );
    assert_has(error, why);
    bench.apply("lossless");
    assert_eq!(
        (card().trust, card().dscp_priority, card().flow.pfc_tx),
        (2, map.clone(), 0x08)
    );
    assert_eq!(bench.host.incomplete().unwrap(), []);

    let before = bench.everything();
    bench.apply("trust=pcp dscp_map.0-63=0");
    assert_eq!(card().trust, 1);
    bench.rolls_back_to(&before);
}

#[test]
fn a_reboot_leaves_only_files_to_undo() {
    let bench = Bench::new("cards=1");
    let factory = bench.everything();
    let once = Options {
        once: true,
        ..options()
    };
    let unconfirmed = Options {
        confirm: Some(Duration::from_secs(20)),
        ..options()
    };
    for (words, options) in [
        ("mtu=9000 pfc=4", &once),
        ("mtu=4200 pfc=3 nccl.tos=8", &unconfirmed),
    ] {
        bench
            .host
            .apply(&profile(words), &Selection::all(), options)
            .unwrap();
    }
    bench.sim.reboot().unwrap();
    let writes = bench.writes();
    bench.host.reapply(&options()).unwrap();
    let undone = bench.host.history().unwrap().remove(1).unwrap();
    assert_eq!(keys(&undone.put_back), ["nccl.tos"]);
    assert_eq!(rollback(&bench).put_back, []);
    assert_eq!((bench.everything(), bench.writes()), (factory, writes));
}

#[test]
fn after_a_reboot_a_saved_change_goes_back_to_what_would_have_booted() {
    let bench = Bench::new("cards=1");
    let factory = bench.everything();
    bench.apply("mtu=4200 cable_length=30");
    let first = bench.everything();
    let once = Options {
        once: true,
        ..options()
    };
    bench
        .host
        .apply(&profile("mtu=2000 pfc=4 tos=106"), &Selection::all(), &once)
        .unwrap();
    bench.apply("lossless mtu=9000");
    reboot(&bench);
    rollback(&bench);
    assert_eq!(bench.everything().settings, first.settings);
    (0..2).for_each(|_| drop(rollback(&bench)));
    assert_eq!(bench.everything(), factory);
}

#[test]
fn what_a_card_booted_with_outlasts_the_journal_s_reapplies() {
    let bench = Bench::new("cards=1");
    bench.apply("mtu=9000");
    reboot(&bench);
    for _ in 0..25 {
        bench.tool(0, Tool::Mtu(4200));
        assert!(bench.host.reapply(&options()).unwrap().changed);
    }
    rollback(&bench);
    assert_eq!(bench.values("mtu"), ["1500"]);
}

#[test]
fn older_drivers_do_not_keep_the_buffers_after_a_change_of_pfc() {
    let bench = Bench::new("ofed,cards=1");
    bench.apply(MANUAL);
    rollback(&bench);
    bench.apply("pfc=3");
    assert_eq!(bench.values("buffer.owner"), ["firmware"]);
}

#[test]
fn the_undo_of_one_members_mtu_leaves_its_bond_alone() {
    let bench = Bench::new("cards=1,bond");
    bench.tool(0, crate::tools::Tool::Mtu(2000));
    let before = bench.everything();
    bench.apply("mtu=1500");
    bench.rolls_back_to(&before);
}
