//! What comes back after a reboot, and on which hardware.

use std::time::Duration;

use roce_host::{ChangeState, Goal, Options, Selection, Unfinished};
use roce_sim::{Fault, Model};

use crate::bench::{Bench, NCCL, assert_has, notes, options, profile};

const FIRST: &str = "0000:17:00.0";

fn apply_with(bench: &Bench, words: &str, options: Options) {
    bench
        .host
        .apply(&profile(words), &Selection::all(), &options)
        .unwrap();
}

fn within(confirm: Duration) -> Options<'static> {
    Options {
        confirm: Some(confirm),
        ..options()
    }
}

#[test]
fn changes_add_up_and_return_after_a_reboot_or_reload() {
    let bench = Bench::new("ofed");
    bench.apply("lossless");
    bench.apply("mtu=9000 cable_length=30 ets.classes=0,0,0,3,0,0,6,0");
    let after = bench.everything();
    bench.reboot();
    assert_eq!(bench.everything(), after);
    bench.sim.reload_driver().unwrap();
    assert!(
        !bench
            .host
            .diff(Goal::Saved, &Selection::all())
            .unwrap()
            .is_empty()
    );
    bench.host.reapply(&options()).unwrap();
    assert_eq!(bench.everything(), after);
    let writes = bench.writes();
    assert!(bench.host.reapply(&options()).unwrap().id.is_none());
    assert_eq!(bench.writes(), writes);
}

#[test]
fn once_rollback_and_restore_decide_what_returns() {
    let bench = Bench::new("cards=1");
    bench.apply("pfc=3");
    apply_with(
        &bench,
        "pfc=4",
        Options {
            once: true,
            ..options()
        },
    );
    bench.reboot();
    assert_eq!(bench.values("pfc"), ["3"]);

    bench.apply("pfc=5");
    bench.reboot();
    assert_eq!(bench.host.rollback(&options()).unwrap().source, "pfc=5");
    bench.reboot();
    assert_eq!(bench.values("pfc"), ["3"]);

    bench.restore_original();
    bench.reboot();
    assert_eq!(
        [bench.values("pfc"), bench.values("pause")],
        [["none"], ["both"]]
    );
}

#[test]
fn an_unconfirmed_change_does_not_survive_a_reboot() {
    let bench = Bench::new("cards=1");
    let before = bench.everything();
    apply_with(&bench, "lossless", within(Duration::from_secs(3600)));
    assert!(bench.file(NCCL).is_some() && bench.host.saved().unwrap().is_empty());
    assert_has(
        bench.refusal("lossy", &[]),
        "busy: change 1 (apply lossless) waits for `roce-host confirm`",
    );
    bench.reboot();
    assert_eq!(bench.everything(), before);
    assert_has(bench.host.confirm(&options()).unwrap_err(), "too late");
}

#[test]
fn a_confirmed_change_is_saved_and_a_late_one_undone() {
    let bench = Bench::new("cards=1");
    apply_with(&bench, "pfc=3", within(Duration::from_secs(3600)));
    assert!(
        matches!(bench.host.unfinished().unwrap(), Some(Unfinished::Pending(_, left)) if left.as_secs() > 3000)
    );
    assert_eq!(bench.host.confirm(&options()).unwrap().unwrap().id, 1);
    apply_with(&bench, "pfc=4", within(Duration::from_millis(1)));
    assert_eq!(
        bench.host.guard(2).unwrap().unwrap().cause.unwrap(),
        "it was not confirmed in time"
    );
    assert_eq!(bench.values("pfc"), ["3"]);
    bench.reboot();
    assert_eq!(bench.values("pfc"), ["3"]);
}

#[test]
fn an_absent_card_is_tolerated_and_set_up_when_it_comes() {
    let bench = Bench::new("inbox");
    bench.apply("lossless");
    bench
        .sim
        .reboot()
        .and_then(|()| bench.sim.remove_card(FIRST))
        .unwrap();
    assert_has(
        notes(&bench.host.reapply(&options()).unwrap()),
        "ens1np0: its card is absent",
    );
    assert_eq!(bench.values("pfc"), ["3"]);
    bench.sim.return_card(FIRST).unwrap();
    bench.host.reapply(&options()).unwrap();
    assert_eq!(
        [bench.values("pfc"), bench.values("tos")],
        [["3"; 2], ["106"; 2]]
    );
}

