//! The scenarios in which firmware misbehaves or the process is stopped.

use mlxreg_sys::Register;
use mlxreg_sys::reg::{pfcc, qpts, roce_accl};
use roce_sim::Fault;

use crate::everywhere::{Scenario, assert_lossless};
use crate::rig::{Emulated, assert_has, wait_until};

pub fn all<R: Emulated>() -> [Scenario<R>; 4] {
    [
        ("refused and ignored writes", refused_and_ignored_writes),
        ("a link that does not return", a_link_that_does_not_return),
        (
            "SIGKILL in mid-change",
            a_killed_change_is_undone_by_the_next,
        ),
        ("Ctrl-C", an_interrupted_change_is_undone),
    ]
}

pub fn refused_and_ignored_writes<R: Emulated>(rig: &R) {
    let before = rig.state();
    for id in [qpts::LAYOUT.id, pfcc::LAYOUT.id, roce_accl::LAYOUT.id] {
        for fault in [Fault::RefuseWrites(id), Fault::IgnoreWrites(id)] {
            rig.inject(fault);
            assert_has(
                &rig.expect(3, "roce-host apply lossless"),
                "The change was undone.",
            );
            rig.heal();
            assert_eq!(rig.state(), before, "{fault:?}");
        }
    }
}

pub fn a_link_that_does_not_return<R: Emulated>(rig: &R) {
    let before = rig.state();
    rig.inject(Fault::LinkStaysDown);
    let text = rig.expect(4, "roce-host apply lossless --link-timeout 1500ms");
    rig.heal();
    for part in [
        "waiting for the link",
        "the link did not come back",
        "link should be up but is down",
    ] {
        assert_has(&text, part);
    }
    assert_eq!(rig.state(), before);
}

/// Signals a change while it waits for its links, and returns once it has ended.
fn signal_in_mid_change(rig: &impl Emulated, signal: &str) -> String {
    rig.inject(Fault::LinkStaysDown);
    rig.ok("(sh -c 'echo $$ >$WORK/pid; exec roce-host apply lossless' >$WORK/log 2>&1; echo exit $? >>$WORK/log) >/dev/null 2>&1 &");
    wait_until("the change waits", || {
        rig.sh("cat $WORK/log")
            .stdout
            .contains("waiting for the link")
    });
    assert_eq!(
        rig.register(&rig.ports()[0], Register::new(&pfcc::LAYOUT))
            .get(pfcc::PFCTX),
        0x08
    );
    assert_has(
        &rig.ok("roce-host show"),
        "change 1 (apply lossless) is running",
    );
    rig.ok(&format!("kill -{signal} $(cat $WORK/pid)"));
    rig.heal();
    wait_until("the change ends", || {
        rig.ok("cat $WORK/log").contains("exit ")
    });
    rig.ok("cat $WORK/log")
}

pub fn a_killed_change_is_undone_by_the_next<R: Emulated>(rig: &R) {
    let before = rig.state();
    assert_has(&signal_in_mid_change(rig, "KILL"), "exit 137");
    assert_has(
        &rig.ok("roce-host show"),
        "change 1 (apply lossless) was interrupted",
    );
    assert_has(
        &rig.ok("roce-host apply lossless"),
        "change 1 (apply lossless) has now been undone",
    );
    assert_lossless(rig);
    rig.ok("roce-host rollback");
    assert_eq!(rig.state(), before);
}

pub fn an_interrupted_change_is_undone<R: Emulated>(rig: &R) {
    let before = rig.state();
    assert_has(
        &signal_in_mid_change(rig, "INT"),
        "interrupted\nThe change was undone.\nexit 3",
    );
    assert_eq!(rig.state(), before);
}
