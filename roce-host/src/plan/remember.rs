//! What a change records of the devices, for the changes and undos that come later.

use super::{Claim, Mode, Work};
use crate::access::Session;
use crate::settings::Need;
use crate::store::{Booted, Store};
use crate::{Record, Result, Topology, Values};

impl Work {
    /// Adds its devices to the baseline `original`, before its first write.
    pub fn keep_original(
        &self,
        store: &Store,
        session: &mut Session,
        claims: &[Claim],
    ) -> Result<()> {
        let devices = self.parts.iter().map(|part| &part.current.device);
        let before: Vec<_> = claims.iter().map(|claim| &claim.before).collect();
        let read = |device: &_| session.io(device).read(&Need::All, |_| true);
        match store.keep_original(devices.collect(), &before, read) {
            // A damaged baseline must not keep a host from being set up at boot.
            Err(_) if self.mode == Mode::Reapply => Ok(()),
            kept => kept,
        }
    }

    /// Notes what change `id` found. An undo depends on that only if it is a reapply.
    pub fn note_booted(
        &self,
        store: &Store,
        topology: &Topology,
        found: &[Claim],
        id: u64,
    ) -> Result<()> {
        let is_reapply = self.mode == Mode::Reapply;
        let note = |booted: &mut Booted| {
            booted.forget_all_rdma_but(&topology.rdma);
            (found.iter()).for_each(|claim| claim.note(booted, id, is_reapply));
            for device in self.idle.iter().filter(|_| is_reapply) {
                booted.note_reapplied(&Record::new(device, Values::new()), &Values::new(), id);
            }
            for part in &self.parts {
                let seen = |&key: &&str| (part.current.device.id.clone(), key.into());
                booted.shared.extend(part.shared.iter().map(seen));
            }
        };
        let boot_id = store.machine.boot_id().map_err(Into::into);
        let noted = boot_id.and_then(|boot_id| store.update_booted(&boot_id, note));
        if is_reapply { noted } else { Ok(()) }
    }
}
