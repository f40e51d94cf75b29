//! The driver's rules for receive buffers that software owns (`en/port_buffer.c`).

use super::buffers::{
    BUFFER_CELL, BUFFER_MAP, BUFFER_MAX_MTU, BUFFER_OWNER, BUFFER_SIZES, BUFFER_SPEED,
    BUFFER_THRESHOLDS, BUFFER_TOTAL,
};
use super::flow::{CABLE_LENGTH, PAUSE, PFC};
use super::mtu::MTU;
use super::{BufferOwner, Edit, Pause};
use crate::kernel::dcb::Buffers;
use crate::{Detail, Typed, Value, Values};

/// The bytes that can still arrive after a pause frame is sent.
pub fn headroom(speed_mbps: u32, cable_metres: u32, mtu: u32) -> u32 {
    let in_flight =
        (301 + 216 * u64::from(cable_metres) / 100) * u64::from(speed_mbps.max(40_000)) / 1000;
    u32::try_from(in_flight + 272 * u64::from(mtu) / 100).unwrap_or(u32::MAX)
}

fn value<'a>(values: &'a Values, key: &str) -> &'a Value {
    values.get(key).unwrap_or(&Value::Unset)
}

pub(super) fn is_manual(values: &Values) -> bool {
    *value(values, BUFFER_OWNER) == BufferOwner::Software.into()
}

pub(super) fn buffers(values: &Values) -> Buffers {
    Buffers {
        map: value(values, BUFFER_MAP).eight().map(|buffer| buffer as u8),
        sizes: value(values, BUFFER_SIZES).eight(),
        total: value(values, BUFFER_TOTAL).int().unwrap_or(0),
    }
}

pub(super) fn cell(values: &Values) -> u32 {
    value(values, BUFFER_CELL).int().unwrap_or(128).max(1)
}

/// The smallest lossless buffer that the driver accepts.
fn smallest_lossless(values: &Values) -> u32 {
    let number = |key| value(values, key).int().unwrap_or(0);
    let headroom = headroom(number(BUFFER_SPEED), number(CABLE_LENGTH), number(MTU));
    headroom
        .saturating_add(number(BUFFER_MAX_MTU).max(9216) + cell(values))
        .next_multiple_of(cell(values))
}

/// The buffers that these priorities are mapped to, as a mask.
fn carrying(priorities: u8, map: [u8; 8]) -> u8 {
    (0..8)
        .filter(|priority| priorities & (1 << priority) != 0)
        .fold(0, |mask, priority| mask | 1 << (map[priority] & 7))
}

/// The priorities that the driver counts as lossless when it changes the mapping.
fn paused(values: &Values) -> u8 {
    if Pause::from_value(value(values, PAUSE)).is_some_and(|pause| pause != Pause::Off) {
        0xff
    } else {
        value(values, PFC).mask()
    }
}

/// The buffers that have to be lossless, as a mask.
pub(super) fn lossless(values: &Values) -> u8 {
    carrying(paused(values), buffers(values).map)
}

/// The buffers that the driver would refuse as lossless, as a mask.
pub(super) fn too_small(values: &Values) -> u8 {
    let smallest = smallest_lossless(values);
    (buffers(values).sizes.into_iter().zip(0..))
        .fold(0, |mask, (size, i)| mask | u8::from(size < smallest) << i)
}

/// The buffers that the card has as lossless, which can be more.
fn marked_lossless(values: &Values) -> u8 {
    (value(values, BUFFER_THRESHOLDS).ints().zip(0..8)).fold(0, |mask, (thresholds, i)| {
        mask | u8::from(thresholds != 0) << i
    })
}

/// Sizes that are valid before, during and after an edit. The driver checks a new mapping or PFC
/// mask against the sizes that it already has.
pub(super) fn interim_sizes(edit: &Edit, live: Buffers) -> [u32; 8] {
    let target = buffers(edit.new);
    let smallest = smallest_lossless(edit.new).max(smallest_lossless(&with_new_mtu(edit)));
    let lossless = marked_lossless(edit.old)
        | carrying(paused(edit.old), live.map)
        | carrying(paused(edit.old) | paused(edit.new), target.map);
    let sizes = |lossy: fn(u32, u32) -> u32| -> [u32; 8] {
        std::array::from_fn(|i| match lossless & (1 << i) {
            0 => lossy(live.sizes[i], target.sizes[i]),
            _ => live.sizes[i].max(target.sizes[i]).max(smallest),
        })
    };
    if sum(sizes(u32::max)) <= live.total.into() {
        sizes(u32::max)
    } else {
        sizes(u32::min)
    }
}

/// The port as it is once the MTU, which goes first, has changed.
fn with_new_mtu(edit: &Edit) -> Values {
    let mut values = edit.old.clone();
    values.insert(MTU.into(), edit.after(MTU).clone());
    values
}

fn sum(sizes: [u32; 8]) -> u64 {
    sizes.into_iter().map(u64::from).sum()
}

/// The driver would find a buffer too small only after it had changed PFC and bounced the link.
/// Whichever key asks for more room, it is the buffers that cannot give it.
pub(super) fn check(edit: &Edit) -> Result<(), Detail> {
    check_room(edit).map_err(|why| match edit.wanted.contains_key(BUFFER_SIZES) {
        true => why.with_key(BUFFER_SIZES),
        false => why,
    })
}

fn check_room(edit: &Edit) -> Result<(), Detail> {
    for (edit, which) in [
        (*edit, ""),
        (
            edit.reversed(),
            "the present buffers could not be put back: ",
        ),
    ] {
        if !is_manual(edit.new) {
            continue;
        }
        let target = buffers(edit.new);
        let smallest = smallest_lossless(edit.new);
        // A new cable length is checked against the buffers as they are marked before it.
        let is_unprepared = edit.changes(CABLE_LENGTH) && !edit.wanted.contains_key(BUFFER_SIZES);
        let lossless = lossless(edit.new)
            | if is_unprepared {
                marked_lossless(edit.old)
            } else {
                0
            };
        // Recorded buffers are put back as they were, even if they were too small.
        let is_recorded = edit.wanted.contains_key(BUFFER_THRESHOLDS);
        if let Some(i) =
            (0..8).find(|&i| lossless & too_small(edit.new) & (1 << i) != 0 && !is_recorded)
        {
            let (cable, mtu) = (edit.after(CABLE_LENGTH), edit.after(MTU));
            return Err(format!(
                "{which}buffer {i} is lossless and has {} bytes, but needs {smallest} at this speed with {cable} m of cable and MTU {mtu}; raise it in {BUFFER_SIZES}, or set {BUFFER_OWNER} = \"firmware\"",
                target.sizes[i]
            ).into());
        }
        if sum(target.sizes) > target.total.into() {
            return Err(format!(
                "{which}{BUFFER_SIZES} add up to {} bytes, and the port has {}",
                sum(target.sizes),
                target.total
            )
            .into());
        }
        if buffers(edit.old) != target
            && sum(interim_sizes(&edit, buffers(edit.old))) > target.total.into()
        {
            return Err(format!(
                "{which}the port has no room for the old and the new lossless buffers at once; change them in two steps"
            ).into());
        }
    }
    Ok(())
}
