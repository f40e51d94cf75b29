//! When to read the counters, and what to write of them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};

use super::files::{LONGEST_FILE, Writer};
use super::format::{Frame, Kind, Layout, Reading, Rises, Times};
use super::news::News;
use super::{Happening, Moment, Policy, Sighting, Stretch};
use crate::counters::{Counters, Doubt, Interval, Moved};
use crate::{Error, Host, Result, Selection};

/// New settings end a reading early, but none is shorter than this for their sake.
const SHORTEST_READING: Duration = Duration::from_secs(5);
/// Two clocks that part by more than this between two readings: one has been set.
const LARGEST_SLEW: SignedDuration = SignedDuration::from_secs(2);
/// A clock may be wrong after a boot or after it was set, so for this long no file is too old.
const DISTRUST: Duration = Duration::from_secs(3600);

/// Writes a host's history, and logs pause storms as they begin and end.
///
/// It takes none of the locks of a change and opens no register, so it can have a thread of its own.
pub struct Recorder {
    policy: Policy,
    writer: Option<Writer>,
    news: News,
    last: Option<Last>,
    /// The settings of the last sighting.
    settings: Arc<[Frame]>,
    read_at: Instant,
    /// When there is something to do that needs no reading.
    write_at: Option<Instant>,
    trust_clock_at: Instant,
    /// Why the last reading, or the last write, failed.
    failures: [Option<String>; 2],
}

/// The last reading, and the settings that were in force then.
struct Last {
    time: Moment,
    counters: Counters,
    settings: Arc<[Frame]>,
}

impl Recorder {
    /// Its first step is due at `now`.
    pub fn new(mut policy: Policy, now: Moment) -> Self {
        policy.period = (policy.period).clamp(*Policy::PERIODS.start(), *Policy::PERIODS.end());
        let mut news = News::default();
        news.add(Happening::Started, now.wall, None);
        Self {
            policy,
            writer: None,
            news,
            last: None,
            settings: Arc::default(),
            read_at: now.steady,
            write_at: None,
            trust_clock_at: now.steady + DISTRUST,
            failures: Default::default(),
        }
    }

    /// When the next step is due.
    pub fn due(&self) -> Instant {
        self.write_at.unwrap_or(self.read_at).min(self.read_at)
    }

    /// Takes note of settings, links and drift, with no I/O.
    pub fn notice(&mut self, sighting: Sighting, now: Moment) {
        self.news.of_links(sighting.links, now.wall);
        if let Some(drift) = sighting.drift {
            self.news.of_drift(drift, now.wall);
        }
        if self.settings != sighting.settings {
            self.settings = sighting.settings;
            if let Some(last) = &self.last {
                self.read_at = self.read_at.min(last.time.steady + SHORTEST_READING);
            }
        }
        self.write_at.get_or_insert(now.steady);
    }

    /// Does what is due at `now`. A failure is returned again until a later reading or write has
    /// succeeded. Storms are still logged while nothing can be written.
    pub fn step(&mut self, host: &Host, now: Moment) -> Result<()> {
        if self.write_at.take().is_some() {
            self.news.of_changes(host);
        }
        let mut entry = None;
        if self.read_at <= now.steady {
            let read = self.read(host, now).map(|read| entry = read);
            self.failures[0] = read.err().map(|error| error.to_string());
        }
        if entry.is_some() || !self.news.waiting.is_empty() {
            let written = self.write(host, entry, now);
            self.failures[1] = written.err().map(|error| error.to_string());
        }
        let failure = self.failures.iter().flatten().next();
        failure.map_or(Ok(()), |why| Err(Error::io(why.clone())))
    }

    /// Takes a last reading, so that the gap begins only now.
    pub fn finish(mut self, host: &Host, now: Moment) -> Result<()> {
        let is_worth = |last: &Last| last.time.steady + *Policy::PERIODS.start() <= now.steady;
        if self.last.as_ref().is_some_and(is_worth) {
            self.read_at = now.steady;
        }
        let stepped = self.step(host, now);
        self.news.add(Happening::Stopped, now.wall, None);
        stepped.and(self.write(host, None, now))
    }

