//! Buffers that software owns: their headroom, their cells and the pools behind them.

use mlxreg_sys::reg::{pbmc, pptb};
use mlxreg_sys::{Method, Register};
use roce_host::{Profile, Selection, settings};
use roce_sim::firmware::Buffers;

use crate::bench::{Bench, assert_has, options, profile};
use crate::tools::Tool;

const PCI: &str = "0000:17:00.0";
const SLOW: &str = "cards=1,link-ms=60";
const LAYOUT: &str = "buffer.sizes=65536,393216,0,0,0,0,0,0 buffer.map=0,0,0,1,0,0,0,0";

fn buffers(bench: &Bench) -> Buffers {
    let read = bench.sim.with_card(PCI, |card, port| card.buffers(port));
    read.unwrap()
}

/// The bytes above the pause threshold of each lossless buffer, on a card with cells of 128.
fn headroom(bench: &Bench) -> Vec<u32> {
    let lossless = buffers(bench).buffers.into_iter().filter(|it| it.lossless);
    lossless.map(|it| (it.size - it.xoff) * 128).collect()
}

fn needed(gbps: u32, metres: u32, mtu: u32) -> u32 {
    settings::headroom(gbps * 1000, metres, mtu).next_multiple_of(128)
}

fn set_speed(bench: &Bench, mbps: u32) {
    let set = bench
        .sim
        .with_card(PCI, |card, port| card.ports[port].link.mbps = Some(mbps));
    set.unwrap();
}

/// As `mlxreg` would, past the driver.
fn write(bench: &Bench, request: Register) {
    let (id, mut bytes) = (request.layout().id, request.bytes().to_vec());
    let written = (bench.sim).with_card(PCI, |card, port| {
        card.access_register(port, Method::Set, id, &mut bytes)
    });
    written.unwrap().unwrap();
}

#[test]
fn every_order_of_changes_ends_with_the_same_buffers() {
    const CHANGES: [&str; 4] = [LAYOUT, "mtu=9000", "cable_length=100", "pfc=3"];
    for host in ["inbox", "ofed", "quirk=part-buffer-owner"] {
        let mut ends = Vec::new();
        for number in 0..24 {
            let (bench, mut left) = (Bench::new(&format!("{SLOW},{host}")), CHANGES.to_vec());
            bench.apply("pause=off");
            let mut digits = number;
            while let count @ 1.. = left.len() {
                bench.apply(left.remove(digits % count));
                digits /= count;
            }
            assert_eq!(
                headroom(&bench),
                [needed(100, 100, 9000)],
                "{host}, {number}"
            );
            ends.push(buffers(&bench));
        }
        assert!(ends.iter().all(|end| *end == ends[0]), "{host}: {ends:?}");
    }
}

#[test]
fn a_boot_gives_the_headroom_of_a_link_that_is_not_up_yet() {
    let bench = Bench::new("cards=1,model=bf2,link-ms=60");
    let example = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../examples/profiles/buffers.toml"
    );
    let example = Profile::load(example).unwrap();
    (bench.host.apply(&example, &Selection::all(), &options())).unwrap();
    let applied = buffers(&bench);
    assert_eq!(headroom(&bench), [needed(100, 100, 9000)]);
    bench.sim.set_link(PCI, false).unwrap();
    assert!(!bench.reboot().plan.has_refusals());
    assert_eq!(buffers(&bench), applied);
}

#[test]
fn buffers_for_a_slow_link_come_back_on_a_fast_card_whose_link_is_down() {
    let bench = Bench::new("cards=1,model=cx7");
    set_speed(&bench, 100_000);
    bench.apply("pfc=3 buffer.sizes=14400,57600,0,0,0,0,0,0 buffer.map=0,0,0,1,0,0,0,0");
    let applied = buffers(&bench);
    bench.sim.set_link(PCI, false).unwrap();
    assert!(!bench.reboot().plan.has_refusals());
    assert_eq!(buffers(&bench), applied);
}

#[test]
fn too_little_headroom_is_drift_and_more_than_enough_is_not() {
    let bench = Bench::new("cards=1");
    set_speed(&bench, 50_000);
    bench.apply(&format!("pfc=3 {LAYOUT}"));
    let mend = |expected| {
        assert_has(&bench.drift().steps[0].old, "the pause thresholds differ");
        bench.host.reapply(&options()).unwrap();
        assert_eq!(headroom(&bench), [expected]);
        assert_eq!(bench.drift().steps, []);
    };
    bench.tool(0, Tool::Mtu(9000));
    mend(needed(50, 7, 9000));
    set_speed(&bench, 100_000);
    mend(needed(100, 7, 9000));
    bench.tool(0, Tool::Mtu(1500));
    assert_eq!(bench.drift().steps, []);
}

