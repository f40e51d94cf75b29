//! The ioctls of fwctl and of the two vendor modules: all of the crate's `unsafe`.

#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::AsRawFd;

use nix::errno::Errno;
use nix::sys::ioctl::ioctl_num_type;
use nix::{request_code_none, request_code_read, request_code_write};

const FWCTL_RPC: ioctl_num_type = request_code_none!(0x9a, 1);

/// `struct fwctl_rpc`.
#[repr(C)]
struct Rpc {
    size: u32,
    scope: u32,
    request_len: u32,
    reply_len: u32,
    request: u64,
    reply: u64,
}

/// Sends one command through an fwctl node.
pub fn fwctl_rpc(node: &File, scope: u32, request: &[u8], reply: &mut [u8]) -> nix::Result<()> {
    let mut rpc = Rpc {
        size: size_of::<Rpc>() as u32,
        scope,
        request_len: request.len() as u32,
        reply_len: reply.len() as u32,
        request: request.as_ptr() as u64,
        reply: reply.as_mut_ptr() as u64,
    };
    // SAFETY: the kernel touches `rpc` and at most the stated lengths of the two buffers, and all
    // three outlive the call.
    Errno::result(unsafe { libc::ioctl(node.as_raw_fd(), FWCTL_RPC, &raw mut rpc) }).map(drop)
}

/// The two modules. Their numbers overlap, so one is never tried in place of the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Abi {
    /// `mstflint_access`
    Mstflint,
    /// MFT's `mst_pciconf`
    Mft,
}

pub const BLOCK_DWORDS: usize = 64;

/// The argument of both modules' block reads and writes.
#[repr(C)]
pub struct Block {
    pub space: u32,
    pub address: u32,
    /// In bytes. The modules trust it to fit `dwords`.
    size: u32,
    pub dwords: [u32; BLOCK_DWORDS],
}

impl Block {
    pub fn new(space: u32, address: u32, content: &[u32]) -> Self {
        let mut dwords = [0; BLOCK_DWORDS];
        dwords[..content.len()].copy_from_slice(content);
        Self {
            space,
            address,
            size: size_of_val(content) as u32,
            dwords,
        }
    }
}

#[derive(Clone, Copy)]
pub enum Direction {
    Read,
    Write,
}

impl Abi {
    const fn block_request(self, direction: Direction) -> ioctl_num_type {
        const SIZE: usize = size_of::<Block>();
        match (self, direction) {
            (Self::Mstflint, Direction::Read) => request_code_read!(0xd2, 3, SIZE),
            (Self::Mstflint, Direction::Write) => request_code_write!(0xd2, 4, SIZE),
            (Self::Mft, Direction::Read) => request_code_read!(0xd2, 4, SIZE),
            (Self::Mft, Direction::Write) => request_code_write!(0xd2, 5, SIZE),
        }
    }

    /// Moves a block. A module that moves less than all of it has failed.
    pub fn transfer(self, node: &File, direction: Direction, block: &mut Block) -> nix::Result<()> {
        let (request, size) = (self.block_request(direction), block.size);
        // SAFETY: the request encodes the size of `Block`, which is all that the module touches.
        let moved =
            Errno::result(unsafe { libc::ioctl(node.as_raw_fd(), request, &raw mut *block) })?;
        if moved as u32 == size {
            Ok(())
        } else {
            Err(Errno::EIO)
        }
    }
}

/// MFT's `struct mst_params_st`, which starts with domain, bus, device and function.
type MftParameters = [u32; 12];
const MFT_PARAMETERS: ioctl_num_type = request_code_read!(0xd2, 6, size_of::<MftParameters>());

/// The domain, bus, device and function behind an MFT node.
pub fn mft_location(node: &File) -> nix::Result<[u32; 4]> {
    let mut parameters: MftParameters = [0; _];
    // SAFETY: the request encodes the size of `parameters`, which is all that the module writes.
    Errno::result(unsafe { libc::ioctl(node.as_raw_fd(), MFT_PARAMETERS, &raw mut parameters) })?;
    let [domain, bus, device, function, ..] = parameters;
    Ok([domain, bus, device, function])
}

#[cfg(test)]
mod tests {
    use std::mem::offset_of;

    use super::*;

    #[test]
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    fn request_numbers_match_the_headers() {
        let numbers = [
            FWCTL_RPC,
            Abi::Mstflint.block_request(Direction::Read),
            Abi::Mstflint.block_request(Direction::Write),
            Abi::Mft.block_request(Direction::Read),
            Abi::Mft.block_request(Direction::Write),
            MFT_PARAMETERS,
        ];
        assert_eq!(
            numbers.map(|number| number as u32),
            [
                0x9a01,
                0x810c_d203,
                0x410c_d204,
                0x810c_d204,
                0x410c_d205,
                0x8030_d206
            ]
        );
    }

    #[test]
    fn arguments_match_the_headers() {
        assert_eq!(
            [
                offset_of!(Rpc, request),
                offset_of!(Rpc, reply),
                size_of::<Rpc>()
            ],
            [16, 24, 32]
        );
        assert_eq!(
            [offset_of!(Block, size), offset_of!(Block, dwords)],
            [8, 12]
        );
        let block = Block::new(3, 0x10_0000, &[7, 8]);
        assert_eq!((block.size, &block.dwords[..3]), (8, &[7, 8, 0][..]));
    }
}
