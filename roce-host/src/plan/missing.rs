//! The ports that a host should have, and has not.

use super::Site;
use crate::model::Attempt;
use crate::saved::Saved;
use crate::topology::{ELSEWHERE, RESETTING};
use crate::{Device, Topology};

/// A port, or one of its twin functions.
pub(crate) struct Missing {
    /// As it was last seen. One that never was is called by its address.
    pub port: Device,
    pub absence: Absence,
    pub why: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Absence {
    Gone,
    Resetting,
    /// It is in another network namespace, or another driver such as vfio-pci has it.
    Lent,
}

impl Site<'_> {
    /// Those that the profiles were given to, and those on the bus that no driver has and that `counts`.
    pub(crate) fn missing(
        &self,
        saved: &Saved,
        counts: fn(&Saved, &Device) -> bool,
    ) -> Attempt<Vec<Missing>> {
        let unbound = Topology::unbound(self.store.machine)?;
        let mut ports = Vec::from_iter(saved.absent(self.topology));
        for port in &unbound {
            let mut known = saved.ports.iter().flat_map(Device::functions);
            let port = known.find(|known| known.pci == port.pci).unwrap_or(port);
            if counts(saved, port) && !ports.contains(&port) {
                ports.push(port);
            }
        }
        let describe = |port: &Device| {
            let (id, pci) = (&port.id, &port.pci);
            let skipped = self.topology.skipped.iter().find(|it| it.pci == *pci);
            let driver =
                (self.store.machine).link_name(&format!("/sys/bus/pci/devices/{pci}/driver"))?;
            let (absence, why) = match (
                skipped.map(|it| &*it.reason),
                driver.filter(|it| it != "mlx5_core"),
            ) {
                (Some(why @ ELSEWHERE), _) => (Absence::Lent, why.into()),
                (Some(why @ RESETTING), _) => (Absence::Resetting, why.into()),
                (Some(why), _) => (Absence::Gone, format!("it is now left out: {why}")),
                (None, Some(driver)) if driver.contains("vfio") => {
                    (Absence::Lent, format!("{driver} has it"))
                }
                _ if unbound.iter().any(|it| it.pci == *pci) => (
                    Absence::Gone,
                    "its card is on the bus, but no driver has it".into(),
                ),
                _ => (
                    Absence::Gone,
                    format!("its card is absent ({id}, last at {pci})"),
                ),
            };
            let port = port.clone();
            Ok(Missing { port, absence, why })
        };
        ports.into_iter().map(describe).collect()
    }
}
