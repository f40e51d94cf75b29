//! Netlink, ethtool and registers. Netlink is written anew, from the attributes that are known.

use mlxreg_sys::Layout;
use mlxreg_sys::reg::{mgir, pddr};
use netlink_packet_core::NlasIterator;

use super::identities::Identities;
use crate::capture::exchange::ethtool::GET_PERMANENT_ADDRESS;
use crate::capture::exchange::{NETLINK_HEADER, Protocol, word};
use crate::kernel::address::ip;
use crate::kernel::netlink::attribute;
use crate::kernel::route::octets;
use crate::machine::netlink::{is_last, messages};

const RTMSG: usize = 12;
const DCBMSG: usize = 4;
const TCMSG: usize = 20;
const RTNEXTHOP: usize = 8;
/// From `rdma_netlink.h`: the summary of a device's resources, and its queue pairs.
const RDMA_DUMPS: [u16; 2] = [5 << 10 | 9, 5 << 10 | 10];

/// Registers in which not even the undeclared bits identify anything.
const IMPERSONAL: [&str; 20] = [
    "DCBX_PARAM",
    "MTMP",
    "PBMC",
    "PCAM",
    "PFCC",
    "PMTU",
    "PPCC",
    "PPCNT",
    "PPTB",
    "PTYS",
    "QCAM",
    "QETCR",
    "QPDP",
    "QPDPM",
    "QPTS",
    "QTCT",
    "ROCE_ACCL",
    "SBCAM",
    "SBCM",
    "SBPR",
];
/// In any other, a field with one of these words in its name is cleared.
const PERSONAL: [&str; 8] = ["mac", "guid", "uid", "gid", "ip", "address", "serial", "sn"];
/// An array of more bits than this could be a block of product data.
const LONGEST_ARRAY: usize = 256;

/// Keeps each attribute for which `keep` gives a value.
pub fn attributes(bytes: &[u8], mut keep: impl FnMut(u16, &[u8]) -> Option<Vec<u8>>) -> Vec<u8> {
    let all = NlasIterator::new(bytes).into_iter().flatten();
    let kept = all.filter_map(|it| {
        Some(attribute(
            it.kind_bare(),
            &keep(it.kind_bare(), it.value())?,
        ))
    });
    kept.flatten().collect()
}

pub fn name(ids: &mut Identities, value: &[u8]) -> Option<Vec<u8>> {
    Some(ids.text(str::from_utf8(value).ok()?).into_bytes())
}

/// A request has the form of its reply. `None` for a kind whose content is not known.
pub fn request(
    ids: &mut Identities,
    protocol: Protocol,
    kind: u16,
    payload: &[u8],
) -> Option<Vec<u8>> {
    match (protocol, kind) {
        (Protocol::Generic, _) => super::generic::message(ids, kind, payload),
        (Protocol::Rdma, _) => RDMA_DUMPS.contains(&kind).then(|| rdma(ids, payload)),
        // A rule has the header of a route, and its numbers for what is kept.
        (_, libc::RTM_GETROUTE | libc::RTM_GETRULE) => route(ids, payload),
        (_, libc::RTM_GETQDISC) => {
            let (header, rest) = payload.split_at_checked(TCMSG)?;
            let kind = attributes(rest, |it, value| {
                (it == libc::TCA_KIND).then(|| value.into())
            });
            Some([header, &kind].concat())
        }
        (_, libc::RTM_GETDCB) => dcb(ids, payload),
        _ => None,
    }
}

/// With no sequence numbers or ports, and no echo of the request in the acknowledgement.
pub fn replies(
    ids: &mut Identities,
    protocol: Protocol,
    kind: u16,
    bytes: &[u8],
) -> Option<Vec<u8>> {
    let mut kept = Vec::new();
    for message in messages(bytes) {
        let payload = match is_last(&message) {
            true => word(message.payload(), 0).to_ne_bytes().into(),
            false => request(ids, protocol, kind, message.payload())?,
        };
        kept.extend(((NETLINK_HEADER + payload.len()) as u32).to_ne_bytes());
        kept.extend(message.message_type().to_ne_bytes());
        kept.extend([0; 10].iter().chain(&payload));
    }
    Some(kept)
}

fn route(ids: &mut Identities, payload: &[u8]) -> Option<Vec<u8>> {
    let (header, rest) = payload.split_at_checked(RTMSG)?;
    let mut address = |bytes: &[u8], prefix| Some(octets(ids.network(ip(bytes)?, prefix)));
    let kept = attributes(rest, |kind, value| match kind {
        libc::RTA_DST => address(value, header[1]),
        libc::RTA_SRC => address(value, header[2]),
        libc::RTA_GATEWAY | libc::RTA_PREFSRC => address(value, u8::MAX),
        libc::RTA_OIF | libc::RTA_PRIORITY | libc::RTA_TABLE => Some(value.into()),
        libc::RTA_MULTIPATH => Some(next_hops(value)),
        _ => None,
    });
    Some([header, &kept].concat())
}

