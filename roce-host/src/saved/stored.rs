//! `saved.json`, in this format and in format 1.

use serde::{Deserialize, Serialize};

use super::layer::EARLIER;
use super::{Layer, Saved};
use crate::store::{PROFILES_FORMAT, Store};
use crate::{Device, Record, Result, Scope};

const FILE: &str = "saved.json";

impl Saved {
    pub fn load(store: &Store) -> Result<Self> {
        Ok(store.load_up_to(FILE, PROFILES_FORMAT)?.unwrap_or_default())
    }

    /// Whether this is what is stored. One read that fails does not decide that.
    pub fn is_in(&self, store: &Store) -> bool {
        let stored = Self::load(store).or_else(|_| Self::load(store));
        stored.is_ok_and(|stored| stored == *self)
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
            format: PROFILES_FORMAT,
            saved: self,
        };
        store.save(FILE, (!self.profiles.is_empty()).then_some(&file))
    }

    /// Format 1 held values for each MAC address.
    fn from_records(records: Vec<Record>) -> Self {
        let devices = || records.iter().map(|record| &record.device);
        let mut ports: Vec<_> = devices()
            .filter(|device| device.scope == Scope::Port)
            .cloned()
            .collect();
        // A port that only had its marking saved is known by its RDMA device.
        for rdma in devices().filter(|device| !device.is_virtual() && !device.pci.is_empty()) {
            if let Some(id) = rdma
                .ports
                .first()
                .filter(|&id| ports.iter().all(|port| port.id != *id))
            {
                let (id, name, pci) = (id.clone(), rdma.name.clone(), rdma.pci.clone());
                ports.push(Device {
                    scope: Scope::Port,
                    id,
                    name,
                    pci,
                    ..Device::default()
                });
            }
        }
        let profiles = Vec::from_iter(Layer::of_values(EARLIER, records));
        Self {
            profiles,
            ports,
            ..Self::default()
        }
    }
}

impl TryFrom<serde_json::Value> for Saved {
    type Error = serde_json::Error;

    fn try_from(json: serde_json::Value) -> Result<Self, Self::Error> {
        // Format 1 had its records under this name in the file, and bare in the journal.
        match json.get("devices").or(json.is_array().then_some(&json)) {
            Some(records) => Vec::deserialize(records).map(Self::from_records),
            None => Fields::deserialize(json),
        }
    }
}

#[derive(Deserialize)]
#[serde(remote = "Saved")]
struct Fields {
    profiles: Vec<Layer>,
    ports: Vec<Device>,
    spared: std::collections::BTreeSet<String>,
}

/// A layer's profile is stored as the user gave it, and parsed again.
pub(super) mod part {
    use std::sync::Arc;

    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    use crate::Profile;
    use crate::profile::{Recipe, Source};

    type Part = Option<(Source, Arc<Profile>)>;

    #[derive(Serialize, Deserialize)]
    struct Stored {
        part: Source,
        of: Recipe,
    }

    pub fn serialize<S: Serializer>(part: &Part, to: S) -> Result<S::Ok, S::Error> {
        let stored = part.as_ref().map(|(part, profile)| Stored {
            part: *part,
            of: Recipe::of(profile),
        });
        stored.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Part, D::Error> {
        let parse =
            |Stored { part, of }| Ok((part, of.profile().map_err(de::Error::custom)?.into()));
        Option::deserialize(from)?.map(parse).transpose()
    }
}
