//! Framing of `NETLINK_ROUTE` requests and replies.

use std::io;

use netlink_packet_core::{NLM_F_ACK, NLM_F_REQUEST, NetlinkBuffer, NlasIterator};

use crate::machine::Machine;

const HEADER: usize = 16;

/// Sends one request and returns the payload of each reply.
pub fn exchange(
    machine: &dyn Machine,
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
    let replies = machine.netlink(&request.concat())?;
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

pub fn is_dcb_set(request: &[u8]) -> bool {
    messages(request).any(|message| message.message_type() == libc::RTM_SETDCB)
}

pub fn ends_exchange(datagram: &[u8]) -> bool {
    messages(datagram).any(|message| is_last(&message))
}

fn is_last(message: &NetlinkBuffer<&[u8]>) -> bool {
    matches!(
        message.message_type().into(),
        libc::NLMSG_DONE | libc::NLMSG_ERROR
    )
}

fn messages(mut bytes: &[u8]) -> impl Iterator<Item = NetlinkBuffer<&[u8]>> {
    std::iter::from_fn(move || {
        let message = NetlinkBuffer::new(bytes).ok()?;
        bytes = bytes
            .get((message.length() as usize).next_multiple_of(4)..)
            .unwrap_or_default();
        Some(message)
    })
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
