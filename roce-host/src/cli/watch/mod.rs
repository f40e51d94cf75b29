//! `watch`: redraws the ports' rates until it is told to stop.

mod view;

use std::io::{self, ErrorKind, IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use clap::Args;
use crossterm::event::{self, Event, KeyCode, KeyModifiers};
use crossterm::terminal::{self, Clear, ClearType};
use crossterm::{cursor, execute, queue};
use signal_hook::consts::{SIGINT, SIGTERM};
use view::View;

use super::duration::parse_duration;
use super::{Context, Devices, Status};
use crate::counters::Interval;
use crate::{Error, Result};

#[derive(Args)]
#[command(
    after_help = "Into a pipe it prints one table after another; with --json, one line each."
)]
pub struct Watch {
    /// The time between readings
    #[arg(short = 'n', long, value_name = "TIME", default_value = "1s", value_parser = parse_duration)]
    interval: Duration,
    /// Stop after this many updates
    #[arg(short, long, value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    #[command(flatten)]
    devices: Devices,
}

impl Watch {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let host = context.host_to_read()?;
        let mut meter = host.meter(&self.devices.selection())?.without_algorithms();
        let mut before = meter.read()?;
        let mut view = View::new(&before, host.is_simulated());
        let failed = |error| Error::io(format!("the terminal: {error}"));
        let is_live = io::stdout().is_terminal() && !context.out.json;
        let screen = is_live.then(Screen::open).transpose().map_err(failed)?;
        for _ in 0..self.count.unwrap_or(u64::MAX) {
            match &screen {
                Some(screen) if !screen.show(&mut view, self.interval).map_err(failed)? => break,
                Some(_) => {}
                None => std::thread::sleep(self.interval),
            }
            let after = meter.read()?;
            // A clock that was set back costs one update.
            let Ok(moved) = Interval::between(&std::mem::replace(&mut before, after), &before)
            else {
                continue;
            };
            view.add(&moved);
            if !is_live {
                match print(&view, &moved, context) {
                    Err(error) if error.kind() == ErrorKind::BrokenPipe => break,
                    printed => printed.map_err(failed)?,
                }
            }
        }
        if screen.map(drop).is_some() {
            // The last picture stays, for a ticket.
            context
                .out
                .text(&view.table(80, 0..view.ports()).join("\n"))?;
            context.out.text("\n")?;
        }
        Ok(Status::Fine)
    }
}

fn print(view: &View, moved: &Interval, context: &Context) -> io::Result<()> {
    let text = if context.out.json {
        let mut line = serde_json::to_value(moved)?;
        line["simulated"] = context.global.sim.is_some().into();
        line.to_string()
    } else {
        format!(
            "{}\n{}\n",
            view.title(),
            view.table(80, 0..view.ports()).join("\n")
        )
    };
    writeln!(anstream::stdout(), "{text}")
}

/// The terminal, which is put back as it was when this is dropped.
struct Screen {
    stop: Arc<AtomicBool>,
}

impl Screen {
    fn open() -> io::Result<Self> {
        let stop = Arc::default();
        // A hang-up still kills: there is no terminal left to put back.
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, Arc::clone(&stop))?;
        }
        terminal::enable_raw_mode()?;
        let screen = Self { stop };
        execute!(
            io::stdout(),
            terminal::EnterAlternateScreen,
            terminal::DisableLineWrap,
            cursor::Hide
        )?;
        Ok(screen)
    }

    /// Shows the view and takes keys for a time. Tells whether to go on.
    fn show(&self, view: &mut View, time: Duration) -> io::Result<bool> {
        let start = Instant::now();
        draw(view)?;
        while let Some(left) = time.checked_sub(start.elapsed()) {
            if self.stop.load(Ordering::Relaxed) {
                return Ok(false);
            }
            if !event::poll(left.min(Duration::from_millis(200)))? {
                continue;
            }
            if let Event::Key(key) = event::read()? {
                match key.code {
                    KeyCode::Char('q') | KeyCode::Esc => return Ok(false),
                    KeyCode::Char('c') if key.modifiers == KeyModifiers::CONTROL => {
                        return Ok(false);
                    }
                    KeyCode::Down | KeyCode::Char('j') => view.scroll(1),
                    KeyCode::Up | KeyCode::Char('k') => view.scroll(-1),
                    _ => {}
                }
            }
            draw(view)?;
        }
        Ok(!self.stop.load(Ordering::Relaxed))
    }
}

/// One write that overwrites each line, so that nothing flickers over a slow link.
fn draw(view: &mut View) -> io::Result<()> {
    let (width, height) = terminal::size()?;
    let has_colour = anstream::AutoStream::choice(&io::stdout()) != anstream::ColorChoice::Never;
    let mut frame = Vec::new();
    for (row, line) in (0..height).zip(view.screen(width.into(), height.into())) {
        queue!(frame, cursor::MoveTo(0, row), Clear(ClearType::CurrentLine))?;
        match has_colour {
            true => write!(frame, "{line}"),
            false => write!(frame, "{}", anstream::adapter::strip_str(&line)),
        }?;
    }
    let mut out = io::stdout().lock();
    out.write_all(&frame)?;
    out.flush()
}

impl Drop for Screen {
    fn drop(&mut self) {
        let _ = execute!(
            io::stdout(),
            cursor::Show,
            terminal::EnableLineWrap,
            terminal::LeaveAlternateScreen
        );
        let _ = terminal::disable_raw_mode();
    }
}
