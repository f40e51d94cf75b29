//! `SIOCETHTOOL` commands (`linux/ethtool.h`).

use super::netlink::field;
use crate::machine::Machine;
use crate::model::{Attempt, Failure};

const GET_PAUSE: u32 = 0x12;
const SET_PAUSE: u32 = 0x13;
const GET_PERMANENT_ADDRESS: u32 = 0x20;
const GET_TUNABLE: u32 = 0x48;
const SET_TUNABLE: u32 = 0x49;

/// The id, type (u16) and length of `ETHTOOL_PFC_PREVENTION_TOUT`.
const STALL_TUNABLE: [u32; 3] = [3, 2, 2];
const MAX_ADDR_LEN: usize = 32;

/// The ethtool interface of one netdev.
pub struct Ethtool<'a> {
    pub machine: &'a dyn Machine,
    pub netdev: &'a str,
}

impl Ethtool<'_> {
    /// Whether global pause is on, as `(rx, tx)`.
    pub fn pause(&self) -> Attempt<(bool, bool)> {
        let reply = self.call("reading global pause", GET_PAUSE, &[0; 3], &[])?;
        Ok((field(&reply, 8) != [0; 4], field(&reply, 12) != [0; 4]))
    }

    pub fn set_pause(&self, (rx, tx): (bool, bool)) -> Attempt {
        self.call(
            "setting global pause",
            SET_PAUSE,
            &[0, rx.into(), tx.into()],
            &[],
        )
        .map(drop)
    }

    pub fn stall_timeout_ms(&self) -> Attempt<u16> {
        let reply = self.call(
            "reading the stall timeout",
            GET_TUNABLE,
            &STALL_TUNABLE,
            &[0; 2],
        )?;
        Ok(u16::from_ne_bytes(field(&reply, 16)))
    }

    pub fn set_stall_timeout_ms(&self, ms: u16) -> Attempt {
        self.call(
            "setting the stall timeout",
            SET_TUNABLE,
            &STALL_TUNABLE,
            &ms.to_ne_bytes(),
        )
        .map(drop)
    }

    /// The burnt-in MAC address, which a bond or an administrator does not change.
    /// `None` while the driver has the netdev detached, as during a reset.
    pub fn permanent_address(&self) -> Attempt<Option<String>> {
        let reply = match self.exchange(
            GET_PERMANENT_ADDRESS,
            &[MAX_ADDR_LEN as u32],
            &[0; MAX_ADDR_LEN],
        ) {
            Err(error) if error.raw_os_error() == Some(libc::ENODEV) => return Ok(None),
            reply => reply.map_err(|error| Failure::io("reading the MAC address", &error))?,
        };
        let length = u32::from_ne_bytes(field(&reply, 4)) as usize;
        let bytes: Vec<_> = reply[8..]
            .iter()
            .take(length)
            .map(|byte| format!("{byte:02x}"))
            .collect();
        Ok(Some(bytes.join(":")))
    }

    pub(crate) fn call(
        &self,
        what: &str,
        command: u32,
        words: &[u32],
        tail: &[u8],
    ) -> Attempt<Vec<u8>> {
        self.exchange(command, words, tail)
            .map_err(|error| Failure::io(what, &error))
    }

    fn exchange(&self, command: u32, words: &[u32], tail: &[u8]) -> std::io::Result<Vec<u8>> {
        let mut buffer: Vec<u8> = [command]
            .iter()
            .chain(words)
            .flat_map(|word| word.to_ne_bytes())
            .collect();
        buffer.extend_from_slice(tail);
        self.machine.ethtool(self.netdev, &mut buffer)?;
        Ok(buffer)
    }
}
