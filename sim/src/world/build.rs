//! Making a host from its layout.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use super::boot::{DEFAULT_MTU, rdma};
use super::{At, Dev, Function, Link, LinkKind, Netdev, Nic, Planted, Role, World};
use crate::Layout;
use crate::driver::Dcb;
use crate::firmware::{Card, Model, Rights, Statistics};
use crate::pcie::GpuRoute;

impl World {
    pub fn new(layout: &Layout) -> Self {
        let mut world = Self::default();
        world.system_mut().layout = layout.clone();
        let loopback = world.add_link("lo", LinkKind::Loopback, 0);
        world.devices_mut(loopback).0.mtu = 65536;
        let mut management = world.add_foreign("eno1", 0x02, [0x8086, 0x1521], "igb");

        for _ in 0..layout.cards() {
            world.add_layout_card();
        }
        let ports: Vec<At> = world.physical_functions().collect();
        for nic in (0..layout.cards()).filter(|_| layout.twins) {
            let twin = world.add_layout_card().nic;
            world.nics[twin].twin_of = Some(nic);
            for port in 0..layout.ports() {
                let name = world.nics[nic].functions[port]
                    .netdev
                    .name
                    .replace("en", "enP2");
                world.nics[twin].functions[port].netdev.name = name;
            }
        }
        for nic in world.nics.iter_mut().filter(|_| layout.multiport_eswitch) {
            nic.functions[1].rdma = None;
        }
        let mut bonds = Vec::new();
        if layout.bond {
            bonds.extend(ports.chunks(2).map(|pair| world.add_hardware_bond(pair)));
        } else if layout.soft_bond {
            bonds.push(world.add_bond(&[ports[0], ports[layout.ports()]]));
        } else if layout.management_bond {
            bonds.push(world.add_bond(&ports[..2]));
        }
        if layout.management_bond {
            let bond = world.devices_mut(bonds[0]).0;
            bond.ip = None;
            let mac = bond.mac;
            management = world.add_link("bond0.100", LinkKind::Vlan(bonds[0]), mac);
            // A RoCE port may hold a default route too, with a worse metric.
            let other = bonds
                .get(1)
                .copied()
                .or(ports.get(2).copied().map(Dev::Mlx5));
            world
                .system
                .default_routes
                .extend(other.map(|dev| (dev, 1000)));
        }
        let address = Ipv4Addr::new(192, 0, 2, world.host_number());
        world.devices_mut(management).0.ip = Some(address);
        world.system.default_routes.push((management, 100));
        if layout.diskless {
            world.system.default_routes.clear();
        }

        for &at in &ports {
            world.add_functions(at, layout.vfs, Role::Virtual);
            world.add_functions(at, layout.sfs, Role::Sub);
        }
        world.add_oddities();
        world.load_gpu_driver();
        world.boot();
        if layout.stale_driver {
            for at in ports {
                world.nics[at.nic].dcb[at.function].list_every_dscp();
            }
        }
        for port in world.nics.iter_mut().flat_map(|nic| &mut nic.card.ports) {
            port.statistics = Statistics::default();
            port.link.ready_at_ms = 0;
        }
        world.commands = 0;
        world
    }

    fn load_gpu_driver(&mut self) {
        let kind = match self.system.layout.board.gpus {
            Some(GpuRoute::DmaBuf) => "Open Kernel Module for x86_64",
            Some(_) => "x86_64 Kernel Module",
            None => return,
        };
        let version = Planted::File(format!("NVRM version: NVIDIA UNIX {kind}  580.95.05"));
        let planted = &mut self.system_mut().planted;
        planted.insert("/proc/driver/nvidia/version".into(), version);
    }

    /// The devices that a tool has to step around.
    fn add_oddities(&mut self) {
        let layout = self.system.layout.clone();
        if layout.infiniband {
            let card = self.make_card(Model::Cx7, 1);
            self.add_nic(card, true);
        }
        if layout.broken {
            let mut card = self.make_card(Model::Cx7, 1);
            card.rights = Rights::Nothing;
            self.add_nic(card, false);
        }
        if layout.other_vendor {
            self.add_foreign("eno2", 0x03, [0x14e4, 0x1750], "bnxt_en");
            let ip = self.next_ip();
            if let Some(link) = self.system.links.last_mut() {
                link.netdev.ip = Some(ip);
                link.rdma = Some(rdma("bnxt_re0".to_owned()));
            }
        }
    }

