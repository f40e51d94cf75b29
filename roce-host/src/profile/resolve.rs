//! Merges a profile's layers, and works out what its shorthands stand for.

use std::collections::{BTreeMap, BTreeSet};

use super::{Entry, Layer, Source, at};
use crate::keys::{
    CC_ALGORITHM, CC_SLOT, DSCP, DSCP_MAP, NCCL_TOS, PAUSE, PFC, PRIORITY, ROLE, TOS,
    TRAFFIC_CLASS, UCX_TOS,
};
use crate::{Detail, Device, Kind, Pause, PortRole, Value, Values, settings};

/// A value that the user has to give.
pub(super) const ASK: &str = "ask";
/// The usual priority of the RoCE DSCP.
pub(super) const AUTO: &str = "auto";
/// The priority that carries RoCE.
pub(super) const ROCE: &str = "roce";

/// The ECN bits that go with a bare DSCP: ECT(0).
const ECN_CAPABLE: u32 = 2;

/// Plain values to reach.
#[derive(Clone, Debug, Default)]
pub(crate) struct Wanted {
    pub values: Values,
    /// The keys that may not be skipped.
    pub required: BTreeSet<String>,
    /// Those that are skipped without a word where the device has no such thing.
    pub quiet: BTreeSet<String>,
    pub sources: BTreeMap<String, Source>,
    pub warning: Option<String>,
}

impl Wanted {
    /// The part that belongs to one device.
    pub fn for_device(&self, device: &Device) -> Self {
        let is_its = |key: &str| settings::group_of(key).is_some_and(|group| group.is_on(device));
        self.only(|key| is_its(key) && !settings::is_declared(key))
    }

    pub fn only(&self, keep: impl Fn(&str) -> bool) -> Self {
        let keys = |all: &BTreeSet<String>| all.iter().filter(|key| keep(key)).cloned().collect();
        let values = self.values.iter().filter(|(key, _)| keep(key));
        Self {
            values: values
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
            required: keys(&self.required),
            quiet: keys(&self.quiet),
            ..Self::default()
        }
    }

    /// Adds the keys that it lacks.
    pub fn fill_from(&mut self, other: &Self) {
        let more = other.only(|key| !self.values.contains_key(key));
        self.values.extend(more.values);
        self.required.extend(more.required);
        self.quiet.extend(more.quiet);
    }

    pub fn role(&self) -> Option<PortRole> {
        ROLE.among(&self.values)
    }
}

/// The keys that take the value of `tos` unless they are named.
pub(super) const FOLLOWERS: [&str; 3] = [TRAFFIC_CLASS.name(), NCCL_TOS.name(), UCX_TOS.name()];

pub(super) fn follows(key: &str) -> &'static [&'static str] {
    if key == TOS.name() { &FOLLOWERS } else { &[] }
}

impl Entry {
    fn refuse(&self, key: impl AsRef<str>, why: String) -> Detail {
        at(&self.origin, why).with_key(key)
    }
}

pub(super) fn resolve<'a>(layers: impl Iterator<Item = &'a Layer>) -> Result<Wanted, Detail> {
    let mut merged = Layer::new();
    for layer in layers {
        if layer.contains_key(TOS.name()) || layer.contains_key(DSCP.name()) {
            merged.retain(|key, _| key != TOS.name() && key != DSCP.name());
        }
        if layer.contains_key(CC_ALGORITHM.name()) {
            merged.retain(|key, _| CC_SLOT.entry_of(key).is_none());
        }
        merged.extend(layer.clone());
    }
    let asked: Vec<_> = merged
        .iter()
        .filter(|(_, entry)| entry.value.text() == Some(ASK))
        .collect();
    if let Some((key, entry)) = asked.first() {
        let options: Vec<_> = asked
            .iter()
            .map(|(key, _)| format!("--set {key}=VALUE"))
            .collect();
        return Err(entry.refuse(
            key,
            format!(
                "this value depends on your fabric; give {}",
                options.join(" ")
            ),
        ));
    }
    for (key, entry) in &merged {
        let checked = settings::find(key).map_or(Ok(()), |setting| (setting.rule)(&entry.value));
        checked.map_err(|why| at(&entry.origin, Detail::about(key, why)))?;
    }
    let warning = resolve_marking(&mut merged)?;
    // What is handed to firmware, a preset no longer insists on.
    let values: Values = merged
        .iter()
        .map(|(key, entry)| (key.clone(), entry.value.clone()))
        .collect();
    for (key, entry) in merged
        .iter_mut()
        .filter(|(_, entry)| entry.source == Source::Preset)
    {
        entry.optional |= settings::is_negotiated(&values, key);
    }
    let pause = merged
        .get(PAUSE.name())
        .filter(|pause| pause.value != Pause::Off.into());
    if let Some((pause, pfc)) =
        pause.zip(merged.get(PFC.name()).filter(|pfc| pfc.value.mask() != 0))
    {
        let why = format!(
            "global pause cannot be on together with PFC ({}); turn one of them off",
            pfc.origin
        );
        return Err(pause.refuse(PAUSE, why));
    }
    Ok(Wanted {
        quiet: BTreeSet::new(),
        sources: merged
            .iter()
            .map(|(key, entry)| (key.clone(), entry.source))
            .collect(),
        required: merged
            .iter()
            .filter(|(_, entry)| !entry.optional)
            .map(|(key, _)| key.clone())
            .collect(),
        values,
        warning,
    })
}

