//! /proc: a few processes, the caller's privileges, how the host booted and some sysctls.

use super::node::{Entries, Guard, Node, dir, file, holding, live_dir, text};
use super::{c_number, colon_hex};
use crate::ensure;
use crate::layout::User;
use crate::world::{Dev, World};

pub fn root() -> Node {
    let caller = dir(caller);
    let sysctls = dir(|_| {
        Entries::default()
            .with("kernel", dir(kernel))
            .with("net", holding("ipv4", dir(ipv4)))
    });
    live_dir(move |world| {
        let lldpad = world.live.lldpad.then_some((904, "lldpad"));
        let processes = [(1, "systemd"), (812, "sshd")].into_iter().chain(lldpad);
        let uptime = file(|world| {
            let ms = crate::now_ms().saturating_sub(world.system.booted_at_ms);
            Ok(format!("{}.{:02} 0.00", ms / 1000, ms % 1000 / 10))
        });
        processes
            .map(|(pid, name)| (pid, holding("comm", text(name).into())))
            .collect::<Entries>()
            .with("cmdline", file(|world| Ok(command_line(world))))
            .with("mounts", file(|world| Ok(root_mount(world))))
            .with("self", caller.clone())
            .with("sys", sysctls.clone())
            .with("uptime", uptime)
    })
}

fn boot_port(world: &World) -> Option<Dev> {
    let first = world.physical_functions().next().map(Dev::Mlx5);
    first.filter(|_| world.system.layout.diskless)
}

fn command_line(world: &World) -> String {
    let Some(port) = boot_port(world) else {
        return "root=/dev/sda1 ro".into();
    };
    let mac = colon_hex(&world.netdev(port).mac.to_be_bytes()[2..], 1);
    format!("root=dhcp ip=dhcp BOOTIF=01-{}", mac.replace(':', "-"))
}

fn root_mount(world: &World) -> String {
    let ip = boot_port(world).and_then(|port| world.netdev(world.master(port).unwrap_or(port)).ip);
    let Some([a, b, c, _]) = ip.map(|ip| ip.octets()) else {
        return "/dev/sda1 / ext4 rw,relatime 0 0".into();
    };
    let server = format!("{a}.{b}.{c}.1");
    format!("{server}:/image / nfs4 rw,vers=4.2,proto=tcp,addr={server} 0 0")
}

fn caller(world: &World) -> Entries {
    const CAP_NET_ADMIN: u64 = 1 << 12;
    let (uid, capabilities) = match world.system.layout.user {
        User::Root => (0, 0x1ff_ffff_ffff),
        User::NetAdmin => (1000, CAP_NET_ADMIN),
        User::Unprivileged => (1000, 0),
    };
    let status = format!(
        "Name:\troce-host\nUid:\t{uid}\t{uid}\t{uid}\t{uid}\n\
         CapPrm:\t{capabilities:016x}\nCapEff:\t{capabilities:016x}"
    );
    Entries::default()
        .with("comm", text("roce-host"))
        .with("environ", file(|_| Ok(environment())))
        .with(
            "limits",
            text("Max locked memory         unlimited            unlimited            bytes"),
        )
        .with("status", text(status))
}

/// The real process's variables of NCCL and UCX.
fn environment() -> String {
    let all = std::env::vars_os()
        .map(|(name, value)| format!("{}={}\0", name.display(), value.display()));
    all.filter(|it| it.starts_with("NCCL_") || it.starts_with("UCX_"))
        .collect()
}

fn kernel(world: &World) -> Entries {
    Entries::default()
        .with("hostname", text(world.system.layout.hostname()))
        .with(
            "osrelease",
            file(|world| {
                Ok(if world.system.layout.linux_7 {
                    "7.0.0-sim"
                } else {
                    "6.12.0-sim"
                })
            }),
        )
        .with(
            "random",
            holding("boot_id", text(&world.system.boot_id).into()),
        )
}

fn ipv4(_: &World) -> Entries {
    let tcp_ecn = file(|world| Ok(world.live.tcp_ecn)).on_write(|world, text| {
        let value = c_number(text.trim()).map_err(|_| libc::EINVAL)?;
        ensure(value <= 2, libc::EINVAL)?;
        world.live_mut().tcp_ecn = value;
        Ok(())
    });
    let settings = dir(|_| {
        ["arp_announce", "arp_filter", "arp_ignore", "rp_filter"]
            .map(|name| (name, text(0)))
            .into_iter()
            .collect()
    });
    let interfaces = dir(move |world| {
        let names = world
            .devs()
            .map(|dev| &*world.netdev(dev).name)
            .chain(["all"]);
        names.map(|name| (name, settings.clone())).collect()
    });
    Entries::default()
        .with("conf", interfaces)
        .with("tcp_ecn", tcp_ecn.guarded(Guard::NetAdminWrites))
}
