//! A simulated node, and what `health` says of it.

use roce_host::health::{Code, Health, Severity};
use roce_host::{Host, Selection};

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
        self.host.health(&Selection::all()).unwrap()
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

    /// Sets the time since the boot, by which earlier readings are dated.
    pub fn set_uptime(&self, seconds: u64) {
        let uptime = roce_sim::Planted::File(format!("{seconds}.00 0.00"));
        self.sim.plant("/proc/uptime", uptime).unwrap();
    }
}
