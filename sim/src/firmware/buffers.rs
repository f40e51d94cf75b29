//! Receive buffers (PPTB, PBMC), and the MTU that their sizes follow (PMTU).

use mlxreg_sys::Field;
use mlxreg_sys::reg::{pbmc, pmtu, pptb};
use serde::{Deserialize, Serialize};

use super::card::{Reply, require};
use super::{Card, MAX_MTU, Model, Quirk};

/// The unit of buffer sizes.
pub const CELL_BYTES: u32 = 128;
const PORT_CELLS: u32 = 8192;
/// Firmware keeps the last of PBMC's ten buffers for control frames.
const CONTROL_CELLS: u32 = 80;

/// PPTB's buffer field for each priority.
pub(crate) const PRIORITY_BUFFER: [Field; 8] = [
    pptb::PRIO0BUFF,
    pptb::PRIO1BUFF,
    pptb::PRIO2BUFF,
    pptb::PRIO3BUFF,
    pptb::PRIO4BUFF,
    pptb::PRIO5BUFF,
    pptb::PRIO6BUFF,
    pptb::PRIO7BUFF,
];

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

    /// The buffers in force: software's, or else firmware's choice for the flow control and MTU.
    pub fn buffers(&self, port: usize) -> Buffers {
        let settings = &self.ports[port].settings;
        if let Some(buffers) = settings.buffers {
            return buffers;
        }
        let headroom = headroom(7, self.model.speed(), settings.mtu).div_ceil(CELL_BYTES);
        let buffer = |size: u32, lossless| {
            let xoff = if lossless { size - headroom } else { 0 };
            let xon = xoff.saturating_sub(MAX_MTU / CELL_BYTES);
            Buffer {
                size,
                lossless,
                xon,
                xoff,
            }
        };
        let pfc = settings.flow.pfc();
        let mut chosen = Buffers {
            priority_buffer: std::array::from_fn(|priority| u32::from(pfc >> priority & 1)),
            ..Buffers::default()
        };
        if pfc == 0 {
            chosen.buffers[0] = buffer(2047, settings.flow.pause());
        } else {
            chosen.buffers[0] = buffer(1023, false);
            chosen.buffers[1] = buffer(1023 + headroom, true);
        }
        chosen
    }
}

pub(super) fn get_pptb(card: &Card, port: usize, _: &[u8], reply: &mut [u8]) -> Reply {
    for (field, buffer) in PRIORITY_BUFFER
        .iter()
        .zip(card.buffers(port).priority_buffer)
    {
        field.set(reply, buffer);
    }
    Ok(())
}

pub(super) fn set_pptb(card: &mut Card, port: usize, request: &[u8]) -> Reply {
    let mut new = card.buffers(port);
    for priority in (0..8).filter(|priority| pptb::PM.get(request) >> priority & 1 == 1) {
        new.priority_buffer[priority] = PRIORITY_BUFFER[priority].get(request);
        require(new.priority_buffer[priority] < 8)?;
    }
    card.ports[port].settings.buffers = Some(new);
    Ok(())
}

pub(super) fn get_pbmc(card: &Card, port: usize, _: &[u8], reply: &mut [u8]) -> Reply {
    pbmc::PORT_BUFFER_SIZE.set(reply, PORT_CELLS);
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
    require(used + CONTROL_CELLS <= PORT_CELLS)?;
    card.ports[port].settings.buffers = Some(new);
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
