//! `diagnose`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args};
use roce_switch::MAX_INPUT_BYTES;

use super::duration::show_duration;
use super::output::{BAD, BOLD, DIM, GOOD, PLAIN, WARN, paint, wrap};
use super::table::{Table, cell, styled};
use super::window::{At, Recorded, Window};
use super::{Context, Devices, Status};
use crate::check::{self, PortChoice, shell_word};
use crate::diagnosis::{self, Diagnosis, Finding, SwitchCounters, SwitchEvidence, Verdict};
use crate::{Result, text};

const HELP: &str = "\
Without a time, a file or a command, it watches for 10 seconds.

Exit status:
  0  RoCE traffic moved, and nothing was found
  1  there are findings
  2  not enough evidence: nothing moved, the counters could not be read, or the history has a gap";

#[derive(Args)]
#[command(after_help = HELP, group(ArgGroup::new("other_end").multiple(true).conflicts_with("at")))]
pub struct Diagnose {
    #[command(flatten)]
    evidence: Evidence,
    /// The switch port that DEV, or the only selected port, is cabled to; may repeat
    #[arg(
        long = "port",
        value_name = "[DEV=][SWITCH:]PORT",
        requires = "other_end"
    )]
    ports: Vec<PortChoice>,
    /// Exit with 0 if nothing moved, as `apply --verify` needs on a host that may be idle
    #[arg(long)]
    allow_idle: bool,
    #[command(flatten)]
    devices: Devices,
    #[command(flatten)]
    window: Window,
    #[command(flatten)]
    at: At,
}

/// What a person can add to the host's own counters.
#[derive(Args)]
pub struct Evidence {
    /// NVUE's roce counters, pfc-stats or pfc-watchdog, or NetQ's roce-counters; the oldest first
    #[arg(long, value_name = "FILE", num_args = 1.., group = "other_end")]
    switch_counters: Vec<PathBuf>,
    /// The real length of the cables in metres
    #[arg(long, value_name = "METRES", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    cable_length: Option<u32>,
}

impl Evidence {
    pub fn read(&self, cabling: check::Options) -> Result<SwitchEvidence> {
        let mut counters = SwitchCounters::default();
        for file in &self.switch_counters {
            counters.add(
                &file.display().to_string(),
                &text::read_bytes(file, MAX_INPUT_BYTES)?,
            )?;
        }
        let cabling = check::Options {
            cable_length_m: self.cable_length,
            ..cabling
        };
        Ok(SwitchEvidence { counters, cabling })
    }
}

impl Diagnose {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let switch = self.evidence.read(check::Options {
            ports: self.ports.clone(),
            ..check::Options::default()
        })?;
        let (host, selection) = (context.host_to_read()?, self.devices.selection());
        if let Some(recorded) = self.at.read(&self.window, &host, &selection)? {
            let found = diagnosis::diagnose_past(&recorded.past, self.evidence.cable_length);
            recorded.print(context, &found, || render(&found, Some(&recorded)))?;
            return Ok(self.status(found.verdict, false));
        }
        let inspection = host.inspect(&selection, false)?;
        switch.validate(&inspection)?;
        let observed = self.window.observe(&host, &selection, context)?;
        let found = diagnosis::diagnose(&inspection, &observed.moved, &switch)?;
        let found = found.with_health(&host.checkup_or_why_not(&selection));
        context.out.result(&found, || render(&found, None))?;
        Ok(self.status(found.verdict, observed.command_failed))
    }

    fn status(&self, verdict: Verdict, command_failed: bool) -> Status {
        match verdict {
            Verdict::Faults => Status::Found,
            _ if command_failed => Status::CouldNotTell,
            Verdict::Clear => Status::Fine,
            Verdict::Idle if self.allow_idle => Status::Fine,
            Verdict::Idle | Verdict::Unknown => Status::CouldNotTell,
        }
    }
}

fn render(found: &Diagnosis, recorded: Option<&Recorded>) -> String {
    let style = |verdict| match verdict {
        Verdict::Faults => BAD,
        Verdict::Clear => GOOD,
        Verdict::Idle | Verdict::Unknown => WARN,
    };
    let mut table = Table::default();
    for port in &found.ports {
        table.row([
            styled(BOLD, &port.device),
            cell(&port.traffic),
            styled(style(port.verdict), port.outcome()),
        ]);
    }
    let mut text = table.render("") + &super::health::render_findings(&found.health);
    for (devices, finding) in found.findings() {
        text += &describe(&devices, finding, recorded);
    }
    let limits = found.limits();
    if !limits.is_empty() {
        text += &format!("\n{}\n", paint(BOLD, "What this cannot tell"));
    }
    text.extend(limits.iter().map(|limit| wrapped("  - ", limit)));
    let summary = match recorded {
        Some(_) => found.summary_of_past(),
        None => found.summary(),
    };
    text + "\n" + &paint(style(found.verdict), summary) + "\n"
}

/// The evidence is that of the first port, and a command of ours covers them all.
fn describe(devices: &[String], finding: &Finding, recorded: Option<&Recorded>) -> String {
    let title = format!(
        "{} ({}) on {}",
        finding.code,
        finding.mechanism,
        text::some_of(devices)
    );
    let mut text = format!("\n{}\n{}", paint(BAD, title), wrapped("  ", &finding.cause));
    let words: Vec<_> = devices.iter().map(|device| shell_word(device)).collect();
    let (one, all) = (
        format!("apply -d {} ", words[0]),
        format!("apply -d {} ", words.join(",")),
    );
    let mut evidence = match devices {
        [first, _, ..] => format!("Evidence, from {first}"),
        _ => "Evidence".into(),
    };
    if let Some((seen, recorded)) = finding.seen.zip(recorded) {
        let length = show_duration(Duration::from_secs_f64(seen.seconds));
        let (first, when) = (&devices[0], recorded.show(seen.stretch));
        text += &wrapped(
            "  ",
            &format!("On {first} it showed for {length}, within {when}."),
        );
        evidence += &format!(", {}", recorded.show(seen.evidence));
    }
    for (title, lines) in [
        (&*evidence, &finding.evidence),
        ("Confirm", &finding.confirm),
        ("Fix", &finding.fix),
    ] {
        text += &format!("  {}\n", paint(DIM, title));
        for line in lines {
            // Not wrapped, so that a command can be copied.
            text += &format!("    {}\n", paint(PLAIN, line.replace(&one, &all)));
        }
    }
    text
}

fn wrapped(indent: &str, sentence: &str) -> String {
    let lines = wrap(
        crate::printable(sentence).split_whitespace(),
        " ",
        indent.len(),
    );
    format!(
        "{indent}{}\n",
        lines.join(&format!("\n{}", " ".repeat(indent.len())))
    )
}
