//! What an undo wants: the values that its change altered, and nothing else.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Mode, Part, Site, Targets, Work};
use crate::access::Session;
use crate::model::Failure;
use crate::profile::Wanted;
use crate::saved::{SavedChange, Stacks};
use crate::settings::{self, Undoing, comes_with, is_compared, shares_group};
use crate::store::Booted;
use crate::{
    Detail, Device, Leftover, Note, NoteKind, Record, Scope, Selection, Step, Topology, Values,
};

/// What a change has altered on one device, and so may put back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    /// The values to go back to, and those that stood beside them.
    #[serde(flatten)]
    pub before: Record,
    /// The keys, each with the value that the change meant to leave.
    #[serde(default)]
    altered: Values,
    /// The values as the change left them, if it came to read them back.
    #[serde(default)]
    left_as: Values,
}

impl Claim {
    /// Until the change has been read back, it also claims what its writes can disturb in passing.
    fn new(before: Record, written: Values) -> Self {
        let mut altered = settings::disturbed(&before.settings, &written);
        altered.extend(written);
        Self {
            before,
            altered,
            left_as: Values::new(),
        }
    }

    pub fn of(part: &Part) -> Self {
        let before = Record::new(&part.current.device, part.current.settings.clone());
        Self::new(before, part.to_write())
    }

    pub fn is_empty(&self) -> bool {
        self.altered.is_empty()
    }

    pub(super) fn note(&self, booted: &mut Booted, change: u64, is_reapply: bool) {
        booted.note_seen(&self.before, change);
        if is_reapply {
            booted.note_reapplied(&self.before, &self.altered, change);
        }
    }

    pub fn all_hold(
        claims: &[Self],
        session: &mut Session,
        topology: &Topology,
        steps: &[Step],
    ) -> Result<(), Detail> {
        (claims.iter()).try_for_each(|claim| claim.holds(session, topology, steps))
    }

    /// Fails if the device no longer has what the change's steps gave it.
    fn holds(
        &self,
        session: &mut Session,
        topology: &Topology,
        steps: &[Step],
    ) -> Result<(), Detail> {
        let (then, host) = (&self.before.device, Device::host());
        let mut devices = [&host]
            .into_iter()
            .chain(topology.functions())
            .chain(&topology.rdma);
        let device = devices
            .find(|now| now.id == then.id)
            .ok_or_else(|| Detail::on(then, "it is gone"))?;
        let own = steps
            .iter()
            .filter(|step| step.device == then.name && step.is_public());
        let wanted: Values = own
            .map(|step| (step.key.clone(), step.new.clone()))
            .collect();
        let part = Part {
            current: session.io(device).read_for(&wanted),
            wanted,
            ..Part::default()
        };
        part.reads_back(|_| true)
            .map_err(|why| Detail::on(device, why))
    }

    /// The first release journalled no claims, but its steps tell them.
    pub fn upgrade(&mut self, steps: &[Step]) {
        let own = steps
            .iter()
            .filter(|step| step.device == self.before.device.name);
        let written = own.map(|step| (step.key.clone(), step.new.clone()));
        *self = Self::new(self.before.clone(), written.collect());
    }

    /// Gives up what a read after the last write shows to be as it was.
    pub fn narrow(&mut self, now: &Record) {
        let before = &self.before;
        if now.device.id == before.device.id {
            self.left_as = settings::savable(now.settings.clone());
            // What was handed to firmware can change at any time.
            let [owned, still_owned] =
                [before, now].map(|record| settings::hosts_own(record.settings.clone()));
            (self.altered).retain(|key, _| {
                !is_compared(key)
                    || now.settings.get(key) != before.settings.get(key)
                    || (owned.contains_key(key) && !still_owned.contains_key(key))
            });
        }
    }

    /// Keeps some keys, and the bookkeeping that goes with them. `false` if none is left.
    fn retain(&mut self, keeps: impl Fn(&str) -> bool) -> bool {
        let mut kept = self.altered.clone();
        kept.retain(|key, _| is_compared(key) && keeps(key));
        let goes_with = |key: &str| {
            settings::is_bookkeeping(key) && (!is_compared(key) || shares_group(key, &kept))
        };
        (self.altered).retain(|key, _| !kept.is_empty() && (keeps(key) || goes_with(key)));
        !kept.is_empty()
    }

