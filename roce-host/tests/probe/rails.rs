//! Finding a peer's rail, rails that are dead or late, and the bound on packets.

use std::time::Duration;

use roce_host::probe::{Code, MOST_PACKETS, MOST_PEERS};

use crate::fabric::{FAR, Fabric, NEAR, counted};
use crate::{assert_reports, sh};

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn each_kind_of_dead_rail_has_its_own_code() {
    use Code::*;
    let fabric = Fabric::new();
    fabric.forward(&[
        "ip daddr 10.2.0.3 reject",
        "ip6 daddr fd02::3 reject",
        "drop",
    ]);
    sh(
        "ip link add idle up type veth peer bare; ip link set bare up; ip address add 10.3.0.1/24 dev a2",
    );
    let (peers, codes): (Vec<_>, Vec<_>) = [
        (NEAR[0], &[][..]),
        (FAR[0], &[NoAnswer]),
        (FAR[1], &[NoAnswer]),
        ("a1=10.2.0.3", &[Unreachable]),
        ("a1=fd02::3", &[Unreachable]),
        ("a1=10.1.0.99", &[NoNeighbor]),
        ("a1=fd01::99", &[NoNeighbor]),
        ("a1=10.9.0.2", &[NoRoute]),
        ("a1=fd09::2", &[NoRoute]),
        ("a2=10.3.0.2", &[LinkDown]),
        ("bare=10.4.0.2", &[NoAddress]),
        ("10.1.0.254", &[NoRail]),
    ]
    .into_iter()
    .unzip();
    fabric.finds(&format!("--wait 2s {}", peers.join(" ")), 1, &codes);
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_link_that_is_coming_back_is_waited_for() {
    let fabric = Fabric::new();
    sh("ip link set a1 down; ip -n switch link set sw-b1 nomaster");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(Duration::from_millis(500));
            sh("echo 1 >/proc/sys/net/ipv6/conf/a1/accept_dad
                ip link set a1 up; ip address add fd01::1/64 dev a1
                sleep 1; ip -n switch link set sw-b1 master br0");
        });
        fabric.finds(&format!("--wait 20s {}", NEAR.join(" ")), 0, &[&[], &[]]);
    });
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn an_interface_that_is_no_port_must_be_named_with_its_tos() {
    let fabric = Fabric::new();
    fabric.finds("--wait 1ms 10.1.0.2", 2, &[&[Code::NoRail]]);
    assert_reports(fabric.run("--json a1=10.1.0.2"), 2, &[&[Code::NoTos]]);
    sh(
        "ip -n peer address add fe80::2/64 dev b1 nodad; ip address add 10.5.0.1/24 dev a1
        ip -n peer address add 10.5.0.2/24 dev b1",
    );
    let rails = fabric.finds(
        "-d a1 10.1.0.2 ::ffff:10.1.0.2 10.5.0.2 fe80::2%a1",
        0,
        &[&[][..]; 3],
    );
    assert_eq!(rails[1].source, "10.5.0.1".parse().ok());
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn one_wrong_peer_stops_every_packet() {
    let fabric = Fabric::new();
    sh("ip address add 10.1.0.11/24 dev a2");
    fabric.count(&[("sent", "output", "meta nfproto ipv4")]);
    for (arguments, why) in [
        ("a1=10.1.0.255", "10.1.0.255 is a broadcast address"),
        ("a1=10.1.0.1", "10.1.0.1 is this host's own address"),
        ("fd01::1", "fd01::1 is this host's own address"),
        ("a3=10.1.0.2", "no interface is called `a3`"),
        (
            "-d a1,a2 10.1.0.2",
            "could be on any of a1, a2; name one, as in a1=10.1.0.2",
        ),
        ("--wait 11m", "at most 10 minutes"),
        (&"a1=10.1.0.2 ".repeat(MOST_PEERS), "from 1 to 128 peers"),
    ] {
        let (status, text) = fabric.run(&format!("--tos 106 {} {arguments}", FAR[0]));
        assert!(status == 2 && text.contains(why), "{text}");
    }
    assert_eq!(counted("sent"), 0);
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn it_sends_what_it_reports_and_only_to_the_peer() {
    let fabric = Fabric::new();
    fabric.count(&[
        ("peer", "output", "ip daddr 10.2.0.2"),
        ("others", "output", "ip daddr != 10.2.0.2"),
    ]);
    assert_eq!(fabric.finds(FAR[0], 0, &[&[]])[0].packets, 3);
    assert_eq!(counted("peer"), 3);

    fabric.forward(&[
        "udp dport 33434 drop",
        "meta length > 1000 drop",
        "IP dscp set 0",
    ]);
    let rails = fabric.finds(FAR[0], 1, &[&[Code::MtuSilent, Code::DscpLost]]);
    assert_eq!(
        (counted("peer"), counted("others")),
        (3 + u64::from(rails[0].packets), 0)
    );
    assert!(
        include_str!("../../../docs/probe.md").contains(&format!("at most {MOST_PACKETS} packets"))
    );
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn the_most_peers_do_not_disturb_each_other() {
    let fabric = Fabric::new();
    let peers: Vec<_> = (0..MOST_PEERS)
        .map(|n| format!("10.2.0.{}", n + 10))
        .collect();
    sh(&format!(
        "for it in {}; do echo address add $it/24 dev f1; done | ip -n far -batch -",
        peers.join(" ")
    ));
    fabric.finds(
        &format!("-d a1 {}", peers.join(" ")),
        0,
        &[&[][..]; MOST_PEERS],
    );
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn the_manual_shows_what_it_prints() {
    let fabric = Fabric::new();
    fabric.forward(&["iif r2 IP dscp set 0"]);
    let arguments = "-d a1 --tos 106 10.1.0.2 10.2.0.2";
    let (status, text) = fabric.run(arguments);
    let example = format!("$ roce-host probe {arguments}\n{text}```");
    assert!(
        include_str!("../../../docs/probe.md").contains(&example),
        "{example}"
    );
    assert_eq!(status, 1);
}
