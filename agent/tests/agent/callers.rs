//! What a caller cannot do to a change, or to the agent's memory.

use std::time::Duration;

use futures_util::future::join_all;
use roce_sim::Fault;

use crate::methods::{assert_fails, option};
use crate::rig::{Options, Rig};

type Steps = Vec<(String, String, String, String, bool)>;

/// The arguments of a `Check` with 1.6 million ports in 6 kB.
fn wide() -> (Vec<String>, Options<'static>) {
    let line = |n| format!("cumulus@h{n}:~$ nv set interface swp1-16384 link mtu 9000\n");
    (vec![(0..100).map(line).collect()], Options::new())
}

async fn until(holds: impl Fn() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let waited = tokio::time::timeout(Duration::from_secs(50), wait).await;
    waited.unwrap();
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn text_is_parsed_while_the_devices_are_busy_and_a_change_goes_ahead_of_reads() {
    let rig = Rig::new("cards=1", "").await;
    rig.sim().inject(Fault::LinkStaysDown).unwrap();
    let meanwhile = async {
        until(|| rig.sim().stats().unwrap().ports["0000:17:00.0"].link_drops > 0).await;
        assert_fails(rig.call("Check", &wide()).await, "Invalid", "expands");

        let plan = ("mtu = 4200", Options::new());
        let refused = std::cell::Cell::new(0);
        let read = || async {
            let reply = rig.call("Plan", &plan).await;
            refused.set(refused.get() + usize::from(reply.is_err()));
            reply
        };
        let change = async {
            until(|| refused.get() == 200 - 128).await;
            rig.apply(plan.0, Options::new()).await
        };
        let release = async {
            until(|| rig.log().matches("Apply by").count() == 2).await;
            rig.sim().clear_faults().unwrap();
        };
        tokio::join!(join_all((0..200).map(|_| read())), change, release).0
    };
    let (_, reads) = tokio::join!(rig.apply("lossless", Options::new()), meanwhile);

    let (served, refused): (Vec<_>, Vec<_>) = reads.into_iter().partition(Result::is_ok);
    assert_eq!(served.len(), 128);
    for reply in served {
        let body = reply.unwrap().body();
        let (steps, _): (Steps, Vec<(String, String)>) = body.deserialize().unwrap();
        assert_eq!(steps, []);
    }
    for reply in refused {
        assert_fails(reply, "Busy", "too many");
    }
}

#[tokio::test]
#[ignore = "needs dbus-daemon"]
async fn an_argument_takes_no_more_memory_than_its_message_and_a_parse_gives_its_back() {
    let rig = Rig::new("cards=1", "").await;
    let mib = |field: &str| {
        let pid = rig.agent.as_ref().unwrap().0.id();
        let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        let value = status.lines().find_map(|line| line.strip_prefix(field));
        let kib = value.unwrap().trim_end_matches("kB").trim();
        kib.parse::<usize>().unwrap() >> 10
    };
    let before = mib("VmHWM:");
    for (options, cause) in [
        (option("Vfs", vec![0u8; 1 << 20]), "type b, not ay"),
        (option("Devices", vec![""; 200_000]), "over the limit"),
    ] {
        assert_fails(rig.call("Snapshot", &(options,)).await, "Invalid", cause);
    }
    assert!(mib("VmHWM:") < before + 8, "from {before} MiB");

    let before = mib("RssAnon:");
    for _ in 0..3 {
        assert_fails(rig.call("Check", &wide()).await, "Invalid", "expands");
    }
    assert!(mib("RssAnon:") < before + 8, "from {before} MiB");
}
