//! `health`.

use clap::Args;

use super::{Context, Devices, Status};
use crate::Result;
use crate::health::Severity;

#[derive(Args)]
pub struct Health {
    #[command(flatten)]
    devices: Devices,
}

impl Health {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let found = context.host()?.health(&self.devices.selection())?;
        let text = || found.findings.iter().map(|it| format!("{it}\n")).collect();
        context.out.result(&found, text)?;
        Ok(match found.findings.iter().map(|it| it.severity).max() {
            Some(Severity::Fault) => Status::Found,
            Some(Severity::Unknown) => Status::CouldNotTell,
            _ => Status::Fine,
        })
    }
}
