//! Compares hosts with the settings that most of them have.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use super::class::{Class, Classes};
use super::report::{Census, Judged};
use super::scan::{Scan, Scanned};
use super::tables::{Memo, Numbering};
use super::{Difference, Finding};
use crate::{PortRole, Scope};

/// Bounds the search for the nearest class, where the reference has very many.
const MOST_CANDIDATES: usize = 16;

/// The names of the devices of each class.
type Devices = BTreeMap<Class, Vec<String>>;
/// The number of devices of each class.
type Counts = BTreeMap<Class, usize>;

#[derive(Default, PartialEq, Eq, Hash)]
struct Layout {
    host: Devices,
    /// Each with its RDMA device's settings.
    ports: Devices,
    /// The compute ports among them, and the storage ports. Both are empty unless it has the latter.
    roles: [Devices; 2],
    vfs: Devices,
}

impl Layout {
    fn has_roles(&self) -> bool {
        self.roles.iter().all(|ports| !ports.is_empty())
    }
}

#[derive(Default)]
pub(super) struct Majority {
    classes: Classes,
    layouts: Numbering<Layout>,
    hosts: Vec<u32>,
}

impl Majority {
    pub fn add(&mut self, scan: &Scan, census: &mut Census) {
        let mut layout = Layout::default();
        for Scanned { device, body } in &scan.devices {
            let mut bodies = vec![&**body];
            let devices = match device.scope {
                _ if scan.is_management(device) => continue,
                Scope::Host => &mut layout.host,
                Scope::Port => {
                    if let Some(rdma) = scan.rdma_of(device) {
                        // The first port of a hardware bond shows some settings for both.
                        let first = scan.of(Scope::Port).find(|port| {
                            port.device.id != device.id
                                && rdma.device.ports.first() == Some(&port.device.id)
                        });
                        bodies.extend(
                            [Some(rdma), first]
                                .into_iter()
                                .flatten()
                                .map(|found| &*found.body),
                        );
                    }
                    &mut layout.ports
                }
                _ if device.is_virtual() => &mut layout.vfs,
                _ => continue,
            };
            let class = self.classes.of(&bodies);
            let role = (device.scope == Scope::Port && !scan.storage.is_empty())
                .then(|| &mut layout.roles[usize::from(scan.storage.contains(&device.id))]);
            for devices in [devices].into_iter().chain(role) {
                devices.entry(class).or_default().push(device.name.clone());
            }
        }
        for (role, ports) in [PortRole::Compute, PortRole::Storage]
            .iter()
            .zip(&layout.roles)
        {
            if ports.len() > 1 {
                census.note(
                    &format!("its {role} ports are not all alike"),
                    &scan.hostname,
                );
            }
        }
        self.hosts.push(self.layouts.number(layout));
    }

    /// What is found on each host, in the order that they were added.
    pub fn judge(&self) -> impl Iterator<Item = Judged> {
        let layouts = || self.hosts.iter().map(|&layout| self.layouts.item(layout));
        let with_ports = layouts().filter(|layout| !layout.ports.is_empty());
        let (host, ports) =
            commonest(with_ports.map(|layout| (shape(&layout.host), shape(&layout.ports))))
                .unwrap_or_default();
        // Only the hosts of the majority say which settings go with which role.
        let with_roles = layouts().filter(|layout| {
            layout.has_roles() && ports.len() > 1 && shape(&layout.ports) == ports
        });
        let roles = commonest(with_roles.map(|layout| layout.roles.each_ref().map(counts)));
        // VFs come and go, so only the hosts that have some have a say, and their number has none.
        let with_vfs = layouts().filter(|layout| !layout.vfs.is_empty());
        let vfs = commonest(with_vfs.map(|layout| {
            layout
                .vfs
                .keys()
                .map(|&class| (class, 0))
                .collect::<Counts>()
        }))
        .unwrap_or_default();
        let mut judge = Judge {
            classes: &self.classes,
            findings: Memo::default(),
        };
        layouts().map(move |layout| {
            if layout.ports.is_empty() {
                return vec![(
                    Arc::new(Finding::refusal("there is no port to compare")),
                    vec!["host".into()],
                )];
            }
            let mut judged = judge.devices(&layout.host, &host);
            let pairs = match roles.as_ref().filter(|_| layout.has_roles()) {
                Some(roles) => layout.roles.iter().zip(roles).collect(),
                None => vec![(&layout.ports, &ports)],
            };
            for (own, reference) in pairs {
                judged.extend(judge.devices(own, reference));
                judged.extend(missing_ports(own, reference));
            }
            judged.extend(judge.devices(&layout.vfs, &vfs));
            judged
        })
    }
}

