//! A machine that notes each answer of another, and lets no change through.
//!
//! It repeats its first answer to a request, so readers take the turns that they will in a replay.
//! The bookkeeping of configfs passes unrecorded, so that a capture that is killed leaves no folder.

use std::any::Any;
use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;
use mlxreg_sys::{Cause, Method, Route, RouteKind};

use super::exchange::{Answer, Bytes, Protocol, Request, Verb, ethtool, word};
use super::failure::{Failed, Refused};
use super::replay::Answered;
use super::scrub::generic;
use crate::Host;
use crate::health::libraries::{ENVIRONMENT, VARIABLES};
use crate::kernel::configfs::{self, is_bookkeeping};
use crate::machine::{FrameHandler, Machine};

/// A neighbour repeats itself, so more than this on one port is a flood.
const MOST_FRAMES: usize = 16;

pub type Log = HashMap<Request, Answer>;

#[derive(Clone)]
pub struct Recorder {
    host: Host,
    log: Arc<Mutex<Log>>,
}

fn read_only() -> io::Error {
    io::Error::other("a capture only reads")
}

fn our_variables(environment: &str) -> String {
    let is_ours = |it: &&str| {
        it.split_once('=')
            .is_some_and(|(name, _)| VARIABLES.contains(&name))
    };
    environment.split_inclusive('\0').filter(is_ours).collect()
}

fn refusal(cause: &Cause) -> Answer {
    Refused::of(cause).map_or(Answer::Withheld, Answer::Refused)
}

impl Recorder {
    pub fn on(host: &Host) -> Self {
        Self {
            host: host.clone(),
            log: Arc::default(),
        }
    }

    pub fn finish(self) -> Log {
        std::mem::take(&mut self.log())
    }

    fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn once(&self, request: Request, ask: impl FnOnce(&dyn Machine) -> Answer) -> Answer {
        if let Some(known) = self.log().get(&request) {
            return known.clone();
        }
        let answer = ask(self.host.machine());
        self.log().entry(request).or_insert(answer).clone()
    }

    fn answer<T>(
        &self,
        request: Request,
        ask: impl FnOnce(&dyn Machine) -> Answer,
        take: impl FnOnce(&Answer) -> Answered<T>,
    ) -> io::Result<T> {
        take(&self.once(request, ask)).unwrap_or_else(|| Err(read_only()))
    }
}

