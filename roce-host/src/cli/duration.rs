//! Lengths of time, as people write and read them.

use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo};

use crate::Options;

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let in_days = || {
        let span = text.parse::<Span>().ok()?;
        span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()
    };
    let duration =
        (text.parse::<SignedDuration>().ok().or_else(in_days)).filter(SignedDuration::is_positive);
    duration
        .map(SignedDuration::unsigned_abs)
        .ok_or_else(|| "expected a time with its unit, such as 30s or 5m".into())
}

pub fn show_duration(duration: Duration) -> String {
    format!(
        "{:#}",
        SignedDuration::from_secs(duration.as_secs_f64().round() as i64)
    )
}

pub fn parse_confirm(text: &str) -> Result<Duration, String> {
    let within = parse_duration(text)?;
    Options::CONFIRM_RANGE
        .contains(&within)
        .then_some(within)
        .ok_or_else(|| "expected a time from a second to a week".into())
}
