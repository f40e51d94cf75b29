//! A host's conformance and counters in Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::counters::Totals;
use crate::counters::catalog::{self, ALGORITHM};
use crate::health::{Health, Verdict};
use crate::{Goal, Host, NoteKind, Plan, Result, SavedProfile, Selection, Unfinished};

impl Host {
    /// Prometheus text for node_exporter's textfile collector: conformance to `goal`, drift from
    /// what is saved, any unfinished change, and the counters. Pass [`Goal::Saved`] if the host has
    /// no profile of its own. A part that cannot be read is left out, and `roce_host_readable` is 0.
    pub fn metrics<'g>(&self, goal: impl Into<Goal<'g>>, selection: &Selection) -> Result<String> {
        let goal = goal.into();
        let devices = self.topology()?.select(selection)?;
        let mut page = Page::default();
        let labels = [
            ("version", env!("CARGO_PKG_VERSION")),
            (
                "simulated",
                if self.is_simulated() { "true" } else { "false" },
            ),
        ];
        page.gauge("info", "The release that wrote these metrics", &labels, 1.0);
        let now = crate::snapshot::now(self.machine()).as_second() as f64;
        page.gauge(
            "timestamp_seconds",
            "When these metrics were read",
            &[],
            now,
        );

        let incomplete = self.incomplete().map(|changes| !changes.is_empty());
        page.profiles(self.saved_profiles().ok());
        let drift = self.diff(Goal::Saved, selection).ok();
        page.drift(drift.as_ref());
        page.conformance(
            match goal {
                Goal::Saved => drift,
                goal => self.diff(goal, selection).ok(),
            },
            matches!(incomplete, Ok(true)),
        );
        page.change(self.unfinished(), incomplete);
        page.health(self.checkup(goal, selection).ok());

        let counters = self.counters(selection).map(|reading| reading.devices);
        let counters = counters.unwrap_or_default();
        let is_read = |totals: &Totals| !totals.counters.is_empty();
        page.readable(
            "counters",
            !counters.is_empty() && counters.iter().all(is_read),
        );
        counters.iter().for_each(|totals| page.counters(totals));
        for port in &devices.ports {
            let labels = [
                ("device", &*port.name),
                (
                    "rdma_device",
                    devices.rdma_of(port).map_or("", |rdma| &rdma.name),
                ),
                ("pci", &port.pci),
                ("model", &port.model),
                ("firmware", port.firmware.as_deref().unwrap_or_default()),
            ];
            page.gauge("port_info", "A port and its card", &labels, 1.0);
        }
        Ok(page.render())
    }
}

type Labels<'a> = [(&'static str, &'a str)];

#[derive(Debug, Default)]
struct Page(BTreeMap<String, Family>);

