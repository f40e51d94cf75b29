//! One saved profile.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Ports;
use crate::profile::{self, BAKED, Recipe, Source, Wanted};
use crate::settings::{self, Role};
use crate::{Device, Profile, Record, Result, Values, keys};

/// The values that format 1 had added up.
pub(super) const EARLIER: &str = "earlier";

/// What one name says of some ports. An `apply` leaves up to three: its preset, its file and its
/// `--set`. Each holds the whole profile, since one's shorthands can depend on another's keys.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Layer {
    pub name: String,
    #[serde(with = "super::stored::part")]
    pub profile: Option<(Source, Arc<Profile>)>,
    pub ports: Ports,
    /// Whether `--vfs` was given.
    pub vfs: bool,
    pub host: HostPart,
    /// Keys, and whole families of them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub forgotten: BTreeSet<String>,
    /// By device id: a snapshot's values, or those that a profile's keys hold only together with.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub values: BTreeMap<String, Values>,
}

/// What a layer says of the host's own settings.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum HostPart {
    Nothing,
    /// The keys that it names.
    Named,
    /// Those, and the compute ports' class for NCCL and UCX.
    Class,
}

impl Layer {
    pub fn of_profile(
        profile: &Profile,
        ports: &Ports,
        vfs: bool,
        host: HostPart,
    ) -> Result<Vec<Self>> {
        let kept = Arc::new(Recipe::of(profile).profile()?);
        let layer = |(source, name): (Source, &str)| Self {
            name: name.into(),
            profile: Some((source, kept.clone())),
            ports: ports.clone(),
            vfs,
            host,
            forgotten: BTreeSet::new(),
            values: BTreeMap::new(),
        };
        Ok(profile.parts().map(layer).collect())
    }

    pub fn of_values(name: &str, records: Vec<Record>) -> Option<Self> {
        let values = records
            .into_iter()
            .map(|record| (record.device.id, record.settings));
        let values: BTreeMap<_, _> = values.filter(|(_, values)| !values.is_empty()).collect();
        (!values.is_empty()).then(|| Self {
            name: name.into(),
            profile: None,
            ports: Ports::all(),
            vfs: true,
            host: HostPart::Named,
            forgotten: BTreeSet::new(),
            values,
        })
    }

    pub fn source(&self) -> Option<Source> {
        self.profile.as_ref().map(|(source, _)| *source)
    }

    /// Whether it is that name's, or the preset that a file of that name brought.
    pub fn is_called(&self, name: &str) -> bool {
        let is_its_preset = |(source, profile): &(Source, Arc<Profile>)| {
            *source == Source::Preset && profile.parts().any(|part| part == (Source::File, name))
        };
        self.name == name || self.profile.as_ref().is_some_and(is_its_preset)
    }

    pub fn is_baked(&self) -> bool {
        self.is_called(BAKED)
    }

    /// Whether the next of its name joins it, rather than replaces it.
    pub fn adds_up(&self) -> bool {
        (self.profile.as_ref()).is_some_and(|(source, profile)| profile.adds_up(*source))
    }

    /// The keys as they were written, without those that were forgotten.
    pub fn keys(&self) -> BTreeSet<String> {
        let mut keys = (self.profile.as_ref())
            .map_or_else(BTreeSet::new, |(source, profile)| profile.keys(*source));
        keys.retain(|key| !self.has_forgotten(key));
        keys
    }

    /// The layer with all forgotten that it would write, if it expects or waives anything.
    pub(super) fn expectations(&self) -> Option<Self> {
        let (source, profile) = self.profile.as_ref()?;
        let is_declared =
            |key: &str| settings::find(key).is_some_and(|it| it.role == Role::Declared);
        self.keys()
            .iter()
            .find(|key| is_declared(key) && *key != keys::ROLE.name())?;
        let is_given = |family: &&str| {
            let is_its = |key: &str| settings::find(key).is_some_and(|it| it.key == *family);
            !is_declared(family) && profile.may_give(*source, is_its)
        };
        let given = settings::all().map(|it| it.key).filter(is_given);
        let mut kept = Self {
            values: BTreeMap::new(),
            ..self.clone()
        };
        kept.forgotten.extend(given.map(String::from));
        Some(kept)
    }

