//! Undoing a change: after a failure, on request, after a crash, or when its time runs out.

use super::execute::Executor;
use super::links::Links;
use super::{Change, ChangeState, Options, Progress};
use crate::plan::{self, Mode, Target, Targets, Work};
use crate::settings;
use crate::{Error, Host, Leftover, Reading, Record, Result, Selection};

/// A second pass gets past a failure that does not last.
const PASSES: usize = 2;

impl Host {
    /// Undoes the latest change that is in force, confirmed or not. Each call goes one further back.
    pub fn rollback(&self, options: &Options) -> Result<Change> {
        self.rollback_if(None, options)
    }

    /// As [`Host::rollback`]. Given an `id`, it never goes on to an earlier change, even if the
    /// timer has just undone that one; and it gives up on a later change that only lacks a link.
    pub fn rollback_if(&self, id: Option<u64>, options: &Options) -> Result<Change> {
        let _lock = self.store().lock(options)?;
        match self.settle_locked(options)? {
            Some(change) if change.kind != super::ChangeKind::Reapply => return Ok(change),
            Some(change) => (options.progress)(Progress::Recovered(&change)),
            None => {}
        }
        let mut change = self.next_to_undo(id)?;
        let cause = format!("rolled back by {}", options.who);
        change.cause = Some(cause.clone());
        self.mark_rollback(Some(change.id))?;
        self.record(&mut change, ChangeState::Undoing)?;
        self.undo(&mut change, &cause, options)?;
        // A mark that stays does no harm: it names a change that is at rest.
        let _ = self.mark_rollback(None);
        Ok(change)
    }

    fn next_to_undo(&self, id: Option<u64>) -> Result<Change> {
        let mut given_up = Vec::new();
        for change in self.changes_to_undo()? {
            let change = change?;
            match id.filter(|&id| id != change.id) {
                Some(id) if id < change.id && change.lacks_only_links() => given_up.push(change),
                Some(id) => {
                    return Err(Error::invalid(format!(
                        "the latest in force is {}, not change {id}",
                        change.title()
                    )));
                }
                None => {
                    // An undo that is tried again spares them by itself, and does the rest.
                    if change.state == ChangeState::Done || !given_up.is_empty() {
                        self.spare_bonds_in_undo(&change)?;
                    }
                    for mut later in given_up {
                        self.record(&mut later, ChangeState::Undone)?;
                    }
                    return Ok(change);
                }
            }
        }
        Err(Error::invalid("there is no change to roll back"))
    }

    /// Undoes the latest change if it was interrupted or its time has run out, and returns it.
    pub fn settle(&self, options: &Options) -> Result<Option<Change>> {
        let _lock = self.store().lock(options)?;
        self.settle_locked(options)
    }

    pub(super) fn settle_locked(&self, options: &Options) -> Result<Option<Change>> {
        let Some(mut change) = self.open_change()? else {
            return Ok(None);
        };
        let cause = match change.state {
            ChangeState::Running => "it was interrupted".into(),
            ChangeState::Undoing => change.cause.clone().unwrap_or_default(),
            ChangeState::Pending if self.time_left(&change)?.is_none() => {
                "it was not confirmed in time".into()
            }
            _ => return Ok(None),
        };
        self.undo(&mut change, &cause, options)?;
        Ok(Some(change))
    }

    /// Goes on even if the journal cannot be written: an undo can safely be run again.
    pub(super) fn undo(&self, change: &mut Change, cause: &str, options: &Options) -> Result<()> {
        tracing::warn!("undoing {}: {cause}", change.title());
        (options.progress)(Progress::Undoing(cause));
        change.cause = Some(cause.into());
        if change.state != ChangeState::Undoing {
            self.note(change, ChangeState::Undoing);
        }
        let mut links = Links::default();
        for _ in 0..PASSES {
            change.left = self.put_back(change, options, &mut links);
            if change.left.iter().all(Leftover::is_link) {
                break;
            }
        }
        if change.left.is_empty() {
            self.note(change, ChangeState::Undone);
            return Ok(());
        }
        self.note(change, ChangeState::Incomplete);
        Err(Error::Incomplete {
            cause: format!("{} could not be fully undone: {cause}", change.title()).into(),
            left: change.left.clone(),
        })
    }

    fn note(&self, change: &mut Change, state: ChangeState) {
        if let Err(error) = self.record(change, state) {
            tracing::warn!("{error}");
        }
    }

    /// Returns what is still not as it was, from a fresh read.
    fn put_back(&self, change: &mut Change, options: &Options, links: &mut Links) -> Vec<Leftover> {
        let mut left = Vec::new();
        if let Some(Err(error)) = change
            .saved
            .as_ref()
            .map(|saved| self.set_saved(&saved.before))
        {
            left.push(Leftover {
                device: "host".into(),
                key: "saved settings".into(),
                wanted: "as before".into(),
                found: format!("unknown ({error})"),
            });
        }
        let targets = self.topology().and_then(|topology| {
            Targets::from_records(&change.before, &topology, &Selection::all())
        });
        let targets = match targets {
            Ok(targets) => targets,
            Err(error) => {
                return change
                    .before
                    .iter()
                    .flat_map(|record| out_of_reach(record, &error.to_string()))
                    .chain(left)
                    .collect();
            }
        };
        // A card that has been through a reboot has forgotten the change by itself.
        if !self
            .boot_id()
            .is_ok_and(|boot_id| boot_id != change.boot_id)
        {
            left.extend(
                targets
                    .missing
                    .iter()
                    .flat_map(|(record, why)| out_of_reach(record, why)),
            );
        }
        let mut devices: Vec<_> = targets
            .targets
            .iter()
            .map(|target| &target.device)
            .collect();
        self.expect_owed(change, &devices, links);
        let mut session = self.session();
        let written = Work::plan(&mut session, &targets, Mode::Undo, false)
            .map_err(|error| error.to_string());
        if let Err(why) = written.and_then(|mut work| {
            if self.owe_links(change, &work).unwrap_or(false) {
                self.note(change, ChangeState::Undoing);
            }
            Executor {
                session: &mut session,
                options,
                links,
                is_undo: true,
            }
            .run(&mut work)
        }) {
            tracing::warn!("while undoing: {why}");
        }
        let mut session = self.session();
        for Target { device, wanted } in &targets.targets {
            let now = plan::read_for(&mut session.io(device), &wanted.values);
            let is_ours = |key: &str| {
                !settings::is_negotiated(&now.settings, key) && !settings::is_gone(&now, key)
            };
            let wrong = wanted.values.iter().filter(|&(key, value)| {
                plan::is_compared(key) && is_ours(key) && now.get(key) != Reading::Known(value)
            });
            left.extend(wrong.map(|(key, value)| Leftover {
                device: device.name.clone(),
                key: key.clone(),
                wanted: value.clone(),
                found: now.get(key).to_string(),
            }));
        }
        devices.retain(|device| links.is_lost(self.machine(), device));
        change.links.keep(&devices);
        left.extend(devices.iter().map(|port| Leftover {
            device: port.name.clone(),
            key: "link".into(),
            wanted: "up".into(),
            found: "down".into(),
        }));
        left
    }
}

fn out_of_reach(record: &Record, why: &str) -> Vec<Leftover> {
    let values = plan::restorable(record.settings.clone())
        .into_iter()
        .filter(|(key, _)| plan::is_compared(key));
    values
        .map(|(key, wanted)| Leftover {
            device: record.device.name.clone(),
            key,
            wanted,
            found: format!("unknown ({why})"),
        })
        .collect()
}
