//! `diff`, and how a plan is shown.

use clap::Args;
use serde::Serialize;

use super::output::{BAD, BOLD, DIM, GOOD, WARN, paint, plural};
use super::source::{self, Source};
use super::table::{Table, cell, group_alike, styled};
use super::{Context, Devices, Status, history};
use crate::{Goal, Leftover, Note, NoteKind, Plan, Result, Step, Unfinished, settings, text};

#[derive(Args)]
pub struct Diff {
    /// A preset, profile, baseline or snapshot [default: what is saved]
    source: Option<String>,
    /// A second baseline or snapshot, to compare SOURCE with in place of the host
    #[arg(value_name = "SNAPSHOT", conflicts_with_all = ["set", "name"])]
    other: Option<String>,
    /// Compare with this value, whatever SOURCE says; may repeat
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// The name that the profile is saved under, as in `apply`
    #[arg(long, requires = "source")]
    name: Option<String>,
    #[command(flatten)]
    devices: Devices,
}

impl Diff {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        #[derive(Serialize)]
        struct Report<'a> {
            matches: Option<bool>,
            #[serde(skip_serializing_if = "Vec::is_empty")]
            left: Vec<Leftover>,
            #[serde(flatten)]
            plan: &'a Plan,
        }
        if let (Some(first), Some(second)) = (&self.source, &self.other) {
            return super::between::run(context, [first, second], &self.devices.selection());
        }
        let host = context.host_to_read()?;
        let mut source = self
            .source
            .as_ref()
            .map(|name| Source::find(name, Some(&host)))
            .transpose()?;
        if !self.set.is_empty() || self.name.is_some() {
            let profile = source.map(Source::into_profile).transpose()?;
            let profile = source::with_assignments(profile, &self.set)?;
            source = Some(Source::Profile(source::with_name(
                profile,
                self.name.as_deref(),
            )?));
        }
        let plan = host.diff(
            source.as_ref().map_or(Goal::Saved, Source::goal),
            &self.devices.selection(),
        )?;
        // The warning about the journal has been given.
        let left = history::left_on(&host, &self.devices.selection());
        let (is_journal_read, left) = (left.is_ok(), left.unwrap_or_default());
        let (status, verdict) = if !plan.is_empty() {
            (
                Status::Found,
                paint(
                    WARN,
                    format_args!("{}.", plural(count(&plan.steps), "difference")),
                ),
            )
        } else if plan.has_refusals() {
            (
                Status::Found,
                paint(WARN, "A part of what is wanted cannot be had."),
            )
        } else if !left.is_empty() {
            let count = plural(left.len(), "thing");
            (
                Status::Found,
                paint(WARN, format_args!("An undo has not put back {count}.")),
            )
        } else if source.is_none()
            && matches!(host.unfinished(), Ok(Some(Unfinished::Abandoned(_))))
        {
            (
                Status::Found,
                paint(WARN, "A change was neither finished nor undone."),
            )
        } else if plan.has_unknowns() || !is_journal_read {
            (
                Status::CouldNotTell,
                paint(
                    WARN,
                    "No difference was found, but not everything could be read.",
                ),
            )
        } else if plan.devices.is_empty() && source.is_none() {
            (
                Status::Fine,
                "Nothing is saved, so nothing has drifted.".into(),
            )
        } else if plan.devices.is_empty() {
            (
                Status::CouldNotTell,
                paint(WARN, "Nothing could be compared."),
            )
        } else {
            (Status::Fine, paint(GOOD, "No differences."))
        };
        let matches = (status != Status::CouldNotTell).then_some(status == Status::Fine);
        context.out.result(
            &Report {
                matches,
                left,
                plan: &plan,
            },
            || format!("{}{verdict}\n", render(&plan)),
        )?;
        Ok(status)
    }
}

pub fn render(plan: &Plan) -> String {
    render_steps(&plan.steps) + &render_notes(&plan.notes)
}

