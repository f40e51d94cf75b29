//! The evidence about one switch port, and what it shows by itself.

use roce_switch::counters::{Count, Counter, PortCounters};

use super::{Finding, PortDiagnosis, Verdict, classification, congestion, loss, stall};
use crate::check::{USUAL_PRIORITY, shell_word};

/// Fewer packets or frames than this are chatter.
const MANY: u64 = 1000;

/// The other end of a cable, which may not have been given.
#[derive(Clone, Copy)]
pub struct Switch<'a> {
    counters: Option<&'a PortCounters>,
    priority: u8,
}

impl<'a> Switch<'a> {
    pub fn new(counters: Option<&'a PortCounters>, priority: u8) -> Self {
        Self { counters, priority }
    }

    pub fn is_given(self) -> bool {
        self.counters.is_some()
    }

    /// The port, as a word of a command.
    pub fn port(self) -> String {
        let name = self.counters.and_then(|counters| counters.port.as_deref());
        name.map_or("PORT".into(), shell_word)
    }

    /// The command that shows one of the port's views.
    pub fn show(self, view: &str) -> String {
        format!("on the switch: nv show interface {} {view}", self.port())
    }

    fn count(self, counter: Counter) -> Option<Count> {
        let counts = &self.counters?.counts;
        let by_priority = match counter {
            Counter::RxPause(None) => Counter::RxPause(Some(self.priority)),
            Counter::TxPause(None) => Counter::TxPause(Some(self.priority)),
            other => other,
        };
        counts.get(&counter).or(counts.get(&by_priority)).copied()
    }

    /// The rise between two readings, or the total of a single one.
    pub fn amount(self, counter: Counter) -> Option<u64> {
        self.count(counter)
            .map(|count| count.rise.unwrap_or(count.total))
    }

    pub fn quote(self, counter: Counter) -> Option<String> {
        let what = match counter {
            Counter::RxRocePackets => "RoCE packets received".into(),
            Counter::RxOtherPackets => "other packets received".into(),
            Counter::RxRoceDiscards => "RoCE discards on receive".into(),
            Counter::TxRocePackets => "RoCE packets sent".into(),
            Counter::TxRoceDiscards => "RoCE discards on transmit".into(),
            Counter::EcnMarks => "ECN marks".into(),
            Counter::RxPause(_) => "pause frames received".into(),
            Counter::TxPause(_) => "pause frames sent".into(),
            Counter::Deadlocks(class) => format!("watchdog deadlocks on class {class}"),
        };
        Some(match self.count(counter)? {
            Count {
                rise: Some(rise), ..
            } => format!("switch: {what} +{rise}"),
            Count { total, .. } => format!("switch: {what}: {total} in all"),
        })
    }

    /// What the PFC watchdog counted, and the classes that it holds as deadlocked.
    pub fn deadlocks(self) -> Vec<String> {
        let counted = (0..8)
            .map(Counter::Deadlocks)
            .filter(|&counter| self.amount(counter) > Some(0))
            .filter_map(|counter| self.quote(counter));
        let now = self
            .counters
            .map(|counters| counters.deadlocked)
            .unwrap_or_default();
        counted
            .chain(
                now.iter()
                    .map(|class| format!("switch: class {class} is in DEADLOCK now")),
            )
            .collect()
    }

    /// Adds what the switch's counters show and the host's cannot.
    pub fn add_findings(self, host_sends_roce: bool, found: &mut PortDiagnosis) {
        let Some(counters) = self.counters else {
            return;
        };
        let is_many = |counter| self.amount(counter) >= Some(MANY);
        // RoCE towards the host is always answered, so it too shows that some should come back.
        let is_due = host_sends_roce || is_many(Counter::TxRocePackets);
        let is_missing =
            self.amount(Counter::RxRocePackets) == Some(0) && is_many(Counter::RxOtherPackets);
        if is_due && is_missing && !found.has(classification::CODE) {
            found.findings.push(classification::at_the_switch(self));
        }
        found.findings.extend(loss::at_the_switch(self));
        if counters.counts.values().any(|count| count.rise.is_none()) {
            found.limits.push("A single reading of the switch holds totals since they were last cleared, which may be old. Give two readings, the older first.".into());
        }
    }
}

/// For a switch port whose host port is not known.
pub fn judge_alone(counters: &PortCounters) -> PortDiagnosis {
    let switch = Switch::new(Some(counters), USUAL_PRIORITY);
    let mut found = PortDiagnosis {
        device: counters.to_string(),
        traffic: "a switch port".into(),
        limits: vec![format!(
            "It is judged alone. To pair it with a host port, add --port DEVICE={}.",
            switch.port()
        )],
        ..PortDiagnosis::default()
    };
    let deadlocks = switch.deadlocks();
    if !deadlocks.is_empty() {
        found
            .findings
            .push(stall::host_finding("DEVICE", switch).evidence(deadlocks.into_iter().map(Some)));
    }
    switch.add_findings(false, &mut found);
    // A queue that the host keeps pausing fills, and so should mark.
    let never_marks = switch.amount(Counter::EcnMarks) == Some(0);
    if found.findings.is_empty()
        && never_marks
        && switch.amount(Counter::RxPause(None)) >= Some(MANY)
    {
        let evidence =
            [Counter::RxPause(None), Counter::EcnMarks].map(|counter| switch.quote(counter));
        found.findings.push(Finding::evidence(
            congestion::ecn_is_off(switch, USUAL_PRIORITY),
            evidence,
        ));
    }
    if !found.findings.is_empty() {
        found.verdict = Verdict::Faults;
    }
    found
}
