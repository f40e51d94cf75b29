//! The journal's note of the links that were up before a bounce, until they are seen up again.
//! Without it, a later process could not tell them from links that were down anyway.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Change;
use super::links::Links;
use crate::kernel::link::{Link, Readiness};
use crate::plan::{Mode, Work};
use crate::{Device, Error, Host, Result};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct OwedLinks {
    boot_id: String,
    /// By the port's id.
    before: BTreeMap<String, Readiness>,
}

impl OwedLinks {
    pub fn is_empty(&self) -> bool {
        self.before.is_empty()
    }

    /// Forgets all but these ports.
    pub fn keep(&mut self, lost: &[&Device]) {
        (self.before).retain(|id, _| lost.iter().any(|port| port.id == *id));
    }
}

impl Host {
    /// Adds to a change's note the links that `work` will bounce, and tells whether any was new.
    pub(super) fn owe_links(&self, change: &mut Change, work: &Work) -> Result<bool> {
        let mut before = BTreeMap::new();
        for port in work.bounced() {
            let readiness = self.link(port).readiness()?;
            before.extend((readiness > Readiness::Down).then(|| (port.id.clone(), readiness)));
        }
        if before.is_empty() {
            return Ok(false);
        }
        let boot_id = self.boot_id()?;
        if change.links.boot_id == boot_id {
            before.extend(change.links.before.clone());
        }
        let owed = OwedLinks { boot_id, before };
        Ok(std::mem::replace(&mut change.links, owed) != change.links)
    }

    /// Those of the ports whose links a change still owes, each with how ready it was.
    fn owed<'p>(&self, change: &Change, ports: &[&'p Device]) -> Vec<(&'p Device, Readiness)> {
        let owed = &change.links;
        if owed.is_empty() || self.boot_id().is_ok_and(|now| now != owed.boot_id) {
            return Vec::new();
        }
        let noted = |&port: &&'p Device| Some((port, *owed.before.get(&port.id)?));
        ports.iter().filter_map(noted).collect()
    }

    /// Has an undo bring back the links that its change owes.
    pub(super) fn expect_owed(&self, change: &Change, ports: &[&Device], links: &mut Links) {
        for (port, readiness) in self.owed(change, ports) {
            links.expect(port, readiness);
        }
    }

    /// Why a bond's member must not be bounced: another has not returned from an earlier bounce.
    fn why_spare(&self, port: &Device, ports: &[&Device]) -> Result<Option<String>> {
        let Some(bond) = &port.bond else {
            return Ok(None);
        };
        let is_down = |port| (self.link(port).readiness()).is_ok_and(|now| now == Readiness::Down);
        let mut down = ports.to_vec();
        down.retain(|member| member.bond == port.bond && is_down(member));
        if down.is_empty() || down.contains(&port) {
            return Ok(None);
        }
        Ok(self.history()?.into_iter().flatten().find_map(|change| {
            let (lost, _) = self.owed(&change, &down).pop()?;
            Some(format!(
                "not bounced, because {} has not come back from {}; bring that link up, or take it out of {bond}",
                lost.name,
                change.title(),
            ))
        }))
    }

    /// Refuses the ports that a plan must not bounce.
    pub(crate) fn spare_bonds(&self, work: &mut Work, mode: Mode) -> Result<()> {
        let (devices, mut spared) = (work.devices(), Vec::new());
        for port in work.bounced() {
            spared.extend(
                self.why_spare(port, &devices)?
                    .map(|why| (port.clone(), why)),
            );
        }
        (spared.into_iter()).try_for_each(|(port, why)| work.refuse(&port, why.into(), mode))
    }

    /// Refuses to undo a change, if that repeats a bounce that must not happen.
    pub(super) fn spare_bonds_in_undo(&self, change: &Change) -> Result<()> {
        if !change.steps.iter().any(|step| step.drops_link) {
            return Ok(());
        }
        // The undo itself lists what it cannot find.
        let ports = self.topology().unwrap_or_default().ports;
        let ports: Vec<_> = ports.iter().collect();
        for step in change.steps.iter().filter(|step| step.drops_link) {
            if let Some(port) = ports.iter().find(|port| port.name == step.device)
                && let Some(why) = self.why_spare(port, &ports)?
            {
                return Err(Error::unsupported(format!("{}: {why}", port.name)));
            }
        }
        Ok(())
    }

    fn link<'a>(&'a self, port: &'a Device) -> Link<'a> {
        Link {
            machine: self.machine(),
            netdev: &port.name,
        }
    }
}
