//! Live LLDP. Nothing is ever sent.

use std::time::Duration;

use roce_switch::Reader;
use roce_switch::lldp::Neighbor;

use crate::model::Failure;
use crate::{Host, Result};

/// A little more than the 30 s at which switches usually send.
pub const LLDP_WAIT: Duration = Duration::from_secs(35);

/// What a host's ports heard.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Heard {
    /// For [`Reader::add_neighbors`].
    pub neighbors: Vec<Neighbor>,
    /// Whether lldpd answered.
    pub lldpd_runs: bool,
}

impl Host {
    /// Finds the LLDP neighbours of these netdevs: at once from lldpd where it knows them, and
    /// otherwise by listening on all of them together for up to `wait`, which needs `CAP_NET_RAW`.
    /// `waiting` is told which are still silent, at the start and whenever that changes.
    pub fn hear_neighbors(
        &self,
        netdevs: &[&str],
        wait: Duration,
        mut waiting: impl FnMut(&[&str]),
    ) -> Result<Heard> {
        let machine = self.machine();
        let answer = machine.lldpd_neighbors().ok();
        let mut reader = Reader::default();
        // An answer that is not understood, or is empty, leaves listening.
        let known = answer.as_ref().and_then(|answer| {
            reader
                .add("lldpctl", answer)
                .and_then(|()| reader.finish())
                .ok()
        });
        let mut neighbors = known.map(|known| known.neighbors).unwrap_or_default();
        let is_on =
            |neighbor: &Neighbor, netdev: &str| neighbor.interface.as_deref() == Some(netdev);
        neighbors.retain(|neighbor| netdevs.iter().any(|netdev| is_on(neighbor, netdev)));

        // The flag is unreadable while the interface is down.
        let has_link = |netdev: &str| {
            !matches!(
                machine
                    .text(&format!("/sys/class/net/{netdev}/carrier"))
                    .as_deref(),
                Ok("0") | Err(Failure::Fault(_))
            )
        };
        let mut silent = netdevs.to_vec();
        silent.retain(|netdev| {
            has_link(netdev) && !neighbors.iter().any(|neighbor| is_on(neighbor, netdev))
        });
        if !silent.is_empty() {
            waiting(&silent);
            let listened = machine.listen_lldp(&silent.clone(), wait, &mut |netdev, frame| {
                let Some(mut neighbor) =
                    Neighbor::from_frame(frame).filter(|neighbor| !neighbor.withdrawn)
                else {
                    return true;
                };
                // A NIC's own firmware sends neither a name nor DCBX; the switch may be yet to speak.
                let is_switch = neighbor.name.is_some() || neighbor.sends_dcbx();
                if is_switch && silent.contains(&netdev) {
                    silent.retain(|&silent| silent != netdev);
                    waiting(&silent);
                } else if neighbors.iter().any(|known| is_on(known, netdev)) {
                    return true;
                }
                neighbor.interface = Some(netdev.into());
                neighbors.retain(|known| !is_on(known, netdev));
                neighbors.push(neighbor);
                !silent.is_empty()
            });
            // Without the privilege, what lldpd knew is still worth having.
            if let Some(error) = listened.err().filter(|_| neighbors.is_empty()) {
                return Err(Failure::io(
                    "listening for LLDP, which needs root or a running lldpd",
                    &error,
                )
                .into());
            }
        }
        Ok(Heard {
            neighbors,
            lldpd_runs: answer.is_some(),
        })
    }
}
