//! What the kernel reports of a port, in the reply to a get and in a notification alike.

use std::collections::BTreeMap;

use super::{
    APP, APP_TABLE, ATTR_DCBX, ATTR_IEEE, BUFFER, ETS, ETS_SIZE, MAXRATE, PFC, SELECTOR_DSCP,
};
use crate::kernel::netlink::{self, field, value};

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq)]
    pub struct DcbxMode: u8 {
        const HOST = 0x01;
        const CEE = 0x04;
        const IEEE = 0x08;
    }
}

/// The priority of each DSCP that the driver lists.
pub type DscpTable = BTreeMap<u8, u8>;

/// A port's DCB state. The kernel leaves out any part whose query failed.
#[derive(Clone, Debug)]
pub struct State {
    pub mode: Option<DcbxMode>,
    pub pfc: Option<Pfc>,
    pub ets: Option<Ets>,
    /// How many traffic classes the port has.
    pub class_count: usize,
    pub maxrate_kbps: Option<[u64; 8]>,
    pub buffers: Option<Buffers>,
    pub dscp: DscpTable,
}

#[derive(Clone, Copy, Debug)]
pub struct Pfc {
    pub enabled: u8,
    /// `delay`, which mlx5 takes as metres. It reads 0 where buffers cannot be managed.
    pub cable_length: u16,
}

#[derive(Clone, Copy, Debug)]
pub struct Ets {
    pub weights: [u8; 8],
    pub algorithms: [u8; 8],
    pub classes: [u8; 8],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Buffers {
    pub map: [u8; 8],
    pub sizes: [u32; 8],
    pub total: u32,
}

impl State {
    pub(super) fn parse(message: &[u8]) -> Self {
        let ieee = value(message, ATTR_IEEE).unwrap_or_default();
        let part = |kind, size| value(ieee, kind).filter(|bytes| bytes.len() >= size);
        let apps = netlink::values(value(ieee, APP_TABLE).unwrap_or_default(), APP);
        Self {
            mode: value(message, ATTR_DCBX)
                .and_then(<[u8]>::first)
                .map(|&bits| DcbxMode::from_bits_retain(bits)),
            pfc: part(PFC, 6).map(|pfc| Pfc {
                enabled: pfc[1],
                cable_length: u16::from_ne_bytes(field(pfc, 4)),
            }),
            ets: part(ETS, ETS_SIZE).map(|ets| Ets {
                weights: field(ets, 3),
                algorithms: field(ets, 19),
                classes: field(ets, 27),
            }),
            class_count: (part(ETS, ETS_SIZE).map(|ets| usize::from(ets[1])))
                .filter(|count| (1..8).contains(count))
                .unwrap_or(8),
            maxrate_kbps: part(MAXRATE, 64)
                .map(|rates| std::array::from_fn(|i| u64::from_ne_bytes(field(rates, 8 * i)))),
            buffers: part(BUFFER, 44).map(|buffers| Buffers {
                map: field(buffers, 0),
                sizes: std::array::from_fn(|i| u32::from_ne_bytes(field(buffers, 8 + 4 * i))),
                total: u32::from_ne_bytes(field(buffers, 40)),
            }),
            dscp: apps
                .filter(|app| app.len() >= 4 && app[0] == SELECTOR_DSCP)
                .map(|app| (u16::from_ne_bytes(field(app, 2)) as u8, app[1]))
                .collect(),
        }
    }
}
