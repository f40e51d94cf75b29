//! Drives the recorder on a thread of its own, so that neither a card nor a disk holds up the keeper.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use roce_host::history::{Moment, Policy, Recorder, Sighting};
use roce_host::reconcile::Status;
use roce_host::{Host, Result};

/// How long the agent's end waits for the last reading.
const LAST_READING: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Mail {
    /// Only the latest waits.
    sighting: Option<Sighting>,
    is_stopping: bool,
    has_stopped: bool,
}

#[derive(Clone, Default)]
pub struct Recording(Arc<(Mutex<Mail>, Condvar)>);

impl Recording {
    /// `report` hears of each failure, and of the first success after one.
    pub fn start(
        host: &Host,
        policy: Policy,
        report: impl Fn(Result<()>) + Send + 'static,
    ) -> Self {
        let recording = Self::default();
        let (host, own) = (host.clone(), recording.clone());
        std::thread::spawn(move || {
            own.run(&host, policy, &report);
            own.post(|mail| mail.has_stopped = true);
        });
        recording
    }

    pub fn notice(&self, status: &Status) {
        let sighting = Sighting::of(status);
        self.post(|mail| mail.sighting = Some(sighting));
    }

    pub fn stop(self) {
        self.post(|mail| mail.is_stopping = true);
        drop(self.wait(LAST_READING, |mail| mail.has_stopped));
    }

    fn run(&self, host: &Host, policy: Policy, report: &dyn Fn(Result<()>)) {
        // The first reading waits for the settings that it is to be judged by.
        let mut pause = policy.period;
        let (mut recorder, mut has_failed) = (Recorder::new(policy, Moment::now()), false);
        loop {
            let mut mail = self.wait(pause, |mail| mail.is_stopping || mail.sighting.is_some());
            let (sighting, is_stopping) = (mail.sighting.take(), mail.is_stopping);
            drop(mail);
            if let Some(sighting) = sighting {
                recorder.notice(sighting, Moment::now());
            }
            if is_stopping {
                if let Err(error) = recorder.finish(host, Moment::now()) {
                    tracing::warn!("ending the history: {error}");
                }
                return;
            }
            let outcome = recorder.step(host, Moment::now());
            if std::mem::replace(&mut has_failed, outcome.is_err()) || has_failed {
                report(outcome);
            }
            pause = recorder.due().saturating_duration_since(Instant::now());
        }
    }

    fn post(&self, write: impl FnOnce(&mut Mail)) {
        let (mail, arrival) = &*self.0;
        write(&mut mail.lock().unwrap_or_else(PoisonError::into_inner));
        arrival.notify_all();
    }

    fn wait(&self, longest: Duration, is_there: fn(&Mail) -> bool) -> MutexGuard<'_, Mail> {
        let (mail, arrival) = &*self.0;
        let mail = mail.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = arrival.wait_timeout_while(mail, longest, |mail| !is_there(mail));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }
}
