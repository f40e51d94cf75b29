//! The process that undoes a change which nobody confirms. It outlives its caller.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use super::{Change, ChangeState, Options, Unfinished};
use crate::{Error, Host, Leftover, Result};

/// Who undoes a change that is not confirmed in time.
#[derive(Clone, Debug)]
pub enum Timer {
    /// This `roce-host` program, in a process that outlives the caller. The default is the one
    /// on `PATH`.
    Program(PathBuf),
    /// The caller, by [`Host::guard`] or [`Host::settle`]. If it dies, the next change does it.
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

impl Host {
    /// Waits until change `id` has come to rest. It is undone, and returned, if its process dies or
    /// its time runs out.
    pub fn guard(&self, id: u64) -> Result<Option<Change>> {
        const POLL: Duration = Duration::from_millis(250);
        const MOST_FAILURES: u32 = 240;
        let options = Options::default();
        let mut failures = 0;
        loop {
            let pause = match self.unfinished() {
                Ok(Some(Unfinished::Running(change))) if change.id == id => Ok(POLL),
                Ok(Some(Unfinished::Pending(change, left))) if change.id == id => {
                    Ok(left.min(POLL * 4))
                }
                Ok(Some(Unfinished::Abandoned(change))) if change.id == id => {
                    match self.settle(&options) {
                        Ok(None) | Err(Error::Busy(_)) => Ok(POLL),
                        Ok(Some(change)) => return Ok(Some(change)),
                        Err(error @ Error::Incomplete { .. }) => {
                            return self.keep_undoing(id, error);
                        }
                        Err(error) => Err(error),
                    }
                }
                Ok(_) => return Ok(None),
                Err(error) => Err(error),
            };
            // Giving up would leave the change in force, so a failure to read is tried again.
            failures = if pause.is_ok() { 0 } else { failures + 1 };
            std::thread::sleep(if failures < MOST_FAILURES {
                pause.unwrap_or(POLL)
            } else {
                pause?
            });
        }
    }

    /// Nobody is there to try again, and a rival tool may hold the card for some minutes.
    fn keep_undoing(&self, id: u64, mut error: Error) -> Result<Option<Change>> {
        let options = Options::default();
        for seconds in [1, 2, 4, 8, 15, 30, 60, 60, 120, 300] {
            if matches!(&error, Error::Incomplete { left, .. } if left.iter().all(Leftover::is_link))
            {
                break;
            }
            std::thread::sleep(Duration::from_secs(seconds));
            let Ok(_lock) = self.store().lock(&options) else {
                continue;
            };
            let Ok(latest) = self.latest_change() else {
                continue;
            };
            let latest =
                latest.filter(|change| change.id == id && change.state == ChangeState::Incomplete);
            let Some(mut change) = latest else {
                return Ok(None);
            };
            let cause = change.cause.clone().unwrap_or_default();
            match self.undo(&mut change, &cause, &options) {
                Ok(()) => return Ok(Some(change)),
                Err(again) => error = again,
            }
        }
        Err(error)
    }

    pub(super) fn start_timer(&self, id: u64) -> Result<()> {
        let Timer::Program(program) = &self.timer else {
            return Ok(());
        };
        let mut args = self.arguments();
        args.extend(["timer".into(), id.to_string().into()]);
        if !self.is_simulated() && can_use_systemd() && start_unit(program, &args) {
            return Ok(());
        }
        start_daemon(program, &args).map_err(|error| {
            Error::io(format!(
                "starting {} as the rollback timer: {error}",
                program.display()
            ))
        })
    }
}

/// A unit starts in systemd's network namespace, and would not see the ports of another.
fn can_use_systemd() -> bool {
    let namespace = |process| std::fs::read_link(format!("/proc/{process}/ns/net")).ok();
    Path::new("/run/systemd/system").exists()
        && namespace("1").is_none_or(|systemd| Some(systemd) == namespace("self"))
}

/// A unit of its own is out of reach of whatever ends the caller's login session.
fn start_unit(program: &Path, args: &[OsString]) -> bool {
    let mut command = Command::new("systemd-run");
    command.args([
        "--quiet",
        "--collect",
        "--no-ask-password",
        "--description=roce-host rollback timer",
        "--service-type=exec",
    ]);
    command
        .args([
            "--property=Restart=on-abnormal",
            "--property=DefaultDependencies=no",
            "--",
        ])
        .arg(program)
        .args(args);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()
        .is_ok_and(|status| status.success())
}

fn start_daemon(program: &Path, args: &[OsString]) -> std::io::Result<()> {
    let mut child = Command::new(program)
        .args(args)
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let mut line = String::new();
    let read = child
        .stdout
        .take()
        .map(|stdout| BufReader::new(stdout).read_line(&mut line));
    // Reaps it, in a caller that lives that long.
    std::thread::spawn(move || child.wait());
    read.transpose()?;
    if line.trim() == Timer::READY {
        Ok(())
    } else {
        Err(std::io::Error::other("it ended at once"))
    }
}
