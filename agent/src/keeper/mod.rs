//! The thread that owns the devices: it runs requests, watches, and publishes what it reads.

mod drift;
mod handle;
mod observe;
mod resets;

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use roce_host::{Error, Host, Options, Result, Unfinished};
use tokio::sync::watch;

use crate::config::Config;
use crate::events::{self, Event};
use crate::state::{OpenChange, State};
use crate::switches;
use drift::Corrections;
pub use handle::{Handle, States};
use handle::{Message, Shared};
use resets::{Present, Resets};

/// Events come in bursts, and before the device is ready.
const SETTLE: Duration = Duration::from_millis(100);
/// A link that flaps, or a DCBX agent, must not keep the firmware busy.
const CALM: Duration = Duration::from_secs(1);
/// Nothing announces the death of another process that was making a change.
const WATCH_RUNNING: Duration = Duration::from_millis(250);

pub fn start(host: Host, config: Config) -> std::io::Result<(Handle, JoinHandle<()>)> {
    let (messages, inbox) = mpsc::channel();
    let (publisher, states) = watch::channel(Arc::default());
    let handle = Handle {
        messages: messages.clone(),
        states,
        shared: Arc::new(Shared::new()),
        is_simulated: host.is_simulated(),
    };
    let send = move |event| drop(messages.send(Message::Event(event, Instant::now())));
    events::listen(&host, send.clone())?;
    switches::follow(&host, &config, send);
    let now = Instant::now();
    let keeper = Keeper {
        resets: Resets::load(&host),
        corrections: Corrections::default(),
        shared: handle.shared.clone(),
        host,
        config,
        publisher,
        state: State::default(),
        present: None,
        problems: BTreeMap::new(),
        last_read: now,
        read_at: now,
        look_at: now,
    };
    Ok((handle, std::thread::spawn(move || keeper.run(&inbox))))
}

struct Keeper {
    host: Host,
    config: Config,
    shared: Arc<Shared>,
    publisher: watch::Sender<Arc<State>>,
    state: State,
    present: Option<Present>,
    resets: Resets,
    corrections: Corrections,
    /// The last failure of each duty.
    problems: BTreeMap<&'static str, String>,
    last_read: Instant,
    /// When to read the settings, which costs firmware commands.
    read_at: Instant,
    /// When to look at the journal and the list of devices, which costs none.
    look_at: Instant,
}

impl Keeper {
    fn run(mut self, inbox: &mpsc::Receiver<Message>) {
        let shared = self.shared.clone();
        let options = Options {
            who: "roce-agent".into(),
            cancel: shared.stopping.clone(),
            progress: &|_| shared.set_busy(true),
            ..Options::default()
        };
        while !shared.stopping.load(Ordering::Relaxed) {
            shared.set_busy(false);
            let message =
                inbox.recv_timeout(self.look_at.saturating_duration_since(Instant::now()));
            shared.set_busy(true);
            match message {
                // All that are waiting are taken in before the next reading, so none pile up.
                Ok(Message::Event(event, time)) => self.schedule(event, time),
                Ok(Message::Job { work, writes }) => {
                    let reply = work(&self.host, options.clone());
                    if writes {
                        self.read_at = Instant::now();
                    }
                    if writes || self.look_at <= Instant::now() {
                        self.tend(&options);
                    }
                    reply();
                }
                Err(mpsc::RecvTimeoutError::Timeout) => self.tend(&options),
                Ok(Message::Stop) | Err(mpsc::RecvTimeoutError::Disconnected) => return,
            }
        }
    }

    fn schedule(&mut self, event: Event, time: Instant) {
        let is_ours = |index| (self.present.iter()).any(|p| p.ifindexes.contains(index));
        let read_after = match event {
            Event::Devices => return self.look_by(time + SETTLE),
            Event::Reset(pci) => {
                self.resets.report(pci);
                return self.look_by(time + SETTLE);
            }
            Event::Link(index) if !is_ours(&index) => return,
            Event::Link(_) | Event::Dcb => CALM,
            Event::Journal => SETTLE,
            Event::Fabric(fabric) => {
                self.state.fabric = self.note("reading the switch's side", fabric).flatten();
                self.read_at = time;
                return self.look_by(time);
            }
        };
        // Most are echoes of our own writes, which the last read has seen.
        if time > self.last_read {
            self.read_at = self.read_at.min(time + read_after);
            self.look_by(self.read_at);
        }
    }

