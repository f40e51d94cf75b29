//! The commands, as a person runs them.

use serde_json::{Value, json};
use snapbox::{assert_data_eq, file};

use crate::{Bench, LOSSLESS, SONIC, lldp};

#[test]
fn check_draws_the_break_and_apply_mends_it() {
    let bench = Bench::new("inbox", LOSSLESS);
    let (status, output) = bench.run("check --switch - --port etp1", SONIC);
    assert_eq!(status, 1);
    assert_data_eq!(output, file!["check-sonic.txt"].raw());

    assert_eq!(bench.run("apply --from-switch - --port etp1", SONIC).0, 0);
    assert_eq!(bench.run("check --switch - --port etp1", SONIC).0, 0);
    assert_eq!(bench.run("rollback", "").0, 0);
    assert_eq!(bench.run("check --switch - --port etp1", SONIC).0, 1);
}

#[test]
fn switch_prints_the_port() {
    let bench = Bench::new("cards=0", "");
    assert_data_eq!(
        bench.run("switch - --port etp1", SONIC).1,
        file!["switch-sonic.txt"].raw()
    );
    let port: Value = serde_json::from_str(
        &bench
            .run(
                "switch - --json",
                "nv set qos pfc default-global switch-priority 3",
            )
            .1,
    )
    .unwrap();
    let keys = [
        "mode",
        "pfc_priorities",
        "pfc_rx",
        "pfc_tx",
        "dscp_priority",
        "trust",
        "ecn_classes",
        "mtu",
        "cable_length_m",
        "assumed",
    ];
    assert_eq!(
        json!(keys.map(|key| port.get(key).unwrap())),
        json!([null, [3], null, null, null, null, null, null, null, []])
    );
}

#[test]
fn a_printed_profile_can_be_applied_and_printing_changes_nothing() {
    let bench = Bench::new("inbox", "");
    let (_, profile) = bench.run("apply --from-switch - --port etp1 --print-profile", SONIC);
    assert_eq!(bench.run("diff -", &profile).0, 1);
    assert_eq!(bench.run("apply -", &profile).0, 0);
    assert_eq!(bench.run("check --switch - --port etp1", SONIC).0, 0);
}

#[test]
fn lldp_on_a_simulated_host() {
    let bench = Bench::new("inbox", "");
    assert_eq!(bench.run("check --lldp", "").0, 1);
    let (status, output) = bench.run("apply --from-lldp", "");
    assert!(status == 2 && output.contains("--set dscp=N"), "{output}");
    assert_eq!(bench.run("apply --from-lldp --set dscp=26", "").0, 0);
    assert_eq!(bench.run("check --lldp", "").0, 0);

    let answer = bench.host.simulation().unwrap().files().join("lldpctl.txt");
    std::fs::write(&answer, lldp("ens1np0", "leaf01", "swp1", &[(11, "08,10")])).unwrap();
    assert_eq!(bench.run("check --lldp", "").0, 1);
    std::fs::write(&answer, "").unwrap();
    let (status, output) = bench.run("check --lldp", "");
    assert!(
        status == 2 && output.contains("no LLDP neighbour was heard"),
        "{output}"
    );
}

#[test]
fn management_ports_are_checked_only_when_named() {
    let bench = Bench::new("management-bond", "");
    assert_eq!(bench.run("apply --from-switch -", "nv set qos roce").0, 0);
    let (status, output) = bench.run("check --switch -", "nv set qos roce");
    assert!(
        status == 0 && output.contains("ens1np0 is left out"),
        "{output}"
    );
    assert_eq!(
        bench
            .run("check --switch - -d ens1np0", "nv set qos roce")
            .0,
        1
    );
}

#[test]
fn a_peers_snapshot_is_read_from_a_file() {
    let (bench, peer) = (
        Bench::new("inbox", LOSSLESS),
        Bench::new("hostname=gpu02", ""),
    );
    assert_eq!(bench.run("check --peer -", &peer.snapshot().to_json()).0, 1);
    assert_eq!(
        bench.run("check --peer -", &bench.snapshot().to_json()).0,
        0
    );
}

#[test]
fn a_secret_is_in_no_output_and_no_stored_file() {
    let bench = Bench::new("cards=1", "");
    for input in [SONIC.into(), SONIC.replace("\"hunter2\"", "hunter2")] {
        for command in ["switch -", "check --switch -", "apply --from-switch -"] {
            for json in ["", " --json"] {
                assert!(
                    !bench
                        .run(&format!("{command} --port etp1{json}"), &input)
                        .1
                        .contains("hunter2")
                );
            }
        }
    }
    let grep = std::process::Command::new("grep")
        .args(["-rq", "hunter2"])
        .arg(bench.directory.path())
        .status();
    assert_eq!(grep.unwrap().code(), Some(1));
}

#[test]
fn a_name_from_outside_stays_one_word_in_a_fix() {
    let neighbor =
        lldp("ens1np0", "leaf01", "swp1;reboot", &[]) + "SysDescr: Cumulus Linux\nMFS: 1500\n";
    let (_, output) = Bench::new("cards=1", LOSSLESS).run("check --switch -", &neighbor);
    assert!(
        output.contains("nv set interface 'swp1;reboot' link mtu 9000"),
        "{output}"
    );
}
