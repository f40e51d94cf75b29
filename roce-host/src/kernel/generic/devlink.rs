//! The driver's health reporters (`linux/devlink.h`).

use serde::{Deserialize, Serialize};

use super::{Family, number, string, text};
use crate::kernel::netlink::value;
use crate::machine::Machine;
use crate::model::{Attempt, Failure};

const HEALTH_REPORTER_GET: u8 = 52;

const BUS_NAME: u16 = 1;
const DEV_NAME: u16 = 2;
const REPORTER: u16 = 114;
const NAME: u16 = 115;
const STATE: u16 = 116;
const ERRORS: u16 = 117;
const RECOVERIES: u16 = 118;

/// One of the driver's health reporters, as `devlink health` lists it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reporter {
    /// Such as `pci/0000:17:00.0`.
    pub device: String,
    /// Such as `fw_fatal` or `tx`.
    pub name: String,
    /// Whether it has seen an error that the driver has not recovered from.
    pub is_in_error: bool,
    /// Since the driver was loaded.
    pub errors: u64,
    /// How many of those the driver has recovered from.
    pub recoveries: u64,
}

/// Those of a PCI function, and of the auxiliary device that its netdev has from Linux 6.3 on.
pub fn reporters(machine: &dyn Machine, pci: &str) -> Attempt<Vec<Reporter>> {
    let family = Family::named(machine, "devlink")?;
    let children = machine.names(&format!("/sys/bus/pci/devices/{pci}"))?;
    let auxiliary = (children.iter())
        .filter(|name| name.starts_with("mlx5_core.eth."))
        .map(|name| ("auxiliary", name.as_str()));
    let mut reporters = Vec::new();
    for (bus, name) in [("pci", pci)].into_iter().chain(auxiliary) {
        let device = format!("{bus}/{name}");
        let request = [string(BUS_NAME, bus), string(DEV_NAME, name)].concat();
        let replies = match family.call(HEALTH_REPORTER_GET, libc::NLM_F_DUMP as u16, &request) {
            // A switchdev uplink's auxiliary device may be no devlink device.
            Err(error) if error.raw_os_error() == Some(libc::ENODEV) => continue,
            replies => replies.map_err(|error| Failure::io(&device, &error))?,
        };
        // Older kernels dump every device, whichever is asked for.
        let all = replies.iter().filter_map(|reply| parse(reply));
        reporters.extend(all.filter(|reporter| reporter.device == device));
    }
    Ok(reporters)
}

fn parse(reply: &[u8]) -> Option<Reporter> {
    let reporter = value(reply, REPORTER)?;
    Some(Reporter {
        device: format!("{}/{}", text(reply, BUS_NAME)?, text(reply, DEV_NAME)?),
        name: text(reporter, NAME)?,
        is_in_error: number(reporter, STATE)? != 0,
        errors: number(reporter, ERRORS)?,
        recoveries: number(reporter, RECOVERIES)?,
    })
}
