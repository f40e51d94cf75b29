//! The kernel's side of `NETLINK_ROUTE`, `NETLINK_RDMA` and `NETLINK_GENERIC`.

mod dcb;
pub mod generic;
mod rdma;
mod route;
mod wire;

use libc::{EINVAL, ENODEV, EOPNOTSUPP, EPERM, ERANGE};

use crate::world::World;
use crate::{Kernel, ensure};
use wire::find;
pub use wire::u32_at;

const HEADER: usize = 16;
const NLMSG_ERROR: u16 = 2;
const NLMSG_DONE: u16 = 3;
const RTM_SETLINK: u16 = 19;
const RTM_NEWROUTE: u16 = 24;
const RTM_GETROUTE: u16 = 26;
const RTM_NEWQDISC: u16 = 36;
const RTM_GETQDISC: u16 = 38;
const RTM_GETDCB: u16 = 78;
const RTM_SETDCB: u16 = 79;

const NLM_F_REQUEST: u16 = 0x001;
const NLM_F_MULTI: u16 = 0x002;
const NLM_F_ACK: u16 = 0x004;
const NLM_F_ECHO: u16 = 0x008;
const NLM_F_CAPPED: u16 = 0x100;
const NLM_F_DUMP: u16 = 0x300;

/// Takes a reply's type, flags and body.
type Reply<'a> = dyn FnMut(u16, u16, &[u8]) + 'a;

/// How a request that succeeded ends.
enum End {
    Ack,
    Done,
}

/// Answers one request with all of its replies, as to a socket that has joined `RTNLGRP_DCB`.
pub fn exchange(world: &mut World, request: &[u8]) -> Kernel<Vec<u8>> {
    frame(request, |kind, flags, body, reply| {
        match kind {
            RTM_SETLINK | RTM_SETDCB if !world.is_net_admin() => return Err(EPERM),
            RTM_SETLINK => set_link(world, body)?,
            RTM_GETROUTE if flags & NLM_F_DUMP != 0 => {
                for route in route::dump(world, body) {
                    reply(RTM_NEWROUTE, NLM_F_MULTI, &route);
                }
                return Ok(End::Done);
            }
            libc::RTM_GETRULE if flags & NLM_F_DUMP != 0 => {
                (route::rules(world).iter())
                    .for_each(|rule| reply(libc::RTM_NEWRULE, NLM_F_MULTI, rule));
                return Ok(End::Done);
            }
            RTM_GETROUTE => reply(RTM_NEWROUTE, 0, &route::look_up(world, body)?),
            RTM_GETQDISC if flags & NLM_F_DUMP == 0 => {
                let qdisc = root_qdisc(world, body)?;
                // The answer is a notification, which the sender hears only if it asks to.
                if flags & NLM_F_ECHO != 0 {
                    reply(RTM_NEWQDISC, 0, &qdisc);
                }
            }
            RTM_GETDCB | RTM_SETDCB => {
                let (kind, bodies) = dcb::answer(world, body)?;
                bodies.iter().for_each(|body| reply(kind, flags, body));
            }
            _ => return Err(EOPNOTSUPP),
        }
        Ok(End::Ack)
    })
}

/// Answers one request to `NETLINK_RDMA`, of which only dumps are modelled.
pub fn rdma_exchange(world: &mut World, request: &[u8]) -> Kernel<Vec<u8>> {
    frame(request, |kind, flags, body, reply| {
        ensure(flags & NLM_F_DUMP != 0, EINVAL)?;
        for message in rdma::dump(world, kind, body)? {
            reply(kind, NLM_F_MULTI, &message);
        }
        Ok(End::Done)
    })
}

/// Answers one request to `NETLINK_GENERIC`.
pub fn generic_exchange(world: &mut World, request: &[u8]) -> Kernel<Vec<u8>> {
    frame(request, |id, flags, body, reply| {
        generic::answer(world, id, flags, body, reply)
    })
}

/// Hands a request's type, flags and body to `answer`, and puts headers on what it replies.
fn frame(
    request: &[u8],
    answer: impl FnOnce(u16, u16, &[u8], &mut Reply) -> Kernel<End>,
) -> Kernel<Vec<u8>> {
    // The kernel drops such a message without a word, and its sender would wait for ever.
    let length = u32_at(request, 0).ok_or(EINVAL)? as usize;
    let request = request
        .get(..length)
        .filter(|_| length >= HEADER)
        .ok_or(EINVAL)?;
    let (header, body) = request.split_at(HEADER);
    let kind = u16::from_ne_bytes([header[4], header[5]]);
    let flags = u16::from_ne_bytes([header[6], header[7]]);

    let mut replies = Vec::new();
    let mut reply = |kind: u16, flags: u16, body: &[u8]| {
        replies.extend(((HEADER + body.len()) as u32).to_ne_bytes());
        replies.extend(kind.to_ne_bytes());
        replies.extend(flags.to_ne_bytes());
        replies.extend(&header[8..]);
        replies.extend(body);
        wire::pad(&mut replies);
    };
    let outcome = match flags & NLM_F_REQUEST {
        0 => Ok(End::Ack),
        _ => answer(kind, flags, body, &mut reply),
    };
    match outcome {
        Err(errno) => reply(NLMSG_ERROR, 0, &[&(-errno).to_ne_bytes(), request].concat()),
        Ok(End::Done) => reply(NLMSG_DONE, NLM_F_MULTI, &[0; 4]),
        Ok(End::Ack) if flags & NLM_F_ACK != 0 => {
            reply(NLMSG_ERROR, NLM_F_CAPPED, &[&[0; 4], header].concat())
        }
        Ok(End::Ack) => {}
    }
    Ok(replies)
}

fn root_qdisc(world: &World, body: &[u8]) -> Kernel<Vec<u8>> {
    const TCMSG: usize = 20;
    const TCA_KIND: u16 = 1;

    let mut reply = body.get(..TCMSG).ok_or(EINVAL)?.to_vec();
    let ifindex = u32_at(body, 4).ok_or(EINVAL)?;
    let dev = *world.index().ifindexes.get(&ifindex).ok_or(ENODEV)?;
    ensure(u32_at(body, 12) == Some(u32::MAX), libc::ENOENT)?;
    let mqprio =
        (world.ethernet_port(dev)).and_then(|at| world.nics[at.nic].dcb[at.function].mqprio);
    let kind = mqprio.map_or(c"mq", |_| c"mqprio");
    wire::put(&mut reply, TCA_KIND, kind.to_bytes_with_nul());
    Ok(reply)
}

fn set_link(world: &mut World, body: &[u8]) -> Kernel {
    const IFINFOMSG: usize = 16;
    const IFLA_MTU: u16 = 4;

    let attributes = body.get(IFINFOMSG..).ok_or(EINVAL)?;
    let ifindex = u32_at(body, 4).ok_or(EINVAL)?;
    ensure(ifindex != 0, EINVAL)?;
    let dev = *world.index().ifindexes.get(&ifindex).ok_or(ENODEV)?;
    match find(attributes, IFLA_MTU) {
        Some(mtu) => world.set_mtu(dev, u32_at(mtu, 0).ok_or(ERANGE)?),
        None => Ok(()),
    }
}
