//! The commands that change a host.

use clap::Args;
use serde_json::json;

use super::output::{GOOD, PLAIN, paint};
use super::safety::{Patience, Safety, report_progress};
use super::source::{self, Source};
use super::switch_input::{FromSwitch, print_profile};
use super::{Context, Devices, Status, plan};
use crate::{Goal, Progress, Result, Selection, Timer};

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
    /// Refuse unless this is the change that would be undone, not counting later ones that only lack a link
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
