//! Single values, in every spelling that the switches use.

use crate::error::{Invalid, Parsed};
use crate::{Mode, Schedule, Set8, Trust, range};

pub fn boolean(text: &str) -> Parsed<bool> {
    match text.to_ascii_lowercase().as_str() {
        "on" | "enable" | "enabled" | "yes" | "true" | "active" => Ok(true),
        "off" | "disable" | "disabled" | "no" | "false" | "inactive" => Ok(false),
        _ => Err(Invalid::new("expected enabled or disabled")),
    }
}

fn bounded(text: &str, min: u32, max: u32) -> Parsed<u32> {
    let number = text
        .trim()
        .parse()
        .ok()
        .filter(|number| (min..=max).contains(number));
    number.ok_or_else(|| Invalid::new(format!("expected a number from {min} to {max}")))
}

pub fn up_to(text: &str, max: u8) -> Parsed<u8> {
    bounded(text, 0, max.into()).map(|number| number as u8)
}

pub fn priority(text: &str) -> Parsed<u8> {
    up_to(text, 7)
}

pub fn dscp(text: &str) -> Parsed<u8> {
    up_to(text, 63)
}

pub fn mtu(text: &str) -> Parsed<u32> {
    bounded(text, 68, 65535)
}

pub fn metres(text: &str) -> Parsed<u32> {
    bounded(text.trim_end_matches(['m', 'M']), 0, 1_000_000)
}

pub fn set8(text: &str) -> Parsed<Set8> {
    Ok(range::numbers(text, 7)?.into_iter().collect())
}

pub fn mode(text: &str) -> Parsed<Mode> {
    let mode = Mode::ALL
        .into_iter()
        .find(|mode| mode.name().eq_ignore_ascii_case(text));
    mode.ok_or_else(|| {
        Invalid::new(format!(
            "expected one of {}",
            Mode::ALL.map(Mode::name).join(", ")
        ))
    })
}

pub fn trust(text: &str) -> Parsed<Trust> {
    let mut trust = Trust::default();
    for word in text.to_ascii_lowercase().split(',') {
        match word.trim() {
            "pcp" | "l2" => trust.pcp = true,
            "dscp" | "l3" => trust.dscp = true,
            "both" => {
                trust = Trust {
                    pcp: true,
                    dscp: true,
                }
            }
            "port" => {}
            _ => return Err(Invalid::new("expected pcp, dscp, l2, l3, both or port")),
        }
    }
    Ok(trust)
}

/// `DWRR-50%`, `strict-priority` or `strict priority`.
pub fn schedule(text: &str) -> Parsed<Schedule> {
    if text.to_ascii_lowercase().starts_with("strict") {
        return Ok(Schedule::Strict);
    }
    up_to(text.trim_matches(|c: char| !c.is_ascii_digit()), 100).map(Schedule::Weight)
}

/// The queues that mark ECN, given the queues with congestion control and its mode, `ECN` or `RED`.
pub fn marking(classes: Set8, mode: Option<&str>) -> Set8 {
    let marks = mode.is_none_or(|mode| mode.to_ascii_lowercase().contains("ecn"));
    if marks { classes } else { Set8::default() }
}
