//! The replacement of each address and name. The key is random and is not kept.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::addresses::{self, Address};

/// Ranges whose prefix says what kind of address it is, with how many bits stay as they are.
const IPV4_RANGES: [(u128, u32, u32); 4] = [
    (0, 8, 32),
    (127 << 120, 8, 32),
    (0xa9fe << 112, 16, 16),
    (224 << 120, 3, 32),
];
const IPV6_RANGES: [(u128, u32, u32); 3] =
    [(0, 96, 96), (0xfe80 << 112, 64, 64), (0xff << 120, 8, 16)];
/// What EUI-64 and NVIDIA's GUIDs put between the halves of a MAC address.
const FILLERS: [[u8; 2]; 2] = [[0xff, 0xfe], [0x03, 0x00]];

type Mac = [u8; 6];

pub struct Identities {
    keep: bool,
    key: RandomState,
    /// Each with its place in their order, which the replacements keep.
    macs: BTreeMap<Mac, u32>,
    ips: HashMap<IpAddr, IpAddr>,
    /// In lower case, each with its replacement.
    names: BTreeMap<String, String>,
    /// Those that are replaced in any text, the longest first.
    words: Vec<(String, String)>,
}

impl Identities {
    pub fn new(keep: bool) -> Self {
        Self {
            keep,
            key: RandomState::new(),
            macs: BTreeMap::new(),
            ips: HashMap::new(),
            names: BTreeMap::new(),
            words: Vec::new(),
        }
    }

    pub fn are_kept(&self) -> bool {
        self.keep
    }

    /// Fixes the replacements, once every identity has been seen. A name that is a word of
    /// `vocabulary`, or could be part of a number, is replaced only where it stands as a name.
    pub fn settle(&mut self, vocabulary: &str) {
        (self.macs.values_mut().zip(1..)).for_each(|(place, number)| *place = number);
        self.ips.clear();
        for (name, new) in &self.names {
            let is_number = name.chars().all(|c| c.is_ascii_hexdigit() || c == '.');
            let is_word = |(at, _)| is_word_at(vocabulary, at, name);
            if name.len() > if is_number { 4 } else { 2 }
                && !vocabulary.match_indices(name).any(is_word)
            {
                // Device mapper doubles the hyphens in the name of a volume group.
                let spellings = [name.clone(), name.replace('-', "--")];
                self.words.extend(spellings.map(|name| (name, new.clone())));
            }
        }
        self.words
            .sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
        self.words.dedup();
    }

    /// The name of a host or a switch, with or without its domain.
    pub fn name(&mut self, kind: &str, name: &str) -> String {
        if self.keep || name.is_empty() {
            return name.into();
        }
        let name = name.to_ascii_lowercase();
        let mut label = |kind, name: &str| {
            let new = format!("{kind}-{:08x}", self.key.hash_one(name) as u32);
            self.names.entry(name.into()).or_insert(new).clone()
        };
        match name
            .split_once('.')
            .filter(|(host, domain)| !host.is_empty() && !domain.is_empty())
        {
            Some((host, domain)) => format!("{}.{}", label(kind, host), label("domain", domain)),
            None => label(kind, &name),
        }
    }

    /// Bytes of which only equality matters.
    pub fn opaque(&self, bytes: &[u8]) -> Vec<u8> {
        let byte = |at: usize| match self.keep {
            true => bytes[at],
            false => self.key.hash_one((bytes, at)) as u8,
        };
        (0..bytes.len()).map(byte).collect()
    }

    /// Locally administered, and with two random bytes so that captures of several hosts differ.
    pub fn mac(&mut self, mac: Mac) -> Mac {
        if self.keep || mac == [0; 6] || mac == [0xff; 6] {
            return mac;
        }
        let [_, a, b, c] = self.macs.entry(mac).or_default().to_be_bytes();
        let [x, y, ..] = self.key.hash_one("mac").to_be_bytes();
        [0x06, x, y, a, b, c]
    }

    /// A GUID that is made from a MAC address is made from its replacement.
    pub fn hardware(&mut self, bytes: &[u8]) -> Vec<u8> {
        match (bytes.try_into(), mac_in(bytes)) {
            (Ok(mac), _) => self.mac(mac).into(),
            (_, Some(mac)) => {
                let mac = self.mac(mac);
                [&mac[..3], &bytes[3..5], &mac[3..]].concat()
            }
            _ if bytes.iter().all(|&byte| byte == 0) => bytes.into(),
            _ => self.opaque(bytes),
        }
    }

