//! Generic netlink: the controller, and what ethtool and devlink tell of a link's health.

use std::ffi::CStr;

use libc::{EINVAL, ENODEV, ENOENT, EOPNOTSUPP, EPERM};
use mlxreg_sys::reg::ppcnt::physical;

use super::wire::{find, put, u32_at};
use super::{End, NLM_F_DUMP, NLM_F_MULTI, Reply};
use crate::driver::Driver;
use crate::firmware::Reporter;
use crate::world::{At, World};
use crate::{Kernel, ensure};

const CONTROLLER: u16 = 0x10;
/// The kernel numbers these as they register.
const DEVLINK: u16 = 0x14;
const ETHTOOL: u16 = 0x16;

const NESTED: u16 = 0x8000;

pub(super) fn answer(
    world: &mut World,
    id: u16,
    flags: u16,
    body: &[u8],
    reply: &mut Reply,
) -> Kernel<End> {
    let (&[command, ..], request) = body.split_first_chunk::<4>().ok_or(EINVAL)?;
    let mut send = |flags, command, attributes: Vec<u8>| {
        reply(id, flags, &[vec![command, 1, 0, 0], attributes].concat());
    };
    match (id, command, flags & NLM_F_DUMP != 0) {
        (CONTROLLER, 3, false) => send(0, 1, family(request)?),
        (ETHTOOL, 6, false) => send(0, 6, link_state(world, request)?),
        (ETHTOOL, 29, false) => send(0, 30, fec(world, request)?),
        (ETHTOOL, 31, false) => send(0, 32, eeprom(world, request)?),
        (DEVLINK, 52, true) => {
            for reporter in reporters(world, request)? {
                send(NLM_F_MULTI, 52, reporter);
            }
            return Ok(End::Done);
        }
        (CONTROLLER | DEVLINK | ETHTOOL, ..) => return Err(EOPNOTSUPP),
        _ => return Err(ENOENT),
    }
    Ok(End::Ack)
}

fn string(attributes: &[u8], kind: u16) -> Option<&str> {
    let text = CStr::from_bytes_until_nul(find(attributes, kind)?);
    text.ok()?.to_str().ok()
}

fn put_string(message: &mut Vec<u8>, kind: u16, text: &str) {
    put(message, kind, &[text.as_bytes(), &[0]].concat());
}

fn family(request: &[u8]) -> Kernel<Vec<u8>> {
    let name = string(request, 2).ok_or(EINVAL)?;
    let id = match name {
        "devlink" => DEVLINK,
        "ethtool" => ETHTOOL,
        _ => return Err(ENOENT),
    };
    let mut reply = Vec::new();
    put_string(&mut reply, 2, name);
    put(&mut reply, 1, &id.to_ne_bytes());
    Ok(reply)
}

/// The port that an ethtool request names, and whether it asks for statistics.
fn header(world: &World, request: &[u8]) -> Kernel<(At, bool)> {
    let header = find(request, 1).ok_or(EINVAL)?;
    let dev = world.netdev_named(string(header, 2).ok_or(EINVAL)?)?;
    let flags = find(header, 3).and_then(|flags| u32_at(flags, 0));
    let at = world.ethernet_port(dev).ok_or(EOPNOTSUPP)?;
    Ok((at, flags.is_some_and(|flags| flags & 4 != 0)))
}

fn link_state(world: &mut World, request: &[u8]) -> Kernel<Vec<u8>> {
    let (at, with_statistics) = header(world, request)?;
    let is_up = world.card(at).ports[at.function].link.is_up();
    let (mut driver, mut reply) = (Driver::new(world, at), Vec::new());
    put(&mut reply, 2, &[is_up.into()]);
    if !is_up && let Some(state) = driver.link_state() {
        put(&mut reply, 5, &[state]);
    }
    if with_statistics {
        let drops = driver.physical_count(physical::LINK_DOWN_EVENTS) as u32;
        put(&mut reply, 7, &drops.to_ne_bytes());
    }
    Ok(reply)
}

fn fec(world: &mut World, request: &[u8]) -> Kernel<Vec<u8>> {
    let (at, with_statistics) = header(world, request)?;
    let (mut driver, mut reply) = (Driver::new(world, at), Vec::new());
    put(&mut reply, 4, &driver.fec()?.to_ne_bytes());
    if with_statistics {
        let blocks = [
            physical::RS_FEC_UNCORRECTABLE_BLOCKS,
            physical::FC_FEC_UNCORRECTABLE_BLOCKS[0],
        ];
        let blocks: u64 = blocks.map(|it| driver.physical_count(it)).iter().sum();
        let mut statistics = Vec::new();
        put(&mut statistics, 3, &blocks.to_ne_bytes());
        put(&mut reply, NESTED | 5, &statistics);
    }
    Ok(reply)
}

fn eeprom(world: &mut World, request: &[u8]) -> Kernel<Vec<u8>> {
    ensure(world.is_net_admin(), EPERM)?;
    let (at, _) = header(world, request)?;
    let number = |kind| {
        find(request, kind)
            .and_then(|it| u32_at(it, 0))
            .ok_or(EINVAL)
    };
    let byte = |kind| find(request, kind).and_then(<[u8]>::first).ok_or(EINVAL);
    let (offset, size, page) = (number(2)?, number(3)?, *byte(4)?);
    // A read stays in one half of a page, and only page 0 has the lower half.
    let is_in_one_half = size > 0 && size <= 128 - offset % 128;
    let is_there = offset < 256 && (page == 0 || offset >= 128);
    ensure(is_in_one_half && is_there, EINVAL)?;
    let data = Driver::new(world, at).eeprom(*byte(6)?, page, offset, size)?;
    let mut reply = Vec::new();
    put(&mut reply, 7, &data);
    Ok(reply)
}

/// The auxiliary device of a port's netdev.
pub fn auxiliary_name(at: At) -> String {
    format!("mlx5_core.eth.{}", 2 * at.nic + at.function)
}

/// Those of the device that the request names, or else all.
fn reporters(world: &World, request: &[u8]) -> Kernel<Vec<Vec<u8>>> {
    let only = string(request, 1).zip(string(request, 2));
    let mut messages = Vec::new();
    for at in world.physical_functions() {
        let reports = world.card(at).ports[at.function].counters.reports;
        for (reporter, report) in Reporter::ALL.into_iter().zip(reports) {
            let (bus, device) = match reporter {
                Reporter::Tx | Reporter::Rx => ("auxiliary", auxiliary_name(at)),
                _ => ("pci", world.pci(at)),
            };
            if only.is_some_and(|only| only != (bus, &device)) {
                continue;
            }
            let (mut message, mut inner) = (Vec::new(), Vec::new());
            put_string(&mut message, 1, bus);
            put_string(&mut message, 2, &device);
            put_string(&mut inner, 115, reporter.name());
            put(&mut inner, 116, &[report.is_in_error.into()]);
            put(&mut inner, 117, &report.errors.to_ne_bytes());
            put(&mut inner, 118, &report.recoveries.to_ne_bytes());
            put(&mut message, 114, &inner);
            messages.push(message);
        }
    }
    ensure(only.is_none() || !messages.is_empty(), ENODEV)?;
    Ok(messages)
}
