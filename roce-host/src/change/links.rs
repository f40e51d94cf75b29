//! Decides whether a link may drop, and waits for it to return.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Journal;
use crate::kernel::link::{Link, Readiness};
use crate::kernel::rdma;
use crate::model::Attempt;
use crate::plan::{Task, Work};
use crate::{Detail, Device, Leftover, Note, NoteKind, Plan, Topology, settings};

/// The kernel learns of a bounce from an event, so for this long its carrier may be old news.
pub const SETTLE: Duration = Duration::from_millis(300);

/// The links that were up before a bounce, until they are seen up again. Without this note in the
/// journal, a later process could not tell them from links that were down anyway.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OwedLinks {
    /// By the port's id.
    before: BTreeMap<String, Readiness>,
}

/// Every change and every undo asks it before dropping a link. It sees all of a bond's members,
/// whether or not the plan touches them.
pub struct LinkGuard<'a> {
    journal: &'a Journal<'a>,
    pub topology: Topology,
    pub owed: OwedLinks,
    /// By name: when each port was last told to bounce, and how many drops the kernel had seen by then.
    bounces: HashMap<String, (Instant, Option<u64>)>,
    /// The ports that did not return in time, and are not waited for again.
    given_up: HashSet<String>,
}

impl<'a> LinkGuard<'a> {
    pub fn new(journal: &'a Journal, topology: Topology, owed: OwedLinks) -> Self {
        let (bounces, given_up) = Default::default();
        Self {
            journal,
            topology,
            owed,
            bounces,
            given_up,
        }
    }

    fn link<'p>(&'p self, port: &'p Device) -> Link<'p> {
        Link {
            machine: self.journal.disk.machine,
            netdev: &port.name,
        }
    }

    fn is_below(&self, port: &Device, readiness: Readiness) -> bool {
        !self
            .link(port)
            .readiness()
            .is_ok_and(|now| now >= readiness)
    }

    fn partners<'p>(&'p self, port: &'p Device) -> impl Iterator<Item = &'p Device> {
        let port = self.whole(port);
        let others = (self.topology.bonded_with(port)).filter(|other| other.id != port.id);
        (others.flat_map(Device::functions)).filter(|function| function.bond.is_some())
    }

    /// The port that a function shows. Its link is that of all of its functions.
    fn whole<'p>(&'p self, function: &'p Device) -> &'p Device {
        self.topology.port_of(function).unwrap_or(function)
    }

    /// Refuses to bounce a working member of a bond while another is missing because of us.
    pub fn allows(&self, port: &Device) -> Result<(), Detail> {
        let mut down: Vec<_> = self.partners(port).collect();
        down.retain(|partner| self.is_below(partner, Readiness::Ready));
        if down.is_empty() || self.link(port).readiness()? == Readiness::Down {
            return Ok(());
        }
        let lost = |owed: &OwedLinks| {
            let is_lost = |port: &&&Device| {
                owed.before
                    .get(&port.id)
                    .is_some_and(|&was| self.is_below(port, was))
            };
            down.iter().find(is_lost).map(|port| &port.name)
        };
        let boot_id = self.journal.disk.machine.boot_id()?;
        let mut earlier = self.journal.history().into_iter().flatten().flatten();
        let blamed = lost(&self.owed)
            .map(|name| (name, "its own bounce".into()))
            .or_else(|| {
                earlier.find_map(|change| {
                    Some((
                        lost(&change.links).filter(|_| change.boot_id == boot_id)?,
                        change.title(),
                    ))
                })
            });
        blamed.map_or(Ok(()), |(name, cause)| {
            let bond = self.whole(port).bonds().next().map_or("", String::as_str);
            Err(format!("not bounced, because {name} has not come back from {cause}; bring that link up, or take it out of {bond}").into())
        })
    }

    /// The plan of `work`, with what each of its link drops will hit.
    pub fn announce(&self, work: &Work) -> Plan {
        let mut plan = work.summary();
        let census = LazyCell::new(|| rdma::Census::take(self.journal.disk.machine));
        for port in work.bounced() {
            let users = self.topology.rdma.iter().filter(|rdma| rdma.uses(port));
            let count = |user: &Device| census.live(&user.name, user.rdma_port.unwrap_or(1));
            let queue_pairs = users.map(count).sum();
            let drops = plan
                .steps
                .iter_mut()
                .filter(|step| step.drops_link && !step.is_brief && step.device == port.name);
            drops.for_each(|step| step.queue_pairs = queue_pairs);
            if let Err(why) = self.allows(port) {
                (plan.notes).push(Note::about(NoteKind::Refused, &port.name, None, &*why));
            } else {
                plan.notes.extend(self.warn_if_last(port));
            }
        }
        // The driver itself brings the carrier back, so a lost partner is no reason to refuse these.
        (plan.notes).extend(
            work.interrupted()
                .filter_map(|port| self.warn_if_last(port)),
        );
        plan
    }

