//! `counters`.

use std::collections::BTreeMap;

use clap::Args;

use super::output::{BOLD, DIM, WARN, paint};
use super::table::{Table, cell, styled};
use super::window::{At, Window};
use super::{Context, Devices, Status};
use crate::counters::{Interval, catalog, units};
use crate::{Device, Result};

#[derive(Args)]
#[command(after_help = "Without a time, a file or a command, it prints the totals.")]
pub struct Counters {
    /// Also list the counters that are zero or did not move
    #[arg(short, long)]
    all: bool,
    #[command(flatten)]
    devices: Devices,
    #[command(flatten)]
    window: Window,
    #[command(flatten)]
    at: At,
}

impl Counters {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let (host, selection) = (context.host_to_read()?, self.devices.selection());
        let is_complete = if let Some(recorded) = self.at.read(&self.window, &host, &selection)? {
            let moved = recorded.past.moved();
            recorded.print(context, &moved, || self.moved(&moved))?;
            recorded.past.coverage.gaps.is_empty()
        } else if self.window.is_given() {
            let observed = self.window.observe(&host, &selection, context)?;
            let moved = &observed.moved;
            context.out.result(moved, || self.moved(moved))?;
            !observed.command_failed && moved.devices.iter().all(|device| !device.moved.is_empty())
        } else {
            let reading = self.window.read(&host, &selection)?;
            context.out.result(&reading, || {
                let devices = reading.devices.iter();
                devices
                    .map(|totals| {
                        self.device(&totals.device, &totals.counters, None, &totals.unreadable)
                    })
                    .collect()
            })?;
            reading
                .devices
                .iter()
                .all(|totals| !totals.counters.is_empty())
        };
        Ok(if is_complete {
            Status::Fine
        } else {
            Status::CouldNotTell
        })
    }

    fn moved(&self, moved: &Interval) -> String {
        let devices = (moved.devices.iter())
            .map(|one| self.device(&one.device, &one.moved, Some(one.seconds), &one.gaps()));
        format!("In {:.1} s:\n", moved.seconds) + &devices.collect::<String>()
    }

    fn device(
        &self,
        device: &Device,
        values: &BTreeMap<String, u64>,
        seconds: Option<f64>,
        notes: &[String],
    ) -> String {
        let mut shown = catalog::in_order(values);
        let known = shown.len();
        shown.retain(|&(_, value)| self.all || value > 0);
        let width = shown
            .iter()
            .map(|(_, value)| value.to_string().len())
            .max()
            .unwrap_or(0);
        let mut table = Table::default();
        for &(key, value) in &shown {
            let comment = match seconds {
                Some(seconds) => cell(units::rate(key, value as f64 / seconds)),
                None => styled(DIM, catalog::find(key).map_or("", |counter| counter.help)),
            };
            table.row([cell(key), cell(format_args!("{value:>width$}")), comment]);
        }
        let which = if shown.is_empty() { "all" } else { "the other" };
        let state = if seconds.is_some() {
            "did not move"
        } else {
            "are 0"
        };
        if known > shown.len() {
            table.row([styled(
                DIM,
                format_args!("{which} {} counters {state}", known - shown.len()),
            )]);
        }
        for note in notes {
            table.row([styled(WARN, note)]);
        }
        format!("{}\n{}", paint(BOLD, &device.name), table.render("  "))
    }
}
