//! The sockets of `probe`. They are always those of this process's own machine.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::{IpAddr, Ipv4Addr, SocketAddr, SocketAddrV6};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::time::Instant;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{
    self as net, AddressFamily, ControlMessage, ControlMessageOwned, MsgFlags, SockFlag,
    SockProtocol, SockType, SockaddrStorage, sockopt,
};

use super::ioctl::{packet_socket, set_option};

/// The first of traceroute's ports, on which nothing should listen.
pub const CLOSED_PORT: u16 = 33434;
pub const LARGEST_PACKET: u32 = u16::MAX as u32;
const ICMP_HEADER: usize = 8;

/// The two ends of a path.
#[derive(Clone, Debug)]
pub struct Ends {
    pub ifindex: u32,
    pub vrf: Option<String>,
    pub source: IpAddr,
    pub peer: IpAddr,
}

/// What came back for a packet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Reply(Reply),
    /// The ToS with which the peer got a datagram for a closed port.
    Quote(u8),
    TooBig {
        router: IpAddr,
        mtu: u32,
    },
    /// Any other ICMP error. The kernel makes one itself when ARP fails.
    Refused {
        by: IpAddr,
        errno: Errno,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reply {
    pub tos: u8,
    pub ifindex: u32,
    /// The largest of its fragments, if it came in several.
    pub fragment: Option<u32>,
}

/// What IPv4 and IPv6 call by different numbers.
struct Family {
    domain: AddressFamily,
    icmp: SockProtocol,
    level: i32,
    tos: i32,
    interface: i32,
    discovery: i32,
    fragment: i32,
    flags: &'static [i32],
    header: usize,
    request: u8,
    reply: u8,
    port_unreachable: [u8; 2],
}

const IPV4: Family = Family {
    domain: AddressFamily::Inet,
    icmp: SockProtocol::Icmp,
    level: libc::IPPROTO_IP,
    tos: libc::IP_TOS,
    interface: libc::IP_UNICAST_IF,
    discovery: libc::IP_MTU_DISCOVER,
    fragment: libc::IP_RECVFRAGSIZE,
    flags: &[libc::IP_RECVTOS, libc::IP_RECVERR, libc::IP_PKTINFO],
    header: 20,
    request: 8,
    reply: 0,
    port_unreachable: [3, 3],
};

const IPV6: Family = Family {
    domain: AddressFamily::Inet6,
    icmp: SockProtocol::IcmpV6,
    level: libc::IPPROTO_IPV6,
    tos: libc::IPV6_TCLASS,
    interface: libc::IPV6_UNICAST_IF,
    discovery: libc::IPV6_MTU_DISCOVER,
    fragment: libc::IPV6_RECVFRAGSIZE,
    flags: &[
        libc::IPV6_RECVTCLASS,
        libc::IPV6_RECVERR,
        libc::IPV6_RECVPKTINFO,
    ],
    header: 40,
    request: 128,
    reply: 129,
    port_unreachable: [1, 4],
};

impl Ends {
    fn family(&self) -> &'static Family {
        if self.peer.is_ipv4() { &IPV4 } else { &IPV6 }
    }

    fn address(&self, address: IpAddr, port: u16) -> SockaddrStorage {
        match address {
            IpAddr::V6(address) if address.is_unicast_link_local() => {
                SocketAddrV6::new(address, port, 0, self.ifindex).into()
            }
            _ => SocketAddr::new(address, port).into(),
        }
    }

    /// It is not bound to the interface, so that it hears a reply which comes to another.
    fn socket(&self, kind: SockType, protocol: SockProtocol) -> io::Result<OwnedFd> {
        let family = self.family();
        let socket = net::socket(family.domain, kind, SockFlag::SOCK_CLOEXEC, protocol)?;
        let ifindex = self.ifindex.to_be();
        match &self.vrf {
            Some(vrf) => net::setsockopt(&socket, sockopt::BindToDevice, &vrf.into())?,
            None => set_option(&socket, family.level, family.interface, &ifindex)?,
        }
        net::bind(socket.as_raw_fd(), &self.address(self.source, 0))?;
        Ok(socket)
    }

    /// Each packet names its interface too, since a socket in a VRF cannot.
    fn send(&self, socket: &OwnedFd, port: u16, tos: u8, bytes: &[u8]) -> io::Result<()> {
        let family = self.family();
        set_option(socket, family.level, family.tos, &i32::from(tos))?;
        let send = |way| {
            let (bytes, peer) = ([IoSlice::new(bytes)], self.address(self.peer, port));
            net::sendmsg(
                socket.as_raw_fd(),
                &bytes,
                &[way],
                MsgFlags::MSG_DONTWAIT,
                Some(&peer),
            )
        };
        match self.source {
            IpAddr::V4(source) => send(ControlMessage::Ipv4PacketInfo(&libc::in_pktinfo {
                ipi_ifindex: self.ifindex as i32,
                ipi_spec_dst: libc::in_addr {
                    s_addr: source.to_bits().to_be(),
                },
                ipi_addr: libc::in_addr { s_addr: 0 },
            })),
            IpAddr::V6(source) => send(ControlMessage::Ipv6PacketInfo(&libc::in6_pktinfo {
                ipi6_addr: libc::in6_addr {
                    s6_addr: source.octets(),
                },
                ipi6_ifindex: self.ifindex,
            })),
        }?;
        Ok(())
    }
}

