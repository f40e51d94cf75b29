//! Receive buffers. Firmware sizes them until software first writes them; only PFCC says who owns
//! them, and only PFCC can give them back.

use mlxreg_sys::Register;
use mlxreg_sys::reg::{pbmc, pfcc, pmtu, sbcam};

use self::BufferOwner::{Firmware, Shared, Software};
use super::declare::{declare, words};
use super::{Draft, Edit, Group, Need, Role, Stage, Undoing, flow, headroom, mtu, scheduling};
use crate::access::{Area, Io};
use crate::kernel::dcb::Buffers;
use crate::model::{Attempt, Failure, if_present};
use crate::{Detail, Kind, NoteKind, Record, Scope, Typed};

words! {
    /// Who sizes a port's receive buffers.
    BufferOwner {
        /// Firmware, as on a fresh card.
        Firmware = "firmware",
        /// The host.
        Software = "software",
        /// Both. A card can report this, but it cannot be set.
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
            "For each lossless buffer, xoff times 65536 plus xon, in cells; 0 for a lossy one. The driver works them out only now and then.",
            serving(BUFFER_OWNER, "the thresholds differ");
        BUFFER_TOTAL: Key<u32> = "buffer.total", NUMBER, "The bytes that the buffers share.", role(Role::Hint);
        BUFFER_CELL: Key<u32> = "buffer.cell", NUMBER, "The unit of buffer sizes.", role(Role::Hint);
        BUFFER_SPEED: Key<u32> = "buffer.speed", NUMBER, "The link's speed, an input to headroom.", role(Role::Hint);
        BUFFER_MAX_MTU: Key<u32> = "buffer.max_mtu", NUMBER, "The port's largest MTU, an input to headroom.", role(Role::Hint);
    ];
}

pub static GROUP: Group = Group {
    inputs: &[flow::PFC, mtu::MTU],
    disturbs: &[BUFFER_OWNER, BUFFER_SIZES, BUFFER_MAP, BUFFER_THRESHOLDS],
    restorable: |values| {
        if !headroom::is_manual(values) {
            values.retain(|key, _| {
                ![BUFFER_SIZES, BUFFER_MAP, BUFFER_THRESHOLDS].contains(&key.as_str())
            });
        }
        values.retain(|key, _| {
            ![BUFFER_TOTAL, BUFFER_CELL, BUFFER_SPEED, BUFFER_MAX_MTU].contains(&key.as_str())
        });
    },
    overrule: |values| {
        if values.get(BUFFER_OWNER) == Some(&Firmware.into()) {
            values.retain(|key, _| key != BUFFER_SIZES && key != BUFFER_MAP);
        }
    },
    complete,
    check: headroom::check,
    stage: |_| Stage::Buffers,
    prepare,
    ..Group::new(Scope::Port, SETTINGS, read, write)
};

fn live(io: &mut Io) -> Attempt<Buffers> {
    let state = io.dcb().state()?;
    state.buffers.ok_or_else(|| match state.pfc {
        Some(pfc) if pfc.cable_length == 0 => {
            Failure::Unsupported("this card's buffers cannot be managed".into())
        }
        _ => scheduling::left_out("the buffers"),
    })
}

