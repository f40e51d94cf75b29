//! The way back holds whatever happens to the command, its terminal or the disk.

use mlxreg_sys::reg::roce_accl;
use roce_sim::Fault;

use crate::everywhere::{Scenario, assert_lossless};
use crate::guest::Guest;
use crate::rig::{Emulated, Rig, assert_has, wait_until};

pub fn all<R: Emulated>() -> [Scenario<R>; 4] {
    [
        (
            "a terminal that stalls",
            a_stalled_terminal_holds_nothing_up,
        ),
        ("Ctrl-Z", a_stopped_command_is_woken_and_undone),
        ("a full output file", a_failure_to_print_is_no_refusal),
        (
            "an undo that falls short",
            an_incomplete_undo_is_shown_until_it_is_resolved,
        ),
    ]
}

pub const IN_A_GUEST: [Scenario<Guest>; 3] = [
    (
        "a disk that turns read-only",
        a_read_only_disk_stops_no_undo,
    ),
    ("a disk that fills up", a_full_disk_stops_no_undo),
    ("live queue pairs", a_plan_counts_real_queue_pairs),
];

fn until_undone(rig: &impl Rig, id: u32) {
    wait_until("the change is undone", || {
        rig.sh(&format!("roce-host history {id}"))
            .stdout
            .contains("  undone: ")
    });
}

fn a_stalled_terminal_holds_nothing_up<R: Emulated>(rig: &R) {
    let before = rig.state();
    let reader = "until [ -e $WORK/read ]; do sleep 0.1; done; cat >$WORK/log";
    rig.ok(&format!(
        "({{ roce-host apply lossless --confirm 2s --verify 'seq 100000; false'; echo exit $?; }} 2>&1 | ({reader})) >/dev/null 2>&1 &"
    ));
    until_undone(rig, 1);
    assert_eq!(rig.state(), before);
    rig.ok("roce-host apply lossless && touch $WORK/read");
    wait_until("the command ends", || {
        rig.sh("grep 'exit [0-9]' $WORK/log").status == 0
    });
    rig.ok("grep 'The change was undone.$' $WORK/log && grep 'exit 3$' $WORK/log");
}

fn a_stopped_command_is_woken_and_undone<R: Emulated>(rig: &R) {
    let before = rig.state();
    rig.inject(Fault::LinkStaysDown);
    rig.ok("(sh -c 'echo $$ >$WORK/pid; exec roce-host apply lossless --confirm 2s' >$WORK/log 2>&1; echo exit $? >>$WORK/log) >/dev/null 2>&1 &");
    let log = || rig.sh("cat $WORK/log").stdout;
    wait_until("the change waits", || {
        log().contains("waiting for the link")
    });
    rig.ok("kill -STOP $(cat $WORK/pid)");
    rig.heal();
    wait_until("the command ends", || log().contains("exit "));
    assert_has(
        &log(),
        "it stalled for longer than its confirm time\nThe change was undone.\nexit 3",
    );
    assert_eq!(rig.state(), before);
}

fn a_failure_to_print_is_no_refusal<R: Emulated>(rig: &R) {
    for command in [
        "apply lossless",
        "snapshot mine",
        "doroce --uninstall",
        "rollback --json",
    ] {
        assert_has(
            &rig.ok(&format!("roce-host {command} >/dev/full")),
            "No space left on device",
        );
    }
    assert_lossless(rig);
    rig.expect(2, "roce-host show >/dev/full");
}

fn an_incomplete_undo_is_shown_until_it_is_resolved<R: Emulated>(rig: &R) {
    rig.ok("roce-host apply --set accl.slow_restart=off");
    rig.inject(Fault::RefuseWrites(roce_accl::LAYOUT.id));
    rig.expect(4, "roce-host rollback");
    rig.heal();
    let left = "accl.slow_restart should be on but is off";
    for (status, command) in [
        (0, "show"),
        (0, "apply --set mtu=4200"),
        (1, "diff"),
        (1, "diff --set mtu=4200"),
    ] {
        assert_has(&rig.expect(status, &format!("roce-host {command}")), left);
    }
    rig.ok("roce-host show --json | grep -q '\"found\": \"off\"'");
    assert_has(
        &rig.ok("roce-host rollback 1 --dry-run"),
        "accl.slow_restart  off  ->  on",
    );
    assert!(
        !rig.ok("roce-host rollback 1 && roce-host diff")
            .contains("warning")
    );
}

const STATE: &str = "/var/lib/roce-host";
/// The disk is busy for a moment while a new timer looks at the lock.
const READ_ONLY: &str =
    "timeout 4 sh -c 'until mount -o remount,ro /var/lib/roce-host; do sleep 0.1; done'";

fn a_read_only_disk_stops_no_undo(guest: &Guest) {
    let before = guest.state();
    guest.ok(&format!("mkdir -p {STATE} && mount -t tmpfs none {STATE}"));
    guest.ok(&format!(
        "roce-host apply lossless --confirm 5s && {READ_ONLY}"
    ));
    until_undone(guest, 1);
    assert_eq!(guest.state(), before);

    guest.ok(&format!(
        "mount -o remount,rw {STATE} && roce-host apply lossless --confirm 1h"
    ));
    guest.ok(READ_ONLY);
    guest.expect(2, "roce-host confirm");
    guest.ok(&format!(
        "roce-host rollback && mount -o remount,rw {STATE}"
    ));
    assert_has(&guest.expect(2, "roce-host confirm"), "too late");
    assert_eq!(guest.state(), before);
    guest.ok(&format!("umount -l {STATE}"));
}

fn a_full_disk_stops_no_undo(guest: &Guest) {
    guest.ok(&format!(
        "mkdir -p {STATE} && mount -t tmpfs -o size=1m none {STATE}"
    ));
    guest.ok("roce-host apply --set mtu=4200");
    let before = guest.state();
    guest.ok("roce-host apply lossless");
    guest.expect(1, &format!("cat /dev/zero >{STATE}/filler"));
    assert_has(
        &guest.expect(4, "roce-host rollback"),
        "Not put back:\n  host: saved settings should be as before",
    );
    assert_eq!(guest.state(), before);
    guest.ok(&format!(
        "rm {STATE}/filler && roce-host rollback 2 && roce-host diff && umount {STATE}"
    ));
}

fn a_plan_counts_real_queue_pairs(guest: &Guest) {
    let plan = || guest.ok("roce-host apply lossless --dry-run");
    assert_has(&plan(), "drops the link (0 live queue pairs)");
    guest.ok(
        "ibv_rc_pingpong -d mlx5_0 -g 0 -e >/dev/null 2>&1 & echo $! >$WORK/pids
        until ss -ltn | grep -q :18515; do sleep 0.1; done
        ibv_rc_pingpong -d mlx5_0 -g 0 -e 127.0.0.1 >/dev/null 2>&1 & echo $! >>$WORK/pids",
    );
    wait_until("both are connected", || {
        guest
            .ok("rdma res show qp")
            .matches("type RC state RTS")
            .count()
            == 2
    });
    assert_has(&plan(), "drops the link (2 live queue pairs)");
    guest.ok("kill $(cat $WORK/pids)");
    wait_until("both have ended", || {
        !guest.ok("rdma res show qp").contains("type RC")
    });
}
