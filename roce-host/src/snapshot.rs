//! The one description of a host's state.

use std::collections::BTreeMap;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::{Attempt, Failure};
use crate::machine::Machine;
use crate::settings::{self, Algorithm};
use crate::{Device, Error, Kind, Result, Scope, Skipped, Value, Values, text};

/// The version of the snapshot and journal formats that this release writes.
pub const FORMAT: u32 = 1;

/// What is known of one setting. Only [`Reading::Known`] can match anything.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading<'a> {
    /// It has this value.
    Known(&'a Value),
    /// The device or its driver has no such setting, for this reason.
    Unsupported(&'a str),
    /// It could not be read, for this reason.
    Unreadable(&'a str),
}

impl std::fmt::Display for Reading<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Known(value) => value.fmt(f),
            Self::Unsupported(why) => write!(f, "unsupported ({why})"),
            Self::Unreadable(why) => write!(f, "unreadable ({why})"),
        }
    }
}

/// The settings of one device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// Whose settings they are.
    #[serde(flatten)]
    pub device: Device,
    /// The known values.
    pub settings: Values,
    /// Why a setting, or a whole family such as `cc.slot`, does not exist here.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unsupported: BTreeMap<String, String>,
    /// Why a setting or a family could not be read.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unreadable: BTreeMap<String, String>,
    /// The congestion-control algorithms, where their descriptions were read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub algorithms: Vec<Algorithm>,
    /// Why this process may not change a setting.
    #[serde(skip)]
    pub(crate) barred: BTreeMap<String, String>,
    /// The keys whose read should have worked and did not.
    #[serde(skip)]
    pub(crate) faults: BTreeMap<String, String>,
}

impl Record {
    pub(crate) fn new(device: &Device, settings: Values) -> Self {
        Self {
            device: device.clone(),
            settings,
            ..Self::default()
        }
    }

    /// What is known of `key`.
    pub fn get(&self, key: &str) -> Reading<'_> {
        if let Some(value) = self.settings.get(key) {
            Reading::Known(value)
        } else if let Some(why) = reason(&self.unreadable, key) {
            Reading::Unreadable(why)
        } else {
            Reading::Unsupported(
                reason(&self.unsupported, key).unwrap_or("this device has no such setting"),
            )
        }
    }

    /// The values that a profile can set.
    pub fn public(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.settings
            .iter()
            .filter(|(key, _)| settings::is_public(key))
    }

    /// Gives words that a person has edited, such as `"DSCP"`, their one spelling.
    pub(crate) fn respell(&mut self) {
        for (key, value) in &mut self.settings {
            if let Some(kind @ (Kind::Choice(_) | Kind::Eight(Kind::Choice(_)))) =
                settings::find(key).map(|setting| setting.kind)
                && let Some(spelt) = kind.accept(value)
            {
                *value = spelt;
            }
        }
    }

    pub(crate) fn barred(&self, key: &str) -> Option<&str> {
        reason(&self.barred, key)
    }

    pub(crate) fn is_faulty(&self, key: &str) -> bool {
        reason(&self.faults, key).is_some()
    }

    pub(crate) fn forget(&mut self, is_outdated: impl Fn(&str) -> bool) {
        self.settings.retain(|key, _| !is_outdated(key));
        for reasons in [
            &mut self.unsupported,
            &mut self.unreadable,
            &mut self.barred,
            &mut self.faults,
        ] {
            reasons.retain(|key, _| !is_outdated(key));
        }
    }

    pub(crate) fn set(&mut self, key: impl Into<String>, value: impl Into<Value>) {
        self.settings.insert(key.into(), value.into());
    }

    pub(crate) fn put(&mut self, key: &str, attempt: Attempt<impl Into<Value>>) {
        match attempt {
            Ok(value) => self.set(key, value),
            Err(failure) => self.fail(key, &failure),
        }
    }

    pub(crate) fn fail(&mut self, key: &str, failure: &Failure) {
        let reasons = if matches!(failure, Failure::Unsupported(_)) {
            &mut self.unsupported
        } else {
            &mut self.unreadable
        };
        reasons.insert(key.into(), failure.to_string());
        if let Failure::Fault(why) = failure {
            self.faults.insert(key.into(), why.clone());
        }
    }

    pub(crate) fn bar_unless_writable(&mut self, machine: &dyn Machine, key: &str, path: &str) {
        if self.settings.contains_key(key) && !machine.writable(Path::new(path)) {
            self.bar(key, format!("no permission to write {path}"));
        }
    }

    pub(crate) fn bar(&mut self, key: &str, why: impl Into<String>) {
        self.barred.insert(key.into(), why.into());
    }
}

/// The reason given for a key or for its family.
fn reason<'a>(reasons: &'a BTreeMap<String, String>, key: &str) -> Option<&'a str> {
    reasons
        .get(key)
        .or_else(|| reasons.get(settings::find(key)?.key))
        .map(String::as_str)
}

