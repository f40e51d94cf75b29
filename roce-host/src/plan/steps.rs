//! A device's differences, under keys that a user can name.

use super::Step;
use crate::{Device, Value, Values, keys, settings};

/// The device and the key that a difference in `key` is shown under.
pub(super) fn shown_as<'a>(device: &'a str, key: &'a str) -> (&'a str, &'a str) {
    match keys::MTU_ABOVE.entry_of(key) {
        Some(netdev) => (netdev, keys::MTU.name()),
        None => (device, served(key).map_or(key, |(served, _)| served)),
    }
}

fn served(key: &str) -> Option<(&'static str, &'static str)> {
    settings::find(key)?.serves
}

/// `all` has a step for each key that differs, and `values` are the device's old ones.
pub(super) fn named(device: &Device, values: &Values, all: &[Step]) -> Vec<Step> {
    let mut steps = Vec::new();
    for step in all {
        let mut public = all.iter().filter(|other| other.is_public());
        let (name, key) = shown_as(&step.device, &step.key);
        let mut shown = Step {
            device: name.into(),
            key: key.into(),
            ..step.clone()
        };
        if let Some((_, remark)) = served(&step.key) {
            if public.any(|other| carries(&other.key, &step.key)) {
                continue;
            }
            shown.new = values.get(key).cloned().unwrap_or(Value::Unset);
            shown.old = Value::Text(format!("{} ({remark})", shown.new));
        } else if Some(name) == device.bond.as_deref()
            && public
                .any(|port| port.key == key && (&port.old, &port.new) == (&step.old, &step.new))
        {
            continue;
        }
        steps.push(shown);
    }
    steps
}

/// Whether a change of `key` accounts for one of `bookkeeping`.
fn carries(key: &str, bookkeeping: &str) -> bool {
    settings::group_of(key)
        .is_some_and(|group| group.has(bookkeeping) || group.disturbs.contains(&bookkeeping))
}

/// A twin's steps, but for those that its port has too.
pub(super) fn beyond(mut steps: Vec<Step>, twin: &str, ports: &[Step]) -> Vec<Step> {
    steps.retain(|step| {
        let is_same = |it: &Step| (&it.key, &it.old, &it.new) == (&step.key, &step.old, &step.new);
        step.device != twin || !ports.iter().any(is_same)
    });
    steps
}

/// Keeps each device's steps together, and lists once what is reached by several ways.
pub(super) fn joined(steps: impl IntoIterator<Item = Vec<Step>>) -> Vec<Step> {
    let mut seen = std::collections::HashSet::new();
    let mut all = Vec::new();
    for mut steps in steps {
        steps.retain(|step| seen.insert((step.device.clone(), step.key.clone())));
        let first = steps.first().map(|step| step.device.clone());
        steps.sort_by_key(|step| Some(&step.device) != first.as_ref());
        all.append(&mut steps);
    }
    all
}
