//! The selected part of a host, and what is known of it before any card is asked.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::rails::{self, Address, Rail, Reason};
use super::{LinkFacts, PortHealth, presence};
use crate::kernel::address::Routes;
use crate::kernel::link::{Link, Readiness};
use crate::machine::Machine;
use crate::model::{Attempt, if_present};
use crate::plan::{Missing, Site};
use crate::saved::{Ports, Saved, Stacks};
use crate::{Device, Goal, PortRole, Result, Selection, Values};

pub(super) struct Node<'a> {
    /// Whether ports were named, so that the host is not judged as a whole.
    pub is_named: bool,
    /// Without the names of the ports that are gone. `None` if that leaves none.
    pub present: Option<Selection>,
    pub rails: Vec<Rail<'a>>,
    pub spares: Vec<Rail<'a>>,
    /// The RDMA devices of the VFs and SFs.
    pub virtuals: Vec<&'a Device>,
    /// Those in use whose port is not examined, as in a virtual machine. Each stands for its port.
    pub lone: Vec<Rail<'a>>,
    pub missing: Vec<(Missing, Values)>,
    /// What the profiles expect of the host.
    pub declared: Values,
    pub routes: Routes,
}

/// The addresses of a netdev, and of all that is stacked on it.
pub(super) fn addresses(
    machine: &dyn Machine,
    routes: &Routes,
    netdev: &str,
) -> Attempt<Vec<Address>> {
    let mut found = Vec::new();
    for netdev in [netdev.to_owned()]
        .into_iter()
        .chain(machine.above(netdev)?)
    {
        // A container's interface can go at any time.
        let index = if_present(machine.number(&format!("/sys/class/net/{netdev}/ifindex")))?;
        for interface in index.into_iter() {
            let address = |own| Address {
                netdev: netdev.clone(),
                interface,
                own,
            };
            found.extend(routes.addresses(interface).map(address));
        }
    }
    Ok(found)
}

/// What the evidence comes from.
struct Survey<'a, 's> {
    site: &'s Site<'a>,
    saved: &'s Saved,
    stacks: Stacks<'s>,
    routes: &'s Routes,
    management: BTreeSet<String>,
    is_named: bool,
}

