//! Reads a snapshot quickly. Most devices of a fleet have the very same text for their settings,
//! so each distinct text is parsed once.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::tables::Memo;
use crate::snapshot::{carries_management, json_document};
use crate::{
    Device, Error, FORMAT, ProfileVersion, Record, RecordedHealth, Result, Scope, Skipped, Snapshot,
};

/// Well above the 128 ports of the largest hosts. Comparing ports takes time by their square.
const MOST_PORTS: usize = 256;

/// A [`Snapshot`], with each device's settings left as text.
#[derive(Deserialize)]
struct Outline<'a> {
    format: u32,
    hostname: String,
    #[serde(rename = "taken")]
    _taken: Timestamp,
    simulated: bool,
    #[serde(borrow)]
    devices: Vec<DeviceOutline<'a>>,
    #[serde(default)]
    skipped: Vec<Skipped>,
    #[serde(default)]
    management: HashSet<String>,
    profiles: Option<Vec<ProfileVersion>>,
    #[serde(default)]
    storage: HashSet<String>,
    health: Option<RecordedHealth>,
}

/// The fields of [`Device`] are repeated here, because serde cannot flatten beside raw text.
#[derive(Deserialize)]
struct DeviceOutline<'a> {
    scope: Scope,
    id: String,
    name: String,
    #[serde(default)]
    pci: String,
    #[serde(default)]
    model: String,
    firmware: Option<String>,
    bond: Option<String>,
    #[serde(default)]
    ports: Vec<String>,
    #[serde(borrow)]
    settings: &'a RawValue,
    #[serde(borrow)]
    unsupported: Option<&'a RawValue>,
    #[serde(borrow)]
    unreadable: Option<&'a RawValue>,
    #[serde(borrow)]
    algorithms: Option<&'a RawValue>,
}

/// The settings of any number of devices.
pub(super) struct Body {
    /// No two bodies have the same.
    pub serial: u64,
    /// With no device filled in.
    pub record: Record,
}

pub(super) struct Scanned {
    pub device: Device,
    pub body: Arc<Body>,
}

/// One host.
pub(super) struct Scan {
    pub hostname: String,
    pub simulated: bool,
    pub devices: Vec<Scanned>,
    pub skipped: Vec<Skipped>,
    pub management: HashSet<String>,
    pub profiles: Option<Vec<ProfileVersion>>,
    pub storage: HashSet<String>,
    pub health: Option<RecordedHealth>,
}

impl Scan {
    pub fn of(&self, scope: Scope) -> impl Iterator<Item = &Scanned> {
        self.devices
            .iter()
            .filter(move |found| found.device.scope == scope)
    }

    pub fn is_management(&self, device: &Device) -> bool {
        carries_management(device, |id| self.management.contains(id))
    }

    /// The RDMA device that sends through a port, not counting VFs and SFs.
    pub fn rdma_of(&self, port: &Device) -> Option<&Scanned> {
        self.of(Scope::Rdma)
            .find(|rdma| rdma.device.is_rdma_of(port))
    }
}

#[derive(Default)]
pub(super) struct Scanner {
    bodies: Memo<String, Arc<Body>>,
    serial: u64,
    text: String,
}

impl Scanner {
    pub fn scan(&mut self, json: &str, file: &str) -> Result<Scan> {
        let scan = self.try_scan(json).ok_or_else(|| {
            // The full parser knows the line and the cause.
            Snapshot::parse(json, file)
                .err()
                .unwrap_or_else(|| Error::invalid("a device lacks its scope, id or name"))
        })?;
        if scan.of(Scope::Port).count() > MOST_PORTS {
            return Err(Error::invalid(format!(
                "it has more than the limit of {MOST_PORTS} ports"
            )));
        }
        Ok(scan)
    }

    fn try_scan(&mut self, json: &str) -> Option<Scan> {
        let outline: Outline = serde_json::from_str(json_document(json)?.1).ok()?;
        if outline.format != FORMAT || json.len() > Snapshot::LIMIT {
            return None;
        }
        let mut devices = Vec::with_capacity(outline.devices.len());
        for found in outline.devices {
            let body = self.body(&found)?;
            let DeviceOutline {
                scope,
                id,
                name,
                pci,
                model,
                firmware,
                bond,
                ports,
                ..
            } = found;
            let device = Device {
                scope,
                id,
                name,
                pci,
                model,
                firmware,
                bond,
                ports,
                ..Device::default()
            };
            if scope != Scope::Port || !body.record.has_only_card_settings() {
                devices.push(Scanned { device, body });
            }
        }
        Some(Scan {
            hostname: outline.hostname,
            simulated: outline.simulated,
            devices,
            skipped: outline.skipped,
            management: outline.management,
            profiles: outline.profiles,
            storage: outline.storage,
            health: outline.health,
        })
    }

    fn body(&mut self, found: &DeviceOutline) -> Option<Arc<Body>> {
        self.text.clear();
        for part in [
            Some(found.settings),
            found.unsupported,
            found.unreadable,
            found.algorithms,
        ] {
            self.text.extend([part.map_or("", RawValue::get), "\0"]);
        }
        if let Some(body) = self.bodies.get(self.text.as_str()) {
            return Some(body);
        }
        let mut record = Record {
            settings: parse(Some(found.settings))?,
            unsupported: parse(found.unsupported)?,
            unreadable: parse(found.unreadable)?,
            algorithms: parse(found.algorithms)?,
            ..Record::default()
        };
        record.respell();
        self.serial += 1;
        let body = Arc::new(Body {
            serial: self.serial,
            record,
        });
        Some(self.bodies.keep(self.text.clone(), self.text.len(), body))
    }
}

fn parse<T: DeserializeOwned + Default>(raw: Option<&RawValue>) -> Option<T> {
    raw.map_or(Some(T::default()), |raw| {
        serde_json::from_str(raw.get()).ok()
    })
}
