//! Which ports should be up. A spare that was never cabled must not drain a node.

use std::fmt;

use crate::kernel::address::Own;
use crate::{Device, PortRole, Values};

/// Why a port should be up, or why not.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Reason {
    Named,
    NamedByProfile,
    Addressed,
    Bonded,
    VfsInUse,
    Covered,
    WasUp,
    LikeRails,
    LastResort,
    // From here on, it is a spare.
    Nothing,
    /// It is down, though a profile covers it and some of its like are rails.
    Doubtful,
    Management,
    Excluded,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Named => "it was named",
            Self::NamedByProfile => "a profile names it",
            Self::Addressed => "it has an address",
            Self::Bonded => "it is in a bond",
            Self::VfsInUse => "one of its VFs has an address",
            Self::Covered => "a profile covers it",
            Self::WasUp => "a profile covers it, and it has been up",
            Self::LikeRails => "most of its like are rails",
            Self::LastResort => "no other port is a rail",
            Self::Nothing => "nothing says that it should be up",
            Self::Doubtful => "it may be a spare",
            Self::Management => "it carries the management path",
            Self::Excluded => "a profile excludes it",
        })
    }
}

/// A port, with the evidence that it should be up.
pub(super) struct Rail<'a> {
    pub port: &'a Device,
    pub reason: Reason,
    pub is_up: bool,
    pub role: PortRole,
    /// How many ports its card has.
    pub card_ports: usize,
    /// What the profiles write on it and on its RDMA device.
    pub written: Values,
    /// What they expect of it.
    pub declared: Values,
    pub addresses: Vec<Address>,
}

/// An address of a port, or of a bond or VLAN above it.
pub(super) struct Address {
    pub netdev: String,
    pub interface: u32,
    pub own: Own,
}

impl Rail<'_> {
    pub fn counts(&self) -> bool {
        self.reason < Reason::Nothing
    }

    pub fn is_covered(&self) -> bool {
        !self.written.is_empty() || !self.declared.is_empty()
    }

    /// Ports of one kind are on the same kind of card, and have one role.
    pub fn kind(&self) -> (&str, usize, PortRole) {
        (&self.port.model, self.card_ports, self.role)
    }

    /// Whether the two are likely to be cabled alike. A card's second port often is not.
    pub fn is_like(&self, other: &Self) -> bool {
        let number = |rail: &Self| rail.port.pci.bytes().last();
        (self.kind(), number(self)) == (other.kind(), number(other))
    }
}

/// Judges the ports with no evidence of their own by the others.
pub(super) fn infer(ports: &mut [Rail]) {
    let by_its_like = |port: &Rail| {
        let like = || ports.iter().filter(|it| it.is_like(port));
        let rails = like().filter(|it| it.counts()).count();
        let others = like().filter(|it| it.reason == Reason::Nothing).count();
        match port.reason {
            Reason::Nothing if rails > others || (port.is_up && rails == others) => {
                Reason::LikeRails
            }
            Reason::Nothing if rails > 0 && port.is_covered() => Reason::Doubtful,
            known => known,
        }
    };
    let reasons = Vec::from_iter(ports.iter().map(by_its_like));
    (ports.iter_mut().zip(reasons)).for_each(|(port, reason)| port.reason = reason);
    // A host that is not set up yet, or that has only its management path, still has a verdict.
    for next in [Reason::Nothing, Reason::Management] {
        if !ports.iter().any(Rail::counts) {
            let is_next =
                |it: &&mut Rail| it.reason == next && (it.is_up || it.port.bond.is_some());
            (ports.iter_mut().filter(is_next)).for_each(|port| port.reason = Reason::LastResort);
        }
    }
}