    pub fn has_forgotten(&self, key: &str) -> bool {
        settings::is_among(key, &self.forgotten)
    }

    /// Whether it has something for this very port.
    pub fn names(&self, id: &str) -> bool {
        self.ports.ids().contains(id) || (self.profile.is_none() && self.values.contains_key(id))
    }

    pub fn hash(&self) -> String {
        match &self.profile {
            Some((source, profile)) if self.forgotten.is_empty() => profile.hash(*source),
            // It is no longer what its text says.
            Some((source, profile)) => {
                profile::hash(&format!("{} {:?}", profile.hash(*source), self.forgotten))
            }
            None => profile::hash(&crate::snapshot::to_json(&self.values)),
        }
    }

    /// Takes ports out of it. `false` if nothing is left.
    pub fn leave(&mut self, ports: &Ports, with_host: bool) -> bool {
        self.ports = self.ports.without(ports);
        if with_host {
            self.host = HostPart::Nothing;
        }
        let host = Device::host().id;
        self.values.retain(|id, _| match id.split_once('/') {
            _ if *id == host => !with_host,
            Some((port, _)) => {
                !(ports.has(port) || (matches!(ports, Ports::Only(_)) && ports.has(id)))
            }
            None => !ports.has(id),
        });
        match self.profile {
            Some(_) => !self.ports.is_empty(),
            None => !self.values.is_empty(),
        }
    }

    /// `members` are the port and the rest of its bond, which is in or out as a whole. A port that
    /// `is_spared` does not come in with its bond.
    pub(super) fn covers_port(
        &self,
        port: &Device,
        members: &[(&Device, Option<&Device>)],
        is_spared: bool,
    ) -> bool {
        let has = |(member, _): &(&Device, _)| self.ports.has(&member.id);
        let is_in = match self.ports {
            Ports::AllBut(_) => members.iter().all(has),
            Ports::Only(_) if is_spared => self.ports.has(&port.id),
            Ports::Only(_) => members.iter().any(has),
        };
        let excludes = |(_, profile): &(Source, Arc<Profile>)| {
            (members.iter()).any(|&(member, rdma)| profile.excludes(member, rdma))
        };
        is_in && !self.profile.as_ref().is_some_and(excludes)
    }

    pub(super) fn excludes_no_more_than(&self, other: &Self) -> bool {
        let both = self.profile.as_ref().zip(other.profile.as_ref());
        both.is_none_or(|((_, ours), (_, theirs))| ours.excludes_no_more_than(theirs))
    }

    pub(super) fn has_vfs(&self) -> bool {
        self.vfs || (self.profile.as_ref()).is_some_and(|(_, profile)| profile.covers_vfs())
    }

    pub(super) fn covers_vf(&self, vf: &Device, covers_its_port: bool) -> bool {
        match self.ports.ids().contains(&vf.id) {
            true => self.ports.has(&vf.id),
            false => self.has_vfs() && covers_its_port,
        }
    }

    /// Its share of what its whole profile wants of a device, and the values that it holds for it.
    pub(super) fn share(&self, whole: Option<&Wanted>, device: &Device) -> Wanted {
        let is_own =
            |key: &str| whole.is_some_and(|whole| whole.sources.get(key).copied() == self.source());
        let mut wanted = whole.map_or_else(Wanted::default, |whole| {
            whole.only(is_own).for_device(device)
        });
        // Format 1 kept the marking for all of a port's VFs under this id.
        let any_vf = (device.ports.first())
            .filter(|_| device.is_virtual())
            .map(|port| format!("{port}/*"));
        let held = any_vf
            .iter()
            .chain([&device.id])
            .filter_map(|id| self.values.get(id));
        held.for_each(|values| wanted.values.extend(values.clone()));
        wanted.only(|key| !self.has_forgotten(key))
    }
}
