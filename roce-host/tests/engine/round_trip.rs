//! From any state and with any profile: apply reaches it, a second apply writes nothing, and both
//! restore and rollback give back the identical state.

use std::cell::RefCell;
use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use roce_host::settings::{self, Entries, Role, Setting};
use roce_host::{Kind, Profile, Reading, Scope, Selection, Snapshot, Value};

use crate::bench::{Bench, NCCL, UCX, options};
use crate::tools::Tool;

type Assignments = Vec<(String, Value)>;
/// A preset, and what is set over it.
type Wish = (Option<&'static str>, Assignments);
/// A layout, what other tools and an earlier change did to it, and its two files.
type Start = (&'static str, Vec<(usize, Tool)>, Wish, [Option<String>; 2]);

fn value_of(kind: Kind) -> BoxedStrategy<Value> {
    match kind {
        Kind::Bool => any::<bool>().prop_map_into().boxed(),
        Kind::Int(min, max) => (min..=max.min(min + 9000)).prop_map_into().boxed(),
        Kind::Optional(max) => prop_oneof![
            Just(Value::Unset),
            Just(0u32.into()),
            (0..=max).prop_map_into()
        ]
        .boxed(),
        Kind::Choice(words) => select(words).prop_map_into().boxed(),
        Kind::Priorities => prop_oneof![Just(0), Just(8), any::<u8>()]
            .prop_map(Value::from_mask)
            .boxed(),
        Kind::Eight(kind) => prop::collection::vec(value_of(*kind), 8)
            .prop_map(Value::List)
            .boxed(),
        other => panic!("no strategy for {other:?}"),
    }
}

/// Values for one setting. Those with rules beyond their kind's get values that keep them.
fn assignments_of(setting: &Setting) -> BoxedStrategy<Assignments> {
    let key = setting.key;
    let one = |values: BoxedStrategy<Value>| {
        values
            .prop_map(move |value| vec![(key.to_owned(), value)])
            .boxed()
    };
    let eight = |choices: &'static [u32]| {
        one(prop::collection::vec(select(choices), 8)
            .prop_map_into()
            .boxed())
    };
    let entry = |entries: BoxedStrategy<String>, values| {
        (entries, values)
            .prop_map(move |(entry, value)| vec![(format!("{key}.{entry}"), value)])
            .boxed()
    };
    match (key, setting.entries) {
        ("ets.algorithms" | "ets.weights", _) => (
            0..4usize,
            4..8usize,
            0..=100u32,
            select(&["strict", "vendor"][..]),
        )
            .prop_map(|(a, b, share, others)| {
                let (mut algorithms, mut weights) = ([others; 8], [0; 8]);
                (algorithms[a], algorithms[b], weights[a], weights[b]) =
                    ("ets", "ets", share, 100 - share);
                vec![
                    ("ets.algorithms".into(), algorithms.into()),
                    ("ets.weights".into(), weights.into()),
                ]
            })
            .boxed(),
        ("rate_limit_mbps", _) => eight(&[0, 0, 100, 25_500, 26_000, 255_000]),
        ("buffer.sizes", _) => {
            let sizes = (
                select(&[80_000, 180_000, 262_144][..]),
                select(&[0, 180_224, 200_000][..]),
                select(&[0, 1024][..]),
            );
            one(sizes
                .prop_map(|(a, b, c): (u32, u32, u32)| [a, b, c, 0, 0, 0, 0, 0].into())
                .boxed())
        }
        ("buffer.map", _) => eight(&[0, 0, 0, 1]),
        ("lldpad", _) => one(Just(false.into()).boxed()),
        ("tcp_ecn", _) => one(value_of(Kind::Int(0, 2))),
        ("cable_length", _) => one((1..60u32).prop_map_into().boxed()),
        ("traffic_class_rules", _) => {
            let rules = [
                "tclass=40,dst_ip=10.1.0.0/16",
                "8,src_ip=10.0.0.1",
                "tclass=9,dst_ip6=2001:db8::1,src_ip6=2001:db8::2",
            ];
            one(prop::sample::subsequence(rules.to_vec(), 0..=3)
                .prop_map_into()
                .boxed())
        }
        ("cc.param", _) => entry(
            select(&["0.4", "0.hai", "0.ALPHA"][..])
                .prop_map_into()
                .boxed(),
            value_of(Kind::Int(1, 5000)),
        ),
        ("cc.counters", _) => entry(Just("0".into()).boxed(), value_of(Kind::Bool)),
        ("cc.slot", _) => entry(
            select(&["0", "15"][..]).prop_map_into().boxed(),
            value_of(Kind::Bool),
        ),
        (_, Some(Entries::Numbered(max))) => entry(
            (0..=max).prop_map(|number| number.to_string()).boxed(),
            value_of(setting.kind),
        ),
        _ => one(value_of(setting.kind)),
    }
}

fn is_for_ports(setting: &&Setting) -> bool {
    setting.is_settable()
        && setting.role != Role::Declared
        && setting.key != roce_host::keys::VF_MTU.name()
}

fn profiles() -> impl Strategy<Value = Wish> {
    let settable: Vec<_> = settings::all().filter(is_for_ports).collect();
    // The settings that disturb each other come up more often than the many plain numbers.
    let weight = |setting: &Setting| {
        if ["dcqcn.", "accl."]
            .iter()
            .any(|family| setting.key.starts_with(family))
        {
            1
        } else {
            3
        }
    };
    let any_setting = prop::strategy::Union::new_weighted(
        settable
            .iter()
            .map(|setting| (weight(setting), assignments_of(setting)))
            .collect(),
    );
    let preset = select(
        &[
            None,
            None,
            Some("lossless"),
            Some("lossy"),
            Some("spectrum-x"),
        ][..],
    );
    (
        preset,
        prop::collection::vec(any_setting, 1..12).prop_map(|parts| parts.concat()),
    )
}

fn tools() -> impl Strategy<Value = Tool> {
    let dscp = || select(&[0u8, 3, 26, 48][..]);
    prop_oneof![
        any::<u8>().prop_map(Tool::Pfc),
        any::<(bool, bool)>().prop_map(|(rx, tx)| Tool::Pause(rx, tx)),
        (dscp(), 0..8u8).prop_map(|(dscp, priority)| Tool::AddDscp(dscp, priority)),
        dscp().prop_map(|dscp| Tool::DeleteDscp(dscp, dscp >> 3)),
        (1500..9000u32).prop_map(Tool::Mtu),
        any::<u8>().prop_map(Tool::CmTos),
        (1..=2u32).prop_map(Tool::RawTrust),
        (dscp(), 0..8u8).prop_map(|(dscp, priority)| Tool::RawDscp(dscp, priority)),
        any::<u8>().prop_map(Tool::RawPfcRx),
        (0..4usize, any::<bool>()).prop_map(|(option, on)| Tool::RawAccl(option, on)),
        (select(&[0, 15][..]), any::<bool>()).prop_map(|(slot, on)| Tool::RawSlot(slot, on)),
    ]
}

fn file(lines: &'static [&'static str]) -> impl Strategy<Value = Option<String>> {
    let text = (
        prop::collection::vec(select(lines), 1..5),
        select(&["\n", "\r\n"][..]),
        any::<bool>(),
    );
    prop::option::of(text.prop_map(|(lines, ending, is_finished)| {
        lines.join(ending) + if is_finished { ending } else { "" }
    }))
}