    pub fn keep_only(&mut self, left: &[Leftover]) -> bool {
        let name = self.before.device.name.clone();
        self.retain(|key| {
            left.iter()
                .any(|left| left.device == name && left.key == key)
        })
    }

    pub fn outlast_reboot(&mut self) -> bool {
        for values in [&mut self.altered, &mut self.left_as] {
            values.retain(|key, _| settings::outlasts_reboot(key));
        }
        self.retain(|_| true)
    }

    /// Gives up what a later request has `asked` of each device. `false` if that is nothing.
    pub fn release_all(
        claims: &mut Vec<Self>,
        asked: &BTreeMap<String, Values>,
        left: &mut Vec<Leftover>,
    ) -> bool {
        let unreleased = (claims.clone(), left.len());
        claims.retain_mut(|claim| {
            (asked.get(&claim.before.device.id)).is_none_or(|asked| claim.release(asked, left))
        });
        *claims != unreleased.0 || left.len() != unreleased.1
    }

    /// Gives up these keys, also in the list of what is left.
    fn release(&mut self, wanted: &Values, left: &mut Vec<Leftover>) -> bool {
        let is_taken = |key: &str| {
            wanted.contains_key(key)
                || (settings::is_bookkeeping(key) && is_compared(key) && shares_group(key, wanted))
        };
        left.retain(|left| left.device != self.before.device.name || !is_taken(&left.key));
        self.altered
            .retain(|key, _| !is_compared(key) || !is_taken(key));
        self.retain(|_| true)
    }

    fn out_of_reach(&self, why: &dyn std::fmt::Display) -> Vec<Leftover> {
        let mut values = settings::restorable(self.before.settings.clone());
        values.retain(|key, _| is_compared(key) && self.altered.contains_key(key));
        let left = |(key, wanted)| Leftover {
            device: self.before.device.name.clone(),
            key,
            wanted,
            found: "unknown".into(),
            why: Some(why.to_string()),
        };
        values.into_iter().map(left).collect()
    }

    /// What its undo wants of a device that reads as `now`. What that undo could disturb in
    /// passing has to keep its present value, which may be another tool's.
    fn wanted(&self, mut wanted: Values, now: &Values) -> Values {
        let mut written = wanted.clone();
        written.retain(|key, value| is_compared(key) && now.get(key) != Some(value));
        let mut disturbed = settings::disturbed(now, &written);
        settings::leave_to_firmware(&written, &mut disturbed);
        for (key, value) in disturbed {
            // Bookkeeping that the claim knows nothing of follows from what is written.
            let is_known = settings::is_public(&key) || self.before.settings.contains_key(&key);
            if is_known && is_compared(&key) && !settings::is_transient(&key) {
                wanted.entry(key).or_insert(value);
            }
        }
        let after = [&self.before.settings, now, &wanted].into_iter().flatten();
        let after = settings::restorable(
            after
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
        );
        let is_negotiated = |key: &str| {
            [now, &after]
                .iter()
                .all(|values| settings::is_negotiated(values, key))
        };
        wanted.retain(|key, _| after.contains_key(key) && !is_negotiated(key));
        wanted
    }

    /// Points out the values that the undo takes from whoever has set them since.
    fn changed_since(&self, part: &Part) -> Vec<Note> {
        let note = |(key, then): (&String, &crate::Value)| {
            let now = part.current.settings.get(key)?;
            let is_overwritten = self.altered.contains_key(key)
                && part.wanted.get(key) != Some(now)
                && settings::find(key)?.follows.is_none();
            let why = || {
                format!("the change had left it at {then}, and something else has altered it since")
            };
            (now != then && is_overwritten && self.before.settings.get(key) != Some(now)).then(
                || {
                    Note::about(
                        NoteKind::Advice,
                        &part.current.device.name,
                        Some(key),
                        why(),
                    )
                },
            )
        };
        self.left_as.iter().filter_map(note).collect()
    }

