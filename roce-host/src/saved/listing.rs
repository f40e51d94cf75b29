//! What is saved, for people and programs to read.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::{Layer, Stacks};
use crate::access::Io;
use crate::profile::Source;
use crate::{Value, profile, settings};

/// A profile that a host follows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SavedProfile {
    /// A preset's name, a file's or a baseline's, or `set` for keys that were set one by one.
    pub name: String,
    /// The SHA-256 of its text, or else of its values. Forgetting one of its keys changes it.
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

    /// Lowest first. All that adds up under one name counts as one profile.
    pub fn profiles(&self) -> Vec<SavedProfile> {
        let mut places = HashMap::new();
        let mut found: Vec<(&Layer, BTreeSet<String>, Vec<String>)> = Vec::new();
        let mut place_of = Vec::new();
        for layer in &self.saved.profiles {
            let hash = layer.hash();
            let version = (!layer.adds_up()).then(|| hash.clone());
            let place = *places.entry((&layer.name, version)).or_insert_with(|| {
                found.push((layer, BTreeSet::new(), Vec::new()));
                found.len() - 1
            });
            found[place].1.insert(hash);
            place_of.push(place);
        }
        for (device, says) in self.iter() {
            // A file speaks through its preset too, which lies just below it.
            let layers = &self.saved.profiles;
            let file = |place: usize| {
                let next = layers
                    .get(place + 1)
                    .filter(|next| next.source() == Some(Source::File));
                next.filter(|next| layers[place].is_called(&next.name))
                    .map(|_| place + 1)
            };
            let speakers = says
                .iter()
                .flat_map(|say| [Some(say.place), file(say.place)]);
            for place in BTreeSet::from_iter(speakers.flatten().map(|place| place_of[place])) {
                found[place].2.push(device.name.clone());
            }
        }
        let describe = |(first, hashes, devices): (&Layer, BTreeSet<String>, _)| SavedProfile {
            name: first.name.clone(),
            hash: match hashes.len() {
                1 => first.hash(),
                _ => profile::hash(&Vec::from_iter(hashes).concat()),
            },
            devices,
        };
        found.into_iter().map(describe).collect()
    }
}
