//! What is refused before any socket is opened.

use roce_host::machine::Simulated;
use roce_host::probe::{Options, Peer};
use roce_host::{Error, Host};

use crate::fabric::{Fabric, counted};
use crate::{PROGRAM, sh};

#[test]
fn a_peer_is_one_unicast_address() {
    for (word, expected) in [
        ("10.0.0.2", "10.0.0.2"),
        ("eth0.7=FD00::2", "eth0.7=fd00::2"),
        ("0000:17:00.0=::ffff:10.0.0.2", "0000:17:00.0=10.0.0.2"),
        ("fe80::2%eth0", "eth0=fe80::2"),
    ] {
        assert_eq!(word.parse::<Peer>().unwrap().to_string(), expected);
    }
    for (word, why) in [
        ("node2", "`node2` is not an IP address"),
        ("10.0.0.0/24", "is not an IP address"),
        ("10.2", "is not an IP address"),
        ("eth0=", "is not an IP address"),
        ("=10.0.0.2", "is empty"),
        ("255.255.255.255", "broadcast"),
        ("224.0.0.1", "multicast"),
        ("::ffff:224.0.0.1", "multicast"),
        ("ff02::1%eth0", "multicast"),
        ("0.0.0.0", "no host's"),
        ("::1", "loopback"),
    ] {
        let error = word.parse::<Peer>().unwrap_err().to_string();
        assert!(error.contains(why), "{word}: {error}");
    }
}

#[test]
#[ignore = "needs root, iproute2 and nftables"]
fn a_simulated_or_replayed_host_sends_nothing() {
    let (fabric, folder) = (Fabric::new(), tempfile::tempdir().unwrap());
    fabric.count(&[("sent", "output", "meta nfproto ipv4")]);
    let path = folder.path().display();
    sh(&format!(
        "{PROGRAM} --sim {path}/sim capture -o {path}/capture"
    ));
    for (option, why) in [
        (format!("--sim {path}/sim"), "sends real packets"),
        (format!("--replay {path}/capture"), "`probe`"),
    ] {
        let (status, text) = fabric.run(&format!("{option} --tos 106 a1=10.1.0.2"));
        assert!(status == 2 && text.contains(why), "{text}");
    }
    let wrapped = Host::on(Simulated(
        roce_sim::Host::open(&folder.path().join("sim")).unwrap(),
    ));
    let refused = wrapped.probe(&["a1=10.1.0.2".parse().unwrap()], &Options::default());
    assert!(matches!(refused, Err(Error::Unsupported(_))), "{refused:?}");
    assert_eq!(counted("sent"), 0);
}
