//! One LLDP frame (IEEE 802.1AB).

use super::{ETHERTYPE, Neighbor};
use crate::text::printable;

pub(super) const IEEE_802_3: [u8; 3] = [0x00, 0x12, 0x0f];
pub(super) const MAXIMUM_FRAME_SIZE: u8 = 4;
const VLAN_TAGS: [u16; 2] = [0x8100, 0x88a8];

impl Neighbor {
    /// Reads an Ethernet frame. None if it is not LLDP, or is cut short or malformed.
    pub fn from_frame(frame: &[u8]) -> Option<Self> {
        let (mut ethertype, mut payload) = frame.get(12..)?.split_first_chunk()?;
        while VLAN_TAGS.contains(&u16::from_be_bytes(*ethertype)) {
            (ethertype, payload) = payload.get(2..)?.split_first_chunk()?;
        }
        Self::from_payload(*ethertype, payload)
    }

    pub(super) fn from_payload(ethertype: [u8; 2], mut rest: &[u8]) -> Option<Self> {
        if u16::from_be_bytes(ethertype) != ETHERTYPE {
            return None;
        }
        let mut neighbor = Self::default();
        while let Some((header, more)) = rest.split_first_chunk() {
            let header = u16::from_be_bytes(*header);
            let body;
            (body, rest) = more.split_at_checked(usize::from(header & 0x1ff))?;
            match (header >> 9, body) {
                (0, _) => break,
                (1, [subtype, id @ ..]) => {
                    neighbor.chassis = identifier(id, matches!(subtype, 4 | 5))
                }
                (2, [subtype, id @ ..]) => {
                    neighbor.port_is_address = matches!(subtype, 3 | 4);
                    neighbor.port = identifier(id, neighbor.port_is_address);
                }
                (3, ttl) => neighbor.withdrawn = ttl == [0, 0],
                (4, [_, ..]) => neighbor.port_description = Some(text(body)),
                (5, [_, ..]) => neighbor.name = Some(text(body)),
                (6, _) => neighbor.describe(&text(body)),
                (127, &[a, b, c, MAXIMUM_FRAME_SIZE, high, low]) if [a, b, c] == IEEE_802_3 => {
                    neighbor.frame_size = Some(u16::from_be_bytes([high, low]).into());
                }
                (127, [_, _, _, subtype, rest @ ..]) => {
                    neighbor.organisational(&body[..3], *subtype, rest)
                }
                _ => {}
            }
        }
        (!neighbor.chassis.is_empty() && !neighbor.port.is_empty()).then_some(neighbor)
    }
}

fn text(bytes: &[u8]) -> String {
    printable(String::from_utf8_lossy(bytes).trim_end_matches('\0'))
}

fn identifier(bytes: &[u8], is_address: bool) -> String {
    if is_address {
        bytes
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect::<Vec<_>>()
            .join(":")
    } else {
        text(bytes)
    }
}
