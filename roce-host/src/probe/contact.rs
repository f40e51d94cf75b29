//! Waits for a rail, greets its peer, and notes which MAC addresses take part.

use std::io;
use std::net::IpAddr;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::trial::Trial;
use super::way::{Interface, Network, Obstacle, Way};
use super::{Mac, Peer, tables};
use crate::machine::Machine;
use crate::machine::echo::{Echo, Tap};
use crate::{Detail, Error, Result};

/// The first exchange with a peer.
pub struct Contact {
    pub peer: IpAddr,
    pub way: Way,
    pub trial: Trial<Echo>,
    pub answers: bool,
    pub macs: Macs,
}

#[derive(Default)]
pub struct Macs {
    /// What the kernel has for the next hop.
    pub cached: Option<Mac>,
    /// Who sent the replies, if the peer is a neighbour.
    pub repliers: Option<io::Result<Vec<Mac>>>,
    /// Who answers ARP, if the peer is an IPv4 neighbour.
    pub owners: Option<io::Result<Vec<Mac>>>,
}

pub struct Caller<'a> {
    pub machine: &'a dyn Machine,
    pub network: &'a Network<'a>,
    pub deadline: Instant,
    pub timeout: Duration,
}

impl Caller<'_> {
    pub fn call(&self, peer: &Peer, only: &[&Interface]) -> Result<Result<Contact, Obstacle>> {
        loop {
            match self.network.way_to(peer, only)? {
                Ok(way) => return self.greet(peer.address, way).map(Ok),
                Err(obstacle) if Instant::now() >= self.deadline => return Ok(Err(obstacle)),
                Err(_) => sleep(Duration::from_millis(100)),
            }
        }
    }

    fn greet(&self, peer: IpAddr, way: Way) -> Result<Contact> {
        let (ends, index) = (way.to(peer), way.interface.index);
        let own = way.mac.filter(|_| way.gateway.is_none());
        let replies = own.map(|_| Tap::of_icmp(&ends));
        let echo = Echo::open(ends).map_err(|error| failure(peer, error))?;
        let mut trial = Trial::new(echo, self.timeout);
        let answers = (trial.greet(self.deadline)).map_err(|error| failure(peer, error))?;
        // Our own ARP request can correct the caches at both ends, so it comes last.
        let cached = tables::neighbor(self.machine, index, way.gateway.unwrap_or(peer))?;
        let macs = |found: Vec<[u8; 6]>| found.into_iter().map(Mac).collect();
        let repliers = replies.map(|tap| tap.map(|tap| macs(tap.senders())));
        let owners = match (own, way.source.local, peer) {
            (Some(Mac(own)), IpAddr::V4(source), IpAddr::V4(peer)) => {
                Some(Tap::of_arp(index, own, source, peer).map(|tap| {
                    sleep(self.timeout);
                    macs(tap.owners())
                }))
            }
            _ => None,
        };
        let macs = Macs {
            cached,
            repliers,
            owners,
        };
        Ok(Contact {
            peer,
            way,
            trial,
            answers,
            macs,
        })
    }
}

pub fn failure(peer: IpAddr, error: io::Error) -> Error {
    if error.kind() == io::ErrorKind::PermissionDenied {
        let why = "probing needs root, CAP_NET_RAW or a group in net.ipv4.ping_group_range";
        return Error::denied(Detail::caused(why, error));
    }
    Error::io(Detail::caused(format_args!("probing {peer}"), error))
}
