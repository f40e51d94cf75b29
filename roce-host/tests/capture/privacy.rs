//! Secrets never reach a capture, and identities only when they are to be kept.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use roce_sim::Planted;
use serde_json::Value;

use crate::rig::Rig;

const SECRET: &str = "hunter2";
const NAMES: [&str; 6] = [
    "gpu-node-17",
    "gpu--node--17",
    "corp.example",
    "leaf-x9",
    "alice",
    "MT2231X00042",
];
const PLANTED_IPS: [&str; 6] = [
    "198.51.100.7",
    "203.0.113.9",
    "192.0.2.77",
    "192.0.2.200",
    "2001:db8:77::5",
    "172.30.9.9",
];
const OTHER_MAC: &str = "b8:3f:d2:9a:7c:e1";

const LLDPCTL: &str = "\
Interface:    ens2np0, via: LLDP, RID: 1, Time: 0 day, 00:01:00
  Chassis:
    ChassisID:    mac b8:3f:d2:9a:7c:e1
    SysName:      leaf-x9.corp.example
    SysDescr:     Cumulus Linux, serial MT2231X00042, community hunter2
    MgmtIP:       172.30.9.9
  Port:
    PortID:       ifname swp7
    PortDescr:    to gpu-node-17, ask alice
";

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A host with identities and secrets in every place that is read, and its ports' addresses.
fn planted() -> (Rig, Vec<String>) {
    let rig = Rig::on("ofed,cards=3,vfs=1,lldpad,hostname=gpu-node-17.corp.example");
    let read = |path: String| String::from_utf8(rig.sim.read(path.as_ref()).unwrap()).unwrap();
    let mac = |port| {
        read(format!("/sys/class/net/ens{port}np0/address"))
            .trim()
            .to_owned()
    };
    let macs = [1, 2, 3].map(mac);
    let [first, second, third] = &macs;
    rig.sim
        .rename("ens3np0", &format!("enx{}", third.replace(':', "")))
        .unwrap();
    for (path, text) in [
        (
            "/proc/cmdline",
            format!(
                "rd.iscsi.password={SECRET} BOOTIF=01-{} ip=198.51.100.7::203.0.113.9:24:gpu-node-17:eno9:none \
             ds=nocloud;s=https://{SECRET}@192.0.2.77/",
                first.replace(':', "-").to_uppercase()
            ),
        ),
        (
            "/proc/mounts",
            format!(
                "/dev/mapper/gpu--node--17--vg-root / ext4 rw 0 0\n\
             //alice:{SECRET}@nas/usr /usr cifs ro,password={SECRET},addr=192.0.2.200 0 0\n\
             nas:/alice /home/alice nfs rw,secret={SECRET},addr=192.0.2.77 0 0"
            ),
        ),
        (
            "/proc/net/unix",
            format!("0: 2 0 @/com/intel/lldpad\n0: 2 0 /run/{SECRET}.sock"),
        ),
        ("/proc/77/comm", SECRET.into()),
    ] {
        rig.sim.plant(path, Planted::File(text)).unwrap();
    }
    for (path, text) in [
        (
            "/etc/nccl.conf",
            format!("AWS_SECRET={SECRET}\nNCCL_IB_TC=96 # {SECRET}\n# {SECRET}\n"),
        ),
        (
            "/etc/ucx/ucx.conf",
            format!(
                "UCX_IB_TRAFFIC_CLASS=\"{SECRET} too\"\n[{SECRET}]\nX={SECRET}\n {SECRET}\nUCX_IB_TRAFFIC_CLASS={SECRET}\n"
            ),
        ),
        ("/etc/hunter2", String::new()),
        (
            "/etc/netplan/gpu-node-17.yaml",
            format!(
                "network:\n  wifis: {{w: {{access-points: {{a: {{password: {SECRET}}}}}}}}}\n  ethernets:\n    rail:\n      \
             match: {{macaddress: '{second}'}}\n      mtu: 1400\n      addresses: ['2001:db8:77::5/64']\n      auth: {{password: {SECRET}}}\n"
            ),
        ),
        ("/etc/netplan/broken.yaml", format!("password: [{SECRET}")),
        (
            "/etc/NetworkManager/system-connections/rail.nmconnection",
            format!(
                "[connection]\ntype=ethernet\npermissions=user:alice\n[ethernet]\nmtu=1401\nmac-address={}\n[802-1x]\npassword={SECRET}\n",
                second.to_uppercase()
            ),
        ),
        (
            "/etc/systemd/network/10-rail.link",
            format!(
                "# {SECRET}\n[Match]\nMACAddress={} {OTHER_MAC}\n[Link]\nMTUBytes=1402\n",
                second.replace(':', "-")
            ),
        ),
        (
            "/etc/systemd/network/09-vpn.netdev",
            format!("[Match]\nCredential={SECRET}\n[WireGuard]\nPrivateKey={SECRET}\n"),
        ),
        (
            "/etc/sysconfig/network-scripts/ifcfg-rail",
            format!("HWADDR={second}\nMTU=1403\nKEY={SECRET}\nIPADDR=192.0.2.77\n"),
        ),
        ("/var/lib/roce-host/baselines/broken.json", SECRET.into()),
        ("/lldpctl.txt", LLDPCTL.into()),
    ] {
        rig.put(path, &text);
    }
    let profile = "# alice wrote this\npreset = 'lossless'\nlldpad = false\n\
        traffic_class_rules = ['tclass=40,dst_ip=198.51.100.0/24', 'tclass=40,dst_ip=203.0.113.9', 'tclass=40,dst_ip=192.0.2.77']\n";
    std::fs::create_dir(rig.path("alice")).unwrap();
    std::fs::write(rig.path("alice/gpu-node-17.toml"), profile).unwrap();
    rig.ok("snapshot gpu-node-17-new");
    let applied = rig.run(
        "--sim host apply alice/gpu-node-17.toml --vfs",
        &[("USER", "alice")],
    );
    assert_eq!(applied.status, 0, "{applied:?}");
    rig.ok("apply --set lldpad=true");
    (rig, macs.into())
}

