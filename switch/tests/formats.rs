//! What each format says about a port.

use common::{fixture, read};
use serde_json::{Value, json};

mod common;
mod pasted;

/// Compares the keys, or `key/subkey` paths, that `expected` has.
#[track_caller]
fn assert_facts(inputs: &[impl AsRef<[u8]>], port: &str, expected: Value) {
    let found = json!(read(inputs, port).unwrap());
    for (key, value) in expected.as_object().unwrap() {
        assert_eq!(
            found.pointer(&format!("/{key}")).unwrap_or(&Value::Null),
            value,
            "{key}"
        );
    }
}

#[test]
fn the_switch_view_states_what_it_prints_and_no_more() {
    assert_facts(
        &[fixture("nv-show-roce.txt")],
        "swp1",
        json!({
            "hostname": "leaf01", "mode": "lossless", "pfc_priorities": [3], "pfc_rx": true, "trust": ["pcp", "dscp"],
            "dscp_priority/26": 3, "ecn_classes": [0, 3], "class_schedule/6": "strict", "cable_length_m": 100,
            "mtu": null, "assumed": [], "contradictions": [],
        }),
    );
}

#[test]
fn a_switch_view_with_roce_off_is_off_whatever_its_mode() {
    let view = "$ nv show qos roce\n        operational  applied\n------  -----------  -------\nenable               off\nmode                 lossless\n";
    assert_facts(
        &[view],
        "",
        json!({"mode": "off", "pfc_priorities": [], "trust": ["pcp"]}),
    );
}

#[test]
fn a_wrapped_dscp_list_is_joined_and_a_cut_one_refused() {
    let view = fixture("nv-show-roce.txt");
    let wrapped = view.replace(
        "24,25,26,27,28,29,30,31  3",
        "24,25,2                  3\n            6,27,28,29,30,31",
    );
    assert_ne!(wrapped, view);
    assert_facts(
        &[wrapped],
        "",
        json!({"dscp_priority/26": 3, "dscp_priority/2": 0}),
    );
    let cut = view.replace("24,25,26,27,28,29,30,31", "24,25                  ");
    assert!(
        read(&[cut], "")
            .unwrap_err()
            .to_string()
            .contains("0 to 63 once each")
    );
}

#[test]
fn a_switch_that_disagrees_with_itself_is_reported() {
    let view = fixture("nv-show-roce.txt")
        .replace("lossless     lossless", "lossless     lossy")
        .replace(
            "No Data",
            "       description\n    -  -----------\n    1  PFC Priority Mismatch.",
        );
    assert_facts(
        &[view],
        "",
        json!({"mode": "lossless", "contradictions": [
            "mode is lossless in operation but lossy as applied",
            "the switch lists an exception: PFC Priority Mismatch.",
        ]}),
    );
}

#[test]
fn a_session_of_port_views_adds_up() {
    assert_facts(
        &[fixture("nv-show-port.txt")],
        "",
        json!({
            "port": "swp7", "pfc_priorities": [4, 5], "pfc_rx": false, "pfc_tx": true, "roce_dscp": 34,
            "dscp_priority": {"34": 4, "48": 6}, "class_schedule/4": {"weight": 70}, "link_pause_rx": true,
            "watchdog": true, "deadlocked_classes": [4], "mtu": 9100,
        }),
    );
}

#[test]
fn yaml_json_and_commands_give_the_same_ports() {
    let yaml = fixture("startup.yaml");
    let as_json = serde_saphyr::from_str::<Value>(&yaml).unwrap().to_string();
    for input in [yaml, as_json, fixture("nv-set.txt")] {
        assert_facts(
            &[&input],
            "swp2",
            json!({
                "hostname": "leaf01", "bond": "bond1", "pfc_profile": "Storage", "mode": "lossless", "mtu": 9000,
                "pfc_priorities": [3, 5], "cable_length_m": 5, "dscp_priority/40": 5, "dscp_priority/26": 3,
            }),
        );
        assert_facts(
            &[&input],
            "swp3",
            json!({"mtu": 9216, "pfc_priorities": [3], "cable_length_m": 100, "watchdog": true}),
        );
        assert!(read(&[&input], "swp7s1").unwrap().assumed.contains(&"mtu"));
        assert!(!read(&[&input], "swp2").unwrap().assumed.contains(&"mtu"));
        assert!(
            read(&[&input], "swp5")
                .unwrap_err()
                .to_string()
                .starts_with("swp5 is not in the input")
        );
        assert!(
            read(&[&input], "")
                .unwrap_err()
                .to_string()
                .contains("choose with --port")
        );
    }
}

