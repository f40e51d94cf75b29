//! How an RDMA device marks its traffic: rdma_cm's defaults and OFED's `traffic_class`.

use std::fmt;
use std::net::IpAddr;

use libc::{EINVAL, ENOMEM};
use serde::{Deserialize, Serialize};

use crate::fs::{c_number, ipv6_in_full};
use crate::{Kernel, ensure};

const MAX_RULES: usize = 40;
const MAX_COMMAND: usize = 100;
const PAGE: usize = 4096;

/// What the kernel remembers for one RDMA device, and loses with it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Marking {
    /// `default_roce_tos`.
    pub tos: u8,
    /// Whether `default_roce_mode` was moved from RoCE v2 to v1.
    pub roce_v1: bool,
    /// The global value of `traffic_class`.
    pub class: Option<u8>,
    /// Its rules, sorted.
    pub rules: Vec<ClassRule>,
}

/// A rule of `traffic_class`. Its addresses identify it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ClassRule {
    pub source: Option<IpAddr>,
    pub destination: Option<IpAddr>,
    /// Of an IPv4 destination.
    pub prefix: u8,
    pub class: u8,
}

impl fmt::Display for ClassRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.source {
            Some(IpAddr::V4(ip)) => write!(f, "src_ip={ip},")?,
            Some(IpAddr::V6(ip)) => write!(f, "src_ip6={},", ipv6_in_full(ip))?,
            None => {}
        }
        match self.destination {
            Some(IpAddr::V4(ip)) => write!(f, "dst_ip={ip}/{},", self.prefix)?,
            Some(IpAddr::V6(ip)) => write!(f, "dst_ip6={},", ipv6_in_full(ip))?,
            None => {}
        }
        write!(f, "tclass={}", self.class)
    }
}

fn address(text: &str, v6: bool) -> Kernel<Option<IpAddr>> {
    let parsed = text.parse::<IpAddr>().ok();
    parsed
        .filter(|ip| ip.is_ipv6() == v6)
        .map(Some)
        .ok_or(EINVAL)
}

impl Marking {
    /// The text of `traffic_class`, without its last newline. It ends once a page is nearly full.
    pub(crate) fn class_listing(&self) -> String {
        let global = self.class.map(|class| format!("Global tclass={class}\n"));
        let mut listing = global.unwrap_or_default();
        for rule in &self.rules {
            if listing.len() < PAGE - MAX_COMMAND {
                listing += &format!("{rule}\n");
            }
        }
        listing.truncate(listing.len().min(PAGE).saturating_sub(1));
        listing
    }

    /// One write to `traffic_class`. A negative class deletes.
    pub(crate) fn write_class(&mut self, command: &str) -> Kernel {
        ensure(command.len() <= MAX_COMMAND, EINVAL)?;
        let (mut source, mut destination, mut prefix, mut class) = (None, None, 32, None);
        for field in command.trim_end_matches('\n').split(',') {
            match field.split_once('=').unwrap_or(("tclass", field)) {
                ("tclass", number) => class = Some(c_number::<i32>(number)?),
                ("src_ip", ip) => source = address(ip, false)?,
                ("src_ip6", ip) => source = address(ip, true)?,
                ("dst_ip6", ip) => destination = address(ip, true)?,
                ("dst_ip", network) => {
                    let (ip, length) = network.split_once('/').unwrap_or((network, "0"));
                    destination = address(ip, false)?;
                    prefix = match length.parse() {
                        Ok(0) => 32,
                        Ok(length @ 1..=32) => length,
                        _ => return Err(EINVAL),
                    };
                }
                _ => return Err(EINVAL),
            }
        }
        let class = u8::try_from(class.filter(|&class| class <= 255).ok_or(EINVAL)?).ok();
        match (source, destination) {
            (None, None) => self.class = class,
            (Some(a), Some(b)) if a.is_ipv6() != b.is_ipv6() => return Err(EINVAL),
            _ => {
                self.rules
                    .retain(|rule| (rule.source, rule.destination) != (source, destination));
                if let Some(class) = class {
                    ensure(self.rules.len() < MAX_RULES, ENOMEM)?;
                    self.rules.push(ClassRule {
                        source,
                        destination,
                        prefix,
                        class,
                    });
                    self.rules.sort();
                }
            }
        }
        Ok(())
    }
}
