//! How an apply, a restore and the profile in `/etc` change what is saved.

use std::collections::BTreeSet;

use super::layer::{EARLIER, HostPart};
use super::{Layer, Ports, Saved, Stacks};
use crate::model::Attempt;
use crate::profile::{BAKED, Source};
use crate::snapshot::to_json;
use crate::{Device, Error, Profile, Record, Result, Topology, Values};

const MOST_LAYERS: usize = 4096;

impl Layer {
    /// Whether applying `profile` to its ports replaces it.
    fn yields_to(&self, profile: &Profile) -> bool {
        profile.parts().any(|(source, name)| match source {
            // A preset of the profile in `/etc` gives way only while another lies over it.
            Source::Preset => self.source() == Some(Source::Preset) && !self.is_baked(),
            _ => !profile.adds_up(source) && self.is_called(name) && !self.adds_up(),
        })
    }
}

impl Saved {
    /// Whether `profile` covers VFs without saying so. It does if it takes the place of one that was
    /// given `--vfs`, or moves the PFC that another's VFs rely on.
    pub fn had_vfs(&self, profile: &Profile, port_ids: &[&String]) -> bool {
        let has_class = (profile.parts())
            .any(|(source, _)| profile.keys(source).contains(crate::keys::TOS.name()));
        let hands_on = |layer: &Layer| match &layer.profile {
            _ if layer.yields_to(profile) => layer.vfs,
            Some((source, own)) => {
                has_class && (layer.vfs || own.covers_vfs()) && own.follows_class(*source)
            }
            None => false,
        };
        let is_for_these = |layer: &&Layer| port_ids.iter().any(|id| layer.ports.has(id));
        self.profiles.iter().filter(is_for_these).any(hands_on)
    }

    /// Lays a profile on top. `asked` has the ports that it was applied to, and `excluded` those
    /// that it excludes: they lose what its name said before, and keep the rest.
    pub fn apply(
        &mut self,
        profile: &Profile,
        asked: &Ports,
        excluded: BTreeSet<String>,
        vfs: bool,
        sets_class: bool,
    ) -> Result<()> {
        let excluded = Ports::Only(excluded);
        let (ports, given_up) = (asked.without(&excluded), asked.with(&excluded));
        let is_whole_host = matches!(asked, Ports::AllBut(_));
        let file = profile.parts().find(|(source, _)| *source == Source::File);
        self.profiles.retain_mut(|layer| {
            let lost = if file.is_some_and(|(_, name)| layer.is_called(name)) {
                &given_up
            } else {
                &ports
            };
            !layer.yields_to(profile) || layer.leave(lost, is_whole_host)
        });
        let host = if sets_class {
            HostPart::Class
        } else {
            HostPart::Named
        };
        // The profile in `/etc` changes without an apply, so its text alone says what it excludes.
        let covered = if file.is_some_and(|(_, name)| name == BAKED) {
            asked
        } else {
            &ports
        };
        for new in Layer::of_profile(profile, covered, vfs, host)? {
            let keys = new.keys();
            let is_outdated = |old: &Layer| {
                old.adds_up()
                    && old.name == new.name
                    && old.ports.without(&ports).is_empty()
                    && (new.has_vfs() || !old.has_vfs())
                    && new.excludes_no_more_than(old)
                    && (sets_class
                        || old.host != HostPart::Class
                        || !keys.contains(crate::keys::TOS.name()))
                    && old.keys().is_subset(&keys)
            };
            self.profiles.retain(|old| !is_outdated(old));
            self.profiles.push(new);
        }
        if self.profiles.len() > MOST_LAYERS {
            return Err(Error::invalid(format!(
                "at most {MOST_LAYERS} profiles can be saved; `roce-host forget` drops some"
            )));
        }
        Ok(())
    }

