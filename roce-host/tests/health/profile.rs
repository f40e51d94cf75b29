//! Drift, open changes, what a profile expects and waives, and ports that differ.

use std::time::Duration;

use roce_host::health::Code::*;
use roce_host::health::Severity::*;
use roce_host::health::Verdict;
use roce_host::{Goal, Options, Profile, Selection, Timer};

use crate::rails::LOSSLESS;
use crate::rig::Node;

#[test]
fn drift_is_told_under_its_port_s_name() {
    let node = Node::new("cards=4");
    node.follow(&format!("{LOSSLESS}mtu = 9000"));
    node.edit("ens2np0", "mtu=1500");
    let health = node.finds(&[("ens2np0", Drift, Fault)]);
    assert_eq!(
        health.brief(Unknown),
        "ens2np0: drift: mtu is 1500, not 9000"
    );
    node.edit("ens2np0", "mtu=9000");
    node.edit("ens3np0", "roce_version=1");
    node.finds(&[("ens3np0", PortDiffers, Fault)]);
}

#[test]
fn a_profile_that_is_given_is_held_against_the_host_with_its_expectations() {
    let node = Node::new("");
    node.follow(LOSSLESS);
    let profile = Profile::parse("mtu = 9000\n[expect]\nspeed = 400", "new.toml").unwrap();
    let health = node
        .host
        .health(&profile, &Selection::of(["ens1np0"]))
        .unwrap();
    let codes = Vec::from_iter(health.findings.iter().map(|it| it.code));
    assert_eq!(codes, [LinkSlow, Drift]);
    node.finds(&[]);
}

#[test]
fn a_port_that_differs_from_its_like_is_named_unless_the_profile_means_it() {
    for (edit, cards, severity) in [
        ("mtu=4200", 8, Fault),
        ("rate_limit_mbps=0,0,0,1000,0,0,0,0", 8, Fault),
        ("mtu=4200", 2, Warning),
    ] {
        let node = Node::new(&format!("cards={cards}"));
        node.follow(LOSSLESS);
        node.edit("ens2np0", edit);
        let health = node.finds(&[("ens2np0", PortDiffers, severity)]);
        let fix = health.findings[0].fix[0].split('`').nth(1).unwrap();
        assert_eq!(node.run(&fix.replace("roce-host", ""), &[]).0, 0, "{fix}");
        node.finds(&[]);
    }
    for section in ["role = 'storage'", "mtu = 4200"] {
        let node = Node::new("cards=8");
        node.follow(&format!("{LOSSLESS}[[port]]\nname = 'ens2np0'\n{section}"));
        node.edit("ens2np0", "mtu=4200");
        node.finds(&[]);
    }
}

#[test]
fn too_little_headroom_is_a_fault_with_no_profile_too() {
    let node = Node::new("cards=1");
    node.edit("ens1np0", "buffer.sizes=131072,0,0,0,0,0,0,0");
    node.finds(&[]);
    let raise = |card: &mut roce_sim::firmware::Card, port: usize| {
        card.ports[port].settings.buffers.as_mut().unwrap().buffers[0].xoff = 1000;
    };
    node.sim.with_card("0000:17:00.0", raise).unwrap();
    node.finds(&[("ens1np0", Headroom, Fault)]);
}

#[test]
fn expectations_are_checked_and_never_written() {
    let node = Node::new("");
    let before = node.sim.stats().unwrap().writes();
    for speed in ["100", "'100G'", "100000", "'100 Gb/s'", "50"] {
        node.follow(&format!(
            "[expect]\nports = 2\nspeed = {speed}\nfirmware = ['28.*', '>=22.39']"
        ));
        node.finds(&[]);
    }
    node.follow("[[port]]\nname = 'ens2np0'\nexpect.speed = 200");
    node.finds(&[("ens2np0", LinkSlow, Fault)]);
    for version in ["22.43.2025", "22.4.*", ">=22.44", ">=20.1"] {
        node.follow(&format!(
            "[[port]]\nname = 'ens1np0'\nexpect.firmware = '{version}'"
        ));
        node.finds(&[("ens1np0", FirmwareVersion, Fault)]);
    }
    node.follow("[expect]\nports = 3");
    node.finds(&[("host", PortMissing, Fault)]);
    assert_eq!(node.sim.stats().unwrap().writes(), before);
    assert_eq!(node.run("forget expect.ports", &[]).0, 0);
    node.finds(&[]);
}

