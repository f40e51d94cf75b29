//! The model: for each change, its state and what its undo owes.

use std::collections::{BTreeMap, BTreeSet};

use roce_host::ChangeState::{self, *};

use crate::Verdict;
use crate::keys::{
    self, HOST, Key, Keys, SAVED, are_neighbours, differences, is_derived, is_firmwares,
    is_in_a_file, named,
};
use crate::profiles::Profiles;
use crate::rig::{Moment, Rig};
use crate::trace::Phase;
use crate::words::Words;

#[derive(Default)]
pub struct Entry {
    pub state: ChangeState,
    pub is_reapply: bool,
    pub is_expired: bool,
    /// What it asked for.
    pub wish: Keys,
    /// The keys that its plan listed.
    pub listed: BTreeSet<Key>,
    /// What it asked to have saved. `None` under `--once`.
    pub to_save: Option<Profiles>,
    /// The keys that it altered, with their earlier values.
    pub owed: Keys,
    /// What its undo may write as well, because it was stopped before it knew what it had altered.
    pub doubtful: Keys,
    /// The earlier values of all that it ever altered in files.
    pub files: Keys,
    /// The host as it left it.
    pub after: Keys,
    /// The versions of `saved.json` before and after it, if it saved anything.
    pub saved: Option<[String; 2]>,
    /// The VFs that have come since.
    pub newcomers: BTreeSet<String>,
    /// Whether the cards have been reset since.
    pub is_from_earlier_boot: bool,
    /// Whether its undo left nothing but links.
    pub lacks_only_links: bool,
    /// The links that its undo left down.
    pub lost_links: BTreeSet<String>,
}

#[derive(Default)]
pub struct Ledger {
    pub entries: BTreeMap<u64, Entry>,
    /// The devices that were reapplied since the boot, each as its first reapply found it.
    pub reapplied: Keys,
    /// The keys that those reapplies asked for.
    pub reapplied_keys: BTreeSet<Key>,
    /// What each version of `saved.json` has to mean, worked out by the request that wrote it. An undo
    /// owes the earlier version like any other value, and so brings back the earlier profiles.
    pub versions: BTreeMap<String, Profiles>,
    /// The profile in `/etc`.
    pub baked: Option<Words>,
}

impl Entry {
    pub fn is_open(&self) -> bool {
        matches!(self.state, Running | Pending | Undoing)
    }

    /// Whether it waits for a confirmation that can still come.
    pub fn is_waiting(&self) -> bool {
        self.state == Pending && !self.is_expired && !self.is_from_earlier_boot
    }

    /// Whether all that its undo left has come back.
    pub fn is_resolved(&self, now: &Moment) -> bool {
        let mut owed = self.owed.iter();
        owed.all(|(key, value)| now.keys[key] == *value || is_firmwares(&now.keys, key))
            && self.lost_links.is_disjoint(&now.links.down)
    }

    /// Notes what happened between two moments as this change's doing.
    pub fn owe(&mut self, start: &Moment, end: &Moment) {
        for key in differences(&start.keys, &end.keys) {
            let earlier = start.keys[&key].clone();
            if is_in_a_file(&key) {
                self.files.entry(key.clone()).or_insert(earlier.clone());
            }
            self.owed.entry(key).or_insert(earlier);
        }
        let versions = [start, end].map(|moment| moment.version().clone());
        if versions[0] != versions[1] && self.state != Undoing {
            self.saved = Some(versions);
        }
    }

    /// A phase was stopped, so all that it listed and all beside that may have been written.
    pub fn doubt(&mut self, start: &Keys, listed: &BTreeSet<Key>) {
        let near = start
            .iter()
            .filter(|(key, _)| listed.iter().any(|other| are_neighbours(key, other)));
        for (key, value) in near {
            self.doubtful.entry(key.clone()).or_insert(value.clone());
        }
    }
}

impl Ledger {
    pub fn saved(&self, moment: &Moment) -> &Profiles {
        &self.versions[moment.version()]
    }

    /// What a host with these saved profiles follows.
    pub fn values(&self, rig: &Rig, saved: &Profiles) -> Keys {
        saved.over(rig, &self.baked).values(rig)
    }

    pub fn open(&self) -> Option<(u64, &Entry)> {
        let open = self.entries.iter().find(|(_, entry)| entry.is_open());
        open.map(|(&id, entry)| (id, entry))
    }

    /// The change that `rollback` has to take, or `None` if it has to refuse.
    pub fn due_for_rollback(&self, named: Option<u64>) -> Option<u64> {
        let is_named = |id: u64| named.is_none_or(|named| named == id);
        if let Some((id, _)) = self.open() {
            return is_named(id).then_some(id);
        }
        if named
            .and_then(|id| self.entries.get(&id))
            .is_some_and(|entry| entry.state == Incomplete)
        {
            return named;
        }
        let (&id, _) = self
            .entries
            .iter()
            .rev()
            .find(|&(&id, entry)| match entry.state {
                Done => !entry.is_reapply,
                Incomplete => is_named(id) || !entry.lacks_only_links,
                _ => false,
            })?;
        is_named(id).then_some(id)
    }

