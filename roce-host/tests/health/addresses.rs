//! GIDs, shared subnets, VFs' GUIDs and memlock.

use roce_host::health::Code::*;
use roce_host::health::Severity::*;

use crate::rig::Node;

const PORT: &str = "/sys/class/infiniband/mlx5_0/ports/1";

fn add_gid(node: &Node, index: u32, address: &str) {
    node.put(&format!("{PORT}/gids/{index}"), address);
    node.put(&format!("{PORT}/gid_attrs/types/{index}"), "RoCE v2");
}

#[test]
fn a_rail_needs_a_gid_beyond_the_link_local_one() {
    for (layout, severity) in [("", Fault), ("vfs=2", Warning)] {
        let node = Node::new(layout);
        node.sim.set_address("ens2np0", None).unwrap();
        node.finds(&[("ens2np0", NoGid, severity)]);
    }
    let node = Node::new("cards=1");
    node.sim.set_address("ens1np0", None).unwrap();
    node.finds(&[("ens1np0", NoGid, Fault)]);
    node.put("/etc/nccl.conf", "NCCL_IB_GID_INDEX=1\n");
    node.finds(&[("ens1np0", NoGid, Warning)]);

    // Its RDMA device has no table, as with `enable_roce=false`.
    Node::new("cards=1,switchdev").finds(&[("ens1np0", NoGid, Fault)]);

    let node = Node::new("cards=1,twins");
    node.sim.set_address("enP2s1np0", None).unwrap();
    node.finds(&[("enP2s1np0", NoGid, Note)]);
}

#[test]
fn a_pin_of_an_empty_a_v1_or_a_link_local_gid_is_a_fault_wherever_it_stands() {
    let places = [
        (
            "/etc/nccl.conf",
            "NCCL_DEBUG=INFO\r\nNCCL_IB_GID_INDEX=N\r\nNCCL_IB_GID_INDEX=3\r\n",
        ),
        (
            "/etc/ucx/ucx.conf",
            "UCX_IB_GID_INDEX=3\nUCX_IB_GID_INDEX = N ; why\n",
        ),
        (
            "/proc/self/environ",
            "NCCL_IB_GID_INDEX=N\0UCX_IB_GID_INDEX=N\0",
        ),
        ("/home/a/.nccl.conf", "NCCL_IB_GID_INDEX=N\n"),
    ];
    for (path, text) in places {
        let node = Node::new("cards=1");
        node.put("/proc/self/environ", "HOME=/home/a\0");
        for index in ["0", "1", "2", "7"] {
            node.put(
                path,
                &text
                    .replace("=N", &format!("={index}"))
                    .replace("= N", &format!("= {index}")),
            );
            node.finds(&[("ens1np0", WrongGid, Fault)]);
        }
        node.put(path, &text.replace("=N", "=3").replace("= N", "= 3"));
        node.finds(&[]);
    }
}

#[test]
fn a_gid_that_has_moved_matters_only_to_a_pin_that_reaches_its_device() {
    let node = Node::new("");
    node.sim.move_gid("mlx5_1", 5).unwrap();
    node.finds(&[]);
    node.put("/etc/nccl.conf", "NCCL_IB_GID_INDEX=3\n");
    node.finds(&[("ens2np0", WrongGid, Fault)]);
    for environment in [
        "NCCL_IB_GID_INDEX=-1\0",
        "NCCL_IB_HCA==mlx5_0:1\0",
        "NCCL_IB_HCA=^mlx5_1\0",
    ] {
        node.put("/proc/self/environ", environment);
        node.finds(&[]);
    }
    node.put("/proc/self/environ", "");
    node.follow("[[port]]\nname = 'ens2np0'\nrole = 'storage'");
    node.finds(&[]);
}

#[test]
fn several_addresses_need_a_choice() {
    let node = Node::new("cards=1");
    add_gid(&node, 5, "::ffff:198.51.100.7");
    node.finds(&[("ens1np0", SeveralGids, Warning)]);
    let range = |net| format!("NCCL_IB_ADDR_RANGE={net}\0UCX_IB_ROCE_SUBNETS={net}\0");
    node.put("/proc/self/environ", &range("198.51.100.0/24"));
    node.finds(&[]);
    node.put("/proc/self/environ", &range("203.0.113.0/24"));
    node.finds(&[("ens1np0", WrongGid, Fault); 2]);
}

