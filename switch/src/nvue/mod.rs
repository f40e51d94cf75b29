//! Cumulus Linux: its `nv show` views and its configuration.

mod config;
mod defaults;
mod resolve;
pub mod script;
pub mod show;
mod statement;

pub use config::Config;
pub use statement::{Statement, statements};
