//! The folders in rdma_cm's configfs, each of which keeps that module from being unloaded.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::sys::signal::{SigSet, Signal};
use roce_host::Selection;

use crate::bench::Bench;
use crate::sabotage::{Fate, sabotaged};

const FOLDER: &str = "/sys/kernel/config/rdma_cm/mlx5_0";

fn folders(sim: &roce_sim::Host) -> BTreeSet<String> {
    sim.state().unwrap().settings.configfs
}

/// Reads the first card, and dies at the operation after the `n`th that finds its folder there.
fn dies_reading(bench: &Bench, n: usize) -> bool {
    let (sim, seen) = (bench.sim.clone(), AtomicUsize::new(0));
    let host = sabotaged(&bench.sim, move |_| {
        if !folders(&sim).is_empty() && seen.fetch_add(1, Ordering::Relaxed) == n {
            resume_unwind(Box::new(()));
        }
        Fate::Pass
    });
    let first = Selection::of(["mlx5_0"]);
    catch_unwind(AssertUnwindSafe(|| host.snapshot(&first))).is_err()
}

#[test]
fn no_signal_is_taken_while_a_folder_of_ours_exists() {
    let bench = Bench::new("cards=1");
    let (sim, looks) = (bench.sim.clone(), Arc::new(AtomicUsize::new(0)));
    let counted = looks.clone();
    let is_blocked = |signal| SigSet::thread_get_mask().unwrap().contains(signal);
    let host = sabotaged(&bench.sim, move |_| {
        if !folders(&sim).is_empty() {
            assert!(
                [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]
                    .into_iter()
                    .all(is_blocked)
            );
            counted.fetch_add(1, Ordering::Relaxed);
        }
        Fate::Pass
    });
    host.snapshot(&Selection::all()).unwrap();
    assert!(looks.load(Ordering::Relaxed) > 0 && !is_blocked(Signal::SIGINT));
}

#[test]
fn the_next_command_removes_the_folder_that_a_kill_left() {
    let bench = Bench::new("cards=2");
    let mut kills = 0;
    while dies_reading(&bench, kills) {
        assert_eq!(folders(&bench.sim).len(), 1);
        bench.host.snapshot(&Selection::of(["mlx5_1"])).unwrap();
        assert_eq!(folders(&bench.sim).len(), 0, "after kill {kills}");
        kills += 1;
    }
    assert!(kills >= 3);
}

#[test]
fn another_tool_s_folder_stays() {
    let bench = Bench::new("cards=1");
    bench.sim.make_dir(Path::new(FOLDER)).unwrap();
    assert!((0..).take_while(|&n| dies_reading(&bench, n)).count() > 0);
    bench.apply("tos=106");
    assert_eq!(folders(&bench.sim).len(), 1);
}

#[test]
fn a_folder_that_has_taken_the_place_of_ours_stays() {
    let bench = Bench::new("cards=1");
    assert!(dies_reading(&bench, 2));
    bench.sim.remove_dir(Path::new(FOLDER)).unwrap();
    bench.sim.make_dir(Path::new(FOLDER)).unwrap();
    bench.host.snapshot(&Selection::all()).unwrap();
    assert_eq!(folders(&bench.sim).len(), 1);
}
