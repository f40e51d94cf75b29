//! Age, size and cost.

use std::time::Duration;

use roce_host::history::{Policy, Recorder, Stretch};
use roce_sim::Scenario::Healthy;

use crate::rig::Rig;

const HOUR: Duration = Duration::from_secs(3600);

fn rig(layout: &str, max_age: Duration, max_bytes: u64) -> Rig {
    let policy = Policy {
        period: HOUR,
        max_age,
        max_bytes,
    };
    Rig::with(layout, policy, "2026-01-01T00:00:00Z".parse().unwrap())
}

fn kept(rig: &Rig) -> Stretch {
    let recorded = rig.host.timeline(Stretch::ALWAYS).unwrap().recorded;
    Stretch {
        from: recorded[0].from,
        ..*recorded.last().unwrap()
    }
}

#[test]
fn the_size_is_held_at_every_moment_and_across_restarts() {
    let mut rig = rig("cards=2", 10_000 * HOUR, 300_000);
    for reading in 1..=90 {
        rig.run(Healthy, 1);
        if reading % 40 == 0 {
            rig.restart(Duration::ZERO);
        }
        assert!(rig.bytes() <= 300_000);
    }
    assert!(rig.bytes() > 200_000);
    let kept = kept(&rig);
    assert!(kept.from > rig.start && kept.to == rig.now.wall);
    assert_eq!(rig.gaps(kept), []);
}

#[test]
fn old_records_go_and_no_others() {
    let mut rig = rig("cards=1", 24 * HOUR, 1 << 30);
    rig.run(Healthy, 24);
    for _ in 0..30 {
        rig.run(Healthy, 1);
        assert!((24 * HOUR..=30 * HOUR).contains(&kept(&rig).length()));
    }
}

#[test]
fn a_clock_that_is_wrong_for_a_while_costs_no_records() {
    let mut rig = Rig::new("cards=1");
    let before = rig.run(Healthy, 2);
    rig.now.wall += 10_000 * HOUR;
    rig.run(Healthy, 2);
    rig.restart(Duration::ZERO);
    rig.now.wall -= 10_000 * HOUR;
    rig.run(Healthy, 2);
    assert_eq!(rig.gaps(before), []);
}

#[test]
fn a_size_that_cannot_hold_one_reading_is_an_error() {
    let mut rig = rig("cards=2", HOUR, 2000);
    rig.pass(&Healthy.rates(), HOUR);
    let error = rig.recorder.step(&rig.host, rig.now).unwrap_err();
    assert!(error.to_string().contains("too small"), "{error}");
    assert!(rig.bytes() <= 2000);
}

#[test]
fn vfs_take_no_room() {
    let [without, with] = ["cards=1", "cards=1,vfs=64"].map(|layout| {
        let mut rig = Rig::new(layout);
        rig.run(Healthy, 3);
        rig.bytes()
    });
    assert!(with < without + 100, "{with} against {without}");
}

#[test]
fn recording_writes_no_register_and_needs_no_lock_of_a_change() {
    let mut rig = Rig::new("cards=1");
    let lock = rig.host.state_directory().join("lock");
    let _held = rig.host.machine().try_lock(&lock).unwrap().unwrap();
    let writes = rig.sim().stats().unwrap().writes();
    let stretch = rig.run(Healthy, 2);
    assert_eq!(rig.gaps(stretch), []);
    assert_eq!(rig.sim().stats().unwrap().writes(), writes);
}

#[test]
fn a_second_recorder_is_refused() {
    let rig = Rig::new("cards=1");
    let error = Recorder::new(Policy::default(), rig.now)
        .step(&rig.host, rig.now)
        .unwrap_err();
    assert!(error.to_string().contains("another recorder"), "{error}");
}
