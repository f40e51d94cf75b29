//! A host in a temporary directory, and the few messages that the tests send to it.
#![allow(dead_code, reason = "each test file uses its own part")]

use std::ops::Deref;
use std::path::Path;

use roce_sim::Host;
use roce_sim::firmware::Settings;
use tempfile::TempDir;

pub const PCI: &str = "0000:17:00.0";
pub const NETDEV: &str = "ens1np0";

pub const IEEE_SET: u8 = 20;
pub const IEEE_DEL: u8 = 27;
pub const PFC: u16 = 2;
pub const APP_TABLE: u16 = 3;

pub struct Fixture {
    pub dir: TempDir,
    host: Host,
}

impl Deref for Fixture {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

pub fn host(layout: &str) -> Fixture {
    let dir = TempDir::new().unwrap();
    let host = Host::create(dir.path(), &layout.parse().unwrap()).unwrap();
    Fixture { dir, host }
}

pub fn attribute(kind: u16, payload: &[u8]) -> Vec<u8> {
    let length = 4 + payload.len() as u16;
    let mut bytes = [&length.to_ne_bytes(), &kind.to_ne_bytes(), payload].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

pub fn find(mut attributes: &[u8], kind: u16) -> Option<&[u8]> {
    while let Some(&[a, b, c, d]) = attributes.first_chunk() {
        let length = usize::from(u16::from_ne_bytes([a, b]));
        if u16::from_ne_bytes([c, d]) == kind {
            return Some(&attributes[4..length]);
        }
        attributes = &attributes[length.next_multiple_of(4)..];
    }
    None
}

pub fn word(bytes: &[u8]) -> u32 {
    u32::from_ne_bytes(*bytes.first_chunk().unwrap())
}

impl Fixture {
    /// The body of the reply, or the errno of a failed ACK.
    pub fn request(&self, kind: u16, body: &[u8]) -> Result<Vec<u8>, i32> {
        let mut request = (16 + body.len() as u32).to_ne_bytes().to_vec();
        request.extend([kind, 5, 0, 0, 0, 0].map(u16::to_ne_bytes).as_flattened());
        request.extend(body);
        let replies = self.netlink(&request).unwrap();
        // A notification may come first.
        let (mut reply, mut ack) = (&[][..], &replies[..]);
        while (word(ack) as usize) < ack.len() {
            (reply, ack) = ack.split_at(word(ack) as usize);
        }
        assert_eq!(ack[4..6], 2u16.to_ne_bytes());
        match word(&ack[16..]) as i32 {
            0 => Ok(reply.get(16..).unwrap_or_default().to_vec()),
            error => Err(-error),
        }
    }

    /// The attributes of the reply.
    pub fn dcb(&self, netdev: &str, command: u8, attributes: &[u8]) -> Result<Vec<u8>, i32> {
        let name = attribute(1, format!("{netdev}\0").as_bytes());
        let reply = self.request(78, &[&[0, command, 0, 0], &name[..], attributes].concat())?;
        Ok(reply[4..].to_vec())
    }

    /// The errno in the reply's status byte.
    pub fn change(&self, command: u8, kind: u16, object: &[u8]) -> i32 {
        let reply = self.dcb(NETDEV, command, &attribute(13, &attribute(kind, object)));
        find(&reply.unwrap(), 13).unwrap()[0].wrapping_neg().into()
    }

    pub fn object(&self, kind: u16) -> Option<Vec<u8>> {
        let reply = self.dcb(NETDEV, 21, &[]).unwrap();
        find(find(&reply, 13).unwrap(), kind).map(<[u8]>::to_vec)
    }

    pub fn set_pfc(&self, mask: u8) -> i32 {
        let mut pfc = [0; 136];
        pfc[1] = mask;
        self.change(IEEE_SET, PFC, &pfc)
    }

    pub fn app(&self, command: u8, dscp: u16, priority: u8) -> i32 {
        let [a, b] = dscp.to_ne_bytes();
        self.change(command, APP_TABLE, &attribute(1, &[5, priority, a, b]))
    }

    pub fn set_mtu(&self, netdev: &str, mtu: u32) -> Result<(), i32> {
        let ifindex = self
            .cat(&format!("/sys/class/net/{netdev}/ifindex"))
            .parse()
            .unwrap();
        let header = [0u32, ifindex, 0, 0].map(u32::to_ne_bytes).concat();
        self.request(19, &[header, attribute(4, &mtu.to_ne_bytes())].concat())
            .map(drop)
    }

    pub fn cat(&self, path: &str) -> String {
        let bytes = self
            .read(Path::new(path))
            .unwrap_or_else(|error| panic!("{path}: {error}"));
        String::from_utf8(bytes).unwrap().trim_end().to_owned()
    }

    pub fn echo(&self, path: &str, text: &str) -> Result<(), i32> {
        self.write(Path::new(path), text.as_bytes())
            .map_err(|error| error.raw_os_error().unwrap())
    }

    pub fn ls(&self, path: &str) -> Vec<String> {
        self.list(Path::new(path)).unwrap()
    }

    /// What firmware holds for the first port.
    pub fn port(&self) -> Settings {
        self.state().unwrap().settings.cards[PCI].ports[0].clone()
    }
}