/// A text in the capture, as it is or as bytes.
fn has_text(capture: &str, text: &str) -> bool {
    let capture = capture.to_lowercase();
    [text.to_owned(), text.to_lowercase(), text.to_uppercase()]
        .iter()
        .any(|text| capture.contains(text) || capture.contains(&hex(text.as_bytes())))
}

/// Bytes in the capture, as they are, as text, or as text with any marks between them.
fn has_bytes(capture: &str, bytes: &str) -> bool {
    has_text(&capture.replace([':', '-', '.'], ""), bytes)
}

fn has_mac(capture: &str, mac: &str) -> bool {
    let digits = mac.replace(':', "");
    let (middle, end) = (&digits[2..6], &digits[6..]);
    has_text(capture, mac)
        || ["", "fffe", "0300"]
            .iter()
            .any(|filler| has_bytes(capture, &format!("{middle}{filler}{end}")))
}

fn has_ip(capture: &str, ip: IpAddr) -> bool {
    let bytes = match ip {
        IpAddr::V4(ip) => hex(&ip.octets()),
        IpAddr::V6(ip) => hex(&ip.octets()),
    };
    has_text(capture, &ip.to_string()) || has_bytes(capture, &bytes)
}

const GID: &str = "/sys/class/infiniband/mlx5_2/ports/1/gids/3";

fn address_in(gid: &str) -> Ipv4Addr {
    let gid: Ipv6Addr = gid.trim().parse().unwrap();
    gid.to_ipv4_mapped().unwrap()
}

#[test]
fn no_secret_is_captured() {
    let (rig, macs) = planted();
    assert!(!has_text(&rig.capture(""), SECRET));
    let kept = rig.capture("--keep-identities");
    assert!(!has_text(&kept, SECRET));
    // The search finds what is there.
    assert!(macs.iter().all(|mac| has_mac(&kept, mac)) && has_text(&kept, NAMES[0]));
    assert!(has_ip(&kept, PLANTED_IPS[3].parse().unwrap()));
    for command in [
        "diff",
        "check --lldp -d ens2np0",
        "apply --dry-run --set mtu=9000 --set lldpad=false",
        "saved",
    ] {
        assert_eq!(rig.replay(command), rig.live(command));
    }
}

