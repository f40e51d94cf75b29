//! From a goal to what is wanted of each device, and to what is saved afterwards.

use std::collections::BTreeSet;

use super::{Absence, Goal, Missing, Mode, Site, Targets, Work, class, given_up, rehearsal};
use crate::access::Session;
use crate::profile::{BAKED, Source};
use crate::saved::{Ports, Saved, SavedChange, Stacks};
use crate::store::ORIGINAL;
use crate::{
    Device, Note, NoteKind, Profile, Record, Result, Scope, Selection, Snapshot, Values, keys,
    settings,
};

/// A goal, worked out for a host.
pub(crate) struct Request<'a> {
    site: &'a Site<'a>,
    goal: Goal<'a>,
    selection: &'a Selection,
    targets: Targets,
    /// What is stored, and what is to be, unless nothing is saved.
    saved: Option<(Saved, Saved)>,
    /// The ports that the goal is for, and that the host lacks.
    missing: Vec<Missing>,
}

impl<'a> Request<'a> {
    pub fn new(
        site: &'a Site,
        session: &mut Session,
        goal: Goal<'a>,
        selection: &'a Selection,
        once: bool,
    ) -> Result<Self> {
        let stored = match Saved::load(site.store) {
            Err(_) if once && !goal.is_saved() => Saved::default(),
            stored => stored?,
        };
        let before = site.on_these_cards(&stored)?;
        let (mut targets, after) = match goal {
            Goal::SavedMarking => {
                let mut targets =
                    site.saved_targets(session, &site.over_baked(&before)?, selection)?;
                targets.keep_only(Scope::Rdma);
                (targets, before)
            }
            Goal::Profile(profile) => of_profile(site, session, profile, selection, before)?,
            Goal::Snapshot(snapshot) => {
                let mut targets = Targets::from_snapshot(snapshot, site.topology, selection)?;
                if snapshot.origin == ORIGINAL && site.over_baked(&before)?.baked().is_some() {
                    let why =
                        format!("{BAKED} is still followed, and comes back at the next reapply");
                    targets.notes.push(Note::about(
                        NoteKind::Advice,
                        &Device::host().name,
                        None,
                        why,
                    ));
                }
                (targets, before)
            }
            Goal::Saved => {
                let after = site.over_baked(&before)?;
                let mut targets = site.saved_targets(session, &after, selection)?;
                if selection.devices.is_empty() {
                    given_up::add(&mut targets, site, session, &before, &after)?;
                    if after.baked() != before.baked() {
                        targets.notes.extend(site.baked_remarks(&after));
                    }
                }
                (targets, after)
            }
        };
        targets.reach_twins();
        let missing = match goal {
            Goal::Saved | Goal::Profile(_)
                if selection.devices.is_empty() && speaks_for_the_host(goal) =>
            {
                let followed = site.over_baked(&after)?;
                match followed.profiles.is_empty() {
                    true => Vec::new(),
                    false => site.missing(&followed, Saved::is_for)?,
                }
            }
            _ => Vec::new(),
        };
        // What the profile in `/etc` has given up stays known until every device has heard of it.
        let is_saved = !once
            && (!goal.is_saved() || (matches!(goal, Goal::Saved) && selection.devices.is_empty()));
        let saved = is_saved.then_some((stored, after));
        Ok(Self {
            site,
            goal,
            selection,
            targets,
            saved,
            missing,
        })
    }

    /// For a caller that tells of the missing ports itself.
    pub fn of_those_present(self) -> Self {
        Self {
            missing: Vec::new(),
            ..self
        }
    }

    /// Reads the devices and plans. Unless it `will_write`, it only finds the differences.
    pub fn work(&self, session: &mut Session, will_write: bool) -> Result<Work> {
        let mode = match (self.goal, will_write) {
            (Goal::Saved | Goal::SavedMarking, true) => Mode::Reapply,
            (Goal::Saved | Goal::SavedMarking, false) => Mode::Drift,
            (_, false) => Mode::Compare,
            (Goal::Profile(_), true) => Mode::Apply,
            (Goal::Snapshot(_), true) => Mode::Restore,
        };
        let skips_dead =
            self.selection.devices.is_empty() && !matches!(self.goal, Goal::Snapshot(_));
        let mut work = Work::plan(session, &self.targets, mode, skips_dead)?;
        // A missing port is a difference, though nothing can be written for it, and it may only be late.
        let kind = |absence| match (mode, absence) {
            (Mode::Apply, _) => NoteKind::Advice,
            (Mode::Compare | Mode::Drift, Absence::Gone) => NoteKind::Refused,
            _ => NoteKind::Unknown,
        };
        let note = |it: &Missing| Note::about(kind(it.absence), &it.port.name, None, &it.why);
        work.notes.extend(self.missing.iter().map(note));
        if mode == Mode::Apply {
            work.refuse_if_void(&self.targets)?;
        }
        if mode == Mode::Reapply {
            work.miss_lost_registers(&self.targets, self.site.store);
        }
        given_up::explain(&self.targets, &mut work);
        Ok(work)
    }

    /// How `work` alters what is saved. It refuses what could not be brought back after a reboot.
    pub fn saved_change(self, session: &mut Session, work: &Work) -> Result<Option<SavedChange>> {
        let Some((stored, mut after)) = self.saved else {
            return Ok(None);
        };
        let (site, everything) = (self.site, self.selection.devices.is_empty());
        match self.goal {
            // What a boot then cannot set is told at that boot.
            Goal::Saved if after.baked() != stored.baked() => {
                drop(rehearsal::make_reachable(site, session, &mut after, work))
            }
            Goal::Saved | Goal::SavedMarking => {}
            Goal::Snapshot(snapshot) => restore(site, &mut after, snapshot, work, everything)?,
            Goal::Profile(_) => {
                for part in &work.parts {
                    after.take_over_earlier(&part.current.device.id, &part.asked());
                }
                rehearsal::make_reachable(site, session, &mut after, work)?;
                if after.is_only_reordered(&stored, site.topology) {
                    after.profiles.clone_from(&stored.profiles);
                }
            }
        }
        if !self.goal.is_saved() {
            after.see(site.topology, everything && speaks_for_the_host(self.goal));
        }
        Ok(SavedChange::between(stored, after))
    }
}

