//! The traps of OFED's driver, on that driver. `ROCE_LAB_MODULES` names the folder of its modules,
//! built for the lab's Linux 6.1. The last test is of their counterparts in the stock driver.

use std::path::Path;

use roce_lab::{Kernel, Options};
use roce_sim::Quirk;

use crate::guest::Guest;
use crate::rig::{BINARY, Rig, assert_has, wait_until};

const FOLDERS: &str = "ls /sys/kernel/config/rdma_cm";
const RULES: &str = "/sys/class/infiniband/mlx5_0/tc/1/traffic_class";

fn boot(options: Options, route: &'static str) -> Guest {
    let modules = std::env::var_os("ROCE_LAB_MODULES").expect("the folder of OFED's modules");
    let options = Options {
        kernel: Kernel::V6_1,
        modules: Some(modules.into()),
        ..options
    };
    let guest = Guest::boot(options, route);
    guest.ok("ls /sys/class/net/*/ecn");
    guest
}

/// Applies and rolls back, which must leave no trace.
#[track_caller]
fn round_trip(guest: &Guest, arguments: &str, between: impl FnOnce()) {
    let before = guest.state();
    guest.ok(&format!("roce-host apply {arguments}"));
    between();
    guest.ok("roce-host rollback");
    assert_eq!(guest.state(), before, "{arguments}");
}

#[track_caller]
fn is_refused(guest: &Guest, arguments: &str, why: &str) {
    let before = guest.counts();
    assert_has(
        &guest.expect(2, &format!("roce-host apply {arguments}")),
        why,
    );
    assert_eq!(guest.counts(), before, "{arguments}");
}

#[test]
#[ignore = "boots QEMU, and needs OFED's modules in ROCE_LAB_MODULES"]
fn each_setting_works_both_ways_or_is_refused() {
    let options = Options {
        nics: 2,
        ..Options::default()
    };
    let guest = boot(options, "gateway");
    every_interruption_is_told(&guest);
    mqprio_keeps_its_map(&guest);
    one_class_has_the_whole_share(&guest);
    large_values(&guest);
    rules(&guest);
    no_folder_stays(&guest);
    a_bond_keeps_its_carrier(&guest);
}

fn carrier_losses(guest: &Guest, netdev: &str) -> usize {
    let count = guest.ok(&format!("cat /sys/class/net/{netdev}/carrier_down_count"));
    count.trim().parse().unwrap()
}

fn every_interruption_is_told(guest: &Guest) {
    for (command, expected) in [
        ("apply -d eth0 lossy", 1),
        ("apply -d eth0 --set dscp_map.10=3", 0),
        ("rollback", 0),
        ("rollback", 1),
        ("apply -d eth0 lossless --set mtu=9000", 3),
        ("rollback", 3),
    ] {
        let before = carrier_losses(guest, "eth0");
        let plan = guest.ok(&format!("roce-host {command}"));
        let told = plan.matches("interrupts the interface").count()
            + plan.matches("drops the link").count();
        let seen = carrier_losses(guest, "eth0") - before;
        assert_eq!((told, seen), (expected, expected), "{command}\n{plan}");
    }
}

fn mqprio_keeps_its_map(guest: &Guest) {
    for classes in [
        "num_tc 4 map 0 0 1 1 2 2 3 3 hw 1",
        "num_tc 1 map 0 queues 1@0 hw 1 mode channel",
    ] {
        guest.ok(&format!("tc qdisc add dev eth0 root mqprio {classes}"));
        is_refused(guest, "-d eth0 --set trust=dscp", "mqprio");
        guest.ok("tc qdisc del dev eth0 root");
    }
    let before = guest.state();
    guest.ok("roce-host apply -d eth0 --set trust=dscp");
    guest.ok("tc qdisc add dev eth0 root mqprio num_tc 8 map 7 6 5 4 3 2 1 0 hw 1");
    assert_has(&guest.expect(4, "roce-host rollback"), "mqprio");
    assert_has(&guest.ok("tc qdisc show dev eth0"), "map 7 6 5 4 3 2 1 0");
    guest.ok("tc qdisc del dev eth0 root && roce-host rollback");
    assert_eq!(guest.state(), before);
}

