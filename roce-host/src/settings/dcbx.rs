//! Who negotiates DCB with the switch.

use mlxreg_sys::reg::dcbx_param;
use mlxreg_sys::{Field, Register};

use super::declare::{declare, words};
use super::{Draft, Edit, Group, Need, Role, Stage, buffers, flow, mtu, scheduling};
use crate::access::{Area, Io};
use crate::kernel::dcb::DcbxMode;
use crate::model::{Attempt, Failure};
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
            serving(DCBX, "firmware's agent is set otherwise");
        DCBX_WILLING: Key<u8> = "dcbx_willing", Kind::Int(0, 1),
            "Whether firmware adopts the switch's settings.",
            serving(DCBX, "firmware's willingness differs");
        DCBX_UNNOTICED: Key<bool> = "dcbx_unnoticed", Kind::Bool,
            "Firmware met the switch after the driver had started, so the driver still reports the host.",
            role(Role::Hint);
    ];
}

/// The driver overwrites these when the owner changes.
const FIELDS: [(&str, Field); 2] = [
    (DCBX_VERSION, dcbx_param::VERSION_ADMIN),
    (DCBX_WILLING, dcbx_param::WILLING_ADMIN),
];

pub static GROUP: Group = Group {
    // The switch's PFC may fall on a buffer that was not sized for it.
    inputs: &[buffers::BUFFER_OWNER, mtu::MTU],
    disturbs: &[
        DCBX,
        DCBX_VERSION,
        DCBX_WILLING,
        DCBX_UNNOTICED,
        flow::PFC,
        flow::PFC_RX,
        flow::PAUSE,
        scheduling::ETS_CLASSES,
        scheduling::ETS_ALGORITHMS,
        scheduling::ETS_WEIGHTS,
    ],
    // Firmware that is handed the port puts the switch's settings in place of the host's.
    can_disturb: |edit, key| GROUP.has(key) || (edit.changes(DCBX) && !is_host(edit)),
    registers: |_| vec![request()],
    overrule: |values| {
        let all = values.clone();
        values.retain(|key, _| !super::is_negotiated(&all, key));
    },
    complete,
    stage: |edit| {
        let starts_agent = edit
            .changed_int(DCBX_VERSION)
            .is_some_and(|version| version != 0);
        if is_host(edit) && (edit.changes(DCBX) || !starts_agent) {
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
    use dcbx_param::*;
    Register::new(&LAYOUT).only(&[VERSION_ADMIN, VERSION_OPER, WILLING_ADMIN])
}

/// The driver asks firmware once, at probe (`mlx5e_dcbnl_query_dcbx_mode`), and no version is in
/// operation before the switch has answered. So where it reports the host, the register decides.
fn read(io: &mut Io, need: &Need, record: &mut Record) {
    let is_hosts = match mode(io) {
        Ok(mode) => mode.contains(DcbxMode::HOST),
        Err(failure) => return record.fail(DCBX, &failure),
    };
    let reply = io.get(request());
    let owner = match &reply {
        _ if !is_hosts => Ok(DcbxOwner::Firmware),
        Ok(reply) if reply.get(dcbx_param::VERSION_ADMIN) != 0 => {
            let has_met_switch = reply.get(dcbx_param::VERSION_OPER) != 0;
            if has_met_switch {
                record.set(DCBX_UNNOTICED, true);
            }
            Ok(match recorded_owner(need) {
                Some(owner) => owner,
                None if has_met_switch => DcbxOwner::Firmware,
                None => DcbxOwner::Host,
            })
        }
        Err(fault @ Failure::Fault(_)) => Err(fault.clone()),
        _ => Ok(DcbxOwner::Host),
    };
    record.put(DCBX, owner);
    if !need.is_glance() {
        for (key, field) in FIELDS {
            record.put(key, reply.clone().map(|reply| reply.get(field)));
        }
    }
}

/// The owner in wanted values that were recorded with firmware's agent on behind the driver's back.
/// The agent is all that can be put back of that: when the switch answers is not ours to choose.
fn recorded_owner(need: &Need) -> Option<DcbxOwner> {
    let Need::For(wanted) = need else { return None };
    let owner = keys::DCBX.among(wanted)?;
    let is_unnoticed = owner == DcbxOwner::Host || wanted.contains_key(DCBX_UNNOTICED);
    (is_unnoticed && keys::DCBX_VERSION.among(wanted)? != 0).then_some(owner)
}

fn write(io: &mut Io, edit: &Edit) -> Attempt {
    if edit.changes(DCBX) && (is_host(edit) || !edit.wanted.contains_key(DCBX_UNNOTICED)) {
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
