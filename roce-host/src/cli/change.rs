//! The commands that change a host.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use clap::Args;
use jiff::SignedDuration;
use serde_json::json;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};

use super::output::{DIM, GOOD, PLAIN, WARN, paint, plural, progress, warn};
use super::source::{self, Source};
use super::switch_input::{FromSwitch, print_profile};
use super::{Context, Devices, Status, plan};
use crate::{Error, Goal, Host, Options, Outcome, Progress, Result, Selection, Timer, text};

/// A check that hangs holds the lock, and with it the rollback.
const LONGEST_VERIFY: Duration = Duration::from_secs(600);

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let duration = text
        .parse::<SignedDuration>()
        .ok()
        .filter(SignedDuration::is_positive);
    duration
        .map(SignedDuration::unsigned_abs)
        .ok_or_else(|| "expected a time with its unit, such as 30s or 5m".into())
}

pub fn show_duration(duration: Duration) -> String {
    format!(
        "{:#}",
        SignedDuration::from_secs(duration.as_secs_f64().round() as i64)
    )
}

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
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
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

#[derive(Args)]
pub struct Apply {
    /// A preset (lossless, lossy, ...) or a TOML profile; - is standard input
    #[arg(required_unless_present_any = ["set", "other_end"])]
    source: Option<String>,
    /// Set one key, whatever SOURCE says; may repeat. `roce-host profile keys` lists them
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    devices: Devices,
    #[command(flatten)]
    safety: Safety,
    #[command(flatten)]
    switch: FromSwitch,
}

impl Apply {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let host = context.host()?;
        let profile = match self
            .switch
            .derive(&host, &self.devices.selection(), &self.set)?
        {
            Some(derived) if self.switch.print_profile => {
                return print_profile(&derived, context).map(|()| Status::Fine);
            }
            Some(derived) => Some(derived.profile()?),
            None => self
                .source
                .as_ref()
                .map(|name| Source::find(name, Some(&host))?.into_profile())
                .transpose()?,
        };
        self.safety.change(
            context,
            &host,
            (&source::with_assignments(profile, &self.set)?).into(),
            &self.devices.selection(),
        )
    }
}

#[derive(Args)]
pub struct Restore {
    /// A baseline, such as `original`, or a snapshot file
    #[arg(value_name = "NAME|FILE")]
    snapshot: String,
    /// Restore only this device; may repeat [default: all that the snapshot has]
    #[arg(
        short = 'd',
        long = "device",
        value_name = "DEV",
        value_delimiter = ','
    )]
    devices: Vec<String>,
    #[command(flatten)]
    safety: Safety,
}

impl Restore {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let host = context.host()?;
        self.safety.change(
            context,
            &host,
            (&source::snapshot(&self.snapshot, &host)?).into(),
            &Selection::of(&self.devices),
        )
    }
}

#[derive(Args)]
pub struct Reapply {
    /// Show the plan and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    patience: Patience,
}

impl Reapply {
    pub(super) fn run(self, context: &Context) -> Result<Status> {
        Safety {
            dry_run: self.dry_run,
            patience: self.patience,
            ..Safety::default()
        }
        .change(context, &context.host()?, Goal::Saved, &Selection::all())
    }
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
            let options = Options {
                once: self.once,
                ..Options::default()
            };
            let Outcome { plan, saved, .. } = host.preview(goal, selection, &options)?;
            let report = json!({ "changed": !plan.is_empty(), "saved": saved, "dry_run": true, "devices": plan.devices, "steps": plan.steps, "notes": plan.notes });
            let verdict = format!(
                "Dry run: {} would be made.\n",
                plural(plan::count(&plan.steps), "change")
            );
            context
                .out
                .result(&report, || plan::render(&plan) + &verdict)?;
            return Ok(Status::Fine);
        }
        let report = |event: Progress| report_progress(context, event);
        let options = self.patience.options(&report)?;
        let limit = self
            .confirm
            .map_or(LONGEST_VERIFY, |within| within.min(LONGEST_VERIFY));
        let cancel = options.cancel.clone();
        let verify = || {
            self.verify
                .as_ref()
                .map_or(Ok(()), |command| verify(command, limit, &cancel))
        };
        let outcome = host.apply(
            goal,
            selection,
            &Options {
                confirm: self.confirm,
                once: self.once,
                verify: Some(&verify),
                ..options
            },
        )?;
        // The change stands whether or not anyone is still listening.
        let _ = context
            .out
            .result(&outcome, || self.verdict(&outcome) + "\n");
        Ok(if outcome.plan.has_refusals() {
            Status::Found
        } else {
            Status::Fine
        })
    }

    fn verdict(&self, outcome: &Outcome) -> String {
        let done = match plan::count(&outcome.plan.steps) {
            0 => "Nothing to change.".into(),
            count => format!("{} made and verified.", plural(count, "change")),
        };
        let next = match self.confirm.filter(|_| outcome.id.is_some()) {
            Some(within) => paint(
                WARN,
                format_args!(
                    " Run `roce-host confirm` within {}, or it is undone.",
                    show_duration(within)
                ),
            ),
            None if outcome.saved => " Saved; `roce-host rollback` undoes it.".into(),
            None if outcome.changed && self.once => {
                " Not saved; `roce-host rollback` undoes it.".into()
            }
            None => String::new(),
        };
        paint(GOOD, done) + &next
    }
}

