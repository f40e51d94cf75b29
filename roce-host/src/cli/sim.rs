//! `sim`: makes a simulated host, and makes things happen to it.

use clap::Subcommand;
use roce_sim::{Fault, Layout, PcieCondition, Scenario};

use super::{Context, Status};
use crate::{Error, Options, Profile, Result, Selection};

#[derive(Subcommand)]
pub enum Sim {
    /// Make a simulated host of a chosen layout
    #[command(after_help = Layout::help())]
    Create {
        /// Words joined by commas, such as ofed,dual-port,vfs=4
        layout: Option<Layout>,
    },
    /// Make the cards misbehave
    #[command(after_help = Fault::HELP)]
    Fault { fault: Fault },
    /// Start traffic on every port. A host that has never been changed first gets `lossless`
    #[command(after_help = Scenario::help())]
    Traffic { scenario: Scenario },
    /// End all faults
    Heal,
    /// Reload the driver
    Reload,
    /// Take the driver from a port, which stays on the bus
    Unbind {
        /// Its address, such as 0000:17:00.0
        pci: String,
    },
    /// Give the driver back to a port
    Bind {
        /// Its address
        pci: String,
    },
    /// Put a card, PCIe bridge or GPU into a condition
    #[command(after_help = PcieCondition::HELP)]
    Pcie {
        /// Its address, such as 0000:17:00.0, or 0000:00:01.0 for the root port above that
        pci: String,
        condition: PcieCondition,
    },
    /// Put a new card into a slot
    Replace {
        /// The address of its first port, such as 0000:17:00.0
        pci: String,
        /// As in a layout
        #[arg(default_value = "cx6dx")]
        model: roce_sim::firmware::Model,
    },
    /// Reboot: firmware and driver start afresh, and files stay
    Reboot,
}

impl Sim {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let directory = context
            .global
            .sim
            .as_ref()
            .ok_or_else(|| Error::invalid("name the simulated host with --sim DIR"))?;
        let open = || roce_sim::Host::open(directory);
        let done = match self {
            Self::Create { layout } => {
                roce_sim::Host::create(directory, &layout.clone().unwrap_or_default())
                    .map(|_| "Created.")
            }
            Self::Fault { fault } => open()
                .and_then(|host| host.inject(*fault))
                .map(|()| "The fault is in force."),
            Self::Traffic { scenario } => {
                let done = if set_up_if_new(context)? {
                    "The lossless preset was applied, and the scenario has started."
                } else {
                    "The scenario has started."
                };
                open()
                    .and_then(|host| host.set_traffic(*scenario))
                    .map(|()| done)
            }
            Self::Heal => open()
                .and_then(|host| host.clear_faults())
                .map(|()| "No fault is in force."),
            Self::Reload => open()
                .and_then(|host| host.reload_driver())
                .map(|()| "The driver was reloaded."),
            Self::Unbind { pci } => open()
                .and_then(|host| host.unbind(pci))
                .map(|()| "The port has no driver."),
            Self::Bind { pci } => open()
                .and_then(|host| host.bind(pci))
                .map(|()| "The port has its driver."),
            Self::Pcie { pci, condition } => open()
                .and_then(|host| host.set_pcie(pci, *condition))
                .map(|()| "The condition is in force."),
            Self::Replace { pci, model } => open()
                .and_then(|host| host.replace_card(pci, *model))
                .map(|()| "The card was replaced."),
            Self::Reboot => open().and_then(|host| host.reboot()).map(|()| "Rebooted."),
        };
        let done = done.map_err(|error| Error::io(format!("{}: {error}", directory.display())))?;
        context
            .out
            .result(&serde_json::json!({ "done": done }), || format!("{done}\n"))?;
        Ok(Status::Fine)
    }
}

/// The scenarios put RoCE on priority 3, which a card in its factory state does not.
fn set_up_if_new(context: &Context) -> Result<bool> {
    let host = context.host()?;
    let is_new = host.history()?.is_empty();
    let apply = |profile| host.apply(&profile, &Selection::all(), &Options::default());
    // A host that may not be changed, such as one behind a DPU, still has counters to look at.
    Ok(is_new && Profile::preset("lossless").and_then(apply).is_ok())
}
