//! Live LLDP against the real lldpd, over veth pairs in namespaces of the test's own.

use std::process::Command;
use std::time::Duration;

use roce_host::Host;
use roce_host::check::{Heard, Query, Reader};
use serde_json::json;

const INSIDE: &str = "ROCE_HOST_TEST_IN_NAMESPACE";
const LONG: Duration = Duration::from_secs(60);

/// Two ports with a switch behind them, and one with nothing.
const NETWORK: &str = "
mount -t tmpfs tmpfs /run
mount -t sysfs sysfs /sys
ip netns add switch
for n in 1 2 3; do
    ip link add host$n type veth peer name swp$n netns switch
    ip link set host$n up
    ip -n switch link set swp$n up
done
cat >/run/switch.conf <<END
configure system hostname leaf01
configure system description 'Cumulus Linux'
configure lldp portidsubtype ifname
configure lldp tx-interval 1
configure ports swp1 lldp custom-tlv add oui 00,80,c2 subtype 11 oui-info 08,08
configure ports swp1 lldp custom-tlv add oui 00,80,c2 subtype 12 oui-info 00,63,12,b7
configure ports swp2 lldp custom-tlv add oui 00,80,c2 subtype 11 oui-info 08,20
END
ip netns exec switch lldpd -u /run/switch.socket -p /run/switch.pid -O /run/switch.conf -I swp1,swp2
";

const HOST_LLDPD: &str = "
touch /run/host.conf
lldpd -r -O /run/host.conf
for _ in $(seq 300); do
    [ \"$(lldpctl -f keyvalue | grep -c subtype=11)\" = 2 ] && exit
    sleep 0.2
done
exit 1
";

fn shell(script: &str) {
    assert!(
        Command::new("sh")
            .args(["-ec", script])
            .status()
            .unwrap()
            .success(),
        "{script}"
    );
}

fn assert_both_ports(heard: Heard) {
    let mut ends: Vec<_> = heard
        .neighbors
        .iter()
        .map(|neighbor| (neighbor.interface.clone().unwrap(), neighbor.port.clone()))
        .collect();
    ends.sort();
    assert_eq!(json!(ends), json!([["host1", "swp1"], ["host2", "swp2"]]));
    let mut reader = Reader::default();
    reader.add_neighbors("LLDP", heard.neighbors);
    let switches = reader.finish().unwrap();
    let facts = |port| {
        let port = switches
            .port(Query {
                hostname: Some("leaf01"),
                port: Some(port),
            })
            .unwrap();
        json!([
            port.identity.os,
            port.settings.pfc_priorities,
            port.settings.roce_priority
        ])
    };
    assert_eq!(
        [facts("swp1"), facts("swp2")],
        [json!(["cumulus", [3], 3]), json!(["cumulus", [5], null])]
    );
}

#[test]
#[ignore = "needs root, iproute2 and lldpd"]
fn hears_lldpd() {
    if std::env::var_os(INSIDE).is_none() {
        // The PID namespace ends the daemons with the test.
        let mut inside = Command::new("unshare");
        inside
            .args([
                "--net",
                "--mount",
                "--pid",
                "--fork",
                "--kill-child",
                "--mount-proc",
            ])
            .env(INSIDE, "1");
        return assert!(
            inside
                .arg(std::env::current_exe().unwrap())
                .arg("--ignored")
                .status()
                .unwrap()
                .success()
        );
    }
    shell(NETWORK);
    let host = Host::linux();

    let mut waits = Vec::new();
    let heard = host
        .hear_neighbors(&["host1", "host2"], LONG, |silent| waits.push(silent.len()))
        .unwrap();
    assert_eq!((waits, heard.lldpd_runs), (vec![2, 1, 0], false));
    assert_both_ports(heard);

    let silence = host
        .hear_neighbors(&["host3"], Duration::from_secs(2), |_| {})
        .unwrap();
    assert_eq!(silence.neighbors, []);
    // The switch has heard nothing: listening sends no LLDP.
    shell("test -z \"$(lldpctl -u /run/switch.socket -f keyvalue)\"");

    shell("ip link set host3 down");
    shell(HOST_LLDPD);
    let heard = host
        .hear_neighbors(&["host1", "host2", "host3"], LONG, |silent| {
            panic!("waited for {silent:?}")
        })
        .unwrap();
    assert!(heard.lldpd_runs);
    assert_both_ports(heard);
}
