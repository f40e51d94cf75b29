//! The shared buffer: its cell (SBCAM), its pools (SBPR) and each buffer's share of them (SBCM).

use mlxreg_sys::reg::{sbcam, sbcm, sbpr};
use serde::{Deserialize, Serialize};

use super::Card;
use super::buffers::Buffer;
use super::card::{Reply, require};

/// An invented size. The lossy pool gives the buffers their cells, so this is not the driver's split of three to one.
const FACTORY_CELLS: u32 = 16384;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pool {
    pub cells: u32,
    pub is_infinite: bool,
    pub mode: u32,
}

/// What a receive buffer may take from a pool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Quota {
    pub pool: u32,
    pub most: u32,
    pub is_infinite: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pools {
    /// By direction, and then by number.
    pub pools: [[Pool; 2]; 2],
    pub quotas: [Quota; 8],
}

impl Quota {
    /// The driver's choice for each of these buffers, which the model's firmware shares.
    pub fn of(buffers: &[Buffer; 8]) -> [Self; 8] {
        let is_lossless = |buffer: &&Buffer| buffer.size > 0 && buffer.lossless;
        let is_shared = buffers.iter().filter(is_lossless).count() > 1;
        buffers.map(|buffer| {
            let (pool, most, is_infinite) = match (buffer.size, buffer.lossless, is_shared) {
                (0, ..) => (0, 0, false),
                (_, false, _) => (0, 0, true),
                (_, true, true) => (1, 13, false),
                (_, true, false) => (1, 0, true),
            };
            Self {
                pool,
                most,
                is_infinite,
            }
        })
    }
}

impl Pools {
    pub(super) fn firmwares(buffers: &[Buffer; 8]) -> Self {
        let pool = Pool {
            cells: FACTORY_CELLS,
            is_infinite: false,
            mode: 1,
        };
        let used: u32 = buffers.iter().map(|buffer| buffer.size).sum();
        let cells = FACTORY_CELLS - used;
        Self {
            pools: [[pool; 2], [Pool { cells, ..pool }, pool]],
            quotas: Quota::of(buffers),
        }
    }
}

pub(super) fn get_sbcam(card: &Card, _: usize, _: &[u8], reply: &mut [u8]) -> Reply {
    sbcam::CAP_CELL_SIZE.set(reply, card.model.cell_bytes());
    Ok(())
}

fn pool_of(request: &[u8]) -> Result<(usize, usize), super::Status> {
    let (direction, number) = (sbpr::DIR.get(request), sbpr::POOL.get(request));
    require(direction < 2 && number < 2).map(|()| (direction as usize, number as usize))
}

pub(super) fn get_sbpr(card: &Card, port: usize, request: &[u8], reply: &mut [u8]) -> Reply {
    let (direction, number) = pool_of(request)?;
    let pool = card.buffers(port).shared.pools[direction][number];
    sbpr::SIZE.set(reply, pool.cells);
    sbpr::INFI_SIZE.set(reply, pool.is_infinite.into());
    sbpr::MODE.set(reply, pool.mode);
    Ok(())
}

pub(super) fn set_sbpr(card: &mut Card, port: usize, request: &[u8]) -> Reply {
    let (direction, number) = pool_of(request)?;
    card.take_buffers(port).shared.pools[direction][number] = Pool {
        cells: sbpr::SIZE.get(request),
        is_infinite: sbpr::INFI_SIZE.get(request) == 1,
        mode: sbpr::MODE.get(request),
    };
    Ok(())
}

fn buffer_of(request: &[u8]) -> Result<usize, super::Status> {
    let buffer = sbcm::PG_BUFF.get(request) as usize;
    require(sbcm::DIR.get(request) == 0 && buffer < 8).map(|()| buffer)
}

pub(super) fn get_sbcm(card: &Card, port: usize, request: &[u8], reply: &mut [u8]) -> Reply {
    let quota = card.buffers(port).shared.quotas[buffer_of(request)?];
    sbcm::POOL.set(reply, quota.pool);
    sbcm::MAX_BUFF.set(reply, quota.most);
    sbcm::INFI_MAX.set(reply, quota.is_infinite.into());
    Ok(())
}

pub(super) fn set_sbcm(card: &mut Card, port: usize, request: &[u8]) -> Reply {
    let buffer = buffer_of(request)?;
    card.take_buffers(port).shared.quotas[buffer] = Quota {
        pool: sbcm::POOL.get(request),
        most: sbcm::MAX_BUFF.get(request),
        is_infinite: sbcm::INFI_MAX.get(request) == 1,
    };
    Ok(())
}
