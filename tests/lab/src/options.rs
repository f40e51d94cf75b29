//! What kind of guest to boot.

use roce_sim::firmware::Model;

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
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Options {
    /// Number of cards
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(0..=16))]
    pub nics: u8,
    /// Give each card two ports, as two PCI functions
    #[arg(long)]
    pub dual_port: bool,
    /// Kind of card: cx4, cx5, cx6dx, cx7, cx8, bf2 or bf3
    #[arg(long, default_value = "cx6dx")]
    pub model: Model,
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
}

impl Default for Options {
    fn default() -> Self {
        Self {
            nics: 1,
            dual_port: false,
            model: Model::Cx6Dx,
            kernel: Kernel::Newest,
            lockdown: false,
            systemd: false,
            fwctl: false,
        }
    }
}

impl Options {
    /// Ports on each card.
    pub fn ports(&self) -> usize {
        1 + usize::from(self.dual_port)
    }
}
