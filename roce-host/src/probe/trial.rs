//! Which packets are sent, and in which order. Every loop here has a fixed bound.

use std::io;
use std::net::IpAddr;
use std::time::{Duration, Instant};

use super::report::{Fate, dscp_differs, loses_ecn};
use crate::machine::echo::{Answer, Echo, LARGEST_PACKET, Reply};

const GREETINGS: u32 = 8;
const TRIES: u32 = 3;
const QUOTE_TRIES: u32 = 2;
const HALVINGS: u32 = LARGEST_PACKET.ilog2() + 1;
/// rdma_cm's, NCCL's and UCX's.
const CLASSES: u32 = 3;
/// The least MTU of IPv4, which has room for an echo of either family.
pub const SMALL: u32 = 68;

/// The most packets that one peer is sent, with the one ARP request.
pub const MOST_PACKETS: u32 =
    GREETINGS + 1 + CLASSES * (TRIES + QUOTE_TRIES) + (TRIES + HALVINGS + TRIES - 1) + TRIES;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Question {
    Echo { tos: u8, size: u32 },
    ClosedPort { tos: u8 },
}

const CONTROL: Question = Question::Echo {
    tos: 0,
    size: SMALL,
};

/// Something that carries questions to a peer.
pub trait Wire {
    fn send(&mut self, sequence: u16, question: Question) -> io::Result<()>;
    fn receive(&mut self, sequence: u16, deadline: Instant) -> io::Result<Option<Answer>>;
    fn sees_quotes(&self) -> bool;
}

impl Wire for Echo {
    fn send(&mut self, sequence: u16, question: Question) -> io::Result<()> {
        match question {
            Question::Echo { tos, size } => self.send_request(sequence, tos, size),
            Question::ClosedPort { tos } => self.send_datagram(sequence, tos),
        }
    }

    fn receive(&mut self, sequence: u16, deadline: Instant) -> io::Result<Option<Answer>> {
        Echo::receive(self, sequence, deadline)
    }

    fn sees_quotes(&self) -> bool {
        Echo::sees_quotes(self)
    }
}

/// One question, however often it was sent, and what came of it.
#[derive(Debug)]
pub struct Exchange {
    pub question: Question,
    pub sent: u32,
    pub answer: Option<Answer>,
    /// Why the kernel would not send it.
    pub failure: Option<io::Error>,
}

impl Exchange {
    pub fn reply(&self) -> Option<Reply> {
        match self.answer {
            Some(Answer::Reply(reply)) => Some(reply),
            _ => None,
        }
    }
}

/// What became of one ToS.
#[derive(Clone, Copy, Debug)]
pub struct Marks {
    pub sent: u8,
    pub arrived: Option<u8>,
    pub returned: Option<u8>,
}

impl Marks {
    pub fn fate(self, is_lost: fn(u8, u8) -> bool) -> Fate {
        match (self.returned, self.arrived) {
            (None, _) => Fate::Dropped,
            (Some(returned), _) if !is_lost(self.sent, returned) => Fate::Kept,
            (_, None) => Fate::Lost,
            (_, Some(arrived)) if is_lost(self.sent, arrived) => Fate::LostOutbound,
            _ => Fate::LostReturning,
        }
    }
}

/// The largest request that was answered.
#[derive(Clone, Copy, Debug)]
pub struct Largest {
    pub size: u32,
    /// The router that refused a larger one.
    pub router: Option<IpAddr>,
}

/// What the packets after the greeting showed.
#[derive(Debug, Default)]
pub struct Seen {
    pub marks: Vec<Marks>,
    pub largest: Option<Largest>,
    /// A packet that was lost once was answered at another time, so silence means nothing.
    pub is_unsteady: bool,
}

pub struct Trial<W> {
    pub wire: W,
    timeout: Duration,
    pub log: Vec<Exchange>,
}

impl<W: Wire> Trial<W> {
    pub fn new(wire: W, timeout: Duration) -> Self {
        Self {
            wire,
            timeout,
            log: Vec::new(),
        }
    }

    /// Whether the peer answers at all. The tries are spread until `deadline`, for a new link.
    pub fn greet(&mut self, deadline: Instant) -> io::Result<bool> {
        let pause = deadline.saturating_duration_since(Instant::now()) / GREETINGS;
        Ok(self
            .ask(CONTROL, GREETINGS, pause.max(self.timeout))?
            .reply()
            .is_some())
    }

    pub fn measure(&mut self, classes: &[u8], mtu: u32) -> io::Result<Seen> {
        let mut seen = Seen::default();
        for &tos in classes.iter().take(CLASSES as usize) {
            seen.marks.push(self.mark(tos)?);
        }
        let passes = seen.marks.iter().find(|it| it.returned.is_some());
        seen.largest = self.largest(passes.map_or(0, |it| it.sent), mtu.min(LARGEST_PACKET))?;
        let is_lost = |it: &Exchange| matches!(it.answer, None | Some(Answer::Refused { .. }));
        let was_silent = self.log.iter().any(is_lost);
        seen.is_unsteady = seen.largest.is_none()
            || (was_silent && self.ask(CONTROL, TRIES, self.timeout)?.reply().is_none());
        Ok(seen)
    }