/// ICMP between two ends.
pub struct Echo {
    ends: Ends,
    icmp: OwnedFd,
    is_raw: bool,
    /// Its port is the echoes' identifier too, so no other probe from this address has the same.
    udp: OwnedFd,
    port: u16,
}

impl Echo {
    /// Opens a raw socket if it may, and otherwise a datagram one.
    pub fn open(ends: Ends) -> io::Result<Self> {
        let family = ends.family();
        let (icmp, is_raw) = match ends.socket(SockType::Raw, family.icmp) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                (ends.socket(SockType::Datagram, family.icmp)?, false)
            }
            raw => (raw?, true),
        };
        for &flag in family.flags.iter().chain([&family.fragment]) {
            set_option(&icmp, family.level, flag, &1)?;
        }
        // This forbids fragments, and ignores an MTU that the kernel remembers from before a repair.
        set_option(
            &icmp,
            family.level,
            family.discovery,
            &libc::IP_PMTUDISC_PROBE,
        )?;
        if ends.peer.is_ipv6() {
            net::setsockopt(&icmp, sockopt::Ipv6DontFrag, &true)?;
        }
        // Otherwise a raw socket gets a copy of every other peer's replies.
        net::connect(icmp.as_raw_fd(), &ends.address(ends.peer, 0))?;
        let udp = ends.socket(SockType::Datagram, SockProtocol::Udp)?;
        let bound: SockaddrStorage = net::getsockname(udp.as_raw_fd())?;
        let port = (bound.as_sockaddr_in().map(|it| it.port()))
            .or_else(|| bound.as_sockaddr_in6().map(|it| it.port()))
            .ok_or(Errno::EAFNOSUPPORT)?;
        Ok(Self {
            ends,
            icmp,
            is_raw,
            udp,
            port,
        })
    }

    /// Only a raw socket shows the header that an error quotes.
    pub fn sees_quotes(&self) -> bool {
        self.is_raw
    }

    /// Sends an echo request. `size` includes the IP header.
    pub fn send_request(&self, sequence: u16, tos: u8, size: u32) -> io::Result<()> {
        let family = self.ends.family();
        let mut packet = vec![
            0;
            (size as usize)
                .saturating_sub(family.header)
                .max(ICMP_HEADER)
        ];
        // The rest is zero, so the sum is that of the header. For IPv6 the kernel replaces it.
        let first = u16::from(family.request) << 8;
        let sum = u32::from(first) + u32::from(self.port) + u32::from(sequence);
        let checksum = !((sum % 0xffff) as u16);
        let header = [first, checksum, self.port, sequence].map(u16::to_be_bytes);
        packet[..ICMP_HEADER].copy_from_slice(header.as_flattened());
        // A late error for an earlier packet would fail this call.
        net::getsockopt(&self.icmp, sockopt::SocketError)?;
        self.ends.send(&self.icmp, 0, tos, &packet)
    }

    /// Sends a datagram to [`CLOSED_PORT`]. Its length stands for `sequence`, since that is quoted.
    pub fn send_datagram(&self, sequence: u16, tos: u8) -> io::Result<()> {
        (self.ends).send(&self.udp, CLOSED_PORT, tos, &vec![0; sequence.into()])
    }

    /// The next answer to the packets with this number, unless `deadline` comes first.
    pub fn receive(&self, sequence: u16, deadline: Instant) -> io::Result<Option<Answer>> {
        while is_readable(&self.icmp, deadline)? {
            for queue in [MsgFlags::MSG_ERRQUEUE, MsgFlags::empty()] {
                if let Some((_, answer)) = self.take(queue).filter(|(it, _)| *it == sequence) {
                    return Ok(Some(answer));
                }
            }
        }
        Ok(None)
    }

    /// One message of a queue, with its sequence number, if it is for us.
    fn take(&self, queue: MsgFlags) -> Option<(u16, Answer)> {
        let (mut bytes, mut control) = ([0; 160], [0; 256]);
        let mut parts = [IoSliceMut::new(&mut bytes)];
        let flags = queue | MsgFlags::MSG_DONTWAIT;
        // An error here only repeats one that waits in the error queue.
        let message =
            net::recvmsg::<()>(self.icmp.as_raw_fd(), &mut parts, Some(&mut control), flags)
                .ok()?;
        let (length, family) = (message.bytes, self.ends.family());
        let (mut reply, mut error) = (Reply::default(), None);
        for detail in message.cmsgs().ok()? {
            match detail {
                ControlMessageOwned::Ipv4Tos(tos) => reply.tos = tos,
                ControlMessageOwned::Ipv6TClass(class) => reply.tos = class as u8,
                ControlMessageOwned::Ipv4PacketInfo(way) => reply.ifindex = way.ipi_ifindex as u32,
                ControlMessageOwned::Ipv6PacketInfo(way) => reply.ifindex = way.ipi6_ifindex,
                ControlMessageOwned::Ipv4RecvErr(what, from) => {
                    error = Some((
                        what,
                        Ipv4Addr::from(u32::from_be(from?.sin_addr.s_addr)).into(),
                    ));
                }
                ControlMessageOwned::Ipv6RecvErr(what, from) => {
                    error = Some((what, IpAddr::from(from?.sin6_addr.s6_addr)));
                }
                ControlMessageOwned::Unknown(it) if it.cmsg_header.cmsg_type == family.fragment => {
                    reply.fragment = Some(u32::from_ne_bytes(*it.data_bytes.first_chunk()?));
                }
                _ => {}
            }
        }
        let mut icmp = bytes.get(..length)?;
        if self.is_raw && self.ends.peer.is_ipv4() && error.is_none() {
            icmp = self.payload(icmp)?;
        }
        if error.is_none() && icmp.starts_with(&family.port_unreachable) {
            return self.quote(icmp.get(ICMP_HEADER..)?);
        }
        let (kind, answer) = match error {
            None => (family.reply, Answer::Reply(reply)),
            Some((what, from)) => match Errno::from_raw(what.ee_errno as i32) {
                Errno::EMSGSIZE => (
                    family.request,
                    Answer::TooBig {
                        router: from,
                        mtu: what.ee_info,
                    },
                ),
                errno => (family.request, Answer::Refused { by: from, errno }),
            },
        };
        // The kernel chooses and checks a datagram socket's identifier.
        let is_ours = *icmp.first()? == kind && (!self.is_raw || word(icmp, 4)? == self.port);
        is_ours.then_some((word(icmp, 6)?, answer))
    }

    fn quote(&self, packet: &[u8]) -> Option<(u16, Answer)> {
        let shift = if self.ends.peer.is_ipv4() { 0 } else { 4 };
        let (tos, udp) = ((word(packet, 0)? >> shift) as u8, self.payload(packet)?);
        let is_ours = [word(udp, 0)?, word(udp, 2)?] == [self.port, CLOSED_PORT];
        is_ours.then_some((word(udp, 4)?.checked_sub(8)?, Answer::Quote(tos)))
    }

    fn payload<'a>(&self, packet: &'a [u8]) -> Option<&'a [u8]> {
        match self.ends.peer {
            IpAddr::V4(_) => packet.get(usize::from(packet.first()? & 0xf) * 4..),
            IpAddr::V6(_) => packet.get(IPV6.header..),
        }
    }
}

