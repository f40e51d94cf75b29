//! Management ports meet another switch, so a comparison covers them only when they are named.

use super::Options;
use crate::topology::management_ports;
use crate::{Host, Result, Selection, Snapshot};

impl Host {
    /// Takes the management ports out of a snapshot of `selection`, unless `selection` or
    /// `options` names them or there is no other port. Returns each one's name and what it carries.
    pub fn leave_out_management(
        &self,
        snapshot: &mut Snapshot,
        selection: &Selection,
        options: &Options,
    ) -> Result<Vec<(String, &'static str)>> {
        if !selection.devices.is_empty() {
            return Ok(Vec::new());
        }
        let mut management = management_ports(self.machine(), &self.topology()?, self.caller())?;
        let ports = snapshot.ports().collect::<Vec<_>>();
        if ports.iter().all(|port| management.contains_key(port.id())) {
            return Ok(Vec::new());
        }
        for port in &ports {
            if options
                .choice(*port)
                .is_some_and(|choice| choice.device.is_some())
            {
                management.remove(port.id());
            }
        }
        let left_out = ports
            .iter()
            .filter_map(|port| Some((port.name().into(), *management.get(port.id())?)))
            .collect();
        snapshot
            .devices
            .retain(|record| !management.contains_key(&record.device.id));
        Ok(left_out)
    }
}
