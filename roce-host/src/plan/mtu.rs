//! What to know before an MTU is written: who else sets it, and whether a VF's fits its port's.

use std::cell::LazyCell;

use super::Part;
use super::network_config::{Hardware, Netdev, NetworkConfig, Rival};
use crate::kernel::link::Link;
use crate::keys::{MTU, VF_MTU};
use crate::machine::Machine;
use crate::{Device, Key, Note, NoteKind, Topology};

pub(super) fn advice(machine: &dyn Machine, parts: &[Part]) -> Vec<Note> {
    let config = LazyCell::new(|| NetworkConfig::read(machine));
    let topology = LazyCell::new(|| Topology::discover(machine).ok());
    let mut notes = Vec::new();
    for part in parts {
        let device = &part.current.device;
        let mut advise = |key: Key<u32>, message| {
            let key = Some(key.name());
            notes.push(Note::about(NoteKind::Advice, &device.name, key, message));
        };
        if let Some(wanted) = to_write(part, MTU) {
            for netdev in netdevs(machine, device) {
                let whose = netdev.hardware.as_ref().map_or(netdev.name, |_| "it");
                // To all of them, 0 means to leave it alone.
                let differs = |rival: &Rival| ![0, wanted].contains(&rival.mtu);
                for Rival { program, path, mtu } in
                    config.rivals(&netdev).into_iter().filter(differs)
                {
                    advise(
                        MTU,
                        format!(
                            "{program} sets {whose} to {mtu} in {path}; change it there too, or each will overwrite the other"
                        ),
                    );
                }
            }
        }
        // The driver bounds a VF's MTU only by the card's largest.
        if let Some(wanted) = to_write(part, VF_MTU)
            && let Some(port) = topology.as_ref().and_then(|all| all.port_of(device))
            && let Some(limit) = mtu_after(machine, parts, port).filter(|&limit| limit < wanted)
        {
            let port = &port.name;
            advise(
                VF_MTU,
                format!("{port} has MTU {limit}, so larger packets may be lost; set `{MTU}` too"),
            );
        }
    }
    notes
}

fn to_write(part: &Part, key: Key<u32>) -> Option<u32> {
    (key.among(&part.wanted)).filter(|&new| key.among(&part.current.settings) != Some(new))
}

fn mtu_after(machine: &dyn Machine, parts: &[Part], port: &Device) -> Option<u32> {
    let part = parts.iter().find(|part| part.current.device.id == port.id);
    let netdev = &port.name;
    (part.and_then(|part| MTU.among(&part.wanted))).or_else(|| Link { machine, netdev }.mtu().ok())
}

/// A port, and its bond.
fn netdevs<'a>(machine: &dyn Machine, port: &'a Device) -> Vec<Netdev<'a>> {
    let netdev = |name: &'a str, hardware| Netdev {
        name,
        address: (machine.text(&format!("/sys/class/net/{name}/address"))).unwrap_or_default(),
        hardware,
    };
    let hardware = Hardware {
        permanent_address: &port.id,
        pci: &port.pci,
    };
    let bond = port.bond.iter().map(|bond| netdev(bond, None));
    bond.chain([netdev(&port.name, Some(hardware))]).collect()
}
