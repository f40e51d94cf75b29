//! A simulated Linux host with mlx5 NICs: a firmware model, and the driver's behaviour above it.

mod addresses;
mod driver;
mod ethtool;
mod events;
pub mod firmware;
mod fs;
mod host;
mod layout;
mod lldp;
mod netlink;
mod pcie;
mod routes;
mod state;
mod store;
mod world;

pub use driver::Mqprio;
pub use firmware::{Condition, Fault, Model, Quirk, Scenario};
pub use host::Host;
pub use layout::Layout;
pub use lldp::lldp_frame;
pub use pcie::{PcieCondition, PcieLink};
pub use state::{DriverMemory, DriverSettings, HostSettings, PortStats, State, Stats};
pub use world::Planted;
pub use world::{ClassRule, Marking};

/// The outcome of a call into the simulated kernel. The error is an errno.
type Kernel<T = ()> = Result<T, i32>;

/// Fails with `errno` unless the condition holds.
fn ensure(condition: bool, errno: i32) -> Kernel {
    condition.then_some(()).ok_or(errno)
}

/// Text that names no layout, model or fault.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(String);

/// Wall-clock milliseconds, which mean the same in every process that shares a host.
fn now_ms() -> u64 {
    let elapsed = std::time::UNIX_EPOCH.elapsed();
    elapsed.map_or(0, |time| time.as_millis() as u64)
}
