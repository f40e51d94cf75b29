//! The DCBX agents that may own a port's settings: firmware and lldpad.

use super::{Mode, Targets};
use crate::access::Session;
use crate::settings::{Draft, Rivals, needs_firmware_off, rivals};
use crate::{DcbxOwner, Detail, Device, Error, Note, NoteKind, Reading, Result, Values, keys};

/// Firmware's agent may be on although the driver reports the host, and then takes PFC and ETS from
/// the switch whenever that answers. So it is turned off where the host is to decide those.
pub fn stop_waiting_firmware(draft: &mut Draft, mode: Mode) -> Result<(), Detail> {
    let (owner, version) = (keys::DCBX.name(), keys::DCBX_VERSION.name());
    // A saved snapshot's values are neither required nor quiet. Its `dcbx` says if the agent was off.
    let is_asked_for = |key: &String| match mode {
        Mode::Undo => false,
        Mode::Reapply | Mode::Drift => {
            key == owner || draft.required.contains(key) || draft.quiet.contains(key)
        }
        _ => true,
    };
    let is_contested =
        |key: &String| needs_firmware_off(key) && is_asked_for(key) && draft.old(key).is_some();
    if draft.wanted.contains_key(version) || !draft.wanted.keys().any(is_contested) {
        return Ok(());
    }
    if let Some(fault) = draft.current.fault(owner).filter(|_| draft.will_write) {
        return Err(Detail::about(owner, fault.clone()));
    }
    if let Reading::Unreadable(why) = draft.current.get(version)
        && draft.required.contains(owner)
        && !draft.changes(owner)
        && *draft.after(owner) == DcbxOwner::Host.into()
    {
        let why = format!("the driver reports the host, but firmware cannot be asked: {why}");
        let device = &draft.current.device.name;
        (draft.notes).push(Note::about(NoteKind::Unknown, device, Some(owner), why));
    }
    let is_on = keys::DCBX_VERSION
        .among(&draft.current.settings)
        .is_some_and(|now| now != 0);
    if is_on && *draft.after(owner) == DcbxOwner::Host.into() {
        draft.imply(version, 0u8);
        if !draft.changes(owner) {
            let why = "firmware's agent is on, and would take PFC and ETS from the switch once that answers; the host keeps them only with it off";
            let device = &draft.current.device.name;
            (draft.notes).push(Note::about(NoteKind::Advice, device, Some(owner), why));
        }
    }
    Ok(())
}

/// What a DCBX agent owns before and after the change is not ours to write.
pub fn yield_to_rivals(draft: &mut Draft, has_lldpad: bool, mode: Mode) -> Result<(), Detail> {
    let has_firmware = [
        draft.old(keys::DCBX.name()),
        Some(draft.after(keys::DCBX.name())),
    ]
    .iter()
    .all(|owner| *owner == Some(&DcbxOwner::Firmware.into()));
    let contested: Vec<String> = draft
        .wanted
        .keys()
        .filter(|key| draft.old(key).is_some() && draft.changes(key))
        .cloned()
        .collect();
    for key in contested {
        match rivals(&key) {
            Rivals::LldpadAndFirmware if has_firmware => {
                let why = "firmware's DCBX owns it";
                if mode == Mode::Apply && !draft.wanted.contains_key(keys::DCBX.name()) {
                    return Err(Detail::about(
                        key,
                        format!(
                            "{why}; take over with `--set {0}=host`, or leave it with `--set {0}=firmware`",
                            keys::DCBX
                        ),
                    ));
                }
                draft.skip(&key, NoteKind::Skipped, why)?;
            }
            Rivals::Lldpad | Rivals::LldpadAndFirmware if has_lldpad => {
                return Err(Detail::about(
                    key,
                    format!(
                        "lldpad is running and would overwrite it; stop it with `apply --set {}=false`",
                        keys::LLDPAD
                    ),
                ));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Whether lldpad runs both before and after the change. It is looked for only if that matters.
pub struct Lldpad(Option<bool>);

impl Lldpad {
    pub fn new(targets: &Targets) -> Self {
        let is_stopped = targets
            .iter()
            .any(|target| target.wanted.values.get(keys::LLDPAD.name()) == Some(&false.into()));
        Self(is_stopped.then_some(false))
    }

    pub fn stays(&mut self, session: &mut Session) -> Result<bool> {
        if self.0.is_none() {
            let host = session
                .io(&Device::host())
                .read_for(&Values::from([(keys::LLDPAD.to_string(), true.into())]));
            match host.read(keys::LLDPAD) {
                Reading::Known(runs) => self.0 = Some(runs),
                unknown => return Err(Error::io(format!("lldpad is {unknown}"))),
            }
        }
        Ok(self.0 == Some(true))
    }
}
