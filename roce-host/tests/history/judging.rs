//! What `diagnose` and `counters` make of recorded time.

use std::collections::BTreeMap;
use std::time::Duration;

use roce_host::diagnosis::{Verdict, diagnose_past};
use roce_host::history::{GapCause::*, Stretch};
use roce_host::{Profile, Selection};
use roce_sim::Scenario::{self, *};
use roce_sim::firmware::Model;

use crate::rig::{Dice, FIRST, PERIOD, Rig, codes};

#[test]
fn each_scenario_gives_what_it_gives_live() {
    for layout in ["cards=1", "ofed,cards=1,twins"] {
        let mut rig = Rig::new(layout);
        for (scenario, verdict, code) in [
            (Idle, Verdict::Idle, None),
            (Healthy, Verdict::Clear, None),
            (Tcp, Verdict::Idle, None),
            (NoEcn, Verdict::Faults, Some("pause-without-ecn")),
            (Discards, Verdict::Faults, Some("discards")),
            (Misclassified, Verdict::Faults, Some("misclassified")),
            (NoCnp, Verdict::Faults, Some("notification-point-off")),
            (CnpIgnored, Verdict::Faults, Some("reaction-point-off")),
            (PauseStorm, Verdict::Faults, Some("pause-storm")),
            (SwitchStall, Verdict::Faults, Some("switch-stall")),
            (PathLoss, Verdict::Faults, Some("loss-on-path")),
        ] {
            let stretch = rig.run(scenario, 2);
            let found = rig.diagnose(stretch);
            let expected = (verdict, Vec::from_iter(code));
            assert_eq!(
                (found.verdict, codes(&found, 0)),
                expected,
                "{layout} {scenario:?}"
            );
        }
    }
}

#[test]
fn both_ports_of_a_bond_have_its_rdma_counters() {
    let mut rig = Rig::new("ofed,cards=1,bond");
    let stretch = rig.run(PathLoss, 2);
    let found = rig.diagnose(stretch);
    assert_eq!([codes(&found, 0), codes(&found, 1)], [["loss-on-path"]; 2]);
}

#[test]
fn a_short_storm_is_not_averaged_away() {
    let mut rig = Rig::new("inbox");
    rig.run(Healthy, 40);
    let storm = rig.run(SwitchStall, 1);
    rig.run(Healthy, 40);
    let found = rig.diagnose(rig.all());
    assert_eq!(codes(&found, 0), ["switch-stall"]);
    let seen = found.ports[0].findings[0].seen.unwrap();
    assert_eq!((seen.stretch, seen.seconds.round()), (storm, 30.0));
    assert_eq!(found.ports[1].verdict, Verdict::Clear);
}

#[test]
fn a_short_job_in_an_idle_night_is_evidence() {
    let mut rig = Rig::new("cards=1");
    rig.run(Idle, 10);
    rig.run(Healthy, 1);
    rig.run(Idle, 10);
    assert_eq!(rig.diagnose(rig.all()).verdict, Verdict::Clear);
}

#[test]
fn a_trickle_of_errors_adds_up() {
    let mut rig = Rig::new("cards=1");
    for _ in 0..6 {
        rig.count(FIRST, |counters| counters.queue.local_ack_timeout_err += 2);
        let one = rig.run(Healthy, 1);
        assert_eq!(rig.diagnose(one).verdict, Verdict::Clear);
    }
    assert_eq!(codes(&rig.diagnose(rig.all()), 0), ["loss-on-path"]);
}

