//! `org.rocehost.Agent1.Port`: one physical port, from the cache.

use std::collections::BTreeMap;

use roce_host::check::PortReport;
use roce_host::reconcile::PortStatus;

use super::wire::{self, Findings, Settings, Steps};
use crate::keeper::{Handle, States};

pub struct Port {
    states: States,
    pci: String,
}

impl Port {
    pub fn new(keeper: &Handle, pci: &str) -> Self {
        Self {
            states: keeper.states(),
            pci: pci.into(),
        }
    }

    /// A port that has just gone has empty properties until its object is removed.
    fn with<T: Default>(&self, read: impl FnOnce(&PortStatus) -> T) -> T {
        let state = self.states.borrow();
        state
            .status
            .ports
            .get(&self.pci)
            .map(read)
            .unwrap_or_default()
    }

    fn with_switch<T: Default>(&self, read: impl FnOnce(&PortReport) -> T) -> T {
        let (name, state) = (self.name(), self.states.borrow());
        let mut reports = state.switch_reports.iter();
        reports
            .find(|report| report.device == name)
            .map(read)
            .unwrap_or_default()
    }
}

#[zbus::interface(name = "org.rocehost.Agent1.Port")]
impl Port {
    #[zbus(property(emits_changed_signal = "const"))]
    fn pci_address(&self) -> &str {
        &self.pci
    }

    #[zbus(property)]
    fn id(&self) -> String {
        self.with(|port| port.device.id.clone())
    }

    #[zbus(property)]
    fn name(&self) -> String {
        self.with(|port| port.device.name.clone())
    }

    #[zbus(property)]
    fn rdma_device(&self) -> String {
        self.with(|port| port.rdma.clone().unwrap_or_default())
    }

    #[zbus(property)]
    fn bond(&self) -> String {
        self.with(|port| port.device.bond.clone().unwrap_or_default())
    }

    #[zbus(property)]
    fn model(&self) -> String {
        self.with(|port| port.device.model.clone())
    }

    #[zbus(property)]
    fn firmware(&self) -> String {
        self.with(|port| port.device.firmware.clone().unwrap_or_default())
    }

    #[zbus(property)]
    fn link_state(&self) -> &str {
        let is_up = self.with(|port| port.facts.link_up);
        is_up.map_or("unknown", |is_up| if is_up { "up" } else { "down" })
    }

    #[zbus(property)]
    fn settings(&self) -> Settings {
        self.with(|port| wire::settings(&port.settings))
    }

    #[zbus(property)]
    fn unsupported(&self) -> BTreeMap<String, String> {
        self.with(|port| port.unsupported.clone())
    }

    #[zbus(property)]
    fn unreadable(&self) -> BTreeMap<String, String> {
        self.with(|port| port.unreadable.clone())
    }

    #[zbus(property)]
    fn saved_state(&self) -> String {
        wire::word(self.with(|port| port.saved.state))
    }

    #[zbus(property)]
    fn drift(&self) -> Steps {
        self.with(|port| wire::steps(&port.saved.drift))
    }

    #[zbus(property)]
    fn switch_port(&self) -> String {
        self.with_switch(|report| wire::text(report.other_end.as_deref().unwrap_or_default()))
    }

    #[zbus(property)]
    fn switch_state(&self) -> String {
        wire::word(self.with_switch(|report| report.verdict))
    }

    #[zbus(property)]
    fn switch_findings(&self) -> Findings {
        self.with_switch(wire::findings)
    }
}
