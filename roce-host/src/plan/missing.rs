//! The ports that a host should have, and has not.

use super::Site;
use crate::model::Attempt;
use crate::saved::Saved;
use crate::{Device, Topology};

/// A port, or one of its twin functions.
pub(crate) struct Missing {
    /// As it was last seen. One that never was is called by its address.
    pub port: Device,
    pub why: String,
}

impl Site<'_> {
    /// Those that the profiles were given to, and those on the bus that no driver has. With no
    /// profile, any of the latter counts.
    pub(crate) fn missing(&self, saved: &Saved) -> Attempt<Vec<Missing>> {
        const UNBOUND: &str = "its card is on the bus, but no driver has it";
        let mut unbound = Topology::unbound(self.store.machine)?;
        let mut missing = Vec::new();
        for port in saved.absent(self.topology) {
            let (id, pci) = (&port.id, &port.pci);
            let why = match unbound.iter().any(|it| it.pci == *pci) {
                true => format!("{UNBOUND} ({pci})"),
                false => format!("its card is absent ({id}, last at {pci})"),
            };
            let port = port.clone();
            missing.push(Missing { port, why });
        }
        let known = || saved.ports.iter().flat_map(Device::functions);
        unbound.retain(|port| {
            known().all(|it| it.pci != port.pci)
                && (saved.profiles.is_empty() || saved.would_give(port, ""))
        });
        let why = || UNBOUND.into();
        missing.extend(unbound.into_iter().map(|port| Missing { port, why: why() }));
        Ok(missing)
    }
}
