//! The `SIOCETHTOOL` call, which is this crate's only unsafe code.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd};

nix::ioctl_readwrite_bad!(siocethtool, libc::SIOCETHTOOL, libc::ifreq);

/// `buffer` must have room for the whole reply to the command in its first four bytes.
pub fn ethtool(socket: impl AsFd, netdev: &str, buffer: &mut [u8]) -> io::Result<()> {
    if netdev.len() >= libc::IFNAMSIZ {
        return Err(io::Error::from_raw_os_error(libc::ENODEV));
    }
    let mut request = libc::ifreq {
        ifr_name: std::array::from_fn(|i| netdev.as_bytes().get(i).map_or(0, |&byte| byte as _)),
        ifr_ifru: libc::__c_anonymous_ifr_ifru {
            ifru_data: buffer.as_mut_ptr().cast(),
        },
    };
    // SAFETY: the name is terminated, and the request and the buffer outlive the call. The callers
    // in `kernel::ethtool` size the buffer for what the kernel writes.
    unsafe { siocethtool(socket.as_fd().as_raw_fd(), &mut request) }?;
    Ok(())
}
