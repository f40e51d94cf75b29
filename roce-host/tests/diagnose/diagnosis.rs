use serde_json::Value;

use crate::{PORT, PROGRAM, SWITCH_COUNTERS, Sim, assert_has};

fn codes(port: &Value) -> Vec<&str> {
    let findings = port["findings"].as_array().unwrap().iter();
    findings
        .map(|finding| finding["code"].as_str().unwrap())
        .collect()
}

/// Saves two readings that are ten seconds of a scenario apart, whatever the machine's load.
fn record(sim: &Sim, scenario: &str) {
    sim.ok("sim traffic idle");
    let (_, first) = sim.json("counters");
    let rates = scenario.parse::<roce_sim::Scenario>().unwrap().rates();
    for pci in sim.host.stats().unwrap().ports.keys() {
        sim.host
            .with_card(pci, |card, port| {
                card.ports[port].counters.advance(&rates, 10.0)
            })
            .unwrap();
    }
    let (_, second) = sim.json("counters");
    for (name, mut reading, taken) in [
        ("first", first, "2026-01-01T00:00:00Z"),
        ("second", second, "2026-01-01T00:00:10Z"),
    ] {
        for device in reading["devices"].as_array_mut().unwrap() {
            device["taken"] = taken.into();
        }
        sim.write(name, &reading.to_string());
    }
}

fn diagnose(sim: &Sim, options: &str) -> (i32, Value) {
    sim.json(format!("diagnose --between first second {options}").trim())
}

#[test]
fn each_scenario_gives_its_conclusion_and_no_other() {
    let expected = [
        ("idle", 2, None),
        ("healthy", 0, None),
        ("tcp", 2, None),
        ("no-ecn", 1, Some("pause-without-ecn")),
        ("discards", 1, Some("discards")),
        ("misclassified", 1, Some("misclassified")),
        ("no-cnp", 1, Some("notification-point-off")),
        ("cnp-ignored", 1, Some("reaction-point-off")),
        ("pause-storm", 1, Some("pause-storm")),
        ("switch-stall", 1, Some("switch-stall")),
        ("path-loss", 1, Some("loss-on-path")),
    ];
    assert_eq!(expected.len(), roce_sim::Scenario::ALL.len());
    for layout in ["cards=1", "ofed,cards=1,bond"] {
        let sim = Sim::new(layout);
        for (scenario, status, code) in expected {
            record(&sim, scenario);
            let (exit, found) = diagnose(&sim, "");
            for port in found["ports"].as_array().unwrap() {
                assert_eq!(
                    (exit, codes(port)),
                    (status, Vec::from_iter(code)),
                    "{layout} {scenario}: {port}"
                );
            }
        }
    }
}

#[test]
fn the_fix_for_a_wrong_setting_is_a_command_that_repairs_it() {
    for (setting, scenario, cause) in [
        ("trust=pcp", "misclassified", "trusts PCP"),
        ("tos=0", "misclassified", "ToS 0"),
        ("dscp_map.26=0", "misclassified", "DSCP 26"),
        ("ecn.np=none", "no-cnp", "notification point"),
        ("ecn.rp=0-2", "cnp-ignored", "reaction point"),
        ("pfc=none", "discards", "it is off for priority 3"),
    ] {
        let sim = Sim::new("ofed,cards=1");
        sim.ok("apply lossless");
        sim.ok(&format!("apply --set {setting}"));
        record(&sim, scenario);
        let (_, found) = diagnose(&sim, "");
        let finding = &found["ports"][0]["findings"][0];
        assert_has(&finding["cause"].to_string(), &[cause]);
        let fix = finding["fix"][0].as_str().unwrap();
        sim.ok(fix.split_once("roce-host ").expect(fix).1);
        sim.ok("diff lossless --set ecn.np=all --set ecn.rp=all");
    }
}

#[test]
fn the_tos_that_is_advised_has_the_roce_priority() {
    for (marking, advice) in [
        ("traffic_class=236", "ToS 236 "),
        ("tos=238", "ToS 238 "),
        ("tos=0", "tos=238 "),
    ] {
        let sim = Sim::new("ofed,cards=1");
        let profile = "trust = 'dscp'\npfc = [5]\n[dscp_map]\n0-58 = 0\n59 = 5\n60-63 = 0";
        sim.write("only-59.toml", profile);
        sim.ok(&format!("apply only-59.toml --set {marking}"));
        record(&sim, "misclassified");
        let (_, found) = diagnose(&sim, "");
        assert_has(
            &found["ports"][0]["findings"][0]["fix"].to_string(),
            &[advice],
        );
    }
}

#[test]
fn discards_show_the_headroom_for_the_real_cable() {
    let sim = Sim::new("cards=1");
    sim.ok("apply lossless --set mtu=9000");
    record(&sim, "discards");
    let text = diagnose(&sim, "--cable-length 100").1.to_string();
    // (301 + 2.16 * 100) * 100 + 2.72 * 9000
    assert_has(
        &text,
        &[
            "76180 bytes for 100 Gbit/s, MTU 9000 and 100 m",
            "cable_length=100",
        ],
    );
}

