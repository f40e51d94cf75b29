//! Corrects drift, unless it is deliberate or a rival keeps causing it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::journal::journal;
use crate::{ChangeKind, ChangeState, Goal, Host, Options, Result, Selection, Step, Topology};

/// A correction can drop a link, so a device gets only this many in a `PERIOD`.
const MOST_CORRECTIONS: usize = 3;
const PERIOD: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Corrections {
    /// When each device was corrected, by name.
    times: HashMap<String, Vec<Instant>>,
}

impl Corrections {
    /// Whether a device is left to its rival for now.
    pub fn is_spent(&self, name: &str, now: Instant) -> bool {
        let times = self.times.get(name).into_iter().flatten();
        times.filter(|time| now - **time < PERIOD).count() >= MOST_CORRECTIONS
    }

    /// Tells whether there was anything that may be corrected.
    pub fn correct(
        &mut self,
        host: &Host,
        drift: &[Step],
        options: &Options,
        now: Instant,
    ) -> Result<bool> {
        self.times.retain(|_, times| {
            times.retain(|time| now - *time < PERIOD);
            !times.is_empty()
        });
        let mut names: Vec<_> = drift.iter().map(|step| &step.device).collect();
        names.dedup();
        let mut held = deliberate(host, drift, 0)?;
        held.extend(names.iter().filter(|name| self.is_spent(name, now)));
        if !held.is_empty() {
            let topology = host.topology()?;
            names.retain(|name| !reaches(&topology, &Selection::of([*name]), &held));
        }
        if names.is_empty() {
            return Ok(false);
        }
        for name in &names {
            let times = self.times.entry(name.to_string()).or_default();
            times.push(now);
            tracing::warn!(
                "correcting drift on {name} ({} of at most {MOST_CORRECTIONS} times an hour)",
                times.len()
            );
        }
        let selection = if held.is_empty() {
            Selection::all()
        } else {
            Selection::of(names)
        };
        host.apply(Goal::Saved, &selection, options).and(Ok(true))
    }
}

/// A name selects more than itself: a port's RDMA devices, and the rest of its bond. The host has
/// no name to select it by, so it reaches everything.
pub fn reaches(topology: &Topology, selection: &Selection, others: &[&String]) -> bool {
    let selection = Selection {
        vfs: true,
        ..selection.clone()
    };
    selection.devices.is_empty()
        || topology.select(&selection).map_or(true, |chosen| {
            let mut devices = chosen.ports.iter().chain(&chosen.rdma);
            devices.any(|device| others.contains(&&device.name))
        })
}

/// The devices that differ from what is saved because a change with `--once` made them, counting
/// only the changes after the one numbered `since`.
pub fn deliberate<'a>(host: &Host, drift: &'a [Step], since: u64) -> Result<Vec<&'a String>> {
    let mut unexplained: Vec<_> = drift.iter().collect();
    let mut devices = Vec::new();
    let journal = journal(host);
    // A damaged file of long ago must not end all corrections.
    let changes = journal.history()?.rev().flatten();
    for change in changes.take_while(|change| change.id > since) {
        if change.state == ChangeState::Done {
            // What a reapply wrote differs now only because the profile has changed.
            let is_asked = change.kind != ChangeKind::Reapply;
            unexplained.retain(|step| {
                let is_same = |other: &&Step| other.device == step.device && other.key == step.key;
                let written = change.steps.iter().find(is_same);
                devices.extend(
                    written
                        .filter(|it| is_asked && it.new == step.old)
                        .map(|_| &step.device),
                );
                written.is_none()
            });
        }
        if unexplained.is_empty() {
            break;
        }
    }
    Ok(devices)
}
