//! /proc: a few processes, the caller's privileges and some sysctls.

use super::c_number;
use super::node::{Entries, Guard, Node, dir, file, holding, live_dir, text};
use crate::ensure;
use crate::layout::User;
use crate::world::World;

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
            .with("self", caller.clone())
            .with("sys", sysctls.clone())
            .with("uptime", uptime)
    })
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
        .with("status", text(status))
}

fn kernel(world: &World) -> Entries {
    Entries::default()
        .with("hostname", text(world.system.layout.hostname()))
        .with("osrelease", text("6.12.0-sim"))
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
    Entries::default().with("tcp_ecn", tcp_ecn.guarded(Guard::NetAdminWrites))
}
