//! What moved between two readings.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::catalog::{self, ALGORITHM, Source};
use super::{Counters, Totals};
use crate::{Device, Error, Result, Scope, Selection, Topology, text};

/// What moved on a host between two readings.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Interval {
    /// The time between the readings.
    pub seconds: f64,
    /// The ports, and then their RDMA devices.
    pub devices: Vec<Moved>,
}

/// What moved on a port or an RDMA device.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Moved {
    /// Whose counters they are.
    #[serde(flatten)]
    pub device: Device,
    /// The time between this device's readings.
    pub seconds: f64,
    /// How much each counter rose, where that is known.
    pub moved: BTreeMap<String, u64>,
    /// The counters whose rise is not known: each `appeared`, `vanished` or was `reset`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unknown: BTreeMap<String, &'static str>,
    /// Why some counters could not be read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unreadable: Vec<String>,
}

/// Why a counter's rise is not known.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Doubt {
    Appeared,
    Vanished,
    Reset,
}

impl Doubt {
    /// As it stands in [`Moved::unknown`].
    pub fn word(self) -> &'static str {
        match self {
            Self::Appeared => "appeared",
            Self::Vanished => "vanished",
            Self::Reset => "reset",
        }
    }

    pub fn called(word: &str) -> Self {
        let mut milder = [Self::Appeared, Self::Vanished].into_iter();
        milder.find(|it| it.word() == word).unwrap_or(Self::Reset)
    }
}

impl Interval {
    /// Compares two readings of one host. Devices are matched by id, so they may be renamed.
    pub fn between(before: &Counters, after: &Counters) -> Result<Self> {
        let (earlier, later) = (before.by_id(), after.by_id());
        let mut devices: Vec<Moved> = Vec::new();
        for new in &after.devices {
            devices.push(match earlier.get(&*new.device.id) {
                Some(old) if new.taken <= old.taken => {
                    return Err(Error::invalid(format!(
                        "the second reading ({:.0}) is not later than the first ({:.0})",
                        new.taken, old.taken
                    )));
                }
                Some(old) => Moved::between(old, new),
                None => Moved::only_in("second", new),
            });
        }
        let gone = (before.devices.iter()).filter(|old| !later.contains_key(&*old.device.id));
        devices.extend(gone.map(|old| Moved::only_in("first", old)));
        fold_twins(&mut devices);
        match devices.iter().find(|device| device.seconds > 0.0) {
            Some(&Moved { seconds, .. }) => Ok(Self { seconds, devices }),
            None => Err(Error::invalid(format!(
                "the readings of {} and {} have no device in common",
                before.hostname, after.hostname
            ))),
        }
    }

    /// Keeps the selected devices, which go by the names that the readings give them.
    pub fn narrow(&mut self, selection: &Selection) -> Result<()> {
        let devices = self.devices.iter().map(|moved| moved.device.clone());
        let (ports, rdma) = devices.partition(|device| device.scope == Scope::Port);
        let all = Topology {
            ports,
            rdma,
            ..Topology::default()
        };
        let chosen = all.select(selection)?;
        let ids: HashSet<_> = chosen
            .ports
            .iter()
            .chain(&chosen.rdma)
            .map(|device| &device.id)
            .collect();
        self.devices.retain(|moved| ids.contains(&moved.device.id));
        Ok(())
    }

    /// What moved on one device.
    pub fn of(&self, device: &Device) -> Option<&Moved> {
        self.devices
            .iter()
            .find(|moved| moved.device.id == device.id)
    }

    /// What moved on the RDMA device that sends through a port, not counting VFs and SFs.
    pub fn rdma_of(&self, port: &Device) -> Option<&Moved> {
        self.devices.iter().find(|rdma| rdma.device.serves(port))
    }
}

impl Counters {
    fn by_id(&self) -> HashMap<&str, &Totals> {
        let devices = self.devices.iter();
        devices.map(|totals| (&*totals.device.id, totals)).collect()
    }
}

impl Moved {
    /// How much a counter rose, if that is known.
    pub fn get(&self, key: &str) -> Option<u64> {
        self.moved.get(key).copied()
    }

    /// How much a counter rose each second, if that is known.
    pub fn rate(&self, key: &str) -> Option<f64> {
        self.get(key).map(|rise| rise as f64 / self.seconds)
    }

    /// What is not known, and why.
    pub fn gaps(&self) -> Vec<String> {
        let unknown = text::group_alike(self.unknown.iter().map(|(key, why)| (key.clone(), why)));
        let unknown = unknown
            .iter()
            .map(|(keys, why)| format!("{why}, so not known: {}", text::some_of(keys)));
        unknown.chain(self.unreadable.iter().cloned()).collect()
    }

    fn between(old: &Totals, new: &Totals) -> Self {
        let mut unreadable = [&old.unreadable[..], &new.unreadable].concat();
        unreadable.sort();
        unreadable.dedup();
        let mut result = Self {
            device: new.device.clone(),
            seconds: new.taken.duration_since(old.taken).as_secs_f64(),
            unreadable,
            ..Self::default()
        };
        for key in old.counters.keys().chain(new.counters.keys()) {
            let rise = match (old.counters.get(key), new.counters.get(key)) {
                (None, _) => Err(Doubt::Appeared),
                (_, None) => Err(Doubt::Vanished),
                _ if old.epoch != new.epoch => Err(Doubt::Reset),
                (Some(&from), Some(&to)) => rise(key, from, to).ok_or(Doubt::Reset),
            };
            match rise {
                Ok(rise) => _ = result.moved.insert(key.clone(), rise),
                Err(why) => _ = result.unknown.insert(key.clone(), why.word()),
            }
        }
        result
    }

    pub(crate) fn add(&mut self, other: &Self) {
        for (key, rise) in &other.moved {
            (self.moved.entry(key.clone())).and_modify(|own| *own = own.saturating_add(*rise));
        }
        self.unknown.extend(other.unknown.clone());
        self.unreadable.extend(other.unreadable.clone());
    }

    fn only_in(reading: &str, totals: &Totals) -> Self {
        Self {
            device: totals.device.clone(),
            unreadable: vec![format!("it is only in the {reading} reading")],
            ..Self::default()
        }
    }
}

/// Counts what moved on the RDMA device of a port's twin with the port's own.
fn fold_twins(devices: &mut Vec<Moved>) {
    let ports = devices.iter().map(|moved| &moved.device);
    for port in Vec::from_iter(ports.filter(|port| !port.twins.is_empty()).cloned()) {
        let is_own = |moved: &Moved| moved.device.is_rdma_of(&port);
        if !devices.iter().any(is_own) {
            continue;
        }
        let is_twins = |moved: &mut Moved| moved.device.serves(&port) && !is_own(moved);
        for twin in devices.extract_if(.., is_twins).collect::<Vec<_>>() {
            let own = devices.iter_mut().filter(|moved| is_own(moved));
            own.for_each(|own| own.add(&twin));
        }
    }
}

/// A counter of 32 bits that fell has wrapped if that is a short step; any other fall is a reset.
fn rise(key: &str, from: u64, to: u64) -> Option<u64> {
    to.checked_sub(from).or_else(|| {
        let wraps = key.starts_with(ALGORITHM) || catalog::find(key)?.source == Source::Transport;
        let step = (to as u32).wrapping_sub(u32::try_from(from).ok()?);
        (wraps && step < 1 << 28).then_some(step.into())
    })
}
