//! The state directory: its files, the baselines and the lock.

mod booted;

use std::any::Any;
use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

pub(crate) use booted::Booted;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::machine::Machine;
use crate::snapshot::{self, parse_versioned, to_json};
use crate::{Detail, Device, Error, FORMAT, Record, Result, Snapshot, Values, settings, text};

/// The baseline that holds each device as it was before roce-host first changed it.
pub const ORIGINAL: &str = "original";

/// The format of the saved profiles and of the journal, which holds them too.
pub(crate) const PROFILES_FORMAT: u32 = 2;

/// Files in the state directory. Each write is atomic, synced and read back.
pub(crate) struct Store<'a> {
    pub machine: &'a dyn Machine,
    pub directory: PathBuf,
    pub is_simulated: bool,
}

pub(crate) type Lock = Box<dyn Any + Send>;

impl Store<'_> {
    /// Its twin under `/run`, which needs no disk and which a reboot empties.
    pub fn in_memory(&self) -> Self {
        let inside = self.directory.strip_prefix("/").unwrap_or(&self.directory);
        Self {
            directory: Path::new("/run/roce-host").join(inside),
            ..*self
        }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    pub fn load<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.load_up_to(name, FORMAT)
    }

    pub fn load_up_to<T: DeserializeOwned>(&self, name: &str, format: u32) -> Result<Option<T>> {
        let path = self.path(name);
        let Some(bytes) = self.bytes(&path)? else {
            return Ok(None);
        };
        (parse_versioned(
            &String::from_utf8_lossy(&bytes),
            &path.display().to_string(),
            format,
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
        match self.machine.replace(&path, json.as_deref()) {
            Err(error) if error.kind() == ErrorKind::NotFound && json.is_none() => return Ok(()),
            replaced => replaced.map_err(|error| failure("writing", &path, error))?,
        }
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
            names => names.map_err(|error| failure("listing", &path, error))?,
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
                .map_err(|error| failure("reading", path, error)),
        }
    }

    pub fn try_lock(&self) -> Result<Option<Lock>> {
        let path = self.path("lock");
        self.machine
            .try_lock(&path)
            .map_err(|error| failure("locking", &path, error))
    }

    /// Waits for the lock, and for `is_free`. The kernel drops it when its holder dies.
    pub fn lock(
        &self,
        timeout: Duration,
        cancel: &AtomicBool,
        is_free: impl Fn() -> bool,
    ) -> Result<Lock> {
        let start = Instant::now();
        loop {
            match self.try_lock()?.filter(|_| is_free()) {
                Some(lock) => return Ok(lock),
                None if start.elapsed() >= timeout || cancel.load(Ordering::Relaxed) => {
                    let path = self.path("lock");
                    let why = format!(
                        "busy: another change is running, and holds {}",
                        path.display()
                    );
                    return Err(Error::busy(why));
                }
                None => std::thread::sleep(Duration::from_millis(20)),
            }
        }
    }
}

fn failure(doing: &str, path: &Path, error: std::io::Error) -> Error {
    let is_denied = error.kind() == ErrorKind::PermissionDenied;
    let detail = Detail::caused(format_args!("{doing} {}", path.display()), error);
    if is_denied {
        Error::denied(detail.reworded(|message| format!("{message}; this needs root")))
    } else {
        Error::io(detail)
    }
}

/// Where each device's record is, by its id.
pub(crate) fn places(records: &[Record]) -> HashMap<String, usize> {
    let ids = records.iter().map(|record| record.device.id.clone());
    ids.zip(0..).collect()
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

impl Store<'_> {
    pub fn baselines(&self) -> Result<Vec<String>> {
        self.list("baselines")
    }

    pub fn baseline(&self, name: &str) -> Result<Snapshot> {
        match self.load(&baseline_file(name)?)? {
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

    pub fn save_baseline(&self, name: &str, snapshot: &Snapshot, replace: bool) -> Result<()> {
        let file = baseline_file(name)?;
        if name == ORIGINAL {
            return Err(Error::invalid(
                "the baseline `original` is taken by the first change; choose another name",
            ));
        }
        let _lock = self.lock(Duration::from_secs(10), &AtomicBool::default(), || true)?;
        if self.load::<Snapshot>(&file)?.is_some() && !replace {
            return Err(Error::invalid(format!(
                "there is already a baseline `{name}`; use --force to replace it"
            )));
        }
        self.save(&file, Some(snapshot))
    }

    /// Adds to the baseline `original` each device that it lacks, and each value about to change
    /// that could not be read when the device was added. A VLAN made since has no original state.
    pub fn keep_original(
        &self,
        devices: Vec<&Device>,
        before: &[&Record],
        mut read: impl FnMut(&Device) -> Record,
    ) -> Result<()> {
        if before.is_empty() {
            return Ok(());
        }
        let file = baseline_file(ORIGINAL)?;
        let kept: Option<Snapshot> = self.load(&file)?;
        let mut original = kept.clone().map_or_else(|| self.describe(Vec::new()), Ok)?;
        let mut places = places(&original.devices);
        for device in devices {
            places.entry(device.id.clone()).or_insert_with(|| {
                original.devices.push(read(device));
                original.devices.len() - 1
            });
        }
        for record in before {
            let kept = &mut original.devices[places[&record.device.id]].settings;
            let mut values = record.settings.clone();
            values.retain(|key, _| {
                settings::is_compared(key)
                    && !settings::is_transient(key)
                    && !kept.contains_key(key)
            });
            kept.extend(values);
        }
        if kept.as_ref() == Some(&original) {
            Ok(())
        } else {
            self.save(&file, Some(&original))
        }
    }

    /// A snapshot of this host, now, with these records.
    pub fn describe(&self, devices: Vec<Record>) -> Result<Snapshot> {
        Ok(Snapshot {
            format: FORMAT,
            hostname: self.machine.text("/proc/sys/kernel/hostname")?,
            taken: snapshot::now(self.machine),
            simulated: self.is_simulated,
            devices,
            skipped: Vec::new(),
            management: Vec::new(),
            profiles: None,
            storage: Vec::new(),
            health: None,
            origin: "a snapshot".into(),
        })
    }

    /// Each device's values in the baseline `original`, by its id.
    pub fn original(&self) -> Result<HashMap<String, Values>> {
        let original: Option<Snapshot> = self.load(&baseline_file(ORIGINAL)?)?;
        let records = original.into_iter().flat_map(|original| original.devices);
        Ok(records
            .map(|record| (record.device.id, record.settings))
            .collect())
    }
}
