//! NCCL and UCX each hold one class for the whole host, so they get the compute ports'.

use super::{Site, Targets};
use crate::access::Session;
use crate::profile::{Wanted, unprotected};
use crate::saved::{Saved, Stacks};
use crate::settings::UCX_DEFAULT_TOS;
use crate::{Device, Note, NoteKind, PortRole, Profile, Result, Topology, Values, keys, text};

fn dscp(values: &Values) -> Option<u8> {
    keys::TOS.among(values).map(|tos| tos >> 2)
}

pub(super) fn is_class_key(key: &str) -> bool {
    [keys::NCCL_TOS.name(), keys::UCX_TOS.name()].contains(&key)
}

impl Targets {
    /// Wants of the host what the profile does with these roles, and tells the class that it gives.
    pub(super) fn add_host(
        &mut self,
        profile: &Profile,
        role: impl Fn(&Device) -> PortRole,
    ) -> Option<u8> {
        let is_compute = |(port, wanted): &&(Device, Wanted)| {
            wanted.role().unwrap_or(role(port)) == PortRole::Compute
        };
        let compute: Vec<_> = self.marked.iter().filter(is_compute).collect();
        let whole = profile.for_host(&Vec::from_iter(compute.iter().map(|(_, wanted)| wanted)));
        let class = dscp(&whole.values);
        let nccl = keys::NCCL_TOS
            .among(&whole.values)
            .flatten()
            .map(|tos| tos >> 2);
        let is_odd = |own| nccl.is_some_and(|nccl| nccl != own);
        let odd = (compute.iter()).filter(|(_, wanted)| dscp(&wanted.values).is_some_and(is_odd));
        let why = format!(
            "NCCL and UCX will not use its class; if it carries no jobs, give it `{} = \"{}\"`",
            keys::ROLE,
            PortRole::Storage
        );
        self.class_notes = odd
            .map(|(port, _)| Note::about(NoteKind::Advice, &port.name, None, &why))
            .collect();
        self.set_host(&whole);
        class
    }

    fn set_host(&mut self, whole: &Wanted) {
        let host = Device::host();
        *self.wanted_mut(&host) = whole.for_device(&host);
    }
}

/// Whether a profile may give NCCL and UCX its class. It may not take them off that of a compute
/// port which it does not mark itself.
pub(super) fn share(
    targets: &mut Targets,
    profile: &Profile,
    saved: &Stacks,
    topology: &Topology,
    session: &mut Session,
) -> bool {
    let Some(class) = targets.add_host(profile, |port| saved.role(&port.id)) else {
        return true;
    };
    let is_marked = |port: &Device| {
        (targets.marked.iter()).any(|(own, wanted)| {
            own.id == port.id
                && (dscp(&wanted.values).is_some() || wanted.role() == Some(PortRole::Storage))
        })
    };
    let is_other = |port: &&Device| {
        !is_marked(port)
            && saved.role(&port.id) == PortRole::Compute
            && !targets.spared.contains(&port.id)
            && !targets.excluded.contains(&port.id)
    };
    let others: Vec<_> = topology.ports.iter().filter(is_other).collect();
    if others.is_empty() {
        return true;
    }
    let mut read = |device: &Device, keys: &[&str]| {
        let asked = keys.iter().map(|&key| (key.into(), 0u8.into())).collect();
        session.io(device).read_for(&asked)
    };
    let host = read(
        &Device::host(),
        &[keys::NCCL_TOS.name(), keys::UCX_TOS.name()],
    );
    let in_use = [
        host.read(keys::NCCL_TOS).known().flatten(),
        host.read(keys::UCX_TOS)
            .known()
            .map(|tos| tos.unwrap_or(UCX_DEFAULT_TOS)),
    ];
    let mut relying = Vec::new();
    for (port, rdma) in others
        .into_iter()
        .filter_map(|port| Some((port, topology.rdma_of(port)?)))
    {
        let own = [
            dscp(&read(rdma, &[keys::TOS.name()]).settings),
            dscp(&saved.written(rdma)),
        ];
        if own.into_iter().flatten().any(|own| {
            own != 0 && own != class && in_use.iter().flatten().any(|tos| tos >> 2 == own)
        }) {
            relying.push(port.name.clone());
        }
    }
    if relying.is_empty() {
        return true;
    }
    let named = profile.for_host(&[]);
    targets.set_host(&named);
    if named.values.contains_key(keys::NCCL_TOS.name()) {
        return false;
    }
    let why = format!(
        "NCCL and UCX keep the class of {}; to move them anyway, name {} and {}",
        text::some_of(&relying),
        keys::NCCL_TOS,
        keys::UCX_TOS
    );
    targets.class_notes = vec![Note::about(
        NoteKind::Advice,
        &Device::host().name,
        None,
        why,
    )];
    false
}

/// A profile that may not move the class does not give it up either, whatever it replaces.
pub(super) fn keep(after: &mut Saved, before: &Stacks, site: &Site) -> Result<()> {
    let host = Device::host();
    let still = Stacks::new(&site.over_baked(after)?, site.topology).written(&host);
    let mut kept = before.written(&host);
    kept.retain(|key, _| is_class_key(key) && !still.contains_key(key));
    after.hold(&host, kept, |_| true);
    Ok(())
}

/// Warns of the ports whose profiles, added up, leave RoCE outside PFC.
pub(super) fn note_unprotected(
    targets: &mut Targets,
    stacks: &Stacks,
    topology: &Topology,
    ports: &[Device],
) {
    let warning = |port: &Device| {
        let (own, dscp) = (
            stacks.written(port),
            dscp(&stacks.written(topology.rdma_of(port)?))?,
        );
        let mapped = own.get(keys::DSCP_MAP.at(dscp).as_ref());
        let priority = mapped
            .and_then(crate::Value::int)
            .unwrap_or((dscp >> 3).into());
        let why = unprotected(dscp.into(), priority, own.get(keys::PFC.name())?.mask())?;
        Some(Note::about(NoteKind::Advice, &port.name, None, why))
    };
    let mut notes: Vec<_> = ports.iter().filter_map(warning).collect();
    notes.retain(|note| !targets.notes.contains(note));
    targets.notes.extend(notes);
}
