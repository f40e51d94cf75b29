//! LLDP frames in a pcap or pcapng capture.

use std::collections::BTreeMap;

use pcap_file::DataLink;
use pcap_file::pcap::PcapParser;
use pcap_file::pcapng::{Block, PcapNgParser};

use super::Neighbor;
use crate::error::{Invalid, Parsed};

/// `PACKET_OUTGOING` in the header of a capture on the `any` interface.
const OUTGOING: u8 = 4;

/// The latest word of each sender. None, if this is not a capture.
pub fn read(bytes: &[u8]) -> Parsed<Option<Vec<Neighbor>>> {
    let mut senders = BTreeMap::new();
    let mut hear = |link: DataLink, packet: &[u8]| {
        if let Some(neighbor) = neighbor(link, packet) {
            senders.insert((neighbor.chassis.clone(), neighbor.port.clone()), neighbor);
        }
    };
    let damaged = |rest: &[u8]| {
        Invalid::new(format!(
            "the capture is cut short or damaged at byte {}",
            bytes.len() - rest.len()
        ))
    };
    if let Ok((mut rest, parser)) = PcapParser::new(bytes) {
        while !rest.is_empty() {
            let packet;
            (rest, packet) = parser.next_raw_packet(rest).map_err(|_| damaged(rest))?;
            hear(parser.header().datalink, &packet.data);
        }
    } else if let Ok((mut rest, mut parser)) = PcapNgParser::new(bytes) {
        while !rest.is_empty() {
            let block;
            (rest, block) = parser.next_block(rest).map_err(|_| damaged(rest))?;
            let (interface, data) = match &block {
                Block::EnhancedPacket(packet) => (parser.packet_interface(packet), &packet.data),
                Block::SimplePacket(packet) => (parser.interfaces().first(), &packet.data),
                _ => continue,
            };
            hear(interface.ok_or_else(|| damaged(rest))?.linktype, data);
        }
    } else {
        return Ok(None);
    }
    let neighbors: Vec<_> = senders
        .into_values()
        .filter(|neighbor| !neighbor.withdrawn)
        .collect();
    if neighbors.is_empty() {
        return Err(Invalid::new(
            "the capture has no whole LLDP frame from a live neighbour; capture for 30 s or more",
        ));
    }
    Ok(Some(neighbors))
}

fn neighbor(link: DataLink, packet: &[u8]) -> Option<Neighbor> {
    let (direction, ethertype, payload) = match link {
        DataLink::ETHERNET => return Neighbor::from_frame(packet),
        DataLink::LINUX_SLL => (1, 14, 16),
        DataLink::LINUX_SLL2 => (10, 0, 20),
        _ => return None,
    };
    let (header, payload) = packet.split_at_checked(payload)?;
    Neighbor::from_payload([header[ethertype], header[ethertype + 1]], payload)
        .filter(|_| header[direction] != OUTGOING)
}
