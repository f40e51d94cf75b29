//! `reg`, `show` and `doroce` beside the tools that they replace, in the lab.
//!
//!     cargo bench -p roce-host --bench habits -- MLNX_TOOLS DOROCE_LINUX
//!
//! The arguments are checkouts of Mellanox/mlnx-tools and NVIDIA/doroce-linux, as absolute paths.
//! Their scripts run only in the guest.

use std::path::Path;
use std::process::ExitCode;

use roce_lab::{Lab, Options};

const GET: &str = "-d 01:00.0 --reg_name QPTS --indexes local_port=1 --get";
const ROUNDS: usize = 5;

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

    let flags = ["", "-l", "-s", "-t 160", "-m 9000", "-r", "-c"];
    let unequal = flags
        .iter()
        .filter(|flags| !leave_equal_registers(&lab, flags))
        .count();
    race(
        &lab,
        &format!("roce-host reg {GET}"),
        &format!("mstreg {GET}"),
    );
    race(&lab, "roce-host show -d eth0", "mlnx_qos -i eth0");
    if unequal == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

fn leave_equal_registers(lab: &Lab, flags: &str) -> bool {
    let registers = || lab.card(0, |card| card.settings());
    let [ours, theirs] = ["roce-host doroce", "doRoCE.sh"].map(|program| {
        lab.factory_reset().unwrap();
        let factory = registers();
        lab.ok(&format!("{program} --run_once -y {flags}"));
        assert_ne!(registers(), factory, "{program} changed nothing");
        registers()
    });
    if ours == theirs {
        println!("doroce {flags:8} equal registers");
    } else {
        println!("doroce {flags:8} UNEQUAL\n  roce-host: {ours:?}\n  doRoCE.sh: {theirs:?}");
    }
    ours == theirs
}

/// The two take turns, so that a change in the host's load falls on both.
fn race(lab: &Lab, ours: &str, theirs: &str) {
    let mut seconds = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        let report = lab.ok(&format!(
            "hyperfine -N --warmup 1 --runs 3 --export-json times '{ours}' '{theirs}' >/dev/null && cat times"
        ));
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        for (place, seconds) in seconds.iter_mut().enumerate() {
            let times = report["results"][place]["times"].as_array().unwrap();
            seconds.extend(times.iter().filter_map(serde_json::Value::as_f64));
        }
    }
    let medians = seconds.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[times.len() / 2]
    });
    for (line, median) in [ours, theirs].into_iter().zip(medians) {
        let before = lab.statistics(0, 0);
        lab.ok(line);
        let cost = lab.statistics(0, 0) - before;
        println!(
            "{:8.1} ms {:4} commands {:5} config accesses  {line}",
            median * 1000.0,
            cost.commands,
            cost.config_accesses
        );
    }
    println!("{:8.1} times faster", medians[1] / medians[0]);
}
