//! What a card says about itself: QCAM, PCAM and MGIR.

use mlxreg_sys::Field;
use mlxreg_sys::reg::{mgir, pcam, qcam};

use super::card::Reply;
use super::{Card, Rights};

/// Bit errors, discard counters, PFCC's masks, extended PTYS, per-class congestion counters and
/// cable length.
const PORT_FEATURES: [u16; 6] = [0, 1, 9, 13, 26, 103];
const BUFFER_OWNERSHIP: u16 = 44;

fn set_mask(mask: Field, reply: &mut [u8], bits: impl Iterator<Item = u16>) {
    let number: u128 = bits.filter(|&bit| bit < 128).map(|bit| 1 << bit).sum();
    reply[mask.offset / 8..][..16].copy_from_slice(&number.to_be_bytes());
}

pub(super) fn get_qcam(card: &Card, _: usize, _: &[u8], reply: &mut [u8]) -> Reply {
    let registers = card.register_ids().map(|id| id.wrapping_sub(0x4000));
    set_mask(qcam::QOS_ACCESS_REG_CAP_MASK, reply, registers);
    let wide_rates = card.has(super::Quirk::WideRates).then_some(4);
    set_mask(qcam::QOS_FEATURE_CAP_MASK, reply, wide_rates.into_iter());
    Ok(())
}

pub(super) fn get_pcam(card: &Card, _: usize, _: &[u8], reply: &mut [u8]) -> Reply {
    let registers = card.register_ids().map(|id| id.wrapping_sub(0x5000));
    set_mask(pcam::PORT_ACCESS_REG_CAP_MASK, reply, registers);
    let ownership = card.has_buffer_ownership().then_some(BUFFER_OWNERSHIP);
    set_mask(
        pcam::FEATURE_CAP_MASK,
        reply,
        PORT_FEATURES.into_iter().chain(ownership),
    );
    Ok(())
}

pub(super) fn get_mgir(card: &Card, _: usize, _: &[u8], reply: &mut [u8]) -> Reply {
    let uptime_ms = crate::now_ms().saturating_sub(card.reset_at_ms);
    let nic_mode = card.model.is_bluefield() && card.rights == Rights::Full;
    for (field, value) in [
        (mgir::DEVICE_ID, card.model.device_id().into()),
        (mgir::HW_DEV_ID, card.model.hardware_id().into()),
        (mgir::NUM_PORTS, card.ports.len() as u32),
        (
            mgir::MANUFACTURING_BASE_MAC_47_32,
            (card.base_mac >> 32) as u32 & 0xffff,
        ),
        (mgir::MANUFACTURING_BASE_MAC_31_0, card.base_mac as u32),
        (mgir::UPTIME, (uptime_ms / 1000) as u32),
        (mgir::EXTENDED_MAJOR, card.firmware[0].into()),
        (mgir::EXTENDED_MINOR, card.firmware[1].into()),
        (mgir::EXTENDED_SUB_MINOR, card.firmware[2].into()),
        (mgir::EC_OFFLOAD_ENGINE_DISABLED, nic_mode.into()),
    ] {
        field.set(reply, value);
    }
    for (field, byte) in mgir::PSID.elements().zip(card.model.board_id().bytes()) {
        field.set(reply, byte.into());
    }
    Ok(())
}
