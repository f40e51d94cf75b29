//! Sends a few packets down each rail, and tells what the path did to them.
//!
//! ```no_run
//! use roce_host::{Host, probe};
//!
//! let peers = ["10.0.1.2".parse()?, "ens2np0=10.0.2.2".parse()?];
//! for rail in Host::linux().probe(&peers, &probe::Options::default())?.rails {
//!     println!("{}: {:?} {:?}", rail.peer, rail.mtu, rail.findings);
//! }
//! # Ok::<(), roce_host::Error>(())
//! ```

mod classes;
mod contact;
mod path;
mod peer;
mod priority;
mod reach;
mod report;
mod tables;
mod trial;
mod way;

use std::time::{Duration, Instant};

use classes::{Marking, Settings};
use contact::{Caller, Contact};
pub use peer::Peer;
use priority::Ledger;
pub use report::*;
pub use trial::MOST_PACKETS;
use trial::Seen;
use way::{Interface, Network};

use crate::counters::{Counters, Meter};
use crate::machine::{Linux, Machine};
use crate::settings::Need;
use crate::{Error, Host, Result, Selection, Topology};

/// The most peers in one probe. Each takes a thread and up to three sockets.
pub const MOST_PEERS: usize = 128;
const LONGEST_WAIT: Duration = Duration::from_secs(600);
const NEEDS_RAW: &str = "that needs root or CAP_NET_RAW";

/// How to probe.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The interfaces or ports for peers that name none. Empty means every ConnectX port.
    pub devices: Vec<String>,
    /// The ToS to send, instead of those that the port's RoCE would.
    pub tos: Option<u8>,
    /// How long a rail has to come up and give its first reply.
    pub wait: Duration,
    /// How long each later reply may take.
    pub timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            devices: Vec::new(),
            tos: None,
            wait: Duration::from_secs(5),
            timeout: Duration::from_millis(200),
        }
    }
}

/// All that was learnt of a peer that packets could be sent to.
struct Outcome {
    contact: Contact,
    markings: Result<Vec<Marking>, String>,
    /// `None` if it did not answer.
    seen: Option<Seen>,
}

impl Host {
    /// Probes all the peers at once, each with at most [`MOST_PACKETS`]. It takes no lock.
    ///
    /// The packets are real, so a host that is not this process's own is refused.
    pub fn probe(&self, peers: &[Peer], options: &Options) -> Result<Probe> {
        self.may_probe(peers, options)?;
        let (machine, topology) = (self.machine(), self.topology()?);
        let network = Network::read(machine, &topology)?;
        let targets = targets(&network, peers, options)?;
        let caller = Caller {
            machine,
            network: &network,
            deadline: Instant::now() + options.wait,
            timeout: options.timeout,
        };
        let called = at_once(&targets, |(peer, only)| caller.call(peer, only))?;

        let contacts = called.iter().flatten().filter(|it| it.answers);
        let selection = ports_under(contacts.map(|it| &it.way.interface));
        let settings = (selection.as_ref())
            .map(|it| self.probe_settings(&topology, it))
            .transpose()?;
        let meter = selection.map(|it| self.meter(&it)).transpose()?;
        let mut meter = meter.map(Meter::without_algorithms);
        let mut read = || meter.as_mut().map(Meter::read).transpose();
        let before = read()?;
        let outcomes = at_once(called, |called| match called {
            Ok(contact) => measure(contact, settings.as_ref(), options).map(Ok),
            Err(obstacle) => Ok(Err(obstacle)),
        })?;
        let readings: Vec<Counters> = before.into_iter().chain(read()?).collect();

        let ledger = Ledger {
            readings: &readings,
            outcomes: outcomes.iter().flatten().collect(),
        };
        let contacts: Vec<_> = ledger.outcomes.iter().map(|it| &it.contact).collect();
        let rails = targets
            .iter()
            .zip(&outcomes)
            .map(|((peer, _), outcome)| match outcome {
                Err(obstacle) => reach::blocked(peer.address, obstacle),
                Ok(outcome) => {
                    let mut rail = reach::judge(&outcome.contact, &network);
                    reach::compare(&mut rail, &outcome.contact, &contacts);
                    if let Some(seen) = &outcome.seen {
                        path::judge(&mut rail, outcome, seen, &ledger);
                    }
                    rail
                }
            });
        Ok(Probe {
            rails: rails.collect(),
        })
    }

