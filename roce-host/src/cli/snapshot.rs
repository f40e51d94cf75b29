//! `snapshot`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use super::output::{PLAIN, named_file, paint, plural, warn, write_file};
use super::{Context, Devices, Status};
use crate::{Note, NoteKind, Result, Scope};

#[derive(Args)]
pub struct Snapshot {
    /// The baseline's name
    #[arg(required_unless_present = "output", conflicts_with = "output")]
    name: Option<String>,
    /// Write a file instead; - is standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace a baseline of that name
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    devices: Devices,
}

impl Snapshot {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let host = context.host_to_read()?;
        let snapshot = match self.output {
            Some(_) => host.export(&self.devices.selection())?,
            None => host.snapshot(&self.devices.selection())?,
        };
        let unreadable = snapshot.devices.iter().flat_map(|record| {
            let reasons = record
                .unreadable
                .iter()
                .filter(|(key, _)| crate::settings::is_public(key));
            reasons.map(|(key, why)| {
                Note::about(NoteKind::Unknown, &record.device.name, Some(key), why)
            })
        });
        let notes = Note::join(unreadable.collect());
        notes
            .iter()
            .for_each(|note| warn(format_args!("not in the snapshot: {note}")));

        let place = match (&self.name, named_file(self.output.as_deref())) {
            (Some(name), _) => {
                host.save_baseline(name, &snapshot, self.force)?;
                format!("as baseline `{name}`")
            }
            (None, Some(file)) => {
                write_file(file, &snapshot.to_json())?;
                format!("in {}", file.display())
            }
            _ => return context.out.raw(&snapshot.to_json()).map(|()| Status::Fine),
        };
        super::relay::start(Default::default());
        let ports = snapshot.of(Scope::Port).count();
        let report = json!({ "baseline": self.name, "file": self.output.as_ref().map(|file| file.display().to_string()), "ports": ports, "notes": notes });
        context.out.result(&report, || {
            paint(
                PLAIN,
                format_args!("Recorded {} {place}.", plural(ports, "port")),
            ) + "\n"
        })?;
        Ok(Status::Fine)
    }
}
