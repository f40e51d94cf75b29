//! The interface that a host booted through, as the kernel's `nfsroot.rst` and dracut.cmdline(7)
//! have it on the kernel's command line.

use std::net::IpAddr;

use crate::machine::Machine;
use crate::model::{Attempt, if_present};

/// One way to say which interface is meant.
#[derive(Debug, PartialEq)]
pub enum Interface {
    Name(String),
    /// In lower case, with colons.
    Mac(String),
    /// The one that has this address.
    Ip(IpAddr),
}

pub fn boot_interfaces(machine: &dyn Machine) -> Attempt<Vec<Interface>> {
    let line = if_present(machine.text("/proc/cmdline"))?;
    Ok(parse(&line.unwrap_or_default()))
}

pub fn parse(line: &str) -> Vec<Interface> {
    let line = line.replace('"', "");
    let values = |key| (line.split_whitespace()).filter_map(move |word| word.strip_prefix(key));
    let mut found: Vec<_> = values("bootdev=").map(named).collect();
    // With `bootdev`, the other interfaces are merely given their addresses early.
    if found.is_empty() {
        found.extend(
            values("ip=")
                .chain(values("nfsaddrs="))
                .flat_map(configured),
        );
    }
    if values("rd.bootif=").next_back() != Some("0") {
        found.extend(values("BOOTIF=").filter_map(mac));
    }
    found
}

/// `DEVICE:METHOD[:...]`, or `CLIENT:SERVER:GATEWAY:NETMASK:HOSTNAME:DEVICE[:...]`.
fn configured(value: &str) -> Vec<Interface> {
    let mut in_brackets = false;
    let fields: Vec<_> = (value.split(|c| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        c == ':' && !in_brackets
    }))
    .collect();
    let client = fields[0].trim_matches(['[', ']']).parse().ok();
    let device = match fields[..] {
        [device, _, ..] if client.is_none() && !device.is_empty() => Some(device),
        _ => fields.get(5).copied().filter(|device| !device.is_empty()),
    };
    // The address still tells after udev has renamed the device.
    let ways = [device.map(named), client.map(Interface::Ip)];
    ways.into_iter().flatten().collect()
}

fn named(text: &str) -> Interface {
    mac(text).unwrap_or_else(|| Interface::Name(text.into()))
}

/// PXE writes dashes, and puts the hardware type `01` first.
fn mac(text: &str) -> Option<Interface> {
    let bytes: Vec<_> = text.split(['-', ':']).collect();
    let is_byte = |byte: &&str| byte.len() == 2 && u8::from_str_radix(byte, 16).is_ok();
    (matches!(bytes.len(), 6 | 7) && bytes.iter().all(is_byte))
        .then(|| Interface::Mac(bytes[bytes.len() - 6..].join(":").to_lowercase()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_documented_form_is_read() {
        let name = || Interface::Name("ens1".into());
        let mac = || Interface::Mac("0c:42:a1:00:00:1f".into());
        let ip = |text: &str| Interface::Ip(text.parse().unwrap());
        for (line, expected) in [
            ("ro ip=dhcp quiet", vec![]),
            ("BOOTIF=01-0C-42-A1-00-00-1F", vec![mac()]),
            ("BOOTIF=0c:42:a1:00:00:1f", vec![mac()]),
            ("BOOTIF=0c:42:a1:00:00:1f rd.bootif=0", vec![]),
            ("ip=ens1:dhcp:9000:02:00:00:00:00:01", vec![name()]),
            ("ip=:::::ens1:dhcp", vec![name()]),
            ("nfsaddrs=10.0.0.2:10.0.0.1", vec![ip("10.0.0.2")]),
            (
                "ip=[2001:db8::2]::[2001:db8::1]:64:node:ens1:none",
                vec![name(), ip("2001:db8::2")],
            ),
            ("ip=ens2:dhcp ip=ens1:dhcp bootdev=ens1", vec![name()]),
        ] {
            assert_eq!(parse(line), expected, "{line}");
        }
    }
}
