use roce_host::fleet::{Fleet, Verdict};
use roce_host::{Scope, Selection};

use super::{Node, differences, groups, report};

#[test]
fn names_addresses_order_and_number_of_ports_do_not_split_a_group() {
    let plain = Node::lossless("hostname=a").export();
    let mut reversed = Node::lossless("hostname=b,cards=3").export();
    reversed.devices.reverse();
    let bonded = Node::lossless("hostname=c,dual-port,bond").export();
    let managed = Node::lossless("hostname=d,management-bond,cards=4").export();
    let report = report(None, &[&plain, &reversed, &bonded, &managed]);
    assert_eq!(groups(&report), ["0 1 2 3"]);
    assert_eq!(report.verdict(), Verdict::Matches);
    assert_eq!(report.notes["management ports are left out"], ["d"]);
    assert_eq!(report.notes["the number of ports is 3"], ["b"]);

    let mut fleet = Fleet::new(None).unwrap().with_management(true);
    fleet.add("plain", &plain.to_json());
    fleet.add("managed", &managed.to_json());
    assert_eq!(fleet.report().verdict(), Verdict::Differs);
}

#[test]
fn outliers_show_just_what_differs_and_are_grouped_whichever_port_it_is() {
    let good = Node::lossless("inbox").export();
    let first = Node::lossless("inbox")
        .apply("mtu = 9000", &["ens1np0"])
        .export();
    let second = Node::lossless("inbox")
        .apply("mtu = 9000", &["ens2np0"])
        .export();
    let marked = Node::lossless("inbox")
        .apply("tos = 104\nnccl.tos = 106", &["ens2np0"])
        .export();
    let report = report(None, &[&marked, &first, &good, &good, &second, &good]);
    assert_eq!(groups(&report), ["2 3 5", "1 4", "0"]);
    assert_eq!(differences(&report, 1), ["ens1np0 mtu 9000 1500"]);
    assert_eq!(report.groups[1].hosts[1].devices, [["ens2np0"]]);
    assert!(differences(&report, 2).contains(&"ens2np0 tos 104 106".into()));
}

#[test]
fn a_port_that_has_taken_another_role_or_is_gone_is_found() {
    let node = |layout, jumbo| Node::lossless(layout).apply("mtu = 9000", jumbo).export();
    let usual = node("cards=3", &["ens1np0", "ens2np0"]);
    let swapped = node("cards=3", &["ens2np0", "ens3np0"]);
    let fallen = node("cards=3", &["ens1np0"]);
    let smaller = node("cards=2", &["ens1np0"]);
    let report = report(None, &[&usual, &swapped, &fallen, &smaller]);
    assert_eq!(groups(&report), ["0 1", "2", "3"]);
    assert_eq!(
        differences(&report, 1),
        ["ens2np0 mtu 1500 9000", "ens3np0 mtu 1500 9000"]
    );
    assert_eq!(report.groups[1].findings[0].among, Some(1));
    assert_eq!(differences(&report, 2), ["host ports 2 3"]);
}

#[test]
fn what_firmware_chose_is_not_compared() {
    let usual = Node::lossless("inbox").export();
    let mut other = usual.clone();
    let port = &mut other.devices[1];
    let fixed = port.algorithms[0]
        .parameters
        .iter()
        .position(|parameter| !parameter.writable)
        .unwrap();
    port.settings
        .insert(format!("cc.param.0.{fixed}"), 77u32.into());
    port.settings
        .insert("buffer.sizes".into(), [128u32; 8].into());
    port.settings.insert("buffer.total".into(), 1024u32.into());
    assert_eq!(groups(&report(None, &[&usual, &other])), ["0 1"]);

    other.devices[1]
        .settings
        .insert("buffer.owner".into(), "software".into());
    let report = report(None, &[&usual, &other]);
    assert_eq!(
        differences(&report, 1),
        ["ens1np0 buffer.owner software firmware"]
    );
}

