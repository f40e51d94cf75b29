//! DCB netlink (`linux/dcbnl.h`). Each get, and the notification after each set, costs the driver
//! 28 register reads, so what was read is kept, and the notification serves to read a set back.

mod state;

use std::io;

pub use state::{Buffers, DcbxMode, DscpTable, Ets, Pfc, State};

use super::netlink::{self, attribute, value};
use crate::machine::Machine;
use crate::model::{Attempt, Failure};

const IEEE_SET: u8 = 20;
const IEEE_GET: u8 = 21;
const SET_DCBX: u8 = 23;
const IEEE_DELETE: u8 = 27;

const ATTR_IFNAME: u16 = 1;
const ATTR_IEEE: u16 = 13;
const ATTR_DCBX: u16 = 14;

const ETS: u16 = 1;
const PFC: u16 = 2;
const APP_TABLE: u16 = 3;
const MAXRATE: u16 = 7;
const BUFFER: u16 = 10;
const APP: u16 = 1;
const SELECTOR_DSCP: u8 = 5;

const ETS_SIZE: usize = 59;
const PFC_SIZE: usize = 136;

/// The DCB interface of one netdev.
pub struct Dcb<'a> {
    pub machine: &'a dyn Machine,
    pub netdev: &'a str,
    /// The kernel's last report, while that is current.
    pub known: &'a mut Option<Attempt<State>>,
}

impl<'a> Dcb<'a> {
    pub fn state(self) -> Attempt<&'a State> {
        let state = self.known.take().unwrap_or_else(|| self.get());
        self.known.insert(state).as_ref().map_err(Failure::clone)
    }

    fn get(&self) -> Attempt<State> {
        let reply = self
            .call(IEEE_GET, &[])
            .map_err(|error| match error.kind() {
                io::ErrorKind::Unsupported => Failure::Unsupported(
                    "this function may not configure its port: it has no DCB (on a BlueField, use the Arm side)".into(),
                ),
                _ => Failure::io("reading DCB", &error),
            })?;
        Ok(State::parse(&reply.attributes))
    }

    pub fn set_pfc(self, pfc: Pfc) -> Attempt {
        let mut bytes = [0; PFC_SIZE];
        bytes[1] = pfc.enabled;
        bytes[4..6].copy_from_slice(&pfc.cable_length.to_ne_bytes());
        self.change("setting PFC", IEEE_SET, PFC, &bytes)
    }

    pub fn set_ets(self, ets: Ets) -> Attempt {
        let mut bytes = [0; ETS_SIZE];
        bytes[3..11].copy_from_slice(&ets.weights);
        bytes[19..27].copy_from_slice(&ets.algorithms);
        bytes[27..35].copy_from_slice(&ets.classes);
        self.change("setting ETS", IEEE_SET, ETS, &bytes)
    }

    pub fn set_maxrate(self, kbps: [u64; 8]) -> Attempt {
        self.change(
            "setting rate limits",
            IEEE_SET,
            MAXRATE,
            kbps.map(u64::to_ne_bytes).as_flattened(),
        )
    }

    pub fn set_buffers(self, buffers: Buffers) -> Attempt {
        let sizes = buffers.sizes.map(u32::to_ne_bytes);
        let bytes = [&buffers.map[..], sizes.as_flattened(), &[0; 4]].concat();
        self.change("setting buffers", IEEE_SET, BUFFER, &bytes)
    }

    pub fn add_dscp(self, entries: &DscpTable) -> Attempt {
        self.change(
            "adding DSCP entries",
            IEEE_SET,
            APP_TABLE,
            &app_table(entries),
        )
    }

    pub fn delete_dscp(self, entries: &DscpTable) -> Attempt {
        self.change(
            "deleting DSCP entries",
            IEEE_DELETE,
            APP_TABLE,
            &app_table(entries),
        )
    }

    pub fn set_mode(self, mode: DcbxMode) -> Attempt {
        let reply = (self.call(SET_DCBX, &attribute(ATTR_DCBX, &[mode.bits()])))
            .map_err(|error| Failure::io("setting the DCBX mode", &error))?;
        match value(&reply.attributes, ATTR_DCBX) {
            Some([0]) => Ok(()),
            _ => Err(Failure::Fault("the driver refused the DCBX mode".into())),
        }
    }

    /// One object a message: the kernel does not say which of several failed.
    fn change(self, what: &str, command: u8, kind: u16, bytes: &[u8]) -> Attempt {
        let failed = |error| Failure::io(what, &error);
        let request = attribute(ATTR_IEEE, &attribute(kind, bytes));
        let reply = self.call(command, &request).map_err(failed)?;
        *self.known = reply.notified.map(Ok);
        // The driver's errno comes negated and cut to a byte, in a reply that is then acknowledged.
        match value(&reply.attributes, ATTR_IEEE) {
            Some([0]) => Ok(()),
            Some(&[status]) => Err(io::Error::from_raw_os_error(status.wrapping_neg().into())),
            _ => Err(io::Error::other("the reply has no status")),
        }
        .map_err(failed)
    }

    fn call(&self, command: u8, attributes: &[u8]) -> io::Result<Reply> {
        let kind = if command == IEEE_GET {
            libc::RTM_GETDCB
        } else {
            libc::RTM_SETDCB
        };
        let name = [self.netdev.as_bytes(), &[0]].concat();
        let request = [
            &[0, command, 0, 0][..],
            &attribute(ATTR_IFNAME, &name),
            attributes,
        ];
        let messages = netlink::exchange(self.machine, kind, 0, &request.concat())?;
        Reply::among(&messages, command, &name)
            .ok_or_else(|| io::Error::other("the kernel sent no reply"))
    }
}

