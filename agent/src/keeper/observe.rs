//! One reading of the host, compared with what is saved and with the switches.

use std::collections::HashSet;
use std::time::Instant;

use roce_host::{Goal, Options, Plan, Result, Selection, Snapshot, Step};

use super::Keeper;
use crate::state::{self, Port, Saved, SavedVerdict};

pub const REAPPLYING: &str = "bringing back the saved settings";

impl Keeper {
    pub(super) fn observe(&mut self, options: &Options) {
        let is_changing = self.state.open_change.is_some();
        let comparison = (!is_changing).then(|| self.compare_and_correct(options));
        self.last_read = comparison.as_ref().map_or_else(Instant::now, |(_, at)| *at);

        let inspection = self.host.inspect(&Selection::all(), false);
        let inspection = self.note("reading the ports", inspection);
        self.state.ports = inspection.iter().flat_map(Port::all_of).collect();
        self.state.settings = inspection.iter().flat_map(state::host_settings).collect();

        let contested = self.corrections.contested(Instant::now());
        let saved = |covers: &dyn Fn(&String) -> bool| {
            let mut saved = match &comparison {
                Some((Some(plan), _)) => Saved::of(plan, &contested, covers),
                Some((None, _)) => Saved::default(),
                None => return Saved::changing(),
            };
            let mut left = self.state.incomplete.iter().flat_map(|change| &change.left);
            if left.any(|left| covers(&left.device)) {
                saved.verdict = SavedVerdict::Incomplete;
            }
            saved
        };
        self.state.saved = saved(&|_| true);
        for port in self.state.ports.values_mut() {
            let rdma = self.present.iter().flat_map(|p| &p.topology.rdma);
            let devices = rdma.filter(|rdma| rdma.uses(&port.device));
            let names: HashSet<_> = devices.chain([&port.device]).map(|d| &d.name).collect();
            port.saved = saved(&|name| names.contains(name));
        }
        if matches!(
            self.state.saved.verdict,
            SavedVerdict::Matches | SavedVerdict::Unsaved
        ) {
            self.problems.remove(REAPPLYING);
        }

        let checked = inspection.map_or(Ok(()), |inspection| {
            self.check_switches(inspection.snapshot)
        });
        self.note("comparing with the switch", checked);
        self.note("writing the metrics", self.write_metrics());
    }

    fn check_switches(&mut self, snapshot: Snapshot) -> Result<()> {
        let Some(fabric) = (self.state.fabric.as_ref()).filter(|_| !self.state.ports.is_empty())
        else {
            return Ok(());
        };
        for report in fabric.check(&self.host, snapshot, &Selection::all())?.ports {
            let mut ports = self.state.ports.values_mut();
            if let Some(port) = ports.find(|port| port.device.name == report.device) {
                port.switch = report;
            }
        }
        Ok(())
    }

    fn write_metrics(&self) -> Result<()> {
        let Some(file) = &self.config.metrics_file else {
            return Ok(());
        };
        let text = self.host.metrics(Goal::Saved, &Selection::all())?;
        // If this fails, so does the write, which names the file.
        let _ = file.parent().map(roce_host::machine::make_folder);
        roce_host::machine::replace_file(file, &text)
    }

    /// The last comparison with what is saved, and when it began.
    fn compare_and_correct(&mut self, options: &Options) -> (Option<Plan>, Instant) {
        let (plan, began) = self.compare();
        let drift = plan.as_ref().map_or(&[][..], |plan| &plan.steps);
        for Step {
            device,
            key,
            old,
            new,
            ..
        } in drift
            .iter()
            .filter(|step| !self.state.saved.drift.contains(step))
        {
            tracing::warn!("drift on {device}: {key} is {old}, and {new} is saved");
        }
        let may_correct =
            self.config.correct_drift && !drift.is_empty() && self.resets.retry_at.is_none();
        let outcome = (self.present.as_ref().filter(|_| may_correct)).and_then(|present| {
            (self.corrections).correct(&self.host, &present.topology, drift, options)
        });
        match outcome {
            Some(outcome) => {
                self.note(REAPPLYING, outcome);
                self.compare()
            }
            None => (plan, began),
        }
    }

    fn compare(&mut self) -> (Option<Plan>, Instant) {
        let began = Instant::now();
        let plan = self.host.diff(Goal::Saved, &Selection::all());
        (self.note("comparing with what is saved", plan), began)
    }
}
