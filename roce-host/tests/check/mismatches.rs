//! Each kind of mismatch is found, and each fix that is offered mends it.

use roce_host::check::Level::{Error, Note, Warning};
use roce_host::check::{self, Level, Status, Verdict};

use crate::{Bench, LOSSLESS, SONIC, faults, findings, lldp, ports};

const ROCE: &str = "nv set qos roce";
const LOSSY: &str = "nv set qos roce mode lossy";

/// `host` is laid over [`LOSSLESS`]. Each of the fixes that is a command is pasted on its own.
#[track_caller]
fn assert_found(layout: &str, host: &str, switch: &str, level: Level, code: &str) {
    let settings = if host == "untouched" {
        String::new()
    } else {
        format!("{LOSSLESS} {host}").trim().into()
    };
    let bench = Bench::new(&format!("cards=1,{layout}"), &settings);
    let options = check::Options {
        cable_length_m: switch.contains("cable-length").then_some(30),
        ..ports("swp1")
    };
    let find = |switch: &str| {
        findings(&bench.check(&[switch], &options))
            .filter(|found| (found.level, found.code) == (level, code))
            .cloned()
            .collect::<Vec<_>>()
    };
    let found = find(switch);
    let [finding] = &found[..] else {
        panic!("{code}: {:#?}", bench.check(&[switch], &options))
    };
    assert!(finding.host_fix.is_some() || finding.other_end_fix.is_some());
    if let Some(fix) = finding
        .other_end_fix
        .as_ref()
        .filter(|fix| fix.starts_with("nv ") && switch.starts_with("nv "))
    {
        assert_eq!(find(&format!("{switch}\n{fix}")), [], "after {fix}");
    }
    if let Some(fix) = finding
        .host_fix
        .as_ref()
        .and_then(|fix| fix.strip_prefix("roce-host "))
        .filter(|_| code != "pfc-deadlock")
    {
        let (status, output) = bench.run(fix, "");
        assert_eq!(status, 0, "{fix}: {output}");
        assert_eq!(find(switch), [], "after {fix}");
    }
}

macro_rules! mismatches {
    ($($name:ident: $layout:literal, $host:literal, $switch:expr => $level:ident $code:literal;)*) => {$(
        #[test]
        fn $name() {
            assert_found($layout, $host, &$switch, $level, $code);
        }
    )*};
}

fn roce(more: &str) -> String {
    more.split("; ").fold(ROCE.into(), |script, path| {
        format!("{script}\nnv set {path}")
    })
}

fn heard(tlvs: &[(u8, &str)]) -> String {
    lldp("ens1np0", "leaf01", "swp1", tlvs)
}

const PAUSE: &str = "interface swp1 qos link-pause profile p";
const ONLY_26: &str =
    "Interface swp1 -- ETS Configuration\nTC3 (RoCE) 3 50% ETS\nECN marking: enabled (DSCP 26)";
const DEADLOCK: &str = "$ nv show interface swp1 qos pfc-watchdog\ntraffic-class  status    deadlock-count\n-------------  --------  --------------\n3              DEADLOCK  1";
const NO_PFC: &str = "$ nv show qos roce\n              operational\n------------  -----------\nmode          lossless\npfc-priority  -";

