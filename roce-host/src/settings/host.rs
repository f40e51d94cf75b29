//! Host-wide switches: TCP's use of ECN, and the lldpad service.

use super::declare::declare;
use super::{Edit, Group, Stage};
use crate::access::Io;
use crate::machine::Machine;
use crate::model::{Attempt, Failure};
use crate::{Kind, Scope};

const TCP_ECN_PATH: &str = "/proc/sys/net/ipv4/tcp_ecn";

declare! {
    TCP_SETTINGS = [
        TCP_ECN: Key<u8> = "tcp_ecn", Kind::Int(0, 5),
            "`net.ipv4.tcp_ecn`: 0 off, 1 ask for ECN, 2 only accept it; newer kernels add 3 to 5.";
    ];
    SERVICE_SETTINGS = [
        LLDPAD: Key<bool> = "lldpad", Kind::Bool,
            "Whether lldpad runs. It rewrites PFC, ETS and the DSCP map; `false` stops its systemd service.";
    ];
}

pub static TCP: Group = Group::new(
    Scope::Host,
    TCP_SETTINGS,
    |io, _, record| {
        record.put(TCP_ECN, io.machine.number::<u32>(TCP_ECN_PATH));
        record.bar_unless_writable(io.machine, TCP_ECN, TCP_ECN_PATH);
    },
    |io, edit| io.machine.set(TCP_ECN_PATH, edit.after(TCP_ECN)),
);

pub static SERVICE: Group = Group {
    is_everyday: false,
    stage: |edit| {
        if runs(edit) {
            Stage::StartRivals
        } else {
            Stage::StopRivals
        }
    },
    ..Group::new(
        Scope::Host,
        SERVICE_SETTINGS,
        |io, _, record| record.put(LLDPAD, lldpad_is_running(io.machine)),
        write_lldpad,
    )
};

fn runs(edit: &Edit) -> bool {
    edit.after(LLDPAD).int() == Some(1)
}

/// Looks for the process, because a message to its socket can start it.
fn lldpad_is_running(machine: &dyn Machine) -> Attempt<bool> {
    // It always has this socket, so most hosts need no walk over their processes.
    if machine
        .text("/proc/net/unix")
        .is_ok_and(|sockets| !sockets.contains("@/com/intel/lldpad"))
    {
        return Ok(false);
    }
    for pid in machine
        .names("/proc")?
        .iter()
        .filter(|name| name.parse::<u32>().is_ok())
    {
        match machine.read(format!("/proc/{pid}/comm").as_ref()) {
            Ok(name) if name == b"lldpad\n" => return Ok(true),
            Err(error) if error.raw_os_error() == Some(libc::EIO) => {
                return Err(Failure::io("looking for lldpad", &error));
            }
            // Any process may end, or be hidden, while the list is read.
            _ => {}
        }
    }
    Ok(false)
}

fn write_lldpad(io: &mut Io, edit: &Edit) -> Attempt {
    let verb = if runs(edit) { "start" } else { "stop" };
    match io.machine.run("systemctl", &[verb, "lldpad.service"]) {
        Ok(true) => Ok(()),
        Ok(false) => Err(Failure::fault(format!(
            "`systemctl {verb} lldpad.service` failed"
        ))),
        Err(error) => Err(Failure::io("running systemctl", &error)),
    }
}
