//! What the driver tells of a link, its module and the card's temperature.

use libc::{EINVAL, EIO};
use mlxreg_sys::reg::mtmp;
use mlxreg_sys::reg::pddr::{self, troubleshooting};
use mlxreg_sys::reg::ppcnt::{self, physical};
use mlxreg_sys::{Field, Method, Register};

use super::Driver;
use crate::firmware::{Condition, phy};
use crate::{Host, Kernel, ensure};

impl Host {
    /// Puts the port at `pci` in a condition, or with `None` every port, until the faults are cleared.
    pub fn set_condition(&self, pci: Option<&str>, condition: Condition) -> std::io::Result<()> {
        self.call(|world, _| {
            let ports: Vec<_> = match pci {
                Some(pci) => vec![world.physical(world.pci_function(pci)?)],
                None => (world.physical_functions())
                    .filter(|&at| world.home(at) == at.nic)
                    .collect(),
            };
            for at in ports {
                let card = &mut world.nic_mut(world.home(at)).card;
                card.set_condition(at.function, condition);
            }
            Ok(())
        })
    }
}

impl Driver<'_> {
    /// ethtool's extended state, if the driver knows firmware's code.
    pub fn link_state(&mut self) -> Option<u8> {
        let reply = self.access(Method::Get, &pddr::page(troubleshooting::PAGE));
        Some(match reply.ok()?.get(troubleshooting::MONITOR_OPCODE) {
            2..=4 | 36 | 38 | 39 => 0,
            5..=8 | 14 => 1,
            9..=13 => 2,
            15 | 17 | 42 => 3,
            1024 => 4,
            16 | 20 | 29 | 1025 | 1029 | 1031 => 5,
            1027 => 6,
            23 => 7,
            1032 => 8,
            1030 => 9,
            _ => return None,
        })
    }

    /// A counter of the physical layer. The driver takes a failure for 0.
    pub fn physical_count(&mut self, counter: Field) -> u64 {
        let request = Register::new(&ppcnt::LAYOUT).with(ppcnt::GRP, physical::GROUP);
        (self.access(Method::Get, &request)).map_or(0, |reply| ppcnt::count(&reply, counter))
    }

    /// The FEC in use, as one of ethtool's link modes.
    pub fn fec(&mut self) -> Kernel<u32> {
        let active = self.read(&phy::PPLM)?.get(phy::FEC_MODE_ACTIVE);
        match active.trailing_zeros() {
            0 => Ok(49),
            1 => Ok(51),
            2 | 4 | 7 => Ok(50),
            9 => Ok(74),
            _ => Err(libc::EOPNOTSUPP),
        }
    }

    pub fn eeprom(&mut self, address: u8, page: u8, offset: u32, size: u32) -> Kernel<Vec<u8>> {
        self.read(&phy::PMLP)?;
        ensure(matches!(address, 0x50 | 0x51), EINVAL)?;
        let request = Register::new(&phy::MCIA)
            .with(phy::ADDRESS, address.into())
            .with(phy::PAGE, page.into())
            .with(phy::OFFSET, offset)
            .with(phy::SIZE, size);
        let reply = self.access(Method::Get, &request)?;
        ensure(reply.get(phy::MODULE_STATUS) == 0, EIO)?;
        Ok(reply.bytes()[phy::EEPROM_DATA..][..size as usize].into())
    }

    /// One of MTMP's temperatures in thousandths of a degree. The driver ignores the sign.
    pub fn millidegrees(&mut self, field: Field) -> Kernel<u32> {
        Ok(self.read(&mtmp::LAYOUT)?.get(field) * 125)
    }
}
