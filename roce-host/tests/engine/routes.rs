//! Settings that only registers reach, under each answer that firmware may give.

use mlxreg_sys::reg::{qpts, roce_accl};
use roce_host::{Goal, Reading, RouteKind, Scope, Selection};
use roce_sim::Fault;
use roce_sim::firmware::Settings;

use crate::bench::{Bench, assert_has, notes, options, profile};

const FIRST: &str = "0000:17:00.0";
const PORTS: [&str; 2] = ["ens1f0np0", "ens1f1np1"];
/// A key of each group that a card's ports may share, with its factory value and another.
const SHAREABLE: [(&str, &str, &str, &str); 3] = [
    ("accl-per-card", "accl.tx_window", "off", "on"),
    ("slots-per-card", "cc.slot.15", "on", "off"),
    ("slots-per-card", "cc.param.0.4", "9", "36"),
];

fn first_port<T>(bench: &Bench, look: impl FnOnce(&mut Settings) -> T) -> T {
    (bench
        .sim
        .with_card(FIRST, |card, port| look(&mut card.ports[port].settings)))
    .unwrap()
}

#[test]
fn a_change_lasts_and_is_undone_exactly_under_each_quirk() {
    const ALL: &str = "lossless cc.algorithm=ztr-rttcc cc.param.0.ai=36 cc.counters.0=on";
    for (layout, words) in [
        ("quirk=no-is-bad-parameter", ALL),
        ("quirk=no-is-bad-parameter,model=cx5", "lossless"),
        ("quirk=no-is-failed-command", ALL),
        ("quirk=no-is-failed-command,model=cx5", "lossless"),
        ("quirk=narrow-fwctl", ALL),
        ("quirk=legacy-dcqcn", "lossless"),
        ("quirk=listed-slots-only", "lossless cc.param.0.ai=36"),
        ("quirk=whole-requests", ALL),
        ("quirk=slots-per-card", ALL),
        ("quirk=accl-per-card", ALL),
        ("quirk=dcbx-auto", ALL),
    ] {
        for (devices, reboots) in [(&[][..], true), (&PORTS[..1], true), (&PORTS[..1], false)] {
            println!("{layout} {devices:?} {reboots}");
            let bench = Bench::new(&format!("cards=1,dual-port,{layout}"));
            let before = bench.everything();
            bench.try_apply(words, devices).unwrap();
            let (after, ports) = (bench.everything(), Selection::of(devices.iter().copied()));
            let diff = bench.host.diff(&profile(words), &ports).unwrap();
            assert!(diff.is_empty() && !diff.has_unknowns(), "{diff:?}");
            assert!(
                bench
                    .host
                    .snapshot(&ports)
                    .unwrap()
                    .devices
                    .iter()
                    .all(|it| it.unreadable.is_empty())
            );
            if reboots {
                assert!(!bench.reboot().plan.has_refusals());
                assert_eq!(bench.everything(), after);
            }
            assert!(bench.drift().is_empty());
            bench.rolls_back_to(&before);
        }
    }
}

#[test]
fn what_a_card_lacks_is_skipped_if_offered_and_refused_if_named() {
    for layout in [
        "model=cx5",
        "model=cx5,quirk=no-is-bad-parameter",
        "model=cx5,quirk=no-is-failed-command",
        "model=cx5,quirk=narrow-fwctl",
        "quirk=legacy-dcqcn",
        "quirk=legacy-dcqcn,quirk=no-is-failed-command",
        "quirk=listed-slots-only",
    ] {
        let bench = Bench::new(&format!("cards=1,{layout}"));
        assert_has(bench.refusal("cc.algorithm=ztr-rttcc", &[]), "cc.algorithm");
        let outcome = bench.apply_file(
            "site.toml",
            "optional = true\nmtu = 9000\ncc.algorithm = 'dcqcn'",
        );
        assert_has(notes(&outcome), "cc.algorithm");
        assert!(outcome.changed && !outcome.plan.has_unknowns(), "{layout}");
    }
}

#[test]
fn a_failure_with_the_status_of_a_no_stays_a_failure() {
    for register in [roce_accl::LAYOUT.id, qpts::LAYOUT.id] {
        let bench = Bench::new("cards=1,quirk=no-is-failed-command");
        let before = bench.everything();
        bench.sim.inject(Fault::RefuseWrites(register)).unwrap();
        assert_eq!(bench.try_apply("lossless", &[]).unwrap_err().exit_code(), 3);
        assert_eq!(bench.everything().settings.cards, before.settings.cards);

        bench.sim.clear_faults().unwrap();
        bench.sim.inject(Fault::RefuseReads(register)).unwrap();
        assert_has(bench.refusal("lossless", &[]), "operational error");
        let diff = bench.host.diff(&profile("lossless"), &Selection::all());
        assert!(diff.unwrap().has_unknowns());
    }
    let bench = Bench::new("cards=1,broken,quirk=no-is-failed-command");
    let snapshot = bench.host.snapshot(&Selection::all()).unwrap();
    let broken = snapshot.of(Scope::Port).last().unwrap();
    assert!(matches!(broken.get("cc.slot.0"), Reading::Unreadable(_)));
}

