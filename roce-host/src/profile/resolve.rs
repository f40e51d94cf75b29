//! Merges a profile's layers, and works out what its shorthands stand for.

use std::collections::BTreeSet;

use super::{Entry, Layer};
use crate::{Device, Kind, Value, Values, settings};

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
    pub warning: Option<String>,
}

impl Wanted {
    /// The part that belongs to one device.
    pub fn for_device(&self, device: &Device) -> Self {
        self.only(|key| settings::find(key).is_some_and(|setting| device.has(setting.scope())))
    }

    pub fn only(&self, keep: impl Fn(&str) -> bool) -> Self {
        let mut part = Self {
            warning: None,
            ..self.clone()
        };
        part.values.retain(|key, _| keep(key));
        part.required.retain(|key| keep(key));
        part
    }
}

pub(super) fn resolve<'a>(layers: impl Iterator<Item = &'a Layer>) -> Result<Wanted, String> {
    let mut merged = Layer::new();
    for layer in layers {
        if layer.contains_key("tos") || layer.contains_key("dscp") {
            merged.retain(|key, _| key != "tos" && key != "dscp");
        }
        merged.extend(layer.clone());
    }
    let asked: Vec<_> = merged
        .iter()
        .filter(|(_, entry)| entry.value.text() == Some(ASK))
        .collect();
    if let Some((_, entry)) = asked.first() {
        let options: Vec<_> = asked
            .iter()
            .map(|(key, _)| format!("--set {key}=VALUE"))
            .collect();
        return Err(format!(
            "{}: this value depends on your fabric; give {}",
            entry.origin,
            options.join(" ")
        ));
    }
    for (key, entry) in &merged {
        let checked = settings::find(key).map_or(Ok(()), |setting| (setting.rule)(&entry.value));
        checked.map_err(|why| format!("{}: {key}: {why}", entry.origin))?;
    }
    let warning = resolve_marking(&mut merged)?;
    let pause = merged
        .get("pause")
        .filter(|pause| pause.value.text() != Some("off"));
    if let Some((pause, pfc)) = pause.zip(merged.get("pfc").filter(|pfc| pfc.value.mask() != 0)) {
        return Err(format!(
            "{}: global pause cannot be on together with PFC ({}); turn one of them off",
            pause.origin, pfc.origin
        ));
    }
    Ok(Wanted {
        required: merged
            .iter()
            .filter(|(_, entry)| !entry.optional)
            .map(|(key, _)| key.clone())
            .collect(),
        values: merged
            .into_iter()
            .map(|(key, entry)| (key, entry.value))
            .collect(),
        warning,
    })
}

/// Follows the ToS to its DSCP and priority. Returns a warning if PFC does not protect that one.
fn resolve_marking(merged: &mut Layer) -> Result<Option<String>, String> {
    let has_dscp = merged.contains_key("dscp");
    let tos = resolve_tos(merged)?;
    let named_priority = merged
        .get("priority")
        .is_some_and(|entry| entry.value.int().is_some());
    let priority = resolve_priority(merged, tos)?;
    let follows_priority = merged
        .get("pfc")
        .is_some_and(|pfc| pfc.value.text() == Some(ROCE));
    let is_priorities =
        |key: &str| settings::find(key).is_some_and(|setting| setting.kind == Kind::Priorities);
    for (key, entry) in merged
        .iter_mut()
        .filter(|(key, entry)| is_priorities(key) && entry.value.text() == Some(ROCE))
    {
        let priority = priority.ok_or_else(|| {
            format!(
                "{}: {key} = \"{ROCE}\" needs tos, dscp or priority",
                entry.origin
            )
        })?;
        entry.value = [priority].into();
    }
    let (Some(tos), Some(priority)) = (tos, priority) else {
        return Ok(None);
    };
    let entry = merged["tos"].clone();
    for key in ["traffic_class", "nccl.tos", "ucx.tos"] {
        merged.entry(key.into()).or_insert_with(|| Entry {
            optional: true,
            ..entry.clone()
        });
    }

    let dscp = tos >> 2;
    let pfc = merged.get("pfc").map_or(0, |pfc| pfc.value.mask());
    let is_protected = pfc & (1 << priority) != 0;
    let would_fit_as_dscp = (8..64).contains(&tos)
        && (follows_priority || (!is_protected && pfc & (1 << (tos >> 3)) != 0));
    if would_fit_as_dscp && !has_dscp && !named_priority && priority == dscp >> 3 {
        return Err(format!(
            "{}: ToS {tos} is DSCP {dscp}, on priority {priority}; for DSCP {tos} write `dscp = {tos}`, and if you do mean this, `dscp = {dscp}`",
            entry.origin
        ));
    }
    let pfc_priorities = Value::from_mask(pfc);
    Ok((pfc != 0 && !is_protected).then(|| {
        format!("RoCE has DSCP {dscp}, normally priority {priority}, but PFC is on {pfc_priorities}; `priority` moves RoCE")
    }))
}

fn resolve_tos(merged: &mut Layer) -> Result<Option<u32>, String> {
    let tos = merged.get("tos").and_then(|entry| entry.value.int());
    let Some(entry) = merged.remove("dscp") else {
        return Ok(tos);
    };
    let dscp = entry.value.int().unwrap_or(0);
    match tos {
        Some(tos) if tos >> 2 != dscp => Err(format!(
            "{}: dscp is {dscp}, but ToS {tos} is DSCP {}; give one of them",
            entry.origin,
            tos >> 2
        )),
        Some(tos) => Ok(Some(tos)),
        None => {
            let tos = dscp << 2 | ECN_CAPABLE;
            merged.insert(
                "tos".into(),
                Entry {
                    value: tos.into(),
                    ..entry
                },
            );
            Ok(Some(tos))
        }
    }
}

fn resolve_priority(merged: &mut Layer, tos: Option<u32>) -> Result<Option<u32>, String> {
    let entry = merged.remove("priority");
    let Some(dscp) = tos.map(|tos| tos >> 2) else {
        return entry.map_or(Ok(None), |entry| {
            Err(format!("{}: priority needs tos or dscp", entry.origin))
        });
    };
    let key = format!("dscp_map.{dscp}");
    let mapped = merged.get(&key).and_then(|entry| entry.value.int());
    let Some(entry) = entry else {
        return Ok(mapped.or(Some(dscp >> 3)));
    };
    let priority = entry.value.int().or(mapped).unwrap_or(dscp >> 3);
    match merged.get(&key) {
        Some(named) if !named.optional && mapped != Some(priority) => {
            return Err(format!(
                "{}: priority is {priority}, but {key} is {} ({})",
                entry.origin, named.value, named.origin
            ));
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
