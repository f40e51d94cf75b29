//! A simulated host in a temporary folder, with what every test does to it.

use std::path::PathBuf;
use std::time::Duration;

use roce_host::{
    Error, Goal, Host, Options, Outcome, Plan, Profile, Scope, Selection, Timer, Value,
};
use roce_sim::HostSettings;
use tempfile::TempDir;

use crate::tools::{Port, Tool};

pub const NCCL: &str = "etc/nccl.conf";
pub const UCX: &str = "etc/ucx/ucx.conf";

pub struct Bench {
    pub sim: roce_sim::Host,
    pub host: Host,
    _directory: TempDir,
}

/// All that an exact undo brings back.
#[derive(Clone, Debug, PartialEq)]
pub struct Everything {
    pub settings: HostSettings,
    pub files: [Option<String>; 2],
}

pub fn options() -> Options<'static> {
    Options {
        link_timeout: Duration::from_millis(1),
        lock_timeout: Duration::ZERO,
        ..Options::default()
    }
}

/// A preset's name, or `KEY=VALUE`, for each word.
pub fn profile(words: &str) -> Profile {
    let add = |profile: Profile, word: &str| {
        if word.contains('=') {
            profile.assign(word)
        } else {
            Profile::preset(word)
        }
    };
    words
        .split_whitespace()
        .try_fold(Profile::new(), add)
        .unwrap()
}

impl Bench {
    pub fn new(layout: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let sim = roce_sim::Host::create(directory.path(), &layout.parse().unwrap()).unwrap();
        let host = Host::simulated(&directory)
            .unwrap()
            .with_caller(None)
            .with_timer(Timer::Caller);
        Self {
            sim,
            host,
            _directory: directory,
        }
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.sim.files().join(file)
    }

    pub fn file(&self, file: &str) -> Option<String> {
        std::fs::read_to_string(self.path(file)).ok()
    }

    pub fn everything(&self) -> Everything {
        Everything {
            settings: self.sim.state().unwrap().settings,
            files: [NCCL, UCX].map(|file| self.file(file)),
        }
    }

    pub fn port(&self, index: usize) -> Port {
        let topology = self.host.topology().unwrap();
        let port = &topology.ports[index % topology.ports.len()];
        Port {
            netdev: port.name.clone(),
            rdma: topology.rdma_of(port).unwrap().name.clone(),
            pci: port.pci.clone(),
        }
    }

    pub fn tool(&self, port: usize, tool: Tool) {
        tool.on_sim(&self.sim, &self.port(port));
    }

    pub fn try_apply(&self, words: &str, devices: &[&str]) -> Result<Outcome, Error> {
        self.host.apply(
            &profile(words),
            &Selection::of(devices.iter().copied()),
            &options(),
        )
    }

    #[track_caller]
    pub fn apply(&self, words: &str) -> Outcome {
        self.try_apply(words, &[]).unwrap()
    }

    /// Applies a profile's text as the file `name`.
    #[track_caller]
    pub fn apply_file(&self, name: &str, toml: &str) -> Outcome {
        let profile = Profile::parse(toml, name).unwrap();
        (self.host.apply(&profile, &Selection::all(), &options())).unwrap()
    }

    /// Reboots, and reapplies as the boot unit does.
    #[track_caller]
    pub fn reboot(&self) -> Outcome {
        self.sim.reboot().unwrap();
        self.host.reapply(&options()).unwrap()
    }

    /// How often each link drops in the reapply after a reboot.
    pub fn drops_at_boot(&self) -> Vec<u64> {
        self.sim.reboot().unwrap();
        let before = self.link_drops();
        self.host.reapply(&options()).unwrap();
        let after = self.link_drops().into_iter();
        after
            .zip(before)
            .map(|(after, before)| after - before)
            .collect()
    }

    /// The names of the profiles that the host follows.
    pub fn follows(&self) -> Vec<String> {
        let profiles = self.host.saved_profiles().unwrap();
        profiles.into_iter().map(|profile| profile.name).collect()
    }

    /// How the host differs from those profiles.
    pub fn drift(&self) -> Plan {
        self.host.diff(Goal::Saved, &Selection::all()).unwrap()
    }

    /// Makes a change as another tool would, with nothing in our journal.
    #[track_caller]
    pub fn rival(&self, words: &str) {
        let rival = self.host.clone().with_state_directory("/var/lib/rival");
        rival
            .apply(&profile(words), &Selection::all(), &options())
            .unwrap();
    }

    /// The message of a change that must be refused without a write.
    #[track_caller]
    pub fn refusal(&self, words: &str, devices: &[&str]) -> String {
        let before = (self.everything(), self.writes());
        let error = self.try_apply(words, devices).unwrap_err();
        assert_eq!(error.exit_code(), 2, "{error}");
        assert_eq!((self.everything(), self.writes()), before);
        error.to_string()
    }

    /// A key's value on each port.
    pub fn values(&self, key: &str) -> Vec<String> {
        let snapshot = self.host.snapshot(&Selection::all()).unwrap();
        snapshot
            .of(Scope::Port)
            .map(|port| snapshot.get(port, key).to_string())
            .collect()
    }

    /// A key's value on each RDMA device, VFs included.
    pub fn marking(&self, key: &str) -> Vec<Value> {
        let snapshot = self
            .host
            .snapshot(&Selection {
                vfs: true,
                ..Selection::all()
            })
            .unwrap();
        snapshot
            .of(Scope::Rdma)
            .map(|rdma| rdma.settings[key].clone())
            .collect()
    }

    pub fn writes(&self) -> u64 {
        self.sim.stats().unwrap().writes()
    }

    pub fn link_drops(&self) -> Vec<u64> {
        self.sim
            .stats()
            .unwrap()
            .ports
            .values()
            .map(|port| port.link_drops)
            .collect()
    }

    #[track_caller]
    pub fn restore_original(&self) {
        let original = self.host.baseline("original").unwrap();
        self.host
            .restore(&original, &Selection::all(), &options())
            .unwrap();
    }

    /// Rolls back, which must give exactly this state.
    #[track_caller]
    pub fn rolls_back_to(&self, before: &Everything) {
        self.host.rollback(&options()).unwrap();
        assert_eq!(&self.everything(), before);
    }
}

pub fn notes(outcome: &Outcome) -> String {
    outcome
        .plan
        .notes
        .iter()
        .map(|note| format!("{note}\n"))
        .collect()
}

#[track_caller]
pub fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "`{part}` is not in:\n{text}");
}