#[derive(Debug)]
struct Family {
    help: &'static str,
    kind: MetricType,
    samples: Vec<(Vec<(&'static str, String)>, f64)>,
}

impl Page {
    fn add(
        &mut self,
        kind: MetricType,
        name: &str,
        help: &'static str,
        labels: &Labels,
        value: f64,
    ) {
        let family = self.0.entry(format!("roce_host_{name}")).or_insert(Family {
            help,
            kind,
            samples: Vec::new(),
        });
        let labels = labels
            .iter()
            .map(|&(name, text)| (name, crate::printable(text)));
        family.samples.push((labels.collect(), value));
    }

    fn gauge(&mut self, name: &str, help: &'static str, labels: &Labels, value: impl Into<f64>) {
        self.add(MetricType::Gauge, name, help, labels, value.into());
    }

    fn readable(&mut self, part: &str, is_readable: bool) {
        let help = "Whether this part of the metrics could be read";
        self.gauge("readable", help, &[("part", part)], is_readable);
    }

    fn profiles(&mut self, profiles: Option<Vec<SavedProfile>>) {
        self.readable("profiles", profiles.is_some());
        let Some(profiles) = profiles else { return };
        let is_managed = profiles.iter().any(|profile| !profile.devices.is_empty());
        self.gauge(
            "managed",
            "Whether a saved profile covers any device",
            &[],
            is_managed,
        );
        for SavedProfile { name, hash, .. } in &profiles {
            let help = "A profile that the host follows, with the SHA-256 of its text";
            self.gauge("profile_info", help, &[("name", name), ("hash", hash)], 1.0);
        }
    }

    fn drift(&mut self, plan: Option<&Plan>) {
        self.readable("drift", plan.is_some_and(|plan| !plan.has_unknowns()));
        let Some(plan) = plan else { return };
        let refused = plan
            .notes
            .iter()
            .filter(|note| note.kind == NoteKind::Refused);
        let help = "Parts of the saved profiles that the host cannot be given";
        self.gauge("refused_parts", help, &[], refused.count() as f64);
        let mut counts: BTreeMap<&str, u32> =
            plan.devices.iter().map(|name| (&**name, 0)).collect();
        for step in &plan.steps {
            *counts.entry(&step.device).or_default() += 1;
        }
        for (device, count) in counts {
            let help = "Settings that differ from what is saved";
            self.gauge("drifted_settings", help, &[("device", device)], count);
        }
    }

    /// With nothing to compare, or no difference among only some settings, there is no verdict.
    fn conformance(&mut self, plan: Option<Plan>, is_incomplete: bool) {
        let differs = |plan: &Plan| !plan.is_empty() || plan.has_refusals();
        let plan = plan.filter(|plan| differs(plan) || !plan.has_unknowns());
        self.readable("conformance", plan.is_some());
        if let Some(plan) = plan.filter(|plan| differs(plan) || !plan.devices.is_empty()) {
            let help = "Whether every setting is as the profile, or else the saved state, says";
            self.gauge("conforms", help, &[], !differs(&plan) && !is_incomplete);
        }
    }

    fn change(&mut self, unfinished: Result<Option<Unfinished>>, is_incomplete: Result<bool>) {
        self.readable("journal", unfinished.is_ok() && is_incomplete.is_ok());
        let (Ok(unfinished), Ok(is_incomplete)) = (unfinished, is_incomplete) else {
            return;
        };
        let help = "Whether an undo fell short, and what it left is still not resolved";
        self.gauge("undo_incomplete", help, &[], is_incomplete);
        let is_pending = matches!(unfinished, Some(Unfinished::Pending(..)));
        let help = "Whether a change waits for confirmation";
        self.gauge("confirmation_pending", help, &[], is_pending);
        let is_abandoned = matches!(unfinished, Some(Unfinished::Abandoned(_)));
        let help = "Whether a change was interrupted or ran out of time, and is not yet undone";
        self.gauge("change_abandoned", help, &[], is_abandoned);
        if let Some(Unfinished::Pending(_, left)) = unfinished {
            let help = "Time until the unconfirmed change is undone";
            self.gauge("confirmation_left_seconds", help, &[], left.as_secs_f64());
        }
    }

    /// Where the verdict is unknown, there is none.
    fn health(&mut self, health: Option<Health>) {
        let verdict = health.as_ref().map_or(Verdict::Unknown, Health::verdict);
        self.readable("health", verdict != Verdict::Unknown);
        if verdict != Verdict::Unknown {
            self.gauge(
                "fit",
                "Whether the node is fit for jobs",
                &[],
                verdict != Verdict::Unfit,
            );
        }
        let mut counts = BTreeMap::<_, u32>::new();
        for finding in health.iter().flat_map(|health| &health.findings) {
            *counts
                .entry((&finding.device, finding.code, finding.label()))
                .or_default() += 1;
        }
        for ((device, code, severity), count) in counts {
            let labels = [
                ("device", &**device),
                ("code", code.word()),
                ("severity", &severity),
            ];
            self.gauge("health_findings", "What `health` finds", &labels, count);
        }
    }

    fn counters(&mut self, totals: &Totals) {
        for (key, &value) in &totals.counters {
            let mut labels = vec![("device", &*totals.device.name)];
            let mut value = value as f64;
            let of_algorithm = key
                .strip_prefix(ALGORITHM)
                .and_then(|rest| rest.split_once('.'));
            let (name, help) = if let Some((slot, counter)) = of_algorithm {
                labels.extend([("slot", slot), ("counter", counter)]);
                let help = "A congestion-control algorithm's counter, as firmware names it";
                ("cc_events".to_owned(), help)
            } else if let Some(counter) = catalog::find(key) {
                labels.extend(key.split_once('.').map(|(_, lane)| ("priority", lane)));
                let name = match counter.name.strip_suffix("_us") {
                    Some(stem) => {
                        value /= 1e6;
                        format!("{stem}_seconds")
                    }
                    None => counter.name.to_owned(),
                };
                (name, counter.help)
            } else {
                continue;
            };
            self.add(MetricType::Counter, &name, help, &labels, value);
        }
    }

    fn render(self) -> String {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(self));
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry).expect("a string takes any text");
        text
    }
}

impl Collector for Page {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        for (name, family) in &self.0 {
            let mut metric = encoder.encode_descriptor(name, family.help, None, family.kind)?;
            for (labels, value) in &family.samples {
                let mut sample = metric.encode_family(labels)?;
                match family.kind {
                    MetricType::Counter => {
                        sample.encode_counter::<Vec<(&str, &str)>, _, f64>(value, None)
                    }
                    _ => sample.encode_gauge(value),
                }?;
            }
        }
        Ok(())
    }
}
