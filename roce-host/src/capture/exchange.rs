//! What can be asked of a machine, and what it can answer.

use std::fmt;
use std::io;
use std::path::Path;

use jiff::Timestamp;
use mlxreg_sys::Layout;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::failure::{Failed, Refused};

/// From `linux/ethtool.h`.
pub mod ethtool {
    pub const GET_PAUSE: u32 = 0x12;
    pub const GET_STRINGS: u32 = 0x1b;
    pub const GET_STATS: u32 = 0x1d;
    pub const GET_PERMANENT_ADDRESS: u32 = 0x20;
    pub const GET_TUNABLE: u32 = 0x48;
    pub const NAME_BYTES: usize = 32;
}

pub const NETLINK_HEADER: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Verb {
    Read,
    List,
    Link,
    Inode,
    Writable,
    MakeDir,
    Lock,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Protocol {
    Route,
    Rdma,
    Generic,
}

/// Its text is the key of its answer in a capture.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Request {
    Path(Verb, String),
    /// So many bytes of a binary attribute, from an offset.
    Part(String, u64, usize),
    /// Without the sequence number and the port.
    Netlink {
        protocol: Protocol,
        kind: u16,
        flags: u16,
        payload: Bytes,
    },
    /// A netdev, and as much of the buffer as the kernel reads.
    Ethtool(String, Bytes),
    /// Opening the registers of a PCI function.
    Route(String),
    Register(String, u16, Bytes),
    Lldpd,
    /// The LLDP frames that a netdev received.
    Frames(String),
    Clock(String),
}

impl Request {
    pub fn path(verb: Verb, path: &Path) -> Self {
        Self::Path(verb, path.to_string_lossy().into_owned())
    }

    pub fn part(path: &Path, offset: u64, length: usize) -> Self {
        Self::Part(path.to_string_lossy().into_owned(), offset, length)
    }

    pub fn netlink(protocol: Protocol, message: &[u8]) -> Self {
        let half = |at| {
            let bytes = message.get(at..).and_then(<[u8]>::first_chunk);
            bytes.map_or(0, |bytes| u16::from_ne_bytes(*bytes))
        };
        Self::Netlink {
            protocol,
            kind: half(4),
            flags: half(6),
            payload: message.get(NETLINK_HEADER..).unwrap_or_default().into(),
        }
    }

    pub fn ethtool(netdev: &str, buffer: &[u8]) -> Self {
        // The rest of these buffers is room, which may still hold an earlier reply.
        let length = match word(buffer, 0) {
            ethtool::GET_STRINGS => 12,
            ethtool::GET_STATS => 8,
            _ => buffer.len(),
        };
        Self::Ethtool(netdev.into(), buffer[..length.min(buffer.len())].into())
    }
}

/// The 32 bits at a byte offset, or 0 past the end.
pub fn word(bytes: &[u8], offset: usize) -> u32 {
    let bytes = bytes.get(offset..).and_then(<[u8]>::first_chunk);
    bytes.map_or(0, |bytes| u32::from_ne_bytes(*bytes))
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(verb, path) => {
                let verb = match verb {
                    Verb::Read => "read",
                    Verb::List => "list",
                    Verb::Link => "readlink",
                    Verb::Inode => "inode",
                    Verb::Writable => "writable",
                    Verb::MakeDir => "mkdir",
                    Verb::Lock => "lockable",
                };
                write!(f, "{verb} {path}")
            }
            Self::Netlink {
                protocol,
                kind,
                flags,
                payload,
            } => {
                let family = ["route", "rdma", "generic"][*protocol as usize];
                write!(f, "netlink {family} {kind} {flags:#x} {payload}")
            }
            Self::Part(path, offset, length) => write!(f, "read {path} {offset:#x} {length}"),
            Self::Ethtool(netdev, request) => write!(f, "ethtool {netdev} {request}"),
            Self::Route(pci) => write!(f, "registers {pci}"),
            Self::Register(pci, id, Bytes(request)) => {
                let name = Layout::by_id(*id).map_or("unknown", |layout| layout.name);
                let last = request.iter().rposition(|&byte| byte != 0);
                let used = Bytes::from(&request[..last.map_or(1, |last| last + 1)]);
                write!(f, "register {pci} {name} {:#x} {used}", request.len())
            }
            Self::Lldpd => f.write_str("lldpctl"),
            Self::Frames(netdev) => write!(f, "lldp {netdev}"),
            Self::Clock(subject) => write!(f, "clock {subject}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Answer {
    Text(String),
    Bytes(Bytes),
    /// A whole listing, or ethtool's strings.
    Names(Vec<String>),
    /// As much of a listing as its reader looks at.
    SomeNames(Vec<String>),
    Frames(Vec<Bytes>),
    Number(u64),
    Flag(bool),
    Time(Timestamp),
    Error(Failed),
    Refused(Refused),
    /// It might have held a secret or an identity.
    Withheld,
}

impl Answer {
    pub fn of<T>(outcome: io::Result<T>, answer: impl FnOnce(T) -> Self) -> Self {
        outcome.map_or_else(|error| Self::Error(Failed::of(&error)), answer)
    }

    pub fn content(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes)
            .map_or_else(|error| Self::Bytes(Bytes(error.into_bytes())), Self::Text)
    }

    pub fn is_absence(&self) -> bool {
        matches!(self, Self::Error(failed) if failed.error().kind() == io::ErrorKind::NotFound)
    }
}

/// Bytes, which are written in hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Bytes(pub Vec<u8>);

impl From<&[u8]> for Bytes {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0))
    }
}

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let bytes = hex::decode(String::deserialize(from)?);
        bytes.map(Self).map_err(de::Error::custom)
    }
}
