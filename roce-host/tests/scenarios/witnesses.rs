//! Debian's own tools read what we wrote, and we read what they wrote.

use crate::everywhere::INBOX_SETTINGS;
use crate::rig::{Rig, assert_has};

const PORT: &str = "local_port=1,lp_msb=0";

fn squeezed(rig: &impl Rig, line: &str) -> String {
    rig.ok(line)
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ")
}

pub fn they_read_what_we_wrote<R: Rig>(rig: &R) {
    let settings = INBOX_SETTINGS
        .map(|setting| format!(" --set {setting}"))
        .concat();
    rig.ok(&format!(
        "roce-host apply lossless{settings} --set cc.counters.0=on -d eth0"
    ));
    let get =
        |name: &str, indexes: &str| format!("mstreg -d 01:00.0 --get --reg_name {name} {indexes}");
    let ppcc = |slot: u32, index: u32, command: u32| {
        get(
            "PPCC",
            &format!(
                "-i {PORT},pnat=0,algo_slot={slot},algo_param_index={index} --op cmd_type={command}"
            ),
        )
    };
    let cc_params =
        "cd /sys/kernel/debug/mlx5/0000:01:00.0/cc_params; cat np_cnp_dscp np_cnp_prio rp_ai_rate";
    let rdma_cm = "cd /sys/kernel/config/rdma_cm; mkdir mlx5_0; cat mlx5_0/ports/1/default_roce_mode mlx5_0/ports/1/default_roce_tos; rmdir mlx5_0";
    let witnesses: [(&str, &[&str]); 18] = [
        (
            "dcb pfc show dev eth0",
            &[
                "delay 30",
                "prio-pfc 0:off 1:off 2:off 3:on 4:off 5:off 6:off 7:off",
            ],
        ),
        ("dcb -N app show dev eth0", &[" 10:4 ", " 26:3 ", " 63:7"]),
        (
            "dcb ets show dev eth0",
            &[
                // The weight of a strict class is 0 on the inbox driver, and 100 on OFED.
                "tc-bw 0:40 ",
                " 3:60 ",
                "tc-tsa 0:ets 1:strict 2:strict 3:ets",
                "prio-tc 0:0 1:0 2:0 3:3 4:0 5:0 6:6 7:0",
            ],
        ),
        // dcb takes the driver's kbit/s for bytes a second.
        (
            "dcb -j maxrate show dev eth0",
            &["[0,0,0,0,0,0,1500000,30000000]"],
        ),
        (
            "dcb -j buffer show dev eth0",
            &["[0,0,0,1,0,0,0,0]", "[73728,184320,0,0,0,0,0,0]"],
        ),
        ("dcb dcbx show dev eth0", &["host"]),
        ("ethtool -a eth0", &["RX: off TX: off"]),
        ("ethtool --get-tunable eth0 pfc-prevention-tout", &["100"]),
        ("ip link show eth0", &["mtu 9000"]),
        (rdma_cm, &["IB/RoCE v1 106"]),
        (cc_params, &["40 5 10"]),
        (
            &get("QPTS", &format!("-i {PORT}")),
            &["trust_state | 0x00000002"],
        ),
        (
            &get("QPDPM", &format!("-i {PORT}")),
            &["dscp[10] | 0x00000004", "dscp[26] | 0x00000003"],
        ),
        (
            &get("PFCC", &format!("-i {PORT},pnat=0,dcbx_operation_type=0")),
            &[
                "pfctx | 0x00000008",
                "pfcrx | 0x00000008",
                "pptx | 0x00000000",
                "buf_ownership | 0x00000002",
            ],
        ),
        (
            &get("ROCE_ACCL", ""),
            &[
                "roce_adp_retrans_en | 0x00000000",
                "roce_slow_restart_en | 0x00000000",
                "roce_slow_restart_idle_en | 0x00000001",
            ],
        ),
        (&ppcc(15, 0, 3), &[" value | 0x00000000"]),
        (
            &ppcc(0, 0, 3),
            &[" value | 0x00000001", "counter_en | 0x00000001"],
        ),
        (&ppcc(0, 4, 6), &[" value | 0x00000024"]),
    ];
    for (line, parts) in witnesses {
        let text = squeezed(rig, line);
        parts.iter().for_each(|part| assert_has(&text, part));
    }
}

pub fn we_read_what_they_wrote<R: Rig>(rig: &R) {
    let ppcc = format!("mstreg -d 01:00.0 -y --reg_name PPCC -i {PORT},pnat=0");
    let writes = [
        ("ethtool -A eth0 rx on tx off", "pause=rx"),
        (
            "ethtool -A eth0 rx off; dcb pfc set dev eth0 prio-pfc 2:on 5:on delay 12",
            "pfc=2,5 pfc_rx=2,5 cable_length=12 pause=off",
        ),
        (
            "dcb app add dev eth0 dscp-prio 33:6",
            "trust=dscp dscp_map.33=6 dscp_map.34=4",
        ),
        (
            "dcb ets set dev eth0 tc-tsa all:strict 1:ets 2:ets tc-bw all:0 1:30 2:70 prio-tc all:1 7:2",
            "ets.classes=1,1,1,1,1,1,1,2 ets.weights=0,30,70,0,0,0,0,0 ets.algorithms=strict,ets,ets,strict,strict,strict,strict,strict",
        ),
        (
            "dcb maxrate set dev eth0 tc-maxrate 4:16mbit",
            "rate_limit_mbps=0,0,0,0,2000,0,0,0",
        ),
        // This comes before the buffers, whose thresholds some drivers do not move with the MTU.
        (
            "ethtool --set-tunable eth0 pfc-prevention-tout 250; ip link set eth0 mtu 2000",
            "pfc_stall_ms=250 mtu=2000",
        ),
        (
            "dcb buffer set dev eth0 buffer-size 0:102400 1:128000 7:1280 prio-buffer 7:7",
            "buffer.owner=software buffer.sizes=102400,128000,0,0,0,0,0,1280 buffer.map=0,0,1,0,0,1,0,7",
        ),
        (
            "mstreg -d 01:00.0 -y --reg_name ROCE_ACCL --set roce_adp_retrans_en=0,roce_tx_window_en=1,roce_slow_restart_en=0,roce_slow_restart_idle_en=1,\
             min_ack_timeout_limit_disabled=0,adaptive_routing_forced_en=1,selective_repeat_forced_en=0,ack_dscp_force=1,ack_dscp=41",
            "accl.adaptive_retransmission=off accl.tx_window=on accl.slow_restart=off accl.slow_restart_idle=on accl.no_min_ack_timeout=off \
             accl.adaptive_routing=on accl.selective_repeat=off accl.ack_dscp_force=on accl.ack_dscp=41",
        ),
        (
            &format!("{ppcc},algo_slot=15,algo_param_index=0 --set cmd_type=2"),
            "cc.slot.15=off cc.slot.0=on",
        ),
        (
            &format!("{ppcc},algo_slot=0,algo_param_index=5 --set cmd_type=8,value=777"),
            "cc.param.0.hai=777",
        ),
    ];
    for (line, expected) in writes {
        rig.ok(line);
        let values: String = expected
            .split_whitespace()
            .map(|value| format!(" --set {value}"))
            .collect();
        rig.ok(&format!("roce-host diff -d eth0{values}"));
    }
}
