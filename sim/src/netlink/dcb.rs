//! DCB messages, as `net/dcb/dcbnl.c` handles them and `linux/dcbnl.h` lays them out.

use std::array::from_fn;
use std::ffi::CStr;

use libc::{EINVAL, EOPNOTSUPP, EPERM, ERANGE};

use super::wire::{attributes, find, put};
use super::{RTM_GETDCB, RTM_SETDCB};
use crate::driver::{BufferRequest, Driver, Ets};
use crate::world::World;
use crate::{Kernel, ensure};

const IEEE_SET: u8 = 20;
const IEEE_GET: u8 = 21;
const GDCBX: u8 = 22;
const SDCBX: u8 = 23;
const IEEE_DEL: u8 = 27;

const IFNAME: u16 = 1;
const IEEE: u16 = 13;
const DCBX: u16 = 14;

const ETS: u16 = 1;
const PFC: u16 = 2;
const APP_TABLE: u16 = 3;
const MAXRATE: u16 = 7;
const BUFFER: u16 = 10;
const APP_TRUST_TABLE: u16 = 11;
const NESTED_REWRITE_TABLE: u16 = 0x8000 | 12;

const ETS_BYTES: usize = 59;
const PFC_BYTES: usize = 136;
const LEAST_SIZES: [(u16, usize); 4] = [
    (ETS, ETS_BYTES),
    (PFC, PFC_BYTES),
    (MAXRATE, 64),
    (BUFFER, 44),
];

const APP: u16 = 1;
const SELECTOR_DSCP: u8 = 5;

/// The type and the bodies of what the sender hears: a set's notification, then the reply.
pub fn answer(world: &mut World, body: &[u8]) -> Kernel<(u16, Vec<Vec<u8>>)> {
    let (&[_, command, _, _], request) = body.split_first_chunk().ok_or(EINVAL)?;
    let kind = match command {
        IEEE_GET | GDCBX => RTM_GETDCB,
        IEEE_SET | IEEE_DEL | SDCBX => RTM_SETDCB,
        _ => return Err(EOPNOTSUPP),
    };
    ensure(kind == RTM_GETDCB || world.is_net_admin(), EPERM)?;
    let name = find(request, IFNAME).and_then(|name| CStr::from_bytes_until_nul(name).ok());
    let name = name.ok_or(EINVAL)?;
    let at = world.port_manager(world.netdev_named(&name.to_string_lossy())?)?;
    let driver = &mut Driver::new(world, at);

    let report = |driver: &mut Driver| {
        let mut report = vec![0, command, 0, 0];
        put(&mut report, IFNAME, name.to_bytes_with_nul());
        put(&mut report, IEEE, &describe(driver));
        put(&mut report, DCBX, &[driver.dcb().dcbx]);
        report
    };
    let mut reply = vec![0, command, 0, 0];
    match command {
        IEEE_GET => reply = report(driver),
        GDCBX => put(&mut reply, DCBX, &[driver.dcb().dcbx]),
        SDCBX => {
            let mode = find(request, DCBX).ok_or(EINVAL)?.first().ok_or(ERANGE)?;
            put(&mut reply, DCBX, &[(!driver.set_dcbx(*mode)).into()]);
        }
        _ => {
            let objects = find(request, IEEE).ok_or(EINVAL)?;
            for (kind, least) in LEAST_SIZES {
                ensure(
                    find(objects, kind).is_none_or(|object| object.len() >= least),
                    ERANGE,
                )?;
            }
            let outcome = match command {
                IEEE_SET => set(driver, objects),
                _ => each_app(objects, |dscp, priority| driver.delete_app(dscp, priority)),
            };
            // The driver's errno travels here, cut to a byte, and the ACK reports success.
            put(
                &mut reply,
                IEEE,
                &[outcome.map_or_else(|errno| -errno as u8, |()| 0)],
            );
            return Ok((kind, vec![report(driver), reply]));
        }
    }
    Ok((kind, vec![reply]))
}