fn one_class_has_the_whole_share(guest: &Guest) {
    for (algorithms, weights, misreported) in [
        (
            "ets,ets,ets,ets,ets,ets",
            "0,0,0,100,0,0",
            "0:20 1:20 2:20 3:100 4:20 5:20",
        ),
        (
            "ets,ets,strict,strict,strict,strict",
            "0,100,0,0,0,0",
            "0:100 1:100",
        ),
        (
            "ets,ets,strict,strict,strict,strict",
            "100,0,0,0,0,0",
            "0:100 1:100",
        ),
    ] {
        let set =
            format!("-d eth0 --set ets.algorithms={algorithms},strict,strict --set ets.weights=");
        round_trip(guest, &format!("{set}{weights},0,0"), || {
            assert_has(&guest.ok("dcb ets show dev eth0 tc-bw"), misreported);
            round_trip(guest, &format!("{set}40,60,0,0,0,0,0,0"), || {});
        });
    }
}

fn large_values(guest: &Guest) {
    round_trip(guest, "-d eth0 --set dcqcn.byte_reset=3000000000", || {
        assert_eq!(
            guest.ok("cat /sys/class/net/eth0/ecn/roce_rp/rpg_byte_reset"),
            "-1294967296\n"
        );
        let debugfs = guest.ok(
            "head -c 11 /sys/kernel/debug/mlx5/0000:01:00.0/cc_params/rp_byte_reset | tr '\\0' @",
        );
        assert_eq!(debugfs, "-129496729@");
    });
    is_refused(
        guest,
        "-d eth0 --set rate_limit_mbps=300000,0,0,0,0,0,0,0",
        "above 255000",
    );
}

fn rules(guest: &Guest) {
    let address = "fd00:1111:2222:3333:4444:5555:6666";
    let rule = |n: usize| format!("255,src_ip6={address}:7777,dst_ip6={address}:{}", 1000 + n);
    let profile = |count| {
        let rules = Vec::from_iter((0..count).map(rule));
        guest.ok(&format!(
            "printf 'traffic_class = 106\\ntraffic_class_rules = {rules:?}' >$WORK/rules.toml"
        ));
        "-d eth0 $WORK/rules.toml"
    };
    let listed = || guest.ok(&format!("cat {RULES}")).lines().count();
    round_trip(guest, profile(37), || assert_eq!(listed(), 38));
    assert_eq!(listed(), 0);
    is_refused(guest, profile(38), "could not list");
    is_refused(
        guest,
        "-d eth0 --set traffic_class_rules=8,dst_ip=0.0.0.0/0",
        "takes /0 for /32",
    );

    (0..40).for_each(|n| drop(guest.ok(&format!("echo {} >{RULES}", rule(n)))));
    is_refused(
        guest,
        "-d eth0 --set traffic_class_rules=8,src_ip=10.0.0.1",
        "one page",
    );
    round_trip(guest, "-d eth0 --set tos=106", || {});
}

fn no_folder_stays(guest: &Guest) {
    let disturbed = |signal: &str, call: &str| {
        let folder = "/sys/kernel/config/rdma_cm/mlx5_0";
        let strace = format!("strace -o /dev/null -P {folder} -e inject={call}:signal={signal}");
        assert!(guest.sh(&format!("{strace} roce-host show")).status > 128);
        guest.ok(FOLDERS)
    };
    for signal in ["INT", "TERM", "HUP"] {
        assert_eq!(disturbed(signal, "mkdir"), "", "{signal}");
    }
    assert_eq!(disturbed("KILL", "rmdir"), "mlx5_0\n");
    assert_eq!(
        guest.ok(&format!("roce-host show -d eth1 >/dev/null; {FOLDERS}")),
        ""
    );

    assert_eq!(disturbed("KILL", "rmdir"), "mlx5_0\n");
    guest.ok("cd /sys/kernel/config/rdma_cm && rmdir mlx5_0 && mkdir mlx5_0 && roce-host show");
    guest.ok("rmdir /sys/kernel/config/rdma_cm/mlx5_0");
}

fn a_bond_keeps_its_carrier(guest: &Guest) {
    guest.ok(
        "modprobe bonding max_bonds=0 && ip link add bond0 type bond mode active-backup miimon 10
        for port in eth0 eth1; do ip link set $port down && ip link set $port master bond0; done
        ip link set bond0 up",
    );
    wait_until("both members are up", || {
        guest.ok("cat /sys/class/net/eth*/bonding_slave/mii_status") == "up\nup\n"
    });
    let losses = || ["bond0", "eth0", "eth1"].map(|netdev| carrier_losses(guest, netdev));
    let [bond, first, second] = losses();
    guest.ok("roce-host apply -d bond0 lossy --set mtu=9000 && roce-host rollback");
    assert_eq!(losses(), [bond, first + 4, second + 4]);
}

