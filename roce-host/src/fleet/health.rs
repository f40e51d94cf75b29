//! What `health` found on each host when its snapshot was taken, and what the fleet's profile expects.

use std::sync::Arc;

use super::report::{Census, Judged};
use super::scan::Scan;
use crate::health::{Code, Finding, Severity, expected};
use crate::{Device, Profile, Scope, Values, keys};

/// The fleet compares the settings itself, and with its own reference.
const OF_SETTINGS: [Code; 3] = [Code::Drift, Code::PortDiffers, Code::OutOfReach];

/// A fault is a difference, and a warning a note.
pub(super) fn judge(scan: &Scan, profile: Option<&Profile>, census: &mut Census) -> Judged {
    let recorded = scan.health.iter().flat_map(|health| &health.findings);
    let mut findings = Vec::from_iter(
        recorded
            .filter(|it| !OF_SETTINGS.contains(&it.code))
            .cloned(),
    );
    let mut judged = Judged::new();
    if let Some(profile) = profile.filter(|profile| profile.declares_anything()) {
        add_expected(scan, profile, &mut findings, &mut judged);
    }
    for finding in findings.iter().filter(|it| it.counts_as(Severity::Warning)) {
        let what = format!("{}: {}", finding.code, finding.message);
        let mut own = super::Finding::default();
        match finding.severity {
            Severity::Fault => own.fault = Some(what),
            Severity::Unknown => own.refusal = Some(what),
            lesser => census.note(&format!("{lesser}: {what}"), &scan.hostname),
        }
        judged.extend((!own.is_empty()).then(|| (Arc::new(own), vec![finding.device.clone()])));
    }
    judged
}

fn add_expected(scan: &Scan, profile: &Profile, findings: &mut Vec<Finding>, judged: &mut Judged) {
    let of_host = Values::from_iter(
        profile
            .parts()
            .flat_map(|(source, _)| profile.declared(source)),
    );
    let rdma = |port: &Device| scan.rdma_of(port).map(|rdma| &rdma.device);
    let of_port = |port: &Device| {
        profile
            .for_port(port, rdma(port))
            .unwrap_or_default()
            .values
    };
    let ports = || {
        scan.of(Scope::Port)
            .map(|port| &port.device)
            .filter(|port| !port.is_twin())
    };
    // A snapshot of an earlier release says neither which ports are rails, nor their speeds.
    let recorded = |port: &Device| {
        scan.health
            .as_ref()
            .map(|health| health.rails.get(&port.name))
    };
    let is_rail = |port: &&Device| {
        !scan.is_management(port)
            && !profile.excludes(port, rdma(port))
            && recorded(port) != Some(None)
    };
    let mut more = Vec::from_iter(expected::count(&of_host, ports().filter(is_rail).count()));
    for port in ports().filter(is_rail) {
        let declared = of_port(port);
        more.extend(expected::port(
            &declared,
            port,
            recorded(port).flatten().copied().flatten(),
        ));
        if scan.health.is_none() && declared.contains_key(keys::EXPECT_SPEED.name()) {
            let unknown = super::Finding {
                unknown: vec![keys::EXPECT_SPEED.to_string()],
                ..Default::default()
            };
            judged.push((Arc::new(unknown), vec![port.name.clone()]));
        }
    }
    more.retain(|new| {
        findings
            .iter()
            .all(|it| (&it.device, &it.message) != (&new.device, &new.message))
    });
    findings.append(&mut more);
    for finding in findings {
        let declared = ports()
            .find(|port| port.name == finding.device)
            .map_or_else(|| of_host.clone(), of_port);
        expected::waive(&declared, finding);
    }
}
