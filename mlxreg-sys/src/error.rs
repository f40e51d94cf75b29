//! Why an access failed.

use std::{fmt, io};

use crate::Field;

/// A failed access.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{device}: register {register}: {cause}")]
pub struct Error {
    /// The name given to [`Device::new`](crate::Device::new).
    pub device: String,
    /// The register's name.
    pub register: &'static str,
    /// What went wrong.
    pub cause: Cause,
}

/// A value that does not fit its field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{value} does not fit {field}, whose largest value is {}", field.max())]
pub struct TooWide {
    /// The field.
    pub field: Field,
    /// The value.
    pub value: u32,
}

/// The hardware semaphores by which tools take turns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Semaphore {
    /// Guards the gateway in configuration space.
    Gateway,
    /// Guards firmware's command mailbox (ICMD).
    Mailbox,
}

impl fmt::Display for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gateway => "gateway",
            Self::Mailbox => "mailbox",
        })
    }
}

/// What went wrong, on any route.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// Firmware has no such register, or does not offer it on this route.
    #[error("firmware does not support this register")]
    RegisterNotSupported,
    /// The register cannot be accessed in this direction.
    #[error("firmware does not support this method for the register")]
    MethodNotSupported,
    /// Firmware rejected an index or a value.
    #[error("firmware refused a parameter")]
    BadParameter,
    /// Firmware cannot serve the request now.
    #[error("firmware is busy")]
    Busy,
    /// A status that firmware gives both for what it does not offer and for what has failed.
    #[error("firmware answered \"{meaning}\" (status {status:#x}{})", syndrome_note(*syndrome))]
    Declined {
        /// The status in words.
        meaning: &'static str,
        /// Its number, which depends on the route.
        status: u8,
        /// Firmware's detail code, or 0.
        syndrome: u32,
    },
    /// Firmware refused over fwctl, where it allows less, and no other route can ask it.
    #[error("{0}")]
    Withheld(String),
    /// Any other status from firmware.
    #[error("firmware answered \"{meaning}\" (status {status:#x}{})", syndrome_note(*syndrome))]
    Firmware {
        /// The status in words.
        meaning: &'static str,
        /// Its number, which depends on the route.
        status: u8,
        /// Firmware's detail code, or 0.
        syndrome: u32,
    },
    /// Someone else held a semaphore for as long as we waited.
    #[error(
        "another tool holds the card's {semaphore} semaphore; \
         if none is running, clear it with `roce-host unlock -d {pci}`"
    )]
    SemaphoreHeld {
        /// Which one.
        semaphore: Semaphore,
        /// The function's PCI address.
        pci: String,
    },
    /// A wait ran out. The outcome of a set is then unknown.
    #[error("timed out waiting for {0}")]
    Timeout(&'static str),
    /// The caller lacks the privilege.
    #[error("register access needs root")]
    NeedsRoot,
    /// The kernel forbids writes to configuration space, which even a read needs.
    #[error(
        "kernel lockdown (Secure Boot or SELinux) bars register access; \
         load mlx5_fwctl or a signed mstflint_access, or run `mst start`"
    )]
    Lockdown,
    /// This host has no such way to the device.
    #[error("no route to the registers: {0}")]
    NoRoute(String),
    /// The request could not be sent, or the answer made no sense.
    #[error("{0}")]
    Protocol(String),
    /// `mlxreg` or `mstreg` failed for a reason that has no variant of its own.
    #[error("{0}")]
    Tool(String),
    /// A system call failed.
    #[error("{message}")]
    Io {
        /// The class of failure.
        kind: io::ErrorKind,
        /// What was being done, and the system's words.
        message: String,
    },
}

fn syndrome_note(syndrome: u32) -> String {
    match syndrome {
        0 => String::new(),
        _ => format!(", syndrome {syndrome:#x}"),
    }
}

impl Cause {
    /// The meaning of a non-zero status in the mailbox's operation TLV.
    pub fn from_tlv_status(status: u8) -> Self {
        let meaning = match status {
            0x01 => return Self::Busy,
            0x02 => "version not supported",
            0x03 => "unknown TLV",
            0x04 => return Self::RegisterNotSupported,
            0x05 => return Self::declined("class not supported", status, 0),
            0x06 => return Self::MethodNotSupported,
            0x07 => return Self::BadParameter,
            0x08 => return Self::declined("resource not available", status, 0),
            0x09 => "acknowledgement only",
            0x0e => return Self::declined("not supported by a secondary", status, 0),
            0x20 => "configuration rejected",
            0x21 => "erase count exceeded",
            0x22 => "configuration corrupt",
            0x24 => "length too small",
            0x70 => "internal error",
            _ => "unknown status",
        };
        Self::Firmware {
            meaning,
            status,
            syndrome: 0,
        }
    }

    /// The meaning of a non-zero status of the driver's ACCESS_REG command, which fwctl carries.
    pub fn from_command_status(status: u8, syndrome: u32) -> Self {
        let meaning = match status {
            0x01 => "internal error",
            0x02 => return Self::MethodNotSupported,
            0x03 => return Self::BadParameter,
            0x04 => return Self::RegisterNotSupported,
            0x05 => return Self::declined("bad resource", status, syndrome),
            0x06 => return Self::Busy,
            0x07 => "not ready",
            0x08 => "limit exceeded",
            0x09 => "bad resource state",
            0x0a => return Self::declined("bad index", status, syndrome),
            0x0f => "no resources",
            0x50 => "bad input length",
            0x51 => "bad output length",
            _ => "unknown status",
        };
        Self::Firmware {
            meaning,
            status,
            syndrome,
        }
    }

    /// The meaning of a non-zero status of the mailbox itself.
    pub fn from_mailbox_status(status: u8, syndrome: u32) -> Self {
        let meaning = match status {
            1 => "invalid opcode",
            2 => "invalid command",
            // mstflint reads it as "not supported" (aux_tlv_ops.cpp) and as a bad value (mlxlink).
            3 => return Self::declined("operational error", status, syndrome),
            4 => return Self::BadParameter,
            5 => return Self::Busy,
            6 => "context memory not available",
            7 => "write protected",
            _ => "unknown status",
        };
        Self::Firmware {
            meaning,
            status,
            syndrome,
        }
    }

    fn declined(meaning: &'static str, status: u8, syndrome: u32) -> Self {
        Self::Declined {
            meaning,
            status,
            syndrome,
        }
    }

    /// A failed system call, with the path or action that it was for.
    pub fn io(what: impl fmt::Display, error: impl Into<io::Error>) -> Self {
        let error = error.into();
        Self::Io {
            kind: error.kind(),
            message: format!("{what}: {error}"),
        }
    }

    /// Whether firmware lacks the register, or this direction of it.
    pub fn is_unsupported(&self) -> bool {
        matches!(self, Self::RegisterNotSupported | Self::MethodNotSupported)
    }

    /// Whether firmware said no in a way that can mean "not offered", a bad value or a failure.
    /// Only a further question to the card tells which.
    pub fn is_ambiguous(&self) -> bool {
        matches!(self, Self::BadParameter | Self::Declined { .. })
    }

    /// Whether this is a lasting bar and not a fault: no privilege, lockdown, or no route that serves.
    pub fn is_denied(&self) -> bool {
        matches!(
            self,
            Self::NeedsRoot | Self::Lockdown | Self::NoRoute(_) | Self::Withheld(_)
        )
    }
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        Self::Io {
            kind: error.kind(),
            message: error.to_string(),
        }
    }
}
