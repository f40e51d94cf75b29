//! A machine that answers from a capture, and touches nothing else.

use std::any::Any;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use mlxreg_sys::{Cause, Method, Route, RouteKind};

use super::Capture;
use super::exchange::ethtool::{GET_STATS, GET_STRINGS, NAME_BYTES};
use super::exchange::{Answer, Bytes, Protocol, Request, Verb, word};
use super::failure::Failed;
use super::file::Answers;
use crate::kernel::configfs::is_bookkeeping;
use crate::machine::{FrameHandler, Machine};

static ABSENT: Answer = Answer::Error(Failed::Errno(libc::ENOENT as u16));

/// `None` for an answer that does not fit its request.
pub type Answered<T> = Option<io::Result<T>>;

impl Answer {
    fn failure<T>(&self) -> Answered<T> {
        match self {
            Self::Error(failed) => Some(Err(failed.error())),
            _ => None,
        }
    }

    pub fn bytes(&self) -> Answered<Vec<u8>> {
        match self {
            Self::Text(text) => Some(Ok(text.clone().into_bytes())),
            Self::Bytes(Bytes(bytes)) => Some(Ok(bytes.clone())),
            _ => self.failure(),
        }
    }

    pub fn names(&self) -> Answered<Vec<String>> {
        match self {
            Self::Names(names) | Self::SomeNames(names) => Some(Ok(names.clone())),
            _ => self.failure(),
        }
    }

    pub fn target(&self) -> Answered<PathBuf> {
        match self {
            Self::Text(target) => Some(Ok(target.into())),
            _ => self.failure(),
        }
    }

    pub fn number(&self) -> Answered<u64> {
        match self {
            Self::Number(number) => Some(Ok(*number)),
            _ => self.failure(),
        }
    }

    pub fn time(&self) -> Answered<Timestamp> {
        match self {
            Self::Time(time) => Some(Ok(*time)),
            _ => None,
        }
    }

    fn flag(&self) -> Answered<bool> {
        match self {
            Self::Flag(flag) => Some(Ok(*flag)),
            _ => self.failure(),
        }
    }

    pub fn lock(&self) -> Answered<Option<Box<dyn Any + Send>>> {
        Some((self.flag()?).map(|is_free| is_free.then(|| Box::new(()) as _)))
    }

    fn frames(&self) -> Answered<Vec<Bytes>> {
        match self {
            Self::Frames(frames) => Some(Ok(frames.clone())),
            _ => self.failure(),
        }
    }

    /// Puts the reply into the buffer that holds its request.
    pub fn ethtool(&self, buffer: &mut [u8]) -> Answered<()> {
        match (word(buffer, 0), self) {
            (GET_STRINGS, Self::Names(names)) => {
                let room = buffer.get_mut(8..12 + names.len() * NAME_BYTES)?;
                room.fill(0);
                room[..4].copy_from_slice(&(names.len() as u32).to_ne_bytes());
                for (place, name) in room[4..].chunks_mut(NAME_BYTES).zip(names) {
                    (place.get_mut(..name.len())?).copy_from_slice(name.as_bytes());
                }
            }
            (GET_STATS, Self::Bytes(Bytes(reply)))
                if reply.len() == 8 + 8 * word(reply, 4) as usize =>
            {
                buffer.get_mut(..reply.len())?.copy_from_slice(reply);
            }
            (_, Self::Bytes(Bytes(reply))) if reply.len() == buffer.len() => {
                buffer.copy_from_slice(reply);
            }
            _ => return self.failure(),
        }
        Some(Ok(()))
    }

    pub fn register(&self, data: &mut [u8]) -> Option<Result<(), Cause>> {
        match self {
            Self::Bytes(Bytes(reply)) if reply.len() == data.len() => {
                data.copy_from_slice(reply);
                Some(Ok(()))
            }
            Self::Refused(refused) => Some(Err(refused.cause())),
            _ => None,
        }
    }
}

type OnGap = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Clone)]
pub struct Replay {
    capture: Capture,
    is_later: bool,
    on_gap: OnGap,
}

impl Replay {
    pub fn new(capture: Capture, on_gap: OnGap) -> Self {
        Self {
            capture,
            is_later: false,
            on_gap,
        }
    }

    /// The same machine at the second reading of its counters.
    pub fn later(&self) -> Self {
        Self {
            is_later: true,
            ..self.clone()
        }
    }

    fn answers(&self) -> &Answers {
        match self.is_later {
            false => &self.capture.content.answers,
            true => &self.capture.content.later,
        }
    }

    fn gap(&self, why: impl std::fmt::Display) -> io::Error {
        let why = format!("{}: {why}", self.capture.origin);
        (self.on_gap)(&why);
        io::Error::other(why)
    }

    fn unchangeable(&self) -> io::Error {
        self.gap("a capture can only be read, and this would change its host")
    }

    /// Whether the listing of a folder above `path` shows that there is no such thing.
    fn lacks(&self, path: &Path) -> bool {
        let is_missing = |path: &Path| {
            let listing = Request::path(Verb::List, path.parent()?).to_string();
            let name = path.file_name()?;
            Some(match self.answers().get(&listing)? {
                Answer::Names(names) => names.iter().all(|known| name != &**known),
                other => other.is_absence(),
            })
        };
        path.ancestors().find_map(is_missing).unwrap_or(false)
    }

