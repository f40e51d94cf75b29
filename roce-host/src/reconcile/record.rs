//! The lives in which saved settings have been brought back. The record outlives the process, so
//! that a restart tells a reset from drift.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::present::{Life, Present};
use crate::Host;

const PATH: &str = "/run/roce-host/agent.json";

/// By each device's id.
pub type Lives = BTreeMap<String, Life>;

#[derive(Deserialize)]
#[serde(untagged)]
enum Entry {
    Life(Life),
    /// From the first release: the boot id and the netdevs' indexes, among other words.
    Text(String),
}

/// Without a record, as after a boot, every device counts as reset.
pub fn load(host: &Host, present: &Present) -> Lives {
    let bytes = host.machine().read(PATH.as_ref()).unwrap_or_default();
    let entries: BTreeMap<String, Entry> = serde_json::from_slice(&bytes).unwrap_or_default();
    let life = |(id, entry)| match entry {
        Entry::Life(life) => {
            let start = life.start.or_else(|| present.lives.get(&id)?.start);
            Some((id, Life { start, ..life }))
        }
        Entry::Text(text) => {
            let now: &Life = present.lives.get(&id)?;
            let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
            let netdevs = words.filter_map(|word| word.parse::<u32>().ok());
            let is_same = netdevs.eq(now.netdevs.iter().copied())
                // A VF in a virtual machine had no boot id.
                && (text.contains(&now.boot) || text.starts_with("[]"));
            is_same.then(|| (id, now.clone()))
        }
    };
    entries.into_iter().filter_map(life).collect()
}

pub fn save(host: &Host, lives: &Lives) {
    let json = serde_json::json!(lives).to_string();
    if let Err(error) = (host.machine()).replace(PATH.as_ref(), Some(json.as_bytes())) {
        tracing::warn!("writing {PATH}: {error}");
    }
}
