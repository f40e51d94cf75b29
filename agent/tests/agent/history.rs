//! What the agent records.

use std::time::Duration;

use jiff::Timestamp;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use roce_host::Selection;
use roce_host::diagnosis::diagnose_past;
use roce_host::history::{Happening, Stretch};
use roce_sim::Scenario;

use crate::rig::{MANAGER, Options, Rig, eventually};

const OFTEN: &str = "history_period = '1s'";

fn happenings(rig: &Rig) -> Vec<Happening> {
    let events = rig.host.timeline(Stretch::ALWAYS).unwrap().events;
    events.into_iter().map(|event| event.what).collect()
}

fn has_found(rig: &Rig, code: &str) -> bool {
    let past = (rig.host).past(Stretch::ALWAYS, &Selection::all(), Timestamp::now());
    let ports = diagnose_past(&past.unwrap(), None).ports;
    (ports.iter().flat_map(|port| &port.findings)).any(|finding| finding.code == code)
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn a_storm_is_logged_and_can_be_judged_after_a_crash() {
    let mut rig = Rig::new("cards=1", OFTEN).await;
    rig.apply("lossless", Options::new()).await;
    rig.sim().set_traffic(Scenario::PauseStorm).unwrap();
    eventually(|| has_found(&rig, "pause-storm"));
    rig.sim().set_traffic(Scenario::Healthy).unwrap();
    eventually(|| {
        rig.log()
            .contains("ens1np0: this host's pause storm is over")
    });
    assert_eq!(
        rig.log().matches("warning: ens1np0: pause storm").count(),
        1
    );

    rig.agent = None;
    rig.start_agent().await;
    rig.sim().set_traffic(Scenario::Discards).unwrap();
    eventually(|| has_found(&rig, "discards"));
    assert!(has_found(&rig, "pause-storm"));
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn a_stop_takes_a_last_reading() {
    let mut rig = Rig::new("cards=1", "history_period = '1h'").await;
    eventually(|| happenings(&rig) == [Happening::Started]);
    // A shorter time is not worth a reading.
    tokio::time::sleep(Duration::from_secs(1)).await;
    let agent = &mut rig.agent.as_mut().unwrap().0;
    kill(Pid::from_raw(agent.id() as i32), Signal::SIGTERM).unwrap();
    assert!(agent.wait().unwrap().success());
    assert_eq!(happenings(&rig), [Happening::Started, Happening::Stopped]);
    assert_eq!(
        rig.host.timeline(Stretch::ALWAYS).unwrap().recorded.len(),
        1
    );
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn a_history_that_cannot_be_written_is_a_problem_and_stops_nothing() {
    let mut rig = Rig::new("cards=1", "history = false").await;
    rig.apply("lossless", Options::new()).await;
    let folder = rig.sim().files().join("var/lib/roce-host/history");
    assert!(!folder.exists());

    std::fs::write(&folder, "in the way").unwrap();
    std::fs::write(rig.path("agent.toml"), OFTEN).unwrap();
    rig.agent = None;
    rig.start_agent().await;
    rig.sim().set_traffic(Scenario::PauseStorm).unwrap();
    eventually(|| rig.log().contains("pause storm"));
    assert_ne!(rig.apply("lossy", Options::new()).await, 0);
    let problems = async || rig.get::<Vec<String>>(MANAGER, "Problems").await.unwrap();
    assert!(problems().await[0].starts_with("keeping the history: "));
    assert_eq!(rig.log().matches("keeping the history").count(), 1);

    std::fs::remove_file(&folder).unwrap();
    eventually(|| happenings(&rig).contains(&Happening::Started));
    for _ in 0..6000 {
        if problems().await.is_empty() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("the problem stays");
}
