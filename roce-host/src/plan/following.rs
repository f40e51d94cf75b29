//! What a host follows now: what is saved, on the cards that it has, over the profile in `/etc`.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;

use super::goal::NO_RDMA_DEVICE;
use super::{Targets, class};
use crate::access::Session;
use crate::model::Attempt;
use crate::profile::{BAKED, Source};
use crate::saved::{Saved, Stacks};
use crate::store::Store;
use crate::topology::management_ports;
use crate::{
    Caller, Detail, Device, Note, NoteKind, Profile, Result, SavedValue, Selection, Topology, keys,
};

/// A host, as planning sees it.
pub(crate) struct Site<'a> {
    pub store: &'a Store<'a>,
    pub topology: &'a Topology,
    /// `None` stands for this process's own connection.
    caller: Option<Option<Caller>>,
    management: OnceCell<Attempt<BTreeMap<String, &'static str>>>,
    baked: OnceCell<Result<Option<Profile>, Detail>>,
}

impl<'a> Site<'a> {
    pub fn new(store: &'a Store, topology: &'a Topology, caller: Option<Option<Caller>>) -> Self {
        let (management, baked) = Default::default();
        Self {
            store,
            topology,
            caller,
            management,
            baked,
        }
    }

    /// The ids of the ports that carry the management path, each with what it carries.
    pub(super) fn management(&self) -> Attempt<BTreeMap<String, &'static str>> {
        let find = || {
            management_ports(
                self.store.machine,
                self.topology,
                self.caller.unwrap_or_else(Caller::own),
            )
        };
        self.management.get_or_init(find).clone()
    }

    pub(crate) fn spared(&self) -> Attempt<BTreeSet<String>> {
        Ok(self.management()?.into_keys().collect())
    }

    fn baked(&self) -> &Result<Option<Profile>, Detail> {
        self.baked.get_or_init(|| {
            let bytes = match self.store.machine.read(BAKED.as_ref()) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                bytes => bytes.map_err(|error| Detail::caused(BAKED, error))?,
            };
            let toml = String::from_utf8(bytes).map_err(|error| Detail::caused(BAKED, error))?;
            let profile = Profile::parse(&toml, BAKED)?;
            let named = |why: &str| format!("{BAKED}: {why}");
            profile
                .validate()
                .map_err(|error| match Detail::from(error) {
                    why if why.starts_with(BAKED) => why,
                    why => why.reworded(named),
                })?;
            if !profile.covers_vfs() && profile.keys(Source::File).contains(keys::VF_MTU.name()) {
                return Err(format!("{BAKED}: {} needs `vfs = true`", keys::VF_MTU).into());
            }
            Ok(Some(profile))
        })
    }

    /// Why the profile in `/etc` cannot be followed. Its last good version then still is.
    pub fn baked_fault(&self) -> Option<&Detail> {
        self.baked().as_ref().err()
    }

    /// Where the profile in `/etc` has no effect, which no `apply` is there to say.
    pub(super) fn baked_remarks(&self, saved: &Saved) -> Vec<Note> {
        let (Ok(Some(file)), Some(layer)) = (self.baked(), saved.baked()) else {
            return Vec::new();
        };
        let missed = |why| Note::about(NoteKind::Advice, &Device::host().name, None, why);
        let mut notes: Vec<_> = file.misses(self.topology).into_iter().map(missed).collect();
        for port in self
            .topology
            .ports
            .iter()
            .filter(|port| !layer.ports.has(&port.id))
        {
            let why = format!("left out of {BAKED} because it has carried the management path");
            notes.push(Note::about(NoteKind::Skipped, &port.name, None, why));
        }
        for (device, says) in Stacks::new(saved, self.topology).iter() {
            let mut baked = BTreeMap::new();
            for say in says {
                for (key, value) in &say.wanted.values {
                    if say.layer.is_baked() {
                        baked.insert(key, value);
                    } else if baked.get(key).is_some_and(|own| *own != value) {
                        let why = format!("{} lies over {BAKED}, and wins", say.layer.name);
                        notes.push(Note::about(NoteKind::Advice, &device.name, Some(key), why));
                    }
                }
            }
        }
        notes
    }

    /// What is stored, for the cards that the host has now.
    pub(crate) fn on_these_cards(&self, stored: &Saved) -> Result<Saved> {
        let mut saved = stored.clone();
        saved.follow_slots(self.topology);
        saved.meet_new_ports(self.topology, || self.spared())?;
        Ok(saved)
    }

    /// With the profile in `/etc` as it is now.
    pub(crate) fn over_baked(&self, saved: &Saved) -> Result<Saved> {
        let mut saved = saved.clone();
        if let Ok(file) = self.baked() {
            if file.is_some() && saved.baked().is_none() {
                saved.see(self.topology, false);
            }
            saved.bake(file.as_ref(), || self.spared())?;
        }
        Ok(saved)
    }

    pub fn followed(&self, stored: &Saved) -> Result<Saved> {
        self.over_baked(&self.on_these_cards(stored)?)
    }

    /// The selected devices that the profiles say something of, each with its values.
    pub fn values(
        &self,
        session: &mut Session,
        saved: &Saved,
        selection: &Selection,
    ) -> Result<Vec<(Device, Vec<SavedValue>)>> {
        let chosen = self.topology.select(&Selection {
            vfs: true,
            ..selection.clone()
        })?;
        let host = selection.devices.is_empty().then(Device::host);
        let stacks = Stacks::new(saved, self.topology);
        let with_values = |device: Device| {
            let values = stacks.values(&mut session.io(&device));
            (!values.is_empty()).then_some((device, values))
        };
        let devices = host.into_iter().chain(chosen.ports).chain(chosen.rdma);
        Ok(devices.filter_map(with_values).collect())
    }

    /// What the saved profiles want of the selected devices.
    pub(super) fn saved_targets(
        &self,
        session: &mut Session,
        saved: &Saved,
        selection: &Selection,
    ) -> Result<Targets> {
        let (topology, everything) = (self.topology, selection.devices.is_empty());
        let chosen = topology.select(&Selection {
            vfs: true,
            ..selection.clone()
        })?;
        let stacks = Stacks::new(saved, topology);
        let mut targets = Targets::default();
        let host = Device::host();
        for device in everything
            .then_some(&host)
            .into_iter()
            .chain(&chosen.ports)
            .chain(&chosen.rdma)
        {
            targets.add(device, stacks.merged(&mut session.io(device), false).wanted);
        }
        // The class comes with the first card that is marked, and that may be a late one.
        let is_chosen = |port: &Device| chosen.ports.contains(port) || stacks.of(port).is_empty();
        if !everything && topology.ports.iter().all(is_chosen) {
            let wanted = stacks.merged(&mut session.io(&host), false).wanted;
            targets.add(&host, wanted.only(class::is_class_key));
        }

        class::note_unprotected(&mut targets, &stacks, topology, &chosen.ports);

        let mut note = |kind, device: &Device, why: &str| {
            targets
                .notes
                .push(Note::about(kind, &device.name, None, why))
        };
        (self.baked_fault().into_iter()).for_each(|why| note(NoteKind::Refused, &host, why));
        for (port, why) in stacks
            .faults
            .iter()
            .filter(|(port, _)| chosen.ports.iter().any(|own| own.id == port.id))
        {
            note(NoteKind::Refused, port, why);
        }
        for port in chosen
            .ports
            .iter()
            .filter(|port| topology.rdma_of(port).is_none())
        {
            if saved.would_give(port, keys::TOS.name()) {
                note(NoteKind::Unknown, port, NO_RDMA_DEVICE);
            }
        }
        Ok(targets)
    }
}
