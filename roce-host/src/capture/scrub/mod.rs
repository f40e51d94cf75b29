//! Takes secrets out of what was recorded, and replaces identities.
//!
//! An answer is kept only if a rule here knows what it holds, and then only as much of it as the
//! library reads. Any other is withheld, which a replay reports.

mod addresses;
mod files;
pub mod generic;
mod identities;
mod libraries;
mod lldp;
mod network;
mod state;
mod wire;

use identities::Identities;

use super::exchange::{Answer, Bytes, Request, Verb};
use super::failure::{Failed, Refused};
use super::file::{Answers, Content, Header};
use super::record::Log;

struct Scrubber {
    ids: Identities,
    state_directory: String,
}

pub fn all(header: Header, first: Log, second: Log) -> Content {
    let mut scrubber = Scrubber {
        ids: Identities::new(header.identities_kept),
        state_directory: header.state_directory.clone(),
    };
    if !header.identities_kept {
        // An identity can turn up before the answer that shows it to be one.
        scrubber.answers(&first);
        scrubber.answers(&second);
        scrubber.ids.settle(&vocabulary(&first));
    }
    let host = Header {
        state_directory: scrubber.ids.text(&header.state_directory),
        ssh: (header.ssh).map(|ends| ends.map(|end| scrubber.ids.ip(end))),
        ..header
    };
    Content {
        host,
        answers: scrubber.answers(&first),
        later: scrubber.answers(&second),
    }
}

/// The words that mean something to the library or the kernel. A host may be called one of them.
fn vocabulary(log: &Log) -> String {
    let mut words = std::collections::BTreeSet::from([include_str!("vocabulary.txt").to_owned()]);
    words.extend(
        crate::PRESETS
            .iter()
            .map(|(name, toml)| format!("{name} {toml}")),
    );
    words.extend(crate::settings::all().map(|it| format!("{} {} {}", it.key, it.kind, it.help)));
    for request in log.keys() {
        if let Request::Path(Verb::Read | Verb::Link, path) = request
            && let Some(path) = path.strip_prefix("/sys/").or(path.strip_prefix("/proc/"))
            && !path.starts_with("class/block/")
        {
            words.extend(path.rsplit('/').next().map(Into::into));
        }
    }
    Vec::from_iter(words).join("\n").to_ascii_lowercase()
}

impl Scrubber {
    fn answers(&mut self, log: &Log) -> Answers {
        let scrubbed = |(request, answer)| {
            let answer = self.answer(request, answer).filter(|it| !self.leaks(it));
            let request = self.request(request)?.to_string();
            Some((request, answer.unwrap_or(Answer::Withheld)))
        };
        log.iter().filter_map(scrubbed).collect()
    }

    /// The request as a reader will make it once the answers before it are scrubbed.
    fn request(&mut self, request: &Request) -> Option<Request> {
        let mut request = request.clone();
        match &mut request {
            Request::Path(_, text)
            | Request::Part(text, ..)
            | Request::Ethtool(text, _)
            | Request::Frames(text)
            | Request::Clock(text) => *text = self.ids.text(text),
            Request::Netlink {
                protocol,
                kind,
                payload,
                ..
            } => payload.0 = wire::request(&mut self.ids, *protocol, *kind, &payload.0)?,
            Request::Route(_) | Request::Register(..) | Request::Lldpd => {}
        }
        Some(request)
    }

    fn answer(&mut self, request: &Request, answer: &Answer) -> Option<Answer> {
        let ids = &mut self.ids;
        let bytes = |bytes| Answer::Bytes(Bytes(bytes));
        Some(match (request, answer) {
            (_, Answer::Flag(_) | Answer::Number(_) | Answer::Time(_)) => answer.clone(),
            (_, Answer::Error(_) | Answer::Refused(_)) => {
                let mut answer = answer.clone();
                if let Answer::Error(Failed::Other { message, .. })
                | Answer::Refused(
                    Refused::NoRoute(message)
                    | Refused::Withheld(message)
                    | Refused::Fault(message),
                ) = &mut answer
                {
                    *message = ids.text(message);
                }
                answer
            }
            (Request::Path(Verb::Read, path), _) => {
                let content = answer.bytes()?.ok()?;
                Answer::Text(self.file(path, &String::from_utf8_lossy(&content))?)
            }
            (Request::Path(Verb::List, path), Answer::Names(names)) => self.listing(path, names)?,
            (Request::Path(Verb::Link, _), Answer::Text(target)) => Answer::Text(ids.text(target)),
            (&Request::Netlink { protocol, kind, .. }, Answer::Bytes(Bytes(replies))) => {
                bytes(wire::replies(ids, protocol, kind, replies)?)
            }
            // The library reads headers and control words there, and never a serial number.
            (Request::Part(path, ..), _) if path.ends_with("/config") => answer.clone(),
            (Request::Ethtool(..), Answer::Names(_)) | (Request::Route(_), _) => answer.clone(),
            (Request::Ethtool(..), Answer::Bytes(Bytes(reply))) => {
                bytes(wire::ethtool(ids, reply)?)
            }
            (Request::Register(_, id, _), Answer::Bytes(Bytes(reply))) => {
                bytes(wire::register(ids, *id, reply)?)
            }
            (Request::Lldpd, _) => Answer::Text(lldp::lldpd(ids, &answer.bytes()?.ok()?)),
            (Request::Frames(_), Answer::Frames(frames)) => {
                let frames = frames.iter().filter_map(|it| lldp::frame(ids, &it.0));
                Answer::Frames(frames.map(Bytes).collect())
            }
            _ => return None,
        })
    }

    /// A last look, for an address where no rule expected one.
    fn leaks(&self, answer: &Answer) -> bool {
        matches!(answer, Answer::Bytes(Bytes(bytes)) if self.ids.is_any_in(bytes))
    }
}
