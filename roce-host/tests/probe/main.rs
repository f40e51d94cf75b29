//! `probe`. The tests that send packets do so in namespaces of their own, or in the lab.

mod fabric;
mod lab;
mod marking;
mod mtu;
mod ports;
mod rails;
mod refusals;
mod subnet;

use std::process::Command;

use roce_host::probe::{Code, MOST_PACKETS, Probe, Rail};

const PROGRAM: &str = env!("CARGO_BIN_EXE_roce-host");

/// The exit status of a line of `sh`, and its stdout followed by its stderr.
fn run(line: &str) -> (i32, String) {
    let output = Command::new("sh").args(["-ec", line]).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat());
    (output.status.code().unwrap(), text.unwrap())
}

#[track_caller]
fn sh(line: &str) -> String {
    let (status, text) = run(line);
    assert_eq!(status, 0, "{line}: {text}");
    text
}

/// Asserts that these are all of each rail's findings, and that each has evidence and a fix.
#[track_caller]
fn assert_finds(found: Probe, expected: &[&[Code]]) -> Vec<Rail> {
    let codes = |rail: &Rail| Vec::from_iter(rail.findings.iter().map(|it| it.code));
    assert_eq!(
        Vec::from_iter(found.rails.iter().map(codes)),
        expected,
        "{found:#?}"
    );
    for rail in &found.rails {
        assert!(rail.packets <= MOST_PACKETS);
        for finding in &rail.findings {
            assert!(!finding.evidence.is_empty() && !finding.fix.is_empty());
        }
    }
    found.rails
}

/// As [`assert_finds`], for a command's exit status and JSON.
#[track_caller]
fn assert_reports((status, text): (i32, String), exit: i32, expected: &[&[Code]]) -> Vec<Rail> {
    let rails = assert_finds(serde_json::from_str(&text).expect(&text), expected);
    assert_eq!(status, exit, "{text}");
    rails
}

fn unchecked(rail: &Rail) -> Vec<&str> {
    rail.not_checked.iter().map(|it| &*it.what).collect()
}
