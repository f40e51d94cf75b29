//! A register as the mailbox carries it: an operation TLV, then a register TLV.

use crate::{Cause, Method};

pub const HEADER_BYTES: usize = 20;

const OPERATION_TLV: u32 = 1 << 27 | 4 << 16;
const REGISTER_TLV: u32 = 3 << 27;
const REGISTER_CLASS: u32 = 1;

/// The dwords to write to the mailbox.
pub fn request(method: Method, id: u16, data: &[u8]) -> Vec<u32> {
    let method = match method {
        Method::Get => 1,
        Method::Set => 2,
    };
    let operation = u32::from(id) << 16 | method << 8 | REGISTER_CLASS;
    let register = REGISTER_TLV | (data.len() as u32 / 4 + 1) << 16;
    let content = super::dwords(data);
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
            request(Method::Get, 0x4002, get.bytes()),
            [0x0804_0000, 0x4002_0101, 0, 0, 0x1803_0000, 0x0001_0000, 0]
        );
        assert_eq!(
            request(Method::Set, 0x4002, set.bytes()),
            [0x0804_0000, 0x4002_0201, 0, 0, 0x1803_0000, 0x0001_0000, 2]
        );
    }

    #[test]
    fn the_status_ignores_the_bit_above_it() {
        assert_eq!(check_status(0x0804_8000), Ok(()));
        assert_eq!(check_status(0x0804_0400), Err(Cause::RegisterNotSupported));
        assert_eq!(check_status(0x0804_8700), Err(Cause::BadParameter));
    }
}
