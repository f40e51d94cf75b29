//! The readings of a stretch of time, device by device.

use std::collections::{HashMap, HashSet};
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;

use super::files::Name;
use super::format::{Found, Id, Kind, Layout, Reading, Settings};
use super::reader::{Reader, json, of_kind, stretch_of};
use super::{Coverage, Stretch};
use crate::health::Finding;
use crate::{Device, Error, Host, Result, Scope, Selection, Topology};

/// What was recorded of a stretch of time.
#[derive(Debug)]
#[non_exhaustive]
pub struct Past {
    /// How much of that time is known.
    pub coverage: Coverage,
    /// In the order of writing.
    pub(crate) periods: Vec<Period>,
    pub(crate) tracks: Vec<Track>,
    /// Whether it is of all ports, also of those that were absent throughout.
    is_of_all: bool,
}

impl Past {
    /// The rails that were gone, down or slow, each with the time in which that was so.
    pub(crate) fn outages(&self) -> Vec<Finding> {
        let mut found = Vec::<(&Finding, Vec<Stretch>)>::new();
        for period in &self.periods {
            let all = period.settings.iter().flat_map(|all| all.iter());
            for outage in all.flat_map(|settings| &settings.outages) {
                match found.iter_mut().find(|(known, _)| *known == outage) {
                    Some((_, times)) => times.push(period.stretch),
                    None => found.push((outage, vec![period.stretch])),
                }
            }
        }
        let devices = || self.tracks.iter().flat_map(Track::devices);
        found.retain(|(it, _)| self.is_of_all || devices().any(|own| own.name == it.device));
        let dated = |(outage, times): (&Finding, Vec<Stretch>)| {
            let length = times.iter().map(|it| it.length()).sum::<Duration>();
            let (from, to) = (times[0].from, times[times.len() - 1].to);
            let seconds = length.as_secs_f64();
            outage.clone().evidence(format!(
                "That was so for {seconds:.0} s, within {from:.0} to {to:.0}."
            ))
        };
        found.into_iter().map(dated).collect()
    }
}

/// The time between two readings.
#[derive(Debug)]
pub(crate) struct Period {
    pub stretch: Stretch,
    /// How long it was meant to last at most.
    pub planned: Duration,
    /// `None` if they were not read, or their record is lost.
    pub settings: Option<Arc<[Arc<Settings>]>>,
}

/// One device, under whichever names it had.
#[derive(Debug, Default)]
pub(crate) struct Track {
    pub rows: Vec<Row>,
}

/// What moved on one device in one period.
#[derive(Debug)]
pub(crate) struct Row {
    /// Its place in [`Past::periods`].
    pub period: usize,
    pub layout: Arc<Layout>,
    pub seconds: f64,
    /// Each counter that rose, by its place in the layout's keys.
    pub rises: Vec<(u16, u64)>,
}

/// Some devices' settings. Each is parsed once, so these are equal if they are the same objects.
#[derive(Clone)]
pub(crate) struct InForce(pub Vec<Arc<Settings>>);

impl PartialEq for InForce {
    fn eq(&self, other: &Self) -> bool {
        (self.0.iter().map(Arc::as_ptr)).eq(other.0.iter().map(Arc::as_ptr))
    }
}

impl Eq for InForce {}

impl Hash for InForce {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.iter().for_each(|it| Arc::as_ptr(it).hash(state));
    }
}

impl Period {
    /// Those of the host, of a port, of its twins and of their RDMA devices.
    pub fn settings_of(&self, port: &Device) -> InForce {
        let bears = |settings: &&Arc<Settings>| {
            let device = &settings.record.device;
            device.scope == Scope::Host || device.id == port.id || device.uses(port)
        };
        let all = self.settings.iter().flat_map(|all| all.iter());
        InForce(all.filter(bears).cloned().collect())
    }
}

impl Track {
    /// As it was last.
    pub fn device(&self) -> &Device {
        &self.rows.last().expect("a track has a row").layout.device
    }

    pub fn in_period(&self, period: usize) -> Option<&Row> {
        let place = self.rows.binary_search_by_key(&period, |row| row.period);
        self.rows.get(place.ok()?)
    }

    /// As it was at any time.
    pub fn devices(&self) -> impl Iterator<Item = &Device> {
        let alike = self.rows.chunk_by(|a, b| Arc::ptr_eq(&a.layout, &b.layout));
        alike.map(|rows| &rows[0].layout.device)
    }
}

