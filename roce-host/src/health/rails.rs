//! Which ports should be up. A spare that was never cabled must not drain a node.

use std::collections::{BTreeSet, HashMap};

use super::{Code, Exam, Finding, PortHealth, Severity};
use crate::kernel::address::{Own, Routes};
use crate::kernel::link::{Link, Readiness};
use crate::machine::Machine;
use crate::model::{Attempt, if_present};
use crate::plan::{Missing, Site};
use crate::saved::{Ports, Saved, Stacks};
use crate::settings::expect::waived;
use crate::{Device, Goal, PortRole, Result, Selection, Topology, Values, keys};

/// A port that should be up.
#[derive(Clone)]
pub(super) struct Rail<'a> {
    pub port: &'a Device,
    /// Why it should be, such as `it has an address`; or, on a spare, why not.
    pub reason: &'static str,
    pub is_up: bool,
    pub role: PortRole,
    /// What the profiles write on it and on its RDMA device.
    pub written: Values,
    /// What they expect of it.
    pub declared: Values,
    pub addresses: Vec<Address>,
}

/// An address of a port, or of a bond or VLAN above it.
#[derive(Clone)]
pub(super) struct Address {
    pub netdev: String,
    pub interface: u32,
    pub own: Own,
}

impl Rail<'_> {
    /// Whether the two are built and meant alike. A card's second port often has another job.
    pub fn is_like(&self, other: &Self) -> bool {
        let number = |rail: &Self| rail.port.pci.bytes().last();
        (&self.port.model, self.role, number(self))
            == (&other.port.model, other.role, number(other))
    }
}

/// The selected part of a host, and what is known of it before any card is asked.
pub(super) struct Node<'a> {
    pub selection: &'a Selection,
    pub rails: Vec<Rail<'a>>,
    pub spares: Vec<Rail<'a>>,
    /// The RDMA devices of the VFs and SFs.
    pub virtuals: Vec<&'a Device>,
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
        let Some(interface) =
            if_present(machine.number(&format!("/sys/class/net/{netdev}/ifindex")))?
        else {
            continue;
        };
        found.extend(routes.addresses(interface).map(|own| Address {
            netdev: netdev.clone(),
            interface,
            own,
        }));
    }
    Ok(found)
}

/// The saved profiles, as they would be with the goal applied.
fn followed(site: &Site, goal: Goal, chosen: &Topology, selection: &Selection) -> Result<Saved> {
    let mut saved = site.followed(&Saved::load(site.store)?)?;
    if let Goal::Profile(profile) = goal {
        profile.validate()?;
        let ports = match selection.devices.is_empty() {
            true => Ports::AllBut(site.spared()?),
            false => Ports::Only(chosen.ports.iter().map(|port| port.id.clone()).collect()),
        };
        saved.apply(profile, &ports, BTreeSet::new(), selection.vfs, false)?;
    }
    Ok(saved)
}

impl<'a> Node<'a> {
    pub fn survey(site: &Site<'a>, goal: Goal, selection: &'a Selection) -> Result<Self> {
        let (machine, topology) = (site.store.machine, site.topology);
        let chosen = topology.select(&Selection {
            vfs: true,
            ..selection.clone()
        })?;
        let saved = followed(site, goal, &chosen, selection)?;
        let (stacks, management) = (Stacks::new(&saved, topology), site.spared()?);
        let (routes, is_named) = (Routes::read(machine)?, !selection.devices.is_empty());
        let (mut rails, mut unsure, mut spares) = (Vec::new(), Vec::new(), Vec::new());
        for port in topology
            .ports
            .iter()
            .filter(|port| chosen.ports.contains(port))
        {
            let (rdma, link) = (
                topology.rdma_of(port),
                Link {
                    machine,
                    netdev: &port.name,
                },
            );
            let mut rail = Rail {
                port,
                reason: "nothing says that it should be up",
                is_up: link.readiness()? > Readiness::Down,
                role: stacks.role(&port.id),
                written: [port]
                    .into_iter()
                    .chain(rdma)
                    .flat_map(|it| stacks.written(it))
                    .collect(),
                declared: stacks.declared(&port.id),
                addresses: Vec::new(),
            };
            for function in port.functions() {
                rail.addresses
                    .extend(addresses(machine, &routes, &function.name)?);
            }
            let is_covered = !rail.written.is_empty() || !rail.declared.is_empty();
            let (list, reason) = match () {
                () if is_named => (&mut rails, "it was named"),
                () if is_covered && saved.singles_out(port, rdma) => {
                    (&mut rails, "a profile names it")
                }
                () if !is_covered && saved.excludes(port, rdma) => {
                    (&mut spares, "a profile excludes it")
                }
                () if !is_covered && management.contains(&port.id) => (&mut spares, MANAGEMENT),
                () if !rail.addresses.is_empty() => (&mut rails, "it has an address"),
                () if port.bonds().next().is_some() => (&mut rails, "it is in a bond"),
                () if is_covered && rail.is_up => (&mut rails, "a profile covers it"),
                () if is_covered && link.was_up() => {
                    (&mut rails, "a profile covers it, and it has been up")
                }
                () => (&mut unsure, rail.reason),
            };
            list.push(Rail { reason, ..rail });
        }
        let sure = rails.len();
        for port in &unsure {
            let count = |ports: &[Rail]| ports.iter().filter(|it| it.is_like(port)).count();
            let (used, others) = (count(&rails[..sure]), count(&unsure));
            match used > others || (port.is_up && used == others) {
                true => rails.push(Rail {
                    reason: "most of its like are rails",
                    ..port.clone()
                }),
                false => spares.push(port.clone()),
            }
        }
        // A host that is not set up yet, or that has only its management port, still has a verdict.
        for is_management in [false, true] {
            let is_next = |it: &mut Rail| {
                it.is_up
                    && (it.reason == MANAGEMENT) == is_management
                    && !saved.excludes(it.port, topology.rdma_of(it.port))
            };
            if rails.is_empty() {
                let reason = "it is up, and no other port is a rail";
                rails.extend(
                    spares
                        .extract_if(.., is_next)
                        .map(|it| Rail { reason, ..it }),
                );
            }
        }
        rails.sort_by_key(|rail| &rail.port.pci);
        let missing = if is_named {
            Vec::new()
        } else {
            site.missing(&saved)?
        };
        let declared = |it: Missing| {
            let declared = saved.declared_of(&it.port);
            (it, declared)
        };
        let is_chosen =
            |rdma: &&Device| rdma.is_virtual() && chosen.rdma.iter().any(|it| it.id == rdma.id);
        Ok(Self {
            virtuals: topology.rdma.iter().filter(is_chosen).collect(),
            missing: missing.into_iter().map(declared).collect(),
            declared: stacks.declared(&Device::host().id),
            selection,
            rails,
            spares,
            routes,
        })
    }