/// The old value, the new one, and a warning.
type Line = (String, String, Option<String>);

/// A device's steps that are worth showing: its bookkeeping only if there is nothing else.
pub fn shown(steps: &[Step]) -> Vec<(String, Line)> {
    let is_implied = |step: &Step| {
        let leader = settings::find(&step.key).and_then(|setting| setting.follows);
        let is_alike = |other: &Step| (&other.old, &other.new) == (&step.old, &step.new);
        steps
            .iter()
            .any(|other| Some(&*other.key) == leader && is_alike(other))
    };
    // A transient key is another netdev's setting, and no bookkeeping.
    let matters = |step: &Step| step.is_public() || settings::is_transient(&step.key);
    let any_matters = steps.iter().any(matters);
    let steps = steps
        .iter()
        .filter(|step| (matters(step) || !any_matters) && !is_implied(step));
    settings::arrange(steps.map(|step| {
        (
            step.key.as_str(),
            (
                step.old.to_string(),
                step.new.to_string(),
                link_warning(step),
            ),
        )
    }))
}

fn link_warning(step: &Step) -> Option<String> {
    let users = step
        .queue_pairs
        .map(|count| format!(" ({})", plural(count as usize, "live queue pair")));
    step.drops_link.then(|| match step.is_brief {
        true => "interrupts the interface".into(),
        false => format!("drops the link{}", users.unwrap_or_default()),
    })
}

fn by_device(steps: &[Step]) -> impl Iterator<Item = &[Step]> {
    steps.chunk_by(|a, b| a.device == b.device)
}

/// The number of lines that the steps stand for, over all devices.
pub fn count(steps: &[Step]) -> usize {
    by_device(steps).map(|steps| shown(steps).len()).sum()
}

/// Devices with the same steps are shown once.
pub fn render_steps(steps: &[Step]) -> String {
    let mut table = Table::default();
    for (names, lines) in
        group_alike(by_device(steps).map(|steps| (steps[0].device.clone(), shown(steps))))
    {
        table.row([styled(BOLD, text::some_of(&names))]);
        for (key, (old, new, warning)) in lines {
            let warning = warning.map(|warning| styled(WARN, warning));
            table.row(
                [
                    cell(format_args!("  {key}")),
                    cell(old),
                    styled(DIM, "->"),
                    styled(GOOD, new),
                ]
                .into_iter()
                .chain(warning),
            );
        }
    }
    table.render("")
}

pub fn render_notes(notes: &[Note]) -> String {
    let line = |note: &Note| {
        let label = match note.kind {
            NoteKind::Skipped => paint(DIM, "skipped:"),
            NoteKind::Unknown => paint(WARN, "not covered:"),
            NoteKind::Refused => paint(BAD, "refused:"),
            NoteKind::Advice => paint(DIM, "note:"),
        };
        format!("{label} {}\n", crate::printable(&note.to_string()))
    };
    notes.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vlan_s_mtu_is_shown_unless_it_follows_the_port_s() {
        let keys = |steps: &[(&str, u32, u32)]| {
            let step = |&(key, old, new): &(&str, u32, u32)| Step {
                device: "eth0".into(),
                key: key.into(),
                old: old.into(),
                new: new.into(),
                drops_link: false,
                is_brief: false,
                queue_pairs: None,
            };
            let lines = shown(&steps.iter().map(step).collect::<Vec<_>>());
            lines.into_iter().map(|(key, _)| key).collect::<Vec<_>>()
        };
        let vlan = ("mtu_above.eth0.100", 1400, 1500);
        assert_eq!(
            keys(&[("cable_length", 7, 30), vlan]),
            ["cable_length", vlan.0]
        );
        assert_eq!(keys(&[("mtu", 9000, 1500), vlan]), ["mtu", vlan.0]);
        assert_eq!(keys(&[("mtu", 1400, 1500), vlan]), ["mtu"]);
    }
}
