//! PFCC: global pause, PFC, the stall watchdog and who owns the buffers.

use mlxreg_sys::Field;
use mlxreg_sys::reg::pfcc::*;
use serde::{Deserialize, Serialize};

use super::card::{Reply, require};
use super::{Card, Port};

/// Flow control, in PFCC's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flow {
    pub pause_tx: bool,
    pub pause_rx: bool,
    pub pause_autoneg: u32,
    /// A bit for each priority.
    pub pfc_tx: u8,
    pub pfc_rx: u8,
    pub stall_critical_ms: u32,
    pub stall_minor_ms: u32,
    /// Firmware's own, in PFCC's encoding. The driver keeps another.
    pub cable_length: u32,
}

impl Default for Flow {
    fn default() -> Self {
        Self {
            pause_tx: true,
            pause_rx: true,
            pause_autoneg: 0,
            pfc_tx: 0,
            pfc_rx: 0,
            stall_critical_ms: 8000,
            stall_minor_ms: 6800,
            cable_length: 0,
        }
    }
}

impl Flow {
    /// Whether global pause is on in either direction.
    pub fn pause(&self) -> bool {
        self.pause_tx || self.pause_rx
    }

    /// The priorities with PFC in either direction.
    pub fn pfc(&self) -> u8 {
        self.pfc_tx | self.pfc_rx
    }
}

/// Firmware that runs DCBX and is willing puts the switch's PFC in place of the host's.
pub(super) fn negotiate(port: &mut Port) {
    let settings = &mut port.settings;
    let adopts = settings.dcbx.version != 0 && settings.dcbx.willing;
    if let Some(pfc) = port.link.peer_pfc.filter(|_| adopts) {
        let flow = &mut settings.flow;
        (flow.pfc_tx, flow.pfc_rx) = (pfc, pfc);
        (flow.pause_tx, flow.pause_rx) = (false, false);
    }
}

pub(super) fn get(card: &Card, port: usize, request: &[u8], reply: &mut [u8]) -> Reply {
    require(DCBX_OPERATION_TYPE.get(request) == 0)?;
    let flow = card.ports[port].settings.flow;
    for (field, value) in [
        (BUF_OWNERSHIP, card.buffer_owner(port)),
        (PPAN, flow.pause_autoneg),
        (PPTX, flow.pause_tx.into()),
        (APTX, flow.pause_tx.into()),
        (PPRX, flow.pause_rx.into()),
        (APRX, flow.pause_rx.into()),
        (PFCTX, flow.pfc_tx.into()),
        (PFCRX, flow.pfc_rx.into()),
        (DEVICE_STALL_CRITICAL_WATERMARK, flow.stall_critical_ms),
        (DEVICE_STALL_MINOR_WATERMARK, flow.stall_minor_ms),
        (CABLE_LENGTH, flow.cable_length),
    ] {
        field.set(reply, value);
    }
    Ok(())
}

pub(super) fn set(card: &mut Card, port: usize, request: &[u8]) -> Reply {
    require(DCBX_OPERATION_TYPE.get(request) == 0)?;
    let takes_buffers = card.has_buffer_ownership();
    let port = &mut card.ports[port];
    let new_owner = SET_BUF_OWNERSHIP.get(request);
    if new_owner != 0 {
        require(new_owner == 1 && takes_buffers)?;
        port.settings.buffers = None;
        return Ok(());
    }

    let on = |field: Field| field.get(request) == 1;
    let masked = |old: u8, mask: Field, new: Field| {
        let mask = mask.get(request) as u8;
        old & !mask | new.get(request) as u8 & mask
    };
    let mut flow = port.settings.flow;
    flow.pfc_tx = masked(flow.pfc_tx, PRIO_MASK_TX, PFCTX);
    flow.pfc_rx = masked(flow.pfc_rx, PRIO_MASK_RX, PFCRX);
    if !on(PPTX_MASK_N) {
        flow.pause_tx = on(PPTX);
    }
    if !on(PPRX_MASK_N) {
        flow.pause_rx = on(PPRX);
    }
    if !on(PPAN_MASK_N) {
        flow.pause_autoneg = PPAN.get(request);
    }
    if on(CRITICAL_STALL_MASK) {
        flow.stall_critical_ms = DEVICE_STALL_CRITICAL_WATERMARK.get(request);
    }
    if on(MINOR_STALL_MASK) {
        flow.stall_minor_ms = DEVICE_STALL_MINOR_WATERMARK.get(request);
    }
    if on(CABLE_LENGTH_MASK) && port.settings.buffers.is_none() {
        flow.cable_length = CABLE_LENGTH.get(request);
    }

    // A ConnectX-5 has shown that turning global pause on clears PFC.
    if flow.pause() && PRIO_MASK_TX.get(request) | PRIO_MASK_RX.get(request) == 0 {
        (flow.pfc_tx, flow.pfc_rx) = (0, 0);
    }
    require(!flow.pause() || flow.pfc() == 0)?;
    for watermark in [flow.stall_critical_ms, flow.stall_minor_ms] {
        require(matches!(watermark, 0 | 80..=8000))?;
    }
    port.settings.flow = flow;
    negotiate(port);
    Ok(())
}