    fn mark(&mut self, tos: u8) -> io::Result<Marks> {
        let returned = self.echo(tos, SMALL, TRIES)?.reply().map(|it| it.tos);
        let is_changed = returned.is_some_and(|it| dscp_differs(tos, it) || loses_ecn(tos, it));
        let mut arrived = None;
        // Peers limit these errors, so one is drawn only when there is a direction to tell.
        if is_changed && self.wire.sees_quotes() {
            let asked = self.ask(Question::ClosedPort { tos }, QUOTE_TRIES, self.timeout)?;
            if let Some(Answer::Quote(tos)) = asked.answer {
                arrived = Some(tos);
            }
        }
        Ok(Marks {
            sent: tos,
            arrived,
            returned,
        })
    }

    /// `None` if a loss misled the search.
    fn largest(&mut self, tos: u8, mtu: u32) -> io::Result<Option<Largest>> {
        let (mut fits, mut too_large) = (SMALL.min(mtu), mtu + 1);
        let (mut size, mut router, mut is_certain) = (mtu, None, true);
        for step in 0..=HALVINGS {
            let tries = if step == 0 { TRIES } else { 1 };
            let mut hint = None;
            match self.echo(tos, size, tries)?.answer {
                Some(Answer::Reply(_)) => fits = size,
                Some(Answer::TooBig { router: by, mtu }) if (fits..size).contains(&mtu) => {
                    (too_large, router, is_certain) = (mtu + 1, Some(by), true);
                    hint = Some(mtu);
                }
                _ => (too_large, router, is_certain) = (size, None, step == 0),
            }
            if fits + 1 >= too_large {
                let is_misled =
                    !is_certain && self.echo(tos, too_large, TRIES - 1)?.reply().is_some();
                return Ok((!is_misled).then_some(Largest { size: fits, router }));
            }
            size = hint.unwrap_or(fits.midpoint(too_large));
        }
        Ok(None)
    }

    fn echo(&mut self, tos: u8, size: u32, tries: u32) -> io::Result<&Exchange> {
        self.ask(Question::Echo { tos, size }, tries, self.timeout)
    }

    /// Every try has the same number, so that a late answer still counts.
    fn ask(&mut self, question: Question, tries: u32, pause: Duration) -> io::Result<&Exchange> {
        let sequence = self.log.len();
        let mut exchange = Exchange {
            question,
            sent: 0,
            answer: None,
            failure: None,
        };
        'tries: while exchange.sent < tries {
            exchange.sent += 1;
            exchange.failure = self.wire.send(sequence as u16, question).err();
            let deadline = Instant::now() + pause;
            while let Some(answer) = self.wire.receive(sequence as u16, deadline)? {
                exchange.answer = Some(answer);
                if !matches!(answer, Answer::Refused { .. }) {
                    break 'tries;
                }
            }
        }
        self.log.push(exchange);
        Ok(&self.log[sequence])
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// A path that clears every ToS, and loses the packets whose bits are set in `lost`.
    struct Path {
        mtu: u32,
        lost: u64,
        sent: u32,
        answer: Option<Answer>,
    }

    impl Wire for Path {
        fn send(&mut self, _: u16, question: Question) -> io::Result<()> {
            self.answer = match question {
                _ if self.lost >> self.sent & 1 == 1 => None,
                Question::Echo { size, .. } => {
                    (size <= self.mtu).then_some(Answer::Reply(Reply::default()))
                }
                Question::ClosedPort { .. } => Some(Answer::Quote(0)),
            };
            self.sent += 1;
            Ok(())
        }

        fn receive(&mut self, _: u16, _: Instant) -> io::Result<Option<Answer>> {
            Ok(self.answer.take())
        }

        fn sees_quotes(&self) -> bool {
            true
        }
    }

    fn run(own: u32, mtu: u32, lost: u64) -> (Seen, u32) {
        let mut trial = Trial::new(
            Path {
                mtu,
                lost,
                sent: 0,
                answer: None,
            },
            Duration::ZERO,
        );
        trial.greet(Instant::now()).unwrap();
        let seen = trial.measure(&[106, 162, 194, 2], own).unwrap();
        (seen, trial.wire.sent)
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn no_loss_breaks_the_bound(own in SMALL..70_000, mtu in SMALL..70_000, a: u64, b: u64) {
            for lost in [a, a | b, u64::MAX] {
                prop_assert!(run(own, mtu, lost).1 < MOST_PACKETS);
            }
        }

        #[test]
        fn one_loss_gives_the_exact_mtu_or_none(own in SMALL..10_000, mtu in SMALL..10_000, lost in 0..30u32) {
            let exact = own.min(mtu);
            prop_assert_eq!(run(own, mtu, 0).0.largest.map(|it| it.size), Some(exact));
            let (seen, _) = run(own, mtu, 1u64 << lost);
            prop_assert!(seen.largest.map_or(seen.is_unsteady, |it| it.size == exact));
        }
    }
}