#[test]
fn no_identity_is_captured() {
    let (rig, macs) = planted();
    let own = address_in(&String::from_utf8(rig.sim.read(GID.as_ref()).unwrap()).unwrap());
    let connection = format!("198.51.100.7 4711 {own} 22");
    let ran = rig.run(
        "--sim host capture --for 1ms -o -",
        &[("SSH_CONNECTION", &connection)],
    );
    let capture = ran.stdout;
    assert!(ran.status == 0 && ran.stderr.is_empty(), "{}", ran.stderr);
    for name in NAMES {
        assert!(!has_text(&capture, name), "{name}");
    }
    for mac in macs.iter().map(|mac| &**mac).chain([OTHER_MAC]) {
        assert!(!has_mac(&capture, mac), "{mac}");
    }
    for ip in PLANTED_IPS
        .map(|ip| ip.parse().unwrap())
        .into_iter()
        .chain([own.into()])
    {
        assert!(!has_ip(&capture, ip), "{ip}");
    }

    // The connection still ends at the address in that GID.
    std::fs::write(rig.path("node.json"), &capture).unwrap();
    let json: Value = serde_json::from_str(&capture).unwrap();
    let replaced = address_in(
        json["answers"][format!("read {GID}")]["text"]
            .as_str()
            .unwrap(),
    );
    assert_eq!(json["host"]["ssh"][1], replaced.to_string());
    let planned = rig
        .replay("apply --dry-run --set mtu=9000 --set lldpad=false")
        .stdout;
    assert!(
        planned.contains("your SSH connection") && planned.contains("the network boot"),
        "{planned}"
    );
}

#[test]
fn what_belonged_together_still_does() {
    let (rig, _) = planted();
    rig.capture("");
    assert_eq!(rig.replay("diff").status, 0);
    let planned = rig
        .replay("apply --dry-run -d ens2np0 --set mtu=9000 --set lldpad=false")
        .stdout;
    for mtu in 1400..=1403 {
        assert!(
            planned.contains(&format!("sets it to {mtu} in /etc/")),
            "{planned}"
        );
    }
    for command in [
        "restore original --dry-run",
        "rollback --dry-run",
        "reapply --dry-run",
        "diff",
    ] {
        let steps = |json: &str| json.matches("\"key\"").count();
        let [live, replayed] =
            [Rig::live, Rig::replay].map(|run| run(&rig, &format!("{command} --json")));
        assert_eq!(
            (replayed.status, steps(&replayed.stdout)),
            (live.status, steps(&live.stdout)),
            "{command}: {replayed:?}"
        );
    }
    assert!(
        rig.replay("check --lldp -d ens2np0")
            .stdout
            .contains(" swp7")
    );
}

#[test]
fn a_host_may_be_called_like_anything_that_is_read() {
    for name in [
        "lossless", "mlx5", "port", "done", "ens1np0", "17", "net", "name", "ib",
    ] {
        let rig = Rig::on(&format!("cards=1,hostname={name}"));
        rig.ok("apply lossless");
        rig.capture("");
        for command in ["diff", "rollback --dry-run"] {
            assert_eq!(rig.replay(command).status, 0, "{name}: {command}");
        }
        assert!(
            rig.replay("snapshot -o -")
                .stdout
                .contains("\"hostname\": \"host-"),
            "{name}"
        );
    }
}

#[test]
fn twins_stay_twins_without_their_chip_s_id() {
    let rig = Rig::on("twins");
    let read = |path: &str| String::from_utf8(rig.sim.read(path.as_ref()).unwrap()).unwrap();
    let capture = rig.capture("");
    for path in [
        "infiniband/mlx5_0/sys_image_guid",
        "net/ens1np0/phys_switch_id",
    ] {
        let id = read(&format!("/sys/class/{path}")).trim().replace(':', "");
        assert!(
            capture.contains(path) && !has_bytes(&capture, &id),
            "{path}"
        );
    }
    for command in ["diff lossless", "reg -d mlx5_1 --reg_name QPTS --get"] {
        assert_eq!(rig.replay(command), rig.live(command));
    }
}

#[test]
fn an_attribute_that_no_rule_knows_is_withheld() {
    let rig = Rig::on("cards=1");
    let speed = "/sys/class/net/ens1np0/speed";
    rig.sim
        .plant(speed, Planted::File("MT2231X00042".into()))
        .unwrap();
    let ran = rig.live("capture --for 1ms -o node.json");
    assert!(
        ran.stderr.contains(&format!(
            "withheld, since it might identify you: read {speed}"
        )),
        "{ran:?}"
    );
    assert!(!has_text(
        &std::fs::read_to_string(rig.path("node.json")).unwrap(),
        "MT2231X00042"
    ));
    rig.refuses("show", "was withheld");
}
