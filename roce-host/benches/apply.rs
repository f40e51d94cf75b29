//! `apply lossless` beside `doRoCE.sh` with `mlnx_qos`, on eight NICs in the lab.
//!
//! Usage: cargo bench -p roce-host --bench apply -- DOROCE_CHECKOUT MLNX_TOOLS_CHECKOUT
//! Without the paths, only roce-host is measured.

use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
use nix::unistd::Pid;
use roce_lab::{Lab, Options};

const NICS: usize = 8;
const ROUNDS: usize = 5;
const OURS: &str = "roce-host apply lossless";
const THEIRS: &str = "doRoCE.sh --run_once -y -l";

#[derive(Clone, Copy)]
struct Cost {
    seconds: f64,
    peak_kb: u64,
    commands: u64,
    config_accesses: u64,
    writes: u64,
    link_drops: u64,
}

fn measure(lab: &Lab, command: &str) -> Cost {
    let statistics = || {
        (0..NICS)
            .map(|card| lab.statistics(card, 0))
            .collect::<Vec<_>>()
    };
    let before = statistics();
    let line =
        format!("/usr/bin/time -f '%e %M' -o /tmp/cost {command} >/tmp/log 2>&1 && cat /tmp/cost");
    let output = lab.run_within(&line, Duration::from_secs(3600));
    assert_eq!(output.status, 0, "{command}: {}", lab.ok("cat /tmp/log"));
    let used: Vec<_> = statistics()
        .into_iter()
        .zip(before)
        .map(|(after, before)| after - before)
        .collect();
    let (seconds, peak_kb) = output.stdout.trim().split_once(' ').unwrap();
    Cost {
        seconds: seconds.parse().unwrap(),
        peak_kb: peak_kb.parse().unwrap(),
        commands: used.iter().map(|used| used.commands).sum(),
        config_accesses: used.iter().map(|used| used.config_accesses).sum(),
        writes: used.iter().map(|used| used.writes).sum(),
        link_drops: used.iter().map(|used| used.link_drops).sum(),
    }
}

/// The first change to a host, which also has to record the baseline `original`.
fn from_factory_state(lab: &Lab, command: &str) -> Cost {
    lab.factory_reset().unwrap();
    // The wait lets the links' own traffic at start-up pass.
    lab.ok("rm -rf /var/lib/roce-host /etc/nccl.conf; sync; sleep 3");
    let cost = measure(lab, command);
    for card in 0..NICS {
        let port = lab.card(card, |card| card.ports[0].settings.clone());
        assert_eq!(
            (port.trust, port.flow.pfc_tx, &port.accl[..3]),
            (2, 0x08, &[0; 3][..]),
            "{command}"
        );
    }
    cost
}

/// Prints the median run, with the range of times, and returns it.
fn summarise(name: &str, mut costs: Vec<Cost>) -> Cost {
    costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    let (fastest, slowest) = (costs[0].seconds, costs[costs.len() - 1].seconds);
    let median @ Cost {
        seconds,
        peak_kb,
        commands,
        config_accesses,
        writes,
        link_drops,
    } = costs[costs.len() / 2];
    println!(
        "{name:32} {seconds:6.2} s ({fastest:.2} to {slowest:.2}) {peak_kb:6} KB {commands:6} commands \
         {config_accesses:6} config accesses {writes:3} writes {link_drops} link drops"
    );
    median
}

fn race(peer: &[PathBuf]) {
    let lab = Lab::boot(Options {
        nics: NICS as u8,
        ..Options::default()
    })
    .unwrap();
    for path in peer.iter().chain([&env!("CARGO_BIN_EXE_roce-host").into()]) {
        let name = path.file_name().unwrap();
        lab.copy(path, Path::new("/usr/local/bin").join(name))
            .unwrap();
    }
    if !peer.is_empty() {
        // Once beforehand, so that Python's caches are warm.
        lab.ok("mlnx_qos -i eth0; mstreg -v; sudo true");
    }

    // The two take turns, so that a change in the host's load falls on both.
    let [mut theirs, mut first, mut idle, mut later] = [const { Vec::new() }; 4];
    for _ in 0..ROUNDS {
        if !peer.is_empty() {
            theirs.push(from_factory_state(&lab, THEIRS));
        }
        first.push(from_factory_state(&lab, OURS));
        idle.push(measure(&lab, OURS));
        lab.ok("roce-host rollback; sleep 3");
        later.push(measure(&lab, OURS));
    }
    let theirs = (!theirs.is_empty()).then(|| summarise(THEIRS, theirs));
    for (name, costs) in [
        ("roce-host apply lossless, first", first),
        ("  with nothing to change", idle),
        ("  after a rollback", later),
    ] {
        let ours = summarise(name, costs);
        if let Some(theirs) = theirs {
            println!(
                "{:32} {:6.1} times as fast, with 1/{:.1} of the firmware commands",
                "",
                theirs.seconds / ours.seconds,
                theirs.commands as f64 / ours.commands as f64
            );
        }
    }
}

fn main() {
    let paths: Vec<_> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with("--"))
        .collect();
    let peer = match &paths[..] {
        [] => Vec::new(),
        [doroce, tools] => ["mlnx_qos", "Python/dcbnetlink.py", "Python/netlink.py"]
            .iter()
            .map(|file| Path::new(tools).join("python").join(file))
            .chain([Path::new(doroce).join("doRoCE.sh")])
            .collect(),
        _ => panic!("give the paths of doroce-linux and mlnx-tools, or none"),
    };

    println!("The lab on any core:");
    race(&peer);

    // The guest's one CPU and the cards take turns, and on one core no access has to wake another.
    println!("\nThe lab on one core:");
    let mut core = CpuSet::new();
    core.set(sched_getcpu().unwrap()).unwrap();
    sched_setaffinity(Pid::from_raw(0), &core).unwrap();
    race(&peer);
}
