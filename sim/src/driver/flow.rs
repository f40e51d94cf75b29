//! PFC, global pause and the stall timeout.

use mlxreg_sys::Register;
use mlxreg_sys::reg::pfcc;

use super::Driver;
use super::buffer::Change;
use crate::firmware::paos;
use crate::{Kernel, ensure};

const SOFTWARE_OWNED: u32 = 2;
const STALL_AUTO: u16 = 0xffff;

impl Driver<'_> {
    /// Only the transmit mask is ever looked at.
    pub fn pfc(&mut self) -> Kernel<u8> {
        Ok(self.read(&pfcc::LAYOUT)?.get(pfcc::PFCTX) as u8)
    }

    pub fn set_pfc(&mut self, mask: u8, cable_length: u16) -> Kernel {
        let mut change = Change::default();
        if mask != self.pfc().unwrap_or(0) {
            // The pause masks are active low and left at 0, so this also turns global pause off.
            let request = Register::new(&pfcc::LAYOUT)
                .with(pfcc::PRIO_MASK_TX, 0xff)
                .with(pfcc::PRIO_MASK_RX, 0xff)
                .with(pfcc::PFCTX, mask.into())
                .with(pfcc::PFCRX, mask.into());
            self.write(request)?;
            self.toggle_link();
            change.pfc = Some(mask);
        }
        let old_length = self.dcb().cable_length;
        if (1..1000).contains(&cable_length) && cable_length != old_length {
            self.dcb_mut().cable_length = cable_length;
            change.cable_length = true;
        }

        let updated = match self.sizes_buffers() {
            Ok(true) => self.update_buffers(&change),
            other => other.map(drop),
        };
        if updated.is_err() {
            self.dcb_mut().cable_length = old_length;
        }
        updated
    }

    fn sizes_buffers(&mut self) -> Kernel<bool> {
        if self.is_ofed() {
            return Ok(self.dcb().manual_buffer);
        }
        Ok(self.read(&pfcc::LAYOUT)?.get(pfcc::BUF_OWNERSHIP) == SOFTWARE_OWNED)
    }

    /// The driver ignores failures here, so a refused write can leave the port down.
    fn toggle_link(&mut self) {
        let before = self
            .read(&paos::LAYOUT)
            .map(|reply| reply.get(paos::ADMIN_STATUS));
        let _ = self.set_admin_status(paos::DOWN);
        if before == Ok(paos::UP) {
            let _ = self.set_admin_status(paos::UP);
        }
    }

    /// Receive, then transmit.
    pub fn pause(&mut self) -> Kernel<[bool; 2]> {
        let reply = self.read(&pfcc::LAYOUT)?;
        Ok([pfcc::PPRX, pfcc::PPTX].map(|field| reply.get(field) == 1))
    }

    pub fn set_pause(&mut self, rx: bool, tx: bool) -> Kernel {
        let request = Register::new(&pfcc::LAYOUT).with(pfcc::PPRX, rx.into());
        self.write(request.with(pfcc::PPTX, tx.into()))
    }

    pub fn stall_timeout(&mut self) -> Kernel<u16> {
        Ok(self
            .read(&pfcc::LAYOUT)?
            .get(pfcc::DEVICE_STALL_CRITICAL_WATERMARK) as u16)
    }

    pub fn set_stall_timeout(&mut self, ms: u16) -> Kernel {
        let critical = if ms == STALL_AUTO { 100 } else { ms.into() };
        ensure(matches!(critical, 0 | 80..=8000), libc::EINVAL)?;
        let request = pfcc::unchanged()
            .with(pfcc::CRITICAL_STALL_MASK, 1)
            .with(pfcc::MINOR_STALL_MASK, 1)
            .with(pfcc::DEVICE_STALL_CRITICAL_WATERMARK, critical)
            .with(
                pfcc::DEVICE_STALL_MINOR_WATERMARK,
                (critical * 85 / 100).max(80),
            );
        self.write(request)
    }
}
