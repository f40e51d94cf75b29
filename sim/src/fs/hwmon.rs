//! A card's temperature sensors.

use super::node::Node;
use crate::world::{At, World};

/// The `hwmon` directory of a physical function.
pub fn directory(_: &World, _: At) -> Option<Node> {
    None
}
