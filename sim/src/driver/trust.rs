//! The APP table, from which the driver derives trust and the DSCP map.

use libc::{EINVAL, ENOENT};
use mlxreg_sys::Register;
use mlxreg_sys::reg::{qpdpm, qpts};
use serde::{Deserialize, Serialize};

use super::{Dcb, Driver};
use crate::{Kernel, Model, ensure};

/// An mqprio qdisc at the root of a netdev.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mqprio {
    /// The class of each priority.
    pub map: [u8; 8],
    /// `mode channel`, in place of `mode dcb`.
    pub by_channel: bool,
}

impl Dcb {
    /// Fills the APP table, as on finding a port that trusts DSCP.
    pub fn list_every_dscp(&mut self) {
        self.apps = (0..).zip(self.dscp_priority.iter().copied()).collect();
        self.app_count = 64;
    }

    fn remove_app(&mut self, app: (u8, u8)) -> bool {
        let found = self.apps.iter().position(|&listed| listed == app);
        found.map(|index| self.apps.remove(index)).is_some()
    }
}

impl Driver<'_> {
    /// The only time that the driver reads trust, or takes the map from firmware.
    pub(super) fn load_trust(&mut self) -> Kernel {
        let trust = self.read(&qpts::LAYOUT)?.get(qpts::TRUST_STATE);
        let map = self.read(&qpdpm::LAYOUT)?;
        let dcb = self.dcb_mut();
        dcb.dscp_priority = qpdpm::PRIO
            .elements()
            .map(|field| map.get(field) as u8)
            .collect();
        if trust == qpts::TRUST_DSCP {
            dcb.list_every_dscp();
        }
        Ok(())
    }

    fn set_trust(&mut self, trust: u32) -> Kernel {
        let by_channel = self.dcb().mqprio.is_some_and(|qdisc| qdisc.by_channel);
        ensure(!(self.is_ofed() && by_channel), EINVAL)?;
        // It needs more of each header inlined under DSCP trust, and no later card does.
        let inlines_anew = self.world.card(self.at).model == Model::Cx4;
        self.write(Register::new(&qpts::LAYOUT).with(qpts::TRUST_STATE, trust))?;
        if inlines_anew {
            self.replace_queues();
        }
        if self.is_ofed() {
            // It sets the netdev's traffic classes up anew, which clears their map.
            self.replace_queues();
            (self.dcb_mut().mqprio.iter_mut()).for_each(|qdisc| qdisc.map = [0; 8]);
        }
        Ok(())
    }

    /// After a failure the driver falls back to PCP, whatever its table says.
    fn map_dscp(&mut self, dscp: u8, priority: u8) -> Kernel {
        let dscp = usize::from(dscp);
        let written = self.read(&qpdpm::LAYOUT).and_then(|map| {
            let map = map.with(qpdpm::E.at(dscp), 1);
            self.write(map.with(
                qpdpm::PRIO.at(dscp),
                u32::from(priority) & qpdpm::PRIO.max(),
            ))
        });
        match written {
            Ok(()) => self.dcb_mut().dscp_priority[dscp] = priority,
            Err(_) => drop(self.set_trust(qpts::TRUST_PCP)),
        }
        written
    }

    pub fn add_app(&mut self, dscp: u8, priority: u8) -> Kernel {
        let cached = self.dcb().dscp_priority[usize::from(dscp)];
        if self.dcb().app_count == 0 {
            self.set_trust(qpts::TRUST_DSCP)?;
        }
        if priority != cached {
            self.map_dscp(dscp, priority)?;
        }
        let dcb = self.dcb_mut();
        if !dcb.remove_app((dscp, cached)) {
            dcb.app_count = dcb.app_count.wrapping_add(1);
        }
        dcb.apps.push((dscp, priority));
        Ok(())
    }

    pub fn delete_app(&mut self, dscp: u8, priority: u8) -> Kernel {
        let cached = self.dcb().dscp_priority[usize::from(dscp)];
        ensure(self.dcb().app_count > 0 && priority == cached, ENOENT)?;
        ensure(self.dcb_mut().remove_app((dscp, priority)), ENOENT)?;
        self.map_dscp(dscp, 0)?;
        self.dcb_mut().app_count -= 1;
        if self.dcb().app_count == 0 {
            self.set_trust(qpts::TRUST_PCP)?;
        }
        Ok(())
    }
}
