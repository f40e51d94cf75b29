//! Receive buffers set by hand, and the checks that follow from then on.

use libc::{EINVAL, ENOMEM};
use mlxreg_sys::reg::{pbmc, pptb, ptys, sbcm, sbpr};
use mlxreg_sys::{Method, Register};

use super::{Driver, MAX_NETDEV_MTU};
use crate::firmware::{Buffer, Quota, headroom};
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
    cell: u32,
}

impl Table {
    fn check(&self, headroom: u32) -> Kernel {
        let least = headroom + MAX_NETDEV_MTU + self.cell;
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
        Ok(pptb::BUFFERS.map(|field| reply.get(field) as u8))
    }

    fn table(&mut self) -> Kernel<Table> {
        let reply = self.read(&pbmc::LAYOUT)?;
        let cell = self.world.card(self.at).model.cell_bytes();
        let size = |i| reply.get(pbmc::SIZE.at(i)) * cell;
        Ok(Table {
            sizes: std::array::from_fn(size),
            lossless: std::array::from_fn(|i| reply.get(pbmc::LOSSY.at(i)) == 0),
            room: reply.get(pbmc::PORT_BUFFER_SIZE) * cell - size(8) - size(9),
            cell,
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
        let modes = self.read(&ptys::LAYOUT).ok();
        let speed = modes
            .as_ref()
            .and_then(ptys::speed)
            .unwrap_or(0)
            .max(40_000);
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
        let used = (0..8).map(|i| request.get(pbmc::SIZE.at(i))).sum();
        self.write_pools(table, used)?;
        for (i, (size, lossless)) in table.sizes.into_iter().zip(table.lossless).enumerate() {
            let xoff = if lossless { size - headroom } else { 0 };
            request = request
                .with(pbmc::SIZE.at(i), size / table.cell)
                .with(pbmc::LOSSY.at(i), (!lossless).into())
                .with(pbmc::XOFF_THRESHOLD.at(i), xoff / table.cell)
                .with(
                    pbmc::XON_THRESHOLD.at(i),
                    xoff.saturating_sub(MAX_NETDEV_MTU) / table.cell,
                );
        }
        self.write(request)
    }

    /// Gives the pools what the buffers leave of the cells, three to one, and each buffer its share.
    fn write_pools(&mut self, table: &Table, used: u32) -> Kernel {
        let buffers = std::array::from_fn(|i| Buffer {
            size: table.sizes[i] / table.cell,
            lossless: table.lossless[i],
            ..Buffer::default()
        });
        let pool = |direction, number| {
            let request = Register::new(&sbpr::LAYOUT).with(sbpr::DIR, direction);
            request.with(sbpr::POOL, number).with(sbpr::MODE, 1)
        };
        let (lossy, lossless) = (pool(1, 0), pool(0, 1));
        let mut cells = used;
        for pool in [&lossy, &lossless] {
            cells += self.access(Method::Get, pool)?.get(sbpr::SIZE);
        }
        let left = cells.saturating_sub(buffers.iter().map(|buffer| buffer.size).sum());
        ensure(left >= 4, EINVAL)?;
        // The driver ignores a failure of these two.
        let _ = self.write(lossy.with(sbpr::SIZE, left - left / 4));
        let _ = self.write(lossless.with(sbpr::SIZE, left / 4));
        for (quota, buffer) in Quota::of(&buffers).into_iter().zip(0..) {
            let request = Register::new(&sbcm::LAYOUT).with(sbcm::PG_BUFF, buffer);
            let request = (self.access(Method::Get, &request)?)
                .with(sbcm::POOL, quota.pool)
                .with(sbcm::MAX_BUFF, quota.most)
                .with(sbcm::INFI_MAX, quota.is_infinite.into());
            self.write(request)?;
        }
        Ok(())
    }

    fn write_mapping(&mut self, mapping: [u8; 8]) -> Kernel {
        let all = self.read(&pptb::LAYOUT)?.with(pptb::PM, 0xff);
        let place = |request: Register, (field, buffer)| request.with(field, u32::from(buffer));
        self.write(pptb::BUFFERS.into_iter().zip(mapping).fold(all, place))
    }
}
