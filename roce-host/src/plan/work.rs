//! Reads the devices that a goal is about, and decides what to write in which order.

use std::collections::{BTreeSet, HashSet};

use mlxreg_sys::Register;
use mlxreg_sys::reg::qpts;

use super::rivals::{Lldpad, stop_waiting_firmware, yield_to_rivals};
use super::{Part, Plan, Target, Targets, mtu, steps};
use crate::access::{Io, Session};
use crate::profile::Wanted;
use crate::settings::{self, Draft, GROUPS, Group, Rivals, Stage, Undoing, bluefield, rivals};
use crate::{Detail, Device, Error, Leftover, Note, NoteKind, Record, Result, Scope, keys};

/// How strict planning is.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Mode {
    /// Only find the differences.
    #[default]
    Compare,
    /// As `Compare`, but what a device cannot have does not hide the rest.
    Drift,
    /// Refuse what cannot be done, or could not be undone.
    Apply,
    /// As `Apply`, but leave alone what firmware negotiates.
    Restore,
    /// As `Restore`, but a part that cannot be set does not hold up the rest.
    Reapply,
    /// Do whatever can be done.
    Undo,
}

impl Mode {
    fn does_what_it_can(self) -> bool {
        matches!(self, Self::Drift | Self::Reapply)
    }

    fn will_write(self) -> bool {
        matches!(self, Self::Apply | Self::Restore | Self::Reapply)
    }
}

/// The write of one group on one device.
#[derive(Clone, Copy)]
pub(crate) struct Task {
    pub part: usize,
    pub group: &'static Group,
    pub stage: Stage,
    pub drops_link: bool,
    /// Whether it takes a port's carrier away while the driver replaces its queues.
    pub interrupts: bool,
}

/// A plan, with all that it takes to carry it out.
#[derive(Default)]
pub(crate) struct Work {
    pub parts: Vec<Part>,
    /// In the order of writing.
    pub tasks: Vec<Task>,
    pub(super) notes: Vec<Note>,
    pub(super) mode: Mode,
    /// What an undo wants of devices that it cannot find.
    pub(super) out_of_reach: Vec<Leftover>,
    /// The devices that are right as they are, since nothing is wanted of them.
    pub(super) idle: Vec<Device>,
}

impl Work {
    /// `skips_dead` lets a port that answers nothing be left out.
    pub fn plan(
        session: &mut Session,
        targets: &Targets,
        mode: Mode,
        skips_dead: bool,
    ) -> Result<Self> {
        let mut work = Self {
            notes: [&targets.notes[..], &targets.class_notes].concat(),
            idle: targets.idle().cloned().collect(),
            ..Self::new(mode)
        };
        let mut lldpad = Lldpad::new(targets);
        let mut dead = HashSet::new();
        for Target { device, wanted } in targets.iter() {
            if device.ports.iter().any(|port| dead.contains(port)) {
                continue;
            }
            let current = session.io(device).read_for(&wanted.values);
            if skips_dead && !current.faults.is_empty() && is_dead(&mut session.io(device)) {
                work.notes.push(Note::about(
                    NoteKind::Unknown,
                    &device.name,
                    None,
                    "left out because its firmware answers no query",
                ));
                dead.insert(&device.id);
                continue;
            }
            let is_contested = |key: &String| {
                rivals(key) != Rivals::None && current.settings.get(key) != wanted.values.get(key)
            };
            let has_lldpad = mode.will_write()
                && wanted.values.keys().any(is_contested)
                && lldpad.stays(session)?;
            let tasks = work.tasks.len();
            let mut added = work.add_what_can_be(current, wanted, has_lldpad);
            if mode.will_write() && added.is_ok() && work.tasks.len() > tasks {
                added =
                    bluefield::advice(&mut session.io(device)).map_or(added, |why| Err(why.into()));
            }
            if let Err(why) = added {
                work.tasks.truncate(tasks);
                work.refuse(device, why)?;
            }
        }
        if mode.will_write() {
            work.notes.extend(mtu::advice(session.machine, &work.parts));
        }
        work.order();
        Ok(work)
    }

