//! Bonds, VFs, dual-port cards, the management path, and hosts that restrict us.

use std::sync::Mutex;

use roce_host::{Caller, Options, Progress, Selection, Value};
use roce_sim::Fault;

use crate::bench::{Bench, assert_has, notes, options, profile};
use crate::tools::{Port, Tool};

#[test]
fn every_layout_takes_lossless_and_gives_it_back() {
    let layouts = "inbox ofed dual-port bond ofed,bond soft-bond management-bond,cards=3 vfs=2,sfs=2 switchdev,vfs=2 bluefield-nic \
        infiniband other-vendor broken lockdown net-admin stale-driver model=cx4";
    for layout in layouts.split_whitespace() {
        let bench = Bench::new(layout);
        let before = bench.everything();
        let outcome = bench
            .try_apply("lossless mtu=4200", &[])
            .unwrap_or_else(|error| panic!("{layout}: {error}"));
        assert!(
            outcome
                .plan
                .steps
                .iter()
                .any(|step| step.key == "pfc" && step.new == [3u32].into()),
            "{layout}"
        );
        assert!(
            bench.link_drops().iter().all(|&drops| drops <= 1),
            "{layout}"
        );
        assert!(!bench.apply("lossless mtu=4200").changed, "{layout}");
        bench.rolls_back_to(&before);
    }
}

#[test]
fn the_management_bond_is_left_out_unless_named() {
    let bench = Bench::new("management-bond,cards=3");
    assert_has(
        notes(&bench.apply("lossless")),
        "bond0: left out because it carries the default route; name it with `-d bond0`",
    );
    // The third port has a default route too, with a worse metric.
    assert_eq!(bench.values("pfc"), ["none", "none", "3"]);
    bench.try_apply("lossless", &["bond0"]).unwrap();
    assert_eq!(bench.values("pfc"), ["3"; 3]);
}

#[test]
fn a_host_with_only_its_management_path_is_refused() {
    assert_has(
        Bench::new("management-bond,cards=2").refusal("lossless", &[]),
        "it carries the default route",
    );
}

#[test]
fn the_port_of_the_ssh_connection_is_left_out() {
    let bench = Bench::new("inbox");
    let address = bench.host.inspect(&Selection::all(), false).unwrap().ports[1].gids[0].address;
    let std::net::IpAddr::V4(local) = address else {
        panic!("{address}")
    };
    let peer = std::net::Ipv4Addr::from_bits(local.to_bits() ^ 1).into();
    let host = bench.host.clone().with_caller(Some(Caller {
        peer,
        local: address,
    }));
    let outcome = host
        .apply(&profile("lossless"), &Selection::all(), &options())
        .unwrap();
    assert_has(
        notes(&outcome),
        "ens2np0: left out because it carries your SSH connection",
    );
    assert_eq!(bench.values("pfc"), ["3", "none"]);

    // At a boot nothing tells of it, nor of the card that takes its slot.
    bench.reboot();
    assert_eq!(bench.values("pfc"), ["3", "none"]);
    bench
        .sim
        .replace_card(&bench.port(1).pci, roce_sim::Model::Cx7)
        .unwrap();
    bench.reboot();
    assert_eq!(bench.values("pfc"), ["3", "none"]);
}

#[test]
fn a_hardware_bond_gets_port_settings_on_each_member_and_one_tos() {
    for name in ["mlx5_bond_0", "bond0", "ens1f1np1", "17:00.1"] {
        let bench = Bench::new("bond,cards=1");
        bench
            .try_apply("lossless mtu=9000 cnp.dscp=40", &[name])
            .unwrap();
        assert_eq!(bench.values("pfc"), ["3", "3"], "{name}");
        assert_eq!(bench.marking("tos"), [106u32.into()]);
        assert_eq!(bench.everything().settings.mtus["bond0"], 9000);
    }
}

#[test]
fn a_bond_s_members_are_bounced_one_at_a_time_and_other_ports_together() {
    for (layout, waits) in [
        ("soft-bond", vec!["ens1np0", "ens2np0"]),
        ("inbox", vec!["ens1np0 ens2np0"]),
    ] {
        let bench = Bench::new(layout);
        bench.sim.inject(Fault::LinkStaysDown).unwrap();
        let seen = Mutex::new(Vec::new());
        let release = |event: Progress| {
            if let Progress::Waiting(links, _) = event {
                seen.lock().unwrap().push(links.join(" "));
                bench
                    .sim
                    .clear_faults()
                    .and_then(|()| bench.sim.inject(Fault::LinkStaysDown))
                    .unwrap();
            }
        };
        bench
            .host
            .apply(
                &profile("pfc=3"),
                &Selection::all(),
                &Options {
                    progress: &release,
                    ..Options::default()
                },
            )
            .unwrap();
        assert_eq!(seen.into_inner().unwrap(), waits);
    }
}