#[test]
fn unreadable_settings_never_match_not_even_each_other() {
    let open = Node::lossless("inbox").export();
    let mut blind = open.clone();
    blind.devices[1]
        .settings
        .retain(|key, _| !key.starts_with("dscp_map."));
    blind.devices[1]
        .unreadable
        .insert("dscp_map".into(), "no answer".into());
    for snapshots in [[&open, &open, &blind], [&blind, &blind, &open], [&blind; 3]] {
        let report = report(None, &snapshots);
        assert_eq!(report.verdict(), Verdict::Unknown);
        assert_eq!(
            report.groups.last().unwrap().findings[0].unknown,
            ["dscp_map"]
        );
    }
}

#[test]
fn a_setting_that_one_host_lacks_is_a_difference() {
    let (ofed, inbox) = (
        Node::lossless("ofed").export(),
        Node::lossless("inbox").export(),
    );
    let lacking = differences(&report(None, &[&ofed, &ofed, &inbox]), 1);
    assert!(
        lacking.contains(&"ens1np0 traffic_class unsupported 106".into()),
        "{lacking:?}"
    );
}

#[test]
fn vfs_are_compared_among_the_hosts_that_have_them() {
    let marked = |layout| {
        Node::new(layout)
            .apply("preset = \"lossless\"\nvfs = true", &[])
            .export()
    };
    let unmarked = Node::lossless("cards=1,vfs=1").export();
    let report = report(
        None,
        &[
            &marked("inbox"),
            &marked("vfs=2"),
            &marked("vfs=3"),
            &unmarked,
        ],
    );
    assert_eq!(groups(&report), ["0 1 2", "3"]);
    assert_eq!(differences(&report, 1), ["mlx5_1 tos 0 106"]);
}

#[test]
fn a_snapshot_of_one_port_is_not_blamed_for_the_other() {
    let node = Node::lossless("dual-port");
    let part = node.host.export(&Selection::of(["ens1f0np0"])).unwrap();
    assert_eq!(groups(&report(None, &[&node.export(), &part])), ["0 1"]);
}

#[test]
fn hosts_with_no_port_are_not_known_to_match() {
    let usual = Node::lossless("inbox").export();
    let mut bare = usual.clone();
    bare.devices
        .retain(|record| record.device.scope == Scope::Host);
    let report = report(None, &[&bare, &bare, &usual]);
    assert_eq!(groups(&report), ["2", "0 1"]);
    assert_eq!(report.verdict(), Verdict::Unknown);
}

#[test]
fn firmware_is_mixed_only_within_a_model() {
    let (usual, newer_card) = (
        Node::new("hostname=a").export(),
        Node::new("hostname=b,model=cx7").export(),
    );
    assert!(report(None, &[&usual, &newer_card]).firmware.is_empty());
    let mut old = Node::new("hostname=c").export();
    old.devices[1].device.firmware = Some("22.31.1014".into());
    let report = report(None, &[&usual, &old]);
    let versions: Vec<_> = report
        .firmware
        .iter()
        .map(|firmware| format!("{} {}", firmware.version, firmware.hosts.join(",")))
        .collect();
    assert_eq!(versions, ["22.31.1014 c", "22.43.2026 a,c"]);
    assert_eq!(report.verdict(), Verdict::Matches);
}

#[test]
fn groups_hold_when_there_are_more_texts_than_are_remembered() {
    let mut snapshot = Node::new("cards=1").export();
    let mut fleet = Fleet::new(None).unwrap();
    snapshot.devices[1]
        .unsupported
        .insert("ecn.np".into(), "long ".repeat(40_000));
    for place in 0..60u32 {
        snapshot.devices[1]
            .settings
            .insert("mtu".into(), (2000 + place % 30).into());
        fleet.add(&place.to_string(), &snapshot.to_json());
    }
    let pairs: Vec<_> = (0..30)
        .map(|place| format!("{place} {}", place + 30))
        .collect();
    assert_eq!(groups(&fleet.report()), pairs);
}
