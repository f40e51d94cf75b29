//! What the saved profiles say of the devices that a host has now.

use std::collections::{BTreeMap, HashMap};

use super::layer::HostPart;
use super::resolver::{Resolved, Resolver};
use super::{Layer, Ports, Saved};
use crate::access::Io;
use crate::profile::Wanted;
use crate::settings;
use crate::{Detail, Device, PortRole, Scope, Topology, Values, keys};

/// What one layer says of one device.
pub(crate) struct Say<'a> {
    pub layer: &'a Layer,
    /// Where the layer is among those saved.
    pub place: usize,
    pub wanted: Wanted,
}

/// For each device, what the layers say of it, lowest first.
pub(crate) struct Stacks<'a> {
    pub(super) saved: &'a Saved,
    /// The host, its ports, and its RDMA devices.
    devices: Vec<(Device, Vec<Say<'a>>)>,
    places: HashMap<String, usize>,
    /// By the id of a port or the host, what is said of it and never written.
    declared: HashMap<String, Values>,
    /// Where a profile's sections contradict each other on a card that came later.
    pub faults: Vec<(Device, Detail)>,
}

impl<'a> Stacks<'a> {
    pub fn new(saved: &'a Saved, present: &Topology) -> Self {
        let topology = &saved.with_bonds(present);
        let say = |device: &Device, place: usize, whole: Option<&Wanted>| {
            let layer = &saved.profiles[place];
            Say {
                layer,
                place,
                wanted: layer.share(whole, device),
            }
        };
        let says = |device: &Device, resolved: &Resolved| {
            Vec::from_iter(
                resolved
                    .iter()
                    .map(|(&place, whole)| say(device, place, whole.as_deref())),
            )
        };
        let (mut resolvers, mut by_port) = (BTreeMap::new(), BTreeMap::new());
        for port in &topology.ports {
            let resolver = resolvers
                .entry(&port.id)
                .or_insert(Resolver::new(saved, port, topology));
            by_port.insert(&port.id, resolver.resolve(saved, None));
        }
        let ports = by_port
            .iter()
            .map(|(&id, resolved)| (id.clone(), declared(saved, resolved)));
        let declared: HashMap<_, _> = ports
            .chain([(Device::host().id, saved.declared())])
            .collect();

        let mut devices = vec![(Device::host(), Vec::new())];
        for port in &present.ports {
            devices.push((port.clone(), says(port, &by_port[&port.id])));
        }
        let mut vfs = Vec::new();
        for rdma in &present.rdma {
            let port = topology.port_of(rdma).map(|port| &port.id);
            let resolved = if rdma.is_virtual() {
                let resolver = resolvers.entry(port.unwrap_or(&rdma.id));
                let resolver = resolver.or_insert_with(|| Resolver::alone(saved, rdma));
                Some(&*vfs.push_mut(resolver.resolve(saved, Some(rdma))))
            } else {
                port.map(|id| &by_port[id])
            };
            devices.push((
                rdma.clone(),
                resolved.map_or_else(Vec::new, |resolved| says(rdma, resolved)),
            ));
        }

        // NCCL and UCX follow a layer's compute ports, or else its VFs.
        let compute = topology
            .ports
            .iter()
            .filter(|port| role(&declared[&port.id]) == PortRole::Compute);
        let compute: Vec<_> = compute.map(|port| &by_port[&port.id]).collect();
        for (place, layer) in saved.profiles.iter().enumerate() {
            let marked = match &layer.ports {
                _ if layer.host != HostPart::Class => Vec::new(),
                Ports::Only(ids) if ids.iter().all(|id| !by_port.contains_key(id)) => {
                    vfs.iter().collect()
                }
                _ if by_port.is_empty() => vfs.iter().collect(),
                _ => compute.clone(),
            };
            let marked = marked
                .iter()
                .filter_map(|resolved| resolved.get(&place)?.as_deref());
            let whole = (layer.profile.as_ref())
                .map(|(_, profile)| profile.for_host(&Vec::from_iter(marked)));
            if layer.host != HostPart::Nothing {
                devices[0]
                    .1
                    .push(say(&Device::host(), place, whole.as_ref()));
            }
        }

        (devices.iter_mut()).for_each(|(_, says)| says.retain(|say| !say.wanted.values.is_empty()));
        let faults = resolvers.into_values().filter_map(Resolver::fault);
        Self {
            saved,
            places: devices
                .iter()
                .map(|(device, _)| device.id.clone())
                .zip(0..)
                .collect(),
            faults: faults.collect(),
            devices,
            declared,
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Device, &[Say<'a>])> {
        self.devices
            .iter()
            .map(|(device, says)| (device, &says[..]))
    }

    /// What is said of a port is said of its twins too.
    pub fn of(&self, device: &Device) -> &[Say<'a>] {
        let port = device.ports.first().filter(|_| device.is_twin());
        self.places
            .get(port.unwrap_or(&device.id))
            .map_or(&[], |&place| &self.devices[place].1)
    }

    pub fn role(&self, port_id: &str) -> PortRole {
        self.declared.get(port_id).map_or(PortRole::Compute, role)
    }

    /// The role, the expectations and the waivers of a port or the host.
    pub fn declared(&self, id: &str) -> Values {
        self.declared.get(id).cloned().unwrap_or_default()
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
        for Say { layer, wanted, .. } in says {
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
        if io.device.is_twin() {
            merged.wanted = merged.wanted.only(settings::is_for_twins);
        }
        merged
    }
}

#[derive(Default)]
pub(crate) struct Merged<'a> {
    pub wanted: Wanted,
    /// Where each value comes from.
    pub layers: BTreeMap<String, &'a Layer>,
}

fn role(declared: &Values) -> PortRole {
    keys::ROLE.among(declared).unwrap_or(PortRole::Compute)
}

fn declared(saved: &Saved, resolved: &Resolved) -> Values {
    let mut values = Values::new();
    for (&place, whole) in resolved {
        let layer = &saved.profiles[place];
        let is_its = |whole: &Wanted, key: &str| {
            settings::is_declared(key)
                && whole.sources.get(key).copied() == layer.source()
                && !layer.has_forgotten(key)
        };
        values.extend(
            whole
                .iter()
                .flat_map(|whole| whole.only(|key| is_its(whole, key)).values),
        );
    }
    values
}
