//! DCQCN's files: `cc_params` in debugfs, and OFED's `ecn` directory.

use std::sync::Arc;

use libc::EINVAL;

use super::c_number;
use super::node::{Entries, File, Guard, Node, dir, file, holding, root_only_dir, text};
use crate::driver::Driver;
use crate::firmware::congestion::{NOTIFICATION_POINT, PARAMETERS, Parameter, REACTION_POINT};
use crate::world::{At, World};
use crate::{Kernel, ensure};

/// Both drivers print it as a signed number.
fn signed(world: &mut World, at: At, parameter: &Parameter) -> Kernel<i32> {
    (Driver::new(world, at).congestion_parameter(parameter)).map(u32::cast_signed)
}

/// The driver's buffer holds ten characters and a NUL, but it sends as many bytes as it wanted.
fn debugfs_file(at: At, parameter: &'static Parameter) -> File {
    let read = move |world: &mut World| {
        let whole = format!("{}\n", signed(world, at, parameter)?);
        let cut = |(place, c)| if place < 10 { c } else { '\0' };
        Ok(whole.char_indices().map(cut).collect())
    };
    File {
        read: Arc::new(read),
        ..text("")
    }
}

/// `mlx5_ib` makes the files, so the second port of a hardware bond has none.
pub fn debugfs() -> Node {
    let functions = dir(|world| {
        let entry = |at| {
            let files = match world.function(at).rdma {
                Some(_) => holding("cc_params", dir(move |_| cc_params(at))),
                None => dir(|_| Entries::default()),
            };
            (world.pci(at), files)
        };
        world.physical_functions().map(entry).collect()
    });
    root_only_dir(move |_| Entries::default().with("mlx5", functions.clone()))
}

fn cc_params(at: At) -> Entries {
    let entry = |parameter: &'static Parameter| {
        let file = debugfs_file(at, parameter).on_write(move |world, text| {
            ensure(text.len() <= 11, EINVAL)?;
            let value = c_number(text).map_err(|_| EINVAL)?;
            Driver::new(world, at).set_congestion_parameter(parameter, value)
        });
        (parameter.field.name, file.guarded(Guard::Debugfs))
    };
    PARAMETERS.iter().map(entry).collect()
}

pub fn ofed_ecn(at: At) -> Node {
    dir(move |_| {
        Entries::default()
            .with(
                "roce_np",
                dir(move |_| ofed_protocol(at, NOTIFICATION_POINT)),
            )
            .with("roce_rp", dir(move |_| ofed_protocol(at, REACTION_POINT)))
    })
}

fn ofed_protocol(at: At, protocol: u32) -> Entries {
    let entry = |parameter: &'static Parameter| {
        let file = file(move |world| signed(world, at, parameter)).on_write(move |world, text| {
            match text.trim().parse::<i64>() {
                Ok(value) => {
                    Driver::new(world, at).set_congestion_parameter(parameter, value as u32)
                }
                // OFED does not report text that it cannot parse.
                Err(_) => Ok(()),
            }
        });
        (parameter.ofed_name, file)
    };
    let parameters = PARAMETERS
        .iter()
        .filter(|p| p.protocol == protocol && !p.ofed_name.is_empty());
    let enable = dir(move |_| {
        (0..8)
            .map(|priority| (priority, enable(at, protocol, priority)))
            .collect()
    });
    parameters
        .map(entry)
        .collect::<Entries>()
        .with("enable", enable)
}

fn enable(at: At, protocol: u32, priority: u32) -> File {
    let state = file(move |world| {
        Ok(
            match Driver::new(world, at).congestion_enabled(protocol, priority) {
                Ok(true) => "1",
                Ok(false) => "0",
                Err(_) => "",
            },
        )
    });
    state.on_write(move |world, text| {
        ensure(matches!(text.trim(), "0" | "1"), EINVAL)?;
        Driver::new(world, at).enable_congestion(protocol, priority, text.trim() == "1")
    })
}