    pub fn reboot(&mut self) {
        self.reapplied.clear();
        self.reapplied_keys.clear();
        for entry in self.entries.values_mut() {
            entry.is_from_earlier_boot = true;
            entry.lost_links.clear();
            entry.owed.retain(|key, _| is_in_a_file(key));
            entry.doubtful.retain(|key, _| is_in_a_file(key));
        }
    }

    /// What the disk did not take of the journal is lost at a reboot, so an undo may be made again.
    pub fn fall_back_to_the_disk(&mut self, rig: &Rig) {
        for change in rig.host.history().unwrap().into_iter().map(Result::unwrap) {
            let entry = self.entries.get_mut(&change.id).unwrap();
            if entry.state != change.state {
                entry.state = change.state;
                entry.doubtful.extend(entry.files.clone());
            }
        }
    }

    /// "If the change was saved and has been reapplied, its keys go to what was saved before it, or
    /// else to what the cards booted with."
    pub fn begin_undo(&mut self, rig: &Rig, id: u64, original: &Keys) {
        let saved = self.entries.get(&id).and_then(|entry| entry.saved.as_ref());
        let saved = saved.map(|both| both.each_ref().map(|v| self.values(rig, &self.versions[v])));
        let entry = self.entries.entry(id).or_default();
        let has_only_saved = entry.owed.keys().all(|key| key.1 == SAVED);
        if let Some([before, after]) = &saved
            && (entry.is_from_earlier_boot || !entry.newcomers.is_empty())
            && entry.state == Done
        {
            for key in differences(before, after) {
                let is_reapplied = self.reapplied.contains_key(&key)
                    && !rig.lacks(&key)
                    && (entry.is_from_earlier_boot || entry.newcomers.contains(&key.0));
                let earlier = before.get(&key).or(self.reapplied.get(&key));
                if let Some(earlier) = earlier.filter(|_| is_reapplied && !is_in_a_file(&key)) {
                    // Of a key that no reapply has read, only `original` may tell.
                    if !before.contains_key(&key) && !self.reapplied_keys.contains(&key) {
                        let value = original.get(&key).cloned();
                        entry.doubtful.extend(value.map(|it| (key.clone(), it)));
                    }
                    entry.owed.insert(key, earlier.clone());
                }
            }
            entry.after.clear();
        }
        if let Some([before, after]) = &saved
            && has_only_saved
        {
            // A `forget` that came before this boot's reapply has kept that from setting its keys.
            let forgotten = differences(before, after)
                .into_iter()
                .filter(|key| self.reapplied.contains_key(key));
            entry
                .doubtful
                .extend(forgotten.filter_map(|key| Some((key.clone(), before.get(&key)?.clone()))));
        }
        entry.is_from_earlier_boot = false;
        entry.state = Undoing;
    }

    /// An undo keeps what later reapplies have learnt of the host and of the profile in `/etc`, so it
    /// owes the earlier profiles, in a version of its own. Tells whether there was any such news.
    pub fn keep_baked(&mut self, id: u64, start: &Moment, end: &Moment) -> bool {
        let (entry, key) = (self.entries.get_mut(&id).unwrap(), keys::key(HOST, SAVED));
        let (from, to) = (start.version(), end.version());
        if let Some([before, after]) = &entry.saved
            && entry.owed.contains_key(&key)
            && ![before, after, to].contains(&from)
        {
            let mut back = self.versions[before].clone();
            if self.versions[from].baked != self.versions[after].baked {
                back.bake(&self.versions[from].baked);
            }
            self.versions.insert(to.clone(), back);
            entry.owed.insert(key, to.clone());
            return true;
        }
        false
    }

