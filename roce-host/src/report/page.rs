//! The page: conclusions first, then the evidence.

use std::collections::BTreeSet;

use super::markdown::Markdown;
use super::{RegisterRead, Report};
use crate::counters::{catalog, units};
use crate::health::PortHealth;
use crate::text::group_alike;
use crate::{Record, Scope, settings};

impl Report {
    /// The page.
    pub fn to_markdown(&self) -> String {
        let mut page = Markdown::default();
        page.heading(
            1,
            format_args!("RoCE report for {}", self.snapshot.hostname),
        );
        let kind = if self.snapshot.simulated {
            " Simulated host: no real NIC is involved."
        } else {
            ""
        };
        page.paragraph(format_args!("Taken {}.{kind}", self.snapshot.taken));
        type Section = fn(&Report, &mut Markdown);
        let sections: [(&str, Section); 8] = [
            ("Health", Self::health),
            ("Diagnosis", Self::diagnosis),
            ("Switch check", Self::switch_check),
            ("Drift", Self::drift),
            ("Counter changes", Self::counter_changes),
            ("Inventory", Self::inventory),
            ("Settings", Self::settings),
            ("Registers", Self::registers),
        ];
        for (title, write) in sections {
            page.heading(2, title);
            write(self, &mut page);
        }
        page.0.trim_end().to_owned() + "\n"
    }

    fn health(&self, page: &mut Markdown) {
        let health = &self.health;
        page.paragraph(health.summary());
        let row = |port: &PortHealth| {
            let facts = [port.link.summary(), port.pcie.summary()]
                .map(|it| if port.is_examined { it } else { "-".into() });
            [port.name.clone()]
                .into_iter()
                .chain(facts)
                .chain([port.reason.clone()])
                .collect()
        };
        page.table(
            &["Port", "Link", "PCIe", "Why it counts, or not"],
            health.ports.iter().map(row),
        );
        for finding in &health.findings {
            page.heading(3, format_args!("{}: {finding}", finding.label()));
            for (title, lines) in [("Evidence:", &finding.evidence), ("Fix:", &finding.fix)] {
                page.paragraph(title);
                page.code(lines);
            }
        }
        let unchecked = health.not_checked.iter();
        if !health.not_checked.is_empty() {
            page.heading(3, "Not checked");
            page.list(unchecked.map(|it| format!("{}: {}: {}", it.device, it.what, it.why)));
        }
    }

    fn diagnosis(&self, page: &mut Markdown) {
        let found = &self.diagnosis;
        page.paragraph(found.summary());
        let ports = found.ports.iter();
        page.table(
            &["Port", "Traffic", "Outcome"],
            ports.map(|port| vec![port.device.clone(), port.traffic.clone(), port.outcome()]),
        );
        for (devices, finding) in found.findings() {
            page.heading(
                3,
                format_args!(
                    "{} ({}) on {}",
                    finding.code,
                    finding.mechanism,
                    devices.join(", ")
                ),
            );
            page.paragraph(&finding.cause);
            for (title, lines) in [
                ("Evidence", &finding.evidence),
                ("Confirm", &finding.confirm),
                ("Fix", &finding.fix),
            ] {
                page.paragraph(format_args!("{title}, for {}:", devices[0]));
                page.code(lines);
            }
        }
        let limits = found.limits();
        if !limits.is_empty() {
            page.heading(3, "What this cannot tell");
            page.list(limits);
        }
    }

    fn switch_check(&self, page: &mut Markdown) {
        let Some(check) = &self.check else {
            return page.paragraph("Not made. Add --switch FILE or --lldp.");
        };
        for port in &check.ports {
            let other_end = port.other_end.as_deref().unwrap_or("an unknown port");
            page.heading(
                3,
                format_args!("{} and {other_end}: {}", port.device, word(port.verdict)),
            );
            if !port.path.is_empty() {
                let hops = port.path.iter().map(|hop| {
                    vec![
                        hop.step.into(),
                        hop.host.clone(),
                        hop.other_end.clone(),
                        word(hop.status),
                    ]
                });
                page.table(&["Step", "Host", "Switch (* is assumed)", "Result"], hops);
            }
            for finding in &port.findings {
                page.paragraph(format_args!(
                    "{}: {}; {}.",
                    word(finding.level),
                    finding.message,
                    finding.consequence
                ));
                let fixes = [
                    ("on host:  ", &finding.host_fix),
                    ("on switch:", &finding.other_end_fix),
                ];
                page.code(
                    fixes
                        .iter()
                        .filter_map(|(end, fix)| Some(format!("{end} {}", fix.as_ref()?))),
                );
            }
            page.list(port.unchecked.iter().map(|unchecked| {
                format!(
                    "Not checked: {}: {}",
                    unchecked.what.join(", "),
                    unchecked.settle
                )
            }));
        }
    }

    fn drift(&self, page: &mut Markdown) {
        let plan = match &self.drift {
            Ok(plan) => plan,
            Err(why) => return page.paragraph(format_args!("Not known: {why}")),
        };
        if !plan.is_empty() {
            let steps = plan.steps.iter().map(|step| {
                vec![
                    step.device.clone(),
                    step.key.clone(),
                    step.old.to_string(),
                    step.new.to_string(),
                ]
            });
            page.table(&["Device", "Setting", "Now", "Saved"], steps);
        } else if plan.has_unknowns() {
            page.paragraph("No difference was found, but not everything could be read.");
        } else if plan.devices.is_empty() {
            page.paragraph("Nothing is saved, so nothing has drifted.");
        } else {
            page.paragraph("The host is as it was saved.");
        }
        page.list(&plan.notes);
    }

