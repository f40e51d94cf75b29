//! The addresses that a user gives.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use crate::{Error, Result, text};

/// An address to probe. It parses from `ADDRESS`, `DEV=ADDRESS` or `ADDRESS%DEV`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    pub(super) address: IpAddr,
    pub(super) device: Option<String>,
}

impl Peer {
    /// Refuses an address that is not one other host's.
    pub fn new(address: IpAddr) -> Result<Self> {
        let address = address.to_canonical();
        let what = match address {
            _ if address.is_multicast() => "a multicast address",
            _ if address.is_loopback() => "a loopback address",
            _ if address.is_unspecified() => "no host's address",
            IpAddr::V4(address) if address.is_broadcast() => "a broadcast address",
            _ => {
                return Ok(Self {
                    address,
                    device: None,
                });
            }
        };
        Err(not_a_peer(address, what))
    }

    /// Probes it through this interface, or through this port or what is stacked on it.
    pub fn through(self, device: impl Into<String>) -> Self {
        let device = Some(device.into());
        Self { device, ..self }
    }
}

pub(super) fn not_a_peer(address: IpAddr, what: &str) -> Error {
    Error::invalid(format!("{address} is {what}; give the address of one peer"))
}

impl FromStr for Peer {
    type Err = Error;

    fn from_str(word: &str) -> Result<Self> {
        let zoned = || word.split_once('%').map(|(address, zone)| (zone, address));
        let (device, address) = word.rsplit_once('=').or_else(zoned).unzip();
        let address = address.unwrap_or(word);
        let peer = Self::new(address.parse().map_err(|_| {
            let address = text::one_line(text::clip(address));
            Error::invalid(format!(
                "`{address}` is not an IP address, and names are not looked up"
            ))
        })?)?;
        match device {
            Some("") => Err(Error::invalid(format!("the device for {address} is empty"))),
            Some(device) => Ok(peer.through(device)),
            None => Ok(peer),
        }
    }
}

impl fmt::Display for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.device.iter().try_for_each(|it| write!(f, "{it}="))?;
        self.address.fmt(f)
    }
}
