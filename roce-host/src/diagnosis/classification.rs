//! RoCE that travels on the wrong priority.

use roce_switch::counters::Counter;

use super::port::{BUSY, Port};
use super::{Finding, PortDiagnosis, Switch};
use crate::check::{apply_command, assignment};
use crate::counters::catalog::{self, RDMA_RX_BYTES, RDMA_TX_BYTES, RX_BYTES, TX_BYTES};
use crate::counters::units;
use crate::{Trust, keys};

pub const CODE: &str = "misclassified";
const MECHANISM: &str = "classification";
const ECN_CAPABLE: u8 = 0b10;
const USUAL_CNP_PRIORITY: u8 = 6;

pub fn wrong_priority(port: &Port, _: Switch, found: &mut PortDiagnosis) {
    let sent = stray(port, TX_BYTES, RDMA_TX_BYTES);
    let received = stray(port, RX_BYTES, RDMA_RX_BYTES);
    let Some(&(actual, _)) = sent.as_ref().or(received.as_ref()) else {
        return;
    };
    let (wanted, name) = (port.priority, port.name());
    let (why, fix) = fault_in_settings(port).unwrap_or_else(|| match sent {
        Some(_) if port.settings.roce_priority().is_none() => (
            "the ToS, the trust or the DSCP map is wrong, and the settings that were read do not show which".into(),
            marking_command(port, port.settings.name()),
        ),
        Some(_) => (
            "trust, ToS and the DSCP map are right, so the program sets its own ToS, or was started before they were".into(),
            format!("Give it ToS {} (NCCL_IB_TC, UCX_IB_TRAFFIC_CLASS, perftest's --tclass), and restart it.", tos_for(port)),
        ),
        None => (
            "the peer sends it with another ToS, or a switch rewrites its DSCP".into(),
            "Run `roce-host diagnose` on the peer, and `roce-host check --switch FILE` here.".into(),
        ),
    });
    let pause = [catalog::RX_PAUSE, catalog::TX_PAUSE]
        .iter()
        .filter_map(|counter| port.rate(&counter.on(actual)))
        .sum::<f64>();
    let cause = format!("RoCE runs on priority {actual} instead of {wanted}: {why}.");
    let finding = Finding::new(CODE, MECHANISM, cause)
        .evidence([sent, received].map(|stray| Some(stray?.1)))
        .evidence([(pause > 0.0).then(|| {
            format!(
                "{} pause frames/s on priority {actual}",
                units::count(pause)
            )
        })])
        .confirm(format!(
            "ethtool -S {name} | grep -E 'prio[{actual}{wanted}]_bytes|vport_rdma_unicast_bytes'"
        ))
        .confirm(format!("roce-host show -d {name}"))
        .fix(fix);
    found.findings.push(finding);
}

/// The priority that carries most of one direction's RDMA in place of RoCE's, and the evidence.
fn stray(port: &Port, bytes: catalog::Counter, rdma: catalog::Counter) -> Option<(u8, String)> {
    let on = |priority: u8| port.rate(&bytes.on(priority)).unwrap_or(0.0);
    let total = port.rate(rdma.name).filter(|&rate| rate >= BUSY)?;
    let meant = port.roce_priorities();
    let right: f64 = meant.iter().copied().map(on).sum();
    // A pure receiver sends little but CNPs.
    let cnp = port
        .settings
        .priority_of(port.settings.get(keys::CNP_DSCP).known());
    let is_for_cnps =
        |priority| priority != 0 && [cnp, Some(USUAL_CNP_PRIORITY)].contains(&Some(priority));
    let actual = (0..8)
        .filter(|&priority| !meant.contains(&priority) && !is_for_cnps(priority))
        .max_by(|&a, &b| on(a).total_cmp(&on(b)))?;
    (right < total / 10.0 && on(actual) >= total / 2.0).then(|| {
        let [total, wrong, right] = [total, on(actual), right].map(units::bit_rate);
        let way = if bytes == TX_BYTES {
            "sent"
        } else {
            "received"
        };
        (
            actual,
            format!(
                "{way}: {total} of RDMA; {wrong} on priority {actual}, {right} on priority {}",
                port.priority
            ),
        )
    })
}

/// A ToS that the port maps to the RoCE priority: one of the host's own if that fits, or else the
/// usual one, or else that of the first DSCP that does.
fn fitting_tos(port: &Port) -> Option<u8> {
    let host = port.settings;
    let fits = |&tos: &u8| host.get(keys::DSCP_MAP.at(tos >> 2)).known() == Some(port.priority);
    let own = host.senders().into_iter().filter_map(|sender| sender.tos);
    let any = (0..64).map(|dscp| dscp << 2 | ECN_CAPABLE);
    (own.chain(host.get(keys::TOS).known()))
        .chain([usual_tos(port)])
        .chain(any)
        .find(fits)
}

fn usual_tos(port: &Port) -> u8 {
    (port.priority * 8 + 2) << 2 | ECN_CAPABLE
}

/// Where none fits, the command that goes with it maps the usual one.
fn tos_for(port: &Port) -> u8 {
    fitting_tos(port).unwrap_or_else(|| usual_tos(port))
}

fn marking_command(port: &Port, device: &str) -> String {
    // A VF takes marking only. A port that sends the usual ToS keeps it, and has its map repaired.
    let is_port = device == port.settings.name();
    let usual = Some(usual_tos(port)).filter(|&tos| is_port && port.settings.tos() == Some(tos));
    let tos = usual.unwrap_or_else(|| tos_for(port));
    let mut settings = vec![assignment(keys::TOS, tos)];
    if is_port {
        settings.extend([
            assignment(keys::PRIORITY, port.priority),
            assignment(keys::TRUST, Trust::Dscp),
        ]);
    }
    apply_command(device, &settings)
}

fn fault_in_settings(port: &Port) -> Option<(String, String)> {
    let host = port.settings;
    if host.ignores_marking() {
        let why = "the port trusts PCP, and the link has no VLAN to carry one";
        return Some((why.into(), marking_command(port, host.name())));
    }
    let meant = port.roce_priorities();
    host.senders().into_iter().find_map(|sender| {
        let priority = host
            .priority_of(sender.dscp())
            .filter(|priority| !meant.contains(priority))?;
        let why = format!(
            "the DSCP map puts {} on priority {priority}",
            sender.describe()
        );
        Some((why, marking_command(port, &sender.device)))
    })
}

pub fn at_the_switch(switch: Switch) -> Finding {
    let counters = [
        Counter::RxRocePackets,
        Counter::RxOtherPackets,
        Counter::TxRocePackets,
    ];
    Finding::new(CODE, MECHANISM, "The switch does not class the host's packets as RoCE: the host's ToS does not fit the switch's trust or DSCP map.")
        .evidence(counters.map(|counter| switch.quote(counter)))
        .confirm(switch.show("qos roce status"))
        .fix("Save that output, and run `roce-host check --switch FILE` for the command that fits the two ends.")
}
