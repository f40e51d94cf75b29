//! Compares a host with its switch or with the host at the other end, by following a packet.
//!
//! Checking and deriving do no I/O: they take a [`Snapshot`] and what a [`Reader`] made of the
//! switch's files. Only [`Host::hear_neighbors`](crate::Host::hear_neighbors),
//! [`Host::note_unmarked_vfs`](crate::Host::note_unmarked_vfs) and
//! [`Host::leave_out_management`](crate::Host::leave_out_management) touch the machine.
//!
//! ```
//! use roce_host::check::{self, Derived, Given, Reader, Verdict};
//! use roce_host::{Host, Options, Selection};
//!
//! # let directory = tempfile::tempdir()?;
//! let (host, ports) = (Host::simulated(&directory)?, Selection::all());
//! let mut reader = Reader::default();
//! reader.add("leaf01.txt", b"nv set qos roce mode lossless")?;
//! let (switches, options) = (reader.finish()?, check::Options::default());
//!
//! let before = host.snapshot(&ports)?;
//! assert_eq!(check::against_switch(&before, &switches, &options)?.verdict, Verdict::Faults);
//!
//! let profile = Derived::for_host(&before, &switches, &options, &Given::default())?.profile()?;
//! host.apply(&profile, &ports, &Options::default())?;
//! let after = check::against_switch(&host.snapshot(&ports)?, &switches, &options)?;
//! assert!(matches!(after.verdict, Verdict::Agree | Verdict::Incomplete));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod congestion;
mod derive;
mod fix;
mod flow;
mod host;
mod link;
mod listen;
mod management;
mod packet;
mod pairing;
mod peer;
mod priority;
mod report;
mod route;
mod twins;
mod vfs;

pub use derive::{Derived, Given};
pub use fix::shell_word;
pub(crate) use host::{apply_command, assignment};
pub use listen::{Heard, LLDP_WAIT};
use packet::Packet;
use pairing::Pairing;
pub use pairing::PortChoice;
pub use peer::against_peer;
pub use report::{Finding, Hop, Level, PortReport, Report, Status, Unchecked, Verdict};
pub use roce_switch::{Query, Reader, SwitchPort, Switches};
pub(crate) use route::USUAL_PRIORITY;

use crate::{Detail, Error, Port, Reading, Result, Snapshot, keys};

/// What a person knows and the inputs may not.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// The port at the other end, for all host ports or for each.
    pub ports: Vec<PortChoice>,
    /// The switch, where the inputs cover several.
    pub hostname: Option<String>,
    /// The real length of the cables.
    pub cable_length_m: Option<u32>,
    /// See [`Heard::lldpd_runs`].
    pub lldpd_runs: bool,
}

impl From<roce_switch::Error> for Error {
    fn from(error: roce_switch::Error) -> Self {
        Self::invalid(Detail::from(error.to_string()).with_source(error))
    }
}

/// The netdevs of the ports that a check of this snapshot covers.
pub fn netdevs(snapshot: &Snapshot) -> Vec<&str> {
    snapshot.ports().map(Port::name).collect()
}

/// Compares each of the snapshot's ports with its switch port.
pub fn against_switch(
    snapshot: &Snapshot,
    switches: &Switches,
    options: &Options,
) -> Result<Report> {
    let hosts = snapshot.ports().collect::<Vec<_>>();
    options.validate(&hosts)?;
    let (mut reports, mut ends) = (Vec::new(), Vec::new());
    for &host in &hosts {
        let mut report = PortReport {
            device: host.name().into(),
            ..PortReport::default()
        };
        match pairing::pair(host, &hosts, switches, options)? {
            Pairing::Found(port) => {
                compare(host, &port, options, &mut report);
                let sibling = ends.iter().find(|(other, _): &&(Port, _)| {
                    host.device().bond.is_some() && other.device().bond == host.device().bond
                });
                report
                    .findings
                    .extend(sibling.and_then(|(other, other_port): &(_, Box<_>)| {
                        bond_mismatch([(host, &port), (*other, other_port)])
                    }));
                ends.push((host, port));
            }
            Pairing::Miscabled(message) => {
                let finding = Finding::new(
                    Level::Error,
                    "wrong-port",
                    message,
                    "a comparison would mean nothing, so none was made",
                );
                report.add(
                    finding
                        .host("# check the cabling, or leave this port out with -d".to_string())
                        .other_end("# take the output from that switch and port".to_string()),
                );
            }
            Pairing::Unknown(settle) => report.cannot_check("everything", settle),
        }
        twins::compare(host, &mut report);
        reports.push(report);
    }
    Ok(Report::new(snapshot, reports))
}

