//! Compares hosts with a profile, by the same planning as `diff` on the host itself.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::sync::Arc;

use super::report::{Census, Judged};
use super::scan::{Scan, Scanned};
use super::tables::Memo;
use super::{Difference, Finding};
use crate::plan::{Target, Targets, Work};
use crate::{
    Device, Note, NoteKind, Plan, Profile, Record, Result, Scope, Selection, Topology, settings,
};

/// What was found on a host, and the notes on it.
type Outcome = (Judged, Vec<String>);

pub(super) struct Standard {
    pub profile: Profile,
    outcomes: Memo<String, Arc<Outcome>>,
    /// The remarks on the selectors that have matched on no host so far.
    misses: Option<Vec<String>>,
    /// One entry for each host, in the order that they were added.
    pub judged: Vec<Judged>,
}

impl Standard {
    pub fn new(profile: Profile) -> Result<Self> {
        profile.validate()?;
        Ok(Self {
            profile,
            outcomes: Memo::default(),
            misses: None,
            judged: Vec::new(),
        })
    }

    pub fn name(&self) -> &str {
        self.profile.name()
    }

    pub fn add(&mut self, scan: &Scan, census: &mut Census) {
        let key = fingerprint(scan);
        let outcome = self.outcomes.get(&key).unwrap_or_else(|| {
            let topology = topology(scan);
            self.narrow_misses(&topology);
            let outcome = self.judge(scan, &topology).unwrap_or_else(|error| {
                let refusal = Arc::new(Finding::refusal(&error.to_string()));
                (vec![(refusal, vec!["host".into()])], Vec::new())
            });
            let bytes = key.len() + outcome.1.iter().map(String::len).sum::<usize>();
            self.outcomes.keep(key, bytes, Arc::new(outcome))
        });
        let (judged, remarks) = &*outcome;
        remarks
            .iter()
            .for_each(|note| census.note(note, &scan.hostname));
        self.judged.push(judged.clone());
    }

    /// One file serves hosts of several kinds, so only a selector that fits none of them is told.
    pub fn misses(&self) -> &[String] {
        self.misses.as_deref().unwrap_or_default()
    }

    fn narrow_misses(&mut self, topology: &Topology) {
        if topology.ports.is_empty() {
            return;
        }
        // A remark starts with its place and its quoted pattern. The suggestion differs by host.
        let is_same = |a: &str, b: &str| a.split('`').take(2).eq(b.split('`').take(2));
        let here = self.profile.misses(topology);
        let misses = self.misses.get_or_insert_with(|| here.clone());
        misses.retain(|miss| here.iter().any(|other| is_same(miss, other)));
    }

    fn judge(&self, scan: &Scan, topology: &Topology) -> Result<Outcome> {
        let management: BTreeMap<_, _> = scan
            .management
            .iter()
            .map(|id| (id.clone(), "the management path"))
            .collect();
        let mut targets =
            Targets::from_profile(&self.profile, topology, &Selection::all(), &management)?;
        targets.reach_twins();
        let by_id: HashMap<&str, &Scanned> = scan
            .devices
            .iter()
            .map(|found| (&*found.device.id, found))
            .collect();
        let mut judged = Judged::new();
        let mut remarks: Vec<_> = targets.class_notes.iter().map(Note::to_string).collect();
        for note in targets
            .notes
            .iter()
            .filter(|note| note.kind == NoteKind::Unknown)
        {
            let finding = Finding {
                unknown: note.keys.clone(),
                ..Finding::default()
            };
            judged.push((Arc::new(finding), note.devices.clone()));
        }
        let mut is_compared = false;
        for Target { device, wanted } in targets.iter() {
            let plan = match by_id.get(&*device.id) {
                Some(found) => Work::compare(record(scan, found), wanted),
                None => Err("it is not in the snapshot".into()),
            };
            let finding = match plan {
                Ok(plan) => {
                    is_compared |= !plan.devices.is_empty();
                    let notes = plan
                        .notes
                        .iter()
                        .filter(|note| note.kind != NoteKind::Unknown);
                    remarks.extend(notes.map(|note| {
                        format!(
                            "skipped {}",
                            Note {
                                devices: Vec::new(),
                                ..note.clone()
                            }
                        )
                    }));
                    finding(plan)
                }
                Err(why) => Finding::refusal(&why),
            };
            judged.push((Arc::new(finding), vec![device.name.clone()]));
        }
        judged.retain(|(finding, _)| !finding.is_empty());
        if !is_compared && judged.is_empty() {
            judged.push((
                Arc::new(Finding::refusal("nothing could be compared")),
                vec!["host".into()],
            ));
        }
        remarks.sort();
        remarks.dedup();
        Ok((judged, remarks))
    }
}

fn topology(scan: &Scan) -> Topology {
    let devices = |scope| {
        let devices = scan.of(scope).map(|found| found.device.clone());
        devices.filter(|device| !device.is_twin()).collect()
    };
    Topology {
        ports: devices(Scope::Port),
        rdma: devices(Scope::Rdma),
        ..Topology::default()
    }
}

/// The record as a read on the host would have given it.
fn record(scan: &Scan, found: &Scanned) -> Record {
    let device = &found.device;
    let rdma = Some(device)
        .filter(|device| device.scope == Scope::Port)
        .and_then(|port| scan.rdma_of(port));
    let mut record = Record {
        device: Device {
            shares_rdma_device: rdma.is_some_and(|rdma| rdma.device.pci != device.pci),
            ..device.clone()
        },
        ..found.body.record.clone()
    };
    settings::mark_undescribed(&mut record);
    record
}

fn finding(plan: Plan) -> Finding {
    let steps = plan.steps.into_iter();
    let unknown = plan
        .notes
        .into_iter()
        .filter(|note| note.kind == NoteKind::Unknown);
    Finding {
        differences: steps
            .map(|step| Difference {
                key: step.key,
                found: step.old,
                expected: step.new,
            })
            .collect(),
        unknown: unknown.flat_map(|note| note.keys).collect(),
        ..Finding::default()
    }
    .sorted()
}

/// All that the outcome depends on. Ids hold MAC addresses, so places stand in for them.
fn fingerprint(scan: &Scan) -> String {
    let mut text = String::new();
    for Scanned { device, body } in &scan.devices {
        let Device {
            scope,
            name,
            pci,
            model,
            bond,
            ..
        } = device;
        let place = |id: &String| scan.of(Scope::Port).position(|port| port.device.id == *id);
        let ports: Vec<_> = device.ports.iter().map(place).collect();
        let flags = (device.is_virtual(), scan.is_management(device));
        let _ = write!(
            text,
            "{:?}",
            (scope, name, pci, model, bond, ports, flags, body.serial)
        );
    }
    text
}
