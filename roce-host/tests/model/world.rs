//! Takes one step on the host and in the model, and compares them.

use std::collections::BTreeSet;
use std::sync::Arc;

use roce_host::{ChangeState, Selection, Snapshot};

use crate::keys::Keys;
use crate::ledger::Ledger;
use crate::rig::Rig;
use crate::steps::{Command, Step};
use crate::trace::open_change;
use crate::{Tally, Verdict};

pub struct World<'a> {
    pub rig: Arc<Rig>,
    pub ledger: Ledger,
    /// The product's snapshot, and what the host was like when it was taken.
    pub snapshot: (Snapshot, Keys),
    /// The host as it booted.
    pub booted: Keys,
    /// The links that are down through no doing of ours.
    pub unplugged: BTreeSet<String>,
    /// Whether a link has failed to return from a bounce of ours since the boot.
    pub has_lost_a_link: bool,
    /// Whether the disk has refused a write since the boot.
    pub has_disk_failed: bool,
    pub log: Vec<String>,
    tally: &'a mut Tally,
}

fn snapshot(rig: &Rig) -> (Snapshot, Keys) {
    let everything = Selection {
        vfs: true,
        ..Selection::all()
    };
    (rig.host.snapshot(&everything).unwrap(), rig.now().keys)
}

impl<'a> World<'a> {
    pub fn new(layout: &'static str, tally: &'a mut Tally) -> Self {
        let rig = Arc::new(Rig::new(layout));
        Self {
            snapshot: snapshot(&rig),
            booted: rig.now().keys,
            rig,
            ledger: Ledger::default(),
            unplugged: BTreeSet::new(),
            has_lost_a_link: false,
            has_disk_failed: false,
            log: Vec::new(),
            tally,
        }
    }

    pub fn count(&mut self, what: impl Into<String>) {
        *self.tally.entry(what.into()).or_default() += 1;
    }

    pub fn take(&mut self, step: &Step) -> Verdict {
        self.log.push(step.to_string());
        let rig = self.rig.clone();
        match step {
            Step::Run(command, trouble) => match command {
                Command::Apply(_, how) | Command::Restore(how) => {
                    self.change(command, *how, *trouble)
                }
                Command::Reapply => self.change(command, Default::default(), *trouble),
                Command::Confirm(id) => self.confirm(command, *id, *trouble),
                Command::Rollback(id) => self.rollback(command, *id, *trouble),
                Command::Settle => self.settle(command, *trouble),
            }?,
            Step::Snapshot => self.snapshot = snapshot(&rig),
            Step::Tool(port, tool) => rig.tool(*port, tool),
            Step::Edit(variable, value) => rig.edit(variable, *value),
            Step::Unplug(port) => {
                let (port, mut down) = (&rig.port(*port).name, rig.links().down);
                if down.insert(port.clone()) {
                    self.unplugged.insert(port.clone());
                    // Nothing tells such a link from one that an interrupted change took down.
                    self.has_lost_a_link |= self
                        .ledger
                        .open()
                        .is_some_and(|(_, open)| open.state != ChangeState::Pending);
                }
                rig.hold_down(&down);
            }
            Step::Plug => {
                self.unplugged.clear();
                rig.hold_down(&self.unplugged);
            }
            Step::Reload => rig.sim.reload_driver().unwrap(),
            Step::Reboot => {
                rig.sim.reboot().unwrap();
                rig.hold_down(&self.unplugged);
                self.has_lost_a_link = false;
                self.booted = rig.now().keys;
                self.ledger.reboot();
                if std::mem::take(&mut self.has_disk_failed) {
                    self.ledger.fall_back_to_the_disk(&rig);
                }
            }
        }
        if !matches!(step, Step::Run(..)) {
            self.count(step.to_string().split('(').next().unwrap());
        }
        self.check()
    }

    /// What holds between any two steps.
    fn check(&self) -> Verdict {
        let (shown, open) = (
            open_change(&self.rig.host),
            self.ledger.open().map(|(id, _)| id),
        );
        require!(
            shown == open,
            "the open change: it is {shown:?}, not {open:?}"
        );
        self.ledger.check_left(&self.rig, &self.rig.now().keys)
    }
}
