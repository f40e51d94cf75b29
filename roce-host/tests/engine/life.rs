//! A change's life: its last check, an undo that falls short, and changes that are named.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;
use std::sync::mpsc;
use std::time::Duration;

use mlxreg_sys::reg::{pfcc, roce_accl};
use roce_host::{ChangeState, Error, Goal, Options, Outcome, Progress, Selection, Verify};
use roce_sim::Fault;

use crate::bench::{Bench, assert_has, options, profile};
use crate::sabotage::{Fate, Operation, sabotaged};
use crate::tools::Tool;

const STUCK: Fault = Fault::RefuseWrites(roce_accl::LAYOUT.id);

fn apply(bench: &Bench, words: &str, options: Options) -> Result<Outcome, Error> {
    bench
        .host
        .apply(&profile(words), &Selection::all(), &options)
}

fn apply_and_die(bench: &Bench, words: &str, options: Options) {
    let verify: Option<Verify> = Some(&|| resume_unwind(Box::new(())));
    let dying = || apply(bench, words, Options { verify, ..options });
    assert!(catch_unwind(AssertUnwindSafe(dying)).is_err());
}

fn within(confirm: Duration) -> Options<'static> {
    Options {
        confirm: Some(confirm),
        ..options()
    }
}

fn states(bench: &Bench) -> Vec<ChangeState> {
    let history = bench.host.history().unwrap();
    history
        .into_iter()
        .map(|change| change.unwrap().state)
        .collect()
}

/// Change 1, whose undo has left `accl.slow_restart` off.
fn incomplete() -> Bench {
    let bench = Bench::new("cards=1");
    apply(
        &bench,
        "accl.slow_restart=off mtu=9000",
        within(Duration::from_secs(60)),
    )
    .unwrap();
    bench.sim.inject(STUCK).unwrap();
    assert_eq!(bench.host.rollback(&options()).unwrap_err().exit_code(), 4);
    bench.sim.clear_faults().unwrap();
    bench
}

#[test]
fn the_last_check_sees_what_changed_during_the_wait_for_a_link() {
    let bench = Bench::new("cards=1");
    bench.sim.inject(Fault::LinkStaysDown).unwrap();
    let progress = |event: Progress| {
        if let Progress::Waiting(..) = event {
            bench.tool(0, Tool::RawDscp(26, 1));
            bench.sim.clear_faults().unwrap();
        }
    };
    let options = Options {
        progress: &progress,
        ..Options::default()
    };
    let error = apply(&bench, "trust=pcp dscp_map.26=5 pfc=3", options).unwrap_err();
    assert_has(&error, "dscp_map.26 was set to 5 but reads back as 1");
    assert_eq!(
        (error.exit_code(), error.device(), error.key()),
        (3, Some("ens1np0"), Some("dscp_map.26"))
    );
}

#[test]
fn the_last_check_comes_after_the_caller_s_own() {
    let bench = Bench::new("cards=1");
    let reload = || bench.sim.reload_driver().map_err(|error| error.to_string());
    let verified = || {
        apply(
            &bench,
            "lossless",
            Options {
                verify: Some(&reload),
                ..options()
            },
        )
    };
    assert_has(
        verified().unwrap_err(),
        "tos was set to 106 but reads back as 0\nThe change was undone",
    );
    bench.apply("lossless");
    assert_has(
        verified().unwrap_err(),
        "reads back as 0, with nothing to change",
    );
}

#[test]
fn a_later_request_ends_an_old_undo_s_claim_on_its_key() {
    let bench = incomplete();
    let outcome = apply(
        &bench,
        "accl.slow_restart=off",
        Options {
            once: true,
            ..options()
        },
    );
    assert_eq!(outcome.unwrap().id, None);
    assert_eq!(bench.host.guard(1).unwrap(), None);
    assert_eq!(
        (states(&bench), bench.values("accl.slow_restart")),
        (vec![ChangeState::Superseded], vec!["off".into()])
    );
}

#[test]
fn a_later_change_ends_that_claim_only_once_it_is_confirmed() {
    let bench = incomplete();
    let try_out = || {
        let words = "accl.slow_restart=off mtu=4200";
        apply(&bench, words, within(Duration::from_secs(60))).unwrap();
    };
    try_out();
    assert_eq!(states(&bench)[0], ChangeState::Incomplete);
    bench.host.rollback(&options()).unwrap();
    let left = bench.host.incomplete().unwrap().remove(0).left;
    assert_eq!(left[0].key, "accl.slow_restart");
    try_out();
    bench.host.confirm_if(None, &options()).unwrap();
    assert_eq!(states(&bench)[0], ChangeState::Superseded);
}

