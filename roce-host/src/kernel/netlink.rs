//! Framing of netlink requests and replies.

use std::io;

use netlink_packet_core::{NLM_F_ACK, NLM_F_REQUEST, NlasIterator};

use crate::machine::Machine;
use crate::machine::netlink::{is_last, messages};

const HEADER: usize = 16;

/// Sends one `NETLINK_ROUTE` request and returns the payload of each reply.
pub fn exchange(
    machine: &dyn Machine,
    kind: u16,
    flags: u16,
    payload: &[u8],
) -> io::Result<Vec<Vec<u8>>> {
    exchange_by(|request| machine.netlink(request), kind, flags, payload)
}

/// As [`exchange`], for any family.
pub fn exchange_by(
    send: impl FnOnce(&[u8]) -> io::Result<Vec<u8>>,
    kind: u16,
    flags: u16,
    payload: &[u8],
) -> io::Result<Vec<Vec<u8>>> {
    let flags = flags | NLM_F_REQUEST | NLM_F_ACK;
    let length = (HEADER + payload.len()) as u32;
    let request = [
        &length.to_ne_bytes()[..],
        &kind.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &[0; 8],
        payload,
    ];
    let replies = send(&request.concat())?;
    let mut payloads = Vec::new();
    for message in messages(&replies) {
        if !is_last(&message) {
            payloads.push(message.payload().to_vec());
            continue;
        }
        return match message
            .payload()
            .first_chunk()
            .map_or(0, |code| i32::from_ne_bytes(*code))
        {
            0 => Ok(payloads),
            code => Err(io::Error::from_raw_os_error(-code)),
        };
    }
    Err(io::Error::other("the kernel's reply was cut short"))
}

/// One attribute, padded.
pub fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = (4 + value.len()) as u16;
    let mut bytes = [&length.to_ne_bytes()[..], &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

/// The values of every attribute of one kind.
pub fn values(bytes: &[u8], kind: u16) -> impl Iterator<Item = &[u8]> {
    (NlasIterator::new(bytes).into_iter().flatten())
        .filter(move |attribute| attribute.kind_bare() == kind)
        .map(|attribute| attribute.value())
}

pub fn value(bytes: &[u8], kind: u16) -> Option<&[u8]> {
    values(bytes, kind).next()
}

/// The `N` bytes at `offset` of a structure whose length was checked.
pub fn field<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    std::array::from_fn(|i| bytes[offset + i])
}
