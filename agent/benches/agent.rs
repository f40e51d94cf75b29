//! The agent's cost with 8 simulated ports: `cargo bench -p roce-agent --bench agent [-- ROUNDS]`. Needs dbus-daemon.

#[path = "../tests/agent/rig.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod rig;

use std::time::{Duration, Instant};

use rig::{MANAGER, NAME, Options, PORT, PROPERTIES, Rig};
use roce_sim::Fault;
use zbus::Connection;

/// Two polls at the default period.
const IDLE: Duration = Duration::from_secs(121);

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let rounds = std::env::args().find_map(|word| word.parse().ok());
    let rig = Rig::new("cards=8", "").await;
    rig.apply("lossless", Options::new()).await;
    let pid = rig.agent.as_ref().unwrap().0.id();
    reads(&rig).await;
    idle(&rig, pid).await;
    churn(&rig, pid, rounds.unwrap_or(10_000)).await;
}

async fn reads(rig: &Rig) {
    let mut clients = Vec::new();
    for _ in 0..100 {
        clients.push(rig::connect(rig.folder.path()).await);
    }
    compare("one client", &clients[..1], 2000).await;
    compare("100 clients", &clients, 100).await;

    let mut changes = 0;
    let change = async {
        loop {
            for preset in ["lossy", "lossless"] {
                rig.apply(preset, Options::new()).await;
                changes += 1;
            }
        }
    };
    rig.sim().inject(Fault::LinkDelayMs(20)).unwrap();
    tokio::select! {
        () = change => {}
        () = compare("during applies", &clients[..1], 10_000) => {}
    }
    println!("  ({changes} applies meanwhile)");
    rig.sim().clear_faults().unwrap();
    rig.apply("lossless", Options::new()).await;
}

/// Each client takes turns at a Ping to the agent and a read of one property.
async fn compare(case: &str, clients: &[Connection], turns: usize) {
    let client = |client: Connection| async move {
        let mut times = Vec::new();
        for _ in 0..turns {
            let start = Instant::now();
            let peer = Some("org.freedesktop.DBus.Peer");
            (client
                .call_method(Some(NAME), PORT, peer, "Ping", &())
                .await)
                .unwrap();
            let ping = start.elapsed();
            let property = ("org.rocehost.Agent1.Port", "SavedState");
            let get = client.call_method(Some(NAME), PORT, Some(PROPERTIES), "Get", &property);
            get.await.unwrap();
            times.push((ping, start.elapsed() - ping));
        }
        times
    };
    let tasks: tokio::task::JoinSet<_> = clients.iter().cloned().map(client).collect();
    let (pings, gets): (Vec<_>, Vec<_>) = tasks.join_all().await.into_iter().flatten().unzip();
    let (ping, get) = (median(pings), median(gets));
    let ratio = get.div_duration_f64(ping);
    println!("{case}: property {get:.0?}, Ping {ping:.0?}, ratio {ratio:.2}");
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

async fn idle(rig: &Rig, pid: u32) {
    // The threads that parse requests end after ten idle seconds, and take their time with them.
    tokio::time::sleep(Duration::from_secs(11)).await;
    let writes = || rig.sim().stats().unwrap().writes();
    let (cpu_before, writes_before) = (cpu_time(pid), writes());
    tokio::time::sleep(IDLE).await;
    let share = (cpu_time(pid) - cpu_before).div_duration_f64(IDLE) * 100.0;
    let writes = writes() - writes_before;
    println!("idle: {share:.3}% of a core, {writes} register writes");
}

/// Every tenth round is a driver reload, and the others change all ports.
async fn churn(rig: &Rig, pid: u32, rounds: u32) {
    let mut returns = Vec::new();
    for round in 1..=rounds {
        if round % 10 == 0 {
            let marking = || rig.settings().rdma;
            let (wanted, start) = (marking(), Instant::now());
            rig.sim().reload_driver().unwrap();
            rig::eventually(|| marking() == wanted);
            returns.push(start.elapsed());
            rig.until(MANAGER, "SavedState", "matches").await;
        } else {
            let profile = format!("cnp.min_interval_us = {}", 10 + round % 10);
            assert_ne!(rig.apply(&profile, Options::new()).await, 0);
        }
        if round % (rounds / 10).max(1) == 0 {
            let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
            let memory = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
            println!("after {round} rounds: {} resident", memory.unwrap().trim());
        }
    }
    if let Some(&slowest) = returns.iter().max() {
        println!(
            "back after a reload: median {:.0?}, slowest {slowest:.0?}",
            median(returns)
        );
    }
}

/// Of all threads that are alive.
fn cpu_time(pid: u32) -> Duration {
    let thread = |entry: std::io::Result<std::fs::DirEntry>| {
        let statistics = std::fs::read_to_string(entry.unwrap().path().join("schedstat")).unwrap();
        Duration::from_nanos(statistics.split(' ').next().unwrap().parse().unwrap())
    };
    let threads = std::fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    threads.map(thread).sum()
}