#[test]
fn a_host_that_was_never_set_up_is_judged_where_its_traffic_is() {
    let sim = Sim::new("cards=1,unprivileged");
    record(&sim, "healthy");
    let (status, found) = diagnose(&sim, "");
    assert_eq!((status, &found["ports"][0]["priority"]), (0, &3.into()));
}

#[test]
fn counters_that_firmware_hides_are_not_taken_for_an_idle_port() {
    let sim = Sim::new("cards=1,bluefield-restricted");
    record(&sim, "discards");
    let (status, found) = diagnose(&sim, "--allow-idle");
    assert_eq!((status, &found["verdict"]), (2, &"unknown".into()));
}

#[test]
fn rtt_control_is_not_taken_for_dcqcn() {
    let sim = Sim::new("cards=1");
    sim.ok("apply spectrum-x");
    record(&sim, "no-ecn");
    let finding = diagnose(&sim, "").1["ports"][0]["findings"][0].take();
    assert_eq!(finding["mechanism"], "RTT control");
    assert_has(
        &finding["cause"].to_string(),
        &["eligible for adaptive routing"],
    );
    record(&sim, "cnp-ignored");
    assert_eq!(diagnose(&sim, "").0, 0);
}

#[test]
fn loss_is_no_fault_on_a_lossy_port_but_a_bad_link_is() {
    let sim = Sim::new("cards=1");
    sim.ok("apply lossy");
    sim.save_reading("first");
    sim.count(|counters| {
        counters.priorities[3].tx_bytes += 1 << 40;
        counters.queue.packet_seq_err += 50;
    });
    let (status, text) = sim.run("diagnose --since first");
    assert_eq!(status, 0);
    assert_has(&text, &["sequence_naks +50"]);
    sim.count(|counters| counters.link_down_events += 1);
    assert_eq!(
        codes(&sim.json("diagnose --since first").1["ports"][0]),
        ["bad-link"]
    );
}

#[test]
fn heavy_pause_is_a_finding_even_while_ecn_works() {
    let sim = Sim::new("cards=1");
    sim.ok("apply lossless");
    sim.save_reading("first");
    sim.count(|counters| {
        counters.priorities[3].rx_bytes += 1 << 40;
        counters.priorities[3].tx_pause += 1 << 30;
        counters.congestion.np_ecn_marked_roce_packets += 900;
        counters.congestion.np_cnp_sent += 400;
    });
    assert_eq!(
        codes(&sim.json("diagnose --since first").1["ports"][0]),
        ["heavy-pause"]
    );
}

#[test]
fn switch_counters_show_what_the_host_cannot() {
    let sim = Sim::new("cards=2");
    record(&sim, "healthy");
    let calm = SWITCH_COUNTERS.replace("DEADLOCK  2", "OK        2");
    let later = calm
        .replace("5118000417", "5119000417")
        .replace("160344", "170344");
    sim.write("old", &calm);
    for (new, code) in [
        (later.clone(), None),
        (
            later.replace("OK        2", "OK        3"),
            Some("pause-storm"),
        ),
        (
            later.replace("discard          0", "discard          9"),
            Some("switch-discards"),
        ),
        (
            later.replace("discard  0", "discard  9"),
            Some("switch-discards"),
        ),
        (calm.replace("9041", "99041"), Some("misclassified")),
    ] {
        sim.write("new", &new);
        let (_, found) = diagnose(
            &sim,
            &format!("--switch-counters old new --port {PORT}=swp1"),
        );
        assert_eq!(codes(&found["ports"][0]), Vec::from_iter(code));
        assert_eq!(found["ports"][1]["verdict"], "clear");
    }
    let alone = diagnose(&sim, "--switch-counters old").1["ports"][2].take();
    assert_eq!(
        (&alone["device"], codes(&alone)),
        (&"leaf01 swp1".into(), vec!["pause-storm"])
    );
    assert_has(&alone["limits"].to_string(), &["may be old"]);
}

#[test]
fn as_verify_it_undoes_a_change_unless_there_is_evidence_or_idle_is_allowed() {
    let sim = Sim::new("cards=1");
    for (scenario, option, status) in [
        ("pause-storm", "--allow-idle", 3),
        ("idle", "", 3),
        ("idle", "--allow-idle", 0),
        ("healthy", "", 0),
    ] {
        sim.ok(&format!("sim traffic {scenario}"));
        sim.ok("apply --set mtu=1500");
        let verify = format!("'{PROGRAM}' diagnose --for 300ms {option}");
        let (exit, text) = sim.run_words(&["apply", "--set", "mtu=9000", "--verify", &verify]);
        assert_eq!(exit, status, "{scenario} {option}: {text}");
        assert_eq!(sim.run("diff --set mtu=9000").0 == 0, status == 0);
    }
}
