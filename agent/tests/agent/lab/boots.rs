//! Nodes that boot with no state, or with cards that are late or new. The first card carries the
//! management path, and no route says so.

use roce_lab::{Lab, Shutdown};

use super::{MANAGER, RENAMED, guest, log, time_the_agent, until};

/// Stands in for the network manager, or for the initrd of a diskless node.
const LINKS_UP: &str = r#"[Unit]
Wants=network.target
Before=network.target
After=systemd-udev-trigger.service
[Service]
Type=oneshot
ExecStart=/run/lab/drivers load
[Install]
WantedBy=multi-user.target"#;

/// The driver takes each port down once when it binds.
const DROPS_AT_PROBE: u64 = 1;

#[test]
#[ignore = "boots QEMU three times, and needs the package's path in ROCE_HOST_DEB"]
fn every_card_is_set_up_and_the_management_port_never_bounced() {
    let mut lab = guest(3);
    assert_eq!(lab.statistics(0, 0).link_drops, DROPS_AT_PROBE);
    lab.ok(&format!(
        "echo '{LINKS_UP}' >/etc/systemd/system/links.service && systemctl enable links
        dpkg -i /root/roce-host.deb"
    ));
    a_new_profile_is_only_reported(&lab);
    a_diskless_node_boots_with_a_card_late(&mut lab);
    a_card_is_replaced(&mut lab);
}

fn pfc(lab: &Lab) -> [u8; 3] {
    [0, 1, 2].map(|card| lab.card(card, |card| card.ports[0].settings.flow.pfc()))
}

/// Boots, and prints how long the boot unit took from when the ports were up and named.
fn boot(lab: &mut Lab, what: &str) {
    let before = [0, 1].map(|card| lab.statistics(card, 0));
    lab.ok("sync");
    // A shutdown could take the management port down too.
    lab.reboot(Shutdown::PowerCut).unwrap();
    // Polling would take the guest's one processor from the unit.
    lab.ok("systemctl is-system-running --wait; systemctl is-active roce-agent");
    let result = lab.ok("systemctl show -P Result roce-host");
    assert_eq!(result, "success\n", "{}", log(lab));
    let drops = [0, 1].map(|card| (lab.statistics(card, 0) - before[card]).link_drops);
    assert_eq!(drops, [DROPS_AT_PROBE, DROPS_AT_PROBE + 1]);
    let microseconds = |line: &str| lab.ok(line).trim().parse::<f64>().unwrap();
    let ready = microseconds("systemctl show -P ActiveEnterTimestampMonotonic network.target");
    let done = microseconds("systemctl show -P ExecMainExitTimestampMonotonic roce-host");
    let started = microseconds("systemctl show -P ExecMainStartTimestampMonotonic roce-host");
    let [started, taken] = [started, done].map(|time| (time - ready) / 1e6);
    println!(
        "{what}: the settings were in force {taken:.2} s after network.target; the unit started after {started:.2} s"
    );
}

fn a_new_profile_is_only_reported(lab: &Lab) {
    lab.ok(r#"mkdir -p /etc/roce-host && echo 'preset = "lossless"' >/etc/roce-host/profile.toml"#);
    until(
        lab,
        &format!("busctl get-property {MANAGER} SavedState | grep -q drifted"),
    );
    assert_eq!(pfc(lab), [0; 3]);
}

fn a_diskless_node_boots_with_a_card_late(lab: &mut Lab) {
    lab.ok("systemctl stop roce-agent && rm -r /var/lib/roce-host");
    let mac = lab.ok("tr : - </sys/class/net/enp1s0np0/address");
    lab.set_kernel_arguments(&format!("BOOTIF=01-{}", mac.trim()));
    lab.delay_card_at_reboot(2);
    boot(lab, "a diskless boot");
    assert_eq!(pfc(lab), [0, 0x08, 0], "{}", log(lab));
    lab.ok("grep -q NCCL_IB_TC=106 /etc/nccl.conf");

    let before = lab.statistics(0, 0);
    time_the_agent(lab, "a late card", RENAMED, || {
        lab.find_late_cards().unwrap()
    });
    // A reset of the management port's own RDMA device must not bring it in either.
    time_the_agent(lab, "mlx5_ib on three cards", RENAMED, || {
        lab.ok("rmmod mlx5_ib && modprobe mlx5_ib");
    });
    assert_eq!(pfc(lab), [0, 0x08, 0x08], "{}", log(lab));
    assert_eq!((lab.statistics(0, 0) - before).link_drops, 0);
}

/// Only what `apply` saved now says which port is management.
fn a_card_is_replaced(lab: &mut Lab) {
    lab.ok("roce-host apply lossless --set mtu=4200 && rm /etc/roce-host/profile.toml");
    let address = "cat /sys/class/net/enp2s0np0/address";
    let old = lab.ok(address);
    lab.set_kernel_arguments("");
    lab.replace_card_at_reboot(1);
    boot(lab, "a replaced card");
    assert_ne!(lab.ok(address), old);
    assert_eq!(pfc(lab), [0, 0x08, 0x08], "{}", log(lab));
    assert_eq!(lab.ok("cat /sys/class/net/enp2s0np0/mtu"), "4200\n");
    lab.ok("roce-host diff");
}
