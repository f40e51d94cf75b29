//! The driver's rules for receive buffers that software owns (`en/port_buffer.c`).

use super::Edit;
use crate::kernel::dcb::Buffers;
use crate::{Value, Values};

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
    value(values, "buffer.owner").text() == Some("software")
}

pub(super) fn buffers(values: &Values) -> Buffers {
    Buffers {
        map: value(values, "buffer.map")
            .eight()
            .map(|buffer| buffer as u8),
        sizes: value(values, "buffer.sizes").eight(),
        total: value(values, "buffer.total").int().unwrap_or(0),
    }
}

pub(super) fn cell(values: &Values) -> u32 {
    value(values, "buffer.cell").int().unwrap_or(128).max(1)
}

/// The smallest lossless buffer that the driver accepts.
fn smallest_lossless(values: &Values) -> u32 {
    let number = |key| value(values, key).int().unwrap_or(0);
    let headroom = headroom(
        number("buffer.speed"),
        number("cable_length"),
        number("mtu"),
    );
    headroom
        .saturating_add(number("buffer.max_mtu").max(9216) + cell(values))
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
    if value(values, "pause")
        .text()
        .is_some_and(|pause| pause != "off")
    {
        0xff
    } else {
        value(values, "pfc").mask()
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
    (value(values, "buffer.thresholds").ints().zip(0..8)).fold(0, |mask, (thresholds, i)| {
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
    values.insert("mtu".into(), edit.after("mtu").clone());
    values
}

fn sum(sizes: [u32; 8]) -> u64 {
    sizes.into_iter().map(u64::from).sum()
}

/// The driver would find a buffer too small only after it had changed PFC and bounced the link.
pub(super) fn check(edit: &Edit) -> Result<(), String> {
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
        let is_unprepared =
            edit.changes("cable_length") && !edit.wanted.contains_key("buffer.sizes");
        let lossless = lossless(edit.new)
            | if is_unprepared {
                marked_lossless(edit.old)
            } else {
                0
            };
        // Recorded buffers are put back as they were, even if they were too small.
        let is_recorded = edit.wanted.contains_key("buffer.thresholds");
        if let Some(i) =
            (0..8).find(|&i| lossless & too_small(edit.new) & (1 << i) != 0 && !is_recorded)
        {
            let (cable, mtu) = (edit.after("cable_length"), edit.after("mtu"));
            return Err(format!(
                "{which}buffer {i} is lossless and has {} bytes, but needs {smallest} at this speed with {cable} m of cable and MTU {mtu}; raise it in buffer.sizes, or set buffer.owner = \"firmware\"",
                target.sizes[i]
            ));
        }
        if sum(target.sizes) > target.total.into() {
            return Err(format!(
                "{which}buffer.sizes add up to {} bytes, and the port has {}",
                sum(target.sizes),
                target.total
            ));
        }
        if buffers(edit.old) != target
            && sum(interim_sizes(&edit, buffers(edit.old))) > target.total.into()
        {
            return Err(format!(
                "{which}the port has no room for the old and the new lossless buffers at once; change them in two steps"
            ));
        }
    }
    Ok(())
}
