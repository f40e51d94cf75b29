//! Receive buffers. Firmware sizes them until software first writes them; only PFCC says who owns
//! them, and only PFCC can give them back.

use mlxreg_sys::Register;
use mlxreg_sys::reg::{pbmc, pfcc, pmtu, sbcam};

use super::{Draft, Edit, Group, Need, Role, Setting, Stage, flow, headroom, scheduling};
use crate::error::{Attempt, Failure, if_present};
use crate::kernel::dcb::Buffers;
use crate::session::{Area, Io};
use crate::{Kind, Record, Scope, Value};

const OWNER: &str = "buffer.owner";
const SIZES: &str = "buffer.sizes";
const MAP: &str = "buffer.map";
const THRESHOLDS: &str = "buffer.thresholds";
const TOTAL: &str = "buffer.total";
const CELL: &str = "buffer.cell";
const SPEED: &str = "buffer.speed";
const MAX_MTU: &str = "buffer.max_mtu";

const NUMBER: Kind = Kind::Int(0, u32::MAX);

pub static GROUP: Group = Group {
    inputs: &["pfc", "mtu"],
    disturbs: &[OWNER, SIZES, MAP, THRESHOLDS],
    restorable: |values| {
        if !headroom::is_manual(values) {
            values.retain(|key, _| ![SIZES, MAP, THRESHOLDS].contains(&key.as_str()));
        }
        values.retain(|key, _| ![TOTAL, CELL, SPEED, MAX_MTU].contains(&key.as_str()));
    },
    complete,
    check: headroom::check,
    stage: |_| Stage::Buffers,
    prepare,
    ..Group::new(
        Scope::Port,
        &[
            Setting::new(
                OWNER,
                Kind::Choice(&["firmware", "software"]),
                "Who sizes the receive buffers. Setting sizes or the map takes them from firmware.",
            ),
            Setting::new(
                SIZES,
                Kind::Eight(&Kind::Int(0, 1 << 24)),
                "Each receive buffer's size in bytes, rounded down to whole cells.",
            ),
            Setting::new(
                MAP,
                Kind::Eight(&Kind::Int(0, 7)),
                "The receive buffer of each priority.",
            ),
            Setting::new(THRESHOLDS, Kind::Eight(&NUMBER), "For each lossless buffer, xoff times 65536 plus xon, in cells; 0 for a lossy one. The driver works them out only now and then.").role(Role::Restored),
            Setting::new(TOTAL, NUMBER, "The bytes that the buffers share.").role(Role::Hint),
            Setting::new(CELL, NUMBER, "The unit of buffer sizes.").role(Role::Hint),
            Setting::new(SPEED, NUMBER, "The link's speed, an input to headroom.").role(Role::Hint),
            Setting::new(
                MAX_MTU,
                NUMBER,
                "The port's largest MTU, an input to headroom.",
            )
            .role(Role::Hint),
        ],
        read,
        write,
    )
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

fn owner(io: &mut Io) -> Attempt<&'static str> {
    match flow::registers(io)?.get(pfcc::BUF_OWNERSHIP) {
        0 => Err(Failure::Unsupported(
            "this firmware cannot take its buffers back".into(),
        )),
        1 => Ok("firmware"),
        2 => Ok("software"),
        _ => Ok("shared"),
    }
}

fn read(io: &mut Io, need: &Need, record: &mut Record) {
    let buffers = match live(io) {
        Ok(buffers) => buffers,
        Err(failure) => {
            return [OWNER, SIZES, MAP]
                .iter()
                .for_each(|key| record.fail(key, &failure));
        }
    };
    record.set(SIZES, buffers.sizes);
    record.set(MAP, buffers.map);
    record.set(TOTAL, buffers.total);
    if need.is_glance() {
        return;
    }
    let owner = owner(io);
    if let Err(failure) = &owner {
        [SIZES, MAP]
            .iter()
            .for_each(|key| record.bar(key, format!("a change could not be undone: {failure}")));
    }
    record.put(OWNER, owner);
    let is_manual = headroom::is_manual(&record.settings);
    let plans_sizes = |wanted| {
        is_manual
            || headroom::is_manual(wanted)
            || wanted.contains_key(SIZES)
            || wanted.contains_key(MAP)
    };
    let is_planned = matches!(need, Need::For(wanted) if plans_sizes(wanted));
    if is_manual || is_planned {
        record.put(THRESHOLDS, thresholds(io));
    }
    if is_planned {
        record.set(SPEED, io.link().speed().unwrap_or(0));
        let cell = if_present(io.get(Register::new(&sbcam::LAYOUT)));
        record.put(
            CELL,
            cell.map(|reply| {
                reply
                    .map(|reply| reply.get(sbcam::CAP_CELL_SIZE))
                    .filter(|&cell| cell != 0)
                    .unwrap_or(128)
            }),
        );
        record.put(
            MAX_MTU,
            io.get(Register::new(&pmtu::LAYOUT))
                .map(|reply| reply.get(pmtu::MAX_MTU).saturating_sub(super::mtu::FRAMING)),
        );
    }
}

fn complete(draft: &mut Draft) -> Result<(), String> {
    draft.skip_unavailable(|key| GROUP.has(key))?;
    if draft.wanted.contains_key(SIZES) || draft.wanted.contains_key(MAP) {
        draft.imply(OWNER, "software");
    }
    match draft.wanted.get(OWNER).and_then(Value::text) {
        Some("software") => [SIZES, MAP].iter().for_each(|key| draft.pin(key)),
        Some(_) if draft.wanted.contains_key(SIZES) || draft.wanted.contains_key(MAP) => {
            return Err(format!(
                "{SIZES} and {MAP} cannot be set while {OWNER} is firmware"
            ));
        }
        _ => {}
    }
    let cell = headroom::cell(&draft.current.settings);
    if draft.changes(SIZES) && super::is_writable(SIZES, draft.after(SIZES)) {
        let rounded = draft.after(SIZES).eight().map(|size| size - size % cell);
        draft.wanted.insert(SIZES.into(), rounded.into());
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
    if owner(io)? == "firmware" {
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
        // Again, because older drivers take the buffers back with every PFC change.
        return hand_back(io);
    }
    let target = headroom::buffers(edit.new);
    if live(io)?.map != target.map || owner(io)? == "firmware" {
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
        .get(THRESHOLDS)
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

fn hand_back(io: &mut Io) -> Attempt {
    if owner(io)? == "firmware" {
        Ok(())
    } else {
        io.set(pfcc::unchanged().with(pfcc::SET_BUF_OWNERSHIP, 1))
    }
}
