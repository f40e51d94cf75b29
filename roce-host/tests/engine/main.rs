//! The library's promises, on the simulated host.

mod baked;
mod bench;
mod bonding;
mod cards;
mod class;
mod configfs;
mod drivers;
mod files;
mod following;
mod headroom;
mod interruptions;
mod life;
mod links;
mod profiles;
mod round_trip;
mod routes;
#[path = "../support/sabotage.rs"]
mod sabotage;
mod saved;
mod sequences;
mod settings;
mod state;
mod sweep;
#[path = "../support/tools.rs"]
#[allow(dead_code, reason = "the scenarios use the rest")]
mod tools;
mod topologies;
mod twins;
mod undo;
