//! Random sequences of commands and mishaps, each step judged by a model of `docs/safety.md`.
//!
//! `ROCE_MODEL_STEPS` sets how many steps are run, and `ROCE_MODEL_SEED` the first sequence.

/// Fails the sequence, with a message.
macro_rules! require {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err(format!($($message)*));
        }
    };
}

mod cards;
mod change;
mod fresh;
mod generate;
mod keys;
mod ledger;
mod listed;
mod outcome;
mod profiles;
mod rig;
#[path = "../support/sabotage.rs"]
#[allow(dead_code, reason = "the sweeps use the rest")]
mod sabotage;
mod saving;
mod steps;
#[path = "../support/tools.rs"]
#[allow(dead_code, reason = "the scenarios use the rest")]
mod tools;
mod trace;
mod undo;
mod wish;
mod words;
mod world;

use std::collections::BTreeMap;
use std::sync::Mutex;

use steps::Step;
use world::World;

type Verdict<T = ()> = Result<T, String>;

/// How often each kind of step and outcome occurred.
type Tally = BTreeMap<String, usize>;

const QUICK_STEPS: usize = 1000;
const MOST_FAILURES: usize = 20;

/// A run in which one of these never occurs proves too little.
const EXPECTED: &str = "apply: exit 0, apply: exit 2, apply: exit 3, apply: exit 4, apply: killed, \
    restore: exit 0, reapply: exit 0, confirm: exit 0, confirm: exit 2, settle: exit 0, \
    rollback: exit 0, rollback: exit 2, rollback: exit 4, rollback: killed, rollback after a reboot, \
    recovery, a bond's last member is spared, Snapshot, Tool, Edit, Unplug, Plug, Reload, Reboot, \
    Kill, Disk, RefuseWrites, IgnoreWrites, RefuseNthWrite, IgnoreNthWrite, LinkStaysDown, \
    restore original: exit 0, forget: exit 0, forget: exit 2, a name is forgotten, a key is forgotten, \
    a file is applied again, a key goes back to original, a key falls to another profile, \
    Section, Exclude, Vfs, a storage port, NCCL keeps its class, Replace, AddCard, AddVf, \
    a baked profile appears, a baked profile changes, a baked profile goes, \
    a fresh host is given whole profiles, a fresh host is given a remnant";

/// The steps that were taken, each with its outcome, and the promise that the last one broke.
struct Failure {
    log: Vec<String>,
    broken: String,
}

fn play(layout: &'static str, steps: &[Step], tally: &mut Tally) -> Result<(), Failure> {
    let mut world = World::new(layout, tally);
    let played = steps.iter().try_for_each(|step| world.take(step));
    played.map_err(|broken| Failure {
        log: world.log,
        broken,
    })
}

/// Leaves out steps for as long as the same promise is broken.
fn shrink(layout: &'static str, mut steps: Vec<Step>, mut failure: Failure) -> Failure {
    let promise = |failure: &Failure| failure.broken.split(':').next().map(str::to_owned);
    steps.truncate(failure.log.len());
    let mut next = 0;
    while let Some(step) = steps.get(next) {
        let simpler = step.simpler().into_iter().map(Some);
        let smaller = [None].into_iter().chain(simpler).find_map(|replacement| {
            let mut steps = steps.clone();
            steps.splice(next..=next, replacement);
            let found = play(layout, &steps, &mut Tally::new()).err()?;
            (promise(&found) == promise(&failure)).then_some((steps, found))
        });
        match smaller {
            Some(smaller) => (steps, failure) = smaller,
            None => next += 1,
        }
    }
    failure
}

fn try_seed(seed: usize, tally: &mut Tally) -> bool {
    let (layout, steps) = generate::sequence(seed);
    let Err(failure) = play(layout, &steps, tally) else {
        return true;
    };
    let Failure { log, broken } = shrink(layout, steps, failure);
    println!(
        "seed {seed}, on {layout}:\n  {}\n{broken}\n",
        log.join("\n  ")
    );
    false
}

fn number(variable: &str) -> Option<usize> {
    Some(std::env::var(variable).ok()?.parse().expect(variable))
}

#[test]
fn any_sequence_keeps_the_promises() {
    let steps = number("ROCE_MODEL_STEPS").unwrap_or(QUICK_STEPS);
    let first = number("ROCE_MODEL_SEED").unwrap_or(0);
    let seeds = Mutex::new((first..).take(steps.div_ceil(generate::LENGTH)));
    let results = Mutex::new((Tally::new(), Vec::new()));
    let next_seed = || seeds.lock().unwrap().next();
    let work = || {
        while let Some(seed) = next_seed() {
            let mut own = Tally::new();
            let is_kept = try_seed(seed, &mut own);
            let (tally, failures) = &mut *results.lock().unwrap();
            for (what, count) in own {
                *tally.entry(what).or_default() += count;
            }
            failures.extend((!is_kept).then_some(seed));
            if failures.len() >= MOST_FAILURES {
                break;
            }
        }
    };
    // Several at a time, so that a wait for a link holds up no other sequence.
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
    let (tally, failures) = results.into_inner().unwrap();
    println!("{tally:?}");
    assert!(failures.is_empty(), "these seeds failed: {failures:?}");
    if steps >= QUICK_STEPS {
        let missing = EXPECTED
            .split(", ")
            .filter(|kind| !tally.contains_key(*kind));
        assert_eq!(missing.collect::<Vec<_>>(), [""; 0], "never occurred");
    }
}
