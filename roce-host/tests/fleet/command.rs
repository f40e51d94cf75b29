use std::fs;
use std::path::Path;
use std::process::Command;

use super::Node;

fn run(directory: &Path, args: &str) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_roce-host"));
    let output = command
        .current_dir(directory)
        .env_remove("ROCE_HOST_SIM")
        .args(args.split(' '))
        .output()
        .unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
    )
}

#[test]
fn the_report_names_file_host_and_difference() {
    let folder = tempfile::tempdir().unwrap();
    let write = |file: &str, text: String| fs::write(folder.path().join(file), text).unwrap();
    fs::create_dir(folder.path().join("rack2")).unwrap();
    write("a.json", Node::lossless("hostname=a").export().to_json());
    let pasted = Node::lossless("hostname=b").export().to_json();
    write(
        "rack2/b.txt",
        format!("\u{feff}root@b:~# roce-host snapshot -o -\n{pasted}root@b:~# ")
            .replace('\n', "\r\n"),
    );
    write(".hidden", "junk".into());
    assert_eq!(run(folder.path(), "fleet .").0, 0);
    assert_eq!(run(folder.path(), "fleet . --profile lossless").0, 0);
    assert_eq!(
        run(folder.path(), "fleet . --profile lossless --set mtu=9000").0,
        1
    );

    write(
        "c.json",
        Node::lossless("hostname=c")
            .apply("pfc = [4]", &["ens2np0"])
            .export()
            .to_json(),
    );
    let expected = "\
2 hosts matching the majority
  a, b

1 host different from the majority
  c  ./c.json
    ens2np0
      pfc  4  instead of  3

note: a, b: follows lossless ([..]), 0.toml ([..])
note: c: follows lossless ([..]), 0.toml ([..]), 1.toml ([..])
note: a, c, b: simulated, with no real NIC
note: c: warning: outside-pfc: rdma_cm runs outside PFC
3 hosts: 2 matching, 1 different, 0 not known; 0 unreadable files.
";
    let (status, output) = run(folder.path(), "fleet .");
    assert_eq!(status, 1);
    snapbox::assert_data_eq!(output, expected);
}

#[test]
fn no_unreadable_file_is_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let good = Node::new("inbox").export().to_json();
    let files = [
        (
            "cut",
            good[..good.len() / 2].to_owned(),
            "EOF while parsing",
        ),
        ("empty", String::new(), "not a snapshot"),
        (
            "later",
            good.replace("\"format\": 1", "\"format\": 2"),
            "has format 2",
        ),
        (
            "value",
            good.replace("\"mtu\": 1500", "\"mtu\": {}"),
            "at line",
        ),
    ];
    for (file, text, _) in &files {
        fs::write(folder.path().join(file), text).unwrap();
    }
    fs::write(folder.path().join("good"), &good).unwrap();
    std::os::unix::fs::symlink("nowhere", folder.path().join("wrong-link")).unwrap();
    fs::create_dir(folder.path().join("void")).unwrap();
    let (status, json) = run(folder.path(), "fleet --json . absent void");
    let report: serde_json::Value = serde_json::from_str(&json).unwrap();
    assert_eq!(
        (status, &report["matches"], &report["hosts"]),
        (2, &serde_json::Value::Null, &1.into())
    );
    let causes = files.iter().map(|(file, _, cause)| (*file, *cause));
    let causes: Vec<_> = causes
        .chain([
            ("wrong-link", "No such file"),
            ("absent", "No such file"),
            ("void", "holds no file"),
        ])
        .collect();
    assert_eq!(report["unreadable"].as_array().unwrap().len(), causes.len());
    for (place, (file, cause)) in causes.into_iter().enumerate() {
        let entry = &report["unreadable"][place];
        assert!(
            entry["file"].as_str().unwrap().ends_with(file)
                && entry["error"].as_str().unwrap().contains(cause),
            "{entry}"
        );
    }
}

#[test]
fn a_host_name_stays_text() {
    let folder = tempfile::tempdir().unwrap();
    let mut snapshot = Node::new("inbox").export();
    snapshot.hostname = "a\u{1b}[2J\nb".into();
    fs::write(folder.path().join("a"), snapshot.to_json()).unwrap();
    for args in ["fleet a", "fleet a --profile lossless"] {
        let (_, text) = run(folder.path(), args);
        assert!(
            text.contains("a\\u{1b}[2J b") && !text.contains("\nb"),
            "{text}"
        );
    }
}

#[test]
fn a_rollback_by_number_never_undoes_another_change() {
    let folder = tempfile::tempdir().unwrap();
    let status = |args: &str| run(folder.path(), &format!("--sim host {args}")).0;
    assert_eq!(
        [status("apply lossless"), status("apply --set mtu=9000")],
        [0, 0]
    );
    assert_eq!(
        [
            status("rollback 1"),
            status("rollback 2"),
            status("rollback 2")
        ],
        [2, 0, 2]
    );
    assert_eq!(status("diff lossless"), 0);
}

#[test]
fn an_edited_word_matches_and_simulated_snapshots_are_called_so() {
    let folder = tempfile::tempdir().unwrap();
    let json = Node::lossless("hostname=a").export().to_json();
    let edited = json.replace(r#""trust": "dscp""#, r#""trust": "DSCP""#);
    assert_ne!(edited, json);
    fs::write(folder.path().join("a.json"), json).unwrap();
    fs::write(folder.path().join("b.json"), edited).unwrap();
    let (status, output) = run(folder.path(), "fleet . --json");
    assert_eq!(status, 0, "{output}");
    assert!(output.contains(r#""simulated": true"#) && !output.contains(r#""simulated": false"#));
}
