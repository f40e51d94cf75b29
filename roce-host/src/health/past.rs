//! Earlier readings of counters that carry no date. They are kept under `/run`, since the counters
//! start again at a boot too, and every caller sees the same rise for as long as it is recent.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::store::Store;
use crate::{FORMAT, Host};

const FILE: &str = "health.json";

/// How far back readings are kept.
pub(super) const DAY: Duration = Duration::from_secs(24 * 3600);
/// The least time between two readings of the last hour that are kept. Older ones are an hour apart.
const RECENT_GAP: Duration = Duration::from_secs(300);
const HOUR: Duration = Duration::from_secs(3600);

#[derive(Default, Serialize, Deserialize)]
struct Readings {
    format: u32,
    /// By a device's id or address, and then by counter, oldest first.
    devices: BTreeMap<String, BTreeMap<String, Vec<Reading>>>,
}

/// Seconds since the boot, and a counter's value.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Reading(u64, u64);

/// What a counter has done since an earlier run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Rise {
    pub by: u64,
    /// At least a second.
    pub over: Duration,
}

pub(super) struct Past<'a> {
    store: Store<'a>,
    /// The time since the boot.
    pub uptime: Duration,
    readings: Readings,
    has_news: bool,
}

impl<'a> Past<'a> {
    /// A file that is damaged or out of reach is begun anew: the totals are still judged.
    pub fn load(host: &'a Host) -> Self {
        let store = host.store().in_memory();
        Self {
            uptime: Duration::from_millis(host.machine().uptime_ms().unwrap_or_default()),
            readings: store.load(FILE).ok().flatten().unwrap_or_default(),
            has_news: false,
            store,
        }
    }

    /// Notes a counter, and tells how it has risen since its oldest reading `within` that time.
    /// `None` if there is no such reading, or the counter has been cleared since.
    pub fn rise(&mut self, device: &str, name: &str, value: u64, within: Duration) -> Option<Rise> {
        let now = self.uptime.as_secs();
        let age = |reading: &Reading| Duration::from_secs(now.saturating_sub(reading.0));
        let counters = self.readings.devices.entry(device.into()).or_default();
        let kept = counters.entry(name.into()).or_default();
        if kept
            .last()
            .is_some_and(|last| last.1 > value || last.0 > now)
        {
            kept.clear();
        }
        let rise = kept.iter().find(|it| age(it) <= within).map(|first| Rise {
            by: value.saturating_sub(first.1),
            over: age(first).max(Duration::from_secs(1)),
        });
        if kept.last().is_none_or(|last| age(last) >= RECENT_GAP) {
            kept.retain(|it| age(it) <= DAY);
            kept.dedup_by(|next, it| age(next) > HOUR && age(it).saturating_sub(age(next)) < HOUR);
            kept.push(Reading(now, value));
            self.has_news = true;
        }
        rise
    }

    /// Without root this fails, and the user judges by what root's runs have kept.
    pub fn keep(mut self) {
        self.readings.format = FORMAT;
        if self.has_news {
            let _ = self.store.save(FILE, Some(&self.readings));
        }
    }
}