    fn counter_changes(&self, page: &mut Markdown) {
        let mut rows = Vec::new();
        let mut unread = Vec::new();
        for moved in &self.counters.devices {
            let name = &moved.device.name;
            let risen = catalog::in_order(&moved.moved)
                .into_iter()
                .filter(|&(_, rise)| rise > 0);
            rows.extend(risen.map(|(key, rise)| {
                vec![
                    name.clone(),
                    key.into(),
                    rise.to_string(),
                    units::rate(key, rise as f64 / moved.seconds),
                ]
            }));
            unread.extend(moved.gaps().into_iter().map(|gap| format!("{name}: {gap}")));
        }
        let seconds = self.counters.seconds;
        if rows.is_empty() {
            page.paragraph(format_args!(
                "No counter was seen to move in {seconds:.1} s."
            ));
        } else {
            page.paragraph(format_args!("These moved in {seconds:.1} s."));
            page.table(&["Device", "Counter", "Rise", "Rate"], rows);
        }
        page.list(unread);
    }

    fn inventory(&self, page: &mut Markdown) {
        page.list(
            self.versions
                .iter()
                .map(|(name, version)| format!("{name}: {version}")),
        );
        let ports = self
            .snapshot
            .of(Scope::Port)
            .zip(&self.ports)
            .map(|(port, facts)| {
                let device = &port.device;
                let link = match (facts.link_up, facts.speed_mbps) {
                    (Some(true), Some(mbps)) => format!("{} Gbit/s", f64::from(mbps) / 1000.0),
                    (Some(up), _) => if up { "up" } else { "down" }.into(),
                    (None, _) => "unknown".into(),
                };
                vec![
                    device.name.clone(),
                    self.snapshot
                        .rdma_of(device)
                        .map_or("none".into(), |rdma| rdma.device.name.clone()),
                    device.pci.clone(),
                    device.model.clone(),
                    device.firmware.clone().unwrap_or("unknown".into()),
                    link,
                    device.bond.clone().unwrap_or_default(),
                ]
            });
        page.table(
            &[
                "Port",
                "RDMA device",
                "PCI",
                "Model",
                "Firmware",
                "Link",
                "Bond",
            ],
            ports,
        );
        page.list(
            self.snapshot
                .skipped
                .iter()
                .map(|skipped| format!("Skipped {}: {}", skipped.name, skipped.reason)),
        );
    }

    /// Devices that are alike share a column.
    fn settings(&self, page: &mut Markdown) {
        page.list(self.warnings.iter().map(|note| format!("Warning: {note}")));
        for (scope, count) in [
            (Scope::Port, self.ports.len()),
            (Scope::Rdma, usize::MAX),
            (Scope::Host, 1),
        ] {
            let records: Vec<&Record> = self.snapshot.of(scope).take(count).collect();
            let keys = records
                .iter()
                .flat_map(|record| record.settings.keys().chain(record.unreadable.keys()));
            let keys: BTreeSet<&str> = keys
                .map(String::as_str)
                .filter(|key| settings::is_public(key))
                .collect();
            let column = |record: &Record| {
                keys.iter()
                    .map(|key| record.get(key).to_string())
                    .collect::<Vec<_>>()
            };
            let columns = group_alike(
                records
                    .iter()
                    .map(|record| (record.device.name.clone(), column(record))),
            );
            if keys.is_empty() {
                continue;
            }
            let names = columns.iter().map(|(names, _)| names.join(", "));
            let header: Vec<_> = ["Setting".into()].into_iter().chain(names).collect();
            let rows = keys.iter().enumerate().map(|(at, &key)| {
                (
                    key,
                    columns
                        .iter()
                        .map(|(_, values)| values[at].clone())
                        .collect::<Vec<_>>(),
                )
            });
            page.table(
                &header,
                settings::arrange(rows)
                    .into_iter()
                    .map(|(key, values)| [vec![key], values].concat()),
            );
        }
    }

    fn registers(&self, page: &mut Markdown) {
        page.paragraph(
            "Each reply's dwords, without the zeros at its end, and its fields that are not zero.",
        );
        let ports = self.registers.chunk_by(|a, b| a.device == b.device);
        let ports = ports.map(|reads| {
            (
                reads[0].device.clone(),
                reads.iter().flat_map(lines).collect::<Vec<_>>(),
            )
        });
        for (devices, lines) in group_alike(ports) {
            page.heading(3, devices.join(", "));
            page.code(lines);
        }
    }
}

fn lines(read: &RegisterRead) -> Vec<String> {
    let dwords = match &read.reply {
        Ok(dwords) => &dwords[..=dwords.iter().rposition(|&dword| dword != 0).unwrap_or(0)],
        Err(why) => return vec![format!("{}: not read: {why}", read.request)],
    };
    let dwords: Vec<_> = dwords.iter().map(|dword| format!("{dword:08x}")).collect();
    let fields: Vec<_> = read
        .fields
        .iter()
        .map(|(name, value)| format!("{name}={value:#x}"))
        .collect();
    let rows = dwords.chunks(8).chain(fields.chunks(3));
    [read.request.clone()]
        .into_iter()
        .chain(rows.map(|row| format!("  {}", row.join(" "))))
        .collect()
}

/// A verdict or a level, as JSON names it.
fn word(variant: impl std::fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}
