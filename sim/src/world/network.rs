//! How netdevs stack: bonds, VLANs, carrier and MTU.

use libc::{EINVAL, ERANGE};

use super::{Dev, LinkKind, World};
use crate::driver::{Driver, MAX_NETDEV_MTU};
use crate::{Kernel, ensure};

impl World {
    /// The netdevs directly below this one.
    pub fn lowers(&self, dev: Dev) -> Vec<Dev> {
        match self.link_kind(dev) {
            Some(LinkKind::Bond(members)) => {
                let present = members.iter().filter(|at| self.nics[at.nic].present);
                present.copied().map(Dev::Mlx5).collect()
            }
            Some(&LinkKind::Vlan(lower)) => vec![lower],
            _ => Vec::new(),
        }
    }

    /// The bond or VLAN directly above this netdev.
    pub fn upper(&self, dev: Dev) -> Option<Dev> {
        let above = self
            .system
            .links
            .iter()
            .position(|link| match (&link.kind, dev) {
                (LinkKind::Bond(members), Dev::Mlx5(at)) => members.contains(&at),
                (&LinkKind::Vlan(lower), _) => lower == dev,
                _ => false,
            });
        above.map(Dev::Link)
    }

    pub fn is_bond(&self, dev: Dev) -> bool {
        matches!(self.link_kind(dev), Some(LinkKind::Bond(_)))
    }

    pub fn master(&self, dev: Dev) -> Option<Dev> {
        self.upper(dev).filter(|&upper| self.is_bond(upper))
    }

    /// The MAC address in use. A bond's members all take the bond's.
    pub fn current_mac(&self, dev: Dev) -> u64 {
        self.netdev(self.master(dev).unwrap_or(dev)).mac
    }

    pub fn carrier(&self, dev: Dev) -> bool {
        match (dev, self.link_kind(dev)) {
            (Dev::Mlx5(at), _) => self.card(at).ports[self.function(at).port].link.is_up(),
            (_, Some(LinkKind::Bond(_) | LinkKind::Vlan(_))) => self
                .lowers(dev)
                .into_iter()
                .any(|lower| self.carrier(lower)),
            _ => true,
        }
    }

    pub fn set_mtu(&mut self, dev: Dev, mtu: u32) -> Kernel {
        if mtu == self.netdev(dev).mtu {
            return Ok(());
        }
        ensure((68..=0xffff).contains(&mtu), EINVAL)?;
        match self.link_kind(dev) {
            Some(&LinkKind::Vlan(lower)) => ensure(mtu <= self.netdev(lower).mtu, ERANGE)?,
            Some(LinkKind::Bond(_)) => self.set_members_mtu(dev, mtu)?,
            _ => ensure(mtu <= MAX_NETDEV_MTU, EINVAL)?,
        }
        if let Some(at) = self.ethernet_port(dev) {
            Driver::new(self, at).replace_queues();
            Driver::new(self, at).set_port_mtu(mtu)?;
        }
        self.devices_mut(dev).0.mtu = mtu;

        // A VLAN shrinks with its parent, and does not grow back.
        match self.upper(dev) {
            Some(vlan) if !self.is_bond(vlan) && self.netdev(vlan).mtu > mtu => {
                self.set_mtu(vlan, mtu)
            }
            _ => Ok(()),
        }
    }

    fn set_members_mtu(&mut self, bond: Dev, mtu: u32) -> Kernel {
        let members = self.lowers(bond);
        for (done, &member) in members.iter().enumerate() {
            if let Err(errno) = self.set_mtu(member, mtu) {
                for &changed in &members[..done] {
                    let _ = self.set_mtu(changed, self.netdev(bond).mtu);
                }
                return Err(errno);
            }
        }
        Ok(())
    }
}
