//! What can go wrong, and what it means for the host.

use std::sync::Arc;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use super::{Device, Value};

/// The result of a library call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call did not succeed. After all but the last two, nothing was changed.
///
/// Its text is complete. [`Error::device`], [`Error::key`] and [`std::error::Error::source`] give
/// parts of it for a program to act on.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// A profile, snapshot, name or value is wrong.
    Invalid(Detail),
    /// This host cannot do what was asked, or could not undo it.
    Unsupported(Detail),
    /// The caller lacks the privilege.
    Denied(Detail),
    /// Another change is running or waits for confirmation.
    Busy(Detail),
    /// A device or a state file could not be read or written.
    Io(Detail),
    /// The change failed and the host is as it was.
    Undone {
        /// What stopped the change.
        cause: Detail,
    },
    /// Something could not be put back.
    Incomplete {
        /// What led to the undo.
        cause: Detail,
        /// Everything that is not as it was.
        left: Vec<Leftover>,
    },
}

macro_rules! constructors {
    ($($name:ident => $variant:ident),*) => {$(
        #[doc = concat!("An [`Error::", stringify!($variant), "`].")]
        pub fn $name(detail: impl Into<Detail>) -> Self {
            Self::$variant(detail.into())
        }
    )*};
}

impl Error {
    constructors!(invalid => Invalid, unsupported => Unsupported, denied => Denied, busy => Busy, io => Io);

    /// The command's exit status for this error: 2, 3 or 4.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Undone { .. } => 3,
            Self::Incomplete { .. } => 4,
            _ => 2,
        }
    }

    /// The name of the device that it is about, if there is one.
    pub fn device(&self) -> Option<&str> {
        self.detail().device.as_deref()
    }

    /// The key of the setting that it is about, if there is one.
    pub fn key(&self) -> Option<&str> {
        self.detail().key.as_deref()
    }

    pub(crate) fn detail(&self) -> &Detail {
        match self {
            Self::Invalid(detail)
            | Self::Unsupported(detail)
            | Self::Denied(detail)
            | Self::Busy(detail)
            | Self::Io(detail)
            | Self::Undone { cause: detail }
            | Self::Incomplete { cause: detail, .. } => detail,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.detail().fmt(f)?;
        match self {
            Self::Undone { .. } => f.write_str("\nThe change was undone."),
            Self::Incomplete { left, .. } => {
                f.write_str("\nNot put back:")?;
                left.iter().try_for_each(|item| write!(f, "\n  {item}"))
            }
            _ => Ok(()),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.detail().source.as_deref()?)
    }
}

/// What an [`Error`] says, and what it is about.
#[derive(Clone, Debug, Default)]
pub struct Detail {
    message: String,
    device: Option<String>,
    key: Option<String>,
    source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

impl Detail {
    /// `WHAT: SOURCE`
    pub(crate) fn caused(
        what: impl fmt::Display,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self::from(format!("{what}: {source}")).with_source(source)
    }

    /// `KEY: WHY`
    pub(crate) fn about(key: impl AsRef<str>, why: impl Into<Self>) -> Self {
        let key = key.as_ref();
        (why.into().reworded(|why| format!("{key}: {why}"))).with_key(key)
    }

    /// `DEVICE: WHY`
    pub(crate) fn on(device: &Device, why: impl Into<Self>) -> Self {
        Self::named(&device.name, why)
    }

    /// As [`Detail::on`], for a device of which only the name is at hand.
    pub(crate) fn named(name: &str, why: impl Into<Self>) -> Self {
        (why.into().reworded(|why| format!("{name}: {why}"))).with_device(name)
    }

    /// Names its device, and leaves its text alone.
    pub(crate) fn with_device(self, name: &str) -> Self {
        Self {
            device: Some(name.into()),
            ..self
        }
    }

    /// Names its key, unless it has one, and leaves its text alone.
    pub(crate) fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    pub(crate) fn with_key(mut self, key: impl AsRef<str>) -> Self {
        self.key.get_or_insert_with(|| key.as_ref().into());
        self
    }

    pub(crate) fn with_source(
        self,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        Self {
            source: Some(Arc::new(source)),
            ..self
        }
    }

    pub(crate) fn reworded(self, reword: impl FnOnce(&str) -> String) -> Self {
        Self {
            message: reword(&self.message),
            ..self
        }
    }
}

impl PartialEq for Detail {
    fn eq(&self, other: &Self) -> bool {
        self.message == other.message
    }
}

impl fmt::Display for Detail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message.fmt(f)
    }
}