    /// Becomes the claim of the undo itself, which a crash or a second pass then completes.
    fn aim_at(&mut self, part: &Part) {
        let held = part
            .skipped
            .iter()
            .map(|left| (left.key.clone(), left.wanted.clone()));
        let wanted: Values = part.wanted.clone().into_iter().chain(held).collect();
        let so_far = |(key, value): (&String, &crate::Value)| {
            (key.clone(), self.altered.get(key).unwrap_or(value).clone())
        };
        self.altered = wanted.iter().map(so_far).collect();
        // From here on, the undo's own writes would pass for another tool's.
        let now = &part.current.settings;
        if part.differences().next().is_some() {
            self.left_as.retain(|key, then| now.get(key) != Some(then));
        } else {
            let earlier = std::mem::replace(&mut self.left_as, settings::savable(now.clone()));
            self.left_as.extend(earlier);
        }
        self.before.device = part.current.device.clone();
        self.before
            .settings
            .retain(|key, _| settings::is_public(key));
        self.before.settings.extend(wanted);
    }
}

/// A saved change is also in force on the devices that were reapplied after a reboot, or that came
/// later. Without it, each key would have the value that was saved before, or else the one that the
/// reapply found. `since` is the change's number, unless the host has rebooted.
pub(crate) fn claim_reapplied(
    claims: &mut Vec<Claim>,
    saved: &SavedChange,
    site: &Site,
    session: &mut Session,
    since: Option<u64>,
) -> crate::Result<()> {
    let booted = site.store.booted(&site.store.machine.boot_id()?)?;
    let [before, after] = [site.followed(&saved.before)?, site.followed(&saved.after)?];
    let [before, after] = [&before, &after].map(|saved| Stacks::new(saved, site.topology));
    let original = site.store.original().unwrap_or_default();
    for device in after.iter().flat_map(|(device, _)| device.functions()) {
        let is_claimed = |own: &Claim| own.before.device.id == device.id;
        let Some(reapplied) = booted.reapplied(device) else {
            continue;
        };
        // What the change could not reach: a whole device, or a key that a bond was hiding.
        let own = claims.iter().find(|own| is_claimed(own));
        let came_later = |key: &String| match (since, own) {
            (None, _) => true,
            (Some(change), None) => booted.is_new_since(device, change),
            (Some(_), Some(own)) => {
                reapplied.altered.contains_key(key)
                    && !own.before.settings.contains_key(key)
                    && !own.altered.contains_key(key)
            }
        };
        if since.is_some() && !reapplied.found.keys().any(came_later) {
            continue;
        }
        let [earlier, later] = [&before, &after]
            .map(|stacks| stacks.merged(&mut session.io(device), true).wanted.values);
        let (mut values, mut bookkeeping) = (reapplied.found.clone(), reapplied.altered.clone());
        // What no reapply of this boot has read, the undo of a later change may have written.
        let unread = original.get(&device.id).into_iter().flatten();
        let unread = unread
            .filter(|(key, _)| later.contains_key(*key) && !reapplied.found.contains_key(*key));
        values.extend(unread.map(|(key, value)| (key.clone(), value.clone())));
        // A profile also offers keys that this device does not have.
        let now = session.io(device).read_for(&earlier);
        let mut inherited = super::siblings::inherited(device, &before, site, &booted, session);
        inherited.retain(|key, _| later.contains_key(key));
        let mut earlier = earlier;
        earlier.retain(|key, _| now.settings.contains_key(key) || now.fault(key).is_some());
        earlier = inherited.into_iter().chain(earlier).collect();
        values.extend(earlier.clone());
        values.retain(|key, _| came_later(key));
        // A key that the change took out of the saved settings, as it does when it hands the
        // buffers to firmware, has to come back too.
        let mut written: Values = earlier.clone().into_iter().chain(later.clone()).collect();
        written.retain(|key, _| {
            earlier.get(key) != later.get(key)
                && values.contains_key(key)
                && !settings::outlasts_reboot(key)
        });
        if written.is_empty() {
            continue;
        }
        bookkeeping.retain(|key, _| {
            !settings::is_public(key) && comes_with(key, &written) && !comes_with(key, &earlier)
        });
        values.retain(|key, _| settings::is_public(key) || bookkeeping.contains_key(key));
        let mut claim = Claim {
            before: Record::new(device, values),
            altered: bookkeeping.into_iter().chain(written).collect(),
            left_as: Values::new(),
        };
        match claims.iter_mut().find(|own| is_claimed(own)) {
            Some(own) => {
                claim
                    .before
                    .settings
                    .retain(|key, _| !settings::outlasts_reboot(key));
                own.before.settings.extend(claim.before.settings);
                own.altered.extend(claim.altered);
            }
            None => claims.push(claim),
        }
    }
    Ok(())
}

