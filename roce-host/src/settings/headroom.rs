//! The driver's rules for receive buffers that software owns (`en/port_buffer.c`).
//!
//! The driver applies them only at some writes, and at a change of PFC it does so while the link
//! has no speed. So the thresholds are worked out here, and checked like any other value.

use super::buffers::{
    BUFFER_CELL, BUFFER_MAP, BUFFER_MAX_MTU, BUFFER_OWNER, BUFFER_SIZES, BUFFER_SPEED,
    BUFFER_THRESHOLDS, BUFFER_TOP_SPEED, BUFFER_TOTAL, BUFFER_TWIN_MTU,
};
use super::flow::{CABLE_LENGTH, PAUSE, PFC};
use super::mtu::MTU;
use super::{BufferOwner, Edit, Pause};
use crate::kernel::dcb::Buffers;
use crate::{Detail, Typed, Value, Values};

/// The driver takes a slower or an unknown speed for this one.
const SLOWEST_MBPS: u32 = 40_000;

/// The keys that the thresholds follow from, those that are the buffers' own first.
pub(super) const SOURCES: [&str; 7] = [
    BUFFER_SIZES,
    BUFFER_MAP,
    BUFFER_OWNER,
    CABLE_LENGTH,
    MTU,
    PFC,
    PAUSE,
];

/// The bytes that can still arrive after a pause frame is sent.
pub fn headroom(speed_mbps: u32, cable_metres: u32, mtu: u32) -> u32 {
    let speed = u64::from(speed_mbps.max(SLOWEST_MBPS));
    let in_flight = (301 + 216 * u64::from(cable_metres) / 100) * speed / 1000;
    u32::try_from(in_flight + 272 * u64::from(mtu) / 100).unwrap_or(u32::MAX)
}

fn value<'a>(values: &'a Values, key: &str) -> &'a Value {
    values.get(key).unwrap_or(&Value::Unset)
}

fn number(values: &Values, key: &str) -> u32 {
    value(values, key).int().unwrap_or(0)
}

pub(super) fn is_manual(values: &Values) -> bool {
    BufferOwner::from_value(value(values, BUFFER_OWNER))
        .is_some_and(|it| it != BufferOwner::Firmware)
}

pub(super) fn buffers(values: &Values) -> Buffers {
    Buffers {
        map: value(values, BUFFER_MAP).eight().map(|buffer| buffer as u8),
        sizes: value(values, BUFFER_SIZES).eight(),
        total: number(values, BUFFER_TOTAL),
    }
}

/// Where the cell could not be read, it is the largest that fits every size. One that is larger
/// than the card's rounds a wanted size that is in force to the same value.
pub(super) fn cell(values: &Values) -> u32 {
    let Buffers { sizes, total, .. } = buffers(values);
    let fits = |cell: &u32| sizes.iter().chain([&total]).all(|size| size % cell == 0);
    let read = value(values, BUFFER_CELL).int().filter(|&cell| cell > 0);
    read.or_else(|| (1..=256).rev().find(fits)).unwrap_or(1)
}

/// What a lossless buffer has to hold, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    headroom: u32,
    /// Between the threshold that pauses and the one that resumes.
    gap: u32,
    cell: u32,
}

impl Demand {
    fn at(speed: u32, values: &Values) -> Self {
        Self {
            headroom: headroom(
                speed,
                number(values, CABLE_LENGTH),
                number(values, MTU).max(number(values, BUFFER_TWIN_MTU)),
            ),
            gap: number(values, BUFFER_MAX_MTU).max(9216),
            cell: cell(values),
        }
    }

    /// As the driver would find it now.
    fn of(values: &Values) -> Self {
        Self::at(number(values, BUFFER_SPEED), values)
    }

    /// Enough for any mix of an edit's old and new cable and MTU.
    pub fn during(edit: &Edit) -> Self {
        let larger = |key| number(edit.old, key).max(number(edit.new, key));
        let speed = number(edit.new, BUFFER_SPEED);
        Self {
            headroom: headroom(
                speed,
                larger(CABLE_LENGTH),
                larger(MTU).max(larger(BUFFER_TWIN_MTU)),
            ),
            ..Self::of(edit.new)
        }
    }

