//! The one description of a host's state.

mod port;

use std::path::Path;

use jiff::Timestamp;
pub use port::Port;
pub(crate) use port::carries_management;
use serde::{Deserialize, Serialize};

use crate::machine::Machine;
use crate::{Detail, Device, Error, Reading, Record, Result, Scope, Skipped, settings, text};

/// The version of the snapshot and journal formats that this release writes.
pub const FORMAT: u32 = 1;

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
    /// In an export, the profiles that the host followed, if that could be told. A restore ignores them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub profiles: Option<Vec<ProfileVersion>>,
    /// In an export, the ids of the ports to which those profiles give the role `storage`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub storage: Vec<String>,
    /// In an export, what `health` found.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub health: Option<RecordedHealth>,
    /// The file or baseline that it came from, for the history.
    #[serde(skip)]
    pub(crate) origin: String,
}

/// The health of a snapshot's host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RecordedHealth {
    /// The names of the ports that should be up, each with its speed in Mbit/s if it was.
    pub rails: std::collections::BTreeMap<String, Option<u32>>,
    /// The gravest first.
    pub findings: Vec<crate::model::Finding>,
}

/// A profile that a snapshot's host followed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ProfileVersion {
    /// The name that it was saved under.
    pub name: String,
    /// The SHA-256 of its text, or else of its values.
    pub hash: String,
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

    /// The records of one scope. Those of twins are left out: see [`Port::twins`].
    pub fn of(&self, scope: Scope) -> impl Iterator<Item = &Record> {
        self.devices
            .iter()
            .filter(move |record| record.device.has(scope) && !record.device.is_twin())
    }

    /// The RDMA device that sends through a port, not counting VFs and SFs.
    pub fn rdma_of(&self, port: &Device) -> Option<&Record> {
        self.of(Scope::Rdma)
            .find(|rdma| rdma.device.is_rdma_of(port))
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

/// A machine's time, to the second.
pub(crate) fn now(machine: &dyn Machine) -> Timestamp {
    Timestamp::from_second(machine.now("host").as_second()).unwrap_or_default()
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
        json_document(text).ok_or_else(|| Error::invalid(format!("{origin}: {if_absent}")))?;
    // Errors name the line as it is in the paste.
    parse_versioned(&("\n".repeat(skipped_lines) + json), origin, FORMAT)
}

/// Reads a stored document, and refuses one that a later release wrote.
pub(crate) fn parse_versioned<T: serde::de::DeserializeOwned>(
    json: &str,
    origin: &str,
    newest: u32,
) -> Result<T> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let damaged = |error| {
        let what = format_args!("{origin}: damaged, or not written by roce-host");
        Error::invalid(Detail::caused(what, error))
    };
    match serde_json::from_str::<Version>(json)
        .map_err(damaged)?
        .format
    {
        format if (1..=newest).contains(&format) => serde_json::from_str(json).map_err(damaged),
        other => Err(Error::invalid(format!(
            "{origin}: has format {other}, and this release reads format {newest}"
        ))),
    }
}

pub(crate) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string_pretty(value).expect("every key is a string") + "\n"
}
