//! nldev's summary of resources and its list of queue pairs.

use libc::EINVAL;

use super::wire::{find, put, u32_at};
use crate::world::{Dev, LinkKind, World};
use crate::{Kernel, ensure};

const RES_GET: u16 = 5 << 10 | 9;
const RES_QP_GET: u16 = 5 << 10 | 10;

const DEV_INDEX: u16 = 1;
const DEV_NAME: u16 = 2;
const PORT_INDEX: u16 = 3;
const SUMMARY: u16 = 15;
const SUMMARY_ENTRY: u16 = 16;
const SUMMARY_NAME: u16 = 17;
const SUMMARY_COUNT: u16 = 18;
const QP: u16 = 19;
const QP_ENTRY: u16 = 20;
const TYPE: u16 = 26;
const STATE: u16 = 27;
const PID: u16 = 28;
const KERNEL_NAME: u16 = 29;

const GSI: u8 = 1;
const RC: u8 = 2;
const UD: u8 = 4;
const READY_TO_SEND: u8 = 3;
/// About as many as fit into the page that the kernel fills at a time.
const ENTRIES_IN_A_MESSAGE: usize = 48;

/// A queue pair's type, and its module if the kernel owns it.
type QueuePair = (u8, Option<&'static str>);

pub fn dump(world: &mut World, kind: u16, body: &[u8]) -> Kernel<Vec<Vec<u8>>> {
    match kind {
        RES_GET => Ok(world.devs().filter_map(|dev| summary(world, dev)).collect()),
        RES_QP_GET => list(world, body),
        _ => Err(EINVAL),
    }
}

fn summary(world: &World, dev: Dev) -> Option<Vec<u8>> {
    let mut message = handle(world, dev)?;
    let mut table = Vec::new();
    for (name, count) in [("pd", 2), ("qp", queue_pairs(world, dev).len() as u64)] {
        let mut entry = Vec::new();
        put_text(&mut entry, SUMMARY_NAME, name);
        put(&mut entry, SUMMARY_COUNT, &count.to_ne_bytes());
        put(&mut table, SUMMARY_ENTRY, &entry);
    }
    put(&mut message, SUMMARY, &table);
    Some(message)
}

fn list(world: &mut World, body: &[u8]) -> Kernel<Vec<Vec<u8>>> {
    let number = |kind| find(body, kind).and_then(|value| u32_at(value, 0));
    let index = number(DEV_INDEX).ok_or(EINVAL)?;
    let dev = *world.index().ifindexes.get(&index).ok_or(EINVAL)?;
    let handle = handle(world, dev).ok_or(EINVAL)?;
    ensure(number(PORT_INDEX).is_none_or(|port| port == 1), EINVAL)?;
    let all = queue_pairs(world, dev);
    // The driver asks firmware for the state of each.
    world.commands += all.len() as u64;
    let message = |some: &[QueuePair]| {
        let (mut message, mut table) = (handle.clone(), Vec::new());
        for &(kind, module) in some {
            let mut entry = Vec::new();
            put(&mut entry, PORT_INDEX, &1u32.to_ne_bytes());
            match module {
                Some(module) => put_text(&mut entry, KERNEL_NAME, module),
                None => put(&mut entry, PID, &4242u32.to_ne_bytes()),
            }
            put(&mut entry, TYPE, &[kind]);
            put(&mut entry, STATE, &[READY_TO_SEND]);
            put(&mut table, QP_ENTRY, &entry);
        }
        put(&mut message, QP, &table);
        message
    };
    Ok(all.chunks(ENTRIES_IN_A_MESSAGE).map(message).collect())
}

fn queue_pairs(world: &World, dev: Dev) -> Vec<QueuePair> {
    let mut all = Vec::new();
    if !world.is_uplink(dev) {
        all.push((GSI, Some("ib_core")));
    }
    // In a hardware bond, the driver sends management packets through one more for each member.
    if let Some(LinkKind::Bond(members)) = world.master(dev).and_then(|bond| world.link_kind(bond))
        && members.iter().all(|member| member.nic == members[0].nic)
    {
        all.extend(members.iter().map(|_| (UD, Some("mlx5_ib"))));
    }
    let count = world.rdma(dev).map_or(0, |rdma| rdma.queue_pairs);
    all.extend((0..count).map(|_| (RC, None)));
    all
}

/// A device's index is opaque, so its netdev's serves.
fn handle(world: &World, dev: Dev) -> Option<Vec<u8>> {
    let mut message = Vec::new();
    put(
        &mut message,
        DEV_INDEX,
        &world.netdev(dev).ifindex.to_ne_bytes(),
    );
    put_text(&mut message, DEV_NAME, &world.rdma(dev)?.name);
    Some(message)
}

fn put_text(message: &mut Vec<u8>, kind: u16, text: &str) {
    put(message, kind, &[text.as_bytes(), &[0]].concat());
}