    /// A link that is down gets the headroom of the highest speed that it may come up with and that
    /// its buffers can serve.
    fn foreseen(values: &Values) -> Self {
        let top = Some(number(values, BUFFER_TOP_SPEED));
        let speeds = std::iter::successors(top, |speed| Some(speed / 2));
        let sizes = buffers(values).sizes;
        (speeds.take_while(|&speed| speed > SLOWEST_MBPS))
            .map(|speed| Self::at(speed, values))
            .find(|demand| lossless(values) & demand.unmet(sizes) == 0)
            .unwrap_or_else(|| Self::of(values))
    }

    /// The bytes above a buffer's pause threshold. A lossy one has none.
    fn above(self, size: u32, thresholds: u32) -> u32 {
        let xoff = (thresholds >> 16).saturating_mul(self.cell);
        size.saturating_sub(xoff) * u32::from(thresholds != 0)
    }

    /// The smallest lossless buffer that the driver accepts.
    pub fn smallest(self) -> u32 {
        let bytes = self.headroom.saturating_add(self.gap + self.cell);
        bytes.checked_next_multiple_of(self.cell).unwrap_or(bytes)
    }

    /// The buffers that the driver would refuse as lossless, as a mask.
    pub fn unmet(self, sizes: [u32; 8]) -> u8 {
        mask(sizes.map(|size| size < self.smallest()))
    }

    /// For these lossless buffers. One that is too small pauses as early as it can.
    pub fn thresholds(self, sizes: [u32; 8], lossless: u8) -> [u32; 8] {
        std::array::from_fn(|i| {
            let earliest = (self.gap + self.cell).min(sizes[i]);
            let xoff = sizes[i].saturating_sub(self.headroom).max(earliest);
            let xon = xoff.saturating_sub(self.gap);
            u32::from(has(lossless, i)) * (((xoff / self.cell) << 16) | (xon / self.cell))
        })
    }
}

fn mask(flags: [bool; 8]) -> u8 {
    (flags.into_iter().zip(0..)).fold(0, |mask, (flag, i)| mask | u8::from(flag) << i)
}

pub(super) fn has(mask: u8, index: usize) -> bool {
    mask >> index & 1 == 1
}

/// The buffers that thresholds make lossless, as a mask.
pub(super) fn marked(thresholds: [u32; 8]) -> u8 {
    mask(thresholds.map(|both| both != 0))
}

/// The buffers that these priorities are mapped to, as a mask.
pub(super) fn carrying(priorities: u8, map: [u8; 8]) -> u8 {
    (0..8)
        .filter(|&priority| has(priorities, priority))
        .fold(0, |mask, priority| mask | 1 << (map[priority] & 7))
}

/// The priorities that are not to be dropped. Under global pause that is all of them.
pub(super) fn paused(values: &Values) -> u8 {
    if Pause::from_value(value(values, PAUSE)).is_some_and(|pause| pause != Pause::Off) {
        0xff
    } else {
        value(values, PFC).mask()
    }
}

/// The priorities whose buffer has no bytes, as a mask.
fn without_buffer(values: &Values) -> u8 {
    let Buffers { sizes, map, .. } = buffers(values);
    mask(map.map(|buffer| sizes[usize::from(buffer & 7)] == 0))
}

/// The buffers that have to be lossless, as a mask.
fn lossless(values: &Values) -> u8 {
    carrying(paused(values), buffers(values).map)
}

/// Whether the thresholds have to be worked out anew: what they follow from changes, or they leave
/// too little headroom. More than enough is left alone, and so are recorded ones that are put back.
pub(super) fn is_outdated(edit: &Edit) -> bool {
    let is_known = edit.old.contains_key(BUFFER_THRESHOLDS);
    if !is_manual(edit.new) || !is_known || edit.wanted.contains_key(BUFFER_THRESHOLDS) {
        return false;
    }
    let (demand, sizes) = (Demand::of(edit.new), buffers(edit.new).sizes);
    let now = edit.old(BUFFER_THRESHOLDS).eight();
    let is_short =
        |i| has(lossless(edit.new), i) && demand.above(sizes[i], now[i]) < demand.headroom;
    let mut asked = SOURCES.iter().filter(|key| edit.wanted.contains_key(**key));
    asked.any(|key| edit.changes(key) || (0..8).any(is_short))
}