/// Where all ports are alike their number does not matter, which a count of 0 stands for.
fn shape(devices: &Devices) -> Counts {
    let mut counts = counts(devices);
    if devices.len() == 1 {
        counts.values_mut().for_each(|count| *count = 0);
    }
    counts
}

fn counts(devices: &Devices) -> Counts {
    let count = |(&class, names): (&Class, &Vec<String>)| (class, names.len());
    devices.iter().map(count).collect()
}

/// The first of the most frequent items.
fn commonest<T: Hash + Eq>(items: impl Iterator<Item = T>) -> Option<T> {
    let mut tally = HashMap::new();
    for (place, item) in items.enumerate() {
        tally.entry(item).or_insert((0, std::cmp::Reverse(place))).0 += 1;
    }
    tally
        .into_iter()
        .max_by_key(|(_, rank)| *rank)
        .map(|(item, _)| item)
}

fn missing_ports(own: &Devices, reference: &Counts) -> Option<(Arc<Finding>, Vec<String>)> {
    let (found, expected) = (
        own.values().map(Vec::len).sum::<usize>(),
        reference.values().sum::<usize>(),
    );
    (found < expected).then(|| {
        let difference = Difference {
            key: "ports".into(),
            found: (found as u32).into(),
            expected: (expected as u32).into(),
        };
        (
            Arc::new(Finding {
                differences: vec![difference],
                ..Finding::default()
            }),
            vec!["host".into()],
        )
    })
}

struct Judge<'a> {
    classes: &'a Classes,
    findings: Memo<(Class, Class), Arc<Finding>>,
}

impl Judge<'_> {
    fn compare(&mut self, own: Class, other: Class) -> Arc<Finding> {
        self.findings.get(&(own, other)).unwrap_or_else(|| {
            let finding = Arc::new(self.classes.compare(own, other));
            self.findings.keep((own, other), finding.bytes(), finding)
        })
    }

    /// A device that has no like in the reference is compared with the nearest class, by
    /// preference one that the host has too few of.
    fn devices(&mut self, own: &Devices, reference: &Counts) -> Judged {
        let is_short = |(class, &count): (&Class, &usize)| {
            (own.get(class).map_or(0, Vec::len) < count).then_some(*class)
        };
        let short: Vec<Class> = reference.iter().filter_map(is_short).collect();
        let all: Vec<Class> = reference.keys().copied().collect();
        let mut judged = Judged::new();
        for (&class, names) in own {
            let (candidates, expected) = match reference.get(&class) {
                Some(&count) if names.len() > count && !short.is_empty() => (&short[..], count),
                Some(_) => (&[class][..], 0),
                None if short.is_empty() => (&all[..], 0),
                None => (&short[..], 0),
            };
            let findings = candidates
                .iter()
                .take(MOST_CANDIDATES)
                .map(|&other| self.compare(class, other));
            let nearest = findings.min_by_key(|finding| finding.differences.len());
            judged.extend(nearest.map(|mut finding| {
                if expected > 0 {
                    Arc::make_mut(&mut finding).among = Some(names.len() - expected);
                }
                (finding, names.clone())
            }));
        }
        judged
    }
}