#[test]
fn what_only_fwctl_refuses_is_unknown_and_holds_up_nothing_else() {
    let locked = Bench::new("cards=1,lockdown,quirk=narrow-fwctl");
    let mut named = Bench::new("cards=1,quirk=narrow-fwctl");
    named.host = named.host.with_route(Some(RouteKind::Fwctl));
    for bench in [locked, named] {
        assert_has(bench.refusal("accl.tx_window=on", &[]), "over fwctl");
        assert_has(notes(&bench.apply("lossless")), "over fwctl");
        assert_eq!(
            [bench.values("trust"), bench.values("pfc")],
            [["dscp"], ["3"]]
        );
        assert!(bench.drift().has_unknowns());
        assert!(!bench.reboot().plan.has_refusals());
    }
}

#[test]
fn a_route_that_is_lost_fails_the_reapply_and_the_undo() {
    let bench = Bench::new("cards=1,quirk=narrow-fwctl");
    let narrow = bench.host.clone().with_route(Some(RouteKind::Fwctl));
    bench.apply("lossless");
    bench.sim.reboot().unwrap();
    assert!(narrow.reapply(&options()).unwrap().plan.has_refusals());
    assert_eq!(bench.values("pfc"), ["3"]);

    bench.host.reapply(&options()).unwrap();
    bench.apply("accl.tx_window=on");
    let error = narrow.rollback(&options()).unwrap_err();
    assert_eq!(error.exit_code(), 4);
    assert_has(error, "accl.tx_window should be off");
}

#[test]
fn ports_that_share_nothing_keep_their_own_values() {
    for (_, key, factory, other) in SHAREABLE {
        let bench = Bench::new("cards=1,dual-port");
        let before = bench.everything();
        let outcome = bench.try_apply(&format!("{key}={other}"), &PORTS[..1]);
        assert_eq!(outcome.unwrap().plan.notes, []);
        bench
            .try_apply(&format!("{key}={factory}"), &PORTS[1..])
            .unwrap();
        bench.reboot();
        assert_eq!(bench.values(key), [other, factory]);
        bench.restore_original();
        assert_eq!(bench.everything(), before);
    }
}

#[test]
fn a_port_that_changes_with_its_sibling_is_told_of_and_put_back() {
    for (quirk, key, _, other) in SHAREABLE {
        let bench = Bench::new(&format!("cards=1,dual-port,quirk={quirk}"));
        let (before, words) = (bench.everything(), format!("{key}={other}"));
        let said = notes(&bench.try_apply(&words, &PORTS[..1]).unwrap());
        assert!(said.starts_with(PORTS[1]), "{said}");
        assert_has(
            said,
            "changed as well, because firmware shares it with ens1f0np0",
        );
        assert_eq!(bench.values(key), [other; 2]);

        // The first port's profile still gives both this value when the second's is rolled back.
        let shared = bench.everything();
        bench.try_apply(&words, &PORTS[1..]).unwrap();
        bench.reboot();
        bench.rolls_back_to(&shared);

        bench.try_apply("mtu=9000", &PORTS[1..]).unwrap();
        bench.restore_original();
        assert_eq!(bench.everything(), before);
    }
}

#[test]
fn ports_that_share_a_setting_cannot_be_given_two_values() {
    for (quirk, key, factory, other) in SHAREABLE {
        let bench = Bench::new(&format!("cards=1,dual-port,quirk={quirk}"));
        let before = bench.everything();
        let literal = |word: &str| word.replace("on", "true").replace("off", "false");
        let section =
            |port, value| format!("[[port]]\nname = '{port}'\n{key} = {}\n", literal(value));
        let toml = section(PORTS[0], other) + &section(PORTS[1], factory);
        let both = roce_host::Profile::parse(&toml, "site.toml").unwrap();
        let at_once = bench.host.apply(&both, &Selection::all(), &options());

        bench
            .try_apply(&format!("{key}={factory}"), &PORTS[1..])
            .unwrap();
        let in_turn = bench.try_apply(&format!("{key}={other}"), &PORTS[..1]);
        for error in [at_once.unwrap_err(), in_turn.unwrap_err()] {
            assert_eq!(error.exit_code(), 3);
            assert_has(error, "firmware shares it with ens1f0np0");
        }
        assert_eq!(bench.everything(), before);
    }
}

