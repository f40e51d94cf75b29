//! End-to-end scenarios, written once and run through the command on the simulator, on the real
//! Linux driver in the lab, and on a physical port.

mod bond;
mod built;
mod capture;
mod deadline;
mod everywhere;
mod files;
mod guest;
mod headroom;
mod lab;
mod mishaps;
mod ofed;
mod physical;
mod rig;
mod sim;
#[path = "../support/tools.rs"]
mod tools;
mod vfs;
mod witnesses;
