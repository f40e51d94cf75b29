//! The plain data that every other module shares.

mod device;
mod error;
mod finding;
mod key;
mod note;
mod record;
pub(crate) mod text;
mod value;

pub use device::{Device, Scope, Skipped};
pub(crate) use error::{Attempt, Failure, if_present};
pub use error::{Detail, Error, Leftover, Result};
pub use finding::{Code, Finding, Severity};
pub use key::{Entry, Family, Key, Priorities, Typed, TypedKey};
pub use note::{Note, NoteKind};
pub(crate) use record::Effect;
pub use record::{Algorithm, Parameter, Reading, Record};
pub use value::{Kind, Value, Values};
