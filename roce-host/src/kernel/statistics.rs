//! The driver's counters, as `ethtool -S` lists them.

use super::ethtool::Ethtool;
use super::netlink::field;
use crate::model::{Attempt, Failure};

const GET_STRINGS: u32 = 0x1b;
const GET_STATS: u32 = 0x1d;
const STATS_SET: u32 = 1;
const NAME_BYTES: usize = 32;

/// The kernel writes as many counters as there are at that instant, whatever it said before. So
/// there is room for three times what mlx5 lists with the most channels, classes and queues.
const MOST_COUNTERS: usize = 1 << 18;
const ATTEMPTS: usize = 3;

/// Room for the replies. It is large, but only the pages that the kernel fills are ever touched.
pub struct Statistics {
    names: Vec<u8>,
    values: Vec<u8>,
}

impl Statistics {
    pub fn new() -> Self {
        Self {
            names: vec![0; 12 + MOST_COUNTERS * NAME_BYTES],
            values: vec![0; 8 + MOST_COUNTERS * 8],
        }
    }

    /// Each counter's name and value. The set changes with PFC, pause and the channel count.
    pub fn read(&mut self, ethtool: &Ethtool) -> Attempt<impl Iterator<Item = (&[u8], u64)>> {
        for _ in 0..ATTEMPTS {
            let count = list(ethtool, &[GET_STRINGS, STATS_SET], &mut self.names)?;
            if count == list(ethtool, &[GET_STATS], &mut self.values)? {
                let names = self.names[12..].as_chunks::<NAME_BYTES>().0.iter();
                let values = self.values[8..].as_chunks().0.iter();
                return Ok(names.zip(values).take(count).map(|(name, &value)| {
                    let end = name.iter().position(|&byte| byte == 0);
                    (
                        &name[..end.unwrap_or(NAME_BYTES)],
                        u64::from_ne_bytes(value),
                    )
                }));
            }
        }
        Err(Failure::Fault(
            "the driver's set of counters keeps changing".into(),
        ))
    }
}

/// Sends a header that ends in a count of 0, which asks for everything. Returns the new count.
fn list(ethtool: &Ethtool, header: &[u32], buffer: &mut [u8]) -> Attempt<usize> {
    for (place, word) in buffer
        .as_chunks_mut()
        .0
        .iter_mut()
        .zip(header.iter().chain(&[0]))
    {
        *place = word.to_ne_bytes();
    }
    (ethtool.machine.ethtool(ethtool.netdev, buffer))
        .map_err(|error| Failure::io("reading the driver's counters", &error))?;
    Ok(u32::from_ne_bytes(field(buffer, 4 * header.len())) as usize)
}
