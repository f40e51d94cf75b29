//! Receive buffers. Firmware sizes them until software first writes them; only PFCC says who owns
//! them, and only PFCC can give them back.

use mlxreg_sys::Register;
use mlxreg_sys::reg::{pbmc, pfcc, pmtu, ptys, sbcam};

use self::BufferOwner::{Firmware, Shared, Software};
use super::declare::{declare, words};
use super::{
    Draft, Group, Need, Role, Stage, Undoing, buffer_writes, flow, headroom, mtu, pools, scheduling,
};
use crate::access::Io;
use crate::kernel::dcb::Buffers;
use crate::kernel::link::Link;
use crate::model::{Attempt, Failure};
use crate::{Detail, Kind, Note, NoteKind, Record, Scope, Typed};

words! {
    /// Who sizes a port's receive buffers.
    BufferOwner {
        /// Firmware, as on a fresh card.
        Firmware = "firmware",
        /// The host.
        Software = "software",
        /// Both, as some snapshots have it. It counts as the host.
        Shared = "shared",
    }
}

const NUMBER: Kind = Kind::Int(0, u32::MAX);

declare! {
    SETTINGS = [
        BUFFER_OWNER: Key<BufferOwner> = "buffer.owner", Kind::Choice(&[Firmware.word(), Software.word()]),
            "Who sizes the receive buffers. Setting sizes or the map takes them from firmware.";
        BUFFER_SIZES: Key<[u32; 8]> = "buffer.sizes", Kind::Eight(&Kind::Int(0, 1 << 24)),
            "Each receive buffer's size in bytes, rounded down to whole cells.";
        BUFFER_MAP: Key<[u8; 8]> = "buffer.map", Kind::Eight(&Kind::Int(0, 7)),
            "The receive buffer of each priority.";
        BUFFER_THRESHOLDS: Key<[u32; 8]> = "buffer.thresholds", Kind::Eight(&NUMBER),
            "For each lossless buffer, xoff times 65536 plus xon, in cells; 0 for a lossy one.",
            serving(BUFFER_OWNER, "the pause thresholds differ");
        BUFFER_QUOTAS: Key<[u32; 8]> = "buffer.quotas", Kind::Eight(&NUMBER),
            "Each buffer's share of a pool: SBCM's max_buff, with its pool from bit 24 and infi_max in bit 28.",
            serving(BUFFER_OWNER, "the shared buffer differs");
        BUFFER_LOSSLESS_POOL: Key<u32> = "buffer.lossless_pool", NUMBER,
            "Ingress pool 1: SBPR's size, with its mode from bit 24 and infi_size in bit 28.",
            serving(BUFFER_OWNER, "the shared buffer differs");
        BUFFER_LOSSY_POOL: Key<u32> = "buffer.lossy_pool", NUMBER, "Egress pool 0, in the same form.",
            serving(BUFFER_OWNER, "the shared buffer differs");
        BUFFER_TOTAL: Key<u32> = "buffer.total", NUMBER, "The bytes that the buffers share.", role(Role::Hint);
        BUFFER_CELL: Key<u32> = "buffer.cell", NUMBER, "The unit of buffer sizes.", role(Role::Hint);
        BUFFER_SPEED: Key<u32> = "buffer.speed", NUMBER, "The link's speed, an input to headroom; 0 while it is down.", role(Role::Hint);
        BUFFER_TOP_SPEED: Key<u32> = "buffer.top_speed", NUMBER, "The highest speed that a link which is down may come up with.", role(Role::Hint);
        BUFFER_TWIN_MTU: Key<u32> = "buffer.twin_mtu", NUMBER, "The largest MTU of the port's twins, an input to headroom.", role(Role::Hint);
        BUFFER_MAX_MTU: Key<u32> = "buffer.max_mtu", NUMBER, "The port's largest MTU, an input to headroom.", role(Role::Hint);
    ];
}

/// What follows from the layout, and is recorded so that it comes back exactly.
const DETAILS: [&str; 4] = [
    BUFFER_THRESHOLDS,
    BUFFER_QUOTAS,
    BUFFER_LOSSLESS_POOL,
    BUFFER_LOSSY_POOL,
];

