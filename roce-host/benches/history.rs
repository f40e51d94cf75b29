//! The size of a week's history and the time to answer from it:
//! `cargo bench -p roce-host --bench history [-- PORTS HOURS]`.
//!
//! The recorder reads a simulated host at its default period, on a clock that does not wait.

#[path = "../tests/history/rig.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod rig;

use std::time::{Duration, Instant};

use jiff::Timestamp;
use rig::{Dice, PERIOD, Rig};
use roce_host::Profile;
use roce_host::history::Policy;
use roce_sim::Scenario;
use roce_sim::firmware::Counters;

const HOUR: Duration = Duration::from_secs(3600);
const READINGS_AN_HOUR: u32 = (HOUR.as_secs() / PERIOD.as_secs()) as u32;

fn main() {
    let mut numbers = std::env::args().filter_map(|word| word.parse::<u32>().ok());
    let (ports, hours) = (
        numbers.next().unwrap_or(8),
        numbers.next().unwrap_or(7 * 24),
    );
    let start = Timestamp::from_second(Timestamp::now().as_second()).unwrap() - hours * HOUR;
    let mut rig = Rig::with(&format!("ofed,cards={ports}"), Policy::default(), start);
    let spent = record(&mut rig, hours * READINGS_AN_HOUR);
    let recorded = rig.host.timeline(rig.all()).unwrap().recorded;
    let kept: Duration = recorded.iter().map(|stretch| stretch.length()).sum();
    println!(
        "{ports} ports: {:.1} hours kept of {hours}, in {} files and {:.1} MB; a reading took {:.1?}",
        kept.div_duration_f64(HOUR),
        rig.files().len(),
        rig.bytes() as f64 / 1e6,
        spent / (hours * READINGS_AN_HOUR),
    );
    let (first, late) = (recorded[0].from, rig.now.wall - HOUR);
    let whole = format!("--at {first} --for {}s", kept.as_secs());
    for (title, line) in [
        ("diagnose, 10 minutes", format!("diagnose --at {late}")),
        ("diagnose, all of it", format!("diagnose {whole}")),
        ("counters, all of it", format!("counters {whole}")),
        ("history", "history".into()),
    ] {
        let words: Vec<_> = line.split(' ').collect();
        let mut runs = [(); 7].map(|()| {
            let start = Instant::now();
            let (status, text) = rig.command(&words);
            assert!(status < 2, "{line}: {text}");
            start.elapsed()
        });
        runs.sort();
        println!("{title}: median {:.0?}, slowest {:.0?}", runs[3], runs[6]);
    }
}

/// Each port has a fault about once a day, and all get another setting as often.
fn record(rig: &mut Rig, readings: u32) -> Duration {
    let (mut dice, mut spent) = (Dice(15), Duration::ZERO);
    let ports = rig.host.topology().unwrap().ports;
    let day = 24 * READINGS_AN_HOUR;
    for reading in 1..=readings {
        for port in &ports {
            let rates = match dice.below(day.into()) {
                0 => Scenario::ALL[dice.below(Scenario::ALL.len() as u64) as usize]
                    .0
                    .rates(),
                _ => busy(&mut dice),
            };
            rig.count(&port.pci, |counters| {
                counters.advance(&rates, PERIOD.as_secs_f64())
            });
        }
        rig.now = rig.now + PERIOD;
        let start = Instant::now();
        rig.recorder.step(&rig.host, rig.now).unwrap();
        spent += start.elapsed();
        if reading % day == day / 2 {
            rig.apply(
                &Profile::new()
                    .set("cnp.min_interval_us", 10 + reading / day)
                    .unwrap(),
            );
        }
    }
    spent
}

/// Up to 400 Gbit/s of RoCE with CNPs, TCP, pause both ways and some retransmission, all at random.
fn busy(dice: &mut Dice) -> Counters {
    let mut rates = Counters::default();
    let mut about = |most: u64| most / 4 + dice.below(most - most / 4);
    for (priority, most, packet) in [
        (0, 100_000_000, 1400),
        (3, 50_000_000_000, 4174),
        (6, 5_000_000, 78),
    ] {
        let lane = &mut rates.priorities[priority];
        (lane.rx_bytes, lane.tx_bytes) = (about(most), about(most));
        (lane.rx_packets, lane.tx_packets) = (lane.rx_bytes / packet, lane.tx_bytes / packet);
    }
    (rates.other_bytes.rx, rates.other_bytes.tx) =
        (rates.priorities[0].rx_bytes, rates.priorities[0].tx_bytes);
    let roce = &mut rates.priorities[3];
    (roce.rx_pause, roce.rx_pause_duration) = (about(2000), about(40_000));
    (roce.tx_pause, roce.tx_pause_duration) = (about(2000), about(40_000));
    let congestion = &mut rates.congestion;
    congestion.np_ecn_marked_roce_packets = about(200_000);
    (congestion.np_cnp_sent, congestion.rp_cnp_handled) = (about(60_000), about(60_000));
    let queue = &mut rates.queue;
    for counter in [
        &mut queue.duplicate_request,
        &mut queue.roce_adp_retrans,
        &mut queue.roce_slow_restart,
        &mut queue.roce_slow_restart_cnps,
        &mut queue.out_of_buffer,
    ] {
        *counter = dice.below(50) as u32;
    }
    rates
}
