//! What the commands around `check` print of the same host.

use serde_json::{Value, json};

use crate::{Bench, LOSSLESS, SONIC};

const ROCE: &str = "nv set qos roce";

/// The JSON on standard output, without the remarks after it.
fn json(bench: &Bench, arguments: &str, stdin: &str) -> Value {
    let (_, output) = bench.run(&format!("{arguments} --json"), stdin);
    let first = serde_json::Deserializer::from_str(&output)
        .into_iter()
        .next();
    first.unwrap().expect(&output)
}

fn each(report: &Value, key: &str) -> Value {
    report["ports"]
        .as_array()
        .unwrap()
        .iter()
        .map(|port| port[key].clone())
        .collect()
}

#[test]
fn show_gives_the_forced_traffic_class() {
    let bench = Bench::new("ofed,cards=1", LOSSLESS);
    assert_eq!(bench.run("apply --set traffic_class=162", "").0, 0);
    let settings = &json(&bench, "show", "")["ports"][0]["settings"];
    assert_eq!(
        json!([settings["dscp"], settings["priority"]]),
        json!([40, 5])
    );
    let (_, output) = bench.run("show", "");
    let row: Vec<_> = output.lines().nth(2).unwrap().split_whitespace().collect();
    assert_eq!(row[4..7], ["dscp", "162", "5"]);
    assert!(output.contains("tos=106"), "{output}");
}

#[test]
fn management_ports_are_left_out_of_a_report_and_of_a_peer() {
    let bench = Bench::new("management-bond", LOSSLESS);
    let fabric = each(&json(&bench, "check --switch -", ROCE), "device");
    assert!(!fabric.to_string().contains("ens1np0"), "{fabric}");
    let report = json(&bench, "report --switch - --for 1s", ROCE);
    assert_eq!(each(&report["check"], "device"), fabric);
    let named = json(&bench, "check --switch - --port ens1np0=swp1", ROCE);
    assert_eq!(named["ports"][0]["device"], "ens1np0");

    let (_, peer) = bench.run("snapshot -o -", "");
    assert_eq!(bench.run("check --peer -", &peer).0, 0);
    assert_eq!(bench.run("check --peer - --port ens1np0", &peer).0, 1);
}

#[test]
fn functions_that_share_a_dscp_share_a_finding_and_its_fix() {
    let bench = Bench::new("cards=1,vfs=12", LOSSLESS);
    let report = json(&bench, "check --vfs --switch -", ROCE);
    let mut findings = report["ports"][0]["findings"].as_array().unwrap().clone();
    findings.retain(|finding| finding["code"] == "lossy-priority");
    assert_eq!(findings.len(), 1);
    let fix = findings[0]["host_fix"].as_str().unwrap();
    assert_eq!(bench.run(fix.strip_prefix("roce-host ").unwrap(), "").0, 0);
    assert_eq!(bench.run("check --vfs --switch -", ROCE).0, 0);
}

#[test]
fn ports_are_named_alike_everywhere() {
    let bench = Bench::new("cards=8", "");
    let pci = each(&json(&bench, "show", ""), "pci");
    let mut addresses = pci
        .as_array()
        .unwrap()
        .iter()
        .map(|pci| &pci.as_str().unwrap()[5..]);
    let pci = addresses
        .find(|pci| pci.contains(char::is_alphabetic))
        .unwrap()
        .to_uppercase();
    let (status, output) = bench.run(
        &format!("check --switch - -d {pci} --port {pci}=etp1"),
        SONIC,
    );
    assert_eq!(status, 1, "{output}");
    assert_eq!(
        bench.run("switch - --port tor1:etp1", SONIC),
        bench.run("switch - --port etp1", SONIC)
    );
    assert_eq!(bench.run("switch - --port eth0=swp1", ROCE).0, 2);
}

#[test]
fn documents_are_plain_and_say_once_that_they_are_simulated() {
    let bench = Bench::new("cards=1", LOSSLESS);
    let (_, check) = bench.run("check --switch - --json", ROCE);
    assert_eq!(check.matches("\"simulated\": true").count(), 1);
    let report = json(&bench, "report --for 1s", "");
    assert_eq!(report["drift"]["steps"], json!([]));
    assert!(report["registers"][0]["reply"].is_array());
    let locked = json(
        &Bench::new("cards=1,unprivileged", ""),
        "report --for 1s",
        "",
    );
    assert!(locked["registers"][0]["reply"]["error"].is_string());

    assert!(bench.run("metrics -o -", "").1.contains("roce_host_info"));
    assert!(!bench.directory.path().join("-").exists());
    for command in ["profile export", "switch - --print-profile"] {
        let (_, toml) = bench.run(command, ROCE);
        assert!(toml.starts_with("# From a simulated host"), "{toml}");
        assert_eq!(json(&bench, command, ROCE)["toml"], toml);
    }
}

#[test]
fn reading_a_register_warns_of_an_unconfirmed_change() {
    let mut bench = Bench::new("cards=1", "");
    bench.host = bench.host.with_timer(roce_host::Timer::Caller);
    let options = roce_host::Options {
        confirm: Some(std::time::Duration::from_secs(3600)),
        ..Default::default()
    };
    let profile = roce_host::Profile::preset("lossless").unwrap();
    bench
        .host
        .apply(&profile, &roce_host::Selection::all(), &options)
        .unwrap();
    let (_, output) = bench.run("reg -d mlx5_0 --reg_name QPTS --get", "");
    assert!(output.contains("roce-host confirm"), "{output}");
}

#[test]
fn unmarked_vfs_of_a_marked_port_are_told() {
    let bench = Bench::new("cards=1,vfs=2", "");
    let check = || bench.run("check --switch -", ROCE).1;
    assert!(!check().contains("not marked"));
    assert_eq!(bench.run("apply lossless", "").0, 0);
    assert_eq!(bench.run("apply --set tos=106 -d mlx5_1", "").0, 0);
    let output = check();
    assert!(
        output.contains("its VFs and SFs are not marked: mlx5_2"),
        "{output}"
    );
    assert_eq!(bench.run("apply -d mlx5_2 --set tos=106", "").0, 0);
    assert!(!check().contains("not marked"));
}
