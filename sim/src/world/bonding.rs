//! A hardware bond that forms or breaks while the host runs. Either replaces the RDMA devices.

use libc::EINVAL;

use super::boot::rdma;
use super::{At, Dev, LinkKind, World};
use crate::{Kernel, ensure};

impl World {
    /// Puts a card's two ports into a new bond, whose MTU they take.
    pub fn form_bond(&mut self, nic: usize) -> Kernel {
        let members = [0, 1].map(|function| At { nic, function });
        let is_free = |&at: &At| self.upper(Dev::Mlx5(at)).is_none();
        let has_two = self.card(members[0]).ports.len() == 2;
        ensure(has_two && members.iter().all(is_free), EINVAL)?;
        self.replace_rdma_devices(nic, |world| {
            world.add_hardware_bond(&members);
        });
        (members.into_iter().map(Dev::Mlx5)).try_for_each(|member| {
            let bond = self.master(member).ok_or(EINVAL)?;
            self.set_mtu(member, self.netdev(bond).mtu)
        })
    }

    /// Takes a card's ports out of their hardware bond, which stays behind empty.
    pub fn break_bond(&mut self, nic: usize) -> Kernel {
        let [first, second] = [0, 1].map(|function| At { nic, function });
        let Some(Dev::Link(bond)) = self.master(Dev::Mlx5(first)) else {
            return Err(EINVAL);
        };
        ensure(
            self.lowers(Dev::Link(bond)).contains(&Dev::Mlx5(second)),
            EINVAL,
        )?;
        self.system_mut().links[bond].kind = LinkKind::Bond(Vec::new());
        self.replace_rdma_devices(nic, |world| {
            for port in 0..2 {
                let name = format!("mlx5_{}", world.system.rdma_made);
                world.system_mut().rdma_made += 1;
                world.reshape(nic).functions[port].rdma = Some(rdma(name));
            }
        });
        Ok(())
    }

    /// The first port's new device must not pass for its old one.
    fn replace_rdma_devices(&mut self, nic: usize, replace: impl FnOnce(&mut Self)) {
        let old = self.nics[nic].functions[0].rdma.as_ref();
        let reloads = old.map_or(0, |old| old.reloads + 1);
        replace(self);
        let ports = self.reshape(nic).functions[..2].iter_mut();
        (ports.filter_map(|port| port.rdma.as_mut())).for_each(|new| new.reloads = reloads);
    }
}