impl<'a> Survey<'a, '_> {
    fn link<'n>(&'n self, netdev: &'n str) -> Link<'n> {
        let machine = self.site.store.machine;
        Link { machine, netdev }
    }

    fn addresses(&self, netdev: &str) -> Attempt<Vec<Address>> {
        addresses(self.site.store.machine, self.routes, netdev)
    }

    fn port(&self, port: &'a Device) -> Attempt<Rail<'a>> {
        let topology = self.site.topology;
        let (rdma, link) = (topology.rdma_of(port), self.link(&port.name));
        let mut rail = Rail {
            port,
            reason: Reason::Nothing,
            is_up: link.readiness()? > Readiness::Down,
            role: self.stacks.role(&port.id),
            card_ports: topology
                .ports
                .iter()
                .filter(|it| it.card() == port.card())
                .count(),
            written: [port]
                .into_iter()
                .chain(rdma)
                .flat_map(|it| self.stacks.written(it))
                .collect(),
            declared: self.stacks.declared(&port.id),
            addresses: Vec::new(),
        };
        for function in port.functions() {
            rail.addresses.extend(self.addresses(&function.name)?);
        }
        let is_covered = rail.is_covered();
        rail.reason = match () {
            () if self.is_named => Reason::Named,
            () if is_covered && self.saved.singles_out(port, rdma) => Reason::NamedByProfile,
            () if !is_covered && self.saved.excludes(port, rdma) => Reason::Excluded,
            () if !is_covered && self.management.contains(&port.id) => Reason::Management,
            () if !rail.addresses.is_empty() => Reason::Addressed,
            () if port.bonds().next().is_some() => Reason::Bonded,
            () if is_covered && rail.is_up => Reason::Covered,
            () if is_covered && link.was_up() => Reason::WasUp,
            () if self.has_vfs_in_use(port)? => Reason::VfsInUse,
            () => Reason::Nothing,
        };
        Ok(rail)
    }

    fn has_vfs_in_use(&self, port: &Device) -> Attempt<bool> {
        let own = self.site.topology.rdma.iter().filter(|vf| vf.uses(port));
        for netdev in own.filter_map(|vf| vf.netdev.as_ref()) {
            if !self.addresses(netdev)?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn lone(&self, vf: &'a Device, netdev: &str) -> Attempt<Option<Rail<'a>>> {
        let (is_up, addresses) = (
            self.link(netdev).readiness()? > Readiness::Down,
            self.addresses(netdev)?,
        );
        let reason = match () {
            () if self.is_named => Reason::Named,
            () if !addresses.is_empty() => Reason::Addressed,
            () if is_up && self.site.topology.ports.is_empty() => Reason::LastResort,
            () => return Ok(None),
        };
        Ok(Some(Rail {
            port: vf,
            reason,
            is_up,
            role: PortRole::Compute,
            card_ports: 1,
            written: self.stacks.written(vf),
            declared: self.stacks.declared(&Device::host().id),
            addresses,
        }))
    }
}

impl<'a> Node<'a> {
    /// `saved` is what the host follows. A profile that is the goal is laid over that.
    pub fn survey(
        site: &Site<'a>,
        mut saved: Saved,
        goal: Goal,
        selection: &Selection,
    ) -> Result<Self> {
        let (topology, is_named) = (site.topology, !selection.devices.is_empty());
        let present = presence::present(site, &saved, selection)?;
        let with_vfs = |it: &Selection| {
            topology.select(&Selection {
                vfs: true,
                ..it.clone()
            })
        };
        let chosen = present
            .as_ref()
            .map(with_vfs)
            .transpose()?
            .unwrap_or_default();
        let chosen: HashSet<_> = chosen
            .ports
            .iter()
            .chain(&chosen.rdma)
            .map(|it| it.id.clone())
            .collect();
        let (routes, management) = (Routes::read(site.store.machine)?, site.spared()?);
        if let Goal::Profile(profile) = goal {
            profile.validate()?;
            let ports = match is_named {
                true => Ports::Only(chosen.iter().cloned().collect()),
                false => Ports::AllBut(management.clone()),
            };
            saved.apply(profile, &ports, BTreeSet::new(), selection.vfs, false)?;
        }
        let survey = Survey {
            site,
            saved: &saved,
            stacks: Stacks::new(&saved, topology),
            routes: &routes,
            management,
            is_named,
        };
        let is_chosen = |device: &&Device| chosen.contains(&device.id);
        let ports = topology
            .ports
            .iter()
            .filter(is_chosen)
            .map(|port| survey.port(port));
        let mut ports = ports.collect::<Attempt<Vec<_>>>()?;
        rails::infer(&mut ports);
        let (rails, spares) = ports.into_iter().partition(Rail::counts);

        let virtuals = Vec::from_iter(
            topology
                .rdma
                .iter()
                .filter(is_chosen)
                .filter(|it| it.is_virtual()),
        );
        let mut lone = Vec::new();
        for vf in virtuals
            .iter()
            .filter(|vf| !vf.ports.iter().any(|id| chosen.contains(id)))
        {
            lone.extend(
                vf.netdev
                    .as_ref()
                    .map(|netdev| survey.lone(vf, netdev))
                    .transpose()?
                    .flatten(),
            );
        }
        let missing = presence::missing(site, &saved, goal, selection)?;
        let with_declared = |it: Missing| {
            let declared = saved.declared_of(&it.port);
            (it, declared)
        };
        Ok(Self {
            missing: missing.into_iter().map(with_declared).collect(),
            declared: survey.stacks.declared(&Device::host().id),
            is_named,
            present,
            rails,
            spares,
            virtuals,
            lone,
            routes,
        })
    }

    fn all(&self) -> impl Iterator<Item = &Rail<'a>> {
        self.rails.iter().chain(&self.spares).chain(&self.lone)
    }

    pub fn ports(&self) -> Vec<PortHealth> {
        let mut all = Vec::from_iter(self.all());
        all.sort_by_key(|it| &it.port.pci);
        let describe = |it: &Rail| PortHealth {
            name: it.port.name.clone(),
            is_rail: it.counts(),
            reason: it.reason.to_string(),
            is_examined: it.port.is_virtual(),
            link: LinkFacts {
                is_up: it.is_up,
                ..LinkFacts::default()
            },
            ..PortHealth::default()
        };
        all.into_iter().map(describe).collect()
    }

    /// What is declared of each device, by its name.
    pub fn declarations(&self) -> HashMap<String, Values> {
        let ports = self.all().flat_map(|it| {
            it.port
                .functions()
                .map(|function| (&function.name, &it.declared))
        });
        let missing = self
            .missing
            .iter()
            .map(|(it, declared)| (&it.port.name, declared));
        let host = Device::host().name;
        let all = ports.chain(missing).chain([(&host, &self.declared)]);
        all.map(|(name, declared)| (name.clone(), declared.clone()))
            .collect()
    }
}
