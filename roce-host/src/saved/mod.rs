//! What a host follows: the profiles themselves, with their selectors unresolved.

mod edit;
mod forget;
mod layer;
mod listing;
mod places;
mod resolver;
mod stacks;
mod stored;

use std::collections::BTreeSet;

pub(crate) use layer::Layer;
pub use listing::{SavedProfile, SavedValue};
pub(crate) use places::Ports;
use serde::{Deserialize, Serialize};
pub(crate) use stacks::Stacks;

use crate::store::Store;
use crate::{Device, Result};

/// The profiles that a host follows. For each key, the last that has it wins.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub(crate) struct Saved {
    pub profiles: Vec<Layer>,
    /// The ports as they were last seen, which tells a replaced card from a new one.
    pub ports: Vec<Device>,
    /// The ids of those that carried the management path when that could last be told.
    pub spared: BTreeSet<String>,
}

/// The saved profiles before and after a change that alters them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct SavedChange {
    pub before: Saved,
    pub after: Saved,
}

impl SavedChange {
    pub fn between(before: Saved, mut after: Saved) -> Option<Self> {
        if after.profiles.is_empty() {
            after = Saved::default();
        }
        // What the file does not hold must not count as a difference.
        (after.ports.iter_mut()).for_each(|port| port.shares_rdma_device = false);
        (after != before).then_some(Self { before, after })
    }

    /// Saves what was saved before, with what a reapply has learnt since: of the management path,
    /// and of the profile in `/etc`.
    pub fn undo(&self, store: &Store) -> Result<()> {
        let (now, mut back) = (Saved::load(store)?, self.before.clone());
        if now != self.after && now != back {
            back.spared.extend(&now.spared - &self.after.spared);
            if now.baked() != self.after.baked() {
                let ports = now.baked().map(|layer| layer.ports.ids().clone());
                let file = now.baked().and_then(|layer| layer.profile.as_ref());
                back.bake(file.map(|(_, file)| &**file), || {
                    Ok(ports.clone().unwrap_or_default())
                })?;
                back.ports.extend(
                    now.ports
                        .into_iter()
                        .filter(|_| self.before.ports.is_empty()),
                );
            }
        }
        back.store(store)
    }
}
