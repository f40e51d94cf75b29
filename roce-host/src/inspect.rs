//! A host's settings, with the facts about its ports that are not settings.

use mlxreg_sys::RouteKind;

use crate::kernel::gid::{self, Gid};
use crate::kernel::link::Readiness;
use crate::settings::bluefield;
use crate::settings::{self, Need};
use crate::{Host, Note, NoteKind, Record, Result, Scope, Selection, Snapshot, keys, text};

/// All that `show` shows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Inspection {
    /// The settings.
    pub snapshot: Snapshot,
    /// The selected ports.
    pub ports: Vec<PortFacts>,
}

/// What is true of a port just now, and cannot be set.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PortFacts {
    /// The port's [`crate::Device::id`].
    pub id: String,
    /// Whether it has carrier, if that could be read.
    pub link_up: Option<bool>,
    /// Mbit/s, while the link is up.
    pub speed_mbps: Option<u32>,
    /// Its RoCE v2 GIDs: IPv4 first, link-local last.
    pub gids: Vec<Gid>,
    /// The route to its registers, or why there is none.
    pub route: Result<RouteKind, String>,
    /// How many VFs and SFs with an RDMA device it has.
    pub virtual_functions: usize,
    dpu_advice: Option<&'static str>,
}

impl PortFacts {
    /// The facts that a history keeps.
    pub(crate) fn recorded(
        id: &str,
        link_up: Option<bool>,
        speed_mbps: Option<u32>,
        virtual_functions: usize,
    ) -> Self {
        Self {
            id: id.into(),
            link_up,
            speed_mbps,
            gids: Vec::new(),
            route: Err("it was not recorded".into()),
            virtual_functions,
            dpu_advice: None,
        }
    }
}

impl Host {
    /// Reads the selected ports. `describe` adds the names and limits of congestion-control
    /// parameters, which cost a firmware command each.
    pub fn inspect(&self, selection: &Selection, describe: bool) -> Result<Inspection> {
        self.inspect_for(
            selection,
            if describe {
                &Need::Described
            } else {
                &Need::Named
            },
        )
    }

    /// As [`Host::inspect`], several times faster, for trust, flow control, MTU, marking,
    /// scheduling, buffers, accelerations and the congestion control that is on only.
    pub fn glance(&self, selection: &Selection) -> Result<Inspection> {
        self.inspect_for(selection, &Need::Glance)
    }

    fn inspect_for(&self, selection: &Selection, need: &Need) -> Result<Inspection> {
        let topology = self.topology()?;
        let mut session = self.session();
        let snapshot = self.read(&mut session, &topology, selection, need)?;
        let mut ports = Vec::new();
        for port in topology.select(selection)?.ports {
            let mut io = session.io(&port);
            let gids = topology
                .rdma_of(&port)
                .map(|rdma| gid::roce_v2(io.machine, &rdma.name, rdma.rdma_port.unwrap_or(1)));
            ports.push(PortFacts {
                id: port.id.clone(),
                dpu_advice: bluefield::advice(&mut io),
                link_up: io
                    .link()
                    .readiness()
                    .ok()
                    .map(|readiness| readiness > Readiness::Down),
                speed_mbps: io.link().speed(),
                gids: gids.and_then(Result::ok).unwrap_or_default(),
                route: io
                    .registers()
                    .map(|registers| registers.kind())
                    .map_err(|failure| failure.to_string()),
                virtual_functions: topology
                    .rdma
                    .iter()
                    .filter(|rdma| rdma.is_virtual() && rdma.uses(&port))
                    .count(),
            });
        }
        Ok(Inspection { snapshot, ports })
    }
}

impl Inspection {
    /// Each selected port's settings and facts.
    pub fn each_port(&self) -> impl Iterator<Item = (&Record, &PortFacts)> {
        // The selected ports come first, and in the same order.
        self.snapshot.of(Scope::Port).zip(&self.ports)
    }

    /// What is wrong with the host in itself, whatever the switch does.
    pub fn warnings(&self) -> Vec<Note> {
        let snapshot = &self.snapshot;
        let host = snapshot.of(Scope::Host).next();
        let gid_index = host.and_then(|host| host.read(keys::NCCL_GID_INDEX).known()?);
        let mut notes = Vec::new();
        for (port, facts) in self.each_port() {
            let mut warn = |message: String| {
                notes.push(Note::about(
                    NoteKind::Advice,
                    &port.device.name,
                    None,
                    message,
                ))
            };
            facts
                .dpu_advice
                .iter()
                .for_each(|&advice| warn(advice.into()));
            if let Some(how) = settings::stale_driver(&port.settings) {
                warn(format!("{how}; applying `{}` repairs this", keys::TRUST));
            }
            if let Some(short) = settings::Shortfall::of(&port.settings) {
                warn(short.to_string());
            }
            if let Some(mtu @ 4096..4192) = port.read(keys::MTU).known() {
                warn(format!(
                    "MTU {mtu} has no room for the headers of a 4096-byte RoCE packet; use 4200"
                ));
            }
            if let Some(index) = gid_index.map(u32::from).filter(|&index| {
                !facts.gids.is_empty() && facts.gids.iter().all(|gid| gid.index != index)
            }) {
                warn(format!(
                    "{} is {index}, but the RoCE v2 GID is at {}; unset it",
                    keys::NCCL_GID_INDEX,
                    facts.gids[0].index
                ));
            }
            let partner = self
                .each_port()
                .map(|(other, _)| other)
                .find(|other| port.device.bond.is_some() && other.device.bond == port.device.bond);
            let view = snapshot.view(port);
            let partner = partner.map(|partner| (snapshot.view(partner), "in the same bond"));
            for (other, tie) in partner
                .into_iter()
                .chain(view.twins().map(|twin| (twin, "its twin")))
            {
                let differing = view.differences(other);
                if !differing.is_empty() {
                    warn(format!(
                        "it differs from {}, {tie}, in {}",
                        other.name(),
                        text::some_of(&differing)
                    ));
                }
            }
        }
        if host.and_then(|host| host.read(keys::LLDPAD).known()) == Some(true) {
            notes.push(Note::about(
                NoteKind::Advice,
                "host",
                None,
                "lldpad is running, and may rewrite PFC, ETS and the DSCP map",
            ));
        }
        Note::join(notes)
    }
}
