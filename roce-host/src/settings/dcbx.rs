//! Who negotiates DCB with the switch.

use mlxreg_sys::reg::dcbx_param;
use mlxreg_sys::{Field, Register};

use super::declare::{declare, words};
use super::{Draft, Edit, Group, Need, Stage, flow, scheduling};
use crate::access::{Area, Io};
use crate::kernel::dcb::DcbxMode;
use crate::model::Attempt;
use crate::{Detail, Kind, Record, Scope, Value};

words! {
    /// Who decides a port's PFC and ETS.
    DcbxOwner {
        /// The host.
        Host = "host",
        /// Firmware, which takes them from the switch.
        Firmware = "firmware",
    }
}

declare! {
    SETTINGS = [
        DCBX: Key<DcbxOwner> = "dcbx", Kind::Choice(DcbxOwner::WORDS),
            "Who decides PFC and ETS. Firmware takes them from the switch.",
            mlxconfig("LLDP_NB_DCBX=1, LLDP_NB_RX_MODE=2 and LLDP_NB_TX_MODE=2");
        DCBX_VERSION: Key<u8> = "dcbx_version", Kind::Int(0, 7),
            "The DCBX dialects that firmware speaks.",
            serving(DCBX, "firmware's dialects differ");
        DCBX_WILLING: Key<u8> = "dcbx_willing", Kind::Int(0, 1),
            "Whether firmware adopts the switch's settings.",
            serving(DCBX, "firmware's willingness differs");
    ];
}

/// The driver overwrites these when the owner changes.
const FIELDS: [(&str, Field); 2] = [
    (DCBX_VERSION, dcbx_param::VERSION_ADMIN),
    (DCBX_WILLING, dcbx_param::WILLING_ADMIN),
];

pub static GROUP: Group = Group {
    disturbs: &[
        DCBX,
        DCBX_VERSION,
        DCBX_WILLING,
        flow::PFC,
        flow::PFC_RX,
        flow::PAUSE,
        scheduling::ETS_CLASSES,
        scheduling::ETS_ALGORITHMS,
        scheduling::ETS_WEIGHTS,
    ],
    // Firmware that is handed the port puts the switch's settings in place of the host's.
    can_disturb: |edit, key| GROUP.has(key) || (edit.changes(DCBX) && !is_host(edit)),
    registers: |need| Vec::from_iter(need.includes(DCBX).then(request)),
    overrule: |values| {
        let all = values.clone();
        values.retain(|key, _| !super::is_negotiated(&all, key));
    },
    complete,
    stage: |edit| {
        if is_host(edit) {
            Stage::TakeOver
        } else {
            Stage::HandOver
        }
    },
    ..Group::new(Scope::Port, SETTINGS, read, write)
};

fn complete(draft: &mut Draft) -> Result<(), Detail> {
    if !draft.changes(DCBX) || *draft.after(DCBX) == DcbxOwner::Host.into() {
        return Ok(());
    }
    draft.spare_from_firmware(&[DCBX, DCBX_VERSION, DCBX_WILLING], GROUP.disturbs)
}

fn is_host(edit: &Edit) -> bool {
    *edit.after(DCBX) == DcbxOwner::Host.into()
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
        DCBX,
        mode(io).map(|mode| {
            if mode.contains(DcbxMode::HOST) {
                DcbxOwner::Host
            } else {
                DcbxOwner::Firmware
            }
        }),
    );
    if need.includes(DCBX) && record.settings.contains_key(DCBX) {
        for (key, field) in FIELDS {
            record.put(key, io.get(request()).map(|reply| reply.get(field)));
        }
    }
}

fn write(io: &mut Io, edit: &Edit) -> Attempt {
    if edit.changes(DCBX) {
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