/// A long stretch judges only one of the periods that look alike.
#[test]
fn a_long_stretch_has_the_findings_of_each_of_its_periods() {
    let (mut rig, mut dice) = (Rig::new("cards=1"), Dice(0x5eed));
    let mut periods = Vec::new();
    for _ in 0..150 {
        // Two scenarios, each for a share of the time that lies about some threshold.
        for _ in 0..2 {
            let (scenario, ..) = Scenario::ALL[dice.below(Scenario::ALL.len() as u64) as usize];
            let seconds =
                [0.0001, 0.002, 0.5, 1.4, 1.6, 4.0, 15.0, 26.0, 28.0][dice.below(9) as usize];
            rig.count(FIRST, |counters| {
                counters.advance(&scenario.rates(), seconds)
            });
        }
        periods.push(rig.run(Idle, 1));
    }
    let by_cause = |stretches: &[Stretch]| {
        let mut periods = BTreeMap::<String, f64>::new();
        for &stretch in stretches {
            for finding in &rig.diagnose(stretch).ports[0].findings {
                let seconds = finding.seen.unwrap().seconds;
                *periods.entry(finding.cause.clone()).or_default() += (seconds / 30.0).round();
            }
        }
        periods
    };
    let (each, whole) = (by_cause(&periods), by_cause(&[rig.all()]));
    assert!(each.len() >= 8, "{each:?}");
    // The quiet periods together can have one of them too.
    let quiet = periods
        .iter()
        .filter(|it| rig.diagnose(**it).verdict < Verdict::Unknown)
        .count();
    for (cause, count) in &each {
        assert!(
            [*count, count + quiet as f64].contains(&whole[cause]),
            "{cause}: {each:?} {whole:?}"
        );
    }
}

#[test]
fn each_period_is_judged_by_the_settings_of_its_time() {
    let mut rig = Rig::new("cards=1");
    let lossless = rig.run(PathLoss, 2);
    rig.pass(&Healthy.rates(), Duration::from_secs(10));
    rig.apply(&Profile::preset("lossy").unwrap());
    let changed = rig.now.wall;
    let lossy = rig.run(Discards, 2);
    rig.apply(&Profile::preset("lossless").unwrap());
    let again = rig.run(Discards, 3);

    let cause = |stretch| rig.diagnose(stretch).ports[0].findings[0].cause.clone();
    assert!(cause(lossless).starts_with("Packets are lost elsewhere"));
    assert!(cause(lossy).contains("it is off for priority 3"));
    let from = again.to - PERIOD;
    assert!(cause(Stretch { from, ..again }).contains("little or no pause"));
    let times = rig.past(rig.all()).coverage.settings_changed;
    assert_eq!(times, [changed, again.from + Duration::from_secs(5)]);
    assert_eq!(rig.gaps(rig.all()), []);
}

#[test]
fn counters_add_up_and_wrap() {
    let mut rig = Rig::new("cards=1");
    rig.count(FIRST, |counters| {
        counters.queue.out_of_sequence = u32::MAX - 20_000
    });
    rig.restart(PERIOD);
    let stretch = rig.run(PathLoss, 4);
    let moved = rig.past(stretch).moved();
    assert_eq!(moved.seconds.round(), 120.0);
    assert_eq!(
        moved.devices[0].get("rx_bytes.3"),
        Some(24 * 125_000_000 * 120)
    );
    assert_eq!(moved.devices[0].get("link_downs"), Some(0));
    assert_eq!(moved.devices[1].get("out_of_sequence"), Some(450 * 120));
}

#[test]
fn a_counter_that_was_not_there_all_the_time_has_no_figure() {
    let mut rig = Rig::new("cards=1");
    rig.run(Healthy, 2);
    rig.apply(&Profile::new().set("pfc", "none").unwrap());
    rig.run(Healthy, 3);
    let port = &rig.past(rig.all()).moved().devices[0];
    assert_eq!(port.get("rx_pause_us.3"), None);
    assert_eq!(port.unknown["rx_pause_us.3"], "vanished");
    assert!(port.get("rx_bytes.3") > Some(0));
}

