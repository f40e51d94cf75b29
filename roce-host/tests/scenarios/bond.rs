//! A card's two ports in a bond, of which the real driver makes one RDMA device.

use std::path::Path;

use roce_sim::firmware::CardSettings;
use roce_sim::{Fault, Host};

use crate::guest::Guest;
use crate::rig::{Emulated, Rig, assert_has, wait_until};

/// Needs one card with two ports.
pub fn all(guest: &Guest) {
    let factory = firmware(guest);
    guest.ok("modprobe bonding max_bonds=0");
    form(guest, "active-backup");
    the_simulator_has_the_same_files(guest);
    every_name_selects_both_members(guest);
    lossless_and_back(guest);
    a_member_that_stays_down_spares_the_other(guest);
    settings_follow_the_bond_as_it_breaks_and_forms(guest);
    assert_eq!(firmware(guest), factory);
}

fn firmware(guest: &Guest) -> CardSettings {
    guest.lab.card(0, |card| card.settings())
}

fn state(guest: &Guest) -> (CardSettings, String, Vec<u32>) {
    (firmware(guest), guest.marking(), guest.mtus("*0"))
}

fn link_drops(guest: &Guest) -> [u64; 2] {
    [0, 1].map(|port| guest.lab.statistics(0, port).link_drops)
}

fn wait_for_members(guest: &Guest) {
    let line = "cat /sys/class/net/eth?/bonding_slave/mii_status";
    wait_until("both members are up", || guest.ok(line) == "up\nup\n");
}

fn form(guest: &Guest, mode: &str) {
    guest.ok(&format!(
        "set -e; ip link add bond0 type bond mode {mode} miimon 100
        for port in eth0 eth1; do ip link set $port down; ip link set $port master bond0; done; ip link set bond0 up"
    ));
    wait_until("the driver has bonded", || {
        guest.marking() == "mlx5_bond_0=0"
    });
    wait_for_members(guest);
}

fn dissolve(guest: &Guest) {
    guest.ok("ip link delete bond0 && ip link set eth0 up && ip link set eth1 up");
    wait_until("each port has its device", || {
        guest.marking() == "mlx5_0=0 mlx5_1=0"
            && guest.ok("cat /sys/class/net/eth?/carrier") == "1\n1\n"
    });
}

fn the_simulator_has_the_same_files(guest: &Guest) {
    let folder = tempfile::tempdir().unwrap();
    let sim = Host::create(folder.path(), &"cards=1,bond".parse().unwrap()).unwrap();
    let names = [
        ("eth0", "ens1f0np0"),
        ("eth1", "ens1f1np1"),
        ("0000:01:", "0000:17:"),
    ];
    let as_simulated = |text: &str| {
        let rename = |text: String, (real, simulated): &(&str, &str)| text.replace(real, simulated);
        names.iter().fold(text.to_owned(), rename)
    };
    for path in [
        "class/infiniband",
        "class/infiniband/mlx5_bond_0/device",
        "class/infiniband/mlx5_bond_0/ports",
        "class/infiniband/mlx5_bond_0/ports/1/state",
        "class/infiniband/mlx5_bond_0/ports/1/link_layer",
        "class/infiniband/mlx5_bond_0/ports/1/gid_attrs/ndevs/1",
        "class/infiniband/mlx5_bond_0/ports/1/gid_attrs/types/1",
        "class/infiniband/mlx5_bond_0/ports/1/hw_counters/np_cnp_sent",
        "bus/pci/devices/0000:01:00.0/infiniband",
        "bus/pci/devices/0000:01:00.1/infiniband",
        "bus/pci/devices/0000:01:00.0/net",
        "bus/pci/devices/0000:01:00.1/net",
        "class/net/bond0/bonding/slaves",
        "class/net/bond0/lower_eth1",
        "class/net/eth1/master",
        "class/net/eth1/upper_bond0",
        "class/net/eth1/bonding_slave/mii_status",
        "class/net/eth1/phys_port_name",
        "kernel/debug/mlx5/0000:01:00.0/cc_params/np_cnp_dscp",
        "kernel/debug/mlx5/0000:01:00.1/cc_params",
    ] {
        let real = guest.ok(&format!(
            "it=/sys/{path}; if [ -L $it ]; then basename $(readlink $it); elif [ -d $it ]; then ls $it
            elif [ -e $it ]; then cat $it; else echo absent; fi"
        ));
        let it = Path::new("/sys").join(as_simulated(path));
        let simulated = (sim.read_link(&it))
            .map(|target| target.file_name().unwrap().display().to_string())
            .or_else(|_| sim.list(&it).map(|names| names.join("\n")))
            .or_else(|_| sim.read(&it).map(|bytes| String::from_utf8(bytes).unwrap()))
            .unwrap_or("absent".into());
        assert_eq!(simulated.trim(), as_simulated(real.trim()), "{path}");
    }
}

