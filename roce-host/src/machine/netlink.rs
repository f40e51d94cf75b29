//! Netlink sockets, and as much of the framing as it takes to know when a reply is over.

use std::io;

use netlink_packet_core::NetlinkBuffer;
use netlink_sys::Socket;
use netlink_sys::protocols::{NETLINK_GENERIC, NETLINK_RDMA, NETLINK_ROUTE};

pub(super) fn route(request: &[u8]) -> io::Result<Vec<u8>> {
    let socket = Socket::new(NETLINK_ROUTE)?;
    if messages(request).any(|message| message.message_type() == libc::RTM_SETDCB) {
        socket.add_membership(libc::RTNLGRP_DCB)?;
    }
    exchange(&socket, request)
}

pub(super) fn rdma(request: &[u8]) -> io::Result<Vec<u8>> {
    exchange(&Socket::new(NETLINK_RDMA)?, request)
}

pub(super) fn generic(request: &[u8]) -> io::Result<Vec<u8>> {
    exchange(&Socket::new(NETLINK_GENERIC)?, request)
}

fn exchange(socket: &Socket, request: &[u8]) -> io::Result<Vec<u8>> {
    socket.send(request, 0)?;
    let mut replies = Vec::new();
    loop {
        let (datagram, sender) = match socket.recv_from_full() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            received => received?,
        };
        if sender.port_number() == 0 {
            replies.extend_from_slice(&datagram);
            if messages(&datagram).any(|message| is_last(&message)) {
                return Ok(replies);
            }
        }
    }
}

pub fn is_last(message: &NetlinkBuffer<&[u8]>) -> bool {
    matches!(
        message.message_type().into(),
        libc::NLMSG_DONE | libc::NLMSG_ERROR
    )
}

pub fn messages(mut bytes: &[u8]) -> impl Iterator<Item = NetlinkBuffer<&[u8]>> {
    std::iter::from_fn(move || {
        let message = NetlinkBuffer::new(bytes).ok()?;
        bytes = bytes
            .get((message.length() as usize).next_multiple_of(4)..)
            .unwrap_or_default();
        Some(message)
    })
}
