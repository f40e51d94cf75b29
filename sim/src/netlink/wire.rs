//! Netlink attributes, in the host's byte order.

/// The type without its two flags.
const TYPE_MASK: u16 = 0x3fff;

pub fn u32_at(bytes: &[u8], offset: usize) -> Option<u32> {
    Some(u32::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
}

/// Each attribute's type and payload, up to the first that is malformed.
pub fn attributes(mut bytes: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let &[a, b, c, d] = bytes.first_chunk()?;
        let length = usize::from(u16::from_ne_bytes([a, b]));
        let payload = bytes.get(4..length)?;
        bytes = bytes.get(length.next_multiple_of(4)..).unwrap_or_default();
        Some((u16::from_ne_bytes([c, d]) & TYPE_MASK, payload))
    })
}

/// As in the kernel, the last attribute of a type counts.
pub fn find(bytes: &[u8], wanted: u16) -> Option<&[u8]> {
    let matching = attributes(bytes).filter(|&(kind, _)| kind == wanted);
    matching.last().map(|(_, payload)| payload)
}

pub fn put(message: &mut Vec<u8>, kind: u16, payload: &[u8]) {
    message.extend((4 + payload.len() as u16).to_ne_bytes());
    message.extend(kind.to_ne_bytes());
    message.extend(payload);
    pad(message);
}

pub fn pad(message: &mut Vec<u8>) {
    message.resize(message.len().next_multiple_of(4), 0);
}
