//! Takes what is sound from one file, and says what is not.

use std::io::ErrorKind;

use serde::de::DeserializeOwned;

use super::files::{Name, failure};
use super::format::{self, Found, Kind};
use super::{Event, Stretch};
use crate::Host;

/// What a reader of any file collects.
#[derive(Default)]
pub struct Reader {
    pub events: Vec<Event>,
    /// What could not be read, in words.
    pub unread: Vec<String>,
}

impl Reader {
    /// Keeps the file's events within `stretch`, and gives its frames to `take`.
    pub fn read(&mut self, host: &Host, name: Name, stretch: Stretch, take: impl FnOnce(&[Found])) {
        let path = name.path(host);
        let bytes = match host.machine().read(&path) {
            Ok(bytes) => bytes,
            // The recorder has just removed it.
            Err(error) if error.kind() == ErrorKind::NotFound => return,
            Err(error) => {
                return self
                    .unread
                    .push(failure("reading", &path)(error).to_string());
            }
        };
        let (frames, damaged) = format::scan(&bytes);
        let mut foreign = frames.iter().filter(|it| it.kind.is_none()).count();
        for frame in of_kind(&frames, Kind::Event) {
            match json::<Event>(frame) {
                Some(event) if stretch.contains(event.time) => self.events.push(event),
                Some(_) => {}
                None => foreign += 1,
            }
        }
        let path = path.display();
        if damaged > 0 {
            (self.unread).push(format!("{path}: {damaged} damaged bytes were passed over"));
        }
        if foreign > 0 {
            self.unread.push(format!(
                "{path}: {foreign} records are from a later release; this one reads format {}",
                format::VERSION
            ));
        }
        take(&frames);
    }

    /// A write that failed halfway is repeated, so an event can be there twice.
    pub fn sort(&mut self) {
        self.events.sort_by_key(|event| event.time);
        let mut kept: Vec<Event> = Vec::new();
        for event in self.events.drain(..) {
            let mut alike = kept.iter().rev().take_while(|it| it.time == event.time);
            if alike.all(|it| *it != event) {
                kept.push(event);
            }
        }
        self.events = kept;
    }
}

pub fn of_kind<'a>(frames: &'a [Found<'a>], kind: Kind) -> impl Iterator<Item = &'a Found<'a>> {
    frames.iter().filter(move |frame| frame.kind == Some(kind))
}

pub fn json<T: DeserializeOwned>(frame: &Found) -> Option<T> {
    serde_json::from_slice(frame.content).ok()
}

/// The time of a reading, without the work of unpacking it.
pub fn stretch_of(reading: &Found) -> Option<Stretch> {
    (postcard::from_bytes::<format::Times>(reading.content).ok())?.stretch()
}
