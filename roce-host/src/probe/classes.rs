//! The ToS values that a rail's RoCE would send, and the priorities that its port gives them.

use super::Sender;
use super::way::Interface;
use crate::{Port, Reading, Snapshot, Trust, keys};

/// One DSCP to try.
#[derive(Clone, Debug)]
pub struct Marking {
    pub tos: u8,
    pub senders: Vec<Sender>,
    pub priority: Result<u8, Uncounted>,
}

/// Why the port's counters cannot tell anything.
#[derive(Clone, Debug)]
pub enum Uncounted {
    NoPort,
    Pcp,
    Unreadable(String),
}

/// The settings of the ports that are probed.
pub struct Settings {
    pub snapshot: Snapshot,
    /// The ids of the storage ports, which NCCL and UCX are not meant to use.
    pub storage: Vec<String>,
}

/// One marking for each DSCP, or why they are not known.
pub fn markings(
    settings: Option<&Settings>,
    interface: &Interface,
    given: Option<u8>,
) -> Result<Vec<Marking>, String> {
    let port = settings.and_then(|it| it.snapshot.port(&interface.ports.first()?.name));
    let senders = match (given, settings.zip(port)) {
        (Some(tos), _) => vec![(Sender::Given, tos)],
        (None, Some((settings, port))) => senders(settings, port, interface)?,
        (None, None) => return Err(format!("{} is not on a ConnectX port", interface.name)),
    };
    let mut markings: Vec<Marking> = Vec::new();
    for (sender, tos) in senders {
        match markings.iter_mut().find(|it| it.tos >> 2 == tos >> 2) {
            Some(same) => {
                same.senders.push(sender);
                // The one with ECN tests both.
                same.tos = if same.tos & 3 == 0 { tos } else { same.tos };
            }
            None => markings.push(Marking {
                tos,
                senders: vec![sender],
                priority: port.map_or(Err(Uncounted::NoPort), |port| priority(port, tos)),
            }),
        }
    }
    Ok(markings)
}

fn senders(
    settings: &Settings,
    port: Port,
    interface: &Interface,
) -> Result<Vec<(Sender, u8)>, String> {
    // A VF or a twin has an RDMA device of its own.
    let function = port.twins().chain(port.virtual_functions()).find(|it| {
        let device = it.device();
        interface
            .stack
            .contains(device.netdev.as_ref().unwrap_or(&device.name))
    });
    let function = function.unwrap_or(port);
    if let Some(tos) = optional(function.get(keys::TRAFFIC_CLASS))? {
        return Ok(vec![(Sender::Forced, tos)]);
    }
    let mut senders = vec![(Sender::RdmaCm, known(function.get(keys::TOS))?)];
    if settings.storage.iter().all(|id| id != port.id()) {
        for (sender, key) in [(Sender::Nccl, keys::NCCL_TOS), (Sender::Ucx, keys::UCX_TOS)] {
            senders.extend(optional(port.get(key))?.map(|tos| (sender, tos)));
        }
    }
    Ok(senders)
}

fn priority(port: Port, tos: u8) -> Result<u8, Uncounted> {
    match known(port.get(keys::TRUST)).map_err(Uncounted::Unreadable)? {
        Trust::Pcp => Err(Uncounted::Pcp),
        _ => known(port.get(keys::DSCP_MAP.at(tos >> 2))).map_err(Uncounted::Unreadable),
    }
}

fn known<T>(reading: Reading<T>) -> Result<T, String> {
    match reading {
        Reading::Unsupported(why) | Reading::Unreadable(why) => Err(why.into()),
        other => other
            .known()
            .ok_or_else(|| "the port has no such setting".into()),
    }
}

/// The ToS of something that the host need not have, such as OFED or UCX.
fn optional(reading: Reading<Option<u8>>) -> Result<Option<u8>, String> {
    match reading {
        Reading::Unreadable(why) => Err(why.into()),
        other => Ok(other.known().flatten()),
    }
}
