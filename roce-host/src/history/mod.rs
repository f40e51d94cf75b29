//! A bounded record of what a host's ports did: counters, the settings in force, and events.
//!
//! A [`Recorder`] writes it. Like the reconciler, it has no thread and never sleeps by itself.
//! [`Host::past`](crate::Host::past) and [`Host::timeline`](crate::Host::timeline) read it, with no
//! lock and no privilege.
//!
//! ```
//! use std::time::Duration;
//! use roce_host::history::{Moment, Policy, Recorder, Sighting, Stretch};
//! use roce_host::reconcile::{self, Reconciler};
//! use roce_host::{Host, Options, Selection};
//!
//! # let directory = tempfile::tempdir()?;
//! let (host, start) = (Host::simulated(&directory)?, Moment::now());
//! let mut reconciler = Reconciler::new(reconcile::Policy::default(), start.steady);
//! reconciler.step(&host, &Options::default(), start.steady);
//!
//! let mut recorder = Recorder::new(Policy::default(), start);
//! recorder.notice(Sighting::of(reconciler.status()), start);
//! recorder.step(&host, start)?;
//! let later = start + Duration::from_secs(30); // A real driver waits until recorder.due().
//! recorder.step(&host, later)?;
//!
//! let stretch = Stretch { from: start.wall, to: later.wall };
//! let past = host.past(stretch, &Selection::all(), later.wall)?;
//! assert!(past.coverage.gaps.is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod coverage;
mod event;
mod files;
mod format;
mod news;
mod past;
mod reader;
mod recorder;
mod sighting;
mod timeline;
mod totals;

use std::time::{Duration, Instant};

pub use coverage::{Coverage, Gap, GapCause};
pub use event::{Event, Happening};
pub(crate) use format::{Layout, Settings};
use jiff::Timestamp;
pub use past::Past;
pub(crate) use past::{Row, Track};
pub use recorder::Recorder;
use serde::Serialize;
pub use sighting::Sighting;
pub use timeline::Timeline;
pub(crate) use totals::Sum;

/// How often a [`Recorder`] reads the counters, and how much it keeps.
#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    /// The time between readings. It is held to [`Policy::PERIODS`].
    pub period: Duration,
    /// Older records are removed, a file of up to six hours at a time.
    pub max_age: Duration,
    /// The oldest files are removed before all of them together would pass this.
    pub max_bytes: u64,
}

impl Policy {
    /// The periods that can be had.
    pub const PERIODS: std::ops::RangeInclusive<Duration> =
        Duration::from_secs(1)..=Duration::from_secs(3600);
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            period: Duration::from_secs(30),
            max_age: Duration::from_secs(7 * 24 * 3600),
            max_bytes: 48_000_000,
        }
    }
}

/// One moment, by two clocks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Moment {
    /// Records are dated by this one, which can be set.
    pub wall: Timestamp,
    /// Rates and the schedule go by this one, which cannot.
    pub steady: Instant,
}

impl Moment {
    /// By this machine's clocks.
    pub fn now() -> Self {
        Self {
            wall: Timestamp::now(),
            steady: Instant::now(),
        }
    }
}

impl std::ops::Add<Duration> for Moment {
    type Output = Self;

    fn add(self, time: Duration) -> Self {
        Self {
            wall: self.wall + time,
            steady: self.steady + time,
        }
    }
}

/// The time between two moments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Stretch {
    /// Its beginning.
    pub from: Timestamp,
    /// Its end.
    pub to: Timestamp,
}

impl Stretch {
    /// From the first moment that there can be to the last.
    pub const ALWAYS: Self = Self {
        from: Timestamp::MIN,
        to: Timestamp::MAX,
    };

    /// Zero if it ends before it begins.
    pub fn length(self) -> Duration {
        (self.to.duration_since(self.from).try_into()).unwrap_or_default()
    }

    pub(crate) fn overlaps(self, other: Self) -> bool {
        self.from < other.to && other.from < self.to
    }

    pub(crate) fn contains(self, time: Timestamp) -> bool {
        (self.from..=self.to).contains(&time)
    }

    /// The shortest stretch that holds both.
    pub(crate) fn around(self, other: Self) -> Self {
        Self {
            from: self.from.min(other.from),
            to: self.to.max(other.to),
        }
    }

    /// The same time in order, with those that touch or overlap made one.
    fn joined(mut stretches: Vec<Self>) -> Vec<Self> {
        stretches.sort();
        stretches.dedup_by(|next, last| {
            let touches = next.from <= last.to;
            if touches {
                *last = last.around(*next);
            }
            touches
        });
        stretches
    }
}

/// Records are dated to the millisecond.
fn rounded(time: Timestamp) -> Timestamp {
    Timestamp::from_millisecond(time.as_millisecond()).unwrap_or(time)
}