    fn read(&mut self, host: &Host, now: Moment) -> Result<Option<Entry>> {
        self.read_at = now.steady + self.policy.period;
        let began = host.machine().now("host");
        let devices = host.topology()?.select(&Selection::all())?;
        let mut counters = host.meter_of(devices).without_algorithms().read()?;
        // Each device keeps its own delay, on a clock that goes on from the last reading.
        let passed = |last: &Last| now.steady.saturating_duration_since(last.time.steady);
        let base = Timestamp::UNIX_EPOCH + self.last.as_ref().map_or(Duration::ZERO, passed);
        let longest = host.machine().now("host").duration_since(began).abs();
        let delay = |taken: Timestamp| taken.duration_since(began).abs().min(longest);
        let delays: Vec<_> = counters.devices.iter().map(|it| delay(it.taken)).collect();
        let date = |counters: &mut Counters, base: Timestamp| {
            for (totals, delay) in counters.devices.iter_mut().zip(&delays) {
                totals.taken = base + *delay;
            }
        };
        date(&mut counters, base);
        let entry = (self.last.take()).and_then(|last| self.compare(last, &counters, now));
        date(&mut counters, Timestamp::UNIX_EPOCH);
        self.last = Some(Last {
            time: now,
            counters,
            settings: self.settings.clone(),
        });
        Ok(entry)
    }

    fn compare(&mut self, last: Last, counters: &Counters, now: Moment) -> Option<Entry> {
        let passed = now.steady.saturating_duration_since(last.time.steady);
        let mut from = last.time.wall;
        let set_by = now.wall.duration_since(from + passed);
        if set_by.abs() > LARGEST_SLEW {
            let seconds = set_by.as_secs_f64().round() as i64;
            (self.news).add(Happening::ClockSet { seconds }, now.wall, None);
            self.trust_clock_at = now.steady + DISTRUST;
            from = now.wall - passed;
        }
        self.news.of_ports(&last.counters, counters, now.wall);
        let interval = Interval::between(&last.counters, counters).ok()?;
        drop(last.counters);
        self.news.of_counters(&interval, now.wall);
        let (layouts, devices) = interval.devices.into_iter().map(pack).unzip();
        let reading = Reading {
            times: Times {
                from_ms: from.as_millisecond(),
                to_ms: now.wall.as_millisecond(),
                period_ms: self.policy.period.as_millis() as u32,
            },
            settings: last.settings.iter().map(Frame::id).collect(),
            devices,
        };
        (passed < LONGEST_FILE / 2).then(|| Entry {
            stretch: Stretch { from, to: now.wall },
            reading: Frame::reading(&reading),
            layouts,
            settings: last.settings,
        })
    }

    fn write(&mut self, host: &Host, entry: Option<Entry>, now: Moment) -> Result<()> {
        let writer = match &mut self.writer {
            Some(writer) => writer,
            none => {
                let writer = none.insert(Writer::open(host)?);
                let uptime = Duration::from_millis(host.machine().uptime_ms().unwrap_or(0));
                let booted = now.wall.checked_sub(uptime).unwrap_or(now.wall);
                if writer.last_start().is_some_and(|last| last < booted) {
                    self.news.add(Happening::Booted, booted, None);
                }
                writer
            }
        };
        let events = self.news.waiting.iter();
        let mut frames: Vec<_> = events.map(|it| Frame::json(Kind::Event, it)).collect();
        let (from, to) = (now.wall, now.wall);
        let (mut stretch, mut named) = (Stretch { from, to }, Vec::new());
        let kept;
        if let Some(entry) = entry {
            frames.push(entry.reading);
            (stretch, kept) = (entry.stretch, (entry.layouts, entry.settings));
            named.extend(kept.0.iter().chain(&*kept.1));
        }
        let written = writer.write(host, &self.policy, stretch, &named, &frames);
        if written.is_ok() {
            self.news.waiting = Default::default();
        }
        // Also after a failure, since it may make the room that was lacking.
        match now.wall.checked_sub(self.policy.max_age) {
            Ok(oldest) if self.trust_clock_at <= now.steady => {
                written.and(writer.expire(host, oldest))
            }
            _ => written,
        }
    }
}

/// A reading, with the frames that it names.
struct Entry {
    stretch: Stretch,
    reading: Frame,
    layouts: Vec<Frame>,
    settings: Arc<[Frame]>,
}

fn pack(moved: Moved) -> (Frame, Rises) {
    let risen = (0..).zip(moved.moved.values().copied());
    let rises = risen.filter(|&(_, rise)| rise > 0).collect();
    let mut layout = Layout {
        device: moved.device,
        keys: moved.moved.into_keys().collect(),
        unknown: Default::default(),
        unreadable: moved.unreadable,
    };
    for (key, why) in moved.unknown {
        layout.unknown.insert(key, Doubt::called(why));
    }
    let layout = Frame::json(Kind::Layout, &layout);
    let rises = Rises {
        layout: layout.id(),
        milliseconds: (moved.seconds * 1000.0).round() as u32,
        rises,
    };
    (layout, rises)
}
