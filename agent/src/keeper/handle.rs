//! The keeper, as other threads see it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use roce_host::{Error, Host, Options, Result};
use tokio::sync::{Semaphore, oneshot, watch};

use crate::events::Event;
use crate::state::State;

/// Longer than any wait that the library makes without reporting progress.
const LONGEST_SILENCE: Duration = Duration::from_secs(300);
const MOST_WAITING_READS: usize = 128;

pub type States = watch::Receiver<Arc<State>>;
type Work = Box<dyn FnOnce(&Host, Options) -> Reply + Send>;
type Reply = Box<dyn FnOnce()>;

pub(super) enum Message {
    Job { work: Work, writes: bool },
    Event(Event, Instant),
    Stop,
}

pub(super) struct Shared {
    pub stopping: Arc<AtomicBool>,
    /// The keeper's last sign of life, unless it is idle.
    pulse: Mutex<Option<Instant>>,
    read_queue: Semaphore,
    read_turn: Semaphore,
}

impl Shared {
    pub fn new() -> Self {
        Self {
            stopping: Arc::default(),
            pulse: Mutex::default(),
            read_queue: Semaphore::new(MOST_WAITING_READS),
            read_turn: Semaphore::new(1),
        }
    }

    pub fn set_busy(&self, is_busy: bool) {
        *self.pulse.lock().unwrap_or_else(PoisonError::into_inner) = is_busy.then(Instant::now);
    }
}

#[derive(Clone)]
pub struct Handle {
    pub(super) messages: mpsc::Sender<Message>,
    pub(super) states: States,
    pub(super) shared: Arc<Shared>,
    pub is_simulated: bool,
}

impl Handle {
    pub fn states(&self) -> States {
        self.states.clone()
    }

    /// Anyone may ask for these, so they reach the keeper one at a time and cannot hold up a change.
    pub async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Host) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let _place = (self.shared.read_queue.try_acquire())
            .map_err(|_| Error::busy("busy: too many requests are waiting"))?;
        let _turn = self.shared.read_turn.acquire().await;
        self.run(|host, _| work(host), false).await
    }

    /// The published state already shows the change when this returns.
    pub async fn change<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Host, Options) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run(work, true).await
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Host, Options) -> Result<T> + Send + 'static,
        writes: bool,
    ) -> Result<T> {
        let (sender, receiver) = oneshot::channel();
        let work = Box::new(|host: &Host, options: Options| -> Reply {
            let outcome = work(host, options);
            Box::new(|| drop(sender.send(outcome)))
        });
        // If the keeper has ended, the job is dropped and the receiver says so.
        let _ = self.messages.send(Message::Job { work, writes });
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
        let _ = self.messages.send(Message::Stop);
    }
}