fn owner(io: &mut Io) -> Attempt<BufferOwner> {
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
    let owner = owner(io);
    if let Err(failure) = &owner {
        [BUFFER_SIZES, BUFFER_MAP]
            .iter()
            .for_each(|key| record.bar(key, format!("a change could not be undone: {failure}")));
    }
    record.put(BUFFER_OWNER, owner);
    let is_manual = headroom::is_manual(&record.settings);
    let plans_sizes = |wanted| {
        is_manual
            || headroom::is_manual(wanted)
            || wanted.contains_key(BUFFER_SIZES)
            || wanted.contains_key(BUFFER_MAP)
    };
    let is_planned = matches!(need, Need::For(wanted) if plans_sizes(wanted));
    if is_manual || is_planned {
        record.put(BUFFER_THRESHOLDS, thresholds(io));
    }
    if is_planned {
        record.set(BUFFER_SPEED, io.link().speed().unwrap_or(0));
        let cell = if_present(io.get(Register::new(&sbcam::LAYOUT)));
        record.put(
            BUFFER_CELL,
            cell.map(|reply| {
                reply
                    .map(|reply| reply.get(sbcam::CAP_CELL_SIZE))
                    .filter(|&cell| cell != 0)
                    .unwrap_or(128)
            }),
        );
        record.put(
            BUFFER_MAX_MTU,
            io.get(Register::new(&pmtu::LAYOUT))
                .map(|reply| reply.get(pmtu::MAX_MTU).saturating_sub(mtu::FRAMING)),
        );
    }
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
    let sources = [
        BUFFER_SIZES,
        BUFFER_MAP,
        BUFFER_THRESHOLDS,
        flow::PFC,
        flow::CABLE_LENGTH,
        mtu::MTU,
    ];
    if let Some(Undoing { before, .. }) = draft.undoing
        && (!before.contains_key(BUFFER_THRESHOLDS)
            || sources
                .iter()
                .any(|&key| before.get(key).is_some_and(|old| old != draft.after(key))))
    {
        draft.wanted.remove(BUFFER_THRESHOLDS);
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

/// Leaves the buffers large enough for the flow control before and after the change.
fn prepare(io: &mut Io, edit: &Edit) -> Attempt {
    if !headroom::is_manual(edit.new) {
        return hand_back(io);
    }
    let now = live(io)?;
    let roomy = Buffers {
        sizes: headroom::interim_sizes(edit, now),
        ..now
    };
    set(io, roomy)?;
    if owner(io)? == Firmware {
        // The driver skips a write that changes nothing, and it takes a write to change the owner.
        let cell = headroom::cell(edit.old);
        let mut nudged = roomy;
        let has_room = roomy.sizes.iter().sum::<u32>() + cell <= roomy.total;
        match nudged.sizes.iter_mut().max() {
            Some(largest) if !has_room => *largest -= cell,
            _ => nudged.sizes[7] += cell,
        }
        set(io, nudged)?;
        set(io, roomy)?;
    }
    set(
        io,
        Buffers {
            map: headroom::buffers(edit.new).map,
            ..roomy
        },
    )
}

fn write(io: &mut Io, edit: &Edit) -> Attempt {
    if !headroom::is_manual(edit.new) {
        return hand_back(io);
    }
    let target = headroom::buffers(edit.new);
    if live(io)?.map != target.map || owner(io)? == Firmware {
        prepare(io, edit)?;
    }
    // The driver refuses to shrink a buffer that an earlier global pause left marked as lossless,
    // or to give one a recorded size that is too small by now.
    let (now, lossless) = (
        thresholds(io)?,
        headroom::lossless(edit.new) & !headroom::too_small(edit.new),
    );
    if live(io)?.sizes != target.sizes {
        set_thresholds(
            io,
            std::array::from_fn(|i| if lossless & (1 << i) == 0 { 0 } else { now[i] }),
        )?;
    }
    set(io, target)?;
    edit.wanted
        .get(BUFFER_THRESHOLDS)
        .map_or(Ok(()), |earlier| set_thresholds(io, earlier.eight()))
}

fn thresholds(io: &mut Io) -> Attempt<[u32; 8]> {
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

fn set_thresholds(io: &mut Io, wanted: [u32; 8]) -> Attempt {
    let now = thresholds(io)?;
    let mut request = io
        .get(Register::new(&pbmc::LAYOUT))?
        .with(pbmc::PORT_BUFFER_SIZE, 0);
    for (i, both) in wanted
        .into_iter()
        .enumerate()
        .filter(|&(i, both)| both != now[i])
    {
        request = (request
            .with(pbmc::LOSSY.at(i), (both == 0).into())
            .with(pbmc::XON_XOFF_THRESHOLD_MASK_N.at(i), 0))
        .with(pbmc::XOFF_THRESHOLD.at(i), both >> 16)
        .with(pbmc::XON_THRESHOLD.at(i), both & 0xffff);
    }
    if wanted == now {
        Ok(())
    } else {
        io.set(request)
    }
}

fn set(io: &mut Io, buffers: Buffers) -> Attempt {
    let now = live(io)?;
    if (now.sizes, now.map) == (buffers.sizes, buffers.map) {
        Ok(())
    } else {
        io.change_dcb(Area::Port).set_buffers(buffers)
    }
}

/// Older drivers take the buffers with every PFC write, once they have ever been set by hand.
pub(super) fn leave_to_firmware(io: &mut Io, edit: &Edit) -> Attempt {
    match BufferOwner::from_value(edit.after(BUFFER_OWNER)) {
        Some(Firmware) => hand_back(io),
        _ => Ok(()),
    }
}

fn hand_back(io: &mut Io) -> Attempt {
    if owner(io)? == Firmware {
        Ok(())
    } else {
        io.set(pfcc::unchanged().with(pfcc::SET_BUF_OWNERSHIP, 1))
    }
}
