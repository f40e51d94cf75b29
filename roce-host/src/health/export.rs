//! A snapshot that can be judged away from its host.

use super::Health;
use crate::settings::Need;
use crate::topology::management_ports;
use crate::{Host, RecordedHealth, Result, Selection, Snapshot};

impl Host {
    /// A snapshot with what it takes to judge it away from its host: the management ports, the
    /// profiles that it follows, its health, and the descriptions of the congestion-control algorithms.
    pub fn export(&self, selection: &Selection) -> Result<Snapshot> {
        let topology = self.topology()?;
        let management = management_ports(self.machine(), &topology, self.caller())?;
        // Damaged state must not keep anyone from recording the devices.
        let (profiles, storage) = self.profiles_and_storage().ok().unzip();
        let Health {
            findings, ports, ..
        } = self.checkup_or_why_not(selection);
        let rails = ports.into_iter().filter(|port| port.is_rail);
        let rails = rails
            .map(|port| (port.name, port.link.speed_mbps))
            .collect();
        Ok(Snapshot {
            management: management.into_keys().collect(),
            profiles,
            storage: storage.unwrap_or_default(),
            health: Some(RecordedHealth { rails, findings }),
            ..self.read(&mut self.session(), &topology, selection, &Need::Described)?
        })
    }
}
