//! A port's twin marks and sizes its packets by its own settings, so a verdict on the port holds
//! for the twin only where those are the same.

use super::{Finding, Level, PortReport, apply_command};
use crate::{Port, keys};

pub(super) fn compare(port: Port, report: &mut PortReport) {
    for twin in port.twins() {
        let mut differing = port.differences(twin);
        let bearing = [
            keys::TOS.name(),
            keys::TRAFFIC_CLASS.name(),
            keys::MTU.name(),
        ];
        differing.retain(|key| bearing.contains(&key.as_str()));
        if differing.is_empty() {
            continue;
        }
        let message = format!(
            "its twin {} differs from it in {}",
            twin.name(),
            differing.join(" and ")
        );
        let finding = match port.tos() == twin.tos() {
            true => Finding::new(
                Level::Warning,
                "twin-differs",
                message,
                "the twin's packets have another size",
            ),
            false => Finding::new(
                Level::Error,
                "twin-differs",
                message,
                "the twin's RoCE misses the port's class",
            ),
        };
        let assignment = |key: &String| format!("{key}={}", port.snapshot.get(port.record, key));
        let assignments: Vec<_> = differing.iter().map(assignment).collect();
        report.add(finding.host(apply_command(port.name(), &assignments)));
    }
}
