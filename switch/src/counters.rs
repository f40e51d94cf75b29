//! A switch's counter views: NVUE's `roce counters`, `pfc-stats` and `pfc-watchdog`, and NetQ's
//! `roce-counters`.
//!
//! They are totals since the last clearing. A view that is given twice is two readings.

mod netq;
mod nvue;

use std::collections::BTreeMap;

use crate::error::{Error, Invalid, Parsed};
use crate::table::{Row, Table};
use crate::text::{self, Command, Line, printable};
use crate::{MAX_INPUT_BYTES, Query, Set8, same_host};

const MAX_PORTS: usize = 200_000;
const NOT_RECOGNISED: &str = "no switch counters found. These are read:
  Cumulus NVUE  nv show interface PORT qos roce counters; ... counters qos pfc-stats; ... qos pfc-watchdog
  NetQ          netq show roce-counters rx (or tx) roce (or general)";

/// A counter of a switch port. `Rx` is what the switch received from the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Counter {
    RxRocePackets,
    RxOtherPackets,
    RxRoceDiscards,
    TxRocePackets,
    TxRoceDiscards,
    EcnMarks,
    /// Pause frames on a switch priority or, with none, on RoCE's.
    RxPause(Option<u8>),
    TxPause(Option<u8>),
    /// How often the watchdog found this traffic class stalled.
    Deadlocks(u8),
}

/// What is known of a counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Count {
    /// Its latest value.
    pub total: u64,
    /// How much it rose from the first reading to the latest, if there are several.
    pub rise: Option<u64>,
}

/// The counters of one switch port.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PortCounters {
    pub hostname: Option<String>,
    /// Unknown if the command was not saved with its output.
    pub port: Option<String>,
    pub counts: BTreeMap<Counter, Count>,
    /// The classes that the watchdog holds as deadlocked in the latest reading.
    pub deadlocked: Set8,
}

impl std::fmt::Display for PortCounters {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let hostname = self.hostname.as_deref().unwrap_or("switch");
        write!(f, "{hostname} {}", self.port.as_deref().unwrap_or("port"))
    }
}

impl PortCounters {
    fn record(&mut self, counter: Counter, total: u64) -> Parsed<()> {
        let rise = self.counts.get(&counter).map(|earlier| {
            let step = total.checked_sub(earlier.total).ok_or_else(|| {
                Invalid::new(
                    "a counter is lower than in the reading before. Give the older reading first; \
                     if the counters were cleared in between, give only the newer",
                )
            })?;
            Ok(earlier.rise.unwrap_or(0) + step)
        });
        let rise = rise.transpose()?;
        self.counts.insert(counter, Count { total, rise });
        Ok(())
    }
}

/// The counters in any number of inputs, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SwitchCounters {
    /// By the switch's short name and the port's, in lower case.
    ports: BTreeMap<[Option<String>; 2], PortCounters>,
}

impl SwitchCounters {
    /// Reads one file's content. `name` is only for messages.
    pub fn add(&mut self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        self.read(bytes)
            .map_err(|error| error.in_file(&printable(name)))
    }

    pub fn is_empty(&self) -> bool {
        self.ports.is_empty()
    }

    /// The one port that fits the query. What an input does not name fits any name.
    pub fn port(&self, query: Query) -> Result<&PortCounters, Error> {
        let fits = |counters: &&PortCounters| {
            let hostnames = counters.hostname.as_deref().zip(query.hostname);
            let ports = counters.port.as_deref().zip(query.port);
            hostnames.is_none_or(|(a, b)| same_host(a, b))
                && ports.is_none_or(|(a, b)| a.eq_ignore_ascii_case(b))
        };
        let list = |ports: &mut dyn Iterator<Item = &PortCounters>| {
            let names: Vec<_> = (&mut *ports).take(8).map(ToString::to_string).collect();
            names.join(", ") + if ports.next().is_some() { ", ..." } else { "" }
        };
        let mut found = self.ports.values().filter(fits);
        match (found.next(), found.next()) {
            (Some(only), None) => Ok(only),
            (Some(_), Some(_)) => Err(Error::Ambiguous {
                option: "--port [DEVICE=][SWITCH:]PORT",
                available: list(&mut self.ports.values().filter(fits)),
            }),
            (None, _) => Err(Error::NotFound {
                wanted: printable(
                    &[query.hostname, query.port]
                        .map(Option::unwrap_or_default)
                        .join(" "),
                ),
                available: list(&mut self.ports.values()),
            }),
        }
    }

    fn read(&mut self, bytes: &[u8]) -> Parsed<()> {
        if bytes.len() > MAX_INPUT_BYTES {
            let limit = MAX_INPUT_BYTES >> 20;
            return Err(Invalid::new(format!("larger than {limit} MiB")));
        }
        let text = text::decode(bytes);
        let lines = text::lines(&text)?;
        let mut found = false;
        for part in lines.chunk_by(|_, next| Command::parse(next.text).is_none()) {
            let command = Command::parse(part[0].text);
            let output: &[Line] = &part[command.iter().len()..];
            let command = command.unwrap_or_default();
            found |= nvue::read(command, output, self)? | netq::read(output, self)?;
        }
        found.then_some(()).ok_or(Invalid::new(NOT_RECOGNISED))
    }

    fn entry(&mut self, hostname: Option<&str>, port: Option<&str>) -> Parsed<&mut PortCounters> {
        if self.ports.len() > MAX_PORTS {
            return Err(Invalid::new(format!("more than {MAX_PORTS} ports")));
        }
        // NetQ and a prompt may name one switch with and without its domain.
        let short = hostname.and_then(|name| name.split('.').next());
        let key = [short, port].map(|name| name.map(str::to_lowercase));
        Ok(self.ports.entry(key).or_insert_with(|| PortCounters {
            hostname: hostname.map(printable),
            port: port.map(printable),
            ..PortCounters::default()
        }))
    }
}

fn count(text: &str) -> Parsed<u64> {
    text.parse()
        .map_err(|_| Invalid::new("expected a whole number"))
}

fn record_cell(
    table: &Table,
    row: &Row,
    column: &str,
    counter: Counter,
    port: &mut PortCounters,
) -> Parsed<()> {
    let cell = row.cell(table.column(column)).unwrap_or_default();
    count(cell)
        .and_then(|total| port.record(counter, total))
        .map_err(|error| error.within(column).at(row.line))
}
