//! The difference between two snapshots.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{Plan, Step, steps};
use crate::settings::{self, Entries};
use crate::{
    Error, Note, NoteKind, Reading, Record, Result, Scope, Selection, Snapshot, Topology, Value,
};

const SIDES: [&str; 2] = ["the first snapshot", "the second snapshot"];

/// One device, as each snapshot has it.
type Pair<'a> = [Option<&'a Record>; 2];

impl Snapshot {
    /// Finds how `other` differs from this snapshot: each step's `old` is the value here.
    ///
    /// Ports are paired by MAC address, or else by PCI address or name, so the two may be of
    /// different hosts. What only one of them has, or either could not read, is in the notes.
    pub fn diff(&self, other: &Snapshot, selection: &Selection) -> Result<Plan> {
        let named = named_ids([self, other], selection)?;
        let is_selected = |pair: &Pair| {
            let mut records = pair.iter().zip(&named);
            selection.devices.is_empty()
                || records.any(|(it, ids)| it.is_some_and(|it| ids.contains(&it.device.id)))
        };
        let (mut plan, mut found) = (Plan::default(), Vec::new());
        for pair in pairs(self, other).into_iter().filter(is_selected) {
            if let [Some(old), Some(new)] = pair {
                plan.devices.push(new.device.name.clone());
                found.push(compare([old, new], &mut plan.notes));
            } else if let Some(lone) = pair[0].or(pair[1]) {
                let device = &lone.device;
                let is_asked = selection.vfs
                    || selection.devices.iter().any(|name| {
                        [
                            Some(&device.name),
                            device.netdev.as_ref(),
                            Some(&device.pci),
                        ]
                        .contains(&Some(name))
                    });
                // VFs come and go, and most snapshots leave them out.
                let kind = match device.is_virtual() && !is_asked {
                    true => NoteKind::Skipped,
                    false => NoteKind::Unknown,
                };
                let why = format!("only {} has it", SIDES[usize::from(pair[0].is_none())]);
                plan.notes.push(Note::about(kind, &device.name, None, why));
            }
        }
        plan.steps = steps::joined(found);
        plan.notes = Note::join(plan.notes);
        Ok(plan)
    }
}

/// The ids that the selection's names stand for in each snapshot. One of them has to know each name.
fn named_ids(snapshots: [&Snapshot; 2], selection: &Selection) -> Result<[HashSet<String>; 2]> {
    let topologies = snapshots.map(|snapshot| Topology {
        ports: snapshot.ports().map(|port| port.device().clone()).collect(),
        rdma: (snapshot.of(Scope::Rdma).map(|rdma| rdma.device.clone())).collect(),
        skipped: snapshot.skipped.clone(),
    });
    let mut ids = [HashSet::new(), HashSet::new()];
    for name in &selection.devices {
        let one = Selection {
            devices: vec![name.clone()],
            vfs: true,
        };
        let chosen: [Result<_, Error>; 2] = topologies.each_ref().map(|all| all.select(&one));
        if let [Err(error), Err(_)] = chosen {
            return Err(error);
        }
        for (ids, chosen) in ids.iter_mut().zip(chosen) {
            let devices = chosen
                .into_iter()
                .flat_map(|it| [it.functions().cloned().collect(), it.rdma])
                .flatten();
            ids.extend(devices.map(|device| device.id));
        }
    }
    Ok(ids)
}

fn pairs<'a>(first: &'a Snapshot, second: &'a Snapshot) -> Vec<Pair<'a>> {
    let whole = |snapshot: &'a Snapshot| {
        let records = snapshot.devices.iter();
        records.filter(|it| it.device.scope != Scope::Port || !it.has_only_card_settings())
    };
    let places = counterparts(first, second);
    let mut unpaired: HashMap<_, _> = whole(second).map(|it| (it.device.id.clone(), it)).collect();
    let mut pairs: Vec<Pair> = Vec::new();
    for record in whole(first) {
        // An RDMA device's id starts with its port's.
        let id = record.device.id.as_str();
        let (port, rest) = id.split_at(id.find('/').unwrap_or(id.len()));
        let other = format!("{}{rest}", places.get(port).unwrap_or(&port));
        pairs.push([Some(record), unpaired.remove(&other)]);
    }
    let rest = whole(second).filter(|record| unpaired.contains_key(&record.device.id));
    pairs.extend(rest.map(|record| [None, Some(record)]));
    pairs
}

/// The id in the second snapshot of each port of the first.
fn counterparts<'a>(first: &'a Snapshot, second: &'a Snapshot) -> HashMap<&'a str, &'a str> {
    let marks: [fn(&Record) -> &str; 3] = [
        |port| &port.device.id,
        |port| &port.device.pci,
        |port| &port.device.name,
    ];
    let functions = |it: &'a Snapshot| {
        it.devices
            .iter()
            .filter(|it| it.device.scope == Scope::Port)
    };
    let (mut places, mut taken) = (HashMap::new(), HashSet::new());
    for mark in marks {
        let others: HashMap<_, _> = functions(second).map(|it| (mark(it), it)).collect();
        for port in functions(first) {
            if let Some(other) = others.get(mark(port))
                && !places.contains_key(&*port.device.id)
                && taken.insert(&other.device.id)
            {
                places.insert(&*port.device.id, &*other.device.id);
            }
        }
    }
    places
}

fn compare(records: [&Record; 2], notes: &mut Vec<Note>) -> Vec<Step> {
    let [old, new] = records;
    let device = &new.device;
    let mut note = |kind, key: Option<&str>, why: String| {
        notes.push(Note::about(kind, &device.name, key, why));
    };
    if device.scope == Scope::Port && old.device.id != device.id {
        note(
            NoteKind::Advice,
            None,
            "it is not the same card in both snapshots".into(),
        );
    }
    for (record, side) in records.into_iter().zip(SIDES) {
        for (key, why) in record
            .unreadable
            .iter()
            .filter(|(key, _)| is_gap(record, key))
        {
            note(
                NoteKind::Unknown,
                Some(key),
                format!("unreadable in {side}: {why}"),
            );
        }
    }
    let chosen = records.map(|record| settings::restorable(record.settings.clone()));
    let keys: BTreeSet<_> = chosen.iter().flat_map(|values| values.keys()).collect();
    let mut keys: Vec<_> = keys
        .into_iter()
        .filter(|key| settings::is_compared(key))
        .collect();
    keys.sort_by_key(|key| settings::order(key));
    let mut differences = Vec::new();
    for key in keys {
        match records.map(|record| value(record, key)) {
            [Some(old), Some(new)] if old != new => {
                differences.push(Step::new(&device.name, key, old, new));
            }
            _ => {}
        }
    }
    steps::named(device, &new.settings, &differences)
}

/// Whether a setting that is listed as unreadable is really missing. A family can be whole even so.
fn is_gap(record: &Record, key: &str) -> bool {
    let has = |entry| record.settings.contains_key(&format!("{key}.{entry}"));
    match settings::find(key).and_then(|setting| setting.entries) {
        Some(Entries::Numbered(last)) => !(0..=last).all(has),
        _ => settings::is_public(key),
    }
}

/// `None` where there is nothing to compare, as for a key that is newer than the snapshot.
fn value(record: &Record, key: &str) -> Option<Value> {
    let is_member = settings::find(key).is_some_and(|setting| setting.entries.is_some());
    match record.get(key) {
        Reading::Known(value) => Some(value.clone()),
        Reading::Unsupported(_) if settings::is_public(key) => {
            (is_member || record.unsupported.contains_key(key)).then(|| "unsupported".into())
        }
        _ => None,
    }
}
