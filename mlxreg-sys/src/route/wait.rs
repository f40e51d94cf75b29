//! Bounded waiting.

use std::thread;
use std::time::{Duration, Instant};

/// How long to wait before giving up.
#[derive(Clone, Copy, Debug)]
pub struct Waits {
    /// For another tool to release a semaphore, or for the gateway to move a dword.
    pub semaphore: Duration,
    /// For firmware to finish a command.
    pub command: Duration,
}

impl Default for Waits {
    /// About as long as mstflint waits.
    fn default() -> Self {
        Self {
            semaphore: Duration::from_secs(5),
            command: Duration::from_secs(40),
        }
    }
}

/// Paces a polling loop: a few tries at once, then pauses that grow.
pub struct Backoff {
    deadline: Instant,
    tries: u32,
    last_try: bool,
}

impl Backoff {
    const EAGER_TRIES: u32 = 4;
    const FIRST_PAUSE: Duration = Duration::from_micros(50);
    const DOUBLINGS: u32 = 5;

    pub fn new(limit: Duration) -> Self {
        Self {
            deadline: Instant::now() + limit,
            tries: 0,
            last_try: false,
        }
    }

    /// Whether the next [`retry`](Self::retry) sleeps.
    pub fn will_sleep(&self) -> bool {
        self.tries >= Self::EAGER_TRIES
    }

    /// Pauses and says whether to try again. One try always starts after the deadline, so that
    /// losing the CPU for a while is not taken for a time-out.
    pub fn retry(&mut self) -> bool {
        if self.last_try {
            return false;
        }
        if let Some(pauses) = self.tries.checked_sub(Self::EAGER_TRIES) {
            thread::sleep(Self::FIRST_PAUSE * (1 << pauses.min(Self::DOUBLINGS)));
            self.last_try = Instant::now() >= self.deadline;
        }
        self.tries += 1;
        true
    }
}
