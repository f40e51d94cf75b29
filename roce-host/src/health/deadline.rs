//! A verdict in time, also when a card does not answer. The driver waits a minute for firmware,
//! and nothing can interrupt it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use nix::sys::signal::SigSet;

use super::{Health, Sheet};
use crate::{Error, Goal, Host, Result, Selection};

/// How long [`Host::health`] may take. Node checkers commonly allow 5 s.
pub const DEADLINE: Duration = Duration::from_secs(4);

impl Host {
    /// Examines the selected ports and the host, and compares them with `goal`. Pass [`Goal::Saved`]
    /// for the profiles that the host follows.
    pub fn health<'g>(&self, goal: impl Into<Goal<'g>>, selection: &Selection) -> Result<Health> {
        self.health_within(goal, selection, DEADLINE)
    }

    /// As [`Host::health`], with another deadline. A read that is still stuck then goes on in a
    /// thread of its own, and the kernel lets the process end only once that returns. Until then,
    /// further calls on this host or a clone of it give the verdict "unknown" at once.
    pub fn health_within<'g>(
        &self,
        goal: impl Into<Goal<'g>>,
        selection: &Selection,
        deadline: Duration,
    ) -> Result<Health> {
        if self.overdue.load(Relaxed) > 0 {
            return Ok(Sheet::default().cut_short(deadline));
        }
        let (profile, snapshot) = match goal.into() {
            Goal::Profile(profile) => (Some(profile.clone()), None),
            Goal::Snapshot(snapshot) => (None, Some(snapshot.clone())),
            Goal::Saved | Goal::SavedMarking => (None, None),
        };
        let (host, selection) = (self.clone(), selection.clone());
        let (sender, result) = mpsc::channel();
        let examine = move || {
            let goal = (profile.as_ref().map(Goal::from)).or(snapshot.as_ref().map(Goal::from));
            let tell = |health| drop(sender.send(health));
            host.tell_health(goal.unwrap_or(Goal::Saved), &selection, deadline, tell);
        };
        let failed = |why: &dyn std::fmt::Display| Error::io(format!("examining the host: {why}"));
        (std::thread::Builder::new().spawn(examine)).map_err(|why| failed(&why))?;
        result.recv().map_err(|why| failed(&why))?
    }

    /// Calls `tell` by the deadline, but returns only once the cards have been let go of.
    pub(crate) fn tell_health(
        &self,
        goal: Goal,
        selection: &Selection,
        deadline: Duration,
        tell: impl FnOnce(Result<Health>) + Send,
    ) {
        let (sheet, (done, ended)) = (&Sheet::default(), mpsc::channel::<Result<()>>());
        std::thread::scope(|scope| {
            scope.spawn(move || {
                // The other thread holds signals back while it has a card's semaphore.
                _ = SigSet::all().thread_block();
                match ended.recv_timeout(deadline) {
                    Ok(outcome) => tell(outcome.map(|()| sheet.result())),
                    Err(RecvTimeoutError::Timeout) => {
                        self.overdue.fetch_add(1, Relaxed);
                        tell(Ok(sheet.cut_short(deadline)));
                        _ = ended.recv();
                        self.overdue.fetch_sub(1, Relaxed);
                    }
                    Err(RecvTimeoutError::Disconnected) => {}
                }
            });
            let done = done;
            _ = done.send(self.examine(goal, selection, sheet));
        });
    }
}
