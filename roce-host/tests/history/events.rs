//! The timeline.

use std::time::Duration;

use roce_host::history::{Happening, Recorder, Stretch};
use roce_host::{Options, Profile};
use roce_sim::Scenario::*;

use crate::rig::{FIRST, Rig, codes};

#[test]
fn a_storm_has_one_beginning_and_one_end() {
    let mut rig = Rig::new("inbox");
    for scenario in [Healthy, PauseStorm, NoEcn, SwitchStall, Idle] {
        rig.run(scenario, 3);
    }
    let expected = [
        "recording began",
        "ens1np0: pause storm: this host keeps the switch paused",
        "ens1np0: this host's pause storm is over",
        "ens1np0: pause storm: the switch keeps this port paused",
        "ens1np0: the switch's pause storm is over",
    ];
    assert_eq!(rig.events(), expected);
}

#[test]
fn the_timeline_and_diagnose_agree_on_what_a_storm_is() {
    for (priority, paused_us, is_storm) in
        [(3, 880_000, false), (3, 920_000, true), (5, 920_000, true)]
    {
        let mut rig = Rig::new("cards=1");
        rig.apply(&Profile::new().set("pfc", "3,5").unwrap());
        rig.run(Healthy, 1);
        let mut rates = Healthy.rates();
        rates.priorities[priority].tx_pause_duration = paused_us;
        rig.read(&rates);
        let is_logged = rig.events().iter().any(|it| it.contains("pause storm"));
        let is_found = codes(&rig.diagnose(rig.all()), 0).contains(&"pause-storm");
        assert_eq!(
            (is_logged, is_found),
            (is_storm, is_storm),
            "{priority} {paused_us}"
        );
    }
}

#[test]
fn a_drop_of_the_link_is_told_once_whether_or_not_it_was_seen() {
    let mut rig = Rig::new("cards=1");
    rig.run(Healthy, 1);
    for is_up in [false, true] {
        rig.sim().set_link(FIRST, is_up).unwrap();
        rig.look();
        rig.run(Idle, 2);
    }
    rig.count(FIRST, |counters| counters.link_down_events += 3);
    rig.run(Healthy, 1);
    let expected = [
        "ens1np0: link down",
        "ens1np0: link up at 100 Gbit/s",
        "ens1np0: the link dropped 3 times",
    ];
    assert_eq!(rig.events()[1..], expected);
}

#[test]
fn drift_is_told_when_it_begins_and_ends() {
    let mut rig = Rig::new("cards=1");
    let once = Options {
        once: true,
        ..Options::default()
    };
    let other = Profile::new().set("tos", 98u32).unwrap();
    rig.host
        .apply(&other, &roce_host::Selection::all(), &once)
        .unwrap();
    for _ in 0..2 {
        rig.run(Healthy, 1);
        rig.look();
    }
    rig.host.reapply(&Options::default()).unwrap();
    rig.look();
    let events = rig.events();
    assert!(
        events[1].contains("on mlx5_0, tos is 98, and 106 is saved"),
        "{events:?}"
    );
    assert_eq!(events[2..], ["the drift is over"]);
}

#[test]
fn a_change_is_listed_once_also_when_the_journal_has_dropped_it() {
    let mut rig = Rig::new("cards=1");
    for tos in [98u32, 106] {
        rig.apply(&Profile::new().set("tos", tos).unwrap());
    }
    let events = rig.host.timeline(Stretch::ALWAYS).unwrap().events;
    let changes = events
        .iter()
        .filter(|it| matches!(it.what, Happening::Changed { .. }));
    assert_eq!(changes.count(), 2);
    assert!(!rig.command(&["history"]).1.contains("change 2 ("));
    std::fs::remove_file(rig.folder().with_file_name("journal/00000002.json")).unwrap();
    assert!(rig.command(&["history"]).1.contains("change 2 (apply"));
}

#[test]
fn a_stop_takes_a_last_reading_and_a_boot_is_told_from_a_restart() {
    let mut rig = Rig::new("cards=1");
    rig.pass(&Healthy.rates(), Duration::from_secs(12));
    let next = Recorder::new(rig.policy.clone(), rig.now);
    std::mem::replace(&mut rig.recorder, next)
        .finish(&rig.host, rig.now)
        .unwrap();
    rig.restart(Duration::from_secs(100));
    rig.set_uptime(60);
    rig.restart(Duration::from_secs(100));
    let expected = [
        "recording began",
        "recording ended",
        "recording began",
        "the host booted",
        "recording began",
    ];
    assert_eq!(rig.events(), expected);
    let recorded = rig.host.timeline(Stretch::ALWAYS).unwrap().recorded;
    assert_eq!(
        Vec::from_iter(recorded.iter().map(|it| it.length().as_secs())),
        [12]
    );
}