/// Each `rtnexthop` without the attributes that follow it.
fn next_hops(mut paths: &[u8]) -> Vec<u8> {
    let mut kept = Vec::new();
    while let Some(hop) = paths.first_chunk::<RTNEXTHOP>() {
        kept.extend((RTNEXTHOP as u16).to_ne_bytes().iter().chain(&hop[2..]));
        let length = usize::from(u16::from_ne_bytes([hop[0], hop[1]])).max(RTNEXTHOP);
        paths = paths.get(length.next_multiple_of(4)..).unwrap_or_default();
    }
    kept
}

fn dcb(ids: &mut Identities, payload: &[u8]) -> Option<Vec<u8>> {
    // From `dcbnl.h`.
    const IFNAME: u16 = 1;
    const CAP: u16 = 9;
    const IEEE: u16 = 13;
    const DCBX: u16 = 14;
    let (header, rest) = payload.split_at_checked(DCBMSG)?;
    let kept = attributes(rest, |kind, value| match kind {
        IFNAME => name(ids, value),
        CAP | IEEE | DCBX => Some(value.into()),
        _ => None,
    });
    Some([header, &kept].concat())
}

/// This leaves out the processes that own queue pairs, and the pairs' numbers.
fn rdma(ids: &mut Identities, payload: &[u8]) -> Vec<u8> {
    const DEV_INDEX: u16 = 1;
    const DEV_NAME: u16 = 2;
    const PORT_INDEX: u16 = 3;
    const SUMMARY: u16 = 15;
    const QP: u16 = 19;
    const QP_ENTRY: u16 = 20;
    const STATE: u16 = 27;
    const KERNEL_NAME: u16 = 29;
    attributes(payload, |kind, value| match kind {
        DEV_NAME => name(ids, value),
        DEV_INDEX | PORT_INDEX | SUMMARY | STATE | KERNEL_NAME => Some(value.into()),
        QP | QP_ENTRY => Some(rdma(ids, value)),
        _ => None,
    })
}

/// Of the commands that are recorded, one has an address.
pub fn ethtool(ids: &mut Identities, reply: &[u8]) -> Option<Vec<u8>> {
    let mut reply = reply.to_vec();
    if word(&reply, 0) == GET_PERMANENT_ADDRESS {
        let end = 8 + word(&reply, 4) as usize;
        let address = reply.get_mut(8..end)?;
        address.copy_from_slice(&ids.hardware(address));
    }
    Some(reply)
}

pub fn register(ids: &mut Identities, id: u16, reply: &[u8]) -> Option<Vec<u8>> {
    let layout = Layout::by_id(id).filter(|layout| layout.len == reply.len())?;
    if ids.are_kept() || IMPERSONAL.contains(&layout.name) {
        return Some(reply.into());
    }
    if *layout == pddr::LAYOUT {
        return diagnostics(reply);
    }
    let mut kept = vec![0; reply.len()];
    for field in layout.fields {
        if field.count * field.width > LONGEST_ARRAY {
            return None;
        }
        if !field.name.split('_').any(|word| PERSONAL.contains(&word)) {
            (field.elements()).for_each(|element| element.set(&mut kept, element.get(reply)));
        }
    }
    if *layout == mgir::LAYOUT {
        let at = mgir::MANUFACTURING_BASE_MAC_47_32.offset / 8;
        kept[at..at + 6].copy_from_slice(&ids.hardware(&reply[at..at + 6]));
    }
    Some(kept)
}

/// Only the pages of PDDR that are known, and a module's without its serial number and its date.
fn diagnostics(reply: &[u8]) -> Option<Vec<u8>> {
    use pddr::{module, operation, troubleshooting};
    let mut kept = reply.to_vec();
    match pddr::PAGE_SELECT.get(reply) {
        operation::PAGE | troubleshooting::PAGE => {}
        module::PAGE => {
            (module::VENDOR_SN.elements()).for_each(|byte| byte.set(&mut kept, 0));
            kept[module::TX_POWER_ALARMS.offset / 8 + 4..].fill(0);
        }
        _ => return None,
    }
    Some(kept)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_keeps_its_light_and_loses_its_serial_number_and_date() {
        let page = |number| {
            let mut reply = vec![0xff; pddr::LAYOUT.len];
            pddr::PAGE_SELECT.set(&mut reply, number);
            diagnostics(&reply)
        };
        let kept = page(3).unwrap();
        assert_eq!([&kept[0x44..0x54], &kept[0xb8..0xc8]], [[0; 16]; 2]);
        assert_eq!(kept[0x54..0x98], [0xff; 0x44]);
        // This one tells of the link's other end.
        assert_eq!(page(11), None);
    }
}
