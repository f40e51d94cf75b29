//! The links that a change bounces, and the wait for their return.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Change;
use crate::error::{Attempt, Failure};
use crate::kernel::link::{Link, Readiness};
use crate::machine::Machine;
use crate::plan::Work;
use crate::{Device, Host, Leftover, Result};

/// The kernel learns of a bounce from an event, so for this long its carrier may be old news.
pub const SETTLE: Duration = Duration::from_millis(300);

/// The links that a change has bounced. It outlasts the change, so that its undo knows them too.
#[derive(Default)]
pub struct Links {
    /// How ready each was before it was first bounced, by name.
    before: BTreeMap<String, Readiness>,
    /// The bonds that have lost a member. Bouncing another could cut the host off.
    weakened: HashSet<String>,
}

/// A link that was told to bounce.
pub struct Bounce {
    pub device: Device,
    pub since: Instant,
    drops_seen: Option<u64>,
}

/// The journal's note of the links that were up before a bounce, until they are seen up again.
/// Whoever takes over after a crash cannot tell them from links that were down anyway.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OwedLinks {
    boot_id: String,
    before: BTreeMap<String, Readiness>,
}

impl OwedLinks {
    pub fn is_empty(&self) -> bool {
        self.before.is_empty()
    }

    /// Keeps only the links that an undo has listed.
    pub fn keep(&mut self, left: &[Leftover]) {
        let is_listed = |name: &String| {
            left.iter()
                .any(|item| item.is_link() && item.device == *name)
        };
        self.before.retain(|name, _| is_listed(name));
    }
}

impl Host {
    /// Adds to a change's note the links that `work` will bounce, and tells whether any was new.
    pub(super) fn owe_links(&self, change: &mut Change, work: &Work) -> Result<bool> {
        let machine = self.machine();
        let mut up = BTreeMap::new();
        for task in work.tasks.iter().filter(|task| task.drops_link) {
            let netdev = &work.parts[task.part].current.device.name;
            let readiness = Link { machine, netdev }.readiness()?;
            up.extend((readiness > Readiness::Down).then(|| (netdev.clone(), readiness)));
        }
        if up.is_empty() {
            return Ok(false);
        }
        let boot_id = self.boot_id()?;
        if change.links.boot_id == boot_id {
            up.extend(change.links.before.clone());
        }
        let owed = OwedLinks {
            boot_id,
            before: up,
        };
        Ok(std::mem::replace(&mut change.links, owed) != change.links)
    }

    /// The links that an earlier process left for a change's undo to bring back.
    pub(super) fn owed_links(&self, change: &Change) -> Links {
        let owed = &change.links;
        if owed.is_empty() || self.boot_id().is_ok_and(|now| now != owed.boot_id) {
            return Links::default();
        }
        Links {
            before: owed.before.clone(),
            ..Links::default()
        }
    }
}

impl Links {
    /// Notes how a link is just before the write that bounces it.
    pub fn begin(&mut self, link: &Link, device: &Device) -> Attempt<Bounce> {
        if self.is_weakened(device) {
            let why = "not bounced, because another member of its bond is down";
            return Err(Failure::Fault(why.into()));
        }
        let readiness = link.readiness()?;
        self.before.entry(device.name.clone()).or_insert(readiness);
        Ok(Bounce {
            device: device.clone(),
            since: Instant::now(),
            drops_seen: link.drops_seen(),
        })
    }

    /// The bounce that a link may still be in, from an undo that was cut short.
    pub fn resume(&self, device: &Device) -> Option<Bounce> {
        (self.before.contains_key(&device.name) && !self.is_weakened(device)).then(|| Bounce {
            device: device.clone(),
            since: Instant::now(),
            drops_seen: None,
        })
    }

    /// Whether there is nothing to wait for: the link was down anyway, or has gone and come back.
    pub fn is_over(&self, machine: &dyn Machine, bounce: &Bounce) -> bool {
        let netdev = &bounce.device.name;
        let link = Link { machine, netdev };
        let is_news = || {
            bounce.drops_seen.is_none()
                || bounce.since.elapsed() >= SETTLE
                || link.drops_seen() != bounce.drops_seen
        };
        self.before[netdev] == Readiness::Down || (is_news() && self.is_as_before(&link))
    }

    /// Keeps the other members of these links' bonds from being bounced.
    pub fn give_up_on(&mut self, bounces: &[Bounce]) {
        let bonds = bounces.iter().map(|bounce| bounce.device.bond.clone());
        self.weakened.extend(bonds.flatten());
    }

    /// The links that were up and are not.
    pub fn lost(&self, machine: &dyn Machine) -> Vec<Leftover> {
        let is_lost = |netdev: &&String| !self.is_as_before(&Link { machine, netdev });
        let leftover = |name: &String| Leftover {
            device: name.clone(),
            key: "link".into(),
            wanted: "up".into(),
            found: "down".into(),
        };
        self.before.keys().filter(is_lost).map(leftover).collect()
    }

    fn is_weakened(&self, member: &Device) -> bool {
        (member.bond.as_ref()).is_some_and(|bond| self.weakened.contains(bond))
    }

    fn is_as_before(&self, link: &Link) -> bool {
        (link.readiness()).is_ok_and(|now| now >= self.before[link.netdev])
    }
}
