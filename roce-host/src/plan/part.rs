//! One device's share of a plan.

use std::collections::BTreeSet;

use super::Step;
use crate::access::{Area, Io};
use crate::settings::{self, Edit, GROUPS, Group, Need, Shortfall, is_compared};
use crate::{Detail, Leftover, Record, Scope, Values, keys};

#[derive(Default)]
pub(crate) struct Part {
    pub current: Record,
    pub wanted: Values,
    /// What was asked for too, and holds without being written.
    pub met: Values,
    /// What an undo wanted too, and had to give up on.
    pub skipped: Vec<Leftover>,
    /// The wanted keys that nobody asked for, and that are only to keep their values.
    pub kept: BTreeSet<String>,
    /// The wanted keys that only follow from others.
    pub derived: BTreeSet<String>,
    /// A key of each group that a write through the card's other port has set for this one.
    pub shared: Vec<&'static str>,
    /// Whether its plan already knew of a [`Part::shortfall`].
    pub is_short: bool,
}

impl Part {
    pub fn with_edit<T>(&self, action: impl FnOnce(&Edit) -> T) -> T {
        let mut new = self.current.settings.clone();
        new.extend(self.wanted.clone());
        action(&Edit {
            old: &self.current.settings,
            new: &new,
            wanted: &self.wanted,
        })
    }

    /// Also wants what follows in `group` from the wanted values.
    pub fn derive(&mut self, group: &Group) {
        for (key, value) in self.with_edit(group.derive) {
            if !self.wanted.contains_key(&key) || self.derived.contains(&key) {
                self.derived.insert(key.clone());
                self.wanted.insert(key, value);
            }
        }
    }

    /// The headroom that is missing once it is written, unless the thresholds are recorded ones.
    pub fn shortfall(&self) -> Option<Shortfall> {
        let is_asked = |key: &String| settings::is_tied(key) && !self.kept.contains(key);
        let is_recorded = self.asked().contains_key(keys::BUFFER_THRESHOLDS.name());
        let short = self.with_edit(|edit| Shortfall::of(edit.new));
        short.filter(|_| !is_recorded && self.wanted.keys().any(is_asked))
    }

    /// The wanted keys that do not have their values.
    pub fn differences(&self) -> impl Iterator<Item = &String> {
        let differs = |key: &&String| {
            self.current.settings.get(*key) != self.wanted.get(*key) && is_compared(key)
        };
        self.wanted.keys().filter(differs)
    }

    /// A step for each of those, bookkeeping included.
    pub fn steps(&self) -> Vec<Step> {
        let mut keys: Vec<_> = self.differences().collect();
        keys.sort_by_key(|key| settings::order(key));
        let step = |key: &String| {
            let (old, new) = (&self.current.settings[key], &self.wanted[key]);
            Step::new(&self.current.device.name, key, old.clone(), new.clone())
        };
        let mut steps: Vec<_> = keys.into_iter().map(step).collect();
        if steps.is_empty() {
            return steps;
        }
        // A group is one write, so its first step stands for the interruption.
        self.with_edit(|edit| {
            for group in GROUPS
                .iter()
                .filter(|group| (group.interrupts)(&self.current, edit))
            {
                if let Some(first) = steps.iter_mut().find(|step| group.has(&step.key)) {
                    (first.drops_link, first.is_brief) = (true, true);
                }
            }
        });
        steps
    }

    /// All that the device is asked to have, which ends what earlier requests said of those keys.
    pub fn asked(&self) -> Values {
        let mut asked = self.wanted.clone();
        asked.retain(|key, _| !self.derived.contains(key));
        asked.into_iter().chain(self.met.clone()).collect()
    }

    pub fn to_write(&self) -> Values {
        let keys = self.differences();
        keys.map(|key| (key.clone(), self.wanted[key].clone()))
            .collect()
    }

    /// Fails unless these of the wanted keys were last read with their values.
    pub fn reads_back(&self, among: impl Fn(&str) -> bool) -> Result<(), Detail> {
        // Once firmware negotiates, the switch's values may replace ours.
        let is_ours = |key: &str| !settings::is_negotiated(&self.current.settings, key);
        let Some(key) = self.differences().find(|key| among(key) && is_ours(key)) else {
            return Ok(());
        };
        let (wanted, found) = (&self.wanted[key], self.current.get(key));
        let cause = self.current.fault(key).cloned().unwrap_or_default();
        Err(cause
            .reworded(|_| format!("{key} was set to {wanted} but reads back as {found}"))
            .with_key(key))
    }

    /// What a failed write of `group` has left neither as it was `found` nor as it is wanted, and
    /// can be put back with no link drop.
    pub fn spoilt(&self, io: &mut Io, group: &Group, found: Values) -> Self {
        io.forget_all();
        let current = io.read_for(&self.wanted);
        let mut wanted = settings::savable(found);
        wanted.retain(|key, found| {
            let is_spoilt = |now| now != found && Some(now) != self.wanted.get(key);
            group.has(key)
                && current.settings.get(key).is_some_and(is_spoilt)
                && settings::find(key).is_some_and(|setting| !setting.drops_link)
        });
        Self {
            current,
            wanted,
            ..Part::default()
        }
    }

    pub fn read_again(&mut self, io: &mut Io) {
        self.current = io.read_for(&self.wanted);
    }

    /// Reads one group again, if the change's earlier writes can have reached it.
    pub fn catch_up(&mut self, io: &mut Io, group: &Group) {
        if group.scope == Scope::Rdma {
            return;
        }
        // They may have come through the port's other functions.
        if io.device.is_twin() || !io.device.twins.is_empty() {
            io.forget_all();
        }
        if group.may_be_shared {
            // Or through the card's other port, unseen by this one's session.
            let differs = |part: &Self| part.differences().any(|key| group.has(key));
            let differed = differs(self);
            io.forget(Area::Transport);
            self.refresh(io, group);
            if differed && !differs(self) {
                self.shared.push(group.settings[0].key);
            }
            return;
        }
        self.refresh(io, group);
        // The link can have come back at another speed, and a reapply have given up a key.
        if self.derived.iter().any(|key| group.has(key)) && self.current.check_faults(group).is_ok()
        {
            self.derive(group);
        }
    }

    /// Reads one group again.
    pub fn refresh(&mut self, io: &mut Io, group: &Group) {
        self.current.forget(|key| group.has(key));
        (group.read)(io, &Need::For(&self.wanted), &mut self.current);
    }
}
