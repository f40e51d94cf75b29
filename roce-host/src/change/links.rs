//! The links that a change bounces, and the wait for their return.

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use crate::error::{Attempt, Failure};
use crate::kernel::link::{Link, Readiness};
use crate::machine::Machine;
use crate::{Device, Leftover};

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

impl Links {
    /// Notes how a link is just before the write that bounces it.
    pub fn begin(&mut self, link: &Link, device: &Device) -> Attempt<Bounce> {
        if (device.bond.as_ref()).is_some_and(|bond| self.weakened.contains(bond)) {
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

    fn is_as_before(&self, link: &Link) -> bool {
        (link.readiness()).is_ok_and(|now| now >= self.before[link.netdev])
    }
}