    fn answer<T, E: From<io::Error>>(
        &self,
        request: Request,
        take: impl FnOnce(&Answer) -> Option<Result<T, E>>,
    ) -> Result<T, E> {
        let key = request.to_string();
        let inferred = || match &request {
            // No folder is really made, so there is none to keep track of.
            Request::Path(Verb::List | Verb::Lock, path) if is_bookkeeping(path.as_ref()) => {
                Some(&ABSENT)
            }
            Request::Path(Verb::Read | Verb::List | Verb::Link | Verb::Inode, path) => {
                self.lacks(path.as_ref()).then_some(&ABSENT)
            }
            _ => None,
        };
        let why = match self.answers().get(&key).or_else(inferred) {
            Some(Answer::Withheld) => format!("the answer to `{key}` was withheld from it"),
            Some(answer) => match take(answer) {
                Some(outcome) => return outcome,
                None => format!("damaged: its answer to `{key}` does not fit that request"),
            },
            None => match (&request, &*self.capture.content.host.release) {
                (Request::Lldpd, _) => "it was captured without LLDP".into(),
                (Request::Path(Verb::Lock, _), _) => return Err(self.unchangeable().into()),
                (_, env!("CARGO_PKG_VERSION")) => format!("it has no answer to `{key}`"),
                (_, release) => format!("it has no answer to `{key}`; roce-host {release} made it"),
            },
        };
        Err(self.gap(why).into())
    }
}

impl Machine for Replay {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.answer(Request::path(Verb::Read, path), Answer::bytes)
    }

    fn read_at(&self, path: &Path, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        self.answer(Request::part(path, offset, length), Answer::bytes)
    }

    fn write(&self, _: &Path, _: &[u8]) -> io::Result<()> {
        Err(self.unchangeable())
    }

    fn replace(&self, _: &Path, _: Option<&[u8]>) -> io::Result<()> {
        Err(self.unchangeable())
    }

    fn writable(&self, path: &Path) -> bool {
        let flag = |answer: &Answer| answer.flag().filter(Result::is_ok);
        (self.answer(Request::path(Verb::Writable, path), flag)).unwrap_or(false)
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        self.answer(Request::path(Verb::List, path), Answer::names)
    }

    fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        self.answer(Request::path(Verb::Link, path), Answer::target)
    }

    fn inode(&self, path: &Path) -> io::Result<u64> {
        self.answer(Request::path(Verb::Inode, path), Answer::number)
    }

    fn make_dir(&self, path: &Path) -> io::Result<()> {
        (self.answer(Request::path(Verb::MakeDir, path), Answer::flag)).map(drop)
    }

    fn remove_dir(&self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    fn try_lock(&self, path: &Path) -> io::Result<Option<Box<dyn Any + Send>>> {
        self.answer(Request::path(Verb::Lock, path), Answer::lock)
    }

    fn netlink(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        self.answer(Request::netlink(Protocol::Route, request), Answer::bytes)
    }

    fn rdma_netlink(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        self.answer(Request::netlink(Protocol::Rdma, request), Answer::bytes)
    }

    fn generic_netlink(&self, request: &[u8]) -> io::Result<Vec<u8>> {
        self.answer(Request::netlink(Protocol::Generic, request), Answer::bytes)
    }

    fn ethtool(&self, netdev: &str, buffer: &mut [u8]) -> io::Result<()> {
        let request = Request::ethtool(netdev, buffer);
        self.answer(request, |answer| answer.ethtool(buffer))
    }

    fn registers(&self, pci: &str, _: Option<RouteKind>) -> Result<Box<dyn Route>, Cause> {
        let kind = self.answer(Request::Route(pci.into()), |answer| match answer {
            Answer::Text(kind) => kind.parse().ok().map(Ok),
            Answer::Refused(refused) => Some(Err(refused.cause())),
            _ => None,
        })?;
        Ok(Box::new(Registers {
            kind,
            pci: pci.into(),
            replay: self.clone(),
        }))
    }

    fn run(&self, _: &str, _: &[&str]) -> io::Result<bool> {
        Err(self.unchangeable())
    }

    fn lldpd_neighbors(&self) -> io::Result<Vec<u8>> {
        self.answer(Request::Lldpd, Answer::bytes)
    }

    fn listen_lldp(
        &self,
        netdevs: &[&str],
        _: Duration,
        heard: &mut FrameHandler,
    ) -> io::Result<()> {
        for &netdev in netdevs {
            let frames = self.answer(Request::Frames(netdev.into()), Answer::frames)?;
            if !frames.iter().all(|frame| heard(netdev, &frame.0)) {
                break;
            }
        }
        Ok(())
    }

    fn now(&self, subject: &str) -> Timestamp {
        (self.answer(Request::Clock(subject.into()), Answer::time)).unwrap_or_default()
    }
}

struct Registers {
    kind: RouteKind,
    pci: String,
    replay: Replay,
}

impl Route for Registers {
    fn kind(&self) -> RouteKind {
        self.kind
    }

    fn access(&mut self, method: Method, id: u16, data: &mut [u8]) -> Result<(), Cause> {
        if method != Method::Get {
            return Err(self.replay.unchangeable().into());
        }
        let request = Request::Register(self.pci.clone(), id, (&*data).into());
        self.replay.answer(request, |answer| answer.register(data))
    }
}
