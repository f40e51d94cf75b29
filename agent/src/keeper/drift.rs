//! Corrects drift, unless it is deliberate or a rival keeps causing it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use roce_host::{ChangeState, Goal, Host, Options, Result, Selection, Step, Topology};

/// A correction can drop a link, so a device gets only this many in a `PERIOD`.
const MOST_CORRECTIONS: usize = 3;
const PERIOD: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct Corrections {
    /// When each device was corrected, by name.
    times: HashMap<String, Vec<Instant>>,
}

impl Corrections {
    /// The devices that are left to their rival for now.
    pub fn contested(&mut self, now: Instant) -> Vec<String> {
        self.times.retain(|_, times| {
            times.retain(|time| now - *time < PERIOD);
            !times.is_empty()
        });
        let spent = self.times.iter();
        let spent = spent.filter(|(_, times)| times.len() >= MOST_CORRECTIONS);
        spent.map(|(name, _)| name.clone()).collect()
    }

    /// `None` if there was nothing that may be corrected.
    pub fn correct(
        &mut self,
        host: &Host,
        topology: &Topology,
        drift: &[Step],
        options: &Options,
    ) -> Option<Result<()>> {
        let mut held = self.contested(Instant::now());
        held.extend(deliberate(host, drift));
        held.retain(|name| drift.iter().any(|step| step.device == *name));
        let mut names: Vec<_> = drift.iter().map(|step| &step.device).collect();
        names.dedup();
        // A name selects more than itself: a port's RDMA devices, and the rest of its bond.
        names.retain(|name| held.is_empty() || !reaches(topology, name, &held));
        if names.is_empty() {
            return None;
        }
        for name in &names {
            let times = self.times.entry(name.to_string()).or_default();
            times.push(Instant::now());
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
        Some(host.apply(Goal::Saved, &selection, options).map(drop))
    }
}

/// The host has no name to select it by, so it reaches everything.
fn reaches(topology: &Topology, name: &str, others: &[String]) -> bool {
    let selection = Selection {
        vfs: true,
        ..Selection::of([name])
    };
    topology.select(&selection).map_or(true, |chosen| {
        let mut devices = chosen.ports.iter().chain(&chosen.rdma);
        devices.any(|device| others.contains(&device.name))
    })
}

/// The devices that differ from what is saved because a change with `--once` made them.
fn deliberate(host: &Host, drift: &[Step]) -> Vec<String> {
    let changes = host.history().unwrap_or_default().into_iter().flatten();
    let written: HashMap<_, _> = changes
        .filter(|change| change.state == ChangeState::Done)
        .flat_map(|change| change.steps)
        .map(|step| ((step.device, step.key), step.new))
        .collect();
    let ours = drift
        .iter()
        .filter(|step| written.get(&(step.device.clone(), step.key.clone())) == Some(&step.old));
    ours.map(|step| step.device.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rival_is_left_alone_for_an_hour() {
        let start = Instant::now();
        let times = [("eth0", 3), ("eth1", 2)].map(|(name, n)| (name.into(), vec![start; n]));
        let mut corrections = Corrections {
            times: times.into(),
        };
        assert_eq!(corrections.contested(start + PERIOD / 2), ["eth0"]);
        assert!(corrections.contested(start + PERIOD).is_empty());
    }
}
