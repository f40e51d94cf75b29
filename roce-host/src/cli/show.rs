//! `show`: a line for each port, and below it the remaining settings.

use clap::Args;
use serde_json::json;

use super::output::{BAD, BOLD, DIM, GOOD, PLAIN, WARN, paint, wrap};
use super::table::{Cell, Table, cell, group_alike, styled};
use super::{Context, Devices, Status};
use crate::check::HostPort;
use crate::{
    Inspection, Note, NoteKind, PortFacts, Reading, Record, Result, Scope, Snapshot, Value,
    settings, text,
};

const LABEL: usize = 16;
const IN_TABLE: [&str; 5] = ["trust", "tos", "pfc", "pause", "mtu"];

#[derive(Args)]
pub struct Show {
    /// Add accelerations, ECN, congestion control with its parameters, every GID, and what is unsupported
    #[arg(short, long)]
    all: bool,
    #[command(flatten)]
    devices: Devices,
}

impl Show {
    pub(super) fn run(&self, context: &Context) -> Result<Status> {
        let (host, selection) = (context.host_to_read()?, self.devices.selection());
        let inspection = if self.all || context.out.json {
            host.inspect(&selection, self.all)?
        } else {
            host.glance(&selection)?
        };
        let hint = (!self.all).then(|| {
            paint(
                DIM,
                "`show --all` adds accelerations, ECN and congestion control.",
            ) + "\n"
        });
        context.out.result(&to_json(&inspection), || {
            render(&inspection, self.all) + &hint.unwrap_or_default()
        })?;
        Ok(Status::Fine)
    }
}

fn virtual_functions(snapshot: &Snapshot) -> impl Iterator<Item = &Record> {
    snapshot
        .of(Scope::Rdma)
        .filter(|record| record.device.is_virtual())
}

fn number(record: &Record, key: &str) -> Option<u32> {
    record.settings.get(key).and_then(Value::int)
}

/// The ToS that a device really sends, and the priority that the NIC gives it.
fn marking(snapshot: &Snapshot, record: &Record) -> (Option<u32>, Option<u32>) {
    let port = HostPort { snapshot, record };
    let priority = port.priority(port.tos().map(|tos| tos >> 2));
    (port.tos().map(u32::from), priority.map(u32::from))
}

fn to_json(inspection: &Inspection) -> serde_json::Value {
    let snapshot = &inspection.snapshot;
    let describe = |record: &Record| {
        let mut shown = record.clone();
        let (tos, priority) = marking(snapshot, record);
        shown
            .settings
            .extend(tos.map(|tos| ("dscp".into(), (tos >> 2).into())));
        shown
            .settings
            .extend(priority.map(|priority| ("priority".into(), priority.into())));
        shown.forget(|key| !settings::find(key).is_some_and(|setting| setting.is_settable()));
        json!(shown)
    };
    let port = |(record, facts): (&Record, &PortFacts)| {
        let mut port = describe(&snapshot.joined(record));
        port["rdma"] = json!(
            snapshot
                .rdma_of(&record.device)
                .map(|rdma| &rdma.device.name)
        );
        port["link_up"] = json!(facts.link_up);
        port["speed_mbps"] = json!(facts.speed_mbps);
        port["roce_mtu"] = json!(number(record, "mtu").map(settings::roce_mtu));
        port["gid_index"] = json!(facts.gids.first().map(|gid| gid.index));
        port["gids"] = json!(facts.gids);
        port["route"] = json!(facts.route.as_ref().ok().map(ToString::to_string));
        port["virtual_functions"] = json!(facts.virtual_functions);
        port
    };
    json!({
        "hostname": snapshot.hostname,
        "host": snapshot.of(Scope::Host).next().map(describe),
        "ports": inspection.each_port().map(port).collect::<Vec<_>>(),
        "vfs": virtual_functions(snapshot).map(describe).collect::<Vec<_>>(),
        "skipped": snapshot.skipped,
        "warnings": inspection.warnings(),
    })
}

