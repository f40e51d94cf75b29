//! What a change adds to the settings that come back after a reboot.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::{Targets, Work, any_vf_id};
use crate::{Record, Value, Values, settings, store};

/// The saved settings before and after a change that alters them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedChange {
    pub before: Vec<Record>,
    pub after: Vec<Record>,
}

impl SavedChange {
    pub fn between(before: Vec<Record>, mut after: Vec<Record>) -> Option<Self> {
        // It has to equal what is read back from the disk, which does not keep this.
        (after.iter_mut()).for_each(|record| record.device.shares_rdma_device = false);
        (after != before).then_some(Self { before, after })
    }

    /// What is wanted joins what was saved, whether or not it had to be written.
    pub fn of(
        before: Vec<Record>,
        targets: &Targets,
        work: &Work,
        is_restore: bool,
    ) -> Option<Self> {
        let mut after = before.clone();
        // Marking for all of a port's VFs also outdates what its absent ones had.
        let for_all: HashMap<_, _> = targets
            .future
            .iter()
            .map(|record| (&record.device.id, &record.settings))
            .collect();
        for record in after.iter_mut().filter(|record| record.device.is_virtual()) {
            let marking = record
                .device
                .ports
                .first()
                .and_then(|port| for_all.get(&any_vf_id(port)));
            record
                .settings
                .extend(marking.into_iter().flat_map(|&marking| marking.clone()));
        }

        let mut places = store::places(&after);
        let present = work.parts.iter().map(|part| (&part.current, part.asked()));
        for (current, mut wanted) in present.chain(
            targets
                .future
                .iter()
                .map(|record| (record, record.settings.clone())),
        ) {
            let place = *places
                .entry(current.device.id.clone())
                .or_insert(after.len());
            after.resize_with(after.len().max(place + 1), Record::default);
            if is_restore {
                let is_ours = |key: &str, value: &Value| {
                    after[place].settings.contains_key(key)
                        || current.settings.get(key) != Some(value)
                };
                // Saving these only because a snapshot has them would overrule whatever the system
                // is given later.
                wanted.retain(|key, value| {
                    is_ours(key, value) || !settings::is_kept_by_the_system(key)
                });
            }
            let merged = merge(&after[place].settings, &wanted, &current.settings);
            if merged != after[place].settings {
                after[place] = Record::new(&current.device, merged);
            }
        }
        after.retain(|record| {
            !record.settings.is_empty() && !targets.dropped.contains(&record.device.id)
        });
        Self::between(before, after)
    }
}

fn merge(saved: &Values, wanted: &Values, current: &Values) -> Values {
    let mut merged = saved.clone();
    // A value is saved with its guard, and holds only as long as that does.
    merged.retain(|key, _| {
        settings::guard_of(key).is_none_or(|guard| {
            current
                .get(&guard)
                .is_none_or(|now| saved.get(&guard) == Some(now))
        })
    });
    merged.extend(wanted.clone());
    let mut merged = settings::savable(merged);
    let guards: Vec<String> = merged
        .keys()
        .filter_map(|key| settings::guard_of(key))
        .collect();
    merged.extend(guards.into_iter().filter_map(|guard| {
        Some((
            guard.clone(),
            current.get(&guard).or(saved.get(&guard))?.clone(),
        ))
    }));
    merged
}
