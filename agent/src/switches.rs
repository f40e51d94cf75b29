//! Learns the switch's side, from files and LLDP. Listening takes long, so it has its own thread.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use roce_host::check::{self, Heard, LLDP_WAIT, PortChoice, Reader, Report, Switches};
use roce_host::{Error, Host, Result, Selection, Snapshot, read_bytes};
use roce_switch::MAX_INPUT_BYTES;

use crate::config::Config;

/// `None` while nothing at all is known.
pub type Learnt = Result<Option<Arc<Fabric>>>;

/// What is known of the switches, and how the host is cabled to them.
pub struct Fabric {
    switches: Switches,
    options: check::Options,
}

impl Fabric {
    pub fn new(reader: Reader, ports: Vec<PortChoice>, lldpd_runs: bool) -> Result<Self> {
        Ok(Self {
            switches: reader.finish()?,
            options: check::Options {
                ports,
                lldpd_runs,
                ..check::Options::default()
            },
        })
    }

    /// The part of a snapshot of `selection` that is to be compared.
    pub fn narrow(
        &self,
        host: &Host,
        mut snapshot: Snapshot,
        selection: &Selection,
    ) -> Result<Snapshot> {
        host.leave_out_management(&mut snapshot, selection, &self.options)?;
        Ok(snapshot)
    }

    /// It touches no device.
    pub fn check(&self, snapshot: &Snapshot) -> Result<Report> {
        check::against_switch(snapshot, &self.switches, &self.options)
    }
}

/// Sends the fabric at once, and again whenever a file or a neighbour has changed.
pub fn follow(host: &Host, config: &Config, send: impl Fn(Learnt) + Send + 'static) {
    if !config.lldp && config.switch_files.is_empty() {
        return;
    }
    let (host, config) = (host.clone(), config.clone());
    std::thread::spawn(move || {
        let (mut heard, mut last, mut pause) = (Heard::default(), None, Duration::ZERO);
        let mut last_failure = None;
        loop {
            let stamps: Vec<_> = config.switch_files.iter().map(stamp).collect();
            let inputs = Some((stamps, heard.neighbors.clone(), heard.lldpd_runs));
            if inputs != last {
                send(gather(&config, &heard));
                last = inputs;
            }
            std::thread::sleep(std::mem::replace(&mut pause, config.poll));
            if config.lldp {
                let outcome = listen(&host);
                let failure = outcome.as_ref().err().map(Error::to_string);
                if let Some(why) = failure.as_ref().filter(|_| failure != last_failure) {
                    tracing::warn!("{why}");
                }
                (heard, last_failure) = (outcome.unwrap_or_default(), failure);
            }
        }
    });
}

fn stamp(path: &PathBuf) -> Option<impl PartialEq + use<>> {
    let metadata = std::fs::metadata(path).ok()?;
    Some((metadata.len(), metadata.modified().ok()))
}

fn listen(host: &Host) -> Result<Heard> {
    let ports = host.topology()?.ports;
    let netdevs: Vec<_> = ports.iter().map(|port| port.name.as_str()).collect();
    host.hear_neighbors(&netdevs, LLDP_WAIT, |_| {})
}

fn gather(config: &Config, heard: &Heard) -> Learnt {
    if config.switch_files.is_empty() && heard.neighbors.is_empty() {
        return Ok(None);
    }
    let mut reader = Reader::default();
    for path in &config.switch_files {
        reader.add(
            &path.display().to_string(),
            &read_bytes(path, MAX_INPUT_BYTES)?,
        )?;
    }
    reader.add_neighbors("LLDP", heard.neighbors.clone());
    let fabric = Fabric::new(reader, config.switch_ports.clone(), heard.lldpd_runs)?;
    Ok(Some(Arc::new(fabric)))
}