pub fn render(inspection: &Inspection, all: bool) -> String {
    let snapshot = &inspection.snapshot;
    let mut out = if inspection.ports.is_empty() {
        "No ConnectX or BlueField Ethernet port was found.\n".into()
    } else {
        table(inspection)
    };
    let ports = inspection.each_port().map(|(record, facts)| {
        (
            record.device.name.clone(),
            identity(record, facts) + &details(&snapshot.joined(record), all),
        )
    });
    let others = virtual_functions(snapshot)
        .chain(snapshot.of(Scope::Host))
        .map(|record| (record.device.name.clone(), details(record, all)));
    for (names, details) in group_alike(ports.chain(others)) {
        out += &format!("\n{}\n{details}", paint(BOLD, text::some_of(&names)));
    }
    if all {
        let mut gids = Table::with_header(&["PORT", "GID", "NETDEV", "RoCE v2 ADDRESS"]);
        for (record, facts) in inspection.each_port() {
            facts.gids.iter().for_each(|gid| {
                gids.row([
                    cell(&record.device.name),
                    cell(gid.index),
                    cell(&gid.netdev),
                    cell(gid.address),
                ])
            });
        }
        out += &format!("\n{}", gids.render(""));
    }
    let skipped = snapshot
        .skipped
        .iter()
        .map(|device| Note::about(NoteKind::Skipped, &device.name, None, &device.reason));
    let warnings = inspection
        .warnings()
        .into_iter()
        .map(|note| format!("{} {}\n", paint(WARN, "warning:"), paint(PLAIN, note)));
    let notes =
        super::plan::render_notes(&Note::join(skipped.collect())) + &warnings.collect::<String>();
    if notes.is_empty() {
        out
    } else {
        format!("{out}\n{notes}")
    }
}

fn table(inspection: &Inspection) -> String {
    let snapshot = &inspection.snapshot;
    let mut table = Table::with_header(&[
        "PORT", "RDMA", "PCI", "LINK", "TRUST", "TOS", "PRIO", "PFC", "PAUSE", "MTU/RoCE", "GID",
    ]);
    let or_dash = |text: Option<String>| text.map_or(styled(DIM, "-"), cell);
    for (port, facts) in inspection.each_port() {
        let record = snapshot.joined(port);
        let value = |key: &str| match record.get(key) {
            Reading::Known(value) => cell(value),
            Reading::Unsupported(_) => styled(DIM, "-"),
            Reading::Unreadable(_) => styled(WARN, "?"),
        };
        let link: Cell = match (facts.link_up, facts.speed_mbps) {
            (Some(true), Some(mbps)) => styled(GOOD, format_args!("{}G", f64::from(mbps) / 1000.0)),
            (Some(true), None) => styled(GOOD, "up"),
            (Some(false), _) => styled(BAD, "down"),
            (None, _) => styled(WARN, "?"),
        };
        let (tos, priority) = marking(snapshot, port);
        let is_unknown = record
            .settings
            .get("trust")
            .is_some_and(|trust| trust.text() == Some("dscp"))
            && priority.is_none();
        table.row([
            styled(BOLD, &port.device.name),
            or_dash(
                snapshot
                    .rdma_of(&port.device)
                    .map(|rdma| rdma.device.name.clone()),
            ),
            cell(
                port.device
                    .pci
                    .strip_prefix("0000:")
                    .unwrap_or(&port.device.pci),
            ),
            link,
            value("trust"),
            tos.map_or(value("tos"), cell),
            if is_unknown {
                styled(WARN, "?")
            } else {
                or_dash(priority.map(|priority| priority.to_string()))
            },
            value("pfc"),
            value("pause"),
            number(&record, "mtu").map_or(value("mtu"), |mtu| {
                cell(format_args!("{mtu}/{}", settings::roce_mtu(mtu)))
            }),
            or_dash(facts.gids.first().map(|gid| gid.index.to_string())),
        ]);
    }
    table.render("")
}