#[test]
fn a_link_that_is_slower_than_its_like_is_a_warning() {
    let node = Node::new("cards=3");
    node.sim
        .inject_on("0000:1a:00.0", "speed-gbps=50".parse().unwrap())
        .unwrap();
    node.finds(&[("ens2np0", LinkSlow, Warning)]);
}

#[test]
fn a_mistake_in_an_expectation_or_a_waiver_is_refused_with_its_line() {
    for (line, why) in [
        ("waive = ['link-dwon']", "did you mean `link-down`"),
        ("expect.speed = 300", "a speed in Gbit/s"),
        ("expect.firmware = 'latest'", "is no version"),
        ("expect.sped = 100", "did you mean `expect.speed`"),
        (
            "[[port]]\nname = 'a'\nexpect.ports = 8",
            "belongs to the whole host",
        ),
    ] {
        let error = Profile::parse(&format!("\n{line}"), "a.toml").and_then(|it| it.validate());
        let error = error.unwrap_err().to_string();
        assert!(
            error.starts_with("a.toml:") && error.contains(why),
            "{error}"
        );
    }
}

#[test]
fn a_waiver_holds_for_its_own_ports_and_codes() {
    let node = Node::new("cards=3");
    node.follow("[[port]]\nname = 'ens1np0'\nwaive = ['link-down']");
    node.sim.set_link("0000:17:00.0", false).unwrap();
    assert!(node.finds(&[("ens1np0", LinkDown, Fault)]).findings[0].is_waived);
    assert_eq!(node.health().verdict(), Verdict::Fit);
    node.sim.set_link("0000:1a:00.0", false).unwrap();
    assert_eq!(node.health().verdict(), Verdict::Unfit);
    assert_eq!(
        node.run(
            "apply --set waive=link-down,port-missing --set expect.ports=9",
            &[]
        )
        .0,
        0
    );
    assert_eq!(node.health().verdict(), Verdict::Fit);
}

#[test]
fn an_open_change_is_no_drift_and_passes_its_own_verification() {
    let node = Node::new("");
    node.follow(&format!("{LOSSLESS}mtu = 4200"));
    let host = node.host.clone().with_timer(Timer::Caller);
    let verify = || match host
        .health(Goal::Saved, &Selection::all())
        .unwrap()
        .findings[..]
    {
        [] => Ok(()),
        ref found => Err(format!("{found:?}")),
    };
    let options = Options {
        verify: Some(&verify),
        confirm: Some(Duration::from_secs(600)),
        ..Options::default()
    };
    let change = Profile::new().assign("mtu=9000").unwrap();
    host.apply(&change, &Selection::all(), &options).unwrap();
    node.finds(&[("host", UnfinishedChange, Warning)]);
    node.set_uptime(100_000);
    node.finds(&[("host", UnfinishedChange, Fault)]);
}

#[test]
fn what_a_profile_wants_and_cannot_be_read_leaves_the_verdict_unknown() {
    let node = Node::new("cards=1");
    node.follow(LOSSLESS);
    node.sim
        .inject("refuse-reads=ROCE_ACCL".parse().unwrap())
        .unwrap();
    assert_eq!(
        node.finds(&[("ens1np0", Unreadable, Unknown)]).verdict(),
        Verdict::Unknown
    );
}

#[test]
fn an_open_change_on_one_port_hides_no_drift_on_another() {
    let node = Node::new("");
    node.follow("mtu = 9000");
    node.edit("ens2np0", "mtu=4200");
    let options = Options {
        confirm: Some(Duration::from_secs(600)),
        ..Options::default()
    };
    let (host, change) = (
        node.host.clone().with_timer(Timer::Caller),
        Profile::new().assign("mtu=4200").unwrap(),
    );
    host.apply(&change, &Selection::of(["ens1np0"]), &options)
        .unwrap();
    node.finds(&[
        ("host", UnfinishedChange, Warning),
        ("ens2np0", Drift, Fault),
    ]);
}

