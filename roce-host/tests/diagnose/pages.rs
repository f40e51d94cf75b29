//! The output of `watch`, `report` and `metrics`.

use std::fs::File;
use std::process::Command;

use crate::{PORT, SWITCH_COUNTERS, Sim, assert_has};

#[test]
fn eight_ports_fit_80_by_24() {
    let sim = Sim::new("cards=8");
    sim.ok("sim traffic pause-storm");
    let text = sim.ok("watch --count 12 --interval 130ms");
    let last = text.trim_end().rsplit("\n\n").next().unwrap();
    assert_has(last, &["ens8np0", "PAUSE STORM", "simulated"]);
    assert!(last.lines().count() < 24, "{last}");
    assert!(
        last.lines().all(|line| line.chars().count() <= 80),
        "{last}"
    );
}

#[test]
fn the_report_holds_every_kind_of_evidence() {
    let sim = Sim::new("ofed,hostname=gpu-7");
    sim.ok("sim traffic discards");
    sim.ok(&format!("apply --once -d {PORT} --set accl.tx_window=on"));
    sim.write(
        "switch",
        "nv set qos roce mode lossy\nnv set system aaa user admin password hunter2\n",
    );
    sim.write("counters", SWITCH_COUNTERS);
    let page = sim.ok(&format!(
        "report --for 200ms --switch switch --switch-counters counters --port {PORT}=swp1"
    ));
    assert_has(
        &page,
        &[
            "# RoCE report for gpu-7",
            "Simulated host",
            "### discards (PFC) on ens1np0, ens2np0",
            "deadlocks on class 3",
            "nv set qos roce mode lossless",
            "| ens1np0 | accl.tx_window | on | off |",
            "| ens1np0 | rx_discards.3 |",
            "| ens1np0 | mlx5_0 | 0000:17:00.0 | ConnectX-6 Dx |",
            "| trust | dscp | dscp |",
            "trust_state=0x2",
            "pfctx=0x8",
            "    ROCE_ACCL\n",
            "PPCC state (cmd_type=0x3, algo_slot=15)",
        ],
    );
    assert!(!page.contains("hunter2"));
}

#[test]
fn a_report_without_root_says_what_it_could_not_read() {
    assert_has(
        &Sim::new("unprivileged").ok("report --for 1ms"),
        &["QPTS: not read:"],
    );
}

#[test]
fn metrics_follow_drift_and_a_pending_change() {
    let sim = Sim::new("cards=1");
    let unset = sim.ok("metrics");
    assert!(
        !unset.contains("roce_host_conforms"),
        "nothing is saved, so there is no verdict"
    );
    assert_has(&sim.ok("metrics lossless"), &["roce_host_conforms 0.0"]);

    sim.ok("apply lossless");
    sim.count(|counters| counters.priorities[3].rx_pause_duration = 1_500_000);
    let paused = r#"roce_host_rx_pause_seconds_total{device="ens1np0",priority="3"} 1.5"#;
    assert_has(
        &sim.ok("metrics"),
        &[
            "roce_host_conforms 1.0",
            "roce_host_confirmation_pending 0.0",
            paused,
        ],
    );

    sim.ok("apply --set trust=pcp --confirm 10m");
    let pending = sim.ok("metrics");
    sim.ok("rollback");
    assert_has(&pending, &["roce_host_confirmation_pending 1.0"]);

    sim.ok("apply --once --set accl.tx_window=on");
    assert_has(
        &sim.ok("metrics"),
        &[
            r#"roce_host_drifted_settings{device="ens1np0"} 1.0"#,
            "roce_host_conforms 0.0",
        ],
    );
}

#[test]
fn metrics_tell_an_unmanaged_host_and_a_part_that_cannot_be_set() {
    let sim = Sim::new("cards=1");
    assert_has(&sim.ok("metrics"), &["roce_host_managed 0.0"]);
    sim.ok("apply spectrum-x");
    assert_has(
        &sim.ok("metrics"),
        &["roce_host_managed 1.0", "roce_host_refused_parts 0.0"],
    );
    sim.ok("sim replace 0000:17:00.0 cx5");
    let page = sim.ok("metrics");
    assert_has(&page, &["roce_host_refused_parts "]);
    assert!(!page.contains("roce_host_refused_parts 0.0"), "{page}");
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_metrics_and_the_rules_use_only_those() {
    let rules = include_str!("../../../examples/prometheus/alerts.yml");
    for layout in ["ofed,vfs=2", "bond", "unprivileged"] {
        let sim = Sim::new(layout);
        sim.run("apply spectrum-x");
        sim.ok("sim traffic healthy");
        // Without a finding, its metric is absent.
        sim.ok("sim pcie 0000:17:00.0 link=3x4");
        sim.ok("metrics --vfs --output roce.prom");
        let file = sim.folder.path().join("roce.prom");
        let mut promtool = Command::new("promtool");
        let promtool = promtool
            .args(["check", "metrics"])
            .stdin(File::open(&file).unwrap());
        assert!(promtool.status().unwrap().success(), "{layout}");
        if layout != "unprivileged" {
            let words = rules.split(|c: char| !c.is_alphanumeric() && c != '_');
            let names: Vec<_> = words
                .filter(|word| word.starts_with("roce_host_"))
                .map(|name| format!("# TYPE {name} "))
                .collect();
            assert_has(
                &std::fs::read_to_string(file).unwrap(),
                &names.iter().map(String::as_str).collect::<Vec<_>>(),
            );
        }
    }
}
