//! Which ports a saved profile is for, on whichever cards the host has now.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::layer::HostPart;
use super::{Layer, Saved, Stacks};
use crate::model::Attempt;
use crate::{Device, Scope, Topology, Values};

/// Ports, and single VFs, by id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Ports {
    /// These include every port that comes later.
    AllBut(BTreeSet<String>),
    Only(BTreeSet<String>),
}

impl Ports {
    pub fn all() -> Self {
        Self::AllBut(BTreeSet::new())
    }

    pub fn ids(&self) -> &BTreeSet<String> {
        let (Self::AllBut(ids) | Self::Only(ids)) = self;
        ids
    }

    pub fn has(&self, id: &str) -> bool {
        self.ids().contains(id) == matches!(self, Self::Only(_))
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Only(ids) if ids.is_empty())
    }

    pub fn without(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::AllBut(ours), Self::AllBut(theirs)) => Self::Only(theirs - ours),
            (Self::AllBut(ours), Self::Only(theirs)) => Self::AllBut(ours | theirs),
            (Self::Only(ours), Self::AllBut(theirs)) => Self::Only(ours & theirs),
            (Self::Only(ours), Self::Only(theirs)) => Self::Only(ours - theirs),
        }
    }

    pub fn with(&self, other: &Self) -> Self {
        Self::all().without(&Self::all().without(self).without(other))
    }
}

impl Saved {
    /// Hands all that was a port's to the card that has taken its slot.
    pub fn follow_slots(&mut self, topology: &Topology) {
        let is_in = |ports: &[Device], id: &str| ports.iter().any(|port| port.id == id);
        let mut heirs = BTreeMap::new();
        for gone in self
            .ports
            .iter()
            .filter(|port| !is_in(&topology.ports, &port.id))
        {
            let is_heir = |port: &&Device| port.pci == gone.pci && !is_in(&self.ports, &port.id);
            heirs.extend(
                topology
                    .ports
                    .iter()
                    .find(is_heir)
                    .map(|heir| (gone.id.clone(), heir.id.clone())),
            );
        }
        // A twin was saved as a port of its own, or its driver has come up before the port's.
        let is_one = |a: &Device, b: &Device| {
            a.functions()
                .any(|it| b.functions().any(|other| it.id == other.id))
        };
        let mut stand_ins = BTreeMap::new();
        for known in self
            .ports
            .iter()
            .filter(|it| !is_in(&topology.ports, &it.id))
        {
            let port = topology.ports.iter().find(|port| is_one(port, known));
            stand_ins.extend(port.map(|port| (known.id.clone(), port.id.clone())));
        }
        if heirs.is_empty() && stand_ins.is_empty() {
            return;
        }
        // The ids of RDMA devices start with their port's.
        let renamed = |id: &String| {
            let port = id.split('/').next().unwrap_or_default();
            let inherited = || heirs.get(port).map(|heir| id.replacen(port, heir, 1));
            stand_ins
                .get(id)
                .cloned()
                .or_else(inherited)
                .unwrap_or(id.clone())
        };
        let mut seen = BTreeSet::new();
        self.ports.retain_mut(|port| {
            port.id = renamed(&port.id);
            seen.insert(port.id.clone())
        });
        self.spared = self.spared.iter().map(renamed).collect();
        for layer in &mut self.profiles {
            let (Ports::AllBut(ids) | Ports::Only(ids)) = &mut layer.ports;
            *ids = ids.iter().map(renamed).collect();
            for (id, values) in std::mem::take(&mut layer.values) {
                layer.values.entry(renamed(&id)).or_default().extend(values);
            }
        }
    }

    /// Takes note of new ports. One that carries the management path stays out of every profile.
    pub fn meet_new_ports(
        &mut self,
        topology: &Topology,
        management: impl Fn() -> Attempt<BTreeSet<String>>,
    ) -> Attempt {
        let mut new = topology.ports.clone();
        new.retain(|port| self.ports.iter().all(|known| known.id != port.id));
        if new.is_empty() || self.profiles.iter().all(|layer| layer.profile.is_none()) {
            return Ok(());
        }
        let mut spared = &management()? | &self.spared;
        spared.retain(|id| new.iter().any(|port| port.id == *id));
        self.spared.extend(spared.clone());
        let spared = Ports::Only(spared);
        (self.profiles.iter_mut()).for_each(|layer| layer.ports = layer.ports.without(&spared));
        self.ports.extend(new);
        Ok(())
    }

    /// Notes the ports that carry the management path now. Of an absent one, nothing new is known.
    pub fn spare(&mut self, management: &BTreeSet<String>, topology: &Topology) {
        self.spared
            .retain(|id| topology.ports.iter().all(|port| port.id != *id));
        self.spared.extend(management.clone());
    }

