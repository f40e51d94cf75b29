//! `check`: draws a packet's path through host and switch, and says where it breaks.

use std::fmt::Write;
use std::path::PathBuf;

use clap::{ArgGroup, Args};

use super::output::{BAD, BOLD, DIM, GOOD, PLAIN, WARN, paint, plural};
use super::switch_input::{self, Cabling};
use super::table::{Table, cell, group_alike, styled};
use super::{Context, Devices, Status};
use crate::check::{self, Finding, Level, PortReport, Report, Verdict};
use crate::{Result, Snapshot};

#[derive(Args)]
#[command(group(ArgGroup::new("other_end").required(true).multiple(true)))]
pub struct Check {
    /// The switch's output or configuration; several are merged, and - is standard input
    #[arg(long, value_name = "FILE", num_args = 1.., group = "other_end")]
    switch: Vec<PathBuf>,
    /// Take the switch's LLDP from lldpd, or listen for it; with --switch it finds each port
    #[arg(long, group = "other_end")]
    lldp: bool,
    /// A snapshot of the host at the other end
    #[arg(long, value_name = "SNAPSHOT", group = "other_end", conflicts_with_all = ["switch", "lldp", "hostname", "cable_length"])]
    peer: Option<PathBuf>,
    #[command(flatten)]
    cabling: Cabling,
    /// The real length of the cables in metres, which both ends' settings must cover
    #[arg(long, value_name = "METRES", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    cable_length: Option<u32>,
    #[command(flatten)]
    devices: Devices,
}

impl Check {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let peer = self.peer.as_ref().map(Snapshot::load).transpose()?;
        let reader = switch_input::read(&self.switch)?;
        let host = context.host_to_read()?;
        let selection = self.devices.selection();
        let snapshot = self
            .cabling
            .narrow(&host, host.snapshot(&selection)?, &selection)?;
        let mut report = if let Some(peer) = &peer {
            check::against_peer(&snapshot, peer, &self.cabling.options())?
        } else {
            let (switches, options) = self.cabling.gather(reader, self.lldp, &host, &snapshot)?;
            check::against_switch(
                &snapshot,
                &switches,
                &check::Options {
                    cable_length_m: self.cable_length,
                    ..options
                },
            )?
        };
        host.note_unmarked_vfs(&snapshot, &mut report)?;
        context.out.marked_result(&report, || {
            render(&report, if peer.is_some() { "peer" } else { "switch" })
        })?;
        Ok(match report.verdict {
            Verdict::Agree | Verdict::Incomplete => Status::Fine,
            Verdict::Faults => Status::Found,
            Verdict::Unknown => Status::CouldNotTell,
        })
    }
}

fn render(report: &Report, other: &str) -> String {
    let mut text = String::new();
    // Ports that differ only in their names are drawn once, with fixes that name them all.
    let anonymous =
        |port: &PortReport| body(port, other).replace(&format!(" -d {} ", port.device), " -d \0 ");
    let groups = group_alike(
        report
            .ports
            .iter()
            .map(|port| (port.device.clone(), anonymous(port))),
    );
    for (devices, body) in groups {
        for port in report
            .ports
            .iter()
            .filter(|port| devices.contains(&port.device))
        {
            let _ = writeln!(
                text,
                "{}",
                paint(
                    BOLD,
                    format_args!(
                        "{} <-> {}",
                        port.device,
                        port.other_end.as_deref().unwrap_or("?")
                    )
                )
            );
        }
        let names: Vec<_> = devices
            .iter()
            .map(|device| check::shell_word(device))
            .collect();
        text += &(body.replace('\0', &crate::printable(&names.join(","))) + "\n");
    }
    text + &summary(report) + "\n"
}

fn body(port: &PortReport, other: &str) -> String {
    let mut text = String::new();
    if !port.path.is_empty() {
        text += &path(port, other);
    }
    for finding in &port.findings {
        text += &describe(finding, other);
    }
    if let Some(command) = &port.fix_all {
        let _ = writeln!(
            text,
            "\n  To fit the host to the switch in one step:\n    {}",
            paint(BOLD, command)
        );
    }
    if !port.unchecked.is_empty() {
        let _ = writeln!(text, "\n  {}", paint(WARN, "Not checked:"));
    }
    for unchecked in &port.unchecked {
        let _ = writeln!(
            text,
            "    {}",
            paint(
                PLAIN,
                format_args!("{}: {}", unchecked.what.join(", "), unchecked.settle)
            )
        );
    }
    text
}

fn path(port: &PortReport, other: &str) -> String {
    let mut table = Table::with_header(&["", "host", "", other]);
    for hop in &port.path {
        let (style, wire) = match hop.status {
            check::Status::Ok => (GOOD, "--ok--"),
            check::Status::Unknown => (DIM, "--??--"),
            check::Status::Warning => (WARN, "-WARN-"),
            check::Status::Break => (BAD, "BROKEN"),
        };
        table.row([
            cell(hop.step),
            cell(&hop.host),
            styled(style, wire),
            cell(&hop.other_end),
        ]);
    }
    let mut text = table.render("  ");
    if port.path.iter().any(|hop| hop.other_end.contains('*')) {
        let _ = writeln!(
            text,
            "  {}",
            paint(
                DIM,
                "* not in the input: assumed from the switch's defaults"
            )
        );
    }
    text
}

fn describe(finding: &Finding, other: &str) -> String {
    let label = match finding.level {
        Level::Error => paint(BAD, "error:"),
        Level::Warning => paint(WARN, "warning:"),
        Level::Note => paint(DIM, "note:"),
    };
    let mut fixes = Table::default();
    fixes.row([cell("effect:"), cell(finding.consequence)]);
    let either = if finding.host_fix.is_some() {
        "or on"
    } else {
        "on"
    };
    for (end, fix) in [
        ("on host:".into(), &finding.host_fix),
        (format!("{either} {other}:"), &finding.other_end_fix),
    ] {
        fix.iter()
            .for_each(|fix| fixes.row([cell(&end), cell(fix)]));
    }
    format!(
        "\n  {label} {}\n{}",
        paint(PLAIN, &finding.message),
        fixes.render("    ")
    )
}

fn summary(report: &Report) -> String {
    let count = |level| {
        report
            .ports
            .iter()
            .flat_map(|port| &port.findings)
            .filter(|finding| finding.level == level)
            .count()
    };
    let ports = |verdict| {
        plural(
            report
                .ports
                .iter()
                .filter(|port| port.verdict == verdict)
                .count(),
            "port",
        )
    };
    let mut text = match report.verdict {
        Verdict::Agree => paint(GOOD, "The two ends agree."),
        Verdict::Incomplete => paint(GOOD, "No fault in what could be checked."),
        Verdict::Unknown => return paint(WARN, "Nothing could be checked."),
        Verdict::Faults => paint(
            BAD,
            format_args!(
                "{} and {} on {}.",
                plural(count(Level::Error), "error"),
                plural(count(Level::Warning), "warning"),
                ports(Verdict::Faults)
            ),
        ),
    };
    if report
        .ports
        .iter()
        .any(|port| port.verdict == Verdict::Unknown)
    {
        text += &paint(
            WARN,
            format_args!(" {} could not be checked at all.", ports(Verdict::Unknown)),
        );
    }
    text
}
