//! Every operation through the library, the command and D-Bus, on simulated hosts of four sizes.
//!
//! `cargo build --release && cargo bench -p roce-agent --bench scale`. Needs dbus-daemon.

#[path = "../tests/agent/rig.rs"]
#[expect(dead_code, reason = "the tests use the rest")]
mod rig;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use rig::Rig;
use roce_host::diagnosis::{SwitchEvidence, diagnose};
use roce_host::habits::reg;
use roce_host::{Goal, Options, Profile, Selection, check};
use zbus::Variant;

const HOSTS: [(&str, &str); 4] = [
    ("1 port", "ofed,model=cx7,cards=1"),
    ("8 ports", "ofed,model=cx7,cards=4,dual-port"),
    ("64 ports", "ofed,model=cx7,cards=32,dual-port"),
    (
        "8 ports, 256 VFs",
        "ofed,model=cx7,cards=4,dual-port,vfs=32",
    ),
];
const PROFILE: &str = "preset = 'lossless'\ndscp = 24\nmtu = 4200\ncnp.dscp = 48\n";
const SWITCH: &str = "nv set qos roce mode lossless\n";
const ROUNDS: usize = 5;

/// The times of each operation, by interface and host, in the order that they were first run.
#[derive(Default)]
struct Times {
    operations: Vec<&'static str>,
    runs: BTreeMap<(&'static str, &'static str, usize), Vec<Duration>>,
    host: usize,
}

impl Times {
    fn add(&mut self, operation: &'static str, interface: &'static str, start: Instant) {
        self.runs
            .entry((operation, interface, self.host))
            .or_default()
            .push(start.elapsed());
        if !self.operations.contains(&operation) {
            self.operations.push(operation);
        }
    }
}

fn library(rig: &Rig, times: &mut Times) {
    macro_rules! time {
        ($operation:literal, $call:expr) => {{
            let start = Instant::now();
            let result = $call.unwrap();
            times.add($operation, "library", start);
            result
        }};
    }
    let (host, all, options) = (
        &rig.host,
        &Selection {
            vfs: true,
            ..Selection::all()
        },
        &Options::default(),
    );
    let profile = &Profile::parse(PROFILE, "profile").unwrap();
    time!("show", host.glance(all));
    let inspection = time!("show --all", host.inspect(all, true));
    let before = time!("snapshot", host.snapshot(all));
    time!("plan", host.plan(profile, all));
    time!("apply", host.apply(profile, all, options));
    time!("apply, no change", host.apply(profile, all, options));
    time!("diff", host.diff(Goal::Saved, all));
    time!("reapply, no change", host.reapply(options));
    time!("check", check_against_switch(host));
    time!("counters", host.counters(all));
    time!("metrics", host.metrics(Goal::Saved, all));
    let observe = || host.observe(all, Duration::from_millis(1));
    time!(
        "diagnose",
        observe().and_then(|moved| diagnose(&inspection, &moved, &SwitchEvidence::default()))
    );
    time!(
        "report",
        observe().and_then(|moved| host.report(all, moved, &SwitchEvidence::default(), None))
    );
    time!(
        "reg --get",
        host.read_register("mlx5_0", &reg::Request::new(reg::layout("PFCC").unwrap()))
    );
    time!("restore", host.restore(&before, all, options));
    time!("rollback", host.rollback(options));
    host.rollback(options).unwrap();
    let within = Some(Duration::from_secs(600));
    host.apply(
        profile,
        all,
        &Options {
            confirm: within,
            ..Options::default()
        },
    )
    .unwrap();
    time!("confirm", host.confirm(options));
    host.rollback(options).unwrap();
    time!("history", host.history());
}

fn check_against_switch(host: &roce_host::Host) -> roce_host::Result<check::Report> {
    let mut reader = check::Reader::default();
    reader.add("switch", SWITCH.as_bytes())?;
    let options = check::Options {
        ports: vec!["swp1".parse()?],
        ..check::Options::default()
    };
    check::against_switch(
        &host.snapshot(&Selection::all())?,
        &reader.finish()?,
        &options,
    )
}