/// A host's settings at one moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// See [`FORMAT`].
    pub format: u32,
    /// The host's name.
    pub hostname: String,
    /// When it was taken.
    pub taken: Timestamp,
    /// Whether the host is a simulated one.
    pub simulated: bool,
    /// The host itself, its ports and its RDMA devices.
    pub devices: Vec<Record>,
    /// The devices that it leaves out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Skipped>,
    /// In a [`crate::Host::export`], the ids of the ports that carry the management path.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub management: Vec<String>,
    /// The file or baseline that it came from, for the history.
    #[serde(skip)]
    pub(crate) origin: String,
}

impl Snapshot {
    /// The largest snapshot that is read, in bytes.
    pub const LIMIT: usize = 64 << 20;

    /// Reads a snapshot file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::parse(
            &text::read_input(path, Self::LIMIT)?,
            &path.display().to_string(),
        )
    }

    /// Reads a snapshot's JSON, also when pasted between prompts. `origin` names it in errors.
    pub fn parse(json: &str, origin: &str) -> Result<Self> {
        text::check_size(origin, json.len(), Self::LIMIT)?;
        let mut snapshot: Self =
            parse_pasted(json, origin, "not a snapshot: no line starts a JSON object")?;
        snapshot.devices.iter_mut().for_each(Record::respell);
        Ok(Self {
            origin: origin.into(),
            ..snapshot
        })
    }

    /// The snapshot as it is stored.
    pub fn to_json(&self) -> String {
        to_json(self)
    }

    /// The records of one scope.
    pub fn of(&self, scope: Scope) -> impl Iterator<Item = &Record> {
        self.devices
            .iter()
            .filter(move |record| record.device.has(scope))
    }

    /// The RDMA device that sends through a port, not counting VFs and SFs.
    pub fn rdma_of(&self, port: &Device) -> Option<&Record> {
        self.of(Scope::Rdma).find(|rdma| rdma.device.serves(port))
    }

    /// A port's record, joined with that of its RDMA device.
    pub fn joined(&self, port: &Record) -> Record {
        let mut record = port.clone();
        if let Some(rdma) = self.rdma_of(&port.device).cloned() {
            record.settings.extend(rdma.settings);
            record.unsupported.extend(rdma.unsupported);
            record.unreadable.extend(rdma.unreadable);
        }
        record
    }

    /// What is known of `key` for a port, whether the port, its RDMA device or the host has it.
    pub fn get<'a>(&'a self, port: &'a Record, key: &str) -> Reading<'a> {
        let owner = match settings::group_of(key).map(|group| group.scope) {
            Some(Scope::Rdma) if port.device.scope == Scope::Port => self.rdma_of(&port.device),
            Some(Scope::Host) => self.of(Scope::Host).next(),
            _ => Some(port),
        };
        owner.map_or(
            Reading::Unsupported("the port has no RDMA device"),
            |record| record.get(key),
        )
    }
}

/// The JSON object in a paste, and the number of lines above it.
pub(crate) fn json_document(text: &str) -> Option<(usize, &str)> {
    let mut rest = text.trim_start_matches('\u{feff}');
    let mut skipped_lines = 0;
    while !rest.trim_start_matches([' ', '\t']).starts_with('{') {
        rest = rest.split_once('\n')?.1;
        skipped_lines += 1;
    }
    while let Some((above, last)) = rest.trim_end().rsplit_once('\n')
        && text::is_margin(last)
        && !last.trim_start().starts_with('"')
    {
        rest = above;
    }
    Some((skipped_lines, rest))
}

/// Reads a stored document from a paste. `if_absent` is the complaint about a text that holds none.
pub(crate) fn parse_pasted<T: serde::de::DeserializeOwned>(
    text: &str,
    origin: &str,
    if_absent: &str,
) -> Result<T> {
    let (skipped_lines, json) =
        json_document(text).ok_or_else(|| Error::Invalid(format!("{origin}: {if_absent}")))?;
    // Errors name the line as it is in the paste.
    parse_versioned(&("\n".repeat(skipped_lines) + json), origin)
}

/// Reads a stored document, and refuses one that a later release wrote.
pub(crate) fn parse_versioned<T: serde::de::DeserializeOwned>(
    json: &str,
    origin: &str,
) -> Result<T> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let damaged = |error| {
        Error::Invalid(format!(
            "{origin}: damaged, or not written by roce-host: {error}"
        ))
    };
    match serde_json::from_str::<Version>(json)
        .map_err(damaged)?
        .format
    {
        FORMAT => serde_json::from_str(json).map_err(damaged),
        other => Err(Error::Invalid(format!(
            "{origin}: has format {other}, and this release reads format {FORMAT}"
        ))),
    }
}

pub(crate) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("every key is a string") + "\n"
}
