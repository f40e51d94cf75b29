//! Two ports of each host in one subnet.

use roce_host::probe::Code;

use crate::fabric::Fabric;
use crate::{assert_reports, sh};

const SECOND: &str = "a2=10.1.0.12";

fn two_ports() -> Fabric {
    let fabric = Fabric::new();
    sh("ip address add 10.1.0.11/24 dev a2; ip link set a2 up
        ip -n peer address add 10.1.0.12/24 dev b2; ip -n peer link set b2 up");
    fabric
}

fn set(hosts: &[&str], settings: &[(&str, u8)]) {
    for host in hosts {
        for (key, value) in settings {
            sh(&format!(
                "ip netns exec {host} sh -c 'echo {value} >/proc/sys/net/ipv4/conf/all/{key}'"
            ));
        }
        sh(&format!("ip -n {host} neigh flush all"));
    }
}

fn set_both(settings: &[(&str, u8)]) {
    set(&["host", "peer"], settings);
}

fn add_source_rules() {
    for (host, port, last) in [
        ("host", "a1", 1),
        ("host", "a2", 11),
        ("peer", "b1", 2),
        ("peer", "b2", 12),
    ] {
        sh(&format!(
            "ip -n {host} rule add from 10.1.0.{last} table {last}
            ip -n {host} route add 10.1.0.0/24 dev {port} table {last}"
        ));
    }
}

fn mac(host: &str, port: &str) -> String {
    sh(&format!(
        "ip netns exec {host} cat /sys/class/net/{port}/address"
    ))
    .trim()
    .into()
}

const STRICT_ARP: [(&str, u8); 2] = [("arp_ignore", 1), ("arp_announce", 2)];

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn both_ports_of_the_peer_answer_arp() {
    let fabric = two_ports();
    add_source_rules();
    set(&["host"], &STRICT_ARP);
    let rails = fabric.finds(SECOND, 1, &[&[Code::ArpConflict]]);
    let evidence = &rails[0].findings[0].evidence[0];
    assert!(
        ["b1", "b2"]
            .iter()
            .all(|port| evidence.contains(&mac("peer", port)))
    );
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn only_the_wrong_port_of_the_peer_answers_arp() {
    let fabric = two_ports();
    set(&["host"], &STRICT_ARP);
    set(&["peer"], &[("arp_filter", 1)]);
    let rails = fabric.finds(
        &format!("a1=10.1.0.2 {SECOND}"),
        2,
        &[&[Code::SharedMac][..]; 2],
    );
    assert_eq!(rails[1].neighbor.unwrap().to_string(), mac("peer", "b1"));
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn the_reply_comes_to_the_wrong_port() {
    let fabric = two_ports();
    add_source_rules();
    set_both(&STRICT_ARP);
    sh(&format!(
        "ip -n peer neigh replace 10.1.0.11 dev b2 lladdr {}",
        mac("host", "a1")
    ));
    let rails = fabric.finds(SECOND, 1, &[&[Code::WrongLocalPort]]);
    assert_eq!(rails[0].replies_on, ["a1"]);
    fabric.allow_ping();
    assert_reports(
        fabric.run_unprivileged(&format!("--json {SECOND}")),
        1,
        &[&[Code::WrongLocalPort]],
    );
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn this_host_sends_to_the_wrong_port() {
    let fabric = two_ports();
    add_source_rules();
    set_both(&STRICT_ARP);
    sh(&format!(
        "ip neigh replace 10.1.0.12 dev a2 lladdr {}",
        mac("peer", "b1")
    ));
    fabric.finds(SECOND, 1, &[&[Code::WrongNeighbor]]);
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn strict_arp_needs_source_rules() {
    let fabric = two_ports();
    set_both(&STRICT_ARP);
    fabric.finds(SECOND, 0, &[&[Code::WrongPeerPort]]);
    set_both(&[("rp_filter", 1)]);
    fabric.finds(&format!("--wait 1s {SECOND}"), 1, &[&[Code::NoNeighbor]]);
    add_source_rules();
    let both = format!("a1=10.1.0.2 {SECOND}");
    fabric.finds(&both, 0, &[&[], &[]]);
    set_both(&[
        ("arp_ignore", 0),
        ("arp_announce", 0),
        ("rp_filter", 0),
        ("arp_filter", 1),
    ]);
    fabric.finds(&both, 0, &[&[], &[]]);
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn ipv6_leaves_by_the_named_port_too() {
    let fabric = two_ports();
    sh("ip address add fd01::11/64 dev a2 nodad; ip -n peer address add fd01::12/64 dev b2 nodad");
    let rails = fabric.finds("a2=fd01::12", 0, &[&[]]);
    assert_eq!(rails[0].neighbor.unwrap().to_string(), mac("peer", "b2"));
}