struct Reply {
    attributes: Vec<u8>,
    /// The state that the kernel announced after a set.
    notified: Option<State>,
}

impl Reply {
    /// A set hears the notifications of every port and program, which name their netdev as its
    /// reply does not. Its own is the last before that reply, since both go out under one lock.
    fn among(messages: &[Vec<u8>], command: u8, name: &[u8]) -> Option<Self> {
        let mut notified = None;
        for message in messages {
            let (&[_, its_command, _, _], attributes) = message.split_first_chunk()?;
            match value(attributes, ATTR_IFNAME).filter(|_| command != IEEE_GET) {
                Some(its_name) if its_name != name => {}
                Some(_) => notified = (its_command == command).then(|| State::parse(attributes)),
                None => {
                    return Some(Self {
                        attributes: attributes.to_vec(),
                        notified,
                    });
                }
            }
        }
        None
    }
}

fn app_table(entries: &DscpTable) -> Vec<u8> {
    let entry = |(&dscp, &priority): (&u8, &u8)| {
        let [a, b] = u16::from(dscp).to_ne_bytes();
        attribute(APP, &[SELECTOR_DSCP, priority, a, b])
    };
    entries.iter().flat_map(entry).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(command: u8, attributes: &[Vec<u8>]) -> Vec<u8> {
        [vec![0, command, 0, 0], attributes.concat()].concat()
    }

    fn notification(command: u8, name: &[u8], priority: u8) -> Vec<u8> {
        let table = attribute(APP_TABLE, &app_table(&DscpTable::from([(26, priority)])));
        let attributes = [attribute(ATTR_IFNAME, name), attribute(ATTR_IEEE, &table)];
        message(command, &attributes)
    }

    #[test]
    fn a_set_takes_its_own_notification_and_no_other() {
        let heard = |messages: &[&Vec<u8>]| {
            let messages: Vec<_> = messages.iter().copied().cloned().collect();
            let reply = Reply::among(&messages, IEEE_SET, b"eth0\0").unwrap();
            assert_eq!(value(&reply.attributes, ATTR_IEEE), Some(&[0][..]));
            reply.notified.map(|state| state.dscp[&26])
        };
        let reply = message(IEEE_SET, &[attribute(ATTR_IEEE, &[0])]);
        let [ours, rivals] = [3, 5].map(|priority| notification(IEEE_SET, b"eth0\0", priority));
        let elsewhere = notification(IEEE_SET, b"eth1\0", 6);
        let deletion = notification(IEEE_DELETE, b"eth0\0", 7);
        assert_eq!(
            heard(&[&rivals, &ours, &elsewhere, &reply, &rivals]),
            Some(3)
        );
        assert_eq!(heard(&[&elsewhere, &reply]), None);
        assert_eq!(heard(&[&rivals, &deletion, &reply]), None);
    }
}
