//! The commands that change a host.

use clap::Args;
use serde_json::json;

use super::output::{GOOD, PLAIN, paint};
use super::safety::{Patience, Safety, dry_run, report_progress};
use super::source::{self, Source};
use super::switch_input::{FromSwitch, print_profile};
use super::{Context, Devices, Only, Status, history};
use crate::{Goal, Progress, Result, Selection, Timer};

#[derive(Args)]
pub struct Apply {
    /// A preset (lossless, lossy, ...) or a TOML profile; - is standard input
    #[arg(required_unless_present_any = ["set", "other_end"])]
    source: Option<String>,
    /// Set one key, whatever SOURCE says; may repeat. `roce-host profile keys` lists them
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Save the profile under this name [default: its file's name]
    #[arg(long)]
    name: Option<String>,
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
        let profile = source::with_assignments(profile, &self.set)?;
        self.safety.change(
            context,
            &host,
            (&source::with_name(profile, self.name.as_deref())?).into(),
            &self.devices.selection(),
        )
    }
}

#[derive(Args)]
pub struct Restore {
    /// A baseline, such as `original`, or a snapshot file
    #[arg(value_name = "NAME|FILE")]
    snapshot: String,
    #[command(flatten)]
    only: Only,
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
            &self.only.selection(),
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

#[derive(Args)]
pub struct Confirm {
    /// Keep only the change with this number, as `history` lists it
    id: Option<u64>,
}

impl Confirm {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let report = |event: Progress| report_progress(context, event);
        let options = Patience::default().options(&report)?;
        let confirmed = context.host()?.confirm_if(self.id, &options)?;
        let text = confirmed
            .as_ref()
            .map_or("Nothing waits for confirmation.".into(), |change| {
                format!("Confirmed {}.", change.title())
            });
        let report =
            json!({ "confirmed": confirmed.is_some(), "id": confirmed.map(|change| change.id) });
        context.out.result(&report, || paint(PLAIN, text) + "\n")?;
        Ok(Status::Fine)
    }
}

#[derive(Args)]
pub struct Rollback {
    /// Undo only the change with this number, as `history` lists it. It has to be the latest in
    /// force, or one whose undo fell short
    id: Option<u64>,
    /// Show what would be put back, and write nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    patience: Patience,
}

impl Rollback {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let host = context.host()?;
        if self.dry_run {
            let (change, outcome) = host.preview_rollback(self.id)?;
            return dry_run(
                context,
                &outcome,
                &format!(" to roll back {}", change.title()),
            );
        }
        let report = |event: Progress| {
            if !matches!(event, Progress::Undoing(_)) {
                report_progress(context, event);
            }
        };
        let change = host.rollback_if(self.id, &self.patience.options(&report)?)?;
        // In the direction of the change, so `old` is the value that is back.
        let mut undone = change.put_back.clone();
        (undone.iter_mut()).for_each(|step| std::mem::swap(&mut step.old, &mut step.new));
        let report = json!({ "changed": !undone.is_empty(), "id": change.id, "undone": undone });
        let idle = if undone.is_empty() {
            "; no setting had to be written"
        } else {
            ""
        };
        let verdict = paint(GOOD, format_args!("Rolled back {}{idle}.", change.title()));
        context.out.result(&report, || verdict + "\n")?;
        history::report_incomplete(&host);
        Ok(Status::Fine)
    }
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
