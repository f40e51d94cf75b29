use serde_json::json;

use crate::{PORT, PROGRAM, Sim, assert_has};

#[test]
fn a_counter_that_does_not_exist_is_not_zero() {
    let sim = Sim::new("cards=1");
    sim.save_reading("before");
    sim.ok("apply lossless");
    let (_, moved) = sim.json("counters --since before");
    let port = &moved["devices"][0];
    assert_eq!(port["unknown"]["rx_pause_frames.3"], "appeared");
    assert_eq!(port["unknown"]["rx_pause_frames.global"], "vanished");
    assert_eq!(port["moved"].get("rx_pause_frames.3"), None);
    assert_eq!(port["moved"]["rx_bytes.3"], 0);
}

#[test]
fn an_uplink_in_switchdev_mode_has_its_rdma_counters() {
    let sim = Sim::new("cards=1,switchdev,vfs=2");
    sim.save_reading("before");
    sim.count(|counters| counters.congestion.np_cnp_sent = 9);
    let (_, moved) = sim.json("counters --since before");
    assert_eq!(moved["devices"][1]["moved"]["cnp_sent"], 9);
}

#[test]
fn a_wrap_is_a_rise_and_any_other_fall_is_a_reset() {
    let sim = Sim::new("cards=1");
    sim.count(|counters| {
        counters.queue.packet_seq_err = u32::MAX - 1;
        counters.queue.out_of_sequence = 1000;
        counters.priorities[3].rx_bytes = u32::MAX.into();
    });
    sim.save_reading("before");
    sim.count(|counters| {
        counters.queue.packet_seq_err = 5;
        counters.queue.out_of_sequence = 5;
        counters.priorities[3].rx_bytes = 5;
    });
    sim.save_reading("after");
    let (_, moved) = sim.json("counters --between before after");
    let [port, rdma] = [0, 1].map(|at| &moved["devices"][at]);
    assert_eq!(rdma["moved"]["sequence_naks"], 7);
    assert_eq!(rdma["unknown"], json!({ "out_of_sequence": "reset" }));
    assert_eq!(port["unknown"]["rx_bytes.3"], "reset");
}

#[test]
fn nothing_is_known_across_a_reload_or_a_reboot() {
    let sim = Sim::new("cards=1");
    for event in ["reload", "reboot"] {
        sim.save_reading("before");
        sim.ok(&format!("sim {event}"));
        let (status, moved) = sim.json("counters --since before");
        assert_eq!(
            (status, &moved["devices"][0]["moved"]),
            (2, &json!({})),
            "{event}"
        );
        let (status, found) = sim.json("diagnose --since before --allow-idle");
        assert_eq!(
            (status, &found["verdict"]),
            (2, &json!("unknown")),
            "{event}"
        );
    }
}

#[test]
fn saved_readings_may_be_pasted_and_must_fit_together() {
    let (sim, other) = (Sim::new("cards=2"), Sim::new("hostname=other"));
    sim.save_reading("first");
    let second = sim.ok("counters --json").replace('\n', "\r\n");
    sim.write(
        "second",
        &format!("\u{feff}me@host:~$ cat second\r\n{second}me@host:~$ "),
    );
    let text = sim.ok(&format!("counters --between first second -d {PORT}"));
    assert!(
        text.contains("mlx5_0") && !text.contains("mlx5_1"),
        "{text}"
    );

    sim.write("other", &other.ok("counters --json"));
    sim.ok("snapshot -o snapshot");
    for (files, message) in [
        ("second first", "is not later than the first"),
        ("first other", "no device in common"),
        ("first snapshot", "snapshot: damaged"),
    ] {
        let (status, text) = sim.run(&format!("counters --between {files}"));
        assert_eq!(status, 2);
        assert_has(&text, &[message]);
    }
}

#[test]
fn a_command_is_measured_even_if_it_fails() {
    let sim = Sim::new("cards=1");
    sim.ok("apply spectrum-x");
    let line = format!("'{PROGRAM}' sim traffic healthy; sleep 0.1; exit 3");
    let (status, text) = sim.run_words(&["counters", "--", "sh", "-c", &line]);
    assert_eq!(status, 2);
    assert_has(
        &text,
        &[
            "tx_bytes.3",
            "cnp_sent",
            "cc.0.ztr_cc_rtt_counter",
            "sh failed",
        ],
    );
}

#[test]
fn ppcc_can_be_left_out() {
    let sim = Sim::new("cards=1");
    sim.ok("apply spectrum-x");
    assert!(sim.ok("counters --all").contains("cc.0."));
    assert!(
        !sim.ok("counters --all --no-ppcc --for 1ms")
            .contains("cc.0.")
    );
}

#[test]
fn nothing_is_written_or_cleared() {
    let sim = Sim::new("ofed,dual-port");
    sim.ok("apply spectrum-x");
    sim.ok("sim traffic healthy");
    let writes = || {
        sim.host
            .stats()
            .unwrap()
            .ports
            .values()
            .map(|port| port.writes)
            .sum::<u64>()
    };
    let before = (sim.host.state().unwrap().settings, writes());
    for line in [
        "counters",
        "watch -c 1 -n 1ms",
        "diagnose --for 200ms",
        "report --for 1ms",
        "metrics",
    ] {
        sim.ok(line);
    }
    assert_eq!((sim.host.state().unwrap().settings, writes()), before);
}

#[test]
fn without_root_only_the_algorithms_counters_are_missing() {
    let (status, reading) = Sim::new("unprivileged").json("counters");
    let port = &reading["devices"][0];
    assert_eq!((status, &port["counters"]["rx_bytes.0"]), (0, &json!(0)));
    assert_has(&port["unreadable"].to_string(), &["root"]);
}