    pub(super) fn new(mode: Mode) -> Self {
        Self {
            mode,
            ..Self::default()
        }
    }

    pub(super) fn order(&mut self) {
        let ends_pfc = |part: &Part| {
            part.differences()
                .any(|key| key == keys::PFC.name() && part.wanted[key].mask() == 0)
        };
        if self.parts.iter().any(ends_pfc) {
            self.tasks
                .iter_mut()
                .filter(|task| task.stage == Stage::Marking)
                .for_each(|task| task.stage = Stage::Unmark);
        }
        self.tasks.sort_by_key(|task| task.stage);
    }

    /// How settings that were read earlier differ from what is wanted.
    pub fn compare(current: Record, wanted: &Wanted) -> Result<Plan, String> {
        let mut work = Self::default();
        work.add(current, wanted, None, false)
            .map_err(|why| why.to_string())?;
        Ok(work.summary())
    }

    /// For the saved profiles, it leaves out each key that cannot be set, or else its group.
    fn add_what_can_be(
        &mut self,
        current: Record,
        wanted: &Wanted,
        has_lldpad: bool,
    ) -> Result<(), Detail> {
        if !self.mode.does_what_it_can() {
            return self.add(current, wanted, None, has_lldpad).map(drop);
        }
        let (mut wanted, tasks) = (wanted.clone(), self.tasks.len());
        while let Err(why) = self.add(current.clone(), &wanted, None, has_lldpad) {
            self.tasks.truncate(tasks);
            let key = why.key().unwrap_or_default();
            let group = settings::group_of(key).filter(|_| !wanted.values.contains_key(key));
            let rest =
                wanted.only(|other| other != key && group.is_none_or(|group| !group.has(other)));
            if rest.values.len() == wanted.values.len() {
                return Err(why);
            }
            self.note_refusal(&current.device, &why);
            wanted = rest;
        }
        Ok(())
    }

    fn note_refusal(&mut self, device: &Device, why: &Detail) {
        // Under its family's name, so that the same of many entries is said once.
        let key = why.key().unwrap_or_default();
        let (family, why) = match why.strip_prefix(key).map(|rest| rest.strip_prefix(": ")) {
            Some(None) => (None, &**why),
            rest => (settings::find(key), rest.flatten().unwrap_or(why)),
        };
        let family = family.map(|setting| setting.key);
        (self.notes).push(Note::about(NoteKind::Refused, &device.name, family, why));
    }

    /// Lets a reapply go on without the group whose write failed. It stops any other change.
    pub fn give_up(&mut self, part: usize, why: Detail) -> Result<(), Detail> {
        let device = self.parts[part].current.device.clone();
        match why.key().and_then(settings::group_of) {
            Some(group) if self.mode == Mode::Reapply => {
                self.parts[part].wanted.retain(|key, _| !group.has(key));
                self.parts[part].derived.retain(|key| !group.has(key));
                self.note_refusal(&device, &why);
                Ok(())
            }
            _ => Err(Detail::on(&device, why)),
        }
    }

    /// Takes out of its earlier plan what it has given up since.
    pub fn amend(&self, plan: &mut Plan) {
        let mut wanted = HashSet::new();
        for part in &self.parts {
            wanted.extend(
                part.wanted
                    .keys()
                    .map(|key| steps::shown_as(&part.current.device.name, key)),
            );
        }
        (plan.steps).retain(|step| wanted.contains(&(&*step.device, &*step.key)));
        let refusals = self
            .notes
            .iter()
            .filter(|note| note.kind == NoteKind::Refused);
        let mut late = Note::join(refusals.cloned().collect());
        plan.notes.retain(|note| note.kind != NoteKind::Refused);
        plan.notes.append(&mut late);
    }

