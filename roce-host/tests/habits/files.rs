//! Profiles and snapshots as people save and paste them, and past their limits.

use roce_host::{Host, Profile, Selection, Snapshot};

fn refusal(toml: &str) -> String {
    Profile::parse(toml, "p.toml").unwrap_err().to_string()
}

fn pasted(text: &str) -> [String; 4] {
    [
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
        format!("```text\n{text}```\n"),
        format!("root@gpu1:~# cat file\n{text}root@gpu1:~# "),
        format!("\n\n{text}\n\n"),
    ]
}

#[test]
fn a_pasted_profile_gives_the_same_plan() {
    let folder = tempfile::tempdir().unwrap();
    let host = Host::simulated(&folder).unwrap();
    let plan = |toml: &str| {
        host.plan(&Profile::parse(toml, "p").unwrap(), &Selection::all())
            .unwrap()
    };
    let clean = "trust = \"dscp\"\n[[port]]\nname = \"ens1*\"\npfc = [3]\n";
    let retyped = [
        clean.replace(' ', "\u{a0}"),
        clean.to_uppercase(),
        clean.replace("*\"", "* \""),
    ];
    for variant in pasted(clean).iter().chain(&retyped) {
        assert_eq!(plan(variant), plan(clean), "{variant}");
    }
}

#[test]
fn a_pasted_snapshot_is_the_same_snapshot() {
    let folder = tempfile::tempdir().unwrap();
    let clean = Host::simulated(&folder)
        .unwrap()
        .snapshot(&Selection::all())
        .unwrap()
        .to_json();
    let retyped = [
        clean.replace("\"pcp\"", "\"PCP\""),
        clean.replace("\"vendor\"", "\" Vendor \""),
    ];
    for variant in pasted(&clean).iter().chain(&retyped) {
        assert_eq!(Snapshot::parse(variant, "s").unwrap().to_json(), clean);
    }
}

#[test]
fn mistakes_are_named_with_their_place() {
    for (toml, message) in [
        (
            "\npcf = [3]",
            "p.toml:2: unknown key `pcf`; did you mean `pfc`?",
        ),
        ("mut = 9000", "did you mean `mtu`?"),
        ("accl.tx_windwo = true", "did you mean `accl.tx_window`?"),
        ("", "p.toml: it is empty"),
        ("# pfc = [3]\n", "only comments"),
        (
            "[[exclude]]\nname = \"\"",
            "p.toml:2: give at most 1024 patterns, each of 1 to",
        ),
    ] {
        assert!(refusal(toml).contains(message), "{}", refusal(toml));
    }
}

#[test]
fn past_a_limit_a_file_is_refused_in_few_words() {
    let keys: String = (0..1025).map(|n| format!("cc.param.0.{n} = 1\n")).collect();
    for (toml, message) in [
        ("#".repeat(Profile::LIMIT + 1), "limit of 1 MiB"),
        (format!("pfc = {}", "[".repeat(10_000)), "recursion depth"),
        (format!("{}a = 1", "a.".repeat(10_000)), "recursion depth"),
        (
            format!("{} = 1", "a".repeat(10_000)),
            "at most 128 characters",
        ),
        (
            format!("pfc = '{}'", "3,".repeat(10_000)),
            "not valid for pfc",
        ),
        (
            keys,
            "p.toml:1025: the top level and each section take at most 1024 keys",
        ),
        ("[[port]]\nname = 'a'\n".repeat(1025), "at most 1024"),
        (
            format!("optional = [{}]", "'pfc',".repeat(1025)),
            "at most 1024",
        ),
    ] {
        let found = refusal(&toml);
        assert!(found.contains(message) && found.len() < 300, "{found}");
    }
    let nested = ["[", "]"].map(|bracket| bracket.repeat(10_000)).concat();
    let deep = format!(r#"{{"format": 1, "devices": [{{"settings": {{"pfc": {nested}}}}}]}}"#);
    for (json, message) in [
        (deep, "recursion limit"),
        (" ".repeat(Snapshot::LIMIT + 1), "limit of 64 MiB"),
    ] {
        let found = Snapshot::parse(&json, "s.json").unwrap_err().to_string();
        assert!(found.contains(message), "{found}");
    }
}
