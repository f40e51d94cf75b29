//! The scenarios on the real driver, and those that only the lab can run.

use roce_lab::{Kernel, Options, Shutdown};

use crate::everywhere::{self, INBOX_SETTINGS, Scenario, assert_lossless, run};
use crate::guest::Guest;
use crate::rig::{BINARY, Rig, assert_has, wait_until};
use crate::sim::Sim;
use crate::tools::Tool;
use crate::{bond, deadline, files, headroom, mishaps, vfs, witnesses};

fn the_simulator_keeps_step(guest: &Guest) {
    keeps_step(guest, Sim::new(1));
}

/// The same tools and the same change must leave the same firmware state under either driver.
pub fn keeps_step(guest: &Guest, sim: Sim) {
    let compare = |after: &dyn std::fmt::Debug| {
        let simulated = sim
            .host()
            .state()
            .unwrap()
            .settings
            .cards
            .into_values()
            .next()
            .unwrap();
        assert_eq!(
            guest.lab.card(0, |card| card.settings()),
            simulated,
            "after {after:?}"
        );
    };
    for tool in everywhere::mess()
        .into_iter()
        .filter(|tool| !matches!(tool, Tool::RawAccl(..) | Tool::RawSlot(..)))
    {
        guest.tool(&guest.ports[0], tool.clone());
        sim.tool(&sim.ports()[0], tool.clone());
        compare(&tool);
    }
    let settings = INBOX_SETTINGS
        .map(|setting| format!(" --set {setting}"))
        .concat();
    for line in [
        &format!("roce-host apply lossless{settings}"),
        "roce-host apply lossy --set trust=pcp",
        "roce-host restore original",
    ] {
        guest.ok(line);
        sim.ok(line);
        compare(&line);
    }
}

/// One more DCB query would pass the limit, so this shows that the kernel's notifications are heard.
fn few_firmware_commands(guest: &Guest) {
    // The model's own count leaves out the objects that a fresh driver makes in the background.
    let counts = || {
        let commands = guest.lab.card(0, |card| card.ports[0].statistics.commands);
        (commands, guest.lab.statistics(0, 0).config_accesses)
    };
    let before = counts();
    guest.ok("roce-host apply lossless");
    let after = counts();
    let cost = (after.0 - before.0, after.1 - before.1);
    // Nearly half of the accesses read the shared pools, for the baseline.
    assert!(cost.0 < 175 && cost.1 < 3200, "{cost:?}");
}