/// One interface's frames that have certain bytes in certain places.
pub struct Tap(OwnedFd);

impl Tap {
    /// Hears the ICMP that the peer sends.
    pub fn of_icmp(ends: &Ends) -> io::Result<Self> {
        let (ethertype, protocol_at, source_at, peer) = match ends.peer {
            IpAddr::V4(peer) => (libc::ETH_P_IP, 23, 26, peer.octets().to_vec()),
            IpAddr::V6(peer) => (libc::ETH_P_IPV6, 20, 22, peer.octets().to_vec()),
        };
        let family = ends.family();
        let pattern = [
            (protocol_at, &[family.icmp as u8][..]),
            (source_at, &peer),
            (14 + family.header, &[family.reply]),
        ];
        Self::open(ends.ifindex, ethertype, &pattern)
    }

    /// Asks once who has `peer`, and hears the answers.
    pub fn of_arp(
        ifindex: u32,
        mac: [u8; 6],
        source: Ipv4Addr,
        peer: Ipv4Addr,
    ) -> io::Result<Self> {
        const ETHERNET_AND_IPV4: [u8; 8] = [0x08, 0x06, 0, 1, 0x08, 0, 6, 4];
        const REQUEST: [u8; 2] = [0, 1];
        const REPLY: [u8; 2] = [0, 2];
        let (source, peer) = (source.octets(), peer.octets());
        let pattern = [(20, &REPLY[..]), (28, &peer), (38, &source)];
        let tap = Self::open(ifindex, libc::ETH_P_ARP, &pattern)?;
        let frame = [
            &[0xff; 6][..],
            &mac,
            &ETHERNET_AND_IPV4,
            &REQUEST,
            &mac,
            &source,
            &[0; 6],
            &peer,
        ];
        net::send(tap.0.as_raw_fd(), &frame.concat(), MsgFlags::MSG_DONTWAIT)?;
        Ok(tap)
    }

