//! Times reading a large switch input and checking an eight-port host against it.
//!
//! Each case runs in a process of its own, so that the peak memory is that case's.

use std::fmt::Write;
use std::hint::black_box;
use std::time::Duration;

use roce_host::check::{self, Reader};
use roce_host::{Host, Selection};
use serde_json::{Map, Value, json};

const PORTS: usize = 512;
const ROUNDS: usize = 11;

struct Case {
    name: &'static str,
    input: fn() -> String,
    port: &'static str,
    /// The least that any reader of the format must do.
    peer: (&'static str, fn(&str) -> usize),
}

const WORDS: (&str, fn(&str) -> usize) = ("splitting into words", |text| {
    text.split_whitespace().count()
});

const CASES: [Case; 4] = [
    Case {
        name: "512 ports, nv set",
        input: commands,
        port: "swp64s7",
        peer: WORDS,
    },
    Case {
        name: "512 ports, startup.yaml",
        input: yaml,
        port: "swp64s7",
        peer: ("serde-saphyr", |text| {
            usize::from(serde_saphyr::from_str::<Value>(text).unwrap().is_array())
        }),
    },
    Case {
        name: "512 ports, config_db.json",
        input: sonic,
        port: "Ethernet511",
        peer: ("serde_json", |text| {
            usize::from(serde_json::from_str::<Value>(text).unwrap().is_object())
        }),
    },
    Case {
        name: "100,000 NetQ rows",
        input: netq,
        port: "leaf0700:swp17",
        peer: WORDS,
    },
];

fn swp(port: usize) -> String {
    format!("swp{}s{}", port / 8 + 1, port % 8)
}

fn commands() -> String {
    let paths = [
        "type swp",
        "link state up",
        "link mtu 9000",
        "qos pfc profile hosts",
        "qos pfc-watchdog state enable",
        "description gpu",
    ];
    let lines = (0..PORTS)
        .flat_map(|port| paths.map(|path| format!("nv set interface {} {path}\n", swp(port))));
    lines.collect::<String>()
        + "nv set qos roce\nnv set qos pfc hosts switch-priority 3\nnv set system hostname leaf01\n"
}

fn yaml() -> String {
    let body = "        description: gpu\n        link:\n          mtu: 9000\n          state:\n            up: {}\n        qos:\n          pfc:\n            profile: hosts\n          pfc-watchdog:\n            state: enable\n        type: swp\n";
    let ports: String = (0..PORTS)
        .map(|port| format!("      {}:\n{body}", swp(port)))
        .collect();
    format!(
        "- set:\n    interface:\n{ports}    qos:\n      pfc:\n        hosts:\n          switch-priority:\n            '3': {{}}\n      roce:\n        enable: on\n    system:\n      hostname: leaf01\n"
    )
}

fn sonic() -> String {
    let each = |value: Value| {
        (0..PORTS)
            .map(|port| (format!("Ethernet{port}"), value.clone()))
            .collect::<Map<_, _>>()
    };
    let map = |size: usize| {
        (0..size)
            .map(|key| (key.to_string(), json!((key * 8 / size).to_string())))
            .collect::<Map<_, _>>()
    };
    let queues = (0..PORTS * 8).map(|at| {
        (
            format!("Ethernet{}|{}", at / 8, at % 8),
            json!({"scheduler": "S", "wred_profile": "W"}),
        )
    });
    let database = json!({
        "PORT": each(json!({"admin_status": "up", "lanes": "0", "mtu": "9100", "speed": "100000"})),
        "PORT_QOS_MAP": each(json!({"pfc_enable": "3,4", "dscp_to_tc_map": "M", "tc_to_pg_map": "M", "tc_to_queue_map": "M"})),
        "PFC_WD": each(json!({"action": "drop", "detection_time": "200"})),
        "CABLE_LENGTH": {"M": each(json!("5m"))},
        "QUEUE": queues.collect::<Map<_, _>>(),
        "DSCP_TO_TC_MAP": {"M": map(64)}, "TC_TO_PRIORITY_GROUP_MAP": {"M": map(8)}, "TC_TO_QUEUE_MAP": {"M": map(8)},
        "SCHEDULER": {"S": {"type": "DWRR", "weight": "14"}}, "WRED_PROFILE": {"W": {"ecn": "ecn_all"}},
    });
    format!("{database:#}")
}

fn netq() -> String {
    let mut table = String::with_capacity(20 << 20);
    table += "Hostname          Interface       RoCE Mode  Enabled TCs  Mode     ECN Max  ECN Min  SP->DSCP   SP->PCP  SP->PG   SP->TC   PFC SPs  PFC Rx     PFC Tx     ETS Mode   Last Changed\n";
    table += "----------------- --------------- ---------- ------------ -------- -------- -------- ---------- -------- -------- -------- -------- ---------- ---------- ---------- -------------------------\n";
    for row in (0..100_000).map(|row| row * 7919 % 100_000) {
        let cells = "Lossless   0,3          ECN      1502208  156672   3 -> 26    3 -> 3   3 -> 1   3 -> 3   3        enabled    enabled    dwrr";
        writeln!(
            table,
            "leaf{:04}          swp{:<12} {cells}       Thu Mar 30 04:42:{:02} 2023",
            row / 64,
            row % 64 + 1,
            row % 60
        )
        .unwrap();
    }
    table
}

fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let start = cpu_time();
    black_box(work());
    cpu_time() - start
}

/// The work does no I/O, so its CPU time is its duration on an idle machine.
fn cpu_time() -> Duration {
    // Yielding brings the scheduler's account up to date.
    std::thread::yield_now();
    let account = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap();
    Duration::from_nanos(account.split(' ').next().unwrap().parse().unwrap())
}

fn measure(case: &Case) {
    let directory = tempfile::tempdir().unwrap();
    roce_sim::Host::create(directory.path(), &"cards=8".parse().unwrap()).unwrap();
    let snapshot = Host::simulated(&directory)
        .unwrap()
        .snapshot(&Selection::all())
        .unwrap();
    let options = check::Options {
        ports: vec![case.port.parse().unwrap()],
        ..Default::default()
    };
    let input = (case.input)();
    let check = || {
        let mut reader = Reader::default();
        reader.add("input", input.as_bytes()).unwrap();
        let report = check::against_switch(&snapshot, &reader.finish().unwrap(), &options).unwrap();
        assert_eq!(report.verdict, check::Verdict::Faults);
    };
    let (mut own, mut peer): (Vec<_>, Vec<_>) = (0..ROUNDS)
        .map(|_| (timed(check), timed(|| case.peer.1(&input))))
        .unzip();
    own.sort();
    peer.sort();
    let (own, peer) = (own[ROUNDS / 2], peer[ROUNDS / 2]);
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap()
        .trim();
    println!(
        "{}: {} kB in {own:.1?}, {:.1} times {}; peak {peak}",
        case.name,
        input.len() / 1000,
        own.div_duration_f64(peer),
        case.peer.0
    );
}

fn main() {
    if let Some(case) = CASES
        .iter()
        .find(|case| std::env::args().any(|argument| argument == case.name))
    {
        return measure(case);
    }
    for case in &CASES {
        assert!(
            std::process::Command::new(std::env::current_exe().unwrap())
                .arg(case.name)
                .status()
                .unwrap()
                .success()
        );
    }
}
