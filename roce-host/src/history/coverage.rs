//! How much of a stretch of time a history knows.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;

use super::past::Period;
use super::reader::Reader;
use super::{Event, Row, Stretch, Track};
use crate::counters::Doubt;
use crate::{Device, Scope};

/// How much longer than planned a reading may take to come, on a busy host.
const LEEWAY: Duration = Duration::from_secs(10);

/// What a [`super::Past`] rests on.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Coverage {
    /// The time that was asked for, as far as it has passed.
    pub asked: Stretch,
    /// From the first reading that counts to the last, if there is any.
    pub recorded: Option<Stretch>,
    /// What is not known of that time, oldest first.
    pub gaps: Vec<Gap>,
    /// When other settings came into force, or a link went down or came up.
    pub settings_changed: Vec<Timestamp>,
    /// What happened meanwhile.
    pub events: Vec<Event>,
    /// The files, or parts of them, that could not be read.
    pub unread: Vec<String>,
}

/// A time of which too little is known.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Gap {
    /// When.
    #[serde(flatten)]
    pub stretch: Stretch,
    /// Why.
    pub cause: GapCause,
    /// The devices that it concerns, or none if it concerns all.
    pub devices: Vec<String>,
}

/// Why there is a [`Gap`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum GapCause {
    /// No recorder ran, it could not write, or the record is damaged or has been removed.
    NotRecorded,
    /// The readings lie so far apart that a short fault would not show.
    HeldUp,
    /// The settings of that time are not known.
    NoSettings,
    /// The device was not there, or could not be read.
    Unread,
    /// The device's counters started afresh.
    Reset,
}

impl fmt::Display for GapCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotRecorded => "nothing was recorded",
            Self::HeldUp => "the readings were held up",
            Self::NoSettings => "the settings are not known",
            Self::Unread => "absent or unreadable",
            Self::Reset => "the counters were reset",
        })
    }
}

impl Gap {
    pub(crate) fn concerns(&self, device: &Device) -> bool {
        self.devices.is_empty() || self.devices.contains(&device.name)
    }
}

impl Row {
    /// Why none of its numbers can be trusted.
    pub(crate) fn flaw(&self) -> Option<GapCause> {
        if self.layout.unknown.values().any(|why| *why == Doubt::Reset) {
            return Some(GapCause::Reset);
        }
        (self.layout.keys.is_empty() || self.seconds == 0.0).then_some(GapCause::Unread)
    }
}

impl Coverage {
    pub(super) fn of(
        asked: Stretch,
        now: Timestamp,
        periods: &[Period],
        tracks: &[Track],
        reader: Reader,
    ) -> Self {
        let mut gaps: BTreeMap<_, Vec<String>> = BTreeMap::new();
        let mut add = |cause, device: Option<&Device>, stretches| {
            for stretch in Stretch::joined(stretches) {
                let names = gaps.entry((stretch, cause)).or_default();
                names.extend(device.map(|device| device.name.clone()));
            }
        };
        let those = |holds: &dyn Fn(usize, &Period) -> bool| -> Vec<Stretch> {
            let chosen = (periods.iter().enumerate()).filter(|(place, it)| holds(*place, it));
            chosen.map(|(_, period)| period.stretch).collect()
        };
        let recorded = Stretch::joined(those(&|_, _| true));
        add(
            GapCause::NotRecorded,
            None,
            holes(asked, now, periods, &recorded),
        );
        let is_late = |_, it: &Period| it.stretch.length() > 2 * it.planned + LEEWAY;
        add(GapCause::HeldUp, None, those(&is_late));
        add(
            GapCause::NoSettings,
            None,
            those(&|_, it| it.settings.is_none()),
        );
        for track in tracks {
            let mut flaws = vec![Some(GapCause::Unread); periods.len()];
            (track.rows.iter()).for_each(|row| flaws[row.period] = row.flaw());
            for cause in [GapCause::Unread, GapCause::Reset] {
                let flawed = those(&|place, _| flaws[place] == Some(cause));
                add(cause, Some(track.device()), flawed);
            }
        }
        let gap = |((stretch, cause), devices)| Gap {
            stretch,
            cause,
            devices,
        };
        Self {
            asked,
            recorded: recorded.into_iter().reduce(Stretch::around),
            gaps: gaps.into_iter().map(gap).collect(),
            settings_changed: settings_changed(periods, tracks),
            events: reader.events,
            unread: reader.unread,
        }
    }
}

/// The parts of `asked` that have no reading, but for the one that is still to come.
fn holes(asked: Stretch, now: Timestamp, periods: &[Period], recorded: &[Stretch]) -> Vec<Stretch> {
    let (mut holes, mut from) = (Vec::new(), asked.from);
    for stretch in recorded {
        let to = stretch.from;
        holes.extend((from < to).then_some(Stretch { from, to }));
        from = stretch.to;
    }
    let waited = Stretch { from, to: now }.length();
    let is_coming = (periods.last()).is_some_and(|last| waited <= last.planned + LEEWAY);
    if periods.is_empty() || (from < asked.to && !is_coming) {
        holes.push(Stretch { from, ..asked });
    }
    holes
}

fn settings_changed(periods: &[Period], tracks: &[Track]) -> Vec<Timestamp> {
    let ports = tracks.iter().map(Track::device);
    let ports: Vec<_> = ports.filter(|it| it.scope == Scope::Port).collect();
    let mut known = periods.iter().filter(|period| period.settings.is_some());
    let Some(mut last) = known.next() else {
        return Vec::new();
    };
    let mut times = Vec::new();
    for period in known {
        let (old, new) = (last.settings.as_ref(), period.settings.as_ref());
        let differs = |port: &&Device| last.settings_of(port) != period.settings_of(port);
        if old.map(Arc::as_ptr) != new.map(Arc::as_ptr) && ports.iter().any(differs) {
            times.push(period.stretch.from);
        }
        last = period;
    }
    times
}
