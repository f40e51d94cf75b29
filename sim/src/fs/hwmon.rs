//! A card's temperature sensors.

use mlxreg_sys::reg::mtmp;

use super::node::{Entries, Node, dir, file, holding, text};
use crate::driver::Driver;
use crate::firmware::Rights;
use crate::world::{At, World};

/// The `hwmon` directory of a physical function, if firmware answered when the driver probed it.
pub fn directory(world: &World, at: At) -> Option<Node> {
    let sensor = move |field| file(move |world| Driver::new(world, at).millidegrees(field));
    let files = dir(move |_| {
        Entries::default()
            .with("name", text("mlx5"))
            .with("temp1_crit", sensor(mtmp::TEMPERATURE_THRESHOLD_HI))
            .with("temp1_highest", sensor(mtmp::MAX_TEMPERATURE))
            .with("temp1_input", sensor(mtmp::TEMPERATURE))
            .with("temp1_label", text("asic"))
    });
    let name = format!("hwmon{}", 2 * at.nic + at.function);
    (world.card(at).rights != Rights::Nothing).then(|| holding(&name, files))
}
