//! The reconciler on a simulated host, with a clock that the tests move.

mod drift;
mod resets;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use roce_host::reconcile::{Duty, Event, Policy, Reconciler, SavedState};
use roce_host::{Goal, Host, Options, Profile, Selection, Timer};
use tempfile::TempDir;

const FIRST: &str = "0000:17:00.0";
const SECOND: &str = "0000:1a:00.0";

struct Rig {
    host: Host,
    reconciler: Reconciler,
    policy: Policy,
    now: Instant,
    _folder: TempDir,
}

impl Rig {
    /// A host with `lossless` saved, and a reconciler that has come to rest on it.
    fn new(layout: &str, correct_drift: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        roce_sim::Host::create(folder.path(), &layout.parse().unwrap()).unwrap();
        let host = Host::simulated(&folder).unwrap().with_caller(None);
        let policy = Policy {
            correct_drift,
            ..Policy::default()
        };
        let now = Instant::now();
        let mut rig = Self {
            host: host.with_timer(Timer::Caller),
            reconciler: Reconciler::new(policy.clone(), now),
            policy,
            now,
            _folder: folder,
        };
        let everything = Selection {
            vfs: true,
            ..Selection::all()
        };
        let lossless = Profile::preset("lossless").unwrap();
        (rig.host.apply(&lossless, &everything, &Options::default())).unwrap();
        rig.run(10_000);
        rig
    }

    fn sim(&self) -> &roce_sim::Host {
        self.host.simulation().unwrap()
    }

    fn file(&self, path: &str) -> PathBuf {
        let path = self.sim().files().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn restart(&mut self) {
        self.reconciler = Reconciler::new(self.policy.clone(), self.now);
    }

    /// Takes each step that falls due in the next `milliseconds`. A step takes real time, which
    /// is not counted, so that a busy machine changes nothing.
    fn run(&mut self, milliseconds: u64) {
        let mut left = Duration::from_millis(milliseconds);
        loop {
            let began = Instant::now();
            let due = (self.reconciler).step(&self.host, &Options::default(), self.now);
            self.now += began.elapsed();
            let wait = due.saturating_duration_since(self.now);
            self.now += wait.min(left);
            match left.checked_sub(wait) {
                Some(rest) => left = rest,
                None => return,
            }
        }
    }

    fn after(&mut self, event: Event, milliseconds: u64) {
        self.reconciler.notice(event, self.now);
        self.run(milliseconds);
    }

    /// The devices that differ from what is saved, by a fresh reading.
    fn drifted(&self) -> Vec<String> {
        let plan = self.host.diff(Goal::Saved, &Selection::all()).unwrap();
        let mut names: Vec<_> = plan.steps.into_iter().map(|step| step.device).collect();
        names.dedup();
        names
    }

    #[track_caller]
    fn assert_holds(&self) {
        assert_eq!(self.drifted(), [""; 0]);
        assert_eq!(
            (self.state(), self.problems()),
            (SavedState::Matches, vec![])
        );
    }

    fn state(&self) -> SavedState {
        self.reconciler.status().saved.state
    }

    fn problems(&self) -> Vec<Duty> {
        let problems = self.reconciler.status().problems.iter();
        problems.map(|problem| problem.duty).collect()
    }

    /// As another tool would, with no event and no entry in the journal.
    fn tamper(&self, pci: &str) {
        let sim = self.sim();
        (sim.with_card(pci, |card, port| card.ports[port].settings.accl.fill(1))).unwrap();
    }

    fn change_once(&self, device: &str) {
        let profile = Profile::new().set("accl.slow_restart", true).unwrap();
        let once = Options {
            once: true,
            ..Options::default()
        };
        (self.host.apply(&profile, &Selection::of([device]), &once)).unwrap();
    }
}
