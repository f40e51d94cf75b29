//! What the agent tells systemd. Outside a unit, only the log has any effect.

use std::time::Duration;

use roce_host::one_line;
use sd_notify::NotifyState;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::registry::LookupSpan;

use crate::keeper::Handle;

pub fn notify(state: NotifyState) {
    if let Err(error) = sd_notify::notify(&[state]) {
        tracing::warn!("notifying systemd: {error}");
    }
}

/// Keeps the status line fresh, and feeds the watchdog unless a device access hangs. It returns
/// if the keeper ends.
pub async fn supervise(keeper: &Handle) {
    let mut states = keeper.states();
    let period = sd_notify::watchdog_enabled().map_or(Duration::from_secs(3600), |limit| limit / 3);
    let mut ticks = tokio::time::interval(period);
    loop {
        tokio::select! {
            _ = ticks.tick() => if !keeper.is_stuck() {
                notify(NotifyState::Watchdog);
            },
            changed = states.changed() => match changed {
                Ok(()) => notify(NotifyState::Status(&states.borrow().summary())),
                Err(_) => return,
            },
        }
    }
}

pub fn start_logging() {
    let to_journal = std::env::var_os("JOURNAL_STREAM").is_some();
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .event_format(Line { to_journal })
        .init();
}

/// One line for each event, whatever a caller or a switch put into its text.
struct Line {
    to_journal: bool,
}

impl<S, N> FormatEvent<S, N> for Line
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> std::fmt::Result {
        let (priority, word) = match *event.metadata().level() {
            Level::ERROR => ("<3>", "error: "),
            Level::WARN => ("<4>", "warning: "),
            _ => ("<6>", ""),
        };
        let mut text = String::new();
        context.format_fields(Writer::new(&mut text), event)?;
        let prefix = if self.to_journal { priority } else { word };
        writeln!(writer, "{prefix}{}", one_line(&text))
    }
}