    /// Saves values of one device with the latest profile that is picked.
    pub fn hold(&mut self, device: &Device, values: Values, picks: impl Fn(&Layer) -> bool) {
        if let Some(latest) = self
            .profiles
            .iter_mut()
            .rfind(|layer| picks(layer))
            .filter(|_| !values.is_empty())
        {
            latest
                .values
                .entry(device.id.clone())
                .or_default()
                .extend(values);
        }
    }

    /// Whether it has the profiles of `other` in another order, which makes no difference here.
    pub fn is_only_reordered(&self, other: &Self, topology: &Topology) -> bool {
        let is_same_here = || {
            let [ours, theirs] = [self, other].map(|saved| Stacks::new(saved, topology));
            ours.iter()
                .all(|(device, _)| ours.written(device) == theirs.written(device))
        };
        let sorted = |saved: &Self| BTreeSet::from_iter(saved.profiles.iter().map(to_json));
        self.profiles != other.profiles
            && self.profiles.len() == other.profiles.len()
            && sorted(self) == sorted(other)
            && is_same_here()
    }

    /// What a profile now says of a device, the values of format 1 no longer do.
    pub fn take_over_earlier(&mut self, id: &str, taken: &Values) {
        for layer in self
            .profiles
            .iter_mut()
            .filter(|layer| layer.name == EARLIER && layer.profile.is_none())
        {
            (layer.values.get_mut(id).into_iter())
                .for_each(|values| values.retain(|key, _| !taken.contains_key(key)));
            layer
                .values
                .retain(|_, values| values.keys().any(|key| crate::settings::is_public(key)));
        }
        self.profiles
            .retain(|layer| layer.profile.is_some() || !layer.values.is_empty());
    }

    /// Puts a snapshot's values in the place of all that was applied to these ports. A snapshot
    /// expects nothing, so what profiles expect and waive stays, unless nothing is saved of it.
    pub fn restore(&mut self, name: &str, ports: &Ports, with_host: bool, records: Vec<Record>) {
        for mut layer in std::mem::take(&mut self.profiles) {
            let mut kept = layer
                .expectations()
                .filter(|_| !records.is_empty() && !layer.is_baked());
            kept.take_if(|it| !it.leave(&Ports::all().without(ports), false));
            let stays = layer.is_baked() || layer.leave(ports, with_host);
            self.profiles
                .extend(kept.into_iter().chain(stays.then_some(layer)));
        }
        self.profiles.extend(Layer::of_values(name, records));
    }

    /// The profile in `/etc`, as it was last followed for the whole host.
    pub fn baked(&self) -> Option<&Layer> {
        (self.profiles.iter())
            .find(|layer| layer.name == BAKED && matches!(layer.ports, Ports::AllBut(_)))
    }

    /// Follows the profile in `/etc` as it is now. When it is first seen, it leaves out the
    /// management path, and for good, since at a later boot no route may tell.
    pub fn bake(
        &mut self,
        file: Option<&Profile>,
        management: impl Fn() -> Attempt<BTreeSet<String>>,
    ) -> Result<()> {
        let is_file = |layer: &Layer| layer.name == BAKED;
        let mut layers = Vec::new();
        if let Some(file) = file
            && self.baked().is_none()
        {
            self.spared.extend(management()?);
            layers = Layer::of_profile(
                file,
                &Ports::AllBut(self.spared.clone()),
                false,
                HostPart::Class,
            )?;
        }
        for layer in std::mem::take(&mut self.profiles) {
            match file {
                _ if !layer.is_baked() => layers.push(layer),
                Some(file) if is_file(&layer) => {
                    let is_same = layer.hash() == file.hash(Source::File);
                    layers.extend(Layer::of_profile(
                        file,
                        &layer.ports,
                        layer.vfs,
                        layer.host,
                    )?);
                    (layers.last_mut().filter(|_| is_same).into_iter())
                        .for_each(|new| new.values.clone_from(&layer.values));
                }
                // Its preset comes back with it.
                _ => {}
            }
        }
        self.profiles = layers;
        Ok(())
    }
}
