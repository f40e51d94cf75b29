//! The ports that are gone, and those that are down where no card can be asked why.

use super::rails::Reason;
use super::{Code, Exam, Finding, Node, Severity};
use crate::Device;
use crate::plan::{Absence, Missing};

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
                .fix("If it should be up, check its cable, and give the profile `expect.ports`, which makes this a fault.")
                .fix("If it is a spare, `exclude` it in the profile."),
        );
    }
    for vf in node.lone.iter().filter(|vf| !vf.is_up) {
        let finding = Finding::new(
            Severity::Fault,
            Code::LinkDown,
            &vf.port.name,
            "the VF has no link",
        );
        let finding = finding.evidence(format!("It should be up because {}.", vf.reason));
        exam.find(finding.fix("Bring its interface up, and check the port that it belongs to."));
    }
    if node.rails.is_empty() && node.missing.is_empty() && node.lone.is_empty() {
        exam.find(no_rail(exam, node));
    }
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
