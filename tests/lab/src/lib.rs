//! Boots the stock Linux mlx5 drivers under QEMU, on cards that the firmware model emulates.
//!
//! ```no_run
//! use roce_lab::{Lab, Options};
//!
//! let lab = Lab::boot(Options::default())?;
//! lab.ok("dcb pfc set dev eth0 prio-pfc 3:on");
//! assert!(lab.card(0, |card| card.ports[0].link.is_up()));
//! # std::io::Result::Ok(())
//! ```

mod image;
mod lab;
mod machine;
mod nic;
mod options;
mod qemu;
mod wire;

pub use lab::{Lab, Output, Shutdown, quote};
pub use nic::Statistics;
pub use options::{Kernel, Options};
