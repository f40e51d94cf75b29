//! What `show`, `diff` and `profile export` say of a host.

use crate::shell::Shell;

#[test]
fn show_gives_what_was_changed_and_what_decides() {
    let shell = Shell::on("ofed,cards=1");
    let factory = shell.ok("show");
    for noise in [
        "vendor",
        "0,0",
        "cable_length",
        "traffic_class",
        "tx_window",
    ] {
        assert!(!factory.contains(noise), "{factory}");
        assert!(shell.ok("show --all").contains(noise), "{noise}");
    }
    assert!(factory.contains("ZTR-RTTCC in slot 0, DCQCN"), "{factory}");
    shell.ok("apply lossless --set cable_length=30 --set dscp_map.9=5 --set cc.algorithm=dcqcn --set accl.tx_window=on");
    let changed = shell.ok("show");
    for news in [
        "cable_length=30",
        " 9=5\n",
        "  DCQCN\n",
        "tx_window=on",
        "slow_restart=off",
    ] {
        assert!(changed.contains(news), "{news}: {changed}");
    }
    assert!(!changed.contains("0-7=0"), "{changed}");
}

#[test]
fn a_glance_costs_few_firmware_commands() {
    let shell = Shell::on("dual-port,cards=1");
    let host = roce_host::Host::simulated(shell.sim.files().parent().unwrap()).unwrap();
    let commands = || host.simulation().unwrap().stats().unwrap().commands;
    let before = commands();
    host.glance(&roce_host::Selection::of(["ens1f0np0"]))
        .unwrap();
    assert!(commands() - before <= 36, "{}", commands() - before);
}

#[test]
fn ordinary_states_are_told_in_plain_words() {
    let output = Shell::on("unprivileged").ok("show --all");
    assert!(
        output.contains("needs root") && !output.contains("os error"),
        "{output}"
    );
    let shell = Shell::on("cards=1");
    std::fs::remove_dir_all(shell.sim.files().join("etc/ucx")).unwrap();
    let output = shell.ok("apply --set dscp=40");
    assert!(output.contains("ucx.tos: UCX is not installed"), "{output}");
}

#[test]
fn one_port_of_a_card_is_exported_for_any_port() {
    let shell = Shell::on("dual-port,cards=1");
    shell.ok("apply lossless -d ens1f0np0");
    let profile = shell.ok("profile export -d ens1f0np0");
    assert!(
        profile.contains("pfc = [3]") && !profile.contains("[[port]]") && !profile.contains("nccl"),
        "{profile}"
    );
}

#[test]
fn bookkeeping_alone_is_shown_under_its_setting() {
    let shell = Shell::on("stale-driver,cards=1");
    let before = shell.state();
    let plan = shell.exits(1, "diff --set trust=pcp --json");
    assert!(
        plan.contains(r#""key": "trust""#) && plan.contains("pcp (the driver's table differs)"),
        "{plan}"
    );
    assert!(
        shell
            .ok("apply --set trust=pcp --confirm 1m")
            .contains("1 change")
    );
    shell.ok("confirm");
    shell.ok("diff");
    let undone = shell.ok("rollback --json");
    assert_eq!(shell.state(), before);
    for output in [
        plan,
        undone,
        shell.ok("apply lossless --json"),
        shell.ok("history --json"),
    ] {
        assert!(!output.contains("driver_dscp_table"), "{output}");
    }
}

#[test]
fn two_snapshots_are_compared() {
    let shell = Shell::on("vfs=1");
    shell.ok("snapshot before");
    shell.ok("apply lossless --set mtu=9000 -d ens2np0");
    shell.ok("snapshot -o after.json");
    shell.ok("diff before before");
    shell.ok("diff before after.json -d ens1np0");
    let report = shell.exits(1, "diff before after.json -d mlx5_1 --json 2>/dev/null");
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    assert_eq!(report["matches"], false);
    let steps = report["steps"].as_array().unwrap();
    let mtu = steps.iter().find(|step| step["key"] == "mtu").unwrap();
    assert_eq!([&mtu["old"], &mtu["new"]], [1500, 9000]);
    assert!(steps.iter().any(|step| step["key"] == "tos"));
    assert!(
        steps
            .iter()
            .all(|step| roce_host::settings::is_public(step["key"].as_str().unwrap()))
    );
    shell.refuses("diff before after.json -d eth9", "eth9");
    shell.refuses("diff before lossless", "lossless");

    shell.ok("snapshot -d ens1np0 -o one.json");
    shell.refuses(
        "diff one.json after.json",
        "ens2np0, mlx5_1: only the second snapshot has it",
    );
    shell.ok("snapshot --vfs -o vfs.json");
    shell.ok("diff after.json vfs.json");
    shell.exits(2, "diff after.json vfs.json --vfs");
}

#[test]
fn snapshots_of_two_hosts_are_compared_slot_by_slot() {
    let shell = Shell::on("cards=1");
    shell.ok("snapshot -o own.json");
    for (name, layout, status, told) in [
        ("twin", "hostname=twin", 0, "not the same card"),
        ("ofed", "ofed", 1, "unsupported"),
        ("locked", "lockdown", 2, "unreadable in the second snapshot"),
    ] {
        shell.ok(&format!("--sim {name} sim create cards=1,{layout}"));
        shell.ok(&format!("--sim {name} snapshot -o {name}.json"));
        let output = shell.exits(status, &format!("diff own.json {name}.json"));
        assert!(output.contains(told), "{output}");
    }
}