    pub(super) fn add(
        &mut self,
        current: Record,
        wanted: &Wanted,
        undoing: Option<Undoing>,
        has_lldpad: bool,
    ) -> Result<&Part, Detail> {
        let (mode, will_write) = (self.mode, self.mode.will_write());
        let mut draft = Draft::new(&current, wanted.values.clone());
        (draft.required, draft.quiet) = (wanted.required.clone(), wanted.quiet.clone());
        (draft.will_write, draft.undoing) = (will_write, undoing);
        draft.is_restore = mode == Mode::Restore;
        if will_write {
            yield_to_rivals(&mut draft, has_lldpad, mode)?;
        }
        stop_waiting_firmware(&mut draft, mode)?;
        for group in GROUPS {
            if let Some(key) = draft.wanted.keys().find(|key| group.has(key)).cloned()
                && let Err(why) = (group.complete)(&mut draft)
                && mode != Mode::Undo
            {
                return Err(why.with_key(key));
            }
        }
        draft.skip_unavailable(|_| true)?;
        let mut notes = draft.notes;
        let mut part = Part {
            derived: Default::default(),
            kept: draft.kept,
            wanted: draft.wanted,
            met: draft.met,
            skipped: draft.skipped,
            shared: Vec::new(),
            is_short: false,
            current,
        };
        for group in GROUPS {
            // What follows for a port is worked out once, for its first function.
            if !part.current.device.is_twin() && part.with_edit(group.is_outdated) {
                if will_write {
                    part.with_edit(group.check)?;
                }
                part.derive(group);
            }
        }

        if let Some(short) = part.shortfall().filter(|_| mode != Mode::Undo) {
            let kind = match short.is_link_up && !will_write {
                true => NoteKind::Refused,
                false => NoteKind::Advice,
            };
            let key = Some(keys::BUFFER_SIZES.name());
            notes.push(Note::about(
                kind,
                &part.current.device.name,
                key,
                short.to_string(),
            ));
            part.is_short = true;
        }

        let changed: Vec<_> = part
            .differences()
            .filter_map(|key| Some((key, settings::group_of(key)?)))
            .collect();
        for group in GROUPS.iter().copied() {
            let keys: Vec<&String> = changed
                .iter()
                .filter(|(_, owner)| std::ptr::eq(*owner, group))
                .map(|(key, _)| *key)
                .collect();
            let is_disturbed = |key: &&str| group.has(key) && part.wanted.contains_key(*key);
            if keys.is_empty()
                && !changed
                    .iter()
                    .any(|(_, other)| other.disturbs.iter().any(is_disturbed))
            {
                continue;
            }
            let task = part.with_edit(|edit| {
                if will_write && !keys.is_empty() {
                    check_reversible(&part, group, &keys)?;
                    (group.check)(edit).map_err(|why| why.with_key(keys[0]))?;
                }
                Ok::<_, Detail>(Task {
                    part: self.parts.len(),
                    group,
                    stage: (group.stage)(edit),
                    drops_link: keys.iter().any(|key| settings::drops_link(key)),
                    interrupts: group.scope == Scope::Port
                        && (group.interrupts)(&part.current, edit),
                })
            })?;
            self.tasks.push(task);
        }
        self.notes.extend(notes);
        Ok(self.parts.push_mut(part))
    }

    /// Leaves a device out of a reapply, and stops any other change.
    pub fn refuse(&mut self, device: &Device, why: Detail) -> Result<()> {
        if !self.mode.does_what_it_can() {
            return Err(Error::unsupported(Detail::on(device, why)));
        }
        let is_its = |part: &Part| part.current.device == *device;
        if let Some(index) = self.parts.iter().position(is_its) {
            self.parts[index].wanted.clear();
            self.tasks.retain(|task| task.part != index);
        }
        self.note_refusal(device, &why);
        Ok(())
    }

