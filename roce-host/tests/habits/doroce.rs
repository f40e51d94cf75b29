use crate::shell::{FIRST_PORT, Shell};

#[test]
fn each_flag_leaves_the_scripts_registers_and_rolls_back() {
    // PFC, global pause, the three accelerations, selective repeat, DCQCN, the frame size and the ToS.
    for (flags, wanted) in [
        ("", (0x08, false, 3, 0, true, 1522, 106)),
        ("-l -v -u -n", (0x08, false, 0, 0, true, 1522, 106)),
        ("--lossy_buf", (0, true, 3, 0, true, 1522, 106)),
        ("-t 160", (0x20, false, 3, 0, true, 1522, 160)),
        ("-t 26", (0x01, false, 3, 0, true, 1522, 26)),
        ("-m 9000", (0x08, false, 3, 0, true, 9022, 106)),
        ("-r", (0x08, false, 3, 1, true, 1522, 106)),
        ("-c --run_once -y", (0x08, false, 3, 0, false, 1522, 106)),
    ] {
        let shell = Shell::on("ofed,cards=1");
        let before = shell.state();
        shell.ok(&format!("doroce {flags}"));
        let port = shell.port(FIRST_PORT);
        let dcqcn = shell
            .sim
            .with_card(FIRST_PORT, |card, port| {
                card.ports[port].settings.slots.dcqcn
            })
            .unwrap();
        let marking = shell.sim.state().unwrap().settings.rdma["mlx5_0"].clone();
        let accelerations: u32 = port.accl[..3].iter().sum();
        let found = (
            port.flow.pfc_tx,
            port.flow.pause(),
            accelerations,
            port.accl[6],
            dcqcn,
            port.mtu,
            marking.tos,
        );
        assert_eq!((port.trust, found), (2, wanted), "{flags}");
        assert_eq!(shell.nccl(), Some(format!("NCCL_IB_TC={}\n", wanted.6)));
        shell.ok("rollback");
        assert_eq!(shell.state(), before, "{flags}");
    }
}

#[test]
fn back_returns_to_the_original_after_several_runs() {
    let shell = Shell::on("ofed,dual-port");
    let original = shell.state();
    shell.refuses("doroce -b", "has not changed this host");
    shell.ok("doroce -r -c -m 9000 -g 3 -d mlx5_0,mlx5_2");
    assert!(shell.nccl().unwrap().contains("NCCL_IB_GID_INDEX=3"));
    shell.ok("doroce -t 160 -l");
    shell.ok("doroce -b --run_once");
    assert_eq!(shell.state(), original);
}

#[test]
fn only_a_port_that_trusted_pcp_gets_the_default_map() {
    let shell = Shell::on("inbox");
    shell.ok("apply --set dscp_map.48=0");
    shell.ok("apply --set trust=dscp -d ens2np0");
    shell.ok("doroce");
    assert_eq!(shell.port(FIRST_PORT).dscp_priority[48], 6);
    assert_eq!(shell.port("0000:1a:00.0").dscp_priority[48], 0);
}

#[test]
fn exit_codes_are_true() {
    let old_card = Shell::on("model=cx4");
    old_card.refuses("doroce", "does not offer it");
    old_card.refuses("doroce -y -c", "programmable congestion control");
    assert!(old_card.ok("doroce -y").contains("skipped:"));

    let shell = Shell::on("inbox");
    let before = shell.state();
    shell.refuses("doroce -l -s", "cannot be used with");
    shell.refuses("doroce -t 256", "256");
    shell.refuses("doroce -m 99999", "mtu");
    shell.ok("sim fault ignore-writes=ROCE_ACCL");
    shell.exits(3, "doroce -y");
    assert_eq!(shell.state(), before);
}

#[test]
fn it_comes_back_after_a_reboot_until_it_is_uninstalled() {
    let shell = Shell::on("cards=1");
    let pfc_after_reboot = || {
        shell.sim.reboot().unwrap();
        shell.ok("reapply");
        shell.port(FIRST_PORT).flow.pfc_tx
    };
    shell.ok("doroce --run_once");
    assert_eq!(pfc_after_reboot(), 0);
    shell.ok("doroce");
    assert_eq!(pfc_after_reboot(), 0x08);
    let configured = shell.state();
    shell.ok("doroce --uninstall");
    assert_eq!(shell.state(), configured);
    assert_eq!(pfc_after_reboot(), 0);
    shell.ok("rollback");
    assert_eq!(pfc_after_reboot(), 0x08);
}
