//! Which host to simulate, as a comma list of words.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::ParseError;
use crate::firmware::{Model, Quirk, Rights};
use crate::pcie::Board;

const HELP: &str = "\
inbox                 the upstream driver (default)
ofed                  NVIDIA's driver, with traffic_class and ecn/ in sysfs
linux-7               the upstream driver of Linux 7.0, with rate limits above 255 Gb/s
cards=N               0 to 64 cards (default 2; 3 with management-bond)
dual-port             two ports on each card
model=M               cx4, cx5, cx6dx (default), cx7, cx8, bf2 or bf3
quirk=Q               firmware departs from the model's guess; a wrong Q lists them
link-ms=N             a link takes up to 60000 ms to come up, and has no speed meanwhile
bond                  each card's two ports in a hardware bond, with one RDMA device
twins                 each port also shows as a second PCI function, as with Socket Direct
soft-bond             a bond across the first two cards
management-bond       the default route on a VLAN over a bond of the first two ports
diskless              booted by PXE through the first port, with its root on NFS and no default route
vfs=N                 up to 256 virtual functions on each port
sfs=N                 up to 256 subfunctions on each port
switchdev             representors beside each uplink
multiport-eswitch     as switchdev, with one RDMA device for a card's two ports
bluefield-nic         BlueField cards in NIC mode
bluefield-dpu         BlueField cards in DPU mode: firmware refuses the host's writes
bluefield-restricted  as bluefield-dpu, with no DCB and no port counters
infiniband            adds an InfiniBand card
other-vendor          adds another vendor's RDMA NIC
broken                adds a function whose every query fails
pcie-switches         each two cards share a PCIe switch
gpus                  and each has a GPU there, whose open driver has dma-buf
gpus=peermem          the same, with the proprietary driver and nvidia-peermem
gpus=no-route         the same, with neither
data-direct           adds ConnectX-8's Data Direct function
iommu=on              an IOMMU that translates
iommu=pt              an IOMMU that passes addresses through
vm                    a virtual machine, whose PCIe bridges are invented
arm                   an Arm CPU, which has no flag for a hypervisor
lockdown              kernel lockdown: no gateway, no debugfs
unprivileged          the caller can only read
net-admin             the caller has CAP_NET_ADMIN but is not root
firmware-dcbx         firmware runs DCBX, and the switch asks for PFC on priority 4
lldpad                lldpad is running
stale-driver          the driver believes in DSCP trust, but the cards trust PCP
hostname=NAME         also decides the MAC and IP addresses (default sim)
";

pub(crate) const MAX_CARDS: usize = 64;
pub(crate) const MAX_FUNCTIONS: usize = 256;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum User {
    #[default]
    Root,
    NetAdmin,
    Unprivileged,
}

/// The shape of a new host. See [`Layout::help`] for the words that it is parsed from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub(crate) ofed: bool,
    #[serde(default)]
    pub(crate) linux_7: bool,
    cards: Option<usize>,
    dual_port: bool,
    pub(crate) model: Model,
    #[serde(default)]
    pub(crate) quirks: BTreeSet<Quirk>,
    #[serde(default)]
    pub(crate) link_ms: u64,
    pub(crate) bond: bool,
    #[serde(default)]
    pub(crate) twins: bool,
    #[serde(default)]
    pub(crate) multiport_eswitch: bool,
    pub(crate) soft_bond: bool,
    pub(crate) management_bond: bool,
    #[serde(default)]
    pub(crate) diskless: bool,
    pub(crate) vfs: usize,
    pub(crate) sfs: usize,
    pub(crate) switchdev: bool,
    pub(crate) rights: Rights,
    pub(crate) infiniband: bool,
    pub(crate) other_vendor: bool,
    pub(crate) broken: bool,
    pub(crate) lockdown: bool,
    pub(crate) user: User,
    pub(crate) firmware_dcbx: bool,
    pub(crate) lldpad: bool,
    pub(crate) stale_driver: bool,
    #[serde(default)]
    pub(crate) board: Board,
    hostname: Option<String>,
}