    /// The kernel does the matching, so that a busy port's other frames are not copied.
    fn open(ifindex: u32, ethertype: i32, pattern: &[(usize, &[u8])]) -> io::Result<Self> {
        let step = |code: u32, jt, k| libc::sock_filter {
            code: code as u16,
            jt,
            jf: 0,
            k,
        };
        let mut filter = Vec::new();
        for (offset, &byte) in pattern.iter().flat_map(|&(at, bytes)| (at..).zip(bytes)) {
            filter.extend([
                step(libc::BPF_LD | libc::BPF_B | libc::BPF_ABS, 0, offset as u32),
                step(libc::BPF_JMP | libc::BPF_JEQ, 1, byte.into()),
                step(libc::BPF_RET, 0, 0),
            ]);
        }
        filter.push(step(libc::BPF_RET, 0, 64));
        packet_socket(ifindex, ethertype as u16, &filter).map(Self)
    }

    /// The MAC address at `offset` of each frame so far.
    fn addresses(self, offset: usize) -> Vec<[u8; 6]> {
        const MOST_FRAMES: usize = 64;
        let next = || {
            let mut frame = [0; 64];
            net::recv(self.0.as_raw_fd(), &mut frame, MsgFlags::MSG_DONTWAIT).ok()?;
            frame[offset..].first_chunk().copied()
        };
        let mut found: Vec<_> = std::iter::from_fn(next).take(MOST_FRAMES).collect();
        found.sort();
        found.dedup();
        found
    }

    /// Who sent the frames.
    pub fn senders(self) -> Vec<[u8; 6]> {
        self.addresses(6)
    }

    /// Who has the address, by the answers to ARP. In a bond, another port may send the answer.
    pub fn owners(self) -> Vec<[u8; 6]> {
        self.addresses(22)
    }
}

fn word(bytes: &[u8], offset: usize) -> Option<u16> {
    Some(u16::from_be_bytes(*bytes.get(offset..)?.first_chunk()?))
}

fn is_readable(socket: &OwnedFd, deadline: Instant) -> io::Result<bool> {
    while let Some(left) = deadline.checked_duration_since(Instant::now()) {
        let limit = PollTimeout::try_from(left.as_millis() + 1).unwrap_or(PollTimeout::MAX);
        match poll(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLIN)], limit) {
            Ok(0) | Err(Errno::EINTR) => {}
            ready => return Ok(ready? > 0),
        }
    }
    Ok(false)
}