impl Host {
    /// Reads what a [`super::Recorder`] kept of `stretch`, as far as that lies before `now`. Each
    /// reading that reaches into it counts whole. Devices go by the names that they had then, or
    /// else by their present ones.
    pub fn past(&self, stretch: Stretch, selection: &Selection, now: Timestamp) -> Result<Past> {
        if self.is_replayed() {
            return Err(Error::unsupported(
                "a capture holds no history of counters; ask the host itself",
            ));
        }
        if selection.vfs {
            return Err(Error::unsupported("the history holds no counters of VFs"));
        }
        let asked = Stretch {
            from: super::rounded(stretch.from),
            to: super::rounded(stretch.to.min(now)),
        };
        let (mut reader, mut loader) = (Reader::default(), Loader::default());
        for name in Name::all(self)? {
            if name.reach().overlaps(asked) {
                reader.read(self, name, asked, |frames| loader.load(frames, asked));
            }
        }
        reader.sort();
        let Loader {
            periods,
            mut tracks,
            ..
        } = loader;
        if !selection.devices.is_empty() && !tracks.is_empty() {
            let ids = self.ids_then(&tracks, selection)?;
            let (chosen, others): (Vec<_>, Vec<_>) =
                (tracks.into_iter()).partition(|track| ids.contains(&track.device().id));
            let names = |tracks: &[Track]| -> HashSet<String> {
                let devices = tracks.iter().flat_map(Track::devices);
                devices.map(|device| device.name.clone()).collect()
            };
            let foreign = &names(&others) - &names(&chosen);
            (reader.events).retain(|it| !it.device.iter().any(|name| foreign.contains(name)));
            tracks = chosen;
        }
        tracks.sort_by_key(|track| track.device().scope != Scope::Port);
        Ok(Past {
            coverage: Coverage::of(asked, now, &periods, &tracks, reader),
            periods,
            tracks,
            is_of_all: selection.devices.is_empty(),
        })
    }

    fn ids_then(&self, tracks: &[Track], selection: &Selection) -> Result<HashSet<String>> {
        let mut then = Topology::default();
        for device in tracks.iter().flat_map(Track::devices) {
            let list = match device.scope {
                Scope::Port => &mut then.ports,
                _ => &mut then.rdma,
            };
            if !list.contains(device) {
                list.push(device.clone());
            }
        }
        let mut ids = HashSet::new();
        for name in &selection.devices {
            let one = Selection::of([name]);
            let chosen = then.select(&one).or_else(|unknown| {
                let present = self.topology().and_then(|all| all.select(&one));
                present.map_err(|_| unknown)
            })?;
            let is_recorded = |port: &Device| then.ports.iter().any(|it| it.id == port.id);
            if !chosen.ports.iter().any(is_recorded) {
                let why = format!("the history has no counters of {name} for that time");
                return Err(Error::invalid(why));
            }
            ids.extend(chosen.ports.into_iter().chain(chosen.rdma).map(|it| it.id));
        }
        Ok(ids)
    }
}

#[derive(Default)]
struct Loader {
    periods: Vec<Period>,
    tracks: Vec<Track>,
    /// The place of each device's track, by its id.
    places: HashMap<String, usize>,
    layouts: Parsed<Layout>,
    settings: Parsed<Settings>,
}

/// By their text, so that each is parsed once however many files have it.
type Parsed<T> = HashMap<Vec<u8>, Option<Arc<T>>>;

fn parse<T: DeserializeOwned>(known: &mut Parsed<T>, frame: &Found) -> Option<Arc<T>> {
    let entry = known.entry(frame.content.into());
    entry.or_insert_with(|| json(frame).map(Arc::new)).clone()
}

impl Loader {
    fn load(&mut self, frames: &[Found], asked: Stretch) {
        let by_id =
            |kind| -> HashMap<Id, &Found> { of_kind(frames, kind).map(|it| (it.id, it)).collect() };
        let (layouts, settings) = (by_id(Kind::Layout), by_id(Kind::Settings));
        let mut parsed = HashMap::new();
        let mut in_force = (Vec::new(), None);
        for frame in of_kind(frames, Kind::Reading) {
            let Some(stretch) = stretch_of(frame).filter(|it| it.overlaps(asked)) else {
                continue;
            };
            let Ok(reading) = postcard::from_bytes::<Reading>(frame.content) else {
                continue;
            };
            let mut layout = |id| {
                let entry = parsed.entry(id);
                (entry.or_insert_with(|| parse(&mut self.layouts, layouts.get(&id)?))).clone()
            };
            // Without one of its layouts a whole port could go unmentioned, so it is no reading.
            let found: Option<Vec<_>> =
                reading.devices.iter().map(|it| layout(it.layout)).collect();
            let Some(found) = found else { continue };
            if in_force.0 != reading.settings {
                let each = |id| parse(&mut self.settings, settings.get(id)?);
                let all: Option<Arc<[_]>> = reading.settings.iter().map(each).collect();
                in_force = (reading.settings, all.filter(|all| !all.is_empty()));
            }
            for (layout, mut device) in found.into_iter().zip(reading.devices) {
                (device.rises).retain(|&(place, _)| usize::from(place) < layout.keys.len());
                self.add(Row {
                    period: self.periods.len(),
                    layout,
                    seconds: f64::from(device.milliseconds) / 1000.0,
                    rises: device.rises,
                });
            }
            self.periods.push(Period {
                stretch,
                planned: Duration::from_millis(reading.times.period_ms.into()),
                settings: in_force.1.clone(),
            });
        }
    }

    fn add(&mut self, row: Row) {
        let id = &row.layout.device.id;
        let place = self.places.get(id).copied().unwrap_or_else(|| {
            self.places.insert(id.clone(), self.tracks.len());
            self.tracks.push(Track::default());
            self.tracks.len() - 1
        });
        self.tracks[place].rows.push(row);
    }
}
