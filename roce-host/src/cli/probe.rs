//! `probe`.

use std::time::Duration;

use anstyle::Style;
use clap::Args;

use super::duration::parse_duration;
use super::output::{BAD, BOLD, DIM, GOOD, PLAIN, WARN, paint};
use super::table::{Cell, Table, cell, group_alike, styled};
use super::{Context, Only, Status};
use crate::health::Severity;
use crate::probe::{self, Class, Counted, Fate, Options, Peer, Proof, Rail};
use crate::{Result, one_line, text};

#[derive(Args)]
pub struct Probe {
    /// A peer's IP address on one rail, as ADDRESS or DEV=ADDRESS
    #[arg(required = true, value_name = "PEER")]
    peers: Vec<String>,
    #[command(flatten)]
    only: Only,
    /// Send this ToS, from 0 to 255 [default: those of the port's RoCE, NCCL and UCX]
    #[arg(long)]
    tos: Option<u8>,
    /// How long a rail has to come up and give its first reply [default: 5s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    wait: Option<Duration>,
    /// How long each later reply may take [default: 200ms]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Exit with 1 on a warning, and with 2 if anything was not checked
    #[arg(long)]
    strict: bool,
}

impl Probe {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let peers = self.peers.iter().map(|it| it.parse());
        let peers = peers.collect::<Result<Vec<Peer>>>()?;
        let usual = Options::default();
        let options = Options {
            devices: self.only.devices.clone(),
            tos: self.tos,
            wait: self.wait.unwrap_or(usual.wait),
            timeout: self.timeout.unwrap_or(usual.timeout),
        };
        let found = context.host()?.probe(&peers, &options)?;
        context.out.result(&found, || render(&found))?;
        let mut findings = found.rails.iter().flat_map(|it| &it.findings);
        let is_partial = found.rails.iter().any(|it| !it.not_checked.is_empty());
        Ok(match found.severity() {
            Some(Severity::Fault) => Status::Found,
            _ if self.strict && findings.any(|it| it.severity == Severity::Warning) => {
                Status::Found
            }
            Some(Severity::Unknown) => Status::CouldNotTell,
            _ if self.strict && is_partial => Status::CouldNotTell,
            _ => Status::Fine,
        })
    }
}

fn style(severity: Severity) -> Style {
    match severity {
        Severity::Fault => BAD,
        Severity::Note => PLAIN,
        _ => WARN,
    }
}

fn name(rail: &Rail) -> String {
    match &rail.interface {
        Some(interface) => format!("{interface}={}", rail.peer),
        None => rail.peer.to_string(),
    }
}

fn render(found: &probe::Probe) -> String {
    let titles = [
        "PEER", "PORT", "ANSWERS", "MTU/ROCE", "TOS", "DSCP", "ECN", "PRIORITY", "RESULT",
    ];
    let mut table = Table::with_header(&titles);
    found.rails.iter().for_each(|rail| table.row(row(rail)));
    let mut text = table.render("");
    for rail in &found.rails {
        for finding in &rail.findings {
            let (severity, code, message) = (finding.severity, finding.code, &finding.message);
            let title = format!("{severity}: {}: {code}: {message}", name(rail));
            text += &format!("\n{}\n", paint(style(severity), one_line(title)));
            for (label, lines) in [("evidence:", &finding.evidence), ("fix:", &finding.fix)] {
                let label = paint(DIM, label);
                text.extend(
                    lines
                        .iter()
                        .map(|line| format!("  {label} {}\n", one_line(line))),
                );
            }
        }
    }
    let skipped =
        (found.rails.iter()).flat_map(|rail| rail.not_checked.iter().map(|it| (name(rail), it)));
    let skipped = group_alike(skipped);
    if !skipped.is_empty() {
        text += &format!("\n{}\n", paint(BOLD, "Not checked"));
    }
    for (rails, it) in skipped {
        let line = format!("{}: {} ({})", it.what, it.why, text::some_of(&rails));
        text += &format!("  {}\n", one_line(line));
    }
    text
}

fn row(rail: &Rail) -> [Cell; 9] {
    let or_dash =
        |text: Option<String>| cell(text.filter(|it| !it.is_empty()).as_deref().unwrap_or("-"));
    let each = |show: fn(&Class) -> String| {
        or_dash(Some(
            Vec::from_iter(rail.classes.iter().map(show)).join(","),
        ))
    };
    let port = rail.interface.as_ref().map(|name| match &rail.ports[..] {
        ports if ports.iter().all(|it| it == name) => name.clone(),
        ports => format!("{name} ({})", ports.join(",")),
    });
    let answers = match &rail.replies_on[..] {
        [] => "no".into(),
        [only] if Some(only) == rail.interface.as_ref() => "yes".into(),
        others => format!("on {}", others.join(",")),
    };
    let result = match rail.findings.first() {
        Some(it) if it.severity > Severity::Note => styled(style(it.severity), it.code),
        _ => styled(GOOD, "ok"),
    };
    [
        styled(BOLD, rail.peer),
        or_dash(port),
        cell(answers),
        or_dash(rail.mtu.map(|it| format!("{}/{}", it.path, it.roce))),
        each(|it| it.tos.to_string()),
        each(|it| fate(it.dscp).into()),
        each(|it| it.ecn.map_or("-", fate).into()),
        each(|it| it.counted.map_or("-".into(), priority)),
        result,
    ]
}

fn fate(fate: Fate) -> &'static str {
    match fate {
        Fate::Kept => "kept",
        Fate::LostOutbound => "lost out",
        Fate::LostReturning => "lost back",
        Fate::Lost => "lost",
        Fate::Dropped => "dropped",
    }
}

fn priority(
    Counted {
        priority, proof, ..
    }: Counted,
) -> String {
    match proof {
        Proof::Counted => priority.to_string(),
        Proof::Busy => format!("{priority} busy"),
        Proof::Missing => format!("not {priority}"),
    }
}
