//! What each setting does to the card, and the traps on the way there.

use mlxreg_sys::reg::{pfcc, ppcc};
use roce_host::{Selection, settings};
use roce_sim::Fault;

use crate::bench::{Bench, assert_has, notes, options, profile};
use crate::tools::Tool;

const MANUAL: &str = "buffer.sizes=130944,130944,0,0,0,0,0,0 buffer.map=0,0,0,1,0,0,0,0";

fn firmware(bench: &Bench) -> roce_sim::firmware::Settings {
    bench.everything().settings.cards["0000:17:00.0"].ports[0].clone()
}

#[test]
fn pfc_follows_the_preset_s_marking() {
    for (words, pfc, tos, dscp) in [
        ("", 0x08, "106", 26),
        ("dscp=40", 0x20, "162", 40),
        ("tos=160", 0x20, "160", 40),
        ("priority=5", 0x20, "106", 26),
        ("dscp=3 priority=3", 0x08, "14", 3),
    ] {
        let bench = Bench::new("cards=1");
        bench.apply(&format!("lossless {words}"));
        let port = firmware(&bench);
        assert_eq!(
            (
                port.flow.pfc_tx,
                port.flow.pfc_rx,
                1 << port.dscp_priority[dscp]
            ),
            (pfc, pfc, pfc),
            "{words}"
        );
        assert_eq!(bench.values("tos"), [tos]);
    }
}

#[test]
fn cable_length_leaves_pfc_and_the_link_alone() {
    let bench = Bench::new("cards=1");
    bench.apply("pfc=3");
    bench.apply("cable_length=30");
    assert_eq!(
        [bench.values("pfc"), bench.values("cable_length")],
        [["3"], ["30"]]
    );
    assert_eq!(
        (bench.link_drops(), firmware(&bench).buffers),
        (vec![1], None)
    );
}

#[test]
fn headroom_is_checked_before_the_link_is_bounced() {
    assert_eq!(settings::headroom(100_000, 7, 9000), 56_080);
    assert_eq!(settings::headroom(400_000, 7, 9000), 150_880);
    let bench = Bench::new("cards=1");
    bench.apply(&format!("pause=off mtu=9000 {MANUAL}"));
    assert_has(
        bench.refusal("pfc=3 cable_length=500", &[]),
        "buffer 1 is lossless and has 130944 bytes, but needs",
    );
    bench.apply("pfc=3 cable_length=30");
}

#[test]
fn buffers_go_back_to_firmware_or_are_not_taken() {
    let bench = Bench::new("cards=1");
    let before = bench.everything();
    bench.apply(&format!("lossless {MANUAL}"));
    assert_eq!(bench.values("buffer.owner"), ["software"]);
    bench.rolls_back_to(&before);
    assert_has(
        Bench::new("model=cx4").refusal(MANUAL, &[]),
        "could not be undone",
    );
}

#[test]
fn global_pause_and_pfc_are_never_on_together() {
    let bench = Bench::new("cards=1");
    assert_has(
        bench.refusal("lossless pause=on", &[]),
        "cannot be on together with PFC",
    );
    assert!(
        bench
            .apply("pfc=3")
            .plan
            .steps
            .iter()
            .any(|step| step.key == "pause")
    );
    assert_has(bench.refusal("pause=rx", &[]), "add `pfc = []`");
    bench.apply("pause=rx pfc=none");
    let flow = firmware(&bench).flow;
    assert_eq!(
        (flow.pause_rx, flow.pause_tx, flow.pfc_tx),
        (true, false, 0)
    );
}

#[test]
fn an_unset_traffic_class_is_not_zero_and_rules_stay() {
    let bench = Bench::new("ofed,cards=1");
    let path = std::path::Path::new("/sys/class/infiniband/mlx5_0/tc/1/traffic_class");
    let text = || String::from_utf8(bench.sim.read(path).unwrap()).unwrap();
    bench
        .sim
        .write(path, b"tclass=40,dst_ip=10.1.0.0/16")
        .unwrap();
    bench.apply("lossless");
    assert_eq!(text(), "Global tclass=106\ndst_ip=10.1.0.0/16,tclass=40\n");
    bench.host.rollback(&options()).unwrap();
    assert_eq!(text(), "dst_ip=10.1.0.0/16,tclass=40\n");
}

