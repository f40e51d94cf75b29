//! Times of day, as people write and read them.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{Span, Timestamp};

use crate::history::Stretch;
use crate::{Error, Result};

const FORMS: &str = "expected a time such as 03:00, 'yesterday 03:00', '2027-01-04 03:00', \
                     2027-01-04T03:00Z or '2h ago'";

/// The zone that `date` uses.
pub fn local_zone() -> Result<TimeZone> {
    match (TimeZone::try_system(), std::env::var_os("TZ")) {
        (Ok(zone), _) => Ok(zone),
        (Err(_), None) => Ok(TimeZone::UTC),
        (Err(_), Some(name)) => Err(Error::invalid(format!(
            "TZ={} names no time zone that this host has",
            name.display()
        ))),
    }
}

/// A time that has passed.
pub fn parse(text: &str, now: Timestamp, zone: &TimeZone) -> Result<Timestamp, String> {
    let (text, today) = (text.trim(), zone.to_datetime(now).date());
    let on_day = |word: &str, date: Option<Date>| {
        Some(date?.to_datetime(time_of_day(text.strip_prefix(word)?.trim_start())?))
    };
    let dated = || {
        (on_day("today", Some(today)).or_else(|| on_day("yesterday", today.yesterday().ok())))
            .or_else(|| text.parse().ok())
    };
    let time = if let Ok(time) = text.parse() {
        time
    } else if text.ends_with("ago") {
        let span: Span = text.parse().map_err(|_| FORMS)?;
        let then = now.to_zoned_datetime(zone.clone()).checked_add(span);
        then.map_err(|_| "that is too long ago")?.timestamp()
    } else if let Some(time) = time_of_day(text) {
        let days = std::iter::successors(Some(today), |day| day.yesterday().ok());
        let times = days
            .take(3)
            .flat_map(|day| instants(day.to_datetime(time), zone));
        times.filter(|time| *time <= now).max().ok_or(FORMS)?
    } else {
        match instants(dated().ok_or(FORMS)?, zone)[..] {
            [time] => time,
            [first, second] => {
                let [first, second] = [first, second].map(|time| exact(time, zone));
                return Err(format!(
                    "the clocks went back then; say {first} or {second}"
                ));
            }
            _ => return Err("the clocks went forward then, so there was no such time".into()),
        }
    };
    match time <= now {
        true => Ok(time),
        false => Err(format!("that is still to come; it is {}", exact(now, zone))),
    }
}

/// Hours and minutes at least, since a bare number may as well be meant as a length of time.
fn time_of_day(text: &str) -> Option<Time> {
    let forms = ["%H:%M", "%H:%M:%S"];
    forms
        .iter()
        .find_map(|form| Time::strptime(form, text).ok())
}

/// Each moment at which the clocks of a zone showed a time.
fn instants(time: DateTime, zone: &TimeZone) -> Vec<Timestamp> {
    let offsets = match zone.to_ambiguous_timestamp(time).offset() {
        AmbiguousOffset::Unambiguous { offset } => vec![offset],
        AmbiguousOffset::Fold { before, after } => vec![before, after],
        AmbiguousOffset::Gap { .. } => Vec::new(),
    };
    let instants = offsets.into_iter().map(|offset| offset.to_timestamp(time));
    instants.flatten().collect()
}

/// In a form that [`parse`] takes.
pub fn exact(time: Timestamp, zone: &TimeZone) -> String {
    (time.to_zoned_datetime(zone.clone()).strftime("%FT%T%:z")).to_string()
}

/// The end has only its time of day, if the date and the offset are those of the beginning.
pub fn show(stretch: Stretch, zone: &TimeZone) -> String {
    let [from, to] = [stretch.from, stretch.to].map(|time| time.to_zoned_datetime(zone.clone()));
    let is_same_day = (from.date(), from.offset()) == (to.date(), to.offset());
    let end = match is_same_day {
        true => to.strftime("%T").to_string(),
        false => exact(stretch.to, zone),
    };
    format!("{} to {end}", exact(stretch.from, zone))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In 2027 these clocks skip 02:00 to 03:00 on 28 March, and repeat it on 31 October.
    fn at(now: &str, text: &str) -> Result<String, String> {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        parse(text, now.parse().unwrap(), &zone).map(|time| exact(time, &zone))
    }

    #[test]
    fn each_form_names_the_time_that_a_person_means() {
        for (now, text, expected) in [
            ("2027-01-04T08:00Z", "03:00", "2027-01-04T03:00:00+01:00"),
            ("2027-01-04T08:00Z", "3:00", "2027-01-04T03:00:00+01:00"),
            ("2027-01-04T08:00Z", "23:10:05", "2027-01-03T23:10:05+01:00"),
            ("2027-01-03T23:30Z", "00:10", "2027-01-04T00:10:00+01:00"),
            (
                "2027-01-04T08:00Z",
                "yesterday 03:00",
                "2027-01-03T03:00:00+01:00",
            ),
            (
                "2027-01-04T08:00Z",
                "2027-01-02 03:00",
                "2027-01-02T03:00:00+01:00",
            ),
            (
                "2027-01-04T08:00Z",
                "2027-01-02",
                "2027-01-02T00:00:00+01:00",
            ),
            (
                "2027-01-04T08:00Z",
                "2027-01-02T03:00Z",
                "2027-01-02T04:00:00+01:00",
            ),
            ("2027-01-04T08:00Z", "2h ago", "2027-01-04T07:00:00+01:00"),
            (
                "2027-01-04T08:00Z",
                "3 days ago",
                "2027-01-01T09:00:00+01:00",
            ),
            ("2027-03-28T08:00Z", "02:30", "2027-03-27T02:30:00+01:00"),
            ("2027-03-28T02:00Z", "2h ago", "2027-03-28T01:00:00+01:00"),
            ("2027-10-31T08:00Z", "02:30", "2027-10-31T02:30:00+01:00"),
            ("2027-10-31T01:10Z", "02:30", "2027-10-31T02:30:00+02:00"),
        ] {
            assert_eq!(at(now, text).as_deref(), Ok(expected), "{text} at {now}");
        }
    }

    #[test]
    fn a_time_that_is_not_one_moment_of_the_past_is_refused() {
        for (text, cause) in [
            ("2027-03-28 02:30", "no such time"),
            (
                "2027-10-31 02:30",
                "02:30:00+02:00 or 2027-10-31T02:30:00+01:00",
            ),
            ("today 23:00", "still to come"),
            ("30000 years ago", "expected"),
            ("15000 years ago", "too long ago"),
            ("2h", "expected"),
            ("10", "expected"),
            ("25:00", "expected"),
            ("", "expected"),
        ] {
            let error = at("2027-11-01T08:00Z", text).unwrap_err();
            assert!(error.contains(cause), "{text}: {error}");
        }
    }
}
