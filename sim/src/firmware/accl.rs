//! ROCE_ACCL: transport options, each behind a select bit.

use mlxreg_sys::Field;
use mlxreg_sys::reg::roce_accl::{OPTIONS, ROCE_ADP_RETRANS_EN, ROCE_SLOW_RESTART_EN};

use super::card::Reply;
use super::{Card, Model};

pub(super) fn factory() -> [u32; OPTIONS.len()] {
    std::array::from_fn(|i| {
        [ROCE_ADP_RETRANS_EN, ROCE_SLOW_RESTART_EN]
            .contains(&OPTIONS[i].0)
            .into()
    })
}

/// The index, value field and select bit of each option that the model has.
fn offered(model: Model) -> impl Iterator<Item = (usize, &'static (Field, Field))> {
    let options = OPTIONS.iter().enumerate();
    options.filter(move |(_, (_, select))| model.accl_selects() >> select.shift() & 1 == 1)
}

pub(super) fn get(card: &Card, port: usize, _: &[u8], reply: &mut [u8]) -> Reply {
    for (i, (value, select)) in offered(card.model) {
        select.set(reply, 1);
        value.set(reply, card.ports[port].settings.accl[i]);
    }
    Ok(())
}

pub(super) fn set(card: &mut Card, port: usize, request: &[u8]) -> Reply {
    for (i, (value, select)) in offered(card.model) {
        if select.get(request) == 1 {
            card.ports[port].settings.accl[i] = value.get(request);
        }
    }
    Ok(())
}
