//! Ceasing to follow a profile or a key.

use std::collections::BTreeSet;

use super::{Layer, Ports, Saved};
use crate::profile::{self, BAKED, Recipe, Source};
use crate::{Error, Result, Scope, Selection, Topology, settings, text};

impl Saved {
    /// Forgets names and keys, or everything if there are none, on the selected devices.
    pub fn forget(
        &mut self,
        words: &[&str],
        selection: &Selection,
        topology: &Topology,
    ) -> Result<()> {
        let ports = self.chosen(selection, topology)?;
        let is_whole_host = selection.devices.is_empty();
        if words.is_empty() {
            (self.profiles)
                .retain_mut(|layer| layer.is_baked() || layer.leave(&ports, is_whole_host));
        }
        let named: Vec<_> = self
            .profiles
            .iter()
            .filter(|layer| !layer.is_baked())
            .map(|layer| layer.name.clone())
            .collect();
        for &word in words {
            let name = profile::saved_name(word);
            if named.contains(&name) {
                self.profiles.retain_mut(|layer| {
                    layer.is_baked()
                        || !layer.is_called(&name)
                        || layer.leave(&ports, is_whole_host)
                });
                if name == profile::SET {
                    self.revise(&ports, drop_assignments)?;
                }
            } else if self.profiles.iter().any(|layer| layer.is_called(&name)) || name == BAKED {
                return Err(Error::invalid(format!(
                    "{word} is followed for as long as {BAKED} says so; edit or remove that file"
                )));
            } else {
                let keys = profile::keys_called(word).map_err(|why| {
                    let hint = text::suggestion(word, named.iter().map(String::as_str));
                    Error::invalid(match hint.is_empty() {
                        true => format!("no saved profile is called `{word}`, and {why}"),
                        false => format!("no saved profile is called `{word}`{hint}"),
                    })
                })?;
                let is_the_hosts = settings::find(word).is_some_and(|it| it.scope() == Scope::Host);
                if is_whole_host || !is_the_hosts {
                    self.revise(&ports, |layer| drop_keys(layer, &keys))?;
                }
            }
        }
        self.profiles.retain(|layer| match layer.source() {
            Some(Source::Set) => !layer.keys().is_empty(),
            Some(_) => true,
            None => !layer.values.is_empty(),
        });
        Ok(())
    }

    /// Devices by name, those that have been taken out included.
    fn chosen(&self, selection: &Selection, topology: &Topology) -> Result<Ports> {
        if selection.devices.is_empty() {
            return Ok(Ports::all());
        }
        let mut known = topology.clone();
        let absent = self
            .ports
            .iter()
            .filter(|port| topology.ports.iter().all(|now| now.id != port.id));
        known.ports.extend(absent.cloned());
        let chosen = known.select(&Selection {
            vfs: false,
            ..selection.clone()
        })?;
        let vfs = chosen.rdma.iter().filter(|rdma| rdma.is_virtual());
        Ok(Ports::Only(
            chosen
                .ports
                .iter()
                .chain(vfs)
                .map(|device| device.id.clone())
                .collect(),
        ))
    }

    /// Revises what each layer says of these ports, and leaves what it says of the others.
    fn revise(&mut self, ports: &Ports, revise: impl Fn(&mut Layer) -> Result<()>) -> Result<()> {
        let is_whole_host = matches!(ports, Ports::AllBut(_));
        for mut others in std::mem::take(&mut self.profiles) {
            let mut these = others.clone();
            // Both keep what it says of the host, since the class comes from either's ports.
            if !others.is_baked() && these.leave(&Ports::all().without(ports), false) {
                let unrevised = these.clone();
                revise(&mut these)?;
                if these != unrevised {
                    let stays = others.leave(ports, is_whole_host);
                    self.profiles
                        .extend([these].into_iter().chain(stays.then_some(others)));
                    continue;
                }
            }
            self.profiles.push(others);
        }
        Ok(())
    }
}

/// Without its `--set`, a preset's or a file's shorthands mean what they say by themselves.
fn drop_assignments(layer: &mut Layer) -> Result<()> {
    let Some((_, profile)) = &mut layer.profile else {
        return Ok(());
    };
    *profile = Recipe::of(profile).without_set().profile()?.into();
    profile.validate().map(drop).map_err(|_| {
        Error::invalid(format!(
            "{} is not complete without what was set over it; forget it too",
            layer.name
        ))
    })
}

fn drop_keys(layer: &mut Layer, keys: &BTreeSet<String>) -> Result<()> {
    let is_dropped = |key: &str| settings::is_among(key, keys);
    (layer.values.values_mut()).for_each(|values| values.retain(|key, _| !is_dropped(key)));
    layer.values.retain(|_, values| !values.is_empty());
    if (layer.profile.as_ref())
        .is_some_and(|(source, profile)| profile.may_give(*source, is_dropped))
    {
        layer.forgotten.extend(keys.iter().cloned());
    }
    Ok(())
}
