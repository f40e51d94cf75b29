//! Runs one command under a mishap, and records what it said and what the host went through.

use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use roce_host::{
    ChangeKind, ChangeState, Error, Host, Leftover, Options, Plan, Progress, Unfinished,
};

use crate::rig::{Links, Moment, Rig};
use crate::sabotage::{Fate, Operation, sabotaged};
use crate::steps::{Mishap, Trouble};

/// A change or an undo. A command can hold several: a recovery, its own change, and that one's undo.
pub struct Phase {
    pub is_undo: bool,
    /// A change with nothing to do has none.
    pub id: Option<u64>,
    /// What it said that it would write.
    pub plans: Vec<Plan>,
    pub start: Moment,
    pub end: Moment,
    /// What `Host::incomplete` showed of it at its end.
    pub left: Vec<Leftover>,
}

pub struct Trace<T> {
    /// `None` if it was killed.
    pub result: Option<Result<T, Error>>,
    pub start: Moment,
    pub end: Moment,
    pub phases: Vec<Phase>,
    /// The mishap, if the command got that far.
    pub struck: Option<Mishap>,
    /// The links before each write, and after the last.
    pub links: Vec<Links>,
    /// The writes to cards and to files.
    pub writes: u64,
}

#[derive(Default)]
struct Watch {
    operations: usize,
    stores: u64,
    struck: Option<Mishap>,
    links: Vec<Links>,
}

/// What unwinds the stack of a command that is killed.
struct Killed;

impl Watch {
    fn decide(&mut self, rig: &Rig, trouble: Option<Trouble>, operation: Operation) -> Fate {
        if operation != Operation::Read && self.struck != Some(Mishap::Kill) {
            if let Some(Trouble { mishap, .. }) =
                trouble.filter(|trouble| trouble.at == self.operations)
            {
                self.struck = Some(mishap);
                if let Mishap::Firmware(fault) = mishap {
                    rig.sim.inject(fault).unwrap();
                }
            }
            self.operations += 1;
            match operation {
                // Any read notes there the folder that it makes in configfs.
                Operation::Store(path) if path.starts_with("/run/roce-host/configfs") => {}
                Operation::Store(_) => self.stores += 1,
                _ => self.links.push(rig.links()),
            }
        }
        match (self.struck, operation) {
            (Some(Mishap::Kill), _) => Fate::Fail,
            (Some(Mishap::Disk), Operation::Store(path)) if !path.starts_with("/run") => Fate::Fail,
            _ => Fate::Pass,
        }
    }
}

pub fn open_change(host: &Host) -> Option<u64> {
    use Unfinished::*;
    let (Running(change) | Pending(change, _) | Abandoned(change)) = host.unfinished().unwrap()?;
    Some(change.id)
}

fn close(rig: &Rig, phases: &mut [Phase]) -> Moment {
    let now = rig.now();
    if let Some(last) = phases.last_mut() {
        let mut incomplete = rig.host.incomplete().unwrap().into_iter();
        let own = incomplete.find(|change| Some(change.id) == last.id);
        last.left = own.map(|change| change.left).unwrap_or_default();
        last.end = now.clone();
    }
    now
}

fn hear(rig: &Rig, phases: &mut Vec<Phase>, progress: Progress) {
    if let Progress::Planned(_) | Progress::Undoing(_) = progress {
        let now = close(rig, phases);
        phases.push(Phase {
            is_undo: matches!(progress, Progress::Undoing(_)),
            id: open_change(&rig.host),
            plans: Vec::new(),
            start: now.clone(),
            end: now,
            left: Vec::new(),
        });
    }
    if let Progress::Planned(plan) | Progress::PuttingBack(plan) = progress {
        phases.last_mut().unwrap().plans.push(plan.clone());
    }
}

/// `forget` has no plan to tell, so its phase begins with its only write.
fn begins_forgetting(rig: &Rig, operation: Operation) -> bool {
    matches!(operation, Operation::Store(path) if path.ends_with("saved.json"))
        && !std::thread::panicking()
        && matches!(rig.host.unfinished(), Ok(Some(Unfinished::Running(change)))
            if change.kind == ChangeKind::Forget && change.state == ChangeState::Running)
}

pub fn record<T>(
    rig: &Arc<Rig>,
    trouble: Option<Trouble>,
    command: impl FnOnce(&Host, Options) -> Result<T, Error>,
) -> Trace<T> {
    let card_writes = || rig.sim.stats().unwrap().writes();
    let (start, earlier_writes) = (rig.now(), card_writes());
    let watch = Arc::new(Mutex::new(Watch::default()));
    let (watcher, watched) = (watch.clone(), rig.clone());
    let phases = Arc::new(Mutex::new(Vec::new()));
    let heard = phases.clone();
    let host = sabotaged(&rig.sim, move |operation| {
        if begins_forgetting(&watched, operation) {
            let nothing = Progress::Planned(&Plan::default());
            hear(&watched, &mut heard.lock().unwrap(), nothing);
        }
        let mut watch = watcher.lock().unwrap();
        let fate = watch.decide(&watched, trouble, operation);
        // Unwinding stops it where it stands, and what its destructors try fails.
        if watch.struck == Some(Mishap::Kill) && !std::thread::panicking() {
            drop(watch);
            panic::resume_unwind(Box::new(Killed));
        }
        fate
    });
    let options = Options {
        link_timeout: Duration::from_millis(1),
        lock_timeout: Duration::ZERO,
        progress: &|progress| hear(rig, &mut phases.lock().unwrap(), progress),
        ..Options::default()
    };
    let result = match panic::catch_unwind(AssertUnwindSafe(|| command(&host, options))) {
        Err(cause) if !cause.is::<Killed>() => panic::resume_unwind(cause),
        result => result.ok(),
    };

    let mut phases = std::mem::take(&mut *phases.lock().unwrap());
    let end = close(rig, &mut phases);
    let mut watch = std::mem::take(&mut *watch.lock().unwrap_or_else(|killed| killed.into_inner()));
    watch.links.push(end.links.clone());
    let writes = card_writes() - earlier_writes + watch.stores;
    if watch.struck.is_some() {
        rig.hold_down(&end.links.down);
    }
    Trace {
        result,
        start,
        end,
        phases,
        struck: watch.struck,
        links: watch.links,
        writes,
    }
}
