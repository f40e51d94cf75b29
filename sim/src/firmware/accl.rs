//! ROCE_ACCL: transport options, each behind a select bit.

use mlxreg_sys::Field;
use mlxreg_sys::reg::roce_accl::*;

use super::card::Reply;
use super::{Card, Model, Quirk};

pub(super) fn factory() -> [u32; OPTIONS.len()] {
    std::array::from_fn(|i| {
        [ROCE_ADP_RETRANS_EN, ROCE_SLOW_RESTART_EN]
            .contains(&OPTIONS[i].0)
            .into()
    })
}

/// Whether a select bit reads as configurable. Three published replies give the masks of the
/// ConnectX-5, BlueField-2 and ConnectX-7; only the first of them names its card.
fn offers(card: &Card, select: Field) -> bool {
    let selects: u32 = match card.model {
        Model::Cx4 => 0x001,
        Model::Cx5 => 0x00f,
        Model::Bf2 => 0x07f,
        Model::Cx6Dx => 0x27f,
        Model::Cx7 | Model::Bf3 => 0x1800_067f,
        Model::Cx8 => 0x1800_0fff,
    };
    let is_off = card.lacks_adaptive_routing && select == ADAPTIVE_ROUTING_FORCED_EN_FIELD_SELECT;
    selects >> select.shift() & 1 == 1 && !is_off
}

pub(super) fn get(card: &Card, port: usize, _: &[u8], reply: &mut [u8]) -> Reply {
    for (&(value, select), now) in OPTIONS.iter().zip(card.ports[port].settings.accl) {
        if offers(card, select) {
            select.set(reply, 1);
            value.set(reply, now);
        }
    }
    if offers(card, ADP_RETX_PROFILE_SELECT) {
        ADP_RETX_PROFILE_SELECT.set(reply, 1);
        ADP_RETX_BASE_TIMEOUT_MIN.set(reply, 4000);
        ADP_RETX_PROFILE_MAX_ID.set(reply, 1);
        ADP_RETX_PROFILE_MAX_RANGE_NUM.set(reply, 4);
    }
    Ok(())
}

pub(super) fn set(card: &mut Card, port: usize, request: &[u8]) -> Reply {
    let mut options = card.ports[port].settings.accl;
    for (&(value, select), option) in OPTIONS.iter().zip(&mut options) {
        if offers(card, select) && select.get(request) == 1 {
            *option = value.get(request);
        }
    }
    let is_shared = card.has(Quirk::AcclPerCard);
    for (index, each) in card.ports.iter_mut().enumerate() {
        if index == port || is_shared {
            each.settings.accl = options;
        }
    }
    Ok(())
}
