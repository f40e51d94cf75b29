//! What the cards held when they were first reapplied in this boot. No pruning loses it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Store;
use crate::{Device, FORMAT, Result, Values};

const FILE: &str = "booted.json";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Booted {
    format: u32,
    boot_id: String,
    /// By device id.
    reapplied: BTreeMap<String, Reapplied>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reapplied {
    /// Each key's value as it was first found.
    pub found: Values,
    /// What the reapplies have altered.
    pub altered: Values,
}

impl Booted {
    pub fn reapplied(&self, device: &Device) -> Option<&Reapplied> {
        self.reapplied.get(&device.id)
    }

    pub fn note_reapplied(&mut self, device: &Device, found: &Values, altered: &Values) {
        let kept = self.reapplied.entry(device.id.clone()).or_default();
        for (kept, new) in [(&mut kept.found, found), (&mut kept.altered, altered)] {
            *kept = new
                .clone()
                .into_iter()
                .chain(std::mem::take(kept))
                .collect();
        }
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
    pub fn update_booted(&self, boot_id: &str, update: impl FnOnce(&mut Booted)) -> Result<()> {
        let kept = self.booted(boot_id).or_else(|_| self.booted(boot_id));
        let kept = kept.unwrap_or_else(|_| Booted {
            format: FORMAT,
            boot_id: boot_id.into(),
            ..Booted::default()
        });
        let mut booted = kept.clone();
        update(&mut booted);
        if booted == kept {
            Ok(())
        } else {
            self.save(FILE, Some(&booted))
        }
    }
}
