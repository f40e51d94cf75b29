//! An RDMA port's GID table.

use std::net::{IpAddr, Ipv6Addr};

use serde::Serialize;

use crate::machine::Machine;
use crate::model::Attempt;

/// A GID, which outside this crate is one of RoCE v2.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Gid {
    /// Its place in the table, which can move when addresses come and go.
    pub index: u32,
    /// The address that it stands for.
    pub address: IpAddr,
    /// The interface that has the address: the port, or a VLAN or bond above it.
    pub netdev: String,
}

impl Gid {
    /// Sorts IPv4 first, and link-local last.
    pub(crate) fn rank(&self) -> u8 {
        u8::from(self.address.is_ipv6()) + u8::from(super::address::is_link_local(self.address))
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    V1,
    V2,
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "RoCE v{}", *self as u8 + 1)
    }
}

pub struct Entry {
    pub gid: Gid,
    pub version: Version,
}

/// The RoCE v2 GIDs of a port: IPv4 first, link-local last.
pub fn roce_v2(machine: &dyn Machine, rdma: &str, port: u32) -> Attempt<Vec<Gid>> {
    let all = table(machine, rdma, port)?.into_iter();
    let mut gids = Vec::from_iter(all.filter(|it| it.version == Version::V2).map(|it| it.gid));
    gids.sort_by_key(Gid::rank);
    Ok(gids)
}

/// The slots that are in use, in order.
pub fn table(machine: &dyn Machine, rdma: &str, port: u32) -> Attempt<Vec<Entry>> {
    // Addresses take the first free slots of hundreds, so a long gap is the end of the table.
    const LONGEST_GAP: u32 = 16;
    let path = format!("/sys/class/infiniband/{rdma}/ports/{port}");
    let mut gids = Vec::new();
    let mut gap = 0;
    for index in 0.. {
        // An empty slot's attributes fail to read.
        let Ok(kind) = machine.text(&format!("{path}/gid_attrs/types/{index}")) else {
            gap += 1;
            if gap == LONGEST_GAP {
                break;
            }
            continue;
        };
        gap = 0;
        let version = if kind == "RoCE v2" {
            Version::V2
        } else {
            Version::V1
        };
        if let Ok(address) = machine
            .text(&format!("{path}/gids/{index}"))?
            .parse::<Ipv6Addr>()
        {
            let netdev = machine
                .text(&format!("{path}/gid_attrs/ndevs/{index}"))
                .unwrap_or_default();
            let address = address.to_canonical();
            gids.push(Entry {
                gid: Gid {
                    index,
                    address,
                    netdev,
                },
                version,
            });
        }
    }
    Ok(gids)
}
