//! PTYS: the link's speed, which it has only while it is up.

use mlxreg_sys::reg::ptys::*;

use super::Card;
use super::card::Reply;

impl Card {
    /// In Mb/s.
    pub fn speed(&self, port: usize) -> Option<u32> {
        let link = &self.ports[port].link;
        (link.is_up()).then(|| link.mbps.unwrap_or(self.model.speed()))
    }
}

pub(super) fn get(card: &Card, port: usize, _: &[u8], reply: &mut [u8]) -> Reply {
    let modes = |is_among: &dyn Fn(u32) -> bool| {
        let modes = MODES.into_iter().filter(|&(speed, ..)| is_among(speed));
        // One mode for each speed.
        modes.fold(0, |all, (_, modes, _)| all | modes & modes.wrapping_neg())
    };
    let offered = modes(&|speed| speed <= card.model.speed());
    EXT_ETH_PROTO_CAPABILITY.set(reply, offered);
    EXT_ETH_PROTO_ADMIN.set(reply, offered);
    EXT_ETH_PROTO_OPER.set(reply, modes(&|speed| Some(speed) == card.speed(port)));
    Ok(())
}
