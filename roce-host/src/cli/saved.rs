//! `saved` and `forget`.

use clap::Args;
use serde_json::json;

use super::output::{BOLD, DIM, GOOD, PLAIN, paint, warn};
use super::safety::{Patience, report_progress};
use super::table::{Table, cell, group_alike, styled};
use super::{Context, Only, Status};
use crate::{Host, Progress, Result, SavedProfile, SavedValue, Selection, settings, text};

/// How much of a hash is shown to people.
const SHORT_HASH: usize = 12;

#[derive(Args)]
pub struct Saved {
    #[command(flatten)]
    only: Only,
}

impl Saved {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let host = context.host_to_read()?;
        let (profiles, values) = (
            host.saved_profiles()?,
            host.saved_values(&self.only.selection())?,
        );
        let fault = host.baked_fault()?.map(|why| why.to_string());
        fault.iter().for_each(|why| warn(format_args!("{why}")));
        let report = json!({ "profiles": profiles, "values": values, "fault": fault });
        context.out.result(&report, || match profiles.is_empty() {
            true => follows(&profiles),
            false => format!("{}\n{}", profile_table(&profiles), value_table(&values)),
        })?;
        Ok(fault.map_or(Status::Fine, |_| Status::Found))
    }
}

fn profile_table(profiles: &[SavedProfile]) -> String {
    let mut table = Table::with_header(&["PROFILE", "HASH", "DEVICES"]);
    for profile in profiles {
        let devices = match profile.devices.is_empty() {
            true => styled(DIM, "none here"),
            false => cell(text::some_of(&profile.devices)),
        };
        table.row([
            cell(&profile.name),
            cell(format_args!("{:.SHORT_HASH$}", profile.hash)),
            devices,
        ]);
    }
    table.render("")
}

fn value_table(values: &[SavedValue]) -> String {
    let lines = values.chunk_by(|a, b| a.device == b.device).map(|values| {
        let entries = values.iter().map(|it| (&*it.key, (&it.value, &it.profile)));
        (values[0].device.clone(), settings::arrange(entries))
    });
    let mut table = Table::default();
    for (names, lines) in group_alike(lines) {
        table.row([styled(BOLD, text::some_of(&names))]);
        for (key, (value, profile)) in lines {
            table.row([
                cell(format_args!("  {key}")),
                cell(value),
                styled(DIM, profile),
            ]);
        }
    }
    table.render("")
}

/// One line that says what a host follows.
pub(super) fn follows(profiles: &[SavedProfile]) -> String {
    let named = profiles
        .iter()
        .map(|it| format!("{} ({:.SHORT_HASH$})", it.name, it.hash));
    let line = match profiles {
        [] => "This host follows no profile, so nothing comes back after a reboot.".into(),
        _ => format!(
            "This host follows {}.",
            named.collect::<Vec<_>>().join(", ")
        ),
    };
    paint(PLAIN, line) + "\n"
}

#[derive(Args)]
pub struct Forget {
    /// A saved profile, as `saved` lists it, or a key [default: all]
    #[arg(value_name = "NAME|KEY")]
    words: Vec<String>,
    #[command(flatten)]
    only: Only,
}

impl Forget {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let words: Vec<_> = self.words.iter().map(String::as_str).collect();
        forget(
            context,
            &context.host()?,
            &words,
            &self.only.selection(),
            &Patience::default(),
        )
    }
}

pub(super) fn forget(
    context: &Context,
    host: &Host,
    words: &[&str],
    selection: &Selection,
    patience: &Patience,
) -> Result<Status> {
    let report = |event: Progress| report_progress(context, event);
    let id = host.forget_some(words, selection, &patience.options(&report)?)?;
    let verdict = match id {
        Some(id) => {
            paint(GOOD, "Forgotten, and no setting was changed.")
                + &format!(" `roce-host rollback {id}` saves it again.")
        }
        None => "Nothing of that is saved.".into(),
    };
    let rest = host.saved_profiles().map(|profiles| follows(&profiles));
    let report = json!({ "changed": false, "saved": id.is_some(), "id": id });
    context.out.result(&report, || {
        format!("{verdict}\n{}", rest.unwrap_or_default())
    })?;
    Ok(Status::Fine)
}