    fn may_probe(&self, peers: &[Peer], options: &Options) -> Result<()> {
        let own: &dyn Machine = &Linux;
        if self.is_simulated()
            || self.is_replayed()
            || self.machine().boot_id()? != own.boot_id()?
        {
            return Err(Error::unsupported(
                "`probe` sends real packets, so it cannot run on a simulated or replayed host",
            ));
        }
        if !(1..=MOST_PEERS).contains(&peers.len()) {
            let count = peers.len();
            return Err(Error::invalid(format!(
                "a probe takes from 1 to {MOST_PEERS} peers, and not {count}"
            )));
        }
        if options.wait.max(options.timeout) > LONGEST_WAIT || options.timeout.is_zero() {
            return Err(Error::invalid(
                "the wait and the time-out can be at most 10 minutes, and the time-out cannot be 0",
            ));
        }
        Ok(())
    }

    fn probe_settings(&self, topology: &Topology, selection: &Selection) -> Result<Settings> {
        // Damaged state leaves every port a compute port, which only adds classes.
        let (_, storage) = self.profiles_and_storage().unwrap_or_default();
        Ok(Settings {
            snapshot: self.read(&mut self.session(), topology, selection, &Need::Glance)?,
            storage,
        })
    }
}

/// Each peer once, with the interfaces that it may use. A wrong one is refused before any packet.
fn targets<'a>(
    network: &'a Network,
    peers: &'a [Peer],
    options: &Options,
) -> Result<Vec<(&'a Peer, Vec<&'a Interface>)>> {
    let mut shared = Vec::new();
    for name in &options.devices {
        shared.extend(network.named(name)?);
    }
    let (mut targets, mut seen) = (Vec::new(), Vec::new());
    for peer in peers {
        let only = match &peer.device {
            Some(name) => network.named(name)?,
            None => shared.clone(),
        };
        let way = network.way_to(peer, &only)?;
        let key = (
            peer.address,
            way.map(|it| it.interface.index).map_err(|_| &peer.device),
        );
        if !seen.contains(&key) {
            seen.push(key);
            targets.push((peer, only));
        }
    }
    Ok(targets)
}

/// The ports under these interfaces, and the VFs among them. `None` if there is no port.
fn ports_under<'a>(interfaces: impl Iterator<Item = &'a Interface>) -> Option<Selection> {
    let mut selection = Selection::default();
    for interface in interfaces {
        for port in &interface.ports {
            selection.vfs |= !port
                .functions()
                .any(|it| interface.stack.contains(&it.name));
            selection.devices.push(port.name.clone());
        }
    }
    (!selection.devices.is_empty()).then_some(selection)
}

fn measure(
    mut contact: Contact,
    settings: Option<&Settings>,
    options: &Options,
) -> Result<Outcome> {
    let markings = classes::markings(settings, &contact.way.interface, options.tos);
    let classes: Vec<_> = markings.iter().flatten().map(|it| it.tos).collect();
    let seen = (contact.answers).then(|| contact.trial.measure(&classes, contact.way.mtu));
    let seen = (seen.transpose()).map_err(|error| contact::failure(contact.peer, error))?;
    Ok(Outcome {
        contact,
        markings,
        seen,
    })
}

/// Gives each item a thread, so that the time-outs of dead rails overlap.
fn at_once<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    std::thread::scope(|scope| {
        let work = &work;
        let threads: Vec<_> = items
            .into_iter()
            .map(|it| scope.spawn(move || work(it)))
            .collect();
        let ended = threads.into_iter().map(|thread| thread.join());
        ended
            .map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
