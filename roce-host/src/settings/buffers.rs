//! Receive buffers. Firmware sizes them until software first writes them; only PFCC says who owns
//! them, and only PFCC can give them back.

use mlxreg_sys::Register;
use mlxreg_sys::reg::{pfcc, pmtu, sbcam};

use super::{Draft, Edit, Group, Need, Role, Setting, Stage, headroom, scheduling};
use crate::error::{Attempt, Failure, if_present};
use crate::kernel::dcb::Buffers;
use crate::session::Io;
use crate::{Kind, Record, Scope, Value};

const OWNER: &str = "buffer.owner";
const SIZES: &str = "buffer.sizes";
const MAP: &str = "buffer.map";
const TOTAL: &str = "buffer.total";
const CELL: &str = "buffer.cell";
const SPEED: &str = "buffer.speed";
const MAX_MTU: &str = "buffer.max_mtu";

const NUMBER: Kind = Kind::Int(0, u32::MAX);

pub static GROUP: Group = Group {
    inputs: &["pfc", "mtu"],
    disturbs: &[OWNER, SIZES, MAP],
    restorable: |values| {
        if !headroom::is_manual(values) {
            values.retain(|key, _| key != SIZES && key != MAP);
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
    let state = io.dcb()?;
    state.buffers.ok_or_else(|| match state.pfc {
        Some(pfc) if pfc.cable_length == 0 => {
            Failure::Unsupported("this card's buffers cannot be managed".into())
        }
        _ => scheduling::left_out("the buffers"),
    })
}

fn owner(io: &mut Io) -> Attempt<&'static str> {
    match io
        .get(Register::new(&pfcc::LAYOUT))?
        .get(pfcc::BUF_OWNERSHIP)
    {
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
    let owner = owner(io);
    if let Err(failure) = &owner {
        [SIZES, MAP]
            .iter()
            .for_each(|key| record.bar(key, format!("a change could not be undone: {failure}")));
    }
    record.put(OWNER, owner);
    let is_planning_sizes = |wanted| {
        headroom::is_manual(wanted) || wanted.contains_key(SIZES) || wanted.contains_key(MAP)
    };
    if matches!(need, Need::For(wanted) if is_planning_sizes(wanted) || headroom::is_manual(&record.settings))
    {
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
    if draft.changes(SIZES) {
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
    set(io, target)
}

fn set(io: &mut Io, buffers: Buffers) -> Attempt {
    let now = live(io)?;
    if (now.sizes, now.map) == (buffers.sizes, buffers.map) {
        Ok(())
    } else {
        io.change_dcb().set_buffers(buffers)
    }
}

fn hand_back(io: &mut Io) -> Attempt {
    if owner(io)? == "firmware" {
        Ok(())
    } else {
        io.set(pfcc::unchanged().with(pfcc::SET_BUF_OWNERSHIP, 1))
    }
}
