//! Works out what is wanted of each device, from a profile.

use std::collections::{BTreeMap, HashMap, HashSet};

use crate::profile::Wanted;
use crate::{
    Detail, Device, Error, Note, NoteKind, Profile, Record, Result, Scope, Selection, Topology,
    keys, settings,
};

/// What is wanted of one device.
pub(crate) struct Target {
    pub device: Device,
    pub wanted: Wanted,
}

/// What is wanted of a host: of the host itself, then of its ports, then of its RDMA devices.
#[derive(Default)]
pub(crate) struct Targets {
    pub targets: Vec<Target>,
    pub notes: Vec<Note>,
    /// Marking for RDMA devices that may appear later: new VFs, or the ports of a broken bond.
    pub future: Vec<Record>,
    /// The ids of such marking to take out of the saved settings.
    pub dropped: HashSet<String>,
    /// Recorded devices that the host does not have, each with why.
    pub missing: Vec<(Record, String)>,
}

/// The id under which the marking of all of a port's VFs and SFs is saved.
pub(crate) fn any_vf_id(port_id: &str) -> String {
    format!("{port_id}/*")
}

impl Targets {
    /// `management` has the ids of the ports to leave out, each with what it carries.
    pub fn from_profile(
        profile: &Profile,
        topology: &Topology,
        selection: &Selection,
        management: &BTreeMap<String, &str>,
    ) -> Result<Self> {
        let selection = Selection {
            vfs: selection.vfs || profile.covers_vfs(),
            ..selection.clone()
        };
        let mut chosen = topology.select(&selection)?;
        let mut this = Self::default();
        this.notes.extend(
            chosen
                .skipped
                .iter()
                .map(|device| Note::about(NoteKind::Skipped, &device.name, None, &device.reason)),
        );
        this.leave_out(&mut chosen, profile, management);
        if chosen.ports.is_empty() && chosen.rdma.is_empty() {
            let reasons: String = Note::join(this.notes)
                .iter()
                .map(|note| format!("\n  {note}"))
                .collect();
            return Err(Error::unsupported(format!(
                "there is no ConnectX or BlueField Ethernet port to work on{reasons}"
            )));
        }

        let wanted_for = |port: &Device| profile.for_port(port, topology.rdma_of(port));
        let mut by_port = HashMap::new();
        for port in &chosen.ports {
            let wanted = wanted_for(port)?;
            this.notes.extend(
                wanted
                    .warning
                    .iter()
                    .map(|warning| Note::about(NoteKind::Advice, &port.name, None, warning)),
            );
            this.add(port, wanted.for_device(port));
            this.expect_rdma_devices(port, topology, &wanted, selection.vfs)?;
            by_port.insert(&port.id, wanted);
        }
        this.widen_to_cards(topology, &chosen)?;
        this.advise_on_bonds(&chosen, &selection)?;
        for rdma in &chosen.rdma {
            let wanted = match rdma.ports.first().and_then(|id| by_port.get(id)) {
                Some(wanted) => wanted.clone(),
                None => {
                    let wanted = wanted_for(topology.port_of(rdma).unwrap_or(rdma))?;
                    let is_port_key = |key: &&String| {
                        settings::find(key).is_some_and(|setting| {
                            matches!(setting.scope(), Scope::Port | Scope::Card)
                        })
                    };
                    if let Some(key) = wanted
                        .required
                        .iter()
                        .find(is_port_key)
                        .filter(|_| chosen.ports.is_empty())
                    {
                        return Err(Error::unsupported(Detail::on(rdma, format!("a VF or SF takes marking only; {key} belongs to its physical port")).with_key(key)));
                    }
                    wanted
                }
            };
            this.add(rdma, wanted.for_device(rdma));
        }
        this.add_host(profile, by_port.into_values().collect())?;
        Ok(this)
    }

    pub(super) fn add(&mut self, device: &Device, wanted: Wanted) {
        if !wanted.values.is_empty() {
            self.targets.push(Target {
                device: device.clone(),
                wanted,
            });
        }
    }

    /// A bond is left out whole.
    fn leave_out(
        &mut self,
        chosen: &mut Topology,
        profile: &Profile,
        management: &BTreeMap<String, &str>,
    ) {
        let unit = |port: &Device| port.bond.clone().unwrap_or_else(|| port.name.clone());
        let mut units = HashSet::new();
        for port in &chosen.ports {
            let why = match management.get(&port.id) {
                _ if profile.excludes(port, chosen.rdma_of(port)) => {
                    "excluded by the profile".into()
                }
                Some(what) => format!(
                    "left out because it carries {what}; name it with `-d {}` to include it",
                    unit(port)
                ),
                None => continue,
            };
            if units.insert(unit(port)) {
                self.notes
                    .push(Note::about(NoteKind::Skipped, &unit(port), None, why));
            }
        }
        let (gone, kept) = std::mem::take(&mut chosen.ports)
            .into_iter()
            .partition::<Vec<_>, _>(|port| units.contains(&unit(port)));
        chosen.ports = kept;
        chosen
            .rdma
            .retain(|rdma| !gone.iter().any(|port| rdma.uses(port)));
    }

