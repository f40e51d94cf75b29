//! Finds addresses in text, in each way that Linux, its tools and people spell them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

const LONGEST_IP: usize = 45;

pub enum Address {
    /// With the length of its prefix, if one follows.
    Ip(IpAddr, Option<u8>),
    /// A MAC address, a GUID or an InfiniBand address.
    Hardware(Vec<u8>),
    /// As many digits as a MAC address or a GUID has, which may be any other number.
    Digits(Vec<u8>),
}

/// The address that starts at `at`, and the length of its text.
pub fn at(text: &str, at: usize) -> Option<(Address, usize)> {
    let (before, rest) = (text[..at].bytes().next_back(), &text[at..]);
    if !rest.starts_with(|c: char| c.is_ascii_hexdigit() || c == ':') {
        return None;
    }
    let follows = |kind: fn(&u8) -> bool| before.as_ref().is_some_and(kind);
    let with_prefix = |(ip, length): (IpAddr, usize)| {
        let prefix = rest[length..].strip_prefix('/');
        let prefix = prefix.and_then(|it| run(it, 4, |c| c.is_ascii_digit()).parse().ok());
        (Address::Ip(ip, prefix), length)
    };
    let is_apart = !follows(u8::is_ascii_hexdigit);
    (is_apart.then(|| ipv6(rest).map(with_prefix)).flatten())
        .or_else(|| grouped(rest, 2, ':', 6))
        .or_else(|| grouped(rest, 2, '-', 6))
        .or_else(|| grouped(rest, 4, ':', 4))
        .or_else(|| grouped(rest, 4, '.', 3))
        .or_else(|| {
            ipv4(rest)
                .filter(|_| !follows(u8::is_ascii_digit))
                .map(with_prefix)
        })
        .or_else(|| digits(rest, before).filter(|_| is_apart))
}

fn run(text: &str, longest: usize, is_part: impl Fn(u8) -> bool) -> &str {
    &text[..text
        .bytes()
        .take(longest)
        .take_while(|&c| is_part(c))
        .count()]
}

fn ipv6(text: &str) -> Option<(IpAddr, usize)> {
    let run = run(text, LONGEST_IP, |c| {
        c.is_ascii_hexdigit() || b":.".contains(&c)
    });
    let parse = |text: &str| Some((text.parse::<Ipv6Addr>().ok()?.into(), text.len()));
    // What follows it may be a full stop, a file's ending or a port.
    let without = |mark| run.rsplit_once(mark).and_then(|(head, _)| parse(head));
    run.contains(':')
        .then(|| parse(run).or_else(|| without('.')).or_else(|| without(':')))?
}

fn ipv4(text: &str) -> Option<(IpAddr, usize)> {
    let run = run(text, 16, |c| c.is_ascii_digit() || c == b'.');
    let end = run
        .match_indices('.')
        .nth(3)
        .map_or(run.len(), |(at, _)| at);
    Some((run[..end].parse::<Ipv4Addr>().ok()?.into(), end))
}

/// At least `fewest` groups of so many digits.
fn grouped(text: &str, width: usize, mark: char, fewest: usize) -> Option<(Address, usize)> {
    let (mut groups, mut rest) = (0, Some(text));
    while let Some(group) =
        rest.filter(|it| run(it, width + 1, |c| c.is_ascii_hexdigit()).len() == width)
    {
        (groups, rest) = (groups + 1, group[width..].strip_prefix(mark));
    }
    // A MAC address can follow a number, as in `10-0c-42-a1-00-00-01.link`, and is found next.
    if groups < fewest || (width, groups) == (2, 7) {
        return None;
    }
    let length = groups * (width + 1) - 1;
    let bytes = hex::decode(text[..length].replace(mark, "")).ok()?;
    Some((Address::Hardware(bytes), length))
}

/// udev puts an `x` before the address in a name, as in `enx0c42a1000001`.
fn digits(text: &str, before: Option<u8>) -> Option<(Address, usize)> {
    let run = run(text, 17, |c| c.is_ascii_hexdigit());
    let bytes = hex::decode(Some(run).filter(|run| [12, 16].contains(&run.len()))?).ok()?;
    let kind = match before {
        Some(b'x') => Address::Hardware,
        _ => Address::Digits,
    };
    Some((kind(bytes), run.len()))
}

/// Puts other bytes in the place of the digits of `like`, and keeps its marks and its case.
pub fn spell(bytes: &[u8], like: &str) -> String {
    let digits = match like.contains(|c: char| c.is_ascii_uppercase()) {
        true => hex::encode_upper(bytes),
        false => hex::encode(bytes),
    };
    let mut digits = digits.chars();
    let next = |c: char| {
        if c.is_ascii_hexdigit() {
            digits.next()
        } else {
            Some(c)
        }
    };
    like.chars().filter_map(next).collect()
}
