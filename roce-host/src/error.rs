//! What can go wrong, and what it means for the host.

use std::io;

use serde::{Deserialize, Serialize};

use crate::Value;

/// The result of a library call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call did not succeed. After all but the last two, nothing was changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A profile, snapshot, name or value is wrong.
    #[error("{0}")]
    Invalid(String),
    /// This host cannot do what was asked, or could not undo it.
    #[error("{0}")]
    Unsupported(String),
    /// The caller lacks the privilege.
    #[error("{0}")]
    Denied(String),
    /// Another change is running or waits for confirmation.
    #[error("{0}")]
    Busy(String),
    /// A device or a state file could not be read or written.
    #[error("{0}")]
    Io(String),
    /// The change failed and the host is as it was.
    #[error("{cause}\nThe change was undone.")]
    Undone {
        /// What stopped the change.
        cause: String,
    },
    /// Something could not be put back.
    #[error("{cause}\nNot put back:{}", list(.left))]
    Incomplete {
        /// What led to the undo.
        cause: String,
        /// Everything that is not as it was.
        left: Vec<Leftover>,
    },
}

impl Error {
    /// The command's exit status for this error: 2, 3 or 4.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Undone { .. } => 3,
            Self::Incomplete { .. } => 4,
            _ => 2,
        }
    }
}

/// One setting that does not have the value it should.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leftover {
    /// The device's name.
    pub device: String,
    /// The setting's key, or `link`.
    pub key: String,
    /// The value it should have.
    pub wanted: Value,
    /// The value it has, or why that is not known.
    pub found: String,
}

impl Leftover {
    /// Whether it is a link that did not come back, which no write can put right.
    pub fn is_link(&self) -> bool {
        self.key == "link"
    }
}

impl std::fmt::Display for Leftover {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            device,
            key,
            wanted,
            found,
        } = self;
        write!(f, "{device}: {key} should be {wanted} but is {found}")
    }
}

fn list(left: &[Leftover]) -> String {
    left.iter().map(|item| format!("\n  {item}")).collect()
}

/// Why one access to the machine failed.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// The device or driver has no such thing.
    #[error("{0}")]
    Unsupported(String),
    /// A lasting bar, such as missing privilege or kernel lockdown.
    #[error("{0}")]
    Denied(String),
    /// It should have worked.
    #[error("{0}")]
    Fault(String),
}

pub(crate) type Attempt<T = ()> = Result<T, Failure>;

impl Failure {
    pub fn io(what: impl std::fmt::Display, error: &io::Error) -> Self {
        use io::ErrorKind::*;
        let message = format!("{what}: {error}");
        match error.kind() {
            NotFound | NotADirectory | Unsupported => Self::Unsupported(message),
            PermissionDenied | ReadOnlyFilesystem => Self::Denied(message),
            _ => Self::Fault(message),
        }
    }

    pub fn register(message: String, cause: &mlxreg_sys::Cause) -> Self {
        if cause.is_unsupported() {
            Self::Unsupported(message)
        } else if cause.is_denied() {
            Self::Denied(message)
        } else {
            Self::Fault(message)
        }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Unsupported(message) => Self::Unsupported(message),
            Failure::Denied(message) => Self::Denied(message),
            Failure::Fault(message) => Self::Io(message),
        }
    }
}

/// Turns "there is no such thing" into `None`, and keeps every other failure.
pub(crate) fn if_present<T>(attempt: Attempt<T>) -> Attempt<Option<T>> {
    match attempt {
        Ok(found) => Ok(Some(found)),
        Err(Failure::Unsupported(_)) => Ok(None),
        Err(failure) => Err(failure),
    }
}