fn build((preset, assignments): &Wish) -> Profile {
    let start = preset.map_or_else(Profile::new, |name| Profile::preset(name).unwrap());
    assignments.iter().fold(start, |profile, (key, value)| {
        profile.set(key, value.clone()).unwrap()
    })
}

/// Checks the named values without the planner's help. Those that the product rewrites are left to `diff`.
fn assert_reached(snapshot: &Snapshot, assignments: &Assignments) {
    let last: std::collections::BTreeMap<_, _> = assignments.iter().cloned().collect();
    let is_literal = |key: &str| {
        settings::is_public(key)
            && !["tos", "buffer.sizes", "traffic_class_rules"].contains(&key)
            && !key.starts_with("cc.param")
    };
    for port in snapshot.of(Scope::Port) {
        let is_negotiated = port.settings["dcbx"] == "firmware".into();
        for (key, value) in last.iter().filter(|(key, _)| {
            is_literal(key)
                && !(is_negotiated && (key.starts_with("pfc") || key.starts_with("ets")))
        }) {
            if snapshot.get(port, key) != Reading::Known(value) {
                assert!(
                    port.device.bond.is_some() && matches!(port.get(key), Reading::Unsupported(_)),
                    "{key} is {}, not {value}",
                    snapshot.get(port, key)
                );
            }
        }
    }
}

