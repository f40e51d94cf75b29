//! Keeps the saved settings in place: the policy of an agent, for any program to drive.
//!
//! A [`Reconciler`] has no thread and never sleeps by itself. Its driver tells it of [`Event`]s,
//! calls [`Reconciler::step`] when that is due, and publishes the [`Status`].

mod drift;
mod journal;
mod observe;
mod present;
mod record;
mod resets;
mod status;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use drift::Corrections;
use present::Present;
use resets::Resets;
pub use status::{Comparison, Duty, OpenChange, PortStatus, Problem, SavedState, Status};

use crate::{BAKED, Host, Options, Result};

/// Events come in bursts, and before the device is ready.
const SETTLE: Duration = Duration::from_millis(100);
/// A link that flaps, or a DCBX agent, must not keep the firmware busy.
const CALM: Duration = Duration::from_secs(1);
/// How often the two things that no event announces are looked at: the profile's file, and rdma_cm.
const GLANCE: Duration = Duration::from_millis(750);

/// How a [`Reconciler`] behaves.
#[derive(Clone, Debug)]
pub struct Policy {
    /// How often the settings are read when nothing happens.
    pub poll: Duration,
    /// Whether to write the saved value over another tool's, at most three times an hour.
    pub correct_drift: bool,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            poll: Duration::from_secs(60),
            correct_drift: false,
        }
    }
}

/// A reason to look at the host before the next poll. None is needed, and too many do no harm.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Event {
    /// A netdev or an RDMA device may have come, gone or been renamed.
    Devices,
    /// Some process wrote to the journal.
    Journal,
    /// The netdev of this index changed.
    Link(u32),
    /// Some process set DCB.
    Dcb,
    /// The driver wants a fresh status at the next step, as after a change of its own.
    Refresh,
}

/// Brings saved settings back after a reset, finishes abandoned changes, and reports drift.
pub struct Reconciler {
    policy: Policy,
    status: Status,
    present: Option<Present>,
    resets: Resets,
    corrections: Corrections,
    /// The last failure of each duty.
    failures: BTreeMap<Duty, String>,
    profile_digest: Option<u64>,
    /// The time that the present step was given, and the real time when it began.
    began: (Instant, Instant),
    last_read: Instant,
    /// When to read the settings, which costs firmware commands.
    read_at: Instant,
    /// When to look at the journal and the list of devices, which costs none.
    look_at: Instant,
    glance_at: Instant,
}

impl Reconciler {
    /// Its first step is due at `now`. If that is the first since boot, it brings back all that is
    /// saved; a record under `/run` lets a later one tell a reset from drift.
    pub fn new(policy: Policy, now: Instant) -> Self {
        Self {
            policy,
            status: Status::default(),
            present: None,
            resets: Resets::default(),
            corrections: Corrections::default(),
            failures: BTreeMap::new(),
            profile_digest: None,
            began: (now, now),
            last_read: now,
            read_at: now,
            look_at: now,
            glance_at: now,
        }
    }

    /// What the steps so far have found.
    pub fn status(&self) -> &Status {
        &self.status
    }

    /// Takes note of what happened at `time`, with no I/O, and returns when the next step is due.
    pub fn notice(&mut self, event: Event, time: Instant) -> Instant {
        let is_ours = |index| self.present.iter().any(|known| known.has_netdev(index));
        // Most events are echoes of our own writes, which the last reading has seen.
        let is_news = time > self.last_read;
        match event {
            Event::Devices => self.look_by(time + SETTLE),
            Event::Refresh => self.read_by(time),
            Event::Journal if is_news => self.read_by(time + SETTLE),
            Event::Dcb if is_news => self.read_by(time + CALM),
            Event::Link(index) if is_news && is_ours(index) => self.read_by(time + CALM),
            _ => {}
        }
        self.due()
    }

    /// Does what is due at `now`, and returns when the next step is. It takes as long as its
    /// changes do, which are made with `options`. What fails is in [`Status::problems`].
    pub fn step(&mut self, host: &Host, options: &Options, now: Instant) -> Instant {
        self.began = (now, Instant::now());
        if self.glance_at <= now {
            self.glance(host, now);
        }
        if self.look_at <= now {
            self.look(host, options);
        }
        self.due()
    }

    fn due(&self) -> Instant {
        self.look_at.min(self.glance_at)
    }

    /// The driver's time, which goes on during a step.
    fn now(&self) -> Instant {
        self.began.0 + self.began.1.elapsed()
    }

    fn look_by(&mut self, time: Instant) {
        self.look_at = self.look_at.min(time);
    }

    fn read_by(&mut self, time: Instant) {
        self.read_at = self.read_at.min(time);
        self.look_by(time);
    }

    /// Has the step that is under way read the settings before it ends.
    fn read_now(&mut self) {
        self.read_at = self.read_at.min(self.began.0);
    }

    fn glance(&mut self, host: &Host, now: Instant) {
        self.glance_at = now + GLANCE;
        let mut hasher = DefaultHasher::new();
        let content = host.machine().read(BAKED.as_ref());
        content.map_err(|error| error.kind()).hash(&mut hasher);
        let digest = Some(hasher.finish());
        if std::mem::replace(&mut self.profile_digest, digest)
            .is_some_and(|old| Some(old) != digest)
        {
            // What differs now is no rival's doing.
            self.corrections = Corrections::default();
            self.read_by(now + SETTLE);
        }
        if (self.present.iter()).any(|known| known.rdma_cm != present::rdma_cm(host)) {
            self.look_by(now);
        }
    }

    fn look(&mut self, host: &Host, options: &Options) {
        let poll = self.policy.poll;
        self.look_at = self.now() + poll;
        self.follow_journal(host, options);
        if !self.status.is_running() {
            self.follow_devices(host, options);
            if self.read_at <= self.now() {
                self.observe(host, options);
                self.read_at = self.now() + poll;
            }
            self.look_by(self.read_at);
        }
        self.status.set_problems(&self.failures);
        self.status.revision += 1;
    }

    fn follow_devices(&mut self, host: &Host, options: &Options) {
        let Some(present) = self.note(Duty::FindDevices, Present::find(host)) else {
            return self.look_by(self.now() + CALM);
        };
        let has_changed = self.present.as_ref() != Some(&present);
        if has_changed {
            self.resets.survey(host, &present, self.began.0);
        }
        // The library refuses any other change while one waits for confirmation.
        if self.status.open_change.is_none() {
            let began = self.began;
            let clock = || began.0 + began.1.elapsed();
            if let Some(outcome) = self.resets.serve(host, &present, options, &clock) {
                self.note(Duty::Reapply, outcome);
                self.read_now();
            }
            self.look_by(self.resets.due().unwrap_or(self.look_at));
        }
        // A reading takes long enough to hold up a device that udev is about to hand over.
        if has_changed && self.resets.has_newcomers() {
            self.read_by(self.now() + CALM);
        } else if has_changed {
            self.read_now();
        }
        self.present = Some(present);
    }

    /// Keeps a duty's failure for the status, and logs it unless it is the same as last time.
    fn note<T>(&mut self, duty: Duty, outcome: Result<T>) -> Option<T> {
        let last = self.failures.remove(&duty);
        outcome
            .inspect_err(|error| {
                let message = format!("{duty}: {error}");
                if last.as_ref() != Some(&message) {
                    tracing::error!("{message}");
                }
                self.failures.insert(duty, message);
            })
            .ok()
    }
}
