//! A simulated host, and the command on it or on its capture.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub struct Rig {
    folder: TempDir,
    pub sim: roce_sim::Host,
}

#[derive(Debug, PartialEq)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Rig {
    pub fn on(layout: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let sim = roce_sim::Host::create(&folder.path().join("host"), &layout.parse().unwrap());
        let sim = sim.unwrap();
        Self { folder, sim }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Puts an ordinary file on the simulated host.
    pub fn put(&self, path: &str, text: &str) {
        let path = self.sim.files().join(path.trim_start_matches('/'));
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    pub fn run(&self, arguments: &str, environment: &[(&str, &str)]) -> Ran {
        let output = Command::new(env!("CARGO_BIN_EXE_roce-host"))
            .args(arguments.split_whitespace())
            .current_dir(self.folder.path())
            .env_clear()
            .envs(environment.iter().copied())
            .output()
            .unwrap();
        Ran {
            status: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    pub fn live(&self, arguments: &str) -> Ran {
        self.run(&format!("--sim host {arguments}"), &[])
    }

    #[track_caller]
    pub fn ok(&self, arguments: &str) -> String {
        let ran = self.live(arguments);
        assert_eq!(ran.status, 0, "{arguments}: {ran:?}");
        ran.stdout
    }

    /// Writes `node.json`, and gives its text.
    #[track_caller]
    pub fn capture(&self, options: &str) -> String {
        let report = self.ok(&format!("capture --json --for 1ms -o node.json {options}"));
        let report: Value = serde_json::from_str(&report).unwrap();
        assert_eq!(
            report["withheld"],
            serde_json::json!([]),
            "capture/scrub needs a rule"
        );
        std::fs::read_to_string(self.path("node.json")).unwrap()
    }

    /// Runs on `node.json`, as someone else who is logged in from somewhere else.
    pub fn replay(&self, arguments: &str) -> Ran {
        let elsewhere = [
            ("SSH_CONNECTION", "10.0.2.9 4711 10.0.2.8 22"),
            ("ROCE_HOST_STATE_DIR", "/nowhere"),
            ("USER", "support"),
        ];
        let mut ran = self.run(&format!("--replay node.json {arguments}"), &elsewhere);
        if ran.stderr.starts_with("Replaying node.json, captured at ") {
            ran.stderr = ran.stderr.split_once('\n').unwrap().1.into();
        }
        ran
    }

    /// Changes `node.json` as its owner may.
    pub fn edit(&self, capture: &str, edit: impl FnOnce(&mut Value)) {
        let mut json: Value = serde_json::from_str(capture).unwrap();
        json["sha256"] = Value::Null;
        edit(&mut json);
        std::fs::write(self.path("node.json"), json.to_string()).unwrap();
    }

    /// The replay must exit 2 with this reason, and print no result.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, reason: &str) {
        let ran = self.replay(arguments);
        let is_clear = ran.stderr.contains("node.json: ") && ran.stderr.contains(reason);
        assert!(
            is_clear && ran.status == 2 && ran.stdout.is_empty(),
            "{arguments}: {ran:?}"
        );
    }
}

/// A text with each address as `ADDRESS`, and without the blanks that align it.
pub fn without_addresses(text: &str) -> String {
    let is_address = |word: &str| {
        word.parse::<std::net::IpAddr>().is_ok()
            || (word.len() == 17 && word.split(':').count() == 6)
    };
    let words = text.split(|c: char| c.is_whitespace() || "\"/=,()".contains(c));
    let words = words.filter(|word| !word.is_empty());
    Vec::from_iter(words.map(|word| if is_address(word) { "ADDRESS" } else { word })).join(" ")
}
