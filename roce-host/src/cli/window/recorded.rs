//! `--at`: a stretch of time that the agent recorded.

use std::time::Duration;

use clap::Args;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use super::{Window, time};
use crate::cli::Context;
use crate::cli::output::{BOLD, PLAIN, WARN, paint, warn};
use crate::history::{Coverage, Past, Stretch};
use crate::{Error, Host, Result, Selection, text};

const USUAL_LENGTH: Duration = Duration::from_secs(600);
/// Of each list, the text has no more lines than this. JSON has them all.
const MOST_LINES: usize = 12;

#[derive(Args)]
pub struct At {
    /// Look at the agent's history from this local time on, for 10m or as long as --for says:
    /// 03:00, '2027-01-04 03:00' or '2h ago'
    #[arg(long, value_name = "WHEN", conflicts_with_all = ["since", "between", "command", "vfs"])]
    at: Option<String>,
}

/// What the history has of the time that was asked for.
pub struct Recorded {
    pub past: Past,
    zone: TimeZone,
}

/// A result, with what it rests on.
#[derive(Serialize)]
struct Dated<'a, T> {
    #[serde(flatten)]
    result: &'a T,
    history: &'a Coverage,
}

/// The stretch that `--at` and `--for` name.
pub fn stretch(at: &str, length: Option<Duration>, now: Timestamp) -> Result<Stretch> {
    let from = time::parse(at, now, &time::local_zone()?)
        .map_err(|why| Error::invalid(format!("--at {at}: {why}")))?;
    let to = from.checked_add(length.unwrap_or(USUAL_LENGTH));
    let to = to.unwrap_or(Timestamp::MAX);
    Ok(Stretch { from, to })
}

impl At {
    /// `None` without `--at`. It is an error if nothing at all was recorded then.
    pub fn read(
        &self,
        window: &Window,
        host: &Host,
        ports: &Selection,
    ) -> Result<Option<Recorded>> {
        let Some(at) = &self.at else {
            return Ok(None);
        };
        let (now, zone) = (Timestamp::now(), time::local_zone()?);
        let past = host.past(stretch(at, window.time, now)?, ports, now)?;
        past.coverage.unread.iter().for_each(warn);
        if past.coverage.recorded.is_none() {
            return Err(nothing(host, past.coverage.asked, &zone)?);
        }
        Ok(Some(Recorded { past, zone }))
    }
}

/// Says what there is instead.
fn nothing(host: &Host, asked: Stretch, zone: &TimeZone) -> Result<Error> {
    let recorded = host.timeline(Stretch::ALWAYS)?.recorded;
    let (before, after) = recorded.split_at(recorded.partition_point(|it| it.from < asked.from));
    let nearest = before.last().into_iter().chain(after.first());
    let nearest: Vec<_> = nearest.map(|it| time::show(*it, zone)).collect();
    let instead = match &nearest[..] {
        [] => "it has none at all. roce-agent records them while it runs".into(),
        _ => format!("the nearest are from {}", nearest.join(", and from ")),
    };
    Ok(Error::invalid(format!(
        "the history has no counters from {}; {instead}",
        time::show(asked, zone)
    )))
}

impl Recorded {
    pub fn show(&self, stretch: Stretch) -> String {
        time::show(stretch, &self.zone)
    }

    /// Prints a result below what it rests on.
    pub fn print(
        &self,
        context: &Context,
        result: &impl Serialize,
        text: impl FnOnce() -> String,
    ) -> Result<()> {
        let history = &self.past.coverage;
        (context.out).result(&Dated { result, history }, || self.heading() + &text())
    }

    fn heading(&self) -> String {
        let coverage = &self.past.coverage;
        let exact = |time| time::exact(time, &self.zone);
        let whole = self.show(coverage.recorded.unwrap_or(coverage.asked));
        let gaps = coverage.gaps.iter().map(|gap| {
            let (when, cause) = (self.show(gap.stretch), gap.cause);
            match &gap.devices[..] {
                [] => format!("{when}  {cause}"),
                names => format!("{when}  {}: {cause}", text::some_of(names)),
            }
        });
        let events = (coverage.events.iter()).map(|it| (it.time, it.to_string()));
        let changes = (coverage.settings_changed.iter()).map(|time| {
            (
                *time,
                "other settings, or another state of a link, count from here".into(),
            )
        });
        let mut events: Vec<_> = events.chain(changes).collect();
        events.sort_by_key(|(time, _)| *time);
        let events = (events.iter()).map(|(time, what)| format!("{}  {what}", exact(*time)));
        format!(
            "{}\n{}{}\n",
            paint(BOLD, format_args!("From the history, {whole}")),
            list("Gaps", WARN, gaps),
            list("Meanwhile", PLAIN, events),
        )
    }
}

fn list(
    title: &str,
    style: anstyle::Style,
    lines: impl ExactSizeIterator<Item = String>,
) -> String {
    let more = lines.len().saturating_sub(MOST_LINES);
    let more = (more > 0).then(|| format!("and {more} more, which --json lists"));
    let lines = lines.take(MOST_LINES).chain(more);
    let lines = lines.map(|line| format!("  {}\n", paint(style, crate::one_line(line))));
    match lines.collect::<String>() {
        lines if lines.is_empty() => lines,
        lines => format!("{title}\n{lines}"),
    }
}