impl Machine for Recorder {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        if is_bookkeeping(path) {
            return self.host.machine().read(path);
        }
        let request = Request::path(Verb::Read, path);
        // Another tool can remove a folder of configfs under its reader, who then tries again.
        if path.starts_with(configfs::ROOT) {
            let mut log = self.log();
            if log.get(&request).is_some_and(Answer::is_absence) {
                log.remove(&request);
            }
        }
        // Readers must not be led into this user's home, whose name would then be in the record.
        let content = |bytes: Vec<u8>| match path == Path::new(ENVIRONMENT) {
            true => Answer::Text(our_variables(&String::from_utf8_lossy(&bytes))),
            false => Answer::content(bytes),
        };
        let ask = |real: &dyn Machine| Answer::of(real.read(path), content);
        self.answer(request, ask, Answer::bytes)
    }

    fn read_at(&self, path: &Path, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let bytes = |bytes| Answer::Bytes(Bytes(bytes));
        let ask = |real: &dyn Machine| Answer::of(real.read_at(path, offset, length), bytes);
        self.answer(Request::part(path, offset, length), ask, Answer::bytes)
    }

    fn write(&self, _: &Path, _: &[u8]) -> io::Result<()> {
        Err(read_only())
    }

    fn replace(&self, path: &Path, bytes: Option<&[u8]>) -> io::Result<()> {
        if is_bookkeeping(path) {
            return self.host.machine().replace(path, bytes);
        }
        Err(read_only())
    }

    fn writable(&self, path: &Path) -> bool {
        let ask = |real: &dyn Machine| Answer::Flag(real.writable(path));
        self.once(Request::path(Verb::Writable, path), ask) == Answer::Flag(true)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        if is_bookkeeping(path) {
            return self.host.machine().list(path);
        }
        let ask = |real: &dyn Machine| Answer::of(real.list(path), Answer::Names);
        self.answer(Request::path(Verb::List, path), ask, Answer::names)
    }

    fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        let text = |target: PathBuf| Answer::Text(target.to_string_lossy().into_owned());
        let ask = |real: &dyn Machine| Answer::of(real.read_link(path), text);
        self.answer(Request::path(Verb::Link, path), ask, Answer::target)
    }

    fn inode(&self, path: &Path) -> io::Result<u64> {
        if is_bookkeeping(path) {
            return self.host.machine().inode(path);
        }
        let ask = |real: &dyn Machine| Answer::of(real.inode(path), Answer::Number);
        self.answer(Request::path(Verb::Inode, path), ask, Answer::number)
    }

    /// Reading rdma_cm's configfs takes a folder, which its reader removes again.
    fn make_dir(&self, path: &Path) -> io::Result<()> {
        let made = self.host.machine().make_dir(path);
        let answer =
            (made.as_ref().err().map(Failed::of)).map_or(Answer::Flag(true), Answer::Error);
        self.once(Request::path(Verb::MakeDir, path), |_| answer);
        made
    }

    fn remove_dir(&self, path: &Path) -> io::Result<()> {
        self.host.machine().remove_dir(path)
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Any + Send>>> {
        if is_bookkeeping(path) {
            return self.host.machine().try_lock(path);
        }
        let ask = |real: &dyn Machine| match real.read(path) {
            // Nobody holds a lock that has no file, and taking it would make one.
            Err(error) if error.kind() == ErrorKind::NotFound => Answer::Flag(true),
            _ => Answer::of(real.try_lock(path), |lock| Answer::Flag(lock.is_some())),
        };
        self.answer(Request::path(Verb::Lock, path), ask, Answer::lock)
    }

    fn netlink(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        let key = Request::netlink(Protocol::Route, request);
        // Each family of rtnetlink has four types: new, delete, get and set.
        let is_get = matches!(key, Request::Netlink { kind, .. } if kind % 4 == 2);
        let ask = |real: &dyn Machine| match is_get {
            true => Answer::of(real.netlink(request), |reply| Answer::Bytes(Bytes(reply))),
            false => Answer::Withheld,
        };
        self.answer(key, ask, Answer::bytes)
    }

    fn rdma_netlink(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        let bytes = |reply| Answer::Bytes(Bytes(reply));
        let ask = |real: &dyn Machine| Answer::of(real.rdma_netlink(request), bytes);
        self.answer(
            Request::netlink(Protocol::Rdma, request),
            ask,
            Answer::bytes,
        )
    }

    fn generic_netlink(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        let key = Request::netlink(Protocol::Generic, request);
        let is_get = matches!(&key, Request::Netlink { kind, payload, .. } if generic::is_get(*kind, &payload.0));
        let ask = |real: &dyn Machine| match is_get {
            true => Answer::of(real.generic_netlink(request), |reply| {
                Answer::Bytes(Bytes(reply))
            }),
            false => Answer::Withheld,
        };
        self.answer(key, ask, Answer::bytes)
    }

    fn ethtool(&self, netdev: &str, buffer: &mut [u8]) -> io::Result<()> {
        use ethtool::*;
        let (request, command) = (Request::ethtool(netdev, buffer), word(buffer, 0));
        let reply = |buffer: &[u8]| match command {
            GET_STRINGS => {
                let name = |name: &[u8; NAME_BYTES]| {
                    let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
                    String::from_utf8_lossy(name).into_owned()
                };
                let names = buffer[12..].as_chunks().0.iter().map(name);
                Answer::Names(names.take(word(buffer, 8) as usize).collect())
            }
            GET_STATS => {
                let length = 8 + 8 * word(buffer, 4) as usize;
                Answer::Bytes(buffer[..length.min(buffer.len())].into())
            }
            _ => Answer::Bytes(buffer.into()),
        };
        let answer = self.once(request, |real| match command {
            GET_PAUSE | GET_STRINGS | GET_STATS | GET_PERMANENT_ADDRESS | GET_TUNABLE => {
                Answer::of(real.ethtool(netdev, buffer), |()| reply(buffer))
            }
            _ => Answer::Withheld,
        });
        (answer.ethtool(buffer)).unwrap_or_else(|| Err(read_only()))
    }

    fn registers(&self, pci: &str, only: Option<RouteKind>) -> Result<Box<dyn Route>, Cause> {
        let opened = self.host.machine().registers(pci, only);
        let answer =
            (opened.as_ref()).map_or_else(refusal, |it| Answer::Text(it.kind().to_string()));
        if let Answer::Refused(first) = self.once(Request::Route(pci.into()), |_| answer) {
            return Err(first.cause());
        }
        Ok(Box::new(Registers {
            route: opened?,
            pci: pci.into(),
            recorder: self.clone(),
        }))
    }

    fn run(&self, _: &str, _: &[&str]) -> io::Result<bool> {
        Err(read_only())
    }

    fn lldpd_neighbors(&self) -> io::Result<Vec<u8>> {
        let ask = |real: &dyn Machine| Answer::of(real.lldpd_neighbors(), Answer::content);
        self.answer(Request::Lldpd, ask, Answer::bytes)
    }

    fn listen_lldp(
        &self,
        netdevs: &[&str],
        wait: Duration,
        heard: &mut FrameHandler,
    ) -> io::Result<()> {
        let mut frames = HashMap::<String, Vec<Bytes>>::new();
        let listened = (self.host.machine()).listen_lldp(netdevs, wait, &mut |netdev, frame| {
            let kept = frames.entry(netdev.into()).or_default();
            if !kept.contains(&frame.into()) {
                kept.truncate(MOST_FRAMES - 1);
                kept.push(frame.into());
            }
            heard(netdev, frame)
        });
        for &netdev in netdevs {
            let answer = match (frames.remove(netdev), &listened) {
                (None, Err(error)) => Answer::Error(Failed::of(error)),
                (frames, _) => Answer::Frames(frames.unwrap_or_default()),
            };
            self.once(Request::Frames(netdev.into()), |_| answer);
        }
        listened
    }

    fn now(&self, subject: &str) -> Timestamp {
        let ask = |real: &dyn Machine| Answer::Time(real.now(subject));
        let answer = self.answer(Request::Clock(subject.into()), ask, Answer::time);
        answer.unwrap_or_default()
    }
}

/// It reads each register whole, since another reader may want other fields of the same reply.
struct Registers {
    route: Box<dyn Route>,
    pci: String,
    recorder: Recorder,
}

impl Route for Registers {
    fn kind(&self) -> RouteKind {
        self.route.kind()
    }

    fn access(&mut self, method: Method, id: u16, data: &mut [u8]) -> Result<(), Cause> {
        if method != Method::Get {
            return Err(read_only().into());
        }
        let request = Request::Register(self.pci.clone(), id, (&*data).into());
        // A refusal that may be a passing failure is asked again, and the second answer counts.
        let is_doubtful =
            |it: &Answer| matches!(it, Answer::Refused(why) if why.cause().is_ambiguous());
        let mut log = self.recorder.log();
        if log.get(&request).is_some_and(is_doubtful) {
            log.remove(&request);
        }
        drop(log);
        let ask = |_: &dyn Machine| match self.route.access(method, id, data) {
            Ok(()) => Answer::Bytes((&*data).into()),
            Err(cause) => refusal(&cause),
        };
        let answer = self.recorder.once(request, ask);
        (answer.register(data)).unwrap_or_else(|| Err(read_only().into()))
    }
}
