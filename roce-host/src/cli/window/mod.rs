//! What `counters`, `diagnose` and `report` share: the stretch of time that they look at.

mod recorded;
mod time;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use clap::{ArgGroup, Args};
pub use recorded::{At, Recorded, stretch};
use signal_hook::consts::SIGINT;

use super::Context;
use super::duration::{parse_duration, show_duration};
use super::output::{DIM, paint, progress, warn};
use crate::counters::{Counters, Interval};
use crate::{Error, Host, Result, Selection};

#[derive(Args)]
#[command(group(ArgGroup::new("stretch").args(["time", "since", "between", "command"])))]
pub struct Window {
    /// Leave out PPCC's counters, which are the slowest to read
    #[arg(long)]
    no_ppcc: bool,
    /// Watch the counters for this long
    #[arg(long = "for", value_name = "TIME", value_parser = parse_duration)]
    time: Option<Duration>,
    /// Compare with a reading that `counters --json` wrote
    #[arg(long, value_name = "FILE")]
    since: Option<PathBuf>,
    /// Compare two such readings
    #[arg(long, value_names = ["FIRST", "SECOND"], num_args = 2, action = clap::ArgAction::Set)]
    between: Vec<PathBuf>,
    /// Watch the counters while this command runs
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub struct Observed {
    pub moved: Interval,
    pub command_failed: bool,
}

impl Window {
    pub fn is_given(&self) -> bool {
        self.time.is_some()
            || self.since.is_some()
            || !self.between.is_empty()
            || !self.command.is_empty()
    }

    pub fn read(&self, host: &Host, selection: &Selection) -> Result<Counters> {
        let mut meter = host.meter(selection)?;
        if self.no_ppcc {
            meter = meter.without_algorithms();
        }
        meter.read()
    }

    /// Watches for ten seconds if nothing else was asked for.
    pub fn observe(
        &self,
        host: &Host,
        selection: &Selection,
        context: &Context,
    ) -> Result<Observed> {
        let mut command_failed = false;
        let (before, after) = match (&self.between[..], &self.since, &self.command[..]) {
            ([first, second], ..) => (Counters::load(first)?, Counters::load(second)?),
            (_, Some(file), _) => (Counters::load(file)?, self.read(host, selection)?),
            (.., [program, arguments @ ..]) => {
                let before = self.read(host, selection)?;
                command_failed = !run(program, arguments)?;
                (before, self.read(host, selection)?)
            }
            _ => {
                let time = self.time.unwrap_or(Duration::from_secs(10));
                let before = self.read(host, selection)?;
                if time > Duration::from_secs(1) && !context.out.json && !host.is_replayed() {
                    progress(paint(
                        DIM,
                        format_args!("Watching the counters for {}...", show_duration(time)),
                    ));
                }
                (before, self.read(&host.after(time), selection)?)
            }
        };
        let mut moved = Interval::between(&before, &after)?;
        if !selection.devices.is_empty() && (self.since.is_some() || !self.between.is_empty()) {
            moved.narrow(selection)?;
        }
        Ok(Observed {
            moved,
            command_failed,
        })
    }
}

/// Its output goes to stderr, so that stdout holds only our result.
fn run(program: &OsString, arguments: &[OsString]) -> Result<bool> {
    let name = program.display();
    // Ctrl-C is how a benchmark's server is ended, and the counters are still wanted then.
    let status = signal_hook::flag::register(SIGINT, Arc::default())
        .and_then(|_| {
            Command::new(program)
                .args(arguments)
                .stdout(std::io::stderr())
                .status()
        })
        .map_err(|error| Error::invalid(format!("running {name}: {error}")))?;
    if !status.success() {
        warn(format_args!("{name} failed ({status})"));
    }
    Ok(status.success())
}