#[test]
fn later_commands_win() {
    for (script, expected) in [
        (
            "nv set qos roce nv set interface swp1 link mtu 9000",
            json!({"mode": "lossless", "mtu": 9000}),
        ),
        (
            "nv set qos roce mode lossy\nnv set qos roce",
            json!({"mode": "lossy", "pfc_priorities": []}),
        ),
        (
            "nv set qos roce mode lossy; nv unset qos roce mode lossy",
            json!({"mode": "lossless"}),
        ),
        (
            "nv set qos roce mode lossy\nnv unset qos roce",
            json!({"mode": "off"}),
        ),
        (
            "nv unset qos roce && sudo nv set qos roce \\\n  mode dci-1 # why",
            json!({"mode": "dci-1", "ecn_classes": [0, 3, 4]}),
        ),
        (
            "nv set qos roce state disabled\nnv set qos roce mode lossless",
            json!({"mode": "off"}),
        ),
        (
            "nv set qos roce mode lossy-multi-tc",
            json!({"dscp_priority/5": 3, "dscp_priority/26": 4, "dscp_priority/48": null}),
        ),
        (
            "nv set interface swp1-2 link mtu 1500\nnv unset interface swp1 link mtu",
            json!({"mtu": null, "mode": null}),
        ),
        (
            "nv set qos pfc default-global switch-priority 3-5\nnv unset qos pfc default-global switch-priority 4",
            json!({"pfc_priorities": [3, 5]}),
        ),
        (
            "nv set qos roce\nnv set qos congestion-control default-global traffic-class 3 ecn disable",
            json!({"ecn_classes": [0]}),
        ),
        (
            "nv set system hostname a\nnv set qos mapping default-global trust l3",
            json!({"mode": "off", "dscp_priority/26": 3}),
        ),
    ] {
        assert_facts(&[script], "swp1", expected);
    }
}

#[test]
fn netq_rows_are_chosen_by_switch_and_port() {
    let table = [fixture("netq.txt")];
    assert_facts(
        &table,
        "hall2-rack14-leaf-a swp1",
        json!({"dscp_priority": {"40": 5}, "pfc_priorities": [5]}),
    );
    assert_facts(
        &table,
        "leaf01.example.org swp1",
        json!({"mode": "lossless", "ecn_classes": [0, 3], "trust": null}),
    );
    assert_facts(
        &table,
        "swp2",
        json!({"hostname": "leaf02", "pfc_priorities": [], "pfc_tx": false}),
    );
    assert!(
        read(&table, "swp1")
            .unwrap_err()
            .to_string()
            .contains("choose with --hostname")
    );
    let older = table[0]
        .replace("SP->DSCP", "DSCP->SP")
        .replace("3 -> 26", "26 -> 3")
        .replace("5 -> 40", "40 -> 5");
    assert_facts(&[older], "leaf01 swp1", json!({"dscp_priority": {"26": 3}}));
}

#[test]
fn sonic_follows_its_references() {
    let database = [fixture("config_db.json")];
    assert_facts(
        &database,
        "etp2",
        json!({
            "port": "Ethernet8", "pfc_priorities": [3, 4], "dscp_priority/26": 1, "dscp_priority/3": 3, "trust": ["dscp"],
            "ecn_classes": [3, 4], "mtu": 9100, "assumed": ["mtu"], "cable_length_m": 40, "watchdog": false,
            "neighbor": {"name": "gpu01", "port": "eth0"}, "class_schedule/6": "strict",
        }),
    );
    assert_facts(
        &database,
        "Ethernet16",
        json!({"pfc_priorities": [], "pfc_tx": false, "ecn_classes": []}),
    );
    let patch = r#"{"DSCP_TO_TC_MAP": {"AZURE": {"26": 3}}}"#;
    assert_facts(
        &[&database[0], patch],
        "Ethernet0",
        json!({"dscp_priority/26": 3, "dscp_priority/25": 1}),
    );
}

#[test]
fn dcb_text_is_read_with_or_without_line_breaks() {
    let text = fixture("dcb.txt");
    let one_line = text
        .lines()
        .filter(|line| !line.starts_with("tor#"))
        .collect::<Vec<_>>()
        .join(" ");
    for input in [text, one_line] {
        assert_facts(
            &[input],
            "",
            json!({
                "port": "Eth1/7", "pfc_priorities": [4, 5], "pfc_rx": null, "roce_dscp": 34, "roce_priority": 4,
                "roce_ecn": true, "priority_class/4": 2, "class_schedule/6": "strict", "mtu": 9100, "watchdog": false,
            }),
        );
    }
}

fn frame(pfc: u8, ttl: u8) -> Vec<u8> {
    let tlv = |kind: u8, body: &[u8]| [&[kind << 1, body.len() as u8], body].concat();
    let header = [1, 0x80, 0xc2, 0, 0, 0x0e, 2, 0, 0, 0, 0, 1, 0x88, 0xcc].into();
    [
        header,
        tlv(1, &[4, 2, 0, 0, 0, 0, 1]),
        tlv(2, b"\x05swp7"),
        tlv(3, &[0, ttl]),
        tlv(5, b"leaf\x1b[2J"),
        tlv(127, &[0, 0x80, 0xc2, 11, 8, pfc]),
        tlv(0, &[]),
    ]
    .concat()
}

