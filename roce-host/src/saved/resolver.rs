//! Which layers are for a port or a VF, and what their profiles want there.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::{Layer, Saved};
use crate::profile::{Marking, Source, Wanted};
use crate::{Detail, Device, Topology};

/// By their places, the layers that are for a device, each with all that its profile wants there.
pub(super) type Resolved = BTreeMap<usize, Option<Rc<Wanted>>>;

/// Resolves the layers for one port, and for its VFs, each at most once.
pub(super) struct Resolver<'t> {
    port: &'t Device,
    rdma: Option<&'t Device>,
    covers_port: Vec<bool>,
    /// By a layer's place, and those of the later ones whose class it follows.
    known: BTreeMap<(usize, Vec<usize>), Result<Rc<Wanted>, Detail>>,
}

impl<'t> Resolver<'t> {
    pub fn new(saved: &Saved, port: &'t Device, topology: &'t Topology) -> Self {
        let members = topology
            .bonded_with(port)
            .map(|member| (member, topology.rdma_of(member)));
        let (members, is_spared) = (Vec::from_iter(members), saved.spared.contains(&port.id));
        let covers = |layer: &Layer| layer.covers_port(port, &members, is_spared);
        let mut covers_port: Vec<_> = saved.profiles.iter().map(covers).collect();
        // A preset that the port has left is not for its VFs either.
        let presets = (covers_port.iter_mut().zip(&saved.profiles))
            .filter(|(covers, layer)| **covers && layer.source() == Some(Source::Preset));
        (presets.rev().skip(1)).for_each(|(covers, _)| *covers = false);
        Self {
            port,
            rdma: topology.rdma_of(port),
            covers_port,
            known: BTreeMap::new(),
        }
    }

    /// For a VF whose port is not this host's, as in a virtual machine.
    pub fn alone(saved: &Saved, vf: &'t Device) -> Self {
        let covers_port = saved.profiles.iter().map(|layer| layer.ports.has(&vf.id));
        Self {
            port: vf,
            rdma: None,
            covers_port: covers_port.collect(),
            known: BTreeMap::new(),
        }
    }

    /// For the port, or else for that VF. Only the last preset counts.
    pub fn resolve(&mut self, saved: &Saved, vf: Option<&Device>) -> Resolved {
        let (mut resolved, mut has_preset) = (Resolved::new(), false);
        let (mut later, mut leaders) = (Marking::default(), Vec::new());
        for (place, layer) in saved.profiles.iter().enumerate().rev() {
            let covers_port = self.covers_port[place];
            if !vf.map_or(covers_port, |vf| layer.covers_vf(vf, covers_port))
                || (layer.source() == Some(Source::Preset)
                    && std::mem::replace(&mut has_preset, true))
            {
                continue;
            }
            let Some((source, profile)) = &layer.profile else {
                resolved.insert(place, None);
                continue;
            };
            let is_led = later.is_marked() && profile.follows_class(*source);
            let key = (place, if is_led { leaders.clone() } else { Vec::new() });
            let whole = self.known.entry(key).or_insert_with(|| {
                let led =
                    is_led.then(|| profile.for_port_under(&later, *source, self.port, self.rdma));
                Ok(Rc::new(led.flatten().map_or_else(
                    || profile.for_port(self.port, self.rdma),
                    Ok,
                )?))
            });
            resolved.extend(whole.clone().map(|whole| (place, Some(whole))));
            let is_kept = |key: &str| !layer.has_forgotten(key);
            leaders.extend(
                later
                    .add_below(profile, *source, self.port, self.rdma, is_kept)
                    .then_some(place),
            );
        }
        resolved
    }

    /// The first layer that could not be resolved, and why.
    pub fn fault(self) -> Option<(Device, Detail)> {
        Some((
            self.port.clone(),
            self.known.into_values().find_map(Result::err)?,
        ))
    }
}
