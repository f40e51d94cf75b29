//! The real driver's counters, and a kernel with VLANs, bonds and VRFs.

use roce_host::probe::{Code, Proof};
use roce_lab::{Lab, Options};
use roce_sim::Scenario;

use crate::{PROGRAM, assert_reports};

/// Nothing comes back to an emulated card. So the bond sends on a veth too, which the peer answers.
const NETWORK: &str = "
set -e
modprobe bonding max_bonds=0; modprobe -a 8021q veth vrf
ip netns add peer
ip link add bond0 type bond mode broadcast
ip link add wire type veth peer far netns peer
ip link set eth0 down
for port in eth0 wire; do ip link set $port master bond0; done
ip link add red up type vrf table 7
ip link set bond0 up
ip link add link bond0 name rail master red up type vlan id 5
ip -n peer link set far up
ip -n peer link add link far name rail up type vlan id 5
ip address add 10.1.0.1/24 dev rail; ip address add fd01::1/64 dev rail
ip -n peer address add 10.1.0.2/24 dev rail; ip -n peer address add fd01::2/64 dev rail nodad
";

#[test]
#[ignore = "boots the lab"]
fn it_verifies_a_change_through_a_vlan_a_bond_and_a_vrf() {
    let lab = Lab::boot(Options::default()).unwrap();
    lab.copy(PROGRAM, "/usr/local/bin/roce-host").unwrap();
    lab.ok(NETWORK);
    let probe = "roce-host probe --wait 20s --timeout 1s 10.1.0.2 mlx5_0=fd01::2";
    let verify = format!("roce-host apply lossless --verify '{probe} --json >/tmp/probe'");
    let applied = |exit, codes: &[Code], proof| {
        let status = lab.run(&verify).status;
        for rail in assert_reports((status, lab.ok("cat /tmp/probe")), exit, &[codes; 2]) {
            let counted = rail.classes[0].counted.unwrap();
            assert_eq!(
                (rail.classes[0].tos, counted.priority, counted.proof),
                (106, 3, proof)
            );
            assert_eq!([rail.ports, rail.replies_on], [["eth0"], ["rail"]]);
        }
    };
    applied(3, &[Code::NotCounted], Proof::Missing);
    lab.card(0, |card| card.ports[0].set_traffic(Scenario::Healthy));
    applied(0, &[], Proof::Busy);

    lab.ok("echo 0 65535 >/proc/sys/net/ipv4/ping_group_range");
    let output = lab.run(&format!(
        "setpriv --reuid user --regid user --clear-groups {probe} --tos 106 --json"
    ));
    assert_reports((output.status, output.stdout), 0, &[&[], &[]]);
}
