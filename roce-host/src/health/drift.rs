//! Whether the host is as its profiles say, and no change is left half done.

use super::{Code, Exam, Finding, Node, Severity};
use crate::plan::{Request, Site};
use crate::saved::Saved;
use crate::text::some_of;
use crate::{
    Change, Device, Goal, NoteKind, Result, Selection, Step, Topology, Unfinished, settings,
};

/// The most settings that a finding lists.
const MOST_SHOWN: usize = 12;

/// A change that is in force, or getting there, and is not saved yet.
pub(super) struct OpenChange {
    pub change: Change,
    pub is_running: bool,
    /// Whether it will be undone, and never saved.
    pub is_abandoned: bool,
}

impl OpenChange {
    /// What the host will follow if it is kept.
    pub fn to_save(&self) -> Option<Saved> {
        let saved = self.change.saved.as_ref().filter(|_| !self.is_abandoned)?;
        Some(saved.after.clone())
    }
}

pub(super) fn unfinished_change(exam: &Exam) -> Option<OpenChange> {
    let host = exam.host;
    let find = |severity, change: &Change, state: &str, fix: String| {
        let message = format!("change {} {state}", change.id);
        let finding = Finding::new(
            severity,
            Code::UnfinishedChange,
            &Device::host().name,
            message,
        );
        let left = change.left.iter().map(ToString::to_string);
        let evidence = [format!("It is {}.", change.title())]
            .into_iter()
            .chain(left);
        exam.find(evidence.fold(finding, Finding::evidence).fix(fix));
    };
    let read = host
        .incomplete()
        .and_then(|all| Ok((all, host.unfinished()?)));
    let read = read.map_err(|why| crate::model::Failure::fault(why.to_string()));
    let (incomplete, unfinished) = exam.known(&Device::host().name, "the journal", read)?;
    for change in &incomplete {
        let fix = format!(
            "Remove the cause, and run `roce-host rollback {}`.",
            change.id
        );
        find(Severity::Fault, change, "is only partly undone", fix);
    }
    let is_abandoned = matches!(unfinished, Some(Unfinished::Abandoned(_)));
    let (change, is_running) = match unfinished? {
        Unfinished::Running(change) => (change, true),
        Unfinished::Pending(change, _) => {
            let fix = "Run `roce-host confirm` or `roce-host rollback`, or its undo may drop the links under a job.";
            find(Severity::Warning, &change, "is not confirmed", fix.into());
            (change, false)
        }
        Unfinished::Abandoned(change) => {
            find(
                Severity::Fault,
                &change,
                "was interrupted",
                "Run `roce-host rollback`.".into(),
            );
            (change, false)
        }
    };
    Some(OpenChange {
        change,
        is_running,
        is_abandoned,
    })
}

/// The name that a device's findings go under: a twin's and an RDMA device's is their port's.
fn owner<'a>(topology: &'a Topology, name: &'a str) -> &'a str {
    let mut devices = topology.functions().chain(&topology.rdma);
    let device = devices.find(|device| device.name == name && !device.is_virtual());
    device
        .and_then(|it| topology.port_of(it))
        .map_or(name, |port| &port.name)
}

pub(super) fn examine(
    exam: &mut Exam,
    site: &Site,
    node: &Node,
    goal: Goal,
    change: Option<&OpenChange>,
) -> Result<()> {
    let topology = exam.topology;
    let has_devices = !(topology.ports.is_empty() && topology.rdma.is_empty());
    let Some(selection) = node.present.as_ref().filter(|_| has_devices) else {
        return Ok(());
    };
    let request = Request::new(site, &mut exam.session, goal, selection, false)?.of_those_present();
    let work = request.work(&mut exam.session, false)?;
    let mut plan = work.summary();
    let has_failed = |name: &String| {
        let mut records = work.parts.iter().map(|part| &part.current);
        records.any(|record| record.device.name == *name && !record.faults.is_empty())
    };
    // What an open change has set is not saved yet, and is no drift.
    let open = change
        .filter(|_| goal.is_saved())
        .into_iter()
        .flat_map(|it| &it.change.steps);
    let is_set = |step: &Step| {
        open.clone()
            .any(|own| (&own.device, &own.key, &own.new) == (&step.device, &step.key, &step.old))
    };
    plan.steps.retain(|step| !is_set(step));

    let command = command(goal, selection);
    let severity = |name: &str| match node.spares.iter().any(|spare| spare.port.name == name) {
        true => Severity::Warning,
        false => Severity::Fault,
    };
    plan.steps
        .sort_by_cached_key(|step| owner(topology, &step.device).to_owned());
    for steps in plan
        .steps
        .chunk_by(|a, b| owner(topology, &a.device) == owner(topology, &b.device))
    {
        let name = owner(topology, &steps[0].device);
        let lines = settings::arrange(
            steps
                .iter()
                .map(|step| (&*step.key, (&step.old, &step.new))),
        );
        let message = match &lines[..] {
            [(key, (old, new))] => format!("{key} is {old}, not {new}"),
            _ => format!(
                "{} differ",
                some_of(&Vec::from_iter(lines.iter().map(|it| it.0.clone())))
            ),
        };
        let evidence = lines
            .iter()
            .take(MOST_SHOWN)
            .map(|(key, (old, new))| format!("{key} is {old}, and should be {new}."));
        let finding = evidence.fold(
            Finding::new(severity(name), Code::Drift, name, message),
            Finding::evidence,
        );
        exam.find(finding.fix(format!(
            "Run `{command}`; `--dry-run` shows whether that drops a link."
        )));
    }
    for note in &plan.notes {
        let about = if note.keys.is_empty() {
            "a part of the profile".into()
        } else {
            some_of(&note.keys)
        };
        for (name, is_barred) in note.devices.iter().map(|name| {
            (
                owner(topology, name),
                !note.keys.is_empty() && !has_failed(name),
            )
        }) {
            let unknown = |code| {
                Finding::new(
                    severity(name).min(Severity::Unknown),
                    code,
                    name,
                    format!("{about} is not known"),
                )
            };
            let finding = match note.kind {
                NoteKind::Refused => Finding::new(severity(name), Code::Drift, name, format!("{about} cannot be had"))
                    .fix("Remove that cause, or change the profile."),
                NoteKind::Unknown if exam.has_found(name, Code::NoRdmaDevice) => continue,
                NoteKind::Unknown if is_barred => unknown(Code::OutOfReach)
                    .fix("If root cannot read it either, as under lockdown, take it out of the profile or waive this."),
                NoteKind::Unknown => unknown(Code::Unreadable).fix("Look for the cause in `dmesg`."),
                NoteKind::Skipped | NoteKind::Advice => continue,
            };
            exam.find(finding.evidence(&note.message));
        }
    }
    Ok(())
}

fn command(goal: Goal, selection: &Selection) -> String {
    let command = match goal {
        Goal::Profile(profile) => format!("apply {}", profile.name()),
        Goal::Snapshot(snapshot) => format!("restore {}", snapshot.origin),
        Goal::Saved | Goal::SavedMarking => "reapply".into(),
    };
    let devices = selection.devices.iter().map(|name| format!(" -d {name}"));
    format!("roce-host {command}{}", String::from_iter(devices))
}
