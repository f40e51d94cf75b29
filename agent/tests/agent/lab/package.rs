//! From installing to removing, on one card.

use roce_lab::{Lab, Shutdown};

use super::{MANAGER, RENAMED, guest, log, logged_at, time_the_agent, until};

const PORT: &str =
    "org.rocehost.Agent1 /org/rocehost/Agent1/port/0000_01_00_0 org.rocehost.Agent1.Port";
const AS_USER: &str = "setpriv --reuid=user --regid=user --init-groups";

fn call(method: &str) -> String {
    format!("busctl --timeout=300 call {MANAGER} {method}")
}

fn pfc(lab: &Lab) -> u8 {
    lab.card(0, |card| card.ports[0].settings.flow.pfc())
}

#[test]
#[ignore = "boots QEMU twice, and needs the package's path in ROCE_HOST_DEB"]
fn the_package_keeps_its_promises() {
    let mut lab = guest(1);
    installing_changes_no_nic(&lab);
    anyone_reads_and_only_some_change(&lab);
    a_raw_write_is_signalled(&lab);
    settings_return_after_a_reload(&lab);
    a_reload_that_the_agent_missed_is_made_good(&lab);
    killing_the_agent_still_ends_in_rollback(&lab);
    a_reboot_keeps_only_what_was_confirmed(&mut lab);
    removing_keeps_baselines(&lab);
}

fn installing_changes_no_nic(lab: &Lab) {
    let before = lab.statistics(0, 0);
    lab.ok(
        "mkdir /etc/roce-host && cd /etc/roce-host && echo 'poll = \"5s\"
        metrics_file = \"/var/lib/prometheus/roce.prom\"' >agent.toml
        install -do user /var/lib/prometheus && dpkg -i /root/roce-host.deb",
    );
    let status = lab.ok("systemctl show -P StatusText roce-agent");
    assert_eq!(status, "1 port; nothing is saved\n", "{}", log(lab));
    assert_eq!((lab.statistics(0, 0) - before).writes, 0);
    lab.ok("grep -q roce_host_info /var/lib/prometheus/roce.prom");
    let rating = lab.ok("systemd-analyze security --threshold=35 roce-agent");
    println!("{}", rating.lines().last().unwrap());
}

fn anyone_reads_and_only_some_change(lab: &Lab) {
    let read = lab.ok(&format!(
        "{AS_USER} busctl get-property {PORT} Name RdmaDevice Unreadable"
    ));
    assert_eq!(read, "s \"enp1s0np0\"\ns \"rocep1s0\"\na{ss} 0\n");
    let long = format!("Plan 'sa{{sv}}' 'mtu=9000 #{}' 0", "x".repeat(5000));
    lab.ok(&call(&long));
    for (line, cause) in [
        (call(&long), "over the limit"),
        (
            format!("busctl set-property {PORT} Name s x"),
            "Access denied",
        ),
    ] {
        let refused = lab.run(&format!("{AS_USER} {line}"));
        assert!(refused.stderr.contains(cause), "{refused:?}");
    }
    lab.ok("systemctl start polkit");
    lab.ok(&format!("{AS_USER} {}", call("Plan 'sa{sv}' lossless 0")));
    let before = lab.statistics(0, 0);
    for method in [
        "Apply 'sa{sv}' lossless 0",
        "Restore 'sa{sv}' original 0",
        "SaveBaseline 'sa{sv}' mine 0",
        "Reapply",
        "Forget 'asa{sv}' 0 0",
        "Confirm",
        "Rollback",
        "ConfirmChange t 1",
        "RollbackChange t 1",
    ] {
        let refused = lab.run(&format!("{AS_USER} {}", call(method)));
        assert!(refused.stderr.contains("polkit's consent"), "{refused:?}");
    }
    assert_eq!((lab.statistics(0, 0) - before).writes, 0);

    lab.ok(r#"echo 'polkit.addRule(function (action, subject) {
            if (action.id == "org.rocehost.agent1.change" && subject.user == "user")
                return polkit.Result.YES;
        });' >/etc/polkit-1/rules.d/roce.rules && systemctl restart polkit"#);
    lab.ok(&format!("{AS_USER} {}", call("Apply 'sa{sv}' lossless 0")));
    assert_eq!(pfc(lab), 0x08);
    lab.ok("grep -q NCCL_IB_TC=106 /etc/nccl.conf && roce-host diff lossless");
    until(
        lab,
        "journalctl -u roce-agent | grep -q 'Apply by user (uid 1000, pid'",
    );
}

