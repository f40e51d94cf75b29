//! Carries out a plan's writes in order, and reads each one back.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use super::links::{Bounce, Links, SETTLE};
use super::{Options, Progress};
use crate::access::{Area, Session};
use crate::kernel::link::{Link, Readiness};
use crate::plan::{Part, Task, Work};
use crate::settings::bluefield;
use crate::settings::{self, Stage};

const POLL: Duration = Duration::from_millis(20);

pub(super) struct Executor<'a, 's> {
    pub session: &'a mut Session<'s>,
    pub options: &'a Options<'a>,
    pub links: &'a mut Links,
    /// An undo goes on after a failure, and cannot be cancelled.
    pub is_undo: bool,
}

impl Executor<'_, '_> {
    pub fn run(&mut self, work: &mut Work) -> Result<(), String> {
        let Work { parts, tasks, .. } = work;
        for stage in tasks.chunk_by(|a, b| a.stage == b.stage) {
            let outcome = self.wait_for(self.returning_partners(stage, parts));
            self.tolerate(outcome)?;
            for wave in self.waves(stage, parts) {
                let mut bounces = Vec::new();
                for task in &wave {
                    let candidates = if task.stage == Stage::Flow {
                        &tasks[..]
                    } else {
                        &[]
                    };
                    let later = candidates
                        .iter()
                        .filter(|other| other.part == task.part && other.stage > task.stage);
                    let outcome = self.write(&mut parts[task.part], task, later, &mut bounces);
                    self.tolerate(outcome)?;
                }
                let outcome = self.wait_for(bounces);
                self.tolerate(outcome)?;
                for task in wave.iter().filter(|task| task.drops_link) {
                    // Firmware, or a hook of the operator's, may have written as the link returned.
                    let device = &parts[task.part].current.device;
                    self.session.io(device).forget(Area::Port);
                    let outcome = self.read_back(&mut parts[task.part], task);
                    self.tolerate(outcome)?;
                }
            }
        }
        if self.is_undo {
            // An earlier process may have left a link on its way back.
            let ports = parts.iter().map(|part| &part.current.device);
            return self.wait_for(ports.filter_map(|port| self.links.resume(port)).collect());
        }
        // A later write can spoil an earlier one.
        let is_spoilable =
            |task: &&Task| task.stage < Stage::Transport && task.stage != Stage::Unmark;
        for task in tasks.iter().filter(is_spoilable) {
            self.read_back(&mut parts[task.part], task)?;
        }
        Ok(())
    }

