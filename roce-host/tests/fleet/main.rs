//! `fleet`, on the snapshots of simulated hosts.

#![cfg(feature = "cli")]

mod command;
mod following;
mod majority;
mod profile;

use roce_host::fleet::{Fleet, Report};
use roce_host::{Host, Options, Profile, Selection, Snapshot};
use tempfile::TempDir;

struct Node {
    host: Host,
    _directory: TempDir,
}

impl Node {
    fn new(layout: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        roce_sim::Host::create(directory.path(), &layout.parse().unwrap()).unwrap();
        Self {
            host: Host::simulated(&directory).unwrap().with_caller(None),
            _directory: directory,
        }
    }

    fn lossless(layout: &str) -> Self {
        Self::new(layout).apply("preset = \"lossless\"", &[])
    }

    fn apply(self, toml: &str, devices: &[&str]) -> Self {
        // Each has a name of its own, so that they add up.
        let name = format!("{}.toml", self.host.history().unwrap().len());
        let profile = Profile::parse(toml, &name).unwrap();
        self.host
            .apply(
                &profile,
                &Selection::of(devices.iter().copied()),
                &Options::default(),
            )
            .unwrap();
        self
    }

    fn export(&self) -> Snapshot {
        self.host
            .export(&Selection {
                vfs: true,
                ..Selection::all()
            })
            .unwrap()
    }
}

/// The files are called 0, 1 and so on.
fn report(profile: Option<Profile>, snapshots: &[&Snapshot]) -> Report {
    let mut fleet = Fleet::new(profile).unwrap();
    for (place, snapshot) in snapshots.iter().enumerate() {
        fleet.add(&place.to_string(), &snapshot.to_json());
    }
    fleet.report()
}

/// The files of each group.
fn groups(report: &Report) -> Vec<String> {
    let files = |group: &roce_host::fleet::Group| {
        group
            .hosts
            .iter()
            .map(|host| host.file.as_str())
            .collect::<Vec<_>>()
            .join(" ")
    };
    report.groups.iter().map(files).collect()
}

/// One line for each difference of a group's first host, in sorted order.
fn differences(report: &Report, group: usize) -> Vec<String> {
    let group = &report.groups[group];
    let mut lines = Vec::new();
    for (finding, names) in group.findings.iter().zip(&group.hosts[0].devices) {
        for name in names {
            lines.extend(
                finding
                    .differences
                    .iter()
                    .map(|d| format!("{name} {} {} {}", d.key, d.found, d.expected)),
            );
        }
    }
    lines.sort();
    lines
}
