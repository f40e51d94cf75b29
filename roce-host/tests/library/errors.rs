//! What an error says besides its text.

use std::error::Error as _;
use std::io;

use roce_host::check::{self, Derived, Given, Reader};
use roce_host::{Error, Profile, Selection, Snapshot, keys};

use crate::host;

#[test]
fn a_bad_value_names_its_key() {
    let typed = Profile::new().with(keys::MTU, 10).unwrap_err();
    assert!(matches!(typed, Error::Invalid(_)));
    assert_eq!((typed.key(), typed.device()), (Some("mtu"), None));
    let spelt = Profile::new().assign("Cable-Length=0").unwrap_err();
    assert_eq!(spelt.key(), Some("cable_length"));

    for (toml, key) in [
        ("trust = 'maybe'", "trust"),
        ("mtu = -1", "mtu"),
        ("nonsense = 1", "nonsense"),
        ("[dscp_map]\n26 = 9", "dscp_map.26"),
        ("dscp_map.0-3 = 1\ndscp_map.3-6 = 2", "dscp_map.3"),
        ("[[port]]\nname = 'e*'\ntcp_ecn = 1", "tcp_ecn"),
        ("pfc_stall_ms = 5", "pfc_stall_ms"),
        ("pfc = [3]\npause = 'both'", "pause"),
        ("pfc = 'roce'", "pfc"),
        ("tos = 106\ndscp = 1", "dscp"),
        ("priority = 3", "priority"),
        ("cable_length = 'ask'", "cable_length"),
    ] {
        let checked = Profile::parse(toml, "site.toml").and_then(|profile| profile.validate());
        assert_eq!(checked.unwrap_err().key(), Some(key), "{toml}");
    }
}

#[test]
fn sections_that_clash_on_a_port_name_it() {
    let (host, _directory) = host("inbox");
    let toml = "[[port]]\nname = 'ens*'\npfc = [3]\n[[port]]\nname = 'ens2*'\npause = 'rx'";
    let profile = Profile::parse(toml, "site.toml").unwrap();
    let error = host.plan(&profile, &Selection::all()).unwrap_err();
    assert_eq!(
        (error.device(), error.key()),
        (Some("ens2np0"), Some("pause"))
    );
}

#[test]
fn an_unknown_or_skipped_device_is_named() {
    let (host, _directory) = host("infiniband");
    let unknown = host.snapshot(&Selection::of(["eth9"])).unwrap_err();
    assert!(matches!(unknown, Error::Invalid(_)));
    assert_eq!(unknown.device(), Some("eth9"));

    let name = host.topology().unwrap().skipped[0].name.clone();
    let skipped = host.snapshot(&Selection::of([&name])).unwrap_err();
    assert!(matches!(skipped, Error::Unsupported(_)));
    assert_eq!(skipped.device(), Some(&*name));
}

#[test]
fn a_bad_file_keeps_its_cause() {
    let directory = tempfile::tempdir().unwrap();
    let absent = directory.path().join("absent");
    for error in [
        Profile::load(&absent).unwrap_err(),
        Snapshot::load(&absent).unwrap_err(),
    ] {
        let cause = error.source().and_then(|source| source.downcast_ref());
        assert_eq!(cause.map(io::Error::kind), Some(io::ErrorKind::NotFound));
    }
    let damaged = Snapshot::parse("{\"format\": ", "node.json").unwrap_err();
    assert!(damaged.source().unwrap().is::<serde_json::Error>());
    let malformed = Profile::parse("mtu = ", "site.toml").unwrap_err();
    assert!(malformed.source().unwrap().is::<toml::de::Error>());
}

#[test]
fn what_a_switch_leaves_open_is_named() {
    let (host, _directory) = host("inbox");
    let mut reader = Reader::default();
    reader
        .add("leaf01.txt", b"nv set qos roce mode lossy-multi-tc")
        .unwrap();
    let (snapshot, switches) = (
        host.snapshot(&Selection::all()).unwrap(),
        reader.finish().unwrap(),
    );
    let error = Derived::for_host(
        &snapshot,
        &switches,
        &check::Options::default(),
        &Given::default(),
    )
    .unwrap_err();
    assert_eq!(
        (error.device(), error.key()),
        (Some("ens1np0"), Some("dscp"))
    );
}