#[test]
fn waiving_what_lockdown_bars_hides_no_failure() {
    let node = Node::new("cards=1,lockdown");
    node.follow(LOSSLESS);
    assert_eq!(node.health().verdict(), Verdict::Unknown);
    node.follow(&format!("{LOSSLESS}waive = ['out-of-reach']"));
    assert_eq!(node.health().verdict(), Verdict::Fit);
    node.sim.inject(roce_sim::Fault::Hang).unwrap();
    assert!(node.health().verdict() >= Verdict::Unknown);
}

#[test]
fn damaged_state_or_a_snapshot_of_other_cards_hides_no_fault() {
    let node = Node::new("");
    let snapshot = node.host.snapshot(&Selection::all()).unwrap();
    node.sim
        .replace_card("0000:17:00.0", roce_sim::Model::Cx6Dx)
        .unwrap();
    node.sim.set_link("0000:1a:00.0", false).unwrap();
    let health = node.host.health(&snapshot, &Selection::all()).unwrap();
    assert_eq!(health.verdict(), Verdict::Unfit);
    node.put("/var/lib/roce-host/saved.json", "{");
    node.finds(&[("ens2np0", LinkDown, Fault), ("host", Unreadable, Unknown)]);
}

#[test]
fn a_change_on_trial_is_judged_by_what_it_would_save() {
    let node = Node::new("cards=4");
    let verified = |toml: &str| {
        node.put("/site.toml", &format!("{LOSSLESS}{toml}"));
        let check = format!(
            "#!/bin/sh\n{} health --deadline 10m",
            env!("CARGO_BIN_EXE_roce-host")
        );
        node.put("/check", &check);
        let path = node.sim.files().join("check");
        std::fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(0o755))
            .unwrap();
        node.run(
            "apply site.toml --verify ./check",
            &[("PATH", "/usr/bin:/bin")],
        )
        .0
    };
    assert_eq!(verified("expect.ports = 8"), 3);
    node.follow(&format!("{LOSSLESS}expect.ports = 8"));
    assert_eq!(verified("expect.ports = 4"), 0);
    assert_eq!(
        verified("[[port]]\nname = 'ens4np0'\nrole = 'storage'\ndscp = 40"),
        0
    );
}

#[test]
fn a_class_outside_pfc_is_a_warning_whoever_sends_with_it() {
    for (file, text, line) in [
        ("/proc/self/environ", "NCCL_IB_TC=0\0", ""),
        ("/proc/self/environ", "UCX_IB_TRAFFIC_CLASS=0\0", ""),
        ("/proc/self/environ", "", "nccl.tos = 0"),
        ("/proc/self/environ", "", "pfc = [4]"),
    ] {
        let node = Node::new("cards=1");
        node.follow(&format!("{LOSSLESS}{line}"));
        node.put(file, text);
        node.finds(&[("ens1np0", OutsidePfc, Warning)]);
        node.follow("preset = 'lossy'");
        node.finds(&[]);
    }
}

#[test]
fn a_restore_keeps_what_is_expected_and_nothing_else_of_its_profile() {
    let node = Node::new("");
    node.follow(&format!(
        "{LOSSLESS}mtu = 9000\ndscp = 40\npriority = 3\nexpect.speed = 400"
    ));
    let slow = ["ens1np0", "ens2np0"].map(|port| (port, LinkSlow, Fault));
    for command in [
        "snapshot good",
        "apply --set mtu=4200",
        "restore good -d ens1np0",
        "restore good",
        "restore good",
    ] {
        assert_eq!(node.run(command, &[]).0, 0, "{command}");
        node.finds(&slow);
    }
    assert_eq!(node.run("forget good", &[]).0, 0);
    let saved = node.host.saved_values(&Selection::all()).unwrap();
    let keys = std::collections::BTreeSet::from_iter(saved.iter().map(|it| &*it.key));
    assert!(
        keys.iter().all(|key| key.starts_with("expect.")),
        "{keys:?}"
    );
    assert_eq!(node.run("restore original", &[]).0, 0);
    node.finds(&[]);
}