fn compare(host: Port, port: &SwitchPort, options: &Options, report: &mut PortReport) {
    report.other_end = Some(port.identity.to_string());
    let senders = host.senders();
    let packets: Vec<_> = senders
        .iter()
        .map(|sender| Packet::new(host, port, sender))
        .collect();
    let mut followed = Vec::new();
    // VFs with the port's own DSCP take its path, but need their own fix.
    for packet in &packets {
        let drawn = report.path.len();
        packet.marking(report);
        packet.priority(report);
        packet.pfc(report);
        packet.ecn(report);
        packet.cnp(report);
        if followed.contains(&packet.dscp) {
            report.path.truncate(drawn);
        }
        followed.push(packet.dscp);
    }
    let packet = &packets[0];
    packet.mtu(report);
    packet.link_pause(report);
    packet.cable(options.cable_length_m, report);
    packet.other_senders(report);
    packet.dcb_owner(options.lldpd_runs, report);
    packet.switch_health(report);

    let host_faults = report
        .findings
        .iter()
        .filter(|finding| finding.level == Level::Error && finding.host_fix.is_some())
        .count();
    if let Some(values) = derive::values(port, &Given::default(), Some(host))
        .ok()
        .filter(|_| host_faults > 1)
    {
        let is_needed = |key: &str, value: &crate::Value| {
            [keys::DSCP.name(), keys::PRIORITY.name()].contains(&key)
                || matches!(host.snapshot.get(host.record, key), Reading::Known(own) if own != value)
        };
        let needed = values.iter().filter(|(key, value)| is_needed(key, value));
        report.fix_all = Some(
            host.fix(
                &needed
                    .map(|(key, value)| assignment(key, value))
                    .collect::<Vec<_>>(),
            ),
        );
    }
}

/// Two ports of one bond, each with its switch port.
fn bond_mismatch(members: [(Port, &SwitchPort); 2]) -> Option<Finding> {
    let [own, other] = members.map(|(host, port)| {
        let senders = host.senders();
        let (packet, switch) = (Packet::new(host, port, &senders[0]), &port.settings);
        [
            ("the host's priority", packet.priority.map(u32::from)),
            ("the host's PFC", host.pfc().map(|pfc| pfc.mask().into())),
            (
                "the switch's priority",
                packet.route.priority.map(u32::from),
            ),
            (
                "the switch's PFC",
                switch.pfc_in_effect().map(|pfc| pfc.0.into()),
            ),
            ("the switch's ECN", packet.route.marks_ecn.map(u32::from)),
            ("the switch's MTU", switch.mtu.get()),
        ]
    });
    let differs =
        |(a, b): &((_, Option<u32>), (_, Option<u32>))| a.1.zip(b.1).is_some_and(|(a, b)| a != b);
    let differing: Vec<_> = own
        .into_iter()
        .zip(other)
        .filter(differs)
        .map(|((what, _), _)| what)
        .collect();
    let message = format!(
        "this port and {}, in the same bond, differ in {}",
        members[1].0.name(),
        differing.join(", ")
    );
    let finding = Finding::new(
        Level::Warning,
        "bond-differs",
        message,
        "a connection's behaviour depends on the member that it is hashed to",
    );
    (!differing.is_empty()).then(|| {
        finding
            .host("# give both members the same settings".to_string())
            .other_end("# give both switch ports the same settings".to_string())
    })
}
