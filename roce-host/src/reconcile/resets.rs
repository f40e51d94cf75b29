//! Brings the saved settings back to the devices that have lost them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::SETTLE;
use super::drift::{deliberate, reaches};
use super::journal::journal;
use super::present::Present;
use super::record::{self, Lives};
use crate::{Device, Error, Goal, Host, Note, NoteKind, Options, Plan, Result, Selection};

/// The milliseconds between passes, which span half a minute. What is wrong then shows as drift.
const GAPS: [u64; 7] = [200, 400, 800, 800, 4000, 8000, 16000];
/// A device appears before all of its files do, so even a clean pass is not the last.
const FEWEST_PASSES: usize = 5;
/// A profile picks ports by the names that udev gives, and a rename fails a change half way.
const WAIT_FOR_NAMES: Duration = Duration::from_secs(10);

/// Whether a note says that saved settings are not known to hold.
pub fn is_gap(note: &Note) -> bool {
    matches!(note.kind, NoteKind::Refused | NoteKind::Unknown)
}

/// How a pass ended for one device.
#[derive(Clone, Copy, PartialEq)]
enum End {
    Clean,
    /// Something was refused or out of reach.
    Short,
    Failed,
    /// Nothing is saved for it, or a person has changed it since.
    Over,
}

/// A device that was reset, and has more passes to come.
struct Fresh {
    /// What selects it; nothing for the host.
    function: Option<String>,
    is_rdma: bool,
    found_at: Instant,
    due: Instant,
    passes: usize,
    last: Option<End>,
    /// The latest change that anyone had asked for at its first pass.
    since: u64,
}

#[derive(Default)]
pub struct Resets {
    /// The record, once it is loaded.
    recorded: Option<Lives>,
    /// By each device's id.
    fresh: BTreeMap<String, Fresh>,
    /// The lives that `fresh` is up to date with.
    surveyed: Lives,
}

impl Resets {
    pub fn due(&self) -> Option<Instant> {
        self.fresh.values().map(|fresh| fresh.due).min()
    }

    /// Whether a device still waits for its settings.
    pub fn is_unfinished(&self) -> bool {
        (self.fresh.values()).any(|fresh| fresh.last != Some(End::Clean))
    }

    /// Whether a device has not had its first pass.
    pub fn has_newcomers(&self) -> bool {
        self.fresh.values().any(|fresh| fresh.passes == 0)
    }

    /// Finds the resets, after devices have come, gone or been renamed.
    pub fn survey(&mut self, host: &Host, present: &Present, now: Instant) {
        if self.recorded.is_none() {
            self.surveyed = record::load(host, present);
            self.recorded = Some(self.surveyed.clone());
        }
        self.fresh.retain(|id, _| present.lives.contains_key(id));
        // What failed before may work now.
        for fresh in self.fresh.values_mut() {
            if fresh.last != Some(End::Clean) {
                fresh.due = now;
            }
        }
        let rdma: BTreeSet<_> = present.rdma.iter().map(|rdma| &rdma.id).collect();
        let devices = present.devices();
        let devices = devices.map(|device| (device.id.clone(), Some(present.function(device))));
        for (id, function) in devices.chain([(Device::host().id, None)]) {
            if !(self.surveyed.get(&id)).is_some_and(|old| present.lives[&id].continues(old)) {
                let fresh = Fresh {
                    function: function.map(Into::into),
                    is_rdma: rdma.contains(&id),
                    found_at: now,
                    due: now,
                    passes: 0,
                    last: None,
                    since: 0,
                };
                self.fresh.insert(id, fresh);
            }
        }
        self.surveyed = present.lives.clone();
    }

    /// Makes the passes that are due. `None` if they had nothing to write or to report.
    pub fn serve(
        &mut self,
        host: &Host,
        present: &Present,
        options: &Options,
        clock: &dyn Fn() -> Instant,
    ) -> Option<Result<()>> {
        let mut outcome: Option<Result<()>> = None;
        for ids in self.batches(host, present, clock()) {
            if let Some(this) = self.pass(host, present, &ids, options, clock).transpose() {
                outcome = Some(outcome.unwrap_or(Ok(())).and(this));
            }
        }
        let mut served = self.surveyed.clone();
        served.retain(|id, _| (self.fresh.get(id)).is_none_or(|it| it.last == Some(End::Clean)));
        if self.recorded.as_ref() != Some(&served) {
            record::save(host, &served);
            self.recorded = Some(served);
        }
        outcome
    }

    /// The ids that are due, all together at first. After a failure each function goes alone, so
    /// that one bad card spoils no other, and the host goes last.
    fn batches(&mut self, host: &Host, present: &Present, now: Instant) -> Vec<Vec<String>> {
        if self.due().is_none_or(|due| due > now) {
            return Vec::new();
        }
        let unnamed = present.unnamed(host);
        let ports = self
            .fresh
            .values()
            .filter(|fresh| !fresh.is_rdma && fresh.due <= now);
        let ports: BTreeSet<_> = ports.filter_map(|fresh| fresh.function.clone()).collect();
        let mut batches: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (id, fresh) in self.fresh.iter_mut().filter(|(_, fresh)| fresh.due <= now) {
            let function = fresh.function.as_deref();
            let waits = function.map_or(!unnamed.is_empty(), |pci| unnamed.contains(pci));
            if waits && now < fresh.found_at + WAIT_FOR_NAMES {
                fresh.due = now + SETTLE;
                continue;
            }
            let alone = (fresh.last == Some(End::Failed)).then_some((function.is_none(), function));
            // An RDMA device that was reset by itself is no reason to touch its port.
            let is_marking = fresh.is_rdma && !function.is_some_and(|pci| ports.contains(pci));
            batches
                .entry((alone, is_marking))
                .or_default()
                .push(id.clone());
        }
        batches.into_values().collect()
    }

