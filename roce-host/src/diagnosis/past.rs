//! Judges recorded time: each period by itself, with the settings that were in force in it.

use std::collections::HashMap;
use std::sync::Arc;

use super::port::Port;
use super::symptoms::Symptoms;
use super::{Diagnosis, Finding, PortDiagnosis, Seen, Switch, Verdict, judge};
use crate::counters::Interval;
use crate::history::{Layout, Past, Row, Settings, Stretch, Sum, Track};
use crate::{FORMAT, PortFacts, Scope, Snapshot};

/// Judges each recorded port. A fault of one period is found however long the rest is, and a port
/// with a gap in its record is never clear. `cable_m` is the real length of the cables.
pub fn diagnose_past(past: &Past, cable_m: Option<u32>) -> Diagnosis {
    let moved = past.moved();
    let ports = (past.tracks.iter()).filter(|track| track.device().scope == Scope::Port);
    let ports: Vec<_> = (ports.map(|port| judge_track(past, port, &moved, cable_m))).collect();
    let gravest = ports.iter().map(|port| port.verdict).max();
    let mut found = Diagnosis {
        health: Vec::new(),
        verdict: gravest.unwrap_or(Verdict::Unknown),
        seconds: moved.seconds,
        ports,
    };
    found.add_health(past.outages());
    found
}

fn judge_track(
    past: &Past,
    track: &Track,
    moved: &Interval,
    cable_m: Option<u32>,
) -> PortDiagnosis {
    let device = track.device();
    let serves = |rdma: &&Track| rdma.devices().any(|it| it.serves(device));
    let rdma: Vec<_> = past.tracks.iter().filter(serves).collect();
    let (mut eras, mut places) = (Vec::<Era>::new(), HashMap::new());
    let (mut last, mut place) = (None, None);
    let mut is_whole = !past.coverage.gaps.iter().any(|gap| gap.concerns(device));
    for own in track.rows.iter().filter(|row| row.flaw().is_none()) {
        let period = &past.periods[own.period];
        let rdma = (rdma.iter().filter_map(|rdma| rdma.in_period(own.period)))
            .find(|row| row.layout.device.serves(device) && row.flaw().is_none());
        let layouts = (
            Arc::as_ptr(&own.layout),
            rdma.map(|it| Arc::as_ptr(&it.layout)),
        );
        let now = Some((period.settings.as_ref().map(Arc::as_ptr), layouts));
        if std::mem::replace(&mut last, now) != now {
            let settings = period.settings_of(device);
            place = *places
                .entry((settings.clone(), layouts))
                .or_insert_with(|| {
                    let layouts = [Some(own), rdma].into_iter().flatten();
                    eras.push(Era::new(
                        &settings.0,
                        layouts.map(|row| &*row.layout),
                        cable_m,
                    )?);
                    Some(eras.len() - 1)
                });
        }
        match place {
            Some(place) => eras[place].add([Some(own), rdma], period.stretch),
            None => is_whole = false,
        }
    }
    let mut found = PortDiagnosis {
        device: device.name.clone(),
        traffic: "the traffic is not known".into(),
        ..PortDiagnosis::default()
    };
    if let Some(era) = eras.iter().max_by_key(|era| era.periods) {
        let port = era.port(moved);
        (found.priority, found.traffic) = (Some(port.priority), port.describe_traffic());
    }
    let mut cases: Vec<_> = eras.into_iter().flat_map(Era::cases).collect();
    // The evidence is taken from the kind of period that lasted longest.
    cases.sort_by(|a, b| b.seen.seconds.total_cmp(&a.seen.seconds));
    for case in cases {
        merge(&mut found, case);
    }
    if !is_whole {
        found.verdict = found.verdict.max(Verdict::Unknown);
    }
    found
}

fn merge(
    all: &mut PortDiagnosis,
    Case {
        found,
        seen,
        is_sum,
    }: Case,
) {
    all.verdict = all.verdict.max(found.verdict);
    // What one quiet period cannot tell, the sum of them may.
    if is_sum || found.verdict >= Verdict::Unknown {
        for limit in found.limits {
            if !all.limits.contains(&limit) {
                all.limits.push(limit);
            }
        }
    }
    for finding in found.findings {
        let is_same = |known: &&mut Finding| known.cause == finding.cause;
        match all.findings.iter_mut().find(is_same) {
            Some(Finding {
                seen: Some(known), ..
            }) => known.add(seen.stretch, seen.seconds),
            _ => all.findings.push(Finding {
                seen: Some(seen),
                ..finding
            }),
        }
    }
}

