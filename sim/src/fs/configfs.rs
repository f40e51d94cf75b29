//! rdma_cm's configfs. The values belong to the device, so they outlive their directory.

use libc::{EINVAL, ENODEV};

use super::c_number;
use super::node::{Entries, Node, file, holding, live_dir};
use super::rdma::{ROCE_V1, ROCE_V2};
use crate::world::{Dev, Marking, World};
use crate::{Kernel, ensure};

pub const PATH: &str = "/sys/kernel/config/rdma_cm";

/// A directory finds its device by name at each access. rdma_cm does not know raw Ethernet ones.
pub fn device(world: &World, name: &str) -> Kernel<Dev> {
    let found = world.index().rdma.get(name).copied();
    found.filter(|&dev| !world.is_uplink(dev)).ok_or(ENODEV)
}

fn marking<'a>(world: &'a World, name: &str) -> Kernel<&'a Marking> {
    Ok(&world.rdma(device(world, name)?).ok_or(ENODEV)?.marking)
}

pub fn root() -> Node {
    live_dir(|world| {
        let entry = |name: &String| {
            let device = name.clone();
            let ports = move |_: &World| {
                let device = device.clone();
                let port = live_dir(move |_| port(&device));
                Entries::default().with("ports", holding("1", port))
            };
            (name.clone(), live_dir(ports))
        };
        world.live.configfs.iter().map(entry).collect()
    })
}

fn port(name: &str) -> Entries {
    let [a, b, c, d] = [name; 4].map(str::to_owned);
    let tos = file(move |world| Ok(marking(world, &a)?.tos)).on_write(move |world, text| {
        let tos = c_number(text)?;
        world.rdma_mut(device(world, &b)?)?.marking.tos = tos;
        Ok(())
    });
    let mode = file(move |world| {
        let v1 = marking(world, &c)?.roce_v1 || world.is_infiniband(device(world, &c)?);
        Ok(if v1 { ROCE_V1 } else { ROCE_V2 })
    });
    let mode = mode.on_write(move |world, text| {
        let dev = device(world, &d)?;
        let mode = text.strip_suffix('\n').unwrap_or(text);
        let roce = !world.is_infiniband(dev);
        ensure(mode == ROCE_V1 || mode == ROCE_V2 && roce, EINVAL)?;
        world.rdma_mut(dev)?.marking.roce_v1 = mode == ROCE_V1 && roce;
        Ok(())
    });
    Entries::default()
        .with("default_roce_mode", mode)
        .with("default_roce_tos", tos)
}