#[test]
#[ignore = "boots QEMU, and needs OFED's modules in ROCE_LAB_MODULES"]
fn what_cannot_be_read_or_is_missing_is_refused() {
    let options = Options {
        lockdown: true,
        quirks: vec![Quirk::CnpPriorityMode, Quirk::FourClasses],
        ..Options::default()
    };
    let guest = boot(options, "none");
    is_refused(&guest, "--set cnp.priority=5", "cannot be read");
    assert_has(
        &guest.ok("dcb ets show dev eth0"),
        "prio-tc 0:1 1:0 2:2 3:3 4:0 5:0 6:0 7:0",
    );
    is_refused(
        &guest,
        "--set ets.classes=0,0,0,3,0,0,6,0",
        "has 4 traffic classes",
    );
    is_refused(
        &guest,
        "--set rate_limit_mbps=0,0,0,0,100,0,0,0",
        "has 4 traffic classes",
    );
    let strict = "strict,strict,strict,strict,strict";
    let weights = "--set ets.weights=0,100,0,0,0,0,0,0";
    is_refused(
        &guest,
        &format!("--set ets.algorithms=ets,ets,strict,{strict} {weights}"),
        "only registers tell",
    );
    round_trip(
        &guest,
        &format!("lossless --set ets.algorithms=ets,ets,ets,{strict} {weights}"),
        || {},
    );
}

#[test]
#[ignore = "boots QEMU, and needs OFED's modules in ROCE_LAB_MODULES and a built roce-agent"]
fn the_agent_makes_good_every_reload() {
    let options = Options {
        systemd: true,
        ..Options::default()
    };
    let guest = boot(options, "gateway");
    let agent = Path::new(BINARY).with_file_name("roce-agent");
    guest.lab.copy(agent, "/usr/local/bin/roce-agent").unwrap();
    guest.ok("roce-host apply lossless && systemd-run -u agent roce-agent");
    let log = || guest.ok("journalctl -b -o short-monotonic -u agent");
    let reapplies = || log().matches("reapply) is in force").count();
    wait_until("the agent has looked", || {
        guest.sh("ls /run/roce-host/agent.json").status == 0
    });
    // The agent has a folder for as long as it reads a ToS.
    let unload = "until modprobe -r rdma_ucm rdma_cm; do sleep 0.1; done";
    for (what, resets_firmware, action) in [
        ("rdma_cm", false, format!("{unload}; modprobe rdma_cm")),
        (
            "all modules",
            false,
            format!("{unload}; /run/lab/drivers unload; /run/lab/drivers load"),
        ),
        // A suspend takes the driver the way of a firmware reset, which keeps the netdev.
        (
            "firmware",
            true,
            "echo devices >/sys/power/pm_test; echo freeze >/sys/power/state".into(),
        ),
    ] {
        let (before, index) = (reapplies(), guest.ok("cat /sys/class/net/en*/ifindex"));
        if resets_firmware {
            guest.cards(|card| card.reset());
        }
        guest.ok(&action);
        wait_until(what, || reapplies() > before);
        wait_until(what, || guest.sh("roce-host diff").status == 0);
        assert!(!resets_firmware || guest.ok("cat /sys/class/net/en*/ifindex") == index);
    }
    let log = log();
    assert!(!log.contains("undone"), "{log}");
}

#[test]
#[ignore = "boots QEMU"]
fn the_stock_driver_takes_wide_rates_and_cuts_large_numbers() {
    let options = Options {
        quirks: vec![Quirk::WideRates],
        ..Options::default()
    };
    let guest = Guest::boot(options, "gateway");
    round_trip(
        &guest,
        "--set rate_limit_mbps=300000,30100,0,0,0,0,0,0",
        || {
            let rates = guest.cards(|card| card.ports[0].settings.classes.map(|class| class.rate));
            assert_eq!(rates[0][..2], [3000, 301]);
        },
    );
    round_trip(&guest, "--set dcqcn.byte_reset=2147483647", || {});
    is_refused(&guest, "--set dcqcn.byte_reset=3000000000", "2147483647");
    let before = carrier_losses(&guest, "eth0");
    let plan = guest.ok("roce-host apply lossy --set mtu=9000");
    let told = plan.matches("interrupts the interface").count();
    assert_eq!((told, carrier_losses(&guest, "eth0") - before), (1, 1));
}
