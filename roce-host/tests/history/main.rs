//! The history on a simulated host, with clocks that the tests move.

mod bounds;
mod command;
mod damage;
mod events;
mod judging;
mod rig;
#[path = "../support/sabotage.rs"]
#[expect(dead_code, reason = "other tests use the rest")]
mod sabotage;
