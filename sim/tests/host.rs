//! The host around the driver: its files, topologies and events, and sharing it.

mod common;

use std::path::{Path, PathBuf};

use common::*;
use libc::{EINVAL, ENODEV, EPERM, ERANGE};
use mlxreg_sys::reg::pmtu;
use roce_sim::{Fault, Host, Layout, Model};

/// Visits everything below `path`, and checks that each link leads somewhere.
fn visit(host: &Host, path: PathBuf) -> usize {
    if let Ok(target) = host.read_link(&path) {
        let module = target.to_string_lossy().contains("/module/");
        assert!(
            module || host.list(&path.with_file_name(target)).is_ok(),
            "{path:?}"
        );
        return 1;
    }
    match host.list(&path) {
        Ok(names) => names.iter().map(|name| visit(host, path.join(name))).sum(),
        Err(_) => host.read(&path).is_ok().into(),
    }
}

#[test]
fn every_layout_can_be_read_through_without_a_write() {
    let words = Layout::help()
        .lines()
        .map(|line| line.split(' ').next().unwrap());
    let filled = words.map(|word| {
        word.replace("=NAME", "=a")
            .replace("=N", "=1")
            .replace("=M", "=cx4")
            .replace("=Q", "=link-kept-up")
    });
    for layout in filled.chain(["bond,management-bond,switchdev,vfs=1,sfs=1".to_owned()]) {
        let host = host(&layout);
        let generations = || std::fs::read(host.dir.path().join("state/lock")).unwrap();
        let before = generations();
        assert!(visit(&host, "/".into()) > 100, "{layout}");
        assert_eq!(generations(), before, "{layout}");
    }
}

#[test]
fn links_are_spelt_as_in_sysfs() {
    let host = host("vfs=1");
    for (link, target) in [
        (
            "/sys/class/net/ens1np0",
            "../../devices/pci0000:00/0000:00:01.0/0000:17:00.0/net/ens1np0",
        ),
        (
            "/sys/class/infiniband/mlx5_0/device",
            "../../../0000:17:00.0",
        ),
        ("/sys/class/net/ens1f0v0/device/physfn", "../0000:17:00.0"),
    ] {
        assert_eq!(host.read_link(Path::new(link)).unwrap(), Path::new(target));
    }
}

#[test]
fn rdma_cm_values_outlive_their_directory_but_not_a_reload() {
    let host = host("");
    let dir = Path::new("/sys/kernel/config/rdma_cm/mlx5_0");
    let tos = "/sys/kernel/config/rdma_cm/mlx5_0/ports/1/default_roce_tos";
    let unknown = host.make_dir(&dir.with_file_name("mlx5_9"));
    assert_eq!(unknown.unwrap_err().raw_os_error(), Some(ENODEV));
    host.make_dir(dir).unwrap();
    assert_eq!(host.echo(tos, "256"), Err(ERANGE));
    host.echo(tos, "0x6a\n").unwrap();
    host.remove_dir(dir).unwrap();
    host.make_dir(dir).unwrap();
    assert_eq!(host.cat(tos), "106");
    host.reload_driver().unwrap();
    assert_eq!(host.cat(tos), "0");
}

#[test]
fn traffic_class_cannot_be_written_back_as_it_reads() {
    let host = host("ofed");
    let class = "/sys/class/infiniband/mlx5_0/tc/1/traffic_class";
    host.echo(class, "0").unwrap();
    host.echo(class, "tclass=40,dst_ip=10.1.0.0/16").unwrap();
    assert_eq!(
        host.cat(class),
        "Global tclass=0\ndst_ip=10.1.0.0/16,tclass=40"
    );
    assert_eq!(host.echo(class, "Global tclass=0"), Err(EINVAL));
    host.echo(class, "-1").unwrap();
    host.echo(class, "dst_ip=10.1.0.0,tclass=-1").unwrap();
    assert_eq!(host.read(Path::new(class)).unwrap(), b"");
}

#[test]
fn both_congestion_directories_reach_firmware_and_lockdown_closes_debugfs() {
    let debugfs = "/sys/kernel/debug/mlx5/0000:17:00.0/cc_params/np_cnp_dscp";
    let ofed = host("ofed");
    ofed.echo("/sys/class/net/ens1np0/ecn/roce_np/cnp_dscp", "120")
        .unwrap();
    assert_eq!(ofed.cat(debugfs), "56");
    assert_eq!(host("lockdown").echo(debugfs, "48"), Err(EPERM));
}

