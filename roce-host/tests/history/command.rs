//! `--at` and `history`, run as a user runs them.

use std::time::Duration;

use jiff::Timestamp;
use roce_host::history::Policy;
use roce_sim::Scenario::*;
use serde_json::Value;

use crate::rig::Rig;

/// From 01:00 by the rig's local time: ten healthy minutes, a storm, and after a gap five more.
fn night() -> Rig {
    let mut rig = Rig::new("inbox");
    rig.run(Healthy, 20);
    rig.run(PauseStorm, 2);
    rig.run(Healthy, 2);
    rig.restart(Duration::from_secs(48 * 60));
    rig.run(Healthy, 10);
    rig
}

#[track_caller]
fn expect(rig: &Rig, line: &str, status: i32, parts: &[&str]) -> String {
    let (found, text) = rig.command(&line.split(' ').collect::<Vec<_>>());
    assert_eq!(found, status, "{line}: {text}");
    for part in parts {
        assert!(text.contains(part), "{line}: no `{part}` in\n{text}");
    }
    text
}

fn json(text: &str) -> Value {
    let mut documents = serde_json::Deserializer::from_str(text).into_iter();
    documents.next().unwrap().unwrap()
}

#[test]
fn diagnose_judges_the_time_that_was_named() {
    let rig = night();
    let clear = [
        "2026-01-01T01:00:00+01:00 to 01:10:00",
        "No finding in 600.0 s",
    ];
    expect(&rig, "diagnose --at 2026-01-01T01:00", 0, &clear);
    let storm = [
        "pause-storm (PFC) on ens1np0",
        "it showed for 1m, within 2026-01-01T01:10:00+01:00 to 01:11:00",
        "01:10:30+01:00  ens1np0: pause storm",
    ];
    expect(&rig, "diagnose --at 2026-01-01T01:00 --for 1d", 1, &storm);
    expect(
        &rig,
        "diagnose --at 2026-01-01T00:00Z --for 12m -d ens2np0",
        0,
        &[],
    );
    let found = json(&expect(
        &rig,
        "--json diagnose --at 2026-01-01T01:05",
        1,
        &[],
    ));
    assert_eq!(
        found["ports"][0]["findings"][0]["seen"]["from"],
        "2026-01-01T00:10:00Z"
    );
    assert_eq!(found["history"]["gaps"][0]["cause"], "not-recorded");
}

#[test]
fn a_time_that_is_not_all_known_exits_with_2_and_says_what_there_is() {
    let rig = night();
    let gap = ["2026-01-01T01:55:00+01:00 to 02:00:00  nothing was recorded"];
    let nearest = ["01:00:00+01:00 to 01:12:00, and from 2026-01-01T02:00:00+01:00 to 02:05:00"];
    for command in ["diagnose", "diagnose --allow-idle", "counters"] {
        expect(&rig, &format!("{command} --at 2026-01-01T01:55"), 2, &gap);
        expect(
            &rig,
            &format!("{command} --at 2026-01-01T01:30"),
            2,
            &nearest,
        );
    }
    std::fs::remove_dir_all(rig.folder()).unwrap();
    expect(&rig, "diagnose --at 03:00", 2, &["none at all. roce-agent"]);
}

#[test]
fn counters_shows_what_moved_then() {
    let rig = night();
    let line = "counters --at 2026-01-01T01:10 --for 1m";
    expect(&rig, line, 0, &["In 60.0 s", "85% of the time"]);
    let moved = json(&expect(&rig, &format!("--json {line}"), 0, &[]));
    assert_eq!(moved["devices"][0]["moved"]["pause_storm_errors"], 480);
}

#[test]
fn a_time_of_day_is_local_and_ago_counts_from_now() {
    let start = Timestamp::now() - Duration::from_secs(2 * 3600 + 120);
    let mut rig = Rig::with("cards=1", Policy::default(), start);
    rig.run(Discards, 12);
    let local = (start + Duration::from_secs(3600 + 120))
        .strftime("%H:%M")
        .to_string();
    for at in [&local, "2h ago"] {
        let (status, text) = rig.command(&["diagnose", "--at", at, "--for", "1m"]);
        assert!(status == 1 && text.contains("discards"), "{at}: {text}");
    }
}

#[test]
fn what_cannot_be_had_of_the_past_is_refused() {
    let rig = night();
    for other in [
        "--vfs",
        "--since a",
        "--between a b",
        "--switch-counters a",
        "-- true",
    ] {
        expect(
            &rig,
            &format!("diagnose --at 03:00 {other}"),
            2,
            &["cannot be used with"],
        );
    }
    expect(
        &rig,
        "diagnose --at noon",
        2,
        &["--at noon: expected a time such as 03:00"],
    );
    expect(&rig, "counters --at 2999-01-01", 2, &["still to come"]);
}

#[test]
fn history_adds_events_and_leaves_the_changes_as_they_were() {
    let rig = night();
    let all = expect(
        &rig,
        "history",
        0,
        &["2026-01-01T00:10:30Z", "ens1np0: pause storm"],
    );
    let changes: Vec<_> = all.lines().filter(|line| !line.starts_with("- ")).collect();
    assert_eq!(
        changes,
        Vec::from_iter(expect(&rig, "history --changes", 0, &[]).lines())
    );

    let narrow = expect(
        &rig,
        "history --at 2026-01-01T01:10 --for 1m",
        0,
        &["No changes then"],
    );
    assert_eq!(
        narrow.lines().filter(|line| line.starts_with("- ")).count(),
        1
    );
    let listed = json(&expect(&rig, "--json history", 0, &[]));
    assert_eq!(listed["changes"][0]["source"], "lossless");
    let storm = serde_json::json!({"time": "2026-01-01T00:10:30Z", "device": "ens1np0", "kind": "stalled", "side": "host"});
    assert_eq!(listed["events"][1], storm);

    std::fs::write(&rig.files()[0], "rubbish").unwrap();
    expect(&rig, "history", 0, &["7 damaged bytes", "apply lossless"]);
}

#[test]
fn a_capture_holds_no_history() {
    let rig = night();
    expect(&rig, "capture -o host.json", 0, &[]);
    let listed = expect(&rig, "--replay host.json history", 0, &["apply lossless"]);
    assert!(!listed.contains("storm"));
    for command in ["diagnose", "counters", "history"] {
        let line = format!("--replay host.json {command} --at 2026-01-01T01:00");
        expect(&rig, &line, 2, &["a capture holds no history"]);
    }
}
