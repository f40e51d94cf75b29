//! The MTU of VFs, and the other programs that set a port's.

use crate::shell::Shell;

const SECRET: &str = "hunter2";

fn plant(shell: &Shell, path: &str, text: &str) {
    let path = shell.sim.files().join(path);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, text).unwrap();
}

/// The files that a plan for MTU 9000 names, on a host with these.
fn named(layout: &str, files: &[(&str, &str)]) -> Vec<String> {
    let shell = Shell::on(layout);
    let host = roce_host::Host::simulated(shell.sim.files().parent().unwrap()).unwrap();
    let port = host.topology().unwrap().ports.remove(0);
    for (path, text) in files {
        plant(&shell, path, &text.replace("$MAC", &port.id.to_uppercase()));
    }
    let output = shell.ok(&format!("apply --set mtu=9000 -d {}", port.name));
    assert!(!output.contains(SECRET), "{output}");
    let paths = output
        .split_whitespace()
        .filter_map(|word| word.strip_prefix('/'));
    paths
        .map(|path| path.trim_end_matches(';').into())
        .collect()
}

#[test]
fn netplan_is_named_by_the_file_that_has_the_last_word() {
    let (early, late) = ("etc/netplan/10.yaml", "lib/netplan/20.yaml");
    let yaml = |port: &str| format!("network:\n  ethernets:\n    {port}\n  secret: {SECRET}\n");
    for (port, is_named) in [
        ("ens1np0: {mtu: 1500}", true),
        ("ens1np0: {mtu: 9000}", false),
        ("ens2np0: {mtu: 1500}", false),
        ("rail: {match: {macaddress: $MAC}, mtu: '4200'}", true),
        (
            "rail: {match: {name: 'ens[0-3]*', driver: [ice, mlx5*]}, mtu: 1500}",
            true,
        ),
        ("rail: {match: {name: 'ens[!1]*'}, mtu: 1500}", false),
        ("ens1np0: {match: {driver: ice}, mtu: 1500}", false),
    ] {
        let found = named("cards=1", &[(early, &yaml(port))]);
        assert_eq!(found, Vec::from_iter(is_named.then_some(early)), "{port}");
    }
    let matched = yaml("rail: {match: {name: ens1np0}, mtu: 9000}");
    let generated = "[Match]\nName=ens1np0\n[Link]\nMTUBytes=1500\n";
    let files = [
        (early, &*matched),
        (late, &yaml("rail: {mtu: 1500}")),
        ("run/systemd/network/10-netplan-rail.network", generated),
    ];
    assert_eq!(named("cards=1", &files), [late]);
    assert!(
        named(
            "cards=1",
            &[files[0], files[1], ("run/netplan/20.yaml", "")]
        )
        .is_empty()
    );
    let bond = "network: {bonds: {bond0: {mtu: 1500}}}";
    assert_eq!(named("bond,cards=1", &[(early, bond)]), [early]);
}

#[test]
fn only_the_first_matching_file_of_systemd_counts() {
    let unit =
        |condition: &str, mtu: &str| format!("[Match]\n{condition}\n\n[Link]\nMTUBytes={mtu}\n");
    let network = "etc/systemd/network/50-rail.network";
    for (path, condition, mtu, is_named) in [
        (network, "Name=eth9 ens*", "4K", true),
        (network, "Name=ens*", "9000", false),
        (network, "Name=!ens*", "1500", false),
        (network, "Name=ens*\nDriver=ice", "1500", false),
        (network, "Name=ens*\nHost=elsewhere", "1500", false),
        (
            "etc/systemd/network/a.link",
            "PermanentMACAddress=$MAC",
            "1500",
            true,
        ),
        (
            "etc/systemd/network/a.link",
            "Path=pci-0000:17:*",
            "1500",
            true,
        ),
    ] {
        let found = named("cards=1", &[(path, &unit(condition, mtu))]);
        assert_eq!(
            found,
            Vec::from_iter(is_named.then_some(path)),
            "{condition}"
        );
    }
    let main = (network, &*unit("Name=ens1np0", "1500"));
    let earlier = (
        "usr/lib/systemd/network/10.network",
        "[Match]\nType=ether\n",
    );
    assert!(named("cards=1", &[main, earlier]).is_empty());
    let drop_in = "run/systemd/network/50-rail.network.d/mtu.conf";
    assert_eq!(
        named("cards=1", &[main, (drop_in, "[Link]\nMTUBytes=4200\n")]),
        [drop_in]
    );
}

