use mlxreg_sys::Method;
use roce_host::habits::reg::{Request, layout};
use roce_host::{Host, Options, Selection};
use roce_sim::firmware::Card;
use snapbox::{assert_data_eq, str};

use crate::shell::{FIRST_PORT, Shell};

const PFC_3: &str = "prio_mask_tx=8,prio_mask_rx=8,pfctx=8,pfcrx=8,pptx=0,pprx=0";

fn reg(arguments: &str) -> String {
    format!("reg -d mlx5_0 --reg_name {arguments}")
}

#[test]
fn get_prints_mlxregs_table_with_one_command() {
    let shell = Shell::on("bond");
    for device in ["mlx5_bond_0", "ens1f0np0", "17:00.0", FIRST_PORT, "bond0"] {
        let table = shell.ok(&format!("reg -d {device} --reg_name qpts -g"));
        assert_eq!(
            table.lines().skip(1).collect::<Vec<_>>(),
            [
                "Sending access register...",
                "",
                "Field Name     | Data    ",
                "============================",
                "lp_msb         | 0x00000000",
                "local_port     | 0x00000001",
                "trust_state    | 0x00000001",
                "============================",
            ]
        );
    }
    let host = Host::on(roce_host::machine::Simulated(shell.sim.clone()));
    let before = shell.sim.stats().unwrap().commands;
    host.read_register("ens1f0np0", &Request::new(layout("QPTS").unwrap()))
        .unwrap();
    assert_eq!(shell.sim.stats().unwrap().commands - before, 1);
}

