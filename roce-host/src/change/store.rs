//! The state directory: baselines, saved settings and the lock.

use std::any::Any;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Options;
use crate::machine::Machine;
use crate::snapshot::{parse_versioned, to_json};
use crate::{Error, Host, Record, Result, Snapshot, text};

/// The baseline that holds each device as it was before roce-host first changed it.
pub const ORIGINAL: &str = "original";

const SAVED: &str = "saved.json";

/// Files in the state directory. Each write is atomic, synced and read back.
pub(crate) struct Store<'a> {
    pub machine: &'a dyn Machine,
    pub directory: &'a Path,
}

pub(super) type Lock = Box<dyn Any + Send>;

impl Store<'_> {
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    pub fn load<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.path(name);
        let Some(bytes) = self.bytes(&path)? else {
            return Ok(None);
        };
        (parse_versioned(
            &String::from_utf8_lossy(&bytes),
            &path.display().to_string(),
        )
        .map(Some))
        .map_err(|error| {
            Error::io(format!(
                "{error}\nThe file is kept as it is. Repair it, or move it away, to go on."
            ))
        })
    }

    pub fn save(&self, name: &str, content: Option<&impl Serialize>) -> Result<()> {
        let path = self.path(name);
        let json = content.map(|content| to_json(content).into_bytes());
        self.machine
            .replace(&path, json.as_deref())
            .map_err(|error| failure("writing", &path, &error))?;
        if self.bytes(&path)? != json {
            return Err(Error::io(format!(
                "{} does not hold what was written to it",
                path.display()
            )));
        }
        Ok(())
    }

    /// The names of the JSON files in a folder, without their ending.
    pub fn list(&self, folder: &str) -> Result<Vec<String>> {
        let path = self.path(folder);
        let mut names = match self.machine.list(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            names => names.map_err(|error| failure("listing", &path, &error))?,
        };
        names.sort();
        Ok(names
            .iter()
            .filter_map(|name| name.strip_suffix(".json"))
            .map(str::to_owned)
            .collect())
    }

    fn bytes(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        match self.machine.read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            bytes => bytes
                .map(Some)
                .map_err(|error| failure("reading", path, &error)),
        }
    }

    pub(super) fn try_lock(&self) -> Result<Option<Lock>> {
        let path = self.path("lock");
        self.machine
            .try_lock(&path)
            .map_err(|error| failure("locking", &path, &error))
    }

    /// The kernel drops the lock when its holder dies.
    pub(super) fn lock(&self, options: &Options) -> Result<Lock> {
        let start = Instant::now();
        loop {
            match self.try_lock()? {
                Some(lock) => return Ok(lock),
                None if start.elapsed() >= options.lock_timeout || options.is_cancelled() => {
                    return Err(Error::busy("busy: another change is running"));
                }
                None => std::thread::sleep(Duration::from_millis(20)),
            }
        }
    }
}

fn failure(doing: &str, path: &Path, error: &std::io::Error) -> Error {
    let message = format!("{doing} {}: {error}", path.display());
    if error.kind() == ErrorKind::PermissionDenied {
        Error::denied(format!("{message}; this needs root"))
    } else {
        Error::io(message)
    }
}

fn baseline_file(name: &str) -> Result<String> {
    let is_plain = name
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if !is_plain || !name.starts_with(|c: char| c.is_ascii_alphanumeric()) || name.len() > 100 {
        return Err(Error::invalid(format!(
            "`{name}` is not a baseline's name: use up to 100 letters, digits, `-`, `_` and `.`"
        )));
    }
    Ok(format!("baselines/{name}.json"))
}

impl Host {
    /// The names of the stored baselines.
    pub fn baselines(&self) -> Result<Vec<String>> {
        self.store().list("baselines")
    }

    /// A stored baseline, such as [`ORIGINAL`].
    pub fn baseline(&self, name: &str) -> Result<Snapshot> {
        match self.store().load(&baseline_file(name)?)? {
            Some(snapshot) => Ok(Snapshot {
                origin: name.into(),
                ..snapshot
            }),
            None if name == ORIGINAL => Err(Error::invalid(
                "there is no baseline `original`: roce-host has not changed this host",
            )),
            None => {
                let hint = text::suggestion(name, self.baselines()?.iter().map(String::as_str));
                Err(Error::invalid(format!(
                    "there is no baseline `{name}`{hint}"
                )))
            }
        }
    }

    /// Stores a snapshot under a name. One of that name is replaced only if `replace` is set.
    pub fn save_baseline(&self, name: &str, snapshot: &Snapshot, replace: bool) -> Result<()> {
        let file = baseline_file(name)?;
        if name == ORIGINAL {
            return Err(Error::invalid(
                "the baseline `original` is taken by the first change; choose another name",
            ));
        }
        if crate::Profile::preset_text(name).is_ok() {
            return Err(Error::invalid(format!(
                "`{name}` is a preset; choose another name"
            )));
        }
        let store = self.store();
        let _lock = store.lock(&Options::default())?;
        if store.load::<Snapshot>(&file)?.is_some() && !replace {
            return Err(Error::invalid(format!(
                "there is already a baseline `{name}`; use --force to replace it"
            )));
        }
        store.save(&file, Some(snapshot))
    }

    pub(super) fn original(&self) -> Result<Option<Snapshot>> {
        self.store().load(&baseline_file(ORIGINAL)?)
    }

    pub(super) fn save_original(&self, snapshot: &Snapshot) -> Result<()> {
        self.store().save(&baseline_file(ORIGINAL)?, Some(snapshot))
    }

    /// The settings that come back after a reboot or a driver reload.
    pub fn saved(&self) -> Result<Vec<Record>> {
        Ok(self
            .store()
            .load::<Snapshot>(SAVED)?
            .map(|saved| saved.devices)
            .unwrap_or_default())
    }

    pub(super) fn set_saved(&self, records: &[Record]) -> Result<()> {
        if self.saved()? == records {
            return Ok(());
        }
        let saved = (!records.is_empty())
            .then(|| self.describe(records.to_vec()))
            .transpose()?;
        self.store().save(SAVED, saved.as_ref())
    }
}
