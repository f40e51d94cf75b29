//! Whether each rail has a GID that can carry RoCE v2, and whether NCCL and UCX would choose it.

use super::libraries::{Choice, Variables};
use super::node::addresses;
use super::{Code, Exam, Finding, Node, Rail, Severity};
use crate::kernel::address::is_link_local;
use crate::kernel::gid::{self, Entry, Version};
use crate::model::Failure;
use crate::text::{group_alike, some_of};
use crate::{Device, PortRole};

/// An RDMA device that jobs would use.
struct Seat<'a> {
    /// The name that its findings go under.
    name: &'a str,
    rdma: &'a Device,
    table: Vec<Entry>,
    is_compute: bool,
    /// Whether jobs have another way through its port, which makes a lack here less grave.
    excuse: Option<(Severity, &'static str)>,
}

fn is_usable(entry: &Entry) -> bool {
    entry.version == Version::V2 && !is_link_local(entry.gid.address)
}

pub(super) fn examine(exam: &Exam, node: &Node, variables: Option<&Variables>) {
    let mut seats = Vec::new();
    // A link that is down has a finding of its own, and may have lost its address with it.
    (node.rails.iter().filter(|rail| rail.is_up))
        .for_each(|rail| add_seats(exam, node, rail, &mut seats));
    let lone = node.lone.iter().filter(|vf| vf.is_up);
    seats.extend(lone.filter_map(|vf| seat(exam, &vf.port.name, vf.port, true)));
    node.virtuals.iter().for_each(|vf| vf_guid(exam, node, vf));
    if let Some(variables) = variables.filter(|_| !seats.is_empty()) {
        device_lists(exam, variables);
    }
    for seat in &seats {
        // In a bond across cards, only the member in use has the bond's addresses.
        let bond = |it: &Seat| {
            exam.topology
                .port_of(it.rdma)
                .and_then(|port| port.bond.as_ref())
        };
        let serves_for_it = |other: &Seat| {
            bond(seat).is_some() && bond(other) == bond(seat) && other.table.iter().any(is_usable)
        };
        let choices = variables
            .iter()
            .flat_map(|it| it.choices(&seat.rdma.name, &seat.table, seat.is_compute));
        if seat.table.iter().any(is_usable) {
            judge_choices(exam, seat, &Vec::from_iter(choices));
        } else if !seats.iter().any(serves_for_it) {
            exam.find(no_gid(seat, &Vec::from_iter(choices)));
        }
    }
}

/// Both libraries fall back to TCP without a word. Devices of any make and link layer count.
fn device_lists(exam: &Exam, variables: &Variables) {
    let (host, folder) = (Device::host().name, "/sys/class/infiniband");
    let all = exam
        .machine
        .list(folder.as_ref())
        .map_err(|error| Failure::io(folder, &error));
    let Some(all) = exam.known(&host, "the RDMA devices", all) else {
        return;
    };
    for (library, list) in variables.empty_lists(&all) {
        let finding = Finding::new(
            Severity::Fault,
            Code::NoDeviceChosen,
            &host,
            format!("{library} would use no RDMA device"),
        )
        .evidence(format!("{list}."))
        .evidence(format!("The host has {}.", some_of(&all)));
        exam.find(finding.fix(
            "Name RDMA devices there, as `roce-host list` shows them, or unset that variable.",
        ));
    }
}

fn seat<'a>(exam: &Exam, name: &'a str, rdma: &'a Device, is_compute: bool) -> Option<Seat<'a>> {
    let table = gid::table(exam.machine, &rdma.name, rdma.rdma_port.unwrap_or(1));
    let table = exam.known(name, "the GID table", table)?;
    Some(Seat {
        name,
        rdma,
        table,
        is_compute,
        excuse: None,
    })
}

fn add_seats<'a>(exam: &Exam<'a>, node: &Node, rail: &Rail<'a>, seats: &mut Vec<Seat<'a>>) {
    for function in rail.port.functions() {
        let Some(rdma) = exam.topology.rdma_of(function) else {
            let finding = Finding::new(
                Severity::Fault,
                Code::NoRdmaDevice,
                &function.name,
                "it has no RDMA device",
            );
            exam.find(
                (finding.evidence(format!(
                    "/sys/bus/pci/devices/{}/infiniband is empty.",
                    function.pci
                )))
                .fix("Run `modprobe mlx5_ib`.")
                .fix(format!(
                    "See that `devlink dev param show pci/{}` has enable_rdma on.",
                    function.pci
                )),
            );
            continue;
        };
        if seats.iter().any(|seat| seat.rdma.id == rdma.id) {
            continue;
        }
        let has_vfs = exam
            .topology
            .ports
            .iter()
            .filter(|port| rdma.uses(port))
            .any(|port| {
                // One that is in a pod is only among the skipped devices.
                let prefix = format!("{} ", port.name);
                node.virtuals.iter().any(|vf| vf.uses(port))
                    || exam
                        .topology
                        .skipped
                        .iter()
                        .any(|it| it.name.starts_with(&prefix))
            });
        let excuse = match () {
            () if has_vfs => Some((Severity::Warning, "Its VFs may be what carries the jobs.")),
            () if !rail.port.twins.is_empty() && !rail.addresses.is_empty() => Some((
                Severity::Note,
                "Its twin has an address, but one function reaches only half of the port's rate.",
            )),
            () => None,
        };
        let seat = seat(exam, &function.name, rdma, rail.role == PortRole::Compute);
        // In switchdev mode a port has no table at all, and its VFs carry the jobs.
        let seat = seat.filter(|seat| !(has_vfs && seat.table.is_empty()));
        seats.extend(seat.map(|seat| Seat { excuse, ..seat }));
    }
}

