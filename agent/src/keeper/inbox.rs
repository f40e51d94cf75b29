//! What waits for the keeper, and in which order it is served.

use std::collections::{HashMap, VecDeque};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Instant;

use roce_host::Result;
use roce_host::reconcile::Event;

use crate::switches::Learnt;

pub enum Message<Job> {
    Stop,
    Event(Event, Instant),
    Fabric(Learnt),
    Recorded(Result<()>),
    Change(Job),
    Read(Job),
}

struct Waiting<Job> {
    stop: bool,
    /// When each happened first and last, so that a burst takes no more room than two.
    events: HashMap<Event, (Instant, Option<Instant>)>,
    fabric: Option<Learnt>,
    recorded: Option<Result<()>>,
    changes: VecDeque<Job>,
    reads: VecDeque<Job>,
}

pub struct Inbox<Job> {
    waiting: Mutex<Waiting<Job>>,
    arrival: Condvar,
}

impl<Job> Inbox<Job> {
    pub fn new() -> Self {
        Self {
            waiting: Mutex::new(Waiting {
                stop: false,
                events: HashMap::new(),
                fabric: None,
                recorded: None,
                changes: VecDeque::new(),
                reads: VecDeque::new(),
            }),
            arrival: Condvar::new(),
        }
    }

    /// After a stop, jobs are dropped, which tells their callers.
    pub fn send(&self, message: Message<Job>) {
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        match message {
            _ if waiting.stop => {}
            Message::Stop => {
                waiting.stop = true;
                waiting.changes.clear();
                waiting.reads.clear();
            }
            Message::Event(event, time) => {
                let times = waiting.events.entry(event);
                times
                    .and_modify(|(_, last)| *last = Some(time))
                    .or_insert((time, None));
            }
            Message::Fabric(fabric) => waiting.fabric = Some(fabric),
            Message::Recorded(outcome) => waiting.recorded = Some(outcome),
            Message::Change(job) => waiting.changes.push_back(job),
            Message::Read(job) => waiting.reads.push_back(job),
        }
        self.arrival.notify_one();
    }

    /// Waits for the most urgent message; `None` once the reconciler's step is `due`. A read comes
    /// after everything else, and not before `reads_from`.
    pub fn next(&self, due: Instant, reads_from: Instant) -> Option<Message<Job>> {
        let mut waiting = self.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        loop {
            let now = Instant::now();
            if let Some(message) = waiting.urgent() {
                return Some(message);
            } else if due <= now {
                return None;
            } else if reads_from <= now && !waiting.reads.is_empty() {
                return waiting.reads.pop_front().map(Message::Read);
            }
            let until = if waiting.reads.is_empty() {
                due
            } else {
                due.min(reads_from)
            };
            let woken = self.arrival.wait_timeout(waiting, until - now);
            (waiting, _) = woken.unwrap_or_else(PoisonError::into_inner);
        }
    }
}

impl<Job> Waiting<Job> {
    fn urgent(&mut self) -> Option<Message<Job>> {
        if self.stop {
            return Some(Message::Stop);
        }
        let first = self.events.extract_if(|_, _| true).next();
        if let Some((event, (first, last))) = first {
            self.events.extend(last.map(|last| (event, (last, None))));
            return Some(Message::Event(event, first));
        }
        let change = self.changes.pop_front().map(Message::Change);
        change
            .or_else(|| self.fabric.take().map(Message::Fabric))
            .or_else(|| self.recorded.take().map(Message::Recorded))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn next(inbox: &Inbox<&'static str>, due: Instant, reads_from: Instant) -> &'static str {
        match inbox.next(due, reads_from) {
            Some(Message::Change(job) | Message::Read(job)) => job,
            Some(Message::Event(..)) => "event",
            Some(_) => "other",
            None => "step",
        }
    }

    #[test]
    fn a_read_waits_for_changes_and_for_the_reconciler() {
        let (inbox, now) = (Inbox::new(), Instant::now());
        let later = now + Duration::from_secs(3600);
        inbox.send(Message::Read("read"));
        inbox.send(Message::Change("change"));
        for _ in 0..1000 {
            inbox.send(Message::Event(Event::Dcb, now));
        }
        let order = [now, now, now, now, later].map(|due| next(&inbox, due, now));
        assert_eq!(order, ["event", "event", "change", "step", "read"]);
    }

    #[test]
    fn a_read_can_be_held_back() {
        let (inbox, now) = (Inbox::new(), Instant::now());
        let [soon, later] = [20, 3_600_000].map(|ms| now + Duration::from_millis(ms));
        inbox.send(Message::Read("read"));
        assert_eq!(next(&inbox, soon, later), "step");
        assert_eq!(next(&inbox, later, soon), "read");
    }
}