#[test]
fn a_snapshot_follows_the_hardware_and_not_its_names() {
    let bench = Bench::new("inbox");
    bench.try_apply("pfc=5 tos=160", &["mlx5_0"]).unwrap();
    let snapshot = bench.host.snapshot(&Selection::all()).unwrap();
    bench.apply("lossless");
    bench
        .sim
        .renumber()
        .and_then(|()| bench.sim.rename("ens1np0", "roce0"))
        .unwrap();
    bench.sim.move_card(FIRST).unwrap();
    bench
        .host
        .restore(&snapshot, &Selection::all(), &options())
        .unwrap();
    assert_eq!(
        [bench.values("pfc"), bench.values("tos")],
        [["none", "5"], ["0", "160"]]
    );
}

#[test]
fn a_snapshot_is_refused_for_another_card_in_the_slot() {
    let bench = Bench::new("inbox");
    bench.apply("lossless");
    let snapshot = bench.host.snapshot(&Selection::all()).unwrap();
    bench.sim.replace_card(FIRST, Model::Cx6Dx).unwrap();
    assert_has(
        bench
            .host
            .restore(&snapshot, &Selection::all(), &options())
            .unwrap_err(),
        "another card is in its slot",
    );
    bench
        .host
        .restore(&snapshot, &Selection::of(["ens2np0"]), &options())
        .unwrap();
}

#[test]
fn original_has_each_port_as_it_was_before_its_first_change() {
    let bench = Bench::new("inbox");
    let before = bench.everything();
    bench.try_apply("mtu=9000", &["mlx5_0"]).unwrap();
    bench.apply("lossless cnp.dscp=40");
    bench.apply("lossy tcp_ecn=1");
    bench.restore_original();
    assert_eq!(bench.everything(), before);
}

#[test]
fn keys_that_hold_only_together_are_saved_together() {
    let bench = Bench::new("cards=1");
    bench.apply("lossless");
    let ets = "pfc=none ets.algorithms=ets,ets,strict,strict,strict,strict,strict,strict ets.weights=50,50,0,0,0,0,0,0";
    apply_with(
        &bench,
        ets,
        Options {
            once: true,
            ..options()
        },
    );
    bench.apply("pause=both ets.weights=30,70,0,0,0,0,0,0");
    let after = bench.everything();
    bench.reboot();
    assert_eq!(bench.everything(), after);
}

#[test]
fn a_part_that_cannot_be_read_does_not_cost_the_port_its_pfc() {
    let bench = Bench::new("inbox");
    bench.apply("lossless");
    bench.sim.reboot().unwrap();
    bench
        .sim
        .inject_on(
            FIRST,
            Fault::RefuseReads(mlxreg_sys::reg::roce_accl::LAYOUT.id),
        )
        .unwrap();
    assert!(bench.host.reapply(&options()).unwrap().plan.has_refusals());
    assert_eq!(bench.values("pfc"), ["3", "3"]);
}

#[test]
fn saved_parameters_are_not_written_into_another_algorithm() {
    let bench = Bench::new("cards=1");
    bench.apply("cc.param.0.4=36");
    let id = bench.values("cc.id.0").remove(0);
    let path = bench.path("var/lib/roce-host/saved.json");
    std::fs::write(
        &path,
        std::fs::read_to_string(&path).unwrap().replace(&id, "1"),
    )
    .unwrap();
    bench.sim.reboot().unwrap();
    assert_has(
        notes(&bench.host.reapply(&options()).unwrap()),
        "slot 0 now holds another algorithm",
    );
    assert_eq!(bench.values("cc.param.0.4"), ["9"]);
}

#[test]
fn the_timer_tries_again_when_the_card_is_out_of_reach() {
    let bench = Bench::new("cards=1");
    let before = bench.everything();
    apply_with(&bench, "lossless", within(Duration::from_millis(1)));
    bench
        .sim
        .inject(Fault::RefuseReads(mlxreg_sys::reg::qpts::LAYOUT.id))
        .unwrap();
    std::thread::scope(|scope| {
        let timer = scope.spawn(|| bench.host.guard(1));
        while !timer.is_finished()
            && bench.host.history().unwrap().remove(0).unwrap().state != ChangeState::Incomplete
        {
            std::thread::sleep(Duration::from_millis(10));
        }
        bench.sim.clear_faults().unwrap();
    });
    assert_eq!(bench.everything(), before);
}

#[test]
fn a_restore_does_not_claim_what_the_system_configures() {
    let bench = Bench::new("cards=1");
    bench.apply("lossless");
    bench.restore_original();
    bench.tool(0, crate::tools::Tool::Mtu(9000));
    bench
        .sim
        .write("/proc/sys/net/ipv4/tcp_ecn".as_ref(), b"1")
        .unwrap();
    assert!(!bench.host.reapply(&options()).unwrap().changed);
}
