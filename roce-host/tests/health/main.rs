//! `health` on simulated hosts, and in the lab.

mod link;
mod pcie;
mod rig;
