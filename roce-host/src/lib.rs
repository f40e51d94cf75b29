//! Sets up NVIDIA ConnectX and BlueField NICs for RoCE, and undoes any change exactly.
//!
//! A [`Snapshot`] is a host's state, a [`Profile`] is a partial one written by a person, and a
//! [`Plan`] is the difference between two. [`Host::apply`] journals a plan, writes it, reads it
//! back, and undoes it on any failure.
//!
//! ```
//! use roce_host::{Host, Options, Profile, Selection, keys};
//!
//! # let directory = tempfile::tempdir()?;
//! let host = Host::simulated(&directory)?; // Or Host::linux(), as root.
//! let ports = Selection::all();
//! let before = host.snapshot(&ports)?;
//!
//! let profile = Profile::preset("lossless")?.with(keys::MTU, 9000)?;
//! for step in host.plan(&profile, &ports)?.steps {
//!     println!("{}: {} {} -> {}", step.device, step.key, step.old, step.new);
//! }
//! host.apply(&profile, &ports, &Options::default())?;
//! for port in host.snapshot(&ports)?.ports() {
//!     assert_eq!(port.get(keys::MTU).known(), Some(9000));
//!     assert_eq!(port.roce_priority(), Some(3));
//! }
//!
//! host.restore(&before, &ports, &Options::default())?;
//! assert!(host.diff(&before, &ports)?.is_empty());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![warn(missing_docs)]
// The lower modules hold helpers that only some features call. The full build finds what is dead.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod access;
#[cfg(feature = "analysis")]
pub mod capture;
mod change;
#[cfg(feature = "analysis")]
pub mod check;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
pub mod counters;
#[cfg(feature = "analysis")]
pub mod diagnosis;
#[cfg(feature = "analysis")]
pub mod fleet;
#[cfg(feature = "analysis")]
pub mod habits;
pub mod health;
pub mod history;
mod host;
mod inspect;
mod kernel;
pub mod machine;
#[cfg(feature = "metrics")]
mod metrics;
mod model;
mod plan;
pub mod probe;
mod profile;
pub mod reconcile;
#[cfg(feature = "analysis")]
mod report;
mod saved;
pub mod settings;
mod snapshot;
mod store;
mod topology;

pub use change::{
    Change, ChangeKind, ChangeState, HistoryEntry, Options, Outcome, Progress, Timer, Unfinished,
    Verify,
};
pub use host::Host;
pub use inspect::{Inspection, PortFacts};
pub use kernel::gid::Gid;
pub use mlxreg_sys::RouteKind;
use model::text;
pub use model::{
    Detail, Device, Entry, Error, Family, Key, Kind, Leftover, Note, NoteKind, Priorities, Reading,
    Record, Result, Scope, Skipped, Typed, TypedKey, Value, Values,
};
pub use plan::{Goal, Plan, Step};
pub use profile::{BAKED, PRESETS, Profile};
#[cfg(feature = "analysis")]
pub use report::{RegisterRead, Report};
pub use saved::{SavedProfile, SavedValue};
pub use settings::keys;
pub use settings::{BufferOwner, CcAlgorithm, DcbxOwner, Pause, PortRole, Scheduling, Trust};
pub use snapshot::{FORMAT, Port, ProfileVersion, RecordedHealth, Snapshot};
pub use store::ORIGINAL;
pub use text::{one_line, printable, read_bytes, read_input};
pub use topology::{Caller, Selection, Topology};

#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
struct Manual;
