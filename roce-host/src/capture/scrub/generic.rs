//! Generic netlink: the numbers of its families, devlink's reporters, and ethtool's links and modules.

use netlink_packet_core::NlasIterator;

use super::identities::Identities;
use super::wire::{attributes, name};
use crate::kernel::netlink::attribute;

const GENLMSG: usize = 4;
/// From `devlink.h`: a reporter's command, and its bus, device and state.
const REPORTER_GET: u8 = 52;
const REPORTER: [u16; 3] = [1, 2, 114];
/// From `ethtool_netlink.h`: the requests for a link's state, its FEC and its module's EEPROM.
const ETHTOOL_GETS: [u8; 3] = [6, 29, 31];
const ETHTOOL_HEADER: u16 = 1;
const ETHTOOL_DEV_NAME: u16 = 2;

const CONTROL: u16 = libc::GENL_ID_CTRL as u16;

/// Whether a request to this family is one of those that only read.
pub fn is_get(family: u16, payload: &[u8]) -> bool {
    payload.first().is_some_and(|&command| match family {
        CONTROL => command == libc::CTRL_CMD_GETFAMILY as u8,
        _ => command == REPORTER_GET || ETHTOOL_GETS.contains(&command),
    })
}

/// A request or a reply. Of a module's EEPROM, the library asks for no part that names it.
pub fn message(ids: &mut Identities, family: u16, payload: &[u8]) -> Option<Vec<u8>> {
    let (header, rest) = payload.split_at_checked(GENLMSG)?;
    let only = |kinds: &[u16]| {
        attributes(rest, |kind, value| {
            kinds.contains(&kind).then(|| value.into())
        })
    };
    let kept = match (family, header[0]) {
        (CONTROL, _) => only(&[
            libc::CTRL_ATTR_FAMILY_ID as u16,
            libc::CTRL_ATTR_FAMILY_NAME as u16,
        ]),
        (_, REPORTER_GET) => only(&REPORTER),
        _ => ethtool(ids, rest),
    };
    Some([header, &kept].concat())
}

fn ethtool(ids: &mut Identities, bytes: &[u8]) -> Vec<u8> {
    let all = NlasIterator::new(bytes).into_iter().flatten();
    let kept = all.flat_map(|it| match it.kind_bare() {
        ETHTOOL_HEADER => {
            let header = attributes(it.value(), |kind, value| match kind {
                ETHTOOL_DEV_NAME => name(ids, value),
                _ => Some(value.into()),
            });
            attribute(ETHTOOL_HEADER | libc::NLA_F_NESTED as u16, &header)
        }
        kind => attribute(kind, it.value()),
    });
    kept.collect()
}
