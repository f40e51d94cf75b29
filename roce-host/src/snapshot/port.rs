//! One port of a snapshot, and what follows from its settings.

use super::Snapshot;
use crate::topology::pci_address;
use crate::{Device, Priorities, Reading, Record, Scope, Trust, TypedKey, keys, settings};

/// A port, with the settings of its RDMA device and of the host beside its own.
///
/// Where a method returns `None`, [`Port::get`] tells why the setting is not known.
#[derive(Clone, Copy, Debug)]
pub struct Port<'a> {
    pub(crate) snapshot: &'a Snapshot,
    pub(crate) record: &'a Record,
}

impl Snapshot {
    /// The physical ports that were selected.
    pub fn ports(&self) -> impl Iterator<Item = Port<'_>> {
        self.of(Scope::Port)
            .filter(|record| !record.has_only_card_settings())
            .map(|record| self.view(record))
    }

    /// The first port that [is called](Port::is_called) `name`.
    pub fn port(&self, name: &str) -> Option<Port<'_>> {
        self.ports().find(|port| port.is_called(name))
    }

    pub(crate) fn view<'a>(&'a self, record: &'a Record) -> Port<'a> {
        Port {
            snapshot: self,
            record,
        }
    }
}

impl<'a> Port<'a> {
    /// Its identity.
    pub fn device(self) -> &'a Device {
        &self.record.device
    }

    /// See [`Device::name`].
    pub fn name(self) -> &'a str {
        &self.device().name
    }

    /// See [`Device::id`].
    pub fn id(self) -> &'a str {
        &self.device().id
    }

    /// The RDMA device that sends through it, not counting VFs and SFs.
    pub fn rdma(self) -> Option<&'a Device> {
        Some(&self.snapshot.rdma_of(self.device())?.device)
    }

    /// Its VFs and SFs, if they were selected. They have marking, and no settings of a port.
    pub fn virtual_functions(self) -> impl Iterator<Item = Port<'a>> {
        (self.snapshot.of(Scope::Rdma))
            .filter(move |rdma| rdma.device.is_virtual() && rdma.device.uses(self.device()))
            .map(move |record| self.snapshot.view(record))
    }

    /// Its further PCI functions, each with a netdev and an RDMA device of its own.
    pub fn twins(self) -> impl Iterator<Item = Port<'a>> {
        let records = self.snapshot.devices.iter();
        (records.filter(move |it| it.device.is_twin() && it.device.uses(self.device())))
            .map(move |record| self.snapshot.view(record))
    }

    /// The settings that `other` has too, with another value.
    pub(crate) fn differences(self, other: Self) -> Vec<String> {
        let [own, other] = [self, other].map(|port| self.snapshot.joined(port.record));
        let differs = |(key, value): (&String, _)| {
            (other.settings.get(key).is_some_and(|it| it != value)).then(|| key.clone())
        };
        own.public().filter_map(differs).collect()
    }

    /// Whether `name` is its netdev, its bond, its RDMA device or its PCI address, or a twin's.
    pub fn is_called(self, name: &str) -> bool {
        let device = self.device();
        let rdma = self.rdma().map(|rdma| rdma.name.as_str());
        [Some(self.name()), device.bond.as_deref(), rdma].contains(&Some(name))
            || pci_address(name).is_ok_and(|pci| pci == device.pci)
            || self.twins().any(|twin| twin.is_called(name))
    }

    /// What is known of a setting, whether the port, its RDMA device or the host has it.
    pub fn get<K: TypedKey>(self, key: K) -> Reading<'a, K::Value> {
        self.snapshot.get(self.record, key.as_ref()).typed()
    }

    /// The ToS that OFED forces on every program, if it forces one.
    pub fn forced_tos(self) -> Option<u8> {
        self.get(keys::TRAFFIC_CLASS).known()?
    }

    /// The ToS that rdma_cm's packets leave with: the forced one, or else its default.
    pub fn tos(self) -> Option<u8> {
        self.forced_tos().or_else(|| self.get(keys::TOS).known())
    }

    /// The DSCP in [`Port::tos`].
    pub fn dscp(self) -> Option<u8> {
        self.tos().map(|tos| tos >> 2)
    }

    /// The priority that the NIC gives rdma_cm's packets. Under PCP trust that is 0, except on a
    /// VLAN, where each program chooses and it is not known.
    pub fn roce_priority(self) -> Option<u8> {
        self.priority_of(self.dscp())
    }

    /// As [`Port::roce_priority`], for any DSCP. PCP trust gives an answer without one.
    pub(crate) fn priority_of(self, dscp: Option<u8>) -> Option<u8> {
        match self.get(keys::TRUST).known()? {
            Trust::Pcp => (!self.may_tag()).then_some(0),
            _ => self.get(keys::DSCP_MAP.at(dscp?)).known(),
        }
    }

    /// Whether anything that could tag packets is stacked on the port.
    pub(crate) fn may_tag(self) -> bool {
        (self.record.settings.keys())
            .filter_map(|key| keys::MTU_ABOVE.entry_of(key))
            .any(|netdev| Some(netdev) != self.device().bond.as_deref())
    }

    /// Whether it trusts PCP with no VLAN to carry one, so that every packet gets priority 0.
    pub(crate) fn ignores_marking(self) -> bool {
        self.get(keys::TRUST).known() == Some(Trust::Pcp) && !self.may_tag()
    }

    /// The priorities with PFC in either direction.
    pub fn pfc(self) -> Option<Priorities> {
        let sent = self.get(keys::PFC).known()?;
        let obeyed = self.get(keys::PFC_RX).known().unwrap_or_default();
        Some(Priorities::from_mask(sent.mask() | obeyed.mask()))
    }

    /// Whether global pause is obeyed, and whether it is sent.
    pub fn pause(self) -> Option<(bool, bool)> {
        Some(self.get(keys::PAUSE).known()?.directions())
    }

    /// Whether it carries the management path. Only a [`crate::Host::export`] records that, so
    /// this is false in any other snapshot.
    pub fn carries_management(self) -> bool {
        carries_management(self.device(), |id| self.snapshot.management.contains(id))
    }
}

/// Whether a device is one of the management ports, or sends through one.
pub(crate) fn carries_management(device: &Device, is_listed: impl Fn(&String) -> bool) -> bool {
    device.ports.iter().chain([&device.id]).any(is_listed)
}

impl Record {
    /// An earlier release's snapshot of one port holds the card's others too, for congestion control.
    pub(crate) fn has_only_card_settings(&self) -> bool {
        (self.settings.keys())
            .chain(self.unreadable.keys())
            .chain(self.unsupported.keys())
            .all(|key| settings::is_card_key(key))
    }
}
