//! The scenarios that need no injected fault, and so can run on a physical port too.

use mlxreg_sys::Register;
use mlxreg_sys::reg::{pfcc, qpdpm, qpts, roce_accl};

use crate::rig::{Rig, assert_has, wait_until};
use crate::tools::Tool;

pub type Scenario<R> = (&'static str, fn(&R));

pub fn all<R: Rig>() -> [Scenario<R>; 7] {
    [
        ("from the starting state", lossless_and_back),
        ("from a host that other tools configured", after_other_tools),
        ("reading writes nothing", reading_writes_nothing),
        ("every inbox setting", every_inbox_setting),
        ("a stale driver", a_stale_driver_is_repaired),
        ("the user's own check", a_failed_check_rolls_back),
        (
            "the timer, with its caller killed",
            the_timer_outlives_its_caller,
        ),
    ]
}

pub fn run<R: Rig>(rig: &R, scenarios: &[Scenario<R>]) {
    for (name, scenario) in scenarios {
        let start = std::time::Instant::now();
        rig.reset();
        println!("{name} ...");
        scenario(rig);
        println!("{name}: passed in {:.0?}", start.elapsed());
    }
}

#[track_caller]
pub fn assert_lossless(rig: &impl Rig) {
    for port in rig.ports() {
        let flow = rig.register(port, Register::new(&pfcc::LAYOUT));
        assert_eq!(
            [pfcc::PFCTX, pfcc::PFCRX, pfcc::PPTX, pfcc::PPRX].map(|field| flow.get(field)),
            [0x08, 0x08, 0, 0]
        );
        assert_eq!(
            rig.register(port, Register::new(&qpts::LAYOUT))
                .get(qpts::TRUST_STATE),
            2
        );
        assert_eq!(
            rig.register(port, Register::new(&qpdpm::LAYOUT))
                .get(qpdpm::PRIO.at(26)),
            3
        );
    }
}

/// Runs a line, and checks each port's writes and link drops where the rig counts them.
#[track_caller]
fn costs(rig: &impl Rig, status: i32, line: &str, is_fine: fn(u64, u64) -> bool) -> String {
    let before = rig.counts();
    let text = rig.expect(status, line);
    for (before, after) in before
        .into_iter()
        .flatten()
        .zip(rig.counts().into_iter().flatten())
    {
        let (writes, drops) = (after.0 - before.0, after.1 - before.1);
        assert!(
            is_fine(writes, drops),
            "`{line}` made {writes} writes and {drops} link drops"
        );
    }
    text
}

fn round_trip(rig: &impl Rig, arguments: &str, check: impl Fn()) {
    let before = rig.state();
    rig.ok("roce-host snapshot -o $WORK/before.json $PORTS");
    costs(
        rig,
        0,
        &format!("roce-host apply {arguments} $PORTS"),
        |_, drops| drops <= 1,
    );
    check();
    let again = costs(
        rig,
        0,
        &format!("roce-host apply {arguments} $PORTS --json"),
        |writes, _| writes == 0,
    );
    assert_has(&again, "\"changed\": false");
    costs(rig, 0, "roce-host restore $WORK/before.json", |_, drops| {
        drops <= 1
    });
    assert_eq!(rig.state(), before);
}

pub fn lossless_and_back<R: Rig>(rig: &R) {
    round_trip(rig, "lossless", || {
        assert_lossless(rig);
        for port in rig.ports() {
            let options = rig.register(port, Register::new(&roce_accl::LAYOUT));
            assert!(
                roce_accl::OPTIONS[..3]
                    .iter()
                    .all(|&(value, _)| options.get(value) == 0)
            );
        }
        rig.ok("grep -x NCCL_IB_TC=106 $ROOT/etc/nccl.conf && roce-host diff");
    });
}

pub fn mess() -> [Tool; 12] {
    [
        Tool::Pause(false, false),
        Tool::Pfc(0x30),
        Tool::RawPfcRx(0x70),
        Tool::Mtu(4200),
        Tool::CmTos(160),
        Tool::RawAccl(1, true),
        // Leaves DSCP 26 hidden on priority 0, and lists only DSCP 40.
        Tool::AddDscp(26, 3),
        Tool::AddDscp(40, 4),
        Tool::DeleteDscp(26, 3),
        Tool::RawDscp(48, 2),
        Tool::RawSlot(15, false),
        Tool::RawAccl(0, true),
    ]
}

pub fn after_other_tools<R: Rig>(rig: &R) {
    for (index, port) in rig.ports().iter().enumerate() {
        // No two of the first four ports are alike, and `mstreg` is slow.
        let length = [12, 3, 5, 2].get(index).copied().unwrap_or(2);
        mess()
            .into_iter()
            .take(length)
            .for_each(|tool| rig.tool(port, tool));
    }
    rig.ok("printf '# site\\nNCCL_IB_TC=160\\nNCCL_DEBUG=WARN' >$ROOT/etc/nccl.conf");
    round_trip(rig, "lossless", || assert_lossless(rig));
}

pub fn reading_writes_nothing<R: Rig>(rig: &R) {
    let before = rig.state();
    for (status, command) in [
        (0, "show --all"),
        (0, "snapshot -o -"),
        (1, "diff lossless --set mtu=4321"),
        (0, "apply lossless --dry-run"),
    ] {
        costs(
            rig,
            status,
            &format!("roce-host {command} $PORTS"),
            |writes, _| writes == 0,
        );
    }
    assert_eq!(rig.state(), before);
}

pub const INBOX_SETTINGS: [&str; 18] = [
    "mtu=9000",
    "cable_length=30",
    "pfc_stall_ms=100",
    "roce_version=1",
    "dscp_map.10=4",
    "ets.classes=0,0,0,3,0,0,6,0",
    "ets.algorithms=ets,strict,strict,ets,strict,strict,strict,strict",
    "ets.weights=40,0,0,60,0,0,0,0",
    "rate_limit_mbps=0,0,0,0,0,0,1500,30000",
    "buffer.sizes=73728,184320,0,0,0,0,0,0",
    "buffer.map=0,0,0,1,0,0,0,0",
    "cnp.dscp=40",
    "cnp.priority=5",
    "dcqcn.ai_rate_mbps=10",
    "tcp_ecn=1",
    "accl.slow_restart_idle=on",
    "cc.slot.15=off",
    "cc.param.0.4=36",
];

pub fn every_inbox_setting<R: Rig>(rig: &R) {
    let settings = INBOX_SETTINGS
        .map(|setting| format!(" --set {setting}"))
        .concat();
    round_trip(rig, &format!("lossless{settings}"), || {
        // From buffers that are set by hand to others, and back.
        let configured = rig.state();
        rig.ok("roce-host apply lossless $PORTS --set priority=4 --set buffer.sizes=73728,0,165888,0,0,0,0,0 --set buffer.map=0,0,0,0,2,0,0,0");
        rig.ok("roce-host rollback");
        assert_eq!(rig.state(), configured);
    });
    let before = rig.state();
    rig.ok("roce-host apply --set dcbx=firmware $PORTS");
    assert_has(
        &rig.expect(2, "roce-host apply --set pfc=7 $PORTS"),
        "firmware's DCBX owns it",
    );
    rig.ok("roce-host rollback");
    assert_eq!(rig.state(), before);
}

pub fn a_stale_driver_is_repaired<R: Rig>(rig: &R) {
    let port = &rig.ports()[0];
    for (driver, card) in [("dscp", 1), ("pcp", 2)] {
        rig.ok(&format!("roce-host apply --set trust={driver} $PORTS"));
        rig.tool(port, Tool::RawTrust(card));
        assert_has(
            &rig.ok("roce-host show $PORTS"),
            &format!("the driver believes that trust is {driver}"),
        );
        rig.ok("roce-host apply lossless $PORTS");
        assert_lossless(rig);
        assert!(
            !rig.ok("roce-host show $PORTS")
                .contains("the driver believes")
        );
    }
}

pub fn a_failed_check_rolls_back<R: Rig>(rig: &R) {
    let before = rig.state();
    let text = rig.expect(3, "roce-host apply lossless $PORTS --verify 'grep NCCL_IB_TC=106 $ROOT/etc/nccl.conf && exit 7'");
    assert_has(&text, "the --verify command failed (exit status: 7)");
    assert_eq!(rig.state(), before);
}

pub fn the_timer_outlives_its_caller<R: Rig>(rig: &R) {
    let before = rig.state();
    // The caller has a session of its own, and kills all of it.
    let text = rig
        .sh("setsid -w sh -c 'roce-host apply lossless $PORTS --confirm 2s; kill -9 0'")
        .stdout;
    assert_has(&text, "Run `roce-host confirm` within 2s");
    wait_until("the change is undone", || {
        rig.ok("roce-host history")
            .contains("undone: it was not confirmed in time")
    });
    assert_eq!(rig.state(), before);
    assert_has(&rig.expect(2, "roce-host confirm"), "too late");

    rig.ok("roce-host apply lossless $PORTS --confirm 1h");
    assert_has(&rig.ok("roce-host history"), "unconfirmed, ");
    assert_has(&rig.ok("roce-host confirm"), "Confirmed change 2");
    assert_lossless(rig);
}
