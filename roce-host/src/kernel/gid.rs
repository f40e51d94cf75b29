//! An RDMA port's GID table.

use std::net::{IpAddr, Ipv6Addr};

use serde::Serialize;

use crate::machine::Machine;
use crate::model::Attempt;

/// A RoCE v2 GID.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Gid {
    /// Its place in the table, which can move when addresses come and go.
    pub index: u32,
    /// The address that it stands for.
    pub address: IpAddr,
    /// The interface that has the address: the port, or a VLAN or bond above it.
    pub netdev: String,
}

/// The RoCE v2 GIDs of a port: IPv4 first, link-local last.
pub fn roce_v2(machine: &dyn Machine, rdma: &str, port: u32) -> Attempt<Vec<Gid>> {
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
        if kind == "RoCE v2"
            && let Ok(address) = machine
                .text(&format!("{path}/gids/{index}"))?
                .parse::<Ipv6Addr>()
        {
            let netdev = machine
                .text(&format!("{path}/gid_attrs/ndevs/{index}"))
                .unwrap_or_default();
            gids.push(Gid {
                index,
                address: address.to_canonical(),
                netdev,
            });
        }
    }
    gids.sort_by_key(|gid| match gid.address {
        IpAddr::V4(_) => 0,
        IpAddr::V6(address) => 1 + u8::from(address.is_unicast_link_local()),
    });
    Ok(gids)
}