pub static GROUP: Group = Group {
    inputs: &[flow::PFC, mtu::MTU],
    disturbs: &[
        BUFFER_OWNER,
        BUFFER_SIZES,
        BUFFER_MAP,
        BUFFER_THRESHOLDS,
        BUFFER_QUOTAS,
        BUFFER_LOSSLESS_POOL,
        BUFFER_LOSSY_POOL,
    ],
    restorable: |values| {
        let is_manual = headroom::is_manual(values);
        values.retain(|key, _| {
            !GROUP.has(key) || key == BUFFER_OWNER || (is_manual && super::is_compared(key))
        });
        if is_manual {
            values.insert(BUFFER_OWNER.into(), Software.into());
        }
    },
    overrule: |values| {
        if values.get(BUFFER_OWNER) == Some(&Firmware.into()) {
            values.retain(|key, _| key != BUFFER_SIZES && key != BUFFER_MAP);
        }
    },
    complete,
    check: headroom::check,
    stage: |_| Stage::Buffers,
    is_outdated: headroom::is_outdated,
    derive: headroom::derive,
    prepare: buffer_writes::prepare,
    ..Group::new(Scope::Port, SETTINGS, read, buffer_writes::write)
};

pub(super) fn live(io: &mut Io) -> Attempt<Buffers> {
    let state = io.dcb().state()?;
    state.buffers.ok_or_else(|| match state.pfc {
        Some(pfc) if pfc.cable_length == 0 => {
            Failure::Unsupported("this card's buffers cannot be managed".into())
        }
        _ => scheduling::left_out("the buffers"),
    })
}

pub(super) fn owner(io: &mut Io) -> Attempt<BufferOwner> {
    match flow::registers(io)?.get(pfcc::BUF_OWNERSHIP) {
        0 => Err(Failure::Unsupported(
            "this firmware cannot take its buffers back".into(),
        )),
        1 => Ok(Firmware),
        2 => Ok(Software),
        _ => Ok(Shared),
    }
}

fn read(io: &mut Io, need: &Need, record: &mut Record) {
    let buffers = match live(io) {
        Ok(buffers) => buffers,
        Err(failure) => {
            return [BUFFER_OWNER, BUFFER_SIZES, BUFFER_MAP]
                .iter()
                .for_each(|key| record.fail(key, &failure));
        }
    };
    record.set(BUFFER_SIZES, buffers.sizes);
    record.set(BUFFER_MAP, buffers.map);
    record.set(BUFFER_TOTAL, buffers.total);
    if need.is_glance() {
        return;
    }
    // Whichever part software has taken, handing the buffers back would discard it.
    let owner = owner(io).map(|owner| if owner == Shared { Software } else { owner });
    let bar = |record: &mut Record, failure: &Failure| {
        [BUFFER_SIZES, BUFFER_MAP]
            .iter()
            .for_each(|key| record.bar(key, format!("a change could not be undone: {failure}")));
    };
    if let Err(failure) = &owner {
        bar(record, failure);
    }
    record.put(BUFFER_OWNER, owner);
    let takes_them = |wanted| {
        headroom::is_manual(wanted)
            || wanted.contains_key(BUFFER_SIZES)
            || wanted.contains_key(BUFFER_MAP)
    };
    if headroom::is_manual(&record.settings)
        || matches!(need, Need::For(wanted) if takes_them(wanted))
    {
        // Thresholds that cannot be judged are no better known than ones that cannot be read.
        let thresholds = read_surroundings(io, record).and_then(|()| thresholds(io));
        if let Err(failure) = &thresholds {
            bar(record, failure);
        }
        record.put(BUFFER_THRESHOLDS, thresholds);
    }
}

/// The shared buffer, and the inputs to headroom that are no settings.
fn read_surroundings(io: &mut Io, record: &mut Record) -> Attempt {
    /// The driver's, on a card without SBCAM.
    const USUAL_CELL: u32 = 128;
    let Buffers { sizes, total, .. } = live(io)?;
    let is_usual = sizes
        .iter()
        .chain([&total])
        .all(|size| size % USUAL_CELL == 0);
    match io.get(Register::new(&sbcam::LAYOUT)) {
        Err(Failure::Unsupported(_)) if is_usual => record.set(BUFFER_CELL, USUAL_CELL),
        reply => {
            record.set(BUFFER_CELL, reply?.get(sbcam::CAP_CELL_SIZE));
            pools::read(io, record)?;
        }
    }
    let largest = io.get(Register::new(&pmtu::LAYOUT))?.get(pmtu::MAX_MTU);
    record.set(BUFFER_MAX_MTU, largest.saturating_sub(mtu::FRAMING));
    let twins = io.device.functions().skip(1);
    let mtus = twins.filter_map(|twin| {
        Link {
            machine: io.machine,
            netdev: &twin.name,
        }
        .mtu()
        .ok()
    });
    mtus.max().inspect(|&mtu| record.set(BUFFER_TWIN_MTU, mtu));
    if let Some(speed) = io.link().speed() {
        record.set(BUFFER_SPEED, speed);
        return Ok(());
    }
    // An interface that is down shows no speed, though its link may be up.
    let modes = io.get(Register::new(&ptys::LAYOUT).with(ptys::PROTO_MASK, ptys::ETHERNET))?;
    record.set(BUFFER_SPEED, ptys::speed(&modes).unwrap_or(0));
    if ptys::speed(&modes).is_none() {
        record.set(BUFFER_TOP_SPEED, ptys::top_speed(&modes).unwrap_or(0));
    }
    Ok(())
}