#[test]
fn a_gap_is_never_clear_and_hides_no_finding() {
    let mut rig = Rig::new("cards=1");
    let before = rig.run(Healthy, 2);
    rig.restart(Duration::from_secs(600));
    let after = rig.run(Healthy, 2);
    assert_eq!(rig.gaps(rig.all()), [(NotRecorded, 60, 660, String::new())]);
    let (from, to) = (before.to, after.from);
    let early = Stretch {
        from: rig.start - PERIOD,
        ..before
    };
    let verdicts =
        [before, after, rig.all(), Stretch { from, to }, early].map(|it| rig.diagnose(it).verdict);
    assert_eq!(verdicts[..2], [Verdict::Clear; 2]);
    assert_eq!(verdicts[2..], [Verdict::Unknown; 3]);
    rig.run(Discards, 1);
    assert_eq!(rig.diagnose(rig.all()).verdict, Verdict::Faults);
}

#[test]
fn the_reading_that_is_still_to_come_is_no_gap_until_it_is_overdue() {
    let mut rig = Rig::new("cards=1");
    rig.run(Healthy, 2);
    let (from, to) = (rig.start, rig.start + Duration::from_secs(600));
    rig.now = rig.now + Duration::from_secs(29);
    assert_eq!(rig.diagnose(Stretch { from, to }).verdict, Verdict::Clear);
    rig.now = rig.now + Duration::from_secs(20);
    assert_eq!(
        rig.gaps(Stretch { from, to }),
        [(NotRecorded, 60, 109, String::new())]
    );
}

#[test]
fn readings_that_were_held_up_are_not_clear() {
    let mut rig = Rig::new("cards=1");
    rig.pass(&Healthy.rates(), Duration::from_secs(900));
    rig.recorder.step(&rig.host, rig.now).unwrap();
    assert_eq!(rig.gaps(rig.all()), [(HeldUp, 0, 900, String::new())]);
    assert_eq!(rig.diagnose(rig.all()).verdict, Verdict::Unknown);
}

#[test]
fn a_reset_is_a_gap_and_no_rise() {
    type Reset = fn(&roce_sim::Host) -> std::io::Result<()>;
    let resets: [Reset; 3] = [
        |it| it.reload_driver(),
        |it| it.reboot(),
        |it| it.reset_firmware(FIRST),
    ];
    for reset in resets {
        let mut rig = Rig::new("cards=1");
        rig.run(Healthy, 2);
        reset(rig.sim()).unwrap();
        rig.run(Healthy, 1);
        rig.look();
        rig.run(Healthy, 1);
        let after = rig.run(Healthy, 2);
        assert_eq!(
            rig.gaps(rig.all()),
            [(Reset, 60, 90, "ens1np0 mlx5_0".into())]
        );
        assert!(
            rig.events()
                .contains(&"ens1np0: its counters were reset".into())
        );
        assert_ne!(rig.diagnose(rig.all()).verdict, Verdict::Clear);
        assert_eq!(rig.diagnose(after).verdict, Verdict::Clear);
        let port = &rig.past(rig.all()).moved().devices[0];
        assert_eq!(
            port.get("rx_bytes.3"),
            Some(11_000_000_000 * port.seconds.round() as u64)
        );
    }
}

#[test]
fn a_renamed_port_is_one_port_under_either_name() {
    let mut rig = Rig::new("inbox");
    let before = rig.run(Discards, 2);
    rig.sim().rename("ens1np0", "rail0").unwrap();
    rig.run(Healthy, 2);
    assert!(rig.events().contains(&"rail0: renamed from ens1np0".into()));
    let ask = |stretch, name| rig.host.past(stretch, &Selection::of([name]), rig.now.wall);
    for (stretch, asked, shown) in [
        (rig.all(), "ens1np0", "rail0"),
        (rig.all(), "mlx5_0", "rail0"),
        (before, "rail0", "ens1np0"),
    ] {
        let past = ask(stretch, asked).unwrap();
        let found = diagnose_past(&past, None);
        assert_eq!((found.ports.len(), &*found.ports[0].device), (1, shown));
        assert_eq!(
            (codes(&found, 0), past.coverage.gaps),
            (vec!["discards"], vec![])
        );
    }
    assert!(
        ask(before, "nonesuch")
            .unwrap_err()
            .to_string()
            .contains("nonesuch")
    );
}