impl Work {
    /// Plans whatever can be put back, and brings the claims up to date with that plan.
    pub fn undo(
        session: &mut Session,
        claims: &mut Vec<Claim>,
        topology: Result<&Topology, &Failure>,
    ) -> Self {
        let mut work = Self::new(Mode::Undo);
        let records: Vec<_> = claims.iter().map(|claim| claim.before.clone()).collect();
        let targets = topology.map_err(|failure| failure.clone().into());
        let targets = match targets
            .and_then(|topology| Targets::from_records(&records, topology, &Selection::all()))
        {
            Ok(targets) => targets,
            Err(error) => {
                work.out_of_reach = claims
                    .iter()
                    .flat_map(|claim| claim.out_of_reach(&error))
                    .collect();
                return work;
            }
        };
        let places = crate::store::places(&records);
        for (record, why) in &targets.missing {
            let (device, claim) = (&record.device, &mut claims[places[&record.device.id]]);
            // A card that is merely absent may return with what it was given.
            if topology
                .is_ok_and(|topology| topology.functions().any(|port| port.pci == device.pci))
                && device.scope == Scope::Port
            {
                claim.altered.clear();
                work.notes
                    .push(Note::about(NoteKind::Skipped, &device.name, None, why));
            }
            work.out_of_reach.extend(claim.out_of_reach(why));
        }
        for target in targets.iter() {
            let claim = &mut claims[places[&target.device.id]];
            let values = target
                .wanted
                .only(|key| claim.altered.contains_key(key))
                .values;
            let current = session.io(&target.device).read_for(&values);
            let wanted = Wanted {
                values: claim.wanted(values, &current.settings),
                ..Wanted::default()
            };
            let undoing = Undoing {
                before: &claim.before.settings,
                altered: &claim.altered,
                left_as: &claim.left_as,
            };
            match work.add(current, &wanted, Some(undoing), false) {
                Ok(part) => {
                    let notes = claim.changed_since(part);
                    claim.aim_at(part);
                    work.notes.extend(notes);
                }
                Err(why) => work.out_of_reach.extend(claim.out_of_reach(&why)),
            }
        }
        claims.retain(|claim| !claim.altered.is_empty());
        work.order();
        work
    }

    /// What this asks of the devices that the claims are on, by id.
    pub fn asked_of<'a>(
        &self,
        claims: impl Iterator<Item = &'a Claim>,
    ) -> BTreeMap<String, Values> {
        let devices = claims.map(|claim| &claim.before.device);
        let asked = |device: &Device| Some((device.id.clone(), self.part(device)?.asked()));
        devices.filter_map(asked).collect()
    }

    /// All that an undo wants and that is not so.
    pub fn leftovers(&self) -> Vec<Leftover> {
        let differing = self
            .parts
            .iter()
            .flat_map(Part::steps)
            .map(|step| Leftover {
                found: step.old.to_string(),
                device: step.device,
                key: step.key,
                wanted: step.new,
                why: None,
            });
        let skipped = self.parts.iter().flat_map(|part| &part.skipped);
        differing
            .chain(skipped.chain(&self.out_of_reach).cloned())
            .collect()
    }
}