/// Follows the ToS to its DSCP and priority. Returns a warning if PFC does not protect that one.
fn resolve_marking(merged: &mut Layer) -> Result<Option<String>, Detail> {
    let has_dscp = merged.contains_key(DSCP.name());
    let tos = resolve_tos(merged)?;
    let named_priority = merged
        .get(PRIORITY.name())
        .is_some_and(|entry| entry.value.int().is_some());
    let priority = resolve_priority(merged, tos)?;
    let follows_priority = merged
        .get(PFC.name())
        .is_some_and(|pfc| pfc.value.text() == Some(ROCE));
    let is_priorities =
        |key: &str| settings::find(key).is_some_and(|setting| setting.kind == Kind::Priorities);
    for (key, entry) in merged
        .iter_mut()
        .filter(|(key, entry)| is_priorities(key) && entry.value.text() == Some(ROCE))
    {
        let priority = priority.ok_or_else(|| {
            entry.refuse(
                key,
                format!("{key} = \"{ROCE}\" needs {TOS}, {DSCP} or {PRIORITY}"),
            )
        })?;
        entry.value = [priority].into();
    }
    let (Some(tos), Some(priority)) = (tos, priority) else {
        return Ok(None);
    };
    let entry = merged[TOS.name()].clone();
    for key in FOLLOWERS {
        merged.entry(key.to_string()).or_insert_with(|| Entry {
            optional: true,
            ..entry.clone()
        });
    }

    let dscp = tos >> 2;
    let pfc = merged.get(PFC.name()).map_or(0, |pfc| pfc.value.mask());
    let is_protected = pfc & (1 << priority) != 0;
    let would_fit_as_dscp = (8..64).contains(&tos)
        && (follows_priority || (!is_protected && pfc & (1 << (tos >> 3)) != 0));
    if would_fit_as_dscp && !has_dscp && !named_priority && priority == dscp >> 3 {
        let why = format!(
            "ToS {tos} is DSCP {dscp}, on priority {priority}; for DSCP {tos} write `{DSCP} = {tos}`, and if you do mean this, `{DSCP} = {dscp}`"
        );
        return Err(entry.refuse(TOS, why));
    }
    Ok(unprotected(dscp, priority, pfc))
}

/// A warning if PFC is on, but not for RoCE.
pub(crate) fn unprotected(dscp: u32, priority: u32, pfc: u8) -> Option<String> {
    (pfc != 0 && pfc & (1 << priority) == 0).then(|| {
        let pfc = Value::from_mask(pfc);
        format!("RoCE has DSCP {dscp}, normally priority {priority}, but PFC is on {pfc}; beside `{DSCP}`, `{PRIORITY}` moves RoCE and `{PFC} = \"{ROCE}\"` moves PFC")
    })
}

fn resolve_tos(merged: &mut Layer) -> Result<Option<u32>, Detail> {
    let tos = merged.get(TOS.name()).and_then(|entry| entry.value.int());
    let Some(entry) = merged.remove(DSCP.name()) else {
        return Ok(tos);
    };
    let dscp = entry.value.int().unwrap_or(0);
    match tos {
        Some(tos) if tos >> 2 != dscp => Err(entry.refuse(
            DSCP,
            format!(
                "{DSCP} is {dscp}, but ToS {tos} is DSCP {}; give one of them",
                tos >> 2
            ),
        )),
        Some(tos) => Ok(Some(tos)),
        None => {
            let tos = dscp << 2 | ECN_CAPABLE;
            merged.insert(
                TOS.to_string(),
                Entry {
                    value: tos.into(),
                    ..entry
                },
            );
            Ok(Some(tos))
        }
    }
}

fn resolve_priority(merged: &mut Layer, tos: Option<u32>) -> Result<Option<u32>, Detail> {
    let entry = merged.remove(PRIORITY.name());
    let Some(dscp) = tos.map(|tos| tos >> 2) else {
        return entry.map_or(Ok(None), |entry| {
            Err(entry.refuse(PRIORITY, format!("{PRIORITY} needs {TOS} or {DSCP}")))
        });
    };
    let key = DSCP_MAP.at(dscp).to_string();
    let mapped = merged.get(&key).and_then(|entry| entry.value.int());
    let Some(entry) = entry else {
        return Ok(mapped.or(Some(dscp >> 3)));
    };
    let priority = entry.value.int().or(mapped).unwrap_or(dscp >> 3);
    match merged.get(&key) {
        Some(named) if !named.optional && mapped != Some(priority) => {
            let why = format!(
                "{PRIORITY} is {priority}, but {key} is {} ({})",
                named.value, named.origin
            );
            return Err(entry.refuse(PRIORITY, why));
        }
        Some(_) if mapped == Some(priority) => {}
        _ => drop(merged.insert(
            key,
            Entry {
                value: priority.into(),
                ..entry
            },
        )),
    }
    Ok(Some(priority))
}