    fn look_by(&mut self, time: Instant) {
        self.look_at = self.look_at.min(time);
    }

    fn tend(&mut self, options: &Options) {
        self.look_at = Instant::now() + self.config.poll;
        self.follow_journal(options);
        let is_running = (self.state.open_change.iter()).any(|open| open.deadline_us.is_none());
        if !is_running {
            self.follow_devices(options);
            if self.read_at <= Instant::now() {
                self.observe(options);
                self.read_at = Instant::now() + self.config.poll;
            }
            self.look_by(self.read_at);
        }
        let left = self.state.incomplete.iter().map(|change| {
            let left: Vec<_> = change.left.iter().map(ToString::to_string).collect();
            format!(
                "{} was not fully undone: {}",
                change.title(),
                left.join(", ")
            )
        });
        self.state.problems = left.chain(self.problems.values().cloned()).collect();
        self.publisher.send_replace(Arc::new(self.state.clone()));
    }

    /// Undoes a change whose process died or whose time ran out, and notes one that is open.
    fn follow_journal(&mut self, options: &Options) {
        let mut unfinished = self.host.unfinished();
        if let Ok(Some(Unfinished::Abandoned(_))) = unfinished {
            unfinished = match self.host.settle(options) {
                Ok(_) | Err(Error::Incomplete { .. }) => Ok(None),
                Err(error) => Err(error),
            };
            self.read_at = Instant::now();
        }
        let incomplete = self.host.incomplete().unwrap_or_default();
        if incomplete != self.state.incomplete {
            self.state.incomplete = incomplete;
            self.read_at = Instant::now();
        }
        let (change, left) = match self.note("finishing a change", unfinished).flatten() {
            Some(Unfinished::Running(change)) => (change, None),
            Some(Unfinished::Pending(change, left)) => (change, Some(left)),
            _ => {
                if self.state.open_change.take().is_some() {
                    self.read_at = Instant::now();
                }
                return;
            }
        };
        // The change's own timer goes first.
        self.look_by(Instant::now() + left.map_or(WATCH_RUNNING, |left| left + CALM));
        let known = self.state.open_change.take();
        let known = known.filter(|open| open.id == change.id);
        let deadline = |left: Duration| {
            let now = Timestamp::now().as_microsecond().unsigned_abs();
            now.saturating_add(u64::try_from(left.as_micros()).unwrap_or(u64::MAX))
        };
        self.state.open_change = Some(OpenChange {
            id: change.id,
            title: change.title(),
            deadline_us: left
                .map(|left| known.and_then(|k| k.deadline_us).unwrap_or(deadline(left))),
        });
    }

    fn follow_devices(&mut self, options: &Options) {
        let Some(present) = self.note("finding the devices", Present::find(&self.host)) else {
            return self.look_by(Instant::now() + CALM);
        };
        let is_same = |last: &Present| {
            last.lives == present.lives
                && last.topology.ports == present.topology.ports
                && last.topology.rdma == present.topology.rdma
        };
        if !self.present.as_ref().is_some_and(is_same) {
            self.resets.start_over();
            self.read_at = Instant::now();
        }
        // The library refuses any other change while one waits for confirmation.
        if self.state.open_change.is_none() {
            if let Some(outcome) = self.resets.serve(&self.host, &present, options) {
                self.note(observe::REAPPLYING, outcome);
                self.read_at = Instant::now();
            }
            self.look_by(self.resets.retry_at.unwrap_or(self.look_at));
        }
        self.present = Some(present);
    }

    /// Keeps a duty's failure for the status, and logs it unless it is the same as last time.
    fn note<T>(&mut self, duty: &'static str, outcome: Result<T>) -> Option<T> {
        let last = self.problems.remove(duty);
        outcome
            .inspect_err(|error| {
                let problem = format!("{duty}: {error}");
                if last.as_ref() != Some(&problem) {
                    tracing::error!("{problem}");
                }
                self.problems.insert(duty, problem);
            })
            .ok()
    }
}