#[test]
fn network_manager_is_named_for_connections_that_come_up() {
    let path = "etc/NetworkManager/system-connections/rail.nmconnection";
    for (connection, ethernet, is_named) in [
        ("type=ethernet\ninterface-name=ens1np0", "mtu=1500", true),
        ("type=ethernet", "mtu=1500\nmac-address=$MAC", true),
        (
            "type=ethernet",
            "mtu=1500\nmac-address=02:00:00:00:00:01",
            false,
        ),
        ("type=ethernet\ninterface-name=ens1np0", "mtu=0", false),
        ("type=ethernet\nautoconnect=false", "mtu=1500", false),
        ("type=vlan", "mtu=1500", false),
    ] {
        let text = format!(
            "[connection]\n{connection}\n[ethernet]\n{ethernet}\n[802-1x]\npassword={SECRET}\n"
        );
        let found = named("cards=1", &[(path, &text)]);
        assert_eq!(found, Vec::from_iter(is_named.then_some(path)), "{text}");
    }
    let ifcfg = "etc/sysconfig/network-scripts/ifcfg-bond0";
    assert_eq!(
        named("bond,cards=1", &[(ifcfg, "DEVICE=\"bond0\"\nMTU=1500\n")]),
        [ifcfg]
    );
}

#[test]
fn odd_files_neither_fail_a_change_nor_hide_the_others() {
    let good = "network: {ethernets: {ens1np0: {mtu: 1500}}}\n";
    let large = good.replace("1500", "9000") + &"#\n".repeat(200_000);
    let files = [
        ("etc/netplan/1.yaml", good),
        ("etc/netplan/2.yaml", &format!("{{[{SECRET}")),
        ("etc/netplan/3.yaml", &large),
        ("etc/netplan/4.yaml/folder", ""),
        ("etc/netplan/5.yaml", "network: [1]"),
        ("etc/systemd/network/a.network", &format!("[{SECRET}\n\0=")),
        ("etc/NetworkManager/system-connections", ""),
    ];
    assert_eq!(named("cards=1", &files), [files[0].0]);
}

#[test]
fn a_rival_is_named_only_before_a_write_of_the_mtu() {
    let shell = Shell::on("cards=1");
    plant(
        &shell,
        "etc/netplan/a.yaml",
        "network: {ethernets: {ens1np0: {mtu: 4200}}}",
    );
    assert!(
        !shell
            .ok("apply lossless --set mtu=1500")
            .contains("netplan")
    );
    let note = "note: ens1np0: mtu: netplan sets it to 4200 in /etc/netplan/a.yaml";
    assert!(shell.ok("apply --set mtu=9000 --dry-run").contains(note));
}

fn vf_mtus(shell: &Shell) -> [u32; 2] {
    let mtus = shell.sim.state().unwrap().settings.mtus;
    ["ens1f0v0", "ens1f0v1"].map(|vf| mtus[vf])
}

#[test]
fn a_vf_s_mtu_is_set_kept_and_undone() {
    let shell = Shell::on("cards=1,vfs=2");
    let before = shell.state();
    shell.ok("snapshot --vfs before");
    shell.refuses("apply lossless --set vf_mtu=4200", "--vfs");
    assert!(
        shell
            .ok("apply --set vf_mtu=4200 -d ens1f0v1")
            .contains("ens1np0 has MTU 1500")
    );
    assert_eq!(vf_mtus(&shell), [1500, 4200]);
    shell.ok("rollback");
    assert_eq!(shell.state(), before);

    assert!(
        !shell
            .ok("apply --set mtu=9000 --set vf_mtu=9000 --vfs")
            .contains("has MTU")
    );
    shell.ok("sim reboot");
    shell.exits(1, "diff");
    shell.ok("reapply");
    assert_eq!(vf_mtus(&shell), [9000; 2]);
    shell.ok("restore before");
    assert_eq!(shell.state(), before);

    let bare = Shell::on("cards=1");
    assert!(
        bare.ok("apply lossless --set vf_mtu=1500 --vfs")
            .contains("no VF or SF yet")
    );
}

#[test]
fn a_snapshot_without_the_mtu_of_vfs_leaves_it_alone() {
    let shell = Shell::on("cards=1,vfs=2");
    shell.ok("snapshot --vfs -o new.json");
    shell.ok("apply lossless --set vf_mtu=1400 --vfs; grep -v vf_mtu new.json | tr -d ' \\n' | sed 's/,}/}/g' > old.json");
    shell.ok("diff old.json new.json -d ens1f0v0 --json | grep -c vf_mtu | grep -qx 0");
    shell.ok("restore old.json");
    assert_eq!(vf_mtus(&shell), [1400; 2]);
}
