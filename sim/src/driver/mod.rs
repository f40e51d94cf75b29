//! What mlx5 does with a port's settings. It reaches firmware only as the real driver does.
//!
//! The inbox flavour follows Linux 6.12; the differences of OFED 25.10 are marked.

mod buffer;
mod congestion;
mod ets;
mod flow;
mod link;
mod trust;

use mlxreg_sys::reg::{dcbx_param, pmtu};
use mlxreg_sys::{Layout, Method, Register};
use serde::{Deserialize, Serialize};

pub use buffer::BufferRequest;
pub use ets::Ets;
pub use trust::Mqprio;

use crate::Kernel;
use crate::firmware::{Card, MAX_MTU, Status, paos};
use crate::world::{At, World};

/// The Ethernet header, a VLAN tag and the checksum.
const FRAME_OVERHEAD: u32 = 22;
pub const MAX_NETDEV_MTU: u32 = MAX_MTU - FRAME_OVERHEAD;

const DCBX_HOST: u8 = 0x01;
const DCBX_LLD_MANAGED: u8 = 0x02;
const DCBX_CEE: u8 = 0x04;
const DCBX_IEEE: u8 = 0x08;

/// What the driver and the kernel's DCB layer remember of a port.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Dcb {
    /// The DCBX flags that it reports.
    pub dcbx: u8,
    /// The APP table as (DSCP, priority), oldest first.
    pub apps: Vec<(u8, u8)>,
    /// The driver's own count of those. A failed write sets the two apart.
    pub app_count: u8,
    /// Its copy of QPDPM.
    pub dscp_priority: Vec<u8>,
    pub tsa: [u8; 8],
    pub cable_length: u16,
    /// The headroom of the last buffer update.
    pub headroom: u32,
    /// OFED's note that buffers were set by hand.
    pub manual_buffer: bool,
    #[serde(default)]
    pub mqprio: Option<Mqprio>,
    /// How often the driver has started the function, each time with new interrupts.
    #[serde(default)]
    pub starts: u64,
}

/// The driver of one physical function.
pub struct Driver<'a> {
    world: &'a mut World,
    at: At,
}

fn errno(status: Status) -> i32 {
    match status {
        Status::BadMethod | Status::BadParameter => libc::EINVAL,
        Status::UnknownRegister | Status::Internal => libc::EIO,
    }
}

impl<'a> Driver<'a> {
    pub fn new(world: &'a mut World, at: At) -> Self {
        Self { world, at }
    }

    pub fn dcb(&self) -> &Dcb {
        &self.world.nics[self.at.nic].dcb[self.at.function]
    }

    fn dcb_mut(&mut self) -> &mut Dcb {
        &mut self.world.nic_mut(self.at.nic).dcb[self.at.function]
    }

    fn is_ofed(&self) -> bool {
        self.world.system.layout.ofed
    }

    fn send<T>(
        &mut self,
        command: impl FnOnce(&mut Card, usize) -> Result<T, Status>,
    ) -> Kernel<T> {
        self.world.firmware(self.at, command).map_err(errno)
    }

    fn access(&mut self, method: Method, request: &Register) -> Kernel<Register> {
        let (layout, mut data) = (request.layout(), request.bytes().to_vec());
        self.send(|card, port| card.access_register(port, method, layout.id, &mut data))?;
        Register::from_bytes(layout, &data).ok_or(libc::EIO)
    }

    pub fn read(&mut self, layout: &'static Layout) -> Kernel<Register> {
        self.access(Method::Get, &Register::new(layout))
    }

    fn write(&mut self, request: Register) -> Kernel {
        self.access(Method::Set, &request).map(drop)
    }

    /// Probes the port and opens its netdev. As in the driver, failures are only logged.
    pub fn attach(&mut self, mtu: u32) {
        let version = self
            .read(&dcbx_param::LAYOUT)
            .map(|r| r.get(dcbx_param::VERSION_OPER));
        let host = if version.unwrap_or(0) == 0 {
            DCBX_HOST
        } else {
            0
        };
        *self.dcb_mut() = Dcb {
            dcbx: host | DCBX_CEE | DCBX_IEEE,
            dscp_priority: vec![0; 64],
            cable_length: 7,
            starts: self.dcb().starts + 1,
            ..Dcb::default()
        };
        let _ = self.load_trust();
        let _ = self.reset_ets();
        let _ = self.set_admin_status(paos::DOWN);
        let _ = self.set_port_mtu(mtu);
        let _ = self.set_admin_status(paos::UP);
        if self.world.live.lldpad {
            self.set_dcbx(DCBX_HOST | DCBX_IEEE);
        }
    }

    /// Replaces all queues. The carrier is off meanwhile, but the PHY stays up.
    pub fn replace_queues(&mut self) {
        let port = &mut self.world.nic_mut(self.at.nic).card.ports[self.at.function];
        port.statistics.interruptions += u64::from(port.link.is_up());
    }

    pub fn set_port_mtu(&mut self, mtu: u32) -> Kernel {
        self.write(Register::new(&pmtu::LAYOUT).with(pmtu::ADMIN_MTU, mtu + FRAME_OVERHEAD))
    }

    fn set_admin_status(&mut self, status: u32) -> Kernel {
        let request = Register::new(&paos::LAYOUT).with(paos::ASE, 1);
        self.write(request.with(paos::ADMIN_STATUS, status))
    }

    /// Whether the mode was accepted. Only 0 hands DCBX to firmware.
    pub fn set_dcbx(&mut self, mode: u8) -> bool {
        let to_host = mode & DCBX_HOST != 0;
        if mode & DCBX_LLD_MANAGED != 0 || mode != 0 && !to_host {
            return false;
        }
        let with_host = self.dcb().dcbx & DCBX_HOST != 0;
        if with_host != to_host && self.write_dcbx_owner(to_host).is_err() {
            return false;
        }
        let dcb = self.dcb_mut();
        dcb.dcbx = if to_host { mode } else { dcb.dcbx & !DCBX_HOST };
        true
    }

    fn write_dcbx_owner(&mut self, host: bool) -> Kernel {
        let current = self.read(&dcbx_param::LAYOUT)?;
        self.write(if host {
            current.with(dcbx_param::VERSION_ADMIN, 0)
        } else {
            current
                .with(dcbx_param::VERSION_ADMIN, 3)
                .with(dcbx_param::WILLING_ADMIN, 1)
        })
    }
}