#[test]
fn saved_settings_that_an_undo_owes_are_written_by_the_next_change() {
    let bench = Bench::new("cards=1");
    bench.apply("mtu=9000");
    let failing = sabotaged(&bench.sim, |operation| match operation {
        Operation::Store(path) if path.ends_with("saved.json") => Fate::Fail,
        _ => Fate::Pass,
    });
    assert_has(failing.rollback(&options()).unwrap_err(), "saved settings");
    bench.apply("pfc=3");
    assert_eq!(states(&bench), [ChangeState::Undone, ChangeState::Done]);
    bench.sim.reboot().unwrap();
    bench.host.reapply(&options()).unwrap();
    assert_eq!(
        [bench.values("mtu"), bench.values("pfc")],
        [["1500"], ["3"]]
    );
}

#[test]
fn a_change_that_a_reload_has_wiped_is_not_confirmed() {
    let bench = Bench::new("cards=1");
    apply(&bench, "lossless", within(Duration::from_secs(60))).unwrap();
    bench.sim.reload_driver().unwrap();
    let error = bench.host.confirm_if(None, &options()).unwrap_err();
    assert_has(&error, "is no longer in force");
    assert_eq!(
        (
            error.exit_code(),
            states(&bench),
            bench.host.saved().unwrap()
        ),
        (2, vec![ChangeState::Pending], vec![])
    );
}

#[test]
fn confirming_after_an_incomplete_undo_lists_what_is_left() {
    let error = incomplete().host.confirm_if(None, &options()).unwrap_err();
    assert_eq!(error.exit_code(), 2);
    assert_has(error, "accl.slow_restart should be on but is off");
}

#[test]
fn the_timer_goes_past_a_lock_file_that_is_broken() {
    let bench = Bench::new("cards=1");
    let before = bench.everything();
    apply(&bench, "lossless", within(Duration::from_millis(1))).unwrap();
    let lock = bench.path("var/lib/roce-host/lock");
    std::fs::remove_file(&lock).unwrap();
    std::fs::create_dir(&lock).unwrap();
    assert_has(bench.refusal("mtu=4200", &[]), "locking");
    // A timer that waits for the lock would never return.
    let (host, (done, is_done)) = (bench.host.clone(), mpsc::channel());
    std::thread::spawn(move || done.send(host.guard(1).map(drop)).is_ok());
    is_done
        .recv_timeout(Duration::from_secs(30))
        .unwrap()
        .unwrap();
    assert_eq!(
        (bench.everything(), states(&bench)),
        (before, vec![ChangeState::Undone])
    );
}

#[test]
fn the_timer_does_not_repeat_a_bounce_that_was_in_vain() {
    let bench = Bench::new("cards=1");
    apply(&bench, "pfc=3", within(Duration::from_secs(60))).unwrap();
    bench
        .sim
        .inject(Fault::IgnoreWrites(pfcc::LAYOUT.id))
        .unwrap();
    assert_eq!(bench.host.rollback(&options()).unwrap_err().exit_code(), 4);
    // A retry would now succeed, and so end the timer at once.
    bench.sim.clear_faults().unwrap();
    let drops = bench.link_drops();
    assert_has(bench.host.guard(1).unwrap_err(), "pfc should be none");
    assert_eq!(bench.link_drops(), drops);
}

#[test]
fn an_old_undo_is_finished_without_harm_to_later_changes() {
    let bench = incomplete();
    bench.apply("mtu=4200");
    let saved = bench.host.saved().unwrap();
    assert_eq!(
        bench.host.incomplete().unwrap()[0].left[0].key,
        "accl.slow_restart"
    );
    bench.host.rollback_if(Some(1), &options()).unwrap();
    assert_eq!(
        [bench.values("accl.slow_restart"), bench.values("mtu")],
        [["on"], ["4200"]]
    );
    assert_eq!(
        (
            bench.host.saved().unwrap(),
            bench.host.incomplete().unwrap()
        ),
        (saved, vec![])
    );
}

