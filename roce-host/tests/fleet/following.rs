//! Saved profiles and roles, as a snapshot carries them.

use roce_host::fleet::{Report, Verdict};
use roce_host::{Options, Profile, Selection, Snapshot};

use super::{Node, differences, groups, report};

const SITE: &str = "preset = \"lossless\"\n";

fn profile(toml: &str) -> Option<Profile> {
    Some(Profile::parse(toml, "0.toml").unwrap())
}

fn with_storage(port: &str) -> String {
    format!("{SITE}[[port]]\nname = \"{port}\"\nrole = \"storage\"\ndscp = 40\n")
}

/// The hosts of the notes that have these words.
fn noted(report: &Report, words: &str) -> Vec<String> {
    let notes = report.notes.iter().filter(|(note, _)| note.contains(words));
    notes.map(|(_, hosts)| hosts.join(" ")).collect()
}

#[test]
fn hosts_that_follow_another_version_or_nothing_are_told() {
    let node = |name: &str, toml| Node::new(&format!("hostname={name}")).apply(toml, &[]);
    let current = node("current", SITE).export();
    let stale = node("stale", "preset = \"lossless\" # Old").export();
    let lapsed = node("lapsed", SITE);
    lapsed.host.forget(&Options::default()).unwrap();
    let named = |name, toml| {
        let (node, profile) = (
            Node::new(&format!("hostname={name}")),
            Profile::parse(toml, name),
        );
        (node
            .host
            .apply(&profile.unwrap(), &Selection::all(), &Options::default()))
        .unwrap();
        node.export()
    };
    let (renamed, other) = (
        named("renamed", SITE),
        named("other", "preset = 'lossless'"),
    );
    let mut silent = node("silent", SITE).export();
    silent.profiles = None;
    assert!(!silent.to_json().contains("profiles"));
    let all = [
        &current,
        &stale,
        &lapsed.export(),
        &renamed,
        &other,
        &silent,
    ];

    let found = report(profile(SITE), &all);
    assert_eq!(found.verdict(), Verdict::Matches);
    assert_eq!(noted(&found, "another version of 0.toml"), ["stale"]);
    assert_eq!(noted(&found, "follows no profile"), ["lapsed"]);
    assert_eq!(noted(&found, "does not follow 0.toml"), ["other"]);
    assert_eq!(noted(&found, "follow").len(), 3);

    let mut versions = noted(&report(None, &[&current, &stale, &silent]), "follows");
    versions.sort();
    assert_eq!(versions, ["current", "stale"]);
    assert_eq!(
        noted(&report(None, &[&current, &current]), "follows"),
        [""; 0]
    );
}

#[test]
fn a_restore_ignores_the_profiles_of_a_snapshot() {
    let node = Node::lossless("inbox");
    let snapshot = Snapshot::parse(&node.export().to_json(), "monday.json").unwrap();
    assert_eq!(snapshot.profiles.as_ref().unwrap()[0].name, "lossless");
    (node
        .host
        .restore(&snapshot, &Selection::all(), &Options::default()))
    .unwrap();
    let saved = node.host.saved_profiles().unwrap();
    assert_eq!(
        Vec::from_iter(saved.iter().map(|it| &it.name)),
        ["monday.json"]
    );
}

#[test]
fn nccl_is_expected_to_have_the_class_of_the_compute_ports() {
    let toml = with_storage("ens1np0");
    let good = Node::new("inbox").apply(&toml, &[]).export();
    let bad = Node::new("inbox").apply(&format!("nccl.tos = 162\n{toml}"), &[]);
    let found = report(profile(&toml), &[&good, &bad.export()]);
    assert_eq!(differences(&found, 1), ["host nccl.tos 162 106"]);
    assert_eq!(noted(&found, "will not use its class"), [""; 0]);
    let roleless = profile(&toml.replace("role = \"storage\"\n", ""));
    assert_eq!(
        noted(&report(roleless, &[&good]), "will not use its class").len(),
        1
    );
}

#[test]
fn a_card_that_lacks_what_a_preset_requires_does_not_match() {
    let old = Node::new("model=cx5").export();
    let found = report(Profile::preset("spectrum-x").ok(), &[&old]);
    let mut refusals = found.groups[0].findings.iter().flat_map(|it| &it.refusal);
    assert!(refusals.any(|why| why.contains("cc.slot") || why.contains("adaptive_routing")));
}

#[test]
fn a_selector_is_told_only_if_it_fits_no_host() {
    let [small, large] = ["cards=2", "cards=3"].map(|layout| Node::lossless(layout).export());
    let toml = format!("{}[[exclude]]\nname = \"ens3np1\"", with_storage("ens3np0"));
    for hosts in [[&small, &large], [&large, &small]] {
        let found = report(profile(&toml), &hosts);
        assert_eq!(noted(&found, "matches no port").len(), 1);
        assert_eq!(noted(&found, "`ens3np1` matches no port").len(), 1);
    }
}

#[test]
fn ports_are_compared_with_those_of_their_role() {
    let node = || Node::new("cards=3").apply(&with_storage("ens1np0"), &[]);
    let usual = node().export();
    // As many ports as usual have each class, but the wrong ones.
    let mut crossed = Node::new("cards=3")
        .apply(&with_storage("ens2np0"), &[])
        .export();
    crossed.storage.clone_from(&usual.storage);
    crossed.hostname = "crossed".into();
    let mut silent = usual.clone();
    silent.storage.clear();
    let found = report(None, &[&usual, &crossed, &usual, &silent]);
    assert_eq!(groups(&found), ["0 2 3", "1"]);
    for line in ["ens1np0 tos 106 162", "ens2np0 tos 162 106"] {
        assert!(differences(&found, 1).contains(&line.into()), "{line}");
    }
    assert_eq!(
        noted(&found, "compute ports are not all alike"),
        ["crossed"]
    );

    // The only host that tells its roles is not its own majority.
    let odd = node().apply(&format!("mtu = 9000\n{}", with_storage("ens1np0")), &[]);
    assert_eq!(
        groups(&report(None, &[&silent, &silent, &odd.export()])),
        ["0 1", "2"]
    );
}
