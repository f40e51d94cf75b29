//! The history's files: their names, adding to them, and their bounds.

use std::collections::{BTreeMap, VecDeque};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;

use super::format::{Frame, Id};
use super::{Policy, Stretch};
use crate::store::Lock;
use crate::{Detail, Error, Host, Result};

const FOLDER: &str = "history";
/// A file holds no reading from later than this after the time in its name.
pub const LONGEST_FILE: Duration = Duration::from_secs(6 * 3600);
const LARGEST_FILE: u64 = 16 << 20;
/// Making room gives up no more than this part of the history at a time.
const FEWEST_FILES: u64 = 8;
/// Many readings depend on one layout or one device's settings, so a file has each twice.
const COPIES: u8 = 2;

/// What a file's name tells.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name {
    /// The order of writing, which no clock can upset.
    number: u64,
    pub start: Timestamp,
}

impl Name {
    fn parse(name: &str) -> Option<Self> {
        let (number, start) = name.strip_suffix(".log")?.split_once('-')?;
        let parsed = Self {
            number: number.parse().ok()?,
            start: Timestamp::from_second(start.parse().ok()?).ok()?,
        };
        (parsed.file() == name).then_some(parsed)
    }

    fn file(self) -> String {
        format!("{:08}-{}.log", self.number, self.start.as_second())
    }

    pub fn path(self, host: &Host) -> PathBuf {
        host.store().path(FOLDER).join(self.file())
    }

    /// Its readings lie within this.
    pub fn reach(self) -> Stretch {
        Stretch {
            from: self.start,
            to: (self.start.checked_add(LONGEST_FILE)).unwrap_or(Timestamp::MAX),
        }
    }

    /// Oldest first. A capture holds no history.
    pub fn all(host: &Host) -> Result<Vec<Self>> {
        if host.is_replayed() {
            return Ok(Vec::new());
        }
        let folder = host.store().path(FOLDER);
        let names = match host.machine().list(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            names => names.map_err(failure("listing", &folder))?,
        };
        let mut all: Vec<Self> = Vec::new();
        for name in names.iter().filter_map(|name| Self::parse(name)) {
            all.insert(all.partition_point(|other| *other < name), name);
        }
        Ok(all)
    }
}

pub fn failure(doing: &str, path: &Path) -> impl Fn(std::io::Error) -> Error {
    move |error| {
        let what = format_args!("{doing} {}", path.display());
        Error::io(Detail::caused(what, error))
    }
}

/// The one writer of a history.
pub struct Writer {
    /// Each file with its size, oldest first.
    files: VecDeque<(Name, u64)>,
    /// Whether the last of them takes more. One of an earlier run may end in a torn frame.
    is_open: bool,
    /// How often each layout and each device's settings are in it.
    copies: BTreeMap<Id, u8>,
    _lock: Lock,
}

impl Writer {
    pub fn open(host: &Host) -> Result<Self> {
        let (machine, path) = (
            host.machine(),
            host.store().in_memory().path("history.lock"),
        );
        let lock = machine.try_lock(&path).map_err(failure("locking", &path))?;
        let busy = || Error::busy(format!("another recorder holds {}", path.display()));
        let mut files = VecDeque::new();
        for name in Name::all(host)? {
            let path = name.path(host);
            let size = machine.size(&path).map_err(failure("measuring", &path))?;
            files.push_back((name, size));
        }
        Ok(Self {
            files,
            is_open: false,
            copies: BTreeMap::new(),
            _lock: lock.ok_or_else(busy)?,
        })
    }

    /// When the newest file was begun.
    pub fn last_start(&self) -> Option<Timestamp> {
        self.files.back().map(|(name, _)| name.start)
    }

    /// Adds `frames`, which are about `stretch`, and what the file lacks of those that they name.
    pub fn write(
        &mut self,
        host: &Host,
        policy: &Policy,
        stretch: Stretch,
        named: &[&Frame],
        frames: &[Frame],
    ) -> Result<()> {
        let largest = LARGEST_FILE.min(policy.max_bytes / FEWEST_FILES);
        let fits = |&(name, size): &(Name, u64)| {
            let is_within = name.reach().around(stretch) == name.reach();
            // Someone may have removed it, or cut it short.
            let is_whole = || host.machine().size(&name.path(host)).unwrap_or(0) == size;
            is_within && size < largest && is_whole()
        };
        if !(self.is_open && self.files.back().is_some_and(fits)) {
            self.begin_file(stretch.from);
        }
        let mut bytes = Vec::new();
        for frame in named {
            let copies = self.copies.entry(frame.id()).or_default();
            if *copies < COPIES {
                *copies += 1;
                bytes.extend(frame.bytes());
            }
        }
        bytes.extend(frames.iter().flat_map(Frame::bytes));
        let written = self.append(host, policy, &bytes);
        if written.is_err() {
            self.copies.clear();
        }
        written
    }

    fn begin_file(&mut self, start: Timestamp) {
        let last = self.files.back().map_or(0, |(name, _)| name.number);
        let name = Name {
            number: last.saturating_add(1),
            start: Timestamp::from_second(start.as_second()).unwrap_or(start),
        };
        self.files.push_back((name, 0));
        self.is_open = true;
        self.copies.clear();
    }

    fn append(&mut self, host: &Host, policy: &Policy, bytes: &[u8]) -> Result<()> {
        let total = |files: &VecDeque<(Name, u64)>| files.iter().map(|(_, size)| size).sum::<u64>();
        while total(&self.files) + bytes.len() as u64 > policy.max_bytes {
            if self.files.len() == 1 {
                self.is_open = self.files[0].1 == 0;
                return Err(Error::invalid(format!(
                    "a history of {} bytes is too small for this host",
                    policy.max_bytes
                )));
            }
            self.remove(host, 0)?;
        }
        let (name, size) = self.files.back_mut().expect("a file was begun");
        let path = name.path(host);
        let appended = host.machine().append(&path, bytes);
        // A full disk may have taken a part.
        *size = match appended {
            Ok(()) => *size + bytes.len() as u64,
            Err(_) => host.machine().size(&path).unwrap_or(0),
        };
        appended.map_err(failure("writing", &path))
    }

    /// Removes the files that hold nothing from `oldest` on.
    pub fn expire(&mut self, host: &Host, oldest: Timestamp) -> Result<()> {
        let closed = self.files.len().saturating_sub(1);
        for place in (0..closed).rev() {
            if self.files[place].0.reach().to < oldest {
                self.remove(host, place)?;
            }
        }
        Ok(())
    }

    fn remove(&mut self, host: &Host, place: usize) -> Result<()> {
        let path = self.files[place].0.path(host);
        match host.machine().replace(&path, None) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            removed => removed.map_err(failure("removing", &path))?,
        }
        self.files.remove(place);
        Ok(())
    }
}
