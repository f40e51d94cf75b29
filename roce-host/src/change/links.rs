//! The links that a change bounces, and the wait for their return.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::Device;
use crate::kernel::link::{Link, Readiness};
use crate::machine::Machine;
use crate::model::{Attempt, Failure};

/// The kernel learns of a bounce from an event, so for this long its carrier may be old news.
pub const SETTLE: Duration = Duration::from_millis(300);

/// The links that a change or its undo has to bring back.
#[derive(Default)]
pub struct Links {
    /// How ready each was before it was first bounced, by name.
    before: BTreeMap<String, Readiness>,
    /// The ports that did not return in time.
    given_up: Vec<Device>,
}

/// A link that was told to bounce.
pub struct Bounce {
    pub device: Device,
    pub since: Instant,
    drops_seen: Option<u64>,
}

impl Links {
    pub fn expect(&mut self, port: &Device, readiness: Readiness) {
        self.before.entry(port.name.clone()).or_insert(readiness);
    }

    /// Notes how a link is just before the write that bounces it.
    pub fn begin(&mut self, link: &Link, device: &Device) -> Attempt<Bounce> {
        if self.is_weakened(device) {
            let why = "not bounced, because another member of its bond is down";
            return Err(Failure::Fault(why.into()));
        }
        self.expect(device, link.readiness()?);
        Ok(Bounce {
            device: device.clone(),
            since: Instant::now(),
            drops_seen: link.drops_seen(),
        })
    }

    /// The bounce that a link may still be in, if it is worth waiting for.
    pub fn resume(&self, device: &Device) -> Option<Bounce> {
        let is_hopeless = self.given_up.contains(device) || self.is_weakened(device);
        (self.before.contains_key(&device.name) && !is_hopeless).then(|| Bounce {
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

    pub fn give_up_on(&mut self, bounces: Vec<Bounce>) {
        (self.given_up).extend(bounces.into_iter().map(|bounce| bounce.device));
    }

    /// Whether a port's link was up and is not.
    pub fn is_lost(&self, machine: &dyn Machine, port: &Device) -> bool {
        let netdev = &port.name;
        self.before.contains_key(netdev) && !self.is_as_before(&Link { machine, netdev })
    }

    /// Whether a port's bond has lost a member, so that another bounce could cut the host off.
    fn is_weakened(&self, port: &Device) -> bool {
        port.bond.is_some() && self.given_up.iter().any(|lost| lost.bond == port.bond)
    }

    fn is_as_before(&self, link: &Link) -> bool {
        (link.readiness()).is_ok_and(|now| now >= self.before[link.netdev])
    }
}
