//! `reg`, `show` and `doroce` beside the tools that they replace, in the lab.
//!
//!     cargo bench -p roce-host --bench habits -- MLNX_TOOLS DOROCE_LINUX
//!
//! The arguments are checkouts of Mellanox/mlnx-tools and NVIDIA/doroce-linux, as absolute paths.
//! Their scripts run only in the guest.

use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use roce_lab::{Lab, Options};

const GET: &str = "-d 01:00.0 --reg_name QPTS --indexes local_port=1 --get";
const ROUNDS: usize = 4;

fn main() -> ExitCode {
    let paths: Vec<_> = std::env::args()
        .skip(1)
        .filter(|word| word != "--bench")
        .collect();
    let [tools, doroce] = paths.as_slice() else {
        eprintln!("give the paths of mlnx-tools and doroce-linux");
        return ExitCode::FAILURE;
    };
    let lab = Lab::boot(Options::default()).unwrap();
    for file in [
        env!("CARGO_BIN_EXE_roce-host").into(),
        Path::new(tools).join("python/mlnx_qos"),
        Path::new(tools).join("python/Python/dcbnetlink.py"),
        Path::new(tools).join("python/Python/netlink.py"),
        Path::new(doroce).join("doRoCE.sh"),
    ] {
        lab.copy(
            &file,
            Path::new("/usr/local/bin").join(file.file_name().unwrap()),
        )
        .unwrap();
    }
    print!("{}", lab.ok("uname -r; mstreg -v"));

    race(
        &lab,
        &format!("roce-host reg {GET}"),
        &format!("mstreg {GET}"),
    );
    // From the factory state, and with DSCP trust, where both also list the map.
    for step in ["apply lossless", "rollback"] {
        race(&lab, "roce-host show -d eth0", "mlnx_qos -i eth0");
        lab.ok(&format!("roce-host {step}"));
    }
    let flags = ["", "-l", "-s", "-t 160", "-m 9000", "-r", "-c"];
    let unequal = flags
        .iter()
        .filter(|flags| !leave_equal_registers(&lab, flags))
        .count();
    if unequal == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

/// Both start from the factory state, and the card is left in it.
fn leave_equal_registers(lab: &Lab, flags: &str) -> bool {
    let registers = || lab.card(0, |card| card.settings());
    let factory = registers();
    lab.ok(&format!("roce-host doroce --run_once -y {flags}"));
    let ours = registers();
    assert_ne!(ours, factory, "doroce changed nothing");
    lab.ok("roce-host rollback");
    assert_eq!(registers(), factory, "rollback left a change");
    lab.ok(&format!("doRoCE.sh --run_once -y {flags}"));
    let theirs = registers();
    lab.factory_reset().unwrap();
    if ours == theirs {
        println!("doroce {flags:8} equal registers");
    } else {
        println!("doroce {flags:8} UNEQUAL\n  roce-host: {ours:?}\n  doRoCE.sh: {theirs:?}");
    }
    ours == theirs
}

/// The two take turns, so that a change in the host's load falls on both.
fn race(lab: &Lab, ours: &str, theirs: &str) {
    // This also warms the guest's caches.
    let costs = [ours, theirs].map(|line| {
        let before = lab.statistics(0, 0);
        lab.ok(line);
        lab.statistics(0, 0) - before
    });
    let guest_clock = || lab.ok("date +%s.%N").trim().parse::<f64>().unwrap();
    let (guest_start, start) = (guest_clock(), Instant::now());
    let mut seconds = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        let report = lab.ok(&format!(
            "hyperfine -N --runs 2 --export-json times '{ours}' '{theirs}' >/dev/null && cat times"
        ));
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        for (place, seconds) in seconds.iter_mut().enumerate() {
            let times = report["results"][place]["times"].as_array().unwrap();
            seconds.extend(times.iter().filter_map(serde_json::Value::as_f64));
        }
    }
    // A guest that boots on a busy host can misjudge the rate of its clock.
    let clock_rate = (guest_clock() - guest_start) / start.elapsed().as_secs_f64();
    let medians = seconds.map(|mut times| {
        times.sort_by(f64::total_cmp);
        1000.0 * times[times.len() / 2] / clock_rate
    });
    for ((line, median), cost) in [ours, theirs].into_iter().zip(medians).zip(costs) {
        println!(
            "{median:8.1} ms {:4} commands {:5} config accesses  {line}",
            cost.commands, cost.config_accesses
        );
    }
    println!("{:8.1} times faster", medians[1] / medians[0]);
}