fn every_name_selects_both_members(guest: &Guest) {
    for name in ["mlx5_bond_0", "bond0", "eth1", "01:00.1"] {
        let line = format!("roce-host show -d {name} | awk '$3 ~ /^01:/ {{ print $1, $2 }}'");
        assert_eq!(
            guest.ok(&line),
            "eth0 mlx5_bond_0\neth1 mlx5_bond_0\n",
            "{name}"
        );
    }
}

fn lossless_and_back(guest: &Guest) {
    let (before, drops) = (state(guest), link_drops(guest));
    let outages = || guest.ok("cat /sys/class/net/bond0/carrier_down_count");
    let earlier_outages = outages();
    guest.inject(Fault::LinkDelayMs(2000));
    // The driver's own queue pairs, one for each member, are nobody's traffic.
    assert_has(&guest.ok("rdma resource show qp"), "type UD");
    let plan = guest.ok("roce-host apply lossless --set mtu=4200");
    assert_has(&plan, "(0 live queue pairs)");
    for port in firmware(guest).ports {
        assert_eq!((port.flow.pfc(), port.trust), (0x08, 2));
    }
    assert_eq!(guest.marking(), "mlx5_bond_0=106");
    assert_eq!(
        [guest.mtus("bond0"), guest.mtus("eth?")].concat(),
        [4200; 3]
    );
    assert_eq!(link_drops(guest), drops.map(|drops| drops + 1));
    guest.ok("roce-host diff && roce-host rollback");
    guest.heal();
    assert_eq!(state(guest), before);
    assert_eq!(link_drops(guest), drops.map(|drops| drops + 2));
    assert_eq!(outages(), earlier_outages, "both members were down at once");
}

fn a_member_that_stays_down_spares_the_other(guest: &Guest) {
    let (before, drops) = (state(guest), link_drops(guest));
    guest.inject(Fault::LinkStaysDown);
    let text = guest.expect(4, "roce-host apply lossless --link-timeout 1500ms");
    assert_has(&text, "eth0: link should be up but is down");
    assert_eq!(link_drops(guest)[1], drops[1]);
    guest.heal();
    wait_for_members(guest);
    guest.ok("roce-host rollback");
    assert_eq!(state(guest), before);
}

fn settings_follow_the_bond_as_it_breaks_and_forms(guest: &Guest) {
    guest.ok("roce-host apply lossless --set cnp.dscp=40");
    dissolve(guest);
    guest.expect(1, "roce-host diff");
    guest.ok("roce-host reapply && roce-host diff");
    assert_eq!(guest.marking(), "mlx5_0=106 mlx5_1=106");
    guest.ok("roce-host rollback");
    assert_eq!(guest.marking(), "mlx5_0=0 mlx5_1=0");

    guest.ok("roce-host apply lossless");
    form(guest, "802.3ad");
    guest.expect(1, "roce-host diff");
    guest.ok("roce-host reapply && roce-host diff");
    assert_eq!(guest.marking(), "mlx5_bond_0=106");
    guest.ok("roce-host rollback");
    assert_eq!(guest.marking(), "mlx5_bond_0=0");
    dissolve(guest);
}
