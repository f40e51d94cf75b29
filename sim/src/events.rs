//! Things that happen to a host: faults, reboots, and hardware that comes, goes or is renamed.
//!
//! A card goes by the PCI address of any of its functions. An unknown address or name is `ENODEV`.

use std::{fs, io};

use libc::{EBUSY, EEXIST, EINVAL, ENODEV, ENOSPC};

use crate::driver::{Driver, Mqprio};
use crate::firmware::{Card, Fault, Link, Model, Scenario};
use crate::fs::GID_SLOTS;
use crate::layout::{MAX_FUNCTIONS, is_name};
use crate::world::{At, Dev, Part, Planted, Role, World};
use crate::{Host, Kernel, ensure};

impl Host {
    fn on_port<T>(
        &self,
        pci: &str,
        event: impl FnOnce(&mut World, At) -> Kernel<T>,
    ) -> io::Result<T> {
        self.call(|world, _| {
            let at = world.physical(world.pci_function(pci)?);
            event(world, at)
        })
    }

    fn on_host(&self, event: impl FnOnce(&mut World)) -> io::Result<()> {
        self.call(|world, _| {
            event(world);
            Ok(())
        })
    }

    /// Adds a fault on all cards. "The Nth write" counts over them all, and over all processes.
    pub fn inject(&self, fault: Fault) -> io::Result<()> {
        match fault {
            Fault::Condition(condition) => self.set_condition(None, condition),
            _ => self.on_host(|world| world.live_mut().faults.push(fault)),
        }
    }

    /// Adds a fault on one port.
    pub fn inject_on(&self, pci: &str, fault: Fault) -> io::Result<()> {
        self.with_card(pci, |card, port| match fault {
            Fault::Condition(condition) => card.set_condition(port, condition),
            _ => card.faults.push((Some(port), fault)),
        })
    }

    /// Removes all faults, and lets links that they held down come back.
    pub fn clear_faults(&self) -> io::Result<()> {
        self.on_host(|world| {
            world.live_mut().faults.clear();
            for nic in 0..world.nics.len() {
                let card = &world.nics[nic].card;
                if !card.faults.is_empty() || card.ports.iter().any(|p| p.link.ready_at_ms > 0) {
                    world.nic_mut(nic).card.clear_faults();
                }
            }
        })
    }

    /// Changes a card's firmware directly, as traffic or a switch would. The closure also gets
    /// the number of the port at `pci`.
    pub fn with_card<T>(
        &self,
        pci: &str,
        change: impl FnOnce(&mut Card, usize) -> T,
    ) -> io::Result<T> {
        self.on_port(pci, |world, at| {
            Ok(change(&mut world.nic_mut(world.home(at)).card, at.function))
        })
    }

    /// Starts a scenario on every port. A reboot ends it.
    pub fn set_traffic(&self, scenario: Scenario) -> io::Result<()> {
        self.on_host(|world| {
            for nic in 0..world.nics.len() {
                let ports = &mut world.nic_mut(nic).card.ports;
                ports.iter_mut().for_each(|port| port.set_traffic(scenario));
            }
        })
    }

    /// Gives applications this many connected queue pairs on an RDMA device, until a driver reload.
    pub fn set_queue_pairs(&self, rdma: &str, count: u16) -> io::Result<()> {
        self.call(|world, _| {
            let dev = *world.index().rdma.get(rdma).ok_or(ENODEV)?;
            world.rdma_mut(dev)?.queue_pairs = count;
            Ok(())
        })
    }

    /// Plugs a port's cable in and enables the port, or pulls the cable.
    pub fn set_link(&self, pci: &str, up: bool) -> io::Result<()> {
        self.with_card(pci, |card, port| {
            let link = &mut card.ports[port].link;
            link.unplugged = !up;
            if up {
                (link.disabled, link.ready_at_ms) = (false, 0);
            }
        })
    }

    /// Waits for the links that are coming up in their own time, and not for those that a fault holds.
    pub fn wait_for_links(&self) -> io::Result<()> {
        let longest = self.call(|world, _| {
            let ports = world.nics.iter().flat_map(|nic| &nic.card.ports);
            let left = |link: &Link| {
                Some(link.ready_at_ms.saturating_sub(crate::now_ms()))
                    .filter(|&ms| ms <= link.training_ms)
            };
            Ok(ports.filter_map(|port| left(&port.link)).max())
        })?;
        std::thread::sleep(std::time::Duration::from_millis(longest.unwrap_or(0)));
        Ok(())
    }