    /// Two addresses share as long a prefix as they did, so subnets and routes hold.
    pub fn ip(&mut self, ip: IpAddr) -> IpAddr {
        if self.keep {
            return ip;
        }
        if let Some(&known) = self.ips.get(&ip) {
            return known;
        }
        let new = match ip {
            IpAddr::V4(ip) => self.ipv4(ip).into(),
            IpAddr::V6(ip) => self.ipv6(ip).into(),
        };
        self.ips.insert(ip, new);
        new
    }

    /// As [`Self::ip`], but a network's address stays one.
    pub fn network(&mut self, ip: IpAddr, prefix: u8) -> IpAddr {
        let masked = |ip| match ip {
            IpAddr::V4(ip) => {
                let host = u32::MAX.unbounded_shr(prefix.into());
                IpAddr::from(ip & !Ipv4Addr::from(host))
            }
            IpAddr::V6(ip) => (ip & !Ipv6Addr::from(u128::MAX.unbounded_shr(prefix.into()))).into(),
        };
        let new = self.ip(ip);
        if masked(ip) == ip { masked(new) } else { new }
    }

    fn ipv4(&self, ip: Ipv4Addr) -> Ipv4Addr {
        let bits = self.shuffle(u128::from(ip.to_bits()) << 96, 32, &IPV4_RANGES);
        Ipv4Addr::from_bits((bits >> 96) as u32)
    }

    fn ipv6(&mut self, ip: Ipv6Addr) -> Ipv6Addr {
        if let Some(ip) = ip.to_ipv4_mapped() {
            return self.ipv4(ip).to_ipv6_mapped();
        }
        // Those without an interface's part, which every host has.
        let is_fixed = ip.is_multicast() || ip.is_unicast_link_local() || ip.to_bits() >> 64 == 0;
        if is_fixed && ip.to_bits() as u64 <= 1 {
            return ip;
        }
        let mut new = self.shuffle(ip.to_bits(), 128, &IPV6_RANGES).to_be_bytes();
        let mut interface = ip.octets()[8..].to_vec();
        if interface[3..5] == FILLERS[0] {
            interface[0] ^= 2;
            new[8..].copy_from_slice(&self.hardware(&interface));
            new[8] ^= 2;
        }
        new.into()
    }

    /// Flips each of the first `width` bits or not, by the bits before it alone. No address enters
    /// or leaves one of the `ranges`, and the first bit that may flip does, so none stays itself.
    fn shuffle(&self, bits: u128, width: u32, ranges: &[(u128, u32, u32)]) -> u128 {
        let mut flips = 0;
        for at in 0..width {
            let is_fixed = |&(range, length, kept): &(u128, u32, u32)| {
                at < kept && (bits ^ range).leading_zeros() >= at.min(length)
            };
            let before = bits.unbounded_shr(128 - at);
            if !ranges.iter().any(is_fixed)
                && (flips == 0 || self.key.hash_one((width, at, before)) & 1 == 1)
            {
                flips |= 1 << (127 - at);
            }
        }
        bits ^ flips
    }

    /// Whether these bytes hold a MAC address that is replaced, and that could not be there by chance.
    pub fn is_any_in(&self, bytes: &[u8]) -> bool {
        let is_telling = |mac: &Mac| mac.iter().filter(|&&byte| byte != 0).count() > 3;
        let is_known = |mac: &Mac| self.macs.contains_key(mac) && is_telling(mac);
        !self.macs.is_empty()
            && (bytes.array_windows().any(is_known)
                || bytes
                    .windows(8)
                    .filter_map(mac_in)
                    .any(|mac| is_known(&mac)))
    }

    /// Replaces every address, and every name that is known.
    pub fn text(&mut self, text: &str) -> String {
        if self.keep {
            return text.into();
        }
        let (mut new, mut at) = (String::with_capacity(text.len()), 0);
        while let Some(next) = text[at..].chars().next() {
            if let Some((replacement, length)) = self.address_at(text, at) {
                new += &replacement;
                at += length;
            } else if let Some((name, replacement)) =
                (self.words.iter()).find(|(name, _)| is_word_at(text, at, name))
            {
                new += replacement;
                at += name.len();
            } else {
                new.push(next);
                at += next.len_utf8();
            }
        }
        new
    }

