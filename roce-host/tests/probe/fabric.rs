//! A small network, which only the calling thread and its children are in.
//!
//!     this host  a1, a2 --+
//!     peer       b1, b2 --+-- switch
//!     router         r1 --+
//!                    r2 ----- f1  far
//!
//! The second ports start down.

use nix::sched::{CloneFlags, unshare};
use roce_host::probe::{Code, Rail};

use crate::{PROGRAM, assert_reports, run, sh};

pub const NEAR: [&str; 2] = ["a1=10.1.0.2", "a1=fd01::2"];
pub const FAR: [&str; 2] = ["a1=10.2.0.2", "a1=fd02::2"];

const NETWORK: &str = "
mount --make-rprivate /
mount -t tmpfs tmpfs /run
mount -t sysfs sysfs /sys
ip netns attach host $$
for name in switch peer router far; do ip netns add $name; done
for name in host switch peer router far; do
    ip netns exec $name sh -ec 'cd /proc/sys/net
        echo 0 >ipv6/conf/default/accept_dad
        for key in rp_filter arp_ignore arp_announce arp_filter; do
            echo 0 | tee ipv4/conf/all/$key >ipv4/conf/default/$key
        done
        ip link set lo up'
done
ip -n switch link add br0 up type bridge mcast_snooping 0
for end in host:a1 host:a2 peer:b1 peer:b2 router:r1; do
    ip -n switch link add sw-${end#*:} mtu 9000 master br0 up type veth peer ${end#*:} mtu 9000 netns ${end%:*}
done
ip -n router link add r2 mtu 9000 type veth peer f1 mtu 9000 netns far
up() {
    ip -n $1 address add 10.$3.0.$4/24 dev $2
    ip -n $1 address add fd0$3::$4/64 dev $2 nodad
    ip -n $1 link set $2 up
}
up host a1 1 1; up peer b1 1 2; up router r1 1 254; up router r2 2 254; up far f1 2 2
ip netns exec router sh -c 'cd /proc/sys/net; echo 1 | tee ipv4/ip_forward >ipv6/conf/all/forwarding'
ip route add 10.2.0.0/24 via 10.1.0.254
ip route add fd02::/64 via fd01::254
ip -n far route add default via 10.2.0.254
ip -n far route add default via fd02::254
ip netns exec router nft 'add table inet t; add chain inet t c { type filter hook forward priority 0; }'
";

/// Proof that the thread has left the machine's own network.
pub struct Fabric(());

impl Fabric {
    pub fn new() -> Self {
        unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS).unwrap();
        sh(NETWORK);
        Self(())
    }

    /// Replaces the router's rules. `IP` stands for each family's header.
    pub fn forward(&self, rules: &[&str]) {
        let mut script = "flush chain inet t c".to_owned();
        for rule in rules {
            for family in ["ip", "ip6"] {
                // Some kernels ignore the write of one byte that nft makes for IPv6's ECN.
                let word = "meta nfproto ipv6 @nh,0,16 set @nh,0,16";
                let rule = (rule.replace("IP", family))
                    .replace("ip6 ecn set not-ect", &format!("{word} & 0xffcf"))
                    .replace("ip6 ecn set ce", &format!("{word} | 0x30"));
                script += &format!("; add rule inet t c {rule}");
            }
        }
        sh(&format!("ip netns exec router nft '{script}'"));
    }

    pub fn run(&self, arguments: &str) -> (i32, String) {
        run(&format!("{PROGRAM} probe {arguments}"))
    }

    /// Probes with ToS 106, and asserts the exit status and each rail's findings.
    #[track_caller]
    pub fn finds(&self, arguments: &str, exit: i32, codes: &[&[Code]]) -> Vec<Rail> {
        assert_reports(
            self.run(&format!("--json --tos 106 {arguments}")),
            exit,
            codes,
        )
    }

    /// As [`Fabric::finds`], for an IPv4 and an IPv6 peer that must fare alike.
    #[track_caller]
    pub fn both_find(&self, peers: [&str; 2], exit: i32, codes: &[Code]) -> Vec<Rail> {
        self.finds(&peers.join(" "), exit, &[codes; 2])
    }

    /// Probes without `CAP_NET_RAW`.
    pub fn run_unprivileged(&self, arguments: &str) -> (i32, String) {
        run(&format!(
            "setpriv --bounding-set -all {PROGRAM} probe --tos 106 {arguments}"
        ))
    }

    pub fn allow_ping(&self) {
        sh("echo 0 0 >/proc/sys/net/ipv4/ping_group_range");
    }

    /// Has nftables count the IP packets that this host sends and receives, by each named match.
    pub fn count(&self, counters: &[(&str, &str, &str)]) {
        let mut script = "add table inet n".to_owned();
        for (name, hook, matching) in counters {
            script += &format!(
                "; add counter inet n {name}; add chain inet n {name} {{ type filter hook {hook} priority 0; }}; \
                add rule inet n {name} {matching} counter name {name}"
            );
        }
        sh(&format!("nft '{script}'"));
    }
}

pub fn counted(name: &str) -> u64 {
    let text = sh(&format!("nft --json list counter inet n {name}"));
    let listed: serde_json::Value = serde_json::from_str(&text).unwrap();
    listed["nftables"][1]["counter"]["packets"]
        .as_u64()
        .unwrap()
}