fn complete(draft: &mut Draft) -> Result<(), Detail> {
    draft.skip_unavailable(|key| GROUP.has(key))?;
    for key in [BUFFER_SIZES, BUFFER_MAP] {
        // Even a value that matches lasts only if the buffers are taken from firmware.
        let is_written = draft.will_write && draft.wanted.contains_key(key);
        if let Some(why) = draft.current.barred(key).filter(|_| is_written) {
            draft.skip(key, NoteKind::Unknown, why)?;
        }
    }
    let is_sized = [BUFFER_SIZES, BUFFER_MAP]
        .iter()
        .any(|key| draft.wanted.contains_key(*key));
    if is_sized
        && !draft.will_write
        && draft.undoing.is_none()
        && let Some(why) = [BUFFER_OWNER, BUFFER_THRESHOLDS]
            .iter()
            .find_map(|key| draft.current.unreadable.get(*key))
    {
        let why = format!("the headroom cannot be judged: {why}");
        let device = &draft.current.device.name;
        (draft.notes).push(Note::about(
            NoteKind::Unknown,
            device,
            Some(BUFFER_SIZES),
            why,
        ));
    }
    if *draft.after(BUFFER_OWNER) == Firmware.into() {
        draft.spare_from_firmware(&[BUFFER_OWNER], &[BUFFER_SIZES, BUFFER_MAP])?;
    }
    if draft.wanted.contains_key(BUFFER_SIZES) || draft.wanted.contains_key(BUFFER_MAP) {
        draft.imply(BUFFER_OWNER, Software);
    }
    match draft
        .wanted
        .get(BUFFER_OWNER)
        .and_then(BufferOwner::from_value)
    {
        Some(Software) => [BUFFER_SIZES, BUFFER_MAP]
            .iter()
            .for_each(|key| draft.pin(key)),
        Some(_)
            if draft.wanted.contains_key(BUFFER_SIZES) || draft.wanted.contains_key(BUFFER_MAP) =>
        {
            return Err(format!(
                "{BUFFER_SIZES} and {BUFFER_MAP} cannot be set while {BUFFER_OWNER} is firmware"
            )
            .into());
        }
        _ => {}
    }
    // Thresholds are right only for the buffers and the link that they were worked out for.
    if let Some(Undoing { before, .. }) = draft.undoing
        && (!before.contains_key(BUFFER_THRESHOLDS)
            || (headroom::SOURCES.iter().chain(&[BUFFER_THRESHOLDS]))
                .filter(|&&key| key != BUFFER_OWNER)
                .any(|&key| before.get(key).is_some_and(|old| old != draft.after(key))))
    {
        draft
            .wanted
            .retain(|key, _| !DETAILS.contains(&key.as_str()));
    }
    let cell = headroom::cell(&draft.current.settings);
    if draft.changes(BUFFER_SIZES) && super::is_writable(BUFFER_SIZES, draft.after(BUFFER_SIZES)) {
        let rounded = draft
            .after(BUFFER_SIZES)
            .eight()
            .map(|size| size - size % cell);
        draft.wanted.insert(BUFFER_SIZES.into(), rounded.into());
    }
    Ok(())
}

pub(super) fn thresholds(io: &mut Io) -> Attempt<[u32; 8]> {
    let reply = io.get(Register::new(&pbmc::LAYOUT))?;
    let both =
        |i| reply.get(pbmc::XOFF_THRESHOLD.at(i)) << 16 | reply.get(pbmc::XON_THRESHOLD.at(i));
    Ok(std::array::from_fn(|i| {
        if reply.get(pbmc::LOSSY.at(i)) == 1 {
            0
        } else {
            both(i)
        }
    }))
}