impl Layout {
    /// The words, one to a line, each with its meaning.
    pub fn help() -> &'static str {
        HELP
    }

    pub(crate) fn cards(&self) -> usize {
        self.cards.unwrap_or(2 + usize::from(self.management_bond))
    }

    pub(crate) fn ports(&self) -> usize {
        1 + usize::from(self.dual_port || self.bond)
    }

    pub(crate) fn hostname(&self) -> &str {
        self.hostname.as_deref().unwrap_or("sim")
    }

    fn bluefield(&mut self, rights: Rights) {
        self.rights = rights;
        if !self.model.is_bluefield() {
            self.model = Model::Bf3;
        }
    }

    fn take(&mut self, item: &str) -> Result<(), ParseError> {
        let (word, value) = match item.split_once('=') {
            Some((word, value)) => (word.trim(), Some(value.trim())),
            None => (item, None),
        };
        match (word.to_ascii_lowercase().as_str(), value) {
            ("inbox", None) => self.ofed = false,
            ("ofed", None) => self.ofed = true,
            ("linux-7", None) => self.linux_7 = true,
            ("cards", Some(n)) => self.cards = Some(count(word, n, 0..=MAX_CARDS)?),
            ("dual-port", None) => self.dual_port = true,
            ("model", Some(model)) => self.model = model.parse()?,
            ("quirk", Some(quirk)) => self.quirks.extend([quirk.parse::<Quirk>()?]),
            ("link-ms", Some(n)) => self.link_ms = count(word, n, 0..=60_000)? as u64,
            ("bond", None) => self.bond = true,
            ("twins", None) => self.twins = true,
            ("multiport-eswitch", None) => {
                (self.multiport_eswitch, self.switchdev, self.dual_port) = (true, true, true)
            }
            ("soft-bond", None) => self.soft_bond = true,
            ("management-bond", None) => self.management_bond = true,
            ("diskless", None) => self.diskless = true,
            ("vfs", Some(n)) => self.vfs = count(word, n, 0..=MAX_FUNCTIONS)?,
            ("sfs", Some(n)) => self.sfs = count(word, n, 0..=MAX_FUNCTIONS)?,
            ("switchdev", None) => self.switchdev = true,
            ("bluefield-nic", None) => self.bluefield(Rights::Full),
            ("bluefield-dpu", None) => self.bluefield(Rights::ReadOnly),
            ("bluefield-restricted", None) => self.bluefield(Rights::Restricted),
            ("infiniband", None) => self.infiniband = true,
            ("other-vendor", None) => self.other_vendor = true,
            ("broken", None) => self.broken = true,
            ("lockdown", None) => self.lockdown = true,
            ("unprivileged", None) => self.user = User::Unprivileged,
            ("net-admin", None) => self.user = User::NetAdmin,
            ("firmware-dcbx", None) => self.firmware_dcbx = true,
            ("lldpad", None) => self.lldpad = true,
            ("stale-driver", None) => self.stale_driver = true,
            ("hostname", Some(name)) if is_name(name, 64) => self.hostname = Some(name.to_owned()),
            (word, value) if self.board.take(word, value) => {}
            _ => {
                let message = format!("{item:?} is not a layout word; the words are\n{HELP}");
                return Err(ParseError(message.trim_end().to_owned()));
            }
        }
        Ok(())
    }
}

/// Whether this can name a host or a device.
pub(crate) fn is_name(name: &str, longest: usize) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    (1..=longest).contains(&name.len()) && !name.starts_with('.') && name.chars().all(plain)
}

fn count(word: &str, text: &str, range: RangeInclusive<usize>) -> Result<usize, ParseError> {
    let (least, most) = (range.start(), range.end());
    let number = text.parse().ok().filter(|n| range.contains(n));
    number.ok_or_else(|| ParseError(format!("{word} takes {least} to {most}, not {text:?}")))
}

impl FromStr for Layout {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let mut layout = Self::default();
        for item in text
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
        {
            layout.take(item)?;
        }
        let conflict = if layout.soft_bond && (layout.bond || layout.management_bond) {
            "soft-bond cannot share its ports with bond or management-bond"
        } else if layout.soft_bond && layout.cards() < 2 {
            "soft-bond needs two cards"
        } else if layout.management_bond && layout.cards() * layout.ports() < 2 {
            "management-bond needs two ports"
        } else if layout.twins && layout.cards() > MAX_CARDS / 2 {
            "twins take at most 32 cards"
        } else if layout.diskless && layout.cards() == 0 {
            "diskless needs a card"
        } else {
            return Ok(layout);
        };
        Err(ParseError(conflict.to_owned()))
    }
}