fn identity(record: &Record, facts: &PortFacts) -> String {
    let device = &record.device;
    let words = [
        Some(device.model.clone()),
        device
            .firmware
            .as_ref()
            .map(|version| format!("firmware {version}")),
        Some(
            facts
                .route
                .as_ref()
                .map_or("no register access".into(), |route| {
                    format!("registers by {route}")
                }),
        ),
        device.bond.as_ref().map(|bond| format!("in {bond}")),
        (facts.virtual_functions > 0).then(|| format!("{} VFs and SFs", facts.virtual_functions)),
    ];
    wrapped("card", words.into_iter().flatten().collect(), ", ")
}

/// The settings that are not in the table, a line for each family.
fn details(record: &Record, all: bool) -> String {
    let is_shown = |key: &str| {
        let is_repeat = key == "pfc_rx" && record.settings.get(key) == record.settings.get("pfc");
        // The table has the forced class in its place.
        let is_overridden = key == "tos" && number(record, "traffic_class").is_some();
        !(key.starts_with("cc.")
            || is_repeat
            || (record.device.scope == Scope::Port && IN_TABLE.contains(&key) && !is_overridden))
    };
    let entries = settings::arrange(
        record
            .public()
            .filter(|(key, _)| is_shown(key))
            .map(|(key, value)| (key.as_str(), value)),
    );
    let mut families: Vec<(&str, Vec<String>)> = vec![("", Vec::new())];
    for (key, value) in &entries {
        let (family, name) = key.split_once('.').unwrap_or(("", key));
        if families.iter().all(|(known, _)| *known != family) {
            families.push((family, Vec::new()));
        }
        families
            .iter_mut()
            .filter(|(known, _)| *known == family)
            .for_each(|(_, words)| words.push(format!("{name}={value}")));
    }
    let mut out: String = families
        .into_iter()
        .map(|(family, words)| wrapped(family, words, " "))
        .collect();
    out += &algorithms(record);
    for (label, reasons) in [
        ("unreadable", &record.unreadable),
        ("unsupported", &record.unsupported),
    ]
    .into_iter()
    .take(if all { 2 } else { 1 })
    {
        let public = reasons.iter().filter(|(key, _)| settings::is_public(key));
        for (keys, why) in group_alike(public.map(|(key, why)| (key.clone(), why))) {
            out += &wrapped(
                label,
                format!("{}: {why}", text::some_of(&keys))
                    .split(' ')
                    .map(str::to_owned)
                    .collect(),
                " ",
            );
        }
    }
    out
}

fn algorithms(record: &Record) -> String {
    let mut out = String::new();
    for algorithm in &record.algorithms {
        let slot = algorithm.slot;
        let counters = (number(record, &format!("cc.counters.{slot}")) == Some(1))
            .then(|| "with counters".to_owned());
        let words = [
            format!("slot.{slot}={}", record.get(&format!("cc.slot.{slot}"))),
            algorithm.name.clone(),
        ];
        out += &wrapped("cc", words.into_iter().chain(counters).collect(), " ");
        let mut table = Table::default();
        for (index, parameter) in algorithm.parameters.iter().enumerate() {
            let limits = if parameter.writable {
                format!(
                    "{} to {}, default {}",
                    parameter.min, parameter.max, parameter.default
                )
            } else {
                "read-only".into()
            };
            table.row([
                cell(index),
                cell(&parameter.name),
                cell(record.get(&format!("cc.param.{slot}.{index}"))),
                styled(DIM, limits),
            ]);
        }
        out += &table.render(&" ".repeat(LABEL + 2));
    }
    out
}

/// A label, and beside it words that wrap.
fn wrapped(label: &str, words: Vec<String>, separator: &str) -> String {
    let lines = wrap(words, separator, LABEL + 1);
    let labels = [label].into_iter().chain(std::iter::repeat(""));
    lines
        .iter()
        .zip(labels)
        .map(|(line, label)| {
            format!(
                "  {} {}\n",
                paint(DIM, format_args!("{label:0$}", LABEL - 3)),
                paint(PLAIN, line)
            )
        })
        .collect()
}
