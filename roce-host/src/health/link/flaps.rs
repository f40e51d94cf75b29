//! `link-flaps`.
//!
//! The kernel's `carrier_down_count` is of no use here, since a new MTU or new rings add to it.

use std::time::Duration;

use super::read::Reader;
use super::{Code, Exam, Finding, LinkFacts, REPLACE, RESEAT, Severity, span};
use crate::health::past::{DAY, Rise};
use crate::text::plural;
use crate::{Change, Device, Step};

/// Links come and go while a host and its switch start, and while it is set up.
const SETTLING: Duration = Duration::from_secs(30 * 60);
/// This many in a day are a fault.
const TOO_MANY: u64 = 5;

pub(super) fn judge(reader: &mut Reader, facts: &LinkFacts) {
    let (port, Some(total)) = (reader.port, facts.drops) else {
        return;
    };
    // A reload of the driver drops the link too, and makes a netdev with a new index.
    let index = format!("/sys/class/net/{}/ifindex", port.name);
    let counter = format!(
        "drops.{}",
        reader.exam.machine.text(&index).unwrap_or_default()
    );
    let past = &mut reader.exam.past;
    let rise = (past.uptime >= SETTLING).then(|| past.rise(&port.id, &counter, total, DAY));
    let rise = rise.flatten();

    let mut flaps = rise.map_or(0, |rise| rise.by);
    // The first run cannot date a total, and neither can the next.
    let mut undated = total.saturating_sub(flaps);
    if let Some(rise) = rise.filter(|rise| rise.by > 0) {
        flaps = flaps.saturating_sub(own_bounces(reader.exam, port, rise.over));
    }
    if flaps > 0 || undated >= TOO_MANY {
        let unintended = reader.unintended_drops().unwrap_or(u64::MAX);
        (flaps, undated) = (flaps.min(unintended), undated.min(unintended));
    }

    let finding = |severity, message| Finding::new(severity, Code::LinkFlaps, &port.name, message);
    let finding = match rise {
        Some(Rise { by, over }) if flaps > 0 => {
            let (times, over) = (plural(flaps, "time"), span(over));
            let severity = match flaps {
                TOO_MANY.. => Severity::Fault,
                _ => Severity::Warning,
            };
            finding(severity, format!("went down {times} in {over}"))
                .evidence(format!(
                    "Firmware's count of drops has risen by {by}, to {total}."
                ))
                .fix(RESEAT)
                .fix("See in the switch's log whether it took the port down.")
                .fix(REPLACE)
        }
        _ if undated >= TOO_MANY => {
            finding(Severity::Note, format!("went down {undated} times earlier"))
                .evidence(format!(
                    "Firmware has counted {total} drops, which have no date."
                ))
                .fix("Look for the times in `dmesg`.")
        }
        _ => return,
    };
    reader.exam.find(finding);
}

/// How often our own changes may have taken the port down in that time.
fn own_bounces(exam: &Exam, port: &Device, within: Duration) -> u64 {
    /// A change is dated by its start, and may wait for other links before it drops this one.
    const SLACK: Duration = Duration::from_secs(120);
    let bounces = |steps: &[Step]| {
        let steps = steps.iter().filter(|step| step.device == port.name);
        steps.filter(|it| it.drops_link && !it.is_brief).count()
    };
    let now = exam.machine.now(&port.name);
    let is_recent = |it: &&Change| now.duration_since(it.time).unsigned_abs() <= within + SLACK;
    let history = exam.host.history().unwrap_or_default();
    let changes = history.iter().flatten();
    let (recent, older): (Vec<_>, Vec<_>) = changes.partition(is_recent);
    // An undo has no date of its own, so that of the last older change may be recent.
    let undos = recent.iter().chain(older.last()).map(|it| &it.put_back);
    let steps = recent.iter().map(|it| &it.steps).chain(undos);
    (steps.map(|steps| bounces(steps)).sum::<usize>() * port.functions().count()) as u64
}