#[test]
fn what_a_rival_writes_while_the_link_returns_is_no_success() {
    for tool in [Tool::AddDscp(26, 5), Tool::Pfc(0x10), Tool::RawPfcRx(0x18)] {
        let bench = Bench::new("cards=1");
        bench.sim.inject(Fault::LinkStaysDown).unwrap();
        let hook = |event: Progress| {
            if let Progress::Waiting(..) = event {
                bench.sim.clear_faults().unwrap();
                bench.tool(0, tool.clone());
            }
        };
        let options = Options {
            progress: &hook,
            ..Options::default()
        };
        let applied = (bench.host).apply(&profile("lossless"), &Selection::all(), &options);
        assert_has(applied.unwrap_err(), "but reads back as");
    }
}

#[test]
fn a_bond_that_loses_a_member_keeps_the_other() {
    let bench = Bench::new("soft-bond");
    let before = bench.everything();
    bench.sim.inject(Fault::LinkStaysDown).unwrap();
    let error = bench.try_apply("lossless", &[]).unwrap_err();
    assert_has(
        &error,
        "Not put back:\n  ens1np0: link should be up but is down",
    );
    assert_eq!((error.exit_code(), bench.link_drops()[1]), (4, 0));
    assert_eq!(bench.everything(), before);
}

#[test]
fn a_bond_across_cards_and_members_that_differ_are_pointed_out() {
    let bench = Bench::new("soft-bond");
    assert_has(
        notes(&bench.apply("lossless")),
        "its members are on different cards",
    );
    bench.tool(1, Tool::Pfc(0x10));
    let warnings = bench
        .host
        .inspect(&Selection::all(), false)
        .unwrap()
        .warnings();
    assert_has(
        &warnings[0],
        "ens2np0: it differs from ens1np0, in the same bond, in",
    );
}

#[test]
fn a_vlan_gets_its_mtu_back() {
    let bench = Bench::new("management-bond,cards=2");
    let before = bench.everything();
    bench.try_apply("mtu=1400", &["bond0"]).unwrap();
    assert_eq!(bench.everything().settings.mtus["bond0.100"], 1400);
    bench.rolls_back_to(&before);
}

#[test]
fn a_vlan_gets_its_mtu_back_when_the_port_already_has_its_own() {
    let bench = Bench::new("management-bond,cards=2");
    let before = bench.everything();
    for words in ["mtu=1400", "mtu=1500"] {
        bench.try_apply(words, &["bond0"]).unwrap();
    }
    assert_eq!(bench.everything().settings.mtus["bond0.100"], 1400);
    let original = bench.host.baseline("original").unwrap();
    let plan = bench.host.diff(&original, &Selection::all()).unwrap();
    let steps: Vec<_> = plan
        .steps
        .iter()
        .map(|it| (&*it.device, &*it.key))
        .collect();
    assert_eq!(steps, [("bond0.100", "mtu")]);
    bench.restore_original();
    assert_eq!(bench.everything(), before);
}

#[test]
fn a_vlan_that_is_gone_is_not_missed() {
    let bench = Bench::new("management-bond,cards=2");
    bench.try_apply("mtu=1400", &["bond0"]).unwrap();
    bench.sim.rename("bond0.100", "storage").unwrap();
    bench.host.rollback(&options()).unwrap();
    let original = bench.host.baseline("original").unwrap();
    let plan = bench.host.diff(&original, &Selection::all()).unwrap();
    assert!(plan.steps.is_empty() && plan.notes.is_empty(), "{plan:?}");
    assert_eq!(bench.everything().settings.mtus["bond0"], 1500);
}

#[test]
fn a_vlan_made_after_the_first_change_is_not_in_original() {
    let bench = Bench::new("management-bond,cards=2");
    let set_vlan_mtu = |netdev: &str, mtu| {
        let port = Port {
            netdev: netdev.into(),
            ..bench.port(0)
        };
        Tool::Mtu(mtu).on_sim(&bench.sim, &port);
    };
    bench.try_apply("mtu=9000", &["bond0"]).unwrap();
    bench.sim.rename("bond0.100", "storage").unwrap();
    set_vlan_mtu("storage", 9000);
    bench.try_apply("mtu=4200", &["bond0"]).unwrap();
    bench.restore_original();
    assert_eq!(bench.everything().settings.mtus["storage"], 1500);

    // One that is too small for IPv6 is left alone, and holds nothing else up.
    bench.sim.rename("storage", "bond0.100").unwrap();
    set_vlan_mtu("bond0.100", 1200);
    bench.try_apply("pfc=3", &["bond0"]).unwrap();
    bench.restore_original();
    assert_eq!(bench.everything().settings.mtus["bond0.100"], 1200);
    assert_eq!(bench.values("pfc"), ["none", "none"]);
}