fn a_raw_write_is_signalled(lab: &Lab) {
    lab.ok("busctl monitor --match member=PropertiesChanged >/root/signals 2>&1 &");
    until(lab, "grep -q Monitoring /root/signals");
    lab.ok("mstreg -d 01:00.0 -y --reg_name ROCE_ACCL --set roce_slow_restart_en=1");
    until(lab, "grep -q '\"drifted\"' /root/signals");
    let drift = lab.ok(&format!("busctl get-property {PORT} Drift"));
    let expected = r#"a(ssssb) 1 "enp1s0np0" "accl.slow_restart" "on" "off" false"#;
    assert_eq!(drift.trim(), expected);
    lab.ok(&call("Reapply"));
}

fn settings_return_after_a_reload(lab: &Lab) {
    time_the_agent(lab, "a driver reload", RENAMED, || {
        lab.reload_driver().unwrap()
    });
    time_the_agent(lab, "rdma_cm alone", "add +/module/rdma_cm", || {
        lab.ok("if [ -d /sys/module/rdma_ucm ]; then rmmod rdma_ucm; fi; rmmod rdma_cm && modprobe rdma_cm");
    });
    assert!(!log(lab).contains("bringing back"), "{}", log(lab));
}

fn a_reload_that_the_agent_missed_is_made_good(lab: &Lab) {
    let before = lab.statistics(0, 0);
    lab.ok("systemctl stop roce-agent && rmmod mlx5_ib && modprobe mlx5_ib && udevadm settle");
    assert_eq!(lab.run("roce-host diff").status, 1);
    lab.ok("systemctl start roce-agent && roce-host diff");
    let started = lab.ok("systemctl show -P ExecMainStartTimestampMonotonic roce-agent");
    let taken =
        logged_at(lab, "reapply) is in force") - started.trim().parse::<f64>().unwrap() / 1e6;
    println!(
        "a missed reload of mlx5_ib: the settings were in force {taken:.2} s after the agent's start"
    );
    assert_eq!((lab.statistics(0, 0) - before).link_drops, 0);
}

fn killing_the_agent_still_ends_in_rollback(lab: &Lab) {
    let apply = call("Apply 'sa{sv}' 'pfc = [4]' 1 ConfirmUSec t 8000000");
    // Stopped as well, so that no new agent does the timer's work.
    lab.ok(&format!(
        "{apply} && kill -9 $(systemctl show -P MainPID roce-agent) && systemctl stop roce-agent"
    ));
    let expired = "$(grep -l 'not confirmed in time' /var/lib/roce-host/journal/*)";
    until(lab, &format!("grep -q '\"undone\"' {expired} /dev/null"));
    assert_eq!(pfc(lab), 0x08);
    lab.ok("systemctl start roce-agent");
}

fn a_reboot_keeps_only_what_was_confirmed(lab: &mut Lab) {
    lab.ok(&call(
        "Apply 'sa{sv}' '' 2 Set as 2 pfc=5 tos=162 ConfirmUSec t 3600000000",
    ));
    assert_eq!(pfc(lab), 0x20);
    lab.ok("grep -q NCCL_IB_TC=162 /etc/nccl.conf");
    // The boot unit has to manage alone.
    lab.ok("systemctl disable roce-agent && systemctl add-wants multi-user.target network-online.target && sync");
    lab.reboot(Shutdown::PowerCut).unwrap();
    until(lab, "systemctl -q is-active network-online.target");
    assert_eq!(pfc(lab), 0x08, "{}", log(lab));
    lab.ok("grep -q NCCL_IB_TC=106 /etc/nccl.conf && roce-host diff lossless");
    let times =
        lab.ok("systemctl show -P ActiveEnterTimestampMonotonic roce-host network-online.target");
    let times: Vec<u64> = times
        .split_whitespace()
        .map(|time| time.parse().unwrap())
        .collect();
    assert!(0 < times[0] && times[0] <= times[1], "{times:?}");

    let before = lab.statistics(0, 0);
    lab.ok("systemctl start roce-agent");
    let saved = lab.ok(&format!("busctl get-property {PORT} SavedState"));
    assert_eq!(saved, "s \"matches\"\n");
    assert_eq!((lab.statistics(0, 0) - before).writes, 0);
}

fn removing_keeps_baselines(lab: &Lab) {
    lab.ok("dpkg --purge roce-host && ! systemctl is-active roce-agent");
    lab.ok("test -s /var/lib/roce-host/baselines/original.json");
    lab.ok("mstreg -d 01:00.0 -y --reg_name ROCE_ACCL --set roce_slow_restart_en=1");
    let before = lab.statistics(0, 0);
    assert!(
        lab.ok("dpkg -i /root/roce-host.deb")
            .contains("may have profiles to follow")
    );
    assert_eq!((lab.statistics(0, 0) - before).writes, 0);
    lab.ok("roce-host restore original && ! test -e /etc/nccl.conf");
    assert_eq!(pfc(lab), 0);
}