/// An object whose query fails is left out.
fn describe(driver: &mut Driver) -> Vec<u8> {
    let mut objects = Vec::new();
    if let Ok(ets) = driver.ets() {
        let mut bytes = [0; ETS_BYTES];
        bytes[1] = driver.classes() as u8;
        bytes[3..11].copy_from_slice(&ets.shares);
        bytes[19..27].copy_from_slice(&ets.tsa);
        bytes[27..35].copy_from_slice(&ets.priority_class);
        put(&mut objects, ETS, &bytes);
    }
    if let Ok(rates) = driver.max_rates() {
        put(
            &mut objects,
            MAXRATE,
            rates.map(u64::to_ne_bytes).as_flattened(),
        );
    }
    if let Ok(mask) = driver.pfc() {
        let mut bytes = [0; PFC_BYTES];
        bytes[..2].copy_from_slice(&[driver.classes() as u8, mask]);
        bytes[4..6].copy_from_slice(&driver.dcb().cable_length.to_ne_bytes());
        put(&mut objects, PFC, &bytes);
    }
    if let Ok((buffers, room)) = driver.buffers() {
        let sizes = buffers.sizes.map(u32::to_ne_bytes);
        let bytes = [&buffers.mapping, sizes.as_flattened(), &room.to_ne_bytes()].concat();
        put(&mut objects, BUFFER, &bytes);
    }
    let mut table = Vec::new();
    for &(dscp, priority) in driver.dcb().apps.iter().rev() {
        let [a, b] = u16::from(dscp).to_ne_bytes();
        put(&mut table, APP, &[SELECTOR_DSCP, priority, a, b]);
    }
    put(&mut objects, APP_TABLE, &table);
    put(&mut objects, NESTED_REWRITE_TABLE, &[]);
    objects
}

fn array<const N: usize>(object: &[u8], offset: usize) -> [u8; N] {
    from_fn(|i| object[offset + i])
}

/// The order is fixed. The first failure ends it, and nothing is undone.
fn set(driver: &mut Driver, objects: &[u8]) -> Kernel {
    if let Some(ets) = find(objects, ETS) {
        driver.set_ets(&Ets {
            shares: array(ets, 3),
            tsa: array(ets, 19),
            priority_class: array(ets, 27),
        })?;
    }
    if let Some(rates) = find(objects, MAXRATE) {
        driver.set_max_rates(from_fn(|class| u64::from_ne_bytes(array(rates, 8 * class))))?;
    }
    if let Some(pfc) = find(objects, PFC) {
        driver.set_pfc(pfc[1], u16::from_ne_bytes(array(pfc, 4)))?;
    }
    if let Some(buffers) = find(objects, BUFFER) {
        let mapping = array(buffers, 0);
        ensure(mapping.iter().all(|&buffer| buffer < 8), EINVAL)?;
        let sizes = from_fn(|buffer| u32::from_ne_bytes(array(buffers, 8 + 4 * buffer)));
        driver.set_buffers(&BufferRequest { mapping, sizes })?;
    }
    each_app(objects, |dscp, priority| driver.add_app(dscp, priority))?;
    ensure(find(objects, APP_TRUST_TABLE).is_none(), EOPNOTSUPP)
}

fn each_app(objects: &[u8], mut apply: impl FnMut(u8, u8) -> Kernel) -> Kernel {
    let table = find(objects, APP_TABLE).unwrap_or_default();
    for (_, app) in attributes(table).filter(|&(kind, _)| kind == APP) {
        let &[selector, priority, a, b] = app.first_chunk().ok_or(ERANGE)?;
        let dscp = u16::from_ne_bytes([a, b]);
        ensure(selector == SELECTOR_DSCP && dscp < 64, EINVAL)?;
        apply(dscp as u8, priority)?;
    }
    Ok(())
}
