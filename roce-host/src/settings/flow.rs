//! Flow control. PFC and global pause exclude each other, and the driver's PFC write clears global
//! pause and bounces the link, so the two are one group.

use mlxreg_sys::Register;
use mlxreg_sys::reg::pfcc;

use super::buffers::{
    BUFFER_LOSSLESS_POOL, BUFFER_LOSSY_POOL, BUFFER_MAP, BUFFER_OWNER, BUFFER_QUOTAS, BUFFER_SIZES,
    BUFFER_THRESHOLDS,
};
use super::dcbx::DCBX;
use super::declare::{declare, words};
use super::mtu::MTU;
use super::{Draft, Edit, Group, Need, Rivals, Stage, buffer_writes};
use crate::access::{Area, Io};
use crate::kernel::dcb::Pfc;
use crate::model::{Attempt, Failure};
use crate::{Detail, Kind, Priorities, Record, Scope, Typed, Value};

words! {
    /// The directions in which global pause is on.
    Pause {
        /// Neither.
        Off = "off",
        /// Pause frames are obeyed.
        Rx = "rx",
        /// Pause frames are sent.
        Tx = "tx",
        /// They are obeyed and sent.
        Both = "both",
    }
}

impl Pause {
    /// The setting for these directions.
    pub fn of(rx: bool, tx: bool) -> Self {
        [[Self::Off, Self::Tx], [Self::Rx, Self::Both]][usize::from(rx)][usize::from(tx)]
    }

    /// Whether pause frames are obeyed, and whether they are sent.
    pub fn directions(self) -> (bool, bool) {
        (
            matches!(self, Self::Rx | Self::Both),
            matches!(self, Self::Tx | Self::Both),
        )
    }
}

declare! {
    SETTINGS = [
        PFC: Key<Priorities> = "pfc", Kind::Priorities,
            "The priorities that have PFC; `\"roce\"` is the one that carries RoCE. A change drops the link once, and turning PFC on turns global pause off.",
            rivals(Rivals::LldpadAndFirmware), dropping_link(), uncovered("the port is not made lossless");
        PFC_RX: Key<Priorities> = "pfc_rx", Kind::Priorities,
            "The priorities whose PFC frames are obeyed. It follows `pfc` unless it is named.",
            rivals(Rivals::LldpadAndFirmware), following(PFC);
        PAUSE: Key<Pause> = "pause", Kind::Choice(Pause::WORDS),
            "Global pause, which cannot be on together with PFC.";
        CABLE_LENGTH: Key<u32> = "cable_length", Kind::Int(1, 999),
            "Metres of cable, from which the driver works out headroom once buffers are set by hand.";
    ];
    STALL_SETTINGS = [
        PFC_STALL_MS: Key<u32> = "pfc_stall_ms", Kind::Int(0, 8000),
            "How long a stalled NIC keeps sending pause frames: 80 to 8000 ms, or 0 for ever.",
            rule(check_stall);
        PFC_STALL_WARNING_MS: Key<u32> = "pfc_stall_warning_ms", Kind::Int(0, 0xffff),
            "When a stall is counted as a warning. The driver resets it with the timeout.",
            serving(PFC_STALL_MS, "the warning level differs");
    ];
}

pub static GROUP: Group = Group {
    inputs: &[DCBX, MTU],
    disturbs: &[
        PFC,
        PFC_RX,
        PAUSE,
        BUFFER_OWNER,
        BUFFER_SIZES,
        BUFFER_MAP,
        BUFFER_THRESHOLDS,
        BUFFER_QUOTAS,
        BUFFER_LOSSLESS_POOL,
        BUFFER_LOSSY_POOL,
    ],
    can_disturb: |edit, key| match GROUP.has(key) {
        true => edit.changes(PFC) || edit.changes(PFC_RX),
        false => edit.changes(PFC) || edit.changes(CABLE_LENGTH),
    },
    registers: |need| Vec::from_iter((!need.is_glance()).then(request)),
    complete,
    stage: |_| Stage::Flow,
    follow_up: buffer_writes::remind_driver,
    ..Group::new(Scope::Port, SETTINGS, read, write)
};

pub static STALL: Group = Group {
    is_everyday: false,
    disturbs: &[PFC_STALL_WARNING_MS],
    ..Group::new(Scope::Port, STALL_SETTINGS, read_stall, write_stall)
};

fn check_stall(ms: &Value) -> Result<(), String> {
    match ms.int() {
        Some(1..80) => Err("it must be 0 for off, or 80 to 8000".into()),
        _ => Ok(()),
    }
}

fn read(io: &mut Io, need: &Need, record: &mut Record) {
    let pfc = io.dcb().state().and_then(|state| {
        state
            .pfc
            .ok_or_else(|| Failure::Fault("firmware did not report PFC".into()))
    });
    let pfc = match pfc {
        Ok(pfc) => pfc,
        Err(failure) => {
            return GROUP
                .settings
                .iter()
                .for_each(|setting| record.fail(setting.key, &failure));
        }
    };
    record.set(PFC, Value::from_mask(pfc.enabled));
    let cable = (pfc.cable_length != 0).then_some(u32::from(pfc.cable_length));
    if !io.device.is_twin()
        || need
            .wanted()
            .is_some_and(|it| it.contains_key(CABLE_LENGTH))
    {
        let absent = || Failure::Unsupported("this card's buffers cannot be managed".into());
        record.put(CABLE_LENGTH, cable.ok_or_else(absent));
    }
    let pause = if need.is_glance() {
        io.ethtool().pause()
    } else {
        record.put(
            PFC_RX,
            registers(io).map(|pfcc| Value::from_mask(pfcc.get(pfcc::PFCRX) as u8)),
        );
        pause(io)
    };
    record.put(PAUSE, pause.map(|(rx, tx)| Pause::of(rx, tx)));
}