    /// Unloads and loads the driver. Firmware keeps what the driver does not overwrite.
    pub fn reload_driver(&self) -> io::Result<()> {
        self.on_host(|world| (0..world.nics.len()).for_each(|nic| world.attach(nic)))
    }

    /// Takes the driver from a port's function, which stays on the bus. A reload or a reboot
    /// binds it again too.
    pub fn unbind(&self, pci: &str) -> io::Result<()> {
        self.on_port(pci, |world, at| {
            ensure(world.pci(at) == pci, EINVAL)?;
            world.unbind(at);
            Ok(())
        })
    }

    /// Gives the driver back to a function that [`Self::unbind`] took it from.
    pub fn bind(&self, pci: &str) -> io::Result<()> {
        self.call(|world, _| match world.part_at(pci)? {
            part @ Part::Function(at) if world.driver_of(part).is_none() => {
                world.bind(at);
                Ok(())
            }
            _ => Err(EBUSY),
        })
    }

    /// Unloads and loads `mlx5_ib` alone. The RDMA devices lose their marking, and the netdevs stay.
    pub fn reload_rdma_driver(&self) -> io::Result<()> {
        self.on_host(World::register_rdma_devices)
    }

    /// Resets a card's firmware under the running driver, as its recovery or `mlxfwreset` does. The
    /// netdevs stay, with their indexes and MTUs.
    pub fn reset_firmware(&self, pci: &str) -> io::Result<()> {
        self.on_port(pci, |world, at| {
            world.reshape(at.nic).card.reset();
            for at in world.functions_of(at.nic) {
                world.register_rdma_device(at);
                let dev = Dev::Mlx5(at);
                if world.ethernet_port(dev).is_some() {
                    let mtu = world.netdev(dev).mtu;
                    Driver::new(world, at).attach(mtu);
                }
            }
            Ok(())
        })
    }

    /// Puts an mqprio qdisc on a port's netdev, or takes it off.
    pub fn set_mqprio(&self, pci: &str, qdisc: Option<Mqprio>) -> io::Result<()> {
        self.on_port(pci, |world, at| {
            world.nic_mut(at.nic).dcb[at.function].mqprio = qdisc;
            Ok(())
        })
    }

    /// Loads or unloads `rdma_cm`, whose defaults and configfs folder go with it.
    pub fn set_rdma_cm(&self, loaded: bool) -> io::Result<()> {
        self.on_host(|world| {
            world.system_mut();
            world.live_mut().rdma_cm_unloaded = !loaded;
            if loaded {
                return;
            }
            world.live.rdma_cm_reloads += 1;
            world.live.configfs.clear();
            for dev in world.devs().collect::<Vec<_>>() {
                if let Ok(rdma) = world.rdma_mut(dev) {
                    (rdma.marking.tos, rdma.marking.roce_v1) = (0, false);
                }
            }
        })
    }

    /// Puts a file or link under /sys, /proc or /dev for good, over any that is there. It is found
    /// by that path only, and listed only in a folder that the model lacks.
    pub fn plant(&self, path: &str, node: Planted) -> io::Result<()> {
        self.on_host(|world| drop(world.system_mut().planted.insert(path.into(), node)))
    }

    /// Resets all firmware, loads the driver, changes the boot id and empties /run.
    pub fn reboot(&self) -> io::Result<()> {
        let run = self.files().join("run");
        // Processes outlive a simulated reboot, and may be writing there.
        while let Err(error) = fs::remove_dir_all(&run) {
            match error.kind() {
                io::ErrorKind::DirectoryNotEmpty => {}
                io::ErrorKind::NotFound => break,
                _ => return Err(error),
            }
        }
        fs::create_dir_all(&run)?;
        self.on_host(World::boot)
    }

    /// Has a running lldpad write its own configuration, which has no PFC, to every port.
    pub fn lldpad_writes(&self) -> io::Result<()> {
        self.on_host(|world| {
            let ports = world.devs().filter_map(|dev| world.port_manager(dev).ok());
            for at in ports.filter(|_| world.live.lldpad).collect::<Vec<_>>() {
                let _ = Driver::new(world, at).set_pfc(0, 0);
            }
        })
    }

    /// Adds a new card of the layout's kind, and returns its address.
    pub fn add_card(&self) -> io::Result<String> {
        self.call(|world, _| {
            world.free_bus().ok_or(ENOSPC)?;
            let at = world.add_layout_card();
            world.power_on(at.nic);
            Ok(world.pci(at))
        })
    }

