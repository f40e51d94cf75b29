//! The `SIOCETHTOOL` call and the socket calls that nix lacks, which are this crate's only unsafe code.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockType, socket};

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

/// A socket that receives one interface's LLDP frames. Closing it takes the NIC's filter back.
pub fn lldp_socket(ifindex: u32) -> io::Result<OwnedFd> {
    const ETHERTYPE: u16 = 0x88cc;
    const NEAREST_BRIDGE: [u8; 8] = [0x01, 0x80, 0xc2, 0x00, 0x00, 0x0e, 0, 0];
    let socket = packet_socket(ifindex, ETHERTYPE, &[])?;
    let group = libc::packet_mreq {
        mr_ifindex: ifindex as i32,
        mr_type: libc::PACKET_MR_MULTICAST as u16,
        mr_alen: 6,
        mr_address: NEAREST_BRIDGE,
    };
    set_option(
        &socket,
        libc::SOL_PACKET,
        libc::PACKET_ADD_MEMBERSHIP,
        &group,
    )?;
    Ok(socket)
}

/// A socket for one interface's frames of one type. An empty `filter` lets them all in.
pub fn packet_socket(
    ifindex: u32,
    ethertype: u16,
    filter: &[libc::sock_filter],
) -> io::Result<OwnedFd> {
    // With no protocol it receives nothing until it is bound, so no other interface's frames get in.
    let socket = socket(
        AddressFamily::Packet,
        SockType::Raw,
        SockFlag::SOCK_CLOEXEC,
        None,
    )?;
    if !filter.is_empty() {
        let program = libc::sock_fprog {
            len: filter.len() as u16,
            filter: filter.as_ptr().cast_mut(),
        };
        set_option(&socket, libc::SOL_SOCKET, libc::SO_ATTACH_FILTER, &program)?;
    }
    let address = libc::sockaddr_ll {
        sll_family: libc::AF_PACKET as u16,
        sll_protocol: ethertype.to_be(),
        sll_ifindex: ifindex as i32,
        sll_hatype: 0,
        sll_pkttype: 0,
        sll_halen: 0,
        sll_addr: [0; 8],
    };
    let fd = socket.as_raw_fd();
    // SAFETY: the pointer is to a live value of the type that a packet socket takes, with its size.
    Errno::result(unsafe {
        libc::bind(fd, (&raw const address).cast(), size_of_val(&address) as _)
    })?;
    Ok(socket)
}

/// Sets a socket option. `T` must be the type that the option takes.
pub fn set_option<T>(socket: &OwnedFd, level: i32, name: i32, value: &T) -> io::Result<()> {
    let (fd, size) = (socket.as_raw_fd(), size_of::<T>() as _);
    // SAFETY: the pointer is to a live value of that size, which the kernel only reads.
    Errno::result(unsafe { libc::setsockopt(fd, level, name, (&raw const *value).cast(), size) })?;
    Ok(())
}
