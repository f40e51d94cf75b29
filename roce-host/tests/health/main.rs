//! `health` on simulated hosts, and in the lab.

mod addresses;
mod command;
mod lab;
mod link;
mod others;
mod pcie;
mod profile;
mod rails;
mod rig;
#[path = "../support/sabotage.rs"]
#[allow(dead_code, reason = "other tests use the rest")]
mod sabotage;
