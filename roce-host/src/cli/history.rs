//! `history`, and the warnings about changes that have not come to rest.

use clap::Args;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::duration::show_duration;
use super::output::{BAD, DIM, GOOD, PLAIN, WARN, paint, warn};
use super::table::{Table, cell, styled};
use super::{Context, Status, plan};
use crate::{
    Change, ChangeKind, ChangeState, Error, Host, Leftover, Result, Selection, Step, Unfinished,
};

#[derive(Args)]
pub struct History {
    /// Show what this change wrote
    id: Option<u64>,
}

impl History {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let host = context.host()?;
        let (mut changes, mut damaged) = (Vec::new(), Vec::new());
        for entry in host.history()? {
            match entry {
                Ok(change) => changes.push(change),
                Err(error) => damaged.push(error.to_string()),
            }
        }
        damaged.iter().for_each(warn);
        if let Some(id) = self.id {
            changes.retain(|change| change.id == id);
            if changes.is_empty() {
                return Err(Error::invalid(format!("the history has no change {id}")));
            }
        }
        let unfinished = host.unfinished().unwrap_or_default();
        let baselines = host.baselines()?;
        let pending = match &unfinished {
            Some(Unfinished::Pending(change, left)) => {
                json!({ "id": change.id, "seconds_left": left.as_secs() })
            }
            _ => json!(null),
        };
        let report = Report {
            changes: changes.iter().map(Summary::of).collect(),
            pending,
            baselines: &baselines,
            damaged: &damaged,
        };
        context.out.result(&report, || {
            let table = if changes.is_empty() {
                "No changes yet.\n".into()
            } else {
                table(&changes, unfinished.as_ref())
            };
            match self.id {
                Some(_) => table + &details(&changes[0]),
                None if baselines.is_empty() => table,
                None => format!("{table}Baselines: {}\n", paint(PLAIN, baselines.join(", "))),
            }
        })?;
        Ok(if damaged.is_empty() {
            Status::Fine
        } else {
            Status::CouldNotTell
        })
    }
}

#[derive(Serialize)]
struct Report<'a> {
    changes: Vec<Summary<'a>>,
    pending: serde_json::Value,
    baselines: &'a [String],
    damaged: &'a [String],
}

/// A change, without what only its undo needs.
#[derive(Serialize)]
struct Summary<'a> {
    id: u64,
    time: Timestamp,
    kind: ChangeKind,
    source: &'a str,
    who: &'a str,
    state: ChangeState,
    cause: Option<&'a str>,
    steps: &'a [Step],
    put_back: &'a [Step],
    left: &'a [Leftover],
}

impl<'a> Summary<'a> {
    fn of(change: &'a Change) -> Self {
        Self {
            id: change.id,
            time: change.time,
            kind: change.kind,
            source: &change.source,
            who: &change.who,
            state: change.state,
            cause: change.cause.as_deref(),
            steps: &change.steps,
            put_back: &change.put_back,
            left: &change.left,
        }
    }
}

fn details(change: &Change) -> String {
    let mut text = plan::render_steps(&change.steps);
    if !change.put_back.is_empty() {
        text += &format!("Put back:\n{}", plan::render_steps(&change.put_back));
    }
    text.extend(change.left.iter().map(|left| paint(BAD, left) + "\n"));
    text
}

fn table(changes: &[Change], unfinished: Option<&Unfinished>) -> String {
    let mut table = Table::with_header(&["ID", "TIME", "WHO", "CHANGE", "STATE"]);
    for change in changes {
        let cause = change.cause.as_deref().unwrap_or_default();
        let state = match (change.state, unfinished) {
            (ChangeState::Done, _) => styled(GOOD, "done"),
            (ChangeState::Undone, _) => styled(DIM, format_args!("undone: {cause}")),
            (ChangeState::Incomplete, _) => styled(BAD, format_args!("not fully undone: {cause}")),
            (ChangeState::Superseded, _) => styled(
                DIM,
                format_args!("undone but for what was taken over or given up: {cause}"),
            ),
            (_, Some(Unfinished::Pending(_, left))) => styled(
                WARN,
                format_args!("unconfirmed, {} left", show_duration(*left)),
            ),
            (_, Some(Unfinished::Running(_))) => styled(WARN, "running"),
            (ChangeState::Pending, _) => styled(BAD, "not confirmed in time"),
            _ => styled(BAD, "interrupted"),
        };
        table.row([
            cell(change.id),
            cell(change.time),
            cell(&change.who),
            cell(change.description()),
            state,
        ]);
    }
    table.render("")
}

/// What undos have left on the selected devices.
pub fn left_on(host: &Host, selection: &Selection) -> Result<Vec<Leftover>> {
    let changes = host.incomplete()?;
    let mut left: Vec<_> = changes.into_iter().flat_map(|change| change.left).collect();
    if !left.is_empty()
        && !selection.devices.is_empty()
        && let Ok(chosen) = host.topology().and_then(|all| all.select(selection))
    {
        let devices = || chosen.ports.iter().chain(&chosen.rdma);
        left.retain(|left| devices().any(|device| device.name == left.device));
    }
    Ok(left)
}

pub fn report_incomplete(host: &Host) {
    for change in host.incomplete().unwrap_or_default() {
        let left: String = change
            .left
            .iter()
            .map(|left| format!("\n  {left}"))
            .collect();
        warn(format_args!(
            "{} was not fully undone; `roce-host rollback {}` tries again{left}",
            change.title(),
            change.id
        ));
    }
}

pub fn report_unfinished(host: &Host) {
    report_incomplete(host);
    match host.unfinished() {
        Ok(None) => {}
        Ok(Some(Unfinished::Running(change))) => {
            warn(format_args!("{} is running", change.title()))
        }
        Ok(Some(Unfinished::Pending(change, left))) => {
            warn(format_args!(
                "{} is undone in {} unless you run `roce-host confirm`",
                change.title(),
                show_duration(left)
            ));
        }
        Ok(Some(Unfinished::Abandoned(change))) => {
            let what = if change.state == ChangeState::Pending {
                "was not confirmed"
            } else {
                "was interrupted"
            };
            warn(format_args!(
                "{} {what}; `roce-host rollback`, or the next change, undoes it",
                change.title()
            ));
        }
        Err(error) => warn(error),
    }
}