    fn selection(&self, ids: &[String]) -> Selection {
        let functions = ids.iter().map(|id| self.fresh[id].function.as_deref());
        Selection::of(
            functions
                .collect::<Option<BTreeSet<_>>>()
                .unwrap_or_default(),
        )
    }

    fn pass(
        &mut self,
        host: &Host,
        present: &Present,
        ids: &[String],
        options: &Options,
        clock: &dyn Fn() -> Instant,
    ) -> Result<Option<()>> {
        let attempt = self.attempt(host, ids, options);
        let is_clean = |attempt: &Attempt| !attempt.plan.notes.iter().any(is_gap);
        if !attempt.as_ref().is_ok_and(is_clean)
            && Present::find(host).is_ok_and(|now| now != *present)
        {
            // The devices moved under it. That is no fault, and the pass is still due.
            return Ok(None);
        }
        let Attempt {
            plan,
            wrote,
            spared,
        } = attempt.inspect_err(|_| {
            self.advance(host, ids, clock(), |_| End::Failed);
        })?;
        if !spared.is_empty() {
            // The others are still due.
            self.advance(host, &spared, clock(), |_| End::Over);
            return Ok(None);
        }
        let gaps: Vec<_> = plan.notes.iter().filter(|note| is_gap(note)).collect();
        let names: BTreeSet<_> = gaps.iter().flat_map(|note| &note.devices).collect();
        let whole = Device::host();
        let short: BTreeSet<_> = (present.devices().chain([&whole]))
            .filter(|it| {
                names.contains(&it.name) || it.bond.iter().any(|bond| names.contains(bond))
            })
            .map(|device| (device.id != whole.id).then(|| present.function(device)))
            .collect();
        self.advance(host, ids, clock(), |function| {
            match short.contains(&function) {
                true => End::Short,
                false if plan.devices.is_empty() => End::Over,
                false => End::Clean,
            }
        });
        match gaps.iter().find(|note| note.kind == NoteKind::Refused) {
            Some(note) => Err(Error::unsupported(note.to_string())),
            None => Ok(wrote.then_some(())),
        }
    }

    /// A first pass applies. A later one compares first, which takes no lock, and must not undo
    /// what someone has changed with `--once` meanwhile.
    fn attempt(&self, host: &Host, ids: &[String], options: &Options) -> Result<Attempt> {
        let selection = self.selection(ids);
        let goal = match ids.iter().all(|id| self.fresh[id].is_rdma) {
            true => Goal::SavedMarking,
            false => Goal::Saved,
        };
        let mut later = ids.to_vec();
        later.retain(|id| self.fresh[id].passes > 0);
        if let Some(since) = later.iter().map(|id| self.fresh[id].since).min() {
            let plan = host.diff(goal, &selection)?;
            let held = deliberate(host, &plan.steps, since)?;
            let has_run = |id| matches!(self.fresh[id].last, Some(End::Clean | End::Short));
            let mut spared = Vec::new();
            if !held.is_empty() {
                let topology = host.topology()?;
                let is_held = |id: &String| {
                    reaches(&topology, &self.selection(std::slice::from_ref(id)), &held)
                };
                spared.extend(later.into_iter().filter(is_held));
            }
            if !spared.is_empty() || (plan.is_empty() && ids.iter().all(has_run)) {
                return Ok(Attempt {
                    plan,
                    wrote: false,
                    spared,
                });
            }
        }
        let outcome = host.apply(goal, &selection, options)?;
        Ok(Attempt {
            plan: outcome.plan,
            wrote: outcome.changed,
            spared: Vec::new(),
        })
    }

    fn advance(
        &mut self,
        host: &Host,
        ids: &[String],
        now: Instant,
        end: impl Fn(Option<&str>) -> End,
    ) {
        let is_first = ids.iter().any(|id| self.fresh[id].passes == 0);
        let latest = is_first.then(|| journal(host).latest().ok()?);
        let latest = latest.flatten().map_or(0, |change| change.id);
        for id in ids {
            let Some(mut fresh) = self.fresh.remove(id) else {
                continue;
            };
            if fresh.passes == 0 {
                fresh.since = latest;
            }
            let (end, gap) = (end(fresh.function.as_deref()), GAPS.get(fresh.passes));
            fresh.passes += 1;
            let is_over = end == End::Over || (end == End::Clean && fresh.passes >= FEWEST_PASSES);
            if let Some(&gap) = gap.filter(|_| !is_over) {
                (fresh.last, fresh.due) = (Some(end), now + Duration::from_millis(gap));
                self.fresh.insert(id.clone(), fresh);
            }
        }
    }
}

struct Attempt {
    plan: Plan,
    wrote: bool,
    /// The ids that get no more passes. Unless there are none, nothing was tried.
    spared: Vec<String>,
}