fn capture(frames: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes: Vec<u8> = [0xa1b2_c3d4u32, 0x0004_0002, 0, 0, 65535, 1]
        .iter()
        .flat_map(|word| word.to_le_bytes())
        .collect();
    for frame in frames {
        bytes.extend(
            [0, 0, frame.len() as u32, frame.len() as u32]
                .iter()
                .flat_map(|word| word.to_le_bytes()),
        );
        bytes.extend(frame);
    }
    bytes
}

#[test]
fn a_capture_gives_each_senders_latest_frame() {
    let frames = [frame(0x10, 120), vec![0; 60], frame(0x08, 120)];
    assert_facts(
        &[capture(&frames)],
        "",
        json!({"hostname": "leaf?[2J", "port": "swp7", "pfc_priorities": [3], "pfc_rx": null}),
    );
    assert!(
        read(&[capture(&[frame(8, 120), frame(8, 0)])], "")
            .unwrap_err()
            .to_string()
            .contains("no whole LLDP frame")
    );
    assert!(
        read(&[&capture(&frames)[..60]], "")
            .unwrap_err()
            .to_string()
            .contains("cut short")
    );
}

#[test]
fn every_form_of_one_lldp_frame_agrees() {
    let texts = ["lldpctl.txt", "lldpctl-keyvalue.txt", "lldpctl.json"]
        .map(|name| fixture(name).into_bytes());
    let captures = [
        include_bytes!("fixtures/lldp.pcap").to_vec(),
        include_bytes!("fixtures/lldp.pcapng").to_vec(),
    ];
    for input in texts.into_iter().chain(captures) {
        assert_facts(
            &[input],
            "",
            json!({
                "hostname": "leaf01", "port": "swp7", "pfc_priorities": [3], "roce_priority": 3, "dscp_priority": {"26": 3},
                "priority_class/6": 6, "class_schedule/3": {"weight": 50}, "mtu": 9216, "ecn_classes": null, "dcbx": true,
            }),
        );
    }
}

#[test]
fn state_wins_over_configuration_and_says_so() {
    let config = "nv set qos roce mode lossy\nnv set interface swp7 link mtu 9000";
    assert_facts(
        &[&fixture("nv-show-roce.txt"), config],
        "swp7",
        json!({
            "mode": "lossless", "mtu": 9000, "pfc_priorities": [3],
            "contradictions": ["inputs disagree: input1 says mode lossless, not lossy"],
        }),
    );
}

#[test]
fn the_defaults_of_an_overruled_mode_are_dropped() {
    let inputs = [fixture("netq.txt"), "nv set system hostname leaf01".into()];
    assert_facts(
        &inputs,
        "leaf01 swp1",
        json!({"mode": "lossless", "trust": null}),
    );
}

#[test]
fn a_bound_profile_that_is_missing_is_reported() {
    let script = "nv set qos roce\nnv set qos pfc hosts port-buffer 25000\nnv set interface swp1 qos pfc profile hosts\nnv set interface swp2 qos pfc profile Hosts";
    assert_facts(&[script], "swp1", json!({"contradictions": []}));
    assert_facts(
        &[script],
        "swp2",
        json!({"contradictions": ["the port uses pfc profile Hosts, which the input does not define"]}),
    );
}

#[test]
fn a_ports_own_profile_wins_over_the_switch_view() {
    let inputs = [fixture("startup.yaml"), fixture("nv-show-roce.txt")];
    assert_facts(
        &inputs,
        "swp1",
        json!({"pfc_priorities": [3, 5], "cable_length_m": 5, "contradictions": []}),
    );
}

#[test]
fn two_switches_are_not_mixed() {
    let inputs = [
        fixture("nv-set.txt"),
        "nv set system hostname leaf02\nnv set qos roce mode lossy".into(),
    ];
    assert_facts(&inputs, "leaf01 swp3", json!({"mode": "lossless"}));
    assert_facts(&inputs, "leaf02 swp3", json!({"mode": "lossy"}));
    assert!(
        read(&inputs, "swp3")
            .unwrap_err()
            .to_string()
            .contains("--hostname")
    );
}

#[test]
fn every_fixture_reads_the_same_however_it_was_pasted() {
    for (name, port) in [
        ("nv-show-roce.txt", ""),
        ("nv-show-port.txt", ""),
        ("nv-set.txt", "swp1"),
        ("startup.yaml", "swp1"),
        ("netq.txt", "leaf01 swp1"),
        ("config_db.json", "etp1"),
        ("dcb.txt", ""),
        ("lldpctl.txt", ""),
        ("lldpctl-keyvalue.txt", ""),
        ("lldpctl.json", ""),
    ] {
        let clean = read(&[fixture(name)], port).unwrap();
        for (way, bytes) in pasted::ways(&fixture(name)) {
            assert_eq!(
                read(&[bytes], port).unwrap_or_else(|error| panic!("{name} {way}: {error}")),
                clean,
                "{name} {way}"
            );
        }
    }
}
