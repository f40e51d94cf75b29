//! Which switch port each host port is cabled to.

use std::str::FromStr;

use roce_switch::lldp::Neighbor;
use roce_switch::{Query, SwitchPort, Switches, same_host};

use super::Options;
use crate::{Detail, Error, Port, Result};

/// A port that a person named: `PORT`, `SWITCH:PORT`, or either after `DEVICE=`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PortChoice {
    /// The host port that it is for, or all.
    pub device: Option<String>,
    /// The switch.
    pub hostname: Option<String>,
    /// The port of the switch, or of the peer.
    pub port: String,
}

impl FromStr for PortChoice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (device, rest) = text
            .split_once('=')
            .map_or((None, text), |(device, rest)| (Some(device), rest));
        // A port that is known only by its MAC address has more colons.
        let split = rest
            .split_once(':')
            .filter(|_| rest.matches(':').count() != 5);
        let (hostname, port) =
            split.map_or((None, rest), |(hostname, port)| (Some(hostname), port));
        if [device, hostname, Some(port)].contains(&Some("")) {
            return Err(Error::invalid(
                "expected PORT, SWITCH:PORT or DEVICE=[SWITCH:]PORT",
            ));
        }
        Ok(Self {
            device: device.map(Into::into),
            hostname: hostname.map(Into::into),
            port: port.into(),
        })
    }
}

impl Options {
    /// The port named for this host port, or else for all.
    pub(crate) fn choice(&self, host: Port) -> Option<&PortChoice> {
        let own = self.ports.iter().find(|choice| {
            choice
                .device
                .as_ref()
                .is_some_and(|device| host.is_called(device))
        });
        own.or(self.ports.iter().find(|choice| choice.device.is_none()))
    }

    pub(crate) fn validate(&self, hosts: &[Port]) -> Result<()> {
        if hosts.is_empty() {
            return Err(Error::unsupported("there is no Ethernet port to check"));
        }
        for (at, choice) in self.ports.iter().enumerate() {
            if self.ports[..at]
                .iter()
                .any(|earlier| earlier.device == choice.device)
            {
                return Err(Error::invalid(
                    "give each host port one --port, as DEVICE=PORT",
                ));
            }
            if let Some(device) = choice
                .device
                .as_ref()
                .filter(|device| !hosts.iter().any(|host| host.is_called(device)))
            {
                let names: Vec<_> = hosts.iter().map(|host| host.name()).collect();
                let why = format!(
                    "--port {device}=...: the ports covered are {}",
                    names.join(", ")
                );
                return Err(Error::invalid(Detail::from(why).with_device(device)));
            }
        }
        Ok(())
    }
}

pub enum Pairing {
    Found(Box<SwitchPort>),
    /// LLDP contradicts the input, in these words.
    Miscabled(String),
    /// Nothing says which port it is. This would settle it.
    Unknown(&'static str),
}

const SILENT: &str = "no LLDP neighbour was heard: the link may be down, the switch may send less often than the wait, the NIC's firmware may keep the frames (LLDP_NB_RX_MODE), or a DPU's Arm side may own the port";

/// LLDP comes first, then a named port, then the switch's neighbour table, then the input's only answer.
pub fn pair(host: Port, hosts: &[Port], switches: &Switches, options: &Options) -> Result<Pairing> {
    let found = |query| {
        switches.port(query).map_err(|error| {
            Error::invalid(Detail::caused(host.name(), error).with_device(host.name()))
        })
    };
    let heard = heard(host, switches, |neighbor| {
        neighbor.interface.as_deref() == Some(host.name())
    });
    let choice = options.choice(host);
    let hostname = choice
        .and_then(|choice| choice.hostname.as_deref())
        .or(options.hostname.as_deref());
    // A capture does not say which port heard it, so a named port outranks it.
    let captured = || {
        self::heard(host, switches, |neighbor| neighbor.interface.is_none())
            .filter(|_| choice.is_none())
    };
    if let Some(query) = heard.or_else(captured) {
        let port = found(query)?;
        let is_other_switch = hostname
            .zip(query.hostname)
            .is_some_and(|(named, heard)| !same_host(named, heard));
        let is_other_port = choice.is_some_and(|choice| {
            !found(Query {
                port: Some(&choice.port),
                ..query
            })
            .is_ok_and(|named| named.identity == port.identity)
        });
        let but = if is_other_switch || is_other_port {
            "not to the port that was named"
        } else if port.lldp_only && switches.has_more_than_lldp() {
            "which is not in the input"
        } else {
            return Ok(Pairing::Found(port.into()));
        };
        return Ok(Pairing::Miscabled(format!(
            "LLDP says that this port is cabled to {}, {but}",
            port.identity
        )));
    }
    if let Some(choice) = choice {
        return Ok(Pairing::Found(
            found(Query {
                hostname,
                port: Some(&choice.port),
            })?
            .into(),
        ));
    }
    let is_placed = |neighbor: &Neighbor| {
        hosts
            .iter()
            .any(|host| neighbor.interface.as_deref() == Some(host.name()))
    };
    let expected = |host: &Port| switches.cabled_to(&host.snapshot.hostname, host.name());
    if let [query] = expected(&host)[..] {
        return Ok(Pairing::Found(found(query)?.into()));
    }
    if !switches.has_more_than_lldp()
        && (switches.neighbors.is_empty() || switches.neighbors.iter().any(is_placed))
    {
        return Ok(Pairing::Unknown(SILENT));
    }
    // Where the other ports are placed one by one, the rest are not the same switch port.
    if !options.ports.is_empty()
        || switches.neighbors.iter().any(is_placed)
        || hosts.iter().any(|host| !expected(host).is_empty())
    {
        return Ok(Pairing::Unknown(
            "name its switch port with --port DEVICE=PORT",
        ));
    }
    Ok(Pairing::Found(
        found(Query {
            hostname,
            port: None,
        })?
        .into(),
    ))
}

/// The one neighbour that is the switch. Captures hold the host's own frames too.
fn heard<'a>(
    host: Port,
    switches: &'a Switches,
    fits: impl Fn(&Neighbor) -> bool,
) -> Option<Query<'a>> {
    let is_own = |neighbor: &Neighbor| {
        [&neighbor.port, &neighbor.chassis]
            .iter()
            .any(|id| id.eq_ignore_ascii_case(&host.device().id))
            || (neighbor.interface.is_none()
                && neighbor
                    .name
                    .as_ref()
                    .is_some_and(|name| same_host(name, &host.snapshot.hostname)))
    };
    let mut others: Vec<_> = switches
        .neighbors
        .iter()
        .filter(|neighbor| fits(neighbor) && !is_own(neighbor))
        .collect();
    if others.iter().any(|neighbor| neighbor.sends_dcbx()) {
        others.retain(|neighbor| neighbor.sends_dcbx());
    }
    let query = |neighbor: &&'a Neighbor| Query {
        hostname: neighbor.name.as_deref(),
        port: Some(neighbor.port_name()),
    };
    let first = query(others.first()?);
    others
        .iter()
        .all(|other| query(other) == first)
        .then_some(first)
}
