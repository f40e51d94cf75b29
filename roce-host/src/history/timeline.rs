//! The events of a stretch of time, and when counters were recorded.

use super::files::Name;
use super::format::Kind;
use super::reader::{Reader, of_kind, stretch_of};
use super::{Event, Stretch};
use crate::{Host, Result};

/// What a history holds, but for its counters.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Timeline {
    /// Oldest first.
    pub events: Vec<Event>,
    /// When counters were recorded, oldest first.
    pub recorded: Vec<Stretch>,
    /// What could not be read, in words.
    pub unread: Vec<String>,
}

impl Host {
    /// What a [`super::Recorder`] noted within `stretch`. A replayed host has nothing.
    pub fn timeline(&self, stretch: Stretch) -> Result<Timeline> {
        let (mut reader, mut recorded) = (Reader::default(), Vec::new());
        // An event can be older than its file, as a boot is.
        for name in Name::all(self)? {
            reader.read(self, name, stretch, |frames| {
                let readings = of_kind(frames, Kind::Reading).filter_map(stretch_of);
                recorded.extend(readings.filter(|reading| reading.overlaps(stretch)));
            });
        }
        reader.sort();
        Ok(Timeline {
            events: reader.events,
            recorded: Stretch::joined(recorded),
            unread: reader.unread,
        })
    }
}