#[test]
fn an_earlier_snapshot_of_one_port_restores_its_sibling_s_slots_and_no_more() {
    let bench = Bench::new("cards=1,dual-port");
    let mut snapshot = bench.host.snapshot(&Selection::all()).unwrap();
    snapshot.devices.retain(|it| it.device.scope == Scope::Port);
    let sibling = &mut snapshot.devices[1];
    sibling.settings.retain(|key, _| key.starts_with("cc."));
    sibling.unsupported.clear();
    bench.apply("mtu=9000 cc.slot.15=off");
    bench
        .host
        .restore(&snapshot, &Selection::all(), &options())
        .unwrap();
    bench.reboot();
    assert_eq!(
        [bench.values("cc.slot.15"), bench.values("mtu")],
        [["on", "on"], ["1500", "9000"]]
    );
}

#[test]
fn a_slot_is_enabled_with_the_levels_tracing_and_group_that_it_had() {
    let bench = Bench::new("cards=1");
    let with = |port: &mut Settings| {
        (
            port.slots.rtt_levels,
            port.slots.rtt_trace,
            port.slots.rtt_counter_group,
        )
    };
    first_port(&bench, |port| {
        (
            port.slots.rtt_levels,
            port.slots.rtt_trace,
            port.slots.rtt_counter_group,
        ) = (0x28, true, 2);
    });
    let before = bench.everything();
    bench.apply("cc.counters.0=on");
    assert_eq!(first_port(&bench, with), (0x28, true, 2));
    bench.rolls_back_to(&before);
    bench.apply("cc.algorithm=dcqcn");
    bench.rolls_back_to(&before);
    bench.apply("cc.algorithm=dcqcn");
    bench.restore_original();
    assert_eq!(bench.everything(), before);
}

#[test]
fn another_algorithm_with_rtt_in_its_name_is_not_ztr() {
    let bench = Bench::new("cards=1");
    first_port(&bench, |port| port.slots.has_template = true);
    assert_has(
        bench.refusal("cc.algorithm=ztr-rttcc", &[]),
        "no slot holds ZTR-RTTCC",
    );
}

fn switch_answers(bench: &Bench) {
    (bench
        .sim
        .with_card(FIRST, |card, port| card.hear_dcbx(port, 1 << 4)))
    .unwrap();
}

#[test]
fn a_switch_that_answers_late_does_not_replace_the_host_s_pfc() {
    for words in ["lossless", "pfc=3", "dcbx=host"] {
        let bench = Bench::new("cards=1,quirk=dcbx-auto");
        assert_has(notes(&bench.apply(words)), "firmware's agent is on");
        let pfc = bench.values("pfc");
        bench.sim.reboot().unwrap();
        assert!(!bench.drift().is_empty());
        bench.host.reapply(&options()).unwrap();
        switch_answers(&bench);
        assert_eq!(
            (bench.values("pfc"), bench.values("dcbx")),
            (pfc, vec!["host".into()])
        );
    }
}

#[test]
fn firmware_that_took_over_behind_the_driver_s_back_is_seen() {
    let bench = Bench::new("cards=1,quirk=dcbx-auto");
    switch_answers(&bench);
    assert_eq!(
        [bench.values("dcbx"), bench.values("pfc")],
        [["firmware"], ["4"]]
    );
    assert_has(bench.refusal("lossless", &[]), "firmware's DCBX owns it");
    let before = bench.everything();
    bench.apply("lossless dcbx=host");
    assert_eq!(
        [bench.values("dcbx"), bench.values("pfc")],
        [["host"], ["3"]]
    );
    bench.rolls_back_to(&before);
}

#[test]
fn a_waiting_agent_comes_back_with_its_snapshot_and_is_left_alone() {
    let bench = Bench::new("cards=1,quirk=dcbx-auto");
    let (before, all) = (bench.everything(), Selection::all());
    let snapshot = bench.host.snapshot(&all).unwrap();
    bench.apply("dcbx=firmware");
    bench.rolls_back_to(&before);
    bench.apply("lossless");
    bench.host.restore(&snapshot, &all, &options()).unwrap();
    assert_eq!(bench.everything(), before);
    assert_eq!(bench.host.diff(Goal::Saved, &all).unwrap().steps, []);
}

#[test]
fn restored_buffers_that_have_lost_their_route_fail_the_reapply() {
    let bench = Bench::new("cards=1,quirk=narrow-fwctl");
    bench.apply("pfc=3 buffer.sizes=65536,393216,0,0,0,0,0,0 buffer.map=0,0,0,1,0,0,0,0");
    let snapshot = bench.host.snapshot(&Selection::all()).unwrap();
    (bench.host.restore(&snapshot, &Selection::all(), &options())).unwrap();
    bench.sim.reboot().unwrap();
    let narrow = bench.host.clone().with_route(Some(RouteKind::Fwctl));
    assert!(narrow.reapply(&options()).unwrap().plan.has_refusals());
}

#[test]
fn the_driver_s_word_alone_does_not_show_that_the_host_owns_dcbx() {
    let bench = Bench::new("cards=1,quirk=dcbx-auto,lockdown");
    let outcome = bench.apply("dcbx=host pfc=3");
    assert_has(crate::bench::notes(&outcome), "firmware cannot be asked");
    assert!(bench.drift().has_unknowns());
}