#[test]
fn the_default_route_leads_down_to_the_bond_s_members() {
    let host = host("management-bond");
    let header = [libc::AF_INET as u8, 32, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    let route = host.request(
        26,
        &[&header, &attribute(1, &[198, 51, 100, 7])[..]].concat(),
    );
    let ifindex = word(find(&route.unwrap()[12..], 4).unwrap());
    assert_eq!(
        host.cat("/sys/class/net/bond0.100/ifindex"),
        ifindex.to_string()
    );
    assert_eq!(
        host.cat("/sys/class/net/bond0.100/lower_bond0/bonding/slaves"),
        "ens1np0 ens2np0"
    );
}

#[test]
fn a_bond_passes_its_mtu_to_all_members_or_none_and_a_vlan_only_shrinks() {
    let host = host("management-bond");
    let mtus = || {
        ["ens1np0", "ens2np0", "bond0.100"].map(|name| host.state().unwrap().settings.mtus[name])
    };
    host.set_mtu("bond0", 1400).unwrap();
    host.set_mtu("bond0", 9000).unwrap();
    assert_eq!(mtus(), [9000, 9000, 1400]);
    host.inject_on("0000:1a:00.0", Fault::RefuseWrites(pmtu::LAYOUT.id))
        .unwrap();
    assert_eq!(host.set_mtu("bond0", 4200), Err(EINVAL));
    assert_eq!(mtus(), [9000, 9000, 1400]);
}

#[test]
fn the_nth_write_is_counted_over_all_cards_and_strikes_once() {
    let host = host("");
    Host::open(host.dir.path())
        .unwrap()
        .inject(Fault::RefuseNthWrite(2))
        .unwrap();
    let outcomes = ["ens1np0", "ens2np0", "ens2np0"].map(|name| host.set_mtu(name, 9000));
    assert_eq!(outcomes, [Ok(()), Err(EINVAL), Ok(())]);
}

#[test]
fn handles_that_race_lose_no_change() {
    let host = host("");
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let own = Host::open(host.dir.path()).unwrap();
                for _ in 0..50 {
                    own.with_card(PCI, |card, _| {
                        card.ports[0].counters.congestion.np_cnp_sent += 1
                    })
                    .unwrap();
                }
            });
        }
    });
    assert_eq!(
        host.cat("/sys/class/infiniband/mlx5_0/ports/1/hw_counters/np_cnp_sent"),
        "200"
    );
}

#[test]
fn another_handle_sees_hardware_change() {
    let host = host("");
    let other = Host::open(host.dir.path()).unwrap();
    let guid = || host.cat("/sys/class/infiniband/mlx5_0/node_guid");
    let first = guid();
    other.replace_card(PCI, Model::Cx7).unwrap();
    assert_ne!(guid(), first);
    other.remove_card(PCI).unwrap();
    other.rename("mlx5_1", "rocep26s0").unwrap();
    assert_eq!(host.ls("/sys/class/infiniband"), ["rocep26s0"]);
    other.return_card(PCI).unwrap();
    other.renumber().unwrap();
    let moved = other.move_card(PCI).unwrap();
    assert_eq!(
        host.ls(&format!("/sys/bus/pci/devices/{moved}/infiniband")),
        ["rocep26s0"]
    );
    Host::create(host.dir.path(), &"cards=1".parse().unwrap()).unwrap();
    assert_eq!(host.ls("/sys/class/infiniband"), ["mlx5_0"]);
}

#[test]
fn a_reboot_keeps_files_but_not_settings_or_run() {
    let host = host("");
    let boot_id = || host.cat("/proc/sys/kernel/random/boot_id");
    let (factory, first_boot) = (host.state().unwrap(), boot_id());
    std::fs::create_dir_all(host.files().join("run/tool")).unwrap();
    host.set_pfc(8);
    host.reboot().unwrap();
    assert_eq!(host.state().unwrap(), factory);
    assert_ne!(boot_id(), first_boot);
    assert!(host.files().join("etc/ucx").exists() && !host.files().join("run/tool").exists());
}

#[test]
fn hosts_of_other_names_have_other_addresses() {
    let address = |layout| host(layout).cat("/sys/class/net/ens1np0/address");
    assert_ne!(address("hostname=a"), address("hostname=b"));
}

#[test]
fn a_bad_layout_is_named() {
    for (layout, message) in [
        ("ofd", "\"ofd\" is not a layout word"),
        ("cards=65", "cards takes 0 to 64"),
        ("model=cx3", "unknown model"),
        ("soft-bond,cards=1", "soft-bond needs two cards"),
    ] {
        let error = layout.parse::<Layout>().unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}
