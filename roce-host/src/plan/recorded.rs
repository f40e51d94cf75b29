//! Works out what is wanted of each device, from a snapshot or the journal.

use std::collections::{HashMap, HashSet};

use super::Targets;
use crate::profile::Wanted;
use crate::settings::restorable;
use crate::{
    Device, Error, Note, NoteKind, ORIGINAL, Record, Result, Scope, Selection, Snapshot, Topology,
};

impl Targets {
    /// A snapshot is restored whole or not at all. `original` has every card that the host ever had.
    pub fn from_snapshot(
        snapshot: &Snapshot,
        topology: &Topology,
        selection: &Selection,
    ) -> Result<Self> {
        let mut this = Self::from_records(&snapshot.devices, topology, selection)?;
        if let Some((record, why)) = this
            .missing
            .iter()
            .find(|(record, _)| record.device.scope == Scope::Port && snapshot.origin != ORIGINAL)
        {
            let hint = if this.iter().any(|target| target.device.scope == Scope::Port) {
                "; use -d to work on the other ports"
            } else {
                ""
            };
            return Err(Error::unsupported(format!(
                "{}: {why}{hint}",
                record.device.name
            )));
        }
        if this.iter().next().is_none() {
            return Err(Error::invalid(format!(
                "{} has none of these devices",
                snapshot.origin
            )));
        }
        let note = |(Record { device, .. }, why): &(Record, String)| {
            let kind = if device.scope == Scope::Port {
                NoteKind::Skipped
            } else {
                NoteKind::Unknown
            };
            Note::about(kind, &device.name, None, why)
        };
        this.notes.extend(this.missing.iter().map(note));
        Ok(this)
    }

    /// Finds recorded devices by their identity, whatever they are called by now.
    pub fn from_records(
        records: &[Record],
        topology: &Topology,
        selection: &Selection,
    ) -> Result<Self> {
        let everything = selection.devices.is_empty();
        let chosen = topology.select(&Selection {
            vfs: true,
            ..selection.clone()
        })?;
        let recorded: HashMap<&str, &Record> = records
            .iter()
            .map(|record| (&*record.device.id, record))
            .collect();
        let host = Device::host();
        let covered = everything.then_some(&host).into_iter();
        let mut this = Self::default();
        for device in covered.chain(chosen.functions()).chain(&chosen.rdma) {
            let Some(record) = recorded.get(&*device.id) else {
                continue;
            };
            let values = restorable(record.settings.clone());
            let wanted = Wanted {
                values,
                ..Wanted::default()
            };
            this.add(device, wanted);
        }

        let present: HashSet<&str> = topology
            .functions()
            .chain(&topology.rdma)
            .map(|device| &*device.id)
            .collect();
        for record in records.iter().filter(|record| {
            record.device.scope != Scope::Host && !present.contains(&*record.device.id)
        }) {
            let Device {
                scope,
                pci,
                id,
                ports,
                ..
            } = &record.device;
            let rival = topology
                .functions()
                .find(|port| port.pci == *pci && *scope == Scope::Port);
            let lacks_rdma =
                |port: &Device| ports.contains(&port.id) && topology.rdma_of(port).is_none();
            let why = match rival {
                Some(other) if everything || chosen.functions().any(|it| it == other) => format!(
                    "the card {id} is gone, and another card is in its slot: {pci} is now {}",
                    other.id
                ),
                None if everything && *scope == Scope::Port => {
                    format!("its card is absent ({id}, last at {pci})")
                }
                // VFs come and go, and a bond replaces its members' RDMA devices.
                None if !record.device.is_virtual() && chosen.ports.iter().any(lacks_rdma) => {
                    "its port has no RDMA device".into()
                }
                _ => continue,
            };
            this.missing.push((record.clone(), why));
        }
        Ok(this)
    }
}
