//! `health`. A process cannot end while the driver waits for a hung card, so a second one reads.

use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use clap::Args;
use serde::{Deserialize, Serialize};

use super::duration::parse_duration;
use super::output::{BAD, BOLD, DIM, GOOD, PLAIN, WARN, paint};
use super::source::Source;
use super::table::{Table, cell, group_alike, styled};
use super::{Context, Devices, Status};
use crate::health::{self, DEADLINE, Finding, Severity, Verdict};
use crate::{Error, Goal, Result, one_line, text};

const HELP: &str = "\
Exit status:
  0  the node is fit, perhaps with warnings
  1  it has a fault, or with --strict a warning
  2  it could not be told";

/// What the reader gets beyond its deadline, to start and to answer.
const GRACE: Duration = Duration::from_millis(700);

#[derive(Args)]
#[command(after_help = HELP)]
pub struct Health {
    /// A preset, profile, baseline or snapshot to hold the host to [default: what is saved]
    source: Option<String>,
    /// Print one line, which starts with the port and the fault
    #[arg(long)]
    brief: bool,
    /// Count a warning as a fault
    #[arg(long)]
    strict: bool,
    /// Stop waiting for the cards after this long [default: 4s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    deadline: Option<Duration>,
    /// Be the process that reads, and answer the one that started it
    #[arg(long, hide = true)]
    reader: bool,
    #[command(flatten)]
    devices: Devices,
}

/// What the reader prints: the result, or why there is none.
type Answer = std::result::Result<health::Health, String>;

impl Health {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        #[derive(Serialize)]
        struct Report<'a> {
            verdict: Verdict,
            #[serde(flatten)]
            health: &'a health::Health,
        }
        if self.reader {
            self.read(context, |answer| {
                _ = context.out.raw(&crate::snapshot::to_json(&answer))
            });
            return Ok(Status::Fine);
        }
        let mut answer = Err(String::new());
        match context.replayed {
            Some(_) => self.read(context, |read| answer = read),
            None => answer = self.ask_a_reader(),
        }
        let (is_brief, least) = (
            self.brief && !context.out.json,
            if self.strict {
                Severity::Warning
            } else {
                Severity::Unknown
            },
        );
        let health = match answer {
            Err(why) if is_brief => {
                context
                    .out
                    .raw(&format!("host: unreadable: {}\n", one_line(why)))?;
                return Ok(Status::CouldNotTell);
            }
            answer => answer.map_err(Error::io)?,
        };
        let verdict = health.verdict();
        if is_brief {
            context.out.raw(&(health.brief(least) + "\n"))?;
        } else {
            let health = &health;
            context
                .out
                .result(&Report { verdict, health }, || render(health))?;
        }
        let is_warning = |it: &Finding| !it.is_waived && it.severity == Severity::Warning;
        Ok(match verdict {
            Verdict::Unfit => Status::Found,
            _ if self.strict && health.findings.iter().any(is_warning) => Status::Found,
            Verdict::Unknown => Status::CouldNotTell,
            Verdict::Fit | Verdict::Warnings => Status::Fine,
        })
    }

    fn read(&self, context: &Context, tell: impl FnOnce(Answer) + Send) {
        let found = context.host().and_then(|host| {
            let source = self
                .source
                .as_ref()
                .map(|name| Source::find(name, Some(&host)));
            Ok((source.transpose()?, host))
        });
        let tell = |result: Result<_>| tell(result.map_err(|error| error.to_string()));
        match found {
            Ok((source, host)) => {
                let goal = source.as_ref().map_or(Goal::Saved, Source::goal);
                host.tell_health(
                    goal,
                    &self.devices.selection(),
                    self.deadline.unwrap_or(DEADLINE),
                    tell,
                );
            }
            Err(error) => tell(Err(error)),
        }
    }

    /// The reader holds none of our output open, and is left to let go of the cards by itself.
    fn ask_a_reader(&self) -> Answer {
        let failed =
            |why: &dyn std::fmt::Display| format!("the process that reads the host: {why}");
        let mut arguments = Vec::from_iter(std::env::args_os().skip(1));
        let end = arguments
            .iter()
            .position(|word| word == "--")
            .unwrap_or(arguments.len());
        arguments.insert(end, "--reader".into());
        let mut reader = Command::new("/proc/self/exe")
            .args(arguments)
            .stdin(if self.source.is_some() {
                Stdio::inherit()
            } else {
                Stdio::null()
            })
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .map_err(|why| failed(&why))?;
        let (pipe, (sender, answer)) = (reader.stdout.take(), mpsc::channel());
        std::thread::spawn(move || {
            let mut json = serde_json::Deserializer::from_reader(std::io::BufReader::new(pipe?));
            sender.send(Answer::deserialize(&mut json)).ok()
        });
        let answer = answer.recv_timeout(self.deadline.unwrap_or(DEADLINE).saturating_add(GRACE));
        answer
            .map_err(|_| failed(&"it gave no answer in time"))?
            .map_err(|why| failed(&why))?
    }
}