fn describe(table: &[Entry], index: u32) -> String {
    match table.iter().find(|entry| entry.gid.index == index) {
        Some(Entry { gid, version }) => format!(
            "index {index} is {version}, {} on {}",
            gid.address, gid.netdev
        ),
        None => format!("index {index} is empty"),
    }
}

fn no_gid(seat: &Seat, choices: &[Choice]) -> Finding {
    if seat.table.is_empty() {
        return Finding::new(Severity::Fault, Code::NoGid, seat.name, "RoCE is off on it")
            .evidence(format!("{} has no GID at all.", seat.rdma.name))
            .fix(format!("See that `devlink dev param show pci/{}` has enable_roce on, and that the port is not in switchdev mode.", seat.rdma.pci));
    }
    let is_v2 = |index| {
        seat.table
            .iter()
            .any(|it| Some(it.gid.index) == index && it.version == Version::V2)
    };
    let is_meant = choices
        .iter()
        .any(|choice| choice.is_pinned && is_v2(choice.index));
    let meant = is_meant.then_some((
        Severity::Warning,
        "A variable pins it, as on a fabric without routers.",
    ));
    let excuse = seat.excuse.or(meant);
    let finding = Finding::new(
        excuse.map_or(Severity::Fault, |it| it.0),
        Code::NoGid,
        seat.name,
        "it has only a link-local GID",
    );
    let entries = seat.table.iter().map(|entry| {
        format!(
            "On {}, {}.",
            seat.rdma.name,
            describe(&seat.table, entry.gid.index)
        )
    });
    let evidence = entries.take(4).chain(excuse.map(|it| it.1.into()));
    evidence
        .fold(finding, Finding::evidence)
        .fix("Give the port, or its bond or VLAN, an IP address.")
}

/// Libraries that go wrong in the same way share a finding.
fn judge_choices(exam: &Exam, seat: &Seat, choices: &[Choice]) {
    let entry = |choice: &Choice| {
        seat.table
            .iter()
            .find(|it| Some(it.gid.index) == choice.index)
    };
    let outcomes = choices.iter().filter_map(|choice| {
        let outcome = match entry(choice).is_some_and(is_usable) {
            // Jobs may bring variables of their own, so only what is set here is held against the node.
            false if choice.steered_by.is_empty() => (Severity::Warning, Code::WrongGid),
            false => (Severity::Fault, Code::WrongGid),
            true if choice.rivals > 0 => (Severity::Warning, Code::SeveralGids),
            true => return None,
        };
        Some((choice.library.to_owned(), (outcome, choice.index)))
    });
    for (libraries, ((severity, code), index)) in group_alike(outcomes) {
        let who = libraries.join(" and ");
        let message = match (code, index) {
            (Code::SeveralGids, _) => format!("{who} could use several addresses"),
            (_, Some(index)) => format!("{who} would use GID {index}"),
            (_, None) => format!("{who} would find no GID"),
        };
        let own = choices
            .iter()
            .filter(|choice| libraries.iter().any(|it| it == choice.library));
        let mut evidence = Vec::from_iter(
            own.clone()
                .flat_map(|it| &it.steered_by)
                .map(|it| format!("{it}.")),
        );
        evidence.extend(
            index.map(|index| format!("On {}, {}.", seat.rdma.name, describe(&seat.table, index))),
        );
        let others = seat
            .table
            .iter()
            .filter(|it| is_usable(it) && Some(it.gid.index) != index);
        evidence.extend(
            others
                .take(4)
                .map(|it| format!("Its {}.", describe(&seat.table, it.gid.index))),
        );
        let fix = match own.clone().any(|choice| choice.is_pinned) {
            true => {
                "Unset that variable, or the profile's key that sets it: indexes move, and both libraries find their own."
            }
            false => {
                "Choose the address with NCCL_IB_ADDR_FAMILY and NCCL_IB_ADDR_RANGE, or UCX_IB_ROCE_SUBNETS."
            }
        };
        exam.find(
            evidence
                .into_iter()
                .fold(
                    Finding::new(severity, code, seat.name, message),
                    Finding::evidence,
                )
                .fix(fix),
        );
    }
}

fn vf_guid(exam: &Exam, node: &Node, vf: &Device) {
    let path = format!("/sys/class/infiniband/{}/node_guid", vf.name);
    let is_zero = |guid: String| guid.chars().all(|digit| "0:".contains(digit));
    let Some(netdev) = vf.netdev.as_ref().filter(|_| {
        exam.known(&vf.name, "its GUID", exam.machine.text(&path))
            .is_some_and(is_zero)
    }) else {
        return;
    };
    let addresses = exam.known(
        &vf.name,
        "its addresses",
        addresses(exam.machine, &node.routes, netdev),
    );
    if let Some(address) = addresses.iter().flatten().next() {
        let finding = Finding::new(
            Severity::Warning,
            Code::VfGuid,
            &vf.name,
            "its node GUID is 0, which rdma_cm may refuse",
        );
        exam.find(
            (finding.evidence(format!("{path} is 0, and {} has the address {}.", address.netdev, address.own.address)))
                .fix("Set its MAC address on the port with `ip link set PORT vf N mac MAC`, and bind the VF to its driver again."),
        );
    }
}
