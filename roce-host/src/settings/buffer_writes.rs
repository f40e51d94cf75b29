//! How a port's receive buffers get from one layout to another.
//!
//! Sizes go through the driver, which keeps the shared buffer in step with them. It refuses a
//! lossless buffer that is too small, and checks a new map against the old sizes. So the map, and
//! which buffers are lossless, are written to the registers.

use mlxreg_sys::Register;
use mlxreg_sys::reg::{pbmc, pfcc, pptb};

use super::BufferOwner::{Firmware, Shared};
use super::buffers::{self, BUFFER_MAP, BUFFER_OWNER, BUFFER_THRESHOLDS, live, owner};
use super::headroom::{self, Demand, carrying, has, marked, paused};
use super::{BufferOwner, Edit, flow, is_negotiated, pools};
use crate::Typed;
use crate::access::{Area, Io};
use crate::kernel::dcb::Buffers;
use crate::model::Attempt;

/// Gives the port its new map, and sizes that serve both before and after the change. Where those
/// do not fit, it gets the new sizes at once.
pub(super) fn prepare(io: &mut Io, edit: &Edit) -> Attempt {
    if !headroom::is_manual(edit.new) {
        return hand_back(io);
    }
    let (now, target) = (live(io)?, headroom::buffers(edit.new));
    let demand = Demand::during(edit);
    let mut lossless = marked(buffers::thresholds(io)?);
    if now.map != target.map {
        lossless |= carrying(paused(edit.old) & paused(edit.new), target.map);
    }
    let roomy = lossless | carrying(paused(edit.new), target.map);
    let sizes = |lossy: fn(u32, u32) -> u32| -> [u32; 8] {
        std::array::from_fn(|i| match has(roomy, i) {
            false => lossy(now.sizes[i], target.sizes[i]),
            true => now.sizes[i].max(target.sizes[i]).max(demand.smallest()),
        })
    };
    let fits = |sizes: &[u32; 8]| headroom::sum(*sizes) <= now.total.into();
    let sizes = [sizes(u32::max), sizes(u32::min)].into_iter().find(fits);
    lay_out(io, edit, sizes.unwrap_or(target.sizes), lossless)?;
    if now.map == target.map && owner(io)? != Shared {
        return Ok(());
    }
    let place = |request: Register, (field, buffer)| request.with(field, u32::from(buffer));
    let all = Register::new(&pptb::LAYOUT).with(pptb::PM, 0xff);
    io.set(pptb::BUFFERS.into_iter().zip(target.map).fold(all, place))
}

pub(super) fn write(io: &mut Io, edit: &Edit) -> Attempt {
    if !headroom::is_manual(edit.new) {
        return hand_back(io);
    }
    let target = headroom::buffers(edit.new);
    if live(io)?.map != target.map || owner(io)? != BufferOwner::Software {
        prepare(io, edit)?;
    }
    let thresholds = edit.after(BUFFER_THRESHOLDS).eight();
    lay_out(io, edit, target.sizes, marked(thresholds))?;
    set_thresholds(io, thresholds)?;
    pools::write(io, edit.wanted)
}

/// Leaves software with these sizes. Those of the `lossless` buffers that are large enough are so.
fn lay_out(io: &mut Io, edit: &Edit, sizes: [u32; 8], lossless: u8) -> Attempt {
    let (demand, now) = (Demand::during(edit), live(io)?);
    let is_firmwares = owner(io)? == Firmware;
    let (found, lossless) = (buffers::thresholds(io)?, lossless & !demand.unmet(sizes));
    let kept = std::array::from_fn(|i| found[i] * u32::from(has(lossless, i)));
    set_thresholds(io, kept)?;
    set_sizes(io, sizes)?;
    let is_seen = now.sizes != sizes && marked(kept) == lossless;
    if is_seen || (marked(found) == lossless && !is_firmwares) {
        return Ok(());
    }
    if marked(kept) != lossless {
        set_thresholds(io, demand.thresholds(sizes, lossless))?;
    }
    // The driver has yet to see this, and skips a write that changes no size.
    let (cell, mut nudged) = (headroom::cell(edit.new), sizes);
    let spare = |i: &usize| sizes[*i] >= cell + u32::from(has(lossless, *i)) * demand.smallest();
    match (0..8).find(spare) {
        Some(i) => nudged[i] -= cell,
        None => nudged[7] += cell,
    }
    set_sizes(io, nudged)?;
    set_sizes(io, sizes)
}

fn set_thresholds(io: &mut Io, wanted: [u32; 8]) -> Attempt {
    let now = buffers::thresholds(io)?;
    if wanted == now {
        return Ok(());
    }
    let mut request = io
        .get(Register::new(&pbmc::LAYOUT))?
        .with(pbmc::PORT_BUFFER_SIZE, 0);
    for i in (0..8).filter(|&i| wanted[i] != now[i]) {
        request = request
            .with(pbmc::LOSSY.at(i), (wanted[i] == 0).into())
            .with(pbmc::XON_XOFF_THRESHOLD_MASK_N.at(i), 0)
            .with(pbmc::XOFF_THRESHOLD.at(i), wanted[i] >> 16)
            .with(pbmc::XON_THRESHOLD.at(i), wanted[i] & 0xffff);
    }
    io.set(request)
}

fn set_sizes(io: &mut Io, sizes: [u32; 8]) -> Attempt {
    let now = live(io)?;
    if now.sizes == sizes {
        return Ok(());
    }
    io.change_dcb(Area::Port)
        .set_buffers(Buffers { sizes, ..now })
}

/// Where the thresholds cannot be read, as under lockdown, has the driver work them out again now
/// that the link has its speed. It writes only buffers that were set by hand, and only if they are off.
pub(super) fn remind_driver(io: &mut Io, edit: &Edit) -> Attempt {
    let is_in_sight = edit.new.contains_key(BUFFER_THRESHOLDS)
        || BufferOwner::from_value(edit.after(BUFFER_OWNER)) == Some(Firmware);
    if is_in_sight
        || !edit.new.contains_key(BUFFER_MAP)
        || is_negotiated(edit.new, flow::PFC)
        || io.link().speed().is_none()
    {
        return Ok(());
    }
    let pfc = io.dcb().state()?.pfc;
    pfc.map_or(Ok(()), |pfc| io.change_dcb(Area::Port).set_pfc(pfc))
}

/// Older drivers take the buffers with every PFC write, once they have ever been set by hand.
pub(super) fn leave_to_firmware(io: &mut Io, edit: &Edit) -> Attempt {
    match BufferOwner::from_value(edit.after(BUFFER_OWNER)) {
        Some(Firmware) => hand_back(io),
        _ => Ok(()),
    }
}

/// PFCC's description has all buffer configuration return to its defaults, the shared buffer included.
fn hand_back(io: &mut Io) -> Attempt {
    if owner(io)? == Firmware {
        Ok(())
    } else {
        io.set(pfcc::unchanged().with(pfcc::SET_BUF_OWNERSHIP, 1))
    }
}
