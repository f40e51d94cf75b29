//! The promises that hold for any command: nothing happens that it did not announce.

use std::collections::BTreeSet;

use crate::Verdict;
use crate::keys::{self, Key, SAVED, are_neighbours, differences, is_firmwares, named};
use crate::rig::{Links, Rig};
use crate::steps::Mishap;
use crate::trace::{Phase, Trace};

impl Phase {
    pub fn steps(&self) -> impl Iterator<Item = &roce_host::Step> {
        self.plans.iter().flat_map(|plan| &plan.steps)
    }

    pub fn listed(&self) -> BTreeSet<Key> {
        self.steps()
            .map(|step| named(&step.device, &step.key))
            .collect()
    }

    fn has_note(&self, part: &str) -> bool {
        let mut notes = self.plans.iter().flat_map(|plan| &plan.notes);
        notes.any(|note| note.message.contains(part))
    }

    /// Whether the manual says that this key moves with one that is listed.
    pub fn is_consequence(&self, rig: &Rig, key: &Key) -> bool {
        let (device, name) = key;
        let listed = self.listed();
        let lists = |leaders: &[&str]| {
            leaders
                .iter()
                .any(|leader| listed.contains(&keys::key(device, leader)))
        };
        let was_firmwares =
            is_firmwares(&self.start.keys, key) || is_firmwares(&self.end.keys, key);
        match name.as_str() {
            "buffer.sizes" | "buffer.map" => was_firmwares && lists(&["buffer.owner"]),
            "buffer.thresholds" | "buffer.shared" | "driver_dscp_table" => {
                listed.iter().any(|other| are_neighbours(key, other))
            }
            "pfc_rx" if rig.hides(key) && lists(&["pfc"]) => true,
            "pfc" | "pfc_rx" | "pause" => {
                is_firmwares(&self.end.keys, key) && lists(&["dcbx", "dcbx_version"])
            }
            "pfc_stall_warning_ms" => lists(&["pfc_stall_ms"]),
            "dcbx_version" | "dcbx_willing" => lists(&["dcbx"]),
            "card_mtu" => lists(&["mtu"]),
            "mtu" => {
                let mut members = rig
                    .ports
                    .iter()
                    .filter(|port| port.bond.as_ref() == Some(device));
                members.any(|port| listed.contains(&keys::key(&port.name, "mtu")))
                    || self.has_note(&format!("may lower the MTU of {device} "))
            }
            _ => rig.is_shared_on_a_card(key) && listed.iter().any(|other| other.1 == *name),
        }
    }
}

/// A phase that was cut short may also have disturbed the neighbours of what it listed.
pub fn writes(rig: &Rig, phase: &Phase, is_whole: bool) -> Verdict {
    let listed = phase.listed();
    for key in differences(&phase.start.keys, &phase.end.keys) {
        let (old, new) = (&phase.start.keys[&key], &phase.end.keys[&key]);
        let is_in_passing = !is_whole && listed.iter().any(|other| are_neighbours(&key, other));
        require!(
            key.1 == SAVED
                || listed.contains(&key)
                || is_in_passing
                || phase.is_consequence(rig, &key),
            "unlisted write: {key:?} went from {old} to {new}, and the list is {listed:?}"
        );
        require!(
            !(rig.is_locked_down() && key.1.starts_with("dscp_map.") && new == "0"),
            "DSCP map erased: {key:?} was {old}"
        );
    }
    Ok(())
}

pub fn link_drops(phase: &Phase, struck: Option<Mishap>) -> Verdict {
    // An undo tries once more what firmware did not take.
    let tries = 1 + u64::from(phase.is_undo && matches!(struck, Some(Mishap::Firmware(_))));
    for (port, before) in &phase.start.links.drops {
        let is_announced = phase
            .steps()
            .any(|step| step.drops_link && step.device == *port);
        let drops = phase.end.links.drops[port] - before;
        require!(
            drops <= u64::from(is_announced) * tries,
            "link drops: {drops} on {port}, announced: {is_announced}"
        );
    }
    Ok(())
}

/// `unplugged` are the links that are down through no doing of ours.
pub fn bonds<T>(rig: &Rig, trace: &Trace<T>, unplugged: &BTreeSet<String>) -> Verdict {
    for [before, after] in trace.links.array_windows::<2>() {
        let Links { drops, down } = before;
        let dropped = rig
            .ports
            .iter()
            .filter(|port| after.drops[&port.name] > drops[&port.name]);
        for port in dropped.filter(|port| port.bond.is_some() && !down.contains(&port.name)) {
            let others = || {
                rig.unit(port)
                    .map(|other| &other.name)
                    .filter(|&name| *name != port.name)
            };
            let is_warned = trace
                .phases
                .iter()
                .any(|phase| phase.has_note("the bond drops with it"));
            require!(
                others().any(|name| !down.contains(name))
                    || (others().all(|name| unplugged.contains(name)) && is_warned),
                "last member of a bond: {} was bounced while {down:?} was down",
                port.name
            );
        }
    }
    Ok(())
}
