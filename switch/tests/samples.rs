//! Published switch output, against the values in its folder's `index.json`.

use std::path::PathBuf;

use roce_switch::{Error, Query, Reader, SwitchPort};
use serde_json::{Value, json};

mod pasted;

const READ: [&str; 9] = [
    "dcb-text",
    "lldp-pcap",
    "lldpd",
    "netq-config",
    "nvue-commands",
    "nvue-interface",
    "nvue-roce",
    "nvue-yaml",
    "sonic",
];

fn samples() -> Vec<(Value, Vec<u8>)> {
    let folder = PathBuf::from(
        std::env::var_os("ROCE_SWITCH_SAMPLES")
            .expect("ROCE_SWITCH_SAMPLES names the samples' folder"),
    );
    let index: Value =
        serde_json::from_slice(&std::fs::read(folder.join("index.json")).unwrap()).unwrap();
    let load = |sample: &Value| {
        (
            sample.clone(),
            std::fs::read(folder.join(sample["file"].as_str().unwrap())).unwrap(),
        )
    };
    index["samples"]
        .as_array()
        .unwrap()
        .iter()
        .map(load)
        .collect()
}

fn is_read(sample: &Value) -> bool {
    READ.contains(&sample["kind"].as_str().unwrap())
}

fn read(sample: &Value, bytes: &[u8]) -> Result<SwitchPort, Error> {
    let mut reader = Reader::default();
    reader.add("sample", bytes)?;
    reader.finish()?.port(Query {
        hostname: sample["hostname"].as_str(),
        port: sample["port"].as_str(),
    })
}

#[test]
#[ignore = "needs the folder named by ROCE_SWITCH_SAMPLES"]
fn every_sample_gives_the_indexed_values() {
    let mut compared = 0;
    for (sample, bytes) in samples().iter().filter(|(sample, _)| is_read(sample)) {
        let file = &sample["file"];
        let port = read(sample, bytes).unwrap_or_else(|error| panic!("{file}: {error}"));
        assert_eq!(port.settings.contradictions, [""; 0], "{file}");
        let mut found = json!(port);
        found["dscp26_priority"] = found["dscp_priority"]["26"].clone();
        found["dscp48_priority"] = found["dscp_priority"]["48"].clone();
        found["ecn"] = found["roce_ecn"].clone();
        let with_defaults = sample["with_defaults"].as_object();
        for (key, value) in with_defaults.or(sample["expected"].as_object()).unwrap() {
            // With defaults, a null is unlabelled. Without, it means unknown.
            if with_defaults.is_none() || !value.is_null() {
                assert_eq!(&found[key], value, "{file}: {key}");
                compared += 1;
            }
        }
        for (key, value) in sample["extra"].as_object().into_iter().flatten() {
            if key == "priority_to_class" {
                value.as_object().unwrap().iter().for_each(|(at, class)| {
                    assert_eq!(&found["priority_class"][at], class, "{file}")
                });
            } else if let Some(found) = found.get(key) {
                assert_eq!(found, value, "{file}: {key}");
            }
        }
    }
    assert!(compared > 400, "only {compared} values");
}

#[test]
#[ignore = "needs the folder named by ROCE_SWITCH_SAMPLES"]
fn every_text_sample_reads_the_same_however_it_was_pasted() {
    for (sample, bytes) in samples()
        .iter()
        .filter(|(sample, _)| is_read(sample) && sample["kind"] != "lldp-pcap")
    {
        let clean = read(sample, bytes).unwrap();
        for (way, bytes) in pasted::ways(std::str::from_utf8(bytes).unwrap()) {
            let port = read(sample, &bytes)
                .unwrap_or_else(|error| panic!("{} {way}: {error}", sample["file"]));
            assert_eq!(port.settings, clean.settings, "{} {way}", sample["file"]);
        }
    }
}

#[test]
#[ignore = "needs the folder named by ROCE_SWITCH_SAMPLES"]
fn other_formats_get_the_list_of_what_is_read() {
    let others = ["onyx", "lldptool", "netq-check", "netq-counters"];
    for (sample, bytes) in samples()
        .iter()
        .filter(|(sample, _)| others.contains(&sample["kind"].as_str().unwrap()))
    {
        let error = read(sample, bytes)
            .expect_err(sample["file"].as_str().unwrap())
            .to_string();
        assert!(
            error.contains("These are read"),
            "{}: {error}",
            sample["file"]
        );
    }
}
