//! Takes one step on the host and in the model, and compares them.

use std::collections::BTreeSet;
use std::sync::Arc;

use roce_host::{ChangeState, Selection, Snapshot};

use crate::cards::VARIABLES;
use crate::keys::{HOST, Key, Keys, key};
use crate::ledger::Ledger;
use crate::profiles::Profiles;
use crate::rig::Rig;
use crate::steps::{Command, Hardware, How, Step};
use crate::trace::open_change;
use crate::{Tally, Verdict};

pub struct World<'a> {
    pub rig: Arc<Rig>,
    pub ledger: Ledger,
    /// The product's snapshot, and what the host was like when it was taken.
    pub snapshot: (Snapshot, Keys),
    /// Each device as it was when it came into the baseline `original`.
    pub original: Keys,
    /// The cards and VFs that were fitted, in their order.
    pub fitted: Vec<Hardware>,
    /// The keys in files that were written, or let go, in a way that no saved profile accounts for.
    pub strays: BTreeSet<Key>,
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
        let mut ledger = Ledger::default();
        (ledger.versions).insert(rig.now().version().clone(), Profiles::new(&rig));
        Self {
            original: Keys::new(),
            fitted: Vec::new(),
            strays: BTreeSet::new(),
            snapshot: snapshot(&rig),
            booted: rig.now().keys,
            rig,
            ledger,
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
        if let Step::Fit(hardware) = step {
            self.fit(*hardware);
        }
        let rig = self.rig.clone();
        match step {
            Step::Run(command, trouble) => match command {
                Command::Apply(_, how) | Command::Restore(how) | Command::RestoreOriginal(how) => {
                    self.change(command, *how, *trouble)
                }
                &Command::Forget(_, port) => {
                    let how = How {
                        port,
                        ..How::default()
                    };
                    self.change(command, how, *trouble)
                }
                Command::Reapply => self.change(command, Default::default(), *trouble),
                Command::Confirm(id) => self.confirm(command, *id, *trouble),
                Command::Rollback(id) => self.rollback(command, *id, *trouble),
                Command::Settle => self.settle(command, *trouble),
            }?,
            Step::Snapshot => self.snapshot = snapshot(&rig),
            Step::Tool(port, tool) => rig.tool(*port, tool),
            Step::Edit(variable, value) => {
                rig.edit(variable, *value);
                let known = VARIABLES.iter().find(|known| known.variable == *variable);
                self.strays.insert(key(HOST, known.unwrap().key));
            }
            Step::Bake(words) => {
                // What becomes of a file that is broken has tests of its own.
                if words.iter().all(|words| words.profile().validate().is_ok()) {
                    self.count(match (&self.ledger.baked, words) {
                        (None, Some(_)) => "a baked profile appears",
                        (Some(_), Some(_)) => "a baked profile changes",
                        (Some(_), None) => "a baked profile goes",
                        (None, None) => "no baked profile",
                    });
                    rig.bake(words);
                    self.ledger.baked.clone_from(words);
                }
            }
            Step::Fit(Hardware::AddVf(_)) => {}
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
            Step::Reboot | Step::Fit(_) => {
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
            let name = step.to_string().replace("Fit(", "");
            self.count(name.split(['(', ')']).next().unwrap());
        }
        self.check()
    }

    fn fit(&mut self, hardware: Hardware) {
        let before = self.rig.now().keys;
        Arc::get_mut(&mut self.rig).unwrap().fit(hardware);
        self.fitted.push(hardware);
        let rig = &self.rig;
        (self.ledger.versions.values_mut()).for_each(|saved| saved.meet_new_ports(rig));
        let mut new = rig.now().keys;
        new.retain(|key, _| !before.contains_key(key));
        for entry in self.ledger.entries.values_mut() {
            (entry.newcomers).extend(new.keys().map(|(device, _)| device.clone()));
        }
        self.booted.extend(new);
        if let Hardware::Replace(port) = hardware {
            let card = &rig.port(port).card;
            for port in rig.ports.iter().filter(|port| port.card == *card) {
                for known in [&mut self.original, &mut self.snapshot.1] {
                    known.retain(|(device, _), _| !port.has(device));
                }
            }
        }
    }

    /// What holds between any two steps.
    fn check(&mut self) -> Verdict {
        let (shown, open) = (
            open_change(&self.rig.host),
            self.ledger.open().map(|(id, _)| id),
        );
        require!(
            shown == open,
            "the open change: it is {shown:?}, not {open:?}"
        );
        let now = self.rig.now();
        self.check_saved(&now)?;
        self.ledger.check_left(&self.rig, &now.keys)
    }
}
