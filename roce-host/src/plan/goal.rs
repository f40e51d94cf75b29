//! Works out what is wanted of each device, from a profile.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use crate::profile::{Source, Wanted};
use crate::{
    Detail, Device, Error, Note, NoteKind, PortRole, Profile, Record, Result, Scope, Selection,
    Topology, keys, settings,
};

pub(super) const NO_RDMA_DEVICE: &str = "it has no RDMA device: is mlx5_ib loaded?";

/// What is wanted of one device.
pub(crate) struct Target {
    pub device: Device,
    pub wanted: Wanted,
}

/// What is wanted of a host's devices.
#[derive(Default)]
pub(crate) struct Targets {
    targets: Vec<Target>,
    /// Where each device is among them, by its id.
    places: HashMap<String, usize>,
    pub notes: Vec<Note>,
    /// Those about the class that NCCL and UCX get.
    pub class_notes: Vec<Note>,
    /// Recorded devices that the host does not have, each with why.
    pub missing: Vec<(Record, String)>,
    /// The ports that a profile is for, or else its VFs, each with all that it says of them.
    pub marked: Vec<(Device, Wanted)>,
    /// The ids of the ports that are left out for the management path, and by the profile.
    pub spared: BTreeSet<String>,
    pub excluded: BTreeSet<String>,
    /// By device id, the keys that go back to `original`.
    pub given_up: HashMap<String, BTreeSet<String>>,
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
        let missed = |why| Note::about(NoteKind::Advice, &Device::host().name, None, why);
        this.notes
            .extend(profile.misses(topology).into_iter().map(missed));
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
            this.expect_rdma_device(port, topology, &wanted)?;
            this.expect_vfs(port, &chosen, &selection, &wanted)?;
            this.marked.push((port.clone(), wanted.clone()));
            by_port.insert(&port.id, wanted);
        }
        this.advise_on_bonds(&chosen, &selection)?;
        for rdma in &chosen.rdma {
            let wanted = match rdma.ports.first().and_then(|id| by_port.get(id)) {
                Some(wanted) => wanted.clone(),
                None => {
                    let wanted = wanted_for(topology.port_of(rdma).unwrap_or(rdma))?;
                    let is_port_key = |key: &&String| {
                        wanted.sources[*key] != Source::Preset
                            && !settings::is_declared(key)
                            && settings::find(key).is_some_and(|it| it.scope() == Scope::Port)
                    };
                    if let Some(key) = wanted
                        .required
                        .iter()
                        .find(is_port_key)
                        .filter(|_| chosen.ports.is_empty())
                    {
                        return Err(Error::unsupported(Detail::on(rdma, format!("a VF or SF takes marking only; {key} belongs to its physical port")).with_key(key)));
                    }
                    this.marked.extend(
                        chosen
                            .ports
                            .is_empty()
                            .then(|| (rdma.clone(), wanted.clone())),
                    );
                    wanted
                }
            };
            this.add(rdma, wanted.for_device(rdma));
        }
        this.add_host(profile, |_| PortRole::Compute);
        Ok(this)
    }

    /// What is already wanted of the device stands.
    pub(super) fn add(&mut self, device: &Device, wanted: Wanted) {
        self.wanted_mut(device).fill_from(&wanted);
    }

    pub(super) fn wanted_mut(&mut self, device: &Device) -> &mut Wanted {
        let place = *self.places.entry(device.id.clone()).or_insert_with(|| {
            self.targets.push(Target {
                device: device.clone(),
                wanted: Wanted::default(),
            });
            self.targets.len() - 1
        });
        &mut self.targets[place].wanted
    }

    /// Gives a port's settings to its twins, but for those that something is wanted of already.
    pub fn reach_twins(&mut self) {
        let mut twins = Vec::new();
        for Target { device, wanted } in &self.targets {
            let unasked = device
                .functions()
                .filter(|it| !self.places.contains_key(&it.id));
            twins.extend(unasked.map(|twin| (twin.clone(), wanted.only(settings::is_for_twins))));
        }
        (twins.into_iter()).for_each(|(twin, wanted)| self.add(&twin, wanted));
    }

    pub(super) fn keep_only(&mut self, scope: Scope) {
        self.targets.retain(|target| target.device.scope == scope);
        let ids = self.targets.iter().map(|target| target.device.id.clone());
        self.places = ids.zip(0..).collect();
    }

    /// The devices that the goal covers, and wants nothing of.
    pub(super) fn idle(&self) -> impl Iterator<Item = &Device> {
        let idle = self.targets.iter().filter(|it| it.wanted.values.is_empty());
        idle.map(|target| &target.device)
    }

    pub fn wanted_of(&self, device: &Device) -> Option<&Wanted> {
        let wanted = &self.targets[*self.places.get(&device.id)?].wanted;
        (!wanted.values.is_empty()).then_some(wanted)
    }

    /// The host, then its ports, then its RDMA devices.
    pub fn iter(&self) -> impl Iterator<Item = &Target> {
        [Scope::Host, Scope::Port, Scope::Rdma]
            .into_iter()
            .flat_map(|scope| {
                (self.targets.iter()).filter(move |target| {
                    target.device.scope == scope && !target.wanted.values.is_empty()
                })
            })
    }

    /// A bond is left out whole.
    fn leave_out(
        &mut self,
        chosen: &mut Topology,
        profile: &Profile,
        management: &BTreeMap<String, &str>,
    ) {
        let unit = |port: &Device| port.bond.clone().unwrap_or_else(|| port.name.clone());
        let (mut units, mut excluded) = (HashSet::new(), HashSet::new());
        for port in &chosen.ports {
            let why = match management.get(&port.id) {
                _ if profile.excludes(port, chosen.rdma_of(port)) => {
                    excluded.insert(unit(port));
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
        let carries = |port: &&Device| {
            gone.iter()
                .any(|member| unit(member) == unit(port) && management.contains_key(&member.id))
        };
        let id = |port: &Device| port.id.clone();
        self.spared = gone.iter().filter(carries).map(id).collect();
        self.excluded = gone
            .iter()
            .filter(|port| excluded.contains(&unit(port)))
            .map(id)
            .collect();
        chosen
            .rdma
            .retain(|rdma| !gone.iter().any(|port| rdma.uses(port)));
    }

    fn expect_rdma_device(
        &mut self,
        port: &Device,
        topology: &Topology,
        wanted: &Wanted,
    ) -> Result<()> {
        let marking = wanted.for_device(&Device {
            scope: Scope::Rdma,
            ..Device::default()
        });
        if marking.values.is_empty() || topology.rdma_of(port).is_some() {
            return Ok(());
        }
        if let Some(key) = marking.required.first() {
            return Err(Error::unsupported(Detail::on(
                port,
                Detail::about(key, NO_RDMA_DEVICE),
            )));
        }
        (self.notes).push(Note::about(
            NoteKind::Unknown,
            &port.name,
            Some(keys::TOS.name()),
            NO_RDMA_DEVICE,
        ));
        Ok(())
    }

    /// A key that only VFs have must not vanish where none is covered.
    fn expect_vfs(
        &mut self,
        port: &Device,
        chosen: &Topology,
        selection: &Selection,
        wanted: &Wanted,
    ) -> Result<()> {
        let key = keys::VF_MTU.name();
        let is_its = |rdma: &Device| rdma.is_virtual() && rdma.uses(port);
        if !wanted.values.contains_key(key) || chosen.rdma.iter().any(is_its) {
            return Ok(());
        }
        let why = match selection.vfs {
            true => "it has no VF or SF yet",
            false => "it is for VFs and SFs; include them with `--vfs` or `vfs = true`",
        };
        if !selection.vfs && wanted.required.contains(key) {
            return Err(Error::invalid(Detail::about(key, why)));
        }
        (self.notes).push(Note::about(NoteKind::Skipped, &port.name, Some(key), why));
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
            let mtu = |port: &&Device| self.wanted_of(port)?.values.get(keys::MTU.name());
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
}
