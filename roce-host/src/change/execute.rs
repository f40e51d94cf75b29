//! Carries out a plan's writes in order, and reads them back.

use std::time::{Duration, Instant};

use super::lifecycle::STALLED;
use super::links::{LinkGuard, SETTLE};
use super::writer::Writer;
use super::{Change, ChangeKind, ChangeState, Options, Progress};
use crate::access::{Area, Session};
use crate::plan::{Part, Task, Work};
use crate::settings::Stage;
use crate::{Detail, Device, Values};

const POLL: Duration = Duration::from_millis(20);

type Done = Result<(), Detail>;

pub(super) struct Executor<'a, 'g> {
    pub session: Session<'a>,
    pub options: &'a Options<'a>,
    pub writer: &'a Writer<'a>,
    pub change: &'a mut Change,
    pub links: &'a mut LinkGuard<'g>,
}

impl Executor<'_, '_> {
    pub fn run(&mut self, work: &mut Work) -> Done {
        for stage in work.tasks.clone().chunk_by(|a, b| a.stage == b.stage) {
            let interrupted = self.links.owe_interrupted(stage, work);
            for wave in self.links.waves(stage, work) {
                let drops = wave.iter().filter(|task| task.drops_link);
                let ports: Vec<_> = drops.map(|task| work.device(task).clone()).collect();
                let partners = ports.iter().flat_map(|port| self.links.ahead_of(port));
                self.wait_for(partners.collect())?;
                for task in &wave {
                    self.go_on()?;
                    let found = work.parts[task.part].current.settings.clone();
                    let written = self.write(work, task);
                    if written.is_err() && self.change.kind == ChangeKind::Reapply {
                        self.mend(&work.parts[task.part], task, found);
                    }
                    self.tolerate(written.or_else(|why| work.give_up(task.part, why)))?;
                }
                self.wait_for([&ports[..], &interrupted].concat())?;
                // Firmware, or a hook of the operator's, may have written as the link returned.
                (ports.iter()).for_each(|port| self.session.io(port).forget(Area::Port));
                for task in &wave {
                    let (part, group) = (&work.parts[task.part], task.group);
                    let mut io = self.session.io(&part.current.device);
                    let done = part.with_edit(|edit| (group.follow_up)(&mut io, edit));
                    self.tolerate(done.or_else(|why| work.give_up(task.part, why.into())))?;
                }
            }
        }
        Ok(())
    }

    /// Reads all that is wanted afresh, since a later write, a rival or a reload can have spoilt it.
    /// `is_first` also ends the claims on what the writes have turned out to leave alone.
    pub fn check(&mut self, work: &mut Work, is_first: bool) -> Done {
        self.session.forget_all();
        for index in 0..work.parts.len() {
            self.go_on()?;
            let device = work.parts[index].current.device.clone();
            work.parts[index].read_again(&mut self.session.io(&device));
            while let Err(why) = work.parts[index].reads_back(|_| true) {
                work.give_up(index, why)?;
            }
            let part = &work.parts[index];
            // Firmware that was handed the port may have taken other PFC from the switch.
            if let Some(short) = part
                .shortfall()
                .filter(|it| it.is_link_up && !part.is_short)
                && self.change.kind == ChangeKind::Apply
                && self.change.state != ChangeState::Undoing
            {
                return Err(Detail::on(&device, short.to_string()));
            }
            let claims = self
                .change
                .claims
                .iter_mut()
                .filter(|_| is_first && !part.wanted.is_empty());
            claims.for_each(|claim| claim.narrow(&part.current));
        }
        match self.links.lost().1.first() {
            Some(lost) => Err(lost.to_string().into()),
            None => self.go_on(),
        }
    }

    /// An undo goes on after a failure, and cannot be cancelled.
    fn tolerate(&mut self, outcome: Done) -> Done {
        match outcome {
            Err(why) if self.change.state == ChangeState::Undoing => {
                tracing::warn!("while undoing: {why}");
                (self.change.left.iter_mut()).for_each(|left| left.blame(&why));
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn go_on(&mut self) -> Done {
        let is_on_time = self.writer.pulse(self.change);
        match self.change.state {
            ChangeState::Undoing => Ok(()),
            _ if !is_on_time => Err(STALLED.into()),
            _ if self.options.is_cancelled() => Err("interrupted".into()),
            _ => Ok(()),
        }
    }

    fn write(&mut self, work: &mut Work, task: &Task) -> Done {
        let (part, group) = (&mut work.parts[task.part], task.group);
        let device = part.current.device.clone();
        let mut io = self.session.io(&device);
        part.catch_up(&mut io, group);
        let Some(key) = part.differences().find(|key| group.has(key)).cloned() else {
            return Ok(());
        };
        part.current.check_faults(group)?;
        tracing::debug!(device = device.name, key, "writing");
        let is_later = |other: &&Task| {
            matches!(task.stage, Stage::Mtu | Stage::Flow)
                && other.part == task.part
                && other.stage > Stage::Flow
        };
        let mut later = work.tasks.iter().filter(is_later);
        let mut write = || {
            part.with_edit(|edit| {
                later.try_for_each(|other| (other.group.prepare)(&mut io, edit))?;
                (group.write)(&mut io, edit)
            })
        };
        let written = match task.drops_link {
            true => self.links.bounce(&device, write),
            false => write().map_err(Detail::from),
        };
        written.map_err(|why| why.with_key(key))?;
        // Nothing builds on the later stages, so the last check is their read-back.
        if task.stage < Stage::Transport {
            part.refresh(&mut io, group);
            part.reads_back(|key| group.has(key))?;
        }
        Ok(())
    }

    /// A reapply goes on after a write that failed, so it puts back what that spoilt in passing.
    fn mend(&mut self, part: &Part, task: &Task, found: Values) {
        let (mut io, group) = (self.session.io(&part.current.device), task.group);
        let spoilt = part.spoilt(&mut io, group, found);
        if !spoilt.wanted.is_empty()
            && let Err(why) = spoilt.with_edit(|edit| (group.write)(&mut io, edit))
        {
            tracing::warn!("while mending {}: {why}", part.current.device.name);
        }
    }

    /// Waits for these links together.
    pub fn wait_for(&mut self, mut ports: Vec<Device>) -> Done {
        let (start, timeout) = (Instant::now(), self.options.link_timeout);
        let mut reports = 0;
        loop {
            ports.retain(|port| self.links.is_returning(port));
            let Some(first) = ports.first() else {
                return Ok(());
            };
            self.go_on()?;
            let names: Vec<_> = ports.iter().map(|port| port.name.clone()).collect();
            if start.elapsed() >= timeout.max(SETTLE) {
                self.links.give_up_on(&ports);
                let why = format!(
                    "{}: the link did not come back within {timeout:?}",
                    names.join(", ")
                );
                return self.tolerate(Err(Detail::from(why).with_device(&first.name)));
            }
            if start.elapsed().as_secs() > reports {
                reports += 1;
                (self.options.progress)(Progress::Waiting(&names, start.elapsed()));
            }
            std::thread::sleep(POLL);
        }
    }
}
