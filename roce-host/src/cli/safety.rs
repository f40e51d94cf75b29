//! What every change shares: its options, signals, progress and verdict.

use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use clap::Args;
use serde::Serialize;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::duration::{parse_confirm, parse_duration, show_duration};
use super::output::{DIM, GOOD, PLAIN, WARN, paint, plural, progress, warn};
use super::{Context, Status, plan, relay};
use crate::{
    Error, Goal, Host, Options, Outcome, Progress, Result, Selection, Unfinished, Verify, text,
};

/// A check that hangs holds the lock.
const LONGEST_VERIFY: Duration = Duration::from_secs(600);

#[derive(Args)]
pub struct Patience {
    /// How long a link that was up may take to return
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_duration)]
    link_timeout: Duration,
}

impl Default for Patience {
    fn default() -> Self {
        Self {
            link_timeout: Options::default().link_timeout,
        }
    }
}

/// The options that every change shares.
#[derive(Args, Default)]
pub struct Safety {
    /// Show the plan and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Roll back unless `roce-host confirm` follows within this time, such as 5m
    #[arg(long, value_name = "TIME", value_parser = parse_confirm)]
    pub confirm: Option<Duration>,
    /// Roll back if this shell command fails once the change is made
    #[arg(long, value_name = "COMMAND")]
    pub verify: Option<String>,
    /// Do not bring the change back after a reboot or a driver reload
    #[arg(long)]
    pub once: bool,
    #[command(flatten)]
    pub patience: Patience,
}

#[derive(Serialize)]
struct Report<'a> {
    dry_run: bool,
    #[serde(flatten)]
    outcome: &'a Outcome,
}

impl Safety {
    /// Makes a change, or only plans it, and reports it.
    pub(super) fn change(
        &self,
        context: &Context,
        host: &Host,
        goal: Goal,
        selection: &Selection,
    ) -> Result<Status> {
        if self.dry_run {
            super::history::report_unfinished(host);
            if let Ok(Some(Unfinished::Abandoned(change))) = host.unfinished() {
                let plan = host.preview_rollback(Some(change.id))?.1.plan;
                context.out.note_put_back(&plan.steps);
                let (title, undo) = (paint(PLAIN, change.title()), plan::render(&plan));
                context.out.text(&format!(
                    "First, the undo of {title}:\n{undo}Then, planned from the host as it is now:\n"
                ))?;
            }
            let options = Options {
                once: self.once,
                ..Options::default()
            };
            return dry_run(context, &host.preview(goal, selection, &options)?, "");
        }
        let shown = OnceLock::new();
        let report = |event: Progress| {
            if let Progress::Planned(plan) = event {
                shown.get_or_init(|| plan.notes.clone());
            }
            report_progress(context, event)
        };
        let options = self.patience.options(&report)?;
        let limit = self
            .confirm
            .map_or(LONGEST_VERIFY, |within| within.min(LONGEST_VERIFY));
        let cancel = options.cancel.clone();
        let verify = (self.verify.as_ref()).map(|command| || verify(command, limit, &cancel));
        let mut outcome = host.apply(
            goal,
            selection,
            &Options {
                confirm: self.confirm,
                once: self.once,
                verify: verify.as_ref().map(|verify| verify as Verify),
                ..options
            },
        )?;
        let mut late = outcome.plan.notes.clone();
        late.retain(|note| shown.get().is_none_or(|shown| !shown.contains(note)));
        let verdict =
            plan::render_notes(&late) + &self.verdict(&outcome, matches!(goal, Goal::Saved));
        outcome.changed |= context.out.has_put_back();
        context.out.result(
            &Report {
                dry_run: false,
                outcome: &outcome,
            },
            || verdict + "\n",
        )?;
        super::history::report_incomplete(host);
        Ok(status(&outcome))
    }