#[test]
fn lossless_mends_the_headroom_that_another_tool_has_left() {
    let bench = Bench::new(SLOW);
    bench.rival(&format!("lossless pfc=4 {LAYOUT}"));
    bench.tool(0, Tool::Pfc(0x08));
    bench.sim.set_link(PCI, true).unwrap();
    assert_eq!(headroom(&bench), [needed(40, 7, 1500)]);
    let (before, drops) = (bench.everything(), bench.link_drops());
    bench.apply("pfc=3");
    assert_eq!(headroom(&bench), [needed(100, 7, 1500)]);
    bench.rolls_back_to(&before);
    assert_eq!(bench.link_drops(), drops);
}

#[test]
fn without_registers_the_driver_is_asked_again_once_the_link_is_back() {
    let bench = Bench::new(&format!("{SLOW},lockdown"));
    let sizes = Register::new(&pbmc::LAYOUT).with(pbmc::SIZE.at(0), 2000);
    write(
        &bench,
        (1..8).fold(sizes, |it, i| it.with(pbmc::LOSSY.at(i), 1)),
    );
    bench.apply("lossless");
    assert_eq!(headroom(&bench), [needed(100, 7, 1500)]);
    bench.apply("mtu=9000");
    assert_eq!(headroom(&bench), [needed(100, 7, 9000)]);
    assert_eq!(bench.link_drops(), [1]);
}

#[test]
fn a_card_with_no_cell_to_spare_goes_from_any_layout_to_any_other() {
    let layouts = [
        "pause=both pfc=none buffer.sizes=262016,0,0,0,0,0,0,0 buffer.map=0,0,0,0,0,0,0,0",
        "pfc=3 buffer.sizes=32768,229248,0,0,0,0,0,0 buffer.map=0,0,0,1,0,0,0,0",
        "pfc=4 buffer.sizes=1280,0,260736,0,0,0,0,0 buffer.map=0,0,0,0,2,0,0,0",
    ];
    for (first, second) in [(0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1)] {
        let bench = Bench::new(&format!("{SLOW},model=cx5"));
        bench.apply(layouts[first]);
        let before = bench.everything();
        bench.apply(layouts[second]);
        assert_eq!(headroom(&bench), [needed(100, 7, 1500)]);
        let after = buffers(&bench);
        bench.rolls_back_to(&before);
        bench.apply(layouts[second]);
        assert!(!bench.reboot().plan.has_refusals());
        assert_eq!(buffers(&bench), after, "{first}, then {second}");
    }
}

#[test]
fn the_pools_come_back_with_the_buffers() {
    for driver in ["inbox", "ofed"] {
        let bench = Bench::new(&format!("{SLOW},{driver}"));
        let factory = buffers(&bench);
        bench.rival("buffer.sizes=65536,262144,0,0,0,0,0,0");
        let before = bench.everything();
        assert_eq!(buffers(&bench).shared.quotas[0].pool, 1);
        bench.apply("lossless buffer.map=0,0,0,1,0,0,0,0");
        assert_eq!(buffers(&bench).shared.quotas[0].pool, 0);
        bench.restore_original();
        assert_eq!(bench.everything().settings, before.settings);
        bench.apply("buffer.owner=firmware");
        assert_eq!(buffers(&bench), factory);
        bench.host.rollback(&options()).unwrap();
        assert_eq!(bench.everything().settings, before.settings);
    }
}

#[test]
fn partly_owned_buffers_keep_what_the_administrator_set() {
    let bench = Bench::new(&format!("{SLOW},quirk=part-buffer-owner"));
    let map = Register::new(&pptb::LAYOUT).with(pptb::PM, 0x80);
    write(&bench, map.with(pptb::PRIO7BUFF, 2));
    assert_eq!(bench.values("buffer.owner"), ["software"]);
    let before = bench.everything();
    for words in ["pfc=3", "buffer.owner=firmware"] {
        bench.apply(words);
        bench.rolls_back_to(&before);
    }
}

