//! Output during and after a change. A terminal that stalls or fails must neither hold the change
//! up nor alter its exit status, so another thread does the writing.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

/// A write gets this long, so that its text normally stands before that of a `--verify` command.
const PATIENCE: Duration = Duration::from_millis(250);

type Write = Box<dyn FnOnce() -> io::Result<()> + Send>;

struct Relay {
    writes: Sender<Write>,
    ended: Receiver<()>,
    is_stalled: bool,
    signalled: Arc<AtomicBool>,
}

static RELAY: Mutex<Option<Relay>> = Mutex::new(None);

fn with_relay<T>(action: impl FnOnce(&mut Option<Relay>) -> T) -> T {
    action(&mut RELAY.lock().unwrap_or_else(PoisonError::into_inner))
}

/// From here on, no write blocks or fails. `signalled` is set by the signals that are caught.
pub fn start(signalled: Arc<AtomicBool>) {
    let (writes, waiting) = mpsc::channel::<Write>();
    let (report, ended) = mpsc::channel();
    std::thread::spawn(move || {
        for write in waiting {
            if let Err(error) = write() {
                let _ = io::Write::write_all(
                    &mut io::stderr(),
                    format!("warning: writing the output: {error}\n").as_bytes(),
                );
            }
            let _ = report.send(());
        }
    });
    with_relay(|relay| {
        *relay = Some(Relay {
            writes,
            ended,
            is_stalled: false,
            signalled,
        })
    });
}

pub fn write(write: impl FnOnce() -> io::Result<()> + Send + 'static) -> io::Result<()> {
    with_relay(|relay| {
        let Some(relay) = relay else {
            return write();
        };
        let _ = relay.writes.send(Box::new(write));
        relay.is_stalled = relay.is_stalled || relay.ended.recv_timeout(PATIENCE).is_err();
        Ok(())
    })
}

/// Waits for what is still to be written, or for another signal.
pub fn finish() {
    let Some(Relay {
        ended,
        is_stalled: true,
        signalled,
        writes,
    }) = with_relay(Option::take)
    else {
        return;
    };
    drop(writes);
    signalled.store(false, Ordering::Relaxed);
    while ended.recv_timeout(PATIENCE) != Err(RecvTimeoutError::Disconnected)
        && !signalled.load(Ordering::Relaxed)
    {}
}
