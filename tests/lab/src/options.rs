//! What kind of guest to boot.

use std::path::PathBuf;

use roce_sim::PcieLink;
use roce_sim::firmware::{Card, Model, Quirk};

/// Which of Debian's kernels the guest runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Kernel {
    /// The one in trixie-backports.
    Newest,
    /// Debian 12's.
    #[value(name = "6.1")]
    V6_1,
}

/// The guest and its cards.
#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// Number of cards
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(0..=16))]
    pub nics: u8,
    /// Give each card two ports, as two PCI functions
    #[arg(long)]
    pub dual_port: bool,
    /// Let each port make this many virtual functions, through sriov_numvfs
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u8).range(0..=3))]
    pub vfs: u8,
    /// Kind of card: cx4, cx5, cx6dx, cx7, cx8, bf2 or bf3
    #[arg(long, default_value = "cx6dx")]
    pub model: Model,
    /// Make firmware depart from the model's guess; a wrong word lists the quirks
    #[arg(long = "quirk", value_name = "WORD")]
    pub quirks: Vec<Quirk>,
    /// Train the cards' PCIe links no higher than this generation and width, such as 1x4
    #[arg(long, value_name = "GxW")]
    pub pcie_link: Option<PcieLink>,
    /// The best link that the root ports can do; by default the card's own
    #[arg(long, value_name = "GxW")]
    pub pcie_slot: Option<PcieLink>,
    /// Which of Debian's kernels to boot
    #[arg(long, value_enum, default_value_t = Kernel::Newest)]
    pub kernel: Kernel,
    /// Boot with lockdown=integrity, as under Secure Boot
    #[arg(long)]
    pub lockdown: bool,
    /// Boot systemd, udev, D-Bus and polkit instead of a shell script
    #[arg(long)]
    pub systemd: bool,
    /// Build the kernel's fwctl modules and load them (newest kernel, no lockdown)
    #[arg(long)]
    pub fwctl: bool,
    /// Load the kernel modules in this folder, in place of Debian's of the same names
    #[arg(long, value_name = "DIR")]
    pub modules: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            nics: 1,
            dual_port: false,
            vfs: 0,
            model: Model::Cx6Dx,
            quirks: Vec::new(),
            pcie_link: None,
            pcie_slot: None,
            kernel: Kernel::Newest,
            lockdown: false,
            systemd: false,
            fwctl: false,
            modules: None,
        }
    }
}

impl Options {
    /// Ports on each card.
    pub fn ports(&self) -> usize {
        1 + usize::from(self.dual_port)
    }

    /// PCI functions on each card, virtual ones included.
    pub(crate) fn functions(&self) -> usize {
        self.ports() * (1 + usize::from(self.vfs))
    }

    /// The best link that a root port can do.
    pub(crate) fn slot(&self) -> PcieLink {
        self.pcie_slot.unwrap_or(PcieLink::of(self.model))
    }

    /// Whether lockdown has to wait for the drivers: it would refuse unsigned modules.
    pub(crate) fn locks_down_late(&self) -> bool {
        self.lockdown && self.modules.is_some()
    }

    /// A card of the chosen kind, in its factory state.
    pub(crate) fn card(&self, base_mac: u64) -> Card {
        let mut card = Card::new(self.model, self.ports(), base_mac);
        card.quirks.extend(&self.quirks);
        card.reset();
        card
    }
}
