//! What a recorder takes from a reconciler, which has read the settings anyway.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use super::format::{Frame, Kind, Settings};
use crate::reconcile::{SavedState, Status};
use crate::{Record, Scope, Step};

/// The settings, the links and the drift that a reconciler last saw.
pub struct Sighting {
    /// One frame for each device, or none if they could not be read.
    pub(super) settings: Arc<[Frame]>,
    /// By each port's id.
    pub(super) links: BTreeMap<String, Link>,
    /// `None` while it cannot be told.
    pub(super) drift: Option<Vec<Step>>,
}

pub(super) struct Link {
    pub name: String,
    pub is_up: bool,
    pub speed_mbps: Option<u32>,
}

impl Sighting {
    /// Take one whenever [`Status::readings`] has grown. It does no I/O.
    pub fn of(status: &Status) -> Self {
        let ports = || status.ports.values();
        let frame = |record: &Record| {
            let port = ports().find(|port| port.device.id == record.device.id);
            let facts = port.map(|port| &port.facts);
            let mut record = record.clone();
            record.algorithms.clear();
            let is_host = record.device.scope == Scope::Host;
            let settings = Settings {
                outages: Vec::from_iter(status.outages.iter().filter(|_| is_host).cloned()),
                record,
                link_up: facts.and_then(|facts| facts.link_up),
                speed_mbps: facts.and_then(|facts| facts.speed_mbps),
                virtual_functions: facts.map_or(0, |facts| facts.virtual_functions),
            };
            Frame::json(Kind::Settings, &settings)
        };
        let mut links = BTreeMap::new();
        for port in ports() {
            if let Some(is_up) = port.facts.link_up {
                let link = Link {
                    name: port.device.name.clone(),
                    is_up,
                    speed_mbps: port.facts.speed_mbps,
                };
                links.insert(port.device.id.clone(), link);
            }
        }
        let (state, drift) = (status.saved.state, &status.saved.drift);
        let is_told = matches!(state, SavedState::Matches | SavedState::Unsaved);
        let records = status.snapshot.iter().flat_map(|all| &all.devices);
        Self {
            settings: records.map(frame).collect(),
            links,
            drift: (is_told || !drift.is_empty()).then(|| drift.clone()),
        }
    }
}

/// Stands for a step of drift, of which thousands of VFs can have many.
pub(super) fn digest(step: &Step) -> u64 {
    let mut hasher = DefaultHasher::new();
    (&step.device, &step.key, &step.old, &step.new).hash(&mut hasher);
    hasher.finish()
}