fn a_management_vlan_on_a_bond(guest: &Guest) {
    guest.ok("modprobe bonding max_bonds=0; ip link add bond0 type bond mode active-backup miimon 100
        for port in eth0 eth1; do ip link set $port down && ip link set $port master bond0; done; ip link set bond0 up
        ip link add link bond0 name bond0.100 type vlan id 100 && ip link set bond0.100 up
        ip address add 192.0.2.2/24 dev bond0.100 && ip route add default via 192.0.2.1
        ip address add 198.51.100.2/24 dev eth2 && ip address add 203.0.113.2/24 dev eth3
        ip route add default via 203.0.113.1 metric 900");
    let before = guest.state() + &guest.ok("cat /sys/class/net/bond0*/mtu");
    let pfc = || guest.cards(|card| card.ports[0].settings.flow.pfc_tx)[..4].to_vec();
    // sudo hides the connection from the command's own environment.
    let text = guest.ok("SSH_CONNECTION='198.51.100.9 50000 198.51.100.2 22' sh -c 'sudo roce-host apply lossless; exit $?'");
    assert_has(
        &text,
        "bond0: left out because it carries the default route",
    );
    assert_has(
        &text,
        "eth2: left out because it carries your SSH connection",
    );
    assert_eq!(pfc(), [0, 0, 0, 0x08]);
    guest.ok("roce-host apply lossless -d bond0 --set mtu=1400");
    assert_eq!(
        (pfc(), &*guest.ok("cat /sys/class/net/bond0*/mtu")),
        (vec![0x08, 0x08, 0, 0x08], "1400\n1400\n")
    );
    guest.ok("roce-host restore original");
    assert_eq!(
        guest.state() + &guest.ok("cat /sys/class/net/bond0*/mtu"),
        before
    );
    guest.ok("ip link delete bond0");
}

fn semaphores(guest: &Guest) {
    let held = || {
        guest.lab.gateway(0, 0, |gateway| {
            gateway.semaphore != 0 || gateway.mailbox_semaphore != 0
        })
    };
    wait_until("a process is killed with a semaphore held", || {
        guest.ok("(while :; do roce-host show --all & echo $! >$WORK/pid; wait; [ ! -e $WORK/stop ] || break; done; rm $WORK/stop) >/dev/null 2>&1 &");
        wait_until("a semaphore is held", held);
        guest.sh("touch $WORK/stop; kill -9 $(cat $WORK/pid); while [ -e $WORK/stop ]; do sleep 0.05; done");
        held()
    });
    guest.ok("roce-host apply lossless");
    assert_lossless(guest);

    guest
        .lab
        .gateway(0, 0, |gateway| gateway.mailbox_semaphore = 0x1234);
    assert_has(
        &guest.expect(2, "roce-host apply lossy"),
        "roce-host unlock -d 0000:01:00.0",
    );
    assert!(held());
    assert_has(&guest.ok("roce-host unlock -d eth0"), "Freed");
    guest.ok("roce-host apply lossy");
}

fn changes_race_mstreg(guest: &Guest) {
    let before = guest.state();
    guest.ok("(while [ ! -e $WORK/stop ]; do mstreg -d 01:00.0 --reg_id 0x4002 --reg_len 8 -i 0x0.0:32=0x10000 --get | grep '^0x00000004' || echo failed; done >$WORK/reads 2>&1; rm $WORK/stop) >/dev/null &");
    for _ in 0..10 {
        guest.ok("for i in $(seq 10); do for on in 1 0; do
            roce-host apply -d eth0 --once --set accl.tx_window=$on --set accl.ack_dscp=$((i * on)) | grep -q 'made and verified' || exit 1
        done; done");
    }
    let reads =
        guest.ok("touch $WORK/stop; while [ -e $WORK/stop ]; do sleep 0.1; done; cat $WORK/reads");
    assert!(
        reads.lines().count() > 2
            && reads
                .lines()
                .all(|line| line.trim() == "0x00000004 | 0x00000001"),
        "{reads}"
    );
    assert_eq!(guest.state(), before);
}

fn a_full_or_read_only_state_disk(guest: &Guest) {
    let (before, counts) = (guest.state(), guest.counts());
    for (options, cause) in [
        ("size=4k", "No space left on device"),
        ("ro", "Read-only file system"),
    ] {
        guest.ok(&format!(
            "mkdir -p /var/lib/roce-host && mount -t tmpfs -o {options} none /var/lib/roce-host"
        ));
        assert_has(&guest.expect(2, "roce-host apply lossless"), cause);
        guest.ok("umount /var/lib/roce-host");
    }
    assert_eq!((guest.counts(), guest.state()), (counts, before));
}

fn real_lldpad(guest: &Guest) {
    guest.ok("lldpad -p >/dev/null 2>&1 & echo $! >$WORK/pid");
    wait_until("lldpad listens", || {
        guest.sh("grep lldpad /proc/net/unix").status == 0
    });
    assert_has(
        &guest.expect(2, "roce-host apply lossless"),
        "lldpad is running",
    );
    guest.ok("kill $(cat $WORK/pid)");
    wait_until("lldpad has ended", || {
        guest.sh("grep lldpad /proc/net/unix").status == 1
    });
    guest.ok("roce-host apply lossless --dry-run");
}

fn without_root(guest: &Guest) {
    let user = "setpriv --reuid user --regid user --clear-groups";
    assert_has(&guest.ok(&format!("{user} roce-host show")), "root");
    assert_has(
        &guest.expect(2, &format!("{user} roce-host apply lossless")),
        "needs root",
    );
    let before = guest.state();
    let admin = format!(
        "{user} --inh-caps +net_admin --ambient-caps +net_admin roce-host --state-dir $WORK/state"
    );
    guest.ok(&format!(
        "install -d -o user $WORK/state && {admin} apply lossless"
    ));
    assert_lossless(guest);
    guest.ok(&format!("{admin} rollback"));
    assert_eq!(guest.state(), before);
}

/// It cannot be lifted, so this comes last.
fn lockdown(guest: &Guest) {
    let before = guest.state();
    guest.ok("echo integrity >/sys/kernel/security/lockdown");
    assert_has(&guest.ok("roce-host apply lossless"), "lockdown");
    assert_lossless(guest);
    assert_has(
        &guest.expect(2, "roce-host apply --set accl.tx_window=on"),
        "lockdown",
    );
    guest.ok("roce-host restore original");
    assert_eq!(guest.state(), before);

    // A reloaded driver lists every DSCP, and deleting an entry zeroes it in the card.
    let map = || guest.cards(|card| card.ports[0].settings.dscp_priority.clone());
    let factory = map();
    guest.ok("roce-host apply lossless");
    guest.lab.reload_driver().unwrap();
    guest.ok("roce-host reapply");
    assert_has(
        &guest.expect(4, "roce-host rollback"),
        "would erase the card's DSCP map",
    );
    guest.ok("roce-host apply lossless");
    assert_lossless(guest);
    assert_eq!(map(), factory);
}

pub const WITNESSES: [Scenario<Guest>; 3] = [
    (
        "the tools read what we wrote",
        witnesses::they_read_what_we_wrote,
    ),
    (
        "we read what the tools wrote",
        witnesses::we_read_what_they_wrote,
    ),
    ("the simulator keeps step", the_simulator_keeps_step),
];

fn whole_suite(options: Options, route: &'static str) -> Guest {
    let guest = Guest::boot(options, route);
    whole_suite_on(&guest);
    guest
}

pub fn whole_suite_on(guest: &Guest) {
    run(guest, &everywhere::all());
    run(guest, &mishaps::all());
}

pub fn old_kernel() -> Options {
    Options {
        kernel: Kernel::V6_1,
        ..Options::default()
    }
}

#[test]
#[ignore = "boots QEMU"]
fn newest_kernel() {
    let guest = whole_suite(Options::default(), "gateway");
    run(&guest, &WITNESSES);
    run(&guest, &files::IN_A_GUEST);
    run(
        &guest,
        &[
            ("few firmware commands", few_firmware_commands),
            ("semaphores", semaphores),
            ("the state disk", a_full_or_read_only_state_disk),
            ("without root", without_root),
            ("lldpad", real_lldpad),
            ("lockdown", lockdown),
        ],
    );
}

#[test]
#[ignore = "boots QEMU"]
fn debian_12_kernel() {
    let mut guest = whole_suite(old_kernel(), "gateway");
    guest.route = "tool";
    run(&guest, &[("through mstreg", everywhere::lossless_and_back)]);
    guest.route = "gateway";
    run(
        &guest,
        &[
            ("few firmware commands", few_firmware_commands),
            ("lockdown", lockdown),
        ],
    );
}

#[test]
#[ignore = "boots QEMU"]
fn eight_cards() {
    let guest = Guest::boot(
        Options {
            nics: 8,
            ..Options::default()
        },
        "gateway",
    );
    run(&guest, &everywhere::all()[..3]);
    run(
        &guest,
        &[("a management VLAN on a bond", a_management_vlan_on_a_bond)],
    );
}

#[test]
#[ignore = "boots QEMU"]
fn a_hardware_bond() {
    for options in [Options::default(), old_kernel()] {
        let dual_port = true;
        bond::all(&Guest::boot(
            Options {
                dual_port,
                ..options
            },
            "gateway",
        ));
    }
}

#[test]
#[ignore = "boots QEMU"]
fn headroom_on_a_slow_link() {
    let guest = Guest::boot(Options::default(), "gateway");
    headroom::beside_the_kernel_s_tools(&guest);
    headroom::in_any_order(&guest, headroom::SOME_ORDERS);
}

#[test]
#[ignore = "boots QEMU"]
fn virtual_functions() {
    for options in [Options::default(), old_kernel()] {
        vfs::all(&Guest::boot(Options { vfs: 2, ..options }, "gateway"));
    }
}

#[test]
#[ignore = "boots QEMU"]
fn rivals_and_power_cuts() {
    let mut guest = Guest::boot(Options::default(), "gateway");
    changes_race_mstreg(&guest);
    run(&guest, &deadline::all());
    run(&guest, &deadline::IN_A_GUEST);
    guest.reset();

    let before = guest.state();
    guest.ok("roce-host apply lossless --confirm 1h");
    guest.lab.reboot(Shutdown::PowerCut).unwrap();
    assert_has(
        &guest.ok("roce-host reapply"),
        "has now been undone: it was not confirmed in time",
    );
    assert_eq!(guest.state(), before);

    guest.ok("roce-host apply lossless");
    guest.lab.reboot(Shutdown::PowerCut).unwrap();
    guest.ok("roce-host reapply");
    assert_lossless(&guest);
}

/// These take too long for every commit.
mod thorough {
    use super::*;

    #[test]
    #[ignore = "boots QEMU twice"]
    fn headroom_in_every_order() {
        for options in [Options::default(), old_kernel()] {
            let guest = Guest::boot(options, "gateway");
            headroom::beside_the_kernel_s_tools(&guest);
            headroom::in_any_order(&guest, 0..24);
        }
    }

    #[test]
    #[ignore = "boots QEMU"]
    fn through_mstreg_on_the_newest_kernel() {
        whole_suite(Options::default(), "tool");
    }

    #[test]
    #[ignore = "boots QEMU"]
    fn through_mstreg_on_debian_12_s_kernel() {
        whole_suite(old_kernel(), "tool");
    }

    #[test]
    #[ignore = "boots QEMU, and builds the kernel's fwctl modules on first use"]
    fn through_fwctl() {
        const FWCTL_TAINT: u64 = 1 << 19;
        let guest = whole_suite(
            Options {
                fwctl: true,
                ..Options::default()
            },
            "fwctl",
        );
        let accesses = guest.lab.statistics(0, 0).config_accesses;
        guest.ok("roce-host apply lossy");
        assert_eq!(guest.lab.statistics(0, 0).config_accesses, accesses);
        assert_eq!(
            guest
                .ok("cat /proc/sys/kernel/tainted")
                .trim()
                .parse::<u64>()
                .unwrap()
                & FWCTL_TAINT,
            0
        );
    }

    #[test]
    #[ignore = "boots QEMU"]
    fn the_timer_outlives_its_login_session_under_systemd() {
        let guest = Guest::boot(
            Options {
                systemd: true,
                ..Options::default()
            },
            "gateway",
        );
        let before = guest.state();
        guest.ok("systemd-run --unit login sh -c 'roce-host apply lossless --confirm 15s && touch /tmp/applied; sleep 600'");
        wait_until("the change is made", || {
            guest.sh("test -e /tmp/applied").status == 0
        });
        guest.ok("systemctl kill --signal KILL login");
        assert_lossless(&guest);
        wait_until("it is undone", || {
            guest
                .ok("roce-host history")
                .contains("undone: it was not confirmed in time")
        });
        assert_eq!(guest.state(), before);

        guest.ok("printf '#!/bin/sh\necho no bus >&2; exit 1' >$WORK/systemd-run && chmod +x $WORK/systemd-run");
        let refused = guest.expect(2, "PATH=$WORK:$PATH roce-host apply lossless --confirm 1h");
        assert_has(&refused, "no bus");
        assert_eq!(guest.state(), before);

        let (inside, netdev) = ("ip netns exec lab", &guest.ports[0].netdev);
        guest.ok(&format!(
            "ip netns add lab && ip link set {netdev} netns lab
            systemd-run --wait --unit login2 {inside} roce-host apply -d {netdev} --set mtu=4200 --confirm 10s
            {inside} grep 4200 /sys/class/net/{netdev}/mtu"
        ));
        wait_until("it is undone in its own namespace", || {
            guest.ok(&format!("{inside} cat /sys/class/net/{netdev}/mtu")) == "1500\n"
        });
    }

    /// The suite for a physical port, with the guest standing in for a machine that has one.
    #[test]
    #[ignore = "boots QEMU"]
    fn the_suite_for_a_physical_port() {
        let guest = Guest::boot(Options::default(), "gateway");
        guest.lab.copy(BINARY, BINARY).unwrap();
        guest
            .lab
            .copy(std::env::current_exe().unwrap(), "/usr/local/bin/scenarios")
            .unwrap();
        let before = guest.state();
        let output = guest.lab.run_within(
            "ROCE_HOST_TEST_PORT=eth0 scenarios --ignored physical::",
            std::time::Duration::from_secs(3600),
        );
        assert!(
            output.status == 0 && output.stdout.contains("1 passed"),
            "{}",
            output.stdout
        );
        assert_eq!(guest.state(), before);
    }
}
