//! `show`: a line for each port, and below it the remaining settings.

use clap::Args;
use serde_json::json;

use super::output::{BAD, BOLD, DIM, GOOD, PLAIN, WARN, paint, wrap};
use super::table::{Cell, Table, cell, group_alike, styled};
use super::{Context, Devices, Status};

use crate::{
    Inspection, Note, NoteKind, Port, PortFacts, Reading, Record, Result, Scope, Snapshot, Trust,
    keys, settings, text,
};

const LABEL: usize = 16;
const IN_TABLE: [&str; 5] = [
    keys::TRUST.name(),
    keys::TOS.name(),
    keys::PFC.name(),
    keys::PAUSE.name(),
    keys::MTU.name(),
];

#[derive(Args)]
pub struct Show {
    /// Add factory values, ECN, congestion control's parameters, every GID, and what is unsupported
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
                "`show --all` adds factory values, ECN and congestion control's parameters.",
            ) + "\n"
        });
        let mut json = to_json(&inspection);
        json["left"] = json!(super::history::left_on(&host, &selection).ok());
        let profiles = host.saved_profiles();
        json["profiles"] = json!(profiles.as_ref().ok());
        let follows = match &profiles {
            Ok(profiles) => super::saved::follows(profiles),
            Err(error) => {
                paint(
                    WARN,
                    format_args!("What this host follows is not known: {error}"),
                ) + "\n"
            }
        };
        context.out.result(&json, || {
            render(&inspection, self.all) + &follows + &hint.unwrap_or_default()
        })?;
        Ok(Status::Fine)
    }
}

fn virtual_functions(snapshot: &Snapshot) -> impl Iterator<Item = &Record> {
    snapshot
        .of(Scope::Rdma)
        .filter(|record| record.device.is_virtual())
}

fn to_json(inspection: &Inspection) -> serde_json::Value {
    let snapshot = &inspection.snapshot;
    let describe = |record: &Record| {
        let mut shown = record.clone();
        let port = snapshot.view(record);
        for (key, value) in [
            (keys::DSCP, port.dscp()),
            (keys::PRIORITY, port.roce_priority()),
        ] {
            value.inspect(|&value| key.put(&mut shown.settings, value));
        }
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
        port["roce_mtu"] = json!(record.read(keys::MTU).known().map(settings::roce_mtu));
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
            identity(record, facts) + &details(snapshot.view(&snapshot.joined(record)), all),
        )
    });
    let others = virtual_functions(snapshot)
        .chain(snapshot.of(Scope::Host))
        .map(|record| {
            (
                record.device.name.clone(),
                details(snapshot.view(record), all),
            )
        });
    for (names, details) in group_alike(
        ports
            .chain(others)
            .filter(|(_, details)| !details.is_empty()),
    ) {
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
    for (record, facts) in inspection.each_port() {
        let port = snapshot.view(record);
        let value = |key: &str| match snapshot.get(record, key) {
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
        let (priority, pci) = (port.roce_priority(), &port.device().pci);
        let is_unknown = port.get(keys::TRUST).known() == Some(Trust::Dscp) && priority.is_none();
        table.row([
            styled(BOLD, port.name()),
            or_dash(port.rdma().map(|rdma| rdma.name.clone())),
            cell(pci.strip_prefix("0000:").unwrap_or(pci)),
            link,
            value(keys::TRUST.name()),
            port.tos().map_or(value(keys::TOS.name()), cell),
            if is_unknown {
                styled(WARN, "?")
            } else {
                or_dash(priority.map(|priority| priority.to_string()))
            },
            value(keys::PFC.name()),
            value(keys::PAUSE.name()),
            port.get(keys::MTU)
                .known()
                .map_or(value(keys::MTU.name()), |mtu| {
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
        Some(
            device
                .twins
                .iter()
                .map(|twin| twin.name.clone())
                .collect::<Vec<_>>(),
        )
        .filter(|names| !names.is_empty())
        .map(|names| format!("the same port as {}", names.join(" and "))),
        (facts.virtual_functions > 0).then(|| format!("{} VFs and SFs", facts.virtual_functions)),
    ];
    wrapped("card", words.into_iter().flatten().collect(), ", ")
}

/// The settings that are not in the table, a line for each family.
fn details(port: Port, all: bool) -> String {
    let record = port.record;
    let is_shown = |key: &str| {
        let is_repeat = key == keys::PFC_RX.name() && port.get(keys::PFC_RX) == port.get(keys::PFC);
        // The table has the forced class in its place.
        let is_overridden = key == keys::TOS.name() && port.forced_tos().is_some();
        let is_with_its_algorithm = keys::CC_SLOT
            .entry_of(key)
            .or(keys::CC_COUNTERS.entry_of(key))
            .or(keys::CC_PARAM.entry_of(key))
            .is_some();
        !(is_with_its_algorithm
            || is_repeat
            || (!all && settings::is_untouched(&record.settings, key))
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
    out += &if all {
        algorithms(record)
    } else {
        congestion_control(record)
    };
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

/// The algorithms that are on.
fn congestion_control(record: &Record) -> String {
    let is_on = |slot: u32| record.read(keys::CC_SLOT.at(slot)).known() == Some(true);
    let programmable = record.algorithms.iter().filter(|it| is_on(it.slot));
    let mut words: Vec<_> = programmable
        .map(|it| format!("{} in slot {}", it.name, it.slot))
        .collect();
    match record.read(keys::CC_SLOT.at(settings::ppcc::DCQCN_SLOT)) {
        Reading::Known(true) => words.push("DCQCN".into()),
        Reading::Known(false) if words.is_empty() => words.push("none is on".into()),
        Reading::Unsupported(why) if record.device.scope == Scope::Port => words.push(why.into()),
        _ => {}
    }
    wrapped("cc", words, ", ")
}

fn algorithms(record: &Record) -> String {
    let mut out = String::new();
    for algorithm in &record.algorithms {
        let slot = algorithm.slot;
        let counters = (record.read(keys::CC_COUNTERS.at(slot)).known() == Some(true))
            .then(|| "with counters".to_owned());
        let words = [
            format!(
                "slot.{slot}={}",
                record.get(keys::CC_SLOT.at(slot).as_ref())
            ),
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
                cell(record.read(keys::CC_PARAM.at(format_args!("{slot}.{index}")))),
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
