//! Turns sightings and readings into events, by what differs from the ones before.

use std::collections::{BTreeMap, HashSet, VecDeque};

use jiff::Timestamp;

use super::sighting::{Link, digest};
use super::{Event, Happening};
use crate::change::Journal;
use crate::counters::catalog::LINK_DOWNS;
use crate::counters::{Counters, Doubt, Interval, Stall};
use crate::{ChangeState, Device, Host, Scope, Step};

/// While the disk takes nothing, this many events wait for it. The oldest go first.
const MOST_WAITING: usize = 512;
const MOST_STEPS: usize = 4;

#[derive(Default)]
pub struct News {
    /// Not yet written.
    pub waiting: VecDeque<Event>,
    links: BTreeMap<String, Link>,
    /// The id of a port, for each time since the last reading that its link was seen to go down.
    downs: Vec<String>,
    /// The ids of the ports that are at a standstill.
    stalls: Vec<(String, Stall)>,
    drift: HashSet<u64>,
    /// The last change that needs no event, once the journal has been read.
    last_change: Option<u64>,
}

impl News {
    pub fn add(&mut self, what: Happening, time: Timestamp, device: Option<&str>) {
        if self.waiting.len() == MOST_WAITING {
            self.waiting.pop_front();
        }
        self.waiting.push_back(what.at(time, device));
    }

    pub fn of_links(&mut self, links: BTreeMap<String, Link>, time: Timestamp) {
        for (id, link) in links {
            let (name, speed_mbps) = (Some(&*link.name), link.speed_mbps);
            match self.links.get(&id) {
                Some(old) if old.is_up && !link.is_up => {
                    self.downs.push(id.clone());
                    self.add(Happening::LinkDown, time, name);
                }
                Some(old) if link.is_up && (!old.is_up || old.speed_mbps != speed_mbps) => {
                    self.add(Happening::LinkUp { speed_mbps }, time, name);
                }
                _ => {}
            }
            self.links.insert(id, link);
        }
    }

    pub fn of_drift(&mut self, mut steps: Vec<Step>, time: Timestamp) {
        let known = std::mem::replace(&mut self.drift, steps.iter().map(digest).collect());
        steps.retain(|step| !known.contains(&digest(step)));
        if !steps.is_empty() {
            let more = steps.len().saturating_sub(MOST_STEPS);
            steps.truncate(MOST_STEPS);
            steps.shrink_to_fit();
            self.add(Happening::Drifted { steps, more }, time, None);
        } else if self.drift.is_empty() && !known.is_empty() {
            self.add(Happening::DriftEnded, time, None);
        }
    }

    /// The reconciler reports a journal that cannot be read.
    pub fn of_changes(&mut self, host: &Host) {
        let journal = Journal::new(host.store());
        let Ok(changes) = journal.history() else {
            return;
        };
        let mut newest_first = changes.rev().flatten().filter(|change| {
            use ChangeState::*;
            !matches!(change.state, Running | Pending | Undoing)
        });
        let Some(last) = self.last_change else {
            return self.last_change = Some(newest_first.next().map_or(0, |change| change.id));
        };
        for change in newest_first.take_while(|change| change.id > last) {
            self.last_change = self.last_change.max(Some(change.id));
            let what = Happening::Changed {
                id: change.id,
                description: change.description(),
                who: change.who,
                state: change.state,
            };
            self.add(what, change.time, None);
        }
    }

    pub fn of_ports(&mut self, before: &Counters, after: &Counters, time: Timestamp) {
        fn ports(reading: &Counters) -> impl Iterator<Item = &Device> {
            let devices = reading.devices.iter().map(|totals| &totals.device);
            devices.filter(|device| device.scope == Scope::Port)
        }
        for old in ports(before).filter(|old| ports(after).all(|new| new.id != old.id)) {
            self.links.remove(&old.id);
            self.stalls.retain(|(id, _)| *id != old.id);
            self.add(Happening::Vanished, time, Some(&old.name));
        }
        for new in ports(after) {
            let what = match ports(before).find(|old| old.id == new.id) {
                None => Happening::Appeared,
                Some(old) if old.name == new.name => continue,
                Some(old) => Happening::Renamed {
                    from: old.name.clone(),
                },
            };
            self.add(what, time, Some(&new.name));
        }
    }

    pub fn of_counters(&mut self, interval: &Interval, time: Timestamp) {
        let downs = std::mem::take(&mut self.downs);
        for moved in &interval.devices {
            let Device {
                id, name, scope, ..
            } = &moved.device;
            let is_reset = moved
                .unknown
                .values()
                .any(|why| *why == Doubt::Reset.word());
            if is_reset && *scope == Scope::Port {
                self.add(Happening::Reset, time, Some(name));
            }
            let seen = downs.iter().filter(|down| *down == id).count() as u64;
            let times = (moved.get(LINK_DOWNS.name).unwrap_or(0)).saturating_sub(seen);
            if times > 0 {
                self.add(Happening::LinkFlapped { times }, time, Some(name));
            }
            // A port that could not be read has not recovered.
            for side in Stall::ALL.into_iter().filter(|_| !moved.moved.is_empty()) {
                let place = (self.stalls.iter()).position(|it| it.0 == *id && it.1 == side);
                let what = match (place, moved.is_stalled(side)) {
                    (None, true) => {
                        self.stalls.push((id.clone(), side));
                        Happening::Stalled { side }
                    }
                    (Some(place), false) => {
                        self.stalls.swap_remove(place);
                        Happening::Recovered { side }
                    }
                    _ => continue,
                };
                tracing::warn!("{name}: {what}");
                self.add(what, time, Some(name));
            }
        }
    }
}
