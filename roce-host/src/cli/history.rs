//! `history`, and the warnings about changes that have not come to rest.

use std::time::Duration;

use clap::Args;
use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::duration::{parse_duration, show_duration};
use super::output::{BAD, DIM, GOOD, PLAIN, WARN, paint, warn};
use super::table::{Cell, Table, cell, styled};
use super::{Context, Status, plan, window};
use crate::history::{Event, Happening, Stretch, Timeline};
use crate::{
    Change, ChangeKind, ChangeState, Error, Host, Leftover, Result, Selection, Step, Unfinished,
};

#[derive(Args)]
pub struct History {
    /// Show what this change wrote
    id: Option<u64>,
    /// Leave out the events that the agent recorded
    #[arg(long)]
    changes: bool,
    /// Only from this local time on, for 10m or as long as --for says: 03:00, '2027-01-04 03:00'
    /// or '2h ago'
    #[arg(long, value_name = "WHEN", conflicts_with = "id")]
    at: Option<String>,
    /// How long the time of --at lasts
    #[arg(long = "for", value_name = "TIME", value_parser = parse_duration, requires = "at")]
    time: Option<Duration>,
}

impl History {
    fn stretch(&self, host: &Host) -> Result<Stretch> {
        match &self.at {
            None => Ok(Stretch::ALWAYS),
            Some(_) if host.is_replayed() => Err(Error::unsupported(
                "a capture holds no history of events; leave out --at to list its changes",
            )),
            Some(at) => window::stretch(at, self.time, Timestamp::now()),
        }
    }

    /// A record that cannot be read does not keep the changes from being listed.
    fn timeline(&self, host: &Host, stretch: Stretch, changes: &[Change]) -> Timeline {
        if self.changes || self.id.is_some() {
            return Timeline::default();
        }
        let mut timeline = host.timeline(stretch).unwrap_or_else(|error| Timeline {
            unread: vec![error.to_string()],
            ..Timeline::default()
        });
        timeline.unread.iter().for_each(warn);
        timeline.events.retain(|event| match event.what {
            Happening::Changed { id, .. } => changes.iter().all(|change| change.id != id),
            _ => true,
        });
        timeline
    }

    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let host = context.host()?;
        let stretch = self.stretch(&host)?;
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
        let timeline = self.timeline(&host, stretch, &changes);
        changes.retain(|change| stretch.contains(change.time));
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
            events: &timeline.events,
            recorded: &timeline.recorded,
            unread: &timeline.unread,
        };
        context.out.result(&report, || {
            let mut table = table(&changes, &timeline.events, unfinished.as_ref());
            match &self.at {
                _ if !changes.is_empty() => {}
                None => table += "No changes yet.\n",
                Some(_) => table += "No changes then.\n",
            }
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
    events: &'a [Event],
    recorded: &'a [Stretch],
    unread: &'a [String],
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

/// An event has no number, and its words take the place of a change and its state.
fn event_row(event: &Event) -> [Cell; 4] {
    let style = match event.what {
        Happening::Stalled { .. } | Happening::LinkDown | Happening::Vanished => BAD,
        Happening::LinkFlapped { .. } | Happening::Drifted { .. } | Happening::Reset => WARN,
        _ => PLAIN,
    };
    let time = cell(format_args!("{:.0}", event.time));
    [cell("-"), time, cell("-"), styled(style, event)]
}

/// The changes stay in the order of their numbers, whatever the clock did.
fn table(changes: &[Change], events: &[Event], unfinished: Option<&Unfinished>) -> String {
    if changes.is_empty() && events.is_empty() {
        return String::new();
    }
    let mut events = events.iter().peekable();
    let mut table = Table::with_header(&["ID", "TIME", "WHO", "CHANGE", "STATE"]);
    for change in changes {
        while let Some(event) = events.next_if(|event| event.time < change.time) {
            table.row(event_row(event));
        }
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
    events.for_each(|event| table.row(event_row(event)));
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
