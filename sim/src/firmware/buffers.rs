//! Receive buffers (PPTB, PBMC), and the MTU that their sizes follow (PMTU).

use mlxreg_sys::reg::{pbmc, pmtu, pptb};
use serde::{Deserialize, Serialize};

use super::card::{Reply, require};
use super::{Card, MAX_MTU, Model, Pools, Quirk};

/// Firmware keeps the last of PBMC's ten buffers for control frames.
const CONTROL_CELLS: u32 = 80;
/// What an unnamed card with cells of 144 bytes has shown in buffer 1.
const BUFFER_ONE_BYTES: u32 = 156_096;

/// One receive buffer, in cells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buffer {
    pub size: u32,
    pub lossless: bool,
    pub xon: u32,
    pub xoff: u32,
}

/// A port's receive buffers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buffers {
    pub priority_buffer: [u32; 8],
    pub buffers: [Buffer; 8],
    #[serde(default)]
    pub shared: Pools,
}

/// The parts that software has not written yet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Kept {
    table: bool,
    map: bool,
}

/// The bytes that can still arrive after a pause frame has been sent.
pub(crate) fn headroom(metres: u32, mbps: u32, mtu: u32) -> u32 {
    (301 + 216 * metres / 100) * mbps / 1000 + 272 * mtu / 100
}

impl Card {
    /// Whether PFCC reports who owns the buffers, and can take them back.
    pub(super) fn has_buffer_ownership(&self) -> bool {
        self.model != Model::Cx4 && !self.has(Quirk::NoBufferOwner)
    }

    /// PFCC's word for who owns the buffers.
    pub(super) fn buffer_owner(&self, port: usize) -> u32 {
        let port = &self.ports[port];
        match port.settings.buffers {
            _ if !self.has_buffer_ownership() => 0,
            None => 1,
            Some(_) if port.kept == Kept::default() => 2,
            Some(_) => 3,
        }
    }

    /// The buffers in force: software's, or else firmware's.
    pub fn buffers(&self, port: usize) -> Buffers {
        let (own, port) = (self.own_buffers(port), &self.ports[port]);
        let Some(mut buffers) = port.settings.buffers else {
            return own;
        };
        if port.kept.table {
            buffers.buffers = own.buffers;
        }
        if port.kept.map {
            buffers.priority_buffer = own.priority_buffer;
        }
        buffers
    }

    /// The buffers, for software to write.
    pub(super) fn take_buffers(&mut self, port: usize) -> &mut Buffers {
        let (now, is_partly) = (self.buffers(port), self.has(Quirk::PartBufferOwner));
        let port = &mut self.ports[port];
        if port.settings.buffers.is_none() {
            port.kept = Kept {
                table: is_partly,
                map: is_partly,
            };
        }
        port.settings.buffers.insert(now)
    }

    /// Firmware's choice for the flow control and MTU.
    fn own_buffers(&self, port: usize) -> Buffers {
        let (settings, memory) = (&self.ports[port].settings, self.model.memory());
        let headroom = headroom(7, self.model.speed(), settings.mtu).div_ceil(memory.cell_bytes);
        let buffer = |size: u32, lossless| {
            let xoff = u32::from(lossless) * size.saturating_sub(headroom);
            let xon = xoff.saturating_sub(MAX_MTU / memory.cell_bytes);
            Buffer {
                size,
                lossless,
                xon,
                xoff,
            }
        };
        let (pfc, pause) = (settings.flow.pfc(), settings.flow.pause());
        let mut priority_buffer = std::array::from_fn(|priority| u32::from(pfc >> priority & 1));
        let mut buffers = [Buffer::default(); 8];
        if pfc != 0 {
            buffers[0] = buffer(memory.split[0], false);
            buffers[1] = buffer(memory.split[1], true);
        } else if self.has(Quirk::AllInBufferOne) {
            priority_buffer = [1; 8];
            buffers[1] = buffer(BUFFER_ONE_BYTES / memory.cell_bytes, pause);
        } else {
            buffers[0] = buffer(memory.whole, pause);
        }
        Buffers {
            priority_buffer,
            buffers,
            shared: Pools::firmwares(&buffers),
        }
    }
}

pub(super) fn get_pptb(card: &Card, port: usize, _: &[u8], reply: &mut [u8]) -> Reply {
    for (field, buffer) in pptb::BUFFERS.iter().zip(card.buffers(port).priority_buffer) {
        field.set(reply, buffer);
    }
    Ok(())
}

pub(super) fn set_pptb(card: &mut Card, port: usize, request: &[u8]) -> Reply {
    let mut new = card.buffers(port);
    for priority in (0..8).filter(|priority| pptb::PM.get(request) >> priority & 1 == 1) {
        new.priority_buffer[priority] = pptb::BUFFERS[priority].get(request);
        require(new.priority_buffer[priority] < 8)?;
    }
    *card.take_buffers(port) = new;
    card.ports[port].kept.map = false;
    Ok(())
}

pub(super) fn get_pbmc(card: &Card, port: usize, _: &[u8], reply: &mut [u8]) -> Reply {
    pbmc::PORT_BUFFER_SIZE.set(reply, card.model.memory().cells + CONTROL_CELLS);
    pbmc::XOFF_TIMER_VALUE.set(reply, 0xffff);
    pbmc::XOFF_REFRESH.set(reply, 0x7fff);
    pbmc::SIZE.at(9).set(reply, CONTROL_CELLS);
    for (i, buffer) in card.buffers(port).buffers.iter().enumerate() {
        pbmc::SIZE.at(i).set(reply, buffer.size);
        pbmc::LOSSY.at(i).set(reply, (!buffer.lossless).into());
        pbmc::XON_THRESHOLD.at(i).set(reply, buffer.xon);
        pbmc::XOFF_THRESHOLD.at(i).set(reply, buffer.xoff);
    }
    Ok(())
}

pub(super) fn set_pbmc(card: &mut Card, port: usize, request: &[u8]) -> Reply {
    let mut new = card.buffers(port);
    for (i, buffer) in new.buffers.iter_mut().enumerate() {
        buffer.size = pbmc::SIZE.at(i).get(request);
        buffer.lossless = pbmc::LOSSY.at(i).get(request) == 0;
        if pbmc::XON_XOFF_THRESHOLD_MASK_N.at(i).get(request) == 0 {
            buffer.xon = pbmc::XON_THRESHOLD.at(i).get(request);
            buffer.xoff = pbmc::XOFF_THRESHOLD.at(i).get(request);
        }
    }
    let used: u32 = new.buffers.iter().map(|buffer| buffer.size).sum();
    require(used <= card.model.memory().cells)?;
    *card.take_buffers(port) = new;
    card.ports[port].kept.table = false;
    Ok(())
}

pub(super) fn get_pmtu(card: &Card, port: usize, _: &[u8], reply: &mut [u8]) -> Reply {
    let mtu = card.ports[port].settings.mtu;
    pmtu::MAX_MTU.set(reply, MAX_MTU);
    pmtu::ADMIN_MTU.set(reply, mtu);
    pmtu::OPER_MTU.set(reply, mtu);
    Ok(())
}

pub(super) fn set_pmtu(card: &mut Card, port: usize, request: &[u8]) -> Reply {
    let mtu = pmtu::ADMIN_MTU.get(request);
    require((64..=MAX_MTU).contains(&mtu))?;
    card.ports[port].settings.mtu = mtu;
    Ok(())
}
