//! Queues for calls, bounded in count and in bytes, whose calls are served one at a time.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};

use roce_host::{Error, Result};
use zbus::message::Header;

const MOST_CALLS: usize = 128;
/// The longest text that is taken, and some room for options.
const MOST_BYTES: usize = (4 << 20) + (64 << 10);
/// The system bus lets one user have 256 connections.
const RESERVED_PLACES: usize = 512;
const RESERVED_BYTES: usize = 8 << 10;

#[derive(Default)]
pub struct Lane {
    has_reserve: bool,
    load: Mutex<Load>,
    turn: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Load {
    calls: usize,
    bytes: usize,
    /// The connections that hold a reserved place.
    reserved: HashSet<String>,
}

/// A call's share of a lane, until it is dropped.
pub struct Place<'a> {
    lane: &'a Lane,
    share: Share,
}

enum Share {
    Bytes(usize),
    Reserved(String),
}

/// While it is held, the other calls of its lane wait.
pub type Turn<'a> = (Place<'a>, tokio::sync::MutexGuard<'a, ()>);

impl Lane {
    pub fn shared() -> Self {
        Self::default()
    }

    /// Each connection also has a place for one small call, which no other's flood can take.
    pub fn with_reserve() -> Self {
        Self {
            has_reserve: true,
            ..Self::default()
        }
    }

    pub fn enter(&self, header: &Header) -> Result<Place<'_>> {
        let sender = header.sender().map_or("", |name| name.as_str());
        self.admit(sender, header.primary().body_len() as usize)
    }

    fn admit(&self, sender: &str, bytes: usize) -> Result<Place<'_>> {
        if bytes > MOST_BYTES {
            let limit = MOST_BYTES >> 20;
            return Err(Error::invalid(format!(
                "the call is over the limit of {limit} MiB"
            )));
        }
        let mut load = self.load();
        let may_reserve =
            self.has_reserve && bytes <= RESERVED_BYTES && load.reserved.len() < RESERVED_PLACES;
        let share = if may_reserve && load.reserved.insert(sender.into()) {
            Share::Reserved(sender.into())
        } else if load.calls < MOST_CALLS && load.bytes + bytes <= MOST_BYTES {
            (load.calls, load.bytes) = (load.calls + 1, load.bytes + bytes);
            Share::Bytes(bytes)
        } else {
            return Err(Error::busy("busy: too many requests are waiting"));
        };
        Ok(Place { lane: self, share })
    }

    fn load(&self) -> MutexGuard<'_, Load> {
        self.load.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<'a> Place<'a> {
    pub async fn turn(self) -> Turn<'a> {
        let turn = self.lane.turn.lock().await;
        (self, turn)
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut load = self.lane.load();
        match &self.share {
            Share::Bytes(bytes) => (load.calls, load.bytes) = (load.calls - 1, load.bytes - bytes),
            Share::Reserved(sender) => drop(load.reserved.remove(sender)),
        }
    }
}

/// Runs what a caller can make slow on a thread that neither the bus nor the devices wait for.
pub async fn aside<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let work = || {
        let result = work();
        return_free_memory();
        result
    };
    let outcome = tokio::task::spawn_blocking(work).await;
    outcome.unwrap_or_else(|error| Err(Error::io(error.to_string())))
}

/// By itself glibc returns only the top of its heap, where another thread may have put something.
fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code, reason = "no safe crate has this call")]
    // SAFETY: it takes no pointer, and any thread may call it at any time.
    unsafe {
        libc::malloc_trim(0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flood<'a>(lane: &'a Lane, sender: &str, bytes: usize) -> Vec<Place<'a>> {
        let places = (0..10_000).map_while(|_| lane.admit(sender, bytes).ok());
        places.collect()
    }

    #[test]
    fn what_waits_is_bounded_in_count_and_in_bytes() {
        let lane = Lane::shared();
        for (bytes, count) in [(0, 128), (1 << 20, 4), (5 << 20, 0), (0, 128)] {
            assert_eq!(flood(&lane, ":1.7", bytes).len(), count);
        }
    }

    #[test]
    fn one_user_s_flood_leaves_room_for_another_s_change() {
        let lane = Lane::with_reserve();
        let floods: Vec<_> = (0..256)
            .map(|n| flood(&lane, &format!(":1.{n}"), 100))
            .collect();
        assert_eq!(floods.iter().flatten().count(), 256 + 128);
        assert!(lane.admit(":2.0", 100).is_ok());
    }
}
