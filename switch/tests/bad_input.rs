//! Inputs that must be refused, and secrets that must not come out.

use common::{fixture, read};
use roce_switch::MAX_INPUT_BYTES;

mod common;

#[track_caller]
fn assert_refused(input: impl AsRef<[u8]>, message: &str) {
    let error = read(&[input], "swp1").unwrap_err().to_string();
    assert!(error.contains(message), "{error}");
}

#[test]
fn errors_name_the_file_the_place_and_the_cause() {
    assert_refused(
        "\nnv set interface swp1 link mtu jumbo",
        "input1: line 2: mtu: expected a number from 68 to 65535",
    );
    assert_refused(
        "nv set interface $port link mtu 9000",
        "line 1: expected a list of interfaces",
    );
    assert_refused(
        "nv set system message pre-login 'Hi\nnv set qos roce",
        "line 1: the command never ends",
    );
    assert_refused(
        "- set:\n    qos:\n      roce:\n        mode: fast",
        "qos roce mode: mode: expected one of",
    );
    assert_refused(
        "\n\n{\"PORT\": {\n\"Ethernet0\" 1}}",
        "line 4: not valid JSON",
    );
    assert_refused(
        r#"{"PORT_QOS_MAP": {"swp1": {"pfc_enable": "9"}}}"#,
        "swp1: PORT_QOS_MAP pfc_enable: expected a number",
    );
    assert_refused(
        "    operational  applied\n--  -----------  -------\nrx  enable\ntx  enable",
        "include the `nv show` command",
    );
    assert_refused(
        fixture("lldpctl.txt").replace("08,08", "08"),
        "line 13: a TLV is cut short",
    );
    assert_refused(
        "nv set interface swp1,sw\np2 link mtu 9000",
        "line 2: this continues the command above",
    );
    assert_refused(
        "nv set qos roce\nError: not permitted",
        "line 2: the switch refused",
    );
    assert_refused("\n", "the input is empty");
    for unknown in ["hello", "{}", "RoCE mode : lossless"] {
        assert_refused(unknown, "These are read");
    }
}

#[test]
fn oversized_and_deep_inputs_are_refused() {
    assert_refused(vec![b' '; MAX_INPUT_BYTES + 1], "larger than 64 MiB");
    assert_refused("[".repeat(100_000), "nested deeper than 128");
    assert_refused(
        format!("- set: {}", "{a: ".repeat(100_000)),
        "nested deeper than 64",
    );
    assert_refused(
        "nv set interface swp1-999999999 link mtu 9000",
        "more than 16384 ports",
    );
    let levels = (0..30).map(|level| format!("    a{}: &a{0} [*a{level}, *a{level}]\n", level + 1));
    assert_refused(
        format!("- set:\n    a0: &a0 [x]\n{}", levels.collect::<String>()),
        "YAML",
    );
}

/// Damages each line of each configuration in turn, since errors are where a parser quotes its input.
#[test]
fn a_secret_never_comes_out() {
    let damages: [fn(&str) -> String; 6] = [
        |line| line.into(),
        |line| format!("{line} '\""),
        |line| format!("{line}\n{line}"),
        |line| format!("\t[{line}"),
        |line| line.replace("hunter2", "*hunter2"),
        |line| line.replace([':', '\''], ""),
    ];
    let (mut answers, mut errors) = (0, 0);
    for (name, port) in [
        ("startup.yaml", "swp1"),
        ("nv-set.txt", "swp1"),
        ("config_db.json", "etp1"),
    ] {
        let text = fixture(name);
        assert!(text.contains("hunter2"));
        for (line, damage) in text
            .lines()
            .flat_map(|line| damages.map(|damage| (line, damage)))
        {
            let result = read(&[text.replacen(line, &damage(line), 1)], port);
            *(if result.is_ok() {
                &mut answers
            } else {
                &mut errors
            }) += 1;
            assert!(
                !format!("{result:?}").contains("hunter2"),
                "{name}: {result:?}"
            );
        }
    }
    assert!(answers > 50 && errors > 50);
}
