//! The real driver and Debian's tools must see what the firmware model holds, and change it.

use std::time::Duration;

use roce_lab::{Lab, Options, Shutdown};
use roce_sim::Fault;
use roce_sim::firmware::Settings;

fn settings(lab: &Lab, port: usize) -> Settings {
    lab.card(0, |card| card.ports[port].settings.clone())
}

/// The last word of the line that starts with `name`.
#[track_caller]
fn value<'a>(table: &'a str, name: &str) -> &'a str {
    let mut rows = table.lines().map(str::split_whitespace);
    let row = rows.find(|words| words.clone().next() == Some(name));
    row.and_then(Iterator::last).expect(table)
}

#[test]
#[ignore = "boots QEMU, and builds the guest on first use"]
fn tools_agree_with_the_model() {
    let options = Options {
        dual_port: true,
        ..Options::default()
    };
    let mut lab = Lab::boot(options).unwrap();
    let factory = settings(&lab, 0);
    tools_write_the_model(&lab);
    assert_eq!(settings(&lab, 0), factory, "the other port changed");
    tools_read_the_model(&lab);
    links_follow_faults(&lab);
    queue_pairs_connect(&lab);
    commands_behave_as_in_a_shell(&lab);

    lab.reload_driver().unwrap();
    assert_eq!(settings(&lab, 1).flow.pfc_tx, 0x08);
    lab.factory_reset().unwrap();
    assert_eq!(settings(&lab, 1), factory);

    lab.ok("dcb pfc set dev eth1 prio-pfc 3:on; echo kept >kept; sync; echo lost >lost");
    lab.set_kernel_arguments("ip=eth0:dhcp");
    lab.replace_card_at_reboot(0);
    lab.delay_card_at_reboot(0);
    lab.reboot(Shutdown::PowerCut).unwrap();
    lab.ok("grep -q ip=eth0:dhcp /proc/cmdline && ! test -e /sys/class/net/eth0");
    lab.find_late_cards().unwrap();
    assert_eq!(
        lab.ok("cat /sys/class/net/eth0/address"),
        "02:c9:00:01:01:00\n"
    );
    assert_eq!(lab.run("cat kept lost").stdout, "kept\n");
    assert_eq!(settings(&lab, 1), factory);
}

fn queue_pairs_connect(lab: &Lab) {
    let line = r#"timeout 60 sh -c '
        ibv_rc_pingpong -d mlx5_0 -g 0 -e & server=$!
        until ss -ltn | grep -q :18515; do sleep 0.1; done
        ibv_rc_pingpong -d mlx5_0 -g 0 -e 127.0.0.1 &
        until [ $(rdma resource show qp | grep -c "RC state RTS") = 2 ]; do sleep 0.1; done
        kill $server $!; wait'"#;
    lab.ok(line);
    assert!(!lab.ok("rdma resource show qp").contains("type RC"));
}

fn tools_write_the_model(lab: &Lab) {
    let before = lab.statistics(0, 1);
    lab.ok("dcb pfc set dev eth1 prio-pfc 3:on");
    assert_eq!((lab.statistics(0, 1) - before).link_drops, 1);
    lab.ok("dcb app add dev eth1 dscp-prio 10:3");
    lab.ok("dcb buffer set dev eth1 buffer-size 2:12800");
    lab.ok("ethtool --set-tunable eth1 pfc-prevention-tout 200");
    lab.ok("mstreg -d 01:00.1 -y --reg_name ROCE_ACCL --set roce_slow_restart_en=0");
    let port = settings(lab, 1);
    assert_eq!((port.flow.pfc_tx, port.flow.pause_tx), (0x08, false));
    assert_eq!((port.trust, port.dscp_priority[10]), (2, 3));
    assert_eq!(port.buffers.unwrap().buffers[2].size, 100);
    assert_eq!(port.flow.stall_critical_ms, 200);
    assert_eq!(port.accl[..3], [1, 0, 0]);
}

fn tools_read_the_model(lab: &Lab) {
    lab.card(0, |card| {
        let port = &mut card.ports[0];
        (port.settings.flow.pfc_tx, port.settings.flow.pfc_rx) = (0x20, 0x20);
        port.settings.flow.pause_rx = false;
        port.counters.priorities[5].rx_pause = 77;
        port.counters.congestion.np_cnp_sent = 1 << 33;
        port.counters.queue.packet_seq_err = 9;
    });
    let before = lab.statistics(0, 0);
    assert!(lab.ok("dcb pfc show dev eth0").contains("4:off 5:on 6:off"));
    let pause = lab.ok("ethtool -a eth0");
    assert_eq!((value(&pause, "RX:"), value(&pause, "TX:")), ("off", "on"));
    assert_eq!(value(&lab.ok("ethtool -S eth0"), "rx_prio5_pause:"), "77");
    let pfcc = lab.ok("mstreg -d 01:00.0 --reg_name PFCC --get \
        -i local_port=1,pnat=0,lp_msb=0,dcbx_operation_type=0");
    assert_eq!(value(&pfcc, "pfctx"), "0x00000020");
    let counters =
        "cd /sys/class/infiniband/mlx5_0/ports/1/hw_counters; cat np_cnp_sent packet_seq_err";
    assert_eq!(lab.ok(counters), "8589934592\n9\n");
    let cost = lab.statistics(0, 0) - before;
    assert!(cost.commands > 0 && cost.config_accesses > 0);
    assert_eq!(cost.writes, 0);
}

fn links_follow_faults(lab: &Lab) {
    let wait_for = |carrier| {
        let line =
            format!("until grep -q {carrier} /sys/class/net/eth0/carrier; do sleep 0.1; done");
        lab.run_within(&line, Duration::from_secs(20)).status
    };
    lab.card(0, |card| card.inject(Fault::LinkStaysDown));
    lab.ok("dcb pfc set dev eth0 prio-pfc 1:on");
    assert_eq!(wait_for(0), 0);
    assert_eq!(lab.ok("sleep 1; cat /sys/class/net/eth0/carrier"), "0\n");
    lab.card(0, |card| card.clear_faults());
    assert_eq!(wait_for(1), 0);
}

fn commands_behave_as_in_a_shell(lab: &Lab) {
    let output = lab.run("echo out; echo err >/dev/stderr; exit 3");
    assert_eq!(
        (output.status, &*output.stdout, &*output.stderr),
        (3, "out\n", "err\n")
    );
    let late = lab.run_within("sleep 60", Duration::from_millis(100));
    assert_eq!(late.status, 124);
    lab.ok("mkfifo pipe; (read word <pipe; echo noise; echo $word >pipe) &");
    assert_eq!(lab.ok("echo alive >pipe; cat pipe"), "alive\n");
    lab.copy(env!("CARGO_BIN_EXE_roce-lab"), "/opt/new folder/it's")
        .unwrap();
    assert!(lab.ok(r"/opt/new\ folder/it\'s --help").contains("--nics"));
}
