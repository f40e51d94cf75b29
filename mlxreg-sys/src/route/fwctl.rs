//! The route through the kernel's fwctl subsystem: one ACCESS_REG command for each ioctl.

use std::fs::File;
use std::path::{Path, PathBuf};

use nix::errno::Errno;

use super::ioctl;
use super::pci::{self, Function};
use crate::{Cause, Method, Route, RouteKind};

const ACCESS_REG: u32 = 0x805 << 16;
const HEADER_BYTES: usize = 16;

// The lowest scopes that admit each direction. Higher ones taint the kernel.
const SCOPE_CONFIGURATION: u32 = 0;
const SCOPE_DEBUG_READ_ONLY: u32 = 1;

pub struct Fwctl {
    function: Function,
    node: File,
}

impl Fwctl {
    pub fn open(function: &Function) -> Result<Self, Cause> {
        let path =
            find_node(function).ok_or(Cause::NoRoute("the function has no fwctl node".into()))?;
        Ok(Self {
            function: function.clone(),
            node: pci::open_node(&path)?,
        })
    }
}

/// Node numbers change when the driver binds, so they are looked up each time.
fn find_node(function: &Function) -> Option<PathBuf> {
    let device = function.sysfs().canonicalize().ok()?;
    let is_ours = |entry: &Path| {
        entry
            .join("device")
            .canonicalize()
            .is_ok_and(|it| it == device)
    };
    let entry =
        pci::entries(&function.root.join("sys/class/fwctl")).find(|entry| is_ours(entry))?;
    Some(function.root.join("dev/fwctl").join(entry.file_name()?))
}

impl Route for Fwctl {
    fn kind(&self) -> RouteKind {
        RouteKind::Fwctl
    }

    fn access(&mut self, method: Method, id: u16, data: &mut [u8]) -> Result<(), Cause> {
        super::check_length(data, super::MOST_BYTES)?;
        let (scope, request) = encode(method, id, data);
        let mut reply = vec![0; request.len()];
        let mut sent = ioctl::fwctl_rpc(&self.node, scope, &request, &mut reply);
        if sent == Err(Errno::ENODEV) {
            // The driver was reloaded since we opened the node.
            *self = Self::open(&self.function)?;
            sent = ioctl::fwctl_rpc(&self.node, scope, &request, &mut reply);
        }
        match sent {
            Ok(()) => decode(&reply, data),
            Err(Errno::EBADMSG) => Err(Cause::NoRoute(
                "the kernel's fwctl refuses the command".into(),
            )),
            Err(errno) => Err(Cause::io("fwctl", errno)),
        }
    }
}

fn encode(method: Method, id: u16, data: &[u8]) -> (u32, Vec<u8>) {
    let (scope, op_mod) = match method {
        Method::Get => (SCOPE_DEBUG_READ_ONLY, 1),
        Method::Set => (SCOPE_CONFIGURATION, 0),
    };
    let header = [ACCESS_REG, op_mod, id.into(), 0].map(u32::to_be_bytes);
    (scope, [header.as_flattened(), data].concat())
}

fn decode(reply: &[u8], data: &mut [u8]) -> Result<(), Cause> {
    match reply[0] {
        0 => {
            data.copy_from_slice(&reply[HEADER_BYTES..]);
            Ok(())
        }
        status => Err(Cause::from_command_status(
            status,
            u32::from_be_bytes(reply.as_chunks().0[1]),
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_use_scopes_that_do_not_taint() {
        let sent = |method| {
            let (scope, bytes) = encode(method, 0x4002, &[0, 1, 0, 0, 0, 0, 0, 2]);
            (scope, crate::route::dwords(&bytes).collect::<Vec<_>>())
        };
        assert_eq!(
            sent(Method::Get),
            (1, vec![0x0805_0000, 1, 0x4002, 0, 0x1_0000, 2])
        );
        assert_eq!(
            sent(Method::Set),
            (0, vec![0x0805_0000, 0, 0x4002, 0, 0x1_0000, 2])
        );
    }

    #[test]
    fn a_reply_gives_its_register_or_its_status() {
        let reply = |status: u32| {
            [status << 24, 0xabcdef, 0, 0, 7]
                .map(u32::to_be_bytes)
                .concat()
        };
        let mut data = [0; 4];
        assert_eq!(decode(&reply(3), &mut data), Err(Cause::BadParameter));
        assert_eq!(
            decode(&reply(7), &mut data).unwrap_err().to_string(),
            "firmware answered \"not ready\" (status 0x7, syndrome 0xabcdef)"
        );
        assert_eq!(data, [0; 4]);
        assert_eq!((decode(&reply(0), &mut data), data), (Ok(()), [0, 0, 0, 7]));
    }
}
