//! A record of all that a read of a host exchanges with its machine, and its replay anywhere.
//!
//! ```
//! use std::time::Duration;
//!
//! use roce_host::capture::{Capture, Options};
//! use roce_host::{Host, Profile, Selection};
//!
//! # let directory = tempfile::tempdir()?;
//! # let (host, file) = (Host::simulated(directory.path().join("host"))?, directory.path().join("node.json"));
//! let mut options = Options::default();
//! options.interval = Duration::from_millis(10);
//! std::fs::write(&file, host.capture(&options)?.to_json())?;
//!
//! let lossless = Profile::preset("lossless")?;
//! let plan = Capture::load(&file)?.replay(|host| host.plan(&lossless, &Selection::all()))?;
//! assert_eq!(plan.steps, host.plan(&lossless, &Selection::all())?.steps);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod exchange;
mod failure;
mod file;
mod record;
mod replay;
mod scrub;
mod stacking;
mod survey;

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use exchange::Answer;
use file::{Content, Header};
use jiff::Timestamp;
use record::Recorder;
use replay::Replay;

use crate::check::LLDP_WAIT;
use crate::host::Recorded;
use crate::machine::Machine;
use crate::{Caller, Error, Host, Result, text};

/// How a host is captured.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Leaves addresses, serial numbers and names as they are. Secrets are left out all the same.
    pub keep_identities: bool,
    /// The time between the two readings of the counters.
    pub interval: Duration,
    /// How long to listen for LLDP on ports that lldpd knows nothing of. `None` records no LLDP.
    pub lldp_wait: Option<Duration>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            keep_identities: false,
            interval: Duration::from_secs(10),
            lldp_wait: Some(LLDP_WAIT),
        }
    }
}

/// What a host answered when it was read.
#[derive(Clone)]
pub struct Capture {
    content: Arc<Content>,
    /// Names it in errors.
    origin: String,
}

impl Host {
    /// Records all that any reading call or preview asks of this host, failures included. It
    /// writes no setting and no state.
    pub fn capture(&self, options: &Options) -> Result<Capture> {
        let caller = self.caller();
        let (first, second) = (Recorder::on(self), Recorder::on(self));
        let through = |recorder: &Recorder| {
            (self.clone().with_caller(caller)).with_machine(Arc::new(recorder.clone()))
        };
        survey::all(&through(&first), &through(&second), options);
        let header = Header {
            release: env!("CARGO_PKG_VERSION").into(),
            taken: crate::snapshot::now(&first),
            simulated: self.is_simulated(),
            identities_kept: options.keep_identities,
            little_endian: cfg!(target_endian = "little"),
            state_directory: self.state_directory().display().to_string(),
            ssh: caller.map(|Caller { peer, local }| [peer, local]),
        };
        Ok(Capture {
            content: Arc::new(scrub::all(header, first.finish(), second.finish())),
            origin: "the capture".into(),
        })
    }
}

impl Capture {
    /// The largest capture that is read, in bytes.
    pub const LIMIT: usize = 1 << 30;

    /// Reads a capture's file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let (path, origin) = (path.as_ref(), path.as_ref().display().to_string());
        if let Ok(metadata) = path.metadata() {
            let size = metadata.len().try_into().unwrap_or(usize::MAX);
            text::check_size(&origin, size, Self::LIMIT)?;
        }
        Self::parse(&text::read_input(path, Self::LIMIT)?, &origin)
    }

    /// Reads a capture's JSON. `origin` names it in errors.
    pub fn parse(json: &str, origin: &str) -> Result<Self> {
        text::check_size(origin, json.len(), Self::LIMIT)?;
        let named = |why| Error::invalid(format!("{origin}: {why}"));
        Ok(Self {
            content: Arc::new(file::parse(json).map_err(named)?),
            origin: origin.into(),
        })
    }

    /// The capture as it is stored, with one answer on each line.
    pub fn to_json(&self) -> String {
        file::print(&self.content)
    }

    /// When it was taken.
    pub fn taken(&self) -> Timestamp {
        self.content.host.taken
    }

    /// Whether its host was a simulated one.
    pub fn is_simulated(&self) -> bool {
        self.content.host.simulated
    }

    /// Whether its addresses, serial numbers and names are the real ones.
    pub fn keeps_identities(&self) -> bool {
        self.content.host.identities_kept
    }

    /// The requests whose answers were left out because they might hold a secret or an identity.
    pub fn withheld(&self) -> impl Iterator<Item = &str> {
        let answers = self.content.answers.iter();
        answers.filter_map(|(request, answer)| (*answer == Answer::Withheld).then_some(&**request))
    }

    /// Runs `read` on the captured host. If it asks for anything that the capture lacks, or tries
    /// to change anything, that is the error, whatever `read` made of it.
    pub fn replay<T>(&self, read: impl FnOnce(&Host) -> Result<T>) -> Result<T> {
        let gap = Arc::new(OnceLock::new());
        let noted = gap.clone();
        let outcome = read(&self.host(move |why| _ = noted.set(why.to_owned())));
        gap.get().map_or(outcome, |why| Err(Error::invalid(&**why)))
    }

    /// Readers go on past a failure, so nothing that this host says counts once `on_gap` was called.
    pub(crate) fn host(&self, on_gap: impl Fn(&str) + Send + Sync + 'static) -> Host {
        let header = &self.content.host;
        let first = Replay::new(self.clone(), Arc::new(on_gap));
        let recorded = Recorded {
            is_simulated: header.simulated,
            later: Arc::new(first.later()) as Arc<dyn Machine>,
        };
        Host::on(first)
            .with_state_directory(&header.state_directory)
            .with_caller(header.ssh.map(|[peer, local]| Caller { peer, local }))
            .with_record(recorded)
    }
}