    /// Skipping everything that was asked of the NICs is no success.
    pub fn refuse_if_void(&self, targets: &Targets) -> Result<()> {
        let is_nic = |device: &Device| device.scope != Scope::Host;
        let is_covered = self
            .parts
            .iter()
            .any(|part| is_nic(&part.current.device) && !part.wanted.is_empty());
        if is_covered || !targets.iter().any(|target| is_nic(&target.device)) {
            return Ok(());
        }
        let reasons: String = self
            .summary()
            .notes
            .iter()
            .map(|note| format!("\n  {note}"))
            .collect();
        Err(Error::unsupported(format!(
            "none of the settings can be made on this host{reasons}"
        )))
    }

    pub fn device(&self, task: &Task) -> &Device {
        &self.parts[task.part].current.device
    }

    pub fn part(&self, device: &Device) -> Option<&Part> {
        self.parts
            .iter()
            .find(|part| part.current.device.id == device.id)
    }

    pub fn changes_ports(&self) -> bool {
        (self.tasks.iter()).any(|task| task.group.scope == Scope::Port || task.group.is_for_vfs)
    }

    /// The ports whose links it drops.
    pub fn bounced(&self) -> impl Iterator<Item = &Device> {
        let tasks = self.tasks.iter().filter(|task| task.drops_link);
        tasks.map(|task| self.device(task))
    }

    /// The ports that it only interrupts.
    pub fn interrupted(&self) -> impl Iterator<Item = &Device> {
        let tasks = self.tasks.iter().filter(|task| task.interrupts);
        let parts: BTreeSet<_> = tasks.map(|task| task.part).collect();
        let ports = parts
            .into_iter()
            .map(|part| &self.parts[part].current.device);
        ports.filter(|port| self.bounced().all(|other| other != *port))
    }

    pub fn summary(&self) -> Plan {
        let own =
            |part: &Part| steps::named(&part.current.device, &part.current.settings, &part.steps());
        let named = |part: &Part| {
            let device = &part.current.device;
            let is_its_port = |port: &&Part| device.uses(&port.current.device);
            match device
                .is_twin()
                .then(|| self.parts.iter().find(is_its_port))
                .flatten()
            {
                Some(port) => steps::beyond(own(part), &device.name, &own(port)),
                None => own(part),
            }
        };
        let steps = steps::joined(self.parts.iter().map(named));
        let compared = self.parts.iter().filter(|part| !part.wanted.is_empty());
        Plan {
            devices: compared
                .map(|part| part.current.device.name.clone())
                .collect(),
            steps,
            notes: Note::join(self.notes.clone()),
        }
    }
}

/// Asks a second time, so that one failed query is not taken for a dead function.
fn is_dead(io: &mut Io) -> bool {
    io.forget_all();
    io.device.scope == Scope::Port
        && !io.dcb().state().is_ok_and(|state| state.pfc.is_some())
        && io.get(Register::new(&qpts::LAYOUT)).is_err()
}

fn check_reversible(part: &Part, group: &Group, keys: &[&String]) -> Result<(), Detail> {
    let own = group.settings.iter().map(|setting| setting.key);
    if let Some(key) = own
        .filter(|key| keys.iter().any(|changed| changed == key))
        .chain(group.disturbs.iter().copied())
        .find(|key| part.current.fault(key).is_some())
    {
        let why = format!(
            "{key} is {}, so a change could not be undone",
            part.current.get(key)
        );
        return Err(Detail::from(why).with_key(key));
    }
    for &key in keys {
        let (old, new) = (&part.current.settings[key], &part.wanted[key]);
        let refuse = |why: String| Err(Detail::from(why).with_key(key));
        if !settings::is_writable(key, new) {
            return refuse(format!("{key} cannot be set to {new}"));
        }
        settings::find(key)
            .map_or(Ok(()), |setting| (setting.rule)(new))
            .map_err(|why| Detail::about(key, why))?;
        if !settings::is_writable(key, old) {
            return refuse(format!("{key} is {old}, which could not be put back"));
        }
    }
    Ok(())
}