#[test]
fn what_the_host_lacks_is_skipped_for_a_preset_and_refused_when_named() {
    let bench = Bench::new("model=cx4");
    let notes = notes(&bench.apply("lossless"));
    assert_has(
        &notes,
        "a verbs program that uses neither rdma_cm, NCCL nor UCX must set its own class",
    );
    assert_has(&notes, "accl.tx_window");
    assert_has(
        bench.refusal("lossless traffic_class=106", &[]),
        "only OFED's driver has it",
    );
    assert_has(
        bench.refusal("cc.algorithm=ztr-rttcc", &[]),
        "ROCE_CC_LEGACY_DCQCN=0 in mlxconfig",
    );
}

#[test]
fn parameters_keep_to_firmware_s_limits() {
    let bench = Bench::new("cards=1");
    assert_has(
        bench.refusal("cc.param.0.ai=5001", &[]),
        "AI takes 1 to 5000, not 5001",
    );
    assert_has(
        bench.refusal("cc.param.0.min_rate=1", &[]),
        "MIN_RATE is read-only",
    );
    assert_has(
        bench.refusal("cc.param.0.alfa=1", &[]),
        "did you mean `alpha`?",
    );
    assert_has(bench.refusal("ets.algorithms=ets,ets,strict,strict,strict,strict,strict,strict ets.weights=30,20,0,0,0,0,0,0", &[]), "add up to 100, not 50");
    assert_has(
        bench.refusal("rate_limit_mbps=25600,0,0,0,0,0,0,0", &[]),
        "not a multiple of 1000",
    );
    assert_has(bench.refusal("pfc_stall_ms=50", &[]), "80 to 8000");
}

#[test]
fn unreadable_is_never_a_match() {
    let bench = Bench::new("cards=1");
    for (register, words) in [
        (ppcc::LAYOUT.id, "cc.slot.0=false"),
        (pfcc::LAYOUT.id, "pause=off"),
    ] {
        bench.sim.inject(Fault::RefuseReads(register)).unwrap();
        match bench.host.diff(&profile(words), &Selection::of(["mlx5_0"])) {
            Ok(plan) => assert!(plan.has_unknowns() && plan.devices.is_empty(), "{plan:?}"),
            Err(error) => assert_eq!(error.exit_code(), 2),
        }
        bench.refusal(words, &["mlx5_0"]);
    }
}

#[test]
fn the_map_survives_a_change_of_trust() {
    let bench = Bench::new("cards=1");
    let map = firmware(&bench).dscp_priority;
    bench.apply("trust=dscp");
    bench.apply("trust=pcp");
    assert_eq!(
        (firmware(&bench).trust, firmware(&bench).dscp_priority),
        (1, map)
    );
}

#[test]
fn a_card_that_disagrees_with_the_driver_s_table_is_repaired() {
    let bench = Bench::new("cards=1");
    bench.apply("lossless");
    bench.tool(0, Tool::RawDscp(26, 0));
    bench.apply("lossless");
    assert_eq!(firmware(&bench).dscp_priority[26], 3);
}

#[test]
fn the_gid_is_found_wherever_it_is() {
    let bench = Bench::new("cards=1");
    bench.apply("nccl.gid_index=3 mtu=4096");
    bench.sim.move_gid("mlx5_0", 5).unwrap();
    let inspection = bench.host.inspect(&Selection::all(), false).unwrap();
    assert_eq!(inspection.ports[0].gids[0].index, 5);
    let warnings = inspection.warnings();
    assert_has(&warnings[0], "MTU 4096 has no room");
    assert_has(
        &warnings[1],
        "nccl.gid_index is 3, but the RoCE v2 GID is at 5",
    );
    assert_eq!(
        [1500, 4096, 4200, 9000].map(settings::roce_mtu),
        [1024, 2048, 4096, 4096]
    );
}

#[test]
fn buffers_that_are_too_small_can_be_left_and_put_back() {
    let bench = Bench::new("cards=1");
    bench.apply("lossless buffer.map=0,0,0,1,0,0,0,0 buffer.sizes=32768,51200,0,0,0,0,0,0");
    assert_has(
        bench.refusal("mtu=9000", &[]),
        "buffer 1 is lossless and has 51200 bytes",
    );
    bench.tool(0, Tool::Mtu(9000));
    let before = bench.everything();
    for way_out in [
        "buffer.owner=firmware",
        "buffer.sizes=32768,102400,0,0,0,0,0,0",
    ] {
        bench.apply(way_out);
        bench.rolls_back_to(&before);
    }
}
