//! A profile's `[expect]` table, and each link's speed beside that of its like.

use super::{Code, Exam, Finding, Node, Severity};
use crate::settings::expect::{allows_firmware, waived};
use crate::{Device, Values, keys};

/// Marks a finding that these declarations waive.
pub(crate) fn waive(declared: &Values, finding: &mut Finding) {
    let codes = declared
        .get(keys::WAIVE.name())
        .and_then(|list| waived(list).ok());
    finding.is_waived |= codes.is_some_and(|codes| codes.contains(&finding.code));
}

/// The finding on a host with this many ports that should be up.
pub(crate) fn count(declared: &Values, found: usize) -> Option<Finding> {
    let expected = keys::EXPECT_PORTS
        .among(declared)
        .filter(|&ports| found < ports as usize)?;
    let message = format!("{found} of {expected} expected ports");
    let finding = Finding::new(
        Severity::Fault,
        Code::PortMissing,
        &Device::host().name,
        message,
    )
    .evidence(format!(
        "The profile has {} = {expected}.",
        keys::EXPECT_PORTS
    ))
    .fix("Compare `lspci -d 15b3:` and `ip link` with those of a sound node.");
    Some(finding)
}

/// The findings on a port whose link has that speed, if it is up.
pub(crate) fn port(declared: &Values, port: &Device, speed_mbps: Option<u32>) -> Vec<Finding> {
    let expected = keys::EXPECT_SPEED.among(declared).zip(speed_mbps);
    let slow = expected
        .filter(|&(gbps, mbps)| mbps < gbps * 1000)
        .map(|(gbps, mbps)| {
            slow(Severity::Fault, port, mbps, gbps * 1000)
                .evidence(format!("The profile has {} = {gbps}.", keys::EXPECT_SPEED))
        });
    let versions = declared
        .get(keys::EXPECT_FIRMWARE.name())
        .zip(port.firmware.as_ref());
    let firmware = versions
        .filter(|(list, own)| !allows_firmware(list, own))
        .map(|(list, own)| {
            Finding::new(
                Severity::Fault,
                Code::FirmwareVersion,
                &port.name,
                format!("it runs {own}"),
            )
            .evidence(format!(
                "The profile has {} = {list}.",
                keys::EXPECT_FIRMWARE
            ))
            .fix("Update the card's firmware and reset it, or add this version to the profile.")
        });
    slow.into_iter().chain(firmware).collect()
}

fn slow(severity: Severity, port: &Device, mbps: u32, expected: u32) -> Finding {
    let [has, should] = [mbps, expected].map(|mbps| f64::from(mbps) / 1000.0);
    Finding::new(
        severity,
        Code::LinkSlow,
        &port.name,
        format!("{has} Gbit/s, not {should}"),
    )
    .fix(format!(
        "Compare `ethtool {}` with the switch port's speed, and reseat or swap the cable.",
        port.name
    ))
}

/// `speeds` has an entry for each rail that was reached.
pub(super) fn examine(exam: &Exam, node: &Node, speeds: &[Option<u32>]) {
    if !node.is_named {
        // A port that is down or gone has a finding of its own.
        let gone = node.missing.iter().filter(|(it, _)| !it.port.is_twin());
        count(
            &node.declared,
            node.rails.len() + node.lone.len() + gone.count(),
        )
        .into_iter()
        .for_each(|it| exam.find(it));
    }
    let all = || node.rails.iter().zip(speeds.iter().copied());
    for (rail, speed) in all() {
        port(&rail.declared, rail.port, speed)
            .into_iter()
            .for_each(|it| exam.find(it));
        let Some(own) = speed.filter(|_| !rail.declared.contains_key(keys::EXPECT_SPEED.name()))
        else {
            continue;
        };
        let like = all().filter(|(other, _)| other.is_like(rail));
        let like =
            Vec::from_iter(like.filter_map(|(other, speed)| Some((speed?, &other.port.name))));
        let faster = like.iter().filter(|(speed, _)| *speed > own);
        if let Some((speed, name)) = faster
            .clone()
            .min()
            .filter(|_| faster.count() * 2 >= like.len())
        {
            let evidence =
                format!("{name} has the same card and role, and runs at {speed} Mbit/s.");
            exam.find(slow(Severity::Warning, rail.port, own, *speed).evidence(evidence));
        }
    }
}
