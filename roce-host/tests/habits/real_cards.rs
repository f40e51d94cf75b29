//! `show` beside what `mlnx_qos` has printed for real cards. Firmware's part, the buffers, is not set here.

use serde_json::{Value, json};

use crate::shell::Shell;

/// The first port has these values, and its buffers share `total` bytes.
#[track_caller]
fn assert_shows(shell: &Shell, total: Option<u32>, values: Value) {
    let json = |command| {
        let output = shell.ok(&format!("{command} 2>/dev/null"));
        serde_json::from_str::<Value>(&output).unwrap()
    };
    let shown = &json("show --all --json")["ports"][0]["settings"];
    for (key, value) in values.as_object().unwrap() {
        assert_eq!(&shown[key], value, "{key}");
    }
    let recorded = &json("snapshot -o card.json >/dev/null 2>&1; cat card.json")["devices"][1]["settings"]
        ["buffer.total"];
    total.inspect(|total| assert_eq!(recorded, total));
}

#[test]
fn a_connectx_5_from_the_factory_and_with_pfc() {
    let shell = Shell::on("ofed,cards=1,model=cx5");
    let vendor = ["vendor"; 8];
    let factory = json!({
        "dcbx": "host", "trust": "pcp", "pfc": [], "cable_length": 7,
        "buffer.sizes": [262_016, 0, 0, 0, 0, 0, 0, 0], "buffer.map": [0, 0, 0, 0, 0, 0, 0, 0],
        "ets.classes": [1, 0, 2, 3, 4, 5, 6, 7], "ets.algorithms": vendor,
        "rate_limit_mbps": [0, 0, 0, 0, 0, 0, 0, 0],
    });
    assert_shows(&shell, Some(262_016), factory);
    shell.ok("apply --set trust=dscp --set dscp_map.26=3 --set pfc=3");
    let with_pfc = json!({
        "trust": "dscp", "pfc": [3], "dscp_map.26": 3, "dscp_map.63": 7, "cable_length": 7,
        "buffer.sizes": [130_944, 130_944, 0, 0, 0, 0, 0, 0], "buffer.map": [0, 0, 0, 1, 0, 0, 0, 0],
    });
    assert_shows(&shell, Some(262_016), with_pfc);
}

#[test]
fn a_connectx_7_in_a_storage_cluster() {
    let shell = Shell::on("ofed,cards=1,model=cx7");
    shell.ok("apply --set trust=dscp --set pfc=5 --set cable_length=30 --set ets.classes=0,1,2,3,4,5,6,7 \
        --set ets.algorithms=ets,ets,ets,ets,strict,strict,strict,strict --set ets.weights=9,1,80,10,0,0,0,0");
    let values = json!({
        "dcbx": "host", "trust": "dscp", "pfc": [5], "dscp_map.40": 5, "dscp_map.48": 6, "cable_length": 30,
        "buffer.sizes": [19_872, 220_896, 0, 0, 0, 0, 0, 0], "buffer.map": [0, 0, 0, 0, 0, 1, 0, 0],
        "ets.classes": [0, 1, 2, 3, 4, 5, 6, 7], "ets.weights": [9, 1, 80, 10, 0, 0, 0, 0],
        "ets.algorithms": ["ets", "ets", "ets", "ets", "strict", "strict", "strict", "strict"],
    });
    assert_shows(&shell, Some(4_151_520), values);
}

#[test]
fn a_card_that_starts_with_every_priority_in_buffer_1() {
    let shell = Shell::on("ofed,cards=1,model=cx7,quirk=all-in-buffer-one");
    let values = json!({
        "trust": "pcp", "pfc": [], "cable_length": 7,
        "buffer.sizes": [0, 156_096, 0, 0, 0, 0, 0, 0], "buffer.map": [1, 1, 1, 1, 1, 1, 1, 1],
    });
    assert_shows(&shell, None, values);
    assert!(
        !shell.ok("show").contains("buffer"),
        "it is as nobody has touched it"
    );
}

#[test]
fn a_dgx_spark_has_two_ports_and_check_sees_an_unmarked_twin() {
    let shell = Shell::on("cards=1,dual-port,twins,model=cx7");
    shell.ok("apply lossless");
    let shown = shell.ok("show");
    assert_eq!(shown.matches(" 400G ").count(), 2, "{shown}");
    assert!(shown.contains("the same port as enP2s1f0np0"), "{shown}");
    let fleet = shell.ok("snapshot -o spark.json && roce-host fleet spark.json && roce-host fleet spark.json --profile lossless");
    assert!(!fleet.contains("enP2"), "{fleet}");

    let switch = crate::shell::repository("switch/tests/fixtures/nv-set.txt");
    let check = format!(
        "check -d ens1f0np0 --switch {} --port swp1 --json || true",
        switch.display()
    );
    assert!(!shell.ok(&check).contains("twin-differs"));
    let folder = "/sys/kernel/config/rdma_cm/mlx5_2";
    shell.sim.make_dir(folder.as_ref()).unwrap();
    let tos = format!("{folder}/ports/1/default_roce_tos");
    shell.sim.write(tos.as_ref(), b"0").unwrap();
    assert!(
        shell.ok(&check).contains("twin-differs"),
        "{}",
        shell.ok(&check)
    );
    shell.exits(
        1,
        "snapshot -o spark.json && roce-host fleet spark.json --profile lossless",
    );
}
