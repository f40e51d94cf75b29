//! What the saved profiles say of the devices that a host has now.

use std::collections::{BTreeMap, HashMap};

use super::layer::HostPart;
use super::{Layer, Ports, Saved};
use crate::access::Io;
use crate::profile::{Source, Wanted};
use crate::settings;
use crate::{Detail, Device, PortRole, Scope, Topology, Values, keys};

/// What one layer says of one device.
pub(crate) struct Say<'a> {
    pub layer: &'a Layer,
    pub wanted: Wanted,
}

/// For each device, what the layers say of it, lowest first.
pub(crate) struct Stacks<'a> {
    pub(super) saved: &'a Saved,
    /// The host, its ports, and its RDMA devices.
    devices: Vec<(Device, Vec<Say<'a>>)>,
    places: HashMap<String, usize>,
    roles: HashMap<String, PortRole>,
    /// Where a profile's sections contradict each other on a card that came later.
    pub faults: Vec<(Device, Detail)>,
}

/// A layer, and all that its whole profile wants of one port.
type Whole<'a> = (&'a Layer, Option<Wanted>);

impl<'a> Stacks<'a> {
    pub fn new(saved: &'a Saved, present: &Topology) -> Self {
        let topology = &saved.with_bonds(present);
        let mut this = Self {
            saved,
            devices: vec![(Device::host(), Vec::new())],
            places: HashMap::new(),
            roles: HashMap::new(),
            faults: Vec::new(),
        };
        let mut wholes = BTreeMap::new();
        for port in &topology.ports {
            let found = this.wholes(port, topology.rdma_of(port), |layer| {
                layer.covers_port(port, topology)
            });
            for (layer, whole) in found
                .iter()
                .filter(|(layer, _)| !layer.has_forgotten(keys::ROLE.name()))
            {
                let own = whole.as_ref().filter(|whole| {
                    whole.sources.get(keys::ROLE.name()).copied() == layer.source()
                });
                this.roles.extend(
                    own.and_then(Wanted::role)
                        .map(|role| (port.id.clone(), role)),
                );
            }
            wholes.insert(&port.id, found);
        }
        for port in &present.ports {
            let mut says = Vec::new();
            for layer in &saved.profiles {
                let said = |of: &Device| {
                    wholes[&of.id]
                        .iter()
                        .find(|(own, _)| std::ptr::eq(*own, layer))
                };
                let mut wanted = said(port)
                    .map(|(_, whole)| layer.share(whole.as_ref(), port))
                    .unwrap_or_default();
                // A card's settings are the same on all of its ports.
                for sibling in present.siblings(std::slice::from_ref(port)) {
                    let whole = said(sibling).and_then(|(_, whole)| whole.as_ref());
                    wanted.fill_from(&layer.share(whole, port).only(settings::is_card_key));
                }
                says.push(Say { layer, wanted });
            }
            this.devices.push((port.clone(), says));
        }
        let mut guests = Vec::new();
        for rdma in &present.rdma {
            let port = topology.port_of(rdma);
            let own = rdma.is_virtual().then(|| {
                let covers_port = |layer: &Layer| {
                    port.map_or(layer.ports.has(&rdma.id), |port| {
                        layer.covers_port(port, topology)
                    })
                };
                let function = port.and_then(|port| topology.rdma_of(port));
                this.wholes(port.unwrap_or(rdma), function, |layer| {
                    layer.covers_vf(rdma, covers_port(layer))
                })
            });
            let found = own.as_ref().or(port.map(|port| &wholes[&port.id]));
            let say = |(layer, whole): &Whole<'a>| Say {
                layer,
                wanted: layer.share(whole.as_ref(), rdma),
            };
            this.devices
                .push((rdma.clone(), found.into_iter().flatten().map(say).collect()));
            guests.extend(own.into_iter().flatten());
        }
        wholes.retain(|id, _| this.role(id) == PortRole::Compute);
        let compute: Vec<_> = topology
            .ports
            .iter()
            .filter_map(|port| wholes.get(&port.id))
            .flatten()
            .collect();
        this.devices[0].1 = host_says(saved, &compute, &guests, !present.ports.is_empty());
        for (place, (device, says)) in this.devices.iter_mut().enumerate() {
            says.retain(|say| !say.wanted.values.is_empty());
            this.places.insert(device.id.clone(), place);
        }
        this
    }

    /// The layers that are for a port or a VF. Only the last preset among them counts.
    fn wholes(
        &mut self,
        port: &Device,
        rdma: Option<&Device>,
        covers: impl Fn(&Layer) -> bool,
    ) -> Vec<Whole<'a>> {
        let is_preset = |layer: &Layer| layer.source() == Some(Source::Preset);
        let mut found: Vec<Whole> = Vec::new();
        for layer in self.saved.profiles.iter().filter(|layer| covers(layer)) {
            found.retain(|(earlier, _)| !(is_preset(earlier) && is_preset(layer)));
            match layer
                .profile
                .as_ref()
                .map(|(_, profile)| profile.for_port(port, rdma))
                .transpose()
            {
                Ok(whole) => found.push((layer, whole)),
                Err(error) => self.faults.push((port.clone(), error.into())),
            }
        }
        found
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Device, &[Say<'a>])> {
        self.devices
            .iter()
            .map(|(device, says)| (device, &says[..]))
    }

    pub fn of(&self, device: &Device) -> &[Say<'a>] {
        self.places
            .get(&device.id)
            .map_or(&[], |&place| &self.devices[place].1)
    }

    pub fn role(&self, port_id: &str) -> PortRole {
        self.roles
            .get(port_id)
            .copied()
            .unwrap_or(PortRole::Compute)
    }

    /// Each key's last value as it was written, which takes no read.
    pub fn written(&self, device: &Device) -> Values {
        self.of(device)
            .iter()
            .flat_map(|say| say.wanted.values.clone())
            .collect()
    }

    /// What is wanted of a device. One layer's keys can stand for another's, as `pfc` does for
    /// `pause`, so on a port each is first spelt out for its card.
    pub fn merged(&self, io: &mut Io, always_spelt_out: bool) -> Merged<'a> {
        let says = self.of(io.device);
        let is_spelt_out = io.device.scope == Scope::Port && (always_spelt_out || says.len() > 1);
        let card = is_spelt_out.then(|| io.read_for(&self.written(io.device)));
        let mut merged = Merged::default();
        for Say { layer, wanted } in says {
            let as_written = || {
                wanted
                    .values
                    .iter()
                    .map(|(key, value)| (key.clone(), (value.clone(), Some(key.clone()))))
                    .collect()
            };
            let values = card
                .as_ref()
                .map_or_else(as_written, |card| settings::spelt_out(card, &wanted.values));
            for (key, (value, written)) in values {
                let is_required = written.is_some_and(|key| wanted.required.contains(&key));
                // What a profile merely offers, and the device lacks, is not worth a line each time.
                let is_quiet = !is_required && layer.profile.is_some();
                for (set, is_in) in [
                    (&mut merged.wanted.required, is_required),
                    (&mut merged.wanted.quiet, is_quiet),
                ] {
                    if is_in {
                        set.insert(key.clone())
                    } else {
                        set.remove(&key)
                    };
                }
                merged.layers.insert(key.clone(), layer);
                merged.wanted.values.insert(key, value);
            }
        }
        settings::drop_overruled(&mut merged.wanted.values);
        merged
    }
}

