//! The boundary between registers and the ways of reaching firmware.

mod fwctl;
pub mod gateway;
mod ioctl;
mod lock;
mod mailbox;
mod message;
mod module;
pub(crate) mod open;
mod pci;
mod spaces;
#[cfg(test)]
mod tests;
mod tool;
mod wait;

use std::fmt;
use std::str::FromStr;

use crate::{Cause, Register};

/// The direction of an access. A get carries a request too: its indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Method {
    /// Read.
    Get,
    /// Write.
    Set,
}

/// A way to reach one PCI function's firmware.
pub trait Route: Send {
    /// Which way this is.
    fn kind(&self) -> RouteKind;

    /// Sends `data`, a whole number of dwords, as register `id`. A get overwrites it with the
    /// reply. After a set its content says nothing about the card: read back with a get.
    fn access(&mut self, method: Method, id: u16, data: &mut [u8]) -> Result<(), Cause>;

    /// Overwrites each request with its reply, and returns an outcome for each.
    fn get_all(&mut self, requests: &mut [Register]) -> Vec<Result<(), Cause>> {
        let get = |request: &mut Register| {
            self.access(Method::Get, request.layout().id, &mut request.bytes)
        };
        requests.iter_mut().map(get).collect()
    }
}

/// The ways to reach firmware.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum RouteKind {
    /// The kernel's fwctl subsystem, from Linux 6.15.
    Fwctl,
    /// The kernel module of MFT or of mstflint.
    Module,
    /// The gateway in PCI configuration space.
    Gateway,
    /// `mlxreg` or `mstreg` as a subprocess.
    Tool,
}

impl RouteKind {
    /// In order of preference.
    pub const ALL: [Self; 4] = [Self::Fwctl, Self::Module, Self::Gateway, Self::Tool];

    /// The name that is displayed and parsed.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Fwctl => "fwctl",
            Self::Module => "module",
            Self::Gateway => "gateway",
            Self::Tool => "tool",
        }
    }
}

impl fmt::Display for RouteKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A name that is no [`RouteKind`].
#[derive(Debug, thiserror::Error)]
#[error("unknown route {0:?}; the routes are fwctl, module, gateway and tool")]
pub struct UnknownRoute(String);

impl FromStr for RouteKind {
    type Err = UnknownRoute;

    fn from_str(name: &str) -> Result<Self, UnknownRoute> {
        let found = Self::ALL
            .into_iter()
            .find(|kind| kind.name().eq_ignore_ascii_case(name));
        found.ok_or_else(|| UnknownRoute(name.to_owned()))
    }
}

/// The longest register that NVIDIA's tools send, and so the longest that firmware expects.
const MOST_BYTES: usize = 812;

fn check_length(data: &[u8], room: usize) -> Result<(), Cause> {
    let (length, most) = (data.len(), room.min(MOST_BYTES));
    if (4..=most).contains(&length) && length.is_multiple_of(4) {
        return Ok(());
    }
    Err(Cause::Protocol(format!(
        "a register has 4 to {most} bytes in whole dwords, not {length}"
    )))
}

fn dwords(bytes: &[u8]) -> impl Iterator<Item = u32> {
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|&dword| u32::from_be_bytes(dword))
}

fn store_dwords(bytes: &mut [u8], dwords: &[u32]) {
    for (place, dword) in bytes.as_chunks_mut().0.iter_mut().zip(dwords) {
        *place = dword.to_be_bytes();
    }
}
