//! One reading of the host, compared with what is saved.

use std::collections::HashSet;

use super::resets::is_gap;
use super::{Comparison, Duty, PortStatus, Reconciler, SavedState};
use crate::{Device, Goal, Host, Options, Plan, Record, Scope, Selection, Step, Values};

impl Reconciler {
    pub(super) fn observe(&mut self, host: &Host, options: &Options) {
        self.last_read = self.now();
        let plan = match self.status.open_change {
            Some(_) => None,
            None => self.compare_and_correct(host, options),
        };
        self.status.saved = self.judge(plan.as_ref(), |_| true);
        if matches!(
            self.status.saved.state,
            SavedState::Matches | SavedState::Unsaved
        ) {
            self.failures.remove(&Duty::Reapply);
        }

        let inspection = self.note(Duty::ReadPorts, host.inspect(&Selection::all(), false));
        self.status.ports.clear();
        for inspection in inspection.iter() {
            for (record, facts) in inspection.each_port() {
                let (device, snapshot) = (&record.device, &inspection.snapshot);
                let rdma = self.present.iter().flat_map(|known| &known.rdma);
                let own = rdma.filter(|rdma| rdma.uses(device)).chain([device]);
                let names: HashSet<_> = own.map(|device| &device.name).collect();
                let joined = snapshot.joined(record);
                let port = PortStatus {
                    device: device.clone(),
                    rdma: snapshot
                        .rdma_of(device)
                        .map(|rdma| rdma.device.name.clone()),
                    facts: facts.clone(),
                    settings: public(&joined),
                    unsupported: joined.unsupported,
                    unreadable: joined.unreadable,
                    saved: self.judge(plan.as_ref(), |name| names.contains(name)),
                };
                self.status.ports.insert(device.pci.clone(), port);
            }
        }
        let speed = |port: &Device| self.status.ports.get(&port.pci)?.facts.speed_mbps;
        // Whatever stops this has stopped the reading too, which reports it.
        self.status.outages = host.outages(speed).unwrap_or_default();
        self.status.snapshot = inspection.map(|inspection| inspection.snapshot);
        let hosts = self
            .status
            .snapshot
            .iter()
            .flat_map(|all| all.of(Scope::Host));
        self.status.settings = hosts.flat_map(public).collect();
        self.status.readings += 1;
    }

    /// The part of a comparison that is about the devices for which `covers` holds.
    fn judge(&self, plan: Option<&Plan>, covers: impl Fn(&String) -> bool) -> Comparison {
        let steps = plan.iter().flat_map(|plan| &plan.steps);
        let drift: Vec<_> = steps.filter(|step| covers(&step.device)).cloned().collect();
        let mut left = self
            .status
            .incomplete
            .iter()
            .flat_map(|change| &change.left);
        let is_contested = |step: &Step| self.corrections.is_spent(&step.device, self.now());
        let has_gaps = |plan: &Plan| {
            let mut gaps = plan.notes.iter().filter(|note| is_gap(note));
            gaps.any(|note| note.devices.iter().any(&covers))
        };
        let state = match plan {
            _ if self.status.open_change.is_some() => SavedState::Changing,
            _ if left.any(|left| covers(&left.device)) => SavedState::Incomplete,
            _ if drift.iter().any(is_contested) => SavedState::Contested,
            _ if !drift.is_empty() => SavedState::Drifted,
            // An undo may have left something that cannot be seen now.
            _ if self.failures.contains_key(&Duty::ReadJournal) => SavedState::Unknown,
            None => SavedState::Unknown,
            Some(plan) if has_gaps(plan) => SavedState::Unknown,
            Some(plan) if plan.devices.iter().any(&covers) => SavedState::Matches,
            Some(_) => SavedState::Unsaved,
        };
        Comparison { state, drift }
    }

    fn compare_and_correct(&mut self, host: &Host, options: &Options) -> Option<Plan> {
        let plan = self.compare(host)?;
        for step in &plan.steps {
            if !self.status.saved.drift.contains(step) {
                let (device, key, old, new) = (&step.device, &step.key, &step.old, &step.new);
                tracing::warn!("drift on {device}: {key} is {old}, and {new} is saved");
            }
        }
        if !self.policy.correct_drift || plan.is_empty() || self.resets.is_unfinished() {
            return Some(plan);
        }
        let now = self.now();
        match (self.corrections).correct(host, &plan.steps, options, now) {
            Ok(false) => Some(plan),
            outcome => {
                self.note(Duty::Reapply, outcome);
                self.compare(host)
            }
        }
    }

    fn compare(&mut self, host: &Host) -> Option<Plan> {
        self.last_read = self.now();
        self.note(Duty::Compare, host.diff(Goal::Saved, &Selection::all()))
    }
}

fn public(record: &Record) -> Values {
    let pairs = record.public();
    pairs.map(|(k, v)| (k.clone(), v.clone())).collect()
}
