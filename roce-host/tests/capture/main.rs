//! `capture` and `--replay`, through the command on simulated hosts.

mod damage;
mod privacy;
mod replay;
mod rig;
