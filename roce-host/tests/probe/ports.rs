//! ConnectX ports: simulated cards, whose netdevs are the fabric's veths.

use std::any::Any;
use std::io;
use std::path::{Path, PathBuf};

use mlxreg_sys::{Cause, Route, RouteKind};
use roce_host::machine::{Linux, Machine, Simulated};
use roce_host::probe::{Code, Options, Probe, Proof, Sender};
use roce_host::{Host, Profile, Selection};

use crate::fabric::{Fabric, counted};
use crate::{assert_finds, sh, unchecked};

const PORT: &str = "ens1np0";

/// The first card counts the packets with DSCP 26 that nftables has seen.
struct Hybrid {
    sim: Simulated,
    /// The priorities on which it counts those sent and those received.
    priorities: [usize; 2],
    /// How many it counts for each.
    weight: u64,
}

macro_rules! simulated {
    ($($method:ident($($name:ident: $kind:ty),*) -> $result:ty;)*) => {
        $(fn $method(&self, $($name: $kind),*) -> $result { self.sim.$method($($name),*) })*
    };
}

impl Machine for Hybrid {
    simulated! {
        write(path: &Path, bytes: &[u8]) -> io::Result<()>;
        replace(path: &Path, bytes: Option<&[u8]>) -> io::Result<()>;
        writable(path: &Path) -> bool;
        list(path: &Path) -> io::Result<Vec<String>>;
        read_link(path: &Path) -> io::Result<PathBuf>;
        make_dir(path: &Path) -> io::Result<()>;
        remove_dir(path: &Path) -> io::Result<()>;
        try_lock(path: &Path) -> io::Result<Option<Box<dyn Any + Send>>>;
        registers(pci: &str, only: Option<RouteKind>) -> Result<Box<dyn Route>, Cause>;
        run(program: &str, args: &[&str]) -> io::Result<bool>;
    }

    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let is_real = ["boot_id", "ifindex", "carrier", "mtu", "address"]
            .iter()
            .any(|it| path.ends_with(it));
        if is_real {
            Linux.read(path)
        } else {
            self.sim.read(path)
        }
    }

    fn netlink(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        match u16::from_ne_bytes([request[4], request[5]]) {
            libc::RTM_GETADDR | libc::RTM_GETROUTE | libc::RTM_GETNEIGH => Linux.netlink(request),
            _ => self.sim.netlink(request),
        }
    }

    fn ethtool(&self, netdev: &str, buffer: &mut [u8]) -> io::Result<()> {
        let [tx, rx] = self.priorities;
        let count = |card: &mut roce_sim::firmware::Card, port: usize| {
            let counters = &mut card.ports[port].counters.priorities;
            counters[tx].tx_packets = self.weight * counted("tx");
            counters[rx].rx_packets = self.weight * counted("rx");
        };
        self.sim.0.with_card("0000:17:00.0", count).unwrap();
        self.sim.ethtool(netdev, buffer)
    }
}

struct Node {
    fabric: Fabric,
    sim: roce_sim::Host,
    folder: tempfile::TempDir,
}

impl Node {
    fn new(layout: &str) -> Self {
        let (fabric, folder) = (Fabric::new(), tempfile::tempdir().unwrap());
        sh(
            "ip link set a1 down; ip link set a1 name ens1np0 up; ip link set a2 name ens2np0
            ip route add 10.2.0.0/24 via 10.1.0.254",
        );
        fabric.count(&[
            ("tx", "output", "ip dscp 26"),
            ("rx", "input", "ip dscp 26"),
        ]);
        let sim = roce_sim::Host::create(folder.path(), &layout.parse().unwrap()).unwrap();
        Self {
            fabric,
            sim,
            folder,
        }
    }

    fn apply(&self, profile: &str) {
        let (host, profile) = (
            Host::simulated(&self.folder).unwrap(),
            Profile::parse(profile, "test").unwrap(),
        );
        host.apply(&profile, &Selection::all(), &Default::default())
            .unwrap();
    }

    fn probe_counting(&self, peers: &[&str], priorities: [usize; 2], weight: u64) -> Probe {
        let sim = Simulated(self.sim.clone());
        let peers: Vec<_> = peers.iter().map(|it| it.parse().unwrap()).collect();
        let mut options = Options::default();
        options.wait /= 2;
        Host::on(Hybrid {
            sim,
            priorities,
            weight,
        })
        .probe(&peers, &options)
        .unwrap()
    }

