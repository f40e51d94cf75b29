//! Small inputs that stand for very much. The peak of a process is measured, so this is its only test.

use roce_switch::Reader;

fn peak_mib() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kib = peak.unwrap().trim_end_matches("kB").trim();
    kib.parse::<usize>().unwrap() >> 10
}

fn each(count: usize, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect()
}

fn read(mut reader: Reader, input: &str) -> Result<(), String> {
    let added = reader.add("input", input.as_bytes());
    let finished = added.and_then(|()| reader.finish());
    finished.map(drop).map_err(|error| error.to_string())
}

#[test]
fn memory_follows_the_size_of_the_input() {
    let (long, names) = ("x".repeat(20_000), each(4000, |n| format!("E{n},")));
    let map = each(64, |dscp| format!(r#""{dscp}":"3","#));
    let expands = "expands to more than";
    let cases = [
        (
            each(100, |n| {
                format!("cumulus@h{n}:~$ nv set interface swp1-16384 link mtu 9000\n")
            }),
            expands,
        ),
        (
            "nv set interface swp1-9999 bond member swp1-9999".into(),
            expands,
        ),
        (
            format!("nv set interface swp1-9999 qos pfc profile {long}"),
            "too long",
        ),
        (
            format!("nv set interface a1{} link mtu 9000", ",1a1".repeat(16_000)),
            "too long",
        ),
        (
            each(1000, |n| {
                format!("nv set qos mapping m{n} dscp 0-63 switch-priority 3\n")
            }),
            expands,
        ),
        (
            "nv show interface swp1-16384 qos roce status\nx\n".repeat(100),
            expands,
        ),
        (
            format!(
                "- set:\n    qos:\n      ? {long}\n      : [{}]",
                "0,".repeat(20_000)
            ),
            expands,
        ),
        (
            format!(
                "- set:\n    a: &a [{}]\n    b: [{}]",
                "{a: 0},".repeat(3000),
                "*a,".repeat(99)
            ),
            "YAML",
        ),
        (
            format!(
                "- set:\n    a: &a {long}\n    b: &b [{0}]\n    c: [{1}]",
                "*a,".repeat(49),
                "*b,".repeat(49)
            ),
            "YAML",
        ),
        (
            format!(r#"{{"QUEUE":{{"{names}E|0-63":{{"scheduler":"S"}}}}}}"#),
            expands,
        ),
        (
            format!(r#"{{"DSCP_TO_TC_MAP":{{"{names}E":{{{map}"0":"0"}}}}}}"#),
            expands,
        ),
        (format!("[{}0]", r#"{"":0},"#.repeat(35_000)), expands),
        (
            format!(
                "nv show qos roce\nx applied\n{}\n{}",
                "-- ".repeat(64),
                "a\n".repeat(50_000)
            ),
            "",
        ),
    ];
    let tight = || Reader::within(8 << 20);
    for (at, (input, refusal)) in cases.iter().enumerate() {
        let error = read(tight(), input).err().unwrap_or_default();
        assert!(error.contains(refusal), "case {at}: {error}");
        assert!(peak_mib() < 32, "case {at}: {} MiB", peak_mib());
    }

    assert!(
        read(Reader::default(), &cases[0].0)
            .unwrap_err()
            .contains(expands)
    );
    assert!(peak_mib() < 64, "{} MiB", peak_mib());
    let (one_list, _) = cases[0].0.split_once('\n').unwrap();
    read(Reader::default(), one_list).unwrap();
}