/// A lossless buffer that would drop packets.
pub(crate) struct Shortfall {
    buffer: usize,
    has: u32,
    needs: u32,
    speed_mbps: u32,
    /// If not, it is judged at the highest speed that the link may come up with.
    pub is_link_up: bool,
}

impl Shortfall {
    /// The first on a port with these values, where software owns the buffers and all is known.
    pub fn of(values: &Values) -> Option<Self> {
        let thresholds = values.get(BUFFER_THRESHOLDS)?.eight();
        let (now, top) = (
            number(values, BUFFER_SPEED),
            number(values, BUFFER_TOP_SPEED),
        );
        let (demand, sizes) = (Demand::at(now.max(top), values), buffers(values).sizes);
        let short = |buffer| Self {
            buffer,
            has: demand.above(sizes[buffer], thresholds[buffer]),
            needs: demand.headroom,
            speed_mbps: now.max(top).max(SLOWEST_MBPS),
            is_link_up: now > 0,
        };
        let lossless = (0..8).filter(|&i| is_manual(values) && has(lossless(values), i));
        lossless.map(short).find(|it| it.has < it.needs)
    }
}

impl std::fmt::Display for Shortfall {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            buffer, has, needs, ..
        } = self;
        let when = if self.is_link_up {
            "at"
        } else {
            "if the link comes up at"
        };
        let gbps = self.speed_mbps / 1000;
        write!(
            f,
            "buffer {buffer} has {has} bytes of headroom, and needs {needs} {when} {gbps} Gbit/s"
        )
    }
}

/// The thresholds, with the buffers that they hold for.
pub(super) fn derive(edit: &Edit) -> Values {
    let Buffers { sizes, map, .. } = buffers(edit.new);
    let thresholds = Demand::foreseen(edit.new).thresholds(sizes, lossless(edit.new));
    Values::from([
        (BUFFER_THRESHOLDS.into(), thresholds.into()),
        (BUFFER_SIZES.into(), sizes.into()),
        (BUFFER_MAP.into(), map.map(u32::from).into()),
    ])
}

pub(super) fn sum(sizes: [u32; 8]) -> u64 {
    sizes.into_iter().map(u64::from).sum()
}

/// The driver would find a buffer too small only after it had changed PFC and bounced the link.
pub(super) fn check(edit: &Edit) -> Result<(), Detail> {
    if !is_manual(edit.new) {
        return Ok(());
    }
    let Buffers { sizes, total, map } = buffers(edit.new);
    let demand = Demand::of(edit.new);
    // Recorded buffers are put back as they were, even if they were too small.
    let is_recorded = edit.wanted.contains_key(BUFFER_THRESHOLDS);
    let short = lossless(edit.new) & demand.unmet(sizes);
    let starved = without_buffer(edit.new) & !without_buffer(edit.old);
    let why = if let Some(i) = (0..8).find(|&i| has(short, i) && !is_recorded) {
        let (cable, mtu) = (edit.after(CABLE_LENGTH), edit.after(MTU));
        format!(
            "buffer {i} is lossless and has {} bytes, but needs {} at this speed with {cable} m of cable and MTU {mtu}; raise it in {BUFFER_SIZES}, or set {BUFFER_OWNER} = \"firmware\"",
            sizes[i],
            demand.smallest()
        )
    } else if let Some(priority) = (0..8).find(|&i| has(starved, i) && !is_recorded) {
        format!(
            "priority {priority} is in buffer {}, which has no bytes; set {BUFFER_SIZES} and {BUFFER_MAP} together",
            map[priority]
        )
    } else if sum(sizes) > total.into() {
        format!(
            "{BUFFER_SIZES} add up to {} bytes, and the port has {total}",
            sum(sizes)
        )
    } else {
        return Ok(());
    };
    // Whichever key asks for more room, it is the buffers that cannot give it.
    let asked = || {
        SOURCES
            .into_iter()
            .filter(|key| edit.wanted.contains_key(*key))
    };
    let blamed = asked().find(|&key| key == BUFFER_SIZES || edit.changes(key));
    Err(Detail::from(why).with_key(blamed.or(asked().next()).unwrap_or(BUFFER_SIZES)))
}