    /// Takes a card out.
    pub fn remove_card(&self, pci: &str) -> io::Result<()> {
        self.on_port(pci, |world, at| {
            world.reshape(at.nic).present = false;
            Ok(())
        })
    }

    /// Puts back the card that was taken from `pci`, in its factory state.
    pub fn return_card(&self, pci: &str) -> io::Result<()> {
        self.call(|world, _| {
            let was_there = |&nic: &usize| {
                let mut ports = 0..world.nics[nic].card.ports.len();
                !world.nics[nic].present
                    && ports.any(|function| world.pci(At { nic, function }) == pci)
            };
            let nic = (0..world.nics.len()).find(was_there).ok_or(ENODEV)?;
            world.reshape(nic).present = true;
            world.power_on(nic);
            Ok(())
        })
    }

    /// Puts another card into a slot. The names stay; the MAC addresses and GUIDs do not.
    pub fn replace_card(&self, pci: &str, model: Model) -> io::Result<()> {
        self.on_port(pci, |world, at| {
            let card = world.make_card(model, world.card(at).ports.len());
            let nic = world.reshape(at.nic);
            for port in 0..card.ports.len() {
                nic.functions[port].netdev.mac = card.base_mac + port as u64;
            }
            nic.card = card;
            world.power_on(at.nic);
            Ok(())
        })
    }

    /// Gives a card another PCI address, which is returned. Its settings stay until a reboot.
    pub fn move_card(&self, pci: &str) -> io::Result<String> {
        self.on_port(pci, |world, at| {
            world.reshape(at.nic).bus = world.free_bus().ok_or(ENOSPC)?;
            Ok(world.pci(at))
        })
    }

    /// Adds VFs to a port. They start with their own defaults, not with the port's.
    pub fn add_vfs(&self, pci: &str, count: usize) -> io::Result<()> {
        self.on_port(pci, |world, at| {
            ensure(
                count <= MAX_FUNCTIONS - world.count_functions(at, Role::Virtual),
                ENOSPC,
            )?;
            world.add_functions(at, count, Role::Virtual);
            Ok(())
        })
    }

    /// Bonds a card's two ports in hardware, or takes them out of their bond.
    pub fn set_bonded(&self, pci: &str, bonded: bool) -> io::Result<()> {
        self.on_port(pci, |world, at| match bonded {
            true => world.form_bond(at.nic),
            false => world.break_bond(at.nic),
        })
    }

    /// Renames a netdev or an RDMA device, for good.
    pub fn rename(&self, old: &str, new: &str) -> io::Result<()> {
        self.call(|world, _| {
            let index = world.index();
            let (netdev, rdma) = (
                index.netdevs.get(old).copied(),
                index.rdma.get(old).copied(),
            );
            ensure(
                !index.netdevs.contains_key(new) && !index.rdma.contains_key(new),
                EEXIST,
            )?;
            ensure(is_name(new, if netdev.is_some() { 15 } else { 63 }), EINVAL)?;
            *match netdev {
                Some(dev) => &mut world.devices_mut(dev).0.name,
                None => &mut world.rdma_mut(rdma.ok_or(ENODEV)?)?.name,
            } = new.to_owned();
            world.system_mut();
            Ok(())
        })
    }

    /// Hands the names of mlx5's RDMA devices out in reverse, and gives each netdev a new ifindex,
    /// as another order of probing would. Settings stay with their hardware.
    pub fn renumber(&self) -> io::Result<()> {
        self.on_host(|world| {
            let devs: Vec<_> = world.functions().map(Dev::Mlx5).collect();
            let mut names: Vec<_> = devs
                .iter()
                .filter_map(|&dev| Some(world.rdma(dev)?.name.clone()))
                .collect();
            for dev in devs {
                let ifindex = world.next_ifindex();
                let (netdev, rdma) = world.devices_mut(dev);
                netdev.ifindex = ifindex;
                if let Some(rdma) = rdma {
                    rdma.name = names.pop().unwrap_or_default();
                }
            }
        })
    }

    /// Moves the RoCE v2 GID of an RDMA device's IPv4 address from index 3, as a link flap can.
    pub fn move_gid(&self, rdma: &str, index: usize) -> io::Result<()> {
        self.call(|world, _| {
            ensure((3..GID_SLOTS).contains(&index), EINVAL)?;
            let dev = *world.index().rdma.get(rdma).ok_or(ENODEV)?;
            world.rdma_mut(dev)?.gid_slot = index - 1;
            world.system_mut();
            Ok(())
        })
    }
}