/// Whether a goal for all ports also says that those which are absent have gone for good.
fn speaks_for_the_host(goal: Goal) -> bool {
    match goal {
        Goal::Profile(profile) => profile.parts().any(|(source, _)| source != Source::Set),
        _ => true,
    }
}

fn of_profile(
    site: &Site,
    session: &mut Session,
    profile: &Profile,
    selection: &Selection,
    saved: Saved,
) -> Result<(Targets, Saved)> {
    profile.validate()?;
    let (topology, everything) = (site.topology, selection.devices.is_empty());
    let management = if everything {
        site.management()?
    } else {
        Default::default()
    };
    let chosen = topology.select(selection)?;
    let ids: Vec<_> = chosen
        .ports
        .iter()
        .map(|port| &port.id)
        .filter(|id| !management.contains_key(*id))
        .collect();
    let vfs = selection.vfs || saved.had_vfs(profile, &ids);
    let mut targets = Targets::from_profile(
        profile,
        topology,
        &Selection {
            vfs,
            ..selection.clone()
        },
        &management,
    )?;

    let named = topology.select(&Selection {
        vfs: false,
        ..selection.clone()
    })?;
    let named = named
        .ports
        .iter()
        .chain(named.rdma.iter().filter(|rdma| rdma.is_virtual()));
    let before = site.over_baked(&saved)?;
    let stacks = Stacks::new(&before, topology);
    let sets_class = class::share(&mut targets, profile, &stacks, topology, session);
    let mut after = saved;
    let asked = if everything {
        after.spare(&targets.spared, topology);
        Ports::AllBut(after.spared.clone())
    } else {
        Ports::Only(named.map(|device| device.id.clone()).collect())
    };
    after.apply(profile, &asked, targets.excluded.clone(), vfs, sets_class)?;
    if !sets_class {
        class::keep(&mut after, &stacks, site)?;
    }
    let followed = site.over_baked(&after)?;
    let stacks = Stacks::new(&followed, topology);
    note_unmarked_vfs(&mut targets, &stacks, site);
    let marked: Vec<_> = targets
        .marked
        .iter()
        .map(|(port, _)| port.clone())
        .collect();
    class::note_unprotected(&mut targets, &stacks, topology, &marked);
    given_up::add(&mut targets, site, session, &before, &followed)?;
    Ok((targets, after))
}

fn note_unmarked_vfs(targets: &mut Targets, stacks: &Stacks, site: &Site) {
    let is_marked = |values: &Values| values.contains_key(keys::TOS.name());
    let mut notes = Vec::new();
    for (port, _) in targets
        .marked
        .iter()
        .filter(|(_, wanted)| is_marked(&wanted.values))
    {
        let mut vfs = site
            .topology
            .rdma
            .iter()
            .filter(|rdma| rdma.is_virtual() && rdma.uses(port));
        if vfs.any(|vf| targets.wanted_of(vf).is_none() && !is_marked(&stacks.written(vf))) {
            notes.push(Note::about(
                NoteKind::Advice,
                &port.name,
                None,
                "its VFs and SFs are not marked; `--vfs` includes them",
            ));
        }
    }
    targets.notes.extend(notes);
}

/// Returning to `original` leaves nothing to enforce. Any other snapshot is saved as it is.
fn restore(
    site: &Site,
    saved: &mut Saved,
    snapshot: &Snapshot,
    work: &Work,
    everything: bool,
) -> Result<()> {
    let is_original = snapshot.origin == ORIGINAL;
    let is_whole = |part: &&super::Part| {
        part.current.device.is_virtual()
            || part.wanted.keys().any(|key| {
                settings::find(key).is_some_and(|setting| setting.scope() == Scope::Port)
                    && !settings::is_card_key(key)
            })
    };
    let ids: BTreeSet<_> = work
        .parts
        .iter()
        .filter(is_whole)
        .map(|part| part.current.device.id.clone())
        .collect();
    let has_all = everything
        && (is_original
            || site
                .topology
                .ports
                .iter()
                .all(|port| ids.contains(&port.id)));
    let followed = site.over_baked(saved)?;
    let stacks = Stacks::new(&followed, site.topology);
    let record = |part: &super::Part| {
        let (device, now) = (&part.current.device, &part.current.settings);
        let was_saved = stacks.written(device);
        let mut values = settings::savable(part.asked());
        // Saving these only because a snapshot has them would overrule whatever the system is given later.
        values.retain(|key, value| {
            !settings::is_kept_by_the_system(key)
                || was_saved.contains_key(key)
                || now.get(key) != Some(value)
        });
        values.extend(settings::guards(&values, now));
        Record::new(device, values)
    };
    let records = work
        .parts
        .iter()
        .filter(|_| !is_original)
        .map(record)
        .collect();
    let with_host = has_all || work.part(&Device::host()).is_some();
    let ports = if has_all {
        Ports::all()
    } else {
        Ports::Only(ids)
    };
    saved.restore(
        &crate::profile::saved_name(&snapshot.origin),
        &ports,
        with_host,
        records,
    );
    Ok(())
}
