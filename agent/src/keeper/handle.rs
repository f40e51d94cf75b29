//! The keeper, as other threads see it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use roce_host::{Error, Host, Options, Result};
use tokio::sync::{oneshot, watch};

use super::inbox::{Inbox, Message};
use crate::state::State;

/// Longer than any wait that the library makes without reporting progress.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);

pub type States = watch::Receiver<Arc<State>>;
type Job = Box<dyn FnOnce(&Host, Options) -> Reply + Send>;
type Reply = Box<dyn FnOnce()>;

pub(super) struct Shared {
    pub inbox: Inbox<Job>,
    pub stopping: Arc<AtomicBool>,
    /// The keeper's last sign of life, unless it is idle.
    pulse: Mutex<Option<Instant>>,
}

impl Shared {
    pub fn new() -> Self {
        Self {
            inbox: Inbox::new(),
            stopping: Arc::default(),
            pulse: Mutex::default(),
        }
    }

    pub fn set_busy(&self, is_busy: bool) {
        *self.pulse.lock().unwrap_or_else(PoisonError::into_inner) = is_busy.then(Instant::now);
    }
}

#[derive(Clone)]
pub struct Handle {
    pub(super) states: States,
    pub(super) shared: Arc<Shared>,
    pub is_simulated: bool,
}

impl Handle {
    pub fn states(&self) -> States {
        self.states.clone()
    }

    /// A change may have to wait for `work`, so that must do nothing but read the host.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Host) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(Message::Read, |host, _| work(host)).await
    }

    /// The published state already shows the change when this returns.
    pub async fn change<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Host, Options) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(Message::Change, work).await
    }

    async fn run<T: Send + 'static>(
        &self,
        kind: fn(Job) -> Message<Job>,
        work: impl FnOnce(&Host, Options) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        self.shared.inbox.send(kind(Box::new(|host, options| {
            let outcome = work(host, options);
            Box::new(|| drop(sender.send(outcome)))
        })));
        (receiver.await).unwrap_or_else(|_| Err(Error::busy("the agent is stopping")))
    }

    pub fn is_stuck(&self) -> bool {
        let pulse = self.shared.pulse.lock();
        (pulse.unwrap_or_else(PoisonError::into_inner))
            .is_some_and(|last| last.elapsed() > LONGEST_SILENCE)
    }

    /// A change that is running is undone first.
    pub fn stop(&self) {
        self.shared.stopping.store(true, Ordering::Relaxed);
        self.shared.inbox.send(Message::Stop);
    }
}
