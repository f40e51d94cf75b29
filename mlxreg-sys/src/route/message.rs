//! A register as the mailbox carries it: an operation TLV, then a register TLV.

use crate::reg::ppcc::{self, command};
use crate::{Cause, Method};

pub const HEADER_BYTES: usize = 20;

const OPERATION_TLV: u32 = 1 << 27 | 4 << 16;
const REGISTER_TLV: u32 = 3 << 27;
const REGISTER_CLASS: u32 = 1;

/// The dwords to write to the mailbox, with the first `sent` bytes of the register.
pub fn request(method: Method, id: u16, data: &[u8], sent: usize) -> Vec<u32> {
    let method = match method {
        Method::Get => 1,
        Method::Set => 2,
    };
    let operation = u32::from(id) << 16 | method << 8 | REGISTER_CLASS;
    let register = REGISTER_TLV | (data.len() as u32 / 4 + 1) << 16;
    let content = super::dwords(&data[..sent]);
    [OPERATION_TLV, operation, 0, 0, register]
        .into_iter()
        .chain(content)
        .collect()
}

/// Judges a reply by its first dword.
pub fn check_status(first: u32) -> Result<(), Cause> {
    match (first >> 8) as u8 & 0x7f {
        0 => Ok(()),
        status => Err(Cause::from_tlv_status(status)),
    }
}

/// How much of a get must cross the gateway. The header always states the full length, as it
/// does when mstflint leaves out an array that only the reply fills.
///
/// Seven eighths of PPCC are such an array: a text that few commands use.
pub struct Extent {
    /// Bytes that are written, and may be read.
    pub fixed: usize,
    /// Whether the reply goes on for `text_length` more bytes.
    counted_text: bool,
}

impl Extent {
    pub fn of(id: u16, request: &[u8]) -> Self {
        const TEXT: usize = ppcc::TEXT.offset / 8;
        const SLOTS: usize = 16;
        let whole = Self {
            fixed: request.len(),
            counted_text: false,
        };
        if id != ppcc::LAYOUT.id
            || request.len() != ppcc::LAYOUT.len
            || ppcc::TEXT_LENGTH.get(request) != 0
            || request[TEXT..].iter().any(|&byte| byte != 0)
        {
            return whole;
        }
        match ppcc::CMD_TYPE.get(request) {
            command::ENABLE_STATE
            | command::PARAMETER_COUNT
            | command::GET_PARAMETER
            | command::COUNTER_COUNT => Self {
                fixed: TEXT,
                counted_text: false,
            },
            command::ALGORITHM_INFO
            | command::PARAMETER_INFO
            | command::COUNTER_INFO
            | command::GET_PARAMETERS
            | command::GET_COUNTERS => Self {
                fixed: TEXT,
                counted_text: true,
            },
            command::SLOT_TABLE => Self {
                fixed: TEXT + 4 * SLOTS,
                counted_text: false,
            },
            _ => whole,
        }
    }

    /// Whether this dword says where the reply ends.
    pub fn has_length_in(&self, dword: usize) -> bool {
        self.counted_text && dword == ppcc::TEXT_LENGTH.offset / 32
    }

    /// Where the reply ends, given its fixed part.
    pub fn end_of_reply(&self, reply: &[u8]) -> usize {
        let text = if self.counted_text {
            ppcc::TEXT_LENGTH.get(reply) as usize
        } else {
            0
        };
        reply.len().min(self.fixed + text.next_multiple_of(4))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Register;
    use crate::reg::qpts;

    #[test]
    fn requests_match_what_mstreg_sends() {
        let get = Register::new(&qpts::LAYOUT);
        let set = get.clone().with(qpts::TRUST_STATE, 2);
        assert_eq!(
            request(Method::Get, 0x4002, get.bytes(), 8),
            [0x0804_0000, 0x4002_0101, 0, 0, 0x1803_0000, 0x0001_0000, 0]
        );
        assert_eq!(
            request(Method::Set, 0x4002, set.bytes(), 8),
            [0x0804_0000, 0x4002_0201, 0, 0, 0x1803_0000, 0x0001_0000, 2]
        );
    }

    #[test]
    fn ppcc_text_is_left_out_only_where_it_is_unused() {
        let sent = |register: Register| {
            let (id, bytes) = (ppcc::LAYOUT.id, register.bytes());
            let dwords = request(Method::Get, id, bytes, Extent::of(id, bytes).fixed);
            assert_eq!(dwords[4], 0x1840_0000, "the header states all 63 dwords");
            dwords.len() - 5
        };
        let command = |number| Register::new(&ppcc::LAYOUT).with(ppcc::CMD_TYPE, number);
        let state = command(command::ENABLE_STATE);
        assert_eq!(sent(state.clone()), 8);
        assert_eq!(sent(command(command::SLOT_TABLE)), 24);
        assert_eq!(sent(command(0x13)), 63);
        assert_eq!(sent(state.with(ppcc::TEXT.at(54), 1)), 63);
    }

    #[test]
    fn a_text_length_past_the_register_is_cut() {
        let request = Register::new(&ppcc::LAYOUT);
        let extent = Extent::of(ppcc::LAYOUT.id, request.bytes());
        let end =
            |length| extent.end_of_reply(request.clone().with(ppcc::TEXT_LENGTH, length).bytes());
        assert_eq!([end(0), end(5), end(220), end(255)], [32, 40, 252, 252]);
    }

    #[test]
    fn the_status_ignores_the_bit_above_it() {
        assert_eq!(check_status(0x0804_8000), Ok(()));
        assert_eq!(check_status(0x0804_0400), Err(Cause::RegisterNotSupported));
        assert_eq!(check_status(0x0804_8700), Err(Cause::BadParameter));
    }
}
