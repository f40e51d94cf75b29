//! A simulated Linux host with mlx5 NICs: a firmware model, and the driver's behaviour above it.

pub mod firmware;

pub use firmware::Fault;

/// Text that names no layout, model or fault.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ParseError(String);

/// Wall-clock milliseconds, which mean the same in every process that shares a host.
fn now_ms() -> u64 {
    let elapsed = std::time::UNIX_EPOCH.elapsed();
    elapsed.map_or(0, |time| time.as_millis() as u64)
}
