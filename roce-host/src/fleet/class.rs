//! Classes: the settings that a device was given, in a few hundred bytes and without its identity.

use std::collections::BTreeMap;

use super::scan::Body;
use super::tables::{Memo, Numbering};
use super::{Difference, Finding};
use crate::{Record, Value, settings};

/// What is known of a setting that the device has.
#[derive(Clone, PartialEq, Eq, Hash)]
enum State {
    Chosen(Value),
    /// Firmware decides it, so it is not compared.
    Given,
    Unreadable,
}

/// Devices whose settings agree have the same class.
pub(super) type Class = u32;

#[derive(Default)]
pub(super) struct Classes {
    entries: Numbering<(String, State)>,
    /// The numbers of each class's entries, in the order of their keys.
    classes: Numbering<Box<[u32]>>,
    by_bodies: Memo<Vec<u64>, Class>,
}

impl Classes {
    /// The class of the first body, with what it lacks filled in from the others.
    pub fn of(&mut self, bodies: &[&Body]) -> Class {
        let serials: Vec<u64> = bodies.iter().map(|body| body.serial).collect();
        if let Some(class) = self.by_bodies.get(&serials) {
            return class;
        }
        let mut merged = BTreeMap::new();
        for body in bodies.iter().rev() {
            merged.append(&mut states(&body.record));
        }
        let entries = merged
            .into_iter()
            .map(|(key, state)| self.entries.number((key.into(), state)));
        let class = self.classes.number(entries.collect());
        self.by_bodies.keep(serials, 32, class)
    }

    fn entries(&self, class: Class) -> impl Iterator<Item = &(String, State)> {
        self.classes
            .item(class)
            .iter()
            .map(|&entry| self.entries.item(entry))
    }

    fn state(&self, class: Class, key: &str) -> Option<&State> {
        let entries = self.classes.item(class);
        let find = |key: &str| {
            let place =
                entries.binary_search_by(|&entry| self.entries.item(entry).0.as_str().cmp(key));
            place.ok().map(|place| &self.entries.item(entries[place]).1)
        };
        // A family that could not be read stands for its members.
        find(key).or_else(|| find(settings::find(key)?.key))
    }

    /// How `own` differs from `other`.
    pub fn compare(&self, own: Class, other: Class) -> Finding {
        let mut finding = Finding::default();
        let lacking = self
            .entries(other)
            .filter(|(key, _)| self.state(own, key).is_none());
        let shown = |state: Option<&State>| match state {
            Some(State::Chosen(value)) => value.clone(),
            _ => "unsupported".into(),
        };
        let own_entries = self.entries(own).map(|(key, state)| (key, Some(state)));
        for (key, found) in own_entries.chain(lacking.map(|(key, _)| (key, None))) {
            match (found, self.state(other, key)) {
                (Some(State::Unreadable), _) => finding.unknown.push(key.clone()),
                (_, Some(State::Unreadable)) => {
                    finding
                        .unknown
                        .extend(settings::find(key).map(|family| family.key.into()));
                }
                (Some(State::Given), _) | (_, Some(State::Given)) => {}
                (found, expected) if found == expected => {}
                (found, expected) => finding.differences.push(Difference {
                    key: key.clone(),
                    found: shown(found),
                    expected: shown(expected),
                }),
            }
        }
        finding.sorted()
    }
}

fn states(record: &Record) -> BTreeMap<&str, State> {
    let mut chosen = settings::savable(record.settings.clone());
    for key in settings::read_only_parameters(record) {
        chosen.remove(&key);
    }
    let known = record.public().map(|(key, _)| {
        (
            key.as_str(),
            chosen.remove(key).map_or(State::Given, State::Chosen),
        )
    });
    let unreadable = record
        .unreadable
        .keys()
        .filter(|key| settings::is_public(key));
    unreadable
        .map(|key| (key.as_str(), State::Unreadable))
        .chain(known)
        .collect()
}