#[test]
fn vfs_are_marked_only_on_request_and_late_ones_too() {
    let bench = Bench::new("cards=1,vfs=1,sfs=1");
    let tos = |values: &[u32]| {
        values
            .iter()
            .map(|&tos| Value::Int(tos))
            .collect::<Vec<_>>()
    };
    bench.apply("lossless");
    assert_eq!(bench.marking("tos"), tos(&[106, 0, 0]));
    bench
        .host
        .apply(
            &profile("lossless"),
            &Selection {
                vfs: true,
                ..Selection::all()
            },
            &options(),
        )
        .unwrap();
    bench.sim.add_vfs("0000:17:00.0", 1).unwrap();
    assert_eq!(bench.marking("tos"), tos(&[106, 106, 106, 0]));
    bench.host.reapply(&options()).unwrap();
    assert_eq!(bench.marking("tos"), tos(&[106; 4]));
    assert_has(bench.refusal("pfc=4", &["ens1f0v0"]), "takes marking only");
}

#[test]
fn devices_that_are_not_ours_are_skipped_with_a_reason() {
    let bench = Bench::new("infiniband,other-vendor,broken");
    let notes = notes(&bench.apply("lossless"));
    for reason in [
        "InfiniBand port",
        "not a ConnectX or BlueField",
        "its firmware answers no query",
    ] {
        assert_has(&notes, reason);
    }
    let values = bench.values("pfc");
    assert_eq!(values[..2], ["3", "3"]);
    assert_has(&values[2], "unreadable");
    assert_has(
        bench.refusal(
            "lossless",
            &[&bench.host.topology().unwrap().skipped[0].name],
        ),
        "InfiniBand",
    );
}

#[test]
fn lockdown_allows_what_netlink_and_configfs_do() {
    let bench = Bench::new("lockdown");
    assert_has(notes(&bench.apply("lossless")), "lockdown");
    assert_eq!(
        [
            bench.values("trust"),
            bench.values("pfc"),
            bench.values("tos")
        ],
        [["dscp"; 2], ["3"; 2], ["106"; 2]]
    );
    // Neither could be put back: the old values cannot be read.
    for named in [
        "accl.slow_restart=false",
        "dscp_map.26=5",
        "buffer.map=0,0,0,0,0,0,0,1",
    ] {
        assert_has(bench.refusal(named, &[]), "lockdown");
    }
    assert!(
        bench
            .host
            .diff(&profile("lossless"), &Selection::all())
            .unwrap()
            .has_unknowns()
    );
}

#[test]
fn without_privilege_there_is_only_reading() {
    let bench = Bench::new("unprivileged");
    assert_eq!(bench.values("pause"), ["both"; 2]);
    assert_has(bench.refusal("lossless", &[]), "needs root");
}

#[test]
fn a_bluefield_that_owns_its_ports_is_not_changed() {
    let bench = Bench::new("bluefield-restricted");
    assert_has(
        bench.refusal("pfc=3", &[]),
        "this function may not configure its port",
    );
    let bench = Bench::new("bluefield-dpu");
    assert_has(bench.refusal("lossless", &[]), "Arm side");
    assert!(bench.apply("tos=106").changed);
}

#[test]
fn firmware_s_dcbx_is_taken_over_only_on_request() {
    let bench = Bench::new("firmware-dcbx");
    let before = bench.everything();
    assert_has(bench.refusal("lossless", &[]), "--set dcbx=host");
    assert!(
        bench
            .host
            .diff(&profile("pfc=4"), &Selection::all())
            .unwrap()
            .is_empty()
    );
    bench.apply("lossless dcbx=firmware");
    assert_eq!(
        [bench.values("pfc"), bench.values("trust")],
        [["4"; 2], ["dscp"; 2]]
    );
    bench.apply("lossless dcbx=host");
    assert_eq!(
        [bench.values("pfc"), bench.values("dcbx")],
        [["3"; 2], ["host"; 2]]
    );
    bench.restore_original();
    assert_eq!(bench.everything(), before);
}

#[test]
fn lldpad_is_stopped_only_on_request() {
    let bench = Bench::new("lldpad");
    let before = bench.everything();
    assert_has(bench.refusal("lossless", &[]), "--set lldpad=false");
    bench.apply("lossless lldpad=false");
    assert!(!bench.everything().settings.lldpad_running);
    bench.rolls_back_to(&before);
}

#[test]
fn an_undo_spares_the_member_that_still_works() {
    let bench = Bench::new("soft-bond");
    bench
        .sim
        .inject_on("0000:1a:00.0", Fault::LinkStaysDown)
        .unwrap();
    let error = bench.try_apply("pfc=3", &[]).unwrap_err();
    assert_has(&error, "ens1np0: pfc should be none but is 3");
    assert_eq!(bench.link_drops()[0], 1);
}

#[test]
fn a_restore_that_lldpad_would_overwrite_is_refused() {
    let bench = Bench::new("lldpad");
    let snapshot = bench.host.snapshot(&Selection::all()).unwrap();
    bench.apply("lossless lldpad=false");
    bench.apply("lldpad=true");
    assert_has(
        bench
            .host
            .restore(&snapshot, &Selection::all(), &options())
            .unwrap_err(),
        "lldpad is running",
    );
}
