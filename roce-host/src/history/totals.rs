//! What moved in many periods together.

use std::sync::Arc;

use super::{Layout, Past, Row};
use crate::counters::{Doubt, Interval, Moved};

/// The sum of rows that have one layout.
#[derive(Clone)]
pub(crate) struct Sum {
    layout: Arc<Layout>,
    seconds: f64,
    rises: Vec<u64>,
}

impl Sum {
    pub fn of(row: &Row) -> Self {
        let mut sum = Self {
            layout: row.layout.clone(),
            seconds: 0.0,
            rises: vec![0; row.layout.keys.len()],
        };
        sum.add(row);
        sum
    }

    pub fn add(&mut self, row: &Row) {
        self.seconds += row.seconds;
        for &(place, rise) in &row.rises {
            let total = &mut self.rises[usize::from(place)];
            *total = total.saturating_add(rise);
        }
    }

    pub fn moved(&self) -> Moved {
        let (layout, rises) = (&self.layout, self.rises.iter().copied());
        let unknown = layout.unknown.iter();
        Moved {
            device: layout.device.clone(),
            seconds: self.seconds,
            moved: layout.keys.iter().cloned().zip(rises).collect(),
            unknown: unknown
                .map(|(key, why)| (key.clone(), why.word()))
                .collect(),
            unreadable: layout.unreadable.clone(),
        }
    }
}

impl Past {
    /// What moved in all the time that is known. A device's `seconds` leave out its gaps.
    pub fn moved(&self) -> Interval {
        let mut devices = Vec::new();
        for track in &self.tracks {
            let mut sums: Vec<Sum> = Vec::new();
            for row in track.rows.iter().filter(|row| row.flaw().is_none()) {
                match (sums.iter_mut()).rfind(|sum| Arc::ptr_eq(&sum.layout, &row.layout)) {
                    Some(sum) => sum.add(row),
                    None => sums.push(Sum::of(row)),
                }
            }
            devices.push(Moved {
                device: track.device().clone(),
                ..sums
                    .iter()
                    .map(Sum::moved)
                    .reduce(followed_by)
                    .unwrap_or_default()
            });
        }
        let seconds = devices.iter().map(|it| it.seconds).fold(0.0, f64::max);
        Interval { seconds, devices }
    }
}

/// As between two readings, a counter that was not there all the time has no figure.
fn followed_by(mut first: Moved, second: Moved) -> Moved {
    let only = |of: &Moved, other: &Moved, why: Doubt| -> Vec<_> {
        let keys = of.moved.keys().filter(|key| other.get(key).is_none());
        keys.map(|key| (key.clone(), why.word())).collect()
    };
    let doubts = [
        only(&first, &second, Doubt::Vanished),
        only(&second, &first, Doubt::Appeared),
    ];
    first.add(&second);
    first.seconds += second.seconds;
    first.unknown.extend(doubts.concat());
    (first.moved).retain(|key, _| !first.unknown.contains_key(key));
    first.unreadable.sort();
    first.unreadable.dedup();
    first
}