    fn probe(&self, peers: &[&str]) -> Probe {
        self.probe_counting(peers, [3, 3], 1)
    }
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn the_counters_tell_the_priority() {
    let (node, peers) = (Node::new("inbox"), ["10.1.0.2", "mlx5_0=10.2.0.2"]);
    let factory = assert_finds(node.probe(&peers), &[&[], &[]]);
    assert_eq!(unchecked(&factory[0]), ["ECN", "the priority"]);

    node.apply("preset = 'lossless'");
    for (priorities, weight, codes, proof) in [
        ([3, 3], 1, &[][..], Proof::Counted),
        ([3, 3], 100, &[], Proof::Busy),
        ([0, 3], 1, &[Code::NotCounted], Proof::Missing),
        ([3, 0], 1, &[Code::NotCounted], Proof::Missing),
    ] {
        for rail in assert_finds(node.probe_counting(&peers, priorities, weight), &[codes; 2]) {
            let counted = rail.classes[0].counted.unwrap();
            assert_eq!((rail.classes[0].tos, &*rail.ports[0]), (106, PORT));
            assert_eq!(
                (counted.priority, counted.tx.expected, counted.proof),
                (3, 4, proof)
            );
            assert_eq!(rail.not_checked.is_empty(), proof != Proof::Busy);
        }
    }
    // One peer's rewritten replies are not held against the other.
    node.fabric.forward(&["iif r2 IP dscp set 0"]);
    assert_finds(node.probe(&peers), &[&[], &[Code::DscpLost]]);
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn each_class_that_roce_would_send_is_tried() {
    use Sender::*;
    let node = Node::new("ofed");
    let classes = || {
        let classes = node.probe(&["10.1.0.2"]).rails.remove(0).classes;
        Vec::from_iter(
            classes
                .into_iter()
                .map(|it| (it.returned.unwrap(), it.senders)),
        )
    };
    node.apply("tos = 106\ntraffic_class = 'unset'\nnccl.tos = 162\nucx.tos = 104");
    assert_eq!(classes(), [(106, vec![RdmaCm, Ucx]), (162, vec![Nccl])]);
    node.apply("tos = 106\ntraffic_class = 'unset'\nnccl.tos = 162\n[[port]]\nname = 'ens1np0'\nrole = 'storage'");
    assert_eq!(classes(), [(106, vec![RdmaCm])]);
    node.apply("traffic_class = 98");
    assert_eq!(classes(), [(98, vec![Forced])]);
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn the_default_route_does_not_stand_in_for_a_rail() {
    let node = Node::new("inbox");
    sh("ip route del 10.2.0.0/24; ip route add default via 10.1.0.254");
    assert_finds(
        node.probe(&["10.2.0.2", "ens1np0=10.2.0.2"]),
        &[&[Code::NoRail], &[]],
    );
    sh(
        "ip rule add from 10.1.0.1 table 7; ip route add default via 10.1.0.254 table 7
        ip address add 10.3.0.1/24 dev ens2np0",
    );
    assert_finds(
        node.probe(&["10.2.0.2", "10.3.0.2"]),
        &[&[], &[Code::LinkDown]],
    );
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_vf_has_its_own_tos_and_its_ports_counters() {
    let node = Node::new("inbox,vfs=1");
    node.apply("preset = 'lossless'");
    let host = Host::simulated(&node.folder).unwrap();
    let vf = host
        .topology()
        .unwrap()
        .rdma
        .into_iter()
        .find(|it| it.is_virtual())
        .unwrap();
    let marking = Profile::parse("tos = 105", "vf").unwrap();
    host.apply(&marking, &Selection::of([&vf.name]), &Default::default())
        .unwrap();
    sh(&format!(
        "ip link set {PORT} down; ip link set {PORT} name {} up",
        vf.netdev.unwrap()
    ));
    let rail = assert_finds(node.probe(&["10.1.0.2"]), &[&[]]).remove(0);
    let class = &rail.classes[0];
    assert_eq!(
        (&*rail.ports[0], class.tos, class.counted.unwrap().proof),
        (PORT, 105, Proof::Counted)
    );
}
