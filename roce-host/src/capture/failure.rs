//! The failures of system calls and of registers, in a form that can be stored.

use std::io::{self, ErrorKind};

use mlxreg_sys::Cause;
use serde::{Deserialize, Serialize};

/// The kinds that an error without a number can have, and that a reader tells apart.
const KINDS: [ErrorKind; 10] = [
    ErrorKind::AlreadyExists,
    ErrorKind::ConnectionRefused,
    ErrorKind::FileTooLarge,
    ErrorKind::InvalidInput,
    ErrorKind::NotADirectory,
    ErrorKind::NotFound,
    ErrorKind::PermissionDenied,
    ErrorKind::ReadOnlyFilesystem,
    ErrorKind::TimedOut,
    ErrorKind::Unsupported,
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum Failed {
    Errno(u16),
    Other { kind: String, message: String },
}

impl Failed {
    pub fn of(error: &io::Error) -> Self {
        match error.raw_os_error().map(u16::try_from) {
            Some(Ok(errno)) => Self::Errno(errno),
            _ => Self::Other {
                kind: format!("{:?}", error.kind()),
                message: error.to_string(),
            },
        }
    }

    pub fn error(&self) -> io::Error {
        match self {
            Self::Errno(errno) => io::Error::from_raw_os_error((*errno).into()),
            Self::Other { kind, message } => {
                let known = KINDS.into_iter().find(|it| format!("{it:?}") == *kind);
                io::Error::new(known.unwrap_or(ErrorKind::Other), message.clone())
            }
        }
    }
}

/// A [`Cause`]. What firmware said is kept as it was said, for each release to judge by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Refused {
    RegisterNotSupported,
    MethodNotSupported,
    BadParameter,
    Busy,
    NeedsRoot,
    Lockdown,
    TlvStatus(u8),
    CommandStatus(u8, u32),
    MailboxStatus(u8, u32),
    NoRoute(String),
    Withheld(String),
    Fault(String),
}

impl Refused {
    /// `None` if it would come back as another kind of failure.
    pub fn of(cause: &Cause) -> Option<Self> {
        let mut forms = vec![
            Self::RegisterNotSupported,
            Self::MethodNotSupported,
            Self::BadParameter,
            Self::Busy,
            Self::NeedsRoot,
            Self::Lockdown,
        ];
        match cause {
            Cause::NoRoute(why) => forms.push(Self::NoRoute(why.clone())),
            Cause::Withheld(why) => forms.push(Self::Withheld(why.clone())),
            &(Cause::Firmware {
                status, syndrome, ..
            }
            | Cause::Declined {
                status, syndrome, ..
            }) => forms.extend([
                Self::TlvStatus(status),
                Self::CommandStatus(status, syndrome),
                Self::MailboxStatus(status, syndrome),
            ]),
            _ => {}
        }
        let is_fault = !cause.is_unsupported() && !cause.is_denied();
        (forms.into_iter().find(|form| form.cause() == *cause))
            .or_else(|| is_fault.then(|| Self::Fault(cause.to_string())))
    }

    pub fn cause(&self) -> Cause {
        match self {
            Self::RegisterNotSupported => Cause::RegisterNotSupported,
            Self::MethodNotSupported => Cause::MethodNotSupported,
            Self::BadParameter => Cause::BadParameter,
            Self::Busy => Cause::Busy,
            Self::NeedsRoot => Cause::NeedsRoot,
            Self::Lockdown => Cause::Lockdown,
            Self::TlvStatus(status) => Cause::from_tlv_status(*status),
            Self::CommandStatus(status, syndrome) => Cause::from_command_status(*status, *syndrome),
            Self::MailboxStatus(status, syndrome) => Cause::from_mailbox_status(*status, *syndrome),
            Self::Withheld(why) => Cause::Withheld(why.clone()),
            Self::NoRoute(why) => Cause::NoRoute(why.clone()),
            Self::Fault(why) => Cause::Protocol(why.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_status_of_firmware_comes_back_as_it_was() {
        for status in 1..=u8::MAX {
            let causes = [
                Cause::from_tlv_status(status),
                Cause::from_command_status(status, 0x1234),
                Cause::from_mailbox_status(status, 0x1234),
                Cause::Withheld(format!("over fwctl, status {status}")),
            ];
            for cause in causes {
                assert_eq!(Refused::of(&cause).unwrap().cause(), cause);
            }
        }
    }
}