#[test]
fn sizes_match_in_whole_cells_also_where_the_cell_cannot_be_read() {
    let wanted = "pfc=3 buffer.sizes=65536,393216,0,0,0,0,0,0 buffer.map=0,0,0,1,0,0,0,0";
    let bench = Bench::new("cards=1,model=cx7");
    bench.apply(wanted);
    assert_eq!(bench.values("buffer.sizes"), ["65520,393120,0,0,0,0,0,0"]);
    let applied = Some(buffers(&bench));

    let user = Bench::new("cards=1,model=cx7,unprivileged");
    let copy = |card: &mut roce_sim::firmware::Card, _| card.ports[0].settings.buffers = applied;
    user.sim.with_card(PCI, copy).unwrap();
    let differs = |sizes: &str| {
        let plan = user.host.diff(&profile(sizes), &Selection::all()).unwrap();
        !plan.steps.is_empty()
    };
    assert!(!differs("buffer.sizes=65536,393216,0,0,0,0,0,0"));
    assert!(differs("buffer.sizes=65536,393500,0,0,0,0,0,0"));
}

#[test]
fn headroom_that_cannot_be_judged_is_neither_changed_nor_called_right() {
    use mlxreg_sys::reg::{pmtu, ptys, sbcam, sbcm, sbpr};
    for register in [
        &pmtu::LAYOUT,
        &sbcam::LAYOUT,
        &sbcm::LAYOUT,
        &sbpr::LAYOUT,
        &ptys::LAYOUT,
    ] {
        let bench = Bench::new("cards=1");
        bench.apply(&format!("lossless {LAYOUT}"));
        // The speed is asked of firmware only while the link is down.
        bench.sim.set_link(PCI, false).unwrap();
        let fault = roce_sim::Fault::RefuseReads(register.id);
        bench.sim.inject(fault).unwrap();
        assert_has(bench.refusal("mtu=9000", &[]), register.name);
        assert!(bench.drift().has_unknowns(), "{}", register.name);
    }
}

#[test]
fn buffers_that_are_too_small_for_a_new_card_are_told_at_boot_and_once_the_link_is_up() {
    let bench = Bench::new("cards=1,model=cx5");
    bench.apply("lossless buffer.sizes=32768,120000,0,0,0,0,0,0 buffer.map=0,0,0,1,0,0,0,0");
    bench.sim.replace_card(PCI, roce_sim::Model::Cx7).unwrap();
    bench.sim.set_link(PCI, false).unwrap();
    let booted = bench.host.reapply(&options()).unwrap();
    assert_has(
        crate::bench::notes(&booted),
        "if the link comes up at 400 Gbit/s",
    );
    bench.sim.set_link(PCI, true).unwrap();
    assert!(bench.drift().has_refusals());
    let warnings = bench
        .host
        .inspect(&Selection::all(), false)
        .unwrap()
        .warnings();
    assert_has(
        &warnings[0],
        "bytes of headroom, and needs 130480 at 400 Gbit/s",
    );
}

#[test]
fn a_handover_that_moves_pfc_to_a_buffer_without_headroom_is_undone() {
    let bench = Bench::new("cards=1,firmware-dcbx");
    bench.apply(&format!("lossless dcbx=host {LAYOUT}"));
    let before = bench.everything();
    let error = bench.try_apply("dcbx=firmware", &[]).unwrap_err();
    assert_eq!(error.exit_code(), 3);
    assert_has(error, "buffer 0 has 0 bytes of headroom");
    assert_eq!(bench.everything(), before);
}

#[test]
fn no_priority_is_left_without_a_buffer() {
    let words = "lossy buffer.map=0,0,0,5,0,0,0,0 buffer.sizes=65536,65536,0,0,0,0,0,0";
    assert_has(
        Bench::new("cards=1").refusal(words, &[]),
        "priority 3 is in buffer 5",
    );
}

#[test]
fn without_registers_matching_sizes_do_not_show_that_the_headroom_is_right() {
    let bench = Bench::new("cards=1,quirk=narrow-fwctl");
    bench.apply(&format!("pfc=3 {LAYOUT}"));
    let narrow = bench
        .host
        .clone()
        .with_route(Some(roce_host::RouteKind::Fwctl));
    let plan = narrow
        .diff(roce_host::Goal::Saved, &Selection::all())
        .unwrap();
    assert!(plan.is_empty() && plan.has_unknowns(), "{plan:?}");
}
