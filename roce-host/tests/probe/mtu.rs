//! Small MTUs, in each place where one can be.

use roce_host::probe::{Code, Rail};

use crate::fabric::{FAR, Fabric, NEAR};
use crate::{assert_reports, sh};

#[track_caller]
fn assert_mtu(rails: &[Rail], path: u32, roce: u32) {
    for mtu in rails.iter().map(|rail| rail.mtu.unwrap()) {
        assert_eq!((mtu.interface, mtu.path, mtu.roce), (9000, path, roce));
    }
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_router_names_its_mtu_and_a_repair_shows_at_once() {
    let fabric = Fabric::new();
    for (mtu, exit, roce) in [(1500, 1, 1024), (4191, 1, 2048), (4192, 0, 4096)] {
        sh(&format!("ip -n router link set r2 mtu {mtu}"));
        assert_mtu(&fabric.both_find(FAR, exit, &[Code::MtuRouter]), mtu, roce);
    }
    assert_eq!(fabric.run(&format!("--tos 106 --strict {}", FAR[0])).0, 1);
    sh("ip -n router link set r2 mtu 9000");
    assert_mtu(&fabric.both_find(FAR, 0, &[]), 9000, 4096);
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_small_switch_port_is_found_by_halving() {
    let fabric = Fabric::new();
    sh("ip -n switch link set sw-b1 mtu 1500");
    for rail in fabric.both_find(NEAR, 1, &[Code::MtuSilent]) {
        // A bridge may leave room for a VLAN tag.
        let mtu = rail.mtu.unwrap();
        assert!(
            [1500, 1504].contains(&mtu.path) && mtu.roce == 1024,
            "{mtu:?}"
        );
    }
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_small_port_of_the_peer_is_found_by_halving() {
    let fabric = Fabric::new();
    sh("ip -n peer link set b1 mtu 4000");
    for rail in fabric.both_find(NEAR, 1, &[Code::MtuSilent]) {
        assert_eq!(rail.mtu.unwrap().roce, 2048);
    }
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn fragments_show_a_small_way_back() {
    let fabric = Fabric::new();
    fabric.allow_ping();
    for (mtu, exit, roce) in [(4192, 0, 4096), (1500, 1, 1024)] {
        sh(&format!(
            "ip -n router route replace 10.1.0.1 dev r1 mtu lock {mtu}
            ip -n router route replace fd01::1 dev r1 mtu lock {mtu}"
        ));
        let mut rails = fabric.both_find(FAR, exit, &[Code::MtuReturn]);
        let report = fabric.run_unprivileged(&format!("--json {}", FAR.join(" ")));
        rails.extend(assert_reports(report, exit, &[&[Code::MtuReturn][..]; 2]));
        for found in rails.iter().map(|rail| rail.mtu.unwrap()) {
            assert!(
                found.path.abs_diff(mtu) < 8 && found.roce == roce,
                "{found:?}"
            );
        }
    }
}