    /// Notes the ports as they are now. An absent one is let go only where `is_whole_host`, and
    /// no profile names it.
    pub fn see(&mut self, topology: &Topology, is_whole_host: bool) {
        let is_named = |port: &Device| {
            self.spared.contains(&port.id)
                || self.profiles.iter().any(|layer| layer.names(&port.id))
        };
        let mut absent = self.ports.clone();
        absent.retain(|known| {
            topology.ports.iter().all(|port| port.id != known.id)
                && (!is_whole_host || is_named(known))
        });
        let place = |port: &Device| Device {
            firmware: None,
            twins: (port.twins.iter().cloned())
                .map(|twin| Device {
                    firmware: None,
                    ..twin
                })
                .collect(),
            ..port.clone()
        };
        self.ports = topology.ports.iter().map(place).chain(absent).collect();
    }

    /// The ports that a profile is for and that the host no longer has, and the twin functions
    /// that one which it has is short of.
    pub fn absent<'a>(&'a self, topology: &'a Topology) -> impl Iterator<Item = &'a Device> {
        let gone = |known: &'a Device| -> Vec<_> {
            let Some(now) = topology.ports.iter().find(|now| now.id == known.id) else {
                return vec![known];
            };
            let is_short = now.functions().count() < known.functions().count();
            let is_gone = |it: &&Device| is_short && now.functions().all(|own| own.pci != it.pci);
            known.functions().filter(is_gone).collect()
        };
        let all = self.ports.iter().map(move |known| (known, gone(known)));
        let covered = all.filter(|(known, gone)| {
            !gone.is_empty() && (self.would_give(known, "") || !self.declared_of(known).is_empty())
        });
        covered.flat_map(|(_, gone)| gone)
    }

    /// Whether a profile was given to this very port, or has its name or address in a section.
    pub fn singles_out(&self, port: &Device, rdma: Option<&Device>) -> bool {
        self.profiles
            .iter()
            .any(|layer| match (&layer.ports, &layer.profile) {
                (Ports::Only(ids), Some(_)) if ids.contains(&port.id) => true,
                (_, profile) => profile.iter().any(|(_, it)| it.spells_out(port, rdma)),
            })
    }

    /// Whether jobs may need a port: it is not excluded, and has not carried the management path.
    pub fn may_serve_jobs(&self, port: &Device) -> bool {
        let id = port.ports.first().unwrap_or(&port.id);
        let is_left_out =
            |layer: &Layer| matches!(&layer.ports, Ports::AllBut(ids) if ids.contains(id));
        self.is_for(port)
            || !(self.spared.contains(id)
                || self.excludes(port, None)
                || self.profiles.iter().any(is_left_out))
    }

    /// Whether a port is any of the profiles' business.
    pub fn is_for(&self, port: &Device) -> bool {
        let id = port.ports.first().unwrap_or(&port.id);
        let has_it = self.profiles.iter().any(|layer| layer.ports.has(id));
        has_it && !self.excludes(port, None)
    }

    pub fn excludes(&self, port: &Device, rdma: Option<&Device>) -> bool {
        let mut profiles = self.profiles.iter().flat_map(|layer| &layer.profile);
        profiles.any(|(_, profile)| profile.excludes(port, rdma))
    }

    /// What the profiles declare of the host.
    pub(super) fn declared(&self) -> Values {
        let own = |layer: &Layer| {
            let whole = layer
                .profile
                .iter()
                .filter(|_| layer.host != HostPart::Nothing);
            let all = whole.flat_map(|(source, profile)| profile.declared(*source));
            Vec::from_iter(all.filter(|(key, _)| !layer.has_forgotten(key)))
        };
        self.profiles.iter().flat_map(own).collect()
    }

    /// What they would declare of a port that is not there.
    pub fn declared_of(&self, port: &Device) -> Values {
        let id = port.ports.first().unwrap_or(&port.id);
        let known = self
            .ports
            .iter()
            .find(|known| known.id == *id)
            .unwrap_or(port);
        let alone = Topology {
            ports: vec![known.clone()],
            ..Topology::default()
        };
        Stacks::new(self, &alone).declared(id)
    }

    /// Whether a key that starts with `prefix` would be set on a port, or on an RDMA device of its.
    pub fn would_give(&self, port: &Device, prefix: &str) -> bool {
        let rdma = Device {
            scope: Scope::Rdma,
            id: format!("{}/rdma", port.id),
            ports: vec![port.id.clone()],
            ..Device::default()
        };
        let alone = Topology {
            ports: vec![port.clone()],
            rdma: vec![rdma.clone()],
            ..Topology::default()
        };
        let stacks = Stacks::new(self, &alone);
        [port, &rdma].iter().any(|device| {
            stacks
                .written(device)
                .keys()
                .any(|key| key.starts_with(prefix))
        })
    }

    /// The host with each port in the bond that it was last in. At boot, the bond may come later.
    pub(super) fn with_bonds(&self, topology: &Topology) -> Topology {
        let mut topology = topology.clone();
        for port in topology.ports.iter_mut().filter(|port| port.bond.is_none()) {
            let known = self.ports.iter().find(|known| known.id == port.id);
            port.bond = known.and_then(|known| known.bond.clone());
        }
        topology
    }
}