    fn tolerate(&self, outcome: Result<(), String>) -> Result<(), String> {
        match outcome {
            Err(why) if self.is_undo => {
                tracing::warn!("while undoing: {why}");
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn check_cancel(&self) -> Result<(), String> {
        if self.options.is_cancelled() && !self.is_undo {
            Err("interrupted".into())
        } else {
            Ok(())
        }
    }

    fn write<'t>(
        &mut self,
        part: &mut Part,
        task: &Task,
        mut later: impl Iterator<Item = &'t Task>,
        bounces: &mut Vec<Bounce>,
    ) -> Result<(), String> {
        self.check_cancel()?;
        let device = part.current.device.clone();
        let failed = |why: &dyn std::fmt::Display| format!("{}: {why}", device.name);
        let mut io = self.session.io(&device);
        part.catch_up(&mut io, task.group);
        if !part.differences().any(|key| task.group.has(key)) {
            return Ok(());
        }
        if let Some(key) = task
            .group
            .settings
            .iter()
            .map(|setting| setting.key)
            .find(|key| part.current.fault(key).is_some())
        {
            return Err(failed(&format_args!("{key} is {}", part.current.get(key))));
        }
        if task.drops_link {
            let bounce = self.links.begin(&io.link(), &device);
            bounces.push(bounce.map_err(|failure| failed(&failure))?);
        }
        tracing::debug!(
            device = device.name,
            group = task.group.settings[0].key,
            "writing"
        );
        part.with_edit(|edit| {
            later
                .try_for_each(|other| (other.group.prepare)(&mut io, edit))
                .and_then(|()| (task.group.write)(&mut io, edit))
        })
        .map_err(|failure| match bluefield::advice(&mut io) {
            Some(advice) => failed(&format_args!("{failure}; {advice}")),
            None => failed(&failure),
        })?;
        match bounces.last_mut().filter(|_| task.drops_link) {
            Some(bounce) => {
                bounce.since = Instant::now();
                Ok(())
            }
            None => self.read_back(part, task),
        }
    }

    fn read_back(&mut self, part: &mut Part, task: &Task) -> Result<(), String> {
        let device = part.current.device.clone();
        part.refresh(&mut self.session.io(&device), task.group);
        // Once firmware negotiates, the switch's values may replace ours.
        let is_ours = |key: &str| !settings::is_negotiated(&part.current.settings, key);
        match part
            .differences()
            .find(|key| task.group.has(key) && is_ours(key))
        {
            Some(key) => Err(format!(
                "{}: {key} was set to {} but reads back as {}",
                device.name,
                part.wanted[key],
                part.current.get(key)
            )),
            None => Ok(()),
        }
    }

    /// Waits for all of a wave's links together.
    fn wait_for(&mut self, mut bounces: Vec<Bounce>) -> Result<(), String> {
        let start = Instant::now();
        let mut reports = 0;
        loop {
            bounces.retain(|bounce| !self.links.is_over(self.session.machine, bounce));
            if bounces.is_empty() {
                return Ok(());
            }
            self.check_cancel()?;
            let names: Vec<String> = bounces
                .iter()
                .map(|bounce| bounce.device.name.clone())
                .collect();
            if start.elapsed() >= self.options.link_timeout.max(SETTLE) {
                self.links.give_up_on(bounces);
                return Err(format!(
                    "{}: the link did not come back within {:?}",
                    names.join(", "),
                    self.options.link_timeout
                ));
            }
            if start.elapsed().as_secs() > reports {
                reports += 1;
                (self.options.progress)(Progress::Waiting(&names, start.elapsed()));
            }
            std::thread::sleep(POLL);
        }
    }

    /// Bond members that need no bounce, but have to be back before the stage bounces another.
    fn returning_partners(&self, stage: &[Task], parts: &[Part]) -> Vec<Bounce> {
        let bounced = stage.iter().filter(|task| task.drops_link);
        let (names, bonds): (HashSet<_>, HashSet<_>) = bounced
            .map(|task| &parts[task.part].current.device)
            .filter_map(|port| Some((&port.name, port.bond.as_ref()?)))
            .unzip();
        let ports = parts.iter().map(|part| &part.current.device);
        ports
            .filter(|port| port.bond.as_ref().is_some_and(|bond| bonds.contains(bond)))
            .filter(|port| !names.contains(&port.name))
            .filter_map(|port| self.links.resume(port))
            .collect()
    }

    /// Splits a stage so that no two members of a bond are down together.
    fn waves(&self, stage: &[Task], parts: &[Part]) -> Vec<Vec<Task>> {
        let mut members: HashMap<&String, usize> = HashMap::new();
        let mut waves: Vec<Vec<Task>> = Vec::new();
        let mut stage = stage.to_vec();
        // A member that is down goes first: the one that still works is bounced only once it is back.
        stage.sort_by_cached_key(|task| {
            let port = &parts[task.part].current.device;
            let link = Link {
                machine: self.session.machine,
                netdev: &port.name,
            };
            !(task.drops_link
                && port.bond.is_some()
                && link.readiness().is_ok_and(|now| now < Readiness::Ready))
        });
        for task in stage {
            let bond = parts[task.part]
                .current
                .device
                .bond
                .as_ref()
                .filter(|_| task.drops_link);
            let wave = bond.map_or(0, |bond| {
                *members
                    .entry(bond)
                    .and_modify(|count| *count += 1)
                    .or_insert(0)
            });
            waves.resize_with(waves.len().max(wave + 1), Vec::new);
            waves[wave].push(task);
        }
        waves
    }
}
