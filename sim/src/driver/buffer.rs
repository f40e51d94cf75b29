//! Receive buffers set by hand, and the checks that follow from then on.

use libc::{EINVAL, ENOMEM};
use mlxreg_sys::Register;
use mlxreg_sys::reg::{pbmc, pptb};

use super::{Driver, MAX_NETDEV_MTU};
use crate::firmware::{CELL_BYTES, PRIORITY_BUFFER, headroom};
use crate::world::Dev;
use crate::{Kernel, ensure};

/// The buffers as DCB carries them, with sizes in bytes.
pub struct BufferRequest {
    pub mapping: [u8; 8],
    pub sizes: [u32; 8],
}

/// What has changed since the thresholds were last worked out.
#[derive(Default)]
pub(super) struct Change {
    pub cable_length: bool,
    pub pfc: Option<u8>,
    mapping: Option<[u8; 8]>,
    sizes: Option<[u32; 8]>,
}

/// PBMC, with sizes in bytes.
struct Table {
    sizes: [u32; 8],
    lossless: [bool; 8],
    /// The most that the sizes may add up to.
    room: u32,
}

impl Table {
    fn check(&self, headroom: u32) -> Kernel {
        let least = headroom + MAX_NETDEV_MTU + CELL_BYTES;
        ensure(
            (0..8).all(|i| !self.lossless[i] || self.sizes[i] >= least),
            ENOMEM,
        )
    }

    /// Makes the buffers of the PFC priorities lossless, and says whether that changed any.
    fn follow(&mut self, pfc: u8, mapping: [u8; 8], headroom: u32) -> Kernel<bool> {
        let lossless = std::array::from_fn(|buffer| {
            (0..8).any(|priority| {
                usize::from(mapping[priority]) == buffer && pfc >> priority & 1 == 1
            })
        });
        let changed = std::mem::replace(&mut self.lossless, lossless) != lossless;
        if changed {
            self.check(headroom)?;
        }
        Ok(changed)
    }
}

impl Driver<'_> {
    fn mapping(&mut self) -> Kernel<[u8; 8]> {
        let reply = self.read(&pptb::LAYOUT)?;
        Ok(PRIORITY_BUFFER.map(|field| reply.get(field) as u8))
    }

    fn table(&mut self) -> Kernel<Table> {
        let reply = self.read(&pbmc::LAYOUT)?;
        let size = |i| reply.get(pbmc::SIZE.at(i)) * CELL_BYTES;
        Ok(Table {
            sizes: std::array::from_fn(size),
            lossless: std::array::from_fn(|i| reply.get(pbmc::LOSSY.at(i)) == 0),
            room: reply.get(pbmc::PORT_BUFFER_SIZE) * CELL_BYTES - size(8) - size(9),
        })
    }

    /// The buffers, and the room for them all.
    pub fn buffers(&mut self) -> Kernel<(BufferRequest, u32)> {
        let mapping = self.mapping()?;
        let Table { sizes, room, .. } = self.table()?;
        Ok((BufferRequest { mapping, sizes }, room))
    }

    pub fn set_buffers(&mut self, wanted: &BufferRequest) -> Kernel {
        let (current, _) = self.buffers()?;
        let change = Change {
            mapping: Some(wanted.mapping).filter(|&new| new != current.mapping),
            sizes: Some(wanted.sizes).filter(|&new| new != current.sizes),
            ..Change::default()
        };
        if change.mapping.is_none() && change.sizes.is_none() {
            return Ok(());
        }
        self.dcb_mut().manual_buffer = self.is_ofed();
        self.update_buffers(&change)
    }

    pub(super) fn update_buffers(&mut self, change: &Change) -> Kernel {
        let dev = Dev::Mlx5(self.at);
        // The speed is unknown while the link trains, and the driver then takes 40 Gb/s.
        let speed = if self.world.carrier(dev) {
            self.world.card(self.at).model.speed()
        } else {
            40_000
        };
        let headroom = headroom(
            self.dcb().cable_length.into(),
            speed,
            self.world.netdev(dev).mtu,
        );

        let mut table = self.table()?;
        let mut rewrite = change.cable_length;
        if change.cable_length {
            table.check(headroom)?;
        }
        if let Some(pfc) = change.pfc {
            rewrite |= table.follow(pfc, self.mapping()?, headroom)?;
        }
        // A new mapping is checked against the old sizes.
        if let Some(mapping) = change.mapping {
            let pfc = if self.pause()?.contains(&true) {
                0xff
            } else {
                self.pfc()?
            };
            rewrite |= table.follow(pfc, mapping, headroom)?;
        }
        if let Some(sizes) = change.sizes {
            ensure((0..8).all(|i| !table.lossless[i] || sizes[i] > 0), EINVAL)?;
            let total: u64 = sizes.iter().copied().map(u64::from).sum();
            ensure(total <= table.room.into(), EINVAL)?;
            table.sizes = sizes;
            rewrite = true;
        }
        if rewrite || headroom != self.dcb().headroom {
            table.check(headroom)?;
            self.write_table(&table, headroom)?;
        }
        self.dcb_mut().headroom = headroom;
        change
            .mapping
            .map_or(Ok(()), |mapping| self.write_mapping(mapping))
    }

    fn write_table(&mut self, table: &Table, headroom: u32) -> Kernel {
        let mut request = self.read(&pbmc::LAYOUT)?.with(pbmc::PORT_BUFFER_SIZE, 0);
        for (i, (size, lossless)) in table.sizes.into_iter().zip(table.lossless).enumerate() {
            let xoff = if lossless { size - headroom } else { 0 };
            request = request
                .with(pbmc::SIZE.at(i), size / CELL_BYTES)
                .with(pbmc::LOSSY.at(i), (!lossless).into())
                .with(pbmc::XOFF_THRESHOLD.at(i), xoff / CELL_BYTES)
                .with(
                    pbmc::XON_THRESHOLD.at(i),
                    xoff.saturating_sub(MAX_NETDEV_MTU) / CELL_BYTES,
                );
        }
        self.write(request)
    }

    fn write_mapping(&mut self, mapping: [u8; 8]) -> Kernel {
        let all = self.read(&pptb::LAYOUT)?.with(pptb::PM, 0xff);
        let place = |request: Register, (field, buffer)| request.with(field, u32::from(buffer));
        self.write(PRIORITY_BUFFER.into_iter().zip(mapping).fold(all, place))
    }
}