    fn address_at(&mut self, text: &str, at: usize) -> Option<(String, usize)> {
        const IPV6_IN_FULL: usize = 39;
        let (address, length) = addresses::at(text, at)?;
        let spell = |bytes: &[u8]| addresses::spell(bytes, &text[at..at + length]);
        let replacement = match address {
            Address::Ip(ip, prefix) => match self.network(ip, prefix.unwrap_or(u8::MAX)) {
                IpAddr::V6(ip) if length == IPV6_IN_FULL => spell(&ip.octets()),
                ip => ip.to_string(),
            },
            Address::Hardware(bytes) => spell(&self.hardware(&bytes)),
            Address::Digits(bytes) => {
                let mac = bytes[..].try_into().ok().or(mac_in(&bytes));
                mac.filter(|mac| self.macs.contains_key(mac))?;
                spell(&self.hardware(&bytes))
            }
        };
        Some((replacement, length))
    }
}

fn mac_in(guid: &[u8]) -> Option<Mac> {
    match *guid {
        [a, b, c, x, y, d, e, f] if FILLERS.contains(&[x, y]) => Some([a, b, c, d, e, f]),
        _ => None,
    }
}

fn is_word_at(text: &str, at: usize, word: &str) -> bool {
    let (text, end) = (text.as_bytes(), at + word.len());
    !text[..at].last().is_some_and(u8::is_ascii_alphanumeric)
        && (text.get(at..end)).is_some_and(|found| found.eq_ignore_ascii_case(word.as_bytes()))
        && !text.get(end).is_some_and(u8::is_ascii_alphanumeric)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn replaced(text: &str) -> String {
        let mut ids = Identities::new(false);
        ids.name("host", "Node-7.example.org");
        ids.name("host", "storage");
        ids.text(text);
        ids.settle("role = storage");
        ids.text(text)
    }

    #[test]
    fn each_spelling_of_an_address_gets_the_same_replacement() {
        let text = replaced(
            "0c:42:a1:d0:5e:1f 0C-42-A1-D0-5E-1F 0c42.a1d0.5e1f enx0c42a1d05e1f 0c42a1d05e1f \
             0c42:a103:00d0:5e1f fe80::e42:a1ff:fed0:5e1f 01-0c-42-a1-d0-5e-1f.link",
        );
        let words: Vec<_> = text.split(' ').collect();
        let mac = words[0].replace(':', "");
        assert!(mac.starts_with("06") && mac.ends_with("000001"), "{text}");
        for word in &words[1..5] {
            let digits = word.trim_start_matches("enx").replace(['-', '.'], "");
            assert_eq!(digits.to_lowercase(), mac);
        }
        assert_eq!(
            words[5].replace(':', ""),
            format!("{}0300000001", &mac[..6])
        );
        let link_local = hex::encode(words[6].parse::<Ipv6Addr>().unwrap().octets());
        assert_eq!(
            link_local,
            format!("fe8000000000000004{}fffe000001", &mac[2..6])
        );
        assert_eq!(words[7], format!("01-{}.link", words[0].replace(':', "-")));
    }

    #[test]
    fn a_gid_holds_its_address_and_a_subnet_its_hosts() {
        let text = replaced("10.1.2.3 0000:0000:0000:0000:0000:ffff:0a01:0203 10.1.2.0/24");
        let words: Vec<_> = text.split(' ').collect();
        let ip: Ipv4Addr = words[0].parse().unwrap();
        assert_ne!(words[0], "10.1.2.3");
        assert_eq!(words[1].parse(), Ok(ip.to_ipv6_mapped()));
        assert_eq!(
            words[2],
            format!("{}/24", ip & Ipv4Addr::new(255, 255, 255, 0))
        );
    }

    #[test]
    fn what_is_no_identity_stays() {
        let text = "0000:17:00.0 22.39.1002 2027-01-02T18:53:16Z cc.param.0.12 3:0:0:0 127.0.0.1 ::1 \
            0.0.0.0/0 00:00:00:00:00:00 role = \"storage\" node-70 é 7a1d6f0e-93b2-4c55-8e01-5d2f7c9ab310";
        assert_eq!(replaced(text), text);
        let names = replaced("NODE-7 node--7-root db.example.org").to_lowercase();
        assert!(
            !names.contains("node") && !names.contains("example"),
            "{names}"
        );
    }

    proptest! {
        #[test]
        fn addresses_share_as_long_a_prefix_as_before(a: u32, difference: u32, shift in 0..32u32) {
            let (ids, b) = (Identities::new(false), a ^ (difference >> shift));
            let [x, y] = [a, b].map(|ip| ids.ipv4(ip.into()));
            prop_assert_eq!((x.to_bits() ^ y.to_bits()).leading_zeros(), (a ^ b).leading_zeros());
            let kind = |ip: Ipv4Addr| (ip.is_loopback(), ip.is_multicast(), ip.is_link_local());
            prop_assert_eq!(kind(x), kind(a.into()));
        }
    }
}
