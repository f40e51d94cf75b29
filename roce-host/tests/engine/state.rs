//! The state directory: damage, limits, rivals, and the files of this format.

use std::fs;
use std::path::Path;

use roce_host::{ChangeState, Options, Profile, Selection, Snapshot};

use crate::bench::{Bench, NCCL, assert_has, options, profile};

const STATE: &str = "var/lib/roce-host";

#[test]
fn a_damaged_file_is_reported_and_kept() {
    for file in [
        "journal/00000001.json",
        "baselines/original.json",
        "saved.json",
    ] {
        let bench = Bench::new("cards=1");
        bench.apply("lossless");
        let path = bench.path(STATE).join(file);
        fs::write(&path, "{\"format\": 1, \"dev").unwrap();
        assert_has(bench.refusal("lossy", &[]), &format!("{file}: damaged"));
        assert_eq!(fs::read_to_string(&path).unwrap(), "{\"format\": 1, \"dev");
    }
}

#[test]
fn a_baseline_is_not_replaced_by_accident() {
    let bench = Bench::new("cards=1");
    let snapshot = bench.host.snapshot(&Selection::all()).unwrap();
    let save = |name, replace| bench.host.save_baseline(name, &snapshot, replace);
    save("good", false).unwrap();
    assert_has(save("good", false).unwrap_err(), "already");
    save("good", true).unwrap();
    assert_has(save("original", true).unwrap_err(), "choose another name");
    assert_has(save("lossy", true).unwrap_err(), "is a preset");
    assert_has(save("../saved", true).unwrap_err(), "not a baseline's name");
    fs::write(bench.path(STATE).join("baselines/good.json"), "").unwrap();
    assert_has(save("good", true).unwrap_err(), "damaged");
}

#[test]
fn a_later_format_is_refused() {
    let json = Bench::new("cards=1")
        .host
        .snapshot(&Selection::all())
        .unwrap()
        .to_json()
        .replacen("\"format\": 1", "\"format\": 2", 1);
    assert_has(
        Snapshot::parse(&json, "new.json").unwrap_err(),
        "new.json: has format 2",
    );
}

#[test]
fn history_is_bounded_and_reapplies_do_not_crowd_it() {
    let bench = Bench::new("cards=1");
    bench
        .host
        .save_baseline(
            "first",
            &bench.host.snapshot(&Selection::all()).unwrap(),
            false,
        )
        .unwrap();
    (0..105).for_each(|n| drop(bench.apply(&format!("mtu={}", 2000 + n))));
    for _ in 0..25 {
        bench.sim.reload_driver().unwrap();
        assert!(bench.host.reapply(&options()).unwrap().changed);
    }
    let ids: Vec<_> = bench
        .host
        .history()
        .unwrap()
        .into_iter()
        .map(|change| change.unwrap().id)
        .collect();
    assert_eq!(ids, (6..=105).chain(111..=130).collect::<Vec<_>>());
    assert_eq!(bench.host.baselines().unwrap(), ["first", "original"]);
    assert_eq!(bench.host.rollback(&options()).unwrap().id, 105);
}

#[test]
fn a_second_change_is_refused_while_one_runs() {
    let bench = Bench::new("cards=1");
    let rival = || {
        assert_has(bench.refusal("lossy", &[]), "busy");
        Ok(())
    };
    assert!(
        bench
            .host
            .apply(
                &profile("lossless"),
                &Selection::all(),
                &Options {
                    verify: Some(&rival),
                    ..options()
                }
            )
            .unwrap()
            .changed
    );
}

#[test]
fn concurrent_changes_take_turns() {
    let bench = Bench::new("cards=1");
    let before = bench.everything();
    std::thread::scope(|scope| {
        for priority in 0..8 {
            let host = &bench.host;
            let patient = || Options {
                lock_timeout: std::time::Duration::from_secs(600),
                ..Options::default()
            };
            scope.spawn(move || {
                host.apply(
                    &profile(&format!("pfc={priority}")),
                    &Selection::all(),
                    &patient(),
                )
                .unwrap()
            });
        }
    });
    (0..7).for_each(|_| drop(bench.host.rollback(&options()).unwrap()));
    bench.rolls_back_to(&before);
}

