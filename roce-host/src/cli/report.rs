//! `report`.

use std::path::PathBuf;

use clap::{ArgGroup, Args};

use super::diagnose::Evidence;
use super::switch_input::{self, Cabling};
use super::window::Window;
use super::{Context, Devices, Status};
use crate::{Result, check};

#[derive(Args)]
#[command(
    after_help = "Without a time, a file or a command, it watches the counters for 10 seconds.",
    group(ArgGroup::new("other_end").multiple(true))
)]
pub struct Report {
    /// Check against the switch's output or configuration, as `check` does
    #[arg(long, value_name = "FILE", num_args = 1.., group = "other_end")]
    switch: Vec<PathBuf>,
    /// Check against the switch's LLDP
    #[arg(long, group = "other_end")]
    lldp: bool,
    #[command(flatten)]
    evidence: Evidence,
    #[command(flatten)]
    cabling: Cabling,
    #[command(flatten)]
    devices: Devices,
    #[command(flatten)]
    window: Window,
}

impl Report {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let switch = self.evidence.read(self.cabling.options())?;
        let reader = switch_input::read(&self.switch)?;
        let (host, selection) = (context.host_to_read()?, self.devices.selection());
        let inspection = host.inspect(&selection, false)?;
        switch.validate(&inspection)?;
        let mut checked = None;
        if self.lldp || !self.switch.is_empty() {
            let snapshot = &self
                .cabling
                .narrow(&host, inspection.snapshot, &selection)?;
            let (switches, mut options) =
                self.cabling.gather(reader, self.lldp, &host, snapshot)?;
            options.cable_length_m = switch.cabling.cable_length_m;
            let mut found = check::against_switch(snapshot, &switches, &options)?;
            host.note_unmarked_vfs(snapshot, &mut found)?;
            checked = Some(found);
        }
        let moved = self.window.observe(&host, &selection, context)?.moved;
        let report = host.report(&selection, moved, &switch, checked)?;
        match context.out.json {
            true => context.out.result(&report, String::new),
            false => context.out.raw(&report.to_markdown()),
        }?;
        Ok(Status::Fine)
    }
}