    pub fn ports(&self) -> Vec<PortHealth> {
        let rails = self.rails.iter().map(|rail| (rail, true));
        let mut all = Vec::from_iter(rails.chain(self.spares.iter().map(|spare| (spare, false))));
        all.sort_by_key(|(it, _)| &it.port.pci);
        let describe = |(it, is_rail): (&Rail, bool)| PortHealth {
            name: it.port.name.clone(),
            is_rail,
            reason: it.reason.into(),
            ..PortHealth::default()
        };
        all.into_iter().map(describe).collect()
    }

    pub fn waivers(&self) -> HashMap<String, Vec<Code>> {
        let ports = self.rails.iter().chain(&self.spares);
        let ports = ports.flat_map(|it| {
            it.port
                .functions()
                .map(|function| (&function.name, &it.declared))
        });
        let missing = self
            .missing
            .iter()
            .map(|(it, declared)| (&it.port.name, declared));
        let codes = |declared: &Values| waived(declared.get(keys::WAIVE.name())?).ok();
        let host = Device::host().name;
        let all = ports.chain(missing).chain([(&host, &self.declared)]);
        all.map(|(name, declared)| (name.clone(), codes(declared).unwrap_or_default()))
            .collect()
    }
}

const MANAGEMENT: &str = "it carries the management path";

pub(super) fn report_missing(exam: &Exam, node: &Node) {
    for (Missing { port, why }, _) in &node.missing {
        let finding = Finding::new(
            Severity::Fault,
            Code::PortMissing,
            &port.name,
            "the port is gone",
        );
        exam.find(
            (finding.evidence(format!("{} at {}: {why}.", port.model, port.pci)))
                .fix(format!("Look for the cause with `dmesg | grep {0}` and `lspci -s {0}`.", port.pci))
                .fix("If it was taken out on purpose, apply the profile again, or exclude the port in it."),
        );
    }
    if node.rails.is_empty() && node.missing.is_empty() && node.virtuals.is_empty() {
        let (severity, message) = match node.spares.is_empty() {
            true => (Severity::Unknown, "there is no ConnectX or BlueField port"),
            false => (Severity::Fault, "no port that could carry jobs is up"),
        };
        let code = if node.spares.is_empty() {
            Code::PortMissing
        } else {
            Code::LinkDown
        };
        let mut finding = Finding::new(severity, code, &Device::host().name, message);
        let skipped = exam
            .topology
            .skipped
            .iter()
            .map(|it| (&it.name, &*it.reason));
        for (name, why) in skipped.chain(node.spares.iter().map(|it| (&it.port.name, it.reason))) {
            finding = finding.evidence(format!("{name}: {why}."));
        }
        let count = exam.topology.ports.len();
        let finding = finding.evidence(format!("mlx5_core has {count} Ethernet ports here."));
        exam.find(
            finding.fix("See what `lspci -d 15b3:` and `ip link` list, or name a port with `-d`."),
        );
    }
}
