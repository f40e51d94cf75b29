//! The errors that the kernel's AER driver has counted on the rails' paths.

use std::collections::HashMap;
use std::time::Duration;

use super::{Exam, Seat};
use crate::kernel::pci::Aer;
use crate::model::{Code, Finding, Severity};

/// For how long an error is new.
const RECENT: Duration = Duration::from_secs(3600);

/// A counter that is not zero.
struct Count {
    severity: Severity,
    kind: Aer,
    message: String,
    evidence: String,
}

pub(super) fn examine(exam: &mut Exam, seats: &[Seat]) {
    let mut counts = HashMap::new();
    for rail in seats.chunk_by(|a, b| a.port == b.port) {
        let port = rail[0].port;
        let mut devices = Vec::from_iter(rail.iter().flat_map(|seat| &seat.path));
        devices.sort();
        devices.dedup();
        for &device in &devices {
            (counts.entry(device)).or_insert_with(|| read(exam, port, device));
        }
        let found = Vec::from_iter(devices.iter().flat_map(|device| &counts[device]));
        let Some(worst) = found.iter().max_by_key(|it| (it.severity, it.kind)) else {
            continue;
        };
        let mut finding = Finding::new(worst.severity, Code::PcieErrors, port, &worst.message);
        finding
            .evidence
            .extend(found.iter().map(|it| it.evidence.clone()));
        exam.find(
            finding
                .fix("See which errors they were: `dmesg | grep AER`.")
                .fix("If they keep coming, reseat the card, its riser and their cables."),
        );
    }
}

fn read(exam: &mut Exam, port: &str, device: &str) -> Vec<Count> {
    let mut counts = Vec::new();
    for kind in Aer::ALL {
        let total = exam.machine.pci(device).errors(kind);
        let Some(total) = exam.known(port, "a count of PCIe errors", total) else {
            break;
        };
        let (file, word) = (kind.file(), kind.word());
        let rise = exam.past.rise(device, &file, total, RECENT);
        let mut evidence = format!("{file} of {device} is {total} since the boot");
        let (severity, age) = match rise.filter(|rise| rise.by > 0) {
            Some(rise) => {
                evidence += &format!(", and rose by {} in {} s", rise.by, rise.over.as_secs());
                match kind {
                    Aer::Fatal => (Severity::Fault, "new"),
                    _ => (Severity::Warning, "new"),
                }
            }
            None if total > 0 => (Severity::Note, "had"),
            None => continue,
        };
        counts.push(Count {
            severity,
            kind,
            message: format!("{device} has {age} {word} errors"),
            evidence,
        });
    }
    counts
}
