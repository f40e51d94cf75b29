//! Virtual functions on the real driver, with its switch in legacy and in switchdev mode.

use crate::guest::Guest;
use crate::rig::{Rig, assert_has};

/// Needs one card with one port that can make two VFs.
pub fn all(guest: &Guest) {
    let factory = guest.lab.card(0, |card| card.settings());
    marked_only_on_request(guest);
    late_ones_follow_the_profile_and_its_rollback(guest);
    switchdev(guest);
    assert_eq!(guest.lab.card(0, |card| card.settings()), factory);
}

fn make(guest: &Guest, count: u8) {
    guest.ok(&format!(
        "echo {count} >/sys/class/net/eth0/device/sriov_numvfs"
    ));
}

fn vf_mtus(guest: &Guest) -> Vec<u32> {
    guest.mtus("eth0/device/virtfn*/net/*")
}

const APPLY: &str = "roce-host apply lossless --vfs --set mtu=9000 --set vf_mtu=4200";

fn marked_only_on_request(guest: &Guest) {
    make(guest, 2);
    guest.ok("roce-host apply lossless --set mtu=9000");
    assert_eq!(guest.marking(), "mlx5_0=106 mlx5_1=0 mlx5_2=0");
    assert_eq!(vf_mtus(guest), [1500; 2]);

    guest.ok(APPLY);
    assert_eq!(guest.marking(), "mlx5_0=106 mlx5_1=106 mlx5_2=106");
    assert_eq!(vf_mtus(guest), [4200; 2]);
    guest.ok("roce-host diff && roce-host rollback && roce-host rollback");
    assert_eq!(guest.marking(), "mlx5_0=0 mlx5_1=0 mlx5_2=0");
    assert_eq!(guest.mtus("eth?"), [1500; 3]);
    make(guest, 0);
}

/// An earlier change has seen VFs of the same numbers, which have gone since.
fn late_ones_follow_the_profile_and_its_rollback(guest: &Guest) {
    guest.ok(APPLY);
    make(guest, 2);
    guest.expect(1, "roce-host diff");
    guest.ok("roce-host reapply && roce-host diff");
    assert_eq!(guest.marking(), "mlx5_0=106 mlx5_1=106 mlx5_2=106");
    assert_eq!(vf_mtus(guest), [4200; 2]);
    guest.ok("roce-host rollback");
    assert_eq!(guest.marking(), "mlx5_0=0 mlx5_1=0 mlx5_2=0");
    assert_eq!(vf_mtus(guest), [1500; 2]);
    make(guest, 0);
}

fn switchdev(guest: &Guest) {
    guest.ok("devlink dev eswitch set pci/0000:01:00.0 mode switchdev");
    make(guest, 2);
    let ports = "roce-host show | awk '$3 ~ /^01:/ { print $1 }'";
    assert_eq!(guest.ok(ports), "eth0\n", "a representor is no port");
    guest.ok(APPLY);
    assert_eq!(
        guest.lab.card(0, |card| card.ports[0].settings.flow.pfc()),
        0x08
    );
    assert_eq!(guest.marking(), "mlx5_1=106 mlx5_2=106");
    assert_eq!(vf_mtus(guest), [4200; 2]);

    guest
        .lab
        .card(0, |card| card.ports[0].counters.congestion.np_cnp_sent = 77);
    assert_has(&guest.ok("roce-host counters | grep cnp_sent"), " 77 ");
    guest.ok("roce-host diff && roce-host rollback");
    assert_eq!(guest.marking(), "mlx5_1=0 mlx5_2=0");
}