#[test]
fn a_new_card_inherits_nothing_from_the_one_that_it_replaced() {
    let mut rig = Rig::new("cards=1");
    let before = rig.run(Discards, 2);
    rig.sim().replace_card(FIRST, Model::Cx7).unwrap();
    rig.sim().add_card().unwrap();
    rig.look();
    rig.run(Idle, 1);
    let after = rig.run(Healthy, 2);
    let verdicts =
        |stretch| Vec::from_iter(rig.diagnose(stretch).ports.iter().map(|it| it.verdict));
    assert_eq!(
        verdicts(rig.all()),
        [Verdict::Faults, Verdict::Unknown, Verdict::Unknown]
    );
    assert_eq!(verdicts(after), [Verdict::Clear; 2]);
    let ports = [
        "ens1np0: the port vanished",
        "ens1np0: the port appeared",
        "ens2np0: the port appeared",
    ];
    assert!(
        ports
            .iter()
            .all(|it| rig.events().contains(&it.to_string()))
    );
    let error = rig
        .host
        .past(before, &Selection::of(["ens2np0"]), rig.now.wall)
        .unwrap_err();
    assert!(error.to_string().contains("no counters of ens2np0"));
}

#[test]
fn a_clock_that_is_set_changes_no_rate() {
    let mut rig = Rig::new("cards=1");
    rig.run(Healthy, 4);
    rig.now.wall += Duration::from_secs(3600);
    rig.run(Healthy, 2);
    assert_eq!(
        rig.gaps(rig.all()),
        [(NotRecorded, 120, 3720, String::new())]
    );

    // Back into time that has a record: both count.
    rig.now.wall -= Duration::from_secs(3750);
    let stall = rig.run(SwitchStall, 1);
    let found = rig.diagnose(stall);
    assert_eq!(
        (codes(&found, 0), found.seconds.round()),
        (vec!["switch-stall"], 60.0)
    );
    let events = rig.events();
    for set in [
        "the clock was set ahead by 1h",
        "the clock was set back by 1h 2m 30s",
    ] {
        assert!(events.contains(&set.into()), "{events:?}");
    }
}

#[test]
fn settings_that_were_never_read_are_a_gap() {
    let mut rig = Rig::new("cards=1");
    rig.recorder = roce_host::history::Recorder::new(rig.policy.clone(), rig.now);
    rig.run(Healthy, 3);
    assert_eq!(rig.gaps(rig.all()), [(NoSettings, 0, 60, String::new())]);
    assert_eq!(rig.diagnose(rig.all()).verdict, Verdict::Unknown);
}

#[test]
fn a_time_with_a_rail_down_or_gone_is_never_clear() {
    use roce_host::health::Code::{LinkDown, PortMissing};
    const SECOND: &str = "0000:1a:00.0";
    let mut rig = Rig::new("cards=3");
    let judge = |rig: &mut Rig| {
        rig.look();
        rig.run(Healthy, 1);
        let stretch = rig.run(Healthy, 2);
        let found = rig.diagnose(stretch);
        let outages = found.health.iter().map(|it| (it.device.clone(), it.code));
        (stretch, (found.verdict, Vec::from_iter(outages)))
    };
    let outage = |code| (Verdict::Faults, vec![("ens2np0".to_owned(), code)]);
    rig.sim().set_link(SECOND, false).unwrap();
    let (down, found) = judge(&mut rig);
    assert_eq!(found, outage(LinkDown));
    rig.sim().set_link(SECOND, true).unwrap();
    assert_eq!(judge(&mut rig).1, (Verdict::Clear, vec![]));
    rig.sim().unbind(SECOND).unwrap();
    assert_eq!(judge(&mut rig).1, outage(PortMissing));

    let other = rig
        .host
        .past(down, &Selection::of(["ens1np0"]), rig.now.wall);
    assert_eq!(diagnose_past(&other.unwrap(), None).verdict, Verdict::Clear);
}