/// These files stand for what users have stored. They are never regenerated.
#[test]
fn the_files_of_format_1_still_open_and_work() {
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
    let bench = Bench::new("ofed,cards=1,vfs=1");
    let (factory, all) = (bench.everything(), Selection::all());
    let site = Profile::load(fixtures.join("profile.toml")).unwrap();
    bench.host.apply(&site, &all, &options()).unwrap();
    let configured = bench.everything();
    for file in [
        "journal/00000001.json",
        "baselines/original.json",
        "saved.json",
    ] {
        fs::copy(fixtures.join(file), bench.path(STATE).join(file)).unwrap();
    }

    bench.sim.reboot().unwrap();
    bench.host.reapply(&options()).unwrap();
    assert_eq!(bench.everything(), configured);
    assert_eq!(
        bench.host.history().unwrap().remove(0).unwrap().state,
        ChangeState::Done
    );
    bench.rolls_back_to(&factory);
    bench
        .host
        .restore(
            &Snapshot::load(fixtures.join("snapshot.json")).unwrap(),
            &all,
            &options(),
        )
        .unwrap();
    assert_eq!(bench.everything(), configured);
    bench
        .host
        .restore(&bench.host.baseline("original").unwrap(), &all, &options())
        .unwrap();
    assert_eq!(bench.everything(), factory);
}

/// The first release wrote this directory. Change 4 failed, 5 was made with `--once`, 6 is a
/// reapply, and the undo of 7 fell short.
#[test]
fn a_life_under_format_1_comes_back_at_boot_and_rolls_back() {
    let (bench, twin) = (Bench::new("cards=2,vfs=1"), Bench::new("cards=2,vfs=1"));
    let mut states = vec![twin.everything()];
    twin.apply_file("first", "preset = 'lossless'\nvfs = true");
    states.push(twin.everything());
    twin.apply("mtu=9000 rate_limit_mbps=0,0,0,0,0,0,100,0");
    states.push(twin.everything());
    twin.try_apply("cable_length=30 cc.param.0.4=36", &["ens2np0"])
        .unwrap();
    states.extend([twin.everything(), twin.everything()]);
    twin.apply("tcp_ecn=1");

    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1-life");
    for folder in ["", "baselines", "journal"] {
        let target = bench.path(STATE).join(folder);
        fs::create_dir_all(&target).unwrap();
        let files = fs::read_dir(fixture.join(folder))
            .unwrap()
            .map(Result::unwrap);
        for file in files.filter(|file| file.path().is_file()) {
            fs::copy(file.path(), target.join(file.file_name())).unwrap();
        }
    }
    fs::write(bench.path(NCCL), twin.file(NCCL).unwrap()).unwrap();
    bench.sim.reboot().unwrap();
    assert!(!bench.reboot().plan.has_refusals());
    assert_eq!(bench.everything(), twin.everything());
    assert_eq!(bench.follows(), ["earlier"]);
    assert_eq!(
        bench.host.history().unwrap().into_iter().flatten().count(),
        9
    );

    for (id, state) in [8, 5, 3, 2, 1].into_iter().zip(states.iter().rev()) {
        // `rollback` turns to the undo that fell short only while that has left something.
        while bench.host.rollback(&options()).unwrap().id != id {}
        assert_eq!(&bench.everything(), state, "change {id}");
    }
    let baseline = bench.host.baseline("lossless-1").unwrap();
    (bench.host.restore(&baseline, &Selection::all(), &options())).unwrap();
    assert_eq!(bench.values("pfc"), ["3", "3"]);
}

#[test]
fn a_profile_takes_its_keys_over_from_format_1() {
    let bench = Bench::new("cards=2,vfs=1");
    let saved = include_str!("../fixtures/format-1-life/saved.json");
    fs::create_dir_all(bench.path(STATE)).unwrap();
    fs::write(bench.path(STATE).join("saved.json"), saved).unwrap();
    bench.reboot();
    bench.apply_file("site.toml", "preset = 'lossless'\nmtu = 9000");
    bench.apply_file("site.toml", "preset = 'lossless'");
    bench
        .sim
        .replace_card("0000:17:00.0", roce_sim::Model::Cx6Dx)
        .unwrap();
    bench.reboot();
    assert_eq!(
        [bench.values("mtu"), bench.values("cable_length")],
        [["1500", "1500"], ["7", "30"]]
    );
    assert_eq!(bench.values("rate_limit_mbps"), ["0,0,0,0,0,0,100,0"; 2]);
}
