//! A host with `lossless` saved, its reconciler and its recorder.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use roce_host::diagnosis::{Diagnosis, diagnose_past};
use roce_host::history::{GapCause, Moment, Past, Policy, Recorder, Sighting, Stretch};
use roce_host::reconcile::{self, Event, Reconciler};
use roce_host::{Host, Options, Profile, Selection, Timer};
use roce_sim::firmware::Counters;
use roce_sim::{Planted, Scenario};
use tempfile::TempDir;

pub const FIRST: &str = "0000:17:00.0";
pub const PERIOD: Duration = Duration::from_secs(30);

/// Xorshift, so that a seed repeats a run.
pub struct Dice(pub u64);

impl Dice {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        self.0 % bound
    }
}

pub struct Rig {
    pub host: Host,
    pub recorder: Recorder,
    pub policy: Policy,
    pub start: Timestamp,
    pub now: Moment,
    reconciler: Reconciler,
    folder: TempDir,
}

impl Rig {
    pub fn new(layout: &str) -> Self {
        Self::with(
            layout,
            Policy::default(),
            "2026-01-01T00:00:00Z".parse().unwrap(),
        )
    }

    pub fn with(layout: &str, policy: Policy, start: Timestamp) -> Self {
        let folder = tempfile::tempdir().unwrap();
        roce_sim::Host::create(folder.path(), &layout.parse().unwrap()).unwrap();
        let host = Host::simulated(&folder).unwrap().with_caller(None);
        let (wall, steady) = (start, Instant::now());
        let now = Moment { wall, steady };
        let mut rig = Self {
            host: host.with_timer(Timer::Caller),
            recorder: Recorder::new(policy.clone(), now),
            reconciler: Reconciler::new(reconcile::Policy::default(), steady),
            policy,
            start,
            now,
            folder,
        };
        rig.set_uptime(1_000_000);
        rig.apply(&Profile::preset("lossless").unwrap());
        rig
    }

    pub fn sim(&self) -> &roce_sim::Host {
        self.host.simulation().unwrap()
    }

    pub fn set_uptime(&self, seconds: u64) {
        let uptime = Planted::File(format!("{seconds}.00 0.00"));
        self.sim().plant("/proc/uptime", uptime).unwrap();
    }

    pub fn apply(&mut self, profile: &Profile) {
        (self
            .host
            .apply(profile, &Selection::all(), &Options::default()))
        .unwrap();
        self.look();
    }

    /// Has the reconciler read the host, and tells the recorder.
    pub fn look(&mut self) {
        self.reconciler.notice(Event::Refresh, self.now.steady);
        (self.reconciler).step(&self.host, &Options::default(), self.now.steady);
        (self.recorder).notice(Sighting::of(self.reconciler.status()), self.now);
        self.recorder.step(&self.host, self.now).unwrap();
    }

    /// As after a crash, `down` later.
    pub fn restart(&mut self, down: Duration) {
        self.now = self.now + down;
        self.recorder = Recorder::new(self.policy.clone(), self.now);
        self.look();
    }

    /// Lets time pass at these rates on the first port, and healthy ones on the others.
    pub fn pass(&mut self, rates: &Counters, time: Duration) {
        for port in self.host.topology().unwrap().ports {
            let healthy = Scenario::Healthy.rates();
            let rates = if port.pci == FIRST { rates } else { &healthy };
            self.count(&port.pci, |counters| {
                counters.advance(rates, time.as_secs_f64())
            });
        }
        self.now = self.now + time;
    }

    pub fn count(&self, pci: &str, change: impl FnOnce(&mut Counters)) {
        (self.sim())
            .with_card(pci, |card, port| change(&mut card.ports[port].counters))
            .unwrap();
    }

    /// Goes on to the next reading, and takes it.
    pub fn read(&mut self, rates: &Counters) {
        self.pass(rates, self.recorder.due() - self.now.steady);
        self.recorder.step(&self.host, self.now).unwrap();
    }

    /// Returns the time that the readings cover.
    pub fn run(&mut self, scenario: Scenario, readings: usize) -> Stretch {
        let from = self.now.wall;
        (0..readings).for_each(|_| self.read(&scenario.rates()));
        let to = self.now.wall;
        Stretch { from, to }
    }

    pub fn all(&self) -> Stretch {
        let (from, to) = (self.start, self.now.wall);
        Stretch { from, to }
    }

    pub fn past(&self, stretch: Stretch) -> Past {
        (self.host.past(stretch, &Selection::all(), self.now.wall)).unwrap()
    }

    pub fn diagnose(&self, stretch: Stretch) -> Diagnosis {
        diagnose_past(&self.past(stretch), None)
    }

    /// Each as its cause, its seconds from the start, and its devices.
    pub fn gaps(&self, stretch: Stretch) -> Vec<(GapCause, i64, i64, String)> {
        let second = |time: Timestamp| time.duration_since(self.start).as_secs();
        let gaps = self.past(stretch).coverage.gaps.into_iter();
        gaps.map(|it| {
            (
                it.cause,
                second(it.stretch.from),
                second(it.stretch.to),
                it.devices.join(" "),
            )
        })
        .collect()
    }

    /// In words, without the changes, which are dated by the real clock.
    pub fn events(&self) -> Vec<String> {
        let events = self.host.timeline(Stretch::ALWAYS).unwrap().events;
        let words = events.iter().map(ToString::to_string);
        words.filter(|it| !it.starts_with("change ")).collect()
    }

    pub fn folder(&self) -> PathBuf {
        self.sim().files().join("var/lib/roce-host/history")
    }

    pub fn files(&self) -> Vec<PathBuf> {
        let entries = std::fs::read_dir(self.folder()).unwrap();
        let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        files.sort();
        files
    }

    pub fn bytes(&self) -> u64 {
        (self
            .files()
            .iter()
            .map(|file| file.metadata().unwrap().len()))
        .sum()
    }

    /// The exit status, and stdout followed by stderr. The clocks show an hour more than UTC.
    pub fn command(&self, words: &[&str]) -> (i32, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_roce-host"));
        (command
            .env("ROCE_HOST_SIM", self.folder.path())
            .env("TZ", "CET-1"))
        .current_dir(&self.folder);
        let output = command.args(words).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat());
        (output.status.code().unwrap(), text.unwrap())
    }
}

pub fn codes(found: &Diagnosis, port: usize) -> Vec<&'static str> {
    let mut codes: Vec<_> = found.ports[port]
        .findings
        .iter()
        .map(|it| it.code)
        .collect();
    codes.sort();
    codes.dedup();
    codes
}