fn request() -> Register {
    use pfcc::*;
    let fields = [
        BUF_OWNERSHIP,
        PPTX,
        PFCRX,
        PPRX,
        DEVICE_STALL_MINOR_WATERMARK,
    ];
    Register::new(&LAYOUT).only(&fields)
}

/// All that any group needs of PFCC.
pub(super) fn registers(io: &mut Io) -> Attempt<Register> {
    io.get(request())
}

/// The register is preferred because ethtool reports a failed query as "off".
fn pause(io: &mut Io) -> Attempt<(bool, bool)> {
    match registers(io) {
        Ok(pfcc) => Ok((pfcc.get(pfcc::PPRX) == 1, pfcc.get(pfcc::PPTX) == 1)),
        Err(fault @ Failure::Fault(_)) => Err(fault),
        Err(_) => io.ethtool().pause(),
    }
}

fn directions(pause: &Value) -> (bool, bool) {
    Pause::from_value(pause).map_or((false, false), Pause::directions)
}

fn complete(draft: &mut Draft) -> Result<(), Detail> {
    draft.skip_unavailable(|key| GROUP.has(key))?;
    if let Some(pfc) = draft.wanted.get(PFC).cloned() {
        draft.imply(PFC_RX, pfc);
    }
    if [PFC, PFC_RX]
        .iter()
        .any(|key| draft.wanted.get(*key).is_some_and(|set| set.mask() != 0))
    {
        draft.imply(PAUSE, Pause::Off);
    }
    let has_pause = directions(draft.after(PAUSE)) != (false, false);
    let pfc = Value::from_mask(draft.after(PFC).mask() | draft.after(PFC_RX).mask());
    if has_pause && pfc.mask() == 0 && draft.wanted.contains_key(PAUSE) {
        // So that the two are saved together, and what is saved is never both.
        [PFC, PFC_RX].iter().for_each(|key| draft.pin(key));
    }
    if has_pause && pfc.mask() != 0 && [PAUSE, PFC, PFC_RX].iter().any(|key| draft.changes(key)) {
        let hint = match draft.undoing {
            Some(_) => String::new(),
            None => format!("; add `{PFC} = []`"),
        };
        let why = format!("global pause cannot be on together with PFC (priority {pfc}){hint}");
        draft.hold(&[PAUSE, PFC, PFC_RX], &why)?;
    }
    Ok(())
}

fn write(io: &mut Io, edit: &Edit) -> Attempt {
    let wanted_pause = directions(edit.after(PAUSE));
    if wanted_pause == (false, false) && edit.changes(PAUSE) {
        io.change_ethtool().set_pause(wanted_pause)?;
    }
    if edit.changes(PFC) || edit.changes(CABLE_LENGTH) {
        let cable_length = edit.after(CABLE_LENGTH).int().unwrap_or(0) as u16;
        io.change_dcb(Area::Port).set_pfc(Pfc {
            enabled: edit.after(PFC).mask(),
            cable_length,
        })?;
        buffer_writes::leave_to_firmware(io, edit)?;
    }
    // DCB can only give both directions the same priorities.
    let rx = edit.after(PFC_RX).mask();
    let rx_so_far = if edit.changes(PFC) {
        edit.after(PFC)
    } else {
        edit.old(PFC_RX)
    };
    if edit.new.contains_key(PFC_RX) && rx_so_far.mask() != rx {
        io.set(
            pfcc::unchanged()
                .with(pfcc::PRIO_MASK_RX, 0xff)
                .with(pfcc::PFCRX, rx.into()),
        )?;
    }
    if wanted_pause != (false, false) && (edit.changes(PAUSE) || edit.changes(PFC)) {
        io.change_ethtool().set_pause(wanted_pause)?;
    }
    Ok(())
}

fn read_stall(io: &mut Io, _: &Need, record: &mut Record) {
    record.put(PFC_STALL_MS, io.ethtool().stall_timeout_ms().map(u32::from));
    if record.settings.contains_key(PFC_STALL_MS) {
        record.put(
            PFC_STALL_WARNING_MS,
            registers(io).map(|pfcc| pfcc.get(pfcc::DEVICE_STALL_MINOR_WATERMARK)),
        );
    }
}

fn write_stall(io: &mut Io, edit: &Edit) -> Attempt {
    if let Some(ms) = edit.changed_int(PFC_STALL_MS) {
        io.change_ethtool().set_stall_timeout_ms(ms as u16)?;
    }
    match edit.wanted.get(PFC_STALL_WARNING_MS).and_then(Value::int) {
        Some(ms) if registers(io)?.get(pfcc::DEVICE_STALL_MINOR_WATERMARK) != ms => io.set(
            pfcc::unchanged()
                .with(pfcc::MINOR_STALL_MASK, 1)
                .with(pfcc::DEVICE_STALL_MINOR_WATERMARK, ms),
        ),
        _ => Ok(()),
    }
}
