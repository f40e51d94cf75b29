//! Generic netlink, whose families are numbered as they register.

pub mod devlink;
pub mod ethtool;

use std::io;

use super::netlink::{self, attribute, value};
use crate::machine::Machine;
use crate::model::{Attempt, Failure};

/// `struct genlmsghdr`.
const HEADER: usize = 4;

#[derive(Clone, Copy)]
struct Family<'a> {
    machine: &'a dyn Machine,
    id: u16,
}

impl<'a> Family<'a> {
    fn named(machine: &'a dyn Machine, name: &str) -> Attempt<Self> {
        let id = libc::GENL_ID_CTRL as u16;
        let request = string(libc::CTRL_ATTR_FAMILY_NAME as u16, name);
        let replies = (Self { machine, id }.call(libc::CTRL_CMD_GETFAMILY as u8, 0, &request))
            .map_err(|error| Failure::io(format_args!("the kernel's {name} interface"), &error))?;
        let id = |reply: &Vec<u8>| number(reply, libc::CTRL_ATTR_FAMILY_ID as u16);
        let id = (replies.iter().find_map(id))
            .ok_or_else(|| Failure::fault(format!("the kernel gave {name} no number")))?;
        let id = id as u16;
        Ok(Self { machine, id })
    }

    /// The attributes of each reply.
    fn call(self, command: u8, flags: u16, attributes: &[u8]) -> io::Result<Vec<Vec<u8>>> {
        const VERSION: u8 = 1;
        let request = [&[command, VERSION, 0, 0], attributes].concat();
        let send = |request: &[u8]| self.machine.generic_netlink(request);
        let replies = netlink::exchange_by(send, self.id, flags, &request)?;
        let attributes = |reply: &Vec<u8>| Some(reply.get(HEADER..)?.to_vec());
        Ok(replies.iter().filter_map(attributes).collect())
    }
}

fn string(kind: u16, text: &str) -> Vec<u8> {
    attribute(kind, &[text.as_bytes(), &[0]].concat())
}

fn text(attributes: &[u8], kind: u16) -> Option<String> {
    let text = String::from_utf8_lossy(value(attributes, kind)?);
    Some(text.trim_end_matches('\0').to_owned())
}

/// An unsigned attribute of any width. Of an array of 64-bit numbers, the first.
fn number(attributes: &[u8], kind: u16) -> Option<u64> {
    match *value(attributes, kind)? {
        [a] => Some(a.into()),
        [a, b] => Some(u16::from_ne_bytes([a, b]).into()),
        [a, b, c, d] => Some(u32::from_ne_bytes([a, b, c, d]).into()),
        ref wide => wide.first_chunk().copied().map(u64::from_ne_bytes),
    }
}
