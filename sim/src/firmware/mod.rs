//! A model of a card's firmware, built from the registers' public descriptions.

mod accl;
mod buffers;
mod card;
mod command;
pub mod congestion;
mod counters;
mod fault;
mod flow;
mod gateway;
mod identity;
mod model;
pub mod paos;
mod pools;
mod port;
pub mod ppcc;
mod ptys;
mod qos;
mod quirk;
mod traffic;

pub(crate) use buffers::headroom;
pub use buffers::{Buffer, Buffers};
pub use card::{Card, CardSettings, Rights, Status};
pub use counters::{CongestionCounters, Counters, OtherBytes, PriorityCounters, QueueCounters};
pub use fault::Fault;
pub use flow::Flow;
pub use gateway::Gateway;
pub use model::Model;
pub use pools::{Pool, Pools, Quota};
pub use port::{Link, MAX_MTU, Port, Settings, Statistics};
pub(crate) use qos::wide_rate;
pub use qos::{Dcbx, TrafficClass};
pub use quirk::Quirk;
pub use traffic::{Scenario, Traffic};
