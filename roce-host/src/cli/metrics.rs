//! `metrics`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::output::{named_file, write_file};
use super::source::Source;
use super::{Context, Devices, Status};
use crate::{Goal, Result};

#[derive(Args)]
pub struct Metrics {
    /// The preset, profile, baseline or snapshot to conform to [default: what is saved]
    source: Option<String>,
    /// Replace this file atomically, as the textfile collector needs, instead of printing; - prints
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    devices: Devices,
}

impl Metrics {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let host = context.host()?;
        let source = self.source.as_ref();
        let source = source
            .map(|name| Source::find(name, Some(&host)))
            .transpose()?;
        let goal = source.as_ref().map_or(Goal::Saved, Source::goal);
        let text = host.metrics(goal, &self.devices.selection())?;
        match named_file(self.output.as_deref()) {
            Some(file) => write_file(file, &text),
            None if context.out.json => {
                context.out.result(&json!({ "metrics": text }), String::new)
            }
            None => context.out.raw(&text),
        }?;
        Ok(Status::Fine)
    }
}
