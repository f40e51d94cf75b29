//! A netdev's MTU and link state. Reads use sysfs: `RTM_GETLINK` makes mlx5 refresh its counters.

use serde::{Deserialize, Serialize};

use super::netlink;
use crate::machine::Machine;
use crate::model::{Attempt, Failure, if_present};

/// How far a link has come towards carrying traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Readiness {
    Down,
    /// It has carrier, but its bond does not use it yet.
    Carrier,
    Ready,
}

pub struct Link<'a> {
    pub machine: &'a dyn Machine,
    pub netdev: &'a str,
}

impl Link<'_> {
    pub fn mtu(&self) -> Attempt<u32> {
        self.machine.number(&self.path("mtu"))
    }

    pub fn set_mtu(&self, mtu: u32) -> Attempt {
        let index: u32 = self.machine.number(&self.path("ifindex"))?;
        let mtu = netlink::attribute(libc::IFLA_MTU, &mtu.to_ne_bytes());
        let request = [&[0; 4][..], &index.to_ne_bytes(), &[0; 8], &mtu].concat();
        (netlink::exchange(self.machine, libc::RTM_SETLINK, 0, &request).map(drop)).map_err(
            |error| Failure::io(format_args!("setting the MTU of {}", self.netdev), &error),
        )
    }

    /// Whether its driver is OFED's, which alone has this folder.
    pub fn is_ofed(&self) -> Attempt<bool> {
        Ok(!self.machine.names(&self.path("ecn"))?.is_empty())
    }

    /// The kind of the qdisc at its root, unless that is the kernel's placeholder.
    pub fn root_qdisc(&self) -> Attempt<Option<String>> {
        const ROOT: [u8; 4] = [0xff; 4];
        let index: u32 = self.machine.number(&self.path("ifindex"))?;
        let request = [[0; 4], index.to_ne_bytes(), [0; 4], ROOT, [0; 4]];
        let (request, echo) = (request.as_flattened(), libc::NLM_F_ECHO as u16);
        let replies =
            netlink::exchange(self.machine, libc::RTM_GETQDISC, echo, request).map_err(|error| {
                Failure::io(format_args!("reading the qdisc of {}", self.netdev), &error)
            });
        let kind = |reply: &Vec<u8>| {
            let kind = netlink::value(reply.get(request.len()..)?, libc::TCA_KIND)?;
            Some(
                String::from_utf8_lossy(kind)
                    .trim_end_matches('\0')
                    .to_owned(),
            )
        };
        Ok(if_present(replies)?.iter().flatten().find_map(kind))
    }

    /// Mbit/s, while the link is up.
    pub fn speed(&self) -> Option<u32> {
        self.machine.number(&self.path("speed")).ok()
    }

    pub fn readiness(&self) -> Attempt<Readiness> {
        const COLLECTING_AND_DISTRIBUTING: u8 = 0x30;
        let path = self.path("carrier");
        match self.machine.read(path.as_ref()) {
            Ok(carrier) if carrier.starts_with(b"1") => {}
            // An interface that is administratively down has no carrier to read.
            Err(error) if error.raw_os_error() != Some(libc::EINVAL) => {
                return Err(Failure::io(path, &error));
            }
            _ => return Ok(Readiness::Down),
        }
        let member = |name| {
            if_present(
                self.machine
                    .text(&self.path(&format!("bonding_slave/{name}"))),
            )
        };
        let Some(status) = member("mii_status")? else {
            return Ok(Readiness::Ready);
        };
        let lacp = member("ad_actor_oper_port_state")?.and_then(|state| state.parse::<u8>().ok());
        let in_use = lacp
            .is_none_or(|state| state & COLLECTING_AND_DISTRIBUTING == COLLECTING_AND_DISTRIBUTING);
        Ok(if status == "up" && in_use {
            Readiness::Ready
        } else {
            Readiness::Carrier
        })
    }

    /// How often the kernel has seen the carrier go.
    pub fn drops_seen(&self) -> Option<u64> {
        self.machine.number(&self.path("carrier_down_count")).ok()
    }

    /// Whether it has had carrier since its driver started, and nobody has turned it off.
    pub fn was_up(&self) -> bool {
        let number = |name| self.machine.number::<u64>(&self.path(name));
        // An interface that is administratively down has no carrier to read.
        number("carrier").is_ok() && number("carrier_up_count").is_ok_and(|count| count > 0)
    }

    fn path(&self, attribute: &str) -> String {
        format!("/sys/class/net/{}/{attribute}", self.netdev)
    }
}
