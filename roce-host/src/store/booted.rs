//! What the devices held when they were first seen, and first reapplied, in this boot. No pruning loses it.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use super::Store;
use crate::{Device, FORMAT, Record, Result, Values};

const FILE: &str = "booted.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Booted {
    format: u32,
    boot_id: String,
    /// By device id.
    seen: BTreeMap<String, Seen>,
    reapplied: BTreeMap<String, Reapplied>,
    /// A port's id and a key, for each group that firmware was seen to share between ports.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub shared: BTreeSet<(String, String)>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Seen {
    /// The number that the first change to look at it had, or would have had.
    by: u64,
    found: Values,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reapplied {
    /// The number of the first reapply, if that had anything to write.
    by: Option<u64>,
    /// Each key's value as it was first found.
    pub found: Values,
    /// What the reapplies have altered.
    pub altered: Values,
}

fn fill(kept: &mut Values, new: &Values) {
    *kept = new
        .clone()
        .into_iter()
        .chain(std::mem::take(kept))
        .collect();
}

impl Booted {
    /// Each key's value before any change of this boot.
    pub fn values(&self, device: &Device) -> Option<&Values> {
        self.seen.get(&device.id).map(|seen| &seen.found)
    }

    pub fn is_new_since(&self, device: &Device, change: u64) -> bool {
        self.seen
            .get(&device.id)
            .is_some_and(|seen| seen.by > change)
    }

    pub fn note_seen(&mut self, record: &Record, by: u64) {
        let new = Seen {
            by,
            found: Values::new(),
        };
        let seen = self.seen.entry(record.device.id.clone()).or_insert(new);
        fill(&mut seen.found, &record.settings);
    }

    /// An RDMA device that has gone takes its settings along, so one that has its id later is new.
    pub fn forget_all_rdma_but(&mut self, present: &[Device]) {
        let present: HashSet<_> = present.iter().map(|device| &device.id).collect();
        // The id of an RDMA device is that of its port, a slash and its role.
        let stays = |id: &String| !id.contains('/') || present.contains(id);
        self.seen.retain(|id, _| stays(id));
        self.reapplied.retain(|id, _| stays(id));
    }

    pub fn reapplied(&self, device: &Device) -> Option<&Reapplied> {
        self.reapplied.get(&device.id)
    }

    pub fn note_reapplied(&mut self, record: &Record, altered: &Values, by: u64) {
        let new = Reapplied {
            by: Some(by).filter(|_| !altered.is_empty()),
            ..Reapplied::default()
        };
        let kept = self
            .reapplied
            .entry(record.device.id.clone())
            .or_insert(new);
        fill(&mut kept.found, &record.settings);
        fill(&mut kept.altered, altered);
    }
}

impl Store<'_> {
    pub fn booted(&self, boot_id: &str) -> Result<Booted> {
        let kept = self
            .load::<Booted>(FILE)?
            .filter(|kept| kept.boot_id == boot_id);
        Ok(kept.unwrap_or_else(|| Booted {
            format: FORMAT,
            boot_id: boot_id.into(),
            ..Booted::default()
        }))
    }

    /// A file that is damaged is begun anew: it must not keep a host from being set up.
    pub fn booted_or_new(&self, boot_id: &str) -> Booted {
        let kept = self.booted(boot_id).or_else(|_| self.booted(boot_id));
        kept.unwrap_or_else(|_| Booted {
            format: FORMAT,
            boot_id: boot_id.into(),
            ..Booted::default()
        })
    }

    /// A reapply that is undone has reapplied nothing. Its undo goes on whatever the disk does.
    pub fn forget_reapply(&self, boot_id: &str, id: u64) {
        let forget = |booted: &mut Booted| booted.reapplied.retain(|_, kept| kept.by != Some(id));
        let _ = self.update_booted(boot_id, forget);
    }

    pub fn update_booted(&self, boot_id: &str, update: impl FnOnce(&mut Booted)) -> Result<()> {
        let kept = self.booted_or_new(boot_id);
        let mut booted = kept.clone();
        update(&mut booted);
        if booted == kept {
            Ok(())
        } else {
            self.save(FILE, Some(&booted))
        }
    }
}
