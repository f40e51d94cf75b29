//! The process that undoes a change which nobody confirms. It outlives its caller.

use std::ops::ControlFlow::{self, Break, Continue};
use std::path::PathBuf;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::lifecycle::{Action, Event};
use super::writer::Writer;
use super::{Change, ChangeState, Engine, Options};
use crate::machine::detach;
use crate::{Error, Result};

const POLL: Duration = Duration::from_millis(250);
/// Nobody is there to try an undo again, and a rival tool may hold the card for some minutes.
const RETRY_AFTER_S: [u64; 10] = [1, 2, 4, 8, 15, 30, 60, 60, 120, 300];
/// How long the holder of the lock gets to finish once the deadline has passed.
const LAST_CHANCE: Duration = Duration::from_secs(1);

/// Who undoes a change that is not confirmed in time.
#[derive(Clone, Debug)]
pub enum Timer {
    /// This `roce-host` program, in a process that outlives the caller. The default is the one
    /// on `PATH`.
    Program(PathBuf),
    /// The caller, by [`crate::Host::guard`] or [`crate::Host::settle`]. If it dies, the next
    /// change does it.
    Caller,
}

impl Default for Timer {
    fn default() -> Self {
        Self::Program("roce-host".into())
    }
}

impl Timer {
    /// What the timer's process prints once it has a session of its own.
    pub const READY: &str = "ready";
}

impl Engine<'_> {
    pub fn guard(&self, id: u64) -> Result<Option<Change>> {
        const MOST_FAILURES: u32 = 240;
        let mut retries = &RETRY_AFTER_S[..];
        let mut failures = 0;
        loop {
            // Giving up would leave the change in force, so a failure to read is tried again.
            match self.watch(id, &mut retries) {
                Ok(Break(end)) => return end,
                Ok(Continue(())) | Err(Error::Incomplete { .. }) => failures = 0,
                Err(error) if failures == MOST_FAILURES => return Err(error),
                Err(_) => failures += 1,
            }
            std::thread::sleep(POLL);
        }
    }

    /// Acts on the change's state alone, so it does not matter who brought it there.
    fn watch(&self, id: u64, retries: &mut &[u64]) -> Result<ControlFlow<Result<Option<Change>>>> {
        let Some(seen) = self.journal.get(id)? else {
            return Ok(Break(Ok(None)));
        };
        let is_overdue = self.journal.clock()?.is_overdue(&seen);
        let is_next = || (self.journal.open().unwrap_or_default()).is_none_or(|open| open.id == id);
        let event = match (seen.state, retries.first()) {
            (ChangeState::Pending, _) if !is_overdue => return Ok(Continue(())),
            (state, _) if state.is_open() => Event::Found,
            (ChangeState::Incomplete, Some(&seconds))
                if !seen.lacks_only_links() && !seen.has_bounced_in_vain =>
            {
                std::thread::sleep(Duration::from_secs(seconds));
                Event::Retried
            }
            (ChangeState::Incomplete, _) => return Ok(Break(Err(seen.shortfall()))),
            _ => return Ok(Break(Ok(None))),
        };
        // A process that was stopped, as by Ctrl-Z, may hold a card's semaphore, so it is woken.
        if let Some(process) = seen
            .process
            .filter(|_| is_overdue && seen.state != ChangeState::Pending)
        {
            let _ = kill(Pid::from_raw(process.cast_signed()), Signal::SIGCONT);
        }
        let lock_timeout = if is_overdue { LAST_CHANCE } else { POLL };
        let options = Options {
            lock_timeout,
            ..Options::default()
        };
        // Only the lock or the deadline can tell that a change's own process is gone.
        let writer = match seen.state.is_open() && !is_overdue {
            true => Writer::lock(&self.journal, &options),
            false => Writer::lock_to_undo(&self.journal, &options, is_overdue),
        };
        let (Ok(writer), Some(mut change)) = (
            writer,
            self.journal
                .get(id)?
                .filter(|now| *now == seen && is_next()),
        ) else {
            return Ok(Continue(()));
        };
        *retries = &retries[usize::from(!seen.state.is_open())..];
        Ok(match self.drive(&writer, &mut change, event, &options)? {
            Action::Undo(_) => Break(Ok(Some(change))),
            _ => Continue(()),
        })
    }

    pub(super) fn start_timer(&self, id: u64) -> Result<()> {
        let Timer::Program(program) = self.timer else {
            return Ok(());
        };
        let arguments = [
            &self.arguments[..],
            &["timer".into(), id.to_string().into()],
        ]
        .concat();
        detach(
            self.machine,
            "rollback timer",
            program,
            &arguments,
            Timer::READY,
        )
        .map_err(Error::io)
    }
}
