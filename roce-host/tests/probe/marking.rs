//! What a path does to DSCP and ECN.

use roce_host::probe::{Code, Fate};

use crate::fabric::{FAR, Fabric, NEAR};
use crate::{assert_reports, sh, unchecked};

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_sound_path_keeps_all_eight_bits() {
    let fabric = Fabric::new();
    let peers = [NEAR, FAR].concat().join(" ");
    for tos in [0, 104, 105, 106, 107, 194, 255] {
        let report = fabric.run(&format!("--json --tos {tos} {peers}"));
        for rail in assert_reports(report, 0, &[&[][..]; 4]) {
            let class = &rail.classes[0];
            assert_eq!((class.returned, class.dscp), (Some(tos), Fate::Kept));
            assert_eq!(class.ecn, (tos & 3 != 0).then_some(Fate::Kept));
            assert_eq!(unchecked(&rail).contains(&"ECN"), tos & 3 == 0);
            assert_eq!(rail.replies_on, ["a1"]);
        }
    }
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn each_rewrite_is_told_with_its_direction() {
    use Code::{Congested, DscpLost, EcnLost};
    use Fate::{Kept, LostOutbound as Out, LostReturning as Back};
    let fabric = Fabric::new();
    sh(
        "ip netns exec far sh -c 'cd /proc/sys/net; echo 0 | tee ipv4/icmp_ratelimit >ipv6/icmp/ratelimit'",
    );
    for (rules, exit, codes, marks, fates) in [
        (
            &["iif r1 IP dscp set 0"][..],
            1,
            &[DscpLost][..],
            (Some(2), 2),
            (Out, Kept),
        ),
        (
            &["iif r2 IP dscp set 0"],
            1,
            &[DscpLost],
            (Some(106), 2),
            (Back, Kept),
        ),
        (
            &["iif r1 IP ecn set not-ect"],
            1,
            &[EcnLost],
            (Some(104), 104),
            (Kept, Out),
        ),
        (
            &["iif r2 IP ecn set not-ect"],
            1,
            &[EcnLost],
            (Some(106), 104),
            (Kept, Back),
        ),
        (
            &["iif r1 IP dscp set 8", "iif r2 IP ecn set not-ect"],
            1,
            &[DscpLost, EcnLost],
            (Some(34), 32),
            (Out, Back),
        ),
        (
            &["IP ecn ect0 IP ecn set ce"],
            0,
            &[Congested],
            (None, 107),
            (Kept, Kept),
        ),
    ] {
        fabric.forward(rules);
        for rail in fabric.both_find(FAR, exit, codes) {
            let class = &rail.classes[0];
            assert_eq!((class.arrived, class.returned.unwrap()), marks, "{rules:?}");
            assert_eq!((class.dscp, class.ecn.unwrap()), fates, "{rules:?}");
        }
    }

    fabric.forward(&["udp dport 33434 drop", "IP dscp set 0"]);
    for rail in fabric.both_find(FAR, 1, &[DscpLost]) {
        assert_eq!(rail.classes[0].dscp, Fate::Lost);
        assert!(unchecked(&rail).contains(&"in which direction the marking is lost"));
    }
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn one_dropped_dscp_is_not_a_dead_rail() {
    let fabric = Fabric::new();
    fabric.forward(&["IP dscp 26 drop"]);
    for rail in fabric.both_find(FAR, 1, &[Code::TosDropped]) {
        assert!(rail.answers);
        assert_eq!(rail.mtu.unwrap().path, 9000);
    }
    // The peer falls silent after the greeting, which is no fault of the DSCP or the MTU.
    sh("ip netns exec far nft 'add table ip t; add chain ip t c { type filter hook input priority 0; }
        add rule ip t c numgen inc mod 1000 != 0 drop'");
    fabric.forward(&[]);
    let rails = fabric.finds("--timeout 30ms a1=10.2.0.2", 1, &[&[Code::Unsteady]]);
    assert_eq!(rails[0].mtu, None);
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn without_privilege_it_says_what_it_left_out() {
    let fabric = Fabric::new();
    let (status, text) = fabric.run_unprivileged(NEAR[0]);
    assert!(status == 2 && text.contains("ping_group_range"), "{text}");

    fabric.allow_ping();
    let rails = assert_reports(
        fabric.run_unprivileged(&format!("--json {}", NEAR.join(" "))),
        0,
        &[&[], &[]],
    );
    assert_eq!(
        unchecked(&rails[0]),
        [
            "which ports answer ARP",
            "which port the peer replies from",
            "the priority"
        ]
    );
    assert_eq!(
        fabric.run_unprivileged(&format!("--strict {}", NEAR[0])).0,
        2
    );

    fabric.forward(&["iif r1 IP dscp set 0"]);
    sh("ip -n router link set r2 mtu 1500");
    let report = fabric.run_unprivileged(&format!("--json {}", FAR.join(" ")));
    for rail in assert_reports(report, 1, &[&[Code::MtuRouter, Code::DscpLost][..]; 2]) {
        assert_eq!(
            (rail.classes[0].dscp, rail.mtu.unwrap().path),
            (Fate::Lost, 1500)
        );
        assert!(unchecked(&rail).contains(&"in which direction the marking is lost"));
    }
}