#[test]
fn raw_mode_json_and_layouts() {
    let shell = Shell::on("inbox");
    shell.ok("reg -d mlx5_0 --reg_id 0x4002 --reg_len 8 --set 0x0.0:32=0x10000,0x4.0:32=2 --yes");
    assert_data_eq!(
        shell.ok("reg -d mlx5_0 --reg_id 0x4002 --reg_len 8 --indexes 0x0.16:8=1 --get"),
        str![[r#"
...
Address    | Data
=======================
0x00000000 | 0x00010000
0x00000004 | 0x00000002
=======================

"#]]
    );
    let json: serde_json::Value =
        serde_json::from_str(&shell.ok(&reg("QPTS --get --json"))).unwrap();
    assert_eq!(json["fields"]["trust_state"], 2);
    assert!(
        shell
            .ok("reg --show_reg PFCC")
            .contains("| 0x00000008      | 16            | 8           | RW")
    );
    assert!(shell.ok("reg --show_regs").contains("\nROCE_ACCL\n"));
    Shell::on("model=cx5").refuses(&reg("PPCC --get"), "does not support this register");
}

/// Firmware is the judge: a set through the engine must leave what the raw request would.
#[test]
fn a_set_does_what_firmware_would_and_rolls_back() {
    let steps = [
        ("QPDPM", "dscp[26]=0x8005,dscp[0]=0x8001"),
        ("QPTS", "trust_state=2"),
        ("QPDPM", "dscp[48]=0x8007"),
        ("QPTS", "local_port=1,trust_state=1"),
        ("PFCC", "pptx=0"),
        ("PFCC", PFC_3),
        ("PFCC", "prio_mask_tx=0x20,pfctx=0x20"),
        ("PFCC", "prio_mask_rx=0x0c,pfcrx=0x04"),
        (
            "PFCC",
            "prio_mask_tx=0xff,prio_mask_rx=0xff,pfctx=0,pfcrx=0,pprx=1",
        ),
        ("ROCE_ACCL", "roce_tx_window_en=1,roce_slow_restart_en=0"),
        (
            "ROCE_ACCL",
            "selective_repeat_force_en=1,adaptive_routing_forced_en=0",
        ),
        (
            "ROCE_ACCL",
            "ack_dscp_force=1,ack_dscp=010,ack_dscp_force_field_select=1",
        ),
        ("PPCC", "algo_slot=15,cmd_type=2"),
        ("PPCC", "algo_slot=0,cmd_type=1,counter_en=1"),
        ("PPCC", "algo_param_index=4,cmd_type=8,value=36"),
        ("PPCC", "cmd_type=0xb,text_length=8,text[0]=400,text[1]=7"),
        ("QTCT", "switch_prio=3,tclass=5"),
        ("QETCR", "r_2=1,max_bw_value_2=50,max_bw_units_2=4"),
        ("QETCR", "r_1=1,max_bw_value_1=7,max_bw_units_1=3"),
        ("PMTU", "admin_mtu=9022"),
        ("DCBX_PARAM", "version_admin=3"),
        ("DCBX_PARAM", "version_admin=0"),
    ];
    let shell = Shell::on("cards=1");
    let host = Host::on(roce_host::machine::Simulated(shell.sim.clone()));
    let card = || {
        shell
            .sim
            .with_card(FIRST_PORT, |card, _| Card::clone(card))
            .unwrap()
    };
    let mut states = Vec::new();
    for (name, fields) in steps {
        states.push(shell.state());
        let layout = layout(name).unwrap();
        let request = Request::new(layout).with(fields).unwrap();
        let translation = host.translate_register("mlx5_0", &request).unwrap();
        let mut raw = card();
        raw.access_register(
            0,
            Method::Set,
            layout.id,
            &mut translation.request.bytes().to_vec(),
        )
        .unwrap();
        assert_ne!(raw.settings(), card().settings(), "{fields} is no change");

        host.apply(
            &translation.profile,
            &Selection::of(["mlx5_0"]),
            &Options::default(),
        )
        .unwrap();
        assert_eq!(card().settings(), raw.settings(), "{name} {fields}");
        assert_eq!(
            host.inspect(&Selection::all(), false).unwrap().warnings(),
            []
        );
    }
    for state in states.iter().rev() {
        host.rollback(&Options::default()).unwrap();
        assert_eq!(shell.state(), *state);
    }
}

#[test]
fn buffers_weights_and_the_stall_timeout_go_through_the_driver() {
    let shell = Shell::on("cards=1");
    shell.ok("apply --set ets.algorithms=ets,ets,strict,strict,strict,strict,strict,strict --set ets.weights=50,50,0,0,0,0,0,0");
    shell.ok(&reg(
        "QETCR -y --set b_0=1,b_1=1,bw_allocation_0=30,bw_allocation_1=70",
    ));
    shell.ok(&reg(
        "PFCC -y --set critical_stall_mask=1,device_stall_critical_watermark=200",
    ));
    shell.ok(&reg("PBMC -y --set size_1=2000"));
    shell.ok(&reg("PPTB -y --set pm=0x08,prio3buff=1"));
    let port = shell.port(FIRST_PORT);
    assert_eq!([port.classes[0].weight, port.classes[1].weight], [30, 70]);
    assert_eq!(port.flow.stall_critical_ms, 200);
    let buffers = port.buffers.unwrap();
    assert_eq!(
        (buffers.buffers[1].size, buffers.priority_buffer[3]),
        (2000, 1)
    );
    shell.ok(&reg("PFCC -y --set set_buf_ownership=1"));
    assert_eq!(shell.port(FIRST_PORT).buffers, None);
}

#[test]
fn a_set_needs_yes_and_is_saved_only_on_request() {
    let shell = Shell::on("inbox");
    shell.refuses(
        &reg("QPTS --set trust_state=2"),
        "trust_state    | 0x00000002",
    );
    for (save, trust_after_reboot) in [("", 1), ("--save", 2)] {
        shell.ok(&reg(&format!("QPTS --set trust_state=2 -y {save}")));
        assert_eq!(
            shell.sim.state().unwrap().settings.drivers[FIRST_PORT]
                .apps
                .len(),
            64
        );
        assert_eq!(shell.port("0000:1a:00.0").trust, 1);
        shell.sim.reboot().unwrap();
        shell.ok("reapply");
        assert_eq!(shell.port(FIRST_PORT).trust, trust_after_reboot);
    }
}

#[test]
fn an_ignored_write_is_a_failure() {
    let shell = Shell::on("inbox");
    shell.ok("sim fault ignore-writes=ROCE_ACCL");
    shell.exits(3, &reg("ROCE_ACCL -y --set roce_tx_window_en=1"));
}

#[test]
fn the_published_pfc_line_is_refused_and_its_correction_works() {
    let shell = Shell::on("inbox");
    let wrong = reg(
        "PFCC -y -i local_port=1,pnat=0 --set prio_mask_rx=0x08,prio_mask_tx=0x08,pfctx=1,pfcrx=1,pptx=0,pprx=0",
    );
    shell.refuses(&wrong, "would turn PFC off on priority 3");
    let output = shell.exits(2, &wrong);
    shell.ok(&reg(&format!("PFCC -y {}", output.lines().last().unwrap())));
    let flow = shell.port(FIRST_PORT).flow;
    assert_eq!(
        (flow.pfc_tx, flow.pfc_rx, flow.pause()),
        (0x08, 0x08, false)
    );
    shell.refuses(
        &reg("PFCC -y --set prio_mask_tx=0,pfctx=0"),
        "prio_mask_tx=0xff,pfctx=0x00",
    );
}

#[test]
fn what_is_wrong_ignored_or_beyond_undo_is_refused() {
    let shell = Shell::on("vfs=1");
    for (arguments, reason) in [
        ("QPTS --set trust_state=10", "3 bits wide"),
        ("QPTS --set trust_state=0x100000002", "3 bits wide"),
        ("QPTS --set trust_state=3", "1 (PCP) or 2 (DSCP)"),
        ("QPTS --set trust_stat=2", "did you mean `trust_state`"),
        ("QPTS --set trust_state=2,trust_state=1", "given twice"),
        ("QPTS --set trust_state", "not FIELD=VALUE"),
        (
            "QPTS --set trust_state=2 -i local_port=2",
            "refused a parameter",
        ),
        ("QPTS --set 0x4.0:32=0x102", "not known"),
        ("QPTS --set 0x8.0:32=1", "its 8 bytes"),
        ("QPTS --set 0x4.30:3=1", "inside one dword"),
        ("QTPS --set trust_state=2", "did you mean `QPTS`"),
        ("QPDP --set switch_prio=1", "could not be undone"),
        ("QPDPM --set dscp[26]=5", "dscp[26]=0x8005"),
        ("QPDPM --set dscp[26]=0x8009", "0 to 7"),
        ("PFCC --set aptx=1", "read-only"),
        ("PFCC --set ppan=1", "could not be undone"),
        (
            "PFCC --set cable_length=9,cable_length_mask=1",
            "could not be undone",
        ),
        ("PFCC --set pptx=0,pptx_mask_n=1", "without pptx_mask_n=0"),
        ("PFCC --set pptx=0 -i dcbx_operation_type=1", "PFCC"),
        ("PFCC --set pptx=0,set_buf_ownership=1", "would ignore pptx"),
        (
            "PFCC --set device_stall_critical_watermark=100",
            "critical_stall_mask=0x1",
        ),
        (
            "PFCC --set prio_mask_tx=8,pfctx=8,pptx=1",
            "together with PFC",
        ),
        ("PFCC --set prio_mask_tx=8", "sets nothing"),
        (
            "ROCE_ACCL --set roce_tx_window_en=1,roce_tx_window_field_select=0",
            "would ignore",
        ),
        ("ROCE_ACCL --set cc_per_plane_en=1", "NUM_OF_PLANES"),
        ("ROCE_ACCL --set time_base=4", "could not be undone"),
        ("PPCC --set cmd_type=8,value=9999", "takes 1 to 800"),
        ("PPCC --set cmd_type=8", "needs value"),
        ("PPCC --set cmd_type=0xd", "not 0xd"),
        ("PPCC --set cmd_type=1,trace_en=1", "could not be undone"),
        (
            "PPCC --set cmd_type=2 -i target_app=1",
            "could not be undone",
        ),
        ("PPCNT --set clr=1", "could not be undone"),
        ("QETCR --set g_0=1,group_0=1", "could not be undone"),
        ("QETCR --set r_0=1,max_bw_value_0=5", "max_bw_units_0"),
        ("QTCT --set tclass=1 -i switch_prio=9", "QTCT"),
        ("PPTB --set prio3buff=1", "pm=0x8"),
        ("PBMC --set xoff_threshold_0=5", "could not be undone"),
        ("DCBX_PARAM --set version_admin=2", "the driver offers only"),
    ] {
        shell.refuses(&reg(&format!("{arguments} -y")), reason);
    }
    shell.refuses(
        "reg -d ens1f0v0 --reg_name QPTS --set trust_state=2 -y",
        "physical port",
    );
    shell.refuses("reg -d mlx5_9 --reg_name QPTS --get", "no ConnectX");
    shell.refuses("reg --reg_name QPTS --get", "--device");
}

#[test]
fn a_get_never_changes_or_clears() {
    let shell = Shell::on("inbox");
    let commands = [1, 2, 7, 8, 9, 0xb, 0xd, 0x15].map(|n| format!("PPCC --op cmd_type={n}"));
    let others = [
        "PPCC -i 0x0.0:32=0x1000d",
        "PPCNT -i grp=0x10 --op clr=1",
        "PPCNT -i 0x4.31:1=1",
        "PFCC --op set_buf_ownership=1",
        "QPTS -i trust_state=2",
    ];
    for arguments in commands.iter().map(String::as_str).chain(others) {
        shell.refuses(
            &reg(&format!("{arguments} --get")),
            "which --get never does",
        );
    }
    let state = shell.ok(&reg("PPCC -i algo_slot=15 --op cmd_type=3 --get --json"));
    assert!(state.contains("\"value\": 1"), "{state}");
}