#[derive(Default)]
pub(crate) struct Merged<'a> {
    pub wanted: Wanted,
    /// Where each value comes from.
    pub layers: BTreeMap<String, &'a Layer>,
}

/// NCCL and UCX follow a layer's compute ports, or else its VFs.
fn host_says<'a>(
    saved: &'a Saved,
    compute: &[&Whole<'a>],
    guests: &[Whole<'a>],
    has_ports: bool,
) -> Vec<Say<'a>> {
    let say = |layer: &'a Layer| {
        let is_marked =
            |(own, _): &&Whole| std::ptr::eq(*own, layer) && layer.host == HostPart::Class;
        let mut marked: Vec<_> = compute.iter().copied().filter(is_marked).collect();
        let is_for_vfs = match &layer.ports {
            Ports::Only(ids) => ids.iter().all(|id| id.contains('/')),
            Ports::AllBut(_) => !has_ports,
        };
        if is_for_vfs {
            marked.extend(guests.iter().filter(is_marked));
        }
        let marked: Vec<_> = marked
            .iter()
            .filter_map(|(_, whole)| whole.as_ref())
            .collect();
        let whole = layer
            .profile
            .as_ref()
            .map(|(_, profile)| profile.for_host(&marked));
        Say {
            layer,
            wanted: layer.share(whole.as_ref(), &Device::host()),
        }
    };
    let layers = saved
        .profiles
        .iter()
        .filter(|layer| layer.host != HostPart::Nothing);
    layers.map(say).collect()
}
