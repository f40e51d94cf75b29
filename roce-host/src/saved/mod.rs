//! What a host follows: the profiles themselves, with their selectors unresolved.

mod edit;
mod forget;
mod layer;
mod places;
mod stacks;

use std::collections::BTreeSet;

pub(crate) use layer::Layer;
pub(crate) use places::Ports;
use serde::{Deserialize, Serialize};
pub(crate) use stacks::{Say, Stacks};

use crate::access::Io;
use crate::store::{PROFILES_FORMAT as FORMAT, Store};
use crate::{Device, Record, Result, Scope, Value, settings};

const FILE: &str = "saved.json";

/// The profiles that a host follows. For each key, the last that has it wins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored")]
pub(crate) struct Saved {
    pub profiles: Vec<Layer>,
    /// The ports as they were last seen, which tells a replaced card from a new one.
    pub ports: Vec<Device>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Stored {
    Profiles {
        profiles: Vec<Layer>,
        ports: Vec<Device>,
    },
    /// Format 1, in its file and in the journal.
    File {
        devices: Vec<Record>,
    },
    Journalled(Vec<Record>),
}

impl From<Stored> for Saved {
    fn from(stored: Stored) -> Self {
        match stored {
            Stored::Profiles { profiles, ports } => Self { profiles, ports },
            Stored::File { devices } | Stored::Journalled(devices) => {
                let ports = devices.iter().map(|record| record.device.clone());
                Self {
                    ports: ports.filter(|device| device.scope == Scope::Port).collect(),
                    profiles: Layer::of_values(layer::EARLIER, devices)
                        .into_iter()
                        .collect(),
                }
            }
        }
    }
}

impl Saved {
    pub fn load(store: &Store) -> Result<Self> {
        Ok(store.load_up_to(FILE, FORMAT)?.unwrap_or_default())
    }

    pub fn store(&self, store: &Store) -> Result<()> {
        #[derive(Serialize)]
        struct File<'a> {
            format: u32,
            #[serde(flatten)]
            saved: &'a Saved,
        }
        if Self::load(store)? == *self {
            return Ok(());
        }
        let file = File {
            format: FORMAT,
            saved: self,
        };
        store.save(FILE, (!self.profiles.is_empty()).then_some(&file))
    }
}

/// The saved profiles before and after a change that alters them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedChange {
    pub before: Saved,
    pub after: Saved,
}

impl SavedChange {
    pub fn between(before: Saved, mut after: Saved) -> Option<Self> {
        if after.profiles.is_empty() {
            after.ports.clear();
        }
        // What the file does not hold must not count as a difference.
        (after.ports.iter_mut()).for_each(|port| port.shares_rdma_device = false);
        (after != before).then_some(Self { before, after })
    }
}

/// A profile that a host follows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SavedProfile {
    /// A preset's name, a file's or a baseline's, or `set` for keys that were set one by one.
    pub name: String,
    /// The SHA-256 of its text, or else of its values.
    pub hash: String,
    /// The names of the devices that it now says something of.
    pub devices: Vec<String>,
}

/// One value that a host keeps, and where it comes from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SavedValue {
    /// The device's name.
    pub device: String,
    /// The setting's key.
    pub key: String,
    /// The value that it is to have.
    pub value: Value,
    /// The name of the last profile that has it.
    pub profile: String,
}

impl Stacks<'_> {
    /// The values of one device, in the order that settings are shown.
    pub fn values(&self, io: &mut Io) -> Vec<SavedValue> {
        let merged = self.merged(io, true);
        let mut values = Vec::from_iter(merged.wanted.values);
        values.retain(|(key, _)| settings::is_public(key));
        values.sort_by(|(a, _), (b, _)| settings::order(a).cmp(&settings::order(b)));
        let describe = |(key, value): (String, Value)| SavedValue {
            device: io.device.name.clone(),
            profile: merged.layers[&key].name.clone(),
            key,
            value,
        };
        values.into_iter().map(describe).collect()
    }

    /// Lowest first. All that was set one by one counts as one profile.
    pub fn profiles(&self) -> Vec<SavedProfile> {
        let mut found: Vec<(&Layer, Vec<&Layer>)> = Vec::new();
        for layer in &self.saved.profiles {
            let is_same = |first: &Layer| {
                first.name == layer.name && (layer.adds_up() || first.hash() == layer.hash())
            };
            match found.iter_mut().find(|(first, _)| is_same(first)) {
                Some((_, layers)) => layers.push(layer),
                None => found.push((layer, vec![layer])),
            }
        }
        let describe = |(first, layers): (&Layer, Vec<&Layer>)| {
            let is_its = |say: &Say| layers.iter().any(|layer| std::ptr::eq(*layer, say.layer));
            let devices = self.iter().filter(|(_, says)| says.iter().any(is_its));
            let hashes: BTreeSet<_> = layers.iter().map(|layer| layer.hash()).collect();
            SavedProfile {
                name: first.name.clone(),
                hash: match hashes.len() {
                    1 => first.hash(),
                    _ => crate::profile::hash(&Vec::from_iter(hashes).concat()),
                },
                devices: devices.map(|(device, _)| device.name.clone()).collect(),
            }
        };
        found.into_iter().map(describe).collect()
    }
}
