use roce_host::fleet::Verdict;
use roce_host::{Profile, Selection};

use super::{Node, differences, groups, report};

#[test]
fn a_snapshot_is_judged_as_diff_judges_its_host() {
    let profiles = [
        "preset = \"lossless\"",
        "preset = \"lossy\"",
        "preset = \"spectrum-x\"",
        "tos = 106\nucx.tos = 106",
        "traffic_class = 106",
        "cc.algorithm = \"dcqcn\"\ncc.param.0.alpha = 7",
        "cnp.copy_priority = true",
        "preset = \"lossless\"\n[[port]]\nname = \"ens2*\"\nmtu = 9000",
    ];
    let mut seen = std::collections::BTreeSet::new();
    for layout in [
        "inbox",
        "ofed,vfs=2",
        "dual-port,bond",
        "management-bond,cards=3",
        "model=cx5",
        "lockdown",
        "firmware-dcbx",
    ] {
        let mut nodes = vec![Node::new(layout)];
        nodes.extend((layout != "firmware-dcbx").then(|| Node::lossless(layout)));
        for node in nodes {
            let snapshot = node.export();
            for toml in profiles {
                let profile = Profile::parse(toml, "test").unwrap();
                let live = node.host.diff(&profile, &Selection::all());
                let report = report(Some(profile), &[&snapshot]);
                let Ok(plan) = live else {
                    assert!(
                        report.groups[0]
                            .findings
                            .iter()
                            .any(|finding| finding.refusal.is_some()),
                        "{layout}: {toml}"
                    );
                    continue;
                };
                let steps = plan.steps.iter().filter(|step| step.is_public());
                let mut expected: Vec<_> = steps
                    .map(|step| format!("{} {} {} {}", step.device, step.key, step.old, step.new))
                    .collect();
                expected.sort();
                assert_eq!(differences(&report, 0), expected, "{layout}: {toml}");
                let verdict = match (plan.is_empty(), plan.has_unknowns()) {
                    (false, _) => Verdict::Differs,
                    (true, true) => Verdict::Unknown,
                    (true, false) => Verdict::Matches,
                };
                assert_eq!(report.verdict(), verdict, "{layout}: {toml}");
                seen.insert(verdict);
            }
        }
    }
    assert_eq!(seen.len(), 3);
}

#[test]
fn hosts_with_equal_settings_but_other_names_get_their_own_sections() {
    let usual = Node::lossless("inbox").export();
    let mut renamed = usual.clone();
    renamed.devices[1].device.name = "storage0".into();
    let profile = Profile::parse(
        "preset = \"lossless\"\n[[port]]\nname = \"storage*\"\nmtu = 9000",
        "site",
    )
    .unwrap();
    let report = report(Some(profile), &[&usual, &renamed, &usual]);
    assert_eq!(groups(&report), ["0 2", "1"]);
    assert_eq!(differences(&report, 1), ["storage0 mtu 1500 9000"]);
}

#[test]
fn a_baseline_cannot_answer_for_an_algorithm() {
    let baseline = Node::new("inbox").host.snapshot(&Selection::all()).unwrap();
    let profile = Profile::parse(
        "optional = true\ncc.algorithm = \"dcqcn\"\nmtu = 1500",
        "site",
    )
    .unwrap();
    assert_eq!(
        report(Some(profile), &[&baseline]).verdict(),
        Verdict::Unknown
    );
}