    fn expect_rdma_devices(
        &mut self,
        port: &Device,
        topology: &Topology,
        wanted: &Wanted,
        vfs: bool,
    ) -> Result<()> {
        let future = Device {
            scope: Scope::Rdma,
            ports: vec![port.id.clone()],
            name: port.name.clone(),
            ..Device::default()
        };
        let marking = wanted.for_device(&future);
        if marking.values.is_empty() {
            return Ok(());
        }
        if topology.rdma_of(port).is_none() {
            let why = "it has no RDMA device: is mlx5_ib loaded?";
            if let Some(key) = marking.required.first() {
                return Err(Error::unsupported(Detail::on(
                    port,
                    Detail::about(key, why),
                )));
            }
            self.notes.push(Note::about(
                NoteKind::Unknown,
                &port.name,
                Some(keys::TOS.name()),
                why,
            ));
        }
        let shared = topology
            .rdma_of(port)
            .is_some_and(|rdma| rdma.ports.first() != Some(&port.id));
        let ids = [
            shared.then(|| format!("{}/rdma", port.id)),
            vfs.then(|| any_vf_id(&port.id)),
        ];
        self.future.extend(ids.into_iter().flatten().map(|id| {
            Record::new(
                &Device {
                    id,
                    ..future.clone()
                },
                marking.values.clone(),
            )
        }));
        Ok(())
    }

    /// A card's settings have to be the same on all of its ports.
    fn widen_to_cards(&mut self, topology: &Topology, chosen: &Topology) -> Result<()> {
        let mut cards: HashMap<&str, (&Device, Wanted)> = HashMap::new();
        for port in &chosen.ports {
            let Some(target) = self
                .targets
                .iter()
                .find(|target| target.device.id == port.id)
            else {
                continue;
            };
            let (first, card) = cards
                .entry(port.card())
                .or_insert((port, Wanted::default()));
            let own = target.wanted.only(is_card_key);
            if let Some(key) = own.values.keys().find(|&key| {
                card.values
                    .get(key)
                    .is_some_and(|other| *other != own.values[key])
            }) {
                return Err(Error::invalid(format!(
                    "{} and {} are one card, so they cannot differ in {key}",
                    first.name, port.name
                )));
            }
            card.values.extend(own.values);
            card.required.extend(own.required);
        }
        for port in &topology.ports {
            let Some((first, card)) = cards
                .get(port.card())
                .filter(|(_, card)| !card.values.is_empty())
            else {
                continue;
            };
            match self
                .targets
                .iter_mut()
                .find(|target| target.device.id == port.id)
            {
                Some(target) => target.wanted.values.extend(card.values.clone()),
                None => {
                    let why = format!(
                        "included for congestion control only, which it shares with {}",
                        first.name
                    );
                    self.notes
                        .push(Note::about(NoteKind::Advice, &port.name, None, why));
                    self.add(port, card.clone());
                }
            }
        }
        Ok(())
    }

    fn advise_on_bonds(&mut self, chosen: &Topology, selection: &Selection) -> Result<()> {
        let mut bonds: BTreeMap<&String, Vec<&Device>> = BTreeMap::new();
        chosen.ports.iter().for_each(|port| {
            port.bond
                .iter()
                .for_each(|bond| bonds.entry(bond).or_default().push(port))
        });
        for (bond, members) in bonds {
            let mtu = |port: &&Device| {
                self.targets
                    .iter()
                    .find(|target| target.device.id == port.id)
                    .and_then(|target| target.wanted.values.get(keys::MTU.name()))
            };
            if members.iter().any(|member| mtu(member) != mtu(&members[0])) {
                return Err(Error::invalid(format!(
                    "{bond}: its members cannot differ in mtu"
                )));
            }
            let mut advise = |message: &str| {
                self.notes
                    .push(Note::about(NoteKind::Advice, bond, None, message))
            };
            if members
                .iter()
                .any(|member| selection.devices.contains(&member.name))
            {
                advise("every member of the bond is included");
            }
            if members
                .iter()
                .any(|member| member.card() != members[0].card())
            {
                advise("its members are on different cards, so RoCE cannot fail over between them");
            }
        }
        Ok(())
    }

    /// The host's files hold one ToS, so it is implied only where every port has the same.
    fn add_host(&mut self, profile: &Profile, ports: Vec<Wanted>) -> Result<()> {
        let host = Device::host();
        let mut parts = ports.iter().map(|wanted| wanted.for_device(&host));
        let mut wanted = match parts.next() {
            Some(wanted) => wanted,
            None => profile.for_port(&host, None)?.for_device(&host),
        };
        for other in parts {
            let keys: Vec<_> = wanted
                .values
                .keys()
                .chain(other.values.keys())
                .cloned()
                .collect();
            for key in keys
                .iter()
                .filter(|&key| wanted.values.get(key) != other.values.get(key))
                .collect::<Vec<_>>()
            {
                wanted.values.remove(key);
                self.notes.push(Note::about(
                    NoteKind::Skipped,
                    "host",
                    Some(key),
                    "the ports differ in ToS; name the value to use",
                ));
            }
        }
        if !wanted.values.is_empty() {
            self.targets.insert(
                0,
                Target {
                    device: host,
                    wanted,
                },
            );
        }
        Ok(())
    }
}

pub(super) fn is_card_key(key: &str) -> bool {
    settings::find(key).is_some_and(|setting| setting.scope() == Scope::Card)
}