fn command(rig: &Rig, times: &mut Times) {
    let program = Path::new(rig::AGENT).with_file_name("roce-host");
    std::fs::write(rig.path("profile.toml"), PROFILE).unwrap();
    std::fs::write(rig.path("switch.txt"), SWITCH).unwrap();
    for (operation, arguments) in [
        ("show", "show --vfs"),
        ("show --all", "show --all --vfs"),
        ("snapshot", "snapshot -o before.json --vfs"),
        ("plan", "apply profile.toml --vfs --dry-run"),
        ("apply", "apply profile.toml --vfs"),
        ("apply, no change", "apply profile.toml --vfs"),
        ("diff", "diff"),
        ("reapply, no change", "reapply"),
        ("check", "check --switch switch.txt --port swp1"),
        ("counters", "counters --vfs"),
        ("metrics", "metrics --vfs"),
        ("diagnose", "diagnose --vfs --for 1ms --allow-idle"),
        ("report", "report --vfs --for 1ms"),
        ("reg --get", "reg -d mlx5_0 --reg_name PFCC --get"),
        ("restore", "restore before.json"),
        ("rollback", "rollback"),
        ("", "rollback"),
        ("", "apply profile.toml --vfs --confirm 10m"),
        ("confirm", "confirm"),
        ("", "rollback"),
        ("history", "history"),
    ] {
        let mut command = rig.command(program.to_str().unwrap());
        command
            .args(arguments.split(' '))
            .current_dir(rig.path(""))
            .stdout(Stdio::null());
        let start = Instant::now();
        let output = command.output().expect("build roce-host first");
        if !operation.is_empty() {
            times.add(operation, "command", start);
        }
        assert!(output.status.success(), "{arguments}: {output:?}");
    }
}

async fn bus(rig: &Rig, times: &mut Times) {
    macro_rules! time {
        ($operation:literal, $method:literal, $arguments:expr) => {{
            let start = Instant::now();
            let reply = rig.call($method, &$arguments).await.unwrap();
            times.add($operation, "D-Bus", start);
            reply
        }};
    }
    let vfs = || rig::Options::from([("Vfs", Variant::from(true))]);
    let before: String = time!("snapshot", "Snapshot", (vfs(),))
        .body()
        .deserialize()
        .unwrap();
    time!("plan", "Plan", (PROFILE, vfs()));
    time!("apply", "Apply", (PROFILE, vfs()));
    time!("apply, no change", "Apply", (PROFILE, vfs()));
    time!("reapply, no change", "Reapply", ());
    let ports = rig::Options::from([("SwitchPorts", Variant::from(vec!["swp1"]))]);
    time!("check", "Check", (vec![SWITCH], ports));
    time!("restore", "Restore", (before, rig::Options::new()));
    time!("rollback", "Rollback", ());
    rig.call("Rollback", &()).await.unwrap();
    let mut options = vfs();
    options.insert("ConfirmUSec", Variant::from(600_000_000u64));
    rig.apply(PROFILE, options).await;
    time!("confirm", "Confirm", ());
    rig.call("Rollback", &()).await.unwrap();
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut times = Times::default();
    for (host, (_, layout)) in HOSTS.into_iter().enumerate() {
        times.host = host;
        let mut rig = Rig::new(layout, "").await;
        // The agent would read the host again after each change that the others make.
        rig.agent = None;
        (0..ROUNDS).for_each(|_| library(&rig, &mut times));
        (0..ROUNDS).for_each(|_| command(&rig, &mut times));
        rig.start_agent().await;
        for _ in 0..ROUNDS {
            bus(&rig, &mut times).await;
        }
    }

    println!(
        "Median ms through library / command / D-Bus\n\n| Operation | {} | 64 ports over 8 |",
        HOSTS.map(|host| host.0).join(" | ")
    );
    for operation in times.operations {
        let mut median = |interface, host| {
            let runs = times.runs.get_mut(&(operation, interface, host))?;
            runs.sort();
            Some(runs[runs.len() / 2].as_secs_f64() * 1000.0)
        };
        let show = |ms: Option<f64>| {
            ms.map_or("-".into(), |ms| format!("{ms:.0$}", usize::from(ms < 10.0)))
        };
        let cells = [0, 1, 2, 3].map(|host| {
            ["library", "command", "D-Bus"]
                .map(|interface| show(median(interface, host)))
                .join(" / ")
        });
        let growth = median("command", 2)
            .zip(median("command", 1))
            .map(|(many, few)| many / few);
        println!("| {operation} | {} | {} |", cells.join(" | "), show(growth));
    }
}
