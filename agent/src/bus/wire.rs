//! The library's values, as D-Bus types.

use std::collections::BTreeMap;

use roce_host::check::PortReport;
use roce_host::health::{Finding, Health};
use roce_host::{Kind, NoteKind, Plan, SavedProfile, Step, Value, Values, settings};
use zbus::Variant;

pub type Settings = BTreeMap<String, Variant<'static>>;
/// Device, key, present value, wanted value, and whether writing it drops the link.
pub type Steps = Vec<(String, String, String, String, bool)>;
/// Name, hash, and the devices that it says something of.
pub type Profiles = Vec<(String, String, Vec<String>)>;
/// Kind and message.
pub type Notes = Vec<(String, String)>;
/// Device, level, code, message, the fix on the host, and the fix on the switch.
pub type Findings = Vec<(String, String, String, String, String, String)>;

/// Device, severity, code, message, evidence and fix.
pub type HealthFindings = Vec<(String, String, String, String, Vec<String>, Vec<String>)>;

/// A D-Bus string cannot hold a NUL, and a file or a switch can.
pub fn text(value: impl ToString) -> String {
    value.to_string().replace('\0', "\u{fffd}")
}

/// The word that `--json` has for a verdict, a level or a kind.
pub fn word(value: impl serde::Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().into()
}

pub fn settings(values: &Values) -> Settings {
    let pair = |(key, value): (&String, &Value)| (key.clone(), variant(key, value));
    values.iter().map(pair).collect()
}

fn variant(key: &str, value: &Value) -> Variant<'static> {
    // An empty list does not show what it would hold.
    let holds_numbers = || {
        settings::find(key)
            .is_some_and(|s| matches!(s.kind, Kind::Priorities | Kind::Eight(Kind::Int(..))))
    };
    match value {
        Value::Int(number) => (*number).into(),
        Value::Bool(on) => (*on).into(),
        Value::List(_) if holds_numbers() => value.ints().collect::<Vec<_>>().into(),
        Value::List(items) => items.iter().map(text).collect::<Vec<_>>().into(),
        Value::Text(_) | Value::Unset => text(value).into(),
    }
}

pub fn profiles(profiles: &[SavedProfile]) -> Profiles {
    let row = |it: &SavedProfile| {
        (
            text(&it.name),
            text(&it.hash),
            it.devices.iter().map(text).collect(),
        )
    };
    profiles.iter().map(row).collect()
}

pub fn steps(steps: &[Step]) -> Steps {
    let row = |step: &Step| {
        let (old, new) = (text(&step.old), text(&step.new));
        (
            text(&step.device),
            text(&step.key),
            old,
            new,
            step.drops_link,
        )
    };
    steps.iter().map(row).collect()
}

pub fn notes(plan: &Plan) -> Notes {
    let notes = plan.notes.iter().map(|note| (word(note.kind), text(note)));
    // A step has no place for this.
    let users = plan.steps.iter().filter_map(|step| {
        let message = format!(
            "{}: live queue pairs on its link: {}",
            step.device, step.queue_pairs?
        );
        Some((word(NoteKind::Advice), text(message)))
    });
    notes.chain(users).collect()
}

/// What could not be compared comes last, at the level `unchecked`.
pub fn findings(report: &PortReport) -> Findings {
    let device = || text(&report.device);
    let fix = |fix: &Option<String>| fix.as_ref().map(text).unwrap_or_default();
    let found = report.findings.iter().map(|finding| {
        let (level, code) = (word(finding.level), finding.code.into());
        let (here, there) = (fix(&finding.host_fix), fix(&finding.other_end_fix));
        (device(), level, code, text(&finding.message), here, there)
    });
    let unchecked = report.unchecked.iter().map(|gap| {
        let message = text(format_args!("{}: {}", gap.what.join(", "), gap.settle));
        let none = String::new;
        (
            device(),
            "unchecked".into(),
            none(),
            message,
            none(),
            none(),
        )
    });
    found.chain(unchecked).collect()
}

pub fn health(health: &Health) -> HealthFindings {
    let lines = |lines: &[String]| lines.iter().map(text).collect();
    let row = |it: &Finding| {
        (
            text(&it.device),
            it.label(),
            text(it.code),
            text(&it.message),
            lines(&it.evidence),
            lines(&it.fix),
        )
    };
    health.findings.iter().map(row).collect()
}
