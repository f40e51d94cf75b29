//! Resets, drift, restarts and the loss of the bus.

use std::collections::HashMap;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use roce_host::{Goal, Profile, Selection};
use zbus::OwnedVariant;

use crate::methods::{confirm_within, next, option, signals};
use crate::rig::{self, AGENT, MANAGER, Options, PORT, Rig, eventually};

/// No test lasts as long, so only an event can have woken the agent.
const NO_POLL: &str = "poll = '1h'";
const CORRECTING: &str = "poll = '100ms'\ncorrect_drift = true";

fn holds(rig: &Rig) -> bool {
    let plan = rig.host.diff(Goal::Saved, &Selection::all());
    let is_at_rest = rig.host.unfinished().is_ok_and(|open| open.is_none());
    plan.is_ok_and(|plan| plan.is_empty()) && is_at_rest
}

/// As another tool would, with no event and no entry in the journal.
fn tamper(rig: &Rig, pci: &str) {
    let done = (rig.sim()).with_card(pci, |card, port| card.ports[port].settings.accl.fill(1));
    done.unwrap();
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn saved_settings_return_after_each_kind_of_reset() {
    let rig = Rig::new("ofed,vfs=1", NO_POLL).await;
    rig.apply("lossless", option("Vfs", true)).await;
    let wanted = rig.settings();
    for reset in [roce_sim::Host::reload_driver, roce_sim::Host::reboot] {
        reset(rig.sim()).unwrap();
        eventually(|| holds(&rig));
        eventually(|| rig.settings() == wanted);
    }
    rig.sim().add_vfs("0000:17:00.0", 2).unwrap();
    eventually(|| holds(&rig));
    let marking = rig.settings().rdma;
    assert_eq!(marking.len(), wanted.rdma.len() + 2);
    assert!(marking.values().all(|each| *each == wanted.rdma["mlx5_0"]));
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn drift_is_signalled_and_by_default_left_alone() {
    let mut rig = Rig::new("inbox", "poll = '100ms'").await;
    rig.apply("lossless", option("Vfs", true)).await;
    let mut changes = signals(&rig, "PropertiesChanged").await;
    tamper(&rig, "0000:17:00.0");
    let writes = rig.sim().stats().unwrap().writes();
    let drift: Vec<(String, String, String, String, bool)> = loop {
        let (_, mut changed, _): (String, HashMap<String, OwnedVariant>, Vec<String>) =
            next(&mut changes).await.body().deserialize().unwrap();
        if changed
            .get("SavedState")
            .is_some_and(|state| **state == "drifted".into())
        {
            break changed.remove("Drift").unwrap().try_into().unwrap();
        }
    };
    let is_reported = |(device, key, found, saved, _): &(String, String, String, String, bool)| {
        [device, key, found, saved] == ["ens1np0", "accl.slow_restart", "on", "off"]
    };
    assert!(drift.iter().any(is_reported), "{drift:?}");

    // Neither a restart nor a new VF is a reason to write to the port.
    rig.agent = None;
    rig.start_agent().await;
    rig.sim().add_vfs("0000:17:00.0", 1).unwrap();
    eventually(|| rig.log().contains("(reapply) is in force"));
    rig.until(PORT, "SavedState", "drifted").await;
    assert_eq!(rig.sim().stats().unwrap().writes(), writes);

    rig.call("Reapply", &()).await.unwrap();
    assert!(holds(&rig));
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn drift_is_corrected_on_request_until_a_rival_insists() {
    let rig = Rig::new("inbox", CORRECTING).await;
    rig.apply("lossless", Options::new()).await;
    for _ in 0..3 {
        tamper(&rig, "0000:17:00.0");
        eventually(|| holds(&rig));
    }
    tamper(&rig, "0000:17:00.0");
    rig.until(PORT, "SavedState", "contested").await;

    tamper(&rig, "0000:1a:00.0");
    let drift = |name| rig.host.diff(Goal::Saved, &Selection::of([name])).unwrap();
    eventually(|| drift("ens2np0").is_empty());
    assert!(!drift("ens1np0").is_empty());
}

#[tokio::test]
#[ignore = "needs dbus-daemon, and roce-host built"]
async fn an_unconfirmed_change_is_undone_though_the_agent_is_killed() {
    let mut rig = Rig::new("inbox", NO_POLL).await;
    let before = rig.settings();
    assert_eq!(rig.apply("lossless", confirm_within(2)).await, 1);
    rig.agent = None;
    eventually(|| rig.host.unfinished().unwrap().is_none());
    assert_eq!(rig.settings(), before);
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn a_reset_is_made_good_once_a_pending_change_has_timed_out() {
    let mut rig = Rig::new("inbox", NO_POLL).await;
    rig.apply("lossless", Options::new()).await;
    let wanted = rig.settings();
    rig.agent = None;
    // This change has no timer process, so it is the agent that has to undo it.
    let options = roce_host::Options {
        confirm: Some(Duration::from_secs(2)),
        ..Default::default()
    };
    let profile = Profile::new().set("accl.tx_window", true).unwrap();
    rig.host
        .apply(&profile, &Selection::all(), &options)
        .unwrap();
    rig.sim().reload_driver().unwrap();
    rig.start_agent().await;
    rig.until(MANAGER, "SavedState", "matches").await;
    assert_eq!(rig.settings(), wanted);
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn it_works_without_the_bus_and_returns_to_it() {
    let mut rig = Rig::new("inbox", NO_POLL).await;
    rig.apply("lossless", Options::new()).await;
    rig.bus = None;
    rig.sim().reboot().unwrap();
    eventually(|| holds(&rig));
    rig.bus = Some(rig::start_bus(rig.folder.path()));
    rig.client = rig::connect(rig.folder.path()).await;
    rig.until(PORT, "SavedState", "matches").await;

    let second = rig.command(AGENT).output().unwrap();
    assert_eq!(second.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&second.stderr).contains("another agent"));

    let agent = &mut rig.agent.as_mut().unwrap().0;
    kill(Pid::from_raw(agent.id() as i32), Signal::SIGTERM).unwrap();
    assert!(agent.wait().unwrap().success());
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn an_incomplete_undo_is_reported_until_its_change_is_named_and_finished() {
    type Steps = Vec<(String, String, String, String, bool)>;
    let rig = Rig::new("cards=1", NO_POLL).await;
    let first = rig.apply("accl.slow_restart = false", Options::new()).await;
    rig.sim()
        .inject("refuse-writes=ROCE_ACCL".parse().unwrap())
        .unwrap();
    assert_eq!(
        rig.host
            .rollback(&Default::default())
            .unwrap_err()
            .exit_code(),
        4
    );
    rig.sim().clear_faults().unwrap();
    rig.until(PORT, "SavedState", "incomplete").await;

    let second = rig.apply("mtu = 4200", confirm_within(60)).await;
    for method in ["ConfirmChange", "RollbackChange"] {
        rig.call(method, &first).await.unwrap_err();
    }
    let reply = rig.call("PlanRollback", &()).await.unwrap();
    let (id, steps, _): (u64, Steps, Vec<(String, String)>) = reply.body().deserialize().unwrap();
    assert_eq!((id, &*steps[0].1), (second, "mtu"));
    rig.call("ConfirmChange", &second).await.unwrap();
    rig.until(MANAGER, "SavedState", "incomplete").await;
    let problems: Vec<String> = rig.get(MANAGER, "Problems").await.unwrap();
    assert!(
        problems[0].contains("accl.slow_restart should be on but is off"),
        "{problems:?}"
    );

    let reply = rig.call("RollbackChange", &first).await.unwrap();
    assert_eq!(
        reply.body().deserialize::<Steps>().unwrap()[0].1,
        "accl.slow_restart"
    );
    rig.until(MANAGER, "SavedState", "matches").await;
}
