//! A simulated node, and what `health` says of it.

use roce_host::health::{Code, Health, Severity};
use roce_host::{Goal, Host, Options, Profile, Selection};

pub struct Node {
    pub host: Host,
    pub sim: roce_sim::Host,
    _directory: tempfile::TempDir,
}

impl Node {
    pub fn new(layout: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let sim = roce_sim::Host::create(directory.path(), &layout.parse().unwrap()).unwrap();
        Self {
            host: Host::simulated(&directory).unwrap(),
            sim,
            _directory: directory,
        }
    }

    pub fn health(&self) -> Health {
        // A busy machine must not run into the deadline.
        let long = std::time::Duration::from_secs(600);
        self.host
            .health_within(Goal::Saved, &Selection::all(), long)
            .unwrap()
    }

    /// Asserts that these are all of its findings, and that each has evidence and a fix.
    #[track_caller]
    pub fn finds(&self, expected: &[(&str, Code, Severity)]) -> Health {
        let health = self.health();
        let found = health.findings.iter();
        let mut found: Vec<_> = found
            .map(|it| (&*it.device, it.code, it.severity))
            .collect();
        let mut expected = expected.to_vec();
        found.sort();
        expected.sort();
        assert_eq!(found, expected, "{:#?}", health.findings);
        for finding in &health.findings {
            assert!(
                !finding.evidence.is_empty() && !finding.fix.is_empty(),
                "{finding}"
            );
        }
        health
    }

    /// Applies a profile's text.
    pub fn follow(&self, toml: &str) {
        let profile = Profile::parse(toml, "site.toml").unwrap();
        self.host
            .apply(&profile, &Selection::all(), &Options::default())
            .unwrap();
    }

    /// Changes one setting as another tool would, which keeps no record of ours.
    pub fn edit(&self, device: &str, assignment: &str) {
        let rival = self.host.clone().with_state_directory("/var/lib/rival");
        let profile = Profile::new().assign(assignment).unwrap();
        rival
            .apply(&profile, &Selection::of([device]), &Options::default())
            .unwrap();
    }

    /// Puts a file on the host, or over one of its kernel's.
    pub fn put(&self, path: &str, text: &str) {
        if path.starts_with("/sys") || path.starts_with("/proc") {
            return self
                .sim
                .plant(path, roce_sim::Planted::File(text.into()))
                .unwrap();
        }
        let path = self.sim.files().join(&path[1..]);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    /// The command's exit status and output.
    pub fn run(&self, arguments: &str, environment: &[(&str, &str)]) -> (i32, String) {
        let output = std::process::Command::new(env!("CARGO_BIN_EXE_roce-host"))
            .args(arguments.split_whitespace())
            .env_clear()
            .env("ROCE_HOST_SIM", self.sim.files().parent().unwrap())
            .envs(environment.iter().copied())
            .current_dir(self.sim.files())
            .output()
            .unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.code().unwrap(), text)
    }

    /// Sets the time since the boot, by which earlier readings are dated.
    pub fn set_uptime(&self, seconds: u64) {
        let uptime = roce_sim::Planted::File(format!("{seconds}.00 0.00"));
        self.sim.plant("/proc/uptime", uptime).unwrap();
    }
}
