//! Settings that no profile speaks of: ports of one role should agree on them, hand-sized
//! buffers should have their headroom, and RoCE should run where PFC is.

use super::{Code, Exam, Finding, Node, Rail, Severity, Variables, class};
use crate::settings::{Group, Need, Shortfall};
use crate::{Value, Values, keys};

/// What decides whether a port's RoCE gets through, and how fast.
const COMPARED: [&str; 12] = [
    keys::MTU.name(),
    keys::TRUST.name(),
    keys::PFC.name(),
    keys::PAUSE.name(),
    keys::TOS.name(),
    keys::TRAFFIC_CLASS.name(),
    keys::ROCE_VERSION.name(),
    keys::RATE_LIMIT_MBPS.name(),
    keys::ETS_CLASSES.name(),
    keys::ETS_ALGORITHMS.name(),
    keys::ETS_WEIGHTS.name(),
    keys::CABLE_LENGTH.name(),
];

/// Against this many that agree, one port is no longer a choice.
const OVERWHELMING: usize = 3;

fn read(exam: &mut Exam, rail: &Rail) -> Values {
    let is_compared = |group: &Group| COMPARED.iter().any(|key| group.has(key));
    let is_buffers = |group: &Group| group.has(keys::BUFFER_OWNER.name());
    let mut records = vec![
        exam.session.io(rail.port).read(&Need::Glance, is_compared),
        exam.session.io(rail.port).read(&Need::All, is_buffers),
    ];
    let rdma = exam.topology.rdma_of(rail.port);
    records.extend(rdma.map(|rdma| exam.session.io(rdma).read(&Need::Glance, is_compared)));
    let fault = records
        .iter()
        .find_map(|record| record.faults.values().next());
    if let Some(why) = fault.filter(|_| !exam.has_found(&rail.port.name, Code::Unreadable)) {
        exam.known::<()>(
            &rail.port.name,
            "its settings",
            Err(crate::model::Failure::fault(why.clone())),
        );
    }
    records
        .into_iter()
        .flat_map(|record| record.settings)
        .collect()
}

pub(super) fn examine(exam: &mut Exam, node: &Node, variables: Option<&Variables>) {
    let sheet = exam.sheet;
    let rails = node
        .rails
        .iter()
        .take_while(|rail| sheet.turn_to(rail.port));
    let all = Vec::from_iter(rails.map(|rail| (rail, read(exam, rail))));
    for (place, (rail, values)) in all.iter().enumerate() {
        let name = &rail.port.name;
        if exam.has_found(name, Code::Drift) {
            continue;
        }
        if let Some(short) = Shortfall::of(values).filter(|short| short.is_link_up) {
            let finding = Finding::new(
                Severity::Fault,
                Code::Headroom,
                name,
                "a lossless buffer can overflow",
            );
            let fix = format!(
                "Size it larger, or run `roce-host apply -d {name} --set {}=firmware`.",
                keys::BUFFER_OWNER
            );
            exam.find(finding.evidence(format!("Its {short}.")).fix(fix));
        }
        class::judge(rail, values, variables)
            .into_iter()
            .for_each(|it| exam.find(it));
        // Ports that the profiles tell apart are meant to differ.
        let is_peer = |other: &Rail| (other.kind(), &other.written) == (rail.kind(), &rail.written);
        let peers = all
            .iter()
            .enumerate()
            .filter(|(_, (other, _))| is_peer(other));
        let differences = COMPARED.iter().filter_map(|&key| {
            let known = peers
                .clone()
                .filter_map(|(at, (_, values))| Some((at, values.get(key)?)));
            Difference::of(key, place, &Vec::from_iter(known))
        });
        report(exam, name, &Vec::from_iter(differences));
    }
}

struct Difference<'a> {
    key: &'static str,
    own: &'a Value,
    usual: &'a Value,
    /// How many ports have the usual value, and how many another.
    split: (usize, usize),
}

impl<'a> Difference<'a> {
    /// `known` has each peer's place and value. In a tie, the first port's value is the usual one.
    fn of(key: &'static str, place: usize, known: &[(usize, &'a Value)]) -> Option<Self> {
        let count = |value: &Value| known.iter().filter(|it| it.1 == value).count();
        let own = known.iter().find(|it| it.0 == place)?.1;
        if count(own) * 2 > known.len() {
            return None;
        }
        let usual = known.iter().rev().max_by_key(|it| count(it.1))?.1;
        let split = (count(usual), known.len() - count(usual));
        (own != usual).then_some(Self {
            key,
            own,
            usual,
            split,
        })
    }
}

fn report(exam: &Exam, name: &str, differences: &[Difference]) {
    let Some(Difference {
        key, own, usual, ..
    }) = differences.first()
    else {
        return;
    };
    let is_alone = |it: &Difference| matches!(it.split, (OVERWHELMING.., 1));
    let severity = if differences.iter().any(is_alone) {
        Severity::Fault
    } else {
        Severity::Warning
    };
    let mut finding = Finding::new(
        severity,
        Code::PortDiffers,
        name,
        format!("{key} is {own}, not {usual}"),
    );
    let mut sets = String::new();
    for Difference {
        key,
        own,
        usual,
        split,
    } in differences
    {
        let (most, all) = (split.0, split.0 + split.1);
        finding = finding.evidence(format!(
            "{key} is {own} here, and {usual} on {most} of the {all} ports of this card and role."
        ));
        sets += &format!(" --set {key}={usual}");
    }
    let role = format!(
        "If the port has another job, give it `{} = \"storage\"` or its own values in a profile.",
        keys::ROLE
    );
    exam.find(
        finding
            .fix(format!("Run `roce-host apply -d {name}{sets}`."))
            .fix(role),
    );
}
