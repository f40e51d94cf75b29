//! Changing a host: journal, write, read back, and undo on any failure.

mod apply;
mod execute;
mod journal;
mod lifecycle;
mod links;
mod record;
mod timer;
mod undo;
mod writer;

use std::ffi::OsString;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub(crate) use journal::Journal;
pub use journal::Unfinished;
use mlxreg_sys::RouteKind;
pub use record::{Change, ChangeKind, ChangeState, HistoryEntry};
use serde::Serialize;
pub use timer::Timer;

use crate::access::Session;
use crate::machine::Machine;
use crate::{Caller, Plan};

/// What changes a host.
pub(crate) struct Engine<'a> {
    pub machine: &'a dyn Machine,
    pub route: Option<RouteKind>,
    pub journal: Journal<'a>,
    /// `None` stands for this process's own connection.
    pub caller: Option<Option<Caller>>,
    pub timer: &'a Timer,
    /// The options that name this host to the timer's program.
    pub arguments: Vec<OsString>,
}

impl Engine<'_> {
    fn session(&self) -> Session<'_> {
        Session::new(self.machine, self.route)
    }
}

/// A check of the caller's own. An error undoes the change.
pub type Verify<'a> = &'a (dyn Fn() -> Result<(), String> + Sync);

/// How a change is made. The default saves it at once.
#[derive(Clone)]
pub struct Options<'a> {
    /// Undo the change unless [`crate::Host::confirm`] is called within this time.
    pub confirm: Option<Duration>,
    /// Do not bring the change back after a reboot or a driver reload.
    pub once: bool,
    /// Runs after the last write, once the links are back. It has to end within `confirm`.
    pub verify: Option<Verify<'a>>,
    /// How long a link that was up may take to return.
    pub link_timeout: Duration,
    /// How long to wait for another change to finish.
    pub lock_timeout: Duration,
    /// Setting this, for instance from a signal handler, stops the change and undoes it.
    pub cancel: Arc<AtomicBool>,
    /// Who asked, for the history.
    pub who: String,
    /// Hears how the change is going.
    pub progress: &'a (dyn Fn(Progress) + Sync),
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self {
            confirm: None,
            once: false,
            verify: None,
            link_timeout: Duration::from_secs(60),
            lock_timeout: Duration::from_secs(10),
            cancel: Arc::default(),
            who: format!("uid {}", nix::unistd::getuid()),
            progress: &|_| {},
        }
    }
}

impl Options<'_> {
    /// The times that the command and the agent accept for [`Options::confirm`].
    pub const CONFIRM_RANGE: std::ops::RangeInclusive<Duration> =
        Duration::from_secs(1)..=Duration::from_secs(7 * 24 * 3600);

    fn is_cancelled(&self) -> bool {
        self.cancel.load(Ordering::Relaxed)
    }
}

/// How a change is going.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// An earlier change was interrupted, or never confirmed, and has now been undone.
    Recovered(&'a Change),
    /// This is about to be written.
    Planned(&'a Plan),
    /// These links have not returned yet. It is reported about once a second.
    Waiting(&'a [String], Duration),
    /// A change is being undone, for this reason.
    Undoing(&'a str),
    /// An undo is about to write this.
    PuttingBack(&'a Plan),
}

/// A change that succeeded.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// Whether any setting was written.
    pub changed: bool,
    /// Whether what comes back after a reboot is now different.
    pub saved: bool,
    /// Its number in the history, unless there was nothing to do.
    pub id: Option<u64>,
    /// The seconds within which it has to be confirmed.
    pub confirm_within_s: Option<u64>,
    /// What was written, and what was not covered.
    #[serde(flatten)]
    pub plan: Plan,
}

impl Outcome {
    fn of(plan: Plan, saved: bool, id: Option<u64>) -> Self {
        Self {
            changed: !plan.is_empty(),
            saved,
            id,
            confirm_within_s: None,
            plan,
        }
    }
}