mismatches! {
    roce_off_on_the_switch: "inbox", "", "nv set system hostname leaf01" => Error "roce-off";
    pfc_against_a_lossy_switch: "inbox", "", LOSSY => Error "pfc-host-only";
    no_pfc_against_a_lossless_switch: "inbox", "pfc=none pause=off", ROCE => Error "pfc-switch-only";
    pfc_on_different_priorities: "inbox", "pfc=4", ROCE => Error "pfc-priorities-differ";
    pfc_overlaps_but_misses_roce: "inbox", "pfc=4", roce("qos pfc default-global switch-priority 3,4") => Error "pfc-priorities-differ";
    unmarked_traffic: "inbox", "dscp=0", ROCE => Error "lossy-priority";
    a_dscp_on_a_lossy_priority: "inbox", "dscp=40", ROCE => Error "lossy-priority";
    a_forced_class_overrides_the_tos: "ofed", "traffic_class=0", ROCE => Error "lossy-priority";
    nccl_marks_for_itself: "inbox", "nccl.tos=160", ROCE => Error "lossy-priority";
    a_host_priority_without_pfc_by_lldp: "inbox", "dscp=40", heard(&[(11, "08,08")]) => Error "lossy-priority";
    another_dscp_than_the_switch_names: "inbox", "dscp=40", ONLY_26 => Error "unexpected-dscp";
    priorities_differ: "inbox", "priority=5", ROCE => Error "priority-differs";
    the_host_trusts_pcp: "inbox", "trust=pcp", ROCE => Error "host-ignores-dscp";
    the_switch_trusts_pcp: "inbox", "", roce("qos mapping default-global trust l2") => Error "switch-ignores-dscp";
    the_switch_trusts_the_port: "inbox", "", roce("qos mapping default-global trust port") => Error "switch-ignores-dscp";
    the_switch_does_not_obey: "inbox", "", roce("qos pfc default-global rx disable") => Error "pfc-rx-off";
    the_switch_does_not_send: "inbox", "", roce("qos pfc default-global tx disable") => Error "pfc-tx-off";
    the_host_does_not_obey: "inbox", "pfc_rx=none", ROCE => Error "pfc-tx-off";
    host_pause_against_pfc: "inbox", "pfc=none pause=both", ROCE => Error "pause-with-pfc";
    switch_pause_against_pfc: "inbox", "", roce(PAUSE) => Error "pause-with-pfc";
    pause_on_the_host_only: "inbox", "pfc=none pause=tx", LOSSY => Warning "pause-one-sided";
    pause_on_the_switch_only: "inbox", "pfc=none pause=off", format!("{LOSSY}\nnv set {PAUSE}") => Warning "pause-one-sided";
    more_pfc_on_the_host: "inbox", "pfc=3,5", ROCE => Warning "pfc-extra";
    more_pfc_on_the_switch: "inbox", "", roce("qos pfc default-global switch-priority 3,5") => Note "pfc-extra";
    no_ecn_when_lossless: "inbox", "", roce("qos congestion-control default-global traffic-class 3 ecn disable") => Warning "no-ecn";
    no_ecn_when_lossy: "inbox", "pfc=none pause=off", roce("qos roce mode lossy; qos congestion-control default-global traffic-class 3 ecn disable") => Error "no-ecn";
    ecn_is_tested_on_the_class: "inbox", "", roce("qos egress-queue-mapping default-global switch-priority 3 traffic-class 5") => Warning "no-ecn";
    no_reaction_when_lossless: "ofed", "ecn.rp=0", ROCE => Warning "host-congestion-off";
    no_notification_when_lossy: "ofed", "pfc=none pause=off ecn.np=0", LOSSY => Error "host-congestion-off";
    cnps_are_paused: "inbox", "cnp.dscp=26", ROCE => Warning "cnp-delayed";
    cnps_wait_behind_data: "inbox", "pfc=none pause=off cnp.dscp=24", LOSSY => Warning "cnp-delayed";
    cnps_are_not_strict: "inbox", "cnp.dscp=8", ROCE => Warning "cnp-delayed";
    the_usual_dscp_under_packet_trimming: "inbox", "pfc=none pause=off", "nv set qos roce mode lossy-multi-tc" => Error "outside-data-classes";
    the_hosts_mtu_is_larger: "inbox", "", roce("interface bond1 bond member swp1; interface bond1 link mtu 4200") => Error "mtu-too-large";
    the_hosts_mtu_cannot_carry_4096: "inbox", "mtu=4096", ROCE => Note "mtu-small";
    the_switch_expects_a_shorter_cable: "inbox", "cable_length=30", roce("qos roce cable-length 3") => Warning "cable-too-short";
    the_host_expects_a_shorter_cable: "inbox", "", roce("qos roce cable-length 30") => Warning "cable-too-short";
    the_switch_expects_a_far_longer_cable: "inbox", "", roce("qos roce cable-length 2000") => Note "cable-too-long";
    roce_has_no_weight_on_the_switch: "inbox", "", roce("qos egress-scheduler default-global traffic-class 3 bw-percent 0") => Warning "scheduling";
    roce_is_strict_above_cnps_on_the_host: "inbox", "ets.classes=0,0,0,7,0,0,6,0 ets.algorithms=ets,strict,strict,strict,strict,strict,strict,strict ets.weights=100,0,0,0,0,0,0,0", ROCE => Warning "scheduling";
    another_priority_is_advertised: "inbox", "", heard(&[(11, "08,18"), (12, "00,83,12,B7")]) => Warning "advertised-priority";
    the_advertised_priority_is_lossy: "inbox", "", heard(&[(11, "08,10"), (12, "00,63,12,B7")]) => Warning "advertised-priority";
    firmware_owns_dcb: "firmware-dcbx", "untouched", ROCE => Warning "dcb-owner";
    lldpad_owns_dcb: "lldpad", "untouched", ROCE => Warning "dcb-owner";
    a_willing_nic_hears_no_dcbx: "firmware-dcbx", "untouched", heard(&[]) => Warning "no-dcbx";
    lossless_without_pfc: "inbox", "", NO_PFC => Warning "switch-inconsistent";
    inputs_disagree: "inbox", "", format!("{LOSSY}\n{}", NO_PFC.replace("priority  -", "priority  3")) => Warning "switch-inconsistent";
    no_watchdog: "inbox", "", ROCE => Note "no-watchdog";
    a_deadlock: "inbox", "", DEADLOCK => Error "pfc-deadlock";
}

