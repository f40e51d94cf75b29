//! `counters`, `watch`, `diagnose`, `report` and `metrics`, run as a user runs them.

mod counters;
mod diagnosis;
mod lab;
mod pages;

use std::process::Command;

use roce_sim::firmware::Counters;
use serde_json::Value;
use tempfile::TempDir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_roce-host");
const PORT: &str = "ens1np0";
const SWITCH_COUNTERS: &str = include_str!("../../../switch/tests/fixtures/counters-nvue.txt");

/// A simulated host, whose folder is also where commands run.
struct Sim {
    folder: TempDir,
    host: roce_sim::Host,
}

impl Sim {
    fn new(layout: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let host = roce_sim::Host::create(folder.path(), &layout.parse().unwrap()).unwrap();
        Self { folder, host }
    }

    /// The exit status, and stdout followed by stderr.
    fn run_words(&self, words: &[&str]) -> (i32, String) {
        let mut command = Command::new(PROGRAM);
        let command = command
            .env("ROCE_HOST_SIM", self.folder.path())
            .current_dir(&self.folder);
        let output = command.args(words).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat());
        (output.status.code().unwrap(), text.unwrap())
    }

    fn run(&self, line: &str) -> (i32, String) {
        self.run_words(&line.split(' ').collect::<Vec<_>>())
    }

    #[track_caller]
    fn ok(&self, line: &str) -> String {
        let (status, text) = self.run(line);
        assert_eq!(status, 0, "{line}: {text}");
        text
    }

    #[track_caller]
    fn json(&self, line: &str) -> (i32, Value) {
        let (status, text) = self.run(&format!("--json {line}"));
        let first = serde_json::Deserializer::from_str(&text).into_iter().next();
        (status, first.and_then(Result::ok).expect(&text))
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.folder.path().join(name), text).unwrap();
    }

    fn save_reading(&self, name: &str) {
        self.write(name, &self.ok("counters --json"));
    }

    /// Changes the first port's counters.
    fn count(&self, change: impl FnOnce(&mut Counters)) {
        let change = |card: &mut roce_sim::firmware::Card, port: usize| {
            change(&mut card.ports[port].counters)
        };
        self.host.with_card("0000:17:00.0", change).unwrap();
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in\n{text}");
    }
}
