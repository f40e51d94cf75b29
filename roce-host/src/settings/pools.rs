//! The shared buffer behind the receive buffers. Since Linux 6.3, and in OFED, the driver rewrites
//! two pools and each buffer's quota whenever it writes the buffers, so an undo puts them back.

use mlxreg_sys::reg::{sbcm, sbpr};
use mlxreg_sys::{Field, Register};

use super::buffers::{BUFFER_LOSSLESS_POOL, BUFFER_LOSSY_POOL, BUFFER_QUOTAS};
use crate::access::Io;
use crate::model::Attempt;
use crate::{Record, Value, Values};

/// The fields that the driver writes: a number of 24 bits, one of 4, and a flag.
type Fields = [Field; 3];

const QUOTA: Fields = [sbcm::MAX_BUFF, sbcm::POOL, sbcm::INFI_MAX];
const POOL: Fields = [sbpr::SIZE, sbpr::MODE, sbpr::INFI_SIZE];
const SHIFTS: [u32; 3] = [0, 24, 28];

fn quotas() -> [Register; 8] {
    std::array::from_fn(|i| Register::new(&sbcm::LAYOUT).with(sbcm::PG_BUFF, i as u32))
}

fn pools() -> [(&'static str, Register); 2] {
    let pool = Register::new(&sbpr::LAYOUT);
    [
        (BUFFER_LOSSLESS_POOL, pool.clone().with(sbpr::POOL, 1)),
        (BUFFER_LOSSY_POOL, pool.with(sbpr::DIR, 1)),
    ]
}

fn packed(reply: &Register, fields: Fields) -> u32 {
    let parts = fields.into_iter().zip(SHIFTS);
    parts.map(|(field, shift)| reply.get(field) << shift).sum()
}

pub(super) fn read(io: &mut Io, record: &mut Record) -> Attempt {
    io.fetch(quotas().into_iter().chain(pools().map(|(_, pool)| pool)));
    let mut read = |request, fields| io.get(request).map(|reply| packed(&reply, fields));
    let all = quotas().into_iter().map(|request| read(request, QUOTA));
    record.set(BUFFER_QUOTAS, all.collect::<Attempt<Vec<_>>>()?);
    for (key, request) in pools() {
        record.set(key, read(request, POOL)?);
    }
    Ok(())
}

pub(super) fn write(io: &mut Io, wanted: &Values) -> Attempt {
    for (key, request) in pools() {
        if let Some(pool) = wanted.get(key).and_then(Value::int) {
            set(io, request, POOL, pool)?;
        }
    }
    let wanted = wanted.get(BUFFER_QUOTAS).into_iter().flat_map(Value::ints);
    (quotas().into_iter().zip(wanted))
        .try_for_each(|(request, quota)| set(io, request, QUOTA, quota))
}

fn set(io: &mut Io, request: Register, fields: Fields, wanted: u32) -> Attempt {
    // The reply is the base, since SBCM has further fields and no mask for them.
    let now = io.get(request)?;
    if packed(&now, fields) == wanted {
        return Ok(());
    }
    let place = |request: Register, (field, shift): (Field, u32)| {
        request.with(field, (wanted >> shift) & field.max())
    };
    io.set(fields.into_iter().zip(SHIFTS).fold(now, place))
}
