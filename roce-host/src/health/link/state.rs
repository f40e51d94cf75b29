//! `link-down` and `bad-signal`.

use super::{Code, Exam, Finding, LinkFacts, LinkStatus, REPLACE, Rail, Severity, Trouble};
use crate::kernel::link::Readiness;
use crate::model::if_present;

/// Firmware also calls a signal bad at rates before FEC that are well within the standards.
const HARMLESS_RATE: f64 = 1e-7;

pub(super) fn judge(exam: &mut Exam, rail: &Rail, facts: &LinkFacts) {
    let because = format!("It should be up because {}.", rail.reason);
    if let Some(finding) = down(exam, rail, facts).or_else(|| unused_member(exam, rail)) {
        exam.find(finding.evidence(because));
    } else if let Some(finding) = bad_signal(&rail.port.name, facts) {
        exam.find(finding);
    }
}

fn down(exam: &Exam, rail: &Rail, facts: &LinkFacts) -> Option<Finding> {
    if rail.is_up {
        return None;
    }
    let name = &rail.port.name;
    let finding = |message: &str| Finding::new(Severity::Fault, Code::LinkDown, name, message);
    let flags = if_present(exam.machine.text(&format!("/sys/class/net/{name}/flags")));
    let flags = exam.known(name, "the interface's state", flags).flatten();
    let flags = flags.and_then(|it| i32::from_str_radix(it.trim_start_matches("0x"), 16).ok());
    if flags.is_some_and(|flags| flags & libc::IFF_UP == 0) {
        let finding = finding("the interface is administratively down")
            .evidence("The interface's UP flag is off.")
            .fix(format!("Run `ip link set {name} up`."))
            .fix("See that the network's configuration brings it up at boot.");
        return Some(finding);
    }
    let status = facts.status.as_ref();
    let finding = match status.and_then(|status| Some((status, status.trouble?))) {
        Some((status, trouble)) => finding(&trouble.to_string())
            .evidence(format!("It has no carrier. {}", cite(status, trouble)))
            .fix(trouble.fix()),
        None => finding("no carrier")
            .evidence("It has no carrier, and the cause is not known.")
            .fix("Check the cable, and that the switch's port is enabled."),
    };
    let light = facts.module.as_ref().and_then(|module| module.light());
    Some(light.into_iter().fold(finding, Finding::evidence))
}

fn unused_member(exam: &mut Exam, rail: &Rail) -> Option<Finding> {
    let (name, bond) = (&rail.port.name, rail.port.bond.as_ref()?);
    let readiness = exam.session.io(rail.port).link().readiness();
    (exam.known(name, "its state in the bond", readiness)? == Readiness::Carrier).then(|| {
        let message = "has carrier, but its bond does not use it";
        Finding::new(Severity::Fault, Code::LinkDown, name, message)
            .evidence(format!("{bond} does not send and receive through it."))
            .fix("See that the switch has this port in the same LACP group as the other members.")
            .fix(format!("Read its state in /proc/net/bonding/{bond}."))
    })
}

fn bad_signal(name: &str, facts: &LinkFacts) -> Option<Finding> {
    let status = facts.status.as_ref()?;
    let trouble = status.trouble?;
    let rate = facts.errors.as_ref().and_then(|errors| errors.raw_rate());
    if trouble == Trouble::BadSignal && rate.is_some_and(|rate| rate < HARMLESS_RATE) {
        return None;
    }
    let finding = Finding::new(
        Severity::Warning,
        Code::BadSignal,
        name,
        trouble.to_string(),
    )
    .evidence(format!("The link is up. {}", cite(status, trouble)))
    .fix(trouble.fix())
    .fix(REPLACE);
    let rate = rate.map(|rate| format!("The bit error rate before FEC is {rate:.1e}."));
    Some(rate.into_iter().fold(finding, Finding::evidence))
}

fn cite(status: &LinkStatus, trouble: Trouble) -> String {
    match (status.opcode, &status.message) {
        (Some(opcode), Some(words)) => format!("Firmware's status is {opcode}, \"{words}\"."),
        (Some(opcode), None) => format!("Firmware's status is {opcode}."),
        (None, _) => format!("The driver's reason is: {trouble}."),
    }
}
