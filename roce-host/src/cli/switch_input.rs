//! What `switch`, `check` and `apply` share: reading the switch's side.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use roce_switch::MAX_INPUT_BYTES;

use super::Context;
use super::duration::{parse_duration, show_duration};
use super::output::{DIM, paint, progress, warn};
use crate::check::{self, Derived, Given, LLDP_WAIT, PortChoice, Reader, Switches};
use crate::{Host, Result, Selection, Snapshot, text};

/// Says which switch port each host port is cabled to.
#[derive(Args)]
pub struct Cabling {
    /// The port at the other end, for every host port or for DEV; may repeat [default: from LLDP
    /// or the switch's neighbour table]
    #[arg(
        long = "port",
        value_name = "[DEV=][SWITCH:]PORT",
        requires = "other_end"
    )]
    ports: Vec<PortChoice>,
    /// The switch, if the input covers several
    #[arg(long, value_name = "SWITCH", requires = "other_end")]
    hostname: Option<String>,
    /// How long to listen for LLDP [default: 35s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration, requires = "other_end")]
    wait: Option<Duration>,
}

impl Cabling {
    pub fn options(&self) -> check::Options {
        check::Options {
            ports: self.ports.clone(),
            hostname: self.hostname.clone(),
            ..check::Options::default()
        }
    }

    /// Narrows a snapshot of `selection` to the ports that are compared, and says which are not.
    pub fn narrow(
        &self,
        host: &Host,
        mut snapshot: Snapshot,
        selection: &Selection,
    ) -> Result<Snapshot> {
        for (port, carries) in
            host.leave_out_management(&mut snapshot, selection, &self.options())?
        {
            progress(paint(
                DIM,
                format_args!("{port} is left out, since it carries {carries}; -d names it."),
            ));
        }
        Ok(snapshot)
    }

    /// Adds what the snapshot's ports hear, if `lldp`, to the files.
    pub fn gather(
        &self,
        mut reader: Reader,
        lldp: bool,
        host: &Host,
        snapshot: &Snapshot,
    ) -> Result<(Switches, check::Options)> {
        let mut options = self.options();
        if lldp {
            let wait = self.wait.unwrap_or(LLDP_WAIT);
            let waiting = |silent: &[&str]| {
                if !silent.is_empty() && !host.is_simulated() && !host.is_replayed() {
                    progress(paint(
                        DIM,
                        format_args!(
                            "Listening for LLDP on {} (up to {} in all)...",
                            silent.join(", "),
                            show_duration(wait)
                        ),
                    ));
                }
            };
            let heard = host.hear_neighbors(&check::netdevs(snapshot), wait, waiting)?;
            options.lldpd_runs = heard.lldpd_runs;
            reader.add_neighbors("LLDP", heard.neighbors);
        }
        Ok((finish(reader)?, options))
    }
}

pub fn read(files: &[PathBuf]) -> Result<Reader> {
    let mut reader = Reader::default();
    for file in files {
        reader.add(
            &file.display().to_string(),
            &text::read_bytes(file, MAX_INPUT_BYTES)?,
        )?;
    }
    Ok(reader)
}

pub fn finish(reader: Reader) -> Result<Switches> {
    let switches = reader.finish()?;
    switches.notes.iter().take(10).for_each(warn);
    Ok(switches)
}

/// The options of `apply` that derive its profile.
#[derive(Args)]
#[command(next_help_heading = "Matching a switch")]
#[command(group(clap::ArgGroup::new("other_end").multiple(true).conflicts_with("source")))]
pub struct FromSwitch {
    /// Derive the profile from the switch's output or configuration; - is standard input
    #[arg(long, value_name = "FILE", num_args = 1.., group = "other_end")]
    from_switch: Vec<PathBuf>,
    /// Derive it from the switch's LLDP, or use LLDP to find each port in the files
    #[arg(long, group = "other_end")]
    from_lldp: bool,
    #[command(flatten)]
    cabling: Cabling,
    /// Print the derived profile instead of applying it
    #[arg(long, requires = "other_end")]
    pub print_profile: bool,
}

impl FromSwitch {
    /// The derived profile, if one was asked for.
    pub fn derive(
        &self,
        host: &Host,
        selection: &Selection,
        assignments: &[String],
    ) -> Result<Option<Derived>> {
        if self.from_switch.is_empty() && !self.from_lldp {
            return Ok(None);
        }
        let (given, reader) = (Given::new(assignments)?, read(&self.from_switch)?);
        let snapshot = self
            .cabling
            .narrow(host, host.snapshot(selection)?, selection)?;
        let (switches, options) = self
            .cabling
            .gather(reader, self.from_lldp, host, &snapshot)?;
        let derived = Derived::for_host(&snapshot, &switches, &options, &given)?;
        derived.warnings.iter().for_each(warn);
        Ok(Some(derived))
    }
}

pub(super) fn print_profile(derived: &Derived, context: &Context) -> Result<()> {
    context.out.toml(&derived.toml, context.is_simulated())
}