    fn verdict(&self, outcome: &Outcome, is_reapply: bool) -> String {
        let done = match plan::count(&outcome.plan.steps) {
            0 if outcome.plan.has_refusals() => "Nothing else to change.".into(),
            0 => "Nothing to change.".into(),
            count => format!("{} made and verified.", plural(count, "change")),
        };
        let id = outcome.id.unwrap_or_default();
        let next = match self.confirm.filter(|_| outcome.id.is_some()) {
            Some(within) => paint(
                WARN,
                format_args!(
                    " Run `roce-host confirm` within {}, or it is undone. `roce-host rollback {id}` undoes it now.",
                    show_duration(within)
                ),
            ),
            None if outcome.saved && !is_reapply => {
                format!(" Saved; `roce-host rollback {id}` undoes it.")
            }
            None if outcome.changed && self.once => {
                format!(" Not saved; `roce-host rollback {id}` undoes it.")
            }
            None => String::new(),
        };
        paint(GOOD, done) + &next
    }
}

impl Patience {
    /// From here on a signal stops and undoes the change, instead of ending the process, and output
    /// can neither hold it up nor fail it.
    pub(super) fn options<'a>(
        &self,
        progress: &'a (dyn Fn(Progress) + Sync),
    ) -> Result<Options<'a>> {
        let cancel = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT] {
            signal_hook::flag::register(signal, cancel.clone())
                .map_err(|error| Error::io(format!("handling signals: {error}")))?;
        }
        relay::start(cancel.clone());
        let defaults = Options::default();
        let who = ["SUDO_USER", "USER"]
            .iter()
            .find_map(|name| std::env::var(name).ok())
            .unwrap_or(defaults.who.clone());
        Ok(Options {
            link_timeout: self.link_timeout,
            cancel,
            who,
            progress,
            ..defaults
        })
    }
}

/// Prints what a change, or an undo, would write.
pub(super) fn dry_run(context: &Context, outcome: &Outcome, purpose: &str) -> Result<Status> {
    let count = plural(plan::count(&outcome.plan.steps), "change");
    let verdict = paint(
        PLAIN,
        format_args!("Dry run: {count} would be made{purpose}."),
    );
    let report = Report {
        dry_run: true,
        outcome,
    };
    (context.out).result(&report, || plan::render(&outcome.plan) + &verdict + "\n")?;
    Ok(status(outcome))
}

fn status(outcome: &Outcome) -> Status {
    if outcome.plan.has_refusals() {
        Status::Found
    } else {
        Status::Fine
    }
}

pub(super) fn report_progress(context: &Context, event: Progress) {
    match event {
        Progress::Recovered(change) => warn(format_args!(
            "{} has now been undone: {}",
            change.title(),
            change.cause.as_deref().unwrap_or_default()
        )),
        Progress::Planned(plan) => drop(context.out.text(&plan::render(plan))),
        Progress::PuttingBack(plan) => {
            context.out.note_put_back(&plan.steps);
            drop(
                context
                    .out
                    .text(&format!("Putting back:\n{}", plan::render(plan))),
            );
        }
        Progress::Waiting(links, waited) if waited.as_secs() % 5 == 1 => {
            progress(paint(
                DIM,
                format_args!(
                    "waiting for the link of {} ({})",
                    text::some_of(links),
                    show_duration(waited)
                ),
            ));
        }
        Progress::Waiting(..) => {}
        Progress::Undoing(_) => progress(paint(DIM, "undoing...")),
    }
}

fn verify(command: &str, limit: Duration, cancel: &AtomicBool) -> Result<(), String> {
    let failed = |why: &dyn std::fmt::Display| format!("the --verify command {why}");
    let mut shell = Command::new("/bin/sh");
    let mut child = shell
        .args(["-c", command])
        .stdin(Stdio::null())
        .stdout(std::io::stderr())
        .spawn()
        .map_err(|error| failed(&error))?;
    let start = Instant::now();
    while start.elapsed() < limit && !cancel.load(Ordering::Relaxed) {
        match child.try_wait().map_err(|error| failed(&error))? {
            Some(status) if status.success() => return Ok(()),
            Some(status) => return Err(failed(&format_args!("failed ({status})"))),
            None => std::thread::sleep(Duration::from_millis(10)),
        }
    }
    // It may have ended just now.
    let _ = child.kill().and_then(|()| child.wait());
    Err(failed(&format_args!(
        "was stopped after {}",
        show_duration(start.elapsed())
    )))
}