#[test]
fn nccl_falls_back_to_index_0_on_a_rail_with_only_ipv6() {
    let node = Node::new("cards=1");
    node.sim.set_address("ens1np0", None).unwrap();
    add_gid(&node, 3, "2001:db8::1");
    let health = node.finds(&[("ens1np0", WrongGid, Warning)]);
    assert_eq!(health.findings[0].message, "NCCL would use GID 0");
    node.put("/etc/nccl.conf", "NCCL_IB_ADDR_FAMILY=AF_INET6\n");
    node.finds(&[]);
}

#[test]
fn a_rail_needs_an_rdma_device() {
    let node = Node::new("cards=1");
    node.follow("tos = 106");
    node.sim.remove_rdma_device("mlx5_0").unwrap();
    node.finds(&[("ens1np0", NoRdmaDevice, Fault)]);
}

#[test]
fn ports_in_one_subnet_are_judged_by_their_arp_and_routing() {
    let own = "all/arp_ignore=1 all/arp_announce=2";
    for (settings, has_rules, expected) in [
        (String::new(), false, Some(Warning)),
        (String::new(), true, Some(Warning)),
        ("all/arp_filter=1".into(), false, Some(Warning)),
        ("all/arp_ignore=2".into(), false, Some(Warning)),
        (format!("{own} ens2np0/rp_filter=1"), false, Some(Fault)),
        (
            format!("{own} all/rp_filter=2 ens2np0/rp_filter=1"),
            false,
            Some(Note),
        ),
        (own.into(), false, Some(Note)),
        (format!("{own} all/rp_filter=1"), true, None),
        (own.into(), true, None),
        ("all/arp_filter=1".into(), true, None),
        ("all/rp_filter=1".into(), true, None),
    ] {
        let node = Node::new("");
        for (name, host) in [("ens1np0", 1), ("ens2np0", 2)] {
            node.sim
                .set_address(name, Some([10, 9, 9, host].into()))
                .unwrap();
            // The first port's route wins with no rule.
            if has_rules && host == 2 {
                node.sim.route_by_source(name).unwrap();
            }
        }
        for (name, value) in settings
            .split_whitespace()
            .filter_map(|it| it.split_once('='))
        {
            node.put(&format!("/proc/sys/net/ipv4/conf/{name}"), value);
        }
        node.finds(&Vec::from_iter(
            expected.map(|severity| ("ens2np0", SharedSubnet, severity)),
        ));
    }
}

#[test]
fn only_a_vf_in_use_needs_a_guid() {
    let node = Node::new("cards=1,vfs=2");
    let vf = node.host.topology().unwrap().rdma.pop().unwrap();
    let netdev = vf.netdev.as_ref().unwrap();
    node.put(
        &format!("/sys/class/infiniband/{}/node_guid", vf.name),
        "0000:0000:0000:0000",
    );
    node.sim.set_address(netdev, None).unwrap();
    node.finds(&[]);
    node.sim
        .set_address(netdev, Some([10, 9, 9, 1].into()))
        .unwrap();
    node.finds(&[(&vf.name, VfGuid, Warning)]);
}

#[test]
fn the_memlock_limit_that_counts_is_the_one_that_jobs_inherit() {
    let limits = |soft, hard| {
        format!("Max open files 1024 1024 files\nMax locked memory   {soft}   {hard}   bytes")
    };
    let root = Node::new("");
    root.put("/proc/self/limits", &limits("8388608", "8388608"));
    root.finds(&[]);
    root.put("/proc/812/comm", "slurmd");
    root.put("/proc/812/limits", &limits("65536", "unlimited"));
    root.finds(&[]);
    root.put("/proc/812/limits", &limits("65536", "65536"));
    let health = root.finds(&[("host", Memlock, Warning)]);
    assert_eq!(health.findings[0].message, "slurmd may lock only 64 KiB");

    let user = Node::new("unprivileged");
    user.put("/proc/self/limits", &limits("8388608", "8388608"));
    user.finds(&[("host", Memlock, Warning)]);
}

#[test]
fn a_list_of_devices_must_leave_one() {
    let node = Node::new("");
    for list in [
        "NCCL_IB_HCA=mlx5_9",
        "NCCL_IB_HCA=ens1np0",
        "NCCL_IB_HCA=^mlx5",
        "NCCL_IB_HCA==mlx5",
        "UCX_NET_DEVICES=mlx5_9:1",
    ] {
        node.put("/proc/self/environ", list);
        node.finds(&[("host", NoDeviceChosen, Fault)]);
    }
    for list in [
        "NCCL_IB_HCA=mlx5",
        "NCCL_IB_HCA=^mlx5_0",
        "UCX_NET_DEVICES=eth0",
    ] {
        node.put("/proc/self/environ", list);
        node.finds(&[]);
    }
}