impl std::ops::Deref for Detail {
    type Target = str;

    fn deref(&self) -> &str {
        &self.message
    }
}

impl From<Error> for Detail {
    fn from(error: Error) -> Self {
        error.detail().clone().reworded(|_| error.to_string())
    }
}

impl From<String> for Detail {
    fn from(message: String) -> Self {
        Self {
            message,
            ..Self::default()
        }
    }
}

impl From<&str> for Detail {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}

/// One setting that does not have the value it should.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Leftover {
    /// The device's name.
    pub device: String,
    /// The setting's key, or `link`.
    pub key: String,
    /// The value it should have.
    pub wanted: Value,
    /// The value it has, as far as that is known.
    pub found: String,
    /// What kept it from being put back, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
}

impl Leftover {
    const LINK: &str = "link";
    const SAVED: &str = "saved settings";

    pub(crate) fn link(port: &Device) -> Self {
        Self {
            device: port.name.clone(),
            key: Self::LINK.into(),
            wanted: "up".into(),
            found: "down".into(),
            why: None,
        }
    }

    pub(crate) fn saved_settings(error: &Error) -> Self {
        Self {
            device: Device::host().name,
            key: Self::SAVED.into(),
            wanted: "as before".into(),
            found: "unknown".into(),
            why: Some(error.to_string()),
        }
    }

    /// Takes a failure to write its key as the reason.
    pub(crate) fn blame(&mut self, failure: &Detail) {
        if (failure.device.as_ref(), failure.key.as_ref()) == (Some(&self.device), Some(&self.key))
        {
            let prefix = format!("{}: ", self.device);
            self.why = Some(failure.strip_prefix(&prefix).unwrap_or(failure).into());
        }
    }

    pub(crate) fn inherit_reason(&mut self, earlier: &[Self]) {
        let same = earlier.iter().find(|old| {
            (&old.device, &old.key, &old.found) == (&self.device, &self.key, &self.found)
        });
        self.why = self.why.take().or_else(|| same?.why.clone());
    }

    pub(crate) fn is_saved_settings(&self) -> bool {
        self.key == Self::SAVED
    }

    /// Whether it is a link that did not come back, which no write can put right.
    pub fn is_link(&self) -> bool {
        self.key == Self::LINK
    }
}

impl fmt::Display for Leftover {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            device,
            key,
            wanted,
            found,
            why,
        } = self;
        write!(f, "{device}: {key} should be {wanted} but is {found}")?;
        why.iter().try_for_each(|why| write!(f, " ({why})"))
    }
}

/// Why one access to the machine failed.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// The device or driver has no such thing.
    #[error("{0}")]
    Unsupported(Detail),
    /// A lasting bar, such as missing privilege or kernel lockdown.
    #[error("{0}")]
    Denied(Detail),
    /// It should have worked.
    #[error("{0}")]
    Fault(Detail),
}

pub(crate) type Attempt<T = ()> = Result<T, Failure>;

impl Failure {
    pub fn io(what: impl fmt::Display, error: &io::Error) -> Self {
        use io::ErrorKind::*;
        let copy = error.raw_os_error().map_or_else(
            || io::Error::new(error.kind(), error.to_string()),
            io::Error::from_raw_os_error,
        );
        let detail = Detail::caused(what, copy);
        match error.kind() {
            NotFound | NotADirectory | Unsupported => Self::Unsupported(detail),
            PermissionDenied | ReadOnlyFilesystem => Self::Denied(detail),
            _ => Self::Fault(detail),
        }
    }

    pub fn register(message: String, cause: mlxreg_sys::Cause) -> Self {
        let kind = if cause.is_unsupported() {
            Self::Unsupported
        } else if cause.is_denied() {
            Self::Denied
        } else {
            Self::Fault
        };
        kind(Detail::from(message).with_source(cause))
    }

    pub fn fault(detail: impl Into<Detail>) -> Self {
        Self::Fault(detail.into())
    }
}

impl From<Failure> for Detail {
    fn from(failure: Failure) -> Self {
        let (Failure::Unsupported(detail) | Failure::Denied(detail) | Failure::Fault(detail)) =
            failure;
        detail
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Unsupported(detail) => Self::Unsupported(detail),
            Failure::Denied(detail) => Self::Denied(detail),
            Failure::Fault(detail) => Self::Io(detail),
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
