//! What a simulated host's administrator does to its addresses and RDMA devices.

use std::io;
use std::net::Ipv4Addr;

use libc::ENODEV;

use crate::Host;
use crate::world::{Dev, Netdev};

impl Host {
    /// Gives a netdev an address on a /24 in place of its own, or takes that away.
    pub fn set_address(&self, netdev: &str, address: Option<Ipv4Addr>) -> io::Result<()> {
        self.on_netdev(netdev, |netdev| netdev.ip = address)
    }

    /// Adds a routing table that leads out of a netdev, and a rule that sends its address there.
    pub fn route_by_source(&self, netdev: &str) -> io::Result<()> {
        self.on_netdev(netdev, |netdev| netdev.has_own_table = true)
    }

    /// Takes an RDMA device away and leaves its netdev, as devlink's `enable_rdma=false` does.
    pub fn remove_rdma_device(&self, name: &str) -> io::Result<()> {
        self.call(|world, _| {
            let Some(&Dev::Mlx5(at)) = world.index().rdma.get(name) else {
                return Err(ENODEV);
            };
            world.reshape(at.nic).functions[at.function].rdma = None;
            Ok(())
        })
    }

    fn on_netdev(&self, name: &str, change: impl FnOnce(&mut Netdev)) -> io::Result<()> {
        self.call(|world, _| {
            let dev = *world.index().netdevs.get(name).ok_or(ENODEV)?;
            change(world.devices_mut(dev).0);
            world.system_mut();
            Ok(())
        })
    }
}
