//! `apply lossless` beside `doRoCE.sh` with `mlnx_qos`, on eight NICs in the lab.
//!
//! Usage: cargo bench -p roce-host --bench apply -- DOROCE_CHECKOUT MLNX_TOOLS_CHECKOUT
//! Without the paths, only roce-host is measured.

use std::path::Path;

use roce_lab::{Lab, Options};

const NICS: usize = 8;
const RUNS: usize = 5;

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
    let output = lab.run_within(&line, std::time::Duration::from_secs(3600));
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

fn median(run: impl Fn() -> Cost) -> Cost {
    let mut costs: Vec<_> = (0..RUNS).map(|_| run()).collect();
    costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    costs[RUNS / 2]
}

fn print(
    name: &str,
    Cost {
        seconds,
        peak_kb,
        commands,
        config_accesses,
        writes,
        link_drops,
    }: Cost,
) {
    println!(
        "{name:32} {seconds:7.2} s {peak_kb:6} KB {commands:6} commands {config_accesses:6} config accesses {writes:3} writes {link_drops} link drops"
    );
}

fn main() {
    let paths: Vec<_> = std::env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with("--"))
        .collect();
    let lab = Lab::boot(Options {
        nics: NICS as u8,
        ..Options::default()
    })
    .unwrap();
    let install = |path: &Path| {
        lab.copy(
            path,
            Path::new("/usr/local/bin").join(path.file_name().unwrap()),
        )
        .unwrap()
    };
    install(env!("CARGO_BIN_EXE_roce-host").as_ref());

    let ours = median(|| from_factory_state(&lab, "roce-host apply lossless"));
    print("roce-host apply lossless, first", ours);
    let later = median(|| {
        lab.ok("roce-host rollback; sleep 3");
        measure(&lab, "roce-host apply lossless")
    });
    print("  after a rollback", later);
    print(
        "  again, with nothing to change",
        median(|| measure(&lab, "roce-host apply lossless")),
    );
    print("roce-host show", median(|| measure(&lab, "roce-host show")));
    print(
        "roce-host restore original",
        measure(&lab, "roce-host restore original"),
    );

    if let [doroce, tools] = &paths[..] {
        install(&Path::new(doroce).join("doRoCE.sh"));
        ["mlnx_qos", "Python/dcbnetlink.py", "Python/netlink.py"]
            .iter()
            .for_each(|file| install(&Path::new(tools).join("python").join(file)));
        // Once beforehand, so that Python's caches are as warm as our binary.
        lab.ok("mlnx_qos -i eth0; mstreg -v; sudo true");
        let theirs = from_factory_state(&lab, "doRoCE.sh --run_once -y -l");
        print("doRoCE.sh --run_once -y -l", theirs);
        println!(
            "first: {:.1} times as fast; later: {:.1}; with 1/{:.1} of the firmware commands",
            theirs.seconds / ours.seconds,
            theirs.seconds / later.seconds,
            theirs.commands as f64 / ours.commands as f64
        );
    }
}
