//! LLDP, written anew from what is read of it. That leaves out management addresses, inventories
//! and descriptions.

use roce_switch::Reader;
use roce_switch::lldp::{self, Neighbor};

use super::identities::Identities;

pub fn frame(ids: &mut Identities, frame: &[u8]) -> Option<Vec<u8>> {
    Some(renamed(ids, Neighbor::from_frame(frame)?).to_frame())
}

pub fn lldpd(ids: &mut Identities, answer: &[u8]) -> String {
    let mut reader = Reader::default();
    let known = reader.add("lldpctl", answer).and_then(|()| reader.finish());
    let neighbors = known.map(|known| known.neighbors).unwrap_or_default();
    lldp::to_lldpctl(&Vec::from_iter(
        neighbors.into_iter().map(|it| renamed(ids, it)),
    ))
}

fn renamed(ids: &mut Identities, mut neighbor: Neighbor) -> Neighbor {
    if ids.are_kept() {
        return neighbor;
    }
    let opaque = |ids: &Identities, text: &str| {
        let bytes = ids.opaque(text.as_bytes());
        hex::encode(&bytes[..bytes.len().min(8)])
    };
    neighbor.name = neighbor.name.as_ref().map(|name| ids.name("switch", name));
    neighbor.interface = neighbor.interface.as_ref().map(|name| ids.text(name));
    // It may be a serial number, or an address in any form. A MAC address is learnt on the way.
    ids.text(&neighbor.chassis);
    neighbor.chassis = opaque(ids, &neighbor.chassis);
    let port = neighbor.port_name();
    // A description that stands in for the port's name can be any sentence.
    let is_name = !port.contains([' ', ':']) || port.split(':').count() == 6;
    let port = if is_name {
        ids.text(port)
    } else {
        opaque(ids, port)
    };
    neighbor.with_port_name(port)
}
