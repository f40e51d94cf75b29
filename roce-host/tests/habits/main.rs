//! The old tools' command lines, the examples and the manual, run as a user would.

mod accelerations;
mod doroce;
mod examples;
mod files;
mod lab;
mod manual;
mod mtu;
mod reading;
mod real_cards;
mod reg;
mod saved;
mod shell;