#[test]
fn any_change_is_reached_and_exactly_undone() {
    let layouts = select(
        &[
            "inbox,cards=1,model=cx8",
            "ofed,cards=1,model=cx8",
            "ofed,cards=1,dual-port,model=cx8",
            "ofed,cards=1,bond,model=cx8",
            "ofed,cards=1,model=cx8,lldpad",
            "inbox",
        ][..],
    );
    let nccl = file(&[
        "# site",
        "NCCL_DEBUG=INFO",
        "NCCL_IB_TC=160",
        "NCCL_IB_TC=0x6a",
        "NCCL_IB_GID_INDEX=3",
        "",
    ]);
    let ucx = file(&[
        "UCX_TLS=rc",
        "UCX_IB_TRAFFIC_CLASS = 96",
        "UCX_IB_TRAFFIC_CLASS=auto",
        "[Grace]",
        "",
    ]);
    let start = (
        layouts,
        prop::collection::vec((0..2usize, tools()), 0..8),
        profiles(),
        [nccl.boxed(), ucx.boxed()],
    )
        .boxed();
    let others = profiles().boxed();
    let written = RefCell::new(BTreeSet::new());
    let case = |((layout, tools, earlier, files), wanted, by_rollback): (Start, Wish, bool)| {
        let bench = Bench::new(layout);
        let (host, all) = (&bench.host, &Selection::all());
        tools
            .into_iter()
            .for_each(|(port, tool)| bench.tool(port, tool));
        for (path, text) in [NCCL, UCX].iter().zip(files) {
            text.iter()
                .for_each(|text| std::fs::write(bench.path(path), text).unwrap());
        }
        // Reaches the states that the tools above do not.
        if let Err(error) = host.apply(&build(&earlier), all, &options()) {
            prop_assert_eq!(error.exit_code(), 2, "{}", error);
        }

        let (before, drops) = (bench.everything(), bench.link_drops());
        let snapshot = Snapshot::parse(&host.snapshot(all).unwrap().to_json(), "snapshot").unwrap();
        let profile = build(&wanted);
        let outcome = match host.apply(&profile, all, &options()) {
            Ok(outcome) => outcome,
            Err(error) => {
                prop_assert_eq!(error.exit_code(), 2, "{}", error);
                prop_assert_eq!(bench.everything(), before);
                return Ok(());
            }
        };
        written.borrow_mut().extend(
            outcome
                .plan
                .steps
                .iter()
                .map(|step| settings::find(&step.key).unwrap().key),
        );
        assert_reached(&host.snapshot(all).unwrap(), &wanted.1);
        let announced = outcome
            .plan
            .steps
            .iter()
            .filter(|step| step.drops_link && !step.is_brief)
            .count() as u64;
        prop_assert_eq!(
            bench.link_drops().iter().sum::<u64>(),
            drops.iter().sum::<u64>() + announced
        );

        let (after, writes) = (bench.everything(), bench.writes());
        prop_assert!(!host.apply(&profile, all, &options()).unwrap().changed);
        prop_assert_eq!((bench.everything(), bench.writes()), (after, writes));

        if !by_rollback {
            host.restore(&snapshot, all, &options()).unwrap();
        } else if let Some(id) = outcome.id {
            while host.rollback(&options()).unwrap().id != id {}
        }
        prop_assert_eq!(bench.everything(), before);
        Ok(())
    };

    // Each setting leads a few cases, and more until one of them has written it.
    for (setting, seed) in settings::all().filter(is_for_ports).zip(0..) {
        let wanted = (others.clone(), assignments_of(setting))
            .prop_map(|((preset, others), own)| (preset, [others, own].concat()));
        let cases = (start.clone(), wanted, any::<bool>());
        let is_covered = (0..20).any(|round| {
            let rng_seed = RngSeed::Fixed(seed * 100 + round);
            let config = Config {
                cases: 3,
                rng_seed,
                failure_persistence: None,
                max_shrink_iters: 300,
                ..Config::default()
            };
            TestRunner::new(config)
                .run(&cases, case)
                .unwrap_or_else(|failure| panic!("{failure:?}"));
            setting.role == Role::Shorthand || written.borrow().contains(setting.key)
        });
        assert!(is_covered, "no case wrote {}", setting.key);
    }
}
