//! What is stored, byte for byte. docs/history.md describes it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Stretch;
use crate::counters::Doubt;
use crate::{Device, Record};

pub const VERSION: u8 = 1;
/// No UTF-8 holds its first byte, so a search seldom stops in vain.
const MAGIC: [u8; 3] = [0xfe, b'r', b'h'];
/// The magic, the version, the kind and the length.
const HEAD: usize = 9;
const CHECKSUM: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Layout = 1,
    Settings = 2,
    Reading = 3,
    Event = 4,
}

/// A frame's checksum, by which a reading names its layouts and its settings.
pub type Id = [u8; CHECKSUM];

/// What the numbers of one device in a reading stand for.
#[derive(Debug, Serialize, Deserialize)]
pub struct Layout {
    pub device: Device,
    /// The counters whose rise is known.
    pub keys: Vec<String>,
    pub unknown: BTreeMap<String, Doubt>,
    pub unreadable: Vec<String>,
}

/// One device's settings, and a port's facts.
#[derive(Debug, Serialize, Deserialize)]
pub struct Settings {
    pub record: Record,
    pub link_up: Option<bool>,
    pub speed_mbps: Option<u32>,
    pub virtual_functions: usize,
    /// In the host's own, the rails that were gone, down or slow.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outages: Vec<crate::health::Finding>,
}

/// What moved since the reading before.
#[derive(Serialize, Deserialize)]
pub struct Reading {
    pub times: Times,
    /// Those in force when it began.
    pub settings: Vec<Id>,
    pub devices: Vec<Rises>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Times {
    pub from_ms: i64,
    pub to_ms: i64,
    /// How long it was meant to last at most.
    pub period_ms: u32,
}

#[derive(Serialize, Deserialize)]
pub struct Rises {
    pub layout: Id,
    /// By the steady clock.
    pub milliseconds: u32,
    /// Each counter that rose, by its place in the layout's keys.
    pub rises: Vec<(u16, u64)>,
}

impl Times {
    pub fn stretch(self) -> Option<Stretch> {
        let time = |ms| Timestamp::from_millisecond(ms).ok();
        Some(Stretch {
            from: time(self.from_ms)?,
            to: time(self.to_ms)?,
        })
    }
}

/// A record as it is written.
#[derive(PartialEq)]
pub struct Frame(Box<[u8]>);

impl Frame {
    pub fn json(kind: Kind, content: &impl Serialize) -> Self {
        let json = serde_json::to_vec(content).expect("every key is a string");
        Self::new(kind, &json)
    }

    pub fn reading(reading: &Reading) -> Self {
        let packed = postcard::to_allocvec(reading).expect("every list has a length");
        Self::new(Kind::Reading, &packed)
    }

    fn new(kind: Kind, content: &[u8]) -> Self {
        let length = (content.len() as u32).to_le_bytes();
        let mut bytes = [
            &MAGIC[..],
            &[VERSION, kind as u8],
            &length,
            content,
            &[0; CHECKSUM],
        ]
        .concat();
        let (checked, checksum) = bytes.split_at_mut(HEAD + content.len());
        checksum.copy_from_slice(&crc32fast::hash(checked).to_le_bytes());
        Self(bytes.into())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn id(&self) -> Id {
        *self.0.last_chunk().expect("a frame ends in its checksum")
    }
}

/// A frame whose checksum holds.
pub struct Found<'a> {
    /// `None` if a later release wrote it.
    pub kind: Option<Kind>,
    pub content: &'a [u8],
    pub id: Id,
}

/// The sound frames of a file, and how many bytes were damaged. A frame that is cut short by the
/// end of the file is no damage, since it may be in the middle of being written.
pub fn scan(mut bytes: &[u8]) -> (Vec<Found<'_>>, usize) {
    let (mut frames, mut damaged) = (Vec::new(), 0);
    let mut skipped: &[u8] = &[];
    while !bytes.is_empty() {
        if let Some((frame, rest)) = split(bytes) {
            damaged += skipped.len().saturating_sub(bytes.len());
            frames.push(frame);
            (bytes, skipped) = (rest, &[]);
        } else {
            if skipped.is_empty() {
                skipped = bytes;
            }
            bytes = &bytes[1..];
        }
    }
    let is_begun = skipped.iter().zip(&MAGIC).all(|(a, b)| a == b);
    if !is_begun || size(skipped).is_some_and(|size| size <= skipped.len()) {
        damaged += skipped.len();
    }
    (frames, damaged)
}

fn size(bytes: &[u8]) -> Option<usize> {
    let head: &[u8; HEAD] = bytes.first_chunk()?;
    let length = u32::from_le_bytes(*head.last_chunk()?) as usize;
    (length.checked_add(HEAD + CHECKSUM)).filter(|_| head.starts_with(&MAGIC))
}

fn split(bytes: &[u8]) -> Option<(Found<'_>, &[u8])> {
    let (frame, rest) = bytes.split_at_checked(size(bytes)?)?;
    let (checked, &id) = frame.split_last_chunk()?;
    let kinds = [Kind::Layout, Kind::Settings, Kind::Reading, Kind::Event];
    let is_ours = |kind: &Kind| checked[MAGIC.len()..].starts_with(&[VERSION, *kind as u8]);
    let found = Found {
        kind: kinds.into_iter().find(is_ours),
        content: &checked[HEAD..],
        id,
    };
    (crc32fast::hash(checked).to_le_bytes() == id).then_some((found, rest))
}
