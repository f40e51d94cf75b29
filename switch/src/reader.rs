//! Recognises each input by its content and hands it to its format's reader.

use std::sync::Arc;

use crate::budget::Budget;
use crate::error::{Error, Invalid, Parsed};
use crate::lldp::{Neighbor, lldpctl, pcap};
use crate::nvue::{self, Statement};
use crate::record::{Record, same_host};
use crate::switches::Switches;
use crate::text::{self, Command, Line, printable};
use crate::{dcb_text, document, netq, sonic};

/// The size of the largest input that is read.
pub const MAX_INPUT_BYTES: usize = 64 << 20;
const MAX_RECORDS: usize = 500_000;
const MAX_CONFIGURATIONS: usize = 1024;

const NOT_RECOGNISED: &str = "no switch settings found. These are read:
  Cumulus NVUE  nv show qos roce; nv show interface PORT qos roce status (or qos pfc, qos mapping, ...);
                startup.yaml or nv config show, as YAML, JSON or nv set commands
  NetQ          netq show roce-config
  SONiC         config_db.json
  LLDP          a pcap or pcapng capture; lldpctl as plain, keyvalue, json or json0
  DCB text      show dcb pfc; show dcb ets; show roce (the form headed \"RoCE Configuration\")";

/// Collects inputs. Configurations of one switch add up in the order given, like its commands.
#[derive(Default)]
pub struct Reader {
    records: Vec<Record>,
    neighbors: Vec<Neighbor>,
    nvue: Vec<Configuration<nvue::Config>>,
    sonic: Vec<Configuration<sonic::Database>>,
    notes: Vec<String>,
    budget: Budget,
}

struct Configuration<T> {
    hostname: Option<String>,
    files: Vec<Arc<str>>,
    content: T,
}

impl Reader {
    /// One that refuses inputs which expand to more than about this many bytes, however large they are.
    pub fn within(bytes: usize) -> Self {
        Self {
            budget: Budget::within(bytes),
            ..Self::default()
        }
    }

    /// Reads one file's content. `name` is only for messages.
    pub fn add(&mut self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let file: Arc<str> = printable(name).into();
        self.read(&file, bytes)
            .map_err(|error| error.in_file(&file))
    }

    /// Adds neighbours that were heard on the wire.
    pub fn add_neighbors(&mut self, source: &str, neighbors: Vec<Neighbor>) {
        let source: Arc<str> = source.into();
        self.records.extend(
            neighbors
                .iter()
                .map(|neighbor| neighbor.record().from(&source)),
        );
        self.neighbors.extend(neighbors);
    }

    pub fn finish(mut self) -> Result<Switches, Error> {
        for config in &self.nvue {
            let source: Arc<str> = config.files.join(", ").into();
            let records = (config.content.records(&config.hostname, &mut self.budget))
                .map_err(|error| error.in_file(&source))?;
            self.records
                .extend(records.into_iter().map(|record| record.from(&source)));
        }
        for config in &self.sonic {
            let source: Arc<str> = config.files.join(", ").into();
            let records = config
                .content
                .records(&mut self.budget)
                .map_err(|error| error.in_file(&source))?;
            if records.is_empty() {
                return Err(Invalid::new("no port in PORT or PORT_QOS_MAP").in_file(&source));
            }
            self.records
                .extend(records.into_iter().map(|record| record.from(&source)));
        }
        Ok(Switches::new(self.records, self.neighbors, self.notes))
    }

    fn read(&mut self, file: &Arc<str>, bytes: &[u8]) -> Parsed<()> {
        if bytes.len() > MAX_INPUT_BYTES {
            return Err(Invalid::new(format!(
                "larger than {} MiB",
                MAX_INPUT_BYTES >> 20
            )));
        }
        self.budget.earn(bytes.len());
        if let Some(neighbors) = pcap::read(bytes)? {
            self.add_neighbors(file, neighbors);
            return Ok(());
        }
        let text = text::decode(bytes);
        let lines = text::lines(&text)?;
        if lines.is_empty() {
            return Err(Invalid::new("the input is empty"));
        }
        let mut rest = lines.as_slice();
        let (mut found, mut changes, mut changed_host) = (false, Vec::new(), None);
        while let Some((first, more)) = rest.split_first() {
            let command = Command::parse(first.text);
            if let Some(command) = command.filter(nvue::script::is_change) {
                if command.hostname.is_some() && command.hostname != changed_host {
                    found |= self.configure(file, changed_host, std::mem::take(&mut changes))?;
                    changed_host = command.hostname;
                }
                rest = &more[nvue::script::read(
                    Line {
                        text: command.text,
                        ..*first
                    },
                    more,
                    &mut changes,
                )?..];
                continue;
            }
            let output;
            (output, rest) = split_output(if command.is_some() { more } else { rest });
            let command = command.unwrap_or_default();
            // What `nv config diff` prints is pending, and repeats the commands before it.
            let is_read = !output.is_empty()
                && (changes.is_empty() || !command.starts_with("nv config diff"));
            if is_read && self.output(file, command, output)? {
                found = true;
            } else if output.iter().any(|line| !line.text.starts_with('#'))
                && command.text.to_lowercase().contains("show")
            {
                self.notes.push(format!(
                    "{file}: line {}: nothing was taken from this command's output",
                    first.number
                ));
            }
        }
        found |= self.configure(file, changed_host, changes)?;
        if found {
            Ok(())
        } else {
            Err(Invalid::new(NOT_RECOGNISED))
        }
    }

    /// Reads what one command printed, and returns whether it was of a known kind.
    fn output(&mut self, file: &Arc<str>, command: Command, lines: &[Line]) -> Parsed<bool> {
        let mut found = false;
        let documents = document::parse(lines, &mut self.budget)?;
        let mut neighbors = if documents.is_empty() {
            lldpctl::text(lines)?
        } else {
            Vec::new()
        };
        for document in &documents {
            neighbors.extend(lldpctl::json(document)?);
            let statements = nvue::statements(document, &mut self.budget)?;
            found |= self.configure(file, None, statements)?;
            if let Some(database) = sonic::Database::parse(document, &mut self.budget)? {
                configuration(&mut self.sonic, database.hostname(), file)?.merge(database);
                found = true;
            }
        }
        let before = self.records.len();
        if documents.is_empty() && neighbors.is_empty() {
            let mut records = netq::read(lines)?;
            if records.is_empty() {
                records = nvue::show::read(command, lines, &mut self.budget)?;
                records.extend(dcb_text::read(lines)?);
            }
            self.records
                .extend(records.into_iter().map(|record| record.from(file)));
        }
        self.add_neighbors(file, neighbors);
        if self.records.len() > MAX_RECORDS {
            return Err(Invalid::new(format!("more than {MAX_RECORDS} ports")));
        }
        Ok(found || self.records.len() > before)
    }

    fn configure(
        &mut self,
        file: &Arc<str>,
        prompt: Option<&str>,
        statements: Vec<Statement>,
    ) -> Parsed<bool> {
        if statements.is_empty() {
            return Ok(false);
        }
        let hostname = statements
            .iter()
            .rev()
            .find_map(Statement::hostname)
            .or(prompt.map(printable));
        let config = configuration(&mut self.nvue, hostname, file)?;
        statements
            .iter()
            .try_for_each(|statement| config.apply(statement, &mut self.budget))?;
        Ok(true)
    }
}

/// Splits before the next command. Indented YAML may quote commands, in a banner.
fn split_output<'a>(lines: &'a [Line<'a>]) -> (&'a [Line<'a>], &'a [Line<'a>]) {
    let mut yaml_indent = None;
    let end = lines.iter().position(|line| {
        let indent = line.text.len() - line.text.trim_start().len();
        if yaml_indent.is_none() && document::starts_yaml(line.text) {
            yaml_indent = Some(indent);
        }
        let in_yaml =
            yaml_indent.is_some_and(|yaml| indent > yaml || line.text[indent..].starts_with('#'));
        !in_yaml && Command::parse(line.text).is_some()
    });
    lines.split_at(end.unwrap_or(lines.len()))
}

/// The configuration that a file adds to: the latest one that is not another switch's.
fn configuration<'a, T: Default>(
    known: &'a mut Vec<Configuration<T>>,
    hostname: Option<String>,
    file: &Arc<str>,
) -> Parsed<&'a mut T> {
    let fits = |config: &Configuration<T>| {
        config
            .hostname
            .as_ref()
            .zip(hostname.as_ref())
            .is_none_or(|(a, b)| same_host(a, b))
    };
    let at = known.iter().rposition(fits).unwrap_or(known.len());
    if at == MAX_CONFIGURATIONS {
        return Err(Invalid::new(format!(
            "configurations of more than {MAX_CONFIGURATIONS} switches"
        )));
    }
    if at == known.len() {
        known.push(Configuration {
            hostname: None,
            files: Vec::new(),
            content: T::default(),
        });
    }
    let config = &mut known[at];
    config.hostname = config.hostname.take().or(hostname);
    if !config.files.contains(file) {
        config.files.push(Arc::clone(file));
    }
    Ok(&mut config.content)
}
