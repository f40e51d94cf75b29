//! The thread that owns the devices: it drives the reconciler, runs requests, and publishes.

mod handle;
mod inbox;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use roce_host::check::PortReport;
use roce_host::reconcile::{Event, Policy, Reconciler};
use roce_host::{Goal, Host, Options, Result, Selection};
use tokio::sync::watch;

use crate::config::Config;
use crate::recording::Recording;
use crate::state::State;
use crate::switches::Fabric;
use crate::{events, switches};
use handle::Shared;
pub use handle::{Handle, States};
use inbox::Message;

/// A change in another process needs the cards' gateways, so reads then come this far apart.
const READ_GAP: Duration = Duration::from_secs(1);

pub fn start(host: Host, config: Config) -> std::io::Result<(Handle, JoinHandle<()>)> {
    let (publisher, states) = watch::channel(Arc::default());
    let shared = Arc::new(Shared::new());
    let [to_events, to_switches, to_history] = [(); 3].map(|()| shared.clone());
    events::listen(&host, move |event| {
        (to_events.inbox).send(Message::Event(event, Instant::now()));
    })?;
    switches::follow(&host, &config, move |fabric| {
        to_switches.inbox.send(Message::Fabric(fabric));
    });
    let recording = config.history().map(|policy| {
        Recording::start(&host, policy, move |outcome| {
            to_history.inbox.send(Message::Recorded(outcome));
        })
    });
    let handle = Handle {
        states,
        shared: shared.clone(),
        is_simulated: host.is_simulated(),
    };
    let policy = Policy {
        poll: config.poll,
        correct_drift: config.correct_drift,
    };
    let keeper = Keeper {
        reconciler: Reconciler::new(policy, Instant::now()),
        host,
        metrics_file: config.metrics_file,
        recording,
        publisher,
        fabric: None,
        switch_reports: Vec::new(),
        problems: BTreeMap::new(),
    };
    Ok((handle, std::thread::spawn(move || keeper.run(&shared))))
}

struct Keeper {
    host: Host,
    reconciler: Reconciler,
    metrics_file: Option<PathBuf>,
    recording: Option<Recording>,
    publisher: watch::Sender<Arc<State>>,
    fabric: Option<Arc<Fabric>>,
    switch_reports: Vec<PortReport>,
    /// The last failure of each duty that is not the reconciler's.
    problems: BTreeMap<&'static str, String>,
}

impl Keeper {
    fn run(mut self, shared: &Shared) {
        let options = Options {
            who: "roce-agent".into(),
            cancel: shared.stopping.clone(),
            progress: &|_| shared.set_busy(true),
            ..Options::default()
        };
        shared.set_busy(true);
        let (mut due, mut last_read) = (self.step(&options), Instant::now());
        loop {
            let gap = self.reconciler.status().is_running().then_some(READ_GAP);
            shared.set_busy(false);
            let message = shared.inbox.next(due, last_read + gap.unwrap_or_default());
            shared.set_busy(true);
            match message {
                None => due = self.step(&options),
                Some(Message::Event(event, time)) => due = self.reconciler.notice(event, time),
                Some(Message::Fabric(fabric)) => {
                    self.fabric = self.note("reading the switch's side", fabric).flatten();
                    self.check_switches();
                    self.publish();
                }
                Some(Message::Recorded(outcome)) => {
                    self.note("keeping the history", outcome);
                    self.publish();
                }
                Some(Message::Change(job)) => {
                    let reply = job(&self.host, options.clone());
                    self.reconciler.notice(Event::Refresh, Instant::now());
                    due = self.step(&options);
                    reply();
                }
                Some(Message::Read(job)) => {
                    job(&self.host, options.clone())();
                    last_read = Instant::now();
                }
                Some(Message::Stop) => return self.recording.into_iter().for_each(Recording::stop),
            }
        }
    }

    fn step(&mut self, options: &Options) -> Instant {
        let before = self.reconciler.status();
        let (revision, readings) = (before.revision, before.readings);
        let due = self.reconciler.step(&self.host, options, Instant::now());
        if self.reconciler.status().readings != readings {
            if let Some(recording) = &self.recording {
                recording.notice(self.reconciler.status());
            }
            self.check_switches();
            if let Some(file) = &self.metrics_file {
                self.note("writing the metrics", write_metrics(&self.host, file));
            }
        }
        if self.reconciler.status().revision != revision {
            self.publish();
        }
        due
    }

    fn check_switches(&mut self) {
        let (status, all) = (self.reconciler.status(), Selection::all());
        let checked = match (&self.fabric, &status.snapshot) {
            (Some(fabric), Some(snapshot)) if !status.ports.is_empty() => {
                let snapshot = fabric.narrow(&self.host, snapshot.clone(), &all);
                snapshot.and_then(|snapshot| Ok(fabric.check(&snapshot)?.ports))
            }
            _ => Ok(Vec::new()),
        };
        self.switch_reports = (self.note("comparing with the switch", checked)).unwrap_or_default();
    }

    fn publish(&self) {
        let mut status = self.reconciler.status().clone();
        // No property needs it, and it is the largest part.
        status.snapshot = None;
        let problems = status.problems.iter().map(|problem| &problem.message);
        self.publisher.send_replace(Arc::new(State {
            problems: problems.chain(self.problems.values()).cloned().collect(),
            status,
            fabric: self.fabric.clone(),
            switch_reports: self.switch_reports.clone(),
        }));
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

fn write_metrics(host: &Host, file: &Path) -> Result<()> {
    let text = host.metrics(Goal::Saved, &Selection::all())?;
    // If this fails, so does the write, which names the file.
    let _ = file.parent().map(roce_host::machine::make_folder);
    roce_host::machine::replace_file(file, &text)
}