#[test]
fn the_usual_dscp_is_lossy_on_stock_sonic() {
    let report = Bench::new("cards=1", LOSSLESS).check(&[SONIC], &ports("etp1"));
    assert_eq!(faults(&report), ["lossy-priority", "no-ecn"]);
    let finding = &report.ports[0].findings[0];
    assert_eq!(
        finding.host_fix.as_deref(),
        Some("roce-host apply -d ens1np0 --set dscp=3 --set trust=dscp --set priority=3")
    );
    assert!(
        finding
            .other_end_fix
            .as_ref()
            .unwrap()
            .starts_with("sonic-db-cli CONFIG_DB hset 'DSCP_TO_TC_MAP|AZURE' 26 3")
    );
}

#[test]
fn lldpd_is_a_second_agent_beside_the_firmware() {
    let bench = Bench::new("cards=1,firmware-dcbx", "");
    for lldpd_runs in [false, true] {
        let report = bench.check(
            &[ROCE],
            &check::Options {
                lldpd_runs,
                ..Default::default()
            },
        );
        assert_eq!(faults(&report).contains(&"two-lldp-agents"), lldpd_runs);
    }
}

#[test]
fn bond_members_meet_different_settings() {
    let switch = roce("interface swp2 link mtu 9100");
    let report = Bench::new("cards=1,bond", LOSSLESS)
        .check(&[&switch], &ports("ens1f0np0=swp1 17:00.1=swp2"));
    assert_eq!(faults(&report), ["bond-differs"]);
}

#[test]
fn harmless_differences_are_not_faults() {
    // MTU 9000 against 9216, 7 m against 100 m, and ToS 104 for 106.
    let bench = Bench::new(
        "cards=1,ofed",
        &format!("{LOSSLESS} tos=104").replace("dscp=26 ", ""),
    );
    assert_eq!(
        bench.check(&[ROCE], &Default::default()).verdict,
        Verdict::Incomplete
    );
    assert_eq!(
        bench
            .check(
                &[ROCE],
                &check::Options {
                    cable_length_m: Some(5),
                    ..Default::default()
                }
            )
            .verdict,
        Verdict::Agree
    );
}

#[test]
fn unknown_is_never_a_match() {
    let bench = Bench::new("cards=1,ofed", LOSSLESS);
    let report = bench.check(&[&heard(&[])], &Default::default());
    assert_eq!(report.verdict, Verdict::Unknown);
    assert!(
        report.ports[0]
            .path
            .iter()
            .all(|hop| hop.status == Status::Unknown)
    );
    assert!(
        report.ports[0].unchecked[0]
            .settle
            .contains("`nv show qos roce`")
    );

    let report = Bench::new("cards=1,unprivileged", "").check(&[ROCE], &Default::default());
    assert!(
        report.ports[0]
            .unchecked
            .iter()
            .any(|unchecked| unchecked.what.contains(&"the ToS".into()))
    );
}

#[test]
fn a_peer_is_compared_whatever_its_names() {
    let own = Bench::new("cards=1", LOSSLESS).snapshot();
    let against = |settings: &str| {
        let peer = Bench::new(
            "cards=1,dual-port,hostname=gpu02",
            &format!("{LOSSLESS} {settings}"),
        );
        faults(&check::against_peer(&own, &peer.snapshot(), &Default::default()).unwrap())
    };
    assert_eq!(against("mtu=4200"), [""; 0]);
    assert_eq!(against("dscp=0"), ["peer-marking", "peer-priority"]);
    assert_eq!(against("pfc=4"), ["peer-pfc"]);
    assert_eq!(against("mtu=1500"), ["peer-mtu"]);
}
