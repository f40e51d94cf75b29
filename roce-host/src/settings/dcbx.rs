//! Who negotiates DCB with the switch.

use mlxreg_sys::reg::dcbx_param;
use mlxreg_sys::{Field, Register};

use super::{Edit, Group, Need, Role, Setting, Stage, scheduling};
use crate::error::Attempt;
use crate::kernel::dcb::DcbxMode;
use crate::session::{Area, Io};
use crate::{Kind, Record, Scope, Value};

const OWNER: &str = "dcbx";

/// The driver overwrites these when the owner changes.
const FIELDS: [(&str, Field); 2] = [
    ("dcbx_version", dcbx_param::VERSION_ADMIN),
    ("dcbx_willing", dcbx_param::WILLING_ADMIN),
];

pub static GROUP: Group = Group {
    disturbs: &[OWNER, FIELDS[0].0, FIELDS[1].0],
    registers: |need| Vec::from_iter(need.includes(OWNER).then(request)),
    stage: |edit| {
        if is_host(edit) {
            Stage::TakeOver
        } else {
            Stage::HandOver
        }
    },
    ..Group::new(
        Scope::Port,
        &[
            Setting::new(
                OWNER,
                Kind::Choice(&["host", "firmware"]),
                "Who decides PFC and ETS. Firmware takes them from the switch.",
            )
            .mlxconfig("LLDP_NB_DCBX=1, LLDP_NB_RX_MODE=2 and LLDP_NB_TX_MODE=2"),
            Setting::new(
                FIELDS[0].0,
                Kind::Int(0, 7),
                "The DCBX dialects that firmware speaks.",
            )
            .role(Role::Restored),
            Setting::new(
                FIELDS[1].0,
                Kind::Int(0, 1),
                "Whether firmware adopts the switch's settings.",
            )
            .role(Role::Restored),
        ],
        read,
        write,
    )
};

fn is_host(edit: &Edit) -> bool {
    edit.after(OWNER).text() == Some("host")
}

fn mode(io: &mut Io) -> Attempt<DcbxMode> {
    io.dcb()
        .state()?
        .mode
        .ok_or_else(|| scheduling::left_out("the DCBX mode"))
}

fn request() -> Register {
    Register::new(&dcbx_param::LAYOUT).only(&FIELDS.map(|(_, field)| field))
}

fn read(io: &mut Io, need: &Need, record: &mut Record) {
    record.put(
        OWNER,
        mode(io).map(|mode| {
            if mode.contains(DcbxMode::HOST) {
                "host"
            } else {
                "firmware"
            }
        }),
    );
    if need.includes(OWNER) && record.settings.contains_key(OWNER) {
        for (key, field) in FIELDS {
            record.put(key, io.get(request()).map(|reply| reply.get(field)));
        }
    }
}

fn write(io: &mut Io, edit: &Edit) -> Attempt {
    if edit.changes(OWNER) {
        // Only 0 means firmware: the driver refuses the mode that it reports for it.
        let mode = if is_host(edit) {
            mode(io)? | DcbxMode::HOST
        } else {
            DcbxMode::empty()
        };
        io.change_dcb(Area::Port).set_mode(mode)?;
    }
    let wanted = FIELDS.map(|(key, field)| {
        edit.wanted
            .get(key)
            .and_then(Value::int)
            .map(|value| (field, value))
    });
    if wanted.iter().all(Option::is_none) {
        return Ok(());
    }
    let now = io.get(Register::new(&dcbx_param::LAYOUT))?;
    let request = wanted
        .into_iter()
        .flatten()
        .fold(now.clone(), |request, (field, value)| {
            request.with(field, value)
        });
    if request.bytes() == now.bytes() {
        Ok(())
    } else {
        io.set(request)
    }
}
