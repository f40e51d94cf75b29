//! Everything that was read, and the merging of it into one port.

use std::collections::{BTreeSet, HashMap};

use crate::lldp::Neighbor;
use crate::record::{Rank, Record, same_host};
use crate::text::printable;
use crate::{Error, Identity, SwitchPort};

/// Which port is meant. What is left out must not matter, or be the only choice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Query<'a> {
    pub hostname: Option<&'a str>,
    pub port: Option<&'a str>,
}

impl Query<'_> {
    fn label(self) -> String {
        printable(
            &[self.hostname, self.port]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>()
                .join(" "),
        )
    }
}

/// The switches that the inputs describe.
pub struct Switches {
    records: Vec<Record>,
    /// Indexes of `records`, sorted by their key.
    index: Vec<(Box<str>, usize)>,
    /// The records that give a lower-case alias.
    aliases: HashMap<String, Vec<usize>>,
    pub neighbors: Vec<Neighbor>,
    /// Parts of the inputs that were passed over.
    pub notes: Vec<String>,
}

fn key(hostname: Option<&str>, port: Option<&str>) -> String {
    let short = hostname
        .unwrap_or_default()
        .split('.')
        .next()
        .unwrap_or_default();
    [port.unwrap_or_default(), "\n", short]
        .concat()
        .to_ascii_lowercase()
}

impl Switches {
    pub(crate) fn new(records: Vec<Record>, neighbors: Vec<Neighbor>, notes: Vec<String>) -> Self {
        let mut switches = Self {
            records,
            index: Vec::new(),
            aliases: HashMap::new(),
            neighbors,
            notes,
        };
        for (at, record) in switches.records.iter().enumerate() {
            if let Some(alias) = record
                .details
                .as_ref()
                .and_then(|details| details.alias.as_ref())
            {
                switches
                    .aliases
                    .entry(alias.to_ascii_lowercase())
                    .or_default()
                    .push(at);
            }
        }
        // LLDP names a SONiC port by its alias.
        for at in 0..switches.records.len() {
            let record = &switches.records[at];
            if record.rank == Rank::Lldp {
                let query = Query {
                    hostname: record.hostname.as_deref(),
                    port: record.port.as_deref(),
                };
                switches.records[at].port = switches.unalias(query).port.map(String::from);
            }
        }
        let keys = switches
            .records
            .iter()
            .map(|record| key(record.hostname.as_deref(), record.port.as_deref()).into());
        switches.index = keys.zip(0..).collect();
        switches.index.sort_unstable();
        switches
    }

    /// The merged facts of a port. If several ports fit, they must all be alike.
    pub fn port(&self, query: Query) -> Result<SwitchPort, Error> {
        let query = if self
            .with_key(&key(None, query.port), false)
            .next()
            .is_some()
        {
            query
        } else {
            self.unalias(query)
        };
        let candidates = self.candidates(query);
        let mut ports = candidates.iter().map(|&candidate| self.merge(candidate));
        let Some(mut port) = ports.next() else {
            return Err(Error::NotFound {
                wanted: query.label(),
                available: self.available(query),
            });
        };
        if ports.any(|other| other.settings != port.settings) {
            let one_switch = candidates
                .iter()
                .all(|candidate| candidate.hostname == candidates[0].hostname);
            let option = match (one_switch, query.port) {
                (true, _) => "--port",
                (false, Some(_)) => "--hostname",
                (false, None) => "--hostname and --port",
            };
            return Err(Error::Ambiguous {
                option,
                available: listing(candidates.into_iter()),
            });
        }
        if let [first, .., last] = candidates[..] {
            let hostname = port
                .identity
                .hostname
                .filter(|_| first.hostname == last.hostname);
            port.identity = Identity {
                hostname,
                port: query.port.map(printable),
                os: port.identity.os,
                ..Identity::default()
            };
        }
        Ok(port)
    }

