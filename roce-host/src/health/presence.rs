//! The ports that are gone, and those that are down where no card can be asked why.

use super::rails::Reason;
use super::{Code, Exam, Finding, Node, Rail, Severity};
use crate::model::Attempt;
use crate::plan::{Absence, Missing, Site};
use crate::saved::Saved;
use crate::{Device, Goal, Selection, keys};

fn is_called(missing: &Missing, name: &String) -> bool {
    [&missing.port.name, &missing.port.pci].contains(&name)
}

/// The selection without the ports that are gone, or `None` if it has only those.
pub(super) fn present(
    site: &Site,
    saved: &Saved,
    selection: &Selection,
) -> Attempt<Option<Selection>> {
    let mut present = selection.clone();
    let is_unknown = |name: &String| site.topology.named(name).is_err();
    if selection.devices.iter().any(is_unknown) {
        let missing = site.missing(saved, |_, _| true)?;
        present
            .devices
            .retain(|name| !is_unknown(name) || !missing.iter().any(|it| is_called(it, name)));
    }
    Ok(Some(present).filter(|it| it.devices.is_empty() == selection.devices.is_empty()))
}

/// The selected ports that are gone, those of a snapshot that is the goal included.
pub(super) fn missing(
    site: &Site,
    saved: &Saved,
    goal: Goal,
    selection: &Selection,
) -> Attempt<Vec<Missing>> {
    let names = &selection.devices;
    let mut missing = match names.is_empty() {
        true => site.missing(saved, Saved::may_serve_jobs)?,
        false => site.missing(saved, |_, _| true)?,
    };
    if let Goal::Snapshot(snapshot) = goal {
        for port in snapshot.ports().map(|port| port.device()) {
            let mut known = site
                .topology
                .ports
                .iter()
                .chain(missing.iter().map(|it| &it.port));
            if !known.any(|it| it.id == port.id || it.pci == port.pci) {
                let (absence, why) = (Absence::Gone, format!("{} has it", snapshot.origin));
                missing.push(Missing {
                    port: port.clone(),
                    absence,
                    why,
                });
            }
        }
    }
    missing.retain(|it| names.is_empty() || names.iter().any(|name| is_called(it, name)));
    Ok(missing)
}

pub(super) fn examine(exam: &Exam, node: &Node) {
    node.missing
        .iter()
        .for_each(|(missing, _)| exam.find(gone(missing)));
    for spare in node
        .spares
        .iter()
        .filter(|it| it.reason == Reason::Doubtful)
    {
        let finding = Finding::new(
            Severity::Warning,
            Code::LinkDown,
            &spare.port.name,
            "it is down, unlike some of its like",
        );
        exam.find(
            (finding.evidence("A profile covers it, but it has no address and has not been up since its driver started."))
                .fix(format!("If it should be up, check its cable, and give the profile `{}`, which makes this a fault.", keys::EXPECT_PORTS))
                .fix("If it is a spare, `exclude` it in the profile."),
        );
    }
    for vf in node.lone.iter().filter(|vf| !vf.is_up) {
        let finding = down(vf, "the VF has no link");
        exam.find(finding.fix("Bring its interface up, and check the port that it belongs to."));
    }
    if node.rails.is_empty() && node.missing.is_empty() && node.lone.is_empty() {
        exam.find(no_rail(exam, node));
    }
}

pub(super) fn down(rail: &Rail, message: &str) -> Finding {
    Finding::new(Severity::Fault, Code::LinkDown, &rail.port.name, message)
        .evidence(format!("It should be up because {}.", rail.reason))
}

fn gone(Missing { port, absence, why }: &Missing) -> Finding {
    let (severity, message) = match absence {
        Absence::Gone => (Severity::Fault, "the port is gone"),
        Absence::Resetting => (Severity::Unknown, "its driver is resetting it"),
        Absence::Lent => (Severity::Warning, "a container or a guest has the port"),
    };
    Finding::new(severity, Code::PortMissing, &port.name, message)
        .evidence(format!("{} at {}: {why}.", port.model, port.pci))
        .fix(format!(
            "Look for the cause with `dmesg | grep {0}` and `lspci -k -s {0}`.",
            port.pci
        ))
        .fix("If that is on purpose, apply the profile again, or exclude the port in it.")
}

fn no_rail(exam: &Exam, node: &Node) -> Finding {
    let host = Device::host().name;
    let finding = match node.spares.is_empty() && node.virtuals.is_empty() {
        true => Finding::new(
            Severity::Unknown,
            Code::PortMissing,
            &host,
            "there is no ConnectX or BlueField port",
        ),
        false => Finding::new(
            Severity::Fault,
            Code::LinkDown,
            &host,
            "no port that could carry jobs is up",
        ),
    };
    let skipped = exam
        .topology
        .skipped
        .iter()
        .map(|it| format!("{}: {}.", it.name, it.reason));
    let spares = node
        .spares
        .iter()
        .map(|it| format!("{}: {}.", it.port.name, it.reason));
    let count = format!(
        "mlx5_core has {} Ethernet ports here.",
        exam.topology.ports.len()
    );
    ([count].into_iter().chain(spares).chain(skipped).take(16))
        .fold(finding, Finding::evidence)
        .fix("See what `lspci -d 15b3:` and `ip link` list, or name a port with `-d`.")
}
