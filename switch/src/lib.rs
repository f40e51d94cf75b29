//! Reads a switch port's RoCE settings from the switch's output, its configuration or LLDP.
//!
//! Formats are recognised by content, and several inputs merge into one [`SwitchPort`] whose
//! facts are each stated, assumed or unknown. Nothing here does I/O. Only the settings of the
//! model are kept and no error quotes its input, because configurations hold secrets.
//!
//! ```
//! use roce_switch::{Fact, Query, Reader};
//!
//! let mut reader = Reader::default();
//! reader.add("leaf01.txt", b"nv set qos roce\nnv set interface swp1-8 link mtu 9000\n")?;
//! let port = reader.finish()?.port(Query { hostname: None, port: Some("swp3") })?;
//! assert_eq!(port.settings.mtu, Fact::Stated(9000));
//! assert_eq!(port.settings.dscp_priority.at(26), Fact::Assumed(3));
//! # Ok::<(), roce_switch::Error>(())
//! ```

mod budget;
pub mod counters;
mod dcb_text;
mod document;
mod error;
mod fact;
pub mod lldp;
mod model;
mod netq;
mod nvue;
pub mod range;
mod reader;
mod record;
mod sonic;
mod switches;
pub mod table;
pub mod text;
mod value;

pub use error::{Error, Invalid};
pub use fact::{Fact, FactMap, Set8};
pub use model::{Identity, Link, Mode, Os, Schedule, Settings, SwitchPort, Trust};
pub use reader::{MAX_INPUT_BYTES, Reader};
pub use record::same_host;
pub use switches::{Query, Switches};