    /// The ports where a configuration's neighbour table expects this interface of this host.
    pub fn cabled_to(&self, hostname: &str, interface: &str) -> Vec<Query<'_>> {
        let expects = |record: &&Record| {
            let neighbor = record
                .details
                .as_ref()
                .and_then(|details| details.neighbor.as_ref());
            neighbor.is_some_and(|link| same_host(&link.name, hostname) && link.port == interface)
        };
        self.records
            .iter()
            .filter(expects)
            .map(|record| Query {
                hostname: record.hostname.as_deref(),
                port: record.port.as_deref(),
            })
            .collect()
    }

    /// Whether any input is something other than LLDP.
    pub fn has_more_than_lldp(&self) -> bool {
        self.records.iter().any(|record| record.rank != Rank::Lldp)
    }

    fn unalias<'a>(&'a self, query: Query<'a>) -> Query<'a> {
        let records = query
            .port
            .and_then(|port| self.aliases.get(&port.to_ascii_lowercase()))
            .into_iter()
            .flatten();
        let record = records
            .map(|&at| &self.records[at])
            .find(|record| record.is_on(query.hostname));
        Query {
            port: record.map_or(query.port, |record| record.port.as_deref()),
            ..query
        }
    }

    /// The records whose key is `key`, or starts with it.
    fn with_key<'a>(
        &'a self,
        key: &str,
        exactly: bool,
    ) -> impl Iterator<Item = &'a Record> + use<'a> {
        let rest = &self.index[self.index.partition_point(|(other, _)| **other < *key)..];
        let count = rest.partition_point(|(other, _)| {
            if exactly {
                **other == *key
            } else {
                other.starts_with(key)
            }
        });
        rest[..count].iter().map(|&(_, at)| &self.records[at])
    }

    /// The ports that a query may mean, in order of hostname.
    fn candidates<'a>(&'a self, query: Query<'a>) -> Vec<Query<'a>> {
        let mut records: Vec<_> = match query.port {
            Some(_) => [query.port, None]
                .iter()
                .flat_map(|&port| self.with_key(&key(None, port), false))
                .collect(),
            None => self.records.iter().collect(),
        };
        records.retain(|record| record.is_on(query.hostname));
        // Someone who adds one port's state to a configuration means that port.
        let singled_out =
            query.port.is_none() && records.iter().any(|record| record.rank >= Rank::Lldp);
        let has_ports = query.port.is_none() && records.iter().any(|record| record.port.is_some());
        records.retain(|record| match record.rank {
            Rank::Config | Rank::PortConfig => !singled_out,
            Rank::SwitchState => !has_ports,
            Rank::Lldp | Rank::PortState => true,
        });
        let mut all: Vec<_> = records
            .iter()
            .map(|record| Query {
                hostname: record.hostname.as_deref().or(query.hostname),
                port: record.port.as_deref().or(query.port),
            })
            .collect();
        // A name with a domain comes before the same one without, and no name at all comes last.
        all.sort_by_cached_key(|candidate| {
            (
                candidate.hostname.is_none(),
                key(candidate.hostname, candidate.port),
                std::cmp::Reverse(candidate.hostname),
            )
        });
        all.dedup_by(|next, kept| {
            key(next.hostname, next.port) == key(kept.hostname, kept.port)
                && next
                    .hostname
                    .zip(kept.hostname)
                    .is_none_or(|(a, b)| same_host(a, b))
        });
        let named: BTreeSet<_> = all
            .iter()
            .filter(|candidate| candidate.hostname.is_some())
            .map(|candidate| key(None, candidate.port))
            .collect();
        all.retain(|candidate| {
            candidate.hostname.is_some() || !named.contains(&key(None, candidate.port))
        });
        all.sort_by_key(|candidate| {
            (
                candidate.hostname,
                candidate.port.map(str::len),
                candidate.port,
            )
        });
        all
    }

    fn merge(&self, query: Query) -> SwitchPort {
        let hostnames = [query.hostname, None];
        let keys: BTreeSet<_> = hostnames
            .iter()
            .flat_map(|&hostname| [key(hostname, query.port), key(hostname, None)])
            .collect();
        let mut records: Vec<_> = keys
            .iter()
            .flat_map(|key| self.with_key(key, query.hostname.is_some()))
            .collect();
        records.retain(|record| record.is_on(query.hostname));
        // The address follows the order of the inputs.
        records.sort_by_key(|record| (record.rank, std::ptr::from_ref(*record)));
        let mut port = SwitchPort {
            lldp_only: records.iter().all(|record| record.rank == Rank::Lldp),
            ..SwitchPort::default()
        };
        for record in records {
            let source = record.source.as_deref().unwrap_or_default();
            let differences = port.settings.overlay(&record.settings);
            // A port's own profile is meant to differ from the switch's.
            if record.rank != Rank::PortConfig {
                port.settings.contradictions.extend(
                    differences
                        .iter()
                        .map(|text| format!("inputs disagree: {source} says {text}")),
                );
            }
            let identity = Identity {
                hostname: record.hostname.clone(),
                port: record.port.clone(),
                os: record.os,
                ..Identity::default()
            };
            [Some(&identity), record.details.as_deref()]
                .into_iter()
                .flatten()
                .for_each(|other| port.identity.complete(other));
            if !port.sources.iter().any(|known| known == source) {
                port.sources.push(source.into());
            }
        }
        port.identity.complete(&Identity {
            hostname: query.hostname.map(printable),
            port: query.port.map(printable),
            ..Identity::default()
        });
        port.assumed = port.settings.assumed();
        port
    }

    fn available(&self, query: Query) -> String {
        let on_switch = self.candidates(Query {
            port: None,
            ..query
        });
        listing(
            if on_switch.is_empty() {
                self.candidates(Query::default())
            } else {
                on_switch
            }
            .into_iter(),
        )
    }
}

fn listing<'a>(ports: impl Iterator<Item = Query<'a>>) -> String {
    const SHOWN: usize = 8;
    let labels: Vec<_> = ports
        .map(Query::label)
        .filter(|label| !label.is_empty())
        .collect();
    match labels.len() {
        0 => "no port".into(),
        1..=SHOWN => labels.join(", "),
        count => format!(
            "{}, ..., {} ({count} in all)",
            labels[..SHOWN - 1].join(", "),
            labels[count - 1]
        ),
    }
}