impl Seen {
    fn new(stretch: Stretch, seconds: f64) -> Self {
        Self {
            stretch,
            seconds,
            evidence: stretch,
        }
    }

    fn add(&mut self, stretch: Stretch, seconds: f64) {
        self.stretch = self.stretch.around(stretch);
        self.seconds += seconds;
    }
}

/// Periods with one outcome.
struct Case {
    found: PortDiagnosis,
    seen: Seen,
    is_sum: bool,
}

/// The periods of a port that have the same settings and the same counters.
struct Era {
    snapshot: Snapshot,
    /// The port's place in it.
    place: usize,
    facts: PortFacts,
    cable_m: Option<u32>,
    /// Of the port, and of its RDMA device.
    symptoms: Vec<Symptoms>,
    periods: usize,
    cases: Vec<Case>,
    /// The place of each case, by its symptoms.
    places: HashMap<Vec<u16>, usize>,
    /// The periods with no finding, in which a slow trickle of errors can add up to one.
    quiet: Option<(Vec<Sum>, Seen)>,
}

impl Era {
    /// The first layout is the port's. `None` if the settings lack it.
    fn new<'a>(
        settings: &[Arc<Settings>],
        layouts: impl Iterator<Item = &'a Layout>,
        cable_m: Option<u32>,
    ) -> Option<Self> {
        let layouts: Vec<_> = layouts.collect();
        let id = &layouts.first()?.device.id;
        let place = settings.iter().position(|it| it.record.device.id == *id)?;
        let own = &settings[place];
        Some(Self {
            snapshot: Snapshot {
                format: FORMAT,
                hostname: String::new(),
                taken: Default::default(),
                simulated: false,
                devices: settings.iter().map(|it| it.record.clone()).collect(),
                skipped: Vec::new(),
                management: Vec::new(),
                profiles: None,
                storage: Vec::new(),
                health: None,
                origin: String::new(),
            },
            place,
            facts: PortFacts::recorded(id, own.link_up, own.speed_mbps, own.virtual_functions),
            cable_m,
            symptoms: layouts.into_iter().map(Symptoms::new).collect(),
            periods: 0,
            cases: Vec::new(),
            places: HashMap::new(),
            quiet: None,
        })
    }

    fn port<'a>(&'a self, moved: &'a Interval) -> Port<'a> {
        let settings = self.snapshot.view(&self.snapshot.devices[self.place]);
        Port::new(settings, &self.facts, moved, self.cable_m).recorded()
    }

    fn judge(&self, sums: &[Sum]) -> PortDiagnosis {
        let devices: Vec<_> = sums.iter().map(Sum::moved).collect();
        let seconds = devices[0].seconds;
        let moved = Interval { seconds, devices };
        let port = self.port(&moved);
        judge(&port, Switch::new(None, port.priority))
    }

    fn add(&mut self, rows: [Option<&Row>; 2], stretch: Stretch) {
        let rows = || rows.into_iter().flatten();
        let sums = || rows().map(Sum::of).collect::<Vec<_>>();
        let seconds = rows().next().map_or(0.0, |own| own.seconds);
        let mut key = Vec::with_capacity(128);
        (self.symptoms.iter().zip(rows())).for_each(|(symptoms, row)| symptoms.of(row, &mut key));
        let place = *self.places.entry(key).or_insert(self.cases.len());
        if place == self.cases.len() {
            self.cases.push(Case {
                found: self.judge(&sums()),
                seen: Seen::new(stretch, 0.0),
                is_sum: false,
            });
        }
        self.periods += 1;
        let case = &mut self.cases[place];
        case.seen.add(stretch, seconds);
        match &mut self.quiet {
            _ if case.found.verdict >= Verdict::Unknown => {}
            None => self.quiet = Some((sums(), Seen::new(stretch, seconds))),
            Some((sums, seen)) => {
                (sums.iter_mut().zip(rows())).for_each(|(sum, row)| sum.add(row));
                seen.add(stretch, seconds);
            }
        }
    }

    fn cases(mut self) -> Vec<Case> {
        if let Some((sums, seen)) = self.quiet.take() {
            self.cases.push(Case {
                found: self.judge(&sums),
                seen: Seen::new(seen.stretch, seen.seconds),
                is_sum: true,
            });
        }
        self.cases
    }
}