    /// An undo has put back what its change altered and nothing else, or has listed it as left.
    pub fn end_undo(&mut self, rig: &Rig, id: u64, phase: &Phase, is_troubled: bool) -> Verdict {
        let entry = self.entries.get_mut(&id).unwrap();
        let (start, end) = (&phase.start.keys, &phase.end.keys);
        let mut still_owed = Keys::new();
        for left in &phase.left {
            let key = named(&left.device, &left.key);
            let is_true = match left.key.as_str() {
                "link" => phase.end.links.down.contains(&left.device),
                SAVED => entry.owed.get(&key).is_some_and(|owed| *owed != end[&key]),
                _ => end.get(&key) != Some(&left.wanted.to_string()),
            };
            require!(is_true, "falsely listed as left: {left}");
            if let Some(now) = start.get(&key) {
                let wanted = entry
                    .owed
                    .get(&key)
                    .or(entry.doubtful.get(&key))
                    .unwrap_or(now);
                still_owed.insert(key, wanted.clone());
            }
        }
        let is_quiet = |key: &Key| {
            start
                .iter()
                .all(|(other, value)| other.0 != key.0 || entry.after.get(other) == Some(value))
        };
        for (key, now) in end {
            let wanted = entry.owed.get(key).unwrap_or(&start[key]);
            if now == wanted || entry.doubtful.get(key) == Some(now) {
                continue;
            }
            if still_owed.contains_key(key) {
                require!(
                    is_troubled
                        || rig.is_locked_down()
                        || !phase.start.links.down.is_empty()
                        || !is_quiet(key),
                    "left for no reason: {key:?} is {now}, not {wanted}"
                );
                continue;
            }
            let is_hidden = is_derived(key) || rig.hides(key);
            let is_left_to_software = key.1.starts_with("buffer.")
                && still_owed
                    .get(&keys::key(&key.0, "buffer.owner"))
                    .is_some_and(|owner| owner == "firmware");
            let is_excused = is_firmwares(end, key)
                || is_left_to_software
                || (is_hidden
                    && (!is_quiet(key) || still_owed.keys().any(|left| are_neighbours(key, left))))
                || (!entry.owed.contains_key(key) && phase.is_consequence(rig, key));
            let broken = if entry.owed.contains_key(key) {
                "not put back"
            } else {
                "an undo wrote what is not its own"
            };
            require!(
                is_excused,
                "{broken}: {key:?} is {now}, not {wanted}, after the undo of change {id}"
            );
        }
        for port in phase.end.links.down.difference(&phase.start.links.down) {
            let is_listed = phase
                .left
                .iter()
                .any(|left| left.device == *port && left.key == "link");
            require!(is_listed, "a lost link is not listed: {port}");
        }
        entry.state = if phase.left.is_empty() {
            Undone
        } else {
            Incomplete
        };
        let links = phase.left.iter().filter(|left| left.key == "link");
        entry.lost_links = links.map(|left| left.device.clone()).collect();
        entry.lacks_only_links = entry.lost_links.len() == phase.left.len();
        entry
            .doubtful
            .retain(|key, _| still_owed.keys().any(|left| are_neighbours(key, left)));
        entry.owed = still_owed;
        entry.after.clear();
        Ok(())
    }

    /// "Saved settings that cannot be written are listed as left, and the next change writes them first."
    pub fn pay_saved(&mut self, now: &Keys) -> bool {
        let (saved, mut is_paid) = (keys::key(HOST, SAVED), false);
        for entry in self.entries.values_mut() {
            if entry.state == Incomplete && entry.owed.get(&saved) == now.get(&saved) {
                entry.owed.remove(&saved);
                entry.lacks_only_links = entry.owed.is_empty();
                is_paid = true;
            }
        }
        is_paid
    }

    /// "Once that change is done, the old undo never touches the key again."
    /// A request with nothing to write that was killed may or may not have come that far.
    pub fn take_over(&mut self, rig: &Rig, wish: &Keys, is_sure: bool) {
        let shown = shown_as_left(rig);
        let is_taken = |key: &Key| is_sure && wish.contains_key(key);
        for (&id, entry) in self
            .entries
            .iter_mut()
            .filter(|(_, entry)| entry.state == Incomplete)
        {
            // A request also settles what has to be written together with its keys.
            let is_settled = |key: &Key| {
                let is_near = wish.keys().any(|other| are_neighbours(key, other));
                is_near && !shown.contains(&(id, key.clone()))
            };
            entry
                .owed
                .retain(|key, _| !is_taken(key) && !is_settled(key));
            entry.doubtful.retain(|key, _| !is_taken(key));
            entry.lacks_only_links = entry.owed.is_empty();
        }
    }

    /// `Host::incomplete` shows what is left until it is resolved, and nothing else.
    pub fn check_left(&self, rig: &Rig, now: &Keys) -> Verdict {
        let shown = shown_as_left(rig);
        for (&id, entry) in self
            .entries
            .iter()
            .filter(|(_, entry)| entry.state == Incomplete)
        {
            for (key, wanted) in &entry.owed {
                // The driver lists entries only under DSCP trust, which may be someone else's by now.
                let is_moot = key.1 == "driver_dscp_table"
                    && keys::has(now, &key.0, "trust", "pcp") != (wanted == "none")
                    && !entry.owed.contains_key(&keys::key(&key.0, "trust"));
                require!(
                    now[key] == *wanted
                        || is_moot
                        || is_firmwares(now, key)
                        || shown.contains(&(id, key.clone())),
                    "left, and not shown: {key:?} of change {id}"
                );
            }
        }
        for (id, key) in shown.iter().filter(|(_, key)| now.contains_key(key)) {
            // What the driver derives from a key that is owed has to go back with it.
            let is_for = |owed: &Key| owed == key || (is_derived(key) && are_neighbours(key, owed));
            let is_owed = self
                .entries
                .get(id)
                .is_some_and(|entry| entry.owed.keys().any(is_for));
            require!(is_owed, "shown, and not left: {key:?} of change {id}");
        }
        Ok(())
    }
}

fn shown_as_left(rig: &Rig) -> BTreeSet<(u64, Key)> {
    let changes = rig.host.incomplete().unwrap();
    let left = changes.iter().flat_map(|change| {
        change
            .left
            .iter()
            .map(|left| (change.id, named(&left.device, &left.key)))
    });
    left.collect()
}