impl Patience {
    /// From here on a signal stops and undoes the change, instead of ending the process.
    pub(super) fn options<'a>(&self, progress: &'a dyn Fn(Progress)) -> Result<Options<'a>> {
        let cancel = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT] {
            signal_hook::flag::register(signal, cancel.clone())
                .map_err(|error| Error::Io(format!("handling signals: {error}")))?;
        }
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

pub(super) fn report_progress(context: &Context, event: Progress) {
    match event {
        Progress::Recovered(change) => warn(format_args!(
            "{} has now been undone: {}",
            change.title(),
            change.cause.as_deref().unwrap_or_default()
        )),
        Progress::Planned(plan) => drop(context.out.text(&plan::render(plan))),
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

pub(super) fn confirm(context: &Context) -> Result<Status> {
    let confirmed = context
        .host()?
        .confirm(&Patience::default().options(&|event| report_progress(context, event))?)?;
    let text = confirmed
        .as_ref()
        .map_or("Nothing waits for confirmation.".into(), |change| {
            format!("Confirmed {}.", change.title())
        });
    let report =
        json!({ "confirmed": confirmed.is_some(), "id": confirmed.map(|change| change.id) });
    let _ = context.out.result(&report, || paint(PLAIN, text) + "\n");
    Ok(Status::Fine)
}

#[derive(Args)]
pub struct Rollback {
    /// Refuse unless this is the change that would be undone
    id: Option<u64>,
    #[command(flatten)]
    patience: Patience,
}

pub(super) fn rollback(args: &Rollback, context: &Context) -> Result<Status> {
    let report = |event: Progress| {
        if !matches!(event, Progress::Undoing(_)) {
            report_progress(context, event);
        }
    };
    let options = args.patience.options(&report)?;
    let change = context.host()?.rollback_if(args.id, &options)?;
    let undone =
        json!({ "changed": !change.steps.is_empty(), "id": change.id, "undone": change.steps });
    let verdict = paint(GOOD, format_args!("Rolled back {}.", change.title()));
    let _ = context.out.result(&undone, || {
        format!("{}{verdict}\n", plan::render_steps(&change.steps, true))
    });
    Ok(Status::Fine)
}

pub(super) fn timer(id: u64, context: &Context) -> Result<Status> {
    let host = context.host()?;
    // Fails only where systemd has already given it a session.
    let _ = nix::unistd::setsid();
    context.out.raw(&format!("{}\n", Timer::READY))?;
    if let Some(change) = host.guard(id)? {
        report_progress(context, Progress::Recovered(&change));
    }
    Ok(Status::Fine)
}

#[derive(Args)]
pub struct Unlock {
    /// The port. Make sure first that no other tool is still using its card
    #[arg(short = 'd', long = "device", value_name = "DEV")]
    device: String,
}

impl Unlock {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let host = context.host()?;
        let mut freed = Vec::new();
        // A simulated host's registers are reached without semaphores.
        for port in host
            .topology()?
            .named(&self.device)?
            .into_iter()
            .filter(|_| !host.is_simulated())
        {
            let held = mlxreg_sys::clear_semaphores(&port.pci)
                .map_err(|cause| Error::Io(format!("{}: {cause}", port.pci)))?;
            freed.extend(
                held.iter()
                    .map(|semaphore| format!("{}: {semaphore}", port.pci)),
            );
        }
        let text = || {
            if freed.is_empty() {
                "No semaphore was held.\n".into()
            } else {
                freed
                    .iter()
                    .map(|name| format!("Freed {name}.\n"))
                    .collect()
            }
        };
        context.out.result(&json!({ "freed": freed }), text)?;
        Ok(Status::Fine)
    }
}
