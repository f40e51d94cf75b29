//! The DCBX agents that may own a port's settings: firmware and lldpad.

use super::{Mode, NoteKind, Targets, read_for};
use crate::session::Session;
use crate::settings::{Draft, Rivals, rivals};
use crate::{Device, Error, Reading, Result, Values};

/// What a DCBX agent owns before and after the change is not ours to write.
pub fn yield_to_rivals(draft: &mut Draft, has_lldpad: bool, mode: Mode) -> Result<(), String> {
    let has_firmware = [draft.old("dcbx"), Some(draft.after("dcbx"))]
        .iter()
        .all(|owner| owner.and_then(|owner| owner.text()) == Some("firmware"));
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
                if mode == Mode::Apply && !draft.wanted.contains_key("dcbx") {
                    return Err(format!(
                        "{key}: {why}; take over with `--set dcbx=host`, or leave it with `--set dcbx=firmware`"
                    ));
                }
                draft.skip(&key, NoteKind::Skipped, why)?;
            }
            Rivals::Lldpad | Rivals::LldpadAndFirmware if has_lldpad => {
                return Err(format!(
                    "{key}: lldpad is running and would overwrite it; stop it with `apply --set lldpad=false`"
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
            .targets
            .iter()
            .any(|target| target.wanted.values.get("lldpad") == Some(&false.into()));
        Self(is_stopped.then_some(false))
    }

    pub fn stays(&mut self, session: &mut Session) -> Result<bool> {
        if self.0.is_none() {
            let host = read_for(
                &mut session.io(&Device::host()),
                &Values::from([("lldpad".into(), true.into())]),
            );
            match host.get("lldpad") {
                Reading::Known(runs) => self.0 = Some(runs.int() == Some(1)),
                unknown => return Err(Error::Io(format!("lldpad is {unknown}"))),
            }
        }
        Ok(self.0 == Some(true))
    }
}
