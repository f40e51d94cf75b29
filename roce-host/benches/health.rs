//! `health` on 8 NICs beside the vendor's tools for each port, in the lab.
//!
//!     cargo bench -p roce-host --bench health

use std::time::Instant;

use roce_lab::{Lab, Options};

const NICS: usize = 8;
const ROUNDS: usize = 5;
const OURS: &str = "roce-host health --deadline 1m";
const THEIRS: &str = "for n in 0 1 2 3 4 5 6 7; do pci=0$((n + 1)):00.0
    ethtool eth$n && ethtool -S eth$n && lspci -vv -s $pci && mstlink -d $pci -m -c -e || exit 1; done";

/// Seconds on the host's clock, firmware commands and accesses to configuration space.
fn cost(lab: &Lab, line: &str) -> [f64; 3] {
    let counts = || (0..NICS).map(|card| lab.statistics(card, 0));
    let (before, start) = (Vec::from_iter(counts()), Instant::now());
    lab.ok(&format!("({line}) >/dev/null"));
    let seconds = start.elapsed().as_secs_f64();
    let spent = counts().zip(before).map(|(after, before)| after - before);
    spent.fold([seconds, 0.0, 0.0], |[seconds, commands, accesses], it| {
        [
            seconds,
            commands + it.commands as f64,
            accesses + it.config_accesses as f64,
        ]
    })
}

fn compare(lab: &Lab) {
    // The two take turns, after a round that warms the guest's caches.
    let rounds = Vec::from_iter((0..=ROUNDS).map(|_| [OURS, THEIRS].map(|line| cost(lab, line))));
    let median = |who: usize, what: usize| {
        let mut all = Vec::from_iter(rounds[1..].iter().map(|round| round[who][what]));
        all.sort_by(f64::total_cmp);
        all[ROUNDS / 2]
    };
    for (what, unit) in ["s", "firmware commands", "config accesses"]
        .iter()
        .enumerate()
    {
        let (ours, theirs) = (median(0, what), median(1, what));
        println!(
            "{ours:10.2} against {theirs:10.2} {unit}: {:.1} times fewer",
            theirs / ours
        );
    }
}

fn main() {
    let options = Options {
        nics: NICS as u8,
        ..Options::default()
    };
    let lab = Lab::boot(options).unwrap();
    lab.copy(env!("CARGO_BIN_EXE_roce-host"), "/usr/local/bin/roce-host")
        .unwrap();
    lab.ok("for n in 0 1 2 3 4 5 6 7; do ip address add 10.$n.0.1/24 dev eth$n; done");
    println!("With no profile");
    compare(&lab);
    lab.ok("roce-host apply lossless");
    println!("With a profile to check");
    compare(&lab);

    for (process, option) in [("the command", ""), ("its reader", "--reader")] {
        let kb = lab.ok(&format!(
            "/usr/bin/time -f %M {OURS} {option} 2>&1 >/dev/null"
        ));
        println!("{:>10} kB for {process}", kb.trim());
    }
}