#[test]
fn an_incomplete_undo_stays_in_the_metrics_until_a_reboot_clears_it() {
    let bench = incomplete();
    bench.apply("tos=106");
    let metrics = || bench.host.metrics(Goal::Saved, &Selection::all()).unwrap();
    assert_has(metrics(), "roce_host_undo_incomplete 1");
    assert_has(metrics(), "roce_host_conforms 0");
    bench.sim.reboot().unwrap();
    assert_has(metrics(), "roce_host_undo_incomplete 0");
    bench.host.reapply(&options()).unwrap();
    assert_eq!(states(&bench)[0], ChangeState::Undone);
}

#[test]
fn the_timer_goes_on_after_another_process_s_attempt() {
    let bench = Bench::new("cards=1");
    let before = bench.everything();
    apply_and_die(&bench, "lossless", within(Duration::from_secs(60)));
    bench
        .sim
        .inject(Fault::RefuseWrites(pfcc::LAYOUT.id))
        .unwrap();
    assert_eq!(bench.host.settle(&options()).unwrap_err().exit_code(), 4);
    bench.sim.clear_faults().unwrap();
    assert_eq!(
        bench.host.guard(1).unwrap().unwrap().state,
        ChangeState::Undone
    );
    assert_eq!(bench.everything(), before);
}

#[test]
fn the_timer_goes_past_a_caller_that_stalls_with_the_lock() {
    let bench = Bench::new("cards=1");
    let before = bench.everything();
    let ((reached, is_reached), (wake, is_woken)) = (mpsc::channel(), mpsc::channel());
    let is_woken = Mutex::new(is_woken);
    let stall = || {
        reached.send(()).unwrap();
        is_woken
            .lock()
            .unwrap()
            .recv()
            .map_err(|error| error.to_string())
    };
    let options = Options {
        verify: Some(&stall),
        ..within(Duration::from_millis(1))
    };
    std::thread::scope(|scope| {
        let caller = scope.spawn(|| apply(&bench, "lossless", options));
        is_reached.recv().unwrap();
        bench.host.guard(1).unwrap().unwrap();
        let undone = bench.everything();
        wake.send(()).unwrap();
        assert_eq!(undone, before);
        assert_has(caller.join().unwrap().unwrap_err(), "it stalled");
    });
    assert_eq!(
        (bench.everything(), states(&bench)),
        (before, vec![ChangeState::Undone])
    );
}

#[test]
fn a_change_that_is_named_is_never_taken_for_another() {
    let bench = Bench::new("cards=1");
    bench.apply("mtu=4200");
    apply_and_die(&bench, "pfc=4", options());
    let before = (bench.everything(), states(&bench));
    for id in [1, 999] {
        assert_has(
            bench.host.rollback_if(Some(id), &options()).unwrap_err(),
            "in force is change 2",
        );
        assert_has(
            bench.host.preview_rollback(Some(id)).unwrap_err(),
            "in force is change 2",
        );
    }
    assert_eq!((bench.everything(), states(&bench)), before);
    assert_eq!(bench.host.rollback_if(Some(2), &options()).unwrap().id, 2);

    apply(&bench, "pfc=3", within(Duration::from_secs(60))).unwrap();
    assert_has(
        bench.host.confirm_if(Some(1), &options()).unwrap_err(),
        "change 1 is not the latest",
    );
    assert_eq!(
        bench
            .host
            .confirm_if(Some(3), &options())
            .unwrap()
            .unwrap()
            .id,
        3
    );
}

#[test]
fn failed_changes_neither_grow_the_journal_nor_push_out_those_in_force() {
    let bench = Bench::new("cards=1");
    let before = bench.everything();
    bench.apply("mtu=4200");
    bench.sim.inject(STUCK).unwrap();
    for _ in 0..130 {
        assert_eq!(
            bench
                .try_apply("accl.slow_restart=off", &[])
                .unwrap_err()
                .exit_code(),
            3
        );
    }
    assert_eq!(states(&bench).len(), 100);
    bench.rolls_back_to(&before);
}

#[test]
fn a_takeover_takes_nothing_from_an_undo_that_comes_later() {
    let bench = Bench::new("cards=1");
    bench.apply("accl.slow_restart=off");
    bench.apply("accl.slow_restart=on");
    let fall_short = || {
        bench.sim.inject(STUCK).unwrap();
        assert_eq!(bench.host.rollback(&options()).unwrap_err().exit_code(), 4);
        bench.sim.clear_faults().unwrap();
    };
    fall_short();
    assert!(bench.host.reapply(&options()).unwrap().changed);
    fall_short();
    assert_eq!(bench.host.rollback(&options()).unwrap().id, 1);
    assert_eq!(bench.values("accl.slow_restart"), ["on"]);
}
