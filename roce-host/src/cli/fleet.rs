//! `fleet`.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use super::output::{BAD, BOLD, DIM, GOOD, WARN, paint, plural};
use super::source::{self, Source};
use super::table::{Table, cell, styled};
use super::{Context, Status, plan};
use crate::fleet::{self, Finding, Group, Member, Report, Verdict};
use crate::{Result, Step, one_line, text};

#[derive(Args)]
pub struct Fleet {
    /// Files from `roce-host snapshot -o`, or folders of them
    #[arg(required = true, value_name = "FILE|FOLDER")]
    paths: Vec<PathBuf>,
    /// Compare with this preset or profile [default: with the majority]
    #[arg(long, value_name = "SOURCE")]
    profile: Option<String>,
    /// Compare with this value, whatever the profile says; may repeat
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Also compare the ports that carry the default route or the SSH connection
    #[arg(long)]
    management: bool,
}

impl Fleet {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        #[derive(Serialize)]
        struct Judged<'a> {
            matches: Option<bool>,
            #[serde(flatten)]
            report: &'a Report,
        }
        let mut profile = self
            .profile
            .as_ref()
            .map(|name| Source::find(name, None)?.into_profile())
            .transpose()?;
        if !self.set.is_empty() {
            profile = Some(source::with_assignments(profile, &self.set)?);
        }
        let mut fleet = fleet::Fleet::new(profile)?.with_management(self.management);
        let mut seen = HashSet::new();
        self.paths
            .iter()
            .filter(|path| seen.insert(*path))
            .for_each(|path| fleet.read(path));
        let report = fleet.report();
        let (status, matches) = match report.verdict() {
            Verdict::Matches => (Status::Fine, Some(true)),
            Verdict::Unknown => (Status::CouldNotTell, None),
            Verdict::Differs => (Status::Found, Some(false)),
        };
        context.out.marked_result(
            &Judged {
                matches,
                report: &report,
            },
            || render(&report),
        )?;
        Ok(status)
    }
}

fn render(report: &Report) -> String {
    let largest = report
        .groups
        .iter()
        .find(|group| group.verdict != Verdict::Differs)
        .map_or(0, |group| group.hosts.len());
    let reference = match &report.profile {
        Some(profile) => profile,
        None if largest * 2 > report.hosts => "the majority",
        None => "the largest group, which is no majority",
    };
    let mut text: String = report
        .groups
        .iter()
        .map(|group| render_group(group, reference) + "\n")
        .collect();
    if !report.firmware.is_empty() {
        let mut table = Table::default();
        for firmware in &report.firmware {
            table.row([
                cell(&firmware.model),
                cell(&firmware.version),
                cell(text::some_of(&firmware.hosts)),
            ]);
        }
        text += &format!("{}\n{}", paint(WARN, "Mixed firmware:"), table.render("  "));
    }
    for (note, hosts) in &report.notes {
        text += &format!(
            "{} {}\n",
            paint(DIM, "note:"),
            one_line(format_args!("{}: {note}", text::some_of(hosts)))
        );
    }
    for file in &report.unreadable {
        text += &format!(
            "{} {}\n",
            paint(BAD, "unreadable:"),
            one_line(format_args!("{}: {}", file.file, file.error))
        );
    }
    let count = |verdict| {
        report
            .groups
            .iter()
            .filter(|group| group.verdict == verdict)
            .map(|group| group.hosts.len())
            .sum::<usize>()
    };
    let summary = format!(
        "{}: {} matching, {} different, {} not known; {}.",
        plural(report.hosts, "host"),
        count(Verdict::Matches),
        count(Verdict::Differs),
        count(Verdict::Unknown),
        plural(report.unreadable.len(), "unreadable file"),
    );
    text + &paint(
        if report.verdict() == Verdict::Matches {
            GOOD
        } else {
            WARN
        },
        summary,
    ) + "\n"
}

fn render_group(group: &Group, reference: &str) -> String {
    let size = plural(group.hosts.len(), "host");
    let title = match group.verdict {
        Verdict::Matches => {
            let names: Vec<_> = group
                .hosts
                .iter()
                .map(|host| host.hostname.clone())
                .collect();
            return format!(
                "{}\n  {}\n",
                paint(GOOD, format_args!("{size} matching {reference}")),
                one_line(text::some_of(&names))
            );
        }
        Verdict::Unknown => format!("{size} not known to match {reference}"),
        Verdict::Differs => format!("{size} different from {reference}"),
    };
    let mut by_names: BTreeMap<_, Vec<&Member>> = BTreeMap::new();
    for host in &group.hosts {
        by_names.entry(&host.devices).or_default().push(host);
    }
    let mut text = paint(WARN, title) + "\n";
    for (devices, hosts) in by_names {
        let mut table = Table::default();
        for host in hosts {
            table.row([styled(BOLD, &host.hostname), styled(DIM, &host.file)]);
        }
        text += &table.render("  ");
        let mut table = Table::default();
        for (finding, names) in group.findings.iter().zip(devices) {
            add_rows(&mut table, finding, names);
        }
        text += &table.render("    ");
    }
    text
}

fn add_rows(table: &mut Table, finding: &Finding, names: &[String]) {
    let among = finding
        .among
        .map(|count| format!("{count} of "))
        .unwrap_or_default();
    table.row([cell(among + &text::some_of(names))]);
    let step = |difference: &fleet::Difference| Step {
        device: String::new(),
        key: difference.key.clone(),
        old: difference.found.clone(),
        new: difference.expected.clone(),
        drops_link: false,
        is_brief: false,
        queue_pairs: None,
    };
    for (key, (found, expected, _)) in
        plan::shown(&finding.differences.iter().map(step).collect::<Vec<_>>())
    {
        table.row([
            cell(format_args!("  {key}")),
            styled(WARN, found),
            styled(DIM, "instead of"),
            cell(expected),
        ]);
    }
    if !finding.unknown.is_empty() {
        table.row([styled(
            WARN,
            format_args!("  not readable: {}", text::some_of(&finding.unknown)),
        )]);
    }
    if let Some(fault) = &finding.fault {
        table.row([styled(BAD, format_args!("  {fault}"))]);
    }
    if let Some(why) = &finding.refusal {
        table.row([styled(WARN, format_args!("  not compared: {why}"))]);
    }
}
