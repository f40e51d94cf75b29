//! Bringing a host and its cards up.

use std::hash::{BuildHasher, RandomState};

use super::{At, Dev, LinkKind, Live, Marking, Rdma, World};
use crate::driver::Driver;

pub const DEFAULT_MTU: u32 = 1500;

impl World {
    /// Starts the host afresh, on the hardware that it has now.
    pub fn boot(&mut self) {
        let random = RandomState::new();
        let id = format!("{:016x}{:016x}", random.hash_one(0), random.hash_one(1));
        let system = self.system_mut();
        system.boot_id = [&id[..8], &id[8..12], &id[12..16], &id[16..20], &id[20..]].join("-");
        system.booted_at_ms = crate::now_ms();
        for link in &mut system.links {
            if !matches!(link.kind, LinkKind::Loopback) {
                link.netdev.mtu = DEFAULT_MTU;
            }
            link.rdma = link.rdma.take().map(|old| rdma(old.name));
        }
        for device in system.pcie.values_mut() {
            device.errors = [0; 3];
        }
        let lldpad = system.layout.lldpad;
        let faults = std::mem::take(&mut self.live.faults);
        *self.live_mut() = Live {
            lldpad,
            tcp_ecn: 2,
            faults,
            ..Live::default()
        };
        for nic in 0..self.nics.len() {
            self.power_on(nic);
        }
    }

    pub fn power_on(&mut self, nic: usize) {
        self.reshape(nic).card.reset();
        self.attach(nic);
    }

    /// Registers mlx5's RDMA devices anew, and leaves the netdevs alone.
    pub fn register_rdma_devices(&mut self) {
        for at in self.functions().collect::<Vec<_>>() {
            self.register_rdma_device(at);
        }
    }

    pub fn register_rdma_device(&mut self, at: At) {
        let function = &mut self.reshape(at.nic).functions[at.function];
        function.rdma = function.rdma.take().map(|old| Rdma {
            reloads: old.reloads + 1,
            ..rdma(old.name)
        });
    }

    /// Binds the driver to a card, and brings its netdevs up as the network manager would.
    pub fn attach(&mut self, nic: usize) {
        self.reshape(nic).unbound.clear();
        for port in 0..self.nics[nic].card.ports.len() {
            self.bind(At {
                nic,
                function: port,
            });
        }
    }

    /// Takes the driver from a port, and so its VFs and SFs too. It leaves its bond for good.
    pub fn unbind(&mut self, port: At) {
        if let Some(Dev::Link(bond)) = self.master(Dev::Mlx5(port)) {
            let second = self.nics[port.nic].functions.get(1);
            if second.is_some_and(|it| it.port == 1 && it.rdma.is_none()) {
                let _ = self.break_bond(port.nic);
            }
            if let LinkKind::Bond(members) = &mut self.system_mut().links[bond].kind {
                members.retain(|&member| member != port);
            }
        }
        self.reshape(port.nic).unbound.insert(port.function);
    }

    /// As [`Self::attach`], for one port.
    pub fn bind(&mut self, port: At) {
        let nic = port.nic;
        self.reshape(nic).unbound.remove(&port.function);
        let functions = self.functions_of(nic);
        for at in Vec::from_iter(functions.filter(|&at| self.physical(at) == port)) {
            let dev = Dev::Mlx5(at);
            let ifindex = self.next_ifindex();
            let function = &mut self.reshape(nic).functions[at.function];
            function.netdev.ifindex = ifindex;
            function.netdev.mtu = DEFAULT_MTU;
            function.rdma = function.rdma.take().map(|old| rdma(old.name));
            if self.ethernet_port(dev).is_some() {
                Driver::new(self, at).attach(DEFAULT_MTU);
            }
            if let Some(bond) = self.master(dev) {
                let _ = self.set_mtu(dev, self.netdev(bond).mtu);
            }
        }
    }
}

/// An RDMA device as it is when it registers.
pub fn rdma(name: String) -> Rdma {
    Rdma {
        name,
        gid_slot: 2,
        marking: Marking::default(),
        queue_pairs: 0,
        reloads: 0,
    }
}