fn style(finding: &Finding) -> anstyle::Style {
    match finding.severity {
        _ if finding.is_waived => DIM,
        Severity::Fault => BAD,
        Severity::Note => DIM,
        _ => WARN,
    }
}

fn render(health: &health::Health) -> String {
    let mut table = Table::default();
    for port in &health.ports {
        let own = health
            .findings
            .iter()
            .filter(|it| it.device == port.name && it.counts_as(Severity::Warning));
        let mut codes = Vec::from_iter(own.clone().map(|it| it.code.word()));
        codes.dedup();
        let outcome = match own.clone().next() {
            Some(gravest) => styled(style(gravest), codes.join(", ")),
            None if port.is_examined => styled(GOOD, "ok"),
            None if port.is_rail => styled(WARN, "not examined in time"),
            None => styled(DIM, format_args!("passed over: {}", port.reason)),
        };
        let facts = [cell(port.link.summary()), cell(port.pcie.summary())]
            .into_iter()
            .filter(|_| port.is_examined);
        table.row(
            [styled(BOLD, &port.name)]
                .into_iter()
                .chain(facts)
                .chain([outcome]),
        );
    }
    let mut text = table.render("") + &render_findings(&health.findings);
    let unchecked = health
        .not_checked
        .iter()
        .map(|it| (it.device.clone(), (&it.what, &it.why)));
    for (index, (names, (what, why))) in group_alike(unchecked).into_iter().enumerate() {
        let line = format!("not checked: {}: {what}: {why}", text::some_of(&names));
        text += &format!(
            "{}{}\n",
            if index == 0 { "\n" } else { "" },
            paint(DIM, one_line(line))
        );
    }
    let style = match health.verdict() {
        Verdict::Unfit => BAD,
        Verdict::Unknown | Verdict::Warnings => WARN,
        Verdict::Fit => GOOD,
    };
    format!("{text}\n{}\n", paint(style, health.summary()))
}

/// Ports with the same finding share it, with the evidence and the fix of the first.
pub(super) fn render_findings(findings: &[Finding]) -> String {
    let kind = |it: &Finding| (it.code, it.severity, it.is_waived, it.message.clone());
    let mut text = String::new();
    for (names, shared) in group_alike(findings.iter().map(|it| (it.device.clone(), kind(it)))) {
        let Some(first) = findings.iter().find(|it| kind(it) == shared) else {
            continue;
        };
        let level = first.label();
        let title = format!(
            "{level}: {}: {}: {}",
            text::some_of(&names),
            first.code,
            first.message
        );
        text += &format!("\n{}\n", paint(style(first), one_line(title)));
        let from = if names.len() > 1 {
            format!(", for {}", names[0])
        } else {
            String::new()
        };
        for (title, lines) in [("Evidence", &first.evidence), ("Fix", &first.fix)]
            .into_iter()
            .filter(|_| !first.is_waived)
        {
            text += &format!(
                "  {}\n",
                paint(DIM, one_line(format_args!("{title}{from}")))
            );
            text.extend(
                lines
                    .iter()
                    .map(|line| format!("    {}\n", paint(PLAIN, one_line(line)))),
            );
        }
    }
    text
}
