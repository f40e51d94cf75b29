//! The library's errors, by their D-Bus names.

#[derive(Debug, zbus::DBusError)]
#[zbus(prefix = "org.rocehost.Agent1.Error")]
pub enum Error {
    #[zbus(error)]
    Bus(zbus::Error),
    NotAuthorized(String),
    Invalid(String),
    Unsupported(String),
    Denied(String),
    Busy(String),
    Failed(String),
    Undone(String),
    Incomplete(String),
}

pub type Result<T> = std::result::Result<T, Error>;

impl From<roce_host::Error> for Error {
    fn from(error: roce_host::Error) -> Self {
        use roce_host::Error as Library;
        let name = match error {
            Library::Invalid(_) => Self::Invalid,
            Library::Unsupported(_) => Self::Unsupported,
            Library::Denied(_) => Self::Denied,
            Library::Busy(_) => Self::Busy,
            Library::Undone { .. } => Self::Undone,
            Library::Incomplete { .. } => Self::Incomplete,
            _ => Self::Failed,
        };
        name(super::wire::text(error))
    }
}