    fn warn_if_last(&self, port: &Device) -> Option<Note> {
        let bond = port.bond.as_ref()?;
        let is_down = |port| self.is_below(port, Readiness::Ready);
        (!is_down(port) && self.partners(port).all(is_down)).then(|| {
            let warning = format!("no other member of {bond} is up, so the bond drops with it");
            Note::about(NoteKind::Advice, &port.name, None, warning)
        })
    }

    /// Owes the links that a stage interrupts, and returns them. One that an earlier bounce has
    /// left down is not among them, since it may need a later stage to come back.
    pub fn owe_interrupted(&mut self, stage: &[Task], work: &Work) -> Vec<Device> {
        let tasks = stage.iter().filter(|task| task.interrupts);
        let mut ports: Vec<_> = tasks.map(|task| work.device(task).clone()).collect();
        ports.retain(|port| !self.is_returning(port) && self.owe(port).is_ok());
        ports
    }

    /// Notes that a port's link has to be as ready after the change as it is now.
    pub fn owe(&mut self, port: &Device) -> Attempt {
        let now = self.link(port).readiness()?;
        if now > Readiness::Down {
            self.owed.before.entry(port.id.clone()).or_insert(now);
        }
        Ok(())
    }

    /// Splits a stage so that no two members of a bond are down together.
    pub fn waves(&self, stage: &[Task], work: &Work) -> Vec<Vec<Task>> {
        let member = |task: &Task| {
            Some(self.whole(work.device(task))).filter(|port| {
                (task.drops_link || task.interrupts) && port.bonds().next().is_some()
            })
        };
        let mut stage = stage.to_vec();
        // A member that is down goes first: the one that still works is bounced only once it is back.
        stage.sort_by_cached_key(|task| {
            !member(task).is_some_and(|port| self.is_below(port, Readiness::Ready))
        });
        let mut turns = HashMap::new();
        let mut waves: Vec<Vec<Task>> = Vec::new();
        for task in stage {
            let turn = |port: &Device| {
                *turns
                    .entry(port.bonds().next().cloned())
                    .and_modify(|turn| *turn += 1)
                    .or_insert(0)
            };
            let wave = member(&task).map_or(0, turn);
            waves.resize_with(waves.len().max(wave + 1), Vec::new);
            waves[wave].push(task);
        }
        waves
    }

    /// The other members of its bond, which a port has to wait for unless it is down itself.
    pub fn ahead_of(&self, port: &Device) -> Vec<Device> {
        let is_working = || !self.is_below(port, Readiness::Carrier);
        self.partners(port)
            .filter(|_| is_working())
            .cloned()
            .collect()
    }

    /// Runs the write that drops a port's link, if it may drop.
    pub fn bounce(&mut self, port: &Device, write: impl FnOnce() -> Attempt) -> Result<(), Detail> {
        self.allows(port)?;
        if !self.owed.before.contains_key(&port.id) {
            self.owe(port)?;
        }
        let drops_seen = self.link(port).drops_seen();
        write()?;
        (self.bounces).insert(port.name.clone(), (Instant::now(), drops_seen));
        Ok(())
    }

    pub fn has_bounced_for(&self, left: &Leftover) -> bool {
        self.bounces.contains_key(&left.device)
            && settings::find(&left.key).is_some_and(|setting| setting.drops_link)
    }

    /// Whether a link is worth waiting for: it was up, and has not been seen to go and come back.
    pub fn is_returning(&self, port: &Device) -> bool {
        let is_old_news = |&(since, drops_seen): &(Instant, Option<u64>)| {
            drops_seen.is_some()
                && since.elapsed() < SETTLE
                && self.link(port).drops_seen() == drops_seen
        };
        let was = self
            .owed
            .before
            .get(&port.id)
            .filter(|_| !self.given_up.contains(&port.id));
        was.is_some_and(|&was| {
            self.bounces.get(&port.name).is_some_and(is_old_news) || self.is_below(port, was)
        })
    }

    pub fn give_up_on(&mut self, ports: &[Device]) {
        self.given_up
            .extend(ports.iter().map(|port| port.id.clone()));
    }

    /// The links that were up and are not.
    pub fn lost(&self) -> (OwedLinks, Vec<Leftover>) {
        let lost = self.topology.functions().filter_map(|port| {
            let was = *self.owed.before.get(&port.id)?;
            self.is_below(port, was)
                .then(|| ((port.id.clone(), was), Leftover::link(port)))
        });
        let (before, left) = lost.unzip();
        (OwedLinks { before }, left)
    }
}
