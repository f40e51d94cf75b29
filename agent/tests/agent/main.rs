//! The agent as its clients see it: on a private bus and a simulated host, and installed in the lab.

mod callers;
mod history;
mod keeping;
mod lab;
mod manual;
mod methods;
mod rig;