    /// A number that tells this host from one of another name (FNV-1a).
    fn host_hash(&self) -> u32 {
        let bytes = self.system.layout.hostname().bytes();
        bytes.fold(0x811c_9dc5, |hash, byte| {
            (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
        })
    }

    fn host_number(&self) -> u8 {
        (self.host_hash() % 250 + 2) as u8
    }

    /// The first of two locally administered addresses. Serial numbers have 11 bits.
    fn mac(&self, serial: u16) -> u64 {
        let hash = u64::from(self.host_hash());
        0x02 << 40 | (hash >> 28) << 44 | (hash & 0x0fff_ffff) << 12 | u64::from(serial) << 1
    }

    fn next_ip(&mut self) -> Ipv4Addr {
        self.system_mut().last_subnet += 1;
        let [high, low] = self.system.last_subnet.to_be_bytes();
        Ipv4Addr::new(10, high, low, self.host_number())
    }

    pub fn next_ifindex(&mut self) -> u32 {
        self.system_mut().last_ifindex += 1;
        self.system.last_ifindex
    }

    fn make_netdev(&mut self, name: String, mac: u64) -> Netdev {
        Netdev {
            name,
            ifindex: self.next_ifindex(),
            mtu: DEFAULT_MTU,
            mac,
            ip: None,
            has_own_table: false,
        }
    }

    fn add_link(&mut self, name: &str, kind: LinkKind, mac: u64) -> Dev {
        let netdev = self.make_netdev(name.to_owned(), mac);
        self.system_mut().links.push(Link {
            kind,
            netdev,
            rdma: None,
        });
        Dev::Link(self.system.links.len() - 1)
    }

    fn add_foreign(
        &mut self,
        name: &str,
        bus: u8,
        [vendor, device]: [u16; 2],
        driver: &str,
    ) -> Dev {
        let kind = LinkKind::Foreign {
            bus,
            vendor,
            device,
            driver: driver.to_owned(),
        };
        self.add_link(name, kind, self.mac(0x700 + u16::from(bus)))
    }

    fn add_bond(&mut self, members: &[At]) -> Dev {
        let number = self.devs().filter(|&dev| self.is_bond(dev)).count();
        let first = &self.function(members[0]).netdev;
        let (mac, ip) = (first.mac, first.ip);
        let bond = self.add_link(
            &format!("bond{number}"),
            LinkKind::Bond(members.to_vec()),
            mac,
        );
        self.devices_mut(bond).0.ip = ip;
        for &member in members {
            self.devices_mut(Dev::Mlx5(member)).0.ip = None;
        }
        bond
    }

    pub(super) fn add_hardware_bond(&mut self, members: &[At]) -> Dev {
        let nic = members[0].nic;
        let functions = &mut self.reshape(nic).functions;
        functions[0].rdma = Some(rdma(format!("mlx5_bond_{nic}")));
        functions[1].rdma = None;
        self.add_bond(members)
    }

    /// A card that this host has not seen before.
    pub fn make_card(&mut self, model: Model, ports: usize) -> Card {
        let system = self.system_mut();
        system.cards_made = system.cards_made.wrapping_add(1);
        let mut card = Card::new(model, ports, self.mac(self.system.cards_made.into()));
        card.quirks = self.system.layout.quirks.clone();
        card.boots_with_dcbx = self.system.layout.firmware_dcbx;
        for port in &mut card.ports {
            port.link.training_ms = self.system.layout.link_ms;
            port.link.peer_pfc = card.boots_with_dcbx.then_some(1 << 4);
        }
        card
    }

    /// One more card of the layout's kind, in a new slot.
    pub fn add_layout_card(&mut self) -> At {
        let mut card = self.make_card(self.system.layout.model, self.system.layout.ports());
        card.rights = self.system.layout.rights;
        self.add_nic(card, false)
    }

    /// The first bus that no card uses.
    pub fn free_bus(&self) -> Option<u8> {
        (0x17..=0xfd)
            .step_by(3)
            .find(|&bus| self.nics.iter().all(|nic| nic.bus != bus))
    }

    fn add_nic(&mut self, card: Card, infiniband: bool) -> At {
        let (nic, ports, base_mac) = (self.nics.len(), card.ports.len(), card.base_mac);
        self.nics.push(Nic {
            card,
            twin_of: None,
            bus: self.free_bus().expect("a host has fewer cards than buses"),
            present: true,
            unbound: BTreeSet::new(),
            infiniband,
            functions: Vec::new(),
            dcb: vec![Dcb::default(); ports],
        });
        for port in 0..ports {
            let name = match (infiniband, ports) {
                (true, _) => format!("ibs{}", nic + 1),
                (false, 1) => format!("ens{}np0", nic + 1),
                (false, _) => format!("ens{}f{port}np{port}", nic + 1),
            };
            self.add_function(nic, port, Role::Physical, name, base_mac + port as u64);
        }
        At { nic, function: 0 }
    }

    fn add_function(&mut self, nic: usize, port: usize, role: Role, name: String, mac: u64) {
        let netdev = self.make_netdev(name, mac);
        let mut function = Function {
            port,
            role,
            netdev,
            rdma: None,
        };
        if !matches!(function.role, Role::Representor(_)) {
            function.netdev.ip = Some(self.next_ip());
            function.rdma = Some(rdma(format!("mlx5_{}", self.system.rdma_made)));
            self.system.rdma_made += 1;
        }
        self.reshape(nic).functions.push(function);
    }

    /// How many VFs or SFs a port has.
    pub fn count_functions(&self, pf: At, role: fn(usize) -> Role) -> usize {
        let kind = std::mem::discriminant(&role(0));
        let alike =
            |f: &&Function| f.port == pf.function && std::mem::discriminant(&f.role) == kind;
        self.nics[pf.nic].functions.iter().filter(alike).count()
    }

    /// Adds VFs or SFs to a port, and under switchdev their representors.
    pub fn add_functions(&mut self, pf: At, count: usize, role: fn(usize) -> Role) {
        let (nic, port) = (pf.nic, pf.function);
        let first = self.count_functions(pf, role);
        let kind = if role(0) == Role::Virtual(0) {
            "v"
        } else {
            "s"
        };
        for n in first..first + count {
            let name = format!("ens{}f{port}{kind}{n}", nic + 1);
            let mac = |world: &Self| {
                let host = u64::from(world.host_hash() & 0xf_ffff);
                0x06 << 40 | host << 20 | u64::from(world.system.last_ifindex & 0xf_ffff)
            };
            self.add_function(nic, port, role(n), name.clone(), mac(self));
            if self.system.layout.switchdev {
                let role = Role::Representor(format!("pf{port}{kind}f{n}"));
                self.add_function(nic, port, role, name + "r", mac(self));
            }
        }
    }
}
